"""A large image or set of masks that is read a window at a time."""

import os
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...io.formats import open_image
from ...io.images import FilePart, select
from ...io.sources import FileSource
from ...tree.inputs import channels_last, checked_spacing, in_memory, lazy_inputs

MAX_PIXELS = 2**38


class SlideArrays(NamedTuple):
    """Lazy arrays. `pyramid` is the image from its finest level on, and is empty for masks alone.

    `about` says where they come from, as `FileSource.about` does.
    """

    pyramid: list[Any]
    masks: list[Any]
    channel_axis: int | None
    spacing: tuple[float, ...]
    about: dict[str, Any]

    @property
    def unit(self) -> str:
        return self.about["unit"]


class Slide:
    """One side of `match_slides`: an image, masks or both, as files or as lazy arrays.

    Parameters
    ----------
    image : path, array, or list of arrays, optional
        A list is a pyramid, finest level first.
    labels : path, array, or list of either, optional
        Masks on the image's finest level, from the coarsest objects to the finest.
        Each object needs an id of its own in the whole slide.
    spacing : float or sequence of float, optional
        A pixel's size. Files state their own.
    channel_axis : int, optional
        For arrays, as in `build_tree`.
    **part
        For files: `channel`, `time`, `plane`, `level` and `axes`, as in `read_image`.
    """

    def __init__(
        self,
        image: Any = None,
        *,
        labels: Any = None,
        spacing: Any = None,
        channel_axis: int | None = None,
        **part: Any,
    ) -> None:
        pyramid, masks = (
            list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
            for given in (image, labels)
        )
        named = [isinstance(given, str | os.PathLike) for given in pyramid + masks]
        self._source: FileSource | None = None
        if not any(named):
            if part:
                raise ValueError(f"{next(iter(part))} is for files. Index an array instead.")
            self.arrays = _of_arrays(pyramid, masks, spacing, channel_axis)
        elif all(named) and len(pyramid) <= 1 and channel_axis is None:
            paths = [Path(path).absolute() for path in pyramid + masks]  # workers start elsewhere
            chosen = FilePart.parse(spacing=spacing, **part)
            self._source = FileSource(paths[0] if pyramid else None, tuple(paths[len(pyramid) :]), chosen)
        else:
            raise ValueError("Give a slide either arrays, or one image file and mask files with `axes`.")
        if np.prod(self.shape, dtype=float) > MAX_PIXELS:
            raise ValueError(f"The slide has the shape {self.shape}; the limit is {MAX_PIXELS:,} pixels.")

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Slide":
        """The inverse of `to_json`."""
        return cls(saved["image"], labels=saved["labels"], **saved["part"])

    def to_json(self) -> dict[str, Any] | None:
        """The files and the part of them, as plain values. None for arrays."""
        if (source := self._source) is None:
            return None
        part = {name: np.asarray(v, object).tolist() for name, v in asdict(source.part).items()}
        part = {name: v for name, v in part.items() if v not in (None, "", [])}
        image = source.image and str(source.image)
        return {"image": image, "labels": list(map(str, source.labels)), "part": part}

    def __getstate__(self) -> dict[str, Any]:
        """Each worker opens files for itself."""
        return {"_source": self._source} if self._source else vars(self)

    @cached_property
    def arrays(self) -> SlideArrays:
        assert self._source is not None
        return _of_files(self._source)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.level_shape(0) if self.arrays.pyramid else tuple(self.arrays.masks[0].shape)

    @property
    def spacing(self) -> tuple[float, ...]:
        return self.arrays.spacing

    @property
    def n_masks(self) -> int:
        return len(self.arrays.masks)

    def level_shape(self, level: int) -> tuple[int, ...]:
        """The spatial shape of one level of the image's pyramid."""
        shape, axis = self.arrays.pyramid[level].shape, self.arrays.channel_axis
        return tuple(shape if axis is None else np.delete(shape, axis).tolist())

    def image(self, box: np.ndarray, level: int = 0) -> np.ndarray | None:
        """The pixels from `box[0]` up to `box[1]`, with channels last."""
        if not self.arrays.pyramid:
            return None
        array, axis, index = self.arrays.pyramid[level], self.arrays.channel_axis, slices(box)
        if axis is not None:
            index = (*index[: axis % array.ndim], slice(None), *index[axis % array.ndim :])
        return channels_last(_read(array, index), axis)

    def masks(self, box: np.ndarray) -> list[np.ndarray]:
        """Each mask's pixels from `box[0]` up to `box[1]`."""
        return [_read(mask, slices(box)) for mask in self.arrays.masks]


def tiles(shape: Any, sides: Any) -> np.ndarray:
    """(tiles, 2, ndim) the first and the past-the-end corners of boxes that cover `shape`."""
    counts = -(-np.asarray(shape) // sides)
    starts = np.indices(counts).reshape(len(counts), -1).T * sides
    return np.stack([starts, np.minimum(starts + sides, shape)], 1)


def box_around(points: np.ndarray, margins: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The box of whole pixels that holds each point with its margin, as far as `shape` goes."""
    corners = [np.floor(points - margins).min(0), np.ceil(points + margins).max(0) + 1]
    return np.clip(corners, 0, shape).astype(np.int64)


def slices(box: np.ndarray) -> tuple[slice, ...]:
    """A (2, ndim) box as an index."""
    return tuple(slice(start, stop) for start, stop in box.T.tolist())


def _read(array: Any, index: tuple[slice, ...]) -> np.ndarray:
    window = array[index]
    # This already runs in a Dask task.
    return in_memory(window.compute(scheduler="synchronous") if hasattr(window, "compute") else window)


def _of_arrays(pyramid: list[Any], masks: list[Any], spacing: Any, channel_axis: int | None) -> SlideArrays:
    ndim = len(spacing) if np.ndim(spacing) == 1 else None
    image, masks, channel_axis = lazy_inputs(
        pyramid[0] if pyramid else None, masks or None, channel_axis, ndim
    )
    ndim = masks[0].ndim if masks else image.ndim - (channel_axis is not None)
    levels = [lazy_inputs(level, None, channel_axis, ndim)[0] for level in pyramid]
    if any(np.greater(level.shape, image.shape).any() for level in levels):
        raise ValueError("A pyramid must start with its finest level.")
    return SlideArrays(levels, masks, channel_axis, checked_spacing(spacing, ndim), {"unit": ""})


def _of_files(source: FileSource) -> SlideArrays:
    image, masks = source.read(lazy=True)
    first, pyramid = image or masks[0], []
    if image and source.image:
        file, part = open_image(source.image), source.part
        coarser = (replace(part, level=level) for level in range(part.level + 1, len(file.levels)))
        pyramid = [image.data, *(select(file, each, lazy=True).data for each in coarser)]
    about = source.about(first)
    return SlideArrays(pyramid, [mask.data for mask in masks], first.channel_axis, first.spacing, about)

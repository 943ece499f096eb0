"""Masks that were made at a coarser level than their image's finest."""

from dataclasses import replace
from typing import Any

import numpy as np

from .file import ImageFile
from .lazy import Box, LazyArray

_CHUNK_SIDE = 1024


def placed_in(mask: ImageFile, image: ImageFile) -> ImageFile:
    """A mask that is stored inside an image. It takes the image's scale and place unless it has its own."""
    unplaced = any(image.origins[0].values()) and not any(mask.origins[0].values())
    if mask.unit == image.unit != "px" and not (unplaced and _shrink(mask, image)):
        return replace(mask, image_pixel=image.sizes[0])
    own, whole = mask.lengths(), image.lengths()
    shrink = _shrink(mask, image) or {axis: whole[axis] / own[axis] for axis in _shared(mask, image)}
    pixel = {axis: size / shrink.get(axis, 1) for axis, size in mask.sizes[0].items()}
    if mask.unit == "µm" != image.unit:
        return replace(mask, image_pixel=pixel)
    finest, first = image.sizes[0], image.origins[0]
    sizes = [{axis: size[axis] / pixel[axis] * finest[axis] for axis in size} for size in mask.sizes]
    origins = [{axis: first[axis] + (size[axis] - finest[axis]) / 2 for axis in size} for size in sizes]
    return replace(mask, sizes=sizes, origins=origins, unit=image.unit, image_pixel=finest)


def with_finer_levels(mask: ImageFile, image: ImageFile) -> ImageFile:
    """The mask with the image's finer levels that it lacks, if both state that they cover one field."""
    shrink = _shrink(mask, image)
    stated = {axis: start for axis, start in mask.origins[0].items() if start}
    if not shrink or any(abs(stated[axis] - image.origins[0][axis]) > mask.sizes[0][axis] for axis in stated):
        return mask
    own, levels = mask.lengths(), []
    for level, sizes in enumerate(image.sizes):
        steps = {axis: sizes[axis] / image.sizes[0][axis] / by for axis, by in shrink.items()}
        lengths = image.lengths(level)
        if all(lengths[axis] == own[axis] for axis in shrink) or round(max(steps.values()), 1) > 1:
            break
        sources = [
            ((np.arange(lengths[axis]) + 0.5) * steps[axis]).astype(int).clip(max=size - 1)
            if axis in shrink
            else np.arange(size)
            for axis, size in zip(mask.axes, mask.levels[0].shape)
        ]
        levels.append(_repeated(mask.levels[0], sources, mask.axes))
    return replace(
        mask,
        levels=levels + mask.levels,
        sizes=image.sizes[: len(levels)] + mask.sizes,
        origins=image.origins[: len(levels)] + mask.origins,
    )


def _shared(mask: ImageFile, image: ImageFile) -> list[str]:
    return [axis for axis in "ZYX" if axis in mask.axes and axis in image.axes]


def _shrink(mask: ImageFile, image: ImageFile) -> dict[str, float]:
    """How many of the image's pixels each of the mask's spans; empty unless their extents then agree."""
    own, whole = mask.lengths(), image.lengths()
    shrink = {
        axis: 1 if own[axis] == whole[axis] else mask.sizes[0][axis] / image.sizes[0][axis]
        for axis in _shared(mask, image)
    }
    # Shrinking rounds a length up or down, by less than one coarse pixel.
    agree = all(abs(own[axis] * by - whole[axis]) <= by - 0.5 for axis, by in shrink.items())
    return shrink if agree and (mask.unit == "µm") == (image.unit == "µm") else {}


def _repeated(array: Any, sources: list[np.ndarray], axes: str) -> LazyArray:
    """`array[np.ix_(*sources)]`, for ascending indices."""

    def read(box: Box) -> np.ndarray:
        wanted = [source[span] for source, span in zip(sources, box)]
        data = np.asarray(array[tuple(slice(int(own[0]), int(own[-1]) + 1) for own in wanted)])
        return data[np.ix_(*(own - own[0] for own in wanted))]

    chunks = tuple(_CHUNK_SIDE if axis in "YX" else 1 for axis in axes)
    return LazyArray(tuple(map(len, sources)), array.dtype, read, chunks)

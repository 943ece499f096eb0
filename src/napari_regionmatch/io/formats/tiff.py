"""Open one image of a TIFF: a stack, a movie written frame by frame, a slide, or one of several scenes."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .file import UNNAMED, ImageFile, chosen_image, split_name
from .lazy import Box, LazyArray
from .tiff_metadata import channel_names, is_macro, pixel_size, refuse_unstitched
from .tiff_pages import page_array, pages_of

_ASSOCIATED = re.compile(r"(label|macro|thumbnail|overview|preview|map|probability)([ _]?image)?", re.I)
_POSITIONS = re.compile("[RPM]")  # tifffile's axes for stage positions and the tiles of a mosaic
_WORTH_KEEPING = 2**22  # bytes


class _Scene(NamedTuple):
    """One image: a `tifffile.TiffPageSeries`, or one stage position of it."""

    name: str
    series: Any
    position: dict[int, int]  # the index along each axis of positions


def open_tiff(path: Path, labels: bool) -> ImageFile:
    """A series opens a movie for each frame, so a large file's list of pages is kept until it changes."""
    about = split_name(path)[0].stat()
    if about.st_size < _WORTH_KEEPING:
        return _open(path, labels)
    return _kept(
        path, labels, (about.st_ino, about.st_size, about.st_mtime_ns, about.st_ctime_ns, Path.cwd())
    )


@lru_cache(8)
def _kept(path: Path, labels: bool, state: tuple[object, ...]) -> ImageFile:
    return _open(path, labels)


def _open(path: Path, labels: bool) -> ImageFile:
    import tifffile

    tiff: Any
    with tifffile.TiffFile(split_name(path)[0]) as tiff:
        refuse_unstitched(tiff)
        if _is_appended(tiff.series) and not split_name(path)[1]:
            series = tiff.series[0]
            levels, axes = _appended(tiff.series)
        else:
            scenes = list(_scenes(tiff))
            unasked = {k for k, scene in enumerate(scenes) if not _is_main(tiff, scene, labels)}
            _, series, position = scenes[chosen_image(path, [scene.name for scene in scenes], unasked)]
            levels = [_at(level, position) for level in series.levels]
            axes = _POSITIONS.sub("", series.axes)
        page = series.keyframe
        if series.kind == "shaped" and "axes" not in tiff.shaped_metadata[0] and not axes.endswith("S"):
            axes = axes.replace("S", UNNAMED)  # tifffile stores any stack of 3 or 4 planes as colour
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not (labels or tiff.is_imagej or tiff.is_ome):
            levels, axes = [_coloured(level, page.colormap) for level in levels], axes + "S"
        return ImageFile.from_levels(
            path, levels, axes, pixel_size(tiff, series), channel_names(tiff, series)
        )


def _is_appended(every: Any) -> bool:
    """Whether the series are frames of one movie: tifffile begins a series with each call that writes."""
    kinds = {
        (one.kind, one.name, one.axes, one.dtype, one.shape[one.axes[0] == "T" :], len(one.levels))
        for one in every
    }
    return len(every) > 1 and len(kinds) == 1 and every[0].kind == "shaped"


def _appended(every: Any) -> tuple[list[LazyArray], str]:
    timed, levels = every[0].axes[0] == "T", []
    frames = sum(one.shape[0] for one in every) if timed else len(every)
    for parts in zip(*(one.levels for one in every)):
        pages = [page for part in parts for page in pages_of(part)]
        levels.append(page_array(pages, (frames, *parts[0].shape[timed:]), parts[0].keyframe))
    return levels, UNNAMED * (not timed) + every[0].axes


def _scenes(tiff: Any) -> Iterator[_Scene]:
    for series in tiff.series:
        axes = [found.start() for found in _POSITIONS.finditer(series.axes)]
        for number, place in enumerate(np.ndindex(*(series.shape[axis] for axis in axes))):
            yield _Scene(series.name + f"Pos{number}" * bool(axes), series, dict(zip(axes, place)))


def _at(series: Any, position: dict[int, int]) -> LazyArray:
    whole = page_array(pages_of(series), series.shape, series.keyframe)
    kept = [axis for axis in range(whole.ndim) if axis not in position]

    def read(box: Box) -> np.ndarray:
        index = {**position, **dict(zip(kept, box))}
        return whole[tuple(index[axis] for axis in range(whole.ndim))]

    shape, chunks = (tuple(np.take(sizes, kept).tolist()) for sizes in (whole.shape, whole.chunks))
    return LazyArray(shape, whole.dtype, read, chunks)


def _lies_in(tiff: Any, scene: _Scene) -> bool:
    """Whether this file holds any page of a scene, in a recording that spans several files."""
    series = scene.series
    outer = series.shape[: max(scene.position, default=-1) + 1]
    numbers = np.arange(series.size // series.keyframe.size).reshape(*outer, -1)
    own = numbers[tuple(scene.position.get(axis, slice(None)) for axis in range(len(outer)))]
    return any(page is not None and page.parent is tiff for page in (series[k] for k in own.ravel().tolist()))


def _is_main(tiff: Any, scene: _Scene, labels: bool) -> bool:
    """False for a slide's label, macro image or thumbnail, and for a position that lies in other files."""
    series = scene.series
    if series.is_multifile and not _lies_in(tiff, scene):
        return False
    could_be_the_mask = labels and "S" not in series.axes and scene.name.lower().startswith("label")
    associated = _ASSOCIATED.fullmatch(scene.name) and not could_be_the_mask
    return not (associated or series.keyframe.is_reduced or is_macro(tiff, series))


def _coloured(indices: LazyArray, colormap: np.ndarray) -> LazyArray:
    palette = (colormap.T >> 8).astype(np.uint8)
    return LazyArray((*indices.shape, 3), palette.dtype, lambda box: palette[indices[box[:-1]], box[-1]])

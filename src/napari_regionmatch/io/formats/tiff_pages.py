"""Read part of a TIFF, decoding only the strips or tiles that it touches.

tifffile's Zarr store does the same, but only with the Zarr versions that it was released for.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .lazy import Box, LazyArray

_CHUNK_SIDE = 512  # at least; a Dask task for each thin strip would cost more than reading it


class Page(NamedTuple):
    """Where one page's strips or tiles lie, and the `tifffile.TiffPage` that says how they are encoded."""

    path: Path
    keyframe: Any
    offsets: Sequence[int]
    bytecounts: Sequence[int]


def pages_of(series: Any) -> list[Page | None]:
    """The pages of a `tifffile.TiffPageSeries` whose file is still open, with None for a missing one."""
    key = series.keyframe
    if (start := series.dataoffset) is not None:  # ImageJ and MetaMorph may list only the first page
        offsets = range(start, start + series.size * key.dtype.itemsize, key.nbytes)
        return [Page(Path(key.parent.filehandle.path), key, [offset], [key.nbytes]) for offset in offsets]
    return [None if page is None else _located(page) for page in series]


def page_array(pages: Sequence[Page | None], shape: tuple[int, ...], keyframe: Any) -> LazyArray:
    """The pages as one array, whose last axes are those of a page."""
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    within = [axis for axis, size in enumerate(keyframe.shaped) if size > 1]
    outer, inner = long_axes[: len(long_axes) - len(within)], long_axes[len(long_axes) - len(within) :]
    numbers = np.arange(prod(shape[axis] for axis in outer)).reshape([shape[axis] for axis in outer])
    if [shape[axis] for axis in inner] != [keyframe.shaped[axis] for axis in within]:
        raise ValueError(f"its pages of the shape {keyframe.shape} do not make up its shape {shape}.")
    chunks = [1] * len(shape)
    for axis, own in zip(inner, within):
        chunks[axis] = _chunk(keyframe)[own]

    def read(box: Box) -> np.ndarray:
        window = [slice(0, 1)] * len(keyframe.shaped)
        for axis, own in zip(inner, within):
            window[own] = box[axis]
        chosen = np.ravel(numbers[tuple(box[axis] for axis in outer)]).tolist()
        data = np.zeros((len(chosen), *(span.stop - span.start for span in window)), keyframe.dtype)
        for number, out in zip(chosen, data):
            _read_page(pages[number] if number < len(pages) else None, tuple(window), out)
        return data.reshape([span.stop - span.start for span in box])

    return LazyArray(shape, keyframe.dtype, read, tuple(chunks))


def _located(page: Any) -> Page | None:
    if page.keyframe.is_final and not any(page.dataoffsets):
        return None
    _ = page.keyframe.decode  # is made on first use, which may read the file
    return Page(Path(page.parent.filehandle.path), page.keyframe, page.dataoffsets, page.databytecounts)


def _segment(key: Any) -> np.ndarray:
    """A strip's or tile's size, as in `TiffPage.shaped`: samples, depth, rows, columns, samples."""
    sides = (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, key.imagewidth)
    return np.array([1, key.tiledepth, *sides, key.shaped[-1]])


def _chunk(key: Any) -> list[int]:
    chunk = _segment(key)
    chunk[2:4] = 2 * _CHUNK_SIDE if key.is_final else chunk[2:4] * -(-_CHUNK_SIDE // chunk[2:4])
    return chunk.tolist()


def _read_page(page: Page | None, window: Box, out: np.ndarray) -> None:
    if page is None:
        raise ValueError(
            "a plane is missing: its recording was stopped, or a file that belongs to it is gone."
        )
    key = page.keyframe
    if key.is_final:  # stored as it is
        _check_end(page, page.offsets[0] + key.nbytes)
        stored = key.dtype.newbyteorder(key.parent.byteorder)
        out[...] = np.memmap(page.path, stored, "r", page.offsets[0], key.shaped)[window]
        return
    sides = _segment(key)
    start, stop = np.array([(span.start, span.stop) for span in window]).T
    cells = np.array(list(product(*map(range, start // sides, -(-stop // sides)))))
    numbers = np.ravel_multi_index(cells.T, -(-np.array(key.shaped) // sides)).tolist()
    # Scanners leave out the tiles where there is no tissue.
    numbers = [k for k in numbers if k < len(page.offsets) and page.offsets[k] and page.bytecounts[k]]
    _check_end(page, max((page.offsets[k] + page.bytecounts[k] for k in numbers), default=0))
    decode = partial(key.decode, jpegtables=key.jpegtables, jpegheader=key.jpegheader)
    with page.path.open("rb") as file:
        for number in numbers:
            file.seek(page.offsets[number])
            segment, corner, _ = decode(file.read(page.bytecounts[number]), number)
            first, last = np.maximum(start, corner), np.minimum(stop, np.add(corner, (1, *segment.shape)))
            out[_box(first - start, last - start)] = segment[None][_box(first - corner, last - corner)]


def _check_end(page: Page, end: int) -> None:
    if end > page.path.stat().st_size:
        raise ValueError("its end is missing. Copy or save it again.")


def _box(start: np.ndarray, stop: np.ndarray) -> Box:
    return tuple(map(slice, start.tolist(), stop.tolist()))

"""Pull an image through a displacement field, a block of rows at a time."""

from math import prod
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage as ndi

from .._kernels import CORES, in_threads, kernel
from ..progress import report

if TYPE_CHECKING:
    from .mapping import DisplacementField

_BLOCK = 2**15  # pixels, whose coordinates stay in the processor's cache
_COMPILED = tuple(map(np.dtype, ("uint8", "uint16", "float32", "float64")))  # others go through float64


def resampled(
    array: np.ndarray, field: "DisplacementField", shape: tuple[int, ...], order: int | None = None
) -> np.ndarray:
    """An image of this `shape`, whose pixels the field takes to those of `array`.

    Channels come last, and what falls outside `array` is 0. `order` is as for `Mapping.warp`.
    """
    ndim, order = len(shape), int(array.dtype.kind == "f") if order is None else order
    flat = (1,) * (3 - ndim)  # a picture is a volume of one plane
    image = np.ascontiguousarray(array).reshape(*flat, *array.shape[:ndim], -1)
    if order == 1 and image.dtype not in _COMPILED:
        image = image.astype(float)
    splines = [_spline(image[..., k], ndim, order) for k in range(image.shape[-1] * (order > 1))]
    matrix, knots = np.eye(4), np.ones((2, 3))
    knots[0, -ndim:], knots[1, -ndim:] = field.origin, field.step
    matrix[-ndim - 1 :, -ndim - 1 :] = field.affine
    grid = np.pad(field.offsets.astype(float), [(0, 0)] * ndim + [(3 - ndim, 0)])
    grid = np.ascontiguousarray(grid).reshape(*flat, *grid.shape)
    rows, (height, width) = prod(shape[:-1]), shape[-2:]
    warped, at_once = np.zeros((rows * width, image.shape[-1]), array.dtype), _BLOCK // width + 1

    def fill(starts: np.ndarray) -> None:
        for number, start in enumerate(starts):
            report("Warping", number / len(starts))
            sources = _sources(matrix, knots, grid, start, min(start + at_once, rows), height, width)
            block = warped[start * width : start * width + len(sources)]
            nearest = _nearest(sources, *image.shape[:3])
            if order == 0:
                np.take(image.reshape(-1, image.shape[-1]), nearest, 0, block, "clip")
            elif order == 1:
                values = _linear(image, sources)
                block[:] = values if array.dtype.kind == "f" else np.rint(values, values)
            for channel, spline in zip(block.T, splines):
                ndi.map_coordinates(spline, sources.T[-ndim:], channel, order, "nearest", prefilter=False)
            block[nearest < 0] = 0

    starts = np.arange(0, rows, at_once)
    in_threads(fill, np.array_split(starts, min(CORES, len(starts))))
    return warped.reshape(*shape, *array.shape[ndim:])


def _spline(volume: np.ndarray, ndim: int, order: int) -> np.ndarray:
    return ndi.spline_filter(volume.reshape(volume.shape[-ndim:]), order, mode="nearest")


@kernel
def _sources(
    affine: np.ndarray, knots: np.ndarray, grid: np.ndarray, start: int, stop: int, height: int, width: int
) -> np.ndarray:
    """Where the pixels of some rows land. `knots` holds the grid's origin and step.

    The grid is interpolated once for each row, and then along it.
    """
    sources = np.empty(((stop - start) * width, 3))
    depth, rows, columns = grid.shape[:3]
    line = np.empty((columns + 1, 3))
    for row in range(start, stop):
        z, y = divmod(row, height)
        plane = min(max((z - knots[0, 0]) / knots[1, 0], 0.0), depth - 1.0)
        down = min(max((y - knots[0, 1]) / knots[1, 1], 0.0), rows - 1.0)
        z0, y0 = int(plane), int(down)
        z1, y1, dz, dy = min(z0 + 1, depth - 1), min(y0 + 1, rows - 1), plane - z0, down - y0
        for column in range(columns + 1):
            x = min(column, columns - 1)
            for axis in range(3):
                near = grid[z0, y0, x, axis] * (1 - dy) + grid[z0, y1, x, axis] * dy
                far = grid[z1, y0, x, axis] * (1 - dy) + grid[z1, y1, x, axis] * dy
                rigid = affine[axis, 0] * z + affine[axis, 1] * y + affine[axis, 3]
                line[column, axis] = rigid + near + dz * (far - near)
        for x in range(width):
            across = min(max((x - knots[0, 2]) / knots[1, 2], 0.0), columns - 1.0)
            x0 = int(across)
            for axis in range(3):
                bent = line[x0, axis] + (across - x0) * (line[x0 + 1, axis] - line[x0, axis])
                sources[(row - start) * width + x, axis] = bent + affine[axis, 2] * x
    return sources


@kernel
def _nearest(places: np.ndarray, depth: int, height: int, width: int) -> np.ndarray:
    """The flat index of the pixel at each place, or -1 outside."""
    nearest = np.empty(len(places), np.intp)
    for k in range(len(places)):
        z, y, x = np.rint(places[k, 0]), np.rint(places[k, 1]), np.rint(places[k, 2])
        inside = 0 <= z < depth and 0 <= y < height and 0 <= x < width
        nearest[k] = int((z * height + y) * width + x) if inside else -1
    return nearest


@kernel
def _linear(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Linear interpolation in a (depth, height, width, channels) image. Beyond it, its border holds."""
    depth, height, width, channels = image.shape
    values = np.zeros((len(places), channels))
    for k in range(len(places)):
        z = min(places[k, 0], depth - 1.0) if places[k, 0] > 0 else 0.0
        y = min(places[k, 1], height - 1.0) if places[k, 1] > 0 else 0.0
        x = min(places[k, 2], width - 1.0) if places[k, 2] > 0 else 0.0
        z0, y0, x0 = int(z), int(y), int(x)
        dz, dy, dx = z - z0, y - y0, x - x0
        y1, x1 = y0 + (dy > 0), x0 + (dx > 0)  # a neighbour without weight may be missing, or NaN
        for plane in range(z0, z0 + 1 + (dz > 0)):
            weight = dz if plane > z0 else 1 - dz
            for c in range(channels):
                upper = image[plane, y0, x0, c] * (1 - dx) + image[plane, y0, x1, c] * dx
                lower = image[plane, y1, x0, c] * (1 - dx) + image[plane, y1, x1, c] * dx
                values[k, c] += weight * (upper * (1 - dy) + lower * dy)
    return values

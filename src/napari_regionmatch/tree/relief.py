"""A relief that is high on the borders of regions: at steps in intensity, or on the crest of a membrane."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from .._kernels import kernel
from .basins import DISTANT
from .intensity import sample_of
from .moments import as_volume
from .rows import over_rows

SMOOTHING = 1.4  # pixels
_SURROUND = 7.0  # pixels: a membrane stands out from the mean over this distance
_WIDEST_LINE = 9  # pixels, after the blur
_LEAST_SKEW = 0.35  # of the fine detail, which steps and noise stay below
_ON_LINE = 0.25  # standard deviations of that detail
_MESH = 0.55  # the least skew times enclosed area, for each pixel of line
_BODY = 1.5  # standard deviations by which a body stands out once lines are erased
_TISSUE_KURTOSIS = 8.0  # the most that the detail has in an image that a mesh fills
_PATCH = 512  # pixels across the part that is tested for a mesh


def blurred(image: np.ndarray, sigma: ArrayLike) -> np.ndarray:
    """A float32 Gaussian blur in 2D or 3D, which repeats the outermost pixels. `sigma` may differ by axis."""
    volume = as_volume(image.astype(np.float32, copy=False))
    result, taps = np.empty_like(volume), []
    for width, size in zip(np.r_[(0,) * (3 - image.ndim), np.broadcast_to(sigma, image.ndim)], volume.shape):
        radius = int(2.5 * width + 0.25) if size > 1 else 0
        weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (width or 1)) ** 2)
        taps.append((weights / weights.sum()).astype(np.float32))
    over_rows(_blur, volume.shape, volume, *taps, result)
    return result.reshape(image.shape)


def relief_of(smooth: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Combine the channels of a blurred volume. `steps` are the voxel's sides, with the shortest as 1."""
    relief = np.zeros(smooth.shape[1:], np.float32)
    for plane in smooth:
        if polarity := _membrane_polarity(plane):
            relief += _crests(polarity * plane, steps) ** 2
        else:
            _add_slope(plane, steps, relief)
    return np.sqrt(relief, out=relief)


def _add_slope(volume: np.ndarray, steps: np.ndarray, squares: np.ndarray) -> np.ndarray:
    weights = (0.5 / steps * [steps[0] < DISTANT, 1, 1]).astype(np.float32)
    over_rows(_add_squared_slope, volume.shape, volume, weights, squares)
    return squares


def _crests(volume: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The height of bright lines. Bright bodies among them, such as nuclei, keep their slope instead."""
    height = volume - blurred(volume, _SURROUND / steps)
    squares = sample_of(height) ** 2
    # Empty space shrinks the variance, but not the ratio of the fourth moment to it.
    typical = np.sqrt(max(squares.mean(), squares @ squares / (squares.sum() + 1e-12) / _TISSUE_KURTOSIS))
    bodies = ndi.grey_opening(volume, tuple((_WIDEST_LINE / 2 / steps).astype(int) * 2 + 1))
    is_body = bodies - blurred(bodies, _SURROUND / steps) > _BODY * typical
    share = np.minimum(4 * blurred(is_body, 2 / steps), 1)  # out to the body's edge
    slope = np.sqrt(_add_slope(volume, steps, np.zeros_like(volume)))
    return (1 - share) * np.maximum(height + typical, 0) + share * slope


def _membrane_polarity(volume: np.ndarray) -> int:
    """1 if bright lines enclose the regions, -1 if dark ones do, and else 0.

    Lines skew the fine detail to their side, where steps leave it symmetric. Small objects skew it too,
    but enclose nothing.
    """
    patch = volume[_busiest_patch(volume)][0, ::2, ::2]
    detail = patch - blurred(patch, _SURROUND / 2)
    variance = np.mean(detail * detail)
    skew = np.mean(detail * detail * detail) / max(variance, 1e-12) ** 1.5
    if abs(skew) < _LEAST_SKEW:
        return 0
    lines = np.sign(skew) * detail > _ON_LINE * variance**0.5
    gaps, _ = ndi.label(~lines)
    areas = np.bincount(gaps.ravel())
    areas[np.r_[0, gaps[0], gaps[-1], gaps[:, 0], gaps[:, -1]]] = 0
    enclosed = areas.sum() - areas.max()  # one outline is no mesh
    return int(np.sign(skew)) if abs(skew) * enclosed > _MESH * lines.sum() else 0


def _busiest_patch(volume: np.ndarray) -> tuple[slice, ...]:
    """Part of one plane, around the middle of whatever differs from the background."""
    strides = [max(size // 48, 1) for size in volume.shape]
    activity = np.abs(volume[:: strides[0], :: strides[1], :: strides[2]])
    sides = [1, _PATCH, _PATCH]
    activity = ndi.uniform_filter(
        activity, [max(side // by, 1) for side, by in zip(sides, strides)], mode="constant"
    )
    centre = np.multiply(np.unravel_index(activity.argmax(), activity.shape), strides)
    starts = (centre - np.array(sides) // 2).clip(0, np.maximum(np.subtract(volume.shape, sides), 0))
    return tuple(slice(start, start + side) for start, side in zip(starts, sides))


@kernel
def _blur(
    start: int,
    stop: int,
    values: np.ndarray,
    along_z: np.ndarray,
    along_y: np.ndarray,
    along_x: np.ndarray,
    result: np.ndarray,
) -> None:
    depth, height, width = values.shape
    margin = len(along_x) // 2
    padded = np.empty(width + 2 * margin, np.float32)
    inner = padded[margin:]
    for row in range(start, stop):
        z, y = divmod(row, height)
        out = result[z, y]
        for x in range(width):
            inner[x] = out[x] = 0
        for i in range(len(along_z)):
            plane = values[min(max(z + i - len(along_z) // 2, 0), depth - 1)]
            for j in range(len(along_y)):
                other, weight = (
                    plane[min(max(y + j - len(along_y) // 2, 0), height - 1)],
                    along_z[i] * along_y[j],
                )
                for x in range(width):
                    inner[x] += weight * other[x]
        for x in range(margin):
            padded[x], inner[width + x] = inner[0], inner[width - 1]
        for k in range(len(along_x)):
            shifted, weight = padded[k:], along_x[k]
            for x in range(width):
                out[x] += weight * shifted[x]


@kernel
def _add_squared_slope(
    start: int, stop: int, values: np.ndarray, weights: np.ndarray, total: np.ndarray
) -> None:
    depth, height, width = values.shape
    by_z, by_y, by_x = weights[0], weights[1], weights[2]
    for row in range(start, stop):
        z, y = divmod(row, height)
        own, out = values[z, y], total[z, y]
        front, back = values[max(z - 1, 0), y], values[min(z + 1, depth - 1), y]
        up, down = values[z, max(y - 1, 0)], values[z, min(y + 1, height - 1)]
        for x in range(width):
            out[x] += (by_z * (back[x] - front[x])) ** 2 + (by_y * (down[x] - up[x])) ** 2
        right, inner = own[2:], out[1:]
        for x in range(width - 2):
            inner[x] += (by_x * (right[x] - own[x])) ** 2
        if width > 1:
            out[0] += (by_x * (own[1] - own[0])) ** 2
            out[-1] += (by_x * (own[-1] - own[-2])) ** 2

"""Filter responses, summed over each leaf and along each border. After this, no step needs the pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy import ndimage as ndi
from scipy import sparse

from ..._kernels import kernel
from ...progress import report
from ..intensity import sample_of, scattered
from ..moments import as_volume
from ..relief import blurred
from ..tree import Tree

# The columns of a sum. The extent is an area for a region, and a length for a border.
EXTENT, SQUARE, NOISE, BLANK = range(4)
SLOPES, LINES, BLURS = slice(4, 8), slice(8, 12), slice(12, 18)  # the last slope and line are across planes
FLOORS, CEILINGS, CUES = slice(18, 21), slice(21, 24), 24
ACROSS = CUES + 2  # borders only: the length that lies between two planes
LOW_SIDE, HIGH_SIDE = CUES, CUES + 1  # borders only: the means of the dimmer and the brighter leaf
FRAME, SHAPE = CUES, slice(CUES + 1, CUES + 11)  # regions only: length on the image's edge, and `Moments`
_BLUR_WIDTHS = (7, 13, 27, 81)  # pixels, of the box filters that follow two Gaussians
_WINDOWS = (15, 45, 135)  # pixels, in which the floor is the lowest value and the ceiling the highest


@dataclass(frozen=True, eq=False)
class RegionGraph:
    """Regions of one picture, in which objects are taken to be brighter than their outlines.

    That holds for bright nuclei and for cells with dark walls. `inverted` serves the other two kinds.
    Lengths are in the shortest side of a pixel.
    """

    sums: np.ndarray
    ends: np.ndarray
    borders: np.ndarray
    steps: tuple[float, ...]

    def inverted(self) -> "RegionGraph":
        """The graph of the negative picture."""
        sums, borders = self.sums.copy(), self.borders.copy()
        for new, old in ((sums, self.sums), (borders, self.borders)):
            new[:, LINES], new[:, BLURS] = -old[:, LINES], -old[:, BLURS]
            new[:, FLOORS], new[:, CEILINGS] = -old[:, CEILINGS], -old[:, FLOORS]
        borders[:, [LOW_SIDE, HIGH_SIDE]] = -self.borders[:, [HIGH_SIDE, LOW_SIDE]]
        return replace(self, sums=sums, borders=borders)

    def incidence(self) -> sparse.csr_array:
        """(regions, borders) ones where a region has a border."""
        return grouping(self.ends[:, 0], len(self.sums)) + grouping(self.ends[:, 1], len(self.sums))

    def cropped(self, regions: np.ndarray) -> "RegionGraph":
        """These regions alone. Their borders with the others become the frame."""
        numbers = np.full(len(self.sums), -1)
        numbers[regions] = np.arange(len(regions))
        graph, lost = self.contracted(numbers), self.borders[:, EXTENT] * (numbers[self.ends] < 0).any(1)
        graph.sums[:, FRAME] += self.incidence()[regions] @ lost
        return graph

    def contracted(self, numbers: np.ndarray) -> "RegionGraph":
        """The graph in which regions with one number are one region. Those with -1 are left out."""
        count = int(numbers.max()) + 1
        ends, owners = _distinct(numbers[self.ends], count)
        borders = grouping(owners, len(ends)) @ self.borders
        return replace(self, sums=grouping(numbers, count) @ self.sums, ends=ends, borders=borders)


def grouping(numbers: np.ndarray, count: int) -> sparse.csr_array:
    """(count, items) ones where an item has a row's number. -1 is no row."""
    kept = numbers >= 0
    starts = np.r_[0, np.cumsum(kept)]
    return sparse.csc_array((np.ones(starts[-1]), numbers[kept], starts), (count, len(numbers))).tocsr()


def leaf_graph(tree: Tree, picture: np.ndarray) -> RegionGraph:
    """Measure a tree's leaves in one channel of its image."""
    steps = np.divide(tree.spacing, min(tree.spacing))
    leaves, faces = as_volume(tree.leaves), np.r_[(0,) * (3 - tree.ndim), steps.prod() / steps]
    pixels, axes = _faces(leaves)
    ends, owners = _distinct(leaves.reshape(-1)[pixels], tree.n_leaves)
    sums, borders = np.zeros((tree.n_leaves, SHAPE.stop)), np.zeros((len(ends), ACROSS + 1))
    for column, cue in _cues(picture, steps):
        report("Measuring regions")
        totals = sums[:, column], borders[:, column]
        _add_up(cue.reshape(-1), leaves.reshape(-1), pixels, axes, owners, faces, *totals)
    sums *= steps.prod()
    sides = np.sort((sums[:, BLURS.start] / sums[:, EXTENT])[ends], axis=1)
    borders[:, [LOW_SIDE, HIGH_SIDE]] = sides * borders[:, :1]
    borders[:, ACROSS] = faces[0] * np.bincount(owners[axes == 0], minlength=len(ends))
    for axis, face in enumerate(faces):
        sums[:, FRAME] += face * np.bincount(leaves.take([0, -1], axis).ravel(), minlength=len(sums))
    sums[:, SHAPE] = tree.leaf_moments.sums[:, : SHAPE.stop - SHAPE.start]
    return RegionGraph(sums, ends, borders, tuple(steps))


def _cues(picture: np.ndarray, steps: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each column's image, one at a time to spare memory."""
    smooth = blurred(picture, 1 / steps)
    blank = np.abs(picture - smooth) < 1e-6  # padding, a mask or saturation
    values = smooth[scattered(smooth.shape)][~blank[scattered(smooth.shape)]]
    low, middle, high = np.quantile(values if len(values) > 50 else sample_of(smooth), [0.005, 0.5, 0.995])
    gain = np.float32(1 / max(high - low, 0.02))
    yield EXTENT, np.ones_like(smooth)
    yield NOISE, np.abs(picture - smooth) * gain
    yield BLANK, blank.astype(np.float32)
    smooth = (smooth - np.float32(middle)) * gain
    yield SQUARE, smooth * smooth
    yield BLURS.start, smooth
    yield from zip((SLOPES.start, LINES.start), _edges(smooth, steps))
    if smooth.ndim == 3:  # planes may lie so far apart that a wall shows in one alone
        yield SLOPES.stop - 1, np.abs(ndi.correlate1d(smooth, [-0.5, 0, 0.5], 0, mode="nearest"))
        yield LINES.stop - 1, ndi.correlate1d(smooth, [0.25, -0.5, 0.25], 0, mode="nearest")
    smooth = blurred(smooth, 1.7 / steps)
    yield BLURS.start + 1, smooth
    yield from zip((SLOPES.start + 1, LINES.start + 1), _edges(blurred(smooth, 1.5 / steps), steps / 2))

    # The wide filters vary slowly, so every third pixel will do.
    strides = np.maximum(3 // steps, 1).astype(int)
    coarse = smooth[tuple(slice(None, None, stride) for stride in strides)]

    def enlarged(small: np.ndarray) -> np.ndarray:
        for axis, (size, stride) in reversed(list(enumerate(zip(smooth.shape, strides)))):
            small = small.take((np.arange(size) + stride // 2) // stride, axis, mode="clip")
        return small

    def sides(width: float) -> np.ndarray:
        return (width / steps / strides // 2 * 2 + 1).astype(int)

    for k, window in enumerate(_WINDOWS):
        yield FLOORS.start + k, enlarged(ndi.minimum_filter(coarse, sides(window)))
        yield CEILINGS.start + k, enlarged(ndi.maximum_filter(coarse, sides(window)))
    for k, width in enumerate(_BLUR_WIDTHS):
        coarse = ndi.uniform_filter(ndi.uniform_filter(coarse, sides(width)), sides(width))
        yield BLURS.start + 2 + k, enlarged(coarse)
        if k == 0:
            yield from zip(
                (SLOPES.start + 2, LINES.start + 2), map(enlarged, _edges(coarse, steps * strides / 4))
            )


def _derivative(image: np.ndarray, axis: int, steps: np.ndarray) -> np.ndarray:
    return np.gradient(image, float(steps[axis]), axis=axis) if image.shape[axis] > 1 else 0 * image


def _edges(image: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope, and the Hessian's anisotropy: positive on dark lines, negative on bright, nil on spots."""
    slopes = [_derivative(image, axis, steps) for axis in range(image.ndim)]
    trace, squares = np.zeros_like(image), np.zeros_like(image)
    for first, second in combinations_with_replacement(range(image.ndim), 2):
        curvature = _derivative(slopes[first], second, steps)
        squares += curvature * curvature * (1 if first == second else 2)
        if first == second:
            trace += curvature
    lines = trace * np.sqrt(np.maximum(image.ndim - trace * trace / (squares + 1e-20), 0))
    return np.sqrt(sum(slope * slope for slope in slopes)), lines


def _distinct(pairs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct unordered pairs of two different regions, and each row's among them, or -1."""
    low, high = np.minimum(*pairs.T).astype(np.int64), np.maximum(*pairs.T)
    kept, owners = (low != high) & (low >= 0), np.full(len(pairs), -1)
    owners[kept], codes = pd.factorize((low * count + high)[kept])
    return np.stack(np.divmod(codes, count), 1), owners


def _faces(leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (F, 2) flat indices of neighbouring pixels in different leaves, and the axis that joins them."""
    found = []
    for axis in range(3):
        differs = np.diff(leaves, axis=axis, append=leaves.take([-1], axis)) != 0
        first = np.flatnonzero(differs).astype(np.int32)
        found.append(np.c_[first, first + np.int32(np.prod(leaves.shape[axis + 1 :]))])
    return np.concatenate(found), np.repeat(np.arange(3, dtype=np.uint8), list(map(len, found)))


@kernel
def _add_up(
    cue: np.ndarray,
    leaves: np.ndarray,
    pixels: np.ndarray,
    axes: np.ndarray,
    owners: np.ndarray,
    faces: np.ndarray,
    in_leaves: np.ndarray,
    on_borders: np.ndarray,
) -> None:
    for pixel in range(len(cue)):
        in_leaves[leaves[pixel]] += cue[pixel]
    for k in range(len(owners)):
        on_borders[owners[k]] += faces[axes[k]] * (cue[pixels[k, 0]] + cue[pixels[k, 1]]) / 2

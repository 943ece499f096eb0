"""An image to a tree: pixels to basins, basins to a binary hierarchy, and that to its best nodes."""

import numpy as np

from ..progress import report
from .attraction import attraction_relief
from .background import flatten, lift_faint
from .basins import basins_of, graph_of
from .intensity import noise_of, normalised
from .merging import merged
from .moments import Moments, as_volume
from .pruning import pruned
from .relief import SMOOTHING, blurred, relief_of
from .rows import over_rows
from .tree import Tree

SEGMENTERS = {"watershed": relief_of, "attraction": attraction_relief}
_PIXELS_PER_NODE = {2: 64, 3: 250}
_LEAST_BUDGET = 2000
# A split is made if it costs more than _VISIBLE, held between these two multiples of the noise.
_VISIBLE = 0.1
_WITHIN_NOISE = {2: 2.0, 3: 1.2}
_BEYOND_NOISE = 20
_ROUNDING = 1e-3


def tree_of_image(
    image: np.ndarray, spacing: tuple[float, ...], max_nodes: int | None, segmenter: str
) -> Tree:
    """`image` has its channels last."""
    ndim, steps = image.ndim - 1, _steps(spacing)
    smooth, noise = _prepared(image, steps)
    relief = SEGMENTERS[segmenter](smooth, steps)
    basins, count = basins_of(relief, steps)
    graph = graph_of(basins, count, relief, smooth, steps)
    del smooth, relief
    budget = max_nodes or max(basins.size // _PIXELS_PER_NODE[ndim], _LEAST_BUDGET)
    least_cost = max(np.clip(_VISIBLE, _WITHIN_NOISE[ndim] * noise, _BEYOND_NOISE * noise), _ROUNDING)
    leaf_of, parents = pruned(merged(graph, ndim), budget, least_cost)
    return _tree(image, spacing, _renumbered(basins, leaf_of), int(leaf_of.max()) + 1, parents)


def tree_of_pieces(image: np.ndarray, spacing: tuple[float, ...], pieces: np.ndarray, count: int) -> Tree:
    """The tree of an image whose leaves are given, numbered from 0."""
    steps = _steps(spacing)
    smooth, _ = _prepared(image, steps)
    graph = graph_of(as_volume(pieces), count, relief_of(smooth, steps), smooth, steps)
    return _tree(image, spacing, pieces, count, pruned(merged(graph, len(spacing)), 2 * count, -1)[1])


def _steps(spacing: tuple[float, ...]) -> np.ndarray:
    return np.r_[(1.0,) * (3 - len(spacing)), np.divide(spacing, min(spacing))]


def _tree(
    image: np.ndarray, spacing: tuple[float, ...], leaves: np.ndarray, count: int, parents: np.ndarray
) -> Tree:
    shape = image.shape[:-1]
    leaves = leaves.reshape(shape)
    moments = Moments.of_leaves(leaves, count, spacing, image)
    objects = np.empty((count, 0), np.int32)
    return Tree(shape, parents, spacing, moments, np.arange(len(parents)), objects, image, leaves)


def _prepared(image: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, float]:
    """Blurred (channels, z, y, x) values, and their noise before the blur."""
    planes = normalised(image)
    planes = planes.reshape(len(planes), *as_volume(planes[0]).shape)
    variance = 0.0
    for k, plane in enumerate(planes):
        report("Segmenting", k / len(planes))
        flatten(plane)
        lift_faint(plane)
        variance += noise_of(plane) ** 2
        plane[...] = blurred(plane, SMOOTHING / steps)
    return planes, (variance / len(planes) ** 0.5) ** 0.5  # chance evens out over channels


def _renumbered(basins: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    rows = basins.reshape(-1, basins.shape[-1])
    over_rows(
        lambda start, stop: numbers.take(rows[start:stop], out=rows[start:stop], mode="clip"), basins.shape
    )
    return basins

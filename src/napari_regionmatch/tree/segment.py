"""An image to a tree: pixels to basins, basins to a binary hierarchy, and that to its best nodes."""

from dataclasses import replace

import numpy as np

from ..progress import report
from .attraction import attraction_relief
from .background import empty_basins, padding_of
from .basins import basins_of, graph_of
from .intensity import noise_of, normalised
from .levels import natural_levels
from .merging import merged
from .moments import Moments, as_volume
from .pruning import pruned
from .relief import SMOOTHING, blurred, relief_of
from .rows import over_rows
from .shading import flatten, lift_faint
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
    smooth, padding, knees, noise = _prepared(image, steps)
    relief = SEGMENTERS[segmenter](smooth, steps)
    basins, sinks = basins_of(relief, steps)
    graph = graph_of(basins, len(sinks), relief, smooth, steps)
    hierarchy, region_of = merged(graph, ndim), np.arange(len(sinks))
    empty = empty_basins(graph, hierarchy, basins, sinks, smooth, knees, padding)
    del smooth, relief
    if empty.any():
        region_of = np.cumsum(~empty) * ~empty
        hierarchy = merged(graph.contracted(region_of), ndim, background=0)
    shown = padding.size - int(np.count_nonzero(padding))
    budget = max_nodes or max(shown // _PIXELS_PER_NODE[ndim], _LEAST_BUDGET)
    least_cost = max(np.clip(_VISIBLE, _WITHIN_NOISE[ndim] * noise, _BEYOND_NOISE * noise), _ROUNDING)
    leaf_of, parents, persistence = pruned(hierarchy, budget, least_cost)
    background = int(leaf_of[0]) if empty.any() and len(parents) > 1 else -1
    leaves = _renumbered(basins, leaf_of[region_of])
    return _tree(image, spacing, leaves, parents, persistence, background)


def tree_of_pieces(image: np.ndarray, spacing: tuple[float, ...], pieces: np.ndarray, count: int) -> Tree:
    """The tree of an image whose leaves are given, numbered from 0."""
    steps = _steps(spacing)
    smooth = _prepared(image, steps)[0]
    graph = graph_of(as_volume(pieces), count, relief_of(smooth, steps), smooth, steps)
    return _tree(image, spacing, pieces, *pruned(merged(graph, len(spacing)), 2 * count, -1)[1:])


def _steps(spacing: tuple[float, ...]) -> np.ndarray:
    return np.r_[(1.0,) * (3 - len(spacing)), np.divide(spacing, min(spacing))]


def _tree(
    image: np.ndarray,
    spacing: tuple[float, ...],
    leaves: np.ndarray,
    parents: np.ndarray,
    persistence: np.ndarray,
    background: int = -1,
) -> Tree:
    leaves, count = leaves.reshape(image.shape[:-1]), int(parents[:-1].min(initial=len(parents)))
    moments, objects = Moments.of_leaves(leaves, count, spacing, image), np.empty((count, 0), np.int32)
    tree = Tree(leaves.shape, parents, spacing, moments, np.arange(len(parents)), objects, image, leaves)
    return replace(tree, node_levels=natural_levels(tree, persistence, background))


def _prepared(image: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Blurred (channels, z, y, x) values, their padding, the knees of their stretch, and their noise."""
    planes = normalised(image)
    planes = planes.reshape(len(planes), *as_volume(planes[0]).shape)
    padding, knees, variance = padding_of(planes), np.empty(len(planes)), 0.0
    for k, plane in enumerate(planes):
        report("Segmenting", k / len(planes))
        flatten(plane, padding)
        knees[k] = lift_faint(plane, padding)
        variance += noise_of(plane, padding) ** 2
        plane[...] = blurred(plane, SMOOTHING / steps)
    return planes, padding, knees, (variance / len(planes) ** 0.5) ** 0.5  # chance evens out over channels


def _renumbered(basins: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    rows = basins.reshape(-1, basins.shape[-1])
    over_rows(
        lambda start, stop: numbers.take(rows[start:stop], out=rows[start:stop], mode="clip"), basins.shape
    )
    return basins

"""The answers of overlapping tiles as one result."""

import numpy as np

from ...registration.mapping import Mapping
from ...registration.moving_least_squares import Warp, as_mapping
from ...tree.tree import Tree

_GRID_POINTS = 100_000


def stitched(links: np.ndarray, groups: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Which (L, 2) links to keep so that no region is in two groups. The surest groups win, and stay whole.

    Without this, two tiles that give one region different partners would seem to have found a merge.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    sureness = np.bincount(groups, confidence) / np.bincount(groups)
    ranks = np.argsort(np.argsort(-sureness, kind="stable"))[groups]
    regions = links * 2 + [0, 1]
    kept, waiting = np.zeros(len(links), bool), np.arange(len(links))
    while len(waiting):
        best = np.full(regions.max() + 1, len(links))
        np.minimum.at(best, regions[waiting].ravel(), np.repeat(ranks[waiting], 2))
        beaten = (best[regions[waiting]] < ranks[waiting, None]).any(1)
        kept[waiting[~np.isin(ranks[waiting], ranks[waiting[beaten]])]] = True
        taken = np.isin(regions[waiting], regions[kept]).any(1)
        waiting = waiting[~np.isin(ranks[waiting], ranks[waiting[taken]])]
    return kept


def mapping_of(warps: list[Warp], a: Tree, b: Tree) -> Mapping:
    """One map for the whole slide, so that it has no steps between tiles."""
    points = min(max(sum(len(warp.sources) for warp in warps), 200), _GRID_POINTS)
    return as_mapping(warps, a, b, [(tree.moments.area[-1] / points) ** (1 / tree.ndim) for tree in (a, b)])


def tile_sides(tile: int, spacing: tuple[float, ...], linear: np.ndarray | None = None) -> np.ndarray:
    """A tile's sides: about as long in the world along each axis, and shorter where `linear` enlarges it."""
    growth = 1 if linear is None else max(abs(np.linalg.det(linear)) ** (1 / len(spacing)), 1)
    return np.ceil(tile / growth * min(spacing) / np.array(spacing)).astype(np.int64)

"""The answers of overlapping tiles as one result."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...matching.result import UNDECIDED
from ...matching.unmatched_patches import in_other_field
from ...registration.mapping import Mapping
from ...registration.moving_least_squares import Warp, as_mapping
from ...tree.tree import Tree

_GRID_POINTS = 200, 100_000  # of the map: one for each anchor, within these bounds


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


def stitched_unmatched(
    tree: Tree, linked: np.ndarray, judged: np.ndarray, chances: np.ndarray, mapping: Mapping, pose: float
) -> np.ndarray:
    """One side of `Matching.unmatched`, from the `chances` that tiles gave the nodes that they `judged`.

    Beyond the other slide's field, a node is as sure as the `pose`. One that no tile could judge, or whose
    link was lost at a seam, is undecided.
    """
    lone = np.setdiff1d(np.flatnonzero(tree.mask_index >= 0), linked)
    unmatched = np.full(len(tree), np.nan)
    bounds = np.outer([0, 1], mapping.shape_b) - 0.5
    unmatched[lone] = np.where(in_other_field(tree, lone, mapping, bounds), UNDECIDED, pose)
    known = ~np.isnan(unmatched[judged] + chances)
    unmatched[judged[known]] = chances[known]
    return unmatched


def tile_numbers(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Which tile each row comes from, once the tiles' `parts` are concatenated."""
    return np.repeat(np.arange(len(parts)), list(map(len, parts)))


def joined_warnings(warnings: Iterable[str]) -> str:
    """Each distinct warning once."""
    return ". ".join(filter(None, dict.fromkeys(warnings)))


def mapping_of(warps: list[Warp], a: Tree, b: Tree) -> Mapping:
    """One map for the whole slide, so that it has no steps between tiles."""
    points = np.clip(sum(len(warp.sources) for warp in warps), *_GRID_POINTS)
    pitches = [(tree.moments.area[-1] / points) ** (1 / tree.ndim) for tree in (a, b)]
    sources, targets = map(np.concatenate, zip(*((warp.sources, warp.targets) for warp in warps)))
    return as_mapping(warps, a, b, pitches, sources / a.spacing, targets / b.spacing)


def tile_sides(tile: int, spacing: tuple[float, ...], linear: np.ndarray | None = None) -> np.ndarray:
    """A tile's sides: about as long in the world along each axis, and shorter where `linear` enlarges it."""
    growth = 1 if linear is None else max(abs(np.linalg.det(linear)) ** (1 / len(spacing)), 1)
    return np.ceil(tile / growth * min(spacing) / np.array(spacing)).astype(np.int64)

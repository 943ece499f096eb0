"""The answers of overlapping tiles as one result."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from ...matching.result import UNDECIDED
from ...matching.unmatched_patches import in_other_field
from ...registration.mapping import Mapping
from ...registration.moving_least_squares import Warp, as_mapping, landings
from ...tree.tree import Tree
from ..workers import ParallelMap

_GRID_POINTS = 200, 400_000  # of the map: one for each anchor, within these bounds
_AT_A_TIME = 4000  # of them, for one worker


def stitched(links: np.ndarray, groups: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Which (L, 2) links to keep so that no region is in two groups. The surest groups win, and stay whole.

    Without this, two tiles that give one region different partners would seem to have found a merge.
    """
    groups = pd.factorize(groups)[0]
    contested = np.zeros(len(links), bool)  # by group
    for nodes in links.T:
        claims = np.empty(nodes.max(initial=0) + 1, groups.dtype)
        claims[nodes] = groups
        outbid = claims[nodes] != groups
        contested[groups[outbid]] = contested[claims[nodes[outbid]]] = True
    kept = ~contested[groups]
    kept[~kept] = _surest(links[~kept], groups[~kept], confidence[~kept])
    return kept


def _surest(links: np.ndarray, groups: np.ndarray, confidence: np.ndarray) -> np.ndarray:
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


def with_undecided(
    tree: Tree, linked: np.ndarray, chances: np.ndarray, mapping: Mapping, pose: float
) -> np.ndarray:
    """One side of `Matching.unmatched`, from the (N,) `chances` that tiles gave, or NaN.

    Beyond the other slide's field, a node is as sure as the `pose`. One that no tile could judge, or whose
    link was lost at a seam, is undecided.
    """
    lone = tree.mask_index >= 0
    lone[linked] = False
    unmatched = np.where(lone, chances, np.nan)
    unjudged = np.flatnonzero(lone & np.isnan(chances))
    bounds = np.outer([0, 1], mapping.shape_b) - 0.5
    unmatched[unjudged] = np.where(in_other_field(tree, unjudged, mapping, bounds), UNDECIDED, pose)
    return unmatched


def tile_numbers(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Which tile each row comes from, once the tiles' `parts` are concatenated."""
    return np.repeat(np.arange(len(parts)), list(map(len, parts)))


def joined_warnings(warnings: Iterable[str]) -> str:
    """Each distinct warning once."""
    return ". ".join(filter(None, dict.fromkeys(warnings)))


def mapping_of(warps: list[Warp], a: Tree, b: Tree, run: ParallelMap) -> Mapping:
    """One map for the whole slide, so that it has no steps between tiles."""
    points = np.clip(sum(len(warp.sources) for warp in warps), *_GRID_POINTS)
    pitches = [(tree.moments.area[-1] / points) ** (1 / tree.ndim) for tree in (a, b)]
    sources, targets = map(np.concatenate, zip(*((warp.sources, warp.targets) for warp in warps)))
    return as_mapping(warps, a, b, pitches, sources / a.spacing, targets / b.spacing, partial(_landed, run))


def _landed(run: ParallelMap, warps: Sequence[Warp], places: np.ndarray) -> np.ndarray:
    if len(places) <= _AT_A_TIME:
        return landings(warps, places)
    _ = [warp.index for warp in warps]  # once, and not on every worker
    parts = np.array_split(places, len(places) // _AT_A_TIME + 1)
    return np.concatenate(run(partial(landings, warps), parts, stage="Fitting the map"))


def tile_sides(tile: int, spacing: tuple[float, ...], linear: np.ndarray | None = None) -> np.ndarray:
    """A tile's sides: about as long in the world along each axis, and shorter where `linear` enlarges it."""
    growth = 1 if linear is None else max(abs(np.linalg.det(linear)) ** (1 / len(spacing)), 1)
    return np.ceil(tile / growth * min(spacing) / np.array(spacing)).astype(np.int64)

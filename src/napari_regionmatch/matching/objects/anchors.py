"""The pairs that the map leans on, piece by piece."""

import numpy as np

from ...problem import Problem
from ...registration.moving_least_squares import Warp, owners
from ...registration.objects.cloud import Cloud
from ...registration.register import Piece
from ...tree.links import linked_groups
from ...tree.regions import Regions
from ...tree.tree import Tree
from ..candidates import Candidates

_ANCHOR_FIT = 1.5  # log odds that position, size and shape must give a pair before the map leans on it


def reanchored(
    problem: Problem,
    clouds: list[Cloud],
    pieces: list[Piece],
    warps: list[Warp],
    scored: Candidates,
    chosen: np.ndarray,
) -> list[Piece]:
    """The pieces, anchored on the chosen pairs that fit as wholes and on the pinned ones."""
    fit = sum(values[chosen] for name, values in scored.features.items() if name.startswith("whole_"))
    sure = (fit > _ANCHOR_FIT) & _in_good_company(clouds, scored.a[chosen], fit)
    pinned_a, pinned_b, _ = linked_groups(problem.a, problem.b, problem.pinned)
    # A pinned cell that strayed far says nothing about the tissue around it.
    landings = np.array([warp.at(pinned_a.moments.centroid)[0] for warp in warps])
    misses = np.linalg.norm(landings - pinned_b.moments.centroid, axis=2).min(0)
    near = np.flatnonzero(misses < even_pitch(problem.b))
    a, b = scored.a[chosen[sure]] + pinned_a[near], scored.b[chosen[sure]] + pinned_b[near]
    weights = np.r_[np.minimum(fit[sure] / 5, 1), np.ones(len(near))]
    homes = owners(warps, a.moments.centroid)
    shares = [np.flatnonzero(homes == k) for k in range(len(pieces))]
    return [
        piece._replace(a=a[mine], b=b[mine], weights=weights[mine]) if 2 * len(mine) > len(piece.a) else piece
        for piece, mine in zip(pieces, shares)
    ]


def even_pitch(tree: Tree) -> float:
    """The spacing that the objects would have if they were spread evenly."""
    return float((np.prod(tree.shape) * np.prod(tree.spacing) / max(tree.n_leaves, 200)) ** (1 / tree.ndim))


def _in_good_company(clouds: list[Cloud], regions: Regions, fit: np.ndarray) -> np.ndarray:
    """A pair may fit by chance, but a neighbourhood does not."""
    merit, around = np.zeros((2, len(regions.tree)))
    merit[regions.nodes] = np.repeat(np.minimum(fit, 2 * np.median(fit)), regions.sizes)
    for cloud in clouds:
        around[cloud.nodes] = merit[np.c_[cloud.nodes, cloud.nodes[cloud.neighbours]]].mean(1)
    around = around[regions.nodes[regions.starts[:-1]]]
    return around > 0.2 * np.median(around)

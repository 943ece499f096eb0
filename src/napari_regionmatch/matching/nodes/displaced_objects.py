"""Objects that moved on their own, further than the map follows."""

import numpy as np
from scipy.spatial import KDTree

from ...progress import report
from ...tree.neighbours import nearest
from .node_candidates import NodePairs
from .overlay import MappedTree, Overlay, radii

_DISTINCT = 1.8  # the contrast that makes a node an object
_FARTHEST = 4.0  # in usual moves


def displaced_pairs(overlay: Overlay, settled: NodePairs) -> tuple[NodePairs, np.ndarray]:
    """Pairs of nearby, distinct objects that have no partner in `settled`, and how far-fetched each is.

    That is its distance in the moves that the settled objects made, plus a share for rivals, for a
    change of size and for how common it is to have no partner.
    """
    a, b = overlay.a.tree, overlay.b.tree
    (objects_a, free_a), (objects_b, free_b) = _objects(overlay.a, settled.a), _objects(overlay.b, settled.b)
    if not (len(free_a) and len(free_b)):
        return NodePairs.of_nodes(free_a[:0], free_b[:0], np.empty(0)), np.empty(0)
    both = (
        (settled.a[:, 1] < 0)
        & (settled.b[:, 1] < 0)
        & objects_a[settled.a[:, 0]]
        & objects_b[settled.b[:, 0]]
    )
    usual = _usual_move(overlay, settled.a[both, 0], settled.b[both, 0])

    distances, slots = nearest(
        KDTree(b.moments.centroid[free_b]), overlay.landed(a.moments.centroid[free_a]), 6
    )
    first, second = np.repeat(free_a, slots.shape[1]), free_b[slots.ravel()]
    moves = distances.ravel() / (usual + 0.5 * radii(b.moments)[second])
    growth = np.abs(
        np.log(b.moments.area[second] / a.moments.area[first] / abs(np.linalg.det(overlay.linear)))
    )
    near = (moves < _FARTHEST) & (growth < 0.5)
    first, second, cost = first[near], second[near], moves[near] + 4 * growth[near]
    odds = np.exp(-cost)
    # Where few objects have a partner at all, a nearby one is probably a stranger.
    cost += 4 * np.log1p(min(len(free_a), len(free_b)) / (both.sum() + 1))
    rivalry = sum(np.log(np.bincount(nodes, odds)[nodes] / odds) for nodes in (first, second))
    return NodePairs.of_nodes(first, second, np.zeros(len(first))), cost + rivalry


def _objects(side: MappedTree, settled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N,) which nodes are objects, and the outermost of those that no settled region accounts for."""
    report("Looking for objects that moved")
    tree, pixels = side.tree, side.tree.moments.pixels
    objects = side.is_region if tree.n_masks else side.contrast > _DISTINCT
    taken = np.unique(settled[settled >= 0])
    # The area of the smallest settled region on each leaf: a background around an object does not count.
    on_leaves = (
        tree.members[taken].multiply(1 / pixels[taken, None]).tocsc().max(0).toarray().ravel()
        if len(taken)
        else np.zeros(tree.n_leaves)
    )
    accounted = tree.members @ (on_leaves * tree.leaf_moments.pixels) > 0.4
    free = objects & ~accounted
    return objects, np.flatnonzero(free & ~free[tree.parents])


def _usual_move(overlay: Overlay, first: np.ndarray, second: np.ndarray) -> float:
    """How far these paired objects moved relative to their nearest neighbours, in B's units."""
    if len(first) < 3:
        return 0.0
    places = overlay.b.tree.moments.centroid[second]
    moves = places - overlay.a.tree.moments.centroid[first] @ overlay.linear.T
    neighbours = nearest(KDTree(places), places, 3)[1][:, -1]
    return float(np.median(np.linalg.norm(moves - moves[neighbours], axis=1))) / 2

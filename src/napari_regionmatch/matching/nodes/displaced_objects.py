"""Objects that moved on their own, further than the map follows."""

import numpy as np
from scipy.spatial import KDTree

from ...progress import report
from ...tree.neighbours import nearest
from .node_candidates import NodePairs
from .overlay import MappedTree, Overlay, radii

MOVE_FEATURES = ("moved", "distance", "rivals", "strangers")
_FARTHEST = 4.0  # in usual moves
_MOST_GROWTH = 0.6  # in log area
_GROWTH_PER_MOVE = 0.25  # the change of log area that is as unusual as one usual move
_NEARBY = 6  # objects that are tried as partners
_OWN_MOVE = 0.5  # radii that any object may move, however still the others are
_ACCOUNTED = 0.4  # the share of its size that settled regions must cover for an object to be taken


def displaced_pairs(overlay: Overlay, settled: NodePairs) -> tuple[NodePairs, dict[str, np.ndarray]]:
    """Pairs of nearby, distinct objects that have no partner in `settled`, and their features.

    `distance` is in the moves that the settled objects made, and counts a change of size too. `rivals` says
    how much better either could do, and `strangers` how common it is to have no partner.
    """
    a, b = overlay.a.tree, overlay.b.tree
    (objects_a, free_a), (objects_b, free_b) = _objects(overlay.a, settled.a), _objects(overlay.b, settled.b)
    if not (len(free_a) and len(free_b)):
        return NodePairs.of_nodes(free_a[:0], free_b[:0], np.empty(0)), {}
    both = (
        (settled.a[:, 1] < 0)
        & (settled.b[:, 1] < 0)
        & objects_a[settled.a[:, 0]]
        & objects_b[settled.b[:, 0]]
    )
    usual = _usual_move(overlay, settled.a[both, 0], settled.b[both, 0])

    distances, slots = nearest(
        KDTree(b.moments.centroid[free_b]), overlay.landed(a.moments.centroid[free_a]), _NEARBY
    )
    first, second = np.repeat(free_a, slots.shape[1]), free_b[slots.ravel()]
    moves = distances.ravel() / (usual + _OWN_MOVE * radii(b.moments)[second])
    growth = np.abs(
        np.log(b.moments.area[second] / a.moments.area[first] / abs(np.linalg.det(overlay.linear)))
    )
    near = (moves < _FARTHEST) & (growth < _MOST_GROWTH)
    first, second, distance = first[near], second[near], (moves + growth / _GROWTH_PER_MOVE)[near]
    odds = np.exp(-distance)
    return NodePairs.of_nodes(first, second, np.zeros(len(first))), {
        "moved": np.ones(len(first)),
        "distance": distance,
        "rivals": np.add(*(np.log(np.bincount(nodes, odds)[nodes] / odds) for nodes in (first, second))),
        "strangers": np.full(len(first), np.log1p(min(len(free_a), len(free_b)) / (both.sum() + 1))),
    }


def _objects(side: MappedTree, settled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N,) which nodes are objects, and the outermost of those that no settled region accounts for."""
    report("Looking for objects that moved")
    tree, pixels = side.tree, side.tree.moments.pixels
    objects = side.is_object
    taken = np.unique(settled[settled >= 0])
    # The area of the smallest settled region on each leaf: a background around an object does not count.
    on_leaves = (
        tree.members[taken].multiply(1 / pixels[taken, None]).tocsc().max(0).toarray().ravel()
        if len(taken)
        else np.zeros(tree.n_leaves)
    )
    accounted = tree.members @ (on_leaves * tree.leaf_moments.pixels) > _ACCOUNTED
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

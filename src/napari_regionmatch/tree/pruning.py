"""A binary hierarchy to a tree of the nodes that are worth matching."""

import numpy as np

from .._kernels import kernel
from .merging import Hierarchy

_ALIKE = 0.9  # a node with more than this share of an ancestor's area is nearly the same region
_NO_COST = 1e-3  # stands in for 0 in a ratio
_SEPARATE = 0.5  # the least persistence of a region that lies alone on the background


def pruned(
    hierarchy: Hierarchy, max_nodes: int, least_cost: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A tree with at most `max_nodes` nodes: each basin's leaf, the parents, and each node's persistence.

    That is the log of how much more it costs to join the node to another than to split it.
    The latest joins are undone, for as long as there is room and they cost more than `least_cost`.
    """
    parents, areas, costs = hierarchy
    basins = (len(parents) + 1) // 2
    joins = min(int(np.count_nonzero(costs > least_cost)), max_nodes)
    distinct = _most_stable(parents, areas, costs, len(parents) - joins)
    sizes = 1 + np.cumsum(1 + distinct[: -1 - joins : -1])  # each join undone adds a leaf, and perhaps itself
    first = len(parents) - np.searchsorted(sizes, max_nodes, "right")
    kept = np.r_[parents[:first] >= first, distinct[first:]]
    kept[-1] = True
    numbers = nearest_kept(parents, kept)
    least = max(least_cost, _NO_COST)
    lives = np.log(costs.clip(least, costs[costs < np.inf].max(initial=least)))
    persistence = lives[parents] - lives
    if first > len(parents) - joins or joins == max_nodes:  # leaves that the budget made prove nothing
        persistence[:first] = 0
    persistence = np.maximum(persistence, _SEPARATE * (costs[parents] == np.inf))
    return numbers[:basins], numbers[parents[kept]], persistence[kept]


@kernel
def _most_stable(parents: np.ndarray, areas: np.ndarray, costs: np.ndarray, first: int) -> np.ndarray:
    """Of each run of nearly equal nested nodes from `first` on, mark the one that lasts longest.

    A background that takes in its objects one by one would otherwise make a node for each. This also
    keeps the tree's depth logarithmic in the area.
    """
    root = len(parents) - 1
    tops, best = np.empty(root + 1, np.int32), np.empty(root + 1, np.int32)
    marked = np.zeros(root + 1, np.bool_)
    tops[root], best[root], marked[root] = root, root, True
    for node in range(root - 1, first - 1, -1):
        top = tops[parents[node]]
        rival = best[top]
        if costs[node] == np.inf:  # the background with some of its objects is no region
            tops[node] = top
            continue
        if areas[node] <= _ALIKE * areas[top] or costs[parents[node]] == np.inf:
            tops[node], best[node], marked[node] = node, node, True
            continue
        tops[node] = top
        if top != root and costs[parents[node]] * costs[rival] > costs[parents[rival]] * costs[node]:
            best[top], marked[rival], marked[node] = node, False, True
    return marked


@kernel
def nearest_kept(parents: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The new number of each node that is kept, and for the others that of the nearest kept ancestor."""
    numbers, count = np.empty(len(parents), np.int32), 0
    for node in range(len(parents)):
        numbers[node] = count
        count += kept[node]
    for node in range(len(parents) - 1, -1, -1):
        if not kept[node]:
            numbers[node] = numbers[parents[node]]
    return numbers

"""Operations on links: (K, 2) rows of an item of A and an item of B."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .regions import Regions
from .tree import Tree


def no_links() -> np.ndarray:
    return np.empty((0, 2), np.int64)


def among(pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which rows of `pairs` are rows of `others`."""
    keys = np.array([2**32, 1])
    return np.isin(pairs @ keys, others @ keys)


def joined_sets(links: np.ndarray) -> np.ndarray:
    """Number the links from 0, so that those joined by an item share a number. -1 is no item."""
    if not len(links):
        return np.empty(0, np.intp)
    a, b = links.T
    size_a, size_b = links.max(0, initial=0) + 1
    first, second = np.where(a >= 0, a, size_a + b), np.where(b >= 0, size_a + b, a)
    graph = sparse.coo_array((np.ones(len(links)), (first, second)), shape=(size_a + size_b,) * 2)
    return np.unique(connected_components(graph, directed=False)[1][first], return_inverse=True)[1]


def linked_groups(a: Tree, b: Tree, links: np.ndarray) -> tuple[Regions, Regions, np.ndarray]:
    """The pairs of regions that (L, 2) links join nodes into, and the group of each link."""
    groups = joined_sets(links)
    sides = []
    for tree, nodes in zip((a, b), links.T):
        owners, members = np.divmod(np.unique(groups.astype(np.int64) * len(tree) + nodes), len(tree))
        sides.append(Regions(tree, np.r_[0, np.cumsum(np.bincount(owners))], members))
    return sides[0], sides[1], groups

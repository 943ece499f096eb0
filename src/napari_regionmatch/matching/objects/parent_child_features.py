"""What the links at one level of nested masks say about the levels above and below."""

import numpy as np
from scipy import sparse

from ...tree.tree import Tree
from ..candidates import Candidates


def implied_links(a: Tree, b: Tree, beliefs: sparse.csr_array) -> sparse.csr_array:
    """Likely links: the parents of linked children, and the only children of linked parents."""
    up_a, up_b = _upward(a), _upward(b)
    votes = (up_a.T @ beliefs @ up_b).tocoo()
    majority = votes.data > 0.5 * np.maximum(votes.sum(1)[votes.row], votes.sum(0)[votes.col])
    only_a, only_b = (up @ sparse.diags_array((up.sum(0) == 1) * 1.0) for up in (up_a, up_b))
    heirs = (only_a @ beliefs @ only_b.T).tocoo()
    rows, columns = np.r_[votes.row[majority], heirs.row], np.r_[votes.col[majority], heirs.col]
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), beliefs.shape)


def filled_in(beliefs: sparse.csr_array, implied: sparse.csr_array) -> sparse.csr_array:
    """The beliefs, and with half belief the implied links between objects that have none."""
    free_a, free_b = (sparse.diags_array((beliefs.sum(axis) == 0) * 1.0) for axis in (1, 0))
    return beliefs + 0.5 * (free_a @ implied @ free_b > 0)


def kin_features(scored: Candidates, beliefs: sparse.csr_array) -> dict[str, np.ndarray]:
    """Whether the links of each candidate's parents, and of its children, agree with it: from -1 to 1."""
    up_a, up_b = _upward(scored.a.tree), _upward(scored.b.tree)
    features = {}
    for name, kin_a, kin_b in (("parents", up_a, up_b), ("children", up_a.T, up_b.T)):
        a, b = scored.a.sources @ kin_a > 0, scored.b.sources @ kin_b > 0
        agreed = (a @ beliefs).multiply(b).sum(1)
        linked = np.maximum(a @ beliefs.sum(1), b @ beliefs.sum(0))
        features[name] = (2 * agreed - linked) / np.maximum(linked, 1)
    return features


def _upward(tree: Tree) -> sparse.csr_array:
    """(N, N) ones from each of the user's objects to the object that holds it."""
    held = np.flatnonzero((tree.mask_index >= 0) & (tree.mask_index[tree.parents] >= 0))
    return sparse.csr_array((np.ones(len(held)), (held, tree.parents[held])), (len(tree), len(tree)))

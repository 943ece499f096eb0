"""The natural levels of an image, such as tissue, cell and nucleus, and the cuts that show them.

A level is a size at which many regions persist: they cost much more to join to a neighbour than to split.
"""

import numpy as np

from .._kernels import kernel
from .pruning import nearest_kept
from .tree import Tree

_STEP = np.log(2) / 2  # between the log sizes that are tried
_TOLERANCE = 1.0  # the standard deviation of log size within a level
_CHANCE = 0.1  # the persistence that any node may have
_NOTABLE = 0.15  # the share of the best level's merit that another needs
_APART = np.log(4)  # the least difference in log size between levels


def natural_levels(tree: Tree, persistence: np.ndarray, background: int) -> np.ndarray:
    """(N,) each node's level: that of the coarsest cut at or below it. The leaf `background` has -1.

    A cut is the set of disjoint nodes with the most area times persistence around one size. Levels are the
    sizes at which that peaks, and last the leaves.
    """
    pixels = tree.moments.pixels
    merit, logs = pixels * (persistence - _CHANCE).clip(0), np.log(pixels)
    merit[background] = 0  # without a background, this is the root
    sizes = np.arange(logs[-1], logs.min() - _STEP, -_STEP)

    def around(size: float) -> np.ndarray:
        return merit * np.exp(-0.5 * ((logs - size) / _TOLERANCE) ** 2)

    totals = np.array([_best_cut(tree.parents, around(size))[1] for size in sizes])
    rivals = np.where(np.abs(sizes[:, None] - sizes) < _APART, totals, 0).max(1)
    found, finer = np.zeros(len(tree), np.int8), np.ones(len(tree), bool)
    finer[-1] = False
    for size in sizes[(totals == rivals) & (totals > _NOTABLE * totals.max())]:
        chosen = _best_cut(tree.parents, around(size) * finer)[0]
        finer &= _below(tree.parents, chosen, logs < size)
        found += finer
    found[np.arange(len(tree)) == background] = -1
    return found


def levels(tree: Tree) -> np.ndarray:
    """(levels, leaves) each leaf's node at each level, from coarse to fine, with -1 for background.

    `levels(tree)[k][tree.leaves]` is level k as an image of nodes. Around masks there is one level for each
    mask. For an image alone each level refines the one before, down to the leaves.
    """
    if tree.n_masks:
        return np.ascontiguousarray(tree.objects.T)
    own = np.zeros(len(tree), int) if tree.node_levels is None else tree.node_levels
    shown = [own <= level for level in range(own.max() + 1)]
    cuts = np.array(
        [np.flatnonzero(kept)[nearest_kept(tree.parents, kept)[: tree.n_leaves]] for kept in shown]
    )
    return np.where(tree.is_background[cuts], -1, cuts).astype(np.int32)


@kernel
def _best_cut(parents: np.ndarray, merit: np.ndarray) -> tuple[np.ndarray, float]:
    """The nodes that have more merit than any disjoint nodes inside them, and the most for the whole tree."""
    inside = np.zeros(len(parents))
    for node in range(len(parents) - 1):
        inside[parents[node]] += max(merit[node], inside[node])
    return merit > inside, inside[-1]


@kernel
def _below(parents: np.ndarray, chosen: np.ndarray, small: np.ndarray) -> np.ndarray:
    """The nodes inside a chosen one or, where none is chosen, inside one that is `small`."""
    holds, below = np.zeros(len(parents), np.bool_), np.zeros(len(parents), np.bool_)
    for node in range(len(parents) - 1):
        holds[parents[node]] |= holds[node] or chosen[node]
    for node in range(len(parents) - 2, -1, -1):
        parent = parents[node]
        below[node] = below[parent] or chosen[parent] or (small[parent] and not holds[parent])
    return below

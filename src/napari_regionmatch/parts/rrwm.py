"""Reweighted random walks for graph matching (Cho, Lee and Lee, ECCV 2010)."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from ..progress import report
from .affinity import Affinity

WALK = 0.2  # the rest of each step is the jump
INFLATION = 30
SINKHORN_STEPS = 10


def rrwm(affinity: Affinity, *, max_steps: int = 300) -> np.ndarray:
    """(n,) the slot of each node, by a random walk over candidates that keeps jumping towards a matching.

    A step costs O(E K²).
    """
    real = affinity.targets >= 0
    positive = affinity._replace(
        nodes=affinity.nodes - affinity.nodes.min(1, keepdims=True),
        pairs=affinity.pairs - affinity.pairs.min((1, 2), keepdims=True),
    )
    state = real / max(int(real.sum()), 1)
    for _ in range(max_steps):
        report("Matching graphs")
        walk = positive.times(state)
        if not walk.any():
            break
        jump = _sinkhorn(np.exp(INFLATION * walk / walk.max()) * real, affinity.targets)
        state, previous = WALK * walk / walk.sum() + (1 - WALK) * jump / jump.sum(), state
        if np.abs(state - previous).sum() < 1e-4:
            break
    return best_slots(affinity.targets, state)


def best_slots(targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(n,) the slots with the highest sum of (n, K) `scores` that use no target twice."""
    count, size = len(targets), targets.max(initial=-1) + 1
    rows, slots = np.nonzero(np.c_[targets[:, :-1] >= 0, np.ones(count, bool)])
    columns = np.where(targets >= 0, targets, size + np.arange(count)[:, None])
    # Whole numbers, as the solver can cycle on costs that differ only by rounding.
    costs = 1 + np.rint((scores.max() - scores[rows, slots]) * 2**24 / (np.ptp(scores) or 1))
    graph = sparse.csr_array((costs, (rows, columns[rows, slots])), (count, size + count))
    taken = min_weight_full_bipartite_matching(graph)[1]
    return np.where(taken < size, (targets == taken[:, None]).argmax(1), targets.shape[1] - 1)


def _sinkhorn(weights: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Scale rows and targets to sum to 1, where a slack row takes up the targets that are left over."""
    columns = targets + 1
    spare = max(len(np.unique(targets[targets >= 0])) - len(targets), 0)
    slack = np.ones(columns.max() + 1)
    for _ in range(SINKHORN_STEPS):
        weights = weights / (weights.sum(1, keepdims=True) + 1e-300)
        slack *= spare / (slack.sum() + 1e-300)
        totals = np.bincount(columns.ravel(), weights.ravel()) + slack + 1e-300
        weights, slack = weights / totals[columns], slack / totals
    return weights

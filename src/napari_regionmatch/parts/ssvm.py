"""The structured SVM, trained by cutting planes (Tsochantaridis et al., JMLR 2005)."""

from collections.abc import Callable, Sequence

import numpy as np

from .._kernels import kernel
from ..progress import report

Oracle = Callable[[np.ndarray], tuple[np.ndarray, float]]
"""Given weights, find one example's worst rival: (truth's features - rival's features, margin wanted)."""


def fit_ssvm(
    oracles: Sequence[Oracle],
    start: np.ndarray,
    *,
    cost: float = 1.0,
    tolerance: float = 0.02,
    max_passes: int = 15,
) -> np.ndarray:
    """Minimise `|w|² / 2 + cost * mean(slack)`, where each example's truth beats every rival by its margin.

    `start` only chooses the first rivals. To stay near known weights, learn the change to them.
    If `max_passes` run out, the weights with the lowest objective so far are returned.
    """
    weights, slack = start, np.zeros(len(oracles))
    best, lowest = start, np.inf
    planes, gram = np.empty((0, len(start))), np.empty((0, 0))
    margins, owners, duals = np.empty(0), np.empty(0, np.int64), np.empty(0)
    for turn in range(max_passes):
        cuts, objective = [], weights @ weights / 2
        for example, oracle in enumerate(oracles):
            report("Training", (turn + example / len(oracles)) / max_passes)
            plane, margin = oracle(weights)
            objective += cost * max(margin - plane @ weights, slack[example]) / len(oracles)
            if margin - plane @ weights > slack[example] + tolerance or (turn == 0 and start.any()):
                cuts.append((plane, margin, example))
        if not cuts:
            return weights
        if objective < lowest:
            best, lowest = weights, objective
        added, wanted, examples = map(np.array, zip(*cuts))
        across = planes @ added.T
        gram = np.block([[gram, across], [across.T, added @ added.T]])
        planes, margins, owners = np.r_[planes, added], np.r_[margins, wanted], np.r_[owners, examples]
        duals = np.r_[duals, np.zeros(len(cuts))]
        _ascend(gram, margins - gram @ duals, owners, duals, cost / len(oracles), tolerance / 20)
        weights, slack = duals @ planes, np.zeros(len(oracles))
        np.maximum.at(slack, owners, margins - planes @ weights)
    return best


@kernel
def _ascend(
    gram: np.ndarray, shortfall: np.ndarray, owners: np.ndarray, duals: np.ndarray, budget: float, gap: float
) -> None:
    """Solve the dual in place, by shifting each example's budget from its least to its most violated plane.

    Index -1 stands for the unspent budget, whose shortfall is zero.
    """
    for _ in range(1000):
        worst = 0.0
        for example in range(owners.max() + 1):
            up, down, high, low, spare = -1, -1, 0.0, np.inf, budget
            for k in range(len(duals)):
                if owners[k] == example:
                    spare -= duals[k]
                    if shortfall[k] > high:
                        up, high = k, shortfall[k]
                    if duals[k] > 0 and shortfall[k] < low:
                        down, low = k, shortfall[k]
            if spare > 1e-12 * budget and low > 0:
                down, low = -1, 0.0
            if high - low <= gap:
                continue
            worst = max(worst, high - low)
            gains, loses = 1.0 * (up >= 0), 1.0 * (down >= 0)
            curvature = gains * gram[up, up] + loses * gram[down, down] - 2 * gains * loses * gram[up, down]
            step = min((high - low) / max(curvature, 1e-100), duals[down] if down >= 0 else spare)
            duals[up] += gains * step
            duals[down] -= loses * step
            for k in range(len(duals)):
                shortfall[k] -= step * (gains * gram[up, k] - loses * gram[down, k])
        if worst == 0:
            break

"""The paper's solver for a maximum-weight clique: replicator dynamics (equation 5)."""

import numpy as np

_MAX_STEPS = 1000
_SETTLED = 1e-5


def replicator_clique(
    weights: np.ndarray, overlaps_a: np.ndarray, overlaps_b: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of a heavy set of pairs that overlap neither in A nor in B.

    The association graph is the Kronecker product of the two "apart" graphs, so Qx takes a few products of
    small matrices and Q is never built. The paper's stopping rule cannot hold for a clique of two or more:
    this stops when x settles, and reads the clique off x from the largest entry down.
    """
    alive = weights > 0
    if not alive.any():
        return np.empty(0, np.int64), np.empty(0, np.int64)
    apart_a, apart_b = 1.0 - overlaps_a, 1.0 - overlaps_b
    half = np.where(alive, 0.5 / np.where(alive, weights, 1), 0)
    gamma = 2 * half.max()  # no entry of Q is larger
    x = alive / alive.sum()
    for _ in range(_MAX_STEPS):
        both = np.stack([x, half * x])
        rivals = both.sum((1, 2), keepdims=True) - apart_a @ both @ apart_b
        payoff = gamma - half * (rivals[0] - x) - rivals[1]
        x, before = x * payoff / (x * payoff).sum(), x
        if np.abs(x - before).sum() < _SETTLED:
            break
    rows, columns = [], []
    while alive.any():
        row, column = np.unravel_index(np.where(alive, x, -1).argmax(), x.shape)
        rows.append(row)
        columns.append(column)
        alive = alive & ~overlaps_a[row, :, None] & ~overlaps_b[column]
    return np.array(rows), np.array(columns)

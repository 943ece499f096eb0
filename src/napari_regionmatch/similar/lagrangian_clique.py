"""Our solver for the recursion's cliques: Lagrangian relaxation, then local search.

A clique is a set of pairs that use no leaf twice. With a multiplier on each leaf of B in place of that
constraint, each region of A takes its best partner less the multipliers, and one sweep picks the best
disjoint regions. That bounds the optimum, and a repair makes it feasible. Subgradient steps bring the two
together. A round costs one look at each pair, where the association graph has an edge for each two pairs.
"""

from typing import Any, NamedTuple

import numpy as np

from .._kernels import kernel

_GAP = 1e-3  # between the bound and the best clique, at which the search stops
_DECAY = 0.9  # of the step, whenever the bound fails to fall
_PROMISING = 0.25  # of what it evicts, that a pair must be worth to be forced in
_STRIDE = 7919  # a prime, so that the search visits all pairs in a scattered order
_DUAL_ROUNDS = 40  # any more go to local search


class SparseClosure(NamedTuple):
    """One closure: region `r` has the descendants `below[starts[r]:starts[r + 1]]`, and its leaves likewise.

    Descendants are in bottom-up order.
    """

    starts: np.ndarray
    below: np.ndarray
    leaf_starts: np.ndarray
    leaves: np.ndarray
    overlaps: np.ndarray


@kernel
def lagrangian_cliques(
    totals: np.ndarray,
    a: SparseClosure,
    b: SparseClosure,
    first: int,
    seconds: np.ndarray,
    rounds: int,
    multipliers: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The weight of the clique below `first` and each of `seconds`.

    For the last of them, also each of `first`'s descendants' partner, or a negative number.
    `multipliers` has one for each entry of `b.leaves`: the search starts from them, and leaves its own there.
    """
    rows, size = a.below[a.starts[first] : a.starts[first + 1]], len(b.starts)
    weights = np.zeros(len(seconds))
    partners, trial, choices, stack = np.zeros((4, len(rows)), np.int64)
    value, gain = np.zeros((2, len(rows)))
    of_leaves, subgradient, penalties = np.zeros((3, size))
    for k in range(len(seconds)):
        columns = b.below[b.starts[seconds[k]] : b.starts[seconds[k] + 1]]
        leaves: Any = b.leaves[b.leaf_starts[seconds[k]] : b.leaf_starts[seconds[k] + 1]]
        kept = multipliers[b.leaf_starts[seconds[k]] : b.leaf_starts[seconds[k] + 1]]
        for slot in range(len(leaves)):
            of_leaves[leaves[slot]] = kept[slot]
        best, ceiling, step_size = -1.0, np.inf, 1.0
        for _ in range(min(rounds, _DUAL_ROUNDS)):
            for j in range(len(columns)):
                penalties[j] = 0
                for slot in range(b.leaf_starts[columns[j]], b.leaf_starts[columns[j] + 1]):
                    penalties[j] += of_leaves[b.leaves[slot]]
            bound, count = _solve_relaxation(
                totals, rows, columns, penalties, a.overlaps, value, gain, choices, stack
            )
            total = _repair(totals, rows, columns, penalties, a.overlaps, b.overlaps, value, gain, trial)
            if total > best:
                best = total
                for i in range(len(rows)):
                    partners[i] = trial[i]
            for leaf in leaves:
                bound += of_leaves[leaf]
                subgradient[leaf] = -1
            step_size *= 1.0 if bound < ceiling else _DECAY
            ceiling = min(ceiling, bound)
            if ceiling <= best * (1 + _GAP):
                break
            for slot in range(count):
                for entry in range(
                    b.leaf_starts[choices[stack[slot]]], b.leaf_starts[choices[stack[slot]] + 1]
                ):
                    subgradient[b.leaves[entry]] += 1
            norm = 1e-9
            for leaf in leaves:
                norm += subgradient[leaf] ** 2 if subgradient[leaf] > 0 or of_leaves[leaf] > 0 else 0.0
            for leaf in leaves:  # Polyak's step
                of_leaves[leaf] = max(
                    of_leaves[leaf] + step_size * (bound - best) / norm * subgradient[leaf], 0.0
                )
        for slot in range(len(leaves)):
            kept[slot] = of_leaves[leaves[slot]]
        if rounds > _DUAL_ROUNDS:
            best = _improve(
                totals, rows, columns, a.overlaps, b.overlaps, partners, best, rounds - _DUAL_ROUNDS
            )
        weights[k] = best
    return weights, partners


@kernel
def _solve_relaxation(
    totals: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    penalties: np.ndarray,
    overlaps: np.ndarray,
    value: np.ndarray,
    gain: np.ndarray,
    choices: np.ndarray,
    stack: np.ndarray,
) -> tuple[float, int]:
    """Choose disjoint rows by the local-ratio rule, which is exact on a tree.

    Fills in each row's best partner (`choices`, `value`) and its `gain` over the earlier rows that it
    overlaps. Returns the sum of the gains, and how many chosen rows `stack` begins with.
    """
    top, bound = 0, 0.0
    for i in range(len(rows)):
        most = 0.0
        for j in range(len(columns)):
            if totals[rows[i], columns[j]] - penalties[j] > most:
                most, choices[i] = totals[rows[i], columns[j]] - penalties[j], columns[j]
        value[i] = most
        for k in range(top):
            most -= gain[stack[k]] * overlaps[rows[i], rows[stack[k]]]
        gain[i] = most
        if most > 0:
            stack[top] = i
            top, bound = top + 1, bound + most
    start = top  # the chosen gather at the end of the stack
    for k in range(top - 1, -1, -1):
        free = True
        for other in range(start, top):
            free = free and not overlaps[rows[stack[k]], rows[stack[other]]]
        if free:
            start -= 1
            stack[start] = stack[k]
    for k in range(start, top):
        stack[k - start] = stack[k]
    return bound, top - start


@kernel
def _repair(
    totals: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    penalties: np.ndarray,
    overlaps_a: np.ndarray,
    overlaps_b: np.ndarray,
    value: np.ndarray,
    gain: np.ndarray,
    partners: np.ndarray,
) -> float:
    """Pair rows from the top down while they still beat their descendants; then pair what is left."""
    waiting, barred = -1, -2
    total = 0.0
    for i in range(len(rows)):
        partners[i] = waiting
    for sweep in range(2):
        for i in range(len(rows) - 1, -1, -1):
            if partners[i] != waiting or (sweep == 0 and gain[i] <= 0):
                continue
            most, choice = value[i] - gain[i] if sweep == 0 else 0.0, -1
            for j in range(len(columns)):
                if totals[rows[i], columns[j]] - penalties[j] > most:
                    most, choice = totals[rows[i], columns[j]] - penalties[j], j
            if choice < 0:
                continue
            for other in range(len(rows)):
                if overlaps_a[rows[i], rows[other]]:
                    partners[other] = barred
            for j in range(len(columns)):
                if overlaps_b[columns[choice], columns[j]]:
                    penalties[j] = np.inf
            partners[i] = columns[choice]
            total += totals[rows[i], columns[choice]]
        for j in range(len(columns)):
            penalties[j] = 0.0 if penalties[j] < np.inf else np.inf
    return total


@kernel
def _improve(
    totals: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    overlaps_a: np.ndarray,
    overlaps_b: np.ndarray,
    partners: np.ndarray,
    best: float,
    rounds: int,
) -> float:
    """Force a pair in, refill the room that its rivals leave, and keep the change if it gains.

    Multipliers cannot settle mergers that overlap in part. This does, within about the work of `rounds`.
    """
    n, m = len(rows), len(columns)
    trial, free = np.empty(n, np.int64), np.empty((2, max(n, m)), np.int64)
    work, idle, pair = 4 * rounds * n * m, 0, 0
    while work > 0 and idle < n * m:
        idle, pair = idle + 1, (pair + _STRIDE) % (n * m)
        i, column = pair // m, columns[pair % m]
        if totals[rows[i], column] <= 0 or partners[i] == column:
            continue
        work, lost = work - n, 0.0
        for k in range(n):
            clash = partners[k] >= 0 and (overlaps_a[rows[i], rows[k]] or overlaps_b[column, partners[k]])
            lost += totals[rows[k], partners[k]] if clash else 0.0
            trial[k] = -1 if clash else partners[k]
        if totals[rows[i], column] < _PROMISING * lost:
            continue
        trial[i] = column
        added, visits = _refill(totals, rows, columns, overlaps_a, overlaps_b, trial, free)
        work, gain = work - visits, totals[rows[i], column] + added - lost
        if gain > 1e-9 * best:
            best, idle = best + gain, 0
            for k in range(n):
                partners[k] = trial[k]
    return best


@kernel
def _refill(
    totals: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    overlaps_a: np.ndarray,
    overlaps_b: np.ndarray,
    partners: np.ndarray,
    free: np.ndarray,
) -> tuple[float, int]:
    """Add the heaviest pair that fits, until none does. Returns their weight, and the work that it took."""
    count_a, count_b, added, work = len(rows), len(columns), 0.0, 0
    for k in range(count_a):
        free[0, k] = k
    for k in range(count_b):
        free[1, k] = columns[k]
    for step in range(2 * len(rows)):
        i = step  # first the pairs that are there take their room, and then new ones do
        if step >= len(rows):
            most, column = 0.0, -1
            for r in range(count_a):
                for c in range(count_b):
                    if totals[rows[free[0, r]], free[1, c]] > most:
                        most, i, column = totals[rows[free[0, r]], free[1, c]], free[0, r], free[1, c]
            if column < 0:
                break
            partners[i], added, work = column, added + most, work + count_a * count_b
        if partners[i] >= 0:
            work, kept_a, kept_b = work + count_a + count_b, 0, 0
            for r in range(count_a):
                free[0, kept_a] = free[0, r]
                kept_a += not overlaps_a[rows[i], rows[free[0, r]]]
            for c in range(count_b):
                free[1, kept_b] = free[1, c]
                kept_b += not overlaps_b[partners[i], free[1, c]]
            count_a, count_b = kept_a, kept_b
    return added, work

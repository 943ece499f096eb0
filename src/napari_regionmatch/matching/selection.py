"""The best consistent set of candidate pairs (Todorovic and Ahuja, section IV).

Two pairs are consistent when their regions stand in the same relation on both sides: apart, or one inside
the other. The best set is a maximum-weight clique of that association graph, and so a maximum-weight
independent set of its sparse complement, the conflict graph.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._kernels import inner, kernel
from ..progress import report
from ..tree.regions import APART, CLASH, Regions, relation

_EXACT_SIZE = 62  # vertices that fit one integer's bits
_EXACT_STEPS = 20_000
_CHUNK = 20_000
_REFILLS = 7


def select(a: Regions, b: Regions, scores: np.ndarray) -> np.ndarray:
    """Choose among the pairs `(a[k], b[k])`, and return a boolean mask of those chosen.

    They keep ancestry on both sides, never use a merger together with its sources, and have the highest
    total score found. Pairs that score 0 or less are never chosen.
    """
    useful = np.flatnonzero(scores > 0)
    chosen = np.zeros(len(scores), bool)
    chosen[useful] = heaviest_independent_set(conflicts(a[useful], b[useful]), scores[useful])
    return chosen


def conflicts(a: Regions, b: Regions) -> sparse.csr_array:
    """The symmetric boolean matrix of the pairs `(a[k], b[k])` that cannot both be chosen."""
    edges = [np.empty((0, 2), np.int32)]
    for near, far in ((a, b), (b, a)):
        order = np.argsort(near.spans[:, 0], kind="stable")
        owners = np.repeat(np.arange(len(near)), near.sizes)[order]
        below = np.searchsorted(near.spans[order, 0], near.spans)
        for first in range(0, len(a), _CHUNK):
            report("Selecting pairs")
            rows = first, min(first + _CHUNK, len(a))
            edges.append(
                _clashes(near.starts, near.spans, far.starts, far.spans, owners, below, *rows, far is a)
            )
    first, second = np.concatenate(edges).T
    one_way = sparse.csr_array((np.ones(len(first), bool), (first, second)), shape=(len(a), len(a)))
    return one_way + one_way.T


def shared_sources(a: Regions, b: Regions) -> sparse.csr_array:
    """`conflicts` without the hierarchy: the pairs that use one node, whatever their ancestry."""
    shared = sparse.triu(a.sources @ a.sources.T + b.sources @ b.sources.T, 1).astype(bool)
    return sparse.csr_array(shared + shared.T)


def heaviest_independent_set(graph: sparse.csr_array, weights: np.ndarray) -> np.ndarray:
    """A boolean mask of vertices, no two adjacent, with a high total of their positive `weights`.

    Local search solves the whole graph; branch and bound then makes small components exact.
    """
    starts, neighbours = graph.indptr.astype(np.int64), graph.indices.astype(np.int64)
    weights = np.ascontiguousarray(weights, float)
    order = np.argsort(-weights, kind="stable")
    chosen, pressure = np.zeros(len(weights), bool), np.zeros(len(weights))
    waiting = order
    for sweep in range(12):
        before = chosen.copy()
        for first in range(0, len(waiting), _CHUNK):
            report("Selecting pairs")
            some = waiting[first : first + _CHUNK]
            _force(starts, neighbours, weights, some, chosen, pressure, _REFILLS if sweep else 0, True)
        changed = chosen != before
        for _ in range(3):
            changed |= graph @ changed
        waiting = order[changed[order]]
    components = connected_components(graph, directed=False)[1]
    order = order[np.argsort(components[order], kind="stable")]
    bounds = np.r_[0, np.cumsum(np.bincount(components))]
    _make_exact(starts, neighbours, weights, order, bounds, chosen)
    return chosen


def alternatives(graph: sparse.csr_array, weights: np.ndarray, chosen: np.ndarray) -> sparse.csr_array:
    """The nearby rivals of an independent set: row `k` is the best way found to decide vertex `k` otherwise.

    Its entries are 1 for the vertices that it puts in and -1 for those that it takes out.
    """
    starts, neighbours = graph.indptr.astype(np.int64), graph.indices.astype(np.int64)
    pressure, found = graph @ (weights * chosen), [np.repeat(np.flatnonzero(chosen), 2).reshape(-1, 2)]
    for first in range(0, len(weights), _CHUNK):
        report("Weighing rivals")
        some = np.arange(first, min(first + _CHUNK, len(weights)))
        changes = _force(starts, neighbours, weights, some, chosen.copy(), pressure, _REFILLS, False)[1]
        found.append(changes + np.array([first, 0]))
    rows, vertices = np.concatenate(found).T
    return sparse.csr_array((1.0 - 2 * chosen[vertices], (rows, vertices)), graph.shape)


@kernel
def _clashes(
    starts: np.ndarray,
    spans: np.ndarray,
    far_starts: np.ndarray,
    far_spans: np.ndarray,
    owners: np.ndarray,
    below: np.ndarray,
    first: int,
    last: int,
    only_if_apart: bool,
) -> np.ndarray:
    """Conflicts of each pair with those that have a node at or below one of its own, on the near side."""
    edges, count = np.empty((1024, 2), np.int32), 0
    visitor = np.full(len(starts), -1, np.int32)
    for pair in range(first, last):
        visitor[pair] = pair
        for entry in range(starts[pair], starts[pair + 1]):
            if count + below[entry, 1] - below[entry, 0] > len(edges):
                edges = np.concatenate(
                    (edges, np.empty((count + below[entry, 1] - below[entry, 0], 2), np.int32))
                )
            for slot in range(below[entry, 0], below[entry, 1]):
                other = owners[slot]
                if visitor[other] == pair:
                    continue
                visitor[other] = pair
                far = relation(far_starts, far_spans, pair, other)
                if far == APART or (
                    not only_if_apart and (far == CLASH or far != relation(starts, spans, pair, other))
                ):
                    edges[count, 0], edges[count, 1] = pair, other
                    count += 1
    return edges[:count]


@inner
def _flip(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
    pressure: np.ndarray,
    vertex: int,
) -> float:
    chosen[vertex] = not chosen[vertex]
    change = weights[vertex] if chosen[vertex] else -weights[vertex]
    for edge in range(starts[vertex], starts[vertex + 1]):
        pressure[neighbours[edge]] += change
    return change


@kernel
def _force(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    chosen: np.ndarray,
    pressure: np.ndarray,
    refills: int,
    keep: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Force each vertex of `order` in, and refill the room that its rivals leave.

    `pressure` is the chosen weight next to each vertex: what it would cost to put that vertex in.
    With `keep`, changes that gain stay. Without, all are undone, and listed as rows of (attempt, vertex).
    Returns each attempt's gain, and that list.
    """
    gains, trail = np.zeros(len(order)), np.empty(len(weights), np.int64)
    locked = np.full(len(weights), -1, np.int32)  # next to a vertex that this attempt put in
    changes, count = np.empty((1024, 2), np.int32), 0
    for attempt in range(len(order)):
        vertex = order[attempt]
        if chosen[vertex] or (refills == 0 and pressure[vertex] >= weights[vertex]):
            continue
        steps, gain, margin = 0, 0.0, 1e-9 * abs(weights[vertex])
        for refill in range(refills + 1):
            for edge in range(starts[vertex], starts[vertex + 1] + 1):
                other = neighbours[edge] if edge < starts[vertex + 1] else vertex
                locked[other] = attempt
                if chosen[other] or other == vertex:
                    gain += _flip(starts, neighbours, weights, chosen, pressure, other)
                    trail[steps] = other
                    steps += 1
            vertex, best = -1, margin
            for step in range(steps if refill < refills else 0):
                if chosen[trail[step]]:
                    continue
                for edge in range(starts[trail[step]], starts[trail[step] + 1]):
                    other = neighbours[edge]
                    if locked[other] != attempt and weights[other] - pressure[other] > best:
                        vertex, best = other, weights[other] - pressure[other]
            if vertex < 0:
                break
        gains[attempt] = gain if gain > margin or not keep else 0.0
        if count + steps > len(changes):
            changes = np.concatenate((changes, np.empty((count + steps, 2), np.int32)))
        for step in range(0 if keep and gain > margin else steps):
            _flip(starts, neighbours, weights, chosen, pressure, trail[step])
            changes[count, 0], changes[count, 1] = attempt, trail[step]
            count += not keep
    return gains, changes[:count]


@kernel
def _make_exact(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Branch and bound on each small component `order[bounds[k]:bounds[k + 1]]`, heaviest vertex first."""
    bit, rivals = np.zeros(len(weights), np.int64), np.zeros(_EXACT_SIZE, np.int64)
    open_at, taken_at = np.zeros((2, _EXACT_SIZE + 2), np.int64)
    worth_at = np.zeros(_EXACT_SIZE + 2)
    for component in range(len(bounds) - 1):
        vertices = order[bounds[component] : bounds[component + 1]]
        size = len(vertices)
        if not 2 < size <= _EXACT_SIZE:
            continue
        best, best_set = 0.0, 0
        for k in range(size):
            bit[vertices[k]] = 1 << k
            if chosen[vertices[k]]:
                best, best_set = best + weights[vertices[k]], best_set | 1 << k
        for k in range(size):
            rivals[k] = 0
            for edge in range(starts[vertices[k]], starts[vertices[k] + 1]):
                rivals[k] |= bit[neighbours[edge]]
        open_at[0], taken_at[0], worth_at[0], top = (1 << size) - 1, 0, 0.0, 0
        for _ in range(_EXACT_STEPS):
            free, taken, worth = open_at[top], taken_at[top], worth_at[top]
            if worth > best * (1 + 1e-12):
                best, best_set = worth, taken
            # Cover the free vertices with cliques: each can give no more than its heaviest member.
            bound, uncovered, heaviest = worth, free, -1
            for k in range(size):
                if uncovered >> k & 1:
                    heaviest = k if heaviest < 0 else heaviest
                    bound += weights[vertices[k]]
                    joinable = rivals[k] & uncovered
                    for other in range(k + 1, size):
                        if joinable >> other & 1:
                            joinable &= rivals[other]
                            uncovered ^= 1 << other
            if bound > best * (1 + 1e-12):
                open_at[top] = free ^ 1 << heaviest
                top += 1
                open_at[top], taken_at[top] = open_at[top - 1] & ~rivals[heaviest], taken | 1 << heaviest
                worth_at[top] = worth + weights[vertices[heaviest]]
            elif top == 0:
                break
            else:
                top -= 1
        for k in range(size):
            chosen[vertices[k]] = best_set >> k & 1

"""Local search for graph matching: release a neighbourhood, regrow it, and keep what is better."""

from typing import NamedTuple

import numpy as np

from .._kernels import kernel
from ..progress import report
from .affinity import Affinity

LARGEST_GROUP = 32
BATCH = 500  # rounds between progress reports


class _State(NamedTuple):
    """An assignment, with `gains[node, slot]`: what that slot would score, given all other nodes' slots."""

    targets: np.ndarray
    pairs: np.ndarray
    starts: np.ndarray  # node k's edges are links[starts[k]:starts[k + 1]]
    links: np.ndarray  # rows of (other node, edge, which end of the edge this node is)
    slots: np.ndarray
    gains: np.ndarray
    owners: np.ndarray  # the node that holds each target, or -1; the last entry, for "unmatched", stays -1
    free: np.ndarray  # the nodes that may move in this round


def search(affinity: Affinity, start: np.ndarray | None = None, *, rounds: int | None = None) -> np.ndarray:
    """(n,) the slot of each node in a good assignment, never worse than `start`. It is deterministic.

    Each round unmatches a group of linked nodes, gives one of them a random slot, regrows the rest
    greedily, and then moves and swaps nodes while that helps. A round costs the same in any size of graph.
    """
    targets, nodes, edges, pairs = affinity
    count, width = targets.shape
    ends = edges.T.ravel()
    order = np.argsort(ends, kind="stable")
    end, edge = np.divmod(order, max(len(edges), 1))
    gains = nodes.copy()  # while all nodes are unmatched
    np.add.at(gains, ends, np.r_[pairs[:, :, -1], pairs[:, -1]])
    state = _State(
        targets,
        pairs,
        np.searchsorted(ends[order], np.arange(count + 1)),
        np.stack([edges[edge, 1 - end], edge, end], axis=1),
        np.full(count, width - 1),
        gains,
        np.full(targets.max(initial=-1) + 2, -1),
        np.zeros(count, bool),
    )
    rng = np.random.default_rng(0)
    rounds = 30 + 2 * count if rounds is None else rounds
    seeds = np.resize(rng.permutation(count), rounds)
    # Seeds favour the slots that score well by themselves.
    slots = np.argsort(-nodes, axis=1, kind="stable")[seeds, (width * rng.random(rounds) ** 2).astype(int)]
    sizes = np.minimum(2 + rng.integers(0, 2 * min(count, LARGEST_GROUP), rounds), LARGEST_GROUP)
    plan = np.stack([seeds, slots, sizes], axis=1)
    best = state.slots.copy() if start is None else start.astype(np.int64)
    for first in range(0, max(rounds, 1), BATCH):
        report("Matching graphs")
        _run(state, best, plan[first : first + BATCH])
    return best


@kernel
def _run(state: _State, best: np.ndarray, plan: np.ndarray) -> None:
    slots, free = state.slots, state.free
    none, group = state.targets.shape[1] - 1, np.empty(LARGEST_GROUP, np.int64)
    for node in range(len(best)):
        _move(state, node, best[node])
        free[node] = True
    _descend(state, np.arange(len(best)))
    for node in range(len(best)):
        best[node], free[node] = slots[node], False

    for turn in range(len(plan)):
        seed, size, visited = plan[turn, 0], 1, 0
        group[0], free[seed] = seed, True
        while visited < size < plan[turn, 2]:
            first = state.starts[group[visited]]
            degree = state.starts[group[visited] + 1] - first
            for k in range(degree):
                other = state.links[first + (k + 7 * turn) % degree, 0]
                if not free[other] and size < plan[turn, 2]:
                    group[size], free[other] = other, True
                    size += 1
            visited += 1

        members, change = group[:size], 0.0
        for node in members:
            change += _move(state, node, none)
        if state.owners[state.targets[seed, plan[turn, 1]]] < 0:
            change += _move(state, seed, plan[turn, 1])
        change += _grow(state, members) + _descend(state, members)
        for node in members:
            if change > 1e-9:
                best[node] = slots[node]
            _move(state, node, best[node])
            free[node] = False


@kernel
def _move(state: _State, node: int, slot: int) -> float:
    """Give `node` a slot, and return the change in score."""
    old, gains, pairs, links = state.slots[node], state.gains, state.pairs, state.links
    if slot == old:
        return 0.0
    for link in range(state.starts[node], state.starts[node + 1]):
        other, edge = links[link, 0], links[link, 1]
        if links[link, 2]:
            for k in range(gains.shape[1]):
                gains[other, k] += np.float64(pairs[edge, k, slot]) - pairs[edge, k, old]
        else:
            for k in range(gains.shape[1]):
                gains[other, k] += np.float64(pairs[edge, slot, k]) - pairs[edge, old, k]
    if state.owners[state.targets[node, old]] == node:
        state.owners[state.targets[node, old]] = -1
    if state.targets[node, slot] >= 0:
        state.owners[state.targets[node, slot]] = node
    state.slots[node] = slot
    return gains[node, slot] - gains[node, old]


@kernel
def _grow(state: _State, group: np.ndarray) -> float:
    """Match the group's unmatched nodes to free targets, best first."""
    targets, gains, owners = state.targets, state.gains, state.owners
    change, none = 0.0, targets.shape[1] - 1
    for _ in group:
        most, best_node, best_slot = -np.inf, -1, -1
        for node in group:
            if state.slots[node] == none:
                for slot in range(none):
                    if gains[node, slot] > most and owners[targets[node, slot]] < 0:
                        most, best_node, best_slot = gains[node, slot], node, slot
        if best_node < 0:
            break
        change += _move(state, best_node, best_slot)
    return change


@kernel
def _descend(state: _State, group: np.ndarray) -> float:
    """Move nodes while that helps. A node may take a target whose holder then takes its best other slot."""
    targets, gains, owners, slots, pairs = state.targets, state.gains, state.owners, state.slots, state.pairs
    change, before = 0.0, -1.0
    while change > before:
        before = change
        for node in group:
            for slot in range(targets.shape[1]):
                old, rival = slots[node], owners[targets[node, slot]]
                gain = gains[node, slot] - gains[node, old]
                if rival < 0:
                    if gain > 1e-9:
                        change += _move(state, node, slot)
                    continue
                if rival == node or not state.free[rival]:
                    continue
                edge, end, held = -1, 0, slots[rival]
                for link in range(state.starts[node], state.starts[node + 1]):
                    if state.links[link, 0] == rival:
                        edge, end = state.links[link, 1], state.links[link, 2]
                most, refuge = 1e-9, -1
                for k in range(targets.shape[1]):
                    if owners[targets[rival, k]] >= 0 and owners[targets[rival, k]] != node:
                        continue
                    both = gain + gains[rival, k] - gains[rival, held]
                    if edge >= 0 and end:
                        both += np.float64(pairs[edge, k, slot]) - pairs[edge, held, slot]
                        both -= np.float64(pairs[edge, k, old]) - pairs[edge, held, old]
                    elif edge >= 0:
                        both += np.float64(pairs[edge, slot, k]) - pairs[edge, slot, held]
                        both -= np.float64(pairs[edge, old, k]) - pairs[edge, old, held]
                    if both > most:
                        most, refuge = both, k
                if refuge >= 0:
                    change += _move(state, node, slot) + _move(state, rival, refuge)
    return change

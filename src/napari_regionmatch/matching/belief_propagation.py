"""Each candidate's marginal probability, when a node may be in one chosen candidate at most.

A candidate belongs to its hub, the node that stands alone on its side, and claims its other nodes. Messages
pass between nodes, so the many candidates that share a link make no loops (after Williams and Lau, 2014).
"""

import math

import numpy as np

from .._kernels import kernel
from ..progress import report
from ..tree.regions import Regions

_MOST_SWEEPS = 60
_SWEEPS_AT_ONCE = 10  # between chances to cancel
_SETTLED = 0.01  # nats by which a message may still change
_PRECISION = 1e-13  # of a difference between sums of odds


class BeliefGraph:
    """The pairs `(a[k], b[k])`, of which a choice has the log odds of its summed scores."""

    def __init__(self, a: Regions, b: Regions) -> None:
        count, nodes_b = len(a.tree) + len(b.tree), b.nodes + len(a.tree)
        hubs = np.where((a.sizes > 1) & (b.sizes == 1), nodes_b[b.starts[:-1]], a.nodes[a.starts[:-1]])
        owners = np.r_[np.repeat(np.arange(len(a)), a.sizes), np.repeat(np.arange(len(b)), b.sizes)]
        members = np.r_[a.nodes, nodes_b]
        claimed = np.flatnonzero(members != hubs[owners])
        claimed = claimed[np.argsort(owners[claimed], kind="stable")]
        near, far = hubs[owners[claimed]].astype(np.int64), members[claimed].astype(np.int64)
        codes, edges = np.unique(np.r_[near * count + far, far * count + near], return_inverse=True)
        (near, far), by_hub = np.divmod(codes, count), np.argsort(hubs, kind="stable")
        self._count = count
        self._arrays = (
            *(np.searchsorted(near, np.arange(count + 1)), far, np.searchsorted(codes, far * count + near)),
            *(np.searchsorted(hubs[by_hub], np.arange(count + 1)), by_hub),
            *(np.r_[0, np.cumsum(a.sizes + b.sizes - 1)], edges),
        )
        self._claims, self._consents = np.full(len(codes), -np.inf), np.zeros(len(codes))

    def marginals(self, scores: np.ndarray) -> np.ndarray:
        """Each pair's chance, exactly so if there are no loops. A further call goes on from this one."""
        stale, chances = np.ones(self._count, bool), np.zeros(len(scores))
        for _ in range(_MOST_SWEEPS // _SWEEPS_AT_ONCE):
            report("Weighing rivals")
            _sweep(
                *self._arrays,
                np.ascontiguousarray(scores, float),
                self._claims,
                self._consents,
                stale,
                chances,
            )
        return chances


@kernel
def _sweep(
    edge_starts: np.ndarray,
    neighbours: np.ndarray,
    reverse: np.ndarray,
    own_starts: np.ndarray,
    own: np.ndarray,
    member_starts: np.ndarray,
    member_edges: np.ndarray,
    scores: np.ndarray,
    claims: np.ndarray,
    consents: np.ndarray,
    stale: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Update the `stale` nodes.

    Along each edge come two log odds: that the neighbour claims the node, and that it consents to be claimed.
    """
    claiming = np.zeros(len(claims))
    for step in range(_SWEEPS_AT_ONCE * len(stale)):
        node = step % len(stale)
        if not stale[node]:
            continue
        stale[node], top = False, 0.0
        for edge in range(edge_starts[node], edge_starts[node + 1]):
            top, claiming[edge] = max(top, claims[edge]), 0.0
        for k in own[own_starts[node] : own_starts[node + 1]]:
            chances[k] = scores[k]
            for entry in range(member_starts[k], member_starts[k + 1]):
                chances[k] += consents[member_edges[entry]]
            top = max(top, chances[k])
        total = math.exp(-top)
        for edge in range(edge_starts[node], edge_starts[node + 1]):
            total += math.exp(claims[edge] - top)
        for k in own[own_starts[node] : own_starts[node + 1]]:
            chances[k] = math.exp(chances[k] - top)
            total += chances[k]
            for entry in range(member_starts[k], member_starts[k + 1]):
                claiming[member_edges[entry]] += chances[k]
        for k in own[own_starts[node] : own_starts[node + 1]]:
            chances[k] /= total
        for edge in range(edge_starts[node], edge_starts[node + 1]):
            otherwise = math.log(
                max(total - claiming[edge] - math.exp(claims[edge] - top), _PRECISION * total)
            )
            claim, consent = np.log(claiming[edge]) - otherwise - consents[edge], min(-otherwise - top, 0.0)
            back = reverse[edge]
            if abs(claim - claims[back]) > _SETTLED or abs(consent - consents[back]) > _SETTLED:
                claims[back], consents[back], stale[neighbours[edge]] = claim, consent, True

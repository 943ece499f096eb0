"""A graph matching problem with sparse candidates."""

from typing import NamedTuple

import numpy as np


class Affinity(NamedTuple):
    """What each assignment of one graph's nodes to another's is worth.

    Each of the n nodes picks one of K slots, and no two nodes pick the same target. Only the first graph's
    edges are scored, so memory grows as E K², not as the n⁴ of a full affinity matrix.

    Attributes
    ----------
    targets : (n, K) int64 array
        The node of the other graph in each slot. -1 leaves the node unmatched, as the last slot always does.
    nodes : (n, K) float64 array
        The score of each slot.
    edges : (E, 2) int64 array
        Each edge once, in either direction.
    pairs : (E, K, K) float32 array
        The score of each edge, by the slots at its two ends.
    """

    targets: np.ndarray
    nodes: np.ndarray
    edges: np.ndarray
    pairs: np.ndarray

    @classmethod
    def of(
        cls,
        targets: np.ndarray,
        nodes: np.ndarray,
        edges: np.ndarray,
        pairs: np.ndarray,
        unmatched: float | np.ndarray = 0.0,
    ) -> "Affinity":
        """Add the last slot to lists of real candidates. It scores `unmatched`, and its edges nothing."""
        count, width = targets.shape
        padded = np.zeros((len(edges), width + 1, width + 1), np.float32)
        padded[:, :width, :width] = pairs
        return cls(
            np.c_[targets, np.full(count, -1)].astype(np.int64, order="C"),
            np.c_[nodes, np.broadcast_to(unmatched, count)].astype(float, order="C"),
            np.ascontiguousarray(edges, np.int64),
            padded,
        )

    def score(self, slots: np.ndarray) -> float:
        """The summed node and edge scores of one slot per node."""
        on_edges = self.pairs[np.arange(len(self.edges)), *slots[self.edges].T]
        return float(self.nodes[np.arange(len(slots)), slots].sum() + on_edges.sum(dtype=float))

    def times(self, state: np.ndarray) -> np.ndarray:
        """The affinity matrix times an (n, K) vector, in O(E K²)."""
        first, second = state.astype(np.float32)[self.edges.T]
        flow = np.r_[(self.pairs @ second[:, :, None])[:, :, 0], (first[:, None] @ self.pairs)[:, 0]]
        into = self.edges.T.reshape(-1, 1) * state.shape[1] + np.arange(state.shape[1])
        total = np.bincount(into.ravel(), flow.ravel(), state.size).reshape(state.shape)
        return (self.nodes * state + total / 2) * (self.targets >= 0)

    def chosen(self, slots: np.ndarray) -> np.ndarray:
        """(n,) the target of each node, or -1."""
        return self.targets[np.arange(len(slots)), slots]

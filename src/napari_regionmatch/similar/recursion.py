"""The bottom-up recursion over two transitive closures (equation 4)."""

from dataclasses import dataclass

import numpy as np

from ..progress import report
from .dag import Dag
from .lagrangian_clique import SparseClosure, lagrangian_cliques
from .replicator import replicator_clique

# The pairs of descendants that one pass over all cliques may visit. Past that, distant descendants are left
# to their ancestors, whose scores already include them.
_MAX_VISITS = {"fast": 2e8, "replicator": 1e6}
_MIN_REACH = 4
# Dual rounds share out this many visits, once for all cliques and again for each one in the result.
_ROUND_VISITS = 1e7
_MIN_ROUNDS, _MAX_ROUNDS = 3, 150


@dataclass(frozen=True, eq=False)
class Closure:
    """All that the recursion needs of a DAG. It holds no pixels, so a collection can keep many.

    Attributes
    ----------
    descends, children, overlaps : (regions, regions) bool arrays
        Whether the column descends from the row, is its child in the tree, or shares a pixel with it.
    leaves : (regions, leaves) bool array
    order : (regions,) int array
        From shallow and large to deep and small.
    """

    descends: np.ndarray
    children: np.ndarray
    overlaps: np.ndarray
    leaves: np.ndarray
    order: np.ndarray

    @classmethod
    def of(cls, dag: Dag) -> "Closure":
        """What the recursion reads of `dag`."""
        regions, is_merger = dag.regions, dag.regions.sizes > 1
        return cls(
            dag.closure,
            (dag.made_of.toarray() > 0)[:, dag.parents] & ~is_merger,
            dag.overlaps,
            dag.covers[:, dag.pruned.holds.sum(1) == 1],
            np.lexsort((-regions.moments.pixels, is_merger, dag.closure.sum(0))),
        )

    def truncated(self, reach: int) -> SparseClosure:
        """Each region keeps its children, and its first `reach` descendants. The root keeps all."""
        near = np.ones_like(self.descends)
        near[:-1, self.order] = np.cumsum(self.descends[:-1, self.order], axis=1, dtype=np.int16) <= reach
        return SparseClosure(
            *_rows(self.descends & (near | self.children)), *_rows(self.leaves), self.overlaps
        )


@dataclass(frozen=True, eq=False)
class Recursion:
    """The score W of every pair of regions, with all that matches below it.

    Attributes
    ----------
    totals : (regions of A, regions of B) array
        W. As in the paper, a pair that is worth nothing itself is discarded: its W is 0.
    multipliers : array
        The fast solver's last, for each region of A.
    """

    a: SparseClosure
    b: SparseClosure
    totals: np.ndarray
    solver: str
    multipliers: np.ndarray

    @classmethod
    def solve(cls, a: Closure, b: Closure, scores: np.ndarray, solver: str = "fast") -> "Recursion":
        """Add to each pair's own score the heaviest consistent set of pairs of its descendants.

        Time is the sum over pairs of the product of their numbers of descendants, and is bounded.
        """
        useful = scores > 0
        useful[-1, -1] = True
        sizes_a, sizes_b, reach = a.descends.sum(1), b.descends.sum(1), max(scores.shape)
        while (
            visits := np.einsum("i,ij,j", sizes_a.clip(0, reach), useful, sizes_b.clip(0, reach))
        ) > _MAX_VISITS[solver] and reach > _MIN_REACH:
            reach = reach * 2 // 3
        multipliers = np.zeros((len(scores), b.leaves.sum()), np.float32)
        self = cls(a.truncated(reach), b.truncated(reach), np.where(useful, scores, 0.0), solver, multipliers)
        for first in np.flatnonzero(sizes_a).tolist():
            report("Matching subtrees", first / len(scores))
            seconds = np.flatnonzero(useful[first] & (sizes_b > 0))
            if solver == "fast":
                # Multipliers start where the largest descendant left them.
                multipliers[first] = multipliers[np.argmax(sizes_a * a.descends[first])]
                weights = lagrangian_cliques(
                    self.totals, self.a, self.b, first, seconds, _rounds(visits), multipliers[first]
                )[0]
                self.totals[first, seconds] += weights
                continue
            for second in seconds.tolist():
                report("Matching subtrees", first / len(scores))
                self.totals[first, second] += self.totals[tuple(self.clique(first, second).T)].sum()
        return self

    def clique(self, first: int, second: int) -> np.ndarray:
        """(K, 2) the pairs chosen directly below a pair. The root is -1."""
        first, second = first % len(self.totals), second % self.totals.shape[1]
        rows = self.a.below[self.a.starts[first] : self.a.starts[first + 1]]
        columns = self.b.below[self.b.starts[second] : self.b.starts[second + 1]]
        if not (len(rows) and len(columns)):
            return np.empty((0, 2), np.int64)
        if self.solver == "replicator":
            overlaps = self.a.overlaps[np.ix_(rows, rows)], self.b.overlaps[np.ix_(columns, columns)]
            i, j = replicator_clique(self.totals[np.ix_(rows, columns)], *overlaps)
            return np.stack([rows[i], columns[j]], 1)
        rounds = _rounds(len(rows) * len(columns))
        partners = lagrangian_cliques(
            self.totals, self.a, self.b, first, np.array([second]), rounds, self.multipliers[first].copy()
        )[1]
        return np.stack([rows, partners], 1)[partners >= 0]

    def pairs_under(self, tops: np.ndarray) -> np.ndarray:
        """(K, 2) the pairs `tops`, and then all that are matched below them."""
        pairs = tops.tolist()
        for first, second in pairs:
            report("Matching subtrees")
            pairs += self.clique(first, second).tolist()
        return np.array(pairs, np.int64).reshape(-1, 2)


def _rounds(visits: float) -> int:
    return int(min(max(_ROUND_VISITS / max(visits, 1), _MIN_ROUNDS), _MAX_ROUNDS))


def _rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.r_[0, np.cumsum(matrix.sum(1))], np.nonzero(matrix)[1].copy()

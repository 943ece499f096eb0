"""Candidate pairs, scored as features times named weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..problem import Problem
from ..tree.links import among, linked_groups
from ..tree.regions import Regions
from .selection import alternatives, conflicts, heaviest_independent_set, select

_HOPELESS = -4.0  # log odds below which a candidate neither wins nor casts doubt


class Decision(NamedTuple):
    """The chosen candidates, and their links with the pinned ones."""

    chosen: np.ndarray
    links: np.ndarray
    confidence: np.ndarray
    score: float


@dataclass(frozen=True, eq=False)
class Candidates:
    """Candidate `k` pairs the region `a[k]` with the region `b[k]`.

    Attributes
    ----------
    links : (L, 2) int array
        The pairs of nodes that candidates would put in the table: one for a one-to-one candidate.
    owners : (L,) int array
        The candidate that each link belongs to.
    features : dict of (K,) arrays
    weights : dict
        The method's own weight for each feature.
    """

    a: Regions
    b: Regions
    links: np.ndarray
    owners: np.ndarray
    features: dict[str, np.ndarray]
    weights: dict[str, float]

    def __len__(self) -> int:
        return len(self.a)

    def scores(self, learned: dict[str, float]) -> np.ndarray:
        """(K,) features times weights. Learned weights replace the method's own, by name."""
        return weighted_sum(self.features, self.weights | learned)

    def asserting(self, pairs: np.ndarray) -> np.ndarray:
        """(K,) whether each candidate would link any of these (P, 2) pairs of nodes."""
        return np.bincount(self.owners[among(self.links, pairs)], minlength=len(self)) > 0

    def permitted(self, problem: Problem) -> np.ndarray:
        """(K,) whether each candidate is in the regions of interest and clear of the user's own decisions."""
        barred = self.asserting(problem.rejected)
        for regions, allowed, pinned in zip(
            (self.a, self.b), (problem.allowed_a, problem.allowed_b), problem.pinned.T
        ):
            closed = ~allowed
            closed[pinned] = True
            barred |= regions.sources @ closed > 0
        return ~barred

    def choose(self, problem: Problem, scores: np.ndarray) -> np.ndarray:
        """(K,) mask of the best consistent candidates beside the pinned pairs, which the caller adds."""
        useful = np.flatnonzero(self.permitted(problem) & (scores > 0))
        chosen = np.zeros(len(self), bool)
        chosen[useful] = select(*self._beside_pins(problem, useful, scores))[: len(useful)]
        return chosen

    def decide(self, problem: Problem, scores: np.ndarray) -> Decision:
        """Choose as `choose` does, and give each link its chance against the best ways to do without it.

        The scores must be log odds.
        """
        useful = np.flatnonzero(self.permitted(problem) & (scores > _HOPELESS))
        a, b, weights = self._beside_pins(problem, useful, scores)
        graph, positive = conflicts(a, b), np.flatnonzero(weights > 0)
        taken = np.zeros(len(weights), bool)
        taken[positive] = heaviest_independent_set(graph[positive][:, positive], weights[positive])
        changes = alternatives(graph, weights, taken)
        # A rival that puts in several candidates is found once from each.
        odds = np.exp(np.minimum(changes @ weights, 20)) / np.maximum((changes > 0).sum(1), 1)
        links, holds = self.distinct_links
        doubt = (changes[:, : len(useful)] @ holds[useful] < 0).T @ odds
        chosen = useful[taken[: len(useful)]]
        kept = holds[chosen].indices
        confidence = np.r_[1 / (1 + doubt[kept]), np.ones(len(problem.pinned))]
        return Decision(chosen, np.r_[links[kept], problem.pinned], confidence, float(scores[chosen].sum()))

    @cached_property
    def distinct_links(self) -> tuple[np.ndarray, sparse.csr_array]:
        """Each link once, and a (K, links) matrix of the candidates that have it."""
        codes, columns = np.unique(self.links @ np.array([len(self.b.tree), 1]), return_inverse=True)
        holds = sparse.csr_array((np.ones(len(columns)), (self.owners, columns)), (len(self), len(codes)))
        return np.stack(np.divmod(codes, len(self.b.tree)), 1), holds

    def _beside_pins(
        self, problem: Problem, rows: np.ndarray, scores: np.ndarray
    ) -> tuple[Regions, Regions, np.ndarray]:
        """Some candidates, followed by the pinned groups with a score that nothing outbids."""
        pinned_a, pinned_b, _ = linked_groups(problem.a, problem.b, problem.pinned)
        priceless = np.full(len(pinned_a), abs(scores[rows]).sum() + 50)
        return self.a[rows] + pinned_a, self.b[rows] + pinned_b, np.r_[scores[rows], priceless]


def weighted_sum(features: dict[str, np.ndarray], weights: dict[str, float]) -> np.ndarray:
    return sum((weights[name] * values for name, values in features.items()), np.zeros(()))

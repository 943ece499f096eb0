"""Choose among candidates, and give each outcome its probability over all the ways to choose."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..problem import Problem
from ..tree.links import among, linked_groups
from .belief_propagation import BeliefGraph
from .candidates import WORTH_LISTING, Candidates
from .selection import alternatives, conflicts, heaviest_independent_set, shared_sources

_HOPELESS = -9.0  # log odds below which a candidate neither wins nor casts doubt
_CERTAIN = 20.0  # log odds past which more makes no difference
_REMOTE = 1e-7  # the chance below which a candidate is no rival


class Decision(NamedTuple):
    """The chosen candidates, and their links with the pinned ones.

    Attributes
    ----------
    scores, chances : (K,) arrays
        Of every candidate.
    unmatched : two (N,) arrays
        For A and for B, each unlinked node's chance of having no partner; NaN for the others.
    """

    scores: np.ndarray
    chances: np.ndarray
    chosen: np.ndarray
    links: np.ndarray
    confidence: np.ndarray
    unmatched: tuple[np.ndarray, np.ndarray]

    @property
    def score(self) -> float:
        return float(self.scores[self.chosen].sum())

    def tempered(self, problem: Problem, trust_a: np.ndarray, trust_b: np.ndarray) -> "Decision":
        """With each chance multiplied by how far the map can be trusted at its nodes. Pins stay certain."""
        trust = np.minimum(trust_a[self.links[:, 0]], trust_b[self.links[:, 1]])
        return self._replace(
            confidence=self.confidence * np.where(among(self.links, problem.pinned), 1, trust),
            unmatched=(self.unmatched[0] * trust_a, self.unmatched[1] * trust_b),
        )


def decide(candidates: Candidates, problem: Problem) -> Decision:
    """The consistent candidates, beside the pinned pairs, whose links are most probable."""
    scores, (links, holds) = candidates.scores(problem.weights), candidates.distinct_links
    scores = scores + problem.log_odds(candidates.a, candidates.b)
    useful, chances = np.flatnonzero(candidates.permitted(problem) & (scores > _HOPELESS)), 0 * scores
    if candidates.approximate:  # rivals with nearly the same outlines do not take from each other
        chances[useful] = expit(scores[useful])
        gains = expected_gains(scores, candidates.caution) * (chances > 0)
    else:
        chances[useful] = BeliefGraph(candidates.a[useful], candidates.b[useful]).marginals(scores[useful])
        gains = (holds @ (chances @ holds - WORTH_LISTING) + chances / 100) * (chances > _REMOTE)
    worthy = np.flatnonzero(gains > 0)
    graph, weights = _rivalry(candidates, worthy, gains, problem)
    chosen = worthy[heaviest_independent_set(graph, weights)[: len(worthy)]]

    kept, counted = holds[chosen].indices, chosen if candidates.approximate else useful
    confidence = np.minimum(chances[counted] @ holds[counted], 1)[kept]
    links = np.r_[links[kept], problem.pinned]
    unmatched_a, unmatched_b = (
        np.maximum(1 - chances @ side.sources, 0) for side in (candidates.a, candidates.b)
    )
    unmatched_a[links[:, 0]] = unmatched_b[links[:, 1]] = np.nan
    confidence = np.r_[confidence, np.ones(len(problem.pinned))]
    return Decision(scores, chances, chosen, links, confidence, (unmatched_a, unmatched_b))


def expected_gains(scores: np.ndarray, caution: float | np.ndarray) -> np.ndarray:
    """What choosing each of some independent candidates wins if it is right, less what it loses if not."""
    gains = expit(scores) * np.exp(-caution) - expit(-scores)
    return gains * (1 + scores.clip(0, _CERTAIN) / _CERTAIN)  # of two that are both right, the better


def with_exchanges(decision: Decision, candidates: Candidates, problem: Problem) -> Decision:
    """With the doubt that belief propagation overlooks: that neighbours have exchanged their partners."""
    if candidates.approximate:
        return decision
    rivals = np.flatnonzero(decision.chances > _REMOTE)
    graph, weights = _rivalry(candidates, rivals, decision.scores, problem)
    taken = np.r_[np.isin(rivals, decision.chosen), np.ones(len(weights) - len(rivals), bool)]
    changes = alternatives(graph, weights, taken)
    # A rival that puts in several candidates is found once from each.
    odds = np.exp(np.minimum(changes @ weights, _CERTAIN)) / np.maximum((changes > 0).sum(1), 1)
    holds = candidates.distinct_links[1]
    doubt = ((changes[:, : len(rivals)] @ holds[rivals] < 0).T @ odds)[holds[decision.chosen].indices]
    most = np.r_[np.maximum(1 / (1 + doubt), 0.5), np.ones(len(problem.pinned))]
    return decision._replace(confidence=np.minimum(decision.confidence, most))


def _rivalry(
    candidates: Candidates, rows: np.ndarray, weights: np.ndarray, problem: Problem
) -> tuple[sparse.csr_array, np.ndarray]:
    """The conflicts and weights of some candidates, and then of the pinned groups, which outweigh all."""
    pinned_a, pinned_b, _ = linked_groups(problem.a, problem.b, problem.pinned)
    a, b = candidates.a[rows] + pinned_a, candidates.b[rows] + pinned_b
    graph = conflicts(a, b) if problem.settings.hierarchy else shared_sources(a, b)
    return graph, np.r_[weights[rows], np.full(len(pinned_a), abs(weights[rows]).sum() + 2 * _CERTAIN)]

"""Choose among candidates, and weigh each outcome against the nearest ways to decide otherwise."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..problem import Problem
from ..tree.links import among, linked_groups
from ..tree.regions import Regions
from .candidates import Candidates
from .selection import alternatives, conflicts, heaviest_independent_set, shared_sources

_HOPELESS = -4.0  # log odds below which a candidate neither wins nor casts doubt
_CERTAIN = 20.0  # log odds past which more makes no difference


class Decision(NamedTuple):
    """The chosen candidates, and their links with the pinned ones.

    `unmatched` holds, for A and for B, each unlinked node's chance of having no partner; NaN for the others.
    """

    chosen: np.ndarray
    links: np.ndarray
    confidence: np.ndarray
    unmatched: tuple[np.ndarray, np.ndarray]
    score: float

    def tempered(self, problem: Problem, trust_a: np.ndarray, trust_b: np.ndarray) -> "Decision":
        """With each chance multiplied by how far the map can be trusted at its nodes. Pins stay certain."""
        trust = np.minimum(trust_a[self.links[:, 0]], trust_b[self.links[:, 1]])
        return self._replace(
            confidence=self.confidence * np.where(among(self.links, problem.pinned), 1, trust),
            unmatched=(self.unmatched[0] * trust_a, self.unmatched[1] * trust_b),
        )


def decide(candidates: Candidates, problem: Problem) -> Decision:
    """The best consistent candidates beside the pinned pairs. Their scores must be log odds."""
    scores = candidates.scores(problem.weights)
    useful = np.flatnonzero(candidates.permitted(problem) & (scores > _HOPELESS))
    pinned_a, pinned_b, _ = linked_groups(problem.a, problem.b, problem.pinned)
    a, b = candidates.a[useful] + pinned_a, candidates.b[useful] + pinned_b
    weights = np.r_[scores[useful], np.full(len(pinned_a), abs(scores[useful]).sum() + 2 * _CERTAIN)]
    graph = conflicts(a, b) if problem.settings.hierarchy else shared_sources(a, b)
    worthy, taken = np.flatnonzero(weights > candidates.caution), np.zeros(len(weights), bool)
    taken[worthy] = heaviest_independent_set(graph[worthy][:, worthy], weights[worthy] - candidates.caution)

    changes = alternatives(graph, weights, taken)
    # A rival that puts in several candidates is found once from each.
    odds = np.exp(np.minimum(changes @ weights, _CERTAIN)) / np.maximum((changes > 0).sum(1), 1)
    changes, chosen = changes[:, : len(useful)], useful[taken[: len(useful)]]
    links, holds = candidates.distinct_links
    kept = holds[chosen].indices
    if candidates.approximate:
        doubt = np.exp(-scores[chosen].repeat(np.diff(holds[chosen].indptr)).clip(max=_CERTAIN))
    else:
        doubt = ((changes @ holds[useful] < 0).T @ odds)[kept]
    links = np.r_[links[kept], problem.pinned]
    unmatched_a, unmatched_b = (
        _unmatched(side[useful], changes, odds, linked)
        for side, linked in zip((candidates.a, candidates.b), links.T)
    )
    confidence = np.r_[1 / (1 + doubt), np.ones(len(problem.pinned))]
    return Decision(chosen, links, confidence, (unmatched_a, unmatched_b), float(scores[chosen].sum()))


def _unmatched(
    regions: Regions, changes: sparse.csr_array, odds: np.ndarray, linked: np.ndarray
) -> np.ndarray:
    chances = 1 / (1 + (changes @ regions.sources > 0).T @ odds)
    chances[linked] = np.nan
    return chances

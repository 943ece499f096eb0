"""What a corrected matching teaches: verdicts on its candidates, and sure matches to leave alone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ...problem import Problem
from ...registration.judge import Refusal
from ...tree.links import linked_groups, no_links
from ..candidates import Candidates
from ..confidence import expected_gains
from ..containment_pass import ContainmentPass
from ..engine import settle
from ..result import Matching
from ..selection import select
from .likelihood import Choices

_HOPELESS = -10.0  # log odds below which an unlabelled candidate is left out
_SURE = 0.95  # the chance of an unreviewed match that learning should leave alone
_MOST_ANCHORS = 150


@dataclass(frozen=True, eq=False)
class TrainingExample:
    """The K candidates of one matching, and what is known about them.

    Attributes
    ----------
    verdicts : (V, K) sparse array
        One row per correction: 1 for a candidate that must be chosen, -1 for those that must not.
        Nothing is said of any other candidate.
    unreachable : int
        Confirmed matches that were no candidate, which no weights can bring about.
    """

    candidates: Candidates
    verdicts: sparse.csr_array
    unreachable: int

    @classmethod
    def of(cls, matching: Matching) -> "TrainingExample":
        scored = _candidates(matching)
        verdicts, unreachable = _verdicts(scored, matching)
        kept = np.flatnonzero((scored.scores({}) > _HOPELESS) | (abs(verdicts).sum(0) > 0))
        return cls(scored[kept], verdicts[:, kept], unreachable)

    @cached_property
    def free(self) -> Choices:
        """All choices, with a column for each of the default weights."""
        return Choices(
            self.candidates, self.candidates.table(self.candidates.weights), np.zeros(len(self.candidates))
        )

    def corrected(self, rows: np.ndarray) -> Choices:
        """The choices that agree with some of the corrections."""
        return replace(self.free, verdicts=np.sign(rows @ self.verdicts))

    def anchored(self, anchors: np.ndarray) -> Choices:
        return replace(self.free, verdicts=np.bincount(anchors, minlength=len(self.candidates)))

    def choose(self, weights: np.ndarray) -> np.ndarray:
        """(K,) mask of the best consistent candidates."""
        found, scores = self.candidates, self.free.features @ weights
        return select(
            found.a,
            found.b,
            expected_gains(scores, found.caution) if found.approximate else scores - found.caution,
        )

    def standing(self, weights: np.ndarray) -> np.ndarray:
        """(K,) which matches would stay. Among an image's regions, a near twin may stand in for one."""
        found = self.candidates
        return self.free.features @ weights > found.caution if found.approximate else self.choose(weights)

    def upheld(self, chosen: np.ndarray) -> np.ndarray:
        """(V,) whether a choice agrees with each correction."""
        return self.verdicts @ chosen.astype(float) == (self.verdicts > 0).sum(1)

    @cached_property
    def sure(self) -> np.ndarray:
        """The unreviewed matches that the defaults are sure of, and that the corrections leave standing."""
        defaults = np.array(list(self.candidates.weights.values()))
        chances = self.corrected(np.ones(self.verdicts.shape[0])).chances(defaults)
        return np.flatnonzero((chances > _SURE) & self.choose(defaults) & (abs(self.verdicts).sum(0) == 0))

    @cached_property
    def anchors(self) -> np.ndarray:
        """A sample of `sure` to hold in place: corrections alone are cheapest to meet by undoing the rest."""
        return np.random.default_rng(0).permutation(self.sure)[:_MOST_ANCHORS]


def _candidates(matching: Matching) -> Candidates:
    """As they are without the corrections, which the next pair will not have either."""
    a, b = matching.tree_a, matching.tree_b
    if matching.settings.method != "layout":
        raise ValueError("Weights are learned for matching one specimen, not for similar objects.")
    for pinned in (no_links(), matching.pinned):  # the pins may be all that gives the pose
        found = settle(replace(Problem.whole(a, b, matching.settings), pinned=pinned))
        if not isinstance(found, Refusal):
            if isinstance(found.last, ContainmentPass):
                raise ValueError("There is nothing to learn from objects that lie inside others.")
            return found.last.candidates
        reason = found.value
    raise ValueError(f"There is nothing to learn from a pair with no reliable match: {reason}.")


def _verdicts(scored: Candidates, matching: Matching) -> tuple[sparse.csr_array, int]:
    """A row for each confirmed group, and one for each rejection that no confirmation already implies."""
    group_a, group_b, _ = linked_groups(matching.tree_a, matching.tree_b, matching.pinned)
    shared = (group_a.sources @ scored.a.sources.T + group_b.sources @ scored.b.sources.T).tocoo()
    groups, candidates = shared.coords
    same = (shared.data == (group_a.sizes + group_b.sizes)[groups]) & (
        shared.data == (scored.a.sizes + scored.b.sizes)[candidates]
    )
    reachable, first = np.unique(groups[same], return_index=True)
    entries = [(np.arange(len(reachable)), candidates[same][first], np.ones(len(reachable)))]

    settled = np.isin(matching.rejected[:, 0], group_a[reachable].nodes)
    settled |= np.isin(matching.rejected[:, 1], group_b[reachable].nodes)
    count = len(reachable)
    for pair in matching.rejected[~settled]:
        if len(wrong := np.flatnonzero(scored.asserting(pair[None]))):
            entries.append((np.full(len(wrong), count), wrong, -np.ones(len(wrong))))
            count += 1
    rows, columns, signs = map(np.concatenate, zip(*entries))
    return sparse.csr_array((signs, (rows, columns)), (count, len(scored))), len(group_a) - len(reachable)

"""What a corrected matching teaches: near rivals of the matching that the user wants."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ...problem import Problem
from ...registration.judge import Refusal
from ...tree.links import linked_groups, no_links
from ..candidates import Candidates
from ..engine import settle
from ..result import Matching
from ..selection import alternatives, conflicts, heaviest_independent_set

HOPELESS = -10.0  # log odds below which an unlabelled candidate is left out
SURE = 3.0  # the lead, in log odds, of an unreviewed match that learning should leave alone
MAX_ANCHORS = 150


@dataclass(frozen=True, eq=False)
class TrainingExample:
    """The K candidates of one matching, and what is known about them.

    Attributes
    ----------
    features : (K, F) array
    defaults : dict
        The method's own weight for each column of `features`.
    graph : (K, K) sparse array
        The candidates that cannot both be chosen.
    verdicts : (V, K) sparse array
        One row per correction: 1 for a candidate that must be chosen, -1 for those that must not.
        Nothing is said of any other candidate.
    unreachable : int
        Confirmed matches that were no candidate, which no weights can bring about.
    """

    features: np.ndarray
    defaults: dict[str, float]
    graph: sparse.csr_array
    verdicts: sparse.csr_array
    unreachable: int

    @classmethod
    def of(cls, matching: Matching) -> "TrainingExample":
        scored = _candidates(matching)
        verdicts, unreachable = _verdicts(scored, matching)
        kept = np.flatnonzero((scored.scores({}) > HOPELESS) | (abs(verdicts).sum(0) > 0))
        return cls(
            np.stack(list(scored.features.values()), axis=1)[kept],
            {name: scored.weights[name] for name in scored.features},
            conflicts(scored.a[kept], scored.b[kept]),
            verdicts[:, kept],
            unreachable,
        )

    def with_columns(self, defaults: dict[str, float]) -> "TrainingExample":
        """With these features in this order. Those that it lacks, such as the ones for nesting, are 0."""
        own = dict(zip(self.defaults, self.features.T))
        columns = [own.get(name, np.zeros(len(self.features))) for name in defaults]
        return replace(self, features=np.stack(columns, axis=1), defaults=defaults)

    @cached_property
    def scores(self) -> np.ndarray:
        return self.features @ np.array(list(self.defaults.values()))

    def choose(self, scores: np.ndarray) -> np.ndarray:
        """(K,) mask of the best consistent candidates."""
        useful, chosen = np.flatnonzero(scores > 0), np.zeros(len(scores), bool)
        chosen[useful] = heaviest_independent_set(self.graph[useful][:, useful], scores[useful])
        return chosen

    def upheld(self, chosen: np.ndarray) -> np.ndarray:
        """(V,) whether a choice agrees with each correction."""
        return self.verdicts @ chosen.astype(float) == (self.verdicts > 0).sum(1)

    @cached_property
    def wanted(self) -> np.ndarray:
        """(K,) the best choice that agrees with all corrections."""
        return self.choose(self.scores + np.sign(self.verdicts.sum(0)) * (np.abs(self.scores).sum() + 1))

    @cached_property
    def sure(self) -> np.ndarray:
        """The unreviewed matches that the defaults are sure of."""
        changes = alternatives(self.graph, self.scores, self.wanted)
        doubted = (changes[np.flatnonzero(changes @ self.scores > -SURE)] < 0).sum(0) > 0
        return np.flatnonzero(self.wanted & ~doubted & (abs(self.verdicts).sum(0) == 0))

    @cached_property
    def anchors(self) -> np.ndarray:
        """A sample of `sure` to hold in place: corrections alone are cheapest to meet by undoing the rest."""
        return np.random.default_rng(0).permutation(self.sure)[:MAX_ANCHORS]

    def rivals(self, scores: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """For each correction and each anchor: the wanted features minus those of rivals that undo it."""
        changes = alternatives(self.graph, scores, self.wanted)
        leads = -(changes @ self.features)
        undoing = (self.verdicts @ changes.T < 0, changes[:, self.anchors].T < 0)
        corrections, anchors = (
            [leads[rows] for rows in np.split(one.indices, one.indptr[1:])[:-1]]
            for one in map(sparse.csr_array, undoing)
        )
        return corrections, anchors


def _candidates(matching: Matching) -> Candidates:
    """As they are without the corrections, which the next pair will not have either."""
    a, b = matching.tree_a, matching.tree_b
    if matching.settings.method != "layout":
        raise ValueError("Weights are learned for matching one specimen, not for similar objects.")
    for pinned in (no_links(), matching.pinned):  # the pins may be all that gives the pose
        found = settle(replace(Problem.whole(a, b, matching.settings), pinned=pinned))
        if not isinstance(found, Refusal):
            return found.last.candidates
    raise ValueError(f"There is nothing to learn from a pair with no reliable match: {found.value}.")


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

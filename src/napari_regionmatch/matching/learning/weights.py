"""`learn_weights`: fit the region matcher's weights to a user's corrections."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...parts.ssvm import fit_ssvm
from ...progress import report
from ..result import Matching
from .learned_weights import LearnedWeights
from .training_examples import TrainingExample

LEAST_CORRECTIONS = 5
FOLDS = 5
MARGIN = 1.5  # log odds by which a correction should win
COST = 1.0  # the SVM's C for each correction
SHARES = (0.05, 0.15, 0.4, 0.8, 1.6)  # guesses at twice the share of unreviewed matches that are wrong
MOST_DISTURBED = 0.4

Rivals = list[np.ndarray]


def learn_weights(matchings: Matching | Iterable[Matching]) -> LearnedWeights:
    """Adapt the matcher to a kind of data, from the `pinned` and `rejected` pairs of some matchings.

    A structured SVM finds the least change to the default weights by which each correction beats its
    rivals. Pairs that were not reviewed count as neither right nor wrong, except that the surest of them
    are held in place. The result is tested on corrections that it was not learned from.

    Examples
    --------
    >>> model = learn_weights([relink(reject(matching, 17), 12, 40), ...])  # doctest: +SKIP
    >>> match(next_a, next_b, model=model)  # doctest: +SKIP
    """
    given = [matchings] if isinstance(matchings, Matching) else list(matchings)
    if odd := [type(one).__name__ for one in given if not isinstance(one, Matching)]:
        raise TypeError(f"Weights are learned from corrected matchings, not from a {odd[0]}.")
    corrected = [one for one in given if len(one.pinned) or len(one.rejected)]
    if len({bool(one.tree_a.n_masks and one.tree_b.n_masks) for one in corrected}) > 1:
        raise ValueError(
            "Masks and images without masks are scored differently: learn weights for each apart."
        )
    examples = [TrainingExample.of(one) for one in corrected]
    count, unreachable = (
        sum(one.verdicts.shape[0] for one in examples),
        sum(one.unreachable for one in examples),
    )
    if count < LEAST_CORRECTIONS:
        raise ValueError(
            f"Learning takes at least {LEAST_CORRECTIONS} accepted, rejected or relinked matches, not "
            f"{count}" + (f", beside {unreachable} that the matcher never considers." if unreachable else ".")
        )
    defaults = {name: weight for one in examples for name, weight in one.defaults.items()}
    examples = [one.with_columns(defaults) for one in examples]
    start = np.array(list(defaults.values()))
    corrections, anchors = _rivals(examples, [start])
    learner = _Learner(start, _scales(corrections + anchors))
    # Rivals are gathered again under a first fit, which meets new ones.
    corrections, anchors = _rivals(examples, [start, learner.fit(corrections, anchors, SHARES[-1])])

    def outcome(weights: np.ndarray) -> tuple[np.ndarray, float]:
        """Which corrections come out right, and the share of the anchors that do not stay."""
        choices = [one.choose(one.features @ weights) for one in examples]
        lost = np.concatenate([~chosen[one.anchors] for one, chosen in zip(examples, choices)])
        return np.concatenate(list(map(TrainingExample.upheld, examples, choices))), float(
            lost.sum() / max(len(lost), 1)
        )

    # How common the mistakes are is unknown, so take the rarest guess that lets most of them be mended.
    fits = [learner.fit(corrections, anchors, share) for share in SHARES]
    right, lost = zip(*map(outcome, fits))
    before = outcome(start)[0]
    gains = np.sum(right, axis=1) - before.sum()
    pick = int(np.argmax(gains[:-1] >= 0.8 * gains[:-1].max()))
    weights, disturbed, after = fits[pick], lost[pick], np.zeros(count, bool)
    folds = np.random.default_rng(0).permutation(count) % FOLDS
    for fold in range(FOLDS):
        report("Testing on held-out corrections", fold / FOLDS)
        others = [rivals for rivals, own in zip(corrections, folds) if own != fold]
        after[folds == fold] = outcome(learner.fit(others, anchors, SHARES[pick]))[0][folds == fold]

    mended, broken = int((after & ~before).sum()), int((before & ~after).sum())
    # Many sure matches may change only if they are a kind of their own, which a bolder fit hardly adds to.
    few = disturbed * sum(len(one.sure) for one in examples) <= 2 * mended
    distinct = mended >= 0.7 * (~before).sum() and lost[pick + 1] <= min(
        1.4 * disturbed + 0.02, MOST_DISTURBED
    )
    helped = mended - broken >= max(2 * np.sqrt(mended + broken), 1) and (few or distinct)
    learned = dict(zip(defaults, weights.round(4).tolist())) if helped else {}
    return LearnedWeights(learned, count, int(before.sum()), int(after.sum()), disturbed, unreachable)


def _rivals(examples: Sequence[TrainingExample], tried: Sequence[np.ndarray]) -> tuple[Rivals, Rivals]:
    corrections: Rivals = []
    anchors: Rivals = []
    for example in examples:
        found = [example.rivals(example.features @ weights) for weights in tried]
        for pool, rounds in zip((corrections, anchors), zip(*found)):
            pool += map(np.concatenate, zip(*rounds))
    return corrections, anchors


def _scales(pools: Rivals) -> np.ndarray:
    """The step in each weight that moves a typical decision by about one."""
    leads = np.concatenate(pools)
    return 1 / np.sqrt((leads**2).sum(0) / ((leads != 0).sum(0) + 1) + 0.05)


class _Learner(NamedTuple):
    """The SVM, which learns the change to the `start` weights in steps of `scales`."""

    start: np.ndarray
    scales: np.ndarray

    def fit(self, corrections: Rivals, anchors: Rivals, share: float) -> np.ndarray:
        """All corrections together weigh `share` times as much as all anchors."""
        weights = self._solve(corrections, anchors, share)
        # An anchor that gave way was most likely a mistake too, and should not pull back.
        held = [leads for leads in anchors if (leads @ weights).min(initial=1) > 0]
        return weights if len(held) == len(anchors) else self._solve(corrections, held, share)

    def _solve(self, corrections: Rivals, anchors: Rivals, share: float) -> np.ndarray:
        hold = min(len(corrections) / share / max(len(anchors), 1), 1)
        pools = [(leads, 1.0) for leads in corrections] + [(leads, hold) for leads in anchors]
        oracles = [partial(self._oracle, *pool) for pool in pools if len(pool[0])]
        change = fit_ssvm(oracles, np.zeros(len(self.start)), cost=COST * len(oracles))
        return self.start + self.scales * change

    def _oracle(self, leads: np.ndarray, importance: float, change: np.ndarray) -> tuple[np.ndarray, float]:
        worst = leads[np.argmin(leads @ (self.start + self.scales * change))]
        return importance * worst * self.scales, importance * (MARGIN - worst @ self.start)

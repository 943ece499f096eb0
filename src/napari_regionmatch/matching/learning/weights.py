"""`learn_weights`: fit the region matcher's weights to a user's corrections."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...progress import report
from ..result import Matching
from .learned_weights import LearnedWeights
from .likelihood import most_likely_weights
from .training_examples import TrainingExample

LEAST_CORRECTIONS = 5
FOLDS = 5
_FREEDOM = 1.5  # log odds by which one weight may well move a candidate
SHARES = (0.05, 0.15, 0.4, 0.8, 1.6)  # guesses at twice the share of unreviewed matches that are wrong
MOST_DISTURBED = 0.4


def learn_weights(matchings: Matching | Iterable[Matching]) -> LearnedWeights:
    """Adapt the matcher to a kind of data, from the `pinned` and `rejected` pairs of some matchings.

    The learner that fitted the default weights finds the change to them under which the corrections are
    most probable. Pairs that were not reviewed count as neither right nor wrong, except that the surest of
    them are held in place. The result is tested on corrections that it was not learned from.

    Examples
    --------
    >>> model = learn_weights([relink(reject(matching, 17), 12, 40), ...])  # doctest: +SKIP
    >>> match(next_a, next_b, model=model)  # doctest: +SKIP
    """
    given = [matchings] if isinstance(matchings, Matching) else list(matchings)
    if odd := [type(one).__name__ for one in given if not isinstance(one, Matching)]:
        raise TypeError(f"Weights are learned from corrected matchings, not from a {odd[0]}.")
    if any(one.tree_a.is_slide for one in given):
        raise ValueError("Learning needs the pixels in memory: correct and learn from a crop of the slide.")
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
    defaults, everything = examples[0].candidates.weights, np.ones(count, bool)
    start = np.array(list(defaults.values()))

    def outcome(weights: np.ndarray) -> tuple[np.ndarray, float]:
        """Which corrections come out right, and the share of the anchors that do not stay."""
        lost = np.concatenate([~one.standing(weights)[one.anchors] for one in examples])
        upheld = np.concatenate([one.upheld(one.choose(weights)) for one in examples])
        return upheld, float(lost.sum() / max(len(lost), 1))

    # How common the mistakes are is unknown, so take the rarest guess that lets most of them be mended.
    fits = [_fit(examples, everything, share, start) for share in SHARES]
    right, lost = zip(*map(outcome, fits))
    before = outcome(start)[0]
    gains = np.sum(right, axis=1) - before.sum()
    pick = int(np.argmax(gains[:-1] >= 0.8 * gains[:-1].max()))
    weights, disturbed, after = fits[pick], lost[pick], np.zeros(count, bool)
    folds, lucky = np.random.default_rng(0).permutation(count) % FOLDS, 0.0
    for fold in range(FOLDS):
        report("Testing on held-out corrections", fold / FOLDS)
        upheld, upset = outcome(_fit(examples, folds != fold, SHARES[pick], start))
        after[folds == fold] = upheld[folds == fold]
        lucky += upset * np.count_nonzero(~before[folds == fold])  # any change mends that share by chance

    mended, broken = int((after & ~before).sum()), int((before & ~after).sum())
    # Many sure matches may change only if they are a kind of their own, which a bolder fit hardly adds to.
    few = disturbed * sum(len(one.sure) for one in examples) <= 2 * mended
    distinct = mended >= 0.7 * (~before).sum() and lost[pick + 1] <= min(
        1.4 * disturbed + 0.02, MOST_DISTURBED
    )
    helped = mended - lucky - broken >= max(2 * np.sqrt(mended + broken), 1) and (few or distinct)
    learned = dict(zip(defaults, weights.round(4).tolist())) if helped else {}
    return LearnedWeights(learned, count, int(before.sum()), int(after.sum()), disturbed, unreachable)


def _fit(
    examples: Sequence[TrainingExample], used: np.ndarray, share: float, start: np.ndarray
) -> np.ndarray:
    """From the `used` corrections, which together weigh `share` times as much as all anchors."""
    features = np.concatenate([one.free.features for one in examples])
    spreads = _FREEDOM / np.sqrt((features**2).mean(0) + 0.25)
    rows = np.split(used, np.cumsum([one.verdicts.shape[0] for one in examples]))
    corrections = [(1.0, one.corrected(own)) for one, own in zip(examples, rows)]
    weights, anchors = start, [one.anchors for one in examples]
    count = sum(map(len, anchors))
    hold = min(used.sum() / share / max(count, 1), 1)
    for _ in range(2):
        held = [(hold, one.anchored(own)) for one, own in zip(examples, anchors)]
        free = [(-1 - hold, one.free) for one in examples]
        weights = most_likely_weights([*corrections, *held, *free], weights, start, spreads)
        # An anchor that gave way was most likely a mistake too, and should not pull back.
        anchors = [own[one.standing(weights)[own]] for one, own in zip(examples, anchors)]
        if sum(map(len, anchors)) in (count, 0):
            break
    return weights

"""The one judge of transforms, whatever proposed them.

A transform must first beat a null in which the two specimens are unrelated. That null cannot foresee all
that unrelated specimens share: a lattice, a dome, an outline, a well's rim. But what they share serves
other transforms equally well, so each source also supplies *decoys*: its best transform, moved on by one
object or turned about. Rivals that claim the same places are then compared place by place, where the shared
structure cancels, and they share the probability.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from scipy.special import expit, xlogy

_HEADROOM = 3.0  # nats by which each source's `needed` exceeds what chance reaches
_CONTESTED = 0.4  # the share of one transform's sites that another must explain too, to be its rival
_NEW_GROUND = 0.6  # the share of a further piece's sites that the earlier pieces must leave unexplained
_CLEAR = 0.8  # the probability, among rivals, below which no transform is chosen
_CLEAR_IF_GIVEN = 0.65
_NEAR_MISS = 8.0  # nats past `needed`, within which a wrong transform still shows what chance can do
_OTHER_TURN = 0.25  # relative difference of linear parts, past which a transform is no fragment of the best


class Refusal(Enum):
    """Why there is no trustworthy match. The value is for the user."""

    UNRELATED = "no pose lays the two on each other better than chance would"
    AMBIGUOUS = "the pattern repeats, so several poses fit equally well; pin a few pairs to choose one"
    TOO_FEW = "there are too few objects to find a pose, and they do not agree as they lie"
    NO_OBJECTS = "one side has no objects to match"
    NO_DETAIL = "one image is a single region, with no detail to match"
    TOO_NARROW = "one image is too narrow to match"
    NO_PAIRS = "the pose fits, but no single pair of regions does"


class Trial(NamedTuple):
    """Where a transform takes some sites, and each one's log-likelihood ratio there: NaN beyond B's field."""

    landings: np.ndarray
    fits: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Hypothesis(ABC):
    """A transform from A to B, with the sites of A at which it finds agreement.

    Attributes
    ----------
    evidence : float
        The log-likelihood ratio against unrelated specimens.
    needed : float
        The evidence that it must exceed: the log of how many transforms it is the best of, and some more.
    given : bool
        It leaves things where they are, and is one guess rather than the best of many.
    decoy : bool
        It was made from another, to see how much of that one's evidence a wrong transform gathers.
    snug : bool
        It fits closely at nearly every site, so a site that it leaves unexplained counts against it.
    pins : int
        How many of the user's pins and landmarks it keeps.
    """

    evidence: float = 0.0
    needed: float = np.inf
    given: bool = False
    decoy: bool = False
    snug: bool = False
    pins: int = 0

    #: Nats at each site by which equally good transforms differ, through sampling and the order of work.
    resolution: ClassVar[float]

    @property
    @abstractmethod
    def linear(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def tolerance(self) -> float:
        """The distance in B within which two landings are the same."""

    @property
    @abstractmethod
    def inverse(self) -> Self: ...

    @abstractmethod
    def tried_at(self, other: Self) -> Trial:
        """This transform at the sites of `other`."""

    @cached_property
    def own(self) -> Trial:
        return self.tried_at(self)

    @cached_property
    def both_ways(self) -> tuple[Self, Self]:
        return self, self.inverse


H = TypeVar("H", bound=Hypothesis)


@dataclass(frozen=True)
class Accepted(Generic[H]):
    """A transform with its probability. It `repeats` if a wrong one beat the null too."""

    hypothesis: H
    probability: float
    repeats: bool


def judge(hypotheses: Sequence[H]) -> list[Accepted[H]] | Refusal:
    """The transform of each piece of tissue that moved as one, the best first; or why there is none."""
    chance = _best_by_chance(hypotheses)
    margins = {h: h.evidence - max(h.needed, (2 - h.given) * chance + _HEADROOM + 1) for h in hypotheses}
    ranked = sorted(hypotheses, key=lambda h: (h.pins, margins[h]), reverse=True)
    accepted: list[Accepted[H]] = []
    settled: list[H] = []
    for first in (h for h in ranked if margins[h] > 0):
        if not _is_new(first, settled):
            continue
        contenders = [h for h in ranked if _is_serious(h, first, margins) and _is_new(h, settled)]
        best = first
        for other in contenders:
            lead = _lead(best, other, margins) if margins[other] > 0 else np.inf
            if lead is None and other.given and not best.given and _coincide(best, other):
                # It is the given pose, perhaps fitted more finely.
                best = other if other.evidence >= best.evidence else _as_given(best, other, margins)
            elif lead is not None and lead < 0:
                best = other
        rivals = {h: lead for h in contenders if (lead := _lead(best, h, margins)) is not None}
        share = 1 / (1 + np.exp(-np.array(list(rivals.values())).clip(-50)).sum())
        settled += [best, *(h for h, lead in rivals.items() if lead < _HEADROOM)]
        if share > (_CLEAR_IF_GIVEN if best.given and best.snug else _CLEAR):
            repeats = any(h.snug and margins[h] > h.needed for h in rivals)
            accepted.append(Accepted(best, float(share * expit(margins[best] + _HEADROOM)), repeats))
    return accepted or (Refusal.AMBIGUOUS if any(h.snug for h in settled) else Refusal.UNRELATED)


def _as_given(searched: H, given: H, margins: dict[H, float]) -> H:
    found = replace(searched, given=True, decoy=False, needed=given.needed)
    margins[found] = max(margins[searched], margins[given])
    return found


def _best_by_chance(hypotheses: Sequence[Hypothesis]) -> float:
    """What the third best of the wrong transforms gathered: in even packing, that is a good deal.

    A given transform must beat it, and one that was searched for must double it.
    """
    ranked = sorted(hypotheses, key=lambda h: -h.evidence)
    wrong = [h.evidence for h in ranked if h.evidence < h.needed + _NEAR_MISS and is_other_turn(h, ranked[0])]
    return wrong[2] if len(wrong) > 2 else -np.inf


def is_other_turn(one: Hypothesis, best: Hypothesis) -> bool:
    """Whether a transform is turned or magnified too differently to be a fragment of the best."""
    return bool(np.linalg.norm(one.linear - best.linear) > _OTHER_TURN * np.linalg.norm(best.linear))


def _is_serious(rival: H, best: H, margins: dict[H, float]) -> bool:
    """Whether `rival` could take a share of the probability that the null does not already stand for."""
    return margins[rival] > min(margins[best] - 2 * _HEADROOM, 0) or (
        rival.decoy and 2 * rival.evidence > best.evidence
    )


def _explained(sites: Hypothesis, trial: Trial) -> np.ndarray:
    """Which sites another transform, on trial there, fits at least a third as well as their own does."""
    return trial.fits > np.maximum(sites.own.fits / 3, 0)


def _is_new(candidate: H, settled: list[H]) -> bool:
    """Whether enough of its evidence, in A and in B, comes from places that nothing settled explains."""
    if not settled:
        return True
    taken = np.zeros(len(candidate.own.fits), bool)
    for other in settled:
        for own, theirs in zip(candidate.both_ways, other.both_ways):
            taken |= _explained(own, theirs.tried_at(own))
    fresh = 1 - taken.mean() if len(taken) else 0
    return bool(fresh >= _NEW_GROUND and candidate.evidence * fresh > 1.3 * candidate.needed)


def _coincide(one: H, other: H) -> bool:
    apart = np.linalg.norm(other.tried_at(one).landings - one.own.landings, axis=1)
    return bool(len(apart) and np.median(apart) < max(one.tolerance, other.tolerance))


def _lead(one: H, other: H, margins: dict[H, float]) -> float | None:
    """The log odds of `one` against `other`; None if they agree, or claim different places."""
    if one is other:
        return None
    sides = [_Contest.of(*pair) for pair in zip(one.both_ways, other.both_ways)]
    contest = max(sides, key=lambda side: side.overlap)
    if contest.overlap < _CONTESTED or contest.agreement > 0.3:
        return None
    if one.pins != other.pins:
        return np.inf * (one.pins - other.pins)
    weaker, stronger = sorted((one, other), key=lambda h: h.evidence)
    alike = 2 * weaker.evidence > stronger.evidence and (weaker.decoy or margins[weaker] > 0)
    if not (alike or margins[weaker] > weaker.needed):  # luck explains the weaker
        return margins[one] - margins[other]
    # The more sites there are, the more finely two fields must happen to coincide to seem in place.
    prior = sum(
        sign * np.log(2 * len(h.own.fits)) for sign, h in ((1, one), (-1, other)) if h.given and h.snug
    )
    return float(prior + contest.by_fit(one.resolution) + contest.by_extent(one, other))


class _Contest(NamedTuple):
    """Two transforms at each other's sites, on one side."""

    overlap: float  # the share of either one's sites that the other explains too
    agreement: float  # the share of those at which they land in one place
    gains: np.ndarray  # by how much the first fits those better
    alone: tuple[int, int]  # sites that each explains, where the other looks and finds nothing

    @classmethod
    def of(cls, one: H, other: H) -> "_Contest":
        trials = other.tried_at(one), one.tried_at(other)
        shared = _explained(one, trials[0]), _explained(other, trials[1])
        shares = [both.sum() / max(len(both), 1) for both in shared]
        gains = np.r_[
            (one.own.fits - trials[0].fits)[shared[0]], (trials[1].fits - other.own.fits)[shared[1]]
        ]
        apart = np.r_[
            (one.own.landings - trials[0].landings)[shared[0]],
            (other.own.landings - trials[1].landings)[shared[1]],
        ]
        same = np.linalg.norm(apart, axis=1) < max(one.tolerance, other.tolerance)
        first, second = (int((~both & np.isfinite(trial.fits)).sum()) for both, trial in zip(shared, trials))
        return cls(max(shares), same.sum() / max(len(same), 1), gains, (first, second))

    def by_fit(self, resolution: float) -> float:
        """A paired test. Two wrong transforms differ by chance, so their totals alone would mislead."""
        count, mean = len(self.gains) / 2, self.gains.mean()  # each site was met from both transforms
        surprise = mean**2 / (self.gains.var() / count + resolution**2) / 2
        return float(np.sign(mean) * min(surprise, count * abs(mean)))

    def by_extent(self, one: Hypothesis, other: Hypothesis) -> float:
        """A sign test. A loose transform may stall anywhere, so then only the ratio of extents counts."""
        alone, count, ndim = np.array(self.alone, float), len(self.gains) / 2, len(one.linear)
        if not (one.snug and other.snug):
            return float(_HEADROOM * np.log((alone[0] + count) / (alone[1] + count)))
        if not (one.given or other.given):  # unrelated specimens share an outline, so a rim proves nothing
            alone = np.maximum(alone - ndim * count ** (1 - 1 / ndim), alone.min())
        return float(np.sign(alone[0] - alone[1]) * xlogy(alone, 2 * alone / max(alone.sum(), 1)).sum())

"""How partners differ on this very pair, and so how much likelier each candidate is than a chance meeting.

Nothing is assumed about how far cells move or how well outlines agree. Both are estimated from the previous
pass, so a cue that says little here, such as size among painted discs, fades by itself.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, gammaln

from ...registration.objects.cloud import anisotropy
from ...registration.objects.student_t import (
    chance_variances,
    fit_variance,
    log_density,
    robust_weights,
    shape_freedom,
    size_trend,
)
from .comparison import MERGE, ONE_TO_ONE, SPLIT, GroupComparison

# Guesses that hold until a few pairs say otherwise, and floors that pixels put under any estimate.
_MOVE, _LEAST_MOVE = 0.15, 0.03  # radii
_LEAST_RESIZE, _LEAST_RESHAPE, _LEAST_RETONE = 0.015, 0.01, 0.1
CUT_SHIFT = 0.5  # radii by which a lost piece moves a centre
_INTACT = 1.5  # the log odds against that
FIRM = 2.0  # the log-likelihood ratio from which a pair stands on its own
_REGROWTH = 0.12  # how much the log radius of a brood may differ from its mother's
_UNIFORM = 0.03  # a spread of log radii that no growing and dividing population has
_SPREAD = 0.7  # of the log of how far a brood's members lie apart
_SLIP, _LEAST_SLIP = 0.15, 0.04
_TONES_BY_CHANCE = 1.4  # the Student-t variance of the difference of two normal scores
_PATIENCE = 12  # pairs that it takes for a place, or a direction, to count as differing from the whole


@dataclass(frozen=True, eq=False)
class Variation:
    """Log-likelihood ratios of each candidate's cues, against unrelated objects."""

    pairs: GroupComparison

    @cached_property
    def _intact(self) -> np.ndarray:
        """Each candidate's chance, less the share in which a lost piece has moved a centre.

        Otherwise cut objects would widen the estimates until strangers fit too.
        """
        pairs, ndim, rows = self.pairs, self.pairs.ndim, self.pairs.sample
        squared, weights = (pairs.offsets**2).sum(1) / pairs.radii**2, pairs.chances
        variance = (np.median(squared[rows]) / ndim / 2 if len(rows) else _MOVE**2) + _LEAST_MOVE**2
        for _ in range(3):
            odds = log_density(squared, variance, ndim) - log_density(squared, variance + CUT_SHIFT**2, ndim)
            weights = pairs.chances * expit(odds + _INTACT)
            variance = fit_variance(squared[rows], weights[rows], ndim, _MOVE**2 / 9) + _LEAST_MOVE**2
        return weights

    @cached_property
    def _misses(self) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances between the sides' centres, evened out over directions, and their variances."""
        pairs, ndim = self.pairs, self.pairs.ndim
        typical, rows = np.median(pairs.placement.bodies[1].radius), pairs.sample
        squared = (pairs.offsets**2).sum(1)
        variance = self._variance(squared, ndim, (_MOVE * typical) ** 2) + (_LEAST_MOVE * typical) ** 2
        scaled = pairs.offsets[rows] / np.sqrt(variance[rows, None])
        weights = self._intact[rows] * robust_weights((scaled**2).sum(1), ndim)
        shape = (scaled.T * weights) @ scaled + _PATIENCE * np.eye(ndim)
        shape /= np.linalg.det(shape) ** (1 / ndim)
        squared = ((pairs.offsets @ np.linalg.inv(shape)) * pairs.offsets).sum(1)

        excess = squared / variance / ndim * robust_weights(squared / variance, ndim)
        members, around = pairs.groups.members[0], pairs.placement.a.neighbours
        found, count = (((self._intact * values) @ members)[around].sum(1) for values in (excess, 1))
        usual, of_mergers = (
            (self._intact[among] @ excess[among] + 3) / (self._intact[among].sum() + 3)
            for among in (pairs.kinds == ONE_TO_ONE, pairs.kinds != ONE_TO_ONE)
        )
        local = pairs.mean(0, (found + _PATIENCE * usual) / (count + _PATIENCE))
        borrowed = pairs.prior.moves / (pairs.prior.moves + pairs.chances.sum() + 1)
        variance = (1 - borrowed) * variance * local + borrowed * pairs.prior.move_variance * typical**2
        return squared, variance * np.where(pairs.kinds == ONE_TO_ONE, 1, of_mergers / usual)

    @property
    def move_variance(self) -> np.ndarray:
        return self._misses[1]

    @property
    def steadiness(self) -> np.ndarray:
        """How much each candidate's offset counts in a robust fit of the map."""
        return robust_weights(self._misses[0] / self._misses[1], self.pairs.ndim)

    def position(self, further: np.ndarray | float = 0.0) -> np.ndarray:
        """With a `further` variance, if the map is unsure or an object has lost a piece."""
        squared, variance = self._misses
        return log_density(squared, variance + further, self.pairs.ndim) - self.pairs.crowding

    @cached_property
    def _by_chance(self) -> np.ndarray:
        return chance_variances(self.pairs.placement.a, self.pairs.placement.b)

    @cached_property
    def size(self) -> np.ndarray:
        """A brood has its mother's size if she was only cut, and more if its members have regrown."""
        pairs, (a, b), (in_a, in_b) = self.pairs, self.pairs.sides, self.pairs.groups.sizes
        growth, doublings = np.log(b.radius / a.radius), np.log2(in_b / in_a)
        middle = np.median(growth[pairs.sample]) if len(pairs.sample) else 0.0
        near_middle = middle + (growth - middle).clip(-2 * _REGROWTH, 2 * _REGROWTH)
        residual = growth - pairs.shrunk_mean(near_middle, pairs.kinds == ONE_TO_ONE, 0, 2)
        variance = (
            self._variance(residual**2, 1, self._by_chance[0], pairs.kinds == ONE_TO_ONE) + _LEAST_RESIZE**2
        )
        # Where all objects have about one size, daughters have it too.
        likely = np.log(2) / pairs.ndim * _UNIFORM**2 / (_UNIFORM**2 + self._by_chance[0])
        for kind in (SPLIT, MERGE):
            own = pairs.kinds == kind
            regrowth = residual / np.where(own, doublings, 1)
            residual = residual - own * doublings * pairs.shrunk_mean(regrowth, own, likely, 1)
            excess = np.minimum(residual**2, 9 * (variance + _REGROWTH**2)) - variance
            variance = variance + own * max(pairs.shrunk_mean(excess, own, _REGROWTH**2 / 2, 1), 0)
        typical_a, typical_b = (np.median(np.log(bodies.radius)) for bodies in pairs.placement.bodies)
        by_chance = growth - (typical_b - typical_a) - np.log(in_b / in_a) / pairs.ndim
        return log_density(residual**2, variance, 1) - log_density(
            by_chance**2, np.maximum(self._by_chance[0], variance), 1
        )

    @cached_property
    def shape(self) -> np.ndarray:
        a, b = (anisotropy(side.covariance) for side in self.pairs.sides)
        squared, freedom = ((a - b) ** 2).sum((1, 2)), shape_freedom(self.pairs.ndim)
        return self._likeness(squared, freedom, self._by_chance[1], _LEAST_RESHAPE)

    @cached_property
    def whole(self) -> np.ndarray:
        """Position, size and shape together."""
        return self.position() + sum(getattr(self, cue) for cue in self.pairs.placement.known)

    @cached_property
    def firm(self) -> np.ndarray:
        """From 0 to 1, whether each is a pair of single objects that fits too well to be chance."""
        return expit(self.whole - FIRM) * (self.pairs.extra == 0)

    @cached_property
    def intensity(self) -> np.ndarray:
        a, b = (side.tone for side in self.pairs.sides)
        contrast = np.where(self.pairs.chances @ (a * b) < 0, -1, 1)
        channels = [
            self._likeness(x, 1, _TONES_BY_CHANCE, _LEAST_RETONE) for x in ((a * contrast - b) ** 2).T
        ]
        # Channels tend to repeat each other.
        return sum(channels, np.zeros(len(a))) / np.sqrt(max(len(channels), 1))

    @cached_property
    def spread(self) -> np.ndarray:
        """That the members of a merger lie as far from each other as they do. 0 for one-to-one pairs."""
        pairs, ndim, ratio = self.pairs, self.pairs.ndim, np.zeros(len(self.pairs.groups))
        for members, count, parts, whole in zip(
            pairs.groups.members, pairs.groups.sizes, pairs.placement.bodies, pairs.sides
        ):
            owners, plural, freedom = np.repeat(np.arange(len(count)), count), count > 1, (count - 1) * ndim
            apart = ((parts.centre[members.indices] - whole.centre[owners]) ** 2).sum(1)
            filling = whole.radius**2 / (ndim + 2)  # the variance of places within the whole
            squared = np.bincount(owners, apart, len(count)) + filling / 20
            relative = np.log(squared / np.maximum(freedom, 1) / (filling + self.move_variance / 2))
            relative -= pairs.shrunk_mean(relative, plural, 0, 3)
            variance = pairs.shrunk_mean(np.minimum(relative**2, 4), plural, _SPREAD**2, 3)
            # From the density of that one number to the density of the members' places, in any order.
            half = np.maximum(freedom, 1) / 2
            shell = half * np.log(np.pi * squared) - gammaln(half) + ndim / 2 * np.log(count)
            density = log_density(relative**2, variance, 1) - shell + gammaln(count + 1)
            ratio += plural * (density - (count - 1) * pairs.crowding)
        return ratio

    @cached_property
    def slip(self) -> np.ndarray:
        """(links,) how much of the smaller object would, by noise alone, lie outside its true partner."""
        pairs, (a, b) = self.pairs, self.pairs.sides
        covered = pairs.common / np.minimum(a.area, b.area)
        radii = np.minimum(*(side.radius[k] for side, k in zip(pairs.placement.bodies, pairs.groups.links.T)))
        variance = self._variance((1 - np.minimum(covered, 1)) ** 2, 1, _SLIP**2, radii=radii, trend=-2)
        return np.sqrt(variance).clip(_LEAST_SLIP, 1)

    @property
    def usual_slip(self) -> float:
        """1 for objects without outlines."""
        return (
            float(np.median(self.slip))
            if self.pairs.placement.has_outlines and len(self.pairs.groups)
            else 1.0
        )

    def _likeness(self, squared: np.ndarray, freedom: int, by_chance: float, least: float) -> np.ndarray:
        variance = self._variance(squared, freedom, by_chance) + least**2
        return log_density(squared, variance, freedom) - log_density(
            squared, np.maximum(by_chance, variance), freedom
        )

    def _variance(
        self,
        squared: np.ndarray,
        freedom: int,
        guess: float,
        among: np.ndarray | None = None,
        radii: np.ndarray | None = None,
        trend: float = 0.0,
    ) -> np.ndarray:
        """Of the candidates' residuals, as a power of the radius: at their own radii, or at `radii`."""
        pairs = self.pairs
        rows = pairs.sample if among is None else pairs.sample[among[pairs.sample]]
        weights, log_radii = self._intact[rows], np.log(pairs.radii[rows])
        power, middle = size_trend(squared[rows], weights, log_radii, trend)
        variance = fit_variance(squared[rows] / np.exp(power * (log_radii - middle)), weights, freedom, guess)
        return variance * np.exp(power * (np.log(pairs.radii if radii is None else radii) - middle))

"""Places that the user says correspond: the poses that they suggest, and maps that are bent through them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist

from ..problem import Problem
from ..tree.tree import Tree
from .mapping import DisplacementField, Mapping
from .transforms import Affine, fit_affine, fit_similarity

Transform = Callable[[np.ndarray], np.ndarray] | DisplacementField

LANDMARKS_ALONE = "The pose rests on the landmarks alone: the rest agrees no better than chance would"

_CLICK, _CLICK_PIXELS = 0.01, (4, 10)  # how far a click may be off: as a share of the field, and its limits
_STRAY = 0.2  # the share of the field beyond which a miss is no bend, but another place
_ALIKE = 0.5  # the share of a miss by which another may differ from it, and still bear it out
_REACH = 4  # misses, over which a correction fades: a steeper one could fold the map
_MOST_HOLDS = 400  # a spline takes time cubic in its number of points
_KNOTS = {2: 64, 3: 20}  # along the longest side of a grid that is to carry a correction
_CLEARLY = 0.5  # the share of the unmirrored misfit below which the landmarks show a mirror image


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Pairs of places, in units that are alike along all axes.

    Attributes
    ----------
    sources, targets : (K, ndim) arrays
        In A, and in B.
    boxes : (2, 2, ndim) array
        The corners of A's field, and of B's.
    tolerances : (2,) array
        How far a click may be off, in A and in B. A map that comes this near is left as it is.
    """

    sources: np.ndarray
    targets: np.ndarray
    boxes: np.ndarray
    tolerances: np.ndarray

    @classmethod
    def of(cls, problem: Problem, *, pyramid: bool = False) -> "Landmarks":
        """In the units of the trees' spacing, or in `pyramid` units."""
        return cls.between(problem.a, problem.b, problem.landmarks, pyramid=pyramid)

    @classmethod
    def between(cls, a: Tree, b: Tree, pixels: np.ndarray, *, pyramid: bool = False) -> "Landmarks":
        """From (2, K, ndim) pixels of two trees."""
        units = np.array([np.divide(tree.spacing, min(tree.spacing) if pyramid else 1) for tree in (a, b)])
        boxes = np.array([a.bounds, b.bounds]) * units[:, None]
        tolerances = _CLICK * np.ptp(boxes, axis=1).max(1)
        for side in np.flatnonzero([a.has_pixels, b.has_pixels]):
            limits = np.multiply(_CLICK_PIXELS, units[side].min())
            tolerances[side] = max(np.clip(tolerances[side], *limits), units[side].max())
        sources, targets = pixels.reshape(2, pixels.shape[1], a.ndim) * units[:, None]
        return cls(sources, targets, boxes, tolerances)

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def inverse(self) -> "Landmarks":
        return Landmarks(self.targets, self.sources, self.boxes[::-1], self.tolerances[::-1])

    def only(self, rows: np.ndarray) -> "Landmarks":
        return replace(self, sources=self.sources[rows], targets=self.targets[rows])

    def misses(self, transform: Transform) -> np.ndarray:
        """(K,) how far from its target each source lands."""
        return np.linalg.norm(transform(self.sources) - self.targets, axis=1)

    def strays(self, transform: Transform) -> np.ndarray:
        """(K,) the slips of the hand: missed by too much for a bend, and in a way that no other one is."""
        gaps = self.targets - transform(self.sources)
        alike = cdist(gaps, gaps) < np.linalg.norm(gaps, axis=1, keepdims=True) * _ALIKE
        return self._far(transform) & (alike.sum(1) < 2)

    def overrule(self, transform: Transform) -> bool:
        """Whether they speak of another pose, rather than of a flaw in this one."""
        spread = np.ptp(self.sources, axis=0).max() > np.ptp(self.boxes[0], axis=0).max() / 2
        all_missed = len(self) > 2 and spread and self.misses(transform).min() > 2 * self.tolerances[1]
        return bool(all_missed or 2 * self._far(transform).sum() > max(len(self), 2))

    def similarities(self, mirror: bool, scale: float = 1.0) -> list[Affine]:
        """The turn, scale and shift that fit best. Where the hand is left open, both: unmirrored first.

        Landmarks that lie at one place give a shift, with this `scale`.
        """
        middles, ndim = (self.sources.mean(0), self.targets.mean(0)), self.sources.shape[1]
        x, y = self.sources - middles[0], self.targets - middles[1]
        if (np.abs([x, y]).max((1, 2)) <= self.tolerances).any():
            return [Affine.through(scale * np.eye(ndim), *middles)]
        # A slight pull to the axes settles the turn about a line of landmarks.
        x, y = (np.r_[side, 1e-3 * np.abs(side).max() * np.eye(ndim)] for side in (x, y))
        fits = [Affine.through(fit_similarity(x, y, hand), *middles) for hand in (False, True)[: 1 + mirror]]
        misfits = np.array([self.misses(fit).mean() for fit in fits]) + self.tolerances[1]
        return [fit for fit, misfit in zip(fits, misfits) if _CLEARLY * misfit <= misfits.min()]

    def affine(self, turn: Affine) -> Affine:
        """The best affine. It keeps to one of the `similarities` in directions that they leave open."""
        return fit_affine(self.sources, self.targets, np.ones(len(self)), turn.linear, 2 * self.tolerances[0])

    def spline(self, mirror: bool, scale: float = 1.0) -> tuple[Affine, Transform]:
        """The best affine, and the thin-plate spline that goes on from there through every landmark."""
        affine = self.affine(self.similarities(mirror, scale)[0])
        bend = self._interpolated(self.targets - affine(self.sources), self.sources[:0])
        return affine, lambda places: affine(places) + bend(places)

    def correction(self, transform: Transform, holds: np.ndarray) -> Transform | None:
        """What to add to a map to take it through the landmarks that it misses; None if there are none.

        It vanishes at the other landmarks, and at those `holds`, places of A at which the map is known,
        that lie well away from the missed ones. Strays are left out.
        """
        kept = self.only(~self.strays(transform))
        misses = kept.misses(transform)
        if not (missed := misses > self.tolerances[1]).any():
            return None
        near = kept.sources[missed]
        scale = np.linalg.norm(transform(near + self.tolerances[0]) - transform(near), axis=1)
        scale = np.median(scale) / (self.tolerances[0] * np.sqrt(near.shape[1]))
        holds = holds[:: len(holds) // _MOST_HOLDS + 1]
        holds = holds[(cdist(holds, near) * scale > _REACH * misses[missed]).all(1)]
        return kept._interpolated((kept.targets - transform(kept.sources)) * missed[:, None], holds)

    def grid(self, step: np.ndarray | float = np.inf) -> tuple[np.ndarray, tuple[int, ...]]:
        """The step and shape of a grid over A that can carry a correction, and is no coarser than `step`."""
        extent = np.ptp(self.boxes[0], axis=0)
        step = np.minimum(step, np.full(len(extent), extent.max() / _KNOTS[len(extent)]))
        return step, tuple(np.ceil(extent / step).astype(int) + 1)

    def _far(self, transform: Transform) -> np.ndarray:
        return self.misses(transform) > _STRAY * np.ptp(self.boxes[1], axis=0).max()

    def _interpolated(self, moves: np.ndarray, holds: np.ndarray) -> Transform:
        """The spline with these values at the sources, and 0 at the `holds` and far outside the field."""
        middle, size = self.boxes[0].mean(0), np.ptp(self.boxes[0], axis=0).max()
        far = 3 * np.array(list(product((-1, 1), repeat=len(middle))))
        places = np.r_[(np.r_[self.sources, holds] - middle) / size, far]
        values = np.pad(moves, ((0, len(places) - len(moves)), (0, 0)))
        # The smoothing is next to none: it lets two points lie at one place.
        spline = RBFInterpolator(places, values, smoothing=1e-7)
        return lambda points: spline((points - middle) / size)


def through_landmarks(mapping: Mapping, landmarks: Landmarks) -> Mapping:
    """The mapping, bent both ways where it misses a landmark."""
    unit_a, unit_b = np.array(mapping.spacing_a), np.array(mapping.spacing_b)
    bend = landmarks.correction(in_units(mapping), mapping.points_a * unit_a)
    if bend is None:
        return mapping

    def forward(pixels: np.ndarray) -> np.ndarray:
        return mapping.forward(pixels) + bend(pixels * unit_a) / unit_b

    bent = _sampled(forward, mapping.forward, landmarks, unit_a)

    def backward(pixels: np.ndarray) -> np.ndarray:
        sources = mapping.backward(pixels)
        for _ in range(8):  # a fixed point, since the correction is gentler than the map
            sources = mapping.backward(pixels - bent(sources) + mapping.forward(sources))
        return sources

    return replace(
        mapping, forward=bent, backward=_sampled(backward, mapping.backward, landmarks.inverse, unit_b)
    )


def in_units(mapping: Mapping) -> Transform:
    """A mapping between pixels as one in the units of their spacing."""
    return lambda places: mapping.forward(places / mapping.spacing_a) * mapping.spacing_b


def stray_warning(mapping: Mapping, landmarks: Landmarks) -> str:
    """Name the landmarks that were left out, counting from 1."""
    numbers = np.flatnonzero(landmarks.strays(in_units(mapping))) + 1
    if len(numbers) < 2:
        return "".join(f"Landmark {k} lies far from where all else points, and was not used" for k in numbers)
    return f"Landmarks {', '.join(map(str, numbers))} lie far from where all else points, and were not used"


def _sampled(
    transform: Transform, old: DisplacementField, landmarks: Landmarks, unit: np.ndarray
) -> DisplacementField:
    """A map of pixels as a field with the affine of `old`, on its grid or on a finer one."""
    bends = np.array(old.offsets.shape[:-1]) > 1
    step, shape = landmarks.grid(np.where(bends, old.step * unit, np.inf))
    origin = np.where(bends, old.origin, landmarks.boxes[0, 0] / unit)
    pixels = origin + np.indices(shape).reshape(len(shape), -1).T * step / unit
    offsets = transform(pixels) - Affine(old.affine)(pixels)
    return DisplacementField(old.affine, step / unit, offsets.reshape(*shape, -1), origin)

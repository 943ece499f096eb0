"""Screen guesses at the pose of a plane, many at once, with a Kalman filter that learns its depth and tilt.

Each guess takes the plane's objects outwards from its own, and looks for a profile where the earlier ones
predict it. The update is that of probabilistic data association (Bar-Shalom and Tse, 1975).
"""

from typing import NamedTuple

import numpy as np

from ...progress import report
from ...tree.neighbours import nearest
from ..mapping import DisplacementField
from ..objects.cloud import Cloud
from ..objects.triangle_hashing import Seeds
from .depth import PRESENT, TILT, Likeness, flat_surface
from .profiles import Profiles

_STEPS = 40  # objects that a guess is screened on
_CULLED_AFTER = 4, 6, 9, 13, 20  # objects, after each of which only a third of the guesses go on
_FEWEST_KEPT = 100
_MISS = 0.07  # pitches between an object and its profile
_RESIZED = 0.15  # the share of the usual radius by which the two differ
_DEPTH_KNOWN = 0.3  # half depths, within which a guess knows its depth and one object tells it
_SPREADS = np.linspace(-2, 2, 5)  # standard deviations, at which depths are tried
_CHUNK = 30_000


class Guesses(NamedTuple):
    """Maps from the plane into the stack, each valid near one object of the plane.

    Attributes
    ----------
    objects : (K,) int array
    terms : (K, 3, 3) array
        The (depth, row, column) at which that object lands, and how they change along the plane's two axes.
    evidence : (K,) array
    """

    objects: np.ndarray
    terms: np.ndarray
    evidence: np.ndarray

    @classmethod
    def level(cls, seeds: Seeds, depths: np.ndarray) -> "Guesses":
        """Seeds in planes of the stack."""
        terms = np.zeros((len(depths), 3, 3))
        terms[:, 0], terms[:, 1:, 1:] = np.c_[depths, seeds.landings], seeds.jacobians.swapaxes(1, 2)
        return cls(seeds.objects, terms, np.zeros(len(depths)))

    def where(self, rows: np.ndarray) -> "Guesses":
        return Guesses(*(column[rows] for column in self))

    @property
    def seeds(self) -> Seeds:
        """The guesses as seen along the stack's first axis."""
        columns = self.objects, self.terms[:, 0, 1:], self.terms[:, 1:, 1:].swapaxes(1, 2)
        return Seeds(*map(np.ascontiguousarray, columns))

    def surface(self, k: int) -> DisplacementField:
        terms = self.terms[k]
        return flat_surface(terms[0, 1:], terms[0, 0], np.linalg.pinv(terms[1:, 1:]) @ terms[1:, 0])


def screened(guesses: Guesses, plane: Cloud, profiles: Profiles, *, sizes: bool) -> Guesses:
    """The guesses that hold up, refined and with their evidence, the best first."""
    parts = []
    for start in range(0, max(len(guesses.objects), 1), _CHUNK):
        report("Finding the plane", start / max(len(guesses.objects), 1))
        rows = np.arange(start, min(start + _CHUNK, len(guesses.objects)))
        parts.append(_filtered(guesses.where(rows), plane, profiles, sizes))
    kept = Guesses(*map(np.concatenate, zip(*parts)))
    return kept.where(np.argsort(-kept.evidence, kind="stable"))


def _filtered(guesses: Guesses, plane: Cloud, profiles: Profiles, sizes: bool) -> Guesses:
    starts, slots = np.unique(guesses.objects, return_inverse=True)
    order = nearest(plane.index, plane.points[starts], _STEPS)[1]
    zooms, noise = np.sqrt(abs(np.linalg.det(guesses.terms[:, 1:, 1:]))), (_MISS * profiles.pitch) ** 2
    blur = max(_DEPTH_KNOWN * profiles.half_depth, profiles.step / 2) ** 2
    resized = (_RESIZED * np.median(profiles.radii)) ** 2 if sizes else np.inf
    weights = np.exp(-(_SPREADS**2) / 2) / np.exp(-(_SPREADS**2) / 2).sum()
    # The covariances of the terms: those of the depth, and those that row and column share.
    doubts = np.zeros((len(zooms), 2, 3, 3))
    doubts[:, 1] = np.diag([1, *[0.5 / plane.pitch**2] * 2]) * noise
    doubts[:, 0] = np.diag([blur, 0, 0]) + np.diag([0, 1, 1]) * (TILT * zooms[:, None, None]) ** 2
    for step in range(order.shape[1]):
        if step in _CULLED_AFTER:
            rows = np.argsort(-guesses.evidence, kind="stable")[: max(len(zooms) // 3, _FEWEST_KEPT)]
            guesses, doubts, zooms, slots = guesses.where(rows), doubts[rows], zooms[rows], slots[rows]
        here = order[slots, step]
        basis = np.c_[np.ones(len(here)), plane.points[here] - plane.points[guesses.objects]]
        landings = np.einsum("ki,kij->kj", basis, guesses.terms)
        pulls = np.einsum("ksij,kj->ksi", doubts, basis)
        variances = np.einsum("ksi,ki->ks", pulls, basis) + np.array([blur, noise])

        found, ratios = Likeness(variances[:, 1:], resized).ratios(
            profiles,
            landings[:, :1] + np.sqrt(variances[:, :1]) * _SPREADS,
            landings[:, None, 1:],
            (zooms * plane.radii[here])[:, None],
        )
        totals = 1 - PRESENT + PRESENT * ratios @ weights
        beliefs = PRESENT * ratios * weights / totals[:, None]
        guesses.evidence[:] += np.log(totals) * profiles.holds(landings[:, 1:])

        # An object that has no profile leaves the depth as doubtful as it was.
        matched, deeper = beliefs.sum(1), beliefs @ _SPREADS
        learned = np.c_[(matched - beliefs @ _SPREADS**2 + deeper**2).clip(0), matched**2]
        misses = np.einsum("kn,kni->ki", beliefs, profiles.points[found] - landings[:, None, 1:])
        gains = pulls / variances[..., None]
        guesses.terms[..., 0] += gains[:, 0] * (deeper * np.sqrt(variances[:, 0]))[:, None]
        guesses.terms[..., 1:] += gains[:, 1, :, None] * misses[:, None]
        doubts -= (learned[..., None] * gains)[..., None] * pulls[:, :, None]
    return guesses

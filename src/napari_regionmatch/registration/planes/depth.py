"""The depth at which each object of a plane looks most like a profile, and the surface through those."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..mapping import DisplacementField
from ..objects.cloud import Cloud
from ..objects.object_pose import ObjectPose
from ..objects.student_t import fit_variance, log_density
from .profiles import Profiles

PRESENT = 0.75  # the share of a plane's objects that are expected to have a profile
TILT = np.tan(np.radians(8))  # the spread of the slope along each axis, before anything is known
_SITES = 1500
_REACH = 2.0  # half depths above and below the surface, within which a better one is looked for
_SMOOTHINGS = 0.5, 0.2, 0.0  # half depths over which the fits are blurred, from the first step to the last
_KNOT_PITCHES, _MOST_KNOTS = 4, 24  # between the knots of a bent surface, and along each axis
_BEND = 0.5  # half depths by which such a knot is expected to leave the flat surface
_WORTH_BENDING = 0.15  # nats for each object


class Likeness(NamedTuple):
    """How an object and its profile differ, in the units of the stack.

    `position` and `radius` are variances; an infinite `radius` leaves sizes out. The profile's radius is
    `looser` than the object's, as one segmenter's outlines are than another's.
    """

    position: np.ndarray | float
    radius: float
    looser: float = 0.0

    def ratios(
        self, profiles: Profiles, depths: np.ndarray, places: np.ndarray, radii: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For objects that land at `places` and `depths`: the nearest profile, and its likelihood ratio."""
        found = profiles.nearest_at(depths, places)
        misses = profiles.points[found] - places
        fits = log_density(np.einsum("...i,...i", misses, misses), self.position, 2)
        fits -= profiles.log_density[found]
        if np.isfinite(self.radius):
            larger = (profiles.radii[found] - radii - self.looser) ** 2
            fits += log_density(larger, self.radius, 1)
            fits -= log_density(larger, profiles.radius_variance + self.radius, 1)
        return found, np.exp(fits) * (found >= 0)


def flat_surface(place: np.ndarray, depth: float, slope: np.ndarray) -> DisplacementField:
    """The map from (row, column) to depth that has this `depth` at `place`."""
    affine = np.array([[*slope, depth - slope @ place], [0, 0, 1]])
    return DisplacementField(affine, np.ones(2), np.zeros((1, 1, 1)))


def has_sizes(plane: Cloud, profiles: Profiles) -> bool:
    return plane.tree.known != "centres" and profiles.stack.tree.has_pixels


@dataclass(frozen=True, eq=False)
class DepthFit:
    """How well the objects in and around a pose fit the profiles above and below the surface `start`."""

    pose: ObjectPose
    profiles: Profiles
    start: DisplacementField

    def flat(self) -> DisplacementField:
        """The best flat surface near the start."""
        return self._flat[0]

    def bent(self) -> DisplacementField | None:
        """The best bent surface, if it fits plainly better than the flat one."""
        (flat, flat_cost), (low, high) = self._flat, self.profiles.field
        step = np.maximum(_KNOT_PITCHES * self.profiles.pitch, (high - low) / _MOST_KNOTS)
        shape = np.ceil((high - low) / step).astype(int) + 1
        rows, columns = (
            np.maximum(1 - abs((places[:, None] - start) / size - np.arange(count)), 0)
            for places, start, size, count in zip(self._places.T, low, step, shape)
        )
        design = sparse.csr_array((rows[:, :, None] * columns[:, None]).reshape(len(rows), -1))
        spread = _BEND * self.profiles.half_depth
        bends, cost = self._fitted(flat(self._places)[:, 0], design * spread, np.zeros(shape.prod()))
        if flat_cost - cost < _WORTH_BENDING * len(rows):
            return None
        return DisplacementField(flat.affine, step, spread * bends.reshape(*shape, 1), low)

    @cached_property
    def _flat(self) -> tuple[DisplacementField, float]:
        middle, slope = self._places.mean(0), self.start.affine[0, :2]
        depth, spread = float(self.start(middle[None])[0, 0]), _REACH * self.profiles.half_depth
        design = np.c_[np.full(len(self._places), spread), (self._places - middle) * TILT]
        terms, cost = self._fitted(np.full(len(design), depth), design, np.r_[0, slope / TILT])
        return flat_surface(middle, depth + spread * terms[0], TILT * terms[1:]), cost - terms @ terms / 2

    def _fitted(
        self, base: np.ndarray, design: np.ndarray | sparse.csr_array, terms: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """The likeliest `terms`, a priori standard normal, of the depths `base + design @ terms`."""
        from scipy.optimize import minimize  # slow to import, and needed for planes alone

        depths, ratios = self._table

        def cost(terms: np.ndarray, blur: float) -> tuple[float, np.ndarray]:
            away = (depths - (base + design @ terms)[:, None]) / blur
            shares = (
                PRESENT * ratios * np.exp(-(away**2) / 2) * self.profiles.step / blur / np.sqrt(2 * np.pi)
            )
            totals = 1 - PRESENT + shares.sum(1)
            pulls = (shares * away).sum(1) / blur / totals
            return terms @ terms / 2 - np.log(totals).sum(), terms - pulls @ design

        for smoothing in _SMOOTHINGS:
            blur = max(smoothing * self.profiles.half_depth, 0.6 * self.profiles.step)
            found = minimize(cost, terms, (blur,), "L-BFGS-B", jac=True, tol=1e-5)
            terms = found.x
        return terms, float(found.fun)

    @cached_property
    def _sites(self) -> np.ndarray:
        """The paired objects and their neighbours, which a wrong surface may have left unpaired."""
        paired = self.pose.pairs[:, 0]
        sites = np.union1d(paired, self.pose.a.neighbours[paired])
        return sites[:: len(sites) // _SITES + 1]

    @cached_property
    def _places(self) -> np.ndarray:
        pose = self.pose
        return pose.warp.at(pose.a.points[self._sites], pose.rows_of(self._sites))[0]

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """(sites, levels) depths, and the likelihood ratio at each."""
        pose, profiles, zoom = self.pose, self.profiles, self.pose.affine.scale
        rows = pose.rows_of(self._sites)
        misses = ((self._places - pose.points[1][rows]) ** 2).sum(1)
        position = fit_variance(misses, (rows >= 0) * pose.belief[rows], 2, (0.1 * profiles.pitch) ** 2)
        likeness = Likeness(position + (0.01 * profiles.pitch) ** 2, np.inf)
        if has_sizes(pose.a, profiles):
            larger = pose.b.radii[pose.pairs[:, 1]] - zoom * pose.a.radii[pose.pairs[:, 0]]
            looser, least = float(np.median(larger)), profiles.radius_variance / 50
            radius = fit_variance((larger - looser) ** 2, pose.belief, 1, profiles.radius_variance)
            likeness = likeness._replace(radius=radius + least, looser=looser)
        count = int(_REACH * profiles.half_depth / profiles.step) + 2
        levels = np.rint((self.start(self._places) - profiles.top) / profiles.step)
        depths = profiles.top + (levels + np.arange(-count, count + 1)) * profiles.step
        radii = zoom * pose.a.radii[self._sites, None]
        return depths, likeness.ratios(profiles, depths, self._places[:, None], radii)[1]

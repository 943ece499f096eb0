"""An affine guess at how two views relate, sharpened and weighed against chance.

At each site of A, the pose names one spot of B. If the pose is wrong, that spot's correlation ranks anywhere
among those of the spots around it, whatever the images hold. Many top ranks are therefore evidence.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from ..fitting import fit_affine, nearest
from .patch_correlation import correlate, lattice, patches, peaks
from .pyramid import Level, Pyramid

_SEARCH = {False: 7, True: 3}  # by whether the level is solid
_SITES = 200
_TOP_RANK = 0.008
_CHANGED = 0.25  # the share of sites expected to disagree even under the true pose
_PLENTY = 150.0  # more evidence than this changes no decision


@dataclass(frozen=True, eq=False)
class Pose:
    """An affine between two views, and what speaks for it.

    Attributes
    ----------
    matrix : (ndim + 1, ndim + 1) array
        From A to B, in view units.
    sign : 1 or -1
        -1 if what is bright in A is dark in B.
    anchors : (K, ndim) array
        Positions in A where the pose is known, or believed, to hold.
    evidence : float
        The log of the odds for this pose against a random one.
    size : float
        The level of A that gave the evidence.
    share : float
        The share of the sites in the overlap that agree.
    likeness : float
        The median correlation at the anchors.
    prominence : float
        How far the pose stood above the others that its source proposed, on the scale of `evidence`.
    dusty : bool
        At some level, only marks on the detector agreed.
    """

    matrix: np.ndarray
    sign: int = 1
    anchors: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    evidence: float = 0.0
    size: float = 1.0
    share: float = 0.0
    likeness: float = 0.0
    prominence: float = 0.0
    dusty: bool = False

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points.reshape(-1, len(self.linear)) @ self.linear.T + self.matrix[:-1, -1]

    @property
    def linear(self) -> np.ndarray:
        return self.matrix[:-1, :-1]

    @cached_property
    def scale(self) -> float:
        return float(abs(np.linalg.det(self.linear)) ** (1 / len(self.linear)))

    @property
    def is_still(self) -> bool:
        """Whether the anchors stay exactly in place, as marks on the detector do."""
        moves = np.linalg.norm(self(self.anchors) - self.anchors, axis=1) if len(self.anchors) else [np.inf]
        return bool(np.median(moves) < 0.6 * self.size)

    @property
    def inverse(self) -> "Pose":
        return replace(
            self, matrix=np.linalg.inv(self.matrix), anchors=self(self.anchors), size=self.size * self.scale
        )


def level_pairs(a: Pyramid, b: Pyramid, scale: float, most_voxels: float) -> list[tuple[Level, Level]]:
    """The levels that show the same detail at this magnification, from coarse to fine."""
    pairs = [(level, b.nearest(level.size * scale)) for level in a.levels[::-1]]
    pairs = [pair for pair in pairs if 0.65 < pair[1].size / (pair[0].size * scale) < 1.55]
    return [pair for pair in pairs if min(pair[0].valid.size, pair[1].valid.size) <= most_voxels]


def weighed(pose: Pose, a: Pyramid, b: Pyramid) -> Pose:
    """The pose, refitted wherever that helps, with the evidence of its most telling level."""
    best = pose
    for level_a, level_b in level_pairs(a, b, pose.scale, 4 ** (8 + len(a.unit))):
        sites, own = _telling(level_a, level_a.sites[level_b.holds(best(level_a.sites))])
        if len(sites) < 2:
            continue
        tested, refitted = _tested(best, sites, own, level_a, level_b)
        for _ in range(3 if tested.evidence > 3 and len(sites) > 3 * len(pose.matrix) else 0):
            again, refitted = _tested(refitted, sites, own, level_a, level_b)
            gain = again.evidence - tested.evidence
            tested = again if gain > 0 else tested
            if gain < 1:
                break
        if tested.evidence > max(best.evidence, 10) and _is_dust(tested, sites):
            best = replace(best, dusty=True)
        elif tested.evidence > best.evidence:
            best = tested
        fading = len(sites) > 0.5 * _SITES and tested.evidence < 0.5 * best.evidence
        if best.evidence > _PLENTY or fading:
            break
    return best


def resemblance(pose: Pose, a: Pyramid, b: Pyramid) -> tuple[float, int]:
    """The correlation of the two pictures as wholes at a coarse level, and how many sites that level has."""
    for level_a, level_b in level_pairs(a, b, pose.scale, 2**14 * 4 ** (len(a.unit) - 2))[-1:]:
        places = pose(np.argwhere(level_a.valid) * level_a.voxel) / level_b.voxel
        own, other = level_a.detail[level_a.valid], ndi.map_coordinates(level_b.detail, places.T, order=1)
        correlation = pose.sign * (own @ other) / (np.linalg.norm(own) * np.linalg.norm(other) + 1e-9)
        return float(correlation), max(len(level_a.sites), len(level_b.sites))
    return 0, 0


def _is_dust(pose: Pose, sites: np.ndarray) -> bool:
    """Whether all that agrees is a scale bar, or specks strewn among other things, exactly in place."""
    if not pose.is_still or pose.likeness < 0.6:
        return False
    agreeing = KDTree(pose.anchors).query(sites)[0] == 0
    around = nearest(KDTree(sites), pose.anchors, 7)[1][:, 1:]
    return pose.share < 0.12 or (pose.share < 0.5 and agreeing[around].mean() < 0.6)


def _telling(level: Level, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The strongest sites and their patches, less those on a straight edge, which fits any other."""
    sites = sites[: 2 * _SITES]
    own = patches(level, sites)
    axes = [axis for axis in range(own.ndim - 2, own.ndim) if own.shape[axis] > 1]
    if len(axes) < 2 or not len(sites):
        return sites[:0], own[:0]
    slopes = np.stack(np.gradient(own, axis=axes), 1).reshape(len(own), 2, -1)
    tensor = slopes @ slopes.transpose(0, 2, 1)
    kept = np.flatnonzero(np.linalg.det(tensor) > 0.12 * np.trace(tensor, axis1=1, axis2=2) ** 2)[:_SITES]
    return sites[kept], own[kept]


def _tested(pose: Pose, sites: np.ndarray, own: np.ndarray, a: Level, b: Level) -> tuple[Pose, Pose]:
    """The pose with its evidence at one level, and the pose that the correlation peaks suggest instead."""
    values, steps = correlate(pose.sign * own, a, b, pose(sites), pose.linear, _SEARCH[a.is_solid])
    flat = values.reshape(len(values), -1)
    centre = flat[:, flat.shape[1] // 2]
    ranks = np.empty(flat.shape, np.float32)
    np.put_along_axis(ranks, np.argsort(-flat, axis=1), np.arange(flat.shape[1]) + 0.5, 1)
    ranks = np.where(flat == 0, 0.5, ranks / np.maximum((flat != 0).sum(1, keepdims=True), 1))
    everywhere = np.log(_CHANGED + (1 - _CHANGED) / ((ranks + _TOP_RANK) * np.log(1 + 1 / _TOP_RANK)))
    odds = everywhere[:, flat.shape[1] // 2]
    evidence, counted = _best_subset(sites, odds)
    # Between two sets of stripes, a pose that is slid along them does nearly as well.
    slid = np.linalg.norm(lattice(*np.array(values.shape[1:]) // 2), axis=1) > 0.7 * _SEARCH[a.is_solid]
    evidence -= float(everywhere[counted][:, slid].sum(0).max(initial=0))
    agree = odds > 0.5
    likeness = np.median(centre[counted & agree]) if (counted & agree).any() else 0
    tested = replace(
        pose,
        anchors=sites[counted & agree],
        evidence=evidence,
        size=a.size,
        share=agree.mean(),
        likeness=likeness,
    )

    shifts, heights = peaks(values, 0.02)
    targets = pose(sites) + np.einsum("kij,kj->ki", steps, shifts)
    refitted = tested
    for tolerance in (2.5, 1.5, 1):
        misfit = np.linalg.norm(refitted(sites) - targets, axis=1) / (tolerance * a.size * pose.scale)
        weights = heights.clip(0) ** 2 / (1 + misfit**2) ** 2
        refitted = replace(tested, matrix=fit_affine(sites, targets, weights, pose.linear, 2 * a.size))
    return tested, refitted


def _best_subset(sites: np.ndarray, odds: np.ndarray) -> tuple[float, np.ndarray]:
    """The highest total of `odds` over the strongest sites or over a ball, less the price of choosing."""
    distances = np.linalg.norm(sites[::4, None] - sites, axis=2)
    orders = np.vstack([np.arange(len(sites)), np.argsort(distances, axis=1, kind="stable")])
    totals = odds[orders].cumsum(1)
    totals[1:] -= np.log(len(sites))
    order, last = np.unravel_index(totals.argmax(), totals.shape)
    return float(totals.max()), np.isin(np.arange(len(sites)), orders[order, : last + 1])

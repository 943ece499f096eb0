"""An affine guess at how two pyramids relate, sharpened and weighed against chance.

At each site of A, the pose names one spot of B. If the pose is wrong, that spot's correlation ranks anywhere
among those of the spots around it, whatever the images hold. Many top ranks are therefore evidence.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from ...tree.neighbours import nearest
from ..judge import Hypothesis, Trial
from ..mapping import DisplacementField
from ..transforms import Affine, fit_affine
from .patch_correlation import correlate, lattice, patches, peaks
from .pyramid import Level, Pyramid

_SEARCH = {False: 7, True: 3}  # by whether the level is solid
_SITES = 200
_TOP_RANK = 0.008
_CHANGED = 0.25  # the share of sites expected to disagree even under the true pose
_SAME_PLACE = 2.5  # voxels
_MISFIT_BY_CHANCE = 0.7  # one less the best correlation of unrelated patches
_LEAST_MISFIT = 0.03  # what interpolation alone costs
_BORDER = 3  # voxels
_SLIDE = 5  # voxels: past the width of an edge in the band, while shading stays alike
_PLENTY = 150.0  # more evidence than this changes no decision


class Proposal(NamedTuple):
    """A guess at the affine from A to B, in pyramid units.

    `sign` is -1 if what is bright in A is dark in B. `prominence` says how far the guess stood above the
    others that its source tried, on the scale of evidence.
    """

    affine: Affine
    sign: int = 1
    prominence: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class PixelPose(Hypothesis):
    """A proposal, refitted and weighed on two pyramids. Each wrong one serves as a decoy for the others.

    Attributes
    ----------
    anchors : (K, ndim) array
        The sites of A that agree.
    size : float
        The level of A that gave the evidence.
    share : float
        The share of the sites in the overlap that agree, at the level that has most.
    likeness : float
        The median correlation at the anchors.
    dusty : bool
        At some level, only marks on the detector agreed.
    """

    a: Pyramid
    b: Pyramid
    affine: Affine
    sign: int
    prominence: float
    anchors: np.ndarray
    size: float = 1.0
    share: float = 0.0
    likeness: float = 0.0
    dusty: bool = False
    decoy: bool = True

    resolution: ClassVar[float] = 0.2

    @property
    def linear(self) -> np.ndarray:
        return self.affine.linear

    @property
    def tolerance(self) -> float:
        return _SAME_PLACE * self.size * self.affine.scale

    @property
    def inverse(self) -> "PixelPose":
        affine, anchors, size = self.affine.inverse, self.affine(self.anchors), self.size * self.affine.scale
        return replace(self, a=self.b, b=self.a, affine=affine, anchors=anchors, size=size)

    @property
    def is_still(self) -> bool:
        """Whether the anchors stay exactly in place, as marks on the detector do."""
        moves = np.linalg.norm(self.affine(self.anchors) - self.anchors, axis=1)
        return bool(len(moves) and np.median(moves) < 0.6 * self.size)

    @property
    def is_plain(self) -> bool:
        """Whether too much agrees, and too well, for dust."""
        return self.share > 0.7 and self.likeness > 0.75

    def agrees_with(self, transform: Affine | DisplacementField) -> bool:
        """Whether another transform puts the anchors in about the same places."""
        apart = np.linalg.norm(transform(self.anchors) - self.affine(self.anchors), axis=1)
        return bool(not len(apart) or np.median(apart) < self.tolerance)

    def tried_at(self, other: "PixelPose") -> Trial:
        a, b = self.a.nearest(other.size), self.b.nearest(other.size * self.affine.scale)
        landings, own = self.affine(other.anchors), self.sign * patches(a, other.anchors)
        values = correlate(own, a, b, landings, self.linear, 1).values
        misfit = 1 - values.max(tuple(range(1, values.ndim)))
        return Trial(
            landings,
            np.where(b.holds(landings), np.log(_MISFIT_BY_CHANCE / (misfit + _LEAST_MISFIT)), np.nan),
        )


def level_pairs(a: Pyramid, b: Pyramid, scale: float, most_voxels: float) -> list[tuple[Level, Level]]:
    """The levels that show the same detail at this magnification, from coarse to fine."""
    pairs = [(level, b.nearest(level.size * scale)) for level in a.levels[::-1]]
    pairs = [pair for pair in pairs if 0.65 < pair[1].size / (pair[0].size * scale) < 1.55]
    return [pair for pair in pairs if min(pair[0].valid.size, pair[1].valid.size) <= most_voxels]


def weighed(proposal: Proposal, a: Pyramid, b: Pyramid) -> PixelPose:
    """The proposal, refitted wherever that helps, with the evidence of its most telling level."""
    best, most, share = PixelPose(a=a, b=b, anchors=np.empty((0, len(a.unit))), **proposal._asdict()), 0, 0.0
    for level_a, level_b in level_pairs(a, b, proposal.affine.scale, 4 ** (8 + len(a.unit))):
        sites, own = _telling(level_a, level_a.sites[level_b.holds(best.affine(level_a.sites))], 2 * _SITES)
        if replace(best, anchors=sites, size=level_a.size).is_still:
            # Two pictures in place share their own border, and the edge of a frame may hide in noise.
            inner = (np.minimum(sites, a.extent - sites)[:, -2:] >= _BORDER * level_a.size).all(1)
            sites = _telling(a.nearest(2 * level_a.size), sites[inner], len(sites))[0]
            own = patches(level_a, sites)
        if len(sites) < 2:
            continue
        tested, refitted = _tested(best, sites, own, level_a, level_b)
        for _ in range(3 if tested.evidence > 3 and len(sites) > 3 * len(best.affine.matrix) else 0):
            again, refitted = _tested(refitted, sites, own, level_a, level_b)
            gain = again.evidence - tested.evidence
            tested = again if gain > 0 else tested
            if gain < 1:
                break
        if len(sites) > most:
            most, share = len(sites), tested.share
        if tested.evidence > max(best.evidence, 10) and _is_dust(tested, sites):
            best = replace(best, dusty=True)
        elif tested.evidence > best.evidence:
            best = tested
        fading = len(sites) > 0.5 * _SITES and tested.evidence < 0.5 * best.evidence
        if best.evidence > _PLENTY or fading:
            break
    return replace(best, share=share, snug=bool(share > 0.5 and best.likeness > 0.6))


def resemblance(pose: PixelPose) -> tuple[float, int]:
    """How much better the two correlate as wholes than when slid apart, and how many sites they have."""
    for a, b in level_pairs(pose.a, pose.b, pose.affine.scale, 2**14 * 4 ** (len(pose.linear) - 2))[-1:]:
        own, places = a.detail[a.valid], pose.affine(np.argwhere(a.valid) * a.voxel) / b.voxel
        correlations = []
        for slide in np.outer([0, 1, -1], b.sigmas(_SLIDE)):
            other = ndi.map_coordinates(b.detail, (places + slide).T, order=1)
            correlations.append(
                pose.sign * (own @ other) / (np.linalg.norm(own) * np.linalg.norm(other) + 1e-9)
            )
        return float(correlations[0] - max(0, *correlations[1:])), max(len(a.sites), len(b.sites))
    return 0, 0


def _is_dust(pose: PixelPose, sites: np.ndarray) -> bool:
    """Whether all that agrees is a scale bar, or specks strewn among other things, exactly in place."""
    if not pose.is_still or pose.likeness < 0.6:
        return False
    agreeing = KDTree(pose.anchors).query(sites)[0] == 0
    around = nearest(KDTree(sites), pose.anchors, 7)[1][:, 1:]
    return pose.share < 0.12 or (pose.share < 0.5 and agreeing[around].mean() < 0.6)


def _telling(level: Level, sites: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The strongest sites and their patches, less those on a straight edge, which fits any other."""
    sites = sites[:most]
    own = patches(level, sites)
    axes = [axis for axis in range(own.ndim - 2, own.ndim) if own.shape[axis] > 1]
    if len(axes) < 2 or not len(sites):
        return sites[:0], own[:0]
    slopes = np.stack(np.gradient(own, axis=axes), 1).reshape(len(own), 2, -1)
    tensor = slopes @ slopes.transpose(0, 2, 1)
    kept = np.flatnonzero(np.linalg.det(tensor) > 0.12 * np.trace(tensor, axis1=1, axis2=2) ** 2)[:_SITES]
    return sites[kept], own[kept]


def _tested(
    pose: PixelPose, sites: np.ndarray, own: np.ndarray, a: Level, b: Level
) -> tuple[PixelPose, PixelPose]:
    """The pose with its evidence at one level, and the pose that the correlation peaks suggest instead."""
    values, steps = correlate(pose.sign * own, a, b, pose.affine(sites), pose.linear, _SEARCH[a.is_solid])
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
    targets = pose.affine(sites) + np.einsum("kij,kj->ki", steps, shifts)
    refitted = tested
    for tolerance in (2.5, 1.5, 1):
        misfit = np.linalg.norm(refitted.affine(sites) - targets, axis=1) / (
            tolerance * a.size * pose.affine.scale
        )
        weights = heights.clip(0) ** 2 / (1 + misfit**2) ** 2
        refitted = replace(tested, affine=fit_affine(sites, targets, weights, pose.linear, 2 * a.size))
    return tested, refitted


def _best_subset(sites: np.ndarray, odds: np.ndarray) -> tuple[float, np.ndarray]:
    """The highest total of `odds` over the strongest sites or over a ball, less the price of choosing."""
    distances = np.linalg.norm(sites[::4, None] - sites, axis=2)
    orders = np.vstack([np.arange(len(sites)), np.argsort(distances, axis=1, kind="stable")])
    totals = odds[orders].cumsum(1)
    totals[1:] -= np.log(len(sites))
    order, last = np.unravel_index(totals.argmax(), totals.shape)
    return float(totals.max()), np.isin(np.arange(len(sites)), orders[order, : last + 1])

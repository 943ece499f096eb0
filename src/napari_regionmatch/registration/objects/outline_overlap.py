"""Poses from how outlines overlap, for a handful of objects or for two cuts whose centres do not agree.

Each object's mismatch is ranked among those that wrong poses give: poses that shift the whole a little,
or each object among its neighbours, and poses that turn it within its own outline, which keeps the shell of
an embryo in place.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from ...settings import Settings
from ...tree.neighbours import nearest
from ..transforms import Affine, planar_rotations, rotations
from .closest_points import closest_poses
from .cloud import Cloud
from .object_pose import ObjectPose
from .triangle_hashing import permitted

HANDFUL = 20

_SITES = 150  # objects that are compared
_SAMPLES = 20_000  # points within them
_TURNS = {2: 72, 3: 1500}
_DECOYS = 48
_FINALISTS = 12
_ROW = 5  # objects, from which their arrangement may be that of a channel or a dome
_LEAST_FIT = 0.75  # nats for each object: over many, a slight fault of the null would add up
_TAIL = 0.15  # the quantile of wrong poses' mismatches below which their chance is extrapolated
_TOP_RANK = 0.003
_CHANGED = 0.1  # the share of objects expected to disagree even under the true pose
_SAME_OUTLINE = 0.12  # a mean mismatch that two specimens in place hardly reach, however few their objects
_DRIFT_TURNS = np.radians(np.arange(-40, 41, 4))
_DRIFT_COST, _TURN_COST = 1.1, 0.15  # so that staying, and then not turning, wins a near tie
_IF_GIVEN = 5.0
_IF_TURNED = {2: 8.0, 3: 10.0}


def one_cuts_finer(a: Cloud, b: Cloud) -> bool:
    """Whether one side covers about the same area as the other with many more objects."""
    coverage = a.moments.area.sum() / b.moments.area.sum()
    return bool(max(len(a), len(b)) > 1.5 * min(len(a), len(b)) and 0.7 < coverage < 1.4)


def overlap_poses(a: Cloud, b: Cloud, settings: Settings) -> list[ObjectPose]:
    """The pose as given and, for a handful of objects, the best of those that lay whole on whole."""
    if len(a) > len(b):
        return [pose.inverse for pose in overlap_poses(b, a, settings)]
    overlap, ndim = _Overlap(a, b), a.tree.ndim
    eye, (centre, landing) = np.eye(ndim), (np.average(c.points, 0, c.moments.area) for c in (a, b))
    zoom = 1 if settings.known_scale else (b.moments.area.sum() / a.moments.area.sum()) ** (1 / ndim)
    turns = zoom * rotations(ndim, _TURNS[ndim], mirror=True)
    steps = (
        rotations(ndim, _DECOYS // 3)[:, 0] * np.median(a.radii) * np.linspace(1, 3, _DECOYS // 3)[:, None]
    )
    decoys = [overlap.mismatches(np.tile(eye, (len(steps), 1, 1)), steps)]
    if len(a) >= _ROW:
        decoys.append(
            overlap.mismatches(
                np.tile(eye, (_DECOYS // 3, 1, 1)), overlap.steps_among_neighbours(_DECOYS // 3)
            )
        )
    linears, shifts = eye[None], np.zeros((1, ndim))
    if len(a) > 1 and len(b) <= HANDFUL:
        some = turns[:: len(turns) // _DECOYS]
        decoys.append(overlap.mismatches(some, landing - some @ centre))
        linears, shifts = np.r_[linears, linears], np.r_[shifts, [landing - centre]]
        if len(a) > 2:
            found = closest_poses(a, b, turns[permitted(turns, settings)], _FINALISTS)
            linears, shifts = np.r_[linears, found[0]], np.r_[shifts, found[1]]

    poses: dict[bytes, ObjectPose] = {}
    for k, (linear, mismatch, partners) in enumerate(zip(linears, *overlap.mismatches(linears, shifts))):
        chance = np.max([_chance(mismatch, wrong[theirs != partners], ndim) for wrong, theirs in decoys], 0)
        fits = np.log(_CHANGED + (1 - _CHANGED) / ((chance + _TOP_RANK) * np.log(1 + 1 / _TOP_RANK)))
        paired, seen = partners >= 0, np.isfinite(mismatch)
        if not paired.any():
            continue
        strangers = max(len(b) - overlap.nested[k], 0) if len(b) <= HANDFUL else 0
        typical = mismatch[seen].mean()
        evidence = (
            fits[seen].sum()
            + np.log(_CHANGED) * strangers / 2
            + _IF_GIVEN * (k == 0 and typical < _SAME_OUTLINE)
        )
        pose = ObjectPose(
            a=a,
            b=b,
            pairs=np.c_[overlap.objects, partners][paired],
            belief=1 - mismatch[paired],
            fits=fits[paired],
            jacobian=linear,
            evidence=float(evidence),
            needed=max(
                _IF_TURNED[ndim] if k > 1 else min(_IF_GIVEN, 1.5 * len(a)) + k, _LEAST_FIT * seen.sum()
            ),
            given=k == 0,
            snug=bool(typical < 2 * _SAME_OUTLINE),
        )
        same = poses.setdefault(partners.tobytes(), pose)
        if pose.evidence - pose.needed > same.evidence - same.needed:
            poses[partners.tobytes()] = pose
    return [replace(pose, decoy=not pose.given) for pose in poses.values()]


def drift(a: Cloud, b: Cloud) -> Affine | None:
    """How a small specimen moved and turned as a whole between two frames; None if it stayed."""
    ndim, (centre, landing) = a.tree.ndim, (np.average(c.points, 0, c.moments.area) for c in (a, b))
    linears = planar_rotations(np.r_[0, _DRIFT_TURNS], ndim)
    if a.has_outlines and b.has_outlines and not (a.clipped.any() or b.clipped.any()):
        # A whole colony shows how it grew: by the stretch that gives it its later spread.
        before, after = (
            c.moments.summed(sparse.csr_array(np.ones((1, len(c))))).covariance[0] for c in (a, b)
        )
        grown = [_stretch(turn @ before @ turn.T, after) @ turn for turn in linears[1:]]
        linears = np.r_[linears, grown]
    shifts = (landing - linears @ centre) * (np.arange(len(linears)) > 0)[:, None]
    points = a.points[:: len(a) // _SITES + 1]
    gaps = nearest(b.index, points @ linears.swapaxes(1, 2) + shifts[:, None], 1)[0][..., 0]
    costs = np.tanh(gaps / (b.pitch + np.median(b.radii))).mean(1)
    if a.has_outlines and b.has_outlines:
        costs += np.nan_to_num(_Overlap(a, b).mismatches(linears, shifts)[0], nan=1).mean(1)
    costs[1:] = _DRIFT_COST * costs[1:] + _TURN_COST * ((linears[1:] - np.eye(ndim)) ** 2).sum((1, 2))
    best = int(np.argmin(costs))
    return Affine.through(linears[best], centre, landing) if best else None


def _stretch(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The symmetric matrix that takes one covariance to another."""
    return np.real(linalg.sqrtm(after @ before)) @ np.linalg.inv(before)


def _chance(mismatch: np.ndarray, wrong: np.ndarray, ndim: int) -> np.ndarray:
    """How often a wrong pose does as well. Near 0 that grows with the volume of the allowed misplacement."""
    wrong = wrong[np.isfinite(wrong)]
    share = min((np.count_nonzero(wrong < 1) + 1) / (len(wrong) + 1 / _TAIL), _TAIL)
    limit = max(np.quantile(wrong, share), 1e-3) if len(wrong) else 1
    return np.where(mismatch < 1, np.minimum(share * (mismatch / limit) ** ndim, 1), 1)


class _Overlap:
    """Points within some objects of A, to be looked up in B under many poses at once."""

    def __init__(self, a: Cloud, b: Cloud) -> None:
        self.a, self.b, ndim, rng = a, b, a.tree.ndim, np.random.default_rng(0)
        self.objects = np.sort(rng.permutation(len(a))[:_SITES])
        ticks = np.linspace(-2.2, 2.2, int(min(_SAMPLES / len(self.objects), 1500) ** (1 / ndim)) | 1)
        grid = ticks[np.indices((len(ticks),) * ndim).reshape(ndim, -1).T]
        axes = np.linalg.cholesky(a.moments.covariance[self.objects])
        points = a.points[self.objects, None] + grid @ axes.swapaxes(1, 2)
        self.owners, slots = np.nonzero(a.objects_at(points) == self.objects[:, None])
        self.points = points[self.owners, slots]
        self.counts = np.bincount(self.owners, minlength=len(self.objects)).clip(1)

    def steps_among_neighbours(self, count: int) -> np.ndarray:
        """(count, samples, ndim) shifts of each object that keep it in its own row, layer or dome."""
        a, rng = self.a, np.random.default_rng(0)
        near = a.points[a.neighbours[self.objects, :4]] - a.points[self.objects, None]
        return np.einsum("pnk,nki->pni", rng.uniform(-0.7, 0.7, (count, *near.shape[:2])), near)[
            :, self.owners
        ]

    def mismatches(self, linears: np.ndarray, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (P, n) poses and objects: one less the IoU with all that nests with it, and the main partner.

        They are NaN and -1 for an object that lands beyond B's field.
        """
        b, shape = self.b, (len(linears), len(self.objects))
        landed = self.points @ linears.swapaxes(1, 2) + shifts.reshape(len(linears), -1, self.points.shape[1])
        sites, found, size = (
            np.arange(shape[0])[:, None] * shape[1] + self.owners,
            b.objects_at(landed),
            np.prod(shape),
        )
        seen = np.bincount(sites[b.holds(landed)], minlength=size).reshape(shape) / self.counts
        whole = np.outer(abs(np.linalg.det(linears)), self.a.moments.area[self.objects])
        codes, hits = np.unique((sites * len(b) + found)[found >= 0], return_counts=True)
        sites, others = np.divmod(codes, len(b))
        areas, other_areas = (whole * seen).ravel(), b.moments.area[others]
        common = np.minimum(hits * (whole / self.counts).ravel()[sites], other_areas)
        nests = np.flatnonzero(2 * common > np.minimum(areas[sites], other_areas))
        nests = nests[np.argsort(common[nests], kind="stable")]
        shared, added = (np.bincount(sites[nests], values[nests], size) for values in (common, other_areas))
        partners = np.full(size, -1)
        partners[sites[nests]] = others[nests]
        self.nested = np.bincount(
            np.unique(sites[nests] // shape[1] * len(b) + others[nests]) // len(b), minlength=shape[0]
        )
        mismatch = 1 - shared / np.maximum(areas + added - shared, np.finfo(float).tiny)
        return np.where(seen > 0.5, mismatch.reshape(shape), np.nan), np.where(
            seen > 0.5, partners.reshape(shape), -1
        )

"""Recognise the very same object in both images, by many look-alike parts that agree on one pose."""

import numpy as np
from scipy import ndimage as ndi

from ..settings import Settings
from ..tree.moments import Moments
from .dag import PrunedTree
from .shape_alignment import Pose, axis_turns, permitted
from .thumbnail import Thumbnail

_PER_REGION = 3
_CANDIDATES, _SEEDS, _TRIED = 400, 60, 8
_PROBES, _STEPS, _MIN_SAMPLES = 2000, 5, 12
_MAX_ZOOM = 2.5


def likely_poses(a: Moments, b: Moments, likeness: np.ndarray, settings: Settings) -> list[Pose]:
    """A few similarities that lay many regions on a look-alike, the best first.

    Each of the best look-alike pairs proposes the poses that its two ellipses allow.
    """
    ndim = len(a.spacing)
    first, second = _look_alikes(likeness)
    if not len(first):
        return []
    points_a, points_b = a.centroid[first], b.centroid[second]
    radii = b.area[second] ** (1 / ndim)
    scales = radii / a.area[first] ** (1 / ndim)

    def agreeing(offsets: np.ndarray, scale: np.ndarray, slack: np.ndarray | float) -> np.ndarray:
        near = np.einsum("...i,...i", offsets, offsets) < (0.2 * radii + slack) ** 2
        return near & (scales < 1.2 * scale) & (scale < 1.2 * scales)

    seeds = slice(_SEEDS)
    axes = np.linalg.eigh(a.covariance[first[seeds]])[1], np.linalg.eigh(b.covariance[second[seeds]])[1]
    turns = axis_turns(*axes)
    from_a, from_b = (points[None] - points[seeds, None] for points in (points_a, points_b))
    moved = (from_a * scales[seeds, None, None])[:, None] @ turns.swapaxes(-1, -2)
    slack = 0.12 * np.linalg.norm(from_b, axis=-1)[:, None]
    votes = agreeing(moved - from_b[:, None], scales[seeds, None, None], slack)
    allowed = permitted(turns, settings)
    linears = turns * scales[seeds, None, None, None]
    shifts = points_b[seeds, None] - np.einsum("stij,sj->sti", linears, points_a[seeds])
    votes, linears, shifts = votes[allowed], linears[allowed], shifts[allowed]

    poses = []
    for _ in range(min(_TRIED, len(votes))):
        k = votes.sum(1).argmax()
        inliers, pose = votes[k].copy(), Pose(linears[k], shifts[k])
        for share in (0.03, 0.01):
            if min(len(set(first[inliers])), len(set(second[inliers]))) < 3:
                break
            pose = _similarity(points_a[inliers], points_b[inliers], np.linalg.det(linears[k]) < 0) or pose
            extent = np.ptp(points_b[inliers], axis=0).max()
            inliers = agreeing(pose(points_a) - points_b, pose.magnification ** (1 / ndim), share * extent)
        poses.append((len(set(first[inliers])), pose))
        votes &= ~(votes[k] | inliers)  # the next pose must rest on other pairs
    return [pose for _, pose in sorted(poses, key=lambda found: -found[0])]


def most_correlated(poses: list[Pose], a: PrunedTree, b: PrunedTree, open_a: np.ndarray) -> Pose:
    """The pose under which the coarse detail of the superpixels `open_a` agrees best; in a tie, the first."""
    probes = _probes(a, open_a, _PROBES // 4)
    values, points, fits = a.thumbnail.details[0].ravel()[probes], a.thumbnail.points[probes], []
    for pose in poses:
        found, _ = _read(b.thumbnail.details[0], b.thumbnail, pose(points))
        fits.append(_softened(values) @ _softened(found))
    return poses[np.argmax(fits)]


def refined(pose: Pose, a: PrunedTree, b: PrunedTree, open_a: np.ndarray) -> Pose:
    """Align the pixels from `pose` on.

    The steps are Lucas and Kanade's, with robust weights. Only the superpixels `open_a` steer them.
    """
    ndim = a.tree.ndim
    steering = _probes(a, open_a, _PROBES)
    points = a.thumbnail.points[steering]
    for band_a, band_b in zip(a.thumbnail.details, b.thumbnail.details) if len(steering) > 50 else ():
        centre, values = points.mean(0), band_a.ravel()[steering]
        slopes = np.stack([g.ravel()[steering] for g in np.gradient(band_a, *a.thumbnail.step)], 1)
        jacobian = (slopes[:, :, None] * np.c_[points - centre, np.ones(len(points))][:, None]).reshape(
            len(points), -1
        )
        for _ in range(_STEPS):
            found, seen = _read(band_b, b.thumbnail, pose(points))
            residuals = (found * _gain(values * seen, found) - values) * seen
            weights = seen / (1 + residuals**2 / (np.mean(residuals**2) + 1e-12))
            weighted = jacobian.T * weights
            change = np.linalg.lstsq(weighted @ jacobian, weighted @ residuals, rcond=1e-12)[0].reshape(
                ndim, -1
            )
            if np.abs(change[:, :-1]).max() > 0.2:
                break
            linear = pose.linear @ np.linalg.inv(np.eye(ndim) + change[:, :-1])
            pose = Pose(linear, pose(centre) - linear @ (centre + change[:, -1]))
    return pose


def recurrence(pose: Pose, a: PrunedTree, b: PrunedTree) -> np.ndarray:
    """(superpixels of A,) how well each superpixel's fine detail correlates with B's; NaN where too little is seen."""
    found, seen = _read(b.thumbnail.details[-1], b.thumbnail, pose(a.thumbnail.points))
    # A pose that squeezes many superpixels onto one edge of B would correlate with it everywhere.
    zooms = np.linalg.svd(pose.linear * a.thumbnail.step / b.thumbnail.step[:, None], compute_uv=False)
    seen &= np.abs(np.log(zooms)).max() < np.log(_MAX_ZOOM)
    superpixels, values, found = (
        a.superpixels.ravel(),
        _softened(a.thumbnail.details[-1].ravel() * seen),
        _softened(found),
    )
    both, own, other = (np.bincount(superpixels, x, len(a)) for x in (values * found, values**2, found**2))
    return np.where(
        np.bincount(superpixels, seen, len(a)) >= _MIN_SAMPLES, both / np.sqrt(own * other + 0.01), np.nan
    )


def _softened(detail: np.ndarray) -> np.ndarray:
    """So that one strong edge cannot outvote all the rest."""
    return np.tanh(detail / 4)


def _probes(pruned: PrunedTree, superpixels: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` samples of the thumbnail, spread over some superpixels."""
    samples = np.flatnonzero(superpixels[pruned.superpixels.ravel()])
    return samples[:: len(samples) // count + 1 | 1]


def _read(band: np.ndarray, thumbnail: Thumbnail, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = ndi.map_coordinates(band, thumbnail.places(points).T, order=1, cval=np.nan)
    return np.nan_to_num(values), np.isfinite(values)


def _gain(values: np.ndarray, found: np.ndarray) -> float:
    return np.abs(values).sum() / (np.abs(found).sum() + 1e-9)


def _look_alikes(likeness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each region with its nearest few, the most alike first."""
    nearest = np.argsort(-likeness, axis=1)[:, :_PER_REGION]
    first, second = np.repeat(np.arange(len(nearest)), nearest.shape[1]), nearest.ravel()
    order = np.argsort(-likeness[first, second], kind="stable")[
        : min(_CANDIDATES, np.count_nonzero(likeness))
    ]
    return first[order], second[order]


def _similarity(points_a: np.ndarray, points_b: np.ndarray, mirrored: bool) -> Pose | None:
    """Umeyama's least-squares fit."""
    from_a, from_b = points_a - points_a.mean(0), points_b - points_b.mean(0)
    left, values, right = np.linalg.svd(from_b.T @ from_a)
    signs = np.r_[np.ones(len(values) - 1), (-1 if mirrored else 1) * np.linalg.det(left @ right)]
    linear = left * signs @ right * (values @ signs) / ((from_a**2).sum() or 1)
    return Pose(linear, points_b.mean(0) - linear @ points_a.mean(0)) if linear.any() else None

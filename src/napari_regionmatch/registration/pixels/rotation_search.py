"""Poses from correlating small copies of the two views at every angle in the image plane.

This needs no region to look the same twice, so it serves different stains and cells that moved.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..._kernels import in_threads
from ...progress import report
from ...tree.relief import blurred
from ..fitting import homogeneous
from .patch_correlation import lattice, sample
from .patch_evidence import Pose
from .pyramid import Level, Pyramid

_POSES = 5
_PLANES = 20


class Peak(NamedTuple):
    """Heights are in standard deviations. `echo` is that of the best other shift at the same angle."""

    height: float
    echo: float
    pose: Pose


def rotated_poses(a: Pyramid, b: Pyramid, scales: Sequence[float], mirror: bool, width: int) -> list[Pose]:
    """The best few poses at these magnifications, with the narrower view reduced to about `width` voxels."""
    found = [peak for scale in scales for peak in _sweep(a, b, scale, (1, -1)[: 1 + mirror], width)]
    found.sort(key=lambda peak: -peak.height)
    # All but the first few peaks are wrong, and so show what chance reaches. So do the echoes of stripes.
    wrong = np.array([peak.height for peak in found[3:30]] or [1e9])
    poses = []
    for height, echo, pose in found[:_POSES]:
        chance = max(wrong[:5].mean(), echo)
        by_ratio = 20 * (height / chance - 1.3)
        # A round specimen correlates well at any angle, but then the wrong angles differ little.
        by_spread = 2 * ((height - chance) / (wrong.std() + 0.015 * chance) - 7) * (len(wrong) > 8)
        poses.append(replace(pose, prominence=float(np.clip(max(by_ratio, by_spread), 0, 20))))
    return poses


def shifted_poses(a: Pyramid, b: Pyramid, scale: float) -> list[Pose]:
    """The best poses that turn by a few degrees at most, and shift by less than a quarter of the field."""
    middle = a.extent[None] / 2
    return [
        pose
        for _, _, pose in sorted(_sweep(a, b, scale, (1,), 64), key=lambda peak: -peak.height)
        if pose.linear[-1, -1] > 0.96 * scale and np.linalg.norm(pose(middle) / scale - middle) < _span(a) / 4
    ][:2]


def _span(view: Pyramid) -> float:
    """The side of a square as large as the picture's plane."""
    return float(np.sqrt(np.prod(view.extent[-2:] + 1) * view.levels[-1].valid.mean()) + 1e-9)


def _sweep(a: Pyramid, b: Pyramid, scale: float, hands: Sequence[int], width: int) -> list[Peak]:
    """Turn the narrower view and slide it over the other."""
    if _span(a) * scale > 1.001 * _span(b):
        return [peak._replace(pose=peak.pose.inverse) for peak in _sweep(b, a, 1 / scale, hands, width)]
    ndim = len(a.unit)
    if ndim == 3:
        width = int(width / min(a.levels[0].valid.shape[0], _PLANES) ** 0.25)  # planes add detail, and cost
    step = max(_span(a) / width, _span(b) / scale / (4 * width), 1, 1 / scale)
    voxel = np.r_[np.maximum(step, np.maximum(a.extent, b.extent / scale / 4)[:-2] / _PLANES), step, step]
    reach = np.r_[a.extent[:-2], [min(np.hypot(*a.extent[-2:]), 1.25 * _span(a))] * 2]
    shape_a, shape_b = (reach / voxel).astype(int) + 1, (b.extent / scale / voxel).astype(int) + 1
    if shape_a[-1] < 12:
        return []
    # Shifts that wrap around share less than half of A, and seldom matter.
    padded = [fft.next_fast_len(int(max(m, n) + min(m, n) // 3), real=True) for m, n in zip(shape_a, shape_b)]
    fixed = _resampled(b.nearest(step * scale), b.extent / 2, np.diag(voxel * scale)[None], shape_b)[0]
    spectrum, middle = fft.rfftn(fixed, padded), np.divide(padded, 2)

    angles = np.linspace(0, 2 * np.pi, 4 * int(0.35 * shape_a[-1] + 1), endpoint=False)
    turns = np.tile(np.eye(ndim), (len(angles), 1, 1))
    turns[:, -2, -2] = turns[:, -1, -1] = np.cos(angles)
    turns[:, -1, -2], turns[:, -2, -1] = np.sin(angles), -np.sin(angles)

    def peaks(hand: int) -> Iterator[Peak]:
        frames = turns * np.r_[np.ones(ndim - 1), hand]
        quarter = _resampled(a.nearest(step), a.extent / 2, frames[: len(frames) // 4] * voxel, shape_a)
        rows = [_slid(np.rot90(quarter, -k * hand, (-2, -1)), spectrum, padded) for k in range(4)]
        heights, echoes, places = map(np.concatenate, zip(*rows))
        tall = np.abs(heights)
        for k in np.flatnonzero((tall >= np.roll(tall, 1)) & (tall > np.roll(tall, -1))):
            shift = (places[k] - (shape_b - shape_a) / 2 + middle) % padded - middle
            matrix = homogeneous(scale * frames[k].T, a.extent / 2, b.extent / 2 + shift * voxel * scale)
            yield Peak(tall[k], echoes[k], Pose(matrix, int(np.sign(heights[k]))))

    return [peak for found in in_threads(lambda hand: list(peaks(hand)), hands) for peak in found]


def _slid(
    moving: np.ndarray, spectrum: np.ndarray, padded: list[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each picture of `moving`: its strongest correlation, its echo, and the shift."""
    report("Trying every angle")
    axes, rows = tuple(range(1, moving.ndim)), np.arange(len(moving))
    surfaces = fft.irfftn(fft.rfftn(moving, padded, axes).conj() * spectrum, padded, axes)
    spread, strength = surfaces[::4].std() + 1e-9, np.abs(surfaces)
    places = np.stack(np.unravel_index(strength.reshape(len(rows), -1).argmax(1), padded), 1)
    around = (places[:, None] + lattice(*np.minimum(padded, 6)).astype(int)) % padded
    strength[rows[:, None], *np.moveaxis(around, -1, 0)] = 0
    return surfaces[rows, *places.T] / spread, strength.max(axes) / spread, places


def _resampled(level: Level, centre: np.ndarray, frames: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The band on a grid of this shape around `centre`, once for each of `frames`."""
    offsets = np.indices(tuple(shape)).reshape(len(shape), -1).T - (shape - 1) / 2
    band = blurred(level.band, 0.5 * np.linalg.norm(frames[0], axis=0) / level.voxel)
    centres = np.tile(centre / level.voxel, (len(frames), 1))
    return sample(band, centres, frames / level.voxel[:, None], offsets).reshape(len(frames), *shape)

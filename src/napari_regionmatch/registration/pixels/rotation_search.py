"""Poses from correlating small copies of the two views at every angle in the image plane.

This needs no region to look the same twice, so it serves different stains and cells that moved.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..._kernels import in_threads
from ...progress import report
from ...tree.relief import blurred
from ..transforms import Affine, planar_rotations
from .patch_correlation import lattice, sample
from .patch_evidence import Proposal
from .pyramid import Level, Pyramid

_POSES = 5
_PLANES = 20
_PEAK_WIDTH = 6  # voxels to each side
_TRANSLATED_VOXELS = 200**2
_LEAST_OVERLAP = 0.02  # as a share of the fullest, below which a correlation is not trusted


class Peak(NamedTuple):
    """Heights are in standard deviations. `echo` is that of the best other shift at the same angle."""

    height: float
    echo: float
    pose: Proposal


def rotated_poses(
    a: Pyramid, b: Pyramid, scales: Sequence[float], mirror: bool, width: int
) -> list[Proposal]:
    """The best few poses at these magnifications, with the narrower view reduced to about `width` voxels."""
    found = [peak for scale in scales for peak in _sweep(a, b, scale, (1, -1)[: 1 + mirror], width)]
    found.sort(key=lambda peak: -peak.height)
    # All but the first few peaks are wrong, and so show what chance reaches. So do the echoes of stripes.
    wrong = np.array([peak.height for peak in found[3:30]] or [1e9])
    poses = []
    for height, echo, pose in found[:_POSES]:
        chance = max(wrong[:5].mean(), echo)
        # A round specimen correlates well at any angle, but then the wrong angles differ little.
        by_spread = 2 * ((height - chance) / (wrong.std() + 0.015 * chance) - 7) * (len(wrong) > 8)
        poses.append(pose._replace(prominence=_prominence(height / chance, by_spread)))
    return poses


def translated_poses(a: Pyramid, b: Pyramid, scale: float) -> list[Proposal]:
    """The best shift without a turn, however small the overlap: that of neighbouring tiles."""
    extents = a.extent + 1, (b.extent + 1) / scale
    step = max((np.maximum(*extents).prod() / _TRANSLATED_VOXELS) ** (1 / len(a.unit)), 1, 1 / scale)
    voxel = np.maximum(step, a.unit)
    shapes = [np.ceil(extent / voxel).astype(int) for extent in extents]
    moving = _resampled(a.nearest(step), a.extent / 2, np.diag(voxel)[None], shapes[0])[0]
    fixed = _resampled(b.nearest(step * scale), b.extent / 2, np.diag(voxel * scale)[None], shapes[1])[0]
    padded = [fft.next_fast_len(int(length), real=True) for length in shapes[0] + shapes[1]]
    products, energies = (
        fft.irfftn(fft.rfftn(moving**power, padded).conj() * fft.rfftn(fixed**power, padded), padded)
        for power in (1, 2)
    )
    heights = products / np.sqrt(energies.clip(0) + _LEAST_OVERLAP * energies.max() + 1e-9)
    place = np.array(np.unravel_index(np.abs(heights).argmax(), padded))
    height = heights[tuple(place)]
    heights[*((place + lattice(*np.minimum(padded, _PEAK_WIDTH)).astype(int)) % padded).T] = 0
    shift = (place + shapes[0]) % padded - shapes[0] - (shapes[1] - shapes[0]) / 2
    affine = Affine.through(scale * np.eye(len(voxel)), a.extent / 2, b.extent / 2 + shift * voxel * scale)
    return [
        Proposal(affine, 1 if height > 0 else -1, _prominence(abs(height) / (np.abs(heights).max() + 1e-9)))
    ]


def _prominence(ratio: float, at_least: float = 0.0) -> float:
    """From how many times higher a peak is than the best wrong ones. Chance reaches 1.3."""
    return float(np.clip(max(20 * (ratio - 1.3), at_least), 0, 20))


def shifted_poses(a: Pyramid, b: Pyramid, scale: float) -> list[Proposal]:
    """The best poses that turn by a few degrees at most, and shift by less than a quarter of the field."""
    middle = a.extent[None] / 2
    return [
        pose
        for _, _, pose in sorted(_sweep(a, b, scale, (1,), 64), key=lambda peak: -peak.height)
        if pose.affine.linear[-1, -1] > 0.96 * scale
        and np.linalg.norm(pose.affine(middle) / scale - middle) < _span(a) / 4
    ][:2]


def _span(view: Pyramid) -> float:
    """The side of a square as large as the picture's plane."""
    return float(np.sqrt(np.prod(view.extent[-2:] + 1) * view.levels[-1].valid.mean()) + 1e-9)


def _sweep(a: Pyramid, b: Pyramid, scale: float, hands: Sequence[int], width: int) -> list[Peak]:
    """Turn the narrower view and slide it over the other."""
    if _span(a) * scale > 1.001 * _span(b):
        return [
            peak._replace(pose=peak.pose._replace(affine=peak.pose.affine.inverse))
            for peak in _sweep(b, a, 1 / scale, hands, width)
        ]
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
    turns = planar_rotations(angles, ndim)

    def peaks(hand: int) -> Iterator[Peak]:
        frames = turns * np.r_[np.ones(ndim - 1), hand]
        quarter = _resampled(a.nearest(step), a.extent / 2, frames[: len(frames) // 4] * voxel, shape_a)
        rows = [_slid(np.rot90(quarter, -k * hand, (-2, -1)), spectrum, padded) for k in range(4)]
        heights, echoes, places = map(np.concatenate, zip(*rows))
        tall = np.abs(heights)
        for k in np.flatnonzero((tall >= np.roll(tall, 1)) & (tall > np.roll(tall, -1))):
            shift = (places[k] - (shape_b - shape_a) / 2 + middle) % padded - middle
            affine = Affine.through(scale * frames[k].T, a.extent / 2, b.extent / 2 + shift * voxel * scale)
            yield Peak(tall[k], echoes[k], Proposal(affine, int(np.sign(heights[k]))))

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
    around = (places[:, None] + lattice(*np.minimum(padded, _PEAK_WIDTH)).astype(int)) % padded
    strength[rows[:, None], *np.moveaxis(around, -1, 0)] = 0
    return surfaces[rows, *places.T] / spread, strength.max(axes) / spread, places


def _resampled(level: Level, centre: np.ndarray, frames: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The band on a grid of this shape around `centre`, once for each of `frames`."""
    offsets = np.indices(tuple(shape)).reshape(len(shape), -1).T - (shape - 1) / 2
    band = blurred(level.band, 0.5 * np.linalg.norm(frames[0], axis=0) / level.voxel)
    centres = np.tile(centre / level.voxel, (len(frames), 1))
    return sample(band, centres, frames / level.voxel[:, None], offsets).reshape(len(frames), *shape)

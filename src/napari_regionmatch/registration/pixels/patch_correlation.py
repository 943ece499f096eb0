"""Small windows of two levels, compared at every shift."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..._kernels import in_threads, kernel
from ...progress import report
from ...tree.moments import as_volume
from .pyramid import Level

_HALF_WIDTH = {False: 5, True: 3}  # by whether the level is solid
_FAINT = 0.03  # mean energy of a band below which a patch counts as blank
_CHUNK = 2**18  # window values held at once


class Correlations(NamedTuple):
    """`values[k]` holds site k's correlation at each shift; `steps[k] @ shift` is that shift in B."""

    values: np.ndarray
    steps: np.ndarray


@cache
def lattice(*reach: int) -> np.ndarray:
    """(K, ndim) the whole-number points from `-reach` to `reach`, in reading order."""
    return np.indices(2 * np.array(reach) + 1, float).reshape(len(reach), -1).T - reach


def sample(
    image: np.ndarray, centres: np.ndarray, axes: np.ndarray, offsets: np.ndarray, outside: float = 0.0
) -> np.ndarray:
    """(K, P) values at `centres[k] + axes[k] @ offsets[p]`, in voxels. Off the image: `outside`."""
    pad = 3 - image.ndim
    frames, padded = np.zeros((len(centres), 3, 4), np.float32), np.zeros((3, len(offsets)), np.float32)
    frames[:, pad:, pad:3], frames[:, pad:, 3], padded[pad:] = axes, centres, offsets.T
    return _sample(as_volume(image), frames, padded, outside)


def patch_reach(level: Level, voxels: int) -> np.ndarray:
    """`voxels` along each axis, or fewer where planes are thick or the level is thin."""
    wanted = np.maximum(np.rint(level.sigmas(voxels)), 1).astype(int)
    return np.minimum(wanted, (np.array(level.valid.shape) - 1) // 3)


def patches(level: Level, points: np.ndarray) -> np.ndarray:
    """(K, *patch) the band around each point."""
    half = patch_reach(level, _HALF_WIDTH[level.is_solid])
    values = sample(level.band, points / level.voxel, np.eye(len(half)), lattice(*half))
    return values.reshape(len(points), *2 * half + 1)


def correlate(
    own: np.ndarray, a: Level, b: Level, targets: np.ndarray, linear: np.ndarray, search: int
) -> Correlations:
    """Compare A's patches `own` with B around `targets`, up to `search` of A's voxels away.

    `linear` is the local linear map from A to B: one for all, or one for each patch.
    """
    half, reach = np.array(own.shape[1:]) // 2, patch_reach(a, search)
    steps = np.broadcast_to(linear * a.voxel, (len(own), len(half), len(half)))
    window = lattice(*half + reach)
    strides = np.r_[np.cumprod((2 * (half + reach) + 1)[:0:-1])[::-1], 1]
    weights = np.exp(-1.2 * ((lattice(*half) / np.maximum(half, 1)) ** 2).sum(1))
    used = weights > 0.2
    weights = (weights[used] / weights[used].sum()).astype(np.float32)
    taps, shifts = (((lattice(*r) + r) @ strides).astype(np.int64) for r in (half, reach))
    own = own.reshape(len(own), len(used)).take(np.flatnonzero(used), 1)
    values, band = np.empty((len(own), len(shifts)), np.float32), b.band

    def compare(rows: slice) -> None:
        report("Comparing patches")
        windows = sample(band, targets[rows] / b.voxel, steps[rows] / b.voxel[:, None], window)
        _correlate(own[rows], windows, weights, taps[used], shifts, values[rows])

    count = _CHUNK // len(window)
    in_threads(compare, [slice(start, start + count) for start in range(0, len(own), count)])
    return Correlations(values.reshape(len(own), *2 * reach + 1), steps)


def peaks(values: np.ndarray, pull: float) -> tuple[np.ndarray, np.ndarray]:
    """Each surface's best (K, ndim) shift, to a fraction of a voxel, and its height.

    `pull` times the squared shift is subtracted first, which settles ridges and ties towards no shift.
    """
    shape = np.array(values.shape[1:])
    shifts = lattice(*shape // 2)
    flat = values.reshape(len(values), len(shifts)) - (pull * (shifts**2).sum(1)).astype(np.float32)
    rows, best = np.arange(len(values)), flat.argmax(1)
    found, height = shifts[best], flat[rows, best]
    for axis in range(len(shape)):
        stride = np.prod(shape[axis + 1 :]) * (np.abs(found[:, axis]) < shape[axis] // 2)
        before, after = flat[rows, best - stride], flat[rows, best + stride]
        found[:, axis] += (after - before) / (2 * (2 * height - before - after) + 1e-6)
    return found, height


@kernel
def _sample(image: np.ndarray, frames: np.ndarray, offsets: np.ndarray, outside: float) -> np.ndarray:
    depth, height, width = image.shape
    count = offsets.shape[1]
    values, places = np.full((len(frames), count), outside, np.float32), np.empty((3, count), np.float32)
    pixels, one, row, plane = image.reshape(-1), np.uint64(1), np.uint64(width), np.uint64(height * width)
    for k in range(len(frames)):
        for axis in range(3):
            by_z, by_y, by_x, start = (
                frames[k, axis, 0],
                frames[k, axis, 1],
                frames[k, axis, 2],
                frames[k, axis, 3],
            )
            for p in range(count):
                places[axis, p] = start + by_z * offsets[0, p] + by_y * offsets[1, p] + by_x * offsets[2, p]
        for p in range(count):
            z, y, x = places[0, p], places[1, p], places[2, p]
            if not (-0.5 < z < depth - 0.5 and 0 <= y < height - 1 and 0 <= x < width - 1):
                continue
            z = min(max(z, np.float32(0)), np.float32(depth - 1))  # thin stacks need their outer planes
            k_z, k_y, k_x = np.int32(z), np.int32(y), np.int32(x)
            z, y, x = z - np.float32(k_z), y - np.float32(k_y), x - np.float32(k_x)
            at = np.uint64((k_z * height + k_y) * width + k_x)
            top = pixels[at] + x * (pixels[at + one] - pixels[at])
            value = top + y * (pixels[at + row] + x * (pixels[at + row + one] - pixels[at + row]) - top)
            if z > 0:
                at += plane
                top = pixels[at] + x * (pixels[at + one] - pixels[at])
                top += y * (pixels[at + row] + x * (pixels[at + row + one] - pixels[at + row]) - top)
                value += z * (top - value)
            values[k, p] = value
    return values


@kernel
def _correlate(
    own: np.ndarray,
    windows: np.ndarray,
    weights: np.ndarray,
    taps: np.ndarray,
    shifts: np.ndarray,
    values: np.ndarray,
) -> None:
    """Windows are flat, so that all shifts of one tap are one long, vectorised run."""
    span = shifts[-1] + 1
    products, energies = np.empty(span, np.float32), np.empty(span, np.float32)
    for k in range(len(own)):
        energy = _FAINT
        for slot in range(span):
            products[slot], energies[slot] = 0, _FAINT
        for tap in range(len(taps)):
            weight, other = weights[tap], windows[k, taps[tap] :]
            weighted = weight * own[k, tap]
            energy += weighted * own[k, tap]
            for slot in range(span):
                products[slot] += weighted * other[slot]
                energies[slot] += weight * other[slot] * other[slot]
        for shift in range(len(shifts)):
            values[k, shift] = products[shifts[shift]] / np.sqrt(energy * energies[shifts[shift]])

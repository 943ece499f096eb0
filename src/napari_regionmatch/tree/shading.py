"""Where objects lie on a background, take out its shading and bring out the dim ones. Both work in place."""

import numpy as np

from .intensity import noise_of, sample_of, scattered
from .rows import over_rows

_PROBES = 768  # pixels that the surface is fitted to
_SHARPEST_KNEE = 1 / 40  # of the range: the stretch is linear below its knee
_BUSY = 10  # times the squared typical deviation: a knee that is high where most of the image varies
_EXPLAINED = 0.35  # shading is real if it shrinks the typical deviation to this share


def flatten(volume: np.ndarray, padding: np.ndarray) -> None:
    """Subtract a quadratic surface, if that is what most of the image follows."""
    at = scattered(volume.shape, _PROBES, padding)
    values = volume[at].astype(float)
    z, y, x = (index / size - 0.5 for index, size in zip(at, volume.shape))
    terms = np.array([z**0, z, y, z * z, z * y, y * y, x, x * z, x * y, x * x])
    residuals = np.abs(values - _median(values))
    spread = _median(residuals)
    for _ in range(4):  # least squares, reweighted against the objects
        weighted = terms / (1 + (residuals / (2 * _median(residuals) + 1e-6)) ** 2)
        factors = np.linalg.solve(weighted @ terms.T + 1e-6 * np.eye(len(terms)), weighted @ values)
        residuals = np.abs(values - factors @ terms)
    if _median(residuals) < _EXPLAINED * spread:
        z, y, x = np.ix_(*(np.arange(size, dtype=np.float32) / size - 0.5 for size in volume.shape))
        _, by_z, by_y, by_zz, by_zy, by_yy, by_x, by_xz, by_xy, by_xx = factors.astype(np.float32)
        shading = (by_x + by_xz * z + by_xy * y + by_xx * x) * x
        shading += (by_z + by_zz * z + by_zy * y) * z + (by_y + by_yy * y) * y
        np.subtract(volume, shading, out=volume, where=~padding)


def lift_faint(volume: np.ndarray, padding: np.ndarray) -> float:
    """Stretch values near the background's, so that dim objects rank with bright ones.

    The curve is odd about the median, so inverted contrast gives the same regions.
    It is nearly straight for an image that uses its whole range. Returns its knee.
    """
    values = sample_of(volume, padding)
    middle = _median(values)
    knee = np.float32(
        max(_BUSY * _median(np.abs(values - middle)) ** 2, 2 * noise_of(volume, padding), _SHARPEST_KNEE)
    )
    gain = np.float32(1 / np.arcsinh(1 / knee))
    rows = volume.reshape(-1, volume.shape[-1])

    def stretch(start: int, stop: int) -> None:
        part = rows[start:stop]
        part -= middle
        part /= knee
        np.arcsinh(part, out=part)
        part *= gain

    over_rows(stretch, volume.shape)
    return float(knee)


def unlifted(values: np.ndarray, knees: np.ndarray) -> np.ndarray:
    """(K, channels) values as they were before `lift_faint`, less their median."""
    return knees * np.sinh(values * np.arcsinh(1 / knees))


def _median(values: np.ndarray) -> float:
    """On a small sample this is several times faster than `np.median`."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2

"""Pixel values on a common scale, whatever the camera's offset, gain and bit depth."""

from math import prod

import numpy as np

from .._kernels import kernel
from .rows import over_rows

_SAMPLES = 4096
_SHARES = np.outer([0.5497004779, 0.6710436067, 0.8191725134], np.arange(_SAMPLES)) % 1
_REACH = 3  # how far beyond the usual range a value may lie, in ranges
_QUIET = 0.02  # a channel with less noise than this share of its range has its full weight
_MIXED_PER_SIGMA = 1.118  # the mean of the smaller 80% of |a - b - c + d|, for normal noise
_STRAY = 500  # one value in so many may lie beyond the usual range, at either end
# Lightness, red-green and yellow-blue. As in CIELAB, colour counts for more than its size in RGB.
_OPPONENTS = np.array([[0.3, 0.5, 0.2], [2, -2, 0], [1, 1, -2]], np.float32)


def normalised(image: np.ndarray) -> np.ndarray:
    """Finite float32 channels, FIRST, from an image with its channels last (as `Tree.image`).

    Each channel spans about 0 to 1, and less if it is much noisier than the others. Hot, dead and missing
    pixels take their neighbours' values. RGB and RGBA become lightness, red-green and yellow-blue.
    """
    channels = np.moveaxis(image, -1, 0)
    if len(channels) == 4 and _is_alpha(channels[3]):
        channels = channels[:3]
    planes = np.empty(channels.shape, np.float32)
    for channel, plane in zip(channels, planes):
        _rescale(channel[None] if channel.ndim == 2 else channel, plane.reshape(-1, *plane.shape[-2:]))
    if len(planes) == 1:
        return planes
    noises = np.maximum([noise_of(plane) for plane in planes], _QUIET)
    weights = (
        noises[np.ptp([sample_of(plane) for plane in planes], axis=1) > 0].min(initial=1) / noises
    ).clip(0, 1)
    if len(planes) == 3:
        return np.tensordot((_OPPONENTS * weights).astype(np.float32), planes, 1)
    planes *= weights.reshape(-1, *(1,) * (planes.ndim - 1))
    return planes


def sample_of(plane: np.ndarray, skipped: np.ndarray | None = None) -> np.ndarray:
    """Some thousand values from all over `plane`, sorted."""
    return np.sort(plane[scattered(plane.shape, skipped=skipped)])


def noise_of(plane: np.ndarray, skipped: np.ndarray | None = None) -> float:
    """The standard deviation of the noise, from differences within 2 x 2 pixels that ignore slopes."""
    if min(plane.shape[-2:]) < 2:
        return 0.0
    at = scattered((*plane.shape[:-2], plane.shape[-2] - 1, plane.shape[-1] - 1), skipped=skipped)
    mixed = plane[at] - plane[..., 1:][at] - plane[..., 1:, :][at] + plane[..., 1:, 1:][at]
    # The largest differences are edges. A median would be 0 where noise is less than one grey level.
    return float(np.sort(np.abs(mixed))[: len(mixed) * 4 // 5 + 1].mean()) / _MIXED_PER_SIGMA


def scattered(
    shape: tuple[int, ...], count: int = _SAMPLES, skipped: np.ndarray | None = None
) -> tuple[np.ndarray, ...]:
    """Indices spread evenly over `shape`, in irrational steps that keep time with no pattern.

    Those in the mask `skipped` are left out, unless it has them all.
    """
    if prod(shape) <= count:
        at = np.unravel_index(np.arange(prod(shape)), shape)
    else:
        at = tuple((shares[:count] * size).astype(int) for shares, size in zip(_SHARES[-len(shape) :], shape))
    return at if skipped is None or skipped[at].all() else tuple(index[~skipped[at]] for index in at)


def _is_alpha(channel: np.ndarray) -> bool:
    """Opacity is nearly everywhere full or nil, which a stain is not."""
    sample = sample_of(channel)
    return bool(np.mean(sample == sample[-1]) > 0.1 and np.mean((sample == sample[-1]) | (sample == 0)) > 0.9)


def _rescale(volume: np.ndarray, result: np.ndarray) -> None:
    middle, low, high = _usual_range(volume)
    shifted = np.empty_like(result)
    with np.errstate(over="ignore", invalid="ignore"):
        # Narrow types fit float32. Wide ones lose their offset first, or their detail would be rounded away.
        if volume.itemsize > 2:
            np.divide(volume - np.float64(middle), high - low, out=shifted, casting="same_kind")
            gain, offset = 1.0, (middle - low) / (high - low)
        else:
            shifted[...] = volume
            gain, offset = 1 / (high - low), -low / (high - low)
    numbers = np.array([gain, offset, (middle - low) / (high - low)], np.float32)
    over_rows(_despeckle, result.shape, shifted, *numbers, result)


def _usual_range(volume: np.ndarray) -> tuple[float, float, float]:
    """The median, and the range of all but stray values."""
    z, y, x = scattered(volume.shape)
    left, own, right = (
        volume[z, y, (x + shift).clip(0, volume.shape[2] - 1)].astype(float) for shift in (-1, 0, 1)
    )
    values = np.sort(np.clip(own, np.fmin(left, right), np.fmax(left, right)))  # without hot pixels
    values = values[np.isfinite(values)]
    if not len(values):
        return 0, 0, 1
    stray = len(values) // _STRAY
    middle, low, high = values[[len(values) // 2, stray, -1 - stray]]
    if low == high:  # a few objects on a flat background, or nothing
        others = volume[(volume != middle) & np.isfinite(volume)]
        typical = float(np.median(others.astype(float))) if len(others) else middle
        low, high = min(middle, typical), max(middle, typical)
    return middle, low, high if high > low else low + max(abs(low), 1)


@kernel
def _despeckle(
    start: int,
    stop: int,
    values: np.ndarray,
    gain: np.float32,
    offset: np.float32,
    missing: np.float32,
    result: np.ndarray,
) -> None:
    """Keep each pixel within the range of its eight neighbours, which spares edges and thin lines."""
    _, height, width = values.shape
    lows, highs = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(start, stop):
        z, y = divmod(row, height)
        for x in range(width):
            lows[x], highs[x] = np.inf, -np.inf
        for k in range(9):
            dy, dx = k // 3 - 1, k % 3 - 1
            if k == 4 or not 0 <= y + dy < height:
                continue
            other, low, high = values[z, y + dy, max(dx, 0) :], lows[max(-dx, 0) :], highs[max(-dx, 0) :]
            for x in range(width - abs(dx)):
                low[x] = other[x] if other[x] < low[x] else low[x]  # NaN loses every comparison
                high[x] = other[x] if other[x] > high[x] else high[x]
        own, out = values[z, y], result[z, y]
        for x in range(width):
            value = own[x] if own[x] == own[x] else (lows[x] + highs[x]) * np.float32(0.5)
            value = lows[x] if value < lows[x] else highs[x] if value > highs[x] else value
            value = value * gain + offset if lows[x] <= highs[x] and value == value else missing
            out[x] = min(max(value, np.float32(-_REACH)), np.float32(1 + _REACH))

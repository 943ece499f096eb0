"""Log-polar histograms of edges: a length histogram, then a direction histogram."""

from functools import cache

import numpy as np

LENGTH_BINS = 13  # a factor of sqrt(2) wide, the first ending at sqrt(2) ** -3 and the last open
SUBSTEPS = 8  # values are placed to this fraction of a bin
PLANE_BINS, SPHERE_BINS = 18, 48  # of direction
AZIMUTHS = PLANE_BINS * SUBSTEPS
INPUT_WIDTH, MODEL_WIDTH = 0.4, 0.8  # of the Gaussian windows, in bins


def soft_histogram(places: np.ndarray, count: int, width: float) -> np.ndarray:
    """(..., count) Gaussian windows of peak 1 at `places`, which are in bins and held to their range."""
    return np.exp(-(((np.clip(places, 0, count - 1)[..., None] - np.arange(count)) / width) ** 2) / 2)


def encode(offsets: np.ndarray, unit: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `windows` for the lengths and directions of (ndim, ...) edge vectors."""
    length = np.sqrt(np.einsum("i...,i...->...", offsets, offsets)) + 1e-12
    lengths = np.clip((2 * np.log2(length / unit) + 3.5) * SUBSTEPS + 0.5, 0, (LENGTH_BINS - 1) * SUBSTEPS)
    steps = _azimuths(len(offsets))
    turns = np.arctan2(offsets[-2], offsets[-1]) / (2 * np.pi) + 0.5
    directions = np.minimum((turns * steps).astype(np.int32), steps - 1)
    if len(offsets) == 3:
        tilt = np.arccos(np.clip(offsets[0] / length, -1, 1)) / np.pi
        directions += steps * np.minimum((tilt * steps / 2).astype(np.int32), steps // 2 - 1)
    return lengths.astype(np.int32), directions


@cache
def windows(ndim: int, width: float) -> tuple[np.ndarray, np.ndarray]:
    """The histogram of every code of length, and of every code of direction."""
    lengths = soft_histogram(np.arange((LENGTH_BINS - 1) * SUBSTEPS + 1) / SUBSTEPS, LENGTH_BINS, width)
    steps = _azimuths(ndim)
    azimuth = 2 * np.pi * ((np.arange(steps) + 0.5) / steps - 0.5)
    if ndim == 2:
        codes, spacing = _directions(azimuth, np.pi / 2), 2 * np.pi / PLANE_BINS
        bins = _directions(np.arange(PLANE_BINS) * spacing, np.pi / 2)
    else:
        codes = _directions(azimuth, 2 * np.pi * (np.arange(steps // 2)[:, None] + 0.5) / steps)
        spiral, spacing = np.arange(SPHERE_BINS) + 0.5, np.sqrt(4 * np.pi / SPHERE_BINS)
        bins = _directions(np.pi * (1 + np.sqrt(5)) * spiral, np.arccos(1 - 2 * spiral / SPHERE_BINS))
    angles = np.arccos(np.clip(codes @ bins.T, -1, 1))
    return lengths, np.exp(-((angles / (width * spacing)) ** 2) / 2)


def edge_histograms(offsets: np.ndarray, unit: np.ndarray | float, width: float) -> np.ndarray:
    """(..., bins) for (ndim, ...) edge vectors, with lengths measured in `unit`."""
    tables = windows(len(offsets), width)
    return np.concatenate([table[code] for table, code in zip(tables, encode(offsets, unit))], axis=-1)


def edge_scores(weights: np.ndarray, offsets: np.ndarray, unit: np.ndarray | float) -> np.ndarray:
    """(E, K, K) dot products of (E, bins) weights with the histograms of (ndim, E, K, K) edge vectors.

    They are looked up by code, so the histograms are never formed.
    """
    parts = zip(np.hsplit(weights, [LENGTH_BINS]), windows(len(offsets), INPUT_WIDTH), encode(offsets, unit))
    rows = np.arange(len(weights))[:, None, None]
    lengths, directions = (
        (part @ table.T).astype(np.float32).take(code + len(table) * rows) for part, table, code in parts
    )
    return lengths + directions


def _azimuths(ndim: int) -> int:
    return AZIMUTHS if ndim == 2 else AZIMUTHS // 4


def _directions(azimuth: np.ndarray, tilt: np.ndarray | float) -> np.ndarray:
    axes = np.cos(tilt), np.sin(tilt) * np.sin(azimuth), np.sin(tilt) * np.cos(azimuth)
    return np.stack(np.broadcast_arrays(*axes), axis=-1).reshape(-1, 3)

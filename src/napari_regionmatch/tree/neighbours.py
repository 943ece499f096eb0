"""The one search for nearest neighbours."""

import numpy as np
from scipy.spatial import KDTree

from .._kernels import CORES
from ..progress import report

_CHUNK = 2**16  # places between chances to cancel
_WORTH_THREADS = 1000


def nearest(index: KDTree, places: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances to and indices of the nearest points, along a new last axis: `count`, or all there are."""
    ranks, flat, parts = np.arange(min(count, index.n)) + 1, places.reshape(-1, index.m), []
    for start in range(0, max(len(flat), 1), _CHUNK):
        report("Finding neighbours")
        chunk = flat[start : start + _CHUNK]
        parts.append(index.query(chunk, ranks, workers=CORES if len(chunk) > _WORTH_THREADS else 1))
    distances, indices = (
        np.concatenate(part).reshape(*places.shape[:-1], len(ranks)) for part in zip(*parts)
    )
    return distances, indices

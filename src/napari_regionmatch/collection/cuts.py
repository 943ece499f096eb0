"""Normalised cuts (Shi and Malik, 2000) of a matrix of distances."""

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.stats import rankdata

_MAX_GUESSED = 20  # clusters
_NEIGHBOURS = 7  # as in self-tuning spectral clustering (Zelnik-Manor and Perona, 2004)
_OF_A_CLUSTER = 0.7  # the share of an average cluster that an item is tied to, so that few ties leave it
_NEGLIGIBLE = 0.05  # a distance that tells no two images apart
_FAINT = 1e-9  # a tie between all items, which keeps the graph connected
_MOST_ROUNDS = 20  # of k-means, which starts near its answer


def normalised_cut(distances: np.ndarray, count: int | None = None) -> np.ndarray:
    """Each item's cluster, numbered from 0 in order of first appearance.

    Without `count`, the number of clusters is where the spectrum has its widest gap.
    """
    size = len(distances)
    if size < 3 or count in (1, size):
        return np.arange(size) if count == size else np.zeros(size, np.int64)
    affinity = _affinity(distances, _OF_A_CLUSTER * size / count if count else min(_NEIGHBOURS, size / 3))
    scale = affinity.sum(1) ** -0.5
    wanted = count or min(size // 2, _MAX_GUESSED) + 1
    values, vectors = linalg.eigh(
        affinity * scale * scale[:, None], subset_by_index=(size - wanted, size - 1)
    )
    count = count or int(np.argmax(-np.diff(values[::-1]))) + 1
    return pd.factorize(_discretised(vectors[:, -count:]))[0]


def _affinity(distances: np.ndarray, neighbours: float) -> np.ndarray:
    """Ties to about that many nearest neighbours. An item that is near to all others gains nothing by it."""
    size = len(distances)
    distances = distances + np.diag(np.full(size, np.inf))
    ordered = np.sort(distances, 1)
    usual = ordered[:, : max(size // 4, 1)].mean(1)
    ranks = rankdata(distances - usual / 2, "min", axis=1) - 1
    # Ranks alone would tie a small, distinct group to strangers.
    close = np.maximum(ordered[:, :1], np.median(ordered[:, 0])) + _NEGLIGIBLE
    affinity = np.exp(-2 * ranks / neighbours - (distances / close) ** 2) + _FAINT
    return (affinity + affinity.T) / 2


def _discretised(vectors: np.ndarray) -> np.ndarray:
    """Clusters from eigenvectors without random starts: k-means from the rows that a pivoted QR picks."""
    count = vectors.shape[1]
    seeds = linalg.qr(vectors.T, pivoting=True, mode="r")[1][:count]
    points = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.finfo(float).eps)
    left, _, right = np.linalg.svd(vectors[seeds].T)
    labels = np.abs(vectors @ left @ right).argmax(1)
    labels[seeds] = np.arange(count)
    for _ in range(_MOST_ROUNDS):
        centres = np.array([points[labels == k].mean(0) for k in range(count)])
        moved = (points @ centres.T - (centres**2).sum(1) / 2).argmax(1)
        if len(np.unique(moved)) < count or (moved == labels).all():
            break
        labels = moved
    return labels

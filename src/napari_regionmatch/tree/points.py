"""Sets of points: their checks, and a tree whose objects are centres without pixels."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from .moments import Moments
from .neighbours import nearest
from .tree import Tree

MAX_POINTS = 200_000
_PITCH = 20.0  # grid steps between neighbours, as between the cells of a mask
_SIDE = 10.0  # of the box that stands in for each object


def tree_of_points(points: np.ndarray) -> Tree:
    """Distinct (n, ndim) points with no negative coordinate, as objects of one size with the ids 1 to n."""
    count, ndim = points.shape
    gaps = nearest(KDTree(points), points, 3)[0][:, 1:]
    step = float(np.median(gaps)) / _PITCH if gaps.size else 1.0
    places, (rows, columns) = (
        np.c_[np.ones(count), np.zeros((count, 3 - ndim)), points / step],
        np.triu_indices(4),
    )
    spread = np.diag(np.r_[np.zeros(4 - ndim), np.full(ndim, (_SIDE**2 - 1) / 12)])
    sums = _SIDE**ndim * (places[:, rows] * places[:, columns] + spread[rows, columns])
    return Tree(
        shape=tuple(np.ceil(points.max(0) / step + _PITCH).astype(int).tolist()),
        parents=np.full(count + 1, count, np.int32),
        spacing=(step,) * ndim,
        leaf_moments=Moments(np.r_[sums, sums.sum(0, keepdims=True)], (step,) * ndim),
        labels=np.r_[1 : count + 1, 0],
        objects=np.arange(count, dtype=np.int32)[:, None],
    )


def as_points(points: ArrayLike, name: str, *, gaps: bool = False) -> np.ndarray:
    """Check an (n, 2) or (n, 3) array of coordinates. With `gaps`, rows may be NaN."""
    try:
        array = np.array(points, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of coordinates: {error}") from None
    if array.shape == (0,):
        return array.reshape(0, 2)
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise ValueError(f"{name} must have the shape (n, 2) or (n, 3), not {array.shape}.")
    if len(array) > MAX_POINTS:
        raise ValueError(f"{name} has {len(array):,} points, and the limit is {MAX_POINTS:,}.")
    bad = (np.isinf(array) if gaps else ~np.isfinite(array)).any(1)
    if bad.any():
        raise ValueError(f"Row {bad.argmax()} of {name} is not finite: {array[bad.argmax()].tolist()}.")
    array[np.isnan(array).any(1)] = np.nan
    return array

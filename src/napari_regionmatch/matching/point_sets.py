"""`match_points`: two point sets through the one engine."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..problem import Problem
from ..registration.judge import Refusal
from ..settings import Settings
from ..tree.links import no_links
from ..tree.points import as_points, tree_of_points, typical_gap
from .engine import settle

_FEW = 50  # fewer points cannot tell a deformed copy from luck
_FAR = 10  # times a set's extent from the other's corner, past which they share no frame


def match_points(
    points_a: ArrayLike, points_b: ArrayLike, *, rotate: bool = True, mirror: bool = True
) -> np.ndarray:
    """Find which points of one set are which points of another.

    The sets may be shifted, magnified, turned, mirrored and bent, and both may hold points that the other
    lacks. They are matched as the objects of masks are, by their places alone.
    Time and memory grow about linearly with the number of points.

    Parameters
    ----------
    points_a, points_b : (n, ndim) and (m, ndim) arrays
        2D or 3D coordinates, with the same unit along every axis.
    rotate, mirror : bool
        Whether one set may be turned by more than 45 degrees, or mirrored, against the other.

    Returns
    -------
    (K, 2) int array
        Rows of (index in A, index in B). It is empty if sets of 50 points or more agree no better
        than unrelated ones would.

    Examples
    --------
    >>> a = np.array([[0, 0], [0, 4], [1, 1], [3, 0], [5, 6]])
    >>> match_points(a, 2 * a[::-1, ::-1] + 7).tolist()
    [[0, 4], [1, 3], [2, 2], [3, 1], [4, 0]]
    """
    first, second = as_points(points_a, "points_a"), as_points(points_b, "points_b")
    if not len(first) or not len(second):
        return np.empty((0, 2), np.int64)
    if first.shape[1] != second.shape[1]:
        raise ValueError(f"points_a is {first.shape[1]}D but points_b is {second.shape[1]}D.")
    # Sorted, distinct and smaller set first: neither the order of the rows nor of the sets matters.
    (a, copies_a), (b, copies_b) = (np.unique(p, axis=0, return_inverse=True) for p in (first, second))
    if (len(a), a.tobytes()) <= (len(b), b.tobytes()):
        pairs = _match(a, b, rotate, mirror)
    else:
        pairs = _match(b, a, rotate, mirror)[:, ::-1]
    return _with_copies(pairs, copies_a.ravel(), copies_b.ravel())


def _with_copies(pairs: np.ndarray, copies_a: np.ndarray, copies_b: np.ndarray) -> np.ndarray:
    """Pairs of distinct points to pairs of rows. Points that coincide pair up in their order."""
    orders = [np.argsort(copies, kind="stable") for copies in (copies_a, copies_b)]
    counts = [np.bincount(copies) for copies in (copies_a, copies_b)]
    shared = np.minimum(counts[0][pairs[:, 0]], counts[1][pairs[:, 1]])
    rank = np.arange(shared.sum()) - np.repeat(np.cumsum(shared) - shared, shared)
    rows = [
        order[np.repeat((np.cumsum(count) - count)[side], shared) + rank]
        for order, count, side in zip(orders, counts, pairs.T)
    ]
    return np.stack(rows, axis=1)[np.argsort(rows[0])]


def _match(a: np.ndarray, b: np.ndarray, rotate: bool, mirror: bool) -> np.ndarray:
    corner = np.minimum(a.min(0), b.min(0))
    if any((points - corner).max() > _FAR * np.ptp(points, axis=0).max() for points in (a, b)):
        a, b = (points - points.min(0) for points in (a, b))
        a, b, corner = a / typical_gap(a), b / typical_gap(b), 0
    a, b = ((points - corner) / typical_gap(a) for points in (a, b))
    settings = Settings(mirror=mirror, mergers=False, rotation_invariant=rotate)
    problem = Problem.whole(tree_of_points(a), tree_of_points(b), settings)
    found = settle(replace(problem, related=len(a) < _FEW))
    return no_links() if isinstance(found, Refusal) else found.decision.links

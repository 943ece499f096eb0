"""Sets of points: their checks, and a tree whose objects are centres without pixels."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from .moments import Moments
from .neighbours import nearest
from .tree import Tree

MAX_POINTS = 200_000
_LEAST_SIZE = 5e-7
_SAMPLE = 5000  # points whose neighbours give the typical distance


def tree_of_points(
    points: np.ndarray, spacing: tuple[float, ...] | None = None, sizes: np.ndarray | None = None
) -> Tree:
    """(n, ndim) points as the nodes 0 to n - 1. `sizes` are areas, or volumes, in their coordinates."""
    ndim, spacing = points.shape[1], spacing or (1.0,) * points.shape[1]
    pitch = typical_gap(points * spacing)
    check_precision(points, pitch / max(spacing))
    moments = round_moments(points, spacing, pitch, sizes)
    margin = np.outer([-1, 1], pitch / 2 / np.array(spacing))
    box = np.array([points.min(0), points.max(0)]) + margin if len(points) else np.zeros((2, ndim)) + margin
    return tree_without_pixels(moments, box, known="centres" if sizes is None else "sizes")


def check_precision(points: np.ndarray, size: float) -> None:
    """Second moments lose objects of this `size` to rounding, if they are tiny or very far out."""
    if size < _LEAST_SIZE * np.abs(points).max(initial=1):
        raise ValueError(
            f"The objects are only about {size:.2g} apart, at coordinates up to {np.abs(points).max():.2g}. "
            "Give them in a finer unit, from an origin near the specimen, and without far strays."
        )


def tree_without_pixels(moments: Moments, box: np.ndarray, **fields: Any) -> Tree:
    """Objects with the ids 1 to n, under a root."""
    count, root = len(moments), moments.sums.sum(0, keepdims=True)
    root[0, 0] = root[0, 0] or 1  # with no objects, it still has a centre
    return Tree(
        shape=tuple(max(math.ceil(side), 1) for side in box[1]),
        parents=np.full(count + 1, count, np.int32),
        spacing=moments.spacing,
        leaf_moments=Moments(np.r_[moments.sums, root], moments.spacing),
        labels=np.r_[1 : count + 1, 0],
        objects=np.arange(count, dtype=np.int32)[:, None],
        box=box,
        **fields,
    )


def round_moments(
    points: np.ndarray, spacing: tuple[float, ...], pitch: float, sizes: np.ndarray | None
) -> Moments:
    """Of objects that are equally wide along every axis: half the `pitch`, if they have no `sizes`."""
    ndim, pixel = len(spacing), np.prod(spacing)
    sides = np.full(len(points), pitch / 2) if sizes is None else (sizes * pixel) ** (1 / ndim)
    covariance = sides[:, None, None] ** 2 / 12 * np.diag(np.power(spacing, -2.0))
    return Moments.of_shapes(sides**ndim / pixel, points, covariance, spacing)


def on_equal_terms(a: Tree, b: Tree) -> tuple[Tree, Tree]:
    """Both sides with only what is known of both, since a stand-in would not resemble a measurement.

    Against objects that come as a list, only the finest of nested masks counts.
    """
    known = min(a.known, b.known, key=("centres", "sizes", "shapes").index)
    a, b = (
        replace(tree, objects=tree.objects[:, -1:], node_moments=tree.moments)
        if tree.n_masks > 1 and (other.box is not None or other.overlaps is not None)
        else tree
        for tree, other in ((a, b), (b, a))
    )
    return _reduced(a, known), _reduced(b, known)


def _reduced(tree: Tree, known: Literal["shapes", "sizes", "centres"]) -> Tree:
    if tree.known == known:
        return tree
    centres, sizes = tree.moments.centroid, tree.moments.pixels if known == "sizes" else None
    shapes = round_moments(
        centres / tree.spacing, tree.spacing, typical_gap(centres[tree.mask_index >= 0]), sizes
    )
    sums = tree.moments.sums.copy()
    sums[:, : shapes.sums.shape[1]] = shapes.sums
    return replace(tree, node_moments=Moments(sums, tree.spacing), known=known)


def typical_gap(points: np.ndarray) -> float:
    """The median distance to the two nearest points that lie elsewhere; 1 if there are none."""
    if len(points) < 2:
        return 1.0
    index = KDTree(points, balanced_tree=False, compact_nodes=False)
    gaps = nearest(index, points[:: len(points) // _SAMPLE + 1], 3)[0][:, 1:]
    return float(np.median(gaps[gaps > 0])) if gaps.any() else float(np.ptp(points, axis=0).max() or 1)


def as_points(points: ArrayLike, name: str, *, gaps: bool = False, limit: int = MAX_POINTS) -> np.ndarray:
    """Check an (n, 2) or (n, 3) array of coordinates. With `gaps`, rows may be NaN."""
    try:
        array = np.array(points, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of coordinates: {error}") from None
    if array.shape == (0,):
        return array.reshape(0, 2)
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise ValueError(f"{name} must have the shape (n, 2) or (n, 3), not {array.shape}.")
    if len(array) > limit:
        raise ValueError(f"{name} has {len(array):,} points, and the limit is {limit:,}.")
    bad = (np.isinf(array) if gaps else ~np.isfinite(array)).any(1)
    if bad.any():
        raise ValueError(f"Row {bad.argmax()} of {name} is not finite: {array[bad.argmax()].tolist()}.")
    array[np.isnan(array).any(1)] = np.nan
    return array

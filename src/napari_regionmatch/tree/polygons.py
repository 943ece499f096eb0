"""Polygons as objects: their checks, their exact moments, and the pixels that they cover on a grid."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import shapely
from scipy import sparse

from .._kernels import kernel
from .moments import Moments
from .points import check_precision, tree_without_pixels
from .tree import Tree, ranges


def as_polygons(shapes: Iterable[Any]) -> np.ndarray:
    """Shapely geometries, from such geometries or from (K, 2) arrays of rows and columns."""
    given = list(shapes)
    polygons = np.array([x if isinstance(x, shapely.Geometry) else None for x in given], object)
    rows = np.flatnonzero(shapely.is_missing(polygons))
    if len(rows):
        rings = [_as_ring(given[row], row) for row in rows.tolist()]
        owners = np.repeat(np.arange(len(rows)), list(map(len, rings)))
        polygons[rows] = shapely.polygons(shapely.linearrings(np.concatenate(rings)[:, ::-1], indices=owners))
    corners, owners = shapely.get_coordinates(polygons, return_index=True)
    if not (finite := np.isfinite(corners).all(1)).all():
        raise ValueError(f"Polygon {owners[finite.argmin()] + 1} has a vertex that is not finite.")
    crossed = ~shapely.is_valid(polygons)  # as outlines that were drawn by hand often are
    polygons[crossed] = shapely.make_valid(polygons[crossed], method="structure", keep_collapsed=False)
    kinds = shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON
    if (flat := ~np.isin(shapely.get_type_id(polygons), kinds) | (shapely.area(polygons) == 0)).any():
        raise ValueError(f"Shape {flat.argmax() + 1} is no polygon with an area. Give centres as points.")
    return shapely.force_2d(polygons)


def _as_ring(vertices: Any, row: int) -> np.ndarray:
    ring = np.asarray(vertices, float)
    if ring.ndim != 2 or ring.shape[1] != 2 or len(ring) < 3:
        raise ValueError(f"Polygon {row + 1} must be three or more rows of 2 coordinates, not {ring.shape}.")
    return np.r_[ring, ring[:1]]


def tree_of_polygons(polygons: np.ndarray, spacing: tuple[float, ...]) -> Tree:
    """The polygons as the nodes 0 to n - 1, measured by Green's theorem."""
    starts, stops, owners = edges_of(polygons)
    centres = shapely.get_coordinates(shapely.centroid(polygons))[:, ::-1]
    p, q, areas = starts - centres[owners], stops - centres[owners], shapely.area(polygons)
    check_precision(centres, float(np.median(areas)) ** 0.5 if len(areas) else 1.0)
    cross = p[:, 1] * q[:, 0] - p[:, 0] * q[:, 1]
    covariance = np.empty((len(polygons), 2, 2))
    for i, j in np.ndindex(2, 2):
        terms = (2 * p[:, i] + q[:, i]) * p[:, j] + (p[:, i] + 2 * q[:, i]) * q[:, j]
        covariance[:, i, j] = np.bincount(owners, cross * terms, len(polygons)) / (24 * areas)
    box = np.array([starts.min(0), starts.max(0)]) if len(starts) else np.outer([0.0, 1.0], [1, 1])
    return tree_without_pixels(Moments.of_shapes(areas, centres, covariance, spacing), box, polygons=polygons)


def edges_of(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (E, 2) starts and stops of all edges as (y, x), and their polygons. Holes run backwards."""
    parts, of_parts = shapely.get_parts(shapely.orient_polygons(polygons), return_index=True)
    rings, of_rings = shapely.get_rings(parts, return_index=True)
    corners, of_corners = shapely.get_coordinates(rings, return_index=True)
    within, corners = of_corners[1:] == of_corners[:-1], corners[:, ::-1]
    return corners[:-1][within], corners[1:][within], of_parts[of_rings[of_corners[1:][within]]]


def covered_pixels(
    polygons: np.ndarray, origin: np.ndarray, step: np.ndarray, shape: tuple[int, ...]
) -> sparse.csr_array:
    """(polygons, pixels) ones where the centre `origin + step * pixel` lies in a polygon."""
    starts, stops, owners = edges_of(polygons)
    crossings = _crossings((starts - origin) / step, (stops - origin) / step, owners, *shape)
    crossings.sort()
    size = shape[0] * (shape[1] + 1)
    (holders, first), lengths = np.divmod(crossings[::2], size), crossings[1::2] - crossings[::2]
    pixels = ranges(first - first // (shape[1] + 1), lengths)
    counts = np.bincount(holders, lengths, len(polygons)).astype(np.int64)
    arrays = np.ones(len(pixels), bool), pixels, np.r_[0, np.cumsum(counts)]
    return sparse.csr_array(arrays, (len(polygons), shape[0] * shape[1]))


@kernel
def _crossings(
    starts: np.ndarray, stops: np.ndarray, owners: np.ndarray, height: int, width: int
) -> np.ndarray:
    """Where edges cross rows of pixels, as numbers that sort by polygon, row and column."""
    found = []
    for k in range(len(owners)):
        (y0, x0), (y1, x1) = starts[k], stops[k]
        for row in range(max(int(np.ceil(min(y0, y1))), 0), min(int(np.ceil(max(y0, y1))), height)):
            column = min(max(int(np.ceil(x0 + (row - y0) * (x1 - x0) / (y1 - y0))), 0), width)
            found.append((owners[k] * height + row) * (width + 1) + column)
    return np.array(found, np.int64)

"""The shapes of a Shapes layer as polygons."""

import numpy as np
from napari.layers import Shapes

_ELLIPSE = np.exp(2j * np.pi * np.arange(64) / 64)  # its area then falls short by 0.2%


def polygons_of(layer: Shapes, rows: np.ndarray) -> np.ndarray:
    """Shapely geometries of some shapes, along the layer's last two axes."""
    import shapely

    paths, kinds = layer.data, layer.shape_type
    polygons = np.array([shapely.Polygon(_outline(paths[k], kinds[k], k)[:, ::-1]) for k in rows], object)
    # napari fills by the even-odd rule, which lets one path have holes and separate parts.
    crossed = ~shapely.is_valid(polygons)
    polygons[crossed] = shapely.buffer(shapely.make_valid(polygons[crossed]), 0)
    return polygons


def _outline(path: np.ndarray, kind: str, row: int) -> np.ndarray:
    if kind in ("line", "path"):
        raise ValueError(f"Shape {row + 1} is a {kind}, which has no area. Delete it, or draw a polygon.")
    if np.ptp(path[:, :-2], axis=0).any():
        raise ValueError(f"Shape {row + 1} does not lie in one plane.")
    corners = path[:, -2:].astype(float)
    if kind != "ellipse":
        return corners
    return corners.mean(0) + np.c_[_ELLIPSE.real, _ELLIPSE.imag] @ (corners[[1, 3]] - corners[0]) / 2

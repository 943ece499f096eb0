"""Pointing the viewer's camera."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from ...layers.placement import bounds
from .sources import world_matrix

BORDER = 1.03  # the view's width over that of something that is shown whole
CONTEXT = 7  # how many times wider than a selection the view of it is


def look_at(viewer: ViewerModel, points: np.ndarray, margin: float = BORDER) -> None:
    """Centre on some world points, and zoom until the view is `margin` times as wide as they are."""
    centre = np.array(viewer.dims.point, float)
    centre[-points.shape[1] :] = (points.min(0) + points.max(0)) / 2
    viewer.scene.camera.center = tuple(centre[list(viewer.dims.displayed)])
    viewer.scene.camera.zoom = zoom_for(viewer, points) / margin


def zoom_in_on(viewer: ViewerModel, points: np.ndarray, whole: np.ndarray, margin: float = CONTEXT) -> None:
    """`look_at` some points, but from no farther than shows the `whole` that they are part of."""
    look_at(viewer, points, margin)
    viewer.scene.camera.zoom = max(viewer.scene.camera.zoom, zoom_for(viewer, whole) / BORDER)


def zoom_for(viewer: ViewerModel, points: np.ndarray) -> float:
    """The zoom at which the box around some world points just fits."""
    dims, camera = viewer.dims, viewer.scene.camera
    sizes = np.pad(np.ptp(points, axis=0), (dims.ndim - points.shape[1], 0))[list(dims.displayed)]
    if len(sizes) == 3:
        up = np.array(camera.up_direction)
        # Of the ellipsoid in the box, since specimens seldom reach its corners.
        sizes = np.linalg.norm(np.array([up, np.cross(up, camera.view_direction)]) * sizes, axis=1)
    return float(1 / np.max(sizes / viewer.canvas.viewbox_size(viewer.layers)))


def in_sight(viewer: ViewerModel) -> np.ndarray:
    """(2, ndim) the corners of the part of the world that is in view. In 3D, from whichever side."""
    dims, camera = viewer.dims, viewer.scene.camera
    corners, axes = np.array([dims.point, dims.point], float), list(dims.displayed)
    half = np.array(viewer.canvas.viewbox_size(viewer.layers)) / camera.zoom / 2
    half = half if len(axes) == 2 else np.full(3, half.min())
    corners[:, axes] = camera.center[-len(axes) :] + np.outer([-1, 1], half)
    return corners


def is_in_sight(viewer: ViewerModel, box: np.ndarray) -> bool:
    """Whether some of a (2, ndim) box of the world shows."""
    low, high = in_sight(viewer)[:, -box.shape[1] :]
    return bool((box[0] <= high).all() and (box[1] >= low).all())


def go_to_plane(viewer: ViewerModel, point: np.ndarray) -> None:
    """Move the sliders to a world point."""
    dims = viewer.dims
    for axis in set(dims.not_displayed) & set(range(dims.ndim - len(point), dims.ndim)):
        dims.set_point(axis, point[axis - dims.ndim])


def bring_into_view(viewer: ViewerModel, layer: Layer) -> None:
    """Go to a layer with pixels or points, unless all of it shows already."""
    box = bounds(world_matrix(layer), layer.extent.data)
    low, high = in_sight(viewer)[:, -layer.ndim :]
    go_to_plane(viewer, np.clip((low + high) / 2, *box))
    if np.ptp(box[:, -2:], axis=0).any() and ((box[0] < low) | (box[1] > high))[-2:].any():
        look_at(viewer, box)

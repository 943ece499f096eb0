"""The whole series on the canvas: its stacks and tracks, and rings around the selected object."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Points
from napari.utils.colormaps import CyclicLabelColormap
from psygnal import Signal

from ...collection.series.listing import Place
from ...collection.series.stacks import IMAGES, MASKS, TRACKS, LayerData, SeriesStacks
from ...layers.colours import PALETTE
from ...layers.placement import transformed
from ...registration.objects.cloud import ball_radius
from ..common.camera import go_to_plane, is_in_sight
from ..common.own_layers import OwnLayers
from .quiet_job import QuietJob
from .session import SeriesSession

RINGS = "Series selection"
_RING = 3.2  # its diameter, in radii of the object
_SMALLEST = 8  # screen pixels: the radius up to which an object is enlarged


class MovieView:
    """The layers of a series. While a step hides them, they wait to be brought up to date."""

    painted = Signal()

    def __init__(self, viewer: ViewerModel, session: SeriesSession) -> None:
        self.viewer, self.session, self.own = viewer, session, OwnLayers(viewer)
        self.job = QuietJob(session.refused)
        self.aligned, self.has_own_images, self.on_show = False, False, True
        self._painted: tuple[Any, ...] = (None, None)  # the listing, and whether it was aligned
        session.changed.connect(self.refresh)
        session.selected.connect(self._light)

    @property
    def stacks(self) -> SeriesStacks:
        return SeriesStacks(self.session.listing.series, self.aligned)

    @property
    def image(self) -> int:
        """The image that the slider is at."""
        if (axis := self._time_axis) < 0:
            return 0
        placement = self.stacks.placement
        image = round((self.viewer.dims.point[axis] - placement.translate[0]) / placement.scale[0])
        return int(np.clip(image, 0, len(self.session.series.trees) - 1))

    @image.setter
    def image(self, image: int) -> None:
        if (axis := self._time_axis) >= 0:
            placement = self.stacks.placement
            self.viewer.dims.set_point(axis, placement.translate[0] + image * placement.scale[0])

    def refresh(self) -> None:
        """Bring the layers up to date, in the background."""
        self.job.cancel()
        if self.session.state is None:
            self._painted = None, None
        elif self.on_show and (
            self._painted != (self.session.listing, self.aligned) or MASKS not in self.own
        ):
            self.job.start(self._layers, self._paint)
        self._light()

    def finish(self) -> None:
        """Do that now."""
        if self.job.running:
            self.job.cancel()
            self._paint(self._layers())

    def object_at(self, position: np.ndarray) -> Place | None:
        """The object at a world position, in the image on show."""
        listing, layer = self._painted[0], self.own.get(MASKS)
        identity = layer.get_value(position, world=True) if listing and layer is not None else None
        if isinstance(layer, Points) and identity is not None:
            identity = layer.features["identity"][identity]
        return listing.place(identity, self.image) if identity else None

    def look_at(self, place: Place, *, centre: bool = False) -> None:
        """Go to an object's image and plane, and bring it into view, large enough to be seen."""
        if self._time_axis < 0:
            return
        camera, placement = self.viewer.scene.camera, self.stacks.placement
        world = transformed(placement.matrix, self._point(place))
        go_to_plane(self.viewer, world)
        least_zoom = _SMALLEST / (self._radius(place) * placement.spacing[-1])
        if (
            centre
            or camera.zoom < least_zoom
            or not is_in_sight(self.viewer, np.array([world, world])[:, -2:])
        ):
            camera.center = tuple(world[-self.viewer.dims.ndisplay :])
            camera.zoom = max(camera.zoom, least_zoom)

    @property
    def _time_axis(self) -> int:
        return self.viewer.dims.ndim - self.session.series.trees[0].ndim - 1

    def _layers(self) -> list[LayerData]:
        return self.stacks.layers(with_images=self.aligned or not self.has_own_images)

    def _point(self, place: Place) -> np.ndarray:
        """Where an object lies in the stacks, within one plane."""
        tree = self.session.series.trees[place.image]
        pixel = self.stacks.shown_at(place.image, tree.moments.centroid[[place.node]] / tree.spacing)[0]
        return np.r_[place.image, pixel[:-2].round(), pixel[-2:]]

    def _radius(self, place: Place) -> float:
        """In pixels along the last axis."""
        tree = self.session.series.trees[place.image]
        return float(ball_radius(tree.moments.area[place.node], tree.ndim) / tree.spacing[-1])

    def _paint(self, layers: list[LayerData]) -> None:
        listing, before = self.session.listing, self._painted[0]
        is_new = before is None or before.series.trees is not listing.series.trees
        self._painted = listing, self.aligned
        for role in self.own.keys() & {IMAGES, TRACKS} - {options["name"] for _, options, _ in layers}:
            self.viewer.layers.remove(self.own[role])
        for data, options, kind in layers:
            old = self.own.get(options["name"])
            if kind == "labels" and len(listing.colours) > 1:
                options["colormap"] = CyclicLabelColormap(colors=PALETTE[listing.colours])
            if kind == "points" and len(data):
                options["face_color"] = PALETTE[listing.colours[options["features"]["identity"].astype(int)]]
            layer = self.own.put(
                options["name"], kind, data, visible=is_new or old is None or old.visible, **options
            )
            if kind == "image" and (is_new or old is None):
                layer.reset_contrast_limits()
        self.own[MASKS].editable = False
        self._light()
        if is_new or self.viewer.layers.selection.active in self.own.values():
            self.viewer.layers.selection.active = self.own[MASKS]
        self.painted.emit()

    def _light(self) -> None:
        """Ring the object in hand in every image of its track."""
        if not (self.on_show and self.session.state and MASKS in self.own):
            return
        listing = self.session.listing
        track = listing.track(listing.identity(self.session.in_hand))
        places = list(map(Place, track["image"], track["node"]))
        points = np.reshape(list(map(self._point, places)), (-1, self.own[MASKS].ndim))
        if np.array_equal(points, self.own[RINGS].data if RINGS in self.own else points[:0]):
            return
        selection = set(self.viewer.layers.selection)
        style = {"face_color": "transparent", "border_color": "white", "border_width": 0.1}
        options = self.stacks.placement.keywords() | ({} if RINGS in self.own else style)
        layer = self.own.put(RINGS, "points", points, ndim=points.shape[1], **options)
        layer.size, layer.editable = _RING * np.array(list(map(self._radius, places))), False
        self.viewer.layers.selection = selection

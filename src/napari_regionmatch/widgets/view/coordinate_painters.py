"""The layers that show a side without pixels: its centres, or its polygons."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.layers import Points

from ...layers import drawing
from ...layers.colours import PALETTE
from ...layers.coordinates import Discs, Polygons
from ...layers.heat_maps import HeatMap
from ...layers.listing import Listing
from ...layers.placement import transformed
from ...layers.tracers import AnyTracer
from ...matching.result import Matching
from ..common.own_layers import OwnLayers
from .painter import MAX_OUTLINES, Painter

_REACH = 8  # screen pixels by which a click may miss a centre
_SMALLEST_DOT = 2  # screen pixels
_OPACITY, _OPACITY_ON_IMAGE = 0.75, 0.45
_PLANES = 5  # that are tried through a ball


def painter_of(own: OwnLayers, side: int, tracer: AnyTracer, matching: Matching) -> Painter:
    """The painter for this kind of tree."""
    if tracer.tree.is_slide:
        from .slide_painters import SlidePainter, VolumePainter

        return (SlidePainter if tracer.tree.ndim == 2 else VolumePainter)(own, side, tracer, matching)  # type: ignore[arg-type]
    if not isinstance(tracer, Discs):
        return Painter(own, side, tracer, matching)
    return (PolygonPainter if isinstance(tracer, Polygons) else CentrePainter)(own, side, tracer, matching)


class CoordinatePainter(Painter):
    """Where masks have a lazy image, for their fills or a heat map, coordinates have a dot for each node."""

    tracer: Discs
    thinnest = 0.0

    def __init__(self, own: OwnLayers, side: int, tracer: Discs, matching: Matching) -> None:
        super().__init__(own, side, tracer, matching)
        self._dots: dict[str, np.ndarray] = {}  # the nodes that each Points layer holds

    def in_plane(self, nodes: np.ndarray) -> np.ndarray:
        return self.centres(nodes)

    def planes_through(self, node: int) -> np.ndarray:
        first, last = self.tracer.boxes[node, :, 0]
        return self.matrix[0, 0] * np.linspace(first, last, _PLANES + 2)[1:-1] + self.matrix[0, -1]

    def first_on_ray(self, start: np.ndarray, direction: np.ndarray, nodes: np.ndarray) -> float:
        origin, step = self._ray(start, direction)
        offsets, step = (self.centres(nodes) - origin) * self.tree.spacing, step * self.tree.spacing
        steps = offsets @ step / (step @ step)
        radii = np.minimum(
            self.tracer.radii[nodes, -1] * self.tree.spacing[-1], self.tracer.slab * self.tree.spacing[0] / 2
        )
        return float(
            steps[np.linalg.norm(offsets - steps[:, None] * step, axis=1) <= radii].min(initial=np.inf)
        )

    def holders(self, point: np.ndarray) -> np.ndarray:
        on_screen = self.own.viewer.scene.camera.zoom * np.linalg.norm(self.matrix[:-1, -2])
        return self.tracer.at(point, _REACH / on_screen * self.tree.spacing[-1])

    def place(self, move: np.ndarray) -> None:
        super().place(move)
        for role in self._dots.keys() & self.own.keys():
            layer, sizes = self.own[role], self._sizes(self._dots[role])
            if len(sizes) == len(layer.data) and not np.allclose(layer.size, sizes, atol=0):
                layer.size = sizes

    def _edges(self, nodes: np.ndarray) -> np.ndarray:
        dims = self.own.viewer.dims
        plane = transformed(np.linalg.inv(self.matrix), np.array(dims.point[-self.tree.ndim :]))[:-2]
        return self.tracer.edges(nodes, plane)

    def _add_fills(self) -> None:
        self._add_dots(f"{self.name} fills", self.nodes[:0], opacity=0.5)

    def _fill(self, role: str, numbers: np.ndarray) -> None:
        shown = numbers > 0
        self._show_dots(role, self.nodes[shown], PALETTE[numbers[shown]])

    def _add_heat(self, role: str, heat: HeatMap) -> Any:
        nodes, values = heat.on_nodes(self.side, self.nodes)
        colours = {"face_color": "value", "face_colormap": "viridis", "face_contrast_limits": heat.limits}
        layer = self._add_dots(role, nodes, features={"value": values}, **(colours if len(nodes) else {}))
        return layer.face_colorbar

    def _add_dots(self, role: str, nodes: np.ndarray, **style: Any) -> Points:
        if isinstance(old := self.own.get(role), Points):  # neither would fit its new data
            old.selected_data, old.face_color_mode = set(), "direct"
        self._dots[role], self.roles = nodes, [*self.roles, role]
        options = self.placement.keywords() | {"scale": self.placement.scale * np.r_[self.tracer.slab, 1, 1]}
        options |= {"ndim": self.tree.ndim, "size": self._sizes(nodes) if len(nodes) else 1}
        options |= {"border_width": 0, "opacity": 1}
        options |= {"canvas_size_limits": (_SMALLEST_DOT, 10_000), "blending": "translucent_no_depth"}
        options["antialiasing"] = float(len(self.tree) <= MAX_OUTLINES)  # it blurs a crowd to grey
        layer = self.own.put(role, "points", self.tracer.points(nodes), **options | style)
        layer.editable = False
        return layer

    def _show_dots(self, role: str, nodes: np.ndarray, colours: np.ndarray) -> None:
        """Change only what differs, and redraw once: each redraw takes a microsecond or two for each dot."""
        nodes, rows = self.tracer.parts(nodes)
        layer, points, colours = self.own[role], self.tracer.points(nodes), colours[rows]
        if not np.array_equal(layer.data, points):
            with self.drawing():
                layer.selected_data = set()
                layer.data = points
            self._dots[role] = nodes
            layer.editable = False
            if len(nodes):
                layer.size, layer.border_width = self._sizes(nodes), 0
        if len(nodes) and not np.allclose(layer.face_color, colours):
            layer.face_color = colours

    def _sizes(self, nodes: np.ndarray) -> np.ndarray:
        """napari sizes dots by a layer's scale, but not by its affine."""
        enlarged = np.linalg.norm(self.matrix[:-1, -2]) / abs(self.placement.scale[-1])
        return 2 * self.tracer.radii[nodes, -1] * enlarged / self._conversion[-2, -2]


class PolygonPainter(CoordinatePainter):
    """Polygons are shapes, like the outlines of masks."""

    tracer: Polygons

    def _paths(self, nodes: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        return self.tracer.paths(nodes)

    def _vertices(self, nodes: np.ndarray) -> np.ndarray:
        return self.tracer.vertices[nodes]


class CentrePainter(CoordinatePainter):
    """Centres are the dots of one Points layer, however many they are."""

    def outline(self, listing: Listing, window: np.ndarray, *, changed: bool) -> Iterator[None]:
        if (layer := self.regions) is None or not (changed or self._plane is not None):
            return
        self.shapes, self._plane = self.nodes[self.tracer.parts(self.nodes)[1]], None
        opacity = _OPACITY_ON_IMAGE if self._colormaps else _OPACITY
        colours = PALETTE[self._colours(listing, self.nodes)] * (1, 1, 1, opacity)
        self._show_dots(f"{self.name} regions", self.nodes, colours)
        yield
        layer.features = drawing.shape_features(listing, self.side, self.shapes)

    def _add_regions(self) -> None:
        self._add_dots(f"{self.name} regions", self.nodes)

    def _count(self, nodes: np.ndarray) -> int:
        return 0  # none is outlined

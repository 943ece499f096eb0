"""The layers that show one side of a result."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Layer
from napari.utils.colormaps import Colormap, CyclicLabelColormap

from ...layers import drawing
from ...layers.colours import CLEAR, PALETTE, UNMATCHED
from ...layers.heat_maps import HeatMap
from ...layers.listing import SIDES, Listing
from ...layers.placement import LayerPlacement, bounds, transformed
from ...layers.surfaces import surfaces
from ...layers.tracers import AnyTracer
from ...matching.result import Matching
from ...tree.tree import Tree
from ..common import highlight
from ..common.backdrops import backdrops
from ..common.own_layers import OwnLayers, as_levels
from ..common.sources import unit_conversion

LINES = "links"
MAX_OUTLINES = 3000
_MAX_IN_VIEW = 800
_BATCH = 30_000  # vertices that napari adds in about 50 ms
_PER_SHAPE = 50  # vertices that take as long as one more shape
_EDGE = 1 / 18  # an outline's width, as a share of a usual region's
_FILL, _SOLID, _GHOST = 0.5, 1.0, 0.25  # the fills' opacity: in a plane, in 3D, and there around a selection
_MOST_SOLIDS = 20  # of one selection


class Painter:
    """Draws one tree: its image, its regions as shapes, and the selection.

    napari takes about 0.1 ms to add a shape and 0.03 ms to redraw it. So past `max_outlines`, a lazy
    Labels layer fills all the regions, and only those in view get outlines. The same layer makes the
    regions solid in the 3D view.
    """

    tracer: Any
    thinnest = 0.7  # pixels; the least width of an outline

    def __init__(self, own: OwnLayers, side: int, tracer: AnyTracer, matching: Matching) -> None:
        self.own, self.side, self.tracer, self.tree = own, side, tracer, tracer.tree
        self.placement = LayerPlacement.of_side(matching, side)
        self._styles = matching.metadata.get(f"styles_{'ab'[side]}")
        self.name, self.extent = SIDES[side], self.tree.bounds
        self.title = str(matching.metadata.get(f"name_{'ab'[side]}", ""))
        self.roles: list[str] = []
        self.move = np.eye(self.tree.ndim + 1)
        self.nodes = self.shapes = np.empty(0, int)  # those that pass the filters; each shape's node
        self.busy = False
        self._crowded, self._heat_role = False, ""
        self._plane: int | None = None
        self._numbers = np.empty(0, np.uint8)
        self._fills = np.zeros(self.tree.n_leaves, np.uint8)
        self._opacity = _FILL
        self._solids: list[tuple[int, int]] = []  # the selected nodes that have a surface, and their colours
        self._colormaps: dict[str, Any] = {}

    @property
    def regions(self) -> Layer | None:
        return self.own.get(f"{self.name} regions")

    @property
    def layers(self) -> list[Layer]:
        return [self.own[role] for role in self.roles if role in self.own]

    @property
    def matrix(self) -> np.ndarray:
        """Pixels to the viewer's world, where the layers now lie."""
        return self.move @ self.home

    @property
    def home(self) -> np.ndarray:
        """Pixels to the viewer's world, where the input lies."""
        return self._conversion @ self.placement.matrix

    @property
    def solid(self) -> bool:
        """Whether the viewer shows this side's voxels in 3D."""
        return self.tree.has_pixels and self.tree.ndim == self.own.viewer.dims.ndisplay == 3

    def centres(self, nodes: np.ndarray) -> np.ndarray:
        """(K, ndim) in this side's pixels."""
        return self.tree.moments.centroid[nodes] / self.tree.spacing

    def in_plane(self, nodes: np.ndarray) -> np.ndarray:
        """`centres`, on the nearest plane in which they are drawn."""
        return self.centres(nodes).round()

    def planes_through(self, node: int) -> np.ndarray:
        """The depths in the world at which a node of a volume can be shown."""
        first, last = self.tracer.boxes[node, :, 0]
        return self.matrix[0, 0] * np.arange(first, last + 1) + self.matrix[0, -1]

    def first_on_ray(self, start: np.ndarray, direction: np.ndarray, nodes: np.ndarray) -> float:
        """How many steps in a `direction` from a world point a line first enters `nodes`; or infinity."""
        origin, step = self._ray(start, direction)
        reach, pace = np.linalg.norm(self.tree.shape) / 2, np.linalg.norm(step)
        nearest = (self.extent.mean(0) - origin) @ step / pace**2
        steps = nearest + np.arange(-reach, reach, 0.5) / pace
        voxels = np.floor(origin + steps[:, None] * step + 0.5).astype(int)
        inside = ((voxels >= 0) & (voxels < self.tree.shape)).all(1)
        hit = np.isin(self.tree.leaves[tuple(voxels[inside].T)], self.tree.members[nodes].indices)
        return float(steps[inside][hit].min(initial=np.inf))

    def box(self, nodes: np.ndarray) -> np.ndarray:
        """(2, ndim) the corners of the world around some nodes."""
        boxes, margin = self.tracer.boxes[nodes], self.tracer.margin
        return bounds(self.matrix, np.array([boxes.min((0, 1)) - margin, boxes.max((0, 1)) + margin]))

    def holders(self, point: np.ndarray) -> np.ndarray:
        """The nodes at a point of this side, the smallest first. Around masks, only the objects count."""
        tree, pixel = self.tree, np.floor(point + 0.5).astype(int)
        if not ((pixel >= 0) & (pixel < tree.shape)).all():
            return np.empty(0, int)
        leaf = tree.leaves[tuple(pixel)]
        if tree.n_masks:
            own = tree.objects[leaf][tree.objects[leaf] >= 0][::-1]
            others = own[:0] if tree.overlaps is None else tree.overlaps[:, [leaf]].nonzero()[0]
            return np.r_[own, np.setdiff1d(others, own)]
        starts, stops = tree.spans.T
        return np.flatnonzero((starts <= starts[leaf]) & (starts[leaf] < stops))

    def set_up(
        self, listing: Listing, max_outlines: int, backdrop: np.ndarray | None = None
    ) -> Iterator[None]:
        """Add or reuse the layers, one at a step. A `backdrop` stands in for the tree's image."""
        ndim, pictured = self.tree.ndim, self.tree
        if backdrop is not None:
            pictured, corners = replace(pictured, image=backdrop), np.outer([0, 1], backdrop.shape[:-1]) - 0.5
            self.extent = np.sort(np.r_[self.extent, corners], axis=0)[[0, -1]]
        for suffix, levels, style in self._pictures(pictured):
            role = f"{self.name} image{suffix}"
            layer = self._put(role, "image", *as_levels(levels), style)
            self._colormaps[role] = layer.colormap
            yield
        listed = np.flatnonzero(listing.rows_of[self.side] >= 0)
        self._max_outlines = max_outlines
        if self._count(listed) > max_outlines:
            self._add_fills()
            yield
        areas = self.tracer.boxes[listed if len(listed) else [0], :, -2:]
        self.edge_width = max(self.thinnest, _EDGE * float(np.median(np.ptp(areas, axis=1))))
        with self.drawing():
            self._add_regions()
        yield
        self._put(f"{self.name} selection", "vectors", self._no_edges, {"ndim": ndim}, highlight.STYLE)
        yield

    def place(self, move: np.ndarray) -> None:
        """Move the layers from where the input lies. `move` is in the viewer's units."""
        self.move = move
        affine = np.linalg.solve(self._conversion, move @ self._conversion) @ self.placement.affine
        for layer in self.layers:
            if not np.array_equal(layer.affine.affine_matrix, affine):
                layer.affine = affine

    def show_image(self, *, visible: bool, overlaid: bool) -> None:
        """Overlaid, grey images turn magenta and green, and B lets A show through."""
        for number, (role, colormap) in enumerate(self._colormaps.items()):
            if (layer := self.own.get(role)) is not None:
                over = overlaid and self.side == 1
                tinted = overlaid and len(self._colormaps) == 1 and colormap.name == "gray"
                layer.colormap = ("magenta", "green")[self.side] if tinted else colormap
                layer.blending = "additive" if number or (over and not layer.rgb) else "translucent_no_depth"
                layer.opacity, layer.visible = 0.5 if over and layer.rgb else 1, visible

    def colour(self, listing: Listing, rows: np.ndarray, heat: HeatMap | None = None) -> None:
        """Note which regions are to be shown, and fill them if they are too many to outline."""
        self.nodes = listing.nodes_in(rows, self.side)
        self._show_heat(heat)
        self._crowded = self.solid or self._count(self.nodes) > self._max_outlines
        role = f"{self.name} fills"
        if self._crowded and role not in self.roles:
            self._add_fills()
            self.place(self.move)
        if role in self.roles and role in self.own:
            self._fill(role, self._colours(listing, self.nodes) * self._crowded)

    def outline(self, listing: Listing, window: np.ndarray, *, changed: bool) -> Iterator[None]:
        """Bring the shapes up to date, a batch at a step. `window` is the part of the world in view."""
        wanted, plane = self._in_view(window) if self._crowded else (self.nodes, None)
        if (layer := self.regions) is None:
            return
        kept = np.isin(self.shapes, wanted) & (plane == self._plane)
        with self.drawing():
            if layer.nshapes != len(self.shapes):
                _empty(layer)
                kept[:] = False
            elif not kept.all():
                layer.selected_data = set()
                layer.remove(np.flatnonzero(~kept).tolist())
            self.shapes, self._numbers, self._plane = self.shapes[kept], self._numbers[kept], plane
            numbers = self._colours(listing, self.shapes)
            if (numbers != self._numbers).any():
                self._numbers = numbers
                with layer.block_thumbnail_update(), layer.events.blocker_all():
                    for name, colours in drawing.shape_colours(numbers).items():
                        setattr(layer, name, colours)
                layer.events.set_data()
            if changed:
                layer.features = drawing.shape_features(listing, self.side, self.shapes)
        missing = wanted[~np.isin(wanted, self.shapes)]
        girths = _PER_SHAPE + self._vertices(missing)
        batches = np.cumsum(girths * (self._depths(missing) if plane is None else 1)) // _BATCH
        for batch in np.unique(batches):
            yield
            if self.regions is layer:
                self._add_shapes(layer, listing, missing[batches == batch])

    def forget_shapes(self) -> None:
        """Have `outline` start afresh."""
        self._plane = -1

    def light(self, listing: Listing, nodes: np.ndarray, lines: np.ndarray, zoom: float) -> None:
        """Outline `nodes`, or in 3D make them stand out, and draw `lines` between world points."""
        if (layer := self.own.get(f"{self.name} selection")) is not None:
            edges = self._no_edges if self.solid else np.r_[self._edges(nodes), self.vectors(lines)]
            magnification = zoom * float(np.linalg.norm(self.matrix[:-1, -2]))
            highlight.highlight(layer, edges if len(edges) else self._no_edges, magnification)
        if self.solid or self._opacity != _FILL:
            self._show_solids(listing, nodes)

    def select_shapes(self, nodes: np.ndarray) -> None:
        """Make these nodes' shapes the layer's own selection."""
        if self.regions is not None and len(self.regions.data) == len(self.shapes):
            with self.drawing():
                self.regions.selected_data = set(np.flatnonzero(np.isin(self.shapes, nodes)).tolist())

    def vectors(self, lines: np.ndarray) -> np.ndarray:
        """(K, 2, ndim) pairs of world points as vectors on this side's pixels, each within one plane."""
        vectors = transformed(np.linalg.inv(self.matrix), lines[..., -self.tree.ndim :])
        vectors[:, 1] -= vectors[:, 0]
        vectors[:, 0, :-2], vectors[:, 1, :-2] = vectors[:, 0, :-2].round(), 0
        return vectors

    @contextmanager
    def drawing(self) -> Iterator[None]:
        """Mark changes to the shapes as ours, not the user's."""
        self.busy = True
        try:
            yield
        finally:
            self.busy = False

    @property
    def _conversion(self) -> np.ndarray:
        return unit_conversion(self.own.viewer, self.placement)

    @property
    def _no_edges(self) -> np.ndarray:
        return highlight.no_edges(self.extent[0] + self.tracer.margin)

    def _ray(self, start: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A line of the world, on this side's pixels."""
        origin, further = transformed(
            np.linalg.inv(self.matrix), np.array([start, start + direction])[:, -3:]
        )
        return origin, further - origin

    def _show_solids(self, listing: Listing, nodes: np.ndarray) -> None:
        """Give `nodes` a surface, and let it show through the other regions."""
        role, fills = f"{self.name} solid", self.own.get(f"{self.name} fills")
        opacity = _FILL if not self.solid else _GHOST if len(nodes) else _SOLID
        if fills is not None and opacity != self._opacity:  # else the user's own choice stands
            fills.opacity = self._opacity = opacity
        numbers = np.r_[listing.colours, UNMATCHED][listing.rows_of[self.side][nodes]]
        solids = list(zip(nodes.tolist(), numbers.tolist()))[: _MOST_SOLIDS * self.solid]
        if not self.solid and role in self.own:  # even hidden, it would give the slider steps between planes
            self.roles.remove(role)
            self.own.viewer.layers.remove(self.own[role])
        if solids == self._solids:
            return
        self._solids = solids
        if not solids:
            if role in self.own:
                self.own[role].visible = False
            return
        # napari lights a surface wrongly if its layer is stretched, so the vertices are scaled instead.
        vertices, faces, owners = surfaces(self.tree, nodes[: len(solids)], self.tracer.boxes)
        mesh = vertices * self.placement.scale, faces, numbers[owners].astype(float)
        if role in self.roles and role in self.own:
            self.own[role].data, self.own[role].visible = mesh, True
            return
        style = {"colormap": Colormap(PALETTE, name="matches"), "contrast_limits": (0, len(PALETTE) - 1)}
        style |= {"shading": "smooth", "blending": "opaque", "scale": np.ones(3)}
        selection = set(self.own.viewer.layers.selection)
        self._put(role, "surface", mesh, {}, style)
        self.place(self.move)
        self.own.viewer.layers.selection = selection

    def _pictures(self, pictured: Tree) -> Iterator[tuple[str, list[Any], dict[str, Any]]]:
        """Each image layer's name ending, pyramid and options."""
        for suffix, pixels, style in backdrops(pictured, self._styles):
            yield suffix, drawing.pyramid(pixels, pictured.ndim), style

    def _put(self, role: str, kind: str, data: Any, fixed: dict[str, Any], style: dict[str, Any]) -> Layer:
        self.roles = [*(other for other in self.roles if other != role), role]
        return self.own.put(role, kind, data, **fixed, **self.placement.keywords() | style)

    def _colours(self, listing: Listing, nodes: np.ndarray) -> np.ndarray:
        """Rows of the palette. Over a heat map, regions are only outlined."""
        numbers = listing.colours[listing.rows_of[self.side][nodes]]
        return np.full_like(numbers, CLEAR) if self._heat_role else numbers

    def _show_heat(self, heat: HeatMap | None) -> None:
        if not (heat or self._heat_role):
            return
        role, old = f"{self.name} {heat.name}" if heat else "", self._heat_role
        self.roles, self._heat_role = [other for other in self.roles if other != old], role
        selection = set(self.own.viewer.layers.selection)
        if heat:
            bar = self._add_heat(role, heat)
            self.roles.insert(len(self._colormaps), self.roles.pop())  # just above the images
            bar.visible = self.own[role].name_overlay.visible = self.side == 1  # both have one scale
            self.place(self.move)
        if old != role and old in self.own:
            self.own.viewer.layers.remove(self.own[old])
        self.own.viewer.layers.selection = selection & set(self.own.viewer.layers)

    def _add_heat(self, role: str, heat: HeatMap) -> Any:
        """Add the map's layer, and give its colour bar."""
        values = heat.on_leaves(self.side, self.nodes)
        levels = [drawing.Recoloured(a, values) for a in drawing.pyramid(self.tree.leaves, self.tree.ndim)]
        style = {"colormap": "viridis", "contrast_limits": heat.limits, "blending": "translucent_no_depth"}
        data, fixed = as_levels(levels)
        return self._put(role, "image", data, fixed | {"rgb": False}, style).colorbar

    def _add_regions(self) -> None:
        # Made empty, a Shapes layer compiles kernels for seconds that these shapes never use.
        ndim = self.tree.ndim
        triangle = [(np.pad(np.eye(3, 2), ((0, 0), (ndim - 2, 0))), "polygon")]
        _empty(self._put(f"{self.name} regions", "shapes", triangle, {"ndim": ndim}, {"opacity": 1}))

    def _fill(self, role: str, numbers: np.ndarray) -> None:
        self._fills[:] = drawing.leaf_colours(self.tree, self.nodes, numbers)
        if (layer := self.own[role]).multiscale and self.tree.ndim == 2:
            self._fills.take(drawing.pyramid(self.tree.leaves, 2)[-1], out=layer.data[-1], mode="clip")
        layer.refresh(extent=False)

    def _add_fills(self) -> None:
        sparser = drawing.pyramid(self.tree.leaves, self.tree.ndim)
        levels: list[Any] = [drawing.Recoloured(leaves, self._fills) for leaves in sparser]
        if len(levels) > 1 and self.tree.ndim == 2:  # napari reads the last once, so `_fill` writes into it
            levels[-1] = np.asarray(levels[-1])
        colours = CyclicLabelColormap(colors=PALETTE)  # a direct one takes seconds to compile
        style = {"colormap": colours, "opacity": _FILL, "blending": "translucent_no_depth"}
        self._put(f"{self.name} fills", "labels", *as_levels(levels), style).editable = False

    def _add_shapes(self, layer: Layer, listing: Listing, nodes: np.ndarray) -> None:
        nodes, paths = self._paths(nodes)
        if not paths:
            return
        numbers = self._colours(listing, nodes)
        self.shapes, self._numbers = np.r_[self.shapes, nodes], np.r_[self._numbers, numbers]
        with self.drawing():
            colours = drawing.shape_colours(numbers)
            layer.add(paths, shape_type="polygon", edge_width=self.edge_width, **colours)
            layer.features = drawing.shape_features(listing, self.side, self.shapes)

    def _paths(self, nodes: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The node and the path of each shape."""
        outlines = self.tracer.outlines(nodes, self._plane)
        return nodes[outlines.owners], drawing.polygons(outlines, self.tree.ndim)

    def _edges(self, nodes: np.ndarray) -> np.ndarray:
        return drawing.edges(self.tracer.outlines(nodes), self.tree.ndim)

    def _vertices(self, nodes: np.ndarray) -> np.ndarray:
        """About how many each node has in a plane."""
        return 2 * np.ptp(self.tracer.boxes[nodes, :, -2:], axis=1).sum(1)

    def _in_view(self, window: np.ndarray) -> tuple[np.ndarray, int | None]:
        """The nodes in the window, or none if they are too many, and its plane."""
        if self.solid:
            return self.nodes[:0], None
        low, high = bounds(np.linalg.inv(self.matrix), window)
        plane = None
        if self.tree.ndim == 3:
            low[0] = high[0] = plane = round((low[0] + high[0]) / 2)
        within = np.ones(len(self.tree), bool)
        for (first, last), start, stop in zip(self.tracer.boxes.T, low, high):
            within &= (first <= stop) & (last >= start)
        seen = self.nodes[within[self.nodes]]
        return seen[: 0 if len(seen) > min(_MAX_IN_VIEW, self._max_outlines) else None], plane

    def _depths(self, nodes: np.ndarray) -> np.ndarray:
        """How many planes each node spans."""
        return (np.ptp(self.tracer.boxes[nodes, :, :-2], axis=1) + 1).prod(1)

    def _count(self, nodes: np.ndarray) -> int:
        return int(self._depths(nodes).sum())


def _empty(shapes: Layer) -> None:
    shapes.selected_data = set()
    shapes.remove(list(range(shapes.nshapes)))

"""A user's layer, carried from one side to the other as a new layer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Points, Shapes

from ...layers.listing import SIDES
from ...layers.placement import LayerPlacement, translation
from ...matching.result import Matching
from ...registration.mapping import Mapping
from ...registration.transforms import Affine
from ..common.backdrops import backdrops
from ..common.sources import AXIS_NAMES, CHANNELS, DEPTH, unit_ratio, world_matrix

LayerData = tuple[Any, dict[str, Any], str]

_LOOKS: dict[Any, tuple[str, ...]] = {
    Image: ("rgb", "colormap", "contrast_limits", "gamma"),
    Labels: ("colormap",),
    Points: ("border_width_is_relative",),
    Shapes: (),
}
_LOOKS_OF_EACH: dict[Any, tuple[str, ...]] = {
    Points: ("size", "symbol", "face_color", "border_color", "border_width", "shown"),
    Shapes: ("edge_width", "face_color", "edge_color", "z_index"),
}
CARRIED = tuple(_LOOKS)
_SEGMENTS = 100  # straight pieces across the field, in which an edge follows the bending
_ELLIPSE = np.linspace(0, 2 * np.pi, 64, endpoint=False)


def b_on_a(matching: Matching) -> list[LayerData]:
    """Every channel of B's image on A's pixels, or its masks if it has no image."""
    b, back = matching.tree_b, matching.required_mapping().inverse
    options = LayerPlacement.of_side(matching, 0).keywords()
    if b.image is None:
        masks = [(f" {k + 1}" * (b.n_masks > 1), b.label_image(k)) for k in range(b.n_masks)]
        return [(back.warp(mask), {**options, "name": f"B on A{k}"}, "labels") for k, mask in masks]
    layers: list[LayerData] = []
    for k, (ending, pixels, style) in enumerate(backdrops(b, matching.metadata.get("styles_b"), most=None)):
        style |= {"name": f"B on A{ending}", "blending": "additive" if k else "translucent_no_depth"}
        layers.append((back.warp(pixels, order=int(pixels.dtype != bool)), options | style, "image"))
    return layers


def carrier(layer: Layer, matching: Matching, side: int) -> Callable[[], list[LayerData]]:
    """The work of carrying a layer that lies on `side` to the other. It is safe in a thread."""
    route, kind = _Route.of(layer, matching, side), next(kind for kind in CARRIED if isinstance(layer, kind))
    options = {name: getattr(layer, name) for name in ("opacity", "blending", *_LOOKS[kind])}
    options |= route.target.keywords() | {"name": f"{layer.name} on {SIDES[1 - side]}"}
    if kind in (Points, Shapes):
        return _carrier_of_coordinates(layer, kind, route, options)
    if not (matching.tree_a, matching.tree_b)[1 - side].has_pixels:
        raise ValueError(f"{SIDES[1 - side]} has no pixels to carry '{layer.name}' onto.")
    if kind is Labels and len(layer.features):
        options["features"] = layer.features.copy()
    # Of a pyramid, the level that is nearest in size to the pixels that were matched.
    factors = np.array(layer.downsample_factors)[:, route.axes]
    level = int(np.abs(np.log(factors * np.linalg.norm(route.to_pixels.linear, axis=0))).sum(1).argmin())
    data = layer.data[level] if layer.multiscale else layer.data
    order = int(kind is Image and data.dtype != bool)
    return lambda: [(route.pixels(data, factors[level], order), options, kind.__name__.lower())]


def _carrier_of_coordinates(
    layer: Any, kind: type[Layer], route: "_Route", options: dict[str, Any]
) -> Callable[[], list[LayerData]]:
    paths = [np.array(path, float, ndmin=2) for path in layer.data]
    rows = np.flatnonzero([route.in_frame(path[0]) for path in paths])
    if not len(rows):
        raise ValueError(f"'{layer.name}' has nothing to carry{' in the matched frame' * bool(route.frame)}.")
    options |= {name: np.asarray(getattr(layer, name))[rows] for name in _LOOKS_OF_EACH[kind]}
    options["features"] = layer.features.iloc[rows].reset_index(drop=True)
    if any(strings := np.broadcast_to(layer.text.values, len(paths))[rows].tolist()):
        options["text"] = {"string": strings, "size": layer.text.size, "visible": layer.text.visible}
    if kind is Points:
        options["size"] = options["size"] * route.growth
        return lambda: [(route.points(np.concatenate(paths)[rows]), options, "points")]
    types = np.array(layer.shape_type)[rows]
    options |= {
        "edge_width": (options["edge_width"] * route.growth).tolist(),
        "z_index": options["z_index"].tolist(),
        "shape_type": ["path" if name in ("line", "path") else "polygon" for name in types],
    }
    return lambda: [([route.shape(paths[k], name) for k, name in zip(rows, types)], options, "shapes")]


@dataclass(frozen=True, eq=False)
class _Route:
    """From the data of a layer to the pixels of the side that it lies on, and on to the other side.

    Attributes
    ----------
    axes, others : lists of int
        The layer's spatial axes; and those, such as channels, that are kept and come first in the new layer.
    frame : dict
        Where the side is one frame of a stack: the index along those axes. Only that frame is carried.
    """

    axes: list[int]
    others: list[int]
    frame: dict[int, int]
    to_pixels: Affine
    mapping: Mapping
    target: LayerPlacement

    @classmethod
    def of(cls, layer: Layer, matching: Matching, side: int) -> "_Route":
        mapping = matching.required_mapping().inverse if side else matching.required_mapping()
        source, ndim = LayerPlacement.of_side(matching, side), len(mapping.shape_a)
        if layer.ndim < ndim:
            raise ValueError(f"'{layer.name}' is {layer.ndim}D, but {SIDES[side]} is {ndim}D.")
        roles = [AXIS_NAMES.get(label.lower()) for label in layer.axis_labels[:-2]]
        depth = roles.index(DEPTH) if DEPTH in roles else layer.ndim - 3
        axes = [depth, layer.ndim - 2, layer.ndim - 1][-ndim:]
        rest = [axis for axis in range(layer.ndim) if axis not in axes]
        chosen = (matching.metadata.get(f"{name}_{'ab'[side]}") for name in ("time", "plane"))
        frame = dict(zip((k for k in rest if roles[k] != CHANNELS), (k for k in chosen if k is not None)))
        others, units = [axis for axis in rest if axis not in frame], list(map(str, layer.units))
        target = LayerPlacement.of_side(matching, 1 - side)
        for k in reversed(others):
            target = target.stacked(layer.scale[k], layer.translate[k], units[k], layer.axis_labels[k])
        ratios = [unit_ratio(units[k], unit) for k, unit in zip(axes, source.units or ("pixel",) * ndim)]
        to_world = np.diag([*ratios, 1]) @ world_matrix(layer)[np.ix_([*axes, -1], [*axes, -1])]
        return cls(axes, others, frame, Affine(np.linalg.solve(source.matrix, to_world)), mapping, target)

    @property
    def growth(self) -> float:
        """How many pixels of the other side one unit of the layer's data becomes, within a plane."""
        linear = self.mapping.affine[:-1, :-1] @ self.to_pixels.linear
        return float(np.linalg.norm(linear[:, -2:], axis=0).mean())

    def in_frame(self, point: np.ndarray) -> bool:
        return all(round(point[axis]) == index for axis, index in self.frame.items())

    def points(self, data: np.ndarray) -> np.ndarray:
        return np.c_[data[:, self.others], self.mapping(self.to_pixels(data[:, self.axes]))]

    def shape(self, vertices: np.ndarray, kind: str) -> np.ndarray:
        """The outline in short pieces, so that it bends. In a volume it stays flat, or napari hides it."""
        if kind == "ellipse":
            half_axes = (vertices[1:3] - vertices[:2]) / 2
            vertices = vertices.mean(0) + np.c_[np.cos(_ELLIPSE), np.sin(_ELLIPSE)] @ half_axes
        closed = kind not in ("line", "path")
        path = np.r_[vertices, vertices[: int(closed)]]
        lengths = np.linalg.norm(np.diff(self.to_pixels(path[:, self.axes]), axis=0), axis=1)
        counts = np.minimum(lengths / max(self.mapping.shape_a), 1) * _SEGMENTS
        pieces = [np.linspace(*ends, int(n) + 1, endpoint=False) for ends, n in zip(pairwise(path), counts)]
        outline = self.points(np.concatenate([*pieces, path[-1:][: int(not closed)]]))
        if not np.ptp(vertices[:, :-2], axis=0).any():
            outline[:, :-2] = outline[:, :-2].mean(0).round()
        return outline

    def pixels(self, data: Any, factors: np.ndarray, order: int) -> np.ndarray:
        """An array that is `factors` times coarser than the layer's data, on the other side's pixels."""
        array = np.asarray(data[tuple(self.frame.get(k, slice(None)) for k in range(len(data.shape)))])
        left = sorted(self.axes + self.others)
        array = np.moveaxis(array, [left.index(k) for k in self.axes + self.others], range(len(left)))
        to_side = self.to_pixels @ Affine(translation((factors - 1) / 2) @ np.diag([*factors, 1]))
        if len(self.axes) < len(self.mapping.shape_b) and not np.allclose(to_side.matrix, np.eye(3)):
            raise ValueError(
                "To go into a stack, a layer must have the pixels of the plane that was matched."
            )
        back, to_array = self.mapping.backward, to_side.inverse
        back = back._replace(affine=to_array.matrix @ back.affine, offsets=back.offsets @ to_array.linear.T)
        mapping = replace(self.mapping, backward=back, shape_a=array.shape[: len(self.axes)])
        kept = np.arange(len(self.others))
        return np.moveaxis(mapping.warp(array, order=order), kept + len(mapping.shape_b), kept)

"""A Points layer, a Shapes layer or a stack of footprints as the input of one tree."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from napari.layers import Layer, Points, Shapes

from ...layers.placement import LayerPlacement, transformed
from ...progress import report
from ...settings import Settings
from ...tree.build import build_tree
from ...tree.columns import axis_columns, centres_in, id_columns, ids_and_measurements
from ...tree.tree import Tree
from .list_layers import ID, STANDS_FOR
from .shapes import polygons_of
from .sources import DEPTH, LayerSource, Role, layer_placement, unit_ratio

_ROW = "row number"


class Columns(NamedTuple):
    """Which features hold the ids and the sizes. None guesses by name, and "" uses none."""

    ids: str | None = None
    sizes: str | None = None


@dataclass(frozen=True, eq=False)
class ListSource(LayerSource):
    """`objects` has the keywords of `build_tree`. Beside coordinates, the `image` is only to look at."""

    objects: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_layer(
        cls,
        layer: Layer,
        roles: Sequence[Role] = (),
        columns: Columns | None = None,
        *,
        may_be_empty: bool = False,
    ) -> "ListSource":
        """`roles` are those of the axes before the last two. Footprints need none."""
        if isinstance(layer, Points | Shapes):
            objects = _coordinates(layer, roles, columns or Columns())
            if not (may_be_empty or len(objects["ids"])):
                raise ValueError(f"'{layer.name}' has no objects{' in this frame' * bool(len(layer.data))}.")
        elif STANDS_FOR in layer.metadata:
            objects, roles = layer.metadata[STANDS_FOR], [DEPTH] * (layer.ndim - 2)
        else:
            stack = layer.data[0] if layer.multiscale else layer.data
            objects, roles = {"footprints": stack, "shape": stack.shape[1:]}, [0, *[DEPTH] * (layer.ndim - 3)]
        frames = [] if "footprints" in objects else [str(role) for role in roles if role != DEPTH]
        name = layer.name + f" (frame {', '.join(frames)})" * bool(frames)
        placement = layer_placement(layer, roles, 0)
        return cls(name, [layer], None, [], placement, [], {"channels": []}, objects=objects)

    @property
    def n_masks(self) -> int:
        return 1

    @property
    def is_coordinates(self) -> bool:
        return "footprints" not in self.objects

    @property
    def backdrop(self) -> np.ndarray | None:
        return np.asarray(self.image) if self.is_coordinates and self.image is not None else None

    def on_image(self, image: LayerSource) -> "ListSource":
        """On the pixels of an image of the same side."""
        names = f"'{self.name}' and its image '{image.name}'"
        if len(image.placement.scale) != len(self.placement.scale):
            raise ValueError(f"Of {names}, one is 2D and the other 3D. Choose one frame of the stack.")
        if not self.is_coordinates and tuple(self.objects["shape"]) != image.image.shape[:-1]:
            raise ValueError(f"{names} must have one shape: {self.objects['shape']} is not the image's.")
        placed = self.on_grid(image.placement) if self.is_coordinates else self
        shown = {name: getattr(image, name) for name in ("image", "placement", "styles", "about")}
        return replace(placed, layers=[*self.layers, *image.layers], **shown)

    def on_grid(self, placement: LayerPlacement) -> "ListSource":
        """The same places of the viewer's world, in the coordinates of another layer."""
        ratios = map(unit_ratio, self.placement.units or (), placement.units or ())
        change = np.linalg.solve(placement.matrix, np.diag([*ratios, 1]) @ self.placement.matrix)
        objects = dict(self.objects)
        if "shapes" in objects:
            from shapely import transform

            objects["shapes"] = transform(
                objects["shapes"], lambda xy: transformed(change, xy[:, ::-1])[:, ::-1]
            )
        else:
            objects["points"] = transformed(change, objects["points"])
            if objects["sizes"] is not None:
                objects["sizes"] = objects["sizes"] * abs(np.linalg.det(change))
        return replace(self, objects=objects, placement=placement)

    def tree(self, settings: Settings, unit: str) -> Tree:
        report(f"Reading {self.name}")
        inputs: dict[str, Any] = self.objects | {
            "spacing": tuple(self.placement.spacing * self._ratios(unit))
        }
        if not self.is_coordinates and self.image is not None:
            inputs |= {"image": self.image, "channel_axis": -1}
        try:
            return build_tree(**inputs)
        except ValueError as error:
            raise ValueError(f"In '{self.name}': {error}") from error


def in_one_frame(sources: list[LayerSource]) -> list[LayerSource]:
    """So that sides which lie on each other in the viewer do so for the matcher, if one is coordinates."""
    a, b = sources
    if len(a.placement.scale) == len(b.placement.scale):
        if isinstance(b, ListSource) and b.is_coordinates and b.image is None:
            return [a, b.on_grid(a.placement)]
        if isinstance(a, ListSource) and a.is_coordinates and a.image is None:
            return [a.on_grid(b.placement), b]
    return sources


def first_vertices(layer: Points | Shapes) -> np.ndarray:
    """(N, ndim) a place on each of a layer's objects."""
    return (
        layer.data if isinstance(layer, Points) else np.reshape([x[0] for x in layer.data], (-1, layer.ndim))
    )


def _coordinates(layer: Points | Shapes, roles: Sequence[Role], columns: Columns) -> dict[str, Any]:
    places, depth = first_vertices(layer), [axis for axis, role in enumerate(roles) if role == DEPTH]
    if len(depth) > isinstance(layer, Points):
        raise ValueError(f"Only one axis of points can be depth, and none of shapes: see '{layer.name}'.")
    chosen = np.ones(len(places), bool)
    for axis, role in enumerate(roles):
        chosen &= role == DEPTH or np.rint(places[:, axis]) == role
    rows = np.flatnonzero(chosen)
    table = layer.features.reindex(rows).rename(columns=str).set_axis(rows + 1)
    table = table.drop(columns=axis_columns(table))
    if not (ids := _id_column(table) if columns.ids is None else columns.ids):
        table, ids = table.assign(**{_ROW: rows + 1}), _ROW
    try:
        if isinstance(layer, Shapes) or STANDS_FOR in layer.metadata:
            return ids_and_measurements(table, ids) | {"shapes": _polygons(layer, rows)}
        return _centres(layer, table, places[rows][:, [*depth, -2, -1]], ids, columns.sizes)
    except ValueError as error:
        raise ValueError(f"In '{layer.name}': {error}") from error


def _id_column(table: pd.DataFrame) -> str:
    """The likeliest by its name, unless it mostly repeats itself, as a class does."""
    names = sorted(id_columns(table), key=lambda name: name != ID)
    return next((name for name in names if 2 * table[name].nunique() > len(table)), "")


def _centres(layer: Points, table: pd.DataFrame, points: np.ndarray, ids: str, sizes: str | None) -> Any:
    # A column such as "Area µm^2" counts only if the coordinates are in that unit too.
    unit = "µm" if str(layer.units[-1]) == "micrometer" and layer.scale[-1] == 1 else "px"
    axes = [f"{axis} {unit}" for axis in "xyz"[: points.shape[1]]]
    found = centres_in(table.assign(**dict(zip(axes, points.T[::-1]))), ids, axes) | {"points": points}
    if sizes is not None:
        found["sizes"] = table[sizes].to_numpy(float) if sizes else None
    return found


def _polygons(layer: Points | Shapes, rows: np.ndarray) -> np.ndarray:
    if isinstance(layer, Points):
        listed = layer.metadata[STANDS_FOR]
        if not np.array_equal(layer.data, listed["points"]):
            raise ValueError("its dots only stand for polygons, and have been edited. Open the file again.")
        return listed["shapes"][rows]
    return polygons_of(layer, rows)

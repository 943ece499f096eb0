"""A user's layers as the input of one tree: which pixels, in which channels, lying where."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from typing import Any

import dask.array as da
import numpy as np
import pint
from napari.layers import Layer, Shapes

from ...layers.placement import LayerPlacement, transformed, translation
from ...problem import as_tree
from ...progress import report
from ...settings import Settings
from ...tree.tree import Tree
from .shapes import polygons_of

DEPTH, CHANNELS, FRAME = "depth", "channels", "frame"
AXIS_NAMES = {"t": FRAME, "time": FRAME, "frame": FRAME, "z": DEPTH, "depth": DEPTH}
AXIS_NAMES |= {"c": CHANNELS, "ch": CHANNELS, "channel": CHANNELS, "channels": CHANNELS}
CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow")

Role = str | int
"""What an axis before the last two holds: DEPTH, CHANNELS, or frames, of which the number picks one."""


@dataclass(frozen=True, eq=False)
class LayerSource:
    """Lazy pixels, and all else about the layers that a thread needs. Nothing is read until `tree`."""

    name: str
    layers: list[Layer]
    image: Any
    masks: list[Any]
    placement: LayerPlacement
    styles: list[dict[str, Any]]
    about: dict[str, Any]  # as `FileSource.about` gives for files
    evidence: dict[str, Any] = field(default_factory=dict)  # the maps and rival masks for `build_tree`

    @classmethod
    def of(
        cls, images: Sequence[Layer], masks: Sequence[Layer], roles: Sequence[Role], level: int
    ) -> "LayerSource":
        """`roles` and `level` are those of the `leading` layer; the others follow it."""
        main = leading(images, masks)
        shape = tuple(main.level_shapes[level])
        parts = [_pixels(layer, roles, shape, main) for layer in (*images, *masks)]
        channels = parts[: len(images)]
        if len({part.shape[:-1] for part in parts}) > 1:
            sizes = ", ".join(f"'{x.name}' is {p.shape[:-1]}" for x, p in zip((*images, *masks), parts))
            raise ValueError(f"The layers of one side must have one shape, but {sizes}.")
        if any(part.shape[-1] > 1 for part in parts[len(images) :]):
            raise ValueError("Masks cannot have channels: choose one frame of that axis.")
        frames = [str(role) for role in roles if isinstance(role, int)]
        notes = [f"frame {', '.join(frames)}"] * bool(frames) + [f"level {level}"] * main.multiscale
        return cls(
            (masks or images)[-1].name + (f" ({', '.join(notes)})" if notes else ""),
            [*images, *masks],
            _joined(channels) if images else None,
            [part[..., 0] for part in parts[len(images) :]],
            layer_placement(main, roles, level),
            [style for layer, part in zip(images, channels) for style in _styles(layer, part.shape[-1])],
            {
                "channels": _channel_names(images, channels),
                "shrink": main.downsample_factors[level][-2:].tolist(),
                **_place_in_stack(main, roles, len(images)),
            },
        )

    def guided(self, evidence: dict[str, list[Layer]], roles: Sequence[Role], level: int) -> "LayerSource":
        """With the layers that are chosen for each of `build_tree`'s maps, and as its `alternatives`."""
        main, found = self.layers[0], dict[str, Any]()
        for name, layers in evidence.items():
            parts = [_pixels(layer, roles, tuple(main.level_shapes[level]), main) for layer in layers]
            if any(part.shape[-1] > 1 for part in parts):
                raise ValueError(f"The layer for {name} has several channels: split it, and choose one.")
            if parts:
                found[name] = [part[..., 0] for part in parts] if name == "alternatives" else parts[0][..., 0]
        return replace(self, layers=[*self.layers, *chain(*evidence.values())], evidence=found)

    @property
    def unit(self) -> str:
        assert self.placement.units
        return self.placement.units[-1]

    @property
    def n_masks(self) -> int:
        return len(self.masks)

    @property
    def backdrop(self) -> np.ndarray | None:
        """Pixels to show under the objects, which are no part of their tree."""
        return None

    def tree(self, settings: Settings, unit: str) -> Tree:
        """The tree, with its spacing in `unit` if ours converts to that."""
        report(f"Reading {self.name}")
        return as_tree(
            self.image,
            settings,
            labels=self.masks or None,
            spacing=tuple(self.placement.spacing * self._ratios(unit)),
            channel_axis=None if self.image is None else -1,
            **self.evidence,
        )

    def metadata(self, side: str, unit: str) -> dict[str, Any]:
        """What a saved result needs to look the same when it is opened."""
        unit = unit if _unit(unit).is_compatible_with(self.unit) else self.unit
        symbol = "px" if unit == "pixel" else f"{_unit(unit):~}".replace("μ", "µ")
        about = {
            "name": self.name,
            "unit": symbol,
            "placement": self.placement.to_json(),
            "styles": self.styles,
            "origin": (self.placement.translate * self._ratios(unit)).tolist(),
            **self.about,
        }
        return {f"{key}_{side}": value for key, value in about.items()}

    def region_of_interest(self, shapes: Layer) -> Shapes:
        """A copy of the user's shapes on this side's pixels, for `inside`."""
        units = zip(shapes.units[-2:], (self.placement.units or ())[-2:])
        ratios = [unit_ratio(str(theirs), ours) for theirs, ours in units]
        to_pixels = np.linalg.inv(self.placement.matrix[-3:, -3:]) @ np.diag([*ratios, 1])
        paths = [
            transformed(to_pixels @ world_matrix(shapes)[-3:, -3:], path[:, -2:]) for path in shapes.data
        ]
        if not paths:
            raise ValueError(f"The region of interest '{shapes.name}' has no shapes: draw one.")
        return Shapes(paths, shape_type=shapes.shape_type, name=shapes.name)

    def _ratios(self, unit: str) -> list[float]:
        return [unit_ratio(own, unit) for own in self.placement.units or ()]


def inside(shapes: Shapes, tree: Tree) -> np.ndarray:
    """The pixels of a tree that the shapes cover, in every plane. Without pixels, its nodes."""
    covered = shapes.to_labels(tree.shape[-2:]) > 0 if tree.has_pixels else _centres_inside(shapes, tree)
    if not covered.any():
        raise ValueError(
            f"The region of interest '{shapes.name}' misses its image. Draw it with the view set to In place."
        )
    return np.broadcast_to(covered, tree.shape) if tree.has_pixels else covered


def _centres_inside(shapes: Shapes, tree: Tree) -> np.ndarray:
    import shapely

    y, x = (tree.moments.centroid / tree.spacing)[:, -2:].T
    return shapely.intersects_xy(shapely.union_all(polygons_of(shapes, np.arange(shapes.nshapes))), x, y)


def leading(images: Sequence[Layer], masks: Sequence[Layer]) -> Layer:
    """The layer whose axes the user is asked about: the one with the most."""
    return max([*images, *masks], key=lambda layer: layer.ndim)


def could_be_movie(layer: Layer) -> bool:
    """Whether a stack has an axis that is named as time, or that has no name."""
    axes = zip(layer.axis_labels, (np.ptp(layer.extent.data, axis=0) + 1)[:-2])
    return any(size > 1 and AXIS_NAMES.get(label.lower(), FRAME) == FRAME for label, size in axes)


@cache
def unit_conversion(viewer: Any, placement: LayerPlacement) -> np.ndarray:
    """The matrix from a placement's units to the viewer's, which are the smallest of any layer."""
    ours, theirs = placement.units, viewer.layers.units
    if ours is None or theirs is None:
        return np.eye(len(placement.affine))
    return np.diag([*map(unit_ratio, ours, theirs[-len(ours) :]), 1])


def unit_ratio(unit: Any, to: Any) -> float:
    """How many `to` make one `unit`; 1 if they do not convert."""
    unit, to = _unit(unit), _unit(to)
    return float((1 * unit).m_as(to)) if unit.is_compatible_with(to) else 1.0


def _unit(name: Any) -> Any:
    return pint.get_application_registry().Unit(name)


def _pixels(layer: Layer, roles: Sequence[Role], shape: tuple[int, ...], main: Layer) -> Any:
    """The chosen part of a layer with its channels last, as a view or a lazy array."""
    roles = [role for role in roles if layer.ndim == len(shape) or role != CHANNELS]
    roles = roles[max(len(roles) + 2 - layer.ndim, 0) :]
    levels = list(layer.data) if layer.multiscale else [layer.data]
    sizes = [tuple(sizes[-2:]) for sizes in layer.level_shapes]
    if shape[-2:] not in sizes or len(roles) + 2 != layer.ndim:
        raise ValueError(
            f"'{layer.name}' has the shape {tuple(layer.level_shapes[0].tolist())}, "
            f"which does not fit the {tuple(map(int, shape))} of '{main.name}'."
        )
    data = levels[sizes.index(shape[-2:])]
    data = (
        data
        if isinstance(data, np.ndarray | da.Array)
        else da.from_array(data, getattr(data, "chunks", "auto"))
    )
    for role, size in zip(roles, data.shape):
        if isinstance(role, int) and role >= size:
            raise ValueError(f"'{layer.name}' has no frame {role}: it has {size}, counted from 0.")
    data = data[tuple(role if isinstance(role, int) else slice(None) for role in roles)]
    data = data[..., :3] if getattr(layer, "rgb", False) else data[..., None]
    kept = [role for role in roles if isinstance(role, str)]
    if len(set(kept)) < len(kept):
        raise ValueError(f"Only one axis of '{layer.name}' can be depth, and only one can be channels.")
    if CHANNELS in kept:
        data = np.moveaxis(data, kept.index(CHANNELS), -2)
        data = data.reshape(*data.shape[:-2], -1)
    return data


def _channel_names(images: Sequence[Layer], parts: list[Any]) -> list[str]:
    """The names of layers that each hold one of several channels. A lone layer's name is the specimen's."""
    if len(images) < 2:
        return []
    counts = [part.shape[-1] for part in parts]
    return [layer.name if count == 1 else "" for layer, count in zip(images, counts) for _ in range(count)]


def _place_in_stack(layer: Layer, roles: Sequence[Role], n_images: int) -> dict[str, Any]:
    """The stack's sizes, and the chosen time point and plane.

    Frames are planes if their axis is named so, or if another axis of frames comes before it.
    """
    stack: dict[str, int] = {"C": max(n_images, 1), "Z": 1, "T": 1}
    chosen: dict[str, int] = {}
    for role, label, size in zip(roles, layer.axis_labels, layer.level_shapes[0].tolist()):
        if role == CHANNELS or AXIS_NAMES.get(label.lower()) == CHANNELS:
            stack["C"] *= size
        elif role == DEPTH:
            stack["Z"] = size
        elif size > 1:
            named = AXIS_NAMES.get(label.lower())
            axis = "Z" if named == DEPTH or (named is None and "T" in chosen) else "T"
            if axis == "T" or DEPTH not in roles:
                stack[axis], chosen[axis] = size, int(role)
    return {"stack": stack, "time": chosen.get("T"), "plane": chosen.get("Z")}


def _joined(channels: list[Any]) -> Any:
    if len(channels) == 1:
        return channels[0]
    return da.concatenate(
        [c if isinstance(c, da.Array) else da.from_array(c, name=False) for c in channels], -1
    )


def world_matrix(layer: Layer) -> np.ndarray:
    """Data to world coordinates, as a homogeneous matrix."""
    origin, *ends = np.array([layer.data_to_world(p) for p in np.eye(layer.ndim + 1, layer.ndim, -1)])
    matrix = translation(origin)
    matrix[:-1, :-1] = (np.array(ends) - origin).T
    return matrix


def layer_placement(layer: Layer, roles: Sequence[Role], level: int) -> LayerPlacement:
    """Where the chosen part of a layer lies."""
    axes = [axis for axis, role in enumerate(roles) if role == DEPTH] + [layer.ndim - 2, layer.ndim - 1]
    rows = np.ix_([*axes, -1], [*axes, -1])
    scale, translate = np.array(layer.scale)[axes], np.array(layer.translate)[axes]
    affine = layer.affine.affine_matrix[rows]
    plain = translation(translate) @ np.diag([*scale, 1])
    if not np.allclose(
        affine @ plain, whole := world_matrix(layer)[rows], atol=0
    ):  # it is rotated or sheared
        affine = whole @ np.linalg.inv(plain)
    factors = layer.downsample_factors[level][axes] if level else 1
    units, labels = ([str(values[axis]) for axis in axes] for values in (layer.units, layer.axis_labels))
    labels = [str(k - len(axes)) if label.lstrip("-").isdigit() else label for k, label in enumerate(labels)]
    return LayerPlacement(
        scale * factors, translate + scale * (factors - 1) / 2, affine, tuple(units), tuple(labels)
    )


def _styles(layer: Layer, channels: int) -> list[dict[str, Any]]:
    style = {"rgb": bool(layer.rgb), "contrast_limits": list(map(float, layer.contrast_limits))}
    style["gamma"] = float(layer.gamma)
    if layer.rgb or channels == 1:
        return [{**style, "colormap": layer.colormap.name}] * (channels // 3 if layer.rgb else 1)
    return [{"rgb": False, "colormap": CHANNEL_COLOURS[k % len(CHANNEL_COLOURS)]} for k in range(channels)]

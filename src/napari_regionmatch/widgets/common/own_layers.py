"""The layers that this plugin adds to a viewer and keeps up to date."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from vispy.gloo import get_current_canvas

OWN = "regionmatch_view"  # metadata that marks a layer as ours to update, and not an input
_FIXED = ("rgb", "multiscale", "ndim")  # what a layer cannot change once it is made
_COSTLY = ("visible", "scale", "translate", "axis_labels")


class OwnLayers(dict[str, Layer]):
    """Layers by role. They are updated in place, never piled up."""

    # napari tells listeners apart by equality, and would take a second empty dict for the first.
    __eq__, __hash__ = object.__eq__, object.__hash__  # type: ignore[assignment]

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer = viewer
        viewer.layers.events.removed.connect(self._forget)
        viewer.layers.events.removing.connect(_make_context_current)

    def put(self, role: str, kind: str, data: Any, **options: Any) -> Layer:
        """Give the layer in this role new data and options, or add one."""
        old = self.get(role)
        fixed = {"ndim": len(options["scale"])} | {name: options[name] for name in _FIXED if name in options}
        other_kind = type(old).__name__.lower() != kind
        if old is None or other_kind or any(getattr(old, name) != value for name, value in fixed.items()):
            self[role] = Layer.create(data, {"name": role, **options, "metadata": {OWN: role}}, kind)
            self.viewer.add_layer(self[role])
            if old is not None:
                self.viewer.layers.remove(old)
                self[role].name = options.get("name", role)
            return self[role]
        if kind != "shapes":  # their painter removes and adds them: setting their data fails in the 3D view
            old.data = data
        for name, value in {"name": role, "visible": True, **options}.items():
            if name not in (*_FIXED, "cache") and not _has(old, name, value):  # that too is given once
                setattr(old, name, value)
        return old

    def take_over(self, *roles: str) -> None:
        """Make ours the layers in these roles that a closed widget left behind."""
        self.update({x.metadata[OWN]: x for x in self.viewer.layers if x.metadata.get(OWN) in roles})

    def _forget(self, event: Any) -> None:
        for role in [role for role, layer in self.items() if layer is event.value]:
            del self[role]


def _has(layer: Layer, name: str, value: Any) -> bool:
    """Whether a layer is placed or shown so already. napari would slice it again for each of these."""
    if name == "affine":
        return np.array_equal(layer.affine.affine_matrix, value)
    if name == "units":
        return np.array_equal(list(map(str, layer.units)), value or ["pixel"] * layer.ndim)
    return name in _COSTLY and np.array_equal(getattr(layer, name), value)


def _make_context_current() -> None:
    """napari runs all pending OpenGL calls when a layer goes. In Qt's context, they crash the next draw."""
    if (canvas := get_current_canvas()) is not None:
        canvas.set_current()


def as_levels(levels: list[Any]) -> tuple[Any, dict[str, Any]]:
    """A layer's data, and what it cannot change later."""
    return levels if len(levels) > 1 else levels[0], {"multiscale": len(levels) > 1}

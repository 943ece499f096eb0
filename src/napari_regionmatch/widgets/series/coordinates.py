"""Points and Shapes layers as the images of a series."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer, Points, Shapes

from ...layers.placement import LayerPlacement
from ..common.inputs import LayerChoices, offered
from ..common.list_inputs import has_time_axis, likely_lists, list_roles
from ..common.list_sources import ListSource, first_vertices
from ..common.sources import DEPTH, LayerSource, Role

_MOST_EMPTY = 10  # frames without objects for each that has some; beyond that, the axis holds no frames


class ObjectChoices(LayerChoices):
    """Masks, or layers of coordinates."""

    def on_offer(self) -> list[Layer]:
        return super().on_offer() + [x for x in offered(self._viewer, Layer) if is_coordinates(x)]


def is_coordinates(layer: Layer) -> bool:
    return isinstance(layer, Points | Shapes)


def likely_movies(viewer: ViewerModel) -> list[Layer]:
    """The first layer of coordinates with an axis that is named as time, if there is one."""
    return [x for x in likely_lists(viewer) if is_coordinates(x) and has_time_axis(x)][:1]


def coordinate_sources(layers: list[Layer], images: list[Layer]) -> tuple[list[LayerSource], LayerPlacement]:
    """One for each layer, or for each frame of one layer; and where they lie, behind an axis of images."""
    if images or not all(map(is_coordinates, layers)):
        raise ValueError("A series of points or shapes takes no masks or images beside them.")
    if len(layers) > 1:
        sources = [ListSource.of_layer(x, _roles(x, list_roles(x, shared=False), 0)) for x in layers]
        if len({len(source.placement.scale) for source in sources}) > 1:
            raise ValueError("Some of these layers are 2D and others 3D. Choose layers of one kind.")
        return [x.on_grid(sources[0].placement) for x in sources], sources[0].placement.stacked()
    (layer,) = layers
    times = np.unique(np.rint(first_vertices(layer)[:, 0]).astype(int))
    if layer.ndim == 2 or len(times) < 2:
        raise ValueError("Choose at least two layers, or one whose first axis has two or more frames.")
    frames = range(times[0], times[-1] + 1, np.gcd.reduce(np.diff(times)))
    if len(frames) > (1 + _MOST_EMPTY) * len(times) or np.ptp(first_vertices(layer)[:, 0] % 1) > 0:
        raise ValueError(f"The first axis of '{layer.name}' must count frames, in whole numbers.")
    rest = _roles(layer, list_roles(layer, shared=True)[1:], 1)
    sources = [ListSource.of_layer(layer, [frame, *rest], may_be_empty=True) for frame in frames]
    step, start = layer.scale[0] * frames.step, layer.translate[0] + layer.scale[0] * frames.start
    return [*sources], sources[0].placement.stacked(step, start, str(layer.units[0]), layer.axis_labels[0])


def _roles(layer: Layer, guessed: list[str], first_axis: int) -> list[Role]:
    """An axis that is not depth must have one value, since nothing here could choose among several."""
    roles: list[Role] = []
    for axis, role in enumerate(guessed, first_axis):
        values = np.unique(np.rint(first_vertices(layer)[:, axis]))
        if role != DEPTH and len(values) != 1:
            raise ValueError(
                f"'{layer.name}' has {len(values)} frames along axis {axis}, where one is needed."
            )
        roles.append(DEPTH if role == DEPTH else int(values[0]))
    return roles

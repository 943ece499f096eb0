"""Choosing centres, polygons or footprints for one side of a match."""

import shlex
from dataclasses import fields
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from magicgui.widgets import LineEdit
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points, Shapes

from ...io.images import FilePart
from ...tree.footprints import is_stack_of_footprints
from .controls import Choice, ask_for_file, button
from .inputs import AxisChoice, LayerChoices, SideInput, candidates, guess_sides, leave_out, offered
from .jobs import BackgroundJob
from .list_layers import STANDS_FOR, LayerData, list_layer
from .list_sources import Columns, ListSource, first_vertices
from .sources import AXIS_NAMES, DEPTH, FRAME, LayerSource

_GUESS = ...  # no feature can have this name
_FEWEST = 10  # a layer with fewer points or shapes is more likely to hold landmarks or a region of interest

_are_footprints: WeakKeyDictionary[Layer, tuple[int, bool]] = WeakKeyDictionary()


class ListChoices(LayerChoices):
    """A Points layer, a Shapes layer, or a stack that could be footprints."""

    def on_offer(self) -> list[Layer]:
        return [
            layer
            for layer in offered(self._viewer, Layer)
            if isinstance(layer, Points | Shapes)
            or STANDS_FOR in layer.metadata
            or (isinstance(layer, Image | Labels) and layer.ndim in (3, 4) and not getattr(layer, "rgb", 0))
        ]


class ObjectsInput(SideInput):
    """A side whose objects may also come as a list, from a layer or from a file."""

    def __init__(self, viewer: ViewerModel, side: str, job: BackgroundJob) -> None:
        self.lists = ListChoices(
            viewer,
            Layer,
            f"Points/ROIs {side}",
            "In place of masks: centres in a Points layer, polygons in a Shapes layer,\n"
            "or a stack with one footprint in each plane. Features count as measurements.",
        )
        self.open_button = button(
            "…",
            "Open a file as a layer: a table of centres, GeoJSON, ImageJ's ROIs, or footprints.",
            self.open,
        )
        self.open_button.max_width = 26
        self.lists[0].append(self.open_button)
        self.file_options = LineEdit(
            label="File options",
            tooltip="What the message below asks for, such as --coordinates X,Y. Enter opens the file again.",
        )
        self.ids = Choice("The feature that holds the ids. They may be text.", label="Ids")
        self.sizes = Choice(
            "The feature with each object's area or volume, in the layer's data.", label="Sizes"
        )
        self.list_axes: list[AxisChoice] = []
        self._job, self._file = job, Path()
        self._list_asked: tuple[object, ...] = ()
        super().__init__(viewer, side)
        for offset, widget in enumerate((self.lists, self.file_options, self.ids, self.sizes)):
            self.insert(2 + offset, widget)
        self.native.setStyleSheet("QLabel { min-width: 6.4em }")  # magicgui aligns them for a smaller font
        self.file_options.visible = self.ids.visible = self.sizes.visible = False
        self.file_options.native.returnPressed.connect(lambda: self.open(self._file, again=True))
        self.lists.picked.connect(self._on_list)
        self.masks.picked.connect(self._on_masks)
        self.images.picked.connect(self._on_images)

    @property
    def listed(self) -> Layer | None:
        return next(iter(self.lists.layers), None)

    @property
    def has_objects(self) -> bool:
        return bool(self.masks.layers or self.lists.layers)

    @property
    def lead(self) -> Layer | None:
        """The layer that says most about this side."""
        return self.main if self.listed is None else self.listed

    def open(self, path: Path | None = None, *, again: bool = False) -> None:
        """Read a file in the background, which is asked for if none is given, and choose its layer."""
        with self._job.guard():
            if not (file := path or ask_for_file("Open centres, polygons or footprints")):
                return
            self._file, part = Path(file), _typed_part(self.file_options.value * again)

            def work() -> LayerData | ValueError:
                try:
                    return list_layer(Path(file), part)
                except ValueError as error:
                    return error

            self._job.start(work, self._on_opened, f"Reading {self._file.name}")

    def ask(self, frame: int | None = None) -> None:
        super().ask(frame)
        layer = self.listed if isinstance(self.listed, Points | Shapes) else None
        kinds = {} if layer is None else {str(name): x.kind for name, x in layer.features.dtypes.items()}
        names, numbers = list(kinds), [name for name, kind in kinds.items() if kind in "iuf"]
        same = layer is not None and self._list_asked[:1] == (layer.unique_id,)
        for box, none, own in ((self.ids, "row numbers", names), (self.sizes, "none", numbers)):
            choices = [("by the features' names", _GUESS), (none, ""), *zip(own, own)]
            box.offer(choices, box.value if same else _GUESS)
        self.ids.visible = bool(names)
        self.sizes.visible = bool(numbers) and isinstance(layer, Points) and STANDS_FOR not in layer.metadata
        asked = () if layer is None else (layer.unique_id, layer.axis_labels, frame)
        if asked != self._list_asked:
            while self.list_axes:
                self.remove(self.list_axes.pop())
            self.list_axes = [] if layer is None else self._axes_of(layer, frame)
            self.extend(self.list_axes)
        self._list_asked = asked

    def source(self) -> LayerSource:
        if (layer := self.listed) is None:
            if self.main is None:
                raise ValueError(f"Choose an image, masks, points or ROIs for {self._side}.")
            return super().source()
        if any(choices.layers for choices in self.evidence.values()):
            raise ValueError(
                f"Boundaries, foreground and alternatives are for an image alone. Clear them in {self._side}."
            )
        columns = Columns(*(None if box.value is _GUESS else box.value for box in (self.ids, self.sizes)))
        source = ListSource.of_layer(layer, [axis.role for axis in self.list_axes], columns)
        return source if self.main is None else source.on_image(super().source())

    def _axes_of(self, layer: Points | Shapes, frame: int | None) -> list[AxisChoice]:
        places, choices = np.rint(first_vertices(layer)).astype(int), []
        roles = list_roles(layer, shared=frame is not None)
        for axis, role in enumerate(roles):
            taken = np.unique(places[:, axis]) if len(places) else np.zeros(1, int)
            on_show = layer.world_to_data(self._viewer.dims.point)[axis]
            first = frame is not None and FRAME not in roles[:axis]
            index = taken[min(frame or 0, len(taken) - 1) if first else np.abs(taken - on_show).argmin()]
            choice = AxisChoice(f"Axis {axis} of {self._side}", len(taken), role, 0)
            choice.kind.offer(
                [("depth (3D)", DEPTH)] * isinstance(layer, Points) + [("frames; use", FRAME)], role
            )
            choice.frame.range, choice.frame.value = (-(2**30), 2**30), int(index)
            choices.append(choice)
        return choices

    def _on_opened(self, result: LayerData | ValueError) -> None:
        self.file_options.visible = isinstance(result, ValueError)
        if isinstance(result, ValueError):
            raise result
        self.lists.choose(self._viewer.add_layer(Layer.create(*result)))

    def _on_list(self) -> None:
        if self.listed is not None:
            self.masks.layers = []
            leave_out(self.images, self.lists)
        self.picked.emit()

    def _on_images(self) -> None:
        leave_out(self.lists, self.images)
        self.picked.emit()

    def _on_masks(self) -> None:
        if self.masks.layers:
            self.lists.layers = []
            self.picked.emit()


def list_roles(layer: Points | Shapes, *, shared: bool) -> list[str]:
    """What the axes before the last two hold: by their names, or else the last that varies is depth."""
    places = first_vertices(layer)[:, :-2]
    roles = [AXIS_NAMES.get(label.lower()) for label in layer.axis_labels[:-2]]
    if shared and roles and FRAME not in roles and roles[0] is None:
        roles[0] = FRAME
    varying = [
        axis for axis, role in enumerate(roles) if role in (None, DEPTH) and len(set(places[:, axis])) > 1
    ]
    depth = max(varying, key=lambda axis: (roles[axis] == DEPTH, axis), default=None)
    return [DEPTH if axis == depth and isinstance(layer, Points) else FRAME for axis in range(len(roles))]


def has_time_axis(layer: Layer) -> bool:
    return FRAME in (AXIS_NAMES.get(label.lower()) for label in layer.axis_labels[:-2])


def likely_lists(viewer: ViewerModel) -> list[Layer]:
    """The layers that are taken for lists of objects until the user chooses."""
    return [
        layer
        for layer in offered(viewer, Layer)
        if (len(layer.data) >= _FEWEST if isinstance(layer, Points | Shapes) else _holds_footprints(layer))
    ]


def guess_inputs(viewer: ViewerModel) -> list[tuple[list[Layer], list[Layer], list[Layer]]]:
    """The images, masks and lists of A and of B, where the viewer's layers leave little doubt."""
    lists = likely_lists(viewer)
    images, masks = ([x for x in candidates(viewer, kind) if x not in lists] for kind in (Image, Labels))
    objects = [layer for layer in viewer.layers if layer in lists or layer in masks][:2]
    if not lists or len(masks) > 1 or (len(objects) == 1 and len(images) > 1):
        return [(own, masks, []) for own, masks in guess_sides(viewer)]
    if len(objects) == 1:
        is_movie = not images and has_time_axis(objects[0])
        return [([], [], objects), (images, [], objects * is_movie)]
    if len(images) == 2:
        orders = images, images[::-1]
        images = max(orders, key=lambda order: sum(x.name in y.name for x, y in zip(order, objects)))
    return [
        (images[side : side + 1] * (len(images) == 2), [layer] * (layer in masks), [layer] * (layer in lists))
        for side, layer in enumerate(objects)
    ]


def _holds_footprints(layer: Layer) -> bool:
    """Only a stack in memory is looked into, once."""
    if not (isinstance(layer, Image | Labels) and isinstance(layer.data, np.ndarray) and layer.ndim == 3):
        return STANDS_FOR in layer.metadata
    if _are_footprints.get(layer, (0,))[0] != id(layer.data):
        _are_footprints[layer] = id(layer.data), is_stack_of_footprints(layer.data)
    return _are_footprints[layer][1] or STANDS_FOR in layer.metadata


def _typed_part(text: str) -> FilePart:
    """From options as the command takes them."""
    words: list[Any] = shlex.split(text)
    typed = {name.removeprefix("--"): value for name, value in zip(words[::2], words[1::2])}
    if len(words) % 2 or not typed.keys() <= {each.name for each in fields(FilePart)}:
        raise ValueError(f"Write file options as --coordinates X,Y --time 0, not as {text.strip()!r}.")
    return FilePart.parse(**typed)

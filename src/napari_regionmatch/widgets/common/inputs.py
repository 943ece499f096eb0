"""Choosing the layers of one side, and saying what their axes hold."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
from magicgui.widgets import Container, SpinBox
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from psygnal import Signal

from .controls import Choice, button, row, tight
from .mask_files import could_be_mask, looks_like_mask
from .own_layers import OWN
from .sources import AXIS_NAMES, CHANNELS, DEPTH, FRAME, LayerSource, Role, leading

_ASK = "ask"
_COULD_BE_CHANNELS = 8
_FIRST_LEVEL_PIXELS = 2**26
_EVIDENCE = (
    ("boundaries", Image, "A probability map of the objects' outlines, as from PlantSeg or ilastik.", ""),
    ("foreground", Image, "A probability map of the objects, as from ilastik.", ""),
    ("alternatives", Labels, "Rival masks. Each object is taken from the best of them.", "Add a mask."),
)


def offered(viewer: ViewerModel, kind: type[Layer]) -> list[Layer]:
    """The user's layers that can serve as one type. Images of whole numbers can serve as Labels."""
    theirs = [layer for layer in viewer.layers if OWN not in layer.metadata]
    return [
        layer for layer in theirs if (could_be_mask(layer) if kind is Labels else isinstance(layer, kind))
    ]


def candidates(viewer: ViewerModel, kind: type[Layer]) -> list[Layer]:
    """Those of the `offered` layers that are taken for this type until the user chooses."""
    layers = offered(viewer, kind)
    return (
        [x for x in layers if looks_like_mask(x) == (kind is Labels)] if kind in (Image, Labels) else layers
    )


class LayerChoices(Container):
    """One layer or none, with a button for more."""

    picked = Signal()

    def __init__(
        self, viewer: ViewerModel, kind: type[Layer], label: str, tooltip: str, more: str = ""
    ) -> None:
        self._viewer, self._kind, self._tooltip = viewer, kind, tooltip
        self.boxes = [self._box()]
        first = row(self.boxes[0])
        if more:
            first.append(plus := button("+", more, self._add))
            plus.max_width = 26
        super().__init__(widgets=[first], labels=False, label=label)
        tight(self)
        self.reset_choices()

    @property
    def layers(self) -> list[Layer]:
        return list(dict.fromkeys(box.value for box in self.boxes if isinstance(box.value, Layer)))

    @layers.setter
    def layers(self, layers: Sequence[Layer]) -> None:
        while len(self.boxes) > max(len(layers), 1):
            self.remove(self.boxes.pop())
        while len(self.boxes) < len(layers):
            self._add()
        self._offer(layers or [None])

    def choose(self, *layers: Layer) -> None:
        """As if the user had picked these."""
        self.layers = layers
        self.picked.emit()

    def on_offer(self) -> list[Layer]:
        return offered(self._viewer, self._kind)

    def reset_choices(self, *_: Any) -> None:
        """Offer the viewer's present layers, and keep those that are chosen."""
        self._offer([box.value for box in self.boxes])

    def _offer(self, values: Sequence[Any]) -> None:
        choices = [("none", ""), *((layer.name, layer) for layer in self.on_offer())]
        for box, value in zip(self.boxes, values):
            box.offer(choices, value)

    def _box(self) -> Choice:
        box = Choice(self._tooltip)
        box.changed.connect(lambda: self.choose(*self.layers))
        return box

    def _add(self) -> None:
        self.boxes.append(self._box())
        self.append(self.boxes[-1])
        self.reset_choices()


class AxisChoice(Container):
    """What one axis of a stack holds."""

    def __init__(self, name: str, size: int, role: str, frame: int) -> None:
        roles = [("depth (3D)", DEPTH), ("channels", CHANNELS), ("frames; use", FRAME)]
        self.kind = Choice(
            f"What this axis of {size} holds: planes of a volume, channels, or frames of which one is used.",
            choices=[("choose…", _ASK)] * (role == _ASK) + roles,
            value=role,
        )
        self.frame = SpinBox(value=frame, max=size - 1, tooltip="The time point or plane, counted from 0.")
        super().__init__(widgets=[self.kind, self.frame], layout="horizontal", labels=False, label=name)
        self.margins = (0, 0, 0, 0)
        self.frame.visible = role == FRAME
        self.kind.changed.connect(lambda kind: setattr(self.frame, "visible", kind == FRAME))

    @property
    def role(self) -> Role:
        return self.frame.value if self.kind.value == FRAME else self.kind.value


class SideInput(Container):
    """The image and masks of one tree. Questions about axes and levels appear only where there are any."""

    picked = Signal()

    def __init__(self, viewer: ViewerModel, side: str = "") -> None:
        self._viewer, self._side = viewer, side
        self.images = LayerChoices(
            viewer,
            Image,
            f"Image {side}".strip(),
            "The image to cut into regions. Beside masks, it only adds their intensities.",
            "Add a channel that is in a layer of its own.",
        )
        self.masks = LayerChoices(
            viewer,
            Labels,
            f"Masks {side}".strip(),
            "Your own objects, which keep their ids. Nested masks may come in any order.",
            "Add a nested mask, such as nuclei inside cells.",
        )
        self.evidence = {  # the owner lays these out, where it offers them
            name: LayerChoices(viewer, kind, f"{name.capitalize()} {side}".strip(), about, more)
            for name, kind, about, more in _EVIDENCE
        }
        self.level = Choice("Which level of the pyramid to read. 0 is the finest.", label="Level")
        self.axes: list[AxisChoice] = []
        self._asked: object = None
        super().__init__(widgets=[self.images, self.masks, self.level])
        tight(self, 2)
        self.images.picked.connect(lambda: leave_out(self.masks, self.images))
        self.masks.picked.connect(lambda: leave_out(self.images, self.masks))
        self.evidence["alternatives"].picked.connect(
            lambda: leave_out(self.masks, self.evidence["alternatives"])
        )
        for choices in (self.images, self.masks, *self.evidence.values()):
            choices.picked.connect(lambda: self.picked.emit())
        self.ask()

    @property
    def main(self) -> Layer | None:
        images, masks = self.images.layers, self.masks.layers
        return leading(images, masks) if images or masks else None

    def ask(self, frame: int | None = None) -> None:
        """Show the questions that the chosen layers raise. `frame` says that both sides share one stack."""
        main = self.main
        fewest = min((layer.ndim for layer in self.masks.layers), default=0)
        asked = main and (main.unique_id, main.level_shapes.tolist(), main.axis_labels, fewest, frame)
        self.level.visible = main is not None and main.multiscale
        if asked == self._asked:
            return
        self._asked = asked
        while self.axes:
            self.remove(self.axes.pop())
        if main is None:
            return
        shapes = main.level_shapes
        names = [f"{k}: {' × '.join(map(str, shape[-2:]))}" for k, shape in enumerate(shapes)]
        first = min(int((shapes[:, -2:].prod(1, dtype=float) > _FIRST_LEVEL_PIXELS).sum()), len(shapes) - 1)
        self.level.offer(list(zip(names, range(len(shapes)))), first)
        on_show = np.rint(main.world_to_data(self._viewer.dims.point)).astype(int)
        roles = _guess_roles(main, fewest, shared=frame is not None)
        for axis, (role, size) in enumerate(zip(roles, shapes[0].tolist())):
            index = on_show[axis]
            if frame is not None and role == FRAME and FRAME not in roles[:axis]:
                index = frame
            label = main.axis_labels[axis]
            name = f"Axis {axis if label.lstrip('-').isdigit() else html.escape(label[:8])}"
            name += f" of {self._side}" * bool(self._side)
            self.axes.append(AxisChoice(name, size, role, int(np.clip(index, 0, size - 1))))
            self.append(self.axes[-1])

    def source(self) -> LayerSource:
        """The chosen pixels, or a ValueError that says what is still to be chosen."""
        if (main := self.main) is None:
            raise ValueError(f"Choose an image or masks{f' for {self._side}' if self._side else ''}.")
        for axis, choice in enumerate(self.axes):
            if choice.role == _ASK:
                raise ValueError(
                    f"Axis {axis} of '{main.name}' has {main.level_shapes[0][axis]} entries. "
                    "Are they depth, channels or frames? Choose above."
                )
        part = [axis.role for axis in self.axes], self.level.value
        evidence = {name: choices.layers for name, choices in self.evidence.items()}
        if self.masks.layers and any(evidence.values()):
            raise ValueError(
                "Boundaries, foreground and alternatives are for an image without masks. "
                f"Set Masks {self._side} to none, or clear them under Advanced."
            )
        return LayerSource.of(self.images.layers, self.masks.layers, *part).guided(evidence, *part)


def leave_out(choices: LayerChoices, others: LayerChoices) -> None:
    """A layer that is chosen for one purpose no longer serves another."""
    if any(layer in others.layers for layer in choices.layers):
        choices.layers = [layer for layer in choices.layers if layer not in others.layers]


def guess_sides(viewer: ViewerModel) -> list[tuple[list[Layer], list[Layer]]]:
    """The images and masks of A and of B, where the viewer's layers leave little doubt."""
    images, masks = (_pair(candidates(viewer, kind)) for kind in (Image, Labels))
    if images and masks:
        fits = [o for o in (images, images[::-1]) if all(_plane(i) == _plane(m) for i, m in zip(o, masks))]
        paired = len(candidates(viewer, Image)) == len(candidates(viewer, Labels))
        images = max(fits, key=lambda order: _likeness(order, masks)) if fits and paired else []
    images = images or candidates(viewer, Image)[: 0 if masks else 1]
    return [(images[side : side + 1], masks[side : side + 1]) for side in (0, 1)]


def _pair(layers: list[Layer]) -> list[Layer]:
    """The first two layers, or one stack twice."""
    return layers * 2 if len(layers) == 1 and layers[0].ndim > 2 else layers[:2] * (len(layers) > 1)


def _likeness(images: list[Layer], masks: list[Layer]) -> int:
    """How many of the masks have their image's name in their own, as `day1_masks` has `day1`."""
    return sum(image.name in mask.name for image, mask in zip(images, masks))


def _plane(layer: Layer) -> tuple[int, ...]:
    return tuple(layer.level_shapes[0][-2:])


def _guess_roles(layer: Layer, mask_ndim: int, *, shared: bool) -> list[str]:
    """By the axes' names. Of those without, the last is depth unless it could as well be something else."""
    sizes = layer.level_shapes[0][:-2]
    named = [
        FRAME if size == 1 else AXIS_NAMES.get(label.lower()) for label, size in zip(layer.axis_labels, sizes)
    ]
    roles = [role or FRAME for role in named]
    unnamed = [axis for axis, role in enumerate(named) if role is None]
    if shared and FRAME not in [role for role, size in zip(named, sizes) if size > 1]:
        unnamed = unnamed[1:]
    if unnamed and DEPTH not in roles:
        short = sizes[unnamed[-1]] <= _COULD_BE_CHANNELS and not mask_ndim
        roles[unnamed.pop()] = _ASK if short or 0 < mask_ndim < layer.ndim == 3 else DEPTH
    for axis in unnamed:
        roles[axis] = _ASK if mask_ndim < layer.ndim else FRAME
    return roles

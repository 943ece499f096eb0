"""The Align tab: look at the map, steer it with landmarks, and carry layers through it."""

from collections.abc import Callable
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, Container, Label, SpinBox
from napari.layers import Image, Layer
from psygnal import Signal
from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtWidgets import QAbstractItemView, QListWidget

from ...io.landmarks import read_landmarks, write_own_landmarks
from ...io.report import pose
from ...layers.alignment import fit_in_words, landmark_misses, length
from ...layers.listing import SIDES
from ...layers.placement import LayerPlacement, bounds
from ...layers.wording import counted, figure
from ...registration.mapping import Mapping
from ..common.camera import go_to_plane, look_at
from ..common.controls import Choice, ask_for_file, button, follow, follow_layers, row
from ..common.inputs import LayerChoices
from ..common.jobs import BackgroundJob, Message
from ..view.arrangement import SIDE_BY_SIDE
from ..view.painter import Painter
from ..view.result_view import ResultView
from .carrying import CARRIED, LayerData, b_on_a, carrier
from .marks import Marks
from .preview import (
    BOTH,
    CHECKERBOARD,
    ONLY_A,
    ONLY_B,
    OVERLAY,
    TINTS,
    Channel,
    Preview,
    both_on_a,
    channels,
    checkered,
    overlaid,
)

_ALONE = ONLY_A, ONLY_B


class AlignPanel(Container):
    """While it is on show it has the canvas, and it leaves the result's view as it found it."""

    solve_clicked = Signal()

    def __init__(self, view: ResultView) -> None:
        self.view, self.viewer, self.session = view, view.viewer, view.session
        self.job, self.preview_job = BackgroundJob(), BackgroundJob()
        self.preview, self.marks = Preview(self.viewer), Marks(view)
        self.figures, self.hint = Message(), Message()
        self.mode = Choice(
            "Overlay: A in magenta, and B bent onto it in green.\nCheckerboard: the two in turn.\n"
            "Only A, Only B: one side with the layers that you carried there."
        )
        self.squares = SpinBox(value=8, min=2, max=64, tooltip="How many squares lie along the longer side.")
        self.squares.max_width = 80
        self.residuals = CheckBox(
            text="Residuals",
            tooltip="Arrows from places of A to their partners. The layer names their scale.",
        )
        self.add_button = button("Add", "Click a place, then the same place on the other side.", self._on_add)
        self.add_button.native.setCheckable(True)
        self.delete_button = button("Delete", "Delete the selected landmarks, or the last.", self.delete)
        self.load_button = button("Load…", "Read landmarks: ours, or BigWarp's with B moving.", self.load)
        self.save_button = button("Save…", "Write the landmarks as a table of pixels.", self.save)
        self.solve_button = button(
            "Match with landmarks", "Match again, starting from them.", self.solve_clicked.emit, main=True
        )
        self.warp_button = button("Add B on A", "B's image, bent onto A's pixels, as new layers.", self.warp)
        kinds: Any = CARRIED
        self.layer = LayerChoices(self.viewer, kinds, "", "Your points, shapes, labels or image.")
        self.carry_buttons = [
            button(
                f"{x} → {y}", f"The layer lies on {x}. Make a copy that lies on {y}.", partial(self.carry, k)
            )
            for k, (x, y) in enumerate(permutations(SIDES))
        ]
        super().__init__(
            labels=False,
            widgets=[
                self.figures,
                row(self.mode, self.squares, self.residuals),
                self.preview_job,
                Label(value="<b>Landmarks</b>"),
                self.hint,
                row(self.add_button, self.delete_button, self.load_button, self.save_button),
                self.solve_button,
                Label(value="<b>Carry a layer</b>"),
                row(self.layer, *self.carry_buttons),
                self.warp_button,
                self.job,
            ],
        )
        self.list = QListWidget()
        self.list.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.list.setToolTip("Each pair of pixels, and how far the map misses it.")
        self.list.setMinimumHeight(60)
        self.native.layout().setSpacing(4)
        self.native.layout().insertWidget(5, self.list, 1)

        self._arrangement = ""  # the one to go back to, while the panel has the canvas
        self._painted: tuple[Any, ...] = ()
        self._framed: int | None = None  # the side that the camera was set on
        self._warped: tuple[Mapping | None, list[Channel]] = None, []
        self._carried: dict[Any, int] = {}  # the side that each new layer lies on
        self._soon = QTimer(self.native, singleShot=True)
        self._soon.timeout.connect(self._show)
        self.native.installEventFilter(_OnShowAndHide(self.native, self._soon, self._leave))
        for signal in (self.mode.changed, self.squares.changed, self.residuals.changed, self.marks.changed):
            signal.connect(self.refresh)
        self.marks.refused.connect(self._on_refused)
        self.layer.picked.connect(self.refresh)
        follow(self.session.changed, self.refresh)
        follow(self.session.replaced, self._on_replaced)
        follow(view.arranged, self.refresh)
        follow_layers(self.viewer, self._on_layers)

    @property
    def busy(self) -> bool:
        """Whether the canvas is still to change."""
        return self._soon.isActive() or self.job.running or self.preview_job.running

    def refresh(self) -> None:
        """Bring the panel and the canvas up to date, once the result's own view has had its turn."""
        if self.native.isVisible():
            self._soon.start(0)

    def delete(self) -> None:
        """Drop the selected landmarks; else a click that has no partner yet, or the last pair."""
        rows = [index.row() for index in self.list.selectedIndexes()]
        if rows or self.marks.half is None:
            self.marks.replace(np.delete(self.marks.pixels, rows or -1, 1))
        self.marks.half = None
        self.refresh()

    def load(self, path: Path | None = None) -> None:
        """Take the landmarks of a file in place of the present ones."""
        with self.job.guard():
            if path := path or ask_for_file("Load landmarks"):
                self.marks.replace(read_landmarks(path, self.session.matching))

    def save(self, path: Path | None = None) -> None:
        """Write the landmarks, for `regionmatch match --landmarks`."""
        with self.job.guard():
            if path := path or ask_for_file("Save the landmarks", "my_landmarks.csv"):
                write_own_landmarks(self.session.matching, path)
                self.job.say(f"Saved {path.name}.")

    def warp(self) -> None:
        """Add B, warped onto A, as layers that are the user's to keep."""
        self._add_layers(partial(b_on_a, self.session.matching), 0)

    def carry(self, side: int) -> None:
        """Add a copy of the chosen layer, which lies on `side`, that lies on the other."""
        with self.job.guard():
            self._add_layers(carrier(self.layer.layers[0], self.session.matching, side), 1 - side)

    def _add_layers(self, work: Callable[[], list[LayerData]], side: int) -> None:
        def done(found: list[LayerData]) -> None:
            layers = [self.viewer.add_layer(Layer.create(*parts)) for parts in found]
            self._carried |= {layer.unique_id: side for layer in layers}
            if self.native.isVisible():
                self.mode.value = _ALONE[side]
                self.refresh()
            else:
                self.view.arrangement.hide_others()
            self.job.say(f"Added {', '.join(repr(layer.name) for layer in layers)}.")

        self.job.start(work, done, "Carrying")

    def _on_add(self) -> None:
        if self._has_layers:  # a tool of another layer would take the clicks
            self.viewer.layers.selection.active = self.view.painters[0].regions
        self.refresh()

    @property
    def _has_layers(self) -> bool:
        """Whether the result is on the canvas. A window that closes removes its layers first."""
        return any(painter.regions is not None for painter in self.view.painters)

    def _on_layers(self, _: Any = None) -> None:
        self.layer.reset_choices()

    def _on_replaced(self) -> None:
        self.marks.half = None
        self.job.forget()

    def _on_refused(self, reason: str) -> None:
        self.hint.say(reason, warning=True)

    def _show(self) -> None:
        if self.session.context is None or not self.native.isVisible():
            self._leave()
        elif self.view.painting:
            self._soon.start(20)
        elif self._has_layers:
            self._arrangement = self._arrangement or self.view.arrangement.name
            self._arrange(SIDE_BY_SIDE)
            self._show_controls()
            self._show_canvas()

    def _leave(self) -> None:
        if self._arrangement:
            self.view.tool = self.marks.half = None
            self._warped = None, []
            self.add_button.native.setChecked(False)
            self.marks.draw([], residuals=False)
            self.preview.close()
            if self._has_layers:
                self.view.arrangement.hide_others()
                self._frame(None)
                self._arrange(self._arrangement)
                self.view.take_keys()
            self._arrangement, self._painted, self._framed = "", (), None

    def _arrange(self, name: str) -> None:
        if self.view.arrangement.name != name:
            self.view.arrangement.name, self._framed = name, None
            self.view.rearrange()
            self.view.fit()
            self.view.arranged.emit()

    def _show_controls(self) -> None:
        matching, pixels = self.session.matching, self.marks.pixels
        mapping, a, b = matching.mapping, matching.tree_a, matching.tree_b
        words = [pose(matching), *fit_in_words(matching)] if mapping else ["There is no map between the two"]
        self.figures.say("\n".join(f"{sentence}." for sentence in words), warning=mapping is None)
        warps = mapping is not None and a.has_pixels and b.has_pixels
        modes = [BOTH, *[OVERLAY, CHECKERBOARD] * warps, *_ALONE * (mapping is not None)]
        self.mode.offer(list(zip(modes, modes)), self.mode.value)
        self.squares.visible = self.mode.value == CHECKERBOARD
        self.residuals.enabled = mapping is not None and len(mapping.points_a) > 0
        self.warp_button.enabled = warps
        for control in self.carry_buttons:
            control.enabled = mapping is not None and bool(self.layer.layers)

        steerable = matching.settings.method == "layout" and a.ndim == b.ndim
        self.load_button.enabled = self.solve_button.enabled = steerable
        self.add_button.enabled = steerable and self.mode.value not in _ALONE
        adding = self.add_button.enabled and self.add_button.native.isChecked()
        self.add_button.native.setChecked(adding)
        self.view.tool, self.marks.half = (self.marks.click, self.marks.half) if adding else (None, None)
        self.save_button.enabled = bool(pixels.size)
        self.delete_button.enabled = bool(pixels.size or self.marks.half)
        self.hint.say(
            self._hint() if steerable else "Landmarks need one specimen, in two planes or two volumes."
        )
        lines = [f"{k}.  {_place(x)} → {_place(y)}" for k, (x, y) in enumerate(zip(*pixels), 1)]
        if mapping and lines:
            lines = [
                f"{x},  {length(miss, matching)} off" for x, miss in zip(lines, landmark_misses(matching))
            ]
        if lines != [self.list.item(k).text() for k in range(self.list.count())]:
            self.list.clear()
            self.list.addItems(lines)

    def _hint(self) -> str:
        count, half, mode = self.marks.pixels.shape[1], self.marks.half, self.mode.value
        names = [f"{x} ({tint})" if mode == OVERLAY else x for x, tint in zip(SIDES, TINTS)]
        if half:
            return f"Now click the same place in {names[1 - half[0]]}."
        if self.view.tool:
            return f"{counted(count, 'pair')} so far. Click a place in {names[0]}."
        return "" if count else "Press Add. Three pairs start a match, and one can mend it."

    def _show_canvas(self) -> None:
        mode, selection = self.mode.value, set(self.viewer.layers.selection)
        side, self.marks.on_a = int(mode == ONLY_B), mode in (OVERLAY, CHECKERBOARD)
        residuals = self.residuals.enabled and self.residuals.value and not side
        self.marks.draw([] if mode in _ALONE else [0, 1], residuals=residuals)
        if mode == BOTH:
            self._painted = ()
            self.preview.keep([])
            shown = [layer for painter in self.view.painters for layer in _plainest(painter)]
        else:
            self._paint(mode, side)
            shown = [
                x for x in self.viewer.layers if self._carried.get(x.unique_id) == side and mode in _ALONE
            ]
        self.preview.show_alone(self.marks.layers + shown)
        self._frame(None if mode == BOTH else side)
        self.viewer.layers.selection = selection & set(self.viewer.layers)

    def _frame(self, side: int | None) -> None:
        """Look at one side where it lies, or at both, unless the camera was set on that before."""
        if side == self._framed:
            return
        self._framed = side
        if side is None:
            self.view.fit()
            return
        painter = self.view.painters[side]
        look_at(self.viewer, box := bounds(painter.home, painter.extent))
        go_to_plane(self.viewer, np.clip(self.viewer.dims.point[-box.shape[1] :], *box))

    def _paint(self, mode: str, side: int) -> None:
        """Put the channels of a view into the preview. B is warped once for each map."""
        matching, count, (mapping, warped) = self.session.matching, self.squares.value, self._warped
        if self._painted == (painted := (matching.mapping, mode, count)):
            return
        self._painted, warped = painted, warped if mapping is matching.mapping else []

        def work() -> tuple[list[Channel], list[Channel]]:
            if mode in _ALONE:
                return warped, channels(matching, side)
            both = warped or both_on_a(matching)
            return both, [overlaid(x) if mode == OVERLAY else checkered(x, count) for x in both]

        def done(result: tuple[list[Channel], list[Channel]]) -> None:
            if self._painted == painted:
                self._warped, selection = (matching.mapping, result[0]), set(self.viewer.layers.selection)
                self.preview.paint(result[1], LayerPlacement.of_side(matching, side))
                self.viewer.layers.selection = selection & set(self.viewer.layers)

        self.preview_job.start(work, done, "Warping")


class _OnShowAndHide(QObject):
    """Starts a timer when its widget comes into view, and calls `hidden` when it goes."""

    def __init__(self, widget: Any, shown: QTimer, hidden: Callable[[], None]) -> None:
        super().__init__(widget)
        self._shown, self._hidden = shown, hidden

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Show:
            self._shown.start(0)
        elif event.type() == QEvent.Type.Hide and not event.spontaneous():  # not when the window is minimised
            self._hidden()
        return False


def _plainest(painter: Painter) -> list[Layer]:
    """A side's image, on which landmarks stand out; or without one, its regions."""
    return [layer for layer in painter.layers if painter.tree.image is None or isinstance(layer, Image)]


def _place(pixel: np.ndarray) -> str:
    return f"({', '.join(map(figure, pixel))})"

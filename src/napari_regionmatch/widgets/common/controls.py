"""Small magicgui building blocks that the widgets share."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakMethod

from magicgui.types import FileDialogMode
from magicgui.widgets import ComboBox, Container, FileEdit, PushButton, Widget, show_file_dialog
from napari.utils.history import get_save_history, update_save_history
from qtpy.QtWidgets import QComboBox, QSizePolicy
from superqt import QCollapsible

from ..._files import with_extension

# Collected with a closed panel, a slot may be emptied before Qt calls it, which crashes PyQt.
_pending: set[Callable[..., None]] = set()


def unproxied(viewer: Any) -> Any:
    """The viewer itself. Through the proxy that napari hands to plugins, layers lose their identity."""
    return inspect.unwrap(viewer)


def follow(signal: Any, method: Callable[..., object]) -> None:
    """Connect a widget's method to a signal that outlives it, until Qt deletes the widget."""
    signal.connect(method)
    weak = WeakMethod(method)

    def stop(*_: object) -> None:
        _pending.discard(stop)
        if (alive := weak()) is not None:
            signal.disconnect(alive)

    _pending.add(stop)
    method.__self__.native.destroyed.connect(stop)  # type: ignore[attr-defined]


def follow_layers(viewer: Any, method: Callable[..., object]) -> None:
    """`follow` every change to the viewer's list of layers."""
    for event in ("inserted", "removed", "renamed", "reordered"):
        follow(viewer.layers.events[event], method)


def follow_clicks(viewer: Any, method: Callable[..., object]) -> None:
    """Make a widget's method one of the viewer's mouse callbacks, until Qt deletes the widget."""
    callbacks = viewer.mouse_drag_callbacks
    callbacks.append(method)
    method.__self__.native.destroyed.connect(lambda *_: method in callbacks and callbacks.remove(method))  # type: ignore[attr-defined]


def tight(container: Container, spacing: int = 4) -> Container:
    """The container, without its margins and with its widgets close together."""
    container.margins = (0, 0, 0, 0)
    container.native.layout().setSpacing(spacing)
    return container


def column(*widgets: Widget, labels: bool = False) -> Container:
    """Widgets below each other, perhaps each with its label."""
    return tight(Container(widgets=list(widgets), labels=labels))


def row(*widgets: Widget) -> Container:
    """Widgets beside each other."""
    return tight(Container(widgets=list(widgets), layout="horizontal", labels=False))


def button(text: str, tooltip: str, action: Callable[[], object], *, main: bool = False) -> PushButton:
    """A button that calls `action`. The `main` one of a widget stands out."""
    widget = PushButton(text=text, tooltip=tooltip)
    if main:
        widget.native.setStyleSheet("font-weight: bold; padding: 7px")
    widget.clicked.connect(lambda: action())
    return widget


class Choice(ComboBox):
    """A drop-down list that long names cannot widen, and whose owner keeps its choices up to date."""

    def __init__(self, tooltip: str, choices: Sequence[Any] = (), value: Any = None, **options: Any) -> None:
        super().__init__(tooltip=tooltip, **options)
        self.choices = choices
        if value is not None:
            self.value = value
        self.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.native.setMinimumContentsLength(5)
        self.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def offer(self, choices: list[tuple[str, Any]], value: Any) -> None:
        """Change the choices and the value without a signal."""
        with self.changed.blocked():
            if choices != [(self.native.itemText(k), item) for k, item in enumerate(self.choices)]:
                self.native.clear()
                self.choices = choices
            self.value = value if value in self.choices else choices[0][1]

    def reset_choices(self, *_: Any) -> None:
        """napari calls this whenever layers change; magicgui would go back to the first choices."""


class FileChoice(FileEdit):
    """A file that may be left out."""

    def __init__(self, label: str, tooltip: str, patterns: str) -> None:
        super().__init__(label=label, tooltip=tooltip, filter=patterns)
        self.choose_btn.text, self.choose_btn.max_width = "…", 26
        self.line_edit.native.setPlaceholderText("none")

    @property
    def path(self) -> Path | None:
        typed = self.line_edit.value.strip().strip('"')
        return Path(typed).expanduser() if typed else None


def folded(title: str, tooltip: str, content: Widget) -> Container:
    """`content` behind a heading that unfolds it."""
    fold = QCollapsible(title, collapsedIcon="▶")
    fold.toggleButton().setToolTip(tooltip)
    fold.layout().setContentsMargins(0, 0, 0, 0)
    fold.addWidget(content.native)
    fold.setDuration(0)
    container = column()
    container.native.layout().addWidget(fold)
    return container


def ask_for_file(title: str, suggestion: str = "") -> Path | None:
    """A file to save under a suggested name, or without one, a file to open. None if the user cancels."""
    mode = FileDialogMode.OPTIONAL_FILE if suggestion else FileDialogMode.EXISTING_FILE
    chosen = show_file_dialog(mode, title, str(Path(get_save_history()[0], suggestion)))
    if not chosen:
        return None
    update_save_history(chosen)
    return with_extension(Path(chosen), Path(suggestion).suffix) if suggestion else Path(chosen)

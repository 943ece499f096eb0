"""The plugin's dock widgets: one of each in a window, as tabs of each other."""

from functools import partial
from typing import Any, TypeVar

from magicgui.widgets import Container
from qtpy.QtCore import QSize, QTimer
from qtpy.QtWidgets import QDockWidget, QMainWindow

from .controls import unproxied

Kind = TypeVar("Kind")


class _OnePerWindow(type(Container)):  # type: ignore[misc]
    """napari names a dock in one way from its menu and in another from a script, and so would open both."""

    def __call__(cls, napari_viewer: Any) -> Any:
        viewer = unproxied(napari_viewer)
        docked: list[Panel] = _docked(viewer, cls)
        if docked:
            viewer.window.remove_dock_widget((panel := docked[0]).native)
        else:
            panel = super().__call__(napari_viewer)
        if (window := main_window(viewer)) is not None:
            once_docked = QTimer(panel.native, singleShot=True)
            once_docked.timeout.connect(partial(_tabify, viewer, type(panel), window.size()))
            once_docked.timeout.connect(once_docked.deleteLater)
            once_docked.start()
        return panel


class Panel(Container, metaclass=_OnePerWindow):
    """A dock widget. Asking for a second moves the first, with all that it holds, to the new dock."""


def open_panel(viewer: Any, title: str) -> Any:
    """Bring the panel with this title to the front, and open it first if need be."""
    viewer = unproxied(viewer)
    panels = viewer.window.dock_widgets
    known = [x for name, x in panels.items() if isinstance(x, Panel) and name.startswith(f"{title} (")]
    panel = known[0] if known else viewer.window.add_plugin_dock_widget("napari-regionmatch", title)[1]
    panel.native.parent().show()
    panel.native.parent().raise_()
    return panel


def main_window(viewer: Any) -> QMainWindow | None:
    """The viewer's window, unless it has none or that is closed."""
    try:
        return viewer.window.main_menu.window() if hasattr(viewer, "window") else None
    except RuntimeError:  # Qt has deleted it
        return None


def _docked(viewer: Any, kind: type[Kind]) -> list[Kind]:
    widgets = viewer.window.dock_widgets.values() if hasattr(viewer, "window") else ()
    return [widget for widget in widgets if isinstance(widget, kind)]


def _tabify(viewer: Any, kind: type[Panel], size: QSize) -> None:
    """Two panels above each other do not fit a laptop's screen, and make the window grow beyond it."""
    window = main_window(viewer)
    if window is None or not (panels := _docked(viewer, kind)):
        return
    dock: QDockWidget = panels[0].native.parent()
    for other in (panel.native.parent() for panel in _docked(viewer, Panel)):
        beside = window.dockWidgetArea(other) == window.dockWidgetArea(dock)
        if other is not dock and beside and other.isVisible() and not other.isFloating():
            window.tabifyDockWidget(other, dock)
            dock.raise_()
            window.layout().activate()
            if not (window.isMaximized() or window.isFullScreen()):
                window.resize(size)
            return

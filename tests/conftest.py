"""Fixtures for tests in a real napari window. On Linux, pytest-xvfb supplies the display."""

import gc

import pytest


@pytest.fixture(scope="session")
def window(qapp):
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1280, 800)
    gc.freeze()  # napari collects garbage whenever a layer goes, which is slow over all its own objects
    yield viewer
    gc.unfreeze()
    viewer.close()


@pytest.fixture
def viewer(window, qtbot, no_warm_up):
    """An empty viewer. All tests share its window, since opening one takes seconds."""
    from qtpy.QtWidgets import QMessageBox

    from napari_regionmatch.widgets.common.panels import main_window
    from napari_regionmatch.widgets.view.result_view import ResultView

    yield window
    window.window.remove_dock_widget("all")
    window.layers.clear()
    window.dims.ndisplay = 2
    view = ResultView.of(window)
    qtbot.waitUntil(lambda: view.session.context is None and not view.painting)
    for box in main_window(window).findChildren(QMessageBox):  # which offer to save corrections
        box.done(QMessageBox.StandardButton.Discard)
    qtbot.wait(10)  # Mesa can crash if shapes arrive in the same turn that empties the viewer.


@pytest.fixture
def no_warm_up(monkeypatch):
    """Keep the widgets from compiling everything in the background."""
    monkeypatch.setattr("napari_regionmatch.widgets.match.panel.warm_up", lambda: None)
    monkeypatch.setattr("napari_regionmatch.widgets.tree.panel.warm_up_trees", lambda: None)


@pytest.fixture
def paint_at_once(monkeypatch):
    monkeypatch.setattr("napari_regionmatch.widgets.view.result_view._TURN", float("inf"))

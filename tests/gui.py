"""Using the plugin as a user does: with mouse and key events on a real window."""

import numpy as np
from napari._app_model import get_app_model
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import napari_regionmatch as rm
from napari_regionmatch.widgets.view.result_view import ResultView


def dock(viewer, name="Match regions"):
    return viewer.window.add_plugin_dock_widget("napari-regionmatch", name)[1]


def settle(qtbot, widget):
    view = ResultView.of(widget.viewer)
    qtbot.waitUntil(lambda: not widget.job.running and not view.painting, timeout=300_000)


def run(qtbot, widget):
    """Press the widget's main button, and give its message."""
    widget.run_button.native.click()
    settle(qtbot, widget)
    return widget.job.message.value


def press(control):
    """Click a button or a check box with the mouse."""
    QApplication.processEvents()
    QTest.mouseClick(control.native, Qt.MouseButton.LeftButton, pos=QPoint(8, control.native.height() // 2))


def canvas():
    return next(w for w in QApplication.allWidgets() if w.inherits("QOpenGLWidget") and w.isVisible())


def click(viewer, side, label, modifier=Qt.KeyboardModifier.NoModifier, level=-1, ratio=1):
    """Click an object where napari draws its layer. `ratio` converts that layer's units to the viewer's."""
    QApplication.processEvents()
    layer, matching = viewer.layers[f"{side} regions"], current(viewer)
    tree = matching.tree_a if side == "A" else matching.tree_b
    if tree.has_pixels:
        pixels = np.argwhere(tree.mask(tree.nodes([label], level)))
        place = pixels[np.linalg.norm(pixels - pixels.mean(0), axis=1).argmin()]
    else:
        place = np.atleast_2d(layer.data[list(layer.features["label"]).index(label)]).mean(0)
    click_at(viewer, layer, place, modifier, ratio)


def click_at(viewer, layer, place, modifier=Qt.KeyboardModifier.NoModifier, ratio=1):
    """Click where napari draws this point of a layer's data."""
    world = ratio * np.array(layer.data_to_world(place))
    camera, size = viewer.scene.camera, np.array(viewer.canvas.viewbox_size(viewer.layers))
    y, x = (world[-2:] - camera.center[-2:]) * camera.zoom + size / 2
    x += viewer.canvas.grid.position(viewer.layers.index(layer), viewer.layers)[1] * (
        viewer.canvas.size[1] - size[1]
    )
    QTest.mouseClick(canvas(), Qt.MouseButton.LeftButton, modifier, QPoint(round(x), round(y)))


def key(name, modifier=Qt.KeyboardModifier.NoModifier):
    QTest.keyClick(canvas(), getattr(Qt.Key, f"Key_{name}"), modifier)


def current(viewer):
    return viewer.layers["A regions"].metadata["regionmatch"]


def selected(viewer):
    """The ids of the selected shapes, in A and in B."""
    layers = (viewer.layers[f"{side} regions"] for side in "AB")
    return [set(layer.features["label"].iloc[list(layer.selected_data)]) for layer in layers]


def links(matching):
    return set(
        matching.table().dropna(subset=["label_a", "label_b"])[["label_a", "label_b"]].itertuples(False, None)
    )


def blocks(ids, size=10):
    """A mask of squares with gaps between them."""
    return np.kron(ids, np.pad(np.ones((size - 2, size - 2), int), 1))


def small_matching():
    """1 is 11; 2 split into 12 and 13; 3 is (wrongly, and unsurely) 15; 4 and 14 are unmatched."""
    a, b = (
        rm.build_tree(labels=blocks([[1, 2, 0], [3, 4, 0]])),
        rm.build_tree(labels=blocks([[11, 12, 13], [14, 15, 0]])),
    )
    pairs = np.c_[a.nodes([1, 2, 2, 3]), b.nodes([11, 12, 13, 15])]
    return rm.Matching(a, b, pairs, np.array([0.99, 0.8, 0.9, 0.3]))


def menu(viewer, command, title):
    """Run a panel's entry in the Plugins menu, and give it."""
    get_app_model().commands.execute_command(f"napari-regionmatch.{command}").result()
    QApplication.processEvents()
    return next(widget for name, widget in viewer.window.dock_widgets.items() if name.startswith(title))


def cells(table, column):
    model = table.model()
    return [model.data(model.index(row, column)) for row in range(model.rowCount())]


def click_row(view, index, modifier=Qt.KeyboardModifier.NoModifier):
    view.scrollTo(index)
    QApplication.processEvents()
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, modifier, view.visualRect(index).center())


def click_node(browser, node, modifier=Qt.KeyboardModifier.NoModifier):
    click_row(browser, browser.items.index_of(node).siblingAtColumn(1), modifier)


def open_page(tabs, title):
    QApplication.processEvents()
    number = next(k for k in range(tabs.count()) if tabs.tabText(k).startswith(title))
    QTest.mouseClick(tabs.tabBar(), Qt.MouseButton.LeftButton, pos=tabs.tabBar().tabRect(number).center())
    QApplication.processEvents()


def type_into(field, text):
    field.native.selectAll()
    QTest.keyClick(field.native, Qt.Key.Key_Delete)
    QTest.keyClicks(field.native, text)
    QTest.keyClick(field.native, Qt.Key.Key_Return)

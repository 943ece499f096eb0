import numpy as np
import pytest
from gui import canvas, click_node, dock, run, type_into
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QSlider

import napari_regionmatch as rm
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.tree.levels import levels


@pytest.mark.parametrize("eager_pixels", [2**22, 0])
def test_levels_are_browsed_described_and_kept(viewer, qtbot, monkeypatch, eager_pixels):
    monkeypatch.setattr("napari_regionmatch.widgets.tree.panel._EAGER_PIXELS", eager_pixels)
    image = viewer.add_image(
        cell_pair(shape=(128, 128)).image_a, name="cells", scale=(2, 2), translate=(5, 9)
    )
    widget = dock(viewer, "Segmentation tree")
    assert run(qtbot, widget) == ""
    tree, layer = rm.build_tree(image.data, spacing=2), viewer.layers["cells tree"]
    for level in (widget.level.max, 1):
        widget.level.value = level
        assert (np.asarray(layer.data) == levels(tree)[level][tree.leaves] + 1).all()
    labels = np.asarray(layer.data)
    assert labels.min() == 0 and layer.features["area"][labels.max()] == 4 * (labels == labels.max()).sum()
    assert "mean_intensity" in layer.get_status((125, 129), world=True)["coordinates"]

    widget.keep_button.native.click()
    widget.level.value = 0
    kept = viewer.layers["cells level 1"]
    assert (kept.data == labels).all() and kept.data_to_world((1, 1)) == (7, 11)
    image.data = image.data[::-1]
    assert "'cells' has changed" in widget.summary.value
    run(qtbot, widget)
    assert list(viewer.layers) == [image, layer, kept]


def test_the_tree_and_the_canvas_follow_each_other_and_regions_are_filtered(viewer, qtbot):
    image = np.zeros((96, 96))
    image[8:40, 8:40], image[16:26, 16:26], image[50:90, 40:90], image[60:72, 60:72] = 100, 200, 80, 160
    viewer.add_image(image, name="cells")
    widget = dock(viewer, "Segmentation tree")
    run(qtbot, widget)
    layer, regions, result = viewer.layers["cells tree"], widget.regions, widget.result
    widget.level.max, widget.level.value = 5, 0
    track = widget.level.native.findChild(QSlider)
    QTest.mouseClick(track, Qt.MouseButton.LeftButton, pos=QPoint(track.width() - 3, track.height() // 2))
    assert widget.level.value == 1
    widget.level.max, widget.level.value = len(result.nodes) - 1, 0
    assert widget.summary.value == "Level 0: 2 regions of about 1,512 px"

    camera = viewer.scene.camera
    y, x = (np.array([10, 10]) - camera.center[1:]) * camera.zoom + np.divide(viewer.canvas.size, 2)
    QTest.mouseClick(canvas(), Qt.MouseButton.LeftButton, pos=QPoint(int(x), int(y)))
    assert [index.data() for index in regions.selectedIndexes()] == [str(layer.data[10, 10]), "1,024", "2"]
    click_node(regions, nucleus := result.hierarchy.children(widget.selected)[-1])
    assert (layer.data == nucleus + 1).sum() == 100
    corners = viewer.layers["tree selection"].data[:, 0]
    assert (corners.min(), corners.max()) == pytest.approx((15.5, 25.5), abs=1)

    type_into(widget.limits.rows[1][1], "150")
    assert ((layer.data > 0) == (image > 150)).all() and "2 filtered out" in widget.summary.value
    widget.keep_button.native.click()
    assert (viewer.layers[-1].data == layer.data).all()


def test_without_an_image_it_asks_for_one(viewer, qtbot):
    assert "Choose an image" in run(qtbot, dock(viewer, "Segmentation tree"))

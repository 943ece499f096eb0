import numpy as np
import pytest
from gui import canvas, click_node, dock, run, type_into
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QSlider
from scipy import ndimage as ndi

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
    image = viewer.add_image(cell_pair(shape=(128, 128)).image_a, name="cells").data
    widget = dock(viewer, "Segmentation tree")
    run(qtbot, widget)
    layer, regions = viewer.layers["cells tree"], widget.regions
    widget.level.value = 0
    sizes = np.bincount(layer.data.ravel())[1:]
    assert (
        f"{np.count_nonzero(sizes)} regions of about {np.median(sizes[sizes > 0]):.0f}"
        in widget.summary.value
    )

    camera, pixels = viewer.scene.camera, np.argwhere(layer.data == sizes.argmax() + 1)
    y, x = (pixels.mean(0) - camera.center[1:]) * camera.zoom + np.divide(viewer.canvas.size, 2)
    QTest.mouseClick(canvas(), Qt.MouseButton.LeftButton, pos=QPoint(int(x), int(y)))
    assert [index.data() for index in regions.selectedIndexes()][:2] == [
        str(sizes.argmax() + 1),
        str(len(pixels)),
    ]
    click_node(regions, part := widget.result.hierarchy.children(widget.selected)[0])
    pixels, corners = np.argwhere(layer.data == part + 1), viewer.layers["tree selection"].data[:, 0]
    assert widget.level.value > 0 and corners.min(0) == pytest.approx(pixels.min(0), abs=1.5)

    whole = layer.data
    with np.errstate(invalid="ignore"):
        means = ndi.mean(image, whole, np.arange(whole.max() + 1))
    type_into(widget.limits.rows[1][1], str(least := round(np.nanmedian(means))))
    assert (layer.data == whole * (means >= least)[whole]).all() and "filtered out" in widget.summary.value
    widget.keep_button.native.click()
    assert (viewer.layers[-1].data == layer.data).all()


def test_a_click_on_the_sliders_track_goes_one_level(viewer):
    widget = dock(viewer, "Segmentation tree")
    widget.level.max, widget.browser.visible = 5, True
    track = widget.level.native.findChild(QSlider)
    QApplication.processEvents()
    QTest.mouseClick(track, Qt.MouseButton.LeftButton, pos=QPoint(track.width() - 3, track.height() // 2))
    assert widget.level.value == 1


def test_without_an_image_it_asks_for_one(viewer, qtbot):
    assert "Choose an image" in run(qtbot, dock(viewer, "Segmentation tree"))

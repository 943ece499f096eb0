import numpy as np
import pytest
from gui import dock, run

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


def test_without_an_image_it_asks_for_one(viewer, qtbot):
    assert "Choose an image" in run(qtbot, dock(viewer, "Segmentation tree"))

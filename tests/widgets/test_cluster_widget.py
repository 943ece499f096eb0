import numpy as np
from gui import dock, run
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from skimage import io

from benchmarks.appearance.creatures import creature
from napari_regionmatch.widgets.cluster.panel import FOLDER, FRAMES

IMAGES = [creature(kind, k)[0] for k, kind in enumerate(["duck", "beetle"] * 3)]


def test_layers_are_clustered_recut_and_saved(viewer, qtbot, tmp_path):
    widget = dock(viewer, "Cluster images")
    assert "at least two" in run(qtbot, widget)
    for k, image in enumerate(IMAGES):
        viewer.add_image(image, name=f"<b>{k}")
    widget.clusters.value = 2
    assert run(qtbot, widget) == ""
    assert widget.result.labels.tolist() == [1, 2] * 3
    assert widget.thumbnails.count() == 2 + 6

    QTest.mouseDClick(widget.matrix, Qt.MouseButton.LeftButton, pos=widget.matrix.rect().topRight())
    assert {int(layer.name[-1]) % 2 for layer in viewer.layers.selection} == {0, 1}
    widget.clusters.value = 7
    assert "from 1 to 6" in widget.job.message.value
    widget.clusters.value = 1
    assert widget.summary.value == "6 images in 1 cluster of 6."
    widget.save(tmp_path)
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"clusters.csv", "distances.csv", "clusters.png"}
    viewer.layers[0].data = IMAGES[1]
    assert "has changed" in widget.summary.value


def test_frames_of_a_stack(viewer, qtbot):
    viewer.add_image(np.array(IMAGES), rgb=True)
    widget = dock(viewer, "Cluster images")
    widget.kind.value = FRAMES
    run(qtbot, widget)
    assert widget.result.labels.tolist() == [1, 2] * 3
    widget.open(5)
    assert viewer.dims.current_step[0] == 5


def test_a_folder(viewer, qtbot, tmp_path):
    for k, image in enumerate(IMAGES):
        io.imsave(tmp_path / f"{k}.png", image)
    widget = dock(viewer, "Cluster images")
    widget.kind.value = FOLDER
    assert "Choose a folder" in run(qtbot, widget)
    widget.folder.value = tmp_path
    run(qtbot, widget)
    widget.open(3)
    widget.open(3)
    (layer,) = viewer.layers
    np.testing.assert_array_equal(layer.data, IMAGES[3])

import numpy as np
import pytest
from gui import dock
from qtpy.QtCore import Qt

from napari_regionmatch.parts.sample import NAMES, larva
from napari_regionmatch.widgets.common.camera import in_sight

LARVAE = [larva(seed, angle=0, side=160) for seed in range(4)]


def press(qtbot, widget, button):
    button.native.click()
    qtbot.waitUntil(lambda: not widget.job.running, timeout=300_000)
    return widget.job.message.value


def test_the_sample_takes_two_presses(viewer, qtbot):
    viewer.open_sample("napari-regionmatch", "larvae")
    viewer.layers["new larvae"].data = viewer.layers["new larvae"].data[:2]
    widget = dock(viewer, "Learn parts")
    press(qtbot, widget, widget.run_button)
    assert "7 parts in 2D, from 5 examples, any way up" in widget.summary.value
    viewer.scene.camera.center, viewer.scene.camera.zoom = (50, 50), 4
    assert press(qtbot, widget, widget.find_button).startswith("Found 14 of 14 parts")

    found = viewer.layers["new larvae parts"]
    assert found.features["part"].tolist() == [*NAMES] * 2 and found.features["score"].min() > 0.3
    errors = np.linalg.norm(found.data[7:] - np.insert(larva(6).points, 0, 1, axis=1), axis=1)
    assert np.median(errors) < 2 and errors.max() < 8
    assert np.array_equal(found.translate, viewer.layers["new larvae"].translate)
    low, high = in_sight(viewer)[:, 1:]
    assert all(((low < (at := found.data_to_world(point)[1:])) & (at < high)).all() for point in found.data)


def test_scaled_layers_and_results_that_the_user_edited(viewer, qtbot):
    for k, one in enumerate(LARVAE):
        image = viewer.add_image(one.image, name=f"larva {k}", scale=(0.5, 0.5), translate=(0, 100 * k))
        if k < 3:
            viewer.add_points([image.data_to_world(point) for point in one.points])
    widget = dock(viewer, "Learn parts")
    press(qtbot, widget, widget.run_button)
    for _ in range(2):
        press(qtbot, widget, widget.find_button)
    found = viewer.layers[-1]
    assert len(viewer.layers) == 8 and found.data == pytest.approx(LARVAE[3].points, abs=3)

    found.data = edited = found.data + 5
    press(qtbot, widget, widget.find_button)
    assert len(viewer.layers) == 9 and np.array_equal(found.data, edited)


def test_labels_teach_a_model_that_is_saved_and_names_a_mask(viewer, qtbot, tmp_path):
    stack = np.array([one.labels for one in LARVAE])
    stack[3] = 0
    viewer.add_labels(stack, features={"index": range(1, 8), "name": NAMES})
    widget = dock(viewer, "Learn parts")
    press(qtbot, widget, widget.run_button)
    widget.save(tmp_path / "larva.parts")
    viewer.window.remove_dock_widget("all")

    widget = dock(viewer, "Learn parts")
    widget.open(tmp_path / "larva.parts")
    viewer.add_labels((LARVAE[3].labels * 3) % 8, name="<b>mask")
    press(qtbot, widget, widget.find_button)
    found = viewer.layers["<b>mask parts"]
    assert np.array_equal(found.data, LARVAE[3].labels) and found.features["part"].tolist() == [*NAMES]


def test_points_are_named_in_their_own_coordinates(viewer, qtbot):
    for one in LARVAE[:3]:
        viewer.add_points(one.points, features={"part": NAMES})
    widget = dock(viewer, "Learn parts")
    press(qtbot, widget, widget.run_button)
    viewer.add_points(LARVAE[3].points[:0:-1] / (5, 1), scale=(5, 1), name="spots")
    assert press(qtbot, widget, widget.find_button).startswith("Found 6 of 7")
    found = viewer.layers["spots parts"]
    assert found.features["part"].tolist() == [*NAMES[1:]]
    assert found.data * found.scale == pytest.approx(LARVAE[3].points[1:])


def test_mistakes_and_cancel_leave_a_message_and_no_model(viewer, qtbot):
    widget = dock(viewer, "Learn parts")
    assert "Tick the Points or Labels layers" in press(qtbot, widget, widget.run_button)
    viewer.add_points(name="empty")
    for name, count in ("first", 7), ("second", 6), ("third", 7):
        viewer.add_points(LARVAE[0].points[:count], name=name)
    assert "'first' has 7, 'second' has 6" in press(qtbot, widget, widget.run_button)

    widget.examples.item(2).setCheckState(Qt.CheckState.Unchecked)
    widget.run_button.native.click()
    widget.job.cancel_button.native.click()
    assert widget.job.message.value == "Cancelled." and widget.model is None

"""A whole slide's result in a real window."""

import shutil

import numpy as np
from gui import click_at, current, dock, key, press, settle
from qtpy.QtCore import Qt

import napari_regionmatch as rm
from benchmarks.slides import write_pair


def test_a_slide_opens_over_its_pyramid_and_is_corrected(viewer, qtbot, tmp_path):
    write_pair(tmp_path, 320)
    slides = [rm.Slide(tmp_path / f"{side}.zarr", labels=tmp_path / f"labels_{side}.zarr") for side in "ab"]
    rm.match_slides(*slides, tile=200).save(path := tmp_path / "slide.regionmatch")
    viewer.open(path, plugin="napari-regionmatch")
    widget, shapes = dock(viewer), viewer.layers["A regions"]
    settle(qtbot, widget)
    assert [level.shape for level in viewer.layers["B image"].data] == [(320, 320), (80, 80), (20, 20)]
    painted = np.r_[0, shapes.features["label"]][shapes.to_labels((320, 320))]
    mask = rm.read_image(tmp_path / "labels_a.zarr").data
    assert np.mean(painted[mask > 0] == mask[mask > 0]) > 0.9

    widget.view.fit()
    one, other = rm.measured_table(current(viewer)).query("kind == 'one-to-one'").iloc[:2].itertuples()
    click_at(viewer, shapes, (2 * one.y_a, 2 * one.x_a))
    click_at(
        viewer, viewer.layers["B regions"], (2 * other.y_b, 2 * other.x_b), Qt.KeyboardModifier.ShiftModifier
    )
    assert len(current(viewer).pinned) == 1, widget.review.hint.value
    press(widget.review.solve_button)
    settle(qtbot, widget)
    assert "Solved again" in widget.job.message.value
    assert current(viewer).table().set_index("label_a").at[one.label_a, "label_b"] == other.label_b
    for _ in range(2):
        key("Z", Qt.KeyboardModifier.ControlModifier)
    assert current(viewer).decisions().empty

    shutil.rmtree(tmp_path / "b.zarr")
    rm.show(rm.load(path), viewer, max_outlines=20)
    settle(qtbot, widget)
    assert "B is shown without its pixels" in widget.review.cautions.value and "B image" not in viewer.layers
    assert len(viewer.layers["B fills"].data) == len(current(viewer).tree_b) - 1

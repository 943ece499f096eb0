"""The Match tab, from layers to a result."""

import gc
import weakref

import numpy as np
import pytest
import tifffile
from gui import click, current, dock, links, menu, press, run, selected, settle, small_matching
from qtpy.QtWidgets import QAbstractButton, QAbstractSpinBox, QApplication, QComboBox, QLineEdit, QSlider

import napari_regionmatch as rm
from benchmarks.planes import tissue
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.widgets.__main__ import open_demo
from napari_regionmatch.widgets.view.arrangement import NAMES

SAMPLE = cell_pair(shape=(200, 200))


@pytest.fixture
def widget(viewer):
    viewer.add_labels(SAMPLE.labels_a.astype(np.uint16), name="<b>a</b>")
    viewer.add_labels(SAMPLE.labels_b.astype(np.uint16), name="b")
    return dock(viewer)


def test_the_demo_gives_what_a_script_gives(viewer, qtbot):
    open_demo(viewer)
    settle(qtbot, dock(viewer))
    sample = cell_pair()
    sides = (sample.image_a, sample.labels_a), (sample.image_b, sample.labels_b)
    assert links(current(viewer)) == links(rm.match(*(rm.build_tree(i, labels=m) for i, m in sides)))
    assert (viewer.layers["day 2 masks"].data == sample.labels_b).all()
    assert viewer.layers["day 2"].data_to_world((3, 4)) == (3, 4)


def test_the_sample_images_match_alone_and_against_masks(viewer, qtbot):
    viewer.open_sample("napari-regionmatch", "images")
    widget = dock(viewer)
    for masks in ([], [viewer.add_labels(cell_pair().labels_a.astype(np.uint16))]):
        widget.a.masks.choose(*masks)
        assert run(qtbot, widget) == ""
        assert len(viewer.layers["B regions"].data) >= len(np.unique(current(viewer).labels()[1])) - 1 > 100
        assert np.array_equal(current(viewer).labels()[0], cell_pair().labels_a) == bool(masks)
        assert current(viewer).mapping.rotation == pytest.approx(sample_angle(), abs=2)


def sample_angle():
    (y0, x0), (y1, x1) = cell_pair().b_to_a(np.array([[256.0, 0], [256, 512]]))
    return np.degrees(np.arctan2(y1 - y0, x1 - x0))


def test_two_frames_of_one_stack_and_nested_masks(viewer, qtbot):
    sample = cell_pair(nested=True, shape=(256, 256))
    stacks = [
        viewer.add_labels(np.stack(pair).astype(np.uint16)) for pair in zip(sample.masks_a, sample.masks_b)
    ]
    widget = dock(viewer)
    for side in widget.sides:
        side.masks.choose(*stacks)
    assert run(qtbot, widget) == ""
    expected = rm.match(
        rm.build_tree(labels=sample.masks_a), rm.build_tree(labels=sample.masks_b), tracking=True
    )
    assert current(viewer).table().equals(expected.table())
    assert current(viewer).metadata["name_b"].endswith("(frame 1)")


def test_clicks_land_when_the_sides_differ_in_units_and_transform(viewer, widget, qtbot):
    a, b = viewer.layers
    a.scale, a.translate, a.units = (0.5, 0.5), (40, -7), ("µm", "µm")
    b.scale, b.rotate, b.units = (500, 500), 20, ("nm", "nm")
    widget.controls["known_scale"].value = True
    assert run(qtbot, widget) == ""
    assert current(viewer).tree_b.spacing == pytest.approx((0.5, 0.5))
    assert current(viewer).metadata["unit_b"] == "µm"
    label_a, label_b = current(viewer).table().query("kind == 'one-to-one'").iloc[5][["label_a", "label_b"]]
    for side, label, ratio in (("A", label_a, 1000), ("B", label_b, 1)):
        widget.session.select(0, -1)
        click(viewer, side, label, ratio=ratio)
        assert selected(viewer) == [{label_a}, {label_b}]
    widget.review.arrangement.value = "In place"
    assert viewer.layers["B regions"].data_to_world((9, 70)) == pytest.approx(b.data_to_world((9, 70)))
    assert b.visible


def test_reruns_pile_up_nothing_and_keep_corrections(viewer, widget, qtbot):
    run(qtbot, widget)
    layers, first = list(viewer.layers), weakref.ref(current(viewer).tree_a)
    widget.run()
    run(qtbot, widget)
    gc.collect()
    assert list(viewer.layers) == layers and first() is None

    before = links(current(viewer))
    widget.session.edit(rm.reject(current(viewer), 1))
    rejected = before - links(current(viewer))
    run(qtbot, widget)
    assert rejected and not rejected & links(current(viewer))

    corrected = current(viewer)
    widget.b.masks.choose(viewer.layers[0])
    run(qtbot, widget)
    assert not len(current(viewer).rejected)
    widget.session.undo()
    settle(qtbot, widget)
    assert current(viewer).tree_b is corrected.tree_b


@pytest.mark.parametrize("during", [True, False])
def test_an_edited_input_marks_the_result_as_outdated(viewer, widget, qtbot, during):
    widget.run()
    if not during:
        settle(qtbot, widget)
    viewer.layers[0].paint((50, 50), 999)
    settle(qtbot, widget)
    assert (
        "'<b>a</b>' has changed" in widget.review.cautions.value and "A regions (outdated)" in viewer.layers
    )
    run(qtbot, widget)
    assert 999 in viewer.layers["A regions"].features["label"].tolist()


def test_inputs_may_be_renamed_or_deleted_and_the_widget_closed(viewer, widget, qtbot):
    widget.b.masks.choose(viewer.layers["b"])
    widget.run()
    viewer.layers["b"].name = "renamed"
    del viewer.layers[0]
    settle(qtbot, widget)
    assert widget.b.masks.boxes[0].current_choice == "renamed"
    assert run(qtbot, widget) == "Choose an image, masks, points or ROIs for A."

    viewer.window.remove_dock_widget("all")
    widget.native.deleteLater()
    qtbot.wait(20)
    label_a, label_b = current(viewer).table().query("kind == 'one-to-one'").iloc[0][["label_a", "label_b"]]
    click(viewer, "A", label_a)
    assert selected(viewer) == [{label_a}, {label_b}]
    viewer.add_image(np.eye(5))
    assert dock(viewer).review.table.model().rowCount() == len(current(viewer).table())


def test_prior_knowledge_and_its_mistakes(viewer, widget, qtbot, tmp_path):
    label_a, label_b = SAMPLE.links[0]
    for typed, cause in (("3 and 4", "Write known pairs as"), ("99999=1", "no region with the label 99999")):
        widget.pins.value = typed
        assert cause in run(qtbot, widget)
    widget.pins.value = f" {label_a} = {label_b}; "
    run(qtbot, widget)
    assert (
        current(viewer).table().query(f"label_a == {label_a} and kind != 'only-a'")["confidence"].max() == 1
    )

    widget.pins.value, widget.keep_corrections.value = "", False
    roi = viewer.add_shapes([[0, 0], [200, 130]], translate=(900, 0), name="roi")
    widget.rois[0].choose(roi)
    assert "'roi' misses its image" in run(qtbot, widget)
    roi.translate = (0, 0)
    run(qtbot, widget)
    matching = current(viewer)
    assert not len(matching.pinned)
    assert 100 < matching.tree_a.moments.centroid[matching.links[:, 0], 1].max() < 133

    rm.Settings(method="appearance", mirror=False, solver="replicator").save(tmp_path / "in.yaml")
    widget.load_settings(tmp_path / "in.yaml")
    widget.controls["max_nodes"].value = 50
    widget.save_settings(tmp_path / "out.yaml")
    assert rm.Settings.load(tmp_path / "out.yaml") == rm.Settings(
        "appearance", max_nodes=50, mirror=False, solver="replicator"
    )


def test_every_setting_that_is_obeyed_is_shown(widget):
    widget.controls["hierarchy"].value, widget.controls["aligned"].value = False, True
    widget.method.value = "appearance"
    assert widget.settings == rm.Settings("appearance", aligned=True)
    assert not widget.controls["aligned"].native.isHidden() and widget.controls["hierarchy"].native.isHidden()
    widget.controls["preset"].value = "published"
    assert widget.settings == rm.Settings("appearance", preset="published")
    assert widget.controls["aligned"].native.isHidden() and not widget.controls["shape"].native.isHidden()


def test_weights_learned_on_images_are_not_reused_on_masks(viewer, widget, qtbot):
    run(qtbot, widget)
    plain = current(viewer).table()
    widget.session.adopt(rm.LearnedWeights({"overlap": 16.0, "neighbours": -14.0}, 30, 1, 27))
    assert "weights were not used" in run(qtbot, widget)
    widget.session.adopt(None)
    assert current(viewer).table().equals(plain)


def test_mask_files_are_taken_as_they_open(viewer, qtbot, tmp_path):
    widget = dock(viewer)
    assert "Choose an image" in run(qtbot, widget)
    files = {"mon": "image_a", "mon_masks": "labels_a", "fri": "image_b", "fri_masks": "labels_b"}
    for name in ("fri_masks", "mon", "mon_masks", "fri"):
        tifffile.imwrite(tmp_path / f"{name}.tif", getattr(SAMPLE, files[name]).astype(np.uint16))
        assert type(viewer.open(tmp_path / f"{name}.tif")[0]).__name__ == "Image"
    chosen = [choice.layers[0].name for side in widget.sides for choice in (side.images, side.masks)]
    assert chosen == ["fri", "fri_masks", "mon", "mon_masks"] and not widget.job.message.visible
    press(widget.run_button)
    settle(qtbot, widget)
    assert np.array_equal(current(viewer).labels()[1], SAMPLE.labels_a)
    widget.a.masks.choose(viewer.layers["fri"])
    assert not widget.a.images.layers and "looks like an intensity image" in run(qtbot, widget)


@pytest.mark.parametrize("menu_first", [False, True])
def test_a_result_and_the_menu_share_one_panel(viewer, menu_first):
    first = menu(viewer, "match", "Match regions") if menu_first else None
    rm.show(small_matching(), viewer)
    first = first or dock(viewer)
    assert (dock(viewer) if menu_first else menu(viewer, "match", "Match regions")) is first
    QApplication.processEvents()
    assert len(viewer.window.dock_widgets) == 1 and first.review.table.isVisible()


@pytest.mark.parametrize("order", [1, -1])
def test_a_plane_is_reviewed_against_a_stack(viewer, qtbot, order):
    stack = tissue((30, 130, 130), np.random.default_rng(0), packed=False).astype(np.uint16)
    for labels in (np.rot90(stack[20]), stack)[::order]:
        viewer.add_labels(labels)
    widget = dock(viewer)
    assert run(qtbot, widget) == ""
    assert links(current(viewer)) == {(k, k) for k in np.unique(stack[20])[1:]}
    assert abs(viewer.dims.point[0] - 20) < 5

    plane, label = "AB"[order < 0], np.bincount(stack[20].ravel())[1:].argmax() + 1
    viewer.dims.set_point(0, 0)
    click(viewer, plane, label)
    assert selected(viewer) == [{label}, {label}]
    assert label in stack[round(viewer.dims.point[0])]

    widget.view.show_lines = True
    for name in NAMES:
        widget.view.arrange(name)
        widget.view.focus(only_if_hidden=name != "In step")
        widget.view.finish()
    widget.view.arrange("Overlaid")
    on_plane = viewer.layers[f"{plane} regions"].data_to_world((10, 30))
    on_stack = viewer.layers[f"{'BA'[order < 0]} regions"].data_to_world((20, 30, 119))
    assert on_plane == pytest.approx(on_stack[1:], abs=0.5)


@pytest.mark.parametrize("name", ["Match regions", "Segmentation tree"])
def test_every_control_has_a_tooltip(viewer, name):
    native = dock(viewer, name).native
    for kind in (QAbstractButton, QAbstractSpinBox, QComboBox, QLineEdit, QSlider):
        for control in native.findChildren(kind):
            if not (control.inherits("QTableCornerButton") or control.parent().inherits("QTabBar")):
                assert tooltip(control), control


def tooltip(widget):
    """Qt shows that of the nearest parent that has one."""
    return widget.toolTip() or (tooltip(widget.parent()) if widget.parent().parent() else "")

"""The Align tab, with the mouse: its views, landmarks that start and mend a match, and carried layers."""

import numpy as np
import pytest
from gui import canvas, current, dock, open_page, press, run, settle
from napari.layers import Image, Labels, Points, Shapes
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

import napari_regionmatch as rm
from napari_regionmatch.matching.record import count_differences
from napari_regionmatch.registration.mapping import DisplacementField
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.widgets.alignment.carrying import carrier

SAMPLE = cell_pair(shape=(200, 200), angle=100, bend=6)
IN_B = np.array([[50.0, 60], [150, 70], [100, 150]])
IN_A = SAMPLE.b_to_a(IN_B)


def wait(qtbot, widget):
    settle(qtbot, widget)
    qtbot.wait(1)
    qtbot.waitUntil(lambda: not widget.align.busy, timeout=60_000)


def to_tab(qtbot, widget, title):
    open_page(widget.tabs, title)
    wait(qtbot, widget)


def on_screen(viewer, layer, pixel):
    camera, world = viewer.scene.camera, viewer.layers[layer].data_to_world(pixel)
    y, x = (np.array(world) - camera.center[-2:]) * camera.zoom + np.divide(viewer.canvas.size, 2)
    return QPoint(round(x), round(y))


def click_at(qtbot, widget, layer, pixel):
    QTest.mouseClick(canvas(), Qt.MouseButton.LeftButton, pos=on_screen(widget.viewer, layer, pixel))
    wait(qtbot, widget)


def push(qtbot, widget, control):
    press(control)
    wait(qtbot, widget)


def visible(viewer):
    return {layer.name for layer in viewer.layers if layer.visible}


def test_the_map_is_shown_and_used_and_the_canvas_is_given_back(viewer, qtbot):
    for name, image, mask in (("1", SAMPLE.image_a, SAMPLE.labels_a), ("2", SAMPLE.image_b, SAMPLE.labels_b)):
        viewer.add_image(image, name=f"day {name}")
        viewer.add_labels(mask, name=f"day {name} masks")
    spots = viewer.add_points(IN_A, name="spots", features={"gene": ["a", "b", "c"]})
    widget = dock(viewer)
    run(qtbot, widget)
    widget.review.arrangement.value = "In step"
    align, before = widget.align, visible(viewer)
    to_tab(qtbot, widget, "Align")
    assert f"turned {current(viewer).mapping.rotation:.1f}".removesuffix(".0") in align.figures.value

    align.mode.value = "Overlay"
    push(qtbot, widget, align.residuals)
    a, b = (viewer.layers[name].data for name in ("Align: A", "Align: B on A"))
    assert np.corrcoef(a[b > 0], b[b > 0])[0, 1] > 0.8
    assert {name.split(" ×")[0] for name in visible(viewer)} == {"Align: A", "Align: B on A", "residuals"}
    align.mode.value, align.squares.value = "Checkerboard", 2
    wait(qtbot, widget)
    dark_a, dark_b = (viewer.layers[name].data for name in ("Align: A", "Align: B on A"))
    assert np.array_equal((dark_a + dark_b)[:100], np.c_[a[:100, :100], b[:100, 100:]])

    push(qtbot, widget, align.warp_button)
    assert np.array_equal(viewer.layers["B on A"].data, b)
    align.layer.choose(spots)
    wait(qtbot, widget)
    push(qtbot, widget, align.carry_buttons[0])
    carried = viewer.layers["spots on B"]
    assert np.abs(carried.data - IN_B).max() < 2 and list(carried.features["gene"]) == ["a", "b", "c"]
    assert visible(viewer) == {"Align: B", "spots on B"} and np.array_equal(spots.data, IN_A)

    to_tab(qtbot, widget, "Review")
    assert visible(viewer) == before and viewer.canvas.grid.enabled
    assert not [layer for layer in viewer.layers if layer.name.startswith(("Align", "residuals"))]


def test_clicked_landmarks_start_a_match_of_images_and_are_kept(viewer, qtbot, tmp_path):
    viewer.add_image(SAMPLE.image_a, name="day 1")
    viewer.add_image(cell_pair(shape=(200, 200), rng=5).image_b, name="day 2", scale=(2, 2))
    widget = dock(viewer)
    widget.controls["aligned"].value = True  # which is refused soonest
    run(qtbot, widget)
    align, refused = widget.align, current(viewer)
    assert refused.mapping is None
    to_tab(qtbot, widget, "Align")
    push(qtbot, widget, align.add_button)
    click_at(qtbot, widget, "A image", [20, 20])  # the next click moves it
    for a, b in zip(IN_A, IN_B):
        click_at(qtbot, widget, "A image", a)
        click_at(qtbot, widget, "B image", b)
    assert np.abs(current(viewer).landmarks - [IN_A, IN_B]).max() < 2
    assert count_differences(current(viewer), refused) == align.list.count() == 3
    push(qtbot, widget, align.solve_button)
    assert np.abs(current(viewer).map_points(IN_A) - IN_B).max() < 3
    assert "landmarks alone" in widget.review.cautions.value and align.native.isVisible()

    align.mode.value = "Overlay"  # where B is clicked as it lies on A
    wait(qtbot, widget)
    for pixel in ([100, 100], [100, 115]):
        click_at(qtbot, widget, "Align: A", pixel)
    found = current(viewer)
    assert np.abs(found.landmarks[:, 3] - [[100, 100], found.map_points([100, 115])]).max() < 1
    align.save(tmp_path / "four.csv")
    push(qtbot, widget, align.delete_button)
    viewer.layers["B landmarks"].remove([0])
    wait(qtbot, widget)
    assert np.array_equal(current(viewer).landmarks, found.landmarks[:, 1:3])
    align.load(tmp_path / "four.csv")
    to_tab(qtbot, widget, "Match")
    run(qtbot, widget)
    assert np.allclose(current(viewer).landmarks, found.landmarks, atol=0.01)
    assert current(viewer).mapping is not None and widget.view.tool is None


def shifted(ndim=2, **metadata):
    """A result whose map moves everything by 2 rows and 3 columns."""
    shape, move = (4, 20, 30)[-ndim:], np.eye(ndim + 1)
    move[-3:-1, -1] = 2, 3
    fields = map(DisplacementField.from_affine, (move, np.linalg.inv(move)))
    mapping = rm.Mapping(*fields, *np.empty((2, 0, ndim)), shape, shape, (1,) * ndim, (1,) * ndim)
    tree = rm.build_tree(labels=np.pad(np.full(np.subtract(shape, 2), 7), 1))
    return rm.Matching(tree, tree, mapping=mapping, metadata=metadata)


def carried(layer, matching, side=0):
    data, options, _ = carrier(layer, matching, side)()[0]
    return type(layer)(data, **options)


def test_pixels_are_carried_from_where_their_layer_lies():
    ids = np.arange(1, 13, dtype=np.uint32).reshape(3, 4) + 2**30
    expected = np.zeros((20, 30), np.uint32)
    expected[6:12, 9:17] = np.kron(ids, np.ones((2, 2)))
    there = carried(Labels(ids, scale=(2, 2), translate=(4.5, 6.5)), shifted())
    assert np.array_equal(there.data, expected)
    assert np.array_equal(carried(there, shifted(), 1).data, np.roll(expected, (-2, -3), (0, 1)))

    movie = np.random.default_rng(0).random((3, 2, 20, 30))
    there = carried(Image(movie, axis_labels=("t", "c", "y", "x")), shifted(time_a=1))
    assert there.data.shape == (2, 20, 30) and np.allclose(there.data[:, 2:, 3:], movie[1, :, :-2, :-3])
    fine = np.kron(movie[0, 0], np.ones((2, 2)))
    pyramid = Image([fine, movie[0, 0]], scale=(0.5, 0.5), translate=(-0.25, -0.25))
    assert np.allclose(carried(pyramid, shifted()).data[2:, 3:], movie[0, 0, :-2, :-3])


def test_points_and_shapes_keep_their_looks_and_their_frame():
    points = Points([[0, 1, 1], [1, 2, 2]], scale=(1, 2, 2), size=3, features={"id": ["07", "08"]}, text="id")
    there = carried(points, shifted(time_a=1))
    assert there.data.tolist() == [[6, 7]] and list(there.size) == [6] and list(there.text.values) == ["08"]
    assert carried(points, shifted(3)).data.tolist() == [[0, 4, 5], [1, 6, 7]]
    with pytest.raises(ValueError, match="nothing to carry in the matched frame"):
        carried(points, shifted(time_a=2))
    with pytest.raises(ValueError, match="is 2D, but A is 3D"):
        carried(Points([[1, 1]]), shifted(3))

    box = [[2, 2], [2, 14], [10, 14], [10, 2]]
    shapes = Shapes(
        [box, box, [[0, 0], [9, 9]]], shape_type=["rectangle", "ellipse", "line"], edge_color="red"
    )
    rectangle, ellipse, line = (there := carried(shapes, shifted())).data
    assert there.shape_type == ["polygon", "polygon", "path"] and (there.edge_color == [1, 0, 0, 1]).all()
    assert len(rectangle) > 50 and [*rectangle.min(0), *rectangle.max(0)] == [4, 5, 12, 17]
    assert np.allclose(
        np.linalg.norm((ellipse - [8, 11]) / [4, 6], axis=1), 1, atol=0.002
    )  # the sag of a chord
    assert line[[0, -1]].tolist() == [[2, 3], [11, 12]]

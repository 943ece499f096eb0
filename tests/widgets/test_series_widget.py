"""The series widget, with mouse and key events on a real window."""

import numpy as np
import pandas as pd
import pytest
from gui import click, click_at, current, dock, key, press, small_matching
from qtpy.QtCore import Qt
from qtpy.QtGui import QCloseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QMessageBox
from scipy import ndimage as ndi
from worked import sample

import napari_regionmatch as rm
from benchmarks.series import movie
from napari_regionmatch.widgets.series.view import SeriesView

OURS = ["Series identities", "Series tracks"]
NONE, SHIFT, CONTROL = (getattr(Qt.KeyboardModifier, f"{x}Modifier") for x in ("No", "Shift", "Control"))


@pytest.fixture(autouse=True)
def closed_afterwards(viewer):
    yield
    SeriesView.of(viewer).session.close()


def settle(qtbot, widget):
    jobs = widget.job, widget.saving.job
    qtbot.waitUntil(lambda: not (widget.view.busy or any(job.running for job in jobs)), timeout=300_000)


def run(qtbot, widget):
    widget.run_button.native.click()
    settle(qtbot, widget)
    return widget.job.message.value


def click_row(widget, row):
    table = widget.review.table
    place = table.visualRect(table.model().index(row, 1)).center()
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=place)


def column(widget, number):
    model = widget.review.table.model()
    return [model.data(model.index(row, number)) for row in range(model.rowCount())]


def click_track(viewer, identity, image, modifier=NONE):
    diagram = viewer.window.dock_widgets["Lineage"].diagram
    diagram.reveal(identity, image)
    place = diagram.point(identity, image).toPoint()
    QTest.mouseClick(diagram.viewport(), Qt.MouseButton.LeftButton, modifier, place)


def test_a_stack_gives_identities_and_tracks_where_it_lies(viewer, qtbot, tmp_path):
    first = sample().labels_a
    stack = np.stack([np.roll(np.where(first, first + 1000 * k, 0), 2 * k, 1) for k in range(3)])
    stack[1][stack[1] == stack[1, 100:150, 100:150].max()] = 0
    source = viewer.add_labels(stack, name="movie", scale=(5, 0.5, 0.5), translate=(0, 7, 9))
    widget = dock(viewer, "Match a series")
    assert run(qtbot, widget) == ""
    viewer.layers.remove(OURS[0])
    assert run(qtbot, widget) == ""
    assert sorted(layer.name for layer in viewer.layers) == [*OURS, "movie"]
    assert widget.tracking.value and widget.series.matchings[0, 1].settings.tracking
    assert "1 bridged" in widget.review.summary.value

    identities, tracks = (viewer.layers[name] for name in OURS)
    painted = np.asarray(identities.data)
    identity = painted[0, 100:150, 100:150].max()
    assert np.unique(stack[painted == identity] % 1000).size == 1
    for _, *point in tracks.data[tracks.data[:, 0] == identity]:
        world = tracks.data_to_world(point)
        assert painted[tuple(np.rint(source.world_to_data(world)).astype(int))] == identity
    assert identities.features["identity"][identity] == identity

    widget.saving.save_folder(tmp_path)
    settle(qtbot, widget)
    assert len(pd.read_csv(tmp_path / "series.csv")) == painted.max()
    source.data = stack[::-1]
    assert "has changed" in widget.review.cautions.value


def test_turned_layers_are_laid_on_the_first(viewer, qtbot):
    for k in range(3):
        viewer.add_labels(np.rot90(sample().labels_a[:200], k), name=f"day {k}")
    widget = dock(viewer, "Match a series")
    widget.images.choose(*(viewer.add_image(np.rot90(sample().image_a[:200], k)) for k in range(3)))
    assert run(qtbot, widget) == ""
    assert not widget.tracking.value
    masks = np.asarray(viewer.layers[OURS[0]].data)
    assert masks.shape == viewer.layers["Series images"].data.shape == (3, 200, 256)
    assert (masks == masks[0]).mean() > 0.999
    widget.review.aligned.value = False
    settle(qtbot, widget)
    np.testing.assert_array_equal(viewer.layers[OURS[0]].data[1, :, :200], np.rot90(masks[0]))


def test_too_few_layers_and_empty_masks(viewer, qtbot):
    viewer.add_labels(np.zeros((9, 9), int))
    widget = dock(viewer, "Match a series")
    assert "at least two" in run(qtbot, widget)
    viewer.add_labels(np.zeros((9, 9), int))
    assert run(qtbot, widget) == ""
    assert "No reliable match" in widget.review.cautions.value


def test_a_saved_series_opens_where_it_lay(viewer, qtbot, tmp_path):
    viewer.add_labels(np.stack([sample().labels_a] * 3), scale=(5, 0.5, 0.5), translate=(0, 7, 9))
    widget = dock(viewer, "Match a series")
    widget.tracking.value = False
    viewer.add_image(np.eye(3))
    assert run(qtbot, widget) == "" and not widget.series.matchings[0, 1].settings.tracking
    widget.saving.save_file(tmp_path / "saved.regionmatch")
    settle(qtbot, widget)
    before = viewer.layers.pop(viewer.layers.index(OURS[0]))
    viewer.open(tmp_path / "saved.regionmatch", plugin="napari-regionmatch")
    after = viewer.layers[OURS[0]]
    np.testing.assert_array_equal(after.data, before.data)
    np.testing.assert_array_equal(after.extent.world, before.extent.world)


def test_a_review_goes_from_the_least_sure_link_over_all_steps(viewer, qtbot, tmp_path):
    frames = movie(0, count=25, length=4, step=0.6, dividing=0.05).frames
    frames[3][frames[3] == frames[3].max()] = 0
    viewer.add_labels(np.stack(frames))
    widget = dock(viewer, "Match a series")
    run(qtbot, widget)
    links = widget.series.links()
    assert len(set(column(widget, 0))) == 3 and len(column(widget, 0)) == len(links)

    key("N")
    settle(qtbot, widget)
    worst = links.loc[links["confidence"].idxmin()]
    step = current(viewer)
    assert not viewer.layers[OURS[0]].visible
    np.testing.assert_array_equal(step.tree_a.label_image(), frames[worst["image_a"]])
    key("A")
    settle(qtbot, widget)
    pinned = widget.series.links().query("pinned")
    assert set(pinned["image_a"]) == {worst["image_a"]} and (pinned["confidence"] == 1).all()
    assert widget.review.table.currentIndex().row() == 0, "the next least sure"
    assert f"{len(pinned)} checked" in widget.review.summary.value and "unsaved" in widget.tabs.tabText(2)

    widget.review.kind.value = "one-to-one"
    click_row(widget, 1)
    settle(qtbot, widget)
    chosen = [column(widget, k)[1] for k in range(3)]
    key("R")
    settle(qtbot, widget)
    widget.review.kind.value = "rejected"
    assert [column(widget, k) for k in range(3)] == [[text] for text in chosen]

    widget.saving.save_file(tmp_path / "saved.regionmatch")
    settle(qtbot, widget)
    assert widget.tabs.tabText(2) == "Save"
    pd.testing.assert_frame_equal(
        rm.load_series(tmp_path / "saved.regionmatch").links(), widget.series.links()
    )
    assert "Held to" in run(qtbot, widget)
    assert len(widget.series.links().query("pinned")) == len(pinned)
    widget.review.kind.value = "rejected"
    click_row(widget, 0)
    settle(qtbot, widget)
    press(widget.review.buttons["Lift"])
    settle(qtbot, widget)
    assert not column(widget, 0) and len(widget.series.links()) == len(links)


def test_a_relink_in_the_canvas_a_step_or_the_lineage_carries_through(viewer, qtbot):
    mask = movie(0, count=12, length=2).frames[0]
    viewer.add_labels(np.stack([mask] * 4))
    widget = dock(viewer, "Match a series")
    run(qtbot, widget)
    one, other = np.unique(mask)[1:3]  # the identities 1 and 2

    def ids_of_first():
        settle(qtbot, widget)
        return widget.series.table().iloc[0, -4:].tolist()

    viewer.reset_view()
    for image, label, modifier in ((1, one, NONE), (2, other, SHIFT)):
        viewer.dims.set_point(0, image)
        click_at(viewer, viewer.layers[OURS[0]], (image, *ndi.center_of_mass(mask == label)), modifier)
    assert ids_of_first() == [one, one, other, other]
    assert set(np.asarray(viewer.layers[OURS[0]].data[3])[mask == other]) == {1}
    key("Z", CONTROL)
    assert ids_of_first() == [one] * 4

    click_track(viewer, 1, 0)
    click_track(viewer, 2, 3, SHIFT)
    assert ids_of_first() == [one, pd.NA, pd.NA, other]
    key("Z", CONTROL)
    settle(qtbot, widget)
    click_track(viewer, 1, 2)
    click_track(viewer, 2, 3, CONTROL)
    settle(qtbot, widget)
    assert 1 in set(widget.series.lineage()["parent"])
    key("Z", CONTROL)
    settle(qtbot, widget)

    click_track(viewer, 1, 0)
    key("V")
    settle(qtbot, widget)
    widget.view.step.view.fit()
    click(viewer, "A", one)
    click(viewer, "B", other, SHIFT)
    assert ids_of_first() == [one, other, other, other]
    key("V")
    settle(qtbot, widget)
    assert viewer.layers[OURS[0]].visible and not viewer.layers["A regions"].visible


def test_a_refused_step_is_opened_and_pinned(viewer, qtbot):
    mask = movie(0, count=12, length=2).frames[0]
    labels = np.unique(mask)[1:]
    series = rm.match_series([mask, np.rot90(mask)])
    a, b = series.trees
    rm.show(corrected := rm.relink(small_matching(), 4, 14), viewer, panel=False)
    widget = dock(viewer, "Match a series")
    widget.open(series.corrected((0, 1), rm.Matching(a, b, reason="too few agree")))
    assert column(widget, 3) == ["refused"]
    click_row(widget, 0)
    settle(qtbot, widget)
    for label in labels[:3]:
        click(viewer, "A", label)
        click(viewer, "B", label)
        settle(qtbot, widget)
    assert "(3 so far)" in widget.review.hint.value
    press(widget.review.buttons["Re-solve"])
    settle(qtbot, widget)
    assert column(widget, 1) == column(widget, 2) and len(column(widget, 1)) == len(labels)
    assert "No reliable" not in widget.review.cautions.value
    widget.session.close()
    assert current(viewer).table().equals(corrected.table()), "the pair that the step had displaced"


def test_images_without_masks(viewer, qtbot):
    frames = movie(0, count=15, length=3, dividing=0).frames
    noise = np.random.default_rng(0).normal(0, 0.03, np.shape(frames))
    viewer.add_image(ndi.gaussian_filter(np.stack(frames).clip(0, 1) * 1.0, (0, 1, 1)) + noise)
    widget = dock(viewer, "Match a series")
    assert run(qtbot, widget) == "" and widget.object_size.native.isVisibleTo(widget.form.native)
    assert (widget.series.table()["images"] == 3).sum() >= 13
    found = np.asarray(viewer.layers[OURS[0]].data)
    assert np.mean((found > 0) == (np.stack(frames) > 0)) > 0.97
    key("N")
    settle(qtbot, widget)
    assert viewer.layers["A regions"].visible and viewer.layers["A image"].visible


def test_a_series_of_centres_is_corrected_and_saved_on_closing(viewer, qtbot, monkeypatch, tmp_path):
    centres, ids = np.random.default_rng(0).random((30, 2)) * 300, [f"cell {k}" for k in range(30)]
    series = rm.match_series([rm.build_tree(points=centres + k, ids=ids) for k in range(3)], tracking=True)
    widget = dock(viewer, "Match a series")
    widget.open(series)
    viewer.reset_view()
    viewer.dims.set_point(0, 1)
    click_at(viewer, viewer.layers[OURS[0]], (1, *centres[7] + 1))
    key("R")
    settle(qtbot, widget)
    widget.review.kind.value = "rejected"
    assert column(widget, 1) == column(widget, 2) == ["cell 7"]
    click_row(widget, 0)
    settle(qtbot, widget)
    assert len(viewer.layers["A regions"].data) == 30

    monkeypatch.setattr("napari_regionmatch.widgets.view.unsaved.ask_for_file", lambda *_: tmp_path / "kept")
    for answer, held_up in (("Cancel", True), ("Save", False)):
        monkeypatch.setattr(QMessageBox, "exec", lambda _, x=answer: getattr(QMessageBox.StandardButton, x))
        assert widget.view.guard.eventFilter(widget.native.window(), QCloseEvent()) == held_up
    assert len(rm.load_series(tmp_path / "kept").table()) == 31

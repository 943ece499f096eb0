"""The Review and Save tabs, by mouse and keys."""

import numpy as np
import pandas as pd
import pytest
from gui import (
    blocks,
    cells,
    click,
    click_node,
    current,
    dock,
    key,
    links,
    open_page,
    press,
    selected,
    settle,
    small_matching,
)
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from worked import with_patch

import napari_regionmatch as rm
from napari_regionmatch.io.exports import EXPORTS
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.widgets.view.result_view import ResultView

pytestmark = pytest.mark.usefixtures("paint_at_once")
SHIFT, CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier


@pytest.fixture
def review(viewer):
    rm.show(small_matching(), viewer)
    return dock(viewer).review


def test_the_table_and_the_regions_follow_each_other(viewer, review):
    table = review.table
    assert cells(table, 2) == ["15", "12", "13", "11", "", "14"]
    click(viewer, "B", 13)
    assert [index.row() for index in table.selectionModel().selectedRows()] == [2]
    where = table.visualRect(table.model().index(0, 1)).center()
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=where)
    assert selected(viewer) == [{3}, {15}]

    review.filters.kind.value = "split"
    assert cells(table, 2) == ["12", "13"] and viewer.layers["A regions"].features["label"].tolist() == [2]
    review.filters.kind.value, review.filters.lowest.value = "all", 0.85
    assert sorted(viewer.layers["B regions"].features["label"]) == [11, 13]


def test_keys_step_from_the_least_confident_with_both_sides_centred(viewer, review):
    key("N")
    assert selected(viewer) == [{3}, {15}] and viewer.canvas.grid.enabled
    for side, centre in (("A", (14.5, 4.5)), ("B", (14.5, 14.5))):
        assert viewer.layers[f"{side} regions"].data_to_world(centre) == pytest.approx(
            viewer.scene.camera.center[1:]
        )
    key("R")
    assert selected(viewer) == [{2}, {12, 13}]
    key("A")
    assert selected(viewer) == [{1}, {11}]
    assert links(current(viewer)) == {(1, 11), (2, 12), (2, 13)} and len(current(viewer).pinned) == 2
    key("Z", CONTROL)
    key("Z", CONTROL)
    assert links(current(viewer)) == links(small_matching())
    key("Z", CONTROL | SHIFT)
    assert (3, 15) not in links(current(viewer))


def test_relink_and_join_by_mouse(viewer, review):
    click(viewer, "A", 3)
    click(viewer, "B", 14, SHIFT)
    assert selected(viewer) == [{3}, {14}]
    click(viewer, "A", 4, CONTROL)
    assert selected(viewer) == [{3, 4}, {14}] and "merge" in review.hint.value
    click(viewer, "A", 1)
    review.buttons["Join"].native.click()
    click(viewer, "B", 15)
    assert links(current(viewer)) == {(1, 11), (1, 15), (2, 12), (2, 13), (3, 14), (4, 14)}
    a, b = viewer.layers["A regions"], viewer.layers["B regions"]
    assert (a.edge_color[a.features["label"] == 4] == b.edge_color[b.features["label"] == 14]).all()


def row_of_cells(count):
    """Cell k is linked to k + 100 with a confidence of k / 100. B 200 is unmatched."""
    ids = np.arange(1, count + 1)
    a, b = rm.build_tree(labels=blocks([[*ids, 0]])), rm.build_tree(labels=blocks([[*(ids + 100), 200]]))
    return rm.Matching(a, b, np.c_[a.nodes(ids), b.nodes(ids + 100)], ids / 100)


@pytest.mark.parametrize("detour", ["relink", "join", "look", "accept another", "reject another"])
def test_no_correction_or_look_aside_makes_next_skip_a_match(viewer, detour):
    rm.show(row_of_cells(5), viewer, arrangement="side by side")
    key("N")
    ResultView.of(viewer).fit()
    if detour in ("relink", "join"):
        click(viewer, "B", 200, SHIFT if detour == "relink" else CONTROL)
        assert (1, 200) in links(current(viewer))
    else:
        click(viewer, "A", 4)
        if detour != "look":
            key(detour[0].upper())
    seen = []
    for _ in range(4):
        key("N")
        seen += selected(viewer)[0]
    assert seen[:3] == [2, 3, 4]


def test_back_returns_to_the_match_just_accepted(viewer):
    rm.show(row_of_cells(4), viewer)
    for name in "NAAB":
        key(name)
    assert selected(viewer) == [{2}, {102}]


def test_rejecting_the_weak_link_of_a_split_keeps_its_sibling_and_undo_returns(viewer, review):
    for name in "NNR":
        key(name)
    assert links(current(viewer)) == {(1, 11), (2, 13), (3, 15)} and len(current(viewer).rejected) == 1
    assert selected(viewer) == [{2}, {13}]
    for name in "AN":
        key(name)
    key("Z", CONTROL)
    key("Z", CONTROL)
    assert selected(viewer) == [{2}, {12, 13}]
    assert cells(review.table, 2)[review.table.currentIndex().row()] == "12"
    key("N")
    assert selected(viewer) == [{1}, {11}]


@pytest.mark.parametrize(("side", "label", "left"), [("A", 2, set()), ("B", 13, {(2, 12)})])
def test_reject_takes_the_links_of_the_clicked_region(viewer, review, side, label, left):
    click(viewer, side, label)
    press(review.buttons["Reject"])
    assert links(current(viewer)) == {(1, 11), (3, 15)} | left


def test_parent_and_child_move_between_levels(viewer):
    masks = [blocks([[5, 6]], 20), blocks([[1, 2, 3, 0], [0, 0, 0, 0]])]
    tree = rm.build_tree(labels=masks)
    nodes = np.flatnonzero(tree.mask_index >= 0)
    rm.show(rm.Matching(tree, tree, np.c_[nodes, nodes], np.ones(5)), viewer)
    review, shown = dock(viewer).review, viewer.layers["A regions"]
    assert sorted(shown.features["label"]) == [1, 2, 3]
    click(viewer, "A", 3)
    review.buttons["Parent"].native.click()
    assert selected(viewer) == [{6}, {6}] and sorted(shown.features["label"]) == [5, 6]
    review.buttons["Child"].native.click()
    assert selected(viewer) == [{3}, {3}]
    open_page(review.pages, "Trees")
    click_node(review.trees.browsers[1], tree.nodes([6], 0)[0])
    assert selected(viewer) == [{6}, {6}] and review.filters.level.value == 0


def test_clicked_pairs_start_a_match_that_was_refused(viewer, qtbot):
    sample = cell_pair(shape=(200, 200))
    a, b = rm.build_tree(labels=sample.labels_a), rm.build_tree(labels=sample.labels_b)
    rm.show(rm.Matching(a, b, reason="too few agree"), viewer)
    widget = dock(viewer)
    assert "too few agree" in widget.review.summary.value
    for label_a, label_b in sample.links[[3, 12, 20]]:
        click(viewer, "A", label_a)
        click(viewer, "B", label_b)
    assert "3 so far" in widget.review.hint.value
    widget.review.solve_button.native.click()
    settle(qtbot, widget)
    assert len(links(current(viewer)) & set(map(tuple, sample.links))) >= 0.9 * len(sample.links)
    assert f"{len(current(viewer).links) - 3} links came and 0 went" in widget.job.message.value
    key("Z", CONTROL)
    assert not widget.job.message.visible


def test_find_this_region_lists_look_alikes(viewer, qtbot):
    a, b = np.zeros((2, 40, 80), int)
    a[5:35, 5:10], a[10:22, 40:52], b[10:22, 5:17], b[5:35, 60:65] = 1, 2, 3, 4
    rm.show(rm.Matching(rm.build_tree(labels=a), rm.build_tree(labels=b)), viewer)
    widget = dock(viewer)
    click(viewer, "A", 1)
    widget.review.find_button.native.click()
    settle(qtbot, widget)
    assert selected(viewer) == [{1}, {4}] and widget.review.look_alikes.visible


def test_learn_reports_what_it_found(viewer, qtbot):
    sample = cell_pair(shape=(300, 300))
    matching = rm.match(rm.build_tree(labels=sample.labels_a), rm.build_tree(labels=sample.labels_b))
    for match_id in range(1, 30):
        matching = rm.accept(matching, match_id)
    rm.show(matching, viewer)
    widget = dock(viewer)
    widget.review.learn_button.native.click()
    settle(qtbot, widget)
    assert rm.learn_weights([matching]).summary() in widget.job.message.value


def test_the_table_is_saved_with_corrections_and_the_users_columns(viewer, review, qtbot, tmp_path):
    widget = dock(viewer)
    (tmp_path / "mine.csv").write_text("label,GFP\n3,0.25\n")
    widget.saving.tables[0].value = tmp_path / "mine.csv"
    widget.session.edit(rm.relink(current(viewer), 3, 14))
    widget.saving.save_table(tmp_path / "out.csv")
    qtbot.waitUntil(lambda: not widget.saving.job.running)
    assert pd.read_csv(tmp_path / "out.csv").query("label_b == 14")["GFP_a"].tolist() == [0.25]

    assert {*widget.saving.format.choices, "table", "result"} == set(EXPORTS)
    widget.saving.export(tmp_path / "affine.json", "affine")
    qtbot.waitUntil(lambda: not widget.saving.job.running)
    assert "no mapping" in widget.saving.job.message.value


def test_the_warning_stays_in_view_and_doubtful_unmatched_objects_come_first(viewer, tmp_path):
    (found := with_patch()).save(tmp_path / "x")
    viewer.open(tmp_path / "x.regionmatch", plugin="napari-regionmatch")
    review = dock(viewer).review
    assert "Expect 26.4 of the 264 links" in review.summary.value
    assert cells(review.table, 4) == ["0.20"] * 72 + ["0.90"] * 264 + ["0.99"] * 200
    click(viewer, "A", 83)
    assert "A 83 has no partner" in review.hint.value
    click(viewer, "A", 1)
    key("R")
    assert cells(review.table, 4).count("0.50") == 2
    assert review.cautions.visible and all(text in review.cautions.value for text in found.cautions())
    review.filters.kind.value = "only-a"
    assert viewer.layers["B regions"].nshapes == 400, "a partner can still be chosen"
    dock(viewer).tabs.setCurrentIndex(3)
    assert review.cautions.native.isVisible()
    rm.show(small_matching(), viewer)
    assert not review.cautions.visible

"""The two trees, the filters and the measurements of the Review tab."""

import numpy as np
import pytest
from gui import blocks, cells, click, click_node, current, dock, links, open_page, selected, type_into
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

import napari_regionmatch as rm

pytestmark = pytest.mark.usefixtures("paint_at_once")


def nested():
    """Cells 5 and 6 hold nuclei 1, 2 and 3. In B the ids are 10 higher, and nucleus 3 has split."""
    cells, nuclei = blocks([[5, 6]], 20), blocks([[1, 2, 3, 0], [0, 0, 0, 0]])
    a = rm.build_tree(labels=[cells, nuclei])
    b = rm.build_tree(labels=[cells + 10 * (cells > 0), blocks([[11, 12, 13, 14], [0, 0, 0, 0]])])
    pairs = np.c_[
        a.nodes([5, 6, 1, 2, 3, 3], [0, 0, 1, 1, 1, 1]), b.nodes([15, 16, 11, 12, 13, 14], [0, 0, 1, 1, 1, 1])
    ]
    return rm.Matching(a, b, pairs, np.ones(6))


def chosen(browser):
    return {index.data() for index in browser.selectionModel().selectedRows()}


def test_the_two_trees_and_the_canvas_follow_each_other(viewer):
    review = dock(rm.show(matching := nested(), viewer)).review
    assert review.filters.level.native.currentText() == "Level 1: 3 regions of about 64 px"
    open_page(review.pages, "Trees")
    a, b = review.trees.browsers
    assert [cells(a, column) for column in range(3)] == [["5", "6"], ["324", "324"], ["2", "1"]]
    click(viewer, "B", 14)
    assert (chosen(a), chosen(b)) == ({"3"}, {"13", "14"})
    _, in_a, in_b = zip(*review.trees.lines())
    assert (len(set(in_a)), len(set(in_b))) == (3, 4), "two cells, and a fork from the nucleus"

    click_node(a, matching.tree_a.nodes([5], 0)[0])
    assert selected(viewer) == [{5}, {15}] and chosen(b) == {"15"}
    QTest.keyClick(a, Qt.Key.Key_Down)
    assert selected(viewer) == [{6}, {16}]
    click_node(b, matching.tree_b.nodes([15], 0)[0], Qt.KeyboardModifier.ShiftModifier)
    assert (6, 15) in links(current(viewer))


def test_a_region_is_found_among_pages_of_siblings(viewer, monkeypatch):
    monkeypatch.setattr("napari_regionmatch.layers.hierarchy._PAGE", 3)
    tree = rm.build_tree(labels=blocks([range(1, 8)]))
    nodes = tree.nodes(range(1, 8))
    review = dock(rm.show(rm.Matching(tree, tree, np.c_[nodes, nodes[::-1]], np.ones(7)), viewer)).review
    open_page(review.pages, "Trees")
    a, b = review.trees.browsers
    assert cells(a, 0) == ["Row 1…", "Row 4…", "Row 7…"]
    for label in (7, 5):
        click(viewer, "A", label)
    assert (chosen(a), chosen(b)) == ({"5"}, {"3"})
    assert [y_a == y_b for _, y_a, y_b in review.trees.lines()] == [True] * 3


def test_regions_are_filtered_by_size_and_brightness_and_any_measurement_is_listed(viewer, qtbot, tmp_path):
    mask = blocks([[1, 2, 3]])
    mask[:5, :10] = 0
    tree = rm.build_tree(10.0 * mask, labels=mask)
    nodes = tree.nodes([1, 2, 3])
    widget = dock(rm.show(rm.Matching(tree, tree, np.c_[nodes, nodes], np.ones(3)), viewer))
    filters, table = widget.review.filters, widget.review.table
    QTest.mouseClick(filters.fold.toggleButton(), Qt.MouseButton.LeftButton)
    (_, smallest, _), (_, _, brightest) = filters.limits.rows
    assert (smallest.native.placeholderText(), brightest.native.placeholderText()) == ("32", "30")
    type_into(smallest, "40")
    type_into(brightest, "25,5")
    assert cells(table, 1) == ["2"] and viewer.layers["B regions"].features["label"].tolist() == [2]
    assert "2 in use" in filters.fold.text()
    type_into(brightest, "")
    filters.measurement.value = "mean_intensity"
    table.sortByColumn(6, Qt.SortOrder.DescendingOrder)
    assert cells(table, 6) == ["30", "20"]

    (tmp_path / "mine.csv").write_text("label,GFP\n3,0.25\n")
    widget.saving.tables[0].value = tmp_path / "mine.csv"
    qtbot.waitUntil(lambda: "GFP" in filters.measurement.choices)
    filters.measurement.value = "GFP"
    assert cells(table, 5) == ["0.25", "", ""] and cells(table, 6) == [""] * 3

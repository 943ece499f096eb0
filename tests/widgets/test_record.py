"""The record of a review: what is checked, the list of decisions, and what is not yet saved."""

import pytest
from gui import cells, click, click_row, current, dock, key, open_page, press, selected, small_matching
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QCloseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QMessageBox

import napari_regionmatch as rm
from napari_regionmatch.widgets.common.panels import main_window
from napari_regionmatch.widgets.view.result_view import ResultView

pytestmark = pytest.mark.usefixtures("paint_at_once")
BUTTONS = QMessageBox.StandardButton


def test_decisions_are_counted_listed_and_taken_back(viewer):
    review = dock(rm.show(small_matching(), viewer)).review
    assert review.progress.text() == "0 of 5 checked"
    click(viewer, "A", 4)
    assert review.buttons["Accept"].text == "Confirm" and "lost" in review.hint.value
    press(review.buttons["Accept"])
    click(viewer, "A", 2)
    key("A")
    assert review.progress.text() == "2 of 5 checked"
    click(viewer, "A", 3)
    key("R")
    states = set(zip(cells(review.table, 1), cells(review.table, 5)))
    assert states == {
        ("1", ""),
        ("2", "accepted"),
        ("3", "rejected"),
        ("4", "confirmed"),
        ("", "rejected"),
        ("", ""),
    }
    review.filters.unchecked_only.value = True
    assert cells(review.table, 2) == ["11", "14"] and viewer.layers["A regions"].nshapes == 4

    open_page(review.pages, "Decisions")
    assert cells(review.decisions, 2) == ["rejected", "confirmed lost", "accepted", "accepted"]
    click_row(review.decisions, review.decisions.model().index(0, 0))
    assert selected(viewer) == [{3}, {15}] and review.hint.value == "You rejected A 3 ↔ B 15."
    press(review.take_back_button)
    assert cells(review.decisions, 1) == ["", "12", "13"] and not len(current(viewer).rejected)


def answer(viewer, button):
    """Click a button of the open box, and give the box's text."""
    [box] = [box for box in main_window(viewer).findChildren(QMessageBox) if box.isVisible()]
    text = box.text()
    QTest.mouseClick(box.button(button), Qt.MouseButton.LeftButton)
    return text


@pytest.fixture
def path(tmp_path, monkeypatch):
    """The file that the user names when asked."""
    monkeypatch.setattr("napari_regionmatch.widgets.view.unsaved.ask_for_file", lambda *_: tmp_path / "kept")
    return tmp_path / "kept.regionmatch"


def test_closing_the_window_on_unsaved_corrections_asks_first(viewer, qtbot, path):
    widget, window, said = dock(rm.show(small_matching(), viewer)), main_window(viewer), []

    def is_held_up():  # by the guard alone, since all tests share the window
        return ResultView.of(viewer).guard.eventFilter(window, QCloseEvent())

    assert not is_held_up()
    key("N")
    key("R")
    tabs = widget.tabs
    assert tabs.tabText(tabs.count() - 1) == "Save (1 unsaved)"
    QTimer.singleShot(0, lambda: said.append(answer(viewer, BUTTONS.Cancel)))
    assert not window.close() and window.isVisible() and "1 unsaved correction" in said[0]
    QTimer.singleShot(0, lambda: answer(viewer, BUTTONS.Save))
    assert not is_held_up() and len(rm.load(path).rejected) == 1

    for save in (widget.saving.save_result, lambda path: viewer.layers.save(str(path))):
        key("A")
        assert widget.session.unsaved
        save(path)
        qtbot.waitUntil(lambda: tabs.tabText(tabs.count() - 1) == "Save")
        assert not is_held_up()


def test_deleting_the_layers_offers_to_save_the_corrections(viewer, qtbot, path):
    session = ResultView.of(rm.show(small_matching(), viewer, panel=False)).session
    key("N")
    key("R")
    viewer.layers.clear()
    qtbot.waitUntil(lambda: session.context is None)
    assert "1 unsaved correction" in answer(viewer, BUTTONS.Save)
    assert len(rm.load(path).rejected) == 1

"""A batch from folders to a corrected pair, with the mouse and the keyboard."""

from threading import Event

import pandas as pd
import pytest
import tifffile
from gui import click, current, dock, key, links, press, settle
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

import napari_regionmatch as rm
from napari_regionmatch.collection import batch
from napari_regionmatch.progress import report
from napari_regionmatch.samples import cell_pair


@pytest.fixture
def folders(tmp_path):
    """Wells 1 and 2 were seen twice. Well 3 shows another specimen on Friday, and well 4 is missing."""
    wells = [cell_pair(shape=(200, 200), rng=seed) for seed in range(4)]
    fridays = [wells[0].labels_b, wells[1].labels_b, wells[3].labels_b]
    for day, masks in (("monday", [well.labels_a for well in wells]), ("friday", fridays)):
        (tmp_path / day).mkdir()
        for number, mask in enumerate(masks, 1):
            tifffile.imwrite(tmp_path / day / f"well{number}.tif", mask.astype("uint16"))
    return tmp_path


def fill(qtbot, widget, paths, expected):
    for choice, path in paths.items():
        QTest.keyClicks(choice.line_edit.native, str(path))
    qtbot.waitUntil(lambda: widget.counts.value == expected and not widget.job.running, timeout=20_000)


def finish(qtbot, widget):
    qtbot.waitUntil(widget.run_button.native.isEnabled, timeout=300_000)


def choose(widget, name, *, twice=False):
    item = widget.table.findItems(name, Qt.MatchFlag.MatchExactly)[0]
    for event in (QTest.mouseClick, QTest.mouseDClick)[: 1 + twice]:
        event(
            widget.table.viewport(), Qt.MouseButton.LeftButton, pos=widget.table.visualItemRect(item).center()
        )


def test_a_batch_is_cancelled_resumed_opened_and_corrected(viewer, qtbot, folders, monkeypatch):
    widget, out, match_pair, held = (
        dock(viewer, "Match a batch"),
        folders / "plate",
        batch.match_pair,
        Event(),
    )
    calls = []

    def second_pair_hangs(pair, job):
        calls.append(pair.a.name)
        while len(calls) == 2 and not held.wait(0.01):
            report("Held")
        return match_pair(pair, job)

    monkeypatch.setattr(batch, "match_pair", second_pair_hangs)
    form = widget.form
    form.workers.value = 1
    paths = {form.masks[0]: folders / "monday", form.masks[1]: folders / "friday", form.out: out}
    fill(qtbot, widget, paths, "4 pairs: 1 failed, 3 waiting.")
    assert not out.exists()
    press(widget.run_button)
    qtbot.waitUntil(lambda: len(calls) == 2 and "2 waiting" in widget.counts.value, timeout=300_000)
    press(widget.job.cancel_button)
    finish(qtbot, widget)
    assert widget.run_button.text == "Resume" and not (out / "summary.csv").exists()

    press(widget.run_button)
    finish(qtbot, widget)
    assert widget.counts.value == "4 pairs: 2 matched, 1 no match, 1 failed."
    assert calls.count(calls[0]) == 1 and "1 kept from an earlier run" in widget.job.message.value
    choose(widget, "well4")
    assert "no partner among B's files" in widget.details.value and not widget.open_button.enabled

    choose(widget, "well2", twice=True)
    qtbot.waitUntil(lambda: not widget.files_job.running, timeout=60_000)
    settle(qtbot, dock(viewer))
    assert links(current(viewer)) == links(rm.load(out / "pairs/well2/result.regionmatch"))
    assert not widget.keep_button.enabled
    label = current(viewer).table().dropna(subset=["label_a", "label_b"])["label_a"].iloc[10]
    click(viewer, "A", label)
    key("R")
    press(widget.keep_button)
    qtbot.waitUntil(lambda: not widget.files_job.running)
    press(widget.run_button)
    finish(qtbot, widget)
    table = pd.read_csv(out / "matches.csv").query("pair == 'well2' and label_a == @label")
    assert table["kind"].tolist() == ["only-a"] and not widget.keep_button.enabled


def test_a_sheet_of_images_opens_on_its_objects_and_is_listed_later(viewer, qtbot, tmp_path):
    sample = cell_pair(shape=(200, 200))
    for name, image in (("a", sample.image_a), ("b", sample.image_b)):
        tifffile.imwrite(tmp_path / f"{name}.tif", image)
    (tmp_path / "pairs.csv").write_text("name,image_a,image_b\ndish,a.tif,b.tif\n")
    widget = dock(viewer, "Match a batch")
    press(widget.run_button)
    assert widget.job.message.value.startswith("Choose a folder")
    widget.form.source.value = "A sheet"
    fill(qtbot, widget, {widget.form.sheet: tmp_path / "pairs.csv"}, "1 pair: 1 waiting.")
    QTest.keyClicks(widget.form.out.line_edit.native, str(tmp_path / "out"))
    press(widget.run_button)
    finish(qtbot, widget)

    viewer.window.remove_dock_widget("all")
    widget = dock(viewer, "Match a batch")
    fill(qtbot, widget, {widget.form.out: tmp_path / "out"}, "1 pair: 1 matched.")
    choose(widget, "dish")
    press(widget.open_button)
    qtbot.waitUntil(lambda: not widget.files_job.running, timeout=60_000)
    settle(qtbot, dock(viewer))
    assert links(current(viewer)) == links(rm.load(tmp_path / "out/pairs/dish/objects.regionmatch"))
    assert widget.session.context.twin is not None

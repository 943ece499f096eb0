import threading
import time

import pytest
from qtpy.QtCore import Qt

from napari_regionmatch.progress import report
from napari_regionmatch.widgets.common.jobs import BackgroundJob


@pytest.fixture
def job(qtbot):
    job = BackgroundJob()
    job.show()
    return job


def endless(stopped):
    try:
        while True:
            report("Counting", 0.5)
            time.sleep(0.01)
    finally:
        stopped.set()


def test_work_runs_in_a_thread_and_its_result_arrives_in_ours(job, qtbot):
    seen = []
    job.start(threading.get_ident, lambda worker: seen.extend([worker, threading.get_ident()]))
    qtbot.waitUntil(lambda: bool(seen))
    assert seen[0] != seen[1] == threading.get_ident()


@pytest.mark.parametrize("ending", ["cancel", "restart", "close"])
def test_work_stops_and_delivers_nothing(job, qtbot, ending):
    stopped, seen = threading.Event(), []
    job.start(lambda: endless(stopped), seen.append)
    qtbot.waitUntil(lambda: job.stage.value == "Counting…" and job.bar.native.value() == 50)
    if ending == "cancel":
        job.cancel_button.native.click()
    elif ending == "restart":
        job.start(lambda: None, lambda _: None)
    else:
        job.native.deleteLater()
    qtbot.waitUntil(stopped.is_set)
    assert not seen


def test_an_error_is_shown_as_plain_text(job, qtbot):
    job.start(lambda: int("<b>"), print)
    qtbot.waitUntil(lambda: not job.running)
    assert job.message.value == "invalid literal for int() with base 10: '<b>'"
    assert job.message.native.textFormat() == Qt.TextFormat.PlainText

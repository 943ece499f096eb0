import operator
import os
import socket
import time
from functools import partial

import pytest

import napari_regionmatch as rm
from napari_regionmatch.collection import workers
from napari_regionmatch.collection.workers import parallel_map
from napari_regionmatch.progress import report


@pytest.fixture(params=["here", "cluster"])
def place(request):
    return {"scheduler": request.getfixturevalue("scheduler")} if request.param == "cluster" else {}


def test_results_keep_their_order_and_progress_reaches_the_end(place):
    fractions = []
    with rm.watch(lambda _, fraction: fractions.append(fraction)):
        assert parallel_map(partial(operator.mul, 2), [3, (1,), "a"], stage="", **place) == [6, (1, 1), "aa"]
    assert (min(fractions), max(fractions)) == (0, 1)
    assert parallel_map(abs, [], stage="", **place) == []


def test_an_error_stops_the_work_unless_it_is_handled(place):
    with pytest.raises(ValueError, match="'x'"):
        parallel_map(int, ["1", "x"], stage="", **place)
    assert parallel_map(int, ["1", "x", "3"], stage="", on_error=lambda item, _: item, **place) == [1, "x", 3]


def test_a_cluster_works_in_another_process(scheduler):
    assert parallel_map(operator.call, [os.getpid], stage="", scheduler=scheduler) != [os.getpid()]


def test_cancelling_stops_running_items_and_starts_no_more():
    started = []

    def endless(item):
        started.append(item)
        while True:
            report("Working")
            time.sleep(0.001)

    def cancel(*_):
        if started:
            raise rm.Cancelled

    with pytest.raises(rm.Cancelled), rm.watch(cancel):
        parallel_map(endless, range(50), stage="", workers=2, on_error=lambda *_: None)
    assert len(started) <= 2


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:  # bound, so that the port is no one else's, but not listening
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(ValueError, match=f"No Dask scheduler answers at {address}"):
            parallel_map(abs, [1], stage="", scheduler=address)

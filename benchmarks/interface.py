"""How quickly the plugin answers in a real napari window.

    python -m benchmarks.interface [--tiny]        # without a display: xvfb-run -a python -m ...

`measure` gives the rows. Each has the seconds until the layers and the panel are up to date, and apart from
those the seconds that napari then takes to draw a frame, which depend on the graphics card.
"""

import argparse
import gc
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import napari
import numpy as np
from napari.components import ViewerModel
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication

import napari_regionmatch as rm
from napari_regionmatch.layers.placement import transformed
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.widgets.review.actions import ACTIONS
from napari_regionmatch.widgets.view.result_view import ResultView

PITCH = 20


class Row(NamedTuple):
    work: str
    value: float
    target: float
    frame: float = np.nan
    unit: str = "s"


def discs(count: int, rng: np.random.Generator) -> np.ndarray:
    """A mask of about `count` discs, each placed at random in its own cell of a grid."""
    side = round(count**0.5)
    y, x, radius = (
        rng.uniform(*span, (side, 1, side, 1)).astype(np.float32) for span in ((7, 12), (7, 12), (3, 7))
    )
    steps = np.arange(PITCH, dtype=np.float32)
    inside = (steps[:, None, None] - y) ** 2 + (steps - x) ** 2 < radius**2
    ids = np.arange(1, side**2 + 1, dtype=np.int32).reshape(side, 1, side, 1)
    return (inside * ids).reshape(side * PITCH, -1)


def planted(count: int) -> rm.Matching:
    """Discs against their turned copy. The links are known, so nothing here depends on the matcher."""
    rng = np.random.default_rng(0)
    mask = discs(count, rng)
    a, b = rm.build_tree(labels=mask), rm.build_tree(labels=np.rot90(mask))
    ids = np.arange(1, mask.max() + 1)
    return rm.Matching(a, b, np.c_[a.nodes(ids), b.nodes(ids)], rng.random(len(ids)))


def wait(seconds: float = 0.02, while_: Callable[[], bool] = bool) -> None:
    """Run the event loop for a time, and on for as long as a condition holds."""
    while True:
        loop = QEventLoop()
        QTimer.singleShot(round(1000 * seconds), loop.quit)
        loop.exec()
        if not while_():
            return


def timed(work: str, target: float, action: Callable[[int], object], repeats: int = 9) -> Row:
    times = []
    for repeat in range(repeats):
        start = time.perf_counter()
        action(repeat)
        done = time.perf_counter()
        for widget in QApplication.allWidgets():
            if widget.inherits("QOpenGLWidget") and widget.isVisible():
                widget.repaint()
        times.append((done - start, time.perf_counter() - done))
        wait()
    seconds, frame = np.median(times, axis=0)
    return Row(work, seconds, target, frame)


def longest_stall(start: Callable[[], object], busy: Callable[[], bool]) -> float:
    """The longest that the event loop goes without a turn, frames included."""
    beats, heart = [time.perf_counter()], QTimer()
    heart.timeout.connect(lambda: beats.append(time.perf_counter()))
    heart.start(5)
    start()
    wait(0.2, busy)
    heart.stop()
    return float(np.diff([*beats, time.perf_counter()]).max())


def reviewing(viewer: ViewerModel, count: int) -> Iterator[Row]:
    """Painting, clicking, correcting and panning."""
    matching, view = planted(count), ResultView.of(viewer)
    held = 1 if count <= 10**4 else np.nan  # past that, only stalls have a target
    pairs = f"{len(matching.links):,} pairs"
    yield timed(f"Paint {pairs}", 2 * held, lambda _: rm.show(matching, viewer), 1)
    wait(0.3)

    def click(repeat: int) -> None:
        painter = view.painters[0]
        nodes = painter.shapes if len(painter.shapes) else painter.nodes
        view.click(transformed(painter.matrix, painter.centres(nodes[repeat])))
        assert all(map(len, view.session.lit))

    for where in ("all in view", "zoomed in"):
        yield timed(f"Click to lit partner, {pairs}, {where}", 0.05 * held, click)
        for repeat in range(9):
            click(repeat)
            ACTIONS["Reject"](view.session)
        yield timed(f"Undo, {pairs}, {where}", 0.1 * held, lambda _: view.session.undo())
        viewer.scene.camera.center = (count**0.5 * PITCH / 2,) * 2
        viewer.scene.camera.zoom = max(viewer.canvas.size) / (25 * PITCH)
        wait(0.3, lambda: view.painting)

    def pan() -> None:
        viewer.scene.camera.center = np.add(viewer.scene.camera.center[-2:], 15 * PITCH)

    yield Row(f"Longest stall after a pan, {pairs}", longest_stall(pan, lambda: view.painting), 0.2)
    yield timed(f"Step to the next match, {pairs}", np.nan, lambda _: ACTIONS["Next"](view.session))


def level_slider(viewer: ViewerModel, size: int) -> Iterator[Row]:
    viewer.add_image(np.tile(cell_pair().image_a, (4, 4))[:size, :size])
    widget = viewer.window.add_plugin_dock_widget("napari-regionmatch", "Segmentation tree")[1]
    wait(while_=lambda: widget.job.running)
    yield Row(
        f"Longest stall building a {size}² tree", longest_stall(widget.run, lambda: widget.job.running), 0.2
    )
    count = widget.level.max + 1
    yield timed(
        f"Level slider, {size}²", 0.1, lambda k: setattr(widget.level, "value", (count - 1 - k) % count)
    )


def jobs(viewer: ViewerModel, count: int) -> Iterator[Row]:
    """Stalls while the widget matches and paints, and the time until a cancelled thread has ended."""
    mask = discs(count, np.random.default_rng(0))
    widget = _match_widget(viewer, mask)
    stall = longest_stall(widget.run, lambda: widget.job.running or widget.view.painting)
    assert widget.session.matching.reliable
    yield Row(f"Longest stall matching {mask.max():,} cells", stall, 0.2)
    times = []
    for delay in (0.02, 0.1, 0.3, 0.6):
        widget.run()
        wait(delay)
        start = time.perf_counter()
        widget.job.cancel()
        wait(0.005, lambda: any(thread.name == "regionmatch" for thread in threading.enumerate()))
        times.append(time.perf_counter() - start)
    yield Row("Cancel, slowest of four", max(times), 1)


def leaks(viewer: ViewerModel, runs: int) -> Iterator[Row]:
    """What is left over after many runs, against after a few."""
    widget, counts = _match_widget(viewer, discs(100, np.random.default_rng(0))), []
    for batch in (3, runs):
        for _ in range(batch):
            widget.run()
            wait(while_=lambda: widget.job.running or widget.view.painting)
        gc.collect()
        trees = sum(type(thing) is rm.Tree for thing in gc.get_objects())
        kept = trees + len(viewer.layers) + len(QApplication.allWidgets()) + threading.active_count()
        counts.append((kept, len(gc.get_objects())))
    kept, objects = np.subtract(*counts[::-1])
    yield Row(f"Trees, layers, widgets and threads left by {runs} runs", kept, 0, unit="")
    yield Row("Python objects left by each run", objects / runs, np.nan, unit="")


def _match_widget(viewer: ViewerModel, mask: np.ndarray):
    viewer.add_labels(mask)
    viewer.add_labels(np.rot90(mask).copy())
    widget = viewer.window.add_plugin_dock_widget("napari-regionmatch", "Match regions")[1]
    wait(0.2, lambda: widget.job.running)
    return widget


def measure(viewer: ViewerModel | None = None, *, tiny: bool = False) -> Iterator[Row]:
    """Every row, in a window of its own unless one is given."""
    window = viewer or napari.Viewer()
    window.window.resize(1366, 768)
    parts = [(leaks, 100), (reviewing, 10**4), (reviewing, 10**5), (level_slider, 2048), (jobs, 10**4)]
    for part, size in [(leaks, 2), (reviewing, 25), (level_slider, 64), (jobs, 100)] if tiny else parts:
        yield from part(window, size)
        window.window.remove_dock_widget("all")
        window.layers.clear()
        wait(0.2)
    if viewer is None:
        window.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="small inputs, to check that this still runs")
    print("| Work | Measured | Target | Frame |\n|---|---|---|---|")
    for row in measure(tiny=parser.parse_args().tiny):
        cells = ("" if np.isnan(x) else f"{x:.3g} {row.unit}".strip() for x in row[1:4])
        print("|", " | ".join([row.work, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()

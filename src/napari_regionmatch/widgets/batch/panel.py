"""The *Match a batch* widget: `regionmatch batch`, with its summary as a way into each pair."""

from pathlib import Path
from queue import SimpleQueue
from threading import Lock

import napari
import numpy as np
from napari.components import ViewerModel
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFrame, QScrollArea, QSizePolicy

from ...collection.batch import LINKS, SUMMARY, Row, finished_pairs, folder_names, run_batch
from ...collection.batch_inputs import BatchEntry
from ...io.outputs import OBJECTS, ResultFolder
from ...layers.listing import Listing
from ...matching.result import Matching, corrections, load
from ...matching.storage import RESULT
from ..common.controls import button, column, follow, row
from ..common.jobs import BackgroundJob, Message
from ..common.panels import Panel, open_panel
from ..view.result_view import ResultView
from ..view.session import ReviewContext
from .form import BatchForm
from .summary import WAITING, SummaryTable, details

_PAUSE = 300  # milliseconds: after typing, before the pairs are listed; and between updates of the table
# A cancelled run stops at its next report, and must not write beside the one that resumes it.
_running = Lock()


class BatchWidget(Panel):
    """The form above the list of pairs. A pair can be reviewed while the others are being matched."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        self.view = ResultView.of(napari_viewer)
        self.viewer, self.session = self.view.viewer, self.view.session
        self.job, self.files_job = BackgroundJob(), BackgroundJob()  # for the run; to list, open and save
        self.job.cancel_button.tooltip = "Stop. Finished pairs are kept, and Resume goes on from there."
        self.form, self.table, self.counts, self.details = BatchForm(), SummaryTable(), Message(), Message()
        self.run_button = button(
            "Match all", "Match the pairs that are unfinished, or whose files changed.", self.run, main=True
        )
        self.open_button = button("Open pair", "Review the selected pair in Match regions.", self.open)
        self.keep_button = button(
            "Keep corrections",
            "Save your corrections of the open pair into the batch.",
            self.keep_corrections,
        )
        super().__init__(widgets=[self.details, row(self.open_button, self.keep_button)], labels=False)
        self.append(self.files_job)
        self._lay_out()
        self._out: Path | None = None  # whose pairs are listed
        self._saved: dict[Path, Matching] = {}  # the open pair's result files, and what they hold
        self._finished: SimpleQueue[tuple[str, Row]] = SimpleQueue()
        self._typing, self._ticks = QTimer(self.native), QTimer(self.native)
        self._typing.setSingleShot(True)
        self._typing.timeout.connect(self._list_pairs)
        self._ticks.timeout.connect(self._take_finished)
        self.form.edited.connect(self._on_edit)
        self.table.itemSelectionChanged.connect(self._show_state)
        self.table.itemActivated.connect(lambda *_: self.open())
        follow(self.session.changed, self._show_state)
        self._show_state()

    def run(self) -> None:
        """Match the pairs in the background. Those that are finished and unchanged are kept."""
        with self.job.guard():
            listing, options, others = self.form.listing(), self.form.job_options(), self.form.inputs()
            if (out := self.form.out.path) is None:
                raise ValueError("Choose a folder for the results.")
            scheduler, workers = self.form.scheduler.value.strip() or None, self.form.workers.value
            finished = self._finished = SimpleQueue()

            def work() -> dict[str, Row]:
                entries, rows = listing(), dict[str, Row]()

                def on_pair(name: str, row: Row) -> None:
                    rows[name] = row
                    finished.put((name, row))

                for item in _rows(entries, {}).items():
                    finished.put(item)
                inputs = [*others, *(path for entry in entries if entry.pair for path in entry.pair.paths)]
                folder = ResultFolder(out, inputs, overwrite=options.overwrite)
                with _running:
                    run_batch(entries, folder, options, scheduler=scheduler, workers=workers, on_pair=on_pair)
                return {name: rows[name] for name in folder_names(entries)}

            def done(rows: dict[str, Row]) -> None:
                self._take_finished()
                self._show_rows(out, rows)
                kept = sum(bool(row.get("resumed")) for row in rows.values())
                earlier = f" {kept} kept from an earlier run." * bool(kept)
                self.job.say(f"Done.{earlier} See {SUMMARY} and {LINKS} in the results folder.")

            if self._typing.isActive() or out != self._out:
                self._show_rows(out, {})
            self._typing.stop()
            self.job.start(work, done, "Listing the pairs")
            self._ticks.start(_PAUSE)
            self._show_state()

    def open(self) -> None:
        """Show the selected pair, with the Match regions panel to review it."""
        if not self._can_open():
            return
        assert self._out is not None
        name = self.table.chosen
        folder, on_objects = self._out / "pairs" / name, self.table.rows[name].get("clear_objects")

        def work() -> tuple[dict[Path, Matching], ReviewContext, Listing]:
            paths = [folder / RESULT, *[folder / OBJECTS] * (on_objects is not None)]
            views = [ReviewContext.of(found, saved=found) for found in map(load, paths)]
            if len(views) == 2:
                views[0].twin, views[1].twin = views[::-1]
            first = views[bool(on_objects)]
            return {path: view.latest for path, view in zip(paths, views)}, first, Listing(first.latest)

        def done(result: tuple[dict[Path, Matching], ReviewContext, Listing]) -> None:
            self._saved, context, listing = result
            if isinstance(self.viewer, napari.Viewer):
                open_panel(self.viewer, "Match regions")
            self.session.open(context, context.latest, listing)

        self.files_job.start(work, done, f"Opening {name}")

    def keep_corrections(self) -> None:
        """Save the open pair over its result files."""
        results = self._corrected()

        def work() -> None:
            for path, matching in results.items():
                matching.save(path)

        def done(_: object) -> None:
            self._saved |= results
            for found in results.values():
                self.session.mark_saved(found)
            self._show_state()
            self.files_job.say("Saved. Run the batch again to bring them into its tables.")

        self.files_job.start(work, done, "Saving")

    def _corrected(self) -> dict[Path, Matching]:
        """Those of the open pair's results that differ from their files."""
        shown = [view.latest for view in self.session.context.views] if self.session.context else []
        if not (shown and self._saved and shown[0].tree_a is next(iter(self._saved.values())).tree_a):
            return {}
        return {
            path: now
            for (path, saved), now in zip(self._saved.items(), shown)
            if corrections(now) != corrections(saved) or not np.array_equal(now.links, saved.links)
        }

    def _lay_out(self) -> None:
        page = column(self.form, self.run_button, self.job, self.counts)
        page.native.layout().addWidget(self.table, 1)
        scrolled = QScrollArea()
        scrolled.setWidget(page.native)
        scrolled.setWidgetResizable(True)
        scrolled.setFrameShape(QFrame.Shape.NoFrame)
        self.native.layout().insertWidget(0, scrolled, 1)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self._page, self.margins, self.min_width = page, (6, 2, 6, 4), 350

    def _on_edit(self) -> None:
        self._typing.start(_PAUSE)

    def _list_pairs(self) -> None:
        """Show which files pair up before anything is matched, with what an earlier run has finished."""
        self.job.say("")
        self._show_rows(out := self.form.out.path, {})
        with self.job.guard():
            listing = self.form.listing() if self.form.is_filled else list

            def work() -> dict[str, Row]:
                earlier = finished_pairs(out) if out else {}
                return _rows(entries, earlier) if (entries := listing()) else earlier

            self.job.start(work, lambda rows: self._show_rows(out, rows), "Listing the pairs")

    def _show_rows(self, out: Path | None, rows: dict[str, Row]) -> None:
        self._out = out
        self.table.refill(rows)
        self._show_state()

    def _take_finished(self) -> None:
        while not self._finished.empty():
            self.table.put(*self._finished.get())
        if not self.job.running:
            self._ticks.stop()
        self._show_state()

    def _can_open(self) -> bool:
        return self.table.rows.get(self.table.chosen, {}).get("status") in ("matched", "unreliable")

    def _show_state(self) -> None:
        states, busy = {row["status"] for row in self.table.rows.values()}, self._ticks.isActive()
        self.form.enabled = self.run_button.enabled = not busy
        self.run_button.text = (
            "Resume" if WAITING in states and states & {"matched", "unreliable"} else "Match all"
        )
        self.counts.say(self.table.counts())
        self.details.say(details(self.table.rows.get(self.table.chosen, {})))
        self.open_button.enabled = self._can_open()
        self.keep_button.enabled = bool(self._corrected())


def _rows(entries: list[BatchEntry], earlier: dict[str, Row]) -> dict[str, Row]:
    """The pairs by name, as they stand before a run."""
    rows = {}
    for name, entry in zip(folder_names(entries), entries):
        if entry.pair is None:
            rows[name] = {"status": "failed", "message": entry.problem}
        else:
            sides = zip("ab", (entry.pair.a, entry.pair.b))
            files = {side: " + ".join(path.name for path in source.paths) for side, source in sides}
            rows[name] = earlier.get(name, {"status": WAITING, **files})
    return rows

"""The Save tab of a series."""

from collections.abc import Callable
from pathlib import Path

from magicgui.types import FileDialogMode
from magicgui.widgets import CheckBox, Container, show_file_dialog

from ...collection.series.files import SERIES, write_series
from ...collection.series.series import Series
from ...io.outputs import ResultFolder
from ..common.controls import ask_for_file, button, follow
from ..common.jobs import BackgroundJob
from .view import SeriesView


class SeriesSavePanel(Container):
    """Each button writes in the background, and asks for a place unless it is given one."""

    def __init__(self, view: SeriesView) -> None:
        self.view, self.job = view, BackgroundJob()  # its own, so that matching never cancels a save
        self.file_button = button(
            "Save as one file…",
            "The whole series, with your corrections. Drop the file on napari to go on.",
            self.save_file,
        )
        self.folder_button = button(
            "Save to a folder…", "That file, the tables, the lineage and the masks.", self.save_folder
        )
        self.aligned = CheckBox(
            text="Add all images laid on the first", tooltip="Also write them warped, with their masks."
        )
        self.ctc = CheckBox(
            text="Add Cell Tracking Challenge files",
            tooltip="Also write maskT.tif and res_track.txt to the folder.",
        )
        super().__init__(
            widgets=[self.file_button, self.folder_button, self.aligned, self.ctc, self.job], labels=False
        )
        self.native.layout().addStretch()
        follow(view.session.opened, self._on_opened)
        follow(view.session.edited, self._on_edited)
        self._on_opened()

    def save_file(self, path: Path | None = None) -> None:
        """Write the series file."""
        with self.job.guard():
            if chosen := path or ask_for_file("Save the series", SERIES):
                self._save(lambda series: series.save(chosen), f"Saved {chosen}.")

    def save_folder(self, folder: Path | None = None) -> None:
        """Write the series into a folder."""
        aligned, ctc = self.aligned.value, self.ctc.value
        if chosen := folder or show_file_dialog(FileDialogMode.EXISTING_DIRECTORY, "Save the series"):
            out = ResultFolder(chosen, self.view.files)
            self._save(
                lambda series: write_series(series, out, aligned=aligned, ctc=ctc), f"Saved to {chosen}."
            )

    def _save(self, write: Callable[[Series], list[str] | None], saved: str) -> None:
        session = self.view.session
        if (state := session.state) is None:
            return

        def done(problems: list[str] | None) -> None:
            session.mark_saved(state.series)
            self.job.say(" ".join([saved, *(problems or [])]))

        self.job.start(lambda: write(state.settled()), done, "Saving")

    def _on_opened(self) -> None:
        self.aligned.value = self.view.movie.aligned
        self._on_edited()

    def _on_edited(self) -> None:
        self.job.say("")

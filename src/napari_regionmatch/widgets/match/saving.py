"""The Save tab: the table, the result file and the other exports."""

from collections.abc import Callable
from pathlib import Path

from magicgui.widgets import Container, Label

from ..._files import with_extension
from ...io.exports import EXPORTS
from ...io.measurements import measured_table
from ...io.tables import write_table
from ...layers.listing import SIDES
from ..common.controls import Choice, FileChoice, ask_for_file, button, column, follow
from ..common.jobs import BackgroundJob
from ..view.session import Session


class SavePanel(Container):
    """Each button writes in the background, and asks for a file unless it is given one."""

    def __init__(self, session: Session) -> None:
        self.session, self.job = session, BackgroundJob()  # its own, so that matching never cancels a save
        about = "Optional: a CSV of your own measurements of {}, with a column of ids. It is joined on."
        self.tables = [
            FileChoice(f"Your table of {side}", about.format(side), "*.csv *.tsv *.txt *.xlsx")
            for side in SIDES
        ]
        others = [(export.about, name) for name, export in EXPORTS.items() if name not in ("table", "result")]
        self.format = Choice("What to export.", choices=others)
        self.weights_button = button(
            "Save weights…", "Save the weights learned from your corrections.", self.save_weights
        )
        super().__init__(
            labels=False,
            widgets=[
                Label(value="<b>Table</b>"),
                column(*self.tables, labels=True),
                button("Save table as CSV…", "All rows, with both sides' measurements.", self.save_table),
                Label(value="<b>Result</b>"),
                button(
                    "Save result…",
                    "Trees, links and corrections. Drop the file on napari to go on.",
                    self.save_result,
                ),
                self.weights_button,
                Label(value="<b>For other tools</b>"),
                self.format,
                button("Export…", "Write the export chosen above.", self.export),
                self.job,
            ],
        )
        self.native.layout().addStretch()
        follow(session.replaced, self.job.forget)
        follow(session.selected, self._offer_weights)
        self._offer_weights()

    def save_table(self, path: Path | None = None) -> None:
        """Write the measured table, with the user's own joined on."""
        matching, (a, b) = self.session.matching, (table.path for table in self.tables)
        self._save(
            path,
            EXPORTS["table"].file,
            lambda to: write_table(to, measured_table(matching, table_a=a, table_b=b, as_typed=True)),
        )

    def save_result(self, path: Path | None = None) -> None:
        """Write the result file."""
        self.export(path, "result")

    def save_weights(self, path: Path | None = None) -> None:
        """Write the learned weights."""
        self._save(path, "weights.json", self.session.learned.save)

    def export(self, path: Path | None = None, name: str = "") -> None:
        """Write one of `EXPORTS`: by default, the chosen one."""
        matching, export = self.session.matching, EXPORTS[name or self.format.value]
        self._save(path, export.file, lambda to: export.write(matching, to))

    def _save(self, path: Path | None, suggestion: str, write: Callable[[Path], None]) -> None:
        with self.job.guard():
            if chosen := path or ask_for_file("Save", suggestion):
                target = with_extension(Path(chosen), Path(suggestion).suffix)
                own = [table.path for table in self.tables if table.path and table.path.exists()]
                if target.exists() and any(map(target.samefile, own)):
                    raise ValueError(f"{target} is your own table, which would be lost. Choose another name.")
                self.job.start(lambda: write(target), lambda _: self.job.say(f"Saved {target}."), "Saving")

    def _offer_weights(self) -> None:
        self.weights_button.visible = self.session.learned is not None

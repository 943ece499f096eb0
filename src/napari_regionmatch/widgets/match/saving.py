"""The Save tab: the table, the result file and the other exports."""

from collections.abc import Callable
from pathlib import Path
from weakref import WeakSet

from magicgui.widgets import Container, Label

from ..._files import with_extension
from ...io.exports import EXPORTS
from ...io.measurements import measured_table
from ...io.tables import write_table
from ...layers.listing import SIDES
from ...matching.result import Matching
from ..common.controls import Choice, FileChoice, ask_for_file, button, column, follow
from ..common.jobs import BackgroundJob
from ..common.measures import Measures
from ..view.session import ReviewContext, Session


class SavePanel(Container):
    """Each button writes in the background, and asks for a file unless it is given one."""

    def __init__(self, session: Session) -> None:
        self.session, self.job = session, BackgroundJob()  # its own, so that matching never cancels a save
        self._reading = BackgroundJob()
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
                self._reading,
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
        for table in self.tables:
            table.changed.connect(self._join_tables)
        follow(session.replaced, self._on_result)
        self._joined: WeakSet[ReviewContext] = WeakSet()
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
        self._save(
            path, export.file, lambda to: export.write(matching, to), matching if name == "result" else None
        )

    def _save(
        self,
        path: Path | None,
        suggestion: str,
        write: Callable[[Path], None],
        result: Matching | None = None,
    ) -> None:
        def done(_: None) -> None:
            self.job.say(f"Saved {target}.")
            if result is not None:
                self.session.mark_saved(result)

        with self.job.guard():
            if chosen := path or ask_for_file("Save", suggestion):
                target = with_extension(Path(chosen), Path(suggestion).suffix)
                own = [table.path for table in self.tables if table.path and table.path.exists()]
                if target.exists() and any(map(target.samefile, own)):
                    raise ValueError(f"{target} is your own table, which would be lost. Choose another name.")
                self.job.start(lambda: write(target), done, "Saving")

    def _on_result(self) -> None:
        if self.session.context not in self._joined and any(table.path for table in self.tables):
            self._join_tables()

    def _join_tables(self) -> None:
        """Offer the columns of the user's own tables in the Review tab too."""
        if (context := self.session.context) is None:
            return
        paths = [table.path if table.path and table.path.is_file() else None for table in self.tables]

        def done(measures: list[Measures]) -> None:
            context.measures = measures
            self.session.filter(limits=())

        self._joined.add(context)
        self._reading.start(
            lambda: [Measures.of_side(context.latest, *x) for x in enumerate(paths)], done, "Reading"
        )

    def _offer_weights(self) -> None:
        self.weights_button.visible = self.session.learned is not None

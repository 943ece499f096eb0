"""The table of a batch's pairs, which fills in as they are finished."""

from collections import Counter

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QSizePolicy, QTreeWidget, QTreeWidgetItem

from ...collection.batch import Row

WAITING = "waiting"
_STATES = ("matched", "check", "no match", "failed", WAITING)
_COLOURS = {"check": "#e8833a", "no match": "#e8833a", "failed": "#ef5f5f", WAITING: "gray"}
_LINKED = ("one-to-one", "split", "merge", "many-to-many")


class SummaryTable(QTreeWidget):
    """One line for each pair. `rows` holds the summary's rows by the pairs' names."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: dict[str, Row] = {}
        self._items: dict[str, QTreeWidgetItem] = {}
        self.setHeaderLabels(["Pair", "Status", "Matches", "Conf."])
        self.setToolTip(
            "Double-click a pair to review it. Headings sort.\nConf. is its links' mean confidence."
        )
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setMinimumHeight(110)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.header().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)

    @property
    def chosen(self) -> str:
        """The selected pair's name, or ""."""
        return next((item.text(0) for item in self.selectedItems()), "")

    def refill(self, rows: dict[str, Row]) -> None:
        """List these pairs and no others. The selection stays, if its pair does."""
        chosen, self.rows, self._items = self.chosen, {}, {}
        self.clear()
        for name, row in rows.items():
            self.put(name, row)
        if chosen in rows:
            self.setCurrentItem(self._items[chosen])

    def put(self, name: str, row: Row) -> None:
        """Add a pair, or bring its line up to date."""
        self.rows[name] = row
        if name not in self._items:
            self._items[name] = QTreeWidgetItem(self, [name])
        item, state, confidence = self._items[name], state_of(row), row.get("mean_confidence")
        matches = sum(row[kind] for kind in _LINKED) if _LINKED[0] in row else None
        item.setText(1, state)
        item.setData(
            1, Qt.ItemDataRole.ForegroundRole, QColor(_COLOURS[state]) if state in _COLOURS else None
        )
        item.setData(
            2, Qt.ItemDataRole.DisplayRole, row["object_links"] if row.get("clear_objects") else matches
        )
        item.setText(3, "" if confidence is None or row.get("clear_objects") else f"{confidence:.2f}")

    def counts(self) -> str:
        """How many pairs are in each state."""
        counts = Counter(map(state_of, self.rows.values()))
        states = ", ".join(f"{counts[s]} {'to ' * (s == 'check')}{s}" for s in _STATES if counts[s])
        return f"{len(self.rows)} pair{'s' * (len(self.rows) > 1)}: {states}." if self.rows else ""


def state_of(row: Row) -> str:
    """A row's status in a word or two, with pairs that have a warning set apart."""
    return "no match" if row["status"] == "unreliable" else "check" if row.get("warning") else row["status"]


def details(row: Row) -> str:
    """Which files a pair has, and what there is to say about it."""
    files = " ↔ ".join(filter(None, (row.get("a"), row.get("b"))))
    notes = [text[0].upper() + text[1:] for text in (row.get("message"), row.get("warning")) if text]
    return "\n".join(filter(None, [files, *notes]))

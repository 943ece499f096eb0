"""The table of matches."""

from typing import Any

import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor

from ...layers.colours import PALETTE
from ...layers.wording import figure
from ...tree.tree import Tree
from ..common.row_table import RowTable
from .session import Session

_COLUMNS = {"match_id": "", "label_a": "A", "label_b": "B", "kind": "Kind", "confidence": "Conf."}
_ID_WIDTH = 11  # characters
_SAMPLED = 1000  # ids that are measured


class MatchTable(RowTable):
    """The session's rows. Its selection follows the session's; `on_row` hears of the user's own choice."""

    def __init__(self, session: Session, on_row: Any) -> None:
        self._session, self.measurement = session, ""
        super().__init__(_Model(session), on_row, list(_COLUMNS).index("confidence"))
        self._model.sortable = True
        self.setToolTip(
            "Click a row to light up its regions; double-click to zoom in. Headings sort.\n"
            "Conf. is the chance that a link is right, or that an unmatched object truly has no partner."
        )

    def refill(self) -> None:
        """Show the session's present rows, with the `measurement` of both sides if one is chosen."""
        session, name = self._session, self.measurement
        if session.context is None:
            self._model.values = {}
            self.show_rows(session.rows)
            return
        headings, ids = dict(_COLUMNS), map(longest_id, session.listing.trees)
        widths = ["0", *ids, "one-to-one", "Conf. ▾"]
        if name:
            headings |= {f"{name}_a": "of A", f"{name}_b": "of B"}
            widths += ["0,000"] * 2
        self._model.headings = headings | {"review": "Review"}
        self._model.values = {column: session.values(column) for column in self._model.headings}
        self.show_rows(session.rows)
        self.fit_columns([*widths, "confirmed"])
        columns, order, header = list(self._model.headings), session.order, self.horizontalHeader()
        # Beside long ids, the kind may run out of view, but not the confidence.
        named, column = any(x.names is not None for x in session.listing.trees), columns.index("confidence")
        header.moveSection(header.visualIndex(column), column - named)
        self._model.sortable = False
        direction = Qt.SortOrder.AscendingOrder if order.rising else Qt.SortOrder.DescendingOrder
        header.setSortIndicator(columns.index(order.column) if order.column in columns else -1, direction)
        self._model.sortable = True

    def follow(self) -> None:
        """Select the session's row."""
        self.select_row(self._session.row)


def longest_id(tree: Tree) -> str:
    """Or the end of it, where it would push the other columns out of view."""
    if tree.names is None:
        return str(tree.labels.max())
    return max(map(str, tree.names[:: len(tree) // _SAMPLED + 1].tolist()), key=len)[-_ID_WIDTH:]


class _Model(QAbstractTableModel):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self.rows, self.sortable = session, session.rows, False
        self.headings = dict(_COLUMNS)
        self.values: dict[str, pd.Series] = {}

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.headings)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        shown = {
            Qt.ItemDataRole.DisplayRole: self.headings.values(),
            Qt.ItemDataRole.ToolTipRole: self.headings,
        }
        return (
            list(shown[role])[section] if role in shown and orientation == Qt.Orientation.Horizontal else None
        )

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        if role == Qt.ItemDataRole.DecorationRole and index.column() == 0:
            return QColor.fromRgbF(*PALETTE[self._session.listing.colours[self.rows[index.row()]]])
        if role not in (
            Qt.ItemDataRole.DisplayRole,
            *[Qt.ItemDataRole.ToolTipRole] * (index.column() in (1, 2)),
        ):
            return None
        name = list(self.headings)[index.column()]
        value = self.values[name].iat[self.rows[index.row()]]
        if pd.isna(value) or name == "match_id":  # its colour tells a match better than its number
            return ""
        if name == "confidence":
            return f"{value:.2f}"
        return figure(value) if isinstance(value, float) else str(value)

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if self._session.context is not None and self.sortable:
            self._session.sort(list(self.headings)[column], order == Qt.SortOrder.AscendingOrder)

"""The table of matches, which stays quick at any number of rows."""

from typing import Any

import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor

from ...layers.colours import PALETTE
from ...tree.tree import Tree
from ..common.row_table import RowTable
from .session import Session

_COLUMNS = {"Match": "match_id", "A": "label_a", "B": "label_b", "Kind": "kind", "Conf.": "confidence"}
_NAMES = list(_COLUMNS.values())
_ID_WIDTH = 11  # characters


class MatchTable(RowTable):
    """The session's rows. Its selection follows the session's; `on_row` hears of the user's own choice."""

    def __init__(self, session: Session, on_row: Any) -> None:
        super().__init__(_Model(session), on_row, _NAMES.index("confidence"))
        self._session, self._model.sortable = session, True
        self.setToolTip(
            "Click a row to light up its regions; double-click to zoom in. Headings sort.\n"
            "Conf. is the chance that a link is right, or that an unmatched object truly has no partner."
        )

    def refill(self) -> None:
        """Show the session's present rows."""
        self.show_rows(self._session.rows)
        if self._session.context is not None:
            listing = self._session.listing
            ids = map(_longest_id, listing.trees)
            self.fit_columns([f"MM{len(listing.table)}", *ids, "one-to-one", "pinned"])
            # Beside long ids, the kind may run out of view, but not the confidence.
            header, named = self.horizontalHeader(), any(tree.names is not None for tree in listing.trees)
            column = _NAMES.index("confidence")
            header.moveSection(header.visualIndex(column), column - named)

    def follow(self) -> None:
        """Select the session's row."""
        self.select_row(self._session.row)


def _longest_id(tree: Tree) -> str:
    """Or the end of it, where it would push the other columns out of view."""
    if tree.names is None:
        return str(tree.labels.max())
    names = tree.names.astype(str)
    return str(names[np.char.str_len(names).argmax()])[-_ID_WIDTH:]


class _Model(QAbstractTableModel):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self.rows, self.sortable = session, session.rows, False

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(_COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        wanted = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return list(_COLUMNS)[section] if wanted else None

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        if role == Qt.ItemDataRole.DecorationRole and index.column() == 0:
            return QColor.fromRgbF(*PALETTE[self._session.listing.colours[self.rows[index.row()]]])
        if role not in (
            Qt.ItemDataRole.DisplayRole,
            *[Qt.ItemDataRole.ToolTipRole] * (index.column() in (1, 2)),
        ):
            return None
        listing, row, name = self._session.listing, self.rows[index.row()], _NAMES[index.column()]
        if name == "confidence" and listing.pinned[row]:
            return "pinned"
        value = listing.table.at[row, name]
        return "" if pd.isna(value) else f"{value:.2f}" if name == "confidence" else str(value)

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if self._session.context is not None and self.sortable:
            self._session.sort(_NAMES[column], order == Qt.SortOrder.AscendingOrder)

"""The table of matches, which stays quick at any number of rows."""

from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt
from qtpy.QtGui import QColor, QKeyEvent
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QSizePolicy, QTableView

from ...layers.colours import PALETTE
from ...tree.tree import Tree
from .session import Session

_COLUMNS = {"Match": "match_id", "A": "label_a", "B": "label_b", "Kind": "kind", "Conf.": "confidence"}
_NAMES = list(_COLUMNS.values())
_ID_WIDTH = 11  # characters


class MatchTable(QTableView):
    """The session's rows. Its selection follows the session's; `on_row` hears of the user's own choice."""

    def __init__(self, session: Session, on_row: Any) -> None:
        super().__init__()
        self._session, self._on_row, self._following = session, on_row, False
        self._model = _Model(session)
        self.setModel(self._model)
        self.setToolTip(
            "Click a row to light up its regions; double-click to zoom in. Headings sort.\n"
            "Conf. is the chance that a link is right, or that an unmatched object truly has no partner."
        )
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setIconSize(QSize(10, 10))
        self.setMinimumHeight(110)
        # It takes what room is left, so that the buttons below stay in view on a small screen.
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.setStyleSheet("QHeaderView::section { padding: 2px 0 }")
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(18)
        self.verticalHeader().setDefaultSectionSize(20)
        header = self.horizontalHeader()
        header.setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
        header.setStretchLastSection(True)
        header.setHighlightSections(False)
        header.setSortIndicator(_NAMES.index("confidence"), Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self._model.sortable = True
        self.selectionModel().selectionChanged.connect(self._on_selection)

    def refill(self) -> None:
        """Show the session's present rows."""
        self._model.beginResetModel()
        self._model.rows = self._session.rows
        self._model.endResetModel()
        if self._session.context is not None:
            listing = self._session.listing
            ids = map(_longest_id, listing.trees)
            for column, text in enumerate((f"MM{len(listing.table)}", *ids, "one-to-one", "pinned")):
                self.setColumnWidth(column, self.fontMetrics().horizontalAdvance(text) + 14)
            # Beside long ids, the kind may run out of view, but not the confidence.
            header, named = self.horizontalHeader(), any(tree.names is not None for tree in listing.trees)
            column = _NAMES.index("confidence")
            header.moveSection(header.visualIndex(column), column - named)

    def follow(self) -> None:
        """Select the session's row."""
        positions = np.flatnonzero(self._model.rows == self._session.row)
        self._following = True
        if len(positions):
            index = self._model.index(positions[0], 0)
            if not self.viewport().rect().contains(self.visualRect(index).center()):
                self.scrollTo(index, QAbstractItemView.ScrollHint.PositionAtCenter)
            self.setCurrentIndex(index)
        else:
            self.clearSelection()
        self._following = False

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Leave letters to napari, so that the review's keys work while the table has the focus."""
        if event.text() and event.key() != Qt.Key.Key_Tab:
            event.ignore()
        else:
            super().keyPressEvent(event)

    def _on_selection(self) -> None:
        if not self._following and (chosen := self.selectionModel().selectedRows()):
            self._on_row(self._model.rows[chosen[0].row()])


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

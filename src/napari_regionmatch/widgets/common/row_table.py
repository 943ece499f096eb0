"""A table of which one row is selected, and that stays quick at any number of rows."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QSizePolicy, QTableView


class RowModel(QAbstractTableModel):
    """Some `rows` of a listing, under fixed headings."""

    def __init__(self, headings: Iterable[str]) -> None:
        super().__init__()
        self._headings, self.rows = list(headings), np.empty(0, int)

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(self._headings)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        wanted = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self._headings[section] if wanted else None


class RowTable(QTableView):
    """Its model shows the `rows` of some listing. `on_row` hears of the user's own choice among them."""

    def __init__(self, model: Any, on_row: Callable[[int], object], sorted_by: int) -> None:
        super().__init__()
        self._model, self._on_row, self._following = model, on_row, False
        self.setModel(model)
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
        header.setSortIndicator(sorted_by, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.selectionModel().selectionChanged.connect(self._on_selection)

    def show_rows(self, rows: np.ndarray) -> None:
        self._model.beginResetModel()
        self._model.rows = rows
        self._model.endResetModel()

    def fit_columns(self, texts: Iterable[str]) -> None:
        """Make each column as wide as its longest text."""
        for column, text in enumerate(texts):
            self.setColumnWidth(column, self.fontMetrics().horizontalAdvance(text) + 14)

    def select_row(self, row: int) -> None:
        """Select one of the listing's rows, if it is shown, without telling `on_row`."""
        positions = np.flatnonzero(self._model.rows == row)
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

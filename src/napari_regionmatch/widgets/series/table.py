"""The table of a series' links over all its steps."""

from typing import Any

import pandas as pd
from qtpy.QtCore import QModelIndex, Qt
from qtpy.QtGui import QColor

from ...layers.colours import PALETTE
from ..common.row_table import RowModel, RowTable
from ..view.table import longest_id
from .session import SeriesSession

_COLUMNS = {"Images": "image_a", "From": "label_a", "To": "label_b", "Kind": "kind", "Conf.": "confidence"}
_NAMES = list(_COLUMNS.values())


class LinkTable(RowTable):
    """The session's rows. Its selection follows the session's; `on_row` hears of the user's own choice."""

    def __init__(self, session: SeriesSession, on_row: Any) -> None:
        self._session = session
        super().__init__(_Model(session), on_row, _NAMES.index("confidence"))
        self.setToolTip(
            "Click a row to see it in its two images. Headings sort. From and To are the ids in the masks.\n"
            "Conf. is the chance that a link is right, or that a track truly ends or begins there."
        )

    def mousePressEvent(self, event: Any) -> None:
        """A click on the selected row opens its step too."""
        index = self.indexAt(event.position().toPoint())
        if self.selectionModel().isSelected(index):
            self._on_row(self._model.rows[index.row()])
        super().mousePressEvent(event)

    def refill(self) -> None:
        """Show the session's present rows."""
        self.show_rows(self._session.rows)
        if self._session.state:
            trees = self._session.series.trees
            ids = max("From", *map(longest_id, (trees[0], trees[-1])), key=len)
            self.fit_columns([f"MM{len(trees)} → {len(trees)}", ids, ids, "many-to-many", "Conf."])

    def follow(self) -> None:
        """Select the session's row."""
        self.select_row(self._session.listing.row(self._session.link))


class _Model(RowModel):
    def __init__(self, session: SeriesSession) -> None:
        super().__init__(_COLUMNS)
        self._session = session

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        listing, row, name = self._session.listing, self.rows[index.row()], _NAMES[index.column()]
        if role == Qt.ItemDataRole.DecorationRole and index.column() == 0:
            link = listing.link(row)
            return QColor.fromRgbF(*PALETTE[listing.colours[listing.identity(link.end(1) or link.end(0))]])
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        if name == "image_a":
            return "{} → {}".format(*listing.link(row).pair)
        if name == "confidence" and listing.table.at[row, "pinned"]:
            return "pinned"
        value = listing.table.at[row, name]
        return "" if pd.isna(value) else f"{value:.2f}" if name == "confidence" else str(value)

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if (wanted := (_NAMES[column], order == Qt.SortOrder.AscendingOrder)) != self._session.order:
            self._session.filter(order=wanted)

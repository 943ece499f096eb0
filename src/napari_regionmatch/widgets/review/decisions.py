"""The list of the user's decisions, the rejections first."""

from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import QModelIndex, Qt
from qtpy.QtGui import QShowEvent

from ...matching import edits
from ...matching.record import CONFIRMED, decision_table
from ..common.row_table import RowModel, RowTable
from ..view.result_view import ResultView

_COLUMNS = {"A": "label_a", "B": "label_b", "Decision": "decision"}
_NAMES = list(_COLUMNS.values())


class DecisionTable(RowTable):
    """A click lights up the two regions of a decision, also where they are no longer linked."""

    def __init__(self, view: ResultView) -> None:
        self._view, self._session = view, view.session
        super().__init__(_Model(), self._on_decision, _NAMES.index("decision"))
        self.setSortingEnabled(False)
        self.setToolTip("All that you accepted, rejected or confirmed. Click a row to see its regions.")

    def refill(self) -> None:
        """List the session's decisions, if this is in view."""
        wanted = self.isVisible() and self._session.context is not None
        self._model.table = decision_table(self._session.matching) if wanted else None
        self.show_rows(np.arange(len(self._model.table) if wanted else 0))

    def follow(self) -> None:
        """Select the decision on the pair in hand."""
        if (table := self._model.table) is not None:
            rows = np.flatnonzero((table[["node_a", "node_b"]] == self._session.picked).all(axis=1))
            self.select_row(rows[0] if len(rows) else -1)

    def take_back(self) -> None:
        """Lift the decision on the pair in hand."""
        self._session.edit(edits.lift_nodes(self._session.matching, np.array([self._session.picked])))

    def showEvent(self, event: QShowEvent) -> None:
        self.refill()
        self.follow()

    def _on_decision(self, row: int) -> None:
        session, pair = self._session, self._model.table.loc[row, ["node_a", "node_b"]].tolist()
        session.select_pair(*pair, alone=not (session.listing.nodes == pair).all(1).any())
        session.reveal()
        self._view.focus(only_if_hidden=True)
        self._view.take_keys()


class _Model(RowModel):
    def __init__(self) -> None:
        super().__init__(_COLUMNS)
        self.table: Any = None

    def data(self, index: QModelIndex, role: int = 0) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        name, row = _NAMES[index.column()], index.row()
        if pd.isna(value := self.table.at[row, name]):
            return ""
        if name == "decision" and value == CONFIRMED:
            return f"confirmed {'lost' if self.table.at[row, 'node_b'] < 0 else 'new'}"
        return str(value)

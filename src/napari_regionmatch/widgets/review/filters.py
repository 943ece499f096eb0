"""The controls that choose which matches a review shows."""

from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, Container, FloatSpinBox, Label
from psygnal import Signal
from superqt import QCollapsible

from ...layers.wording import level_name
from ...matching.result import KINDS
from ..common.controls import Choice, column, folded, row, tight
from ..common.limits import LimitsForm
from ..view.session import Filters, Session

_ALL = "all"
_TITLE = "Filters and measurements"


class FilterForm(Container):
    """The level and the kind, and the rest behind a heading that says how many of them are in use."""

    measurement_chosen = Signal()

    def __init__(self, session: Session) -> None:
        self._session = session
        self.level = Choice("Which level to show, with its number of regions in A and their typical size.")
        self.kind = Choice("Which kind of match to show.", choices=[("All kinds", _ALL), *zip(KINDS, KINDS)])
        self.lowest, self.highest = (
            FloatSpinBox(value=value, max=1, step=0.05, tooltip=f"The {end} confidence to show.")
            for value, end in enumerate(("lowest", "highest"))
        )
        self.limits = LimitsForm(self._numbers)
        self.unchecked_only = CheckBox(text="Unchecked only", tooltip="List what you have yet to decide on.")
        self.measurement = Choice("A measurement of both sides to show in the table, and to sort by.")
        rest = column(
            row(self.kind, self.unchecked_only),
            row(Label(value="Confidence"), self.lowest, Label(value="to"), self.highest),
            self.limits,
            row(Label(value="In the table"), self.measurement),
        )
        fold = folded(_TITLE, "Show only some matches, or a measurement in the table.", rest)
        self.fold = fold.native.findChild(QCollapsible)
        super().__init__(widgets=[self.level, fold], labels=False)
        tight(self)
        self._names: list[str] = []
        self._plain: list[Any] = [self.kind, self.lowest, self.highest, self.unchecked_only]
        for control in (self.level, *self._plain):
            control.changed.connect(self._on_filter)
        self.limits.edited.connect(self._on_filter)
        self.measurement.changed.connect(self._on_measurement)
        self.fold.toggled.connect(self._show_ranges)

    def follow(self) -> None:
        """Show the session's filters."""
        context, listing, filters = self._session.context, self._session.listing, self._session.filters
        assert context is not None
        if (names := context.measurement_names) != self._names or filters.limits != self.limits.limits:
            self._names = names
            self.limits.offer(names)
            self.measurement.offer([("No measurement", ""), *zip(names, names)], self.measurement.value)
        levels = np.flatnonzero(np.bincount(listing.levels)).tolist()
        choices = [(self._level_name(level), level) for level in levels] if len(levels) > 1 else []
        chosen = _ALL if filters.level is None else filters.level
        self.level.offer([*choices, ("All levels", _ALL)], chosen)
        self.level.visible = bool(choices)
        values = filters.kind or _ALL, *filters.confidence, filters.unchecked_only
        for control, value in zip(self._plain, values):
            with control.changed.blocked():
                control.value = value
        others = filters._replace(level=None, limits=())
        in_use = len(filters.limits) + sum(now != usual for now, usual in zip(others, Filters()))
        self.fold.setText(f"{_TITLE} ({in_use} in use)" if in_use else _TITLE)
        self._show_ranges()

    def _level_name(self, level: int) -> str:
        listing, context = self._session.listing, self._session.context
        assert context is not None
        nodes = listing.nodes_in(listing.filtered(level), 0)
        return level_name(level, listing.trees[0], nodes, context.measures[0].unit)

    def _numbers(self, name: str) -> np.ndarray:
        listing, context = self._session.listing, self._session.context
        assert context is not None
        nodes = listing.nodes[listing.filtered(self._session.filters.level)]
        return np.concatenate([x.numbers(name, side) for x, side in zip(context.measures, nodes.T)])

    def _show_ranges(self, _: object = None) -> None:
        if self.fold.isExpanded() and self._session.context is not None:
            self.limits.show_ranges()

    def _on_measurement(self) -> None:
        self.measurement_chosen.emit()

    def _on_filter(self) -> None:
        level, kind = (None if box.value == _ALL else box.value for box in (self.level, self.kind))
        self._session.filter(
            level=level if len(self.level.choices) > 1 else self._session.filters.level,
            kind=kind,
            confidence=(self.lowest.value, self.highest.value),
            limits=self.limits.limits,
            unchecked_only=self.unchecked_only.value,
        )

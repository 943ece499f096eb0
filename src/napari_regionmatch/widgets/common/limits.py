"""Filters by size, brightness or any other measurement."""

from collections.abc import Callable
from functools import partial

import numpy as np
from magicgui.widgets import Container, Label, LineEdit
from psygnal import Signal

from .controls import Choice, row, tight
from .measures import Limit

_FIELD_WIDTH = 72


class LimitsForm(Container):
    """Two rows, each with a measurement and its range. They start on size and brightness, wide open."""

    edited = Signal()

    def __init__(self, values_of: Callable[[str], np.ndarray]) -> None:
        """`values_of` gives a measurement of the regions on offer, whose range the empty fields show."""
        self._values_of = values_of
        self.rows = [
            (Choice("The measurement to filter by."), _field("lowest"), _field("highest")) for _ in range(2)
        ]
        lines = [row(name, lowest, Label(value="to"), highest) for name, lowest, highest in self.rows]
        super().__init__(widgets=lines, labels=False)
        tight(self)
        self._announced: tuple[Limit, ...] = ()
        for name, *fields in self.rows:
            for field in fields:
                name.changed.connect(partial(_clear, field))
                field.native.editingFinished.connect(self._announce)
            name.changed.connect(self._announce)
            name.changed.connect(self.show_ranges)

    @property
    def limits(self) -> tuple[Limit, ...]:
        """One for each row that has a number in it."""
        limits = (Limit(x.value, _number(low, -np.inf), _number(high, np.inf)) for x, low, high in self.rows)
        return tuple(limit for limit in limits if limit != Limit(limit.name))

    def offer(self, names: list[str]) -> None:
        """Start afresh on these measurements, of which the first is the size."""
        brightness = next((name for name in names if name.startswith("mean_intensity")), names[-1])
        for (choice, *fields), first in zip(self.rows, (names[0], brightness)):
            choice.offer([(name, name) for name in names], first)
            for field in fields:
                _clear(field)
        self._announced = ()

    def show_ranges(self) -> None:
        """Put the least and the greatest value in the empty fields, in grey."""
        for name, *fields in self.rows:
            values = self._values_of(name.value)
            values = values[np.isfinite(values)]
            for field, extreme in zip(fields, (np.min, np.max)):
                field.native.setPlaceholderText(f"{float(f'{extreme(values):.3g}'):g}" if len(values) else "")

    def _announce(self) -> None:
        for _, *fields in self.rows:
            for field in fields:
                unreadable = field.value.strip() and np.isnan(_number(field, np.nan))
                field.native.setStyleSheet("color: #e8833a" if unreadable else "")
        if self.limits != self._announced:
            self._announced = self.limits
            self.edited.emit()


def _field(end: str) -> LineEdit:
    field = LineEdit(tooltip=f"The {end} value to show. Type a number and press Enter, or leave it empty.")
    field.min_width = field.max_width = _FIELD_WIDTH
    return field


def _clear(field: LineEdit) -> None:
    field.value = ""
    field.native.setStyleSheet("")


def _number(field: LineEdit, otherwise: float) -> float:
    try:
        number = float(field.value.replace(",", "."))
    except ValueError:
        return otherwise
    return otherwise if np.isnan(number) else number

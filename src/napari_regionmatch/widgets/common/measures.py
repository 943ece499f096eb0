"""The measurements of a tree's regions, for panels to show and to filter by."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...io.measurements import measurements
from ...io.own_tables import OwnTable
from ...matching.result import Matching
from ...tree.tree import Tree


class Limit(NamedTuple):
    """The values of one measurement that pass a filter."""

    name: str
    lowest: float = -np.inf
    highest: float = np.inf


class Measures:
    """The columns of the saved table for every node of one tree. They are computed on first use."""

    def __init__(
        self, tree: Tree, unit: str = "", channels: Sequence[str] = (), name: str = "", own: OwnTable = None
    ) -> None:
        self.tree, self.unit, self.channels, self.name, self._own = tree, unit, channels, name, own
        self.names = list(self._measure(np.arange(1)) if own is None else self.table)

    @classmethod
    def of_side(cls, matching: Matching, side: int, own: OwnTable = None) -> "Measures":
        """Those of A (0) or B (1), with the user's `own` table joined on."""
        about, letter = matching.metadata, "ab"[side]
        unit, channels, name = (about.get(f"{key}_{letter}", "") for key in ("unit", "channels", "name"))
        return cls((matching.tree_a, matching.tree_b)[side], unit, channels, name, own)

    @cached_property
    def table(self) -> pd.DataFrame:
        return self._measure(np.arange(len(self.tree)))

    def values(self, name: str, nodes: np.ndarray) -> pd.Series:
        """One measurement of some nodes. It is missing for -1, and if only the other side has it."""
        column = self.table[name] if name in self.names else pd.Series(dtype=float)
        return column.reindex(nodes).reset_index(drop=True)

    def numbers(self, name: str, nodes: np.ndarray) -> np.ndarray:
        """`values`, with NaN for all that is no number."""
        return pd.to_numeric(self.values(name, nodes), errors="coerce").to_numpy(float, na_value=np.nan)

    def within(self, limits: Sequence[Limit], nodes: np.ndarray) -> np.ndarray:
        """Which nodes pass all the limits. -1 never does."""
        passed = nodes >= 0
        for name, lowest, highest in limits:
            values = self.numbers(name, nodes)
            passed &= (lowest <= values) & (values <= highest)
        return passed

    def _measure(self, nodes: np.ndarray) -> pd.DataFrame:
        table = measurements(self.tree, nodes, self.unit, self._own, channels=self.channels, name=self.name)
        return table.drop(columns="unit")

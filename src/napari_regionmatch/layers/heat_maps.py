"""Growth, or the number of daughters, as a value on each mother and on her daughters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..matching.lineage import heat_values
from ..matching.result import Matching

_SPANNED = 0.01, 0.99  # the quantiles that the colours span, so that one wrong link does not flatten them


@dataclass(frozen=True, eq=False)
class HeatMap:
    """`table` has a `value` for pairs of nodes of one mask."""

    matching: Matching
    name: str
    table: pd.DataFrame

    @classmethod
    def of(cls, matching: Matching, name: str, level: int | None = None) -> "HeatMap":
        """By default, of the finest masks."""
        table = heat_values(matching, name)
        return cls(
            matching, name, table[table["level"] == (matching.tree_b.n_masks - 1 if level is None else level)]
        )

    @property
    def limits(self) -> tuple[float, float]:
        """The values at the two ends of the colour bar."""
        low, high = (
            np.quantile(self.table["value"], _SPANNED, method="nearest") if len(self.table) else (1, 1)
        )
        return float(low), float(high if high > low else low + 1)

    def on_nodes(self, side: int, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the `shown` nodes of A or of B that have a value, and their values."""
        column = f"node_{'ab'[side]}"
        own = self.table[self.table[column].isin(shown)]
        return own[column].to_numpy(), own["value"].to_numpy(float)

    def on_leaves(self, side: int, shown: np.ndarray) -> np.ndarray:
        """The value of each leaf of A or of B, or NaN outside the `shown` nodes."""
        tree, (nodes, own) = (self.matching.tree_a, self.matching.tree_b)[side], self.on_nodes(side, shown)
        members, values = tree.members[nodes], np.full(tree.n_leaves, np.nan, np.float32)
        values[members.indices] = np.repeat(own, np.diff(members.indptr))
        return values

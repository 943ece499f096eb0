"""The order in which matches are reviewed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .listing import Listing


@dataclass(frozen=True, eq=False)
class ReviewOrder:
    """A sorting of the table that corrections leave alone, so that a pass through it misses nothing.

    It ranks regions, since those outlast the rows. A match stands where the first of its regions does.

    Attributes
    ----------
    ranks : two (N + 1,) int arrays
        For each side, every node's rank; no two are equal. The last entry serves the missing node, -1.
    """

    column: str
    rising: bool
    ranks: list[np.ndarray]

    @classmethod
    def of(cls, listing: Listing, values: pd.Series, rising: bool) -> "ReviewOrder":
        """Sorted by one value for each row. Rows without a value come last."""
        rows = values.sort_values(ascending=rising, kind="stable").index.to_numpy()
        ranks = []
        for side, (tree, nodes) in enumerate(zip(listing.trees, listing.nodes[rows].T)):
            positions = len(rows) + np.arange(len(tree) + 1)
            np.minimum.at(positions, nodes, np.arange(len(rows)))
            positions[-1] = len(rows) + sum(map(len, listing.trees))
            ranks.append(2 * positions + side)
        return cls(str(values.name), rising, ranks)

    def places(self, listing: Listing) -> np.ndarray:
        """For each row, the rank of its match."""
        starts = np.flatnonzero(np.diff(listing.match_ids, prepend=0))
        first = np.minimum(*self._of_rows(listing))
        return np.minimum.reduceat(first, starts)[listing.match_ids - 1] if len(first) else first

    def sorted(self, listing: Listing, rows: np.ndarray) -> np.ndarray:
        """Some rows in this order. Those of a match stay together."""
        return rows[np.lexsort((np.maximum(*self._of_rows(listing))[rows], self.places(listing)[rows]))]

    def _of_rows(self, listing: Listing) -> list[np.ndarray]:
        return [ranks[nodes] for ranks, nodes in zip(self.ranks, listing.nodes.T)]

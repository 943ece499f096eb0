"""A matching's table as arrays, with the look-ups that painting and clicking need."""

from dataclasses import replace

import numpy as np

from ..matching.record import review_states
from ..matching.result import Matching
from .colours import colour_numbers

SIDES = "AB"


class Listing:
    """The rows that a viewer shows. Without a reliable match, the pinned pairs stand in for links.

    Attributes
    ----------
    nodes : (rows, 2) int array
        Each row's node in A and in B, or -1.
    rows_of : two (N,) int arrays
        For each side, a row in which each node appears, or -1.
    checked : (rows,) bool array
        Whether the user has decided on all of the row's match.
    """

    def __init__(self, matching: Matching) -> None:
        if not matching.reliable:
            matching = replace(matching, links=matching.pinned, confidence=np.ones(len(matching.pinned)))
        self.trees = matching.tree_a, matching.tree_b
        self.table = matching.table(nodes=True)
        self.nodes = self.table[["node_a", "node_b"]].to_numpy()
        self.match_ids = self.table["match_id"].to_numpy()
        self.levels = self.table["level"].to_numpy()
        self.confidence = self.table["confidence"].to_numpy()
        self.colours = colour_numbers(self.table)
        self.table["review"] = states = review_states(matching, self.table)
        self.checked = np.bincount(self.match_ids, states == "")[self.match_ids] == 0
        self.parents = self.table["parent_match_id"].to_numpy(np.int64, na_value=0)
        has_masks = any(tree.n_masks for tree in self.trees)
        self._childless = (
            np.zeros(len(self.table), bool) if has_masks else ~np.isin(self.match_ids, self.parents)
        )
        self.rows_of = [np.full(len(tree), -1) for tree in self.trees]
        for rows, nodes in zip(self.rows_of, self.nodes.T):
            rows[nodes[nodes >= 0]] = np.flatnonzero(nodes >= 0)

    def rows_in(self, match_id: int) -> np.ndarray:
        """The rows of one match; none for an id that is not there."""
        return np.arange(*np.searchsorted(self.match_ids, [match_id, match_id + 1]))

    def nodes_in(self, rows: np.ndarray, side: int) -> np.ndarray:
        """The distinct nodes that these rows have on one side, the largest first."""
        nodes = np.flatnonzero(np.bincount(self.nodes[rows, side] + 1)[1:])
        return nodes[np.argsort(-self.trees[side].moments.pixels[nodes], kind="stable")]

    def children(self, match_id: int) -> np.ndarray:
        """The rows directly under a match."""
        return np.flatnonzero(self.parents == match_id)

    def at_level(self, level: int) -> np.ndarray:
        """Which rows a level shows. Without masks, a coarser match with none inside it fills its own gap."""
        return (self.levels == level) | ((self.levels < level) & self._childless)

    def filtered(
        self, level: int | None, kind: str | None = None, confidence: tuple[float, float] = (0, 1)
    ) -> np.ndarray:
        """The rows that pass. One without a confidence, as in a refusal, counts as 0."""
        known = np.nan_to_num(self.confidence)
        kept = (confidence[0] <= known) & (known <= confidence[1])
        if level is not None:
            kept &= self.at_level(level)
        if kind is not None:
            kept &= (self.table["kind"] == kind).to_numpy()
        return np.flatnonzero(kept)

    def fullest_level(self) -> int:
        """The level with the most links: the one to show first."""
        rows, links = (np.bincount(self.levels, w, minlength=1) for w in (None, (self.nodes >= 0).all(1)))
        return int(np.lexsort((rows, links))[-1])

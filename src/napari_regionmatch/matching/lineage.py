"""A matching read as descent: the objects of A are mothers, and those of B their daughters."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..tree.links import joined_sets
from ..tree.tree import Tree

if TYPE_CHECKING:
    from .result import Matching

HEAT_MAPS = ("growth", "daughters")


def lineage_table(matching: "Matching") -> pd.DataFrame:
    """`Matching.lineage`, with the columns `node_a` and `node_b`."""
    a, b, links = matching.tree_a, matching.tree_b, matching.links
    if not (a.n_masks and b.n_masks):
        raise ValueError("A lineage needs masks on both sides.")
    matches, areas, cut = joined_sets(links), [], np.zeros(len(links), bool)
    for tree, linked in zip((a, b), links.T):
        nodes, rows = np.unique(linked, return_index=True)
        areas.append(np.bincount(matches[rows], tree.moments.area[nodes])[matches])
        cut |= np.bincount(matches, _at_border(tree)[linked])[matches] > 0
    units = {matching.metadata.get(f"unit_{side}") for side in "ab"}
    comparable = len(units) == 1 and a.ndim == b.ndim and "centres" not in (a.known, b.known)
    table = pd.DataFrame(
        {
            "child": np.asarray(b.ids_of(links[:, 1])),
            "parent": np.asarray(a.ids_of(links[:, 0])),
            "confidence": matching.confidence,
            "daughters": np.bincount(links[:, 0])[links[:, 0]],
            "growth": areas[1] / areas[0] if comparable else np.nan,
            "at_border": cut,
            "level": b.mask_index[links[:, 1]].astype(np.int64),
            "node_a": links[:, 0],
            "node_b": links[:, 1],
        }
    )
    # Parents that fused are equally sure, or nearly so: the largest gave the most.
    order = np.lexsort((-a.moments.area[links[:, 0]], -matching.confidence.round(2)))
    return table.iloc[order].drop_duplicates("node_b").sort_values(["level", "child"], ignore_index=True)


def heat_values(matching: "Matching", name: str) -> pd.DataFrame:
    """The rows of `lineage_table` whose `value`, one of `HEAT_MAPS`, is known: a border may hide some."""
    table = lineage_table(matching)
    return table.assign(value=table[name])[~table["at_border"] & table[name].notna()]


def _at_border(tree: Tree) -> np.ndarray:
    """(N,) which nodes reach the border of the image."""
    reached = np.zeros(tree.n_leaves)
    for axis in np.flatnonzero(np.array(tree.shape) > 1) if tree.has_pixels else ():
        reached[tree.leaves.take([0, -1], axis)] = 1
    return tree.members @ reached > 0

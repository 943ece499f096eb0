"""The record of a review: what the user decided, as tables."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..tree.links import among

if TYPE_CHECKING:
    from .result import Matching

ACCEPTED, REJECTED, CONFIRMED = "accepted", "rejected", "confirmed"
DECISIONS = {REJECTED: "rejected", CONFIRMED: "pinned_unmatched", ACCEPTED: "pinned"}
"""The field of `Matching` that holds each kind of decision."""


def count_decisions(matching: "Matching") -> int:
    return sum(len(getattr(matching, name)) for name in DECISIONS.values())


def count_differences(one: "Matching", other: "Matching") -> int:
    """How many pairs, objects or landmarks were decided differently in two results on the same trees."""
    lists = [(getattr(one, name), getattr(other, name)) for name in DECISIONS.values()]
    changed = [x[~among(x, y)] for pair in lists for x, y in (pair, pair[::-1])]
    ours, theirs = ({pair.tobytes() for pair in x.landmarks.swapaxes(0, 1)} for x in (one, other))
    return len(np.unique(np.concatenate(changed), axis=0)) + max(len(ours - theirs), len(theirs - ours))


def decision_on(matching: "Matching", pair: list[int]) -> str:
    """The decision on a pair of nodes, or on one node and -1; or an empty string."""
    return next((x for x, name in DECISIONS.items() if (getattr(matching, name) == pair).all(1).any()), "")


def decision_table(matching: "Matching") -> pd.DataFrame:
    """`Matching.decisions`, with the nodes."""
    a, b, lists = matching.tree_a, matching.tree_b, [getattr(matching, name) for name in DECISIONS.values()]
    node_a, node_b = np.concatenate(lists).T
    return pd.DataFrame(
        {
            "label_a": a.ids_of(node_a),
            "label_b": b.ids_of(node_b),
            "level": np.maximum(np.r_[a.mask_index, -1][node_a], np.r_[b.mask_index, -1][node_b]),
            "decision": np.repeat(np.array(list(DECISIONS), object), list(map(len, lists))),
            "node_a": node_a,
            "node_b": node_b,
        }
    )


def review_states(matching: "Matching", rows: pd.DataFrame) -> pd.Categorical:
    """The decision that bears on each row of `Matching.table(nodes=True)`, or an empty string."""
    nodes, states = (
        rows[["node_a", "node_b"]].to_numpy(),
        pd.Categorical.from_codes(np.zeros(len(rows), int), ["", *DECISIONS]),
    )
    freed = np.isin(nodes[:, 0], matching.rejected[:, 0]) | np.isin(nodes[:, 1], matching.rejected[:, 1])
    states[freed & (nodes < 0).any(1)] = REJECTED
    states[among(nodes, matching.pinned_unmatched)] = CONFIRMED
    states[among(nodes, matching.pinned)] = ACCEPTED
    return states

"""The links that a series holds to, as one table, and a step as the series tells it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...matching.result import KINDS, UNDECIDED, Matching
from ...tree.links import among, no_links
from ...tree.tree import Tree
from .steps import Pair, touching

GAP, ENDS, BEGINS, REFUSED = "gap", "ends", "begins", "refused"
LINK_KINDS = (*KINDS[:4], GAP, ENDS, BEGINS, REFUSED)


def link_table(
    trees: Sequence[Tree], matchings: Mapping[Pair, Matching], objects: pd.DataFrame, lineage: pd.DataFrame
) -> pd.DataFrame:
    """The rows of `Series.links`, from what `assign_identities` gives.

    They also have each end's `node`, and its number in `objects` as `source` and `target`. -1 is none.
    """
    offsets, last = np.cumsum([0, *map(len, trees)]), len(trees) - 1
    later = objects[objects["previous"] >= 0]
    kept = {"source": later["previous"], "target": later.index, "confidence": later["confidence"]}
    links = pd.concat([pd.DataFrame(kept).assign(kind="one-to-one"), lineage[[*kept, "kind"]]])
    for column, end in (("image_a", "source"), ("image_b", "target")):
        links[column] = np.searchsorted(offsets, links[end], "right") - 1
    links["kind"] = links["kind"].mask(
        (links["kind"] == "one-to-one") & (links["image_b"] > links["image_a"] + 1), GAP
    )

    steps, wholes = [matchings[k, k + 1] for k in range(last)], objects[~objects["piece"]]
    refused = np.flatnonzero([not step.reliable for step in steps])
    parts = [links, pd.DataFrame({"image_a": refused, "kind": REFUSED, "confidence": np.nan})]
    for side, (end, kind) in enumerate((("source", ENDS), ("target", BEGINS))):
        loose = wholes[~wholes.index.isin(links[end])]
        loose = loose[(loose["image"] - side).isin(np.setdiff1d(np.arange(last), refused))]
        chances = np.concatenate([_chances_of_none(step, side) for step in steps])[
            loose.index - offsets[side]
        ]
        parts.append(
            pd.DataFrame(
                {end: loose.index, "image_a": loose["image"] - side, "kind": kind, "confidence": chances}
            )
        )
    rows = pd.concat(parts, ignore_index=True)
    rows = rows.fillna({"source": -1, "target": -1, "image_b": rows["image_a"] + 1})
    rows = rows.astype(dict.fromkeys(("source", "target", "image_a", "image_b"), np.int64))

    for letter, end in (("a", "source"), ("b", "target")):
        own = (
            objects[["identity", "label", "level", "node"]]
            .convert_dtypes()
            .reindex(rows[end])
            .set_axis(rows.index)
        )
        rows[[f"identity_{letter}", f"label_{letter}", f"level_{letter}"]] = own.iloc[:, :3]
        rows[f"node_{letter}"] = own["node"].fillna(-1).astype(np.int64)
    rows["level"] = rows.pop("level_a").fillna(rows.pop("level_b"))
    pins = [_numbered(np.r_[m.pinned, m.pinned_unmatched], offsets, pair) for pair, m in matchings.items()]
    rows["pinned"] = among(rows[["source", "target"]].to_numpy(), np.concatenate(pins))
    rows.loc[rows["pinned"], "confidence"] = 1.0
    return rows.sort_values(["image_a", "image_b", "source", "target"], ignore_index=True)


def _numbered(nodes: np.ndarray, offsets: np.ndarray, pair: Pair) -> np.ndarray:
    return np.where(nodes < 0, -1, nodes + offsets[list(pair)])


def _chances_of_none(step: Matching, side: int) -> np.ndarray:
    """For each node of one side, the chance that it has no partner, should the series leave it with none."""
    if step.unmatched is None:
        return np.full(len((step.tree_a, step.tree_b)[side]), UNDECIDED)
    return np.nan_to_num(step.unmatched[side], nan=UNDECIDED)


def as_followed(matching: Matching, rows: pd.DataFrame) -> Matching:
    """The matching with just these rows of the `link_table`, since other images overrule and add links."""
    if not matching.reliable:
        return matching
    nodes, confidence = rows[["node_a", "node_b"]].to_numpy(), rows["confidence"].to_numpy()
    linked = (nodes >= 0).all(1)
    unmatched = np.full(len(matching.tree_a), np.nan), np.full(len(matching.tree_b), np.nan)
    for chances, own in zip(unmatched, nodes.T):
        chances[:] = 1  # a piece of a cut object, or one that is linked to another image
        chances[own[own >= 0]] = np.where(linked, np.nan, confidence)[own >= 0]
    return replace(matching, links=nodes[linked], confidence=confidence[linked], unmatched=unmatched)


def with_edits(own: Matching, shown: Matching, edited: Matching) -> Matching:
    """A step's `own` matching with the changes that made `edited` of what was `shown`.

    Elsewhere it keeps its own links, so that a correction alters nothing that the user did not touch.
    """
    changed = no_links()
    for name in ("links", "pinned", "pinned_unmatched"):
        before, after = getattr(shown, name), getattr(edited, name)
        changed = np.r_[changed, before[~among(before, after)], after[~among(after, before)]]
    old, new = ~touching(own.links, changed), touching(edited.links, changed)
    links, unmatched = np.r_[own.links[old], edited.links[new]], None
    if own.unmatched is not None:
        unmatched = own.unmatched[0].copy(), own.unmatched[1].copy()
        for chances, before, after, touched in zip(unmatched, own.links.T, links.T, changed.T):
            chances[before] = chances[touched[touched >= 0]] = UNDECIDED
            chances[after] = np.nan
    confidence = np.r_[own.confidence[old], edited.confidence[new]]
    return replace(edited, links=links, confidence=confidence, unmatched=unmatched, metadata=own.metadata)

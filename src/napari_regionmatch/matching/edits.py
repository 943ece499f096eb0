"""Corrections to a matching. Each returns a new `Matching`, and remembers the decision for `resolve`."""

from dataclasses import replace
from itertools import starmap

import numpy as np
import pandas as pd

from ..tree.links import among, no_links
from ..tree.tree import Tree
from .record import DECISIONS, count_decisions
from .result import UNDECIDED, Matching


def accept(matching: Matching, match_id: int) -> Matching:
    """Confirm a match: its links are pinned, with a confidence of 1."""
    return _pin(matching, _links_of(matching, match_id))


def reject(
    matching: Matching, match_id: int, *, label_a: int | str | None = None, label_b: int | str | None = None
) -> Matching:
    """Remove a match's links, and rule them out. Of a split or a merge, a label takes only its own."""
    links = _links_of(matching, match_id)
    for side, (tree, label) in enumerate(((matching.tree_a, label_a), (matching.tree_b, label_b))):
        if label is not None:
            links = links[(tree.ids_of(links[:, side]) == label).to_numpy(bool)]
            if not len(links):
                raise ValueError(f"Match {match_id} has no such link of {'AB'[side]} {label}.")
    return rule_out(matching, links)


def relink(matching: Matching, label_a: int | str, label_b: int | str, *, level: int = -1) -> Matching:
    """Make two regions each other's only partner. Their other links are ruled out.

    With nested masks, `level` says which mask the labels belong to; by default the finest.
    """
    return link_nodes(matching, *_nodes(matching, label_a, label_b, level), alone=True)


def join(matching: Matching, label_a: int | str, label_b: int | str, *, level: int = -1) -> Matching:
    """Link two regions and keep their other links, which makes a split or a merge. All of it is pinned."""
    return link_nodes(matching, *_nodes(matching, label_a, label_b, level), alone=False)


def confirm_unmatched(
    matching: Matching, label_a: int | str | None = None, label_b: int | str | None = None, *, level: int = -1
) -> Matching:
    """Confirm that an object of A is really lost, or that one of B is really new. Name one of the two.

    Its confidence becomes 1, any links of it are ruled out, and `resolve` gives it no partner.
    """
    if pd.isna(label_a) == pd.isna(label_b):
        raise ValueError("Name one object: give either label_a or label_b.")
    return pin_unmatched(matching, np.array([_nodes(matching, label_a, label_b, level)]))


def lift(
    matching: Matching, label_a: int | str | None = None, label_b: int | str | None = None, *, level: int = -1
) -> Matching:
    """Take back the decision on a pair, or the confirmation of one object: a row of `Matching.decisions`.

    The links stay as they are, until `resolve` weighs them afresh.
    """
    lifted = lift_nodes(matching, np.array([_nodes(matching, label_a, label_b, level)]))
    if count_decisions(lifted) == count_decisions(matching):
        raise ValueError(f"There is no decision on label_a={label_a}, label_b={label_b} to lift.")
    return lifted


def pin_unmatched(matching: Matching, lone: np.ndarray) -> Matching:
    """`confirm_unmatched`, for rows of a node and -1."""
    for tree, nodes in zip((matching.tree_a, matching.tree_b), lone.T):
        if (tree.mask_index[nodes[nodes >= 0]] < 0).any():
            raise ValueError("Only the objects of a mask can be confirmed to have no partner.")
    freed = rule_out(matching, _sharing_a_node(np.r_[matching.links, matching.pinned], lone))
    return replace(freed, pinned_unmatched=np.unique(np.r_[matching.pinned_unmatched, lone], axis=0))


def lift_nodes(matching: Matching, pairs: np.ndarray) -> Matching:
    """`lift`, for rows of nodes. What was certain only by the user's word becomes undecided."""
    kept = {name: (x := getattr(matching, name))[~among(x, pairs)] for name in DECISIONS.values()}
    unpinned = among(matching.links, pairs[among(pairs, matching.pinned)])
    lifted = replace(matching, confidence=np.where(unpinned, UNDECIDED, matching.confidence), **kept)
    if matching.unmatched is None:
        return lifted
    a, b = (chances.copy() for chances in matching.unmatched)
    for chances, nodes in zip((a, b), pairs[among(pairs, matching.pinned_unmatched)].T):
        chances[nodes[nodes >= 0]] = np.nan_to_num(chances[nodes[nodes >= 0]], nan=UNDECIDED)
    return replace(lifted, unmatched=(a, b))


def link_nodes(matching: Matching, node_a: int, node_b: int, *, alone: bool) -> Matching:
    """`relink` (alone) or `join`, for the trees' nodes instead of their labels."""
    a, b, pair = matching.tree_a, matching.tree_b, np.array([[node_a, node_b]])
    if pair.min() < 0:
        raise ValueError("A link needs a region on each side.")
    if any(tree.n_masks and tree.mask_index[node] < 0 for tree, node in ((a, node_a), (b, node_b))):
        raise ValueError("Only the objects of a mask can be linked, not its background or a group of them.")
    if a.n_masks == b.n_masks and a.mask_index[node_a] != b.mask_index[node_b]:
        raise ValueError("These objects belong to different levels of the masks, so they cannot be linked.")
    known = matching.links if matching.reliable else matching.pinned
    if alone:
        return _pin(rule_out(matching, known[(known == pair).sum(1) == 1]), pair)
    group = pair
    while len(touching := _sharing_a_node(np.r_[pair, known], group)) > len(group):
        group = touching
    for tree, nodes in zip((a, b), group.T):
        starts, stops = tree.spans[np.unique(nodes)].T
        if ((starts[:, None] < starts) & (starts < stops[:, None])).any():
            raise ValueError("A region cannot be joined with one that lies inside it.")
    return _pin(matching, group)


def rule_out(matching: Matching, pairs: np.ndarray) -> Matching:
    """Remove the links between these pairs of nodes, and keep `resolve` from bringing them back."""
    kept = ~among(matching.links, pairs)
    return replace(
        _with_links(matching, matching.links[kept], matching.confidence[kept]),
        pinned=matching.pinned[~among(matching.pinned, pairs)],
        rejected=np.unique(np.r_[matching.rejected, pairs], axis=0),
    )


def carried_over(pairs: np.ndarray, earlier: Matching, tree_a: Tree, tree_b: Tree) -> np.ndarray:
    """Pairs of `earlier`'s nodes as nodes of new trees, where both regions are still just as they were."""
    if not (len(pairs) and _same_grid(earlier.tree_a, tree_a) and _same_grid(earlier.tree_b, tree_b)):
        return no_links()
    moved = np.c_[
        _same_regions(earlier.tree_a, pairs[:, 0], tree_a), _same_regions(earlier.tree_b, pairs[:, 1], tree_b)
    ]
    return np.where(pairs < 0, -1, moved)[((moved >= 0) | (pairs < 0)).all(1)]


def with_decisions_of(earlier: list[Matching], start: Matching) -> Matching:
    """`start` with those decisions of earlier results that still apply. A pin overrules the others."""
    pinned, rejected, lone = (
        np.vstack(
            [
                getattr(start, name),
                *(carried_over(getattr(x, name), x, start.tree_a, start.tree_b) for x in earlier),
            ]
        )
        for name in ("pinned", "rejected", "pinned_unmatched")
    )
    return replace(
        start,
        pinned=np.unique(pinned, axis=0),
        rejected=rejected[~among(rejected, pinned)],
        pinned_unmatched=lone[~among(lone, _sharing_a_node(lone, pinned))],
    )


def with_landmarks_of(earlier: Matching, start: Matching) -> Matching:
    """`start` with the landmarks of an earlier result, if that shows the same two images."""
    sides = (earlier.tree_a, start.tree_a), (earlier.tree_b, start.tree_b)
    apply = earlier.landmarks.size and start.settings.method == "layout"
    return replace(start, landmarks=earlier.landmarks) if apply and all(starmap(_same_view, sides)) else start


def _same_view(old: Tree, new: Tree) -> bool:
    """Whether they have the same pixels or, without any, mostly the same regions."""
    if old.image is not None and new.image is not None:
        return np.array_equal(old.image, new.image, equal_nan=True)
    return _same_grid(old, new) and (_same_regions(old, np.arange(len(old)), new) >= 0).mean() > 0.5


def _same_grid(old: Tree, new: Tree) -> bool:
    return old.shape == new.shape or (old.is_coordinates and new.is_coordinates)


def _same_regions(old: Tree, nodes: np.ndarray, new: Tree) -> np.ndarray:
    def identities(tree: Tree) -> pd.MultiIndex:
        places = (tree.moments.centroid / tree.spacing).round(6).T
        # Row numbers, and the sizes that stand in for unknown ones, change when another row is deleted.
        known = [] if old.is_coordinates or new.is_coordinates else [tree.labels, tree.moments.pixels]
        return pd.MultiIndex.from_arrays([tree.mask_index, *known, *places])

    found = pd.Series(np.arange(len(new)), identities(new))
    return found[~found.index.duplicated()].reindex(identities(old)[nodes], fill_value=-1).to_numpy()


def _pin(matching: Matching, pairs: np.ndarray) -> Matching:
    lone = matching.pinned_unmatched
    pinned = replace(
        matching,
        pinned=np.unique(np.r_[matching.pinned, pairs], axis=0),
        rejected=matching.rejected[~among(matching.rejected, pairs)],
        pinned_unmatched=lone[~among(lone, _sharing_a_node(lone, pairs))],
    )
    if not matching.reliable:  # it stays without links: the pins are only a start for `resolve`
        return pinned
    others, pairs = ~among(matching.links, pairs), np.unique(pairs, axis=0)
    confidence = np.r_[matching.confidence[others], np.ones(len(pairs))]
    return _with_links(pinned, np.r_[matching.links[others], pairs], confidence)


def _with_links(matching: Matching, links: np.ndarray, confidence: np.ndarray) -> Matching:
    """Objects that lose their last partner may well have another, which only `resolve` can tell."""
    if matching.unmatched is None:
        return replace(matching, links=links, confidence=confidence)
    a, b = (chances.copy() for chances in matching.unmatched)
    for chances, before, after in zip((a, b), matching.links.T, links.T):
        chances[before] = UNDECIDED
        chances[after] = np.nan
    return replace(matching, links=links, confidence=confidence, unmatched=(a, b))


def _sharing_a_node(links: np.ndarray, group: np.ndarray) -> np.ndarray:
    return links[np.isin(links[:, 0], group[:, 0]) | np.isin(links[:, 1], group[:, 1])]


def _links_of(matching: Matching, match_id: int) -> np.ndarray:
    links = matching.links[np.isin(matching.links[:, 0], matching.nodes(match_id)[0])]
    if not len(links):
        raise ValueError("This object has no partner, so there is no link to accept or reject.")
    return links


def _nodes(matching: Matching, label_a: int | str | None, label_b: int | str | None, level: int) -> list[int]:
    sides = (matching.tree_a, label_a), (matching.tree_b, label_b)
    return [-1 if label is None or pd.isna(label) else tree.nodes([label], level)[0] for tree, label in sides]

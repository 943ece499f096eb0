"""`match`: check the input, choose the method and run it."""

import hashlib
import warnings
from dataclasses import replace
from math import prod
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ._kernels import in_threads
from .matching.default_weights import kind_of
from .matching.result import DENSITIES_ALONE, Matching, swapped
from .problem import Problem, allowed_nodes, as_tree, checked_landmarks
from .registration.judge import Refusal
from .settings import Settings
from .tree.instances import refuse_classes
from .tree.links import no_links
from .tree.tree import Tree


class Weighted(Protocol):
    @property
    def weights(self) -> dict[str, float]: ...


def match(
    a: Tree | ArrayLike,
    b: Tree | ArrayLike,
    *,
    model: Weighted | None = None,
    pinned: ArrayLike | None = None,
    rejected: ArrayLike | None = None,
    landmarks: ArrayLike | None = None,
    roi_a: ArrayLike | None = None,
    roi_b: ArrayLike | None = None,
    settings: Settings | None = None,
    **options: Any,
) -> Matching:
    """Find which regions of `a` are which regions of `b`.

    Parameters
    ----------
    a, b : Tree or array
        Trees from `build_tree`, or plain images. Masks go through `build_tree(labels=...)` first.
    model : optional
        Weights learned from corrections. Those learned on masks serve masks alone, and likewise images.
    pinned, rejected : (K, 2) or (K, 3) arrays, optional
        Rows of `label_a, label_b` that must, or must not, be linked. With nested masks, a third column
        gives the level; without it the finest is meant.
    landmarks : (points_a, points_b), optional
        Two (K, ndim) arrays of pixels: places of A, and the same places in B. They start the search for the
        pose, and the map is bent through them. If nothing else agrees, the result has a `warning`.
    roi_a, roi_b : boolean arrays, optional
        Only regions that lie mostly inside are matched.
    settings : Settings, optional
    **options
        Fields of `Settings`, such as `method="appearance"` or `aligned=True`.

    Examples
    --------
    >>> matching = match(build_tree(labels=monday), build_tree(labels=friday))  # doctest: +SKIP
    >>> matching.table()  # doctest: +SKIP
    """
    settings = (settings or Settings()).updated(options)
    settings.warn_of_ignored()
    tree_a, tree_b = in_threads(lambda side: as_tree(side, settings), (a, b))
    problem = Problem(
        tree_a,
        tree_b,
        settings,
        allowed_nodes(tree_a, roi_a, "roi_a"),
        allowed_nodes(tree_b, roi_b, "roi_b"),
        node_pairs(tree_a, tree_b, pinned, "pinned"),
        node_pairs(tree_a, tree_b, rejected, "rejected"),
        learned_weights(model, settings, tree_a.n_masks, tree_b.n_masks),
        landmarks=checked_landmarks(landmarks, tree_a, tree_b),
    )
    return solve(problem)


def resolve(
    matching: Matching,
    *,
    model: Weighted | None = None,
    landmarks: ArrayLike | None = None,
    roi_a: ArrayLike | None = None,
    roi_b: ArrayLike | None = None,
) -> Matching:
    """Match the same trees again, holding to the corrections, so that their effect spreads.

    `model`, `landmarks`, `roi_a` and `roi_b` are as for `match`. The result's own landmarks hold unless
    others are given; `landmarks=()` drops them.

    Examples
    --------
    >>> matching = resolve(relink(reject(matching, 17), 12, 40))  # doctest: +SKIP
    """
    a, b = matching.tree_a, matching.tree_b
    weights = learned_weights(model, matching.settings, a.n_masks, b.n_masks)
    if a.is_slide and b.is_slide:
        if np.size(matching.landmarks if landmarks is None else landmarks):
            raise ValueError("Whole slides take no landmarks: pin two or three pairs of objects instead.")
        from .collection.slides.match_slides import resolve_slides

        return resolve_slides(matching, weights, roi_a, roi_b)
    allowed = allowed_nodes(a, roi_a, "roi_a"), allowed_nodes(b, roi_b, "roi_b")
    problem = Problem(a, b, matching.settings, *allowed, matching.pinned, matching.rejected, weights)
    known = checked_landmarks(matching.landmarks if landmarks is None else landmarks, a, b)
    problem = replace(problem, landmarks=known).without(matching.pinned_unmatched)
    if matching.warning == DENSITIES_ALONE:
        if problem.n_landmarks or (a.mask_index[matching.pinned[:, 0]] == a.n_masks - 1).any():
            raise ValueError(
                "This result pairs regions by their density. To start from cells or landmarks, "
                "match the two sides again."
            )
        return matching  # a decision on one region says nothing of the others
    return replace(solve(problem), metadata=matching.metadata)


def learned_weights(model: Weighted | None, settings: Settings, *mask_counts: int) -> dict[str, float]:
    """A model's weights or, with a warning, none if they were learned for another kind of match."""
    if reason := why_inapplicable(model, settings, *mask_counts):
        warnings.warn(reason, stacklevel=3)
        return {}
    return model.weights if model else {}


def why_inapplicable(model: Weighted | None, settings: Settings, *mask_counts: int) -> str:
    """Why learned weights mean nothing between sides with these numbers of masks; empty if they do."""
    if model is not None and not isinstance(getattr(model, "weights", None), dict):
        raise TypeError(f"model must be weights learned from corrections, not a {type(model).__name__}.")
    if model is None or not model.weights:
        return ""
    if settings.method == "appearance":
        return "The learned weights were not used: they are for one specimen, not for similar objects."
    if kind_of(model.weights) == ("objects" if all(mask_counts) else "nodes"):
        return ""
    kind = "two masks" if all(mask_counts) else "an image without masks"
    return f"The learned weights were not used: they were not learned for matching {kind}."


def solve(problem: Problem) -> Matching:
    """Run the chosen method, on the two sides in an order that does not depend on which was given first."""
    if problem.a.ndim != problem.b.ndim and (
        problem.settings.method != "layout" or problem.settings.tracking
    ):
        raise ValueError(
            f"A is {problem.a.ndim}D but B is {problem.b.ndim}D: similar objects, and frames of a recording, "
            "need the same dimensions."
        )
    for tree, name in ((problem.a, "A"), (problem.b, "B")):
        if problem.settings.method == "layout":
            refuse_classes(tree, name)
        elif not tree.has_pixels or tree.overlaps is not None:
            raise ValueError(f'method="appearance" needs images or masks, and {name} is neither.')
    if problem.n_landmarks and problem.settings.method != "layout":
        raise ValueError("Landmarks are for one specimen seen twice: similar objects have no one map.")
    if _fingerprint(problem.a) <= _fingerprint(problem.b):
        return _run(problem)
    return swapped(_run(problem.swapped()))


def _run(problem: Problem) -> Matching:
    # Imported on demand, so that one method does not wait for the others to load.
    if problem.settings.method == "appearance":
        from .similar.appearance import match_appearance

        return match_appearance(problem)
    from .matching.engine import match_layout

    found = match_layout(problem)
    if found.reason != Refusal.UNRELATED.value:
        return found
    from .matching.densities import match_densities

    return match_densities(problem) or found


def _fingerprint(tree: Tree) -> tuple[bool, int, bytes]:
    """Masks come before images, then the side with fewer pixels. The user's ids play no part."""
    return not tree.n_masks, prod(tree.shape), hashlib.sha1(tree.leaf_moments.sums.tobytes()).digest()


def node_pairs(a: Tree, b: Tree, rows: ArrayLike | None, name: str) -> np.ndarray:
    """The user's rows of ids as (K, 2) nodes. `name` is the argument to blame."""
    if rows is None or np.size(rows) == 0:
        return no_links()
    given = np.asarray(rows, object)
    if given.ndim != 2 or given.shape[1] not in (2, 3):
        raise ValueError(f"{name} must be rows of (label_a, label_b), not an array of shape {given.shape}.")
    for column, tree in zip(given.T, (a, b, None)):
        is_text = tree is not None and tree.names is not None and tree.names.dtype.kind == "U"
        if not all((isinstance(x, Real) and x % 1 == 0) or (is_text and isinstance(x, str)) for x in column):
            wanted = "ids" if is_text else "whole numbers"
            raise ValueError(f"{name} must hold only {wanted}: leave out the rows with no partner.")
    level = given[:, 2].astype(int) if given.shape[1] == 3 else -1
    return np.unique(np.c_[a.nodes(given[:, 0], level), b.nodes(given[:, 1], level)], axis=0)

"""The paper's measures of a result (section VII)."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from ..matching.result import Matching
from ..tree.tree import Tree


def pixel_error(matching: Matching, truth_a: ArrayLike, truth_b: ArrayLike, *, strict: bool = False) -> float:
    """How far the matched area M is from the objects G: (G xor M) / (G or M), over both images.

    Parameters
    ----------
    truth_a, truth_b : boolean arrays
        The objects' pixels.
    strict : bool
        The paper leaves out matches that are mostly background on both sides. With `strict`, they count.
    """
    trees = matching.tree_a, matching.tree_b
    true = [_true_pixels(tree, truth) for tree, truth in zip(trees, (truth_a, truth_b))]
    sizes = [tree.leaf_moments.pixels for tree in trees]
    matched = [np.zeros(tree.n_leaves, bool) for tree in trees]
    for leaves in _matched_leaves(matching):
        if strict or any(2 * t[k].sum() >= s[k].sum() for t, s, k in zip(true, sizes, leaves)):
            matched[0][leaves[0]] = matched[1][leaves[1]] = True
    inside, all_true, all_sizes = (np.concatenate(x) for x in (matched, true, sizes))
    either = all_sizes[inside].sum() + all_true[~inside].sum()
    return float(1 - all_true[inside].sum() / either) if either else 0.0


def region_error(
    matching: Matching, a_to_b: Callable[[np.ndarray], np.ndarray], *, overlap: float = 0.5
) -> float:
    """The share of matches that are not true partners, or NaN if there are no matches.

    Parameters
    ----------
    a_to_b : callable
        The true mapping, from (K, ndim) pixels of A to pixels of B.
    overlap : float
        True partners have at least this intersection over union, once laid on each other.
    """
    a, b = matching.tree_a, matching.tree_b
    pixels = np.indices(a.shape, float).reshape(a.ndim, -1).T
    landed = np.asarray(a_to_b(pixels), float).reshape(*a.shape, a.ndim)
    jacobian = np.stack(np.gradient(landed, axis=tuple(range(a.ndim))), -1)
    weights = np.abs(np.linalg.det(jacobian)).ravel()
    nearest = np.rint(landed).reshape(-1, a.ndim)
    seen = ((nearest >= 0) & (nearest < b.shape)).all(1)
    partners = b.leaves[tuple(nearest[seen].astype(np.intp).T)]
    shared = sparse.csr_array((weights[seen], (a.leaves.ravel()[seen], partners)), (a.n_leaves, b.n_leaves))
    areas = np.bincount(a.leaves.ravel(), weights)
    wrong = []
    for first, second in _matched_leaves(matching):
        both = shared[first][:, second].sum()
        wrong.append(both < overlap * (areas[first].sum() + b.leaf_moments.pixels[second].sum() - both))
    return float(np.mean(wrong)) if wrong else np.nan


def confusion_matrix(classes: ArrayLike, clusters: ArrayLike) -> pd.DataFrame:
    """How many images of each true class (rows) fell in each cluster (columns)."""
    classes, clusters = np.asarray(classes), np.asarray(clusters)
    if classes.ndim != 1 or classes.shape != clusters.shape or not len(classes):
        raise ValueError(
            f"Give one class and one cluster per image, not {classes.shape} and {clusters.shape}."
        )
    return pd.crosstab(classes, clusters, rownames=["class"], colnames=["cluster"])


def clustering_error(classes: ArrayLike, clusters: ArrayLike) -> float:
    """The share of images whose class is not the commonest in their cluster."""
    counts = confusion_matrix(classes, clusters).to_numpy()
    return float(1 - counts.max(0).sum() / counts.sum())


def _true_pixels(tree: Tree, truth: ArrayLike) -> np.ndarray:
    truth = np.asarray(truth, bool)
    if truth.shape != tree.shape:
        raise ValueError(f"A true mask has the shape {truth.shape}, but its image has {tree.shape}.")
    return np.bincount(tree.leaves[truth], minlength=tree.n_leaves)


def _matched_leaves(matching: Matching) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for match_id in matching.table().dropna(subset=["label_a", "label_b"])["match_id"].unique():
        a, b = matching.nodes(match_id)
        yield np.unique(matching.tree_a.members[a].indices), np.unique(matching.tree_b.members[b].indices)

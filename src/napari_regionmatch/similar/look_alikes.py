"""`find_region`: the look-alikes of one region."""

from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..progress import report
from ..settings import Settings
from ..tree.tree import Tree
from .appearance_features import SIZE_UNIT, AppearanceFeatures, likeness
from .shape_alignment import Silhouette, align_silhouettes
from .thumbnail import Thumbnail

_SHORTLIST = 150  # regions whose outlines are compared
_UNKNOWN_SCALE = 4  # times the usual difference in size
_SAME_REGION = 0.7  # a node this share of its ancestor's area is the same find


def find_region(
    tree_a: Tree, node: ArrayLike, tree_b: Tree, *, count: int = 10, settings: Settings | None = None
) -> pd.DataFrame:
    """Rank the regions of B by how much they look like one region of A.

    Every node is compared by colour, proportions and size. The best are then
    laid on the region in their best pose, and compared by outline and inner pattern.

    Parameters
    ----------
    tree_a, tree_b : Tree
        They may be the same tree. In a tree around masks, only the user's objects are found.
    node : int or sequence of int
        A node of `tree_a`, or several to be taken together. `tree_a.nodes(label)` gives an object's node.
    count : int
        The most rows to return. Nodes that nearly coincide with a better one are left out.
    settings : Settings, optional
        `xi`, `rotation_invariant`, `mirror` and `known_scale` apply.

    Returns
    -------
    DataFrame
        `node_b`, `label_b` and `score`, from 1 for a twin towards 0, best first.
    """
    settings, nodes = settings or Settings(), _checked(tree_a, node, tree_b, count)
    thumbnail_a, thumbnail_b = Thumbnail(tree_a), Thumbnail(tree_b)
    silhouette = Silhouette(thumbnail_a, nodes)
    found = np.flatnonzero(tree_b.mask_index >= 0) if tree_b.n_masks else np.arange(max(len(tree_b) - 1, 1))
    leeway = SIZE_UNIT * (1 if settings.known_scale else _UNKNOWN_SCALE)
    features = (
        AppearanceFeatures.of(silhouette.moments, thumbnail_a),
        AppearanceFeatures.of(tree_b.moments[found], thumbnail_b),
    )
    scores = likeness(*features, settings.xi, 0.0, leeway)[0]
    shortlist = np.argsort(-scores, kind="stable")[: _SHORTLIST + 2 * count]
    found, scores = found[shortlist], scores[shortlist]
    for k in range(len(found)):
        report("Finding the region", k / len(found))
        scores[k] *= align_silhouettes(silhouette, Silhouette(thumbnail_b, found[k : k + 1]), settings)[1]

    (start, stop), area = tree_b.spans[found].T, tree_b.moments.area[found]
    rows: list[int] = []
    for k in np.argsort(-scores, kind="stable"):
        nested = (start[rows] < stop[k]) & (start[k] < stop[rows]) & (not tree_b.n_masks)
        close = np.minimum(area[rows], area[k]) > _SAME_REGION * np.maximum(area[rows], area[k])
        if len(rows) < count and not (nested & close).any():
            rows.append(k)
    return pd.DataFrame({"node_b": found[rows], "label_b": tree_b.labels[found[rows]], "score": scores[rows]})


def _checked(tree_a: Tree, node: ArrayLike, tree_b: Tree, count: int) -> np.ndarray:
    """The given nodes, less any that lie inside another."""
    if not (isinstance(tree_a, Tree) and isinstance(tree_b, Tree)):
        raise TypeError("find_region takes two trees from build_tree.")
    if tree_a.ndim != tree_b.ndim:
        raise ValueError(f"A is {tree_a.ndim}D but B is {tree_b.ndim}D: both need the same dimensions.")
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"count must be a whole number of at least 1, not {count!r}.")
    nodes = np.unique(node)
    if not len(nodes) or nodes.dtype.kind not in "iu" or nodes[0] < 0 or nodes[-1] >= len(tree_a):
        raise ValueError(f"node must be a node of A, from 0 to {len(tree_a) - 1}, not {node!r}.")
    nodes = nodes[np.argsort(tree_a.spans[nodes, 0])]
    start, stop = tree_a.spans[nodes].T
    return nodes[start >= np.r_[0, np.maximum.accumulate(stop)[:-1]]]

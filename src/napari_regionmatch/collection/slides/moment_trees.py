"""A slide's regions as a tree that holds their measurements but no pixels."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from ...layers.placement import translation
from ...tree.instances import MAX_OBJECTS, Instances
from ...tree.masks import tree_around
from ...tree.moments import Moments
from ...tree.tree import Tree
from ..workers import ParallelMap
from .slide import Slide, tiles


def moment_tree(slide: Slide, sums: np.ndarray, parents: np.ndarray, names: np.ndarray | None = None) -> Tree:
    """A tree of regions with these moments, under one root that stands for the parent -1.

    `names` gives the mask and the id of each of the user's objects.
    """
    count = len(sums)
    objects, labels = np.full((count, slide.n_masks), -1, np.int32), np.arange(count + 1)
    if names is not None:
        objects[np.arange(count), names[:, 0]] = np.arange(count)
        labels = np.r_[names[:, 1], 0]
    whole = np.eye(1, sums.shape[1]) * np.prod(slide.shape)
    moments = Moments(np.r_[sums, whole], slide.spacing)
    parents = np.r_[np.where(parents < 0, count, parents), count].astype(np.int32)
    return Tree(slide.shape, parents, slide.spacing, moments, labels, objects)


def measure_objects(slide: Slide, sides: np.ndarray, run: ParallelMap) -> Tree:
    """The `moment_tree` of a slide's masks, from one pass over tiles. An object's parts add up exactly."""
    parts = run(partial(_count, slide), tiles(slide.shape, sides), stage="Measuring objects")
    names, holders, sums = (np.concatenate(column) for column in zip(*parts))
    del parts
    index, known = pd.MultiIndex.from_arrays(names.T).factorize()
    if len(known) > MAX_OBJECTS * slide.n_masks:
        raise ValueError(f"The slide has {len(known):,} objects; the limit is {MAX_OBJECTS:,} in a mask.")
    by_size = np.argsort(sums[:, 0])  # an object's largest part, written last, names its holder
    largest = np.empty(len(known), np.intp)
    largest[index[by_size]] = by_size
    parents = known.get_indexer(pd.MultiIndex.from_arrays(holders[largest].T))
    adder = sparse.csr_array((np.ones(len(index)), (index, np.arange(len(index)))), (len(known), len(index)))
    return moment_tree(slide, adder @ sums, parents, names[largest])


def window_tree(slide: Slide, box: np.ndarray, spacing: tuple[float, ...]) -> Tree:
    """The tree around the masks within `box`."""
    return tree_around([Instances.of(mask) for mask in slide.masks(box)], spacing, slide.image(box))


def names_of(tree: Tree, nodes: np.ndarray) -> np.ndarray:
    """(n, 2) the mask and the id of each node, which name it in any window."""
    return np.c_[tree.mask_index[nodes], tree.labels[nodes]]


def nodes_named(tree: Tree, names: np.ndarray) -> np.ndarray:
    """The inverse of `names_of`, with -1 for an object that the tree lacks."""
    objects = np.flatnonzero(tree.mask_index >= 0)
    known = pd.MultiIndex.from_arrays(names_of(tree, objects).T)
    return np.r_[objects, -1][known.get_indexer(pd.MultiIndex.from_arrays(names.T))]


def moved(sums: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """`Moments.sums` after a homogeneous affine of the pixels."""
    ndim, (rows, columns) = len(affine) - 1, np.triu_indices(4)
    # The sums of position are the upper triangle of the summed outer products of (1, z, y, x).
    change, own = np.eye(4), np.r_[4 - ndim : 4, 0]
    change[np.ix_(own, own)] = affine
    products = np.empty((len(sums), 4, 4))
    products[:, rows, columns] = products[:, columns, rows] = sums[:, : len(rows)]
    position = (change @ products @ change.T)[:, rows, columns]
    return np.c_[position * abs(np.linalg.det(affine)), sums[:, len(rows) :]]


def _count(slide: Slide, box: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    tree = window_tree(slide, box, slide.spacing)
    nodes = np.flatnonzero(tree.mask_index >= 0)
    sums = moved(tree.moments.sums[nodes], translation(box[0]))
    return names_of(tree, nodes), names_of(tree, tree.parents[nodes]), sums

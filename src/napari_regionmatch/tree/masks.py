"""A tree around a user's masks, which keeps their objects and ids as they are."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..progress import report
from .instances import Instances
from .moments import Moments, touching_leaves
from .tree import Tree


def tree_around(masks: Sequence[Instances], spacing: tuple[float, ...], image: np.ndarray | None) -> Tree:
    """Nest the objects of `masks`, coarsest first, under clumps of touching objects and a root.

    The leaves are the pieces that all the masks together cut the image into. They are numbered in reading
    order, so the tree is the same whatever the ids.
    """
    leaves, ids = pieces_of(masks)
    count = len(ids)
    report("Measuring objects")
    moments = Moments.of_leaves(leaves, count, spacing, image)
    objects = np.full(ids.shape, -1, np.int32)
    labels = [np.zeros(count if len(masks) > 1 else 0, np.int64)]
    for k in reversed(range(len(masks))):
        numbers, names = pd.factorize(ids[:, k])
        if len(masks) > 1:  # a single mask's background is a leaf like its objects; here it needs no node
            numbers, names = np.cumsum(names != 0)[numbers] - 1, names[names != 0]
        objects[:, k] = np.where(ids[:, k] != 0, numbers + sum(map(len, labels)), -1)
        labels.append(names)
    named = np.concatenate(labels)

    report("Finding neighbours")
    contacts = touching_leaves(leaves, count)
    parents = _under_clumps(_nested(objects, moments.pixels, len(named)), named != 0, objects, contacts)
    named = np.pad(named, (0, len(parents) - len(named)))
    return Tree(leaves.shape, parents, spacing, moments, named, objects, image, leaves, contacts)


def pieces_of(masks: Sequence[Instances]) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's piece, and each piece's id in every mask."""
    leaves, ids = masks[0].numbers, masks[0].ids[:, None]
    for numbers, names in masks[1:]:
        leaves, codes = Instances.of(leaves.astype(np.int64) * len(names) + numbers)
        ids = np.c_[ids[codes // len(names)], names[codes % len(names)]]
    return leaves, ids


def _nested(objects: np.ndarray, pixels: np.ndarray, count: int) -> np.ndarray:
    """Each piece goes under its finest object, and each object under the one that holds most of it."""
    parents = np.full(count, -1, np.int32)
    if objects.shape[1] == 1:
        return parents
    parents[: len(objects)] = np.where(objects >= 0, objects, count).min(1)
    parents[parents == count] = -1
    for inner in range(1, objects.shape[1]):
        for outer in range(inner):
            pieces = np.flatnonzero(objects[:, inner] >= 0)
            holders = objects[pieces, outer] + 1
            shared = sparse.csr_array((pixels[pieces], (objects[pieces, inner], holders)), (count, count + 1))
            holder = shared.argmax(axis=1) - 1
            parents[holder >= 0] = holder[holder >= 0]
    return parents


def _under_clumps(
    parents: np.ndarray, is_object: np.ndarray, objects: np.ndarray, contacts: sparse.csr_array
) -> np.ndarray:
    """Complete `parents`: outermost objects that touch share a new node, and the rest go under the root."""
    count = len(parents)
    outermost = np.where(parents >= 0, parents, np.arange(count))
    for _ in range(objects.shape[1]):
        outermost = outermost[outermost]
    first, second = (outermost[leaves] for leaves in contacts.nonzero())
    joined = is_object[first] & is_object[second]
    graph = sparse.coo_array((np.ones(joined.sum()), (first[joined], second[joined])), (count, count))
    clumps = connected_components(graph, directed=False)[1]
    plural = np.bincount(clumps) > 1
    root = count + plural.sum()
    above = np.where(plural[clumps], count + np.cumsum(plural)[clumps] - 1, root)
    return np.r_[np.where(parents >= 0, parents, above), np.full(root - count + 1, root)].astype(np.int32)

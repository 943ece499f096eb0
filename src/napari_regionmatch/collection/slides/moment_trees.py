"""A slide's regions as a tree that holds their measurements but no pixels."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ...layers.placement import translation
from ...matching.result import Matching
from ...registration.objects.cloud import Cloud
from ...tree.instances import MAX_OBJECTS, Instances
from ...tree.links import no_links
from ...tree.masks import tree_around
from ...tree.moments import Moments
from ...tree.tree import Tree
from ..workers import ParallelMap
from .slide import Slide, box_around, tiles

_REACH = 2.5  # standard deviations from its centre, within which a disc or a ball lies
_SAMPLE = 2000  # objects
_SPOT_CHECKS, _SPOT = (
    8,
    128,
)  # objects that must still be in their places, and the most pixels read around each


class Directory(NamedTuple):
    """Finds a slide's objects by name, and is small enough to send to every worker.

    The nodes of mask `k` run from `starts[k]`, in the order of their `ids[k]`.
    """

    starts: dict[int, int]
    ids: dict[int, np.ndarray]

    @classmethod
    def of(cls, tree: Tree) -> "Directory":
        """For a tree from `measure_objects`."""
        return cls.of_names(np.c_[tree.mask_index, tree.labels][:-1] if tree.n_masks else no_links())

    @classmethod
    def of_names(cls, names: np.ndarray) -> "Directory":
        starts = np.flatnonzero(np.diff(names[:, 0], prepend=-1))
        masks = names[starts, 0].tolist()
        return cls(dict(zip(masks, starts)), dict(zip(masks, np.split(names[:, 1].copy(), starts[1:]))))

    def __call__(self, names: np.ndarray) -> np.ndarray:
        """The inverse of `names_of`, with -1 for an object that the slide lacks."""
        nodes = np.full(len(names), -1)
        for mask, ids in self.ids.items():
            rows = np.flatnonzero(names[:, 0] == mask)
            slots = np.searchsorted(ids, names[rows, 1]).clip(max=len(ids) - 1)
            nodes[rows] = np.where(ids[slots] == names[rows, 1], self.starts[mask] + slots, -1)
        return nodes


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
    return Tree(slide.shape, parents, slide.spacing, moments, labels, objects, slide=slide)


def measure_objects(slide: Slide, sides: np.ndarray, run: ParallelMap) -> Tree:
    """The `moment_tree` of a slide's masks, from one pass over tiles. An object's parts add up exactly."""
    parts = run(partial(_count, slide), tiles(slide.shape, sides), stage="Measuring objects")
    names, holders, sums = (np.concatenate(column) for column in zip(*parts))
    del parts
    order = np.lexsort((names[:, 1], -names[:, 0]))  # children come before their parents
    names, is_first = names[order], np.ones(len(order), bool)
    is_first[1:] = (names[1:] != names[:-1]).any(1)
    if (count := is_first.sum()) > MAX_OBJECTS * slide.n_masks:
        raise ValueError(f"The slide has {count:,} objects; the limit is {MAX_OBJECTS:,} in a mask.")
    starts = np.r_[np.flatnonzero(is_first), len(order)]
    adder = sparse.csr_array((np.ones(len(order)), order, starts), (count, len(order)))
    names, parents = names[is_first], np.full(count, -1)
    if slide.n_masks > 1 and count:  # an object's largest part names its holder
        largest = order[np.lexsort((sums[order, 0], np.cumsum(is_first)))[starts[1:] - 1]]
        parents = Directory.of_names(names)(holders[largest])
    return moment_tree(slide, adder @ sums, parents, names)


def window_tree(slide: Slide, box: np.ndarray, spacing: tuple[float, ...]) -> Tree:
    """The tree around the masks within `box`."""
    return tree_around([Instances.of(mask) for mask in slide.masks(box)], spacing, slide.image(box))


def names_of(tree: Tree, nodes: np.ndarray) -> np.ndarray:
    """(n, 2) the mask and the id of each node, which name it in any window."""
    return np.c_[tree.mask_index[nodes], tree.labels[nodes]]


def reach_of(tree: Tree, nodes: Any = slice(-1)) -> np.ndarray:
    """(objects, ndim) about how many pixels each object reaches from its centre."""
    return _REACH * np.sqrt(np.einsum("kii->ki", tree.moments.covariance)[nodes].clip(0)) / tree.spacing


def pitch_of(tree: Tree, nodes: np.ndarray) -> float:
    """The typical distance between neighbours, judged among those around one of them."""
    if len(nodes) > _SAMPLE:
        offsets = tree.moments.centroid - tree.moments.centroid[nodes[len(nodes) // 2]]
        nodes = nodes[np.argpartition(np.einsum("ki,ki->k", offsets, offsets)[nodes], _SAMPLE)[:_SAMPLE]]
    return Cloud(tree, nodes).pitch


def cell_numbers(places: np.ndarray, sides: np.ndarray | float) -> np.ndarray:
    """The cell of a grid that holds each place, as a number below their count. Places are not negative."""
    cells = (places / sides).astype(np.int64)
    numbers = cells @ np.cumprod([1, *(column.max(initial=0) + 1 for column in cells.T[:-1])])
    return numbers if numbers.max(initial=0) < len(numbers) else pd.factorize(numbers)[0]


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


def slide_of(matching: Matching, side: int) -> Slide:
    """The slide that one side of a result was measured on. A saved result opens its files again."""
    tree, letter = (matching.tree_a, matching.tree_b)[side], "ab"[side]
    if tree.slide is not None:
        return tree.slide
    if not (saved := matching.metadata.get(f"slide_{letter}")):
        raise ValueError(f"Slide {letter.upper()} was given as arrays, which a saved result does not hold.")
    slide, objects = Slide.from_json(saved), np.flatnonzero(tree.mask_index == tree.n_masks - 1)
    same = slide.shape == tree.shape and slide.n_masks == tree.n_masks
    for node in objects[:: len(objects) // _SPOT_CHECKS + 1] if same and tree.n_masks else ():
        reach = np.minimum(reach_of(tree, [node]), _SPOT)
        box = box_around(tree.moments.centroid[[node]] / tree.spacing, reach, tree.shape)
        same &= (reach == _SPOT).any() or (slide.masks(box)[-1] == tree.labels[node]).any()
    if not same:
        raise ValueError(f"The files of slide {letter.upper()} have changed since they were matched.")
    return slide

"""Two sections with different cells, matched by where those are dense and where they are sparse.

Each side's density is drawn as a picture, and the pictures go through the engine like any two images.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi
from scipy import sparse
from scipy.spatial import ConvexHull, KDTree
from skimage.measure import grid_points_in_poly

from ..problem import Problem
from ..registration.painting import regridded
from ..tree.build import build_tree
from ..tree.instances import Instances
from ..tree.links import joined_sets
from ..tree.masks import tree_around
from ..tree.moments import Moments
from ..tree.neighbours import nearest
from ..tree.relief import blurred
from ..tree.tree import Tree
from .engine import match_layout
from .result import DENSITIES_ALONE, Matching

_FEWEST = 1000  # cells: fewer draw too few independent patches to prove a pose
_WINDOW = 16  # cells under the blur
_BLUR, _MARGIN, _WIDEST = 2.0, 8, 512  # pixels
_PATCHY = 2.0  # variance over mean of the counts in windows, which is 1 for cells strewn at random
_LEAST_REGION = 20  # cells


@dataclass(frozen=True, eq=False)
class _Density:
    """The `nodes` of a tree, counted on a grid."""

    tree: Tree
    nodes: np.ndarray

    @cached_property
    def _centres(self) -> np.ndarray:
        return self.tree.moments.centroid[self.nodes]

    @cached_property
    def pixel(self) -> float:
        some = self._centres[:: len(self.nodes) // 2000 + 1]
        radius = np.median(nearest(KDTree(self._centres, balanced_tree=False), some, _WINDOW + 1)[0][:, -1])
        return float(max(radius / 2 / _BLUR, np.ptp(self._centres, axis=0).max() / _WIDEST))

    def _on_grid(self, places: np.ndarray) -> np.ndarray:
        return (places - self._centres.min(0)) / self.pixel + _MARGIN

    @cached_property
    def places(self) -> np.ndarray:
        return np.rint(self._on_grid(self._centres)).astype(int)

    @cached_property
    def counts(self) -> np.ndarray:
        counts = np.zeros(self.places.max(0) + _MARGIN + 1, np.float32)
        np.add.at(counts, tuple(self.places.T), 1)
        return blurred(counts, (_BLUR, _BLUR))

    @property
    def is_patchy(self) -> bool:
        """Whether density varies within the outline. An outline alone is shared by unrelated specimens."""
        hull = self.places[ConvexHull(self.places, qhull_options="QJ").vertices]
        inside = self.counts[
            ndi.distance_transform_edt(grid_points_in_poly(self.counts.shape, hull)) > 3 * _BLUR
        ]
        return bool(len(inside) and inside.var() * 4 * np.pi * _BLUR**2 > _PATCHY * inside.mean())

    @cached_property
    def picture(self) -> Tree:
        return build_tree(np.sqrt(self.counts), spacing=(self.pixel,) * 2)  # the root evens out the noise

    @property
    def framed(self) -> Tree:
        """The picture, with the bounds that the tree has on it."""
        return replace(self.picture, box=self._on_grid(self.tree.bounds * self.tree.spacing))

    def objects_in(self, regions: np.ndarray) -> sparse.csr_array:
        """(regions, nodes) ones where a node lies in one of the picture's regions."""
        return self.picture.members[regions][:, self.picture.leaves[*self.places.T]]


def match_densities(problem: Problem) -> Matching | None:
    """For centres or polygons in a plane, against other objects or an image. None if this fails too."""
    trees, allowed = (problem.a, problem.b), (problem.allowed_a, problem.allowed_b)
    plain = all(tree.ndim == 2 and tree.overlaps is None for tree in trees)
    corrected = len(problem.pinned) or len(problem.rejected) or len(problem.pinned_unmatched)
    if corrected or not (plain and any(tree.is_coordinates for tree in trees)):
        return None
    densities = [
        _Density(tree, np.flatnonzero(inside & (tree.mask_index == tree.n_masks - 1)))
        if tree.n_masks
        else None
        for tree, inside in zip(trees, allowed)
    ]
    if not all(len(side.nodes) >= _FEWEST and side.pixel and side.is_patchy for side in densities if side):
        return None
    a, b = (side.picture if side else tree for side, tree in zip(densities, trees))
    inside_a, inside_b = (
        np.ones(len(side.picture), bool) if side else own for side, own in zip(densities, allowed)
    )
    found = match_layout(Problem(a, b, problem.settings, inside_a, inside_b))
    if found.mapping is None:
        return None

    links, confidence = _disjoint_pairs(found, densities)
    (a, ends_a), (b, ends_b) = (
        _with_regions(side, regions) if side else (tree, regions)
        for side, tree, regions in zip(densities, trees, links.T)
    )
    old_a, old_b = (side.framed if side else tree for side, tree in zip(densities, trees))
    return Matching(
        a,
        b,
        np.c_[ends_a, ends_b],
        confidence,
        found.score,
        mapping=regridded(found.mapping, (old_a, old_b), (a, b)),
        settings=problem.settings,
        unmatched=(np.full(len(a), np.nan), np.full(len(b), np.nan)),
        warning=DENSITIES_ALONE,
    )


def _disjoint_pairs(found: Matching, densities: list[_Density | None]) -> tuple[np.ndarray, np.ndarray]:
    """Of the pictures' nested pairs, the smallest likely ones with enough cells, so that none overlap."""
    sets = joined_sets(found.links)
    usable = (np.bincount(sets)[sets] == 1) & (found.confidence > 0.5)
    for side, regions in zip(densities, found.links.T):
        usable &= side.objects_in(regions).sum(1) >= _LEAST_REGION if side else True
    links, confidence = found.links[usable], found.confidence[usable]
    sizes, smallest = found.tree_a.moments.pixels[links[:, 0]], np.ones(len(links), bool)
    for tree, regions in zip((found.tree_a, found.tree_b), links.T):
        one, other = (tree.members[regions] @ tree.members[regions].T).nonzero()
        smallest[one[(one != other) & (sizes[one] >= sizes[other])]] = False
    return links[smallest], confidence[smallest]


def _with_regions(side: _Density, regions: np.ndarray) -> tuple[Tree, np.ndarray]:
    """The tree with these regions of its picture as a level above its objects, and their nodes."""
    tree, count, held = side.tree, len(regions), side.objects_in(regions).tocoo()
    owners = np.full(len(tree) + 1, -1)  # the last serves the background
    owners[side.nodes[held.col]] = held.row
    owners, ids = owners[tree.objects[:, -1]], tree.labels.max() + 1 + np.arange(count)
    if tree.has_pixels:
        masks = np.r_[ids, 0][owners][tree.leaves], tree.label_image()
        nested = tree_around([*map(Instances.of, masks)], tree.spacing, tree.image)
        return nested, nested.nodes(ids, 0)
    leaves, names, columns = np.arange(tree.n_leaves), tree.names, tree.measurements
    nodes, root, sums = len(leaves) + np.arange(count), len(leaves) + count, tree.moments.sums
    if names is not None:
        numbers = np.arange(1, count + 1)
        own = (
            np.char.add("region ", numbers.astype(str)) if names.dtype.kind == "U" else names.max() + numbers
        )
        names = np.r_[names[leaves], own, names[-1:]]
    if (polygons := tree.polygons) is not None:
        from shapely import union_all  # slow to import

        polygons = np.r_[polygons[leaves], [union_all(polygons[leaves[owners == k]]) for k in range(count)]]
    above = np.r_[nodes, -1][owners]
    nested = replace(
        tree,
        parents=np.r_[np.where(above < 0, root, above), np.full(count + 1, root)].astype(np.int32),
        leaf_moments=Moments(np.r_[sums[leaves], held @ sums[side.nodes], sums[-1:]], tree.spacing),
        labels=np.r_[tree.labels[leaves], ids, 0],
        objects=np.c_[above, leaves].astype(np.int32),
        names=names,
        polygons=polygons,
        measurements=None if columns is None else columns.iloc[leaves].reindex(range(root + 1)),
    )
    return nested, nodes

"""Two trees under one map: what their regions share, and how well the map is known there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ...registration.mapping import DisplacementField
from ...registration.overlap import shared_pixels, stride_for
from ...registration.pixels.dense_flow import DenseFlow
from ...registration.pixels.pyramid import pixel_size
from ...tree.moments import Moments
from ...tree.tree import Tree

_UNSEEN = 0.4  # what a pixel beyond the other image's field counts for
_SEEN = 0.8  # the share of a leaf from which it lies wholly in the other's field
_SMALLEST, _LARGEST = 20, 0.05  # an object's fewest pixels, and its largest share of the image
_DISTINCT = 1.8  # standard deviations, within it and its surround, by which an object stands out
_HOLE = 0.4  # a hole is nearer to the background's value than this share of its surround's distance
_SHARED_PRECISION = 0.3  # the map is smooth, so this much of its mean precision holds everywhere
LOOSEST = 2.0  # radii, past which a larger error says no more


@dataclass(frozen=True, eq=False)
class MappedTree:
    """One tree, with the flow from its view to the other's."""

    tree: Tree
    flow: DenseFlow
    field: DisplacementField  # the flow in pixels

    @classmethod
    def of(cls, tree: Tree, other: Tree, flow: DenseFlow) -> "MappedTree":
        return cls(tree, flow, flow.in_pixels(tree, other))

    @cached_property
    def is_region(self) -> np.ndarray:
        """(N,) the nodes that may be matched: the user's objects, or else all but root and background."""
        tree = self.tree
        if tree.n_masks:
            return tree.mask_index >= 0
        return (np.arange(len(tree)) < len(tree) - 1) & ~tree.is_background

    @cached_property
    def _around(self) -> sparse.csr_array:
        """(N, leaves) the pixel faces that each node shares with the leaves outside it."""
        touched = self.tree.members @ self.tree.contacts
        return touched - touched.multiply(self.tree.members)

    @cached_property
    def outline(self) -> np.ndarray:
        """(N,) the length of each node's outline, in pixel faces."""
        return np.maximum(self._around.sum(1), 1)

    def _surround(self, of_leaves: np.ndarray) -> np.ndarray:
        return self._around @ of_leaves / self.outline[:, None]

    @cached_property
    def is_object(self) -> np.ndarray:
        """(N,) the user's objects, or else the small nodes that stand out from their surround."""
        if self.tree.n_masks:
            return self.is_region
        moments, leaves = self.tree.moments, self.tree.leaf_moments
        mean = self._surround(leaves.mean)
        variance = self._surround(leaves.variance + leaves.mean**2) - mean**2 + moments.variance
        contrast = (np.abs(moments.mean - mean) / np.sqrt(variance.clip(1e-300))).max(1, initial=0)
        small = (moments.pixels >= _SMALLEST) & (moments.pixels < _LARGEST * moments.pixels[-1])
        alone = (self.tree.parents == len(self.tree) - 1) & self.tree.is_background.any()
        return ((contrast > _DISTINCT) | alone) & small & self.is_region

    @cached_property
    def holes(self) -> np.ndarray:
        """(N,) how many of each node's pixels lie in gaps through which the background shows."""
        tree, leaves = self.tree, self.tree.leaf_moments
        if not tree.is_background.any():
            return np.zeros(len(tree))
        ground = tree.moments.mean[tree.is_background]
        own, around = (
            np.abs(mean - ground).sum(1) for mean in (tree.moments.mean, self._surround(leaves.mean))
        )
        return tree.members @ (leaves.pixels * (((own < _HOLE * around) & self.is_region) @ tree.members > 0))

    @cached_property
    def error(self) -> np.ndarray:
        """(N,) the error that the surroundings leave in the map at each node, in pixels."""
        tree, leaves, precision = self.tree, self.tree.leaf_moments, self.flow.precision
        precision = (
            self.flow.precision_at(leaves.centroid / min(tree.spacing)) + _SHARED_PRECISION * precision.mean()
        )
        return tree.moments.pixels / (tree.members @ (leaves.pixels * np.sqrt(precision)) + 1e-9)

    @cached_property
    def looseness(self) -> np.ndarray:
        """(N,) that error as a share of each node's radius."""
        return np.minimum(self.error * min(self.tree.spacing) / radii(self.tree.moments), LOOSEST)

    def magnification(self, points: np.ndarray) -> np.ndarray:
        """How many of the other side's pixels a pixel covers, around each point."""
        moves = np.diag(1.5 * self.field.step)
        slopes = [
            (self.field(points + move) - self.field(points - move)) / (2 * move.sum()) for move in moves
        ]
        return np.abs(np.linalg.det(np.stack(slopes, -1)))


@dataclass(frozen=True, eq=False)
class Overlay:
    a: MappedTree
    b: MappedTree

    @classmethod
    def of(cls, a: Tree, b: Tree, flow: DenseFlow) -> "Overlay":
        back = flow.inverse((np.array(b.shape) - 1) * pixel_size(b))
        return cls(MappedTree.of(a, b, flow), MappedTree.of(b, a, back))

    @cached_property
    def shared(self) -> sparse.csr_array:
        """(leaves of A, leaves of B) the area in common, in A's pixels."""
        a, b = self.a.tree, self.b.tree
        small = min(np.quantile(a.moments.pixels, 0.25), np.quantile(b.moments.pixels * self._zoom, 0.25))
        return shared_pixels(a, b, self.a.field, stride_for(small))

    @property
    def _zoom(self) -> float:
        return float(abs(np.linalg.det(self.b.field.affine)))

    @cached_property
    def areas(self) -> tuple[np.ndarray, np.ndarray]:
        """The areas of A's nodes and of B's, in A's pixels. Parts beyond the other's field count for less."""
        a, b = self.a.tree, self.b.tree
        in_a = b.leaf_moments.pixels * self.b.magnification(b.leaf_moments.centroid / b.spacing)
        areas = []
        for tree, whole, seen in (
            (a, a.leaf_moments.pixels, self.shared.sum(1)),
            (b, in_a, self.shared.sum(0)),
        ):
            areas.append(tree.members @ np.where(seen > _SEEN * whole, seen, seen + _UNSEEN * (whole - seen)))
        return areas[0], areas[1]

    @cached_property
    def linear(self) -> np.ndarray:
        """The affine's linear part, between the units of the two spacings."""
        return np.diag(self.b.tree.spacing) @ self.a.field.affine[:-1, :-1] / self.a.tree.spacing

    def landed(self, places: np.ndarray) -> np.ndarray:
        """From A to B, in the units of the two spacings."""
        return self.a.field(places / self.a.tree.spacing) * self.b.tree.spacing

    def common(self, nodes_a: np.ndarray, nodes_b: np.ndarray) -> np.ndarray:
        """The area that each node of A shares with the node of B in the same row."""
        return (self.a.tree.members[nodes_a] @ self.shared).multiply(self.b.tree.members[nodes_b]).sum(1)


def radii(moments: Moments) -> np.ndarray:
    """About the radius of a disc, or ball, of each region's size."""
    return 0.58 * moments.area ** (1 / len(moments.spacing))

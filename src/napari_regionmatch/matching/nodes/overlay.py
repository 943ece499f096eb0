"""Two trees under one map: what their regions share, and how well the map is known there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ...registration.mapping import DisplacementField
from ...registration.overlap import shared_pixels, stride_for
from ...registration.pixels.dense_flow import DenseFlow
from ...registration.pixels.pyramid import pixel_size
from ...tree.intensity import scattered
from ...tree.moments import Moments
from ...tree.tree import Tree

_UNSEEN = 0.4  # what a pixel beyond the other image's field counts for
_FAINT = 1.2  # the contrast from which a dim node is no longer background
_EMPTY = 0.12  # how far background strays from the usual value, as a share of the image's range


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
        """(N,) the nodes that may be matched: the user's objects, or else all but the root."""
        tree = self.tree
        return tree.mask_index >= 0 if tree.n_masks else np.arange(len(tree)) < len(tree) - 1

    @cached_property
    def contrast(self) -> np.ndarray:
        """(N,) how far each small node stands out from its surround, in standard deviations within both."""
        tree = self.tree
        moments, leaves = tree.moments, tree.leaf_moments
        nodes = np.flatnonzero((moments.pixels >= 20) & (moments.pixels < 0.05 * tree.leaves.size))
        inside = tree.members[nodes]
        around = inside @ tree.contacts
        around = around - around.multiply(inside)
        faces = np.maximum(around.sum(1), 1)[:, None]
        mean = around @ leaves.mean / faces
        variance = around @ (leaves.variance + leaves.mean**2) / faces - mean**2 + moments.variance[nodes]
        contrast = np.zeros(len(tree))
        contrast[nodes] = (np.abs(moments.mean[nodes] - mean) / np.sqrt(variance.clip(1e-300))).max(1)
        return contrast

    @cached_property
    def background(self) -> np.ndarray:
        """(N,) how many of each node's pixels are empty background, in an image that is mostly that."""
        tree, leaves = self.tree, self.tree.leaf_moments
        if tree.n_masks:
            return np.zeros(len(tree))
        means = leaves.mean[tree.leaves[scattered(tree.shape)]]
        low, usual, high = np.quantile(means, [0.005, 0.5, 0.995], axis=0)
        empty = ((leaves.mean - usual) ** 2 + leaves.variance <= (_EMPTY * (high - low)) ** 2).all(1)
        if np.average(empty, weights=leaves.pixels) < 0.45:
            return np.zeros(len(tree))
        return tree.members @ (leaves.pixels * empty * ((self.contrast > _FAINT) @ tree.members == 0))

    @cached_property
    def _leaf_sureness(self) -> np.ndarray:
        leaves = self.tree.leaf_moments
        return leaves.pixels * np.sqrt(self.flow.precision_at(leaves.centroid / min(leaves.spacing)))

    @cached_property
    def looseness(self) -> np.ndarray:
        """(N,) the error that the surroundings leave in the map, as a share of each node's radius."""
        moments = self.tree.moments
        sureness = self.tree.members @ self._leaf_sureness / moments.pixels
        return np.minimum(min(moments.spacing) / (radii(moments) * sureness + 1e-9), 2)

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
            areas.append(tree.members @ np.where(seen > 0.8 * whole, seen, seen + _UNSEEN * (whole - seen)))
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

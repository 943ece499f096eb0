"""The objects of one mask as points with a size, a shape and neighbours."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ...tree.moments import Moments
from ...tree.neighbours import nearest
from ...tree.tree import Tree

NEIGHBOURS = 12
_AROUND = 6  # neighbours whose distances give the density
_CHUNK = 2**16
_BLUR = 0.1  # pitches: no layer counts as thinner than positions are usually known
_APART = 0.4  # the empty room around a centre, against that out to its third neighbour: 0.29 at random
_THIN_BY_CHANCE = 0.4  # log ratio of the widths of a dozen points strewn at random


@dataclass(frozen=True, eq=False)
class Cloud:
    """Some nodes of a tree. Lengths are in the units of the tree's spacing."""

    tree: Tree
    nodes: np.ndarray

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def moments(self) -> Moments:
        leading = np.array_equal(self.nodes, np.arange(len(self)))  # then a view will do
        return self.tree.moments[slice(len(self)) if leading else self.nodes]

    @property
    def points(self) -> np.ndarray:
        return self.moments.centroid

    @property
    def has_outlines(self) -> bool:
        return self.tree.has_pixels and self.tree.known == "shapes"

    @cached_property
    def radii(self) -> np.ndarray:
        return ball_radius(self.moments.area, self.tree.ndim)

    @cached_property
    def anisotropy(self) -> np.ndarray:
        return anisotropy(self.moments.covariance)

    @cached_property
    def index(self) -> KDTree:
        return KDTree(self.points, balanced_tree=False)

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, np.ndarray]:
        distances, others = nearest(self.index, self.points, NEIGHBOURS + 1)
        return distances[:, 1 : 1 + _AROUND].copy(), others[:, 1:].astype(np.int32)

    @property
    def neighbours(self) -> np.ndarray:
        """(n, k) each object's nearest others, nearest first."""
        return self._nearest[1]

    @property
    def gaps(self) -> np.ndarray:
        """(n,) the distance to each object's nearest other."""
        return self._nearest[0][:, :1].min(1, initial=np.inf)

    @cached_property
    def pitch(self) -> float:
        """The typical distance between neighbours."""
        gaps = self._nearest[0][:, :2]
        return float(max(np.median(gaps) if gaps.size else 0, np.median(self.radii)))

    @cached_property
    def field(self) -> np.ndarray:
        """(2, ndim) the corners of the field of view, or of a box around objects that have no pixels."""
        if self.tree.has_pixels:
            return (self.tree.bounds + 0.5) * self.tree.spacing
        return np.array([self.points.min(0) - self.pitch / 2, self.points.max(0) + self.pitch / 2])

    def holds(self, places: np.ndarray) -> np.ndarray:
        """Whether (..., ndim) places are in the field."""
        return ((places >= self.field[0]) & (places < self.field[1])).all(-1)

    def objects_at(self, places: np.ndarray) -> np.ndarray:
        """The object at each of (..., ndim) places, or -1."""
        tree = self.tree
        pixels = np.rint(places / tree.spacing).astype(np.intp).clip(0, np.subtract(tree.shape, 1))
        nodes = tree.objects[tree.leaves[*np.moveaxis(pixels, -1, 0)], tree.mask_index[self.nodes[0]]]
        return np.where(self.holds(places), self.index_of(nodes), -1)

    @cached_property
    def log_density(self) -> np.ndarray:
        """(n,) log of the number of objects per unit area around each object."""
        ndim, others = self.tree.ndim, min(len(self) - 1, _AROUND)
        overall = len(self) / np.ptp(self.field, axis=0).prod()
        if others < 3:
            return np.full(len(self), np.log(overall))
        reach = np.maximum(self._nearest[0][:, others - 1], 0.1 * self.radii)
        in_ball = np.maximum(others * (ball_radius(1.0, ndim) / reach) ** ndim, overall / 2)
        # On a dome or along a channel, they crowd into a thin part of that ball, and so do any others.
        chunks = np.array_split(self.neighbours, len(self) // _CHUNK + 1)
        widths = np.concatenate([_widths(self.points[some]) for some in chunks]) + (_BLUR * self.pitch) ** 2
        thinness = np.log(widths[:, -1:] / widths) / 2 - _THIN_BY_CHANCE
        return np.log(in_ball) + thinness.clip(0).sum(1)

    @cached_property
    def clipped(self) -> np.ndarray:
        """(n, ndim) whether each object seems to reach the image's border along each axis."""
        return near_border(self.tree, self.points, self.moments.covariance)

    @cached_property
    def contacts(self) -> sparse.csr_array:
        """(n, n) ones where two objects touch."""
        members = self.tree.members[self.nodes]
        faces = members @ self.tree.contacts @ members.T
        return (faces - sparse.diags_array(faces.diagonal()) > 0).astype(float)

    @cached_property
    def is_packed(self) -> bool:
        """Whether the objects touch all round, as in a sheet."""
        return self.has_outlines and self.contacts.nnz > 3 * len(self)

    @property
    def is_tissue(self) -> bool:
        """Whether they keep apart as solid bodies do. Bare centres that are strewn at random do not."""
        gaps = self._nearest[0][:, :3]
        return self.tree.known != "centres" or bool(
            np.median(gaps[:, 0] ** self.tree.ndim - _APART * gaps[:, -1] ** self.tree.ndim) > 0
        )

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """(n, n) ones where two objects touch or, if they are not packed, are next to each other."""
        if self.is_packed:
            return self.contacts
        near = self.neighbours[:, : 4 * self.tree.ndim - 3]
        rows = np.arange(len(self)).repeat(near.shape[1])
        one_way = sparse.csr_array((np.ones(near.size), (rows, near.ravel())), (len(self),) * 2)
        return (one_way + one_way.T > 0).astype(float)

    @cached_property
    def members(self) -> sparse.csr_array:
        """(n, nodes of the tree) ones at the nodes that each object is made of."""
        return sparse.csr_array(
            (np.ones(len(self)), self.nodes, np.arange(len(self) + 1)), (len(self), len(self.tree))
        )

    def index_of(self, nodes: np.ndarray) -> np.ndarray:
        """Where nodes of the tree are in this cloud, or -1."""
        places = np.full(len(self.tree) + 1, -1)  # the last serves the background, -1
        places[self.nodes] = np.arange(len(self))
        return places[nodes]


def _widths(groups: np.ndarray) -> np.ndarray:
    """The variances of (n, k, ndim) points along their principal axes."""
    offsets = groups - groups.mean(1, keepdims=True)
    return np.linalg.eigvalsh(offsets.swapaxes(1, 2) @ offsets / groups.shape[1])


def ball_radius(area: np.ndarray | float, ndim: int) -> np.ndarray:
    return np.power(area * math.gamma(ndim / 2 + 1) / math.pi ** (ndim / 2), 1 / ndim)


def near_border(tree: Tree, centres: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    reach = 2 * np.sqrt(np.einsum("...ii->...i", covariance))
    low, high = (tree.bounds + np.array([[0.5], [-0.5]]) * (tree.box is None)) * tree.spacing
    return (centres < low + reach) | (centres > high - reach)


def anisotropy(covariance: np.ndarray) -> np.ndarray:
    """Covariances without their size: zero for a ball, and growing with elongation."""
    ndim = covariance.shape[-1]
    return covariance / np.einsum("kii->k", covariance)[:, None, None] - np.eye(ndim) / ndim

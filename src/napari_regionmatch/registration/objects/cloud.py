"""The objects of one mask as points with a size, a shape and neighbours."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ...tree.moments import Moments
from ...tree.tree import Tree
from ..fitting import nearest

NEIGHBOURS = 12


@dataclass(frozen=True, eq=False)
class Cloud:
    """Some nodes of a tree. Lengths are in the units of the tree's spacing."""

    tree: Tree
    nodes: np.ndarray

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def moments(self) -> Moments:
        return self.tree.moments[self.nodes]

    @property
    def points(self) -> np.ndarray:
        return self.moments.centroid

    @cached_property
    def radii(self) -> np.ndarray:
        return ball_radius(self.moments.area, self.tree.ndim)

    @cached_property
    def index(self) -> KDTree:
        return KDTree(self.points, balanced_tree=False)

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, np.ndarray]:
        distances, others = nearest(self.index, self.points, NEIGHBOURS + 1)
        return distances[:, 1:], np.ascontiguousarray(others[:, 1:])

    @property
    def neighbours(self) -> np.ndarray:
        """(n, k) each object's nearest others, nearest first."""
        return self._nearest[1]

    @cached_property
    def pitch(self) -> float:
        """The typical distance between neighbours."""
        gaps = self._nearest[0][:, :2]
        return float(max(np.median(gaps) if gaps.size else 0, np.median(self.radii)))

    @cached_property
    def log_density(self) -> np.ndarray:
        """(n,) log of the number of objects per unit area around each object."""
        ndim, others = self.tree.ndim, min(len(self) - 1, 6)
        overall = len(self) / np.prod(np.multiply(self.tree.shape, self.tree.spacing))
        if others < 3:
            return np.full(len(self), np.log(overall))
        reach = np.maximum(self._nearest[0][:, others - 1], 0.1 * self.radii)
        return np.log(np.maximum(others * (ball_radius(1.0, ndim) / reach) ** ndim, overall / 2))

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

    def index_of(self, nodes: np.ndarray) -> np.ndarray:
        """Where nodes of the tree are in this cloud, or -1."""
        places = np.full(len(self.tree), -1)
        places[self.nodes] = np.arange(len(self))
        return places[nodes]


def ball_radius(area: np.ndarray | float, ndim: int) -> np.ndarray:
    return np.power(area * math.gamma(ndim / 2 + 1) / math.pi ** (ndim / 2), 1 / ndim)


def near_border(tree: Tree, centres: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    reach = 2 * np.sqrt(np.einsum("...ii->...i", covariance))
    return (centres < reach) | (centres > (np.array(tree.shape) - 1) * tree.spacing - reach)


def anisotropy(covariance: np.ndarray) -> np.ndarray:
    """Covariances without their size: zero for a ball, and growing with elongation."""
    ndim = covariance.shape[-1]
    return covariance / np.einsum("kii->k", covariance)[:, None, None] - np.eye(ndim) / ndim

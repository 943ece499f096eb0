"""Matched regions, and the links between their nodes that a table shows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import cdist

from ..problem import Problem
from ..registration.transforms import Affine

_SIZE_COST = 1 / 8  # for a log ratio of spreads: size only settles near ties in place


@dataclass(frozen=True, eq=False)
class RegionPair:
    """Nodes of A that together match nodes of B. `affine` lays the one on the other, where that is known."""

    nodes_a: np.ndarray
    nodes_b: np.ndarray
    score: float
    confidence: float
    affine: Affine | None = None

    def links(self, problem: Problem) -> np.ndarray:
        """(K, 2) the fewest links that hold the pair together, between the nodes that lie most alike."""
        if len(self.nodes_a) == len(self.nodes_b) == 1:
            return np.array([[self.nodes_a[0], self.nodes_b[0]]])
        costs = self._costs(problem)
        ends = np.sort(minimum_spanning_tree(_bipartite(np.nan_to_num(costs, posinf=0))).nonzero(), axis=0)
        return np.c_[self.nodes_a[ends[0]], self.nodes_b[ends[1] - len(costs)]]

    def pieces(self, problem: Problem) -> list["RegionPair"]:
        """Smaller pairs that cover this one: every node stays with the one that lies most like it."""
        costs = self._costs(problem)
        nearest = ((costs == costs.min(0)) | (costs == costs.min(1)[:, None])) & np.isfinite(costs)
        areas, pieces = problem.a.moments.area[self.nodes_a], []
        for in_a, in_b in connected_blocks(nearest):
            score = self.score * areas[in_a].sum() / areas.sum()
            confidence = self.confidence / costs[np.ix_(in_a, in_b)].min()
            pieces.append(RegionPair(self.nodes_a[in_a], self.nodes_b[in_b], score, confidence, self.affine))
        return pieces

    def _costs(self, problem: Problem) -> np.ndarray:
        """From 1 up, how far each two nodes are from one place and size. Infinite for a rejected link."""
        a, b = problem.a.moments[self.nodes_a], problem.b.moments[self.nodes_b]
        affine, ndim = self.affine, problem.a.ndim
        if affine is None:
            scale = (b.area.sum() / a.area.sum()) ** (1 / ndim)
            centre_a, centre_b = (np.average(side.centroid, 0, side.area) for side in (a, b))
            affine = Affine.through(scale * np.eye(ndim), centre_a, centre_b)
        spread_a = np.einsum("ij,njk,ik->n", affine.linear, a.covariance, affine.linear)[:, None]
        spread_b = np.einsum("nii->n", b.covariance)
        costs = 1 + cdist(affine(a.centroid), b.centroid, "sqeuclidean") / (spread_a + spread_b)
        costs += np.abs(np.log(spread_a / spread_b)) * _SIZE_COST
        for first, second in problem.rejected:
            costs[np.ix_(self.nodes_a == first, self.nodes_b == second)] = np.inf
        return costs


def connected_blocks(links: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Masks of the rows and of the columns that each connected set of a boolean matrix's links joins."""
    if not links.any():
        return []
    rows, columns = np.split(connected_components(_bipartite(links), directed=False)[1], [len(links)])
    return [(rows == group, columns == group) for group in np.intersect1d(rows, columns)]


def _bipartite(weights: np.ndarray) -> sparse.csr_array:
    rows, columns = np.nonzero(weights)
    return sparse.csr_array(
        (weights[rows, columns], (rows, columns + len(weights))), (sum(weights.shape),) * 2
    )

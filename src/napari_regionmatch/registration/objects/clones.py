"""The levels above a single mask: likely sisters, and the clones that those form in turn.

A mother is a merger of her daughters, so growth leaves the layout intact among clones. Which cells are
sisters cannot be told for sure from one image, so rival clones overlap, and each has a weight.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit
from skimage.segmentation import find_boundaries

from ...progress import report
from ...tree.moments import Moments
from ..transforms import rotations
from .cloud import Cloud, ball_radius
from .student_t import log_density

_KEPT = {2: (1.3, 1.3, 1.3, 0.8), 3: (1.5, 1.2)}  # clones for each cell, in each round of merging
_UNEQUAL = 1.0  # the log ratio of sisters' sizes, at most
# What counts against a merger, in log odds: notches in its outline, a ragged or a long shape, unequal
# parts, and the costs of those parts. A young wall ends at right angles on an old one, and leaves no notch.
_NOTCHED, _RAGGED, _LONG, _LOPSIDED, _INHERITED = 30.0, 15.0, 4.0, 3.0, 0.5
_TRUE_SHARE = 0.35  # of the clones that are kept
_DIRECTIONS = 32  # in which outlines are measured
_SIZE_WINDOW = 0.1  # of log radii that count as one size
ANY_SIZE = 1.0  # a variance of log radii that is flat for all purposes


@dataclass(frozen=True, eq=False)
class Clones(Cloud):
    """The `cells` and mergers of them, with the odds that each is the brood of one mother.

    `nodes` has one cell of each.
    """

    cells: Cloud
    broods: sparse.csr_array
    weights: np.ndarray

    @classmethod
    def of(cls, cells: Cloud) -> "Clones":
        count, ndim, spacing = len(cells), cells.tree.ndim, cells.tree.spacing
        broods, sums, hulls = sparse.eye_array(count, format="csr"), cells.moments.sums, _support(cells)
        costs, weights, newest = np.zeros(count), np.ones(count), 0
        hashes = np.random.default_rng(0).integers(2**58, size=count)
        for kept in _KEPT[ndim]:
            report("Finding sisters")
            i, j = _adjacent(broods[newest:], broods, cells).nonzero()
            imbalance = np.log(sums[i + newest, 0] / sums[j, 0])
            fair = (j < i + newest) & (abs(imbalance) < _UNEQUAL)
            i, j, imbalance = i[fair] + newest, j[fair], imbalance[fair]
            if not len(i):
                break
            whole, hull, parts = (
                Moments(sums[i] + sums[j], spacing),
                np.maximum(hulls[i], hulls[j]),
                _area(hulls),
            )
            spread = whole.covariance * ((ndim + 2) / ball_radius(whole.area, ndim) ** 2)[:, None, None]
            cost = (
                _NOTCHED * (_area(hull) - parts[i] - parts[j]) / whole.area
                + _RAGGED * np.log(np.linalg.det(spread)) / ndim
                + _LONG * np.log(np.einsum("kii->k", spread) / ndim)
                + _LOPSIDED * imbalance**2
                + _INHERITED * (costs[i] + costs[j])
            )
            order = np.argsort(cost, kind="stable")
            codes = np.r_[hashes, (hashes[i] + hashes[j])[order]]
            first = np.sort(np.unique(codes, return_index=True)[1])[len(hashes) :][: int(kept * count) + 1]
            if not len(best := order[first - len(hashes)]):
                break
            newest, broods = (
                len(sums),
                sparse.vstack([broods, broods[i[best]] + broods[j[best]]], format="csr"),
            )
            sums, hulls, hashes = (
                np.r_[sums, whole.sums[best]],
                np.r_[hulls, hull[best]],
                np.r_[hashes, codes[first]],
            )
            costs = np.r_[costs, cost[best]]
            weights = np.r_[weights, expit(np.quantile(cost[best], _TRUE_SHARE) - cost[best]) + 0.05]
        return cls(cells.tree, cells.nodes[broods.indices[broods.indptr[:-1]]], cells, broods, weights)

    @cached_property
    def members(self) -> sparse.csr_array:
        return self.broods @ self.cells.members

    @cached_property
    def moments(self) -> Moments:
        return self.cells.moments.summed(self.broods)

    @cached_property
    def pitch(self) -> float:
        return self.cells.pitch

    @cached_property
    def field(self) -> np.ndarray:
        return self.cells.field

    @property
    def size_step(self) -> float:
        """How coarsely log radii are known, where they only count the cells; else 0."""
        return np.log(2) / self.tree.ndim / 2 if self.tree.known == "centres" else 0.0

    @cached_property
    def log_density(self) -> np.ndarray:
        """Of clones of each one's size, against its own weight. It includes the chance of that size."""
        sizes = np.log(self.radii / self.radii.min())
        if self.size_step:
            distinct, steps = np.unique(sizes.round(6), return_inverse=True)
            kernel = np.exp(log_density((distinct[:, None] - distinct) ** 2, self.size_step**2, 1))
            of_size = (kernel @ np.bincount(steps, self.weights))[steps] / len(self.cells)
        else:
            steps = (sizes / _SIZE_WINDOW).astype(int)
            counts = np.convolve(np.bincount(steps, self.weights), [0.25, 0.5, 0.25])[1:-1]
            of_size = counts[steps] / _SIZE_WINDOW / len(self.cells)
        around = self.broods @ self.cells.log_density / np.diff(self.broods.indptr)
        return around + np.log(of_size / self.weights) - log_density(np.zeros(1), ANY_SIZE, 1)

    def triangles(self, rows: np.ndarray) -> np.ndarray:
        """(K, 3) the clones among `rows` that are of about one size and all adjoin each other."""
        broods, sizes = self.broods[rows], np.log(self.moments.pixels[rows])
        adjacent = _adjacent(broods, broods, self.cells).tocoo()
        adjacent.data &= abs(sizes[adjacent.row] - sizes[adjacent.col]) < _UNEQUAL
        return rows[mutual_triples(adjacent)]


def mutual_triples(adjacent: sparse.sparray) -> np.ndarray:
    """(K, 3) the triangles of a symmetric graph, each once."""
    later = sparse.csr_array(sparse.triu(adjacent, 1))
    later.eliminate_zeros()
    i, j = later.nonzero()
    edges, k = later[i].multiply(later[j]).nonzero()
    return np.c_[i[edges], j[edges], k]


def _adjacent(some: sparse.csr_array, others: sparse.csr_array, cells: Cloud) -> sparse.csr_array:
    """Which broods adjoin which others, and share no cell with them."""
    return (some @ cells.adjacency @ others.T > 0) > (some @ others.T > 0)


def _support(cells: Cloud) -> np.ndarray:
    """(n, directions) how far each cell of a flat sheet reaches, which fixes its convex hull."""
    tree = cells.tree
    if tree.ndim > 2 or not cells.is_packed:
        return np.zeros((len(cells), 0))
    rim = np.argwhere(find_boundaries(np.pad(tree.leaves, 1, constant_values=-1))[1:-1, 1:-1]) * tree.spacing
    owners = cells.objects_at(rim)
    order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
    directions = rotations(2, _DIRECTIONS)[:, 0]
    reach = np.maximum.reduceat(
        rim[order] @ directions.T, np.searchsorted(owners[order], np.arange(len(cells)))
    )
    return reach + np.mean(tree.spacing) / 2


def _area(support: np.ndarray) -> np.ndarray:
    """Of the polygons with these support functions."""
    step = 2 * np.pi / _DIRECTIONS
    return (support * (np.roll(support, 1, 1) - np.cos(step) * support)).sum(1) / np.sin(step)

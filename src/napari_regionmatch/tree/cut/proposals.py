"""Candidate objects with their log odds, and the choice of those that do not overlap."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..._kernels import kernel
from .agglomeration import Round, candidates_of, rounds
from .cues import EXTENT, RegionGraph
from .features import LOG_SIZE, among_others, region_features
from .network import Network, Scorers

LEAST_ODDS = -1.5  # a region that is likelier than this to be an object is better kept than dropped
_LARGEST = 0.6  # of the image
_HOPELESS = -7.0
_REFITS = 2


@dataclass(frozen=True, eq=False)
class Proposals:
    """Rival regions of one tree.

    Attributes
    ----------
    members : (regions, leaves) sparse array
    features : (regions, F) array
    odds : (regions,) array
        The log odds that each is one whole object.
    """

    members: sparse.csr_array
    features: np.ndarray
    odds: np.ndarray

    @classmethod
    def certain(cls, members: sparse.csr_array) -> "Proposals":
        """Regions that are objects beyond doubt."""
        count = members.shape[0]
        return cls(members, np.zeros((count, 1), np.float32), np.full(count, np.inf))

    def __getitem__(self, rows: np.ndarray) -> "Proposals":
        return Proposals(self.members[rows], self.features[rows], self.odds[rows])

    @property
    def log_sizes(self) -> np.ndarray:
        """The log of each one's diameter, in the shortest side of a pixel."""
        return self.features[:, LOG_SIZE]

    def owners(self, least: float = LEAST_ODDS) -> np.ndarray:
        """(leaves,) the chosen region that holds each leaf, or -1 for background."""
        # A region has more parts that might pass for objects the larger it is, so it goes before its equals.
        order = np.argsort(-self.odds - self.log_sizes, kind="stable")
        order = order[self.odds[order] > least]
        rows = self.members.indptr.astype(np.int64), self.members.indices.astype(np.int64)
        return _packed(*rows, order, self.members.shape[1])

    def chosen(self, least: float = LEAST_ODDS) -> np.ndarray:
        """(regions,) which are chosen."""
        return np.isin(np.arange(len(self.odds)), self.owners(least))

    @cached_property
    def belief(self) -> np.ndarray:
        """(regions,) the chance that each chosen region is an object, and 0 for the others."""
        return expit(self.odds) * self.chosen(_HOPELESS)

    @property
    def merit(self) -> float:
        """The summed diameters of the sure objects. Counts would favour specks, and areas the gaps between."""
        return float(self.belief**2 @ np.exp(self.log_sizes))

    def rescored(self, scorers: Scorers, prior: np.ndarray | float = 0) -> "Proposals":
        """Score, cut, learn from the cut what the objects are like, and score again."""
        alone = scorers.alone(self.features)
        found = replace(self, odds=alone + prior)
        for _ in range(_REFITS):
            found = replace(self, odds=scorers.among(among_others(self.features, alone, found.belief**2)) + prior)
        return found


def described(history: list[Round], members: sparse.csr_array) -> Proposals:
    """Unions of leaves with their features, to which an agglomeration adds what it made of their borders."""
    graph, lengths = history[0].graph, history[0].graph.borders[:, :1]
    members = members[members @ graph.sums[:, EXTENT] < _LARGEST * graph.sums[:, EXTENT].sum()]
    # What each border between leaves was taken for at first, at most, and just before it was dissolved.
    chances = np.tile(expit(history[0].odds)[:, None], 3)
    for coarser, _, regions, odds in history[1:]:
        table = sparse.csr_array((expit(odds), tuple(coarser.ends.T)), (len(coarser.sums),) * 2)
        first, second = regions[graph.ends].T
        left = np.flatnonzero(first != second)
        chances[left, 2] = (table + table.T)[first[left], second[left]]
        chances[:, 1] = np.maximum(chances[:, 1], chances[:, 2])
    walls = lengths * np.c_[chances, chances**3, (1 - chances) ** 3]

    touched = members @ graph.incidence()
    outline, inner = touched.copy(), touched
    outline.data, inner.data = 2 - touched.data, touched.data - 1
    outline.eliminate_zeros()
    sums, rims = members @ graph.sums, outline @ graph.borders
    section = sums[:, :1] ** (1 - 1 / len(graph.steps))
    support = np.c_[outline @ walls / np.maximum(rims[:, :1], 1e-9), inner @ walls[:, :6] / section]
    features = np.c_[region_features(sums, rims, graph.steps), np.log(support + 0.01)]
    return Proposals(members, features.astype(np.float32), np.zeros(len(features)))


def proposed(graph: RegionGraph, nodes: sparse.csr_array, border: Network) -> Proposals:
    """A tree's `nodes`, and the regions of its graph's agglomeration, not yet scored."""
    history = list(rounds(graph, border))
    return described(history, sparse.vstack([nodes, candidates_of(history)], "csr"))


@kernel
def _packed(starts: np.ndarray, leaves: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    owners = np.full(count, -1)
    for region in order:
        own = leaves[starts[region] : starts[region + 1]]
        for leaf in own:
            if owners[leaf] >= 0:
                break
        else:
            for leaf in own:
                owners[leaf] = region
    return owners

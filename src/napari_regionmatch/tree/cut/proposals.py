"""Candidate objects with their log odds, and the choice of those that do not overlap."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..._kernels import kernel
from ..tree import Tree
from .agglomeration import Round, candidates_of, rounds
from .cues import EXTENT, RegionGraph
from .features import FORM, LOG_SIZE, against_others, region_features
from .network import Network, Scorers

LEAST_ODDS = -1.0  # a region that is likelier than this to be an object is better kept than dropped
_LARGEST = 0.6  # of the image
_HOPELESS = -7.0
_LONE = 0.9  # the discount on the largest object, which may be the whole specimen
_FEWEST_PEERS = 8
_LEAST_SPREADS = (0.12, 0.08, 0.5)  # of each feature in FORM, however alike the objects are
_MOST_SURPRISE = 2.5
_VARIED = 0.35  # the spread of log diameters at which there is hardly a typical object
_RIVAL_SHARES = (0.75, 0.3)  # of a region's area: a half or less, and a detail


@dataclass(frozen=True, eq=False)
class Proposals:
    """Rival regions of one tree.

    Attributes
    ----------
    members : (regions, leaves) sparse array
    features : (regions, F) array
    odds : (regions,) array
        The log odds that each is one whole object.
    leaf_areas : (leaves,) array
    """

    members: sparse.csr_array
    features: np.ndarray
    odds: np.ndarray
    leaf_areas: np.ndarray

    @classmethod
    def certain(cls, tree: Tree, nodes: np.ndarray) -> "Proposals":
        """Nodes that are objects beyond doubt."""
        features, odds = np.zeros((len(nodes), 1), np.float32), np.full(len(nodes), np.inf)
        return cls(tree.members[nodes], features, odds, tree.leaf_moments.pixels)

    def __getitem__(self, rows: np.ndarray) -> "Proposals":
        return Proposals(self.members[rows], self.features[rows], self.odds[rows], self.leaf_areas)

    @property
    def log_sizes(self) -> np.ndarray:
        """The log of each one's diameter, in the shortest side of a pixel."""
        return self.features[:, LOG_SIZE]

    def owners(self, least: float = LEAST_ODDS) -> np.ndarray:
        """(leaves,) the chosen region that holds each leaf, or -1 for background."""
        # A region has more parts that might pass for objects the larger it is, so it goes before its equals.
        order = np.argsort(-self.odds - self.log_sizes, kind="stable")
        order = order[self.odds[order] > least]
        return _packed(*self._rows, order, self.members.shape[1])

    def chosen(self, least: float = LEAST_ODDS) -> np.ndarray:
        """(regions,) which are chosen."""
        return np.isin(np.arange(len(self.odds)), self.owners(least))

    @cached_property
    def belief(self) -> np.ndarray:
        """(regions,) the chance that each chosen region is an object, and 0 for the others."""
        return expit(self.odds) * self.chosen(_HOPELESS)

    @property
    def merit(self) -> float:
        """The summed diameters of the sure objects. Counts would favour specks, and areas the gaps."""
        shares = self.belief**2 * np.exp(self.log_sizes)
        return float(shares.sum() - _LONE * shares.max(initial=0))

    def rescored(self, scorers: Scorers, prior: np.ndarray | float = 0) -> "Proposals":
        """Score, cut, learn from the cut what the objects are like, and score again."""
        alone = replace(self, odds=scorers.alone(self.features) + prior)
        among = replace(self, odds=scorers.among(alone.in_context()) + prior)
        return replace(self, odds=among.odds + among._typicality())

    def _typicality(self) -> np.ndarray | float:
        """What each gains or loses by a Student's t on the size and outline of the likely objects.

        It counts the less the more their sizes vary, and is bounded, since a rare kind of cell is still one.
        """
        forms, likely = self.features[:, FORM], self.belief > expit(LEAST_ODDS / 2)
        if likely.sum() < _FEWEST_PEERS:
            return 0.0
        misses = np.abs(forms - np.median(forms[likely], axis=0))
        spreads = np.maximum(1.48 * np.median(misses[likely], axis=0), _LEAST_SPREADS)
        surprise = np.log1p((misses / spreads) ** 2 / 4).sum(1)
        gain = np.maximum(np.median(surprise[likely]) - surprise, -_MOST_SURPRISE)
        return gain / (1 + (spreads[LOG_SIZE] / _VARIED) ** 4)

    def in_context(self) -> np.ndarray:
        """Each region's odds, those of its rivals, and how it compares with the chosen regions."""
        return np.c_[self.odds, self._rivals, against_others(self.features, self.belief**2)].astype(
            np.float32
        )

    @cached_property
    def _rivals(self) -> np.ndarray:
        """How well smaller regions explain each one's pixels, and how well larger ones do."""
        chances = [self.explained(larger, share) for larger in (False, True) for share in _RIVAL_SHARES]
        return np.array([column for own in chances for column in (own, np.log(own + 0.01))]).T

    def explained(self, larger: bool = False, share: float = _RIVAL_SHARES[0]) -> np.ndarray:
        """Over each region's pixels, the mean chance of the likeliest clearly smaller, or larger, region."""
        sizes, chances = 1 / self.areas if larger else self.areas, expit(self.odds.astype(float))
        return (
            _best_below(*self._rows, self.leaf_areas, chances, sizes, np.argsort(sizes), share) / self.areas
        )

    @cached_property
    def areas(self) -> np.ndarray:
        return self.members @ self.leaf_areas

    @property
    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        return self.members.indptr.astype(np.int64), self.members.indices.astype(np.int64)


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
    return Proposals(
        members, features.astype(np.float32), np.zeros(len(features)), graph.sums[:, EXTENT].copy()
    )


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


@kernel
def _best_below(
    starts: np.ndarray,
    leaves: np.ndarray,
    areas: np.ndarray,
    chances: np.ndarray,
    sizes: np.ndarray,
    order: np.ndarray,
    share: float,
) -> np.ndarray:
    """Over each region's pixels, the sum of the best chance among regions under `share` of its size."""
    best, sums, entered = np.zeros(len(areas)), np.zeros(len(order)), 0
    for region in order:
        while sizes[order[entered]] < share * sizes[region]:
            other = order[entered]
            for leaf in leaves[starts[other] : starts[other + 1]]:
                best[leaf] = max(best[leaf], chances[other])
            entered += 1
        for leaf in leaves[starts[region] : starts[region + 1]]:
            sums[region] += areas[leaf] * best[leaf]
    return sums

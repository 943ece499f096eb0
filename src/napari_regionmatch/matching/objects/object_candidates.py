"""The pairs worth scoring: single objects that lie near each other, and mergers made on demand."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from ...tree.links import joined_sets
from ...tree.neighbours import nearest
from .placement import Placement

_NEAREST = {2: 7, 3: 10}
_REACH = 2.5, 4.0  # radii and usual moves, within which a partner is looked for
_FAMILY = 4  # every subset of an object's best few partners is tried; larger mergers come whole
_MOTHERS = 3  # the best few partners that an object may be a daughter of
_LARGEST_VARIED = 30
_LARGEST_TANGLE = 8  # objects in a many-to-many group
_SLIVER = 0.12  # the share of the smaller object below which an overlap says nothing
_JOINING = 0.18, 0.28, 0.45, 0.7  # shares of overlap, at each of which objects are joined into groups
_SETTLED = 0.65  # the IoU at which two objects need no other candidates, where moves are this many radii:
_SMALL_MOVE = 0.3
_ON_THE_SPOT, _OUT_OF_REACH = 2.0, 5.0  # usual moves
_CREDIBLE = 0.01


@dataclass(frozen=True, eq=False)
class Groups:
    """Candidates as sets of links.

    Attributes
    ----------
    links : (L, 2) int array
        Pairs of objects.
    holds : (K, L) sparse array
        Ones where a candidate has a link.
    counts : the number of objects of A, and of B
    """

    links: np.ndarray
    holds: sparse.csr_array
    counts: tuple[int, int]

    @classmethod
    def connected(cls, links: np.ndarray, counts: tuple[int, int]) -> "Groups":
        """One group for each set of links that objects join."""
        return cls(links, _as_rows(joined_sets(links), np.arange(len(links)), len(links)), counts)

    def __len__(self) -> int:
        return self.holds.shape[0]

    def __getitem__(self, rows: np.ndarray) -> "Groups":
        return Groups(self.links, self.holds[rows], self.counts)

    def mean(self, of_links: np.ndarray) -> np.ndarray:
        """(K,) over each candidate's links."""
        return self.holds @ of_links / np.diff(self.holds.indptr)

    @cached_property
    def members(self) -> list[sparse.csr_array]:
        """For A and for B, (K, objects) ones where a candidate has an object."""
        sides = []
        for objects, count in zip(self.links.T, self.counts):
            arrays = self.holds.data, objects[self.holds.indices], self.holds.indptr
            side = sparse.csr_array(arrays, (len(self), count), copy=True)
            side.sum_duplicates()
            side.data[:] = 1
            sides.append(side)
        return sides

    @cached_property
    def sizes(self) -> np.ndarray:
        """(2, K) how many objects each candidate has in A and in B."""
        return np.array([np.diff(side.indptr) for side in self.members])

    @cached_property
    def hashes(self) -> np.ndarray:
        """(K,) numbers that are equal for candidates with the same links."""
        of_links = pd.util.hash_array((self.links.astype(np.int64) + 1) @ np.array([2**32, 1]))
        return np.add.reduceat(of_links[self.holds.indices], self.holds.indptr[:-1])


class Believed(NamedTuple):
    """Groups with the chance of each, as one pass leaves them to the next."""

    groups: Groups
    chances: np.ndarray

    @classmethod
    def of_links(cls, beliefs: sparse.csr_array) -> "Believed":
        """The groups that (objects of A, objects of B) links join into."""
        entries = beliefs.tocoo()
        groups = Groups.connected(np.stack(entries.coords, 1), beliefs.shape)
        return cls(groups, groups.mean(entries.data))

    @classmethod
    def by_nearness(cls, placement: Placement) -> "Believed":
        """A first guess that is unsure enough to learn from: each object of A with its nearest few."""
        distances, others = nearest(placement.b.index, placement.bodies[0].centre, _MOTHERS)
        usual = np.median(distances[:, 0]) + _SMALL_MOVE * np.median(placement.b.radii)
        odds = np.exp(-((distances / usual) ** 2) / 4)
        chances = (odds / (odds.sum(1, keepdims=True) + _CREDIBLE)).ravel()
        links = np.c_[np.arange(len(others)).repeat(others.shape[1]), others.ravel()]
        groups = Groups(
            links, sparse.eye_array(len(links), format="csr"), (len(placement.a), len(placement.b))
        )
        return cls(groups, chances).credible()

    def credible(self) -> "Believed":
        rows = np.flatnonzero(self.chances > _CREDIBLE)
        holds = self.groups.holds[rows]
        used = np.unique(holds.indices)
        return Believed(
            Groups(self.groups.links[used], holds[:, used], self.groups.counts), self.chances[rows]
        )

    def carried_to(self, groups: Groups) -> np.ndarray:
        """The chance of each of other `groups`: 0 for those that are new."""
        _, own, theirs = np.intersect1d(self.groups.hashes, groups.hashes, return_indices=True)
        return np.bincount(theirs, self.chances[own], len(groups)).astype(float)

    def usual_move(self, placement: Placement) -> float:
        a, b = (bodies.merged(side).centre for bodies, side in zip(placement.bodies, self.groups.members))
        moves = np.linalg.norm(a - b, axis=1)
        order = np.argsort(moves)
        return float(np.interp(self.chances.sum() / 2, np.cumsum(self.chances[order]), moves[order]))


def propose(placement: Placement, believed: Believed, pinned: Groups, may_merge: tuple[bool, bool]) -> Groups:
    """Candidates, with the `believed` and `pinned` ones. `may_merge` says which sides may be plural."""
    move, given = believed.usual_move(placement), [believed.groups, pinned]
    codes = np.concatenate([_plausible_links(placement, move), *(groups.links for groups in given)])
    codes = np.sort(pd.unique(codes @ (keys := np.array([len(placement.b), 1]))))
    links = np.stack(np.divmod(codes, len(placement.b)), 1)
    (a, b), share = placement.bodies, placement.share(links)
    apart = np.linalg.norm(a.centre[links[:, 0]] - b.centre[links[:, 1]], axis=1)
    remoteness = apart / (a.radius[links[:, 0]] + b.radius[links[:, 1]] + move) - share
    ranks = [_rank_within(objects, remoteness) for objects in links.T]

    singles = np.flatnonzero(np.maximum(*ranks) < 2 * _NEAREST[placement.a.tree.ndim])
    counts = len(placement.a), len(placement.b)
    parts = [(np.arange(len(singles)), singles)]
    for groups in given:
        entries = groups.holds.tocoo()
        parts.append((entries.row, np.searchsorted(codes, groups.links[entries.col] @ keys)))
    for side in np.flatnonzero(may_merge[::-1]):
        parts += _families(links[:, side], ranks[side], ranks[1 - side], share, counts[side])
    for least in _JOINING if any(may_merge) else ():
        parts.append((joined_sets(links[share > least]), np.flatnonzero(share > least)))
    sets = np.concatenate([sets.astype(np.int64) * len(parts) + k for k, (sets, _) in enumerate(parts)])
    groups = Groups(links, _as_rows(sets, np.concatenate([own for _, own in parts]), len(links)), counts)
    groups = groups[np.sort(np.unique(groups.hashes, return_index=True)[1])]
    # Where objects overlap their own neighbours, that several overlap several is no sign of a recut.
    largest = _LARGEST_TANGLE * all(cloud.tree.overlaps is None for cloud in placement.clouds)
    return groups[np.flatnonzero((groups.sizes.min(0) == 1) | (groups.sizes.sum(0) <= largest))]


def _plausible_links(placement: Placement, move: float) -> np.ndarray:
    """Objects that overlap, and those near each other unless they are settled."""
    overlapping = np.stack(placement.shared.nonzero(), 1)
    found = [overlapping[placement.share(overlapping) > _SLIVER]]
    loose = [np.ones(len(bodies.area), bool) for bodies in placement.bodies]
    if not placement.has_outlines:
        found = [settled := _unrivalled(placement, move)]
    else:
        still = move < _SMALL_MOVE * np.median(placement.bodies[1].radius)
        settled = found[0][(placement.iou(found[0]) > _SETTLED) & still]
    loose[0][settled[:, 0]] = loose[1][settled[:, 1]] = False
    for side in (0, 1) if all(map(np.any, loose)) else ():
        mine, theirs = (np.flatnonzero(loose[k]) for k in (side, 1 - side))
        near, far = placement.bodies[side].take(mine), placement.bodies[1 - side].take(theirs)
        index = KDTree(far.centre, balanced_tree=False)
        distances, others = nearest(index, near.centre, _NEAREST[index.m])
        reach = _REACH[0] * np.maximum(near.radius[:, None], far.radius[others]) + _REACH[1] * move
        rows, slots = np.nonzero(distances < reach)
        found.append(np.c_[mine[rows], theirs[others[rows, slots]]][:, :: 1 - 2 * side])
    return np.concatenate(found).astype(np.int64)


def _unrivalled(placement: Placement, move: float) -> np.ndarray:
    """The centres that lie on each other, with no third one on either side that could be mistaken."""
    gaps, others = nearest(placement.b.index, placement.bodies[0].centre, 1)
    a, b = placement.clouds
    zooms = (placement.bodies[0].area / a.moments.area) ** (1 / a.tree.ndim)
    room = np.minimum(a.gaps * zooms, b.gaps[others[:, 0]]) - gaps[:, 0]
    rows = np.flatnonzero((gaps[:, 0] < _ON_THE_SPOT * move) & (room > _OUT_OF_REACH * move))
    return np.c_[rows, others[rows, 0]]


def _rank_within(owners: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's rank among those with the same owner."""
    order, ranks = np.lexsort((values, owners)), np.empty(len(owners), int)
    ranks[order] = np.arange(len(owners)) - np.searchsorted(owners[order], owners[order])
    return ranks


def _families(
    mothers: np.ndarray, rank: np.ndarray, rank_for_daughter: np.ndarray, share: np.ndarray, count: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Sets of links that share one object, as (set, link) columns."""
    best = np.full((count, _FAMILY), -1)
    close = np.flatnonzero((rank < _FAMILY) & (rank_for_daughter < _MOTHERS))
    best[mothers[close], rank[close]] = close
    best = best[(best >= 0).sum(1) > 1]
    found = []
    for size in range(2, _FAMILY + 1):
        sets = best[:, list(combinations(range(_FAMILY), size))].reshape(-1, size)
        sets = sets[(sets >= 0).all(1)]
        found.append((np.arange(sets.size) // size, sets.ravel()))
    devoted = np.flatnonzero(rank_for_daughter == 0)
    # A larger brood is tried with and without each daughter that lies across its outline.
    broods = _as_rows(mothers[devoted], devoted, len(mothers), count)
    across = (rank_for_daughter < 2) & (share > _SLIVER) & (share < 1 - _SLIVER)
    sizes = np.diff(broods.indptr)[mothers]
    toggled = np.flatnonzero(across & (sizes >= _FAMILY) & (sizes < _LARGEST_VARIED))
    variants = broods[mothers[toggled]] != _as_rows(np.arange(len(toggled)), toggled, len(mothers))
    return [*found, (mothers[devoted], devoted), variants.nonzero()]


def _as_rows(
    sets: np.ndarray, links: np.ndarray, n_links: int, n_sets: int | None = None
) -> sparse.csr_array:
    """Ones where a set has a link. Without `n_sets`, the sets that have none get no row."""
    if n_sets is None:
        names, sets = np.unique(sets, return_inverse=True)
        n_sets = len(names)
    return sparse.csr_array((np.ones(len(links)), (sets, links)), (n_sets, n_links))

"""The pairs worth scoring: single objects that lie near each other, and mergers made on demand."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ...tree.links import joined_sets
from ...tree.neighbours import nearest
from .placement import Placement

_NEAREST = 6
_FAMILY = 4  # every subset of an object's best few partners is tried; larger mergers come whole
_LARGEST_TANGLE = 8  # objects in a many-to-many group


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


def propose(
    placement: Placement, slack: float, known: np.ndarray, open_to: list[np.ndarray], mergers: bool
) -> Groups:
    """Candidates among the objects that are `open_to` matching.

    `slack` is how far partners typically miss each other, and the `known` links are tried again.
    """
    links = _plausible_links(placement, slack, known)
    links = links[open_to[0][links[:, 0]] & open_to[1][links[:, 1]]]
    (a, b), share = placement.bodies, placement.share(links)
    apart = np.linalg.norm(a.centre[links[:, 0]] - b.centre[links[:, 1]], axis=1)
    remoteness = apart / (a.radius[links[:, 0]] + b.radius[links[:, 1]] + slack) - share
    ranks = [_rank_within(objects, remoteness) for objects in links.T]

    singles = np.flatnonzero(np.maximum(*ranks) < 2 * _NEAREST)
    counts = len(placement.a), len(placement.b)
    parts = [(np.arange(len(singles)), singles)]
    if mergers:
        for side in (0, 1):
            parts += _families(links[:, side], ranks[side], ranks[1 - side], counts[side])
        for least in (0.18, 0.28, 0.45, 0.7):
            parts.append((joined_sets(links[share > least]), np.flatnonzero(share > least)))
    holds = sparse.vstack([_as_rows(*part, len(links)) for part in parts], format="csr")
    fingerprints = holds @ np.random.default_rng(0).integers(2**36, size=len(links)).astype(float)
    groups = Groups(links, holds[np.sort(np.unique(fingerprints, return_index=True)[1])], counts)
    return groups[np.flatnonzero((groups.sizes.min(0) == 1) | (groups.sizes.sum(0) <= _LARGEST_TANGLE))]


def _plausible_links(placement: Placement, slack: float, known: np.ndarray) -> np.ndarray:
    """Objects that overlap, and those near each other unless overlap has settled them."""
    overlapping = np.stack(placement.shared.nonzero(), 1)
    found = [overlapping[placement.share(overlapping) > 0.12]]
    loose = [np.ones(len(bodies.area), bool) for bodies in placement.bodies]
    if slack < 0.3 * np.median(placement.bodies[1].radius):
        settled = found[0][placement.iou(found[0]) > 0.65]
        loose[0][settled[:, 0]] = loose[1][settled[:, 1]] = False
    for side in (0, 1) if all(map(np.any, loose)) else ():
        mine, theirs = (np.flatnonzero(loose[k]) for k in (side, 1 - side))
        near, far = placement.bodies[side].take(mine), placement.bodies[1 - side].take(theirs)
        distances, others = nearest(KDTree(far.centre, balanced_tree=False), near.centre, _NEAREST)
        rows, slots = np.nonzero(
            distances < 2.5 * np.maximum(near.radius[:, None], far.radius[others]) + 4 * slack
        )
        found.append(np.c_[mine[rows], theirs[others[rows, slots]]][:, :: 1 - 2 * side])
    codes = np.unique(np.concatenate([known, *found]).astype(np.int64) @ [len(placement.b), 1])
    return np.stack(np.divmod(codes, len(placement.b)), 1)


def _rank_within(owners: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's rank among those with the same owner."""
    order, ranks = np.lexsort((values, owners)), np.empty(len(owners), int)
    ranks[order] = np.arange(len(owners)) - np.searchsorted(owners[order], owners[order])
    return ranks


def _families(
    mothers: np.ndarray, rank: np.ndarray, rank_for_daughter: np.ndarray, count: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Sets of links that share one object, as (set, link) columns."""
    best = np.full((count, _FAMILY), -1)
    close = np.flatnonzero((rank < _FAMILY) & (rank_for_daughter < 3))
    best[mothers[close], rank[close]] = close
    best = best[(best >= 0).sum(1) > 1]
    found = []
    for size in range(2, _FAMILY + 1):
        sets = best[:, list(combinations(range(_FAMILY), size))].reshape(-1, size)
        sets = sets[(sets >= 0).all(1)]
        found.append((np.arange(sets.size) // size, sets.ravel()))
    devoted = np.flatnonzero(rank_for_daughter == 0)
    return [*found, (mothers[devoted], devoted)]


def _as_rows(sets: np.ndarray, links: np.ndarray, count: int) -> sparse.csr_array:
    names, rows = np.unique(sets, return_inverse=True)
    return sparse.csr_array((np.ones(len(links)), (rows, links)), (len(names), count))

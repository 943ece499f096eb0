"""The nodes and mergers that a map lays on each other."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._kernels import in_threads, kernel
from ...progress import report
from ...tree.regions import Regions
from .overlay import MappedTree, Overlay

MOST_SOURCES = 8  # nodes in a merger
_MOST_PIECES = 4  # of one of the user's objects
LEAST_OVERLAP = 0.5
_PARTNERS = 2  # single nodes kept for each node
_WORTH_A_SOURCE = 0.03  # the overlap that each further source must add
_SNUG = 0.9  # the overlap from which a single node needs no merger
_TOO_LOOSE = 0.6  # where the map is less sure than this share of a node's radius, overlap means nothing
_MOSTLY_INSIDE = 0.6  # the share of a merger's source that lies in its partner
_WELL_FITTED = 0.65  # a node with such an overlap is not tried together with a sibling
_RECUT = 0.7  # the overlap that two siblings need with two others, since such groups abound
_LEAVES_AT_ONCE = 300_000
_SLIVER = 0.15  # members of a group that share less of the smaller one are not linked


class NodePairs(NamedTuple):
    """Rows of sources on each side, padded with -1, and the two regions' intersection over their union."""

    a: np.ndarray
    b: np.ndarray
    overlap: np.ndarray

    @classmethod
    def of_nodes(cls, a: np.ndarray, b: np.ndarray, overlap: np.ndarray) -> "NodePairs":
        return cls(_padded(a[:, None]), _padded(b[:, None]), overlap)

    def where(self, rows: np.ndarray) -> "NodePairs":
        return NodePairs(*(column[rows] for column in self))

    def and_then(self, other: "NodePairs") -> "NodePairs":
        return NodePairs(*map(np.concatenate, zip(self, other)))

    def links(self, overlay: Overlay) -> tuple[np.ndarray, np.ndarray]:
        """The (L, 2) members that correspond, and the candidate that each link belongs to."""
        owners, i, j = np.nonzero((self.a[:, :, None] >= 0) & (self.b[:, None] >= 0))
        links = np.c_[self.a[owners, i], self.b[owners, j]]
        real = (self.a[owners, 1] < 0) | (self.b[owners, 1] < 0)
        first, second = links[~real].T
        smaller = np.minimum(overlay.areas[0][first], overlay.areas[1][second])
        real[~real] = overlay.common(first, second) > _SLIVER * smaller
        return links[real], owners[real]


def overlapping(overlay: Overlay, mergers: bool) -> NodePairs:
    """Each node with its best partners, and with the merger of the other tree that fits it better still."""
    sides, areas = (overlay.a, overlay.b), overlay.areas
    shared = overlay.shared, overlay.shared.T.tocsr()
    usable = [side.is_region & (side.looseness < _TOO_LOOSE) for side in sides]

    def cover(k: int, rows: np.ndarray) -> NodePairs:
        near = Regions.from_padded(sides[k].tree, rows)
        sources, overlap = _covers(near, shared[k], areas[k], sides[1 - k], areas[1 - k], mergers)
        found, slots = np.nonzero(overlap >= LEAST_OVERLAP)
        pair = _padded(rows[found]), sources[found, slots]
        return NodePairs(pair[k], pair[1 - k], overlap[found, slots].clip(0, 1))

    ahead, back = in_threads(cover, (0, 1), [np.flatnonzero(nodes)[:, None] for nodes in usable])
    codes = [c.a[:, 0] * len(areas[1]) + c.b[:, 0] for c in (ahead, back)]
    found = ahead.and_then(back.where((back.a[:, 1] >= 0) | ~np.isin(codes[1], codes[0][ahead.b[:, 1] < 0])))
    if not mergers:
        return found
    lone = usable[0]
    fitted = found.a[found.overlap > _WELL_FITTED]
    lone[fitted[fitted >= 0]] = False
    recut = cover(0, _touching_siblings(overlay.a, np.flatnonzero(lone)))
    recut = recut.where((recut.b[:, 1] >= 0) & (recut.b[:, 2] < 0) & (recut.overlap > _RECUT))
    return found.and_then(recut.where(np.bincount(recut.links(overlay)[1], minlength=len(recut.a)) > 2))


def _padded(rows: np.ndarray) -> np.ndarray:
    return np.pad(rows, ((0, 0), (0, MOST_SOURCES - rows.shape[1])), constant_values=-1)


def _touching_siblings(side: MappedTree, nodes: np.ndarray) -> np.ndarray:
    """(K, 2) pairs of these nodes that touch, and are some but not all of one parent's children."""
    tree = side.tree
    if not tree.n_masks:
        nodes = nodes[np.bincount(tree.parents)[tree.parents[nodes]] > 2]
    members = tree.members[nodes]
    first, second = nodes[np.array(sparse.triu(members @ tree.contacts @ members.T, 1).nonzero(), int)]
    siblings = (tree.parents[first] == tree.parents[second]) & (
        tree.mask_index[first] == tree.mask_index[second]
    )
    return np.c_[first, second][siblings]


def _covers(
    near: Regions,
    shared: sparse.csr_array,
    near_areas: np.ndarray,
    far: MappedTree,
    areas: np.ndarray,
    mergers: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The sources of each region's partners in the far tree, and their overlaps. See `_cover`."""
    tree = far.tree
    order = np.argsort(tree.spans[: tree.n_leaves, 0])
    touching = tree.contacts[order]
    far_arrays = (
        *(np.ascontiguousarray(areas), tree.parents.astype(np.int64), tree.spans),
        np.where(far.is_region, np.maximum(tree.mask_index, 0), -1).astype(np.int64),
        np.searchsorted(tree.spans[order, 0], tree.spans),
        *(touching.indptr.astype(np.int64), tree.spans[touching.indices, 0]),
    )
    work = np.cumsum(near.sources @ (np.diff(near.tree.members.indptr) + 10)) // _LEAVES_AT_ONCE
    parts, most_sources = [], (_MOST_PIECES if near.tree.n_masks else MOST_SOURCES) if mergers else 1
    for rows in np.split(np.arange(len(near)), np.flatnonzero(np.diff(work)) + 1):
        report("Finding partners")
        own = near.sources[rows]
        on = own @ near.tree.members @ shared
        csr = on.indptr.astype(np.int64), on.indices.astype(np.int64), on.data
        parts.append(_cover(*csr, own @ near_areas, *far_arrays, most_sources))
    sources, overlaps = zip(*parts)
    return np.concatenate(sources), np.concatenate(overlaps)


@kernel
def _cover(
    starts: np.ndarray,
    leaves: np.ndarray,
    shared: np.ndarray,
    own_areas: np.ndarray,
    areas: np.ndarray,
    parents: np.ndarray,
    spans: np.ndarray,
    kinds: np.ndarray,
    leaf_rows: np.ndarray,
    border_starts: np.ndarray,
    borders: np.ndarray,
    most_sources: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Row k of the CSR matrix (`starts`, `leaves`, `shared`) is what region k shares with the far leaves.

    Only far nodes of one kind merge, and those of kind -1 are never used. The CSR matrix (`border_starts`,
    `borders`) gives each far leaf's neighbours, by depth-first place; node n has its rows `leaf_rows[n]`.
    """
    count = len(own_areas)
    sources = np.full((count, _PARTNERS + 1, MOST_SOURCES), -1, np.int64)
    overlap = np.zeros((count, _PARTNERS + 1))
    common, visitor = np.zeros(len(parents)), np.full(len(parents), -1, np.int64)
    met, bordered = np.empty(len(parents), np.int64), np.full(len(parents), -1, np.int64)
    trail = np.empty(len(parents), np.int64)
    for k in range(count):
        # Climb from each leaf to a node that is known or too large. A later climb ends on an earlier one,
        # so filling `trail` from its end puts children first, and one pass adds up their shares.
        size, first = own_areas[k], len(trail)
        for entry in range(starts[k], starts[k + 1]):
            node, steps = leaves[entry], 0
            while visitor[node] != k and areas[node] * LEAST_OVERLAP <= size:
                visitor[node], common[node], met[steps] = k, 0, node
                node, steps = parents[node], steps + 1
            common[leaves[entry]] = shared[entry]
            first -= steps
            for step in range(steps):
                trail[first + step] = met[step]
        n_met = 0
        for node in trail[first:]:
            common[parents[node]] += common[node]
            met[n_met] = node
            n_met += kinds[node] >= 0 and common[node] > _WORTH_A_SOURCE * size
        for node in met[:n_met]:
            fit = common[node] / (size + areas[node] - common[node])
            for slot in range(_PARTNERS):
                if fit > overlap[k, slot]:
                    fit, overlap[k, slot] = overlap[k, slot], fit
                    node, sources[k, slot, 0] = sources[k, slot, 0], node

        # Start from the node that adds most to the region, and add its neighbours while the overlap grows.
        merger, inner, union, used = sources[k, _PARTNERS], 0.0, size, 0
        while used < most_sources and overlap[k, 0] < _SNUG:
            best, best_fit = -1, inner / union + _WORTH_A_SOURCE
            for node in met[:n_met]:
                fit = (inner + common[node]) / (union + areas[node] - common[node])
                if fit <= best_fit or common[node] < _MOSTLY_INSIDE * areas[node]:
                    continue
                free, touches = True, used == 0
                for other in merger[:used]:
                    free &= spans[node, 1] <= spans[other, 0] or spans[other, 1] <= spans[node, 0]
                    free &= kinds[node] == kinds[other]
                for place in range(spans[node, 0], spans[node, 1] if free and used else 0):
                    touches |= bordered[place] == k
                if free and touches:
                    best, best_fit = node, fit
            if best < 0:
                break
            merger[used], inner, union = best, inner + common[best], union + areas[best] - common[best]
            used += 1
            for entry in range(border_starts[leaf_rows[best, 0]], border_starts[leaf_rows[best, 1]]):
                bordered[borders[entry]] = k
        if used > 1 and inner / union > overlap[k, 0] + _WORTH_A_SOURCE * (used - 1):
            overlap[k, _PARTNERS] = inner / union
    return sources, overlap

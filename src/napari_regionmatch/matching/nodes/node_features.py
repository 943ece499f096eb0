"""Candidate pairs under a map, with the features that say whether each is one region seen twice."""

import numpy as np
from scipy import sparse

from ...progress import report
from ...tree.moments import Moments
from ...tree.regions import Regions
from ..candidates import Candidates
from ..default_weights import DEFAULT_WEIGHTS
from .displaced_objects import displaced_pairs
from .node_candidates import MOST_SOURCES, NodePairs, overlapping
from .overlay import Overlay

_CAUTION = np.log(2)  # a wrong pair costs twice what a missed one does
_SETTLED = 1.0  # the score from which a region needs no partner further afield


def scored_pairs(overlay: Overlay, *, mergers: bool, hierarchy: bool) -> Candidates:
    found = overlapping(overlay, mergers)
    scored = described(overlay, found, np.empty(0), hierarchy)
    moved, distances = displaced_pairs(overlay, found.where(scored.scores({}) > _SETTLED))
    return described(overlay, found.and_then(moved), distances, hierarchy) if len(distances) else scored


def described(overlay: Overlay, candidates: NodePairs, distances: np.ndarray, hierarchy: bool) -> Candidates:
    """The last candidates, one for each of `distances`, moved on their own."""
    report("Scoring pairs")
    a, b = (
        Regions.from_padded(overlay.a.tree, candidates.a),
        Regions.from_padded(overlay.b.tree, candidates.b),
    )
    overlap, moved = candidates.overlap, np.arange(len(a)) >= len(a) - len(distances)
    looseness = a.sources @ (overlay.a.looseness * a.tree.moments.pixels ** (1 + 1 / a.tree.ndim))
    empty = [
        own.sources @ side.background / own.moments.pixels for own, side in ((a, overlay.a), (b, overlay.b))
    ]
    features = {
        "pair": np.ones(len(a)),
        "overlap": overlap,
        "shape": _shape_change(a.moments, b.moments, overlay.linear),
        "tone": _tone_change(a.moments, b.moments, overlap),
        "neighbours": looseness / a.moments.pixels ** (1 + 1 / a.tree.ndim) * ~moved,
        "descendants": _descendants(a, b, overlap) * hierarchy,
        "extra_sources": a.sizes + b.sizes - 2.0,
        "background": (5 * np.minimum(*empty) - 4).clip(0) * (overlap < 1),
        "moved": moved * 1.0,
        "distance": np.r_[np.zeros(len(a) - len(distances)), distances],
    }
    return Candidates(
        a, b, *candidates.links(overlay), features, DEFAULT_WEIGHTS["nodes"], _CAUTION, approximate=True
    )


def _shape_change(a: Moments, b: Moments, linear: np.ndarray) -> np.ndarray:
    """The distance between the two regions' ellipses, laid on one centre, after Bhattacharyya."""
    first, second = linear @ a.covariance @ linear.T, b.covariance
    logs = [np.linalg.slogdet(matrix)[1] for matrix in ((first + second) / 2, first, second)]
    return np.sqrt((logs[0] - (logs[1] + logs[2]) / 2).clip(0, 4))


def _tone_change(a: Moments, b: Moments, overlap: np.ndarray) -> np.ndarray:
    """How far B's intensities are from what A's predict, in usual errors. The stains may differ."""
    good = overlap >= np.quantile(overlap, 0.7) if len(overlap) else overlap > 0
    if not (a.mean.size and b.mean.size) or good.sum() < 5 * (a.mean.shape[1] + 1):
        return np.zeros(len(a))
    ranks_a, ranks_b = (
        np.stack([np.searchsorted(np.sort(values[good]), values) / good.sum() for values in side.mean.T], 1)
        for side in (a, b)
    )
    terms = np.c_[ranks_a, np.ones(len(a))]
    predicted = terms @ np.linalg.lstsq(terms[good], ranks_b[good], rcond=None)[0]
    errors = np.linalg.norm(predicted - ranks_b, axis=1)
    return np.minimum(errors / (np.quantile(errors[good], 0.75) + 0.03), 6)


def _descendants(a: Regions, b: Regions, overlap: np.ndarray) -> np.ndarray:
    """The share of A's region whose children have a good partner inside B's region."""
    tree = a.tree
    single = np.flatnonzero((a.sizes == 1) & (overlap > 0.6))
    single = single[np.argsort(overlap[single], kind="stable")]
    partner = np.full(len(tree), -1)
    partner[a.nodes[a.starts[single]]] = b.spans[b.starts[single], 0]
    children = np.flatnonzero(partner[:-1] >= 0)
    below = sparse.csr_array(
        (tree.moments.pixels[children], (tree.parents[children], children)), (len(tree),) * 2
    )
    entries = (a.sources @ below).tocoo()
    inside = np.zeros(entries.nnz, bool)
    for slot in range(MOST_SOURCES):
        first, last = b.spans[np.minimum(b.starts[entries.row] + slot, b.starts[entries.row + 1] - 1)].T
        inside |= (first < partner[entries.col]) & (partner[entries.col] < last)
    return np.bincount(entries.row, entries.data * inside, len(a)) / a.moments.pixels

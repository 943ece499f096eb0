"""Candidate pairs under a map, with the features that say whether each is one region seen twice."""

import numpy as np

from ...progress import report
from ...tree.moments import Moments
from ...tree.regions import Regions
from ..candidates import Candidates
from ..default_weights import DEFAULT_WEIGHTS
from .displaced_objects import MOVE_FEATURES, displaced_pairs
from .node_candidates import LEAST_OVERLAP, NodePairs, overlapping
from .overlay import LOOSEST, Overlay

# The odds that a pair needs: least for an object or a large region, and most for a speck of texture.
# Between those, a region is worth the root of its area.
_LEAST_ODDS, _USUAL_ODDS, _MOST_ODDS = 1.5, 7, 50
_USUAL_PIXELS = 1000
_PER_PIECE = 1.07  # settles ties between objects in favour of the one that needs no merger
_SETTLED = 1.0  # the score from which a region needs no partner further afield
_PIXELATION = 0.1  # the overlap that is at risk even under a perfect map
_POROUS = 0.7  # the share of a region that may be holes, as in a lung
_USUAL_OVERLAP = 0.58  # of a node with its best partner: relatives that do no better vouch for nothing
_FEW_RELATIVES = 3  # so many count for half as much as a crowd
_GENERATIONS = 3  # up to the ancestor whose other descendants vouch for a node
_VOUCHING = 5  # brings the relatives' overlaps to the range of the other features
_BEST_FITTING = 0.7  # the quantile of overlap from which pairs show how the two stains relate
_PAIRS_PER_TERM = 5  # that such a fit needs
_LEAST_TONE_ERROR = 0.03  # in ranks
_MOST_TONE, _MOST_SHAPE = 6, 2  # changes past which more says nothing


def scored_pairs(overlay: Overlay, *, mergers: bool, hierarchy: bool) -> Candidates:
    """The regions that overlap, and then the objects that are left and may have moved."""
    found = overlapping(overlay, mergers)
    scored = described(overlay, found, {}, hierarchy)
    moved, moves = displaced_pairs(overlay, found.where(scored.scores({}) > _SETTLED))
    return described(overlay, found.and_then(moved), moves, hierarchy) if len(moved.a) else scored


def described(
    overlay: Overlay, pairs: NodePairs, moves: dict[str, np.ndarray], hierarchy: bool
) -> Candidates:
    """The last pairs, which have the features `moves`, moved on their own."""
    report("Scoring pairs")
    a, b = Regions.from_padded(overlay.a.tree, pairs.a), Regions.from_padded(overlay.b.tree, pairs.b)
    sides, overlap, pixels = ((a, overlay.a), (b, overlay.b)), pairs.overlap, a.moments.pixels
    moves = {
        name: np.r_[np.zeros(len(a) - len(moves.get(name, ()))), moves.get(name, ())]
        for name in MOVE_FEATURES
    }
    # The share of the overlap that the map's error may cost. A merger's outline is less than its sources'.
    at_risk = np.minimum(
        *(own.sources @ (side.error * side.outline) / own.moments.pixels for own, side in sides)
    )
    holes = np.minimum(*(own.sources @ side.holes / own.moments.pixels for own, side in sides))
    is_object = [(own.sizes == 1) & (own.sources @ side.is_object > 0) for own, side in sides]
    descendants, ancestors = (_relatives(a, overlap) + _relatives(b, overlap)) * hierarchy
    power, shape = 1 + 1 / a.tree.ndim, _shape_change(a.moments, b.moments, overlay.linear)
    in_place = {
        "overlap": overlap,
        "margin": np.tanh((overlap - LEAST_OVERLAP) / (at_risk + _PIXELATION)),
        "at_risk": np.minimum(at_risk, LOOSEST),
        "neighbours": a.sources @ (overlay.a.looseness * a.tree.moments.pixels**power) / pixels**power,
        "area": np.log(pixels / _USUAL_PIXELS),
        "descendants": descendants,
        "ancestors": ancestors,
    }
    features = {
        "pair": np.ones(len(a)),
        **{name: values * (1 - moves["moved"]) for name, values in in_place.items()},
        "shape": shape,
        "object_shape": shape * is_object[0] * is_object[1],
        "tone": _tone_change(a.moments, b.moments, overlap),
        "extra_sources": a.sizes + b.sizes - 2.0,
        "background": ((holes - _POROUS) / (1 - _POROUS)).clip(0) * (overlap < 1),
        **moves,
    }
    odds = np.clip(_USUAL_ODDS * np.sqrt(_USUAL_PIXELS / pixels), _LEAST_ODDS, _MOST_ODDS)
    caution = np.log(
        np.where(is_object[0] | is_object[1], _LEAST_ODDS * _PER_PIECE ** features["extra_sources"], odds)
    )
    return Candidates(
        a, b, *pairs.links(overlay), features, DEFAULT_WEIGHTS["nodes"], caution, approximate=True
    )


def _relatives(regions: Regions, overlap: np.ndarray) -> np.ndarray:
    """(2, K) how much better than usual the nodes inside each region, and the rest of its ancestor, pair up.

    Borders that two trees share, at any level, show that the map holds around them.
    """
    tree, single = regions.tree, regions.sizes == 1
    best = np.full(len(tree), LEAST_OVERLAP)
    np.maximum.at(best, regions.nodes[regions.starts[:-1][single]], overlap[single])
    own = np.c_[np.ones(len(tree)), best - _USUAL_OVERLAP]
    running = np.cumsum(np.r_[[[0, 0]], own[tree.spans[:, 0].argsort()]], 0)
    subtrees, ancestors = running[tree.spans[:, 1]] - running[tree.spans[:, 0]], np.arange(len(tree))
    for _ in range(_GENERATIONS):
        ancestors = tree.parents[ancestors]
    sums = np.array([regions.sources @ part for part in (subtrees - own, subtrees[ancestors] - subtrees)])
    return _VOUCHING * sums[..., 1] / (sums[..., 0] + _FEW_RELATIVES)


def _shape_change(a: Moments, b: Moments, linear: np.ndarray) -> np.ndarray:
    """The distance between the two regions' ellipses, laid on one centre, after Bhattacharyya."""
    first, second = linear @ a.covariance @ linear.T, b.covariance
    logs = [np.linalg.slogdet(matrix)[1] for matrix in ((first + second) / 2, first, second)]
    return np.sqrt((logs[0] - (logs[1] + logs[2]) / 2).clip(0, _MOST_SHAPE**2))


def _tone_change(a: Moments, b: Moments, overlap: np.ndarray) -> np.ndarray:
    """How far B's intensities are from what A's predict, in usual errors. The stains may differ."""
    good = overlap >= np.quantile(overlap, _BEST_FITTING) if len(overlap) else overlap > 0
    if not (a.mean.size and b.mean.size) or good.sum() < _PAIRS_PER_TERM * (a.mean.shape[1] + 1):
        return np.zeros(len(a))
    ranks_a, ranks_b = (
        np.stack([np.searchsorted(np.sort(values[good]), values) / good.sum() for values in side.mean.T], 1)
        for side in (a, b)
    )
    terms = np.c_[ranks_a, np.ones(len(a))]
    predicted = terms @ np.linalg.lstsq(terms[good], ranks_b[good], rcond=None)[0]
    errors = np.linalg.norm(predicted - ranks_b, axis=1)
    return np.minimum(errors / (np.quantile(errors[good], 0.75) + _LEAST_TONE_ERROR), _MOST_TONE)

"""Where matching starts from: a pose that was found, the pose as given, or the user's pins."""

from typing import NamedTuple

import numpy as np

from ...problem import Problem
from ...registration.fitting import similarities
from ...registration.objects.cloud import Cloud
from ...registration.objects.object_search import AMBIGUOUS, Search
from ...registration.objects.outline_overlap import LEAD, by_overlap, one_cuts_finer
from ...tree.links import linked_groups
from ...tree.regions import Regions
from .anchors import Piece
from .from_images import by_images


class Start(NamedTuple):
    """What a pass starts from: the anchored pieces, and the links believed so far."""

    pieces: list[Piece]
    links: np.ndarray
    confidence: np.ndarray


def find_start(problem: Problem, levels: list[tuple[Cloud, Cloud]]) -> Start | str:
    """Try each level of masks, the richest first. Returns the reason if nothing can be trusted."""
    levels = sorted(levels, key=lambda level: -min(map(len, level)))
    if twins := _with_itself(problem, levels):
        return twins
    # Where one side cuts objects finer than the other, centres agree only by halves and would mislead.
    a, b = levels[0]
    if not len(problem.pinned) and one_cuts_finer(a, b) and (piece := by_overlap(a, b)):
        return Start([piece], problem.pinned, np.empty(0))
    reasons = []
    for a, b in levels:
        found = searched(problem, a, b)
        if not isinstance(found, str):
            return found
        reasons.append(found)
    if len(problem.pinned) > 1:
        return _from_pins(problem)
    # A grid that moved by one pitch nests nearly as well as one that stayed.
    least = 0.995 if AMBIGUOUS in reasons and not problem.settings.aligned else 0.5
    for a, b in levels:
        if piece := by_overlap(a, b, least, 0.12 if problem.settings.aligned else LEAD):
            return Start([piece], problem.pinned, np.ones(len(problem.pinned)))
    piece = by_images(problem, *levels[0])
    return Start([piece], np.c_[piece.a.nodes, piece.b.nodes], piece.weights) if piece else reasons[0]


def _with_itself(problem: Problem, levels: list[tuple[Cloud, Cloud]]) -> Start | None:
    """Masks that cut the image alike need no search, however oddly their centres lie."""
    a, b = problem.a, problem.b
    if not (
        a.spacing == b.spacing and np.array_equal(a.leaves, b.leaves) and np.array_equal(*problem.pinned.T)
    ):
        return None
    nodes = np.concatenate([np.intersect1d(near.nodes, far.nodes) for near, far in levels])[:, None]
    ones = np.ones(len(nodes))
    piece = Piece(Regions.from_padded(a, nodes), Regions.from_padded(b, nodes), ones, np.eye(a.ndim))
    return Start([piece], nodes.repeat(2, axis=1), ones)


def searched(problem: Problem, a: Cloud, b: Cloud) -> Start | str:
    """The start that the objects' centres, sizes and shapes give. It needs no pixels."""
    if min(len(a), len(b)) < 3:
        return "there are too few objects to find a pose, and they do not agree as they lie"
    pins = np.c_[a.index_of(problem.pinned[:, 0]), b.index_of(problem.pinned[:, 1])]
    pins = pins[(pins >= 0).all(1)]
    if len(a) <= len(b):
        patches, reason = Search(a, b, problem.settings, pins).run()
    else:
        patches, reason = Search(b, a, problem.settings, pins[:, ::-1]).run()
        patches = [
            patch._replace(pairs=patch.pairs[:, ::-1], jacobian=np.linalg.pinv(patch.jacobian))
            for patch in patches
        ]
    if not patches:
        return reason
    pieces = []
    for patch in patches:
        near, far = a.nodes[patch.pairs[:, :1]], b.nodes[patch.pairs[:, 1:]]
        pieces.append(
            Piece(
                Regions.from_padded(a.tree, near),
                Regions.from_padded(b.tree, far),
                patch.belief,
                patch.jacobian,
            )
        )
    links = np.concatenate([np.c_[piece.a.nodes, piece.b.nodes] for piece in pieces])
    return Start(pieces, links, np.concatenate([piece.weights for piece in pieces]))


def _from_pins(problem: Problem) -> Start:
    a, b, _ = linked_groups(problem.a, problem.b, problem.pinned)
    x, y = (regions.moments.centroid - regions.moments.centroid.mean(0) for regions in (a, b))
    told = problem.settings.mirror and len(x) > problem.a.ndim
    jacobian = similarities(x, y, None if told else False) if x.any() and y.any() else np.eye(problem.a.ndim)
    return Start([Piece(a, b, np.ones(len(a)), jacobian)], problem.pinned, np.ones(len(problem.pinned)))

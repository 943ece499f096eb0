"""Masks against masks: a pose from the objects' centres, and then links from tiles of their pixels."""

from dataclasses import replace

import numpy as np

from ...matching.result import UNDECIDED, Matching
from ...problem import Problem
from ...registration.judge import Refusal
from ...registration.plane_spacing import with_plane_spacing
from ...registration.register import Piece, Registration
from ...tree.links import among
from .coarse_pose import in_common_field, leftovers, pieces_of, register_coarsely
from .object_tiles import Tiling, near
from .stitching import joined_warnings, mapping_of, with_undecided

_SURE = 0.5  # the confidence from which a link anchors the map


def match_object_slides(given: Problem, tiling: Tiling) -> Matching:
    """Find the pose of each piece of tissue, and let each tile settle its own links."""
    problem = with_plane_spacing(given)
    start, is_sparse = register_coarsely(problem)
    if isinstance(start, Refusal):
        return Matching.answer(given, reason=start.value)
    found = tiling.settled(_unlinked(problem, start.warning), problem, start, problem.allowed_a)
    pieces = start.pieces
    if is_sparse:  # a few objects place the large pieces only, and not to their very edges
        found, moved = _with_leftovers(found, problem, tiling, _unjudged(found) & problem.allowed_a)
        pieces = _pieces(found, apart=moved or len(pieces) > 1) or pieces
    return _finished(found, given, pieces, tiling)


def resolve_object_slides(earlier: Matching, given: Problem, tiling: Tiling, *, everywhere: bool) -> Matching:
    """Settle again the objects around the user's decisions, and those that are undecided, or all."""
    if earlier.mapping is None or earlier.unmatched is None:
        return match_object_slides(given, tiling)
    problem = with_plane_spacing(given)
    kept = given.allowed_a[earlier.links[:, 0]] & given.allowed_b[earlier.links[:, 1]]
    found = replace(
        _unlinked(problem, earlier.warning),
        links=earlier.links[kept],
        confidence=earlier.confidence[kept],
        unmatched=earlier.unmatched,
    )
    wanted = problem.allowed_a if everywhere else _around_decisions(earlier)
    found, moved = _with_leftovers(found, problem, tiling, wanted)
    pieces = _pieces(found, apart=True) if moved or everywhere else []
    return _finished(replace(found, mapping=earlier.mapping), given, pieces, tiling)


def _unlinked(problem: Problem, warning: str) -> Matching:
    unmatched = np.full(len(problem.a), np.nan), np.full(len(problem.b), np.nan)
    return Matching.answer(problem, unmatched=unmatched, warning=warning)


def _unjudged(found: Matching) -> np.ndarray:
    """(N,) the objects of A that B may show, but that no tile had enough anchors to judge."""
    assert found.unmatched is not None
    unjudged = np.isnan(found.unmatched[0]) & (found.tree_a.mask_index >= 0)
    unjudged[found.links[:, 0]] = False
    unjudged[unjudged] = in_common_field(found.tree_a, found.tree_b, found.links, np.flatnonzero(unjudged))
    return unjudged


def _around_decisions(earlier: Matching) -> np.ndarray:
    """(N,) the objects of A near one that the user decided on, or that a lifted decision left undecided."""
    assert earlier.mapping is not None and earlier.unmatched is not None
    a, b = earlier.tree_a, earlier.tree_b
    decided = np.r_[earlier.pinned, earlier.rejected, earlier.pinned_unmatched]
    decided = np.r_[decided, earlier.links[earlier.confidence == UNDECIDED]]
    of_a, of_b = (
        np.r_[nodes[nodes >= 0], np.flatnonzero(chances == UNDECIDED)]
        for nodes, chances in zip(decided.T, earlier.unmatched)
    )
    landed = earlier.mapping.inverse(b.moments.centroid[of_b] / b.spacing) * a.spacing
    return near(a, np.r_[a.moments.centroid[of_a], landed])


def _with_leftovers(
    found: Matching, problem: Problem, tiling: Tiling, wanted: np.ndarray
) -> tuple[Matching, bool]:
    """Settle the `wanted` objects, search for the patches that lack links, and say if any was found."""
    if (wanted := wanted & problem.allowed_a).any():
        around = near(problem.a, problem.a.moments.centroid[wanted], 2)[found.links[:, 0]]
        found = tiling.settled(
            found, problem, _registration(found, around & (found.confidence >= _SURE)), wanted
        )
    (left_a, left_b), (pool_a, pool_b) = leftovers(problem, found.links[found.confidence >= _SURE])
    if not ((left_a.any() or left_b.any()) and pool_a.any() and pool_b.any()):
        return found, False
    pins = problem.pinned[pool_a[problem.pinned[:, 0]] & pool_b[problem.pinned[:, 1]]]
    rest = replace(problem, allowed_a=pool_a, allowed_b=pool_b, pinned=pins)
    start, is_sparse = register_coarsely(rest)
    if isinstance(start, Refusal) or start.warning:
        return found, False
    # Under the wrong pose, some of their objects were linked by chance.
    anchors = problem.a.moments.centroid[start.links[:, 0]]
    placed = near(problem.a, anchors, 2 if is_sparse else 0.5) & problem.allowed_a
    return tiling.settled(found, problem, start, placed, as_rival=True), True


def _registration(found: Matching, rows: np.ndarray, *, apart: bool = True) -> Registration:
    links, confidence = found.links[rows], found.confidence[rows]
    return Registration(
        pieces_of(found.tree_a, found.tree_b, links, confidence, apart=apart), links, confidence
    )


def _pieces(found: Matching, *, apart: bool) -> list[Piece]:
    """Through the sure one-to-one links."""
    single = np.all([np.bincount(nodes)[nodes] == 1 for nodes in found.links.T], axis=0)
    return _registration(found, single & (found.confidence >= _SURE), apart=apart).pieces


def _finished(found: Matching, given: Problem, pieces: list[Piece], tiling: Tiling) -> Matching:
    """On the trees as they were given, with the map through these pieces if there are any."""
    mapping, a, b = found.mapping, given.a, given.b
    if pieces:
        mapping = mapping_of([piece.warp() for piece in pieces], found.tree_a, found.tree_b, tiling.run)
        mapping = replace(mapping, spacing_a=a.spacing, spacing_b=b.spacing)
    assert mapping is not None and found.unmatched is not None
    pose = found.confidence[~among(found.links, given.pinned)].max(initial=0)
    sides = zip((a, b), found.links.T, found.unmatched, (mapping, mapping.inverse))
    return Matching.answer(
        given,
        links=found.links,
        confidence=found.confidence,
        unmatched=[with_undecided(*side, pose) for side in sides],
        score=float(found.confidence.sum()),
        mapping=mapping,
        warning=joined_warnings(found.warning.split(". ")),
    )

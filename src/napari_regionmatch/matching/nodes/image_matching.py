"""Match two images, or masks and an image: find the map, then score and select the regions under it."""

import numpy as np
from scipy.special import expit

from ...problem import Problem
from ...registration.mapping import Mapping
from ...registration.pixels.displacement_field import rigid_flow
from ...registration.pixels.patch_evidence import Pose
from ...registration.pixels.pixel_search import find_flow
from ...tree.tree import Tree
from ..candidates import Candidates
from ..result import Matching
from ..selection import heaviest_independent_set
from .node_candidates import NodePairs
from .node_features import described, scored_pairs
from .overlay import Overlay, pixel_size

_SHORTEST_SIDE = 8
_CAUTION = np.log(2)  # a wrong pair costs twice what a missed one does


def match_images(problem: Problem) -> Matching:
    """The default method where B has no masks. A may have masks, an image or both."""
    found = image_candidates(problem)
    if isinstance(found, str):
        return Matching.answer(problem, reason=found)
    overlay, scored = found
    scores = scored.scores(problem.weights)
    choose = Candidates.choose if problem.settings.hierarchy else _each_once
    chosen = choose(scored, problem, scores - _CAUTION)
    kept = chosen[scored.owners]
    links = np.r_[scored.links[kept], problem.pinned]
    if not len(links):
        return Matching.answer(problem, reason="the pose fits, but no single pair of regions does")
    confidence = np.r_[expit(scores[scored.owners[kept]]), np.ones(len(problem.pinned))]
    a, b, pairs = problem.a, problem.b, np.flatnonzero(chosen)
    points_a, points_b = (side.moments.centroid[pairs] / side.tree.spacing for side in (scored.a, scored.b))
    mapping = Mapping(
        overlay.a.field, overlay.b.field, points_a, points_b, a.shape, b.shape, a.spacing, b.spacing
    )
    return Matching.answer(
        problem, links=links, confidence=confidence, score=float(scores[chosen].sum()), mapping=mapping
    )


def image_candidates(problem: Problem) -> tuple[Overlay, Candidates] | str:
    """The map and the candidates under it, or the reason for a refusal."""
    a, b, settings = problem.a, problem.b, problem.settings
    if reason := _unmatchable(a) or _unmatchable(b):
        return reason
    if _are_same(a, b) and np.array_equal(*problem.pinned.T):
        in_place = Pose(np.diag(np.r_[pixel_size(b) / pixel_size(a), 1]))
        overlay, nodes = Overlay.of(a, b, rigid_flow(in_place, 1e6)), np.arange(len(a) - 1)
        twins = NodePairs.of_nodes(nodes, nodes, np.ones(len(nodes)))
        return overlay, described(overlay, twins, np.empty(0), settings.hierarchy)
    flow = find_flow(problem)
    if isinstance(flow, str):
        return flow
    overlay = Overlay.of(a, b, flow)
    return overlay, scored_pairs(overlay, mergers=settings.mergers, hierarchy=settings.hierarchy)


def _unmatchable(tree: Tree) -> str:
    if tree.n_masks and (tree.mask_index < 0).all():
        return "the mask has no objects to match"
    if min(tree.shape[-2:]) < _SHORTEST_SIDE:
        return f"an image of {' x '.join(map(str, tree.shape))} pixels is too narrow to match"
    return "one image is a single region, with no detail to match" if len(tree) == 1 else ""


def _are_same(a: Tree, b: Tree) -> bool:
    return not a.n_masks and np.array_equal(a.parents, b.parents) and np.array_equal(a.leaves, b.leaves)


def _each_once(scored: Candidates, problem: Problem, scores: np.ndarray) -> np.ndarray:
    """The best candidates that use no node twice, whatever their ancestry."""
    useful = np.flatnonzero(scored.permitted(problem) & (scores > 0))
    a, b = scored.a.sources[useful], scored.b.sources[useful]
    rivals = a @ a.T + b @ b.T
    rivals.setdiag(0)
    rivals.eliminate_zeros()
    chosen = np.zeros(len(scored), bool)
    chosen[useful] = heaviest_independent_set(rivals.astype(bool), scores[useful])
    return chosen

"""Match two sets of masks: find the pose, then score, select and refit in turn."""

import json
from dataclasses import dataclass, replace
from importlib.resources import files

import numpy as np
from scipy import sparse

from ...problem import Problem
from ...progress import report
from ...registration.fitting import Warp, as_field
from ...registration.mapping import Mapping
from ...registration.objects.cloud import Cloud
from ...registration.overlap import shared_pixels
from ...tree.links import among
from ...tree.regions import Regions
from ..candidates import Candidates, Decision
from ..result import Matching
from .anchors import even_pitch, reanchored
from .object_candidates import propose
from .object_features import Evidence
from .parent_child_features import filled_in, implied_links, kin_features
from .placement import Placement
from .start import Start, find_start

WEIGHTS: dict[str, float] = json.loads(files(__package__).joinpath("weights.json").read_text())

_PASSES = 6


@dataclass(frozen=True, eq=False)
class Pass:
    """One round of scoring and selection, and the maps that it was made under."""

    warps: list[Warp]
    scored: Candidates
    decision: Decision


def match_objects(problem: Problem) -> Matching:
    last = last_pass(problem)
    if isinstance(last, str):
        return Matching.answer(problem, reason=last)
    a, b, warps = problem.a, problem.b, last.warps
    pitch_a, pitch_b = (even_pitch(tree) for tree in (a, b))
    mapping = Mapping(
        as_field(warps, a, b, pitch_a),
        as_field([warp.inverse for warp in warps], b, a, pitch_b),
        np.concatenate([warp.sources for warp in warps]) / a.spacing,
        np.concatenate([warp.targets for warp in warps]) / b.spacing,
        *(a.shape, b.shape, a.spacing, b.spacing),
    )
    return Matching.answer(
        problem,
        links=last.decision.links,
        confidence=last.decision.confidence,
        score=last.decision.score,
        mapping=mapping,
    )


def last_pass(problem: Problem, start: Start | str = "") -> Pass | str:
    """The candidates and the choice among them once both have settled, or the reason for a refusal."""
    a, b = problem.a, problem.b
    if a.n_masks != b.n_masks:
        raise ValueError(
            "Both sides need the same number of nested masks, "
            f"but one has {min(a.n_masks, b.n_masks)} and the other {max(a.n_masks, b.n_masks)}."
        )
    levels = [
        (
            Cloud(a, np.flatnonzero((a.mask_index == k) & problem.allowed_a)),
            Cloud(b, np.flatnonzero((b.mask_index == k) & problem.allowed_b)),
        )
        for k in range(a.n_masks)
    ]
    levels = [level for level in levels if all(map(len, level))]
    if not levels:
        return "one side has no objects to match"
    start = start or find_start(problem, levels)
    if isinstance(start, str):
        return start

    for number in range(_PASSES):
        report("Matching objects", number / _PASSES)
        current = _run_pass(problem, levels, start)
        if not len(current.decision.chosen):
            break
        scored, decision = current.scored, current.decision
        pieces = reanchored(
            problem, [near for near, _ in levels], start.pieces, current.warps, scored, decision.chosen
        )
        following = Start(pieces, decision.links, decision.confidence)
        changed = len(start.links) + len(decision.links) - 2 * among(decision.links, start.links).sum()
        if number and changed <= 0.005 * len(decision.links):
            break
        start = following
    return current if len(current.decision.links) else "the pose fits, but no single pair of objects does"


def _run_pass(problem: Problem, levels: list[tuple[Cloud, Cloud]], start: Start) -> Pass:
    a, b = problem.a, problem.b
    warps, anchor_of = (
        [piece.warp() for piece in start.pieces],
        [piece.anchor_of_nodes() for piece in start.pieces],
    )
    small = min(np.quantile(cloud.moments.pixels, 0.1) for cloud, _ in levels)
    stride = int(np.clip(np.sqrt(small / 40), 1, 4))
    pixels = [shared_pixels(a, b, as_field([warp], a, b, 1.5 * even_pitch(a)), stride) for warp in warps]
    beliefs = sparse.csr_array((start.confidence, tuple(start.links.T)), (len(a), len(b)))
    nested = len(levels) > 1 and problem.settings.hierarchy
    implied = implied_links(a, b, beliefs) if nested else sparse.csr_array(beliefs.shape)
    anchored_a = np.concatenate([implied.nonzero()[0], *(piece.a.nodes for piece in start.pieces)])
    anchored_b = np.concatenate([implied.nonzero()[1], *(piece.b.nodes for piece in start.pieces)])

    parts = []
    for near, far in levels:
        report("Scoring pairs")
        evidence = Evidence(
            Placement.of(near, far, warps, anchor_of, pixels),
            filled_in(beliefs, implied)[near.nodes][:, far.nodes],
            (np.isin(near.nodes, anchored_a), np.isin(far.nodes, anchored_b)),
        )
        parts.append(_scored(evidence, problem.settings.mergers))
    scored = _joined(parts)
    if nested:
        scored.features.update(kin_features(scored, beliefs))
    return Pass(warps, scored, _decide(problem, scored))


def _scored(evidence: Evidence, mergers: bool) -> Candidates:
    """The candidates of one level, among the objects that have an anchor nearby."""
    placement, near, far = evidence.placement, evidence.placement.a, evidence.placement.b
    open_to = [(support > 0) | own for support, own in zip(evidence.support, evidence.anchored)]
    report("Finding candidates")
    groups = propose(placement, evidence.slack, evidence.known.links, open_to, mergers)
    report("Scoring pairs")
    a, b = (
        Regions(cloud.tree, side.indptr.astype(np.int64), cloud.nodes[side.indices])
        for cloud, side in zip((near, far), groups.members)
    )
    holds = groups.holds.tocoo()
    links = np.c_[near.nodes[groups.links[holds.col, 0]], far.nodes[groups.links[holds.col, 1]]]
    return Candidates(a, b, links, holds.row, evidence.features(groups), WEIGHTS)


def _decide(problem: Problem, scored: Candidates) -> Decision:
    scores = scored.scores(problem.weights)
    if problem.settings.hierarchy:
        return scored.decide(problem, scores)
    # Each level is decided on its own, so that none constrains another.
    level = problem.a.mask_index[scored.a.nodes[scored.a.starts[:-1]]]
    parts = [
        scored.decide(
            replace(problem, pinned=problem.pinned[problem.a.mask_index[problem.pinned[:, 0]] == k]),
            np.where(level == k, scores, -np.inf),
        )
        for k in range(problem.a.n_masks)
    ]
    chosen, links, confidence, totals = zip(*parts)
    return Decision(np.concatenate(chosen), np.concatenate(links), np.concatenate(confidence), sum(totals))


def _joined(parts: list[Candidates]) -> Candidates:
    first, *rest = parts
    if not rest:
        return first
    offsets = np.cumsum([0, *map(len, parts)])
    return Candidates(
        sum((part.a for part in rest), first.a),
        sum((part.b for part in rest), first.b),
        np.concatenate([part.links for part in parts]),
        np.concatenate([part.owners + offset for part, offset in zip(parts, offsets)]),
        {name: np.concatenate([part.features[name] for part in parts]) for name in first.features},
        first.weights,
    )

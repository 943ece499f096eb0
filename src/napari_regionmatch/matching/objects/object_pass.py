"""The pass for two sets of objects: masks, or points."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.resources import files

import numpy as np
from scipy import sparse

from ...problem import Problem
from ...progress import report
from ...registration.mapping import Mapping
from ...registration.moving_least_squares import Warp, as_field, as_mapping
from ...registration.objects.cloud import Cloud
from ...registration.overlap import shared_pixels, stride_for
from ...registration.register import Registration, object_levels
from ...tree.regions import Regions
from ..candidates import Candidates
from ..confidence import Decision
from .anchors import even_pitch, reanchored
from .local_trust import local_trust
from .object_candidates import propose
from .object_features import Evidence
from .parent_child_features import filled_in, implied_links, kin_features
from .placement import Placement

WEIGHTS: dict[str, float] = json.loads(files(__package__).joinpath("weights.json").read_text())


@dataclass(frozen=True, eq=False)
class ObjectPass:
    """The objects of each level of masks, under the maps that the last pass's links give."""

    problem: Problem
    levels: list[tuple[Cloud, Cloud]]
    start: Registration

    @classmethod
    def first(cls, problem: Problem, registration: Registration) -> "ObjectPass":
        return cls(problem, object_levels(problem), registration)

    @cached_property
    def warps(self) -> list[Warp]:
        return [piece.warp() for piece in self.start.pieces]

    @cached_property
    def candidates(self) -> Candidates:
        candidates = _joined(
            [_scored(evidence, self.problem.settings.mergers) for evidence in self._evidence]
        )
        if self._nested:
            candidates.features.update(kin_features(candidates, self._beliefs))
        return candidates

    def following(self, decision: Decision) -> "ObjectPass":
        clouds = [near for near, _ in self.levels]
        pieces = reanchored(
            self.problem, clouds, self.start.pieces, self.warps, self.candidates, decision.chosen
        )
        return replace(self, start=Registration(pieces, decision.links, decision.confidence))

    def mapping(self, decision: Decision) -> Mapping:
        a, b = self.problem.a, self.problem.b
        return as_mapping(self.warps, a, b, (even_pitch(a), even_pitch(b)))

    def trust(self, decision: Decision) -> tuple[np.ndarray, np.ndarray]:
        trust = np.ones(len(self.problem.a)), np.ones(len(self.problem.b))
        chances = np.array([piece.probability for piece in self.start.pieces])
        for evidence in self._evidence:
            placement = evidence.placement
            for own, cloud, pieces, local in zip(
                trust, (placement.a, placement.b), placement.pieces, local_trust(evidence, decision)
            ):
                own[cloud.nodes] = chances[pieces] * local
        return trust

    @property
    def _nested(self) -> bool:
        return len(self.levels) > 1 and self.problem.settings.hierarchy

    @cached_property
    def _beliefs(self) -> sparse.csr_array:
        shape = len(self.problem.a), len(self.problem.b)
        return sparse.csr_array((self.start.confidence, tuple(self.start.links.T)), shape)

    @cached_property
    def _evidence(self) -> list[Evidence]:
        a, b, pieces, beliefs = self.problem.a, self.problem.b, self.start.pieces, self._beliefs
        pixels = [sparse.csr_array((a.n_leaves, b.n_leaves))] * len(pieces)
        if a.has_pixels and b.has_pixels:
            small = min(np.quantile(cloud.moments.pixels, 0.1) for cloud, _ in self.levels)
            pixels = [
                shared_pixels(a, b, as_field([warp], a, b, 1.5 * even_pitch(a)), stride_for(small))
                for warp in self.warps
            ]
        implied = implied_links(a, b, beliefs) if self._nested else sparse.csr_array(beliefs.shape)
        anchored_a = np.concatenate([implied.nonzero()[0], *(piece.a.nodes for piece in pieces)])
        anchored_b = np.concatenate([implied.nonzero()[1], *(piece.b.nodes for piece in pieces)])
        anchor_of = [piece.anchor_of_nodes() for piece in pieces]
        return [
            Evidence(
                Placement.of(near, far, self.warps, anchor_of, pixels),
                filled_in(beliefs, implied)[near.nodes][:, far.nodes],
                (np.isin(near.nodes, anchored_a), np.isin(far.nodes, anchored_b)),
            )
            for near, far in self.levels
        ]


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

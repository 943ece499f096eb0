"""The pass for an image without masks, whose tree's nodes are all candidates under one dense map."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...problem import Problem
from ...registration.mapping import Mapping
from ...registration.pixels.dense_flow import DenseFlow
from ...registration.pixels.pixel_search import are_same
from ..candidates import Candidates
from ..confidence import Decision
from .node_candidates import NodePairs
from .node_features import described, scored_pairs
from .overlay import Overlay


@dataclass(frozen=True, eq=False)
class NodePass:
    """B has no masks. A may have masks, an image or both."""

    problem: Problem
    flow: DenseFlow

    @cached_property
    def overlay(self) -> Overlay:
        return Overlay.of(self.problem.a, self.problem.b, self.flow)

    @cached_property
    def candidates(self) -> Candidates:
        settings = self.problem.settings
        if not are_same(self.problem):
            return scored_pairs(self.overlay, mergers=settings.mergers, hierarchy=settings.hierarchy)
        nodes = np.flatnonzero(self.overlay.a.is_region)
        twins = NodePairs.of_nodes(nodes, nodes, np.ones(len(nodes)))
        return described(self.overlay, twins, {}, settings.hierarchy)

    def following(self, decision: Decision) -> None:
        """The pixels have fixed the map more finely than the centres of regions could."""

    def mapping(self, decision: Decision) -> Mapping:
        a, b, sides = self.problem.a, self.problem.b, (self.candidates.a, self.candidates.b)
        points_a, points_b = (side.moments.centroid[decision.chosen] / side.tree.spacing for side in sides)
        forward, backward = self.overlay.a.field, self.overlay.b.field
        return Mapping(forward, backward, points_a, points_b, a.shape, b.shape, a.spacing, b.spacing)

    def trust(self, decision: Decision) -> tuple[np.ndarray, np.ndarray]:
        return np.full(len(self.problem.a), self.flow.probability), np.full(
            len(self.problem.b), self.flow.probability
        )

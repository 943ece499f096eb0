"""The pass for two sets of objects, masks or points: one step of expectation-maximisation."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ...problem import Prior, Problem
from ...progress import report
from ...registration.mapping import Mapping
from ...registration.moving_least_squares import Warp, as_field, as_mapping, owners
from ...registration.objects.cloud import Cloud
from ...registration.overlap import shared_pixels, stride_for
from ...registration.register import Piece, Registration, object_levels, steered
from ...tree.regions import Regions
from ...tree.tree import Tree
from ..candidates import Candidates, joined
from ..confidence import Decision
from ..default_weights import DEFAULT_WEIGHTS
from .comparison import GroupComparison
from .measured_likeness import SharedColumns
from .object_candidates import Believed, propose
from .object_features import ObjectFeatures
from .parent_child_features import filled_in, implied_links, kin_features
from .placement import Placement

_ANCHOR = 0.05  # the weight below which an object does not steer the map
_MOST_EXTENSIONS = 6  # passes of a searched map: what it has not reached by then, it would only be bent to
_FEW = 8  # anchors, which a map could be bent to whether they are right or not
_FEWEST_KNOTS = 200  # of a map's grid


@dataclass(frozen=True, eq=False)
class ObjectPass:
    """The objects of each level of masks, under the maps and with the beliefs that the last pass gave."""

    problem: Problem
    levels: list[tuple[Cloud, Cloud]]
    pieces: list[Piece]
    believed: list[Believed]
    pinned: list[Believed]
    columns: list[SharedColumns | None]
    number: int = 1

    @classmethod
    def first(cls, problem: Problem, registration: Registration) -> "ObjectPass":
        levels = object_levels(problem)
        shape = len(problem.a), len(problem.b)
        pieces, moved = steered(problem, registration.pieces, levels[-1][0])
        kept = ~np.isin(registration.links[:, 0], moved)
        beliefs = sparse.csr_array((registration.confidence[kept], tuple(registration.links[kept].T)), shape)
        pins = sparse.csr_array((np.ones(len(problem.pinned)), tuple(problem.pinned.T)), shape)
        if len(levels) > 1 and problem.settings.hierarchy:
            beliefs = filled_in(beliefs, implied_links(problem.a, problem.b, beliefs))
        believed, pinned = (
            [Believed.of_links(x[a.nodes][:, b.nodes]) for a, b in levels] for x in (beliefs, pins)
        )
        return cls(problem, levels, pieces, believed, pinned, [SharedColumns.of(*level) for level in levels])

    @cached_property
    def warps(self) -> list[Warp]:
        return [piece.warp() for piece in self.pieces]

    @cached_property
    def candidates(self) -> Candidates:
        candidates = joined([_as_candidates(features) for features in self._features])
        if len(self.levels) > 1 and self.problem.settings.hierarchy:
            chances = np.concatenate([features.pairs.chances for features in self._features])
            shape = len(self.problem.a), len(self.problem.b)
            beliefs = sparse.csr_array((chances[candidates.owners], tuple(candidates.links.T)), shape)
            candidates.features.update(kin_features(candidates, beliefs))
        return candidates

    def following(self, decision: Decision) -> "ObjectPass | None":
        if self.number == _MOST_EXTENSIONS and not self.pieces[0].given:
            return None
        believed, anchors = [], []
        for features, chances, pinned in zip(self._features, self._by_level(decision.chances), self.pinned):
            pairs = features.pairs
            chances = np.maximum(chances, pinned.carried_to(pairs.groups))
            believed.append(Believed(pairs.groups, chances).credible())
            anchors.append(_anchors(features, chances))
        nodes, targets, weights = map(np.concatenate, zip(*anchors))
        sources = self.problem.a.moments.centroid[nodes]
        homes, pieces = owners(self.warps, sources), []
        for k, piece in enumerate(self.pieces):
            own = homes == k
            refitted = piece._replace(
                sources=sources[own], targets=targets[own], weights=weights[own], nodes=nodes[own]
            )
            enough = 2 * own.sum() > max(len(piece.sources), piece.given * 2 * _FEW)
            pieces.append(refitted if enough and not piece.fixed else piece)
        pieces = steered(self.problem, pieces, self.levels[-1][0])[0]
        return replace(self, pieces=pieces, believed=believed, number=self.number + 1)

    def mapping(self, decision: Decision) -> Mapping:
        a, b, sides = self.problem.a, self.problem.b, (self.candidates.a, self.candidates.b)
        sure = decision.chosen[decision.chances[decision.chosen] > 0.5]
        points_a, points_b = (side[sure].moments.centroid / side.tree.spacing for side in sides)
        return as_mapping(self.warps, a, b, (_even_pitch(a), _even_pitch(b)), points_a, points_b)

    def trust(self, decision: Decision) -> tuple[np.ndarray, np.ndarray]:
        trust = np.ones(len(self.problem.a)), np.ones(len(self.problem.b))
        chances = np.array([piece.probability for piece in self.pieces])
        for features, own in zip(self._features, self._by_level(decision.chances)):
            placement = features.pairs.placement
            clouds = placement.clouds
            unlinked = [~np.isin(cloud.nodes, nodes) for cloud, nodes in zip(clouds, decision.links.T)]
            for side, local in enumerate(features.support.trust(own, unlinked)):
                trust[side][clouds[side].nodes] = chances[placement.pieces[side]] * local
        return trust

    @cached_property
    def _features(self) -> list[ObjectFeatures]:
        a, b, settings = self.problem.a, self.problem.b, self.problem.settings
        pixels = [sparse.csr_array((a.n_leaves, b.n_leaves))] * len(self.pieces)
        if all(cloud.has_outlines for cloud in self.levels[0]):
            small = min(np.quantile(cloud.moments.pixels, 0.1) for cloud, _ in self.levels)
            fields = (as_field([warp], a, b, 1.5 * _even_pitch(a)) for warp in self.warps)
            pixels = [shared_pixels(a, b, field, stride_for(small)) for field in fields]
        anchors, features = [piece.anchor_of_nodes(len(a)) for piece in self.pieces], []
        for (near, far), believed, pinned, columns in zip(
            self.levels, self.believed, self.pinned, self.columns
        ):
            report("Finding candidates")
            placement = Placement.of(near, far, self.warps, anchors, pixels)
            believed = believed if len(believed.chances) else Believed.by_nearness(placement)
            groups = propose(placement, believed, pinned.groups, self.problem.may_merge)
            prior = self.problem.priors.get(a.mask_index[near.nodes[0]], Prior())
            pairs = GroupComparison(placement, groups, believed.carried_to(groups), prior)
            features.append(
                ObjectFeatures(
                    pairs,
                    int(not self.problem.backward) if settings.tracking else None,
                    not self.pieces[0].given,
                    columns,
                )
            )
        return features

    def _by_level(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.cumsum([len(features.pairs.groups) for features in self._features])[:-1])


def _anchors(features: ObjectFeatures, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes of A that steer the map, where they are expected to land, and their weights."""
    pairs, members = features.pairs, features.pairs.groups.members[0]
    # A border moves the centre of what it cuts.
    weights = (
        chances * features.support.at_candidates * features.variation.steadiness / (1 + 3 * pairs.at_edge)
    )
    weights /= pairs.groups.sizes[0]
    totals = weights @ members
    kept = totals > _ANCHOR * totals.max()
    offsets = (members.T @ (weights[:, None] * pairs.offsets))[kept] / totals[kept, None]
    return pairs.placement.a.nodes[kept], pairs.placement.bodies[0].centre[kept] + offsets, totals[kept]


def _even_pitch(tree: Tree) -> float:
    """The spacing that the objects would have if they were spread evenly."""
    area = np.prod(np.ptp(tree.bounds, axis=0) * tree.spacing)
    return float((area / max(tree.n_leaves, _FEWEST_KNOTS)) ** (1 / tree.ndim))


def _as_candidates(features: ObjectFeatures) -> Candidates:
    groups, near, far = features.pairs.groups, features.pairs.placement.a, features.pairs.placement.b
    a, b = (
        Regions(cloud.tree, side.indptr.astype(np.int64), cloud.nodes[side.indices])
        for cloud, side in zip((near, far), groups.members)
    )
    holds = groups.holds.tocoo()
    links = np.c_[near.nodes[groups.links[holds.col, 0]], far.nodes[groups.links[holds.col, 1]]]
    return Candidates(a, b, links, holds.row, features.by_name(), DEFAULT_WEIGHTS["objects"])

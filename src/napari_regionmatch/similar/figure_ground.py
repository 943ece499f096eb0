"""Our scores for similar objects: colour, figure against ground, and the relative layout of parts.

A pair scores only what it has above chance, so nothing is matched merely for being large.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..matching.selection import select
from ..problem import Problem
from ..progress import report
from ..settings import Settings
from .appearance_features import likeness, unrivalled
from .attributed_dag import AttributedDag
from .copies import likely_poses, most_correlated, recurrence, refined
from .object_pairing import paired_objects
from .recursion import Closure, Recursion
from .region_pairs import RegionPair, connected_blocks
from .shape_alignment import Pose, best_pose

# What unrelated regions score, as copies, as the user's objects, and as parts of two objects.
_CHANCE_COPY, _CHANCE_OBJECT, _CHANCE_PART = 0.55, 0.2, 0.25
_MERGER_COST = 0.08  # for each extra source, since among many mergers one will fit by luck
_COPY_LEAVES, _COPY_SHARE = 5, 0.17  # the leaves that must recur under one pose, by number and by share
_MAX_COPIES = 8
_PER_OBJECT = 6


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two views, and `permitted[r, s]`: whether the user's pins and rejections let two regions pair."""

    problem: Problem
    a: AttributedDag
    b: AttributedDag
    permitted: np.ndarray

    @property
    def settings(self) -> Settings:
        return self.problem.settings

    @cached_property
    def alike(self) -> np.ndarray:
        return likeness(self.a.features, self.b.features, self.settings.xi)

    def pairs(self) -> list[RegionPair]:
        """The very same objects if there are any; otherwise the most similar ones."""
        if copies := self._copies():
            return copies
        return self._similar_masks() if self.a.has_masks or self.b.has_masks else self._similar_figures()

    def _copies(self) -> list[RegionPair]:
        """Regions that coincide under a pose that many parts agree on, for one pose after another."""
        a, b, pairs = self.a, self.b, []
        open_a, open_b = np.ones(len(a.dag), bool), np.ones(len(b.dag), bool)
        for _ in range(_MAX_COPIES):
            report("Looking for the same object")
            pose, evidence = self._copy_pose(open_a, open_b)
            if evidence < 1:
                break
            overlap = self._overlap(pose) * (open_a[:, None] & open_b)
            recurs = self._recurs(pose)
            telling = (self.alike > 0.35) & (recurs[:, None] & ~b.is_ground | (overlap > 0.97))
            scores = (overlap - _CHANCE_COPY) * telling
            first, second = self._select(scores)
            if not len(first):
                break
            sure = 0.5 if self._repeats(pose, second) else min(0.3 + 0.3 * evidence, 1)
            confidence = sure * np.minimum(0.35 + 0.75 * overlap, 0.99)
            pairs += self._pairs(first, second, scores, confidence, pose)
            open_a &= ~a.dag.overlaps[first].any(0)
            open_b &= ~b.dag.overlaps[second].any(0)
            if self.settings.mergers and not (a.has_masks or b.has_masks):
                rest_a, rest_b = open_a & a.is_leaf & recurs, open_b & b.is_leaf & ~b.is_ground
                for rows, columns, pair in self._recut(pose, rest_a, rest_b):
                    pairs.append(replace(pair, confidence=sure * pair.confidence))
                    open_a &= ~a.dag.overlaps[rows].any(0)
                    open_b &= ~b.dag.overlaps[columns].any(0)
        return pairs

    def _copy_pose(self, open_a: np.ndarray, open_b: np.ndarray) -> tuple[Pose, float]:
        """The pose under which most open leaves recur, as regions or as pixels.

        With it comes the evidence: how many recur, over how many are enough.
        """
        a, b = self.a, self.b
        nodes_a, nodes_b = open_a & a.is_node, open_b & b.is_node
        in_place = Pose(np.eye(a.ndim), np.zeros(a.ndim))
        if (
            self.problem.a.shape == self.problem.b.shape
            and (self._twins(in_place, nodes_a, nodes_b)[a.is_leaf] > 0.97).all()
        ):
            return in_place, np.inf
        moments = a.dag.regions.moments[nodes_a], b.dag.regions.moments[nodes_b]
        poses = [*likely_poses(*moments, self.alike[np.ix_(nodes_a, nodes_b)], self.settings), in_place]
        superpixels = ~a.dag.covers[~open_a & a.is_leaf].any(0)
        pixels = a.dag.pruned, b.dag.pruned, superpixels
        pose = refined(most_correlated(poses, *pixels), *pixels)
        recurs = recurrence(pose, a.dag.pruned, b.dag.pruned)
        support = max((self._twins(pose, nodes_a, nodes_b) > 0.7).sum(), (recurs[superpixels] > 0.8).sum())
        enough = max(_COPY_LEAVES, _COPY_SHARE * min(a.is_leaf.sum(), b.is_leaf.sum()))
        return pose, support / enough

    def _recurs(self, pose: Pose) -> np.ndarray:
        """(regions of A,) whether a region's own pixels are seen again, and not just its shape."""
        a, b = self.a, self.b
        if a.has_masks or b.has_masks:
            return np.ones(len(a.dag), bool)
        foreign = recurrence(pose, a.dag.pruned, b.dag.pruned) < 0.6
        return (a.covers @ (a.graph.area * foreign) <= a.covers @ a.graph.area / 4) & ~a.is_ground

    def _recut(
        self, pose: Pose, rest_a: np.ndarray, rest_b: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, RegionPair]]:
        """Groups of leaves that cover one area, which the two trees cut differently."""
        a, b = self.a.dag, self.b.dag
        rows, columns = np.flatnonzero(rest_a), np.flatnonzero(rest_b)
        both = self.a.covers[rows] @ pose.shared_areas(a.pruned, b.pruned) @ self.b.covers[columns].T
        area_a, area_b = a.regions.moments.area[rows] * pose.magnification, b.regions.moments.area[columns]
        for in_a, in_b in connected_blocks(both > 0.35 * np.minimum(area_a[:, None], area_b)):
            shared = both[np.ix_(in_a, in_b)].sum()
            overlap = shared / (area_a[in_a].sum() + area_b[in_b].sum() - shared)
            group = rows[in_a], columns[in_b]
            if overlap > 0.65 and self.permitted[np.ix_(*group)].all():
                yield (
                    *group,
                    RegionPair(
                        a.regions[group[0]].nodes,
                        b.regions[group[1]].nodes,
                        overlap - _CHANCE_COPY,
                        min(overlap, 0.9),
                        pose,
                    ),
                )

    def _twins(self, pose: Pose, nodes_a: np.ndarray, nodes_b: np.ndarray) -> np.ndarray:
        """For each leaf among `nodes_a`, its best overlap with a look-alike among `nodes_b`; else 0."""
        return (self._overlap(pose) * (self.alike > 0.6) * nodes_b).max(1) * (nodes_a & self.a.is_leaf)

    def _repeats(self, pose: Pose, matched_b: np.ndarray) -> bool:
        """Whether a step to the next region fits about as well, as in a grid of wells."""
        centres = self.b.dag.regions.moments.centroid[matched_b[self.b.is_leaf[matched_b]]]
        if len(centres) < _COPY_LEAVES:
            return False
        steps = centres - centres[np.linalg.norm(centres - centres.mean(0), axis=1).argmin()]
        shifted = Pose(pose.linear, pose.shift + steps[np.argsort(np.linalg.norm(steps, axis=1))[1]])
        return bool((self._twins(shifted, self.a.is_node, self.b.is_node) > 0.7).sum() > len(centres) / 2)

    def _similar_masks(self) -> list[RegionPair]:
        """Each object with a look-alike, preferably in the same place within the whole."""
        a, b = self.a, self.b
        regions_a, regions_b = a.dag.regions, b.dag.regions
        pose = best_pose(a.whole(), b.whole(), self.settings)[0]
        log_scale = np.log(pose.magnification) / a.ndim
        if a.has_masks and b.has_masks:
            log_scale = np.median(b.features.size[b.is_node]) - np.median(a.features.size[a.is_node])
        alike = likeness(
            a.features, b.features, self.settings.xi, 0 if self.settings.known_scale else log_scale
        )
        apart = cdist(pose(regions_a.moments.centroid), regions_b.moments.centroid) / np.exp(b.features.size)
        single = a.is_node[:, None] & b.is_node
        quality = alike * (0.5 + 0.5 / (1 + apart**2)) * (single | (self._overlap(pose) > 0.6))
        if regions_a.tree.n_masks == regions_b.tree.n_masks:
            level_a, level_b = (r.tree.mask_index[r.nodes[r.starts[:-1]]] for r in (regions_a, regions_b))
            quality *= level_a[:, None] == level_b
        scores = (quality - _CHANCE_OBJECT).clip(0) * self.permitted
        # The candidates are the best one-to-one assignment, and each region's few best partners.
        tried = np.zeros(scores.shape, bool)
        tried[linear_sum_assignment(scores * single, maximize=True)] = True
        for matrix, marks in ((scores, tried), (scores.T, tried.T)):
            count = min(_PER_OBJECT, matrix.shape[1])
            np.put_along_axis(marks, np.argpartition(-matrix, count - 1, axis=1)[:, :count], True, 1)
        first, second = self._select(scores * tried)
        return self._pairs(first, second, scores, 0.9 * quality * unrivalled(quality), pose)

    def _similar_figures(self) -> list[RegionPair]:
        """Objects with their look-alikes, piece by piece, and within those the parts that lie alike."""
        a, b, pairs = self.a, self.b, []
        for object_a, object_b, sure in paired_objects(a.graph, b.graph, self.problem):
            report("Matching parts")
            pose, agreement = best_pose(object_a, object_b, self.settings)
            whole = RegionPair(object_a.nodes, object_b.nodes, agreement, 0.9 * agreement * sure, pose)
            # Without mergers the pieces cannot be kept, so their own nodes compete as parts.
            pieces = whole.pieces(self.problem) if self.settings.mergers else [whole]
            pairs += pieces * self.settings.mergers
            within = np.zeros(self.permitted.shape, bool)
            for piece in pieces:
                below = self.settings.mergers
                within[np.ix_(a.inside(piece.nodes_a, below), b.inside(piece.nodes_b, below))] = True
            if within.any():
                quality = self._overlap(pose) * (0.5 + 0.5 * self.alike)
                scores = (quality - _CHANCE_PART) * within
                first, second = self._select(scores)
                pairs += self._pairs(first, second, scores, 0.9 * quality * sure, pose)
        return pairs

    def _overlap(self, pose: Pose) -> np.ndarray:
        """Every two regions' intersection over union."""
        shared = sparse.csr_array(pose.shared_areas(self.a.dag.pruned, self.b.dag.pruned))
        both = (self.a.covers @ shared @ self.b.covers.T).toarray()
        area_a = (self.a.dag.regions.moments.area[:, None] * pose.magnification).astype(np.float32)
        area_b = self.b.dag.regions.moments.area.astype(np.float32)
        both = np.minimum(both, np.minimum(area_a, area_b))
        return both / (area_a + area_b - both)

    def _select(self, scores: np.ndarray) -> np.ndarray:
        """(2, K) the regions of the best consistent pairs."""
        a, b = self.a.dag, self.b.dag
        extra = a.regions.sizes[:, None] + b.regions.sizes - 2
        scores = (scores - _MERGER_COST * extra).clip(0) * self.permitted
        scores[-1], scores[:, -1] = 0, 0
        if self.settings.solver == "replicator":
            recursion = Recursion.solve(Closure.of(a), Closure.of(b), scores, "replicator")
            return recursion.pairs_under(recursion.clique(-1, -1)).T
        first, second = np.nonzero(scores)
        return np.stack([first, second])[
            :, select(a.regions[first], b.regions[second], scores[first, second])
        ]

    def _pairs(
        self, first: np.ndarray, second: np.ndarray, scores: np.ndarray, confidence: np.ndarray, pose: Pose
    ) -> list[RegionPair]:
        a, b = self.a.dag, self.b.dag
        return [
            RegionPair(a.nodes(r), b.nodes(s), scores[r, s], confidence[r, s], pose)
            for r, s in zip(first, second)
        ]

"""Graphs on given nodes: the points of a set, or the regions of a tree."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest

import numpy as np
from scipy.spatial import KDTree

from ..registration.transforms import rotations
from ..tree.neighbours import nearest
from ..tree.tree import Tree
from .harg import Assignment, AttributedGraph, GraphWeights, best_match
from .histograms import soft_histogram
from .point_poses import Cloud, distinct, find_poses
from .shape_model import COMPLETE_UP_TO, Frame, ShapeModel

REGION_BINS = (28, 8, 8)  # size, elongation and brightness
ANGLES = 18
TURNS_IN_SPACE = 100


@dataclass(frozen=True, eq=False)
class NodeSet:
    """(m, ndim) points and, if they are regions, (m, 3) traits: log2 size, log2 elongation and brightness."""

    points: np.ndarray
    traits: np.ndarray | None = None

    @classmethod
    def of_regions(cls, tree: Tree, nodes: np.ndarray) -> "NodeSet":
        moments, root = tree.moments[nodes], tree.moments[np.array([-1])]
        axes = np.linalg.eigvalsh(moments.covariance)
        brightness = np.full(len(nodes), np.nan)
        if moments.mean.size:  # in standard deviations of the whole image
            brightness = ((moments.mean - root.mean) / (np.sqrt(root.variance) + 1e-30)).mean(1)
        size, elongation = np.log2(moments.area) / tree.ndim, np.log2(axes[:, -1] / axes[:, 0]) / 2
        return cls(moments.centroid, np.c_[size, elongation, brightness])

    @cached_property
    def cloud(self) -> Cloud:
        return Cloud(np.unique(self.points, axis=0))

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points)

    def descriptors(self, frame: Frame) -> np.ndarray:
        """(m, bins) histograms of the traits, with sizes in the frame's radius. They are 0 where unknown."""
        if self.traits is None:
            return np.zeros((len(self.points), sum(REGION_BINS)))
        size, elongation, brightness = self.traits.T
        places = 4 * (size - np.log2(frame.radius)) + 22, 3 * elongation, 1.5 * np.arcsinh(brightness) + 3
        return np.nan_to_num(np.hstack([soft_histogram(*pair, 0.8) for pair in zip(places, REGION_BINS)]))

    def graph(self, shape: ShapeModel, frame: Frame, rest: np.ndarray | None = None) -> AttributedGraph:
        """Each part's candidates are the nodes nearest to where the frame puts it."""
        count = 40 if len(shape.mean) <= COMPLETE_UP_TO else 8
        candidates = nearest(self.tree, frame.points(shape.mean if rest is None else rest), count)[1]
        return AttributedGraph(
            frame.places(self.points), self.descriptors(frame), frame, shape, candidates, None, rest
        )

    def plain_frames(self, rotate: bool, mirror: bool) -> list[Frame]:
        """The frames in which the nodes are the whole specimen and nothing else."""
        cloud = self.cloud
        turns = orientations(
            cloud.ndim, (ANGLES if cloud.ndim == 2 else TURNS_IN_SPACE) if rotate else 1, mirror
        )
        return [Frame(cloud.centre, cloud.radius * turn) for turn in turns]

    def fitted_frames(self, shape: ShapeModel, rotate: bool, mirror: bool) -> list[Frame]:
        """The frames that lay the mean shape on some of the nodes."""
        model = Cloud(shape.mean)
        poses = find_poses(model, self.cloud, rotate=rotate, mirror=mirror)[0]
        rows = distinct(poses, model, self.cloud, 12 if len(model) <= COMPLETE_UP_TO else 2)
        return [Frame(poses.shift[k], poses.linear[k]) for k in rows if np.abs(poses.linear[k]).max() > 0]

    def match(
        self, weights: GraphWeights, shape: ShapeModel, frames: Iterable[Frame], rotate: bool
    ) -> Assignment:
        """The best match in any of the frames, after the best few have been refitted to their own matches."""
        matches = (best_match(weights, [self.graph(shape, frame)]) for frame in frames)
        best = nlargest(4 if weights.terms[0] else 1, matches, key=lambda match: match.score)
        return max((self._settled(weights, match, rotate) for match in best), key=lambda match: match.score)

    def _settled(self, weights: GraphWeights, match: Assignment, rotate: bool) -> Assignment:
        shape = match.graph.shape
        for _ in range(4 if weights.terms[0] else 0):
            if len(np.unique(self.points[match.nodes[match.nodes >= 0]], axis=0)) < 2:
                break
            frame = Frame.fit(shape.mean, match.points, rotate, match.graph.frame.hand)
            rest = shape.surprise(shape.completed(frame.places(match.points)))[0]
            before, match = match, best_match(weights, [self.graph(shape, frame, rest)])
            if np.array_equal(match.nodes, before.nodes):
                break
        return match


def orientations(ndim: int, count: int, mirror: bool) -> np.ndarray:
    """(T, ndim, ndim) `count` rotations, upright first, and then perhaps their mirror images."""
    turns = rotations(ndim, count)
    return np.r_[turns, turns * np.r_[np.ones(ndim - 1), -1]] if mirror else turns

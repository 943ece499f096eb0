"""Graphs on given nodes: the points of a set, or the regions of a tree."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest

import numpy as np
from scipy.spatial import KDTree

from ..registration.transforms import Affine, rotations
from ..tree.neighbours import nearest
from ..tree.tree import Tree
from .frames import fit_frame, frame_at, is_mirrored, search_frames
from .harg import Assignment, AttributedGraph, GraphWeights, best_match
from .histograms import MODEL_WIDTH, soft_histogram
from .shape_model import COMPLETE_UP_TO, ShapeModel

TURNS = {2: 18, 3: 100}  # orientations that are tried, by the number of axes
# Histograms of size, elongation and brightness: the bins, the bins in one unit, and the bin of zero.
_BINS, _BINS_PER_UNIT, _ZERO_BIN = (28, 8, 8), (4, 3, 1.5), (22, 0, 3)
# By whether the graph is complete. A large one can afford few, and its frame is surer.
_CANDIDATES, _FRAMES = {True: 40, False: 8}, {True: 12, False: 2}
_FINALISTS = _REFITS = 4


@dataclass(frozen=True, eq=False)
class NodeSet:
    """(m, ndim) points and, if they are regions, (m, 3) traits: log2 size, log2 elongation and brightness."""

    points: np.ndarray
    traits: np.ndarray | None = None

    @classmethod
    def of_regions(cls, tree: Tree, nodes: np.ndarray) -> "NodeSet":
        """Some nodes of a tree, at their centroids."""
        moments, root = tree.moments[nodes], tree.moments[np.array([-1])]
        axes = np.linalg.eigvalsh(moments.covariance)
        brightness = np.full(len(nodes), np.nan)
        if moments.mean.size:  # in standard deviations of the whole image
            brightness = ((moments.mean - root.mean) / (np.sqrt(root.variance) + 1e-30)).mean(1)
        size, elongation = np.log2(moments.area) / tree.ndim, np.log2(axes[:, -1] / axes[:, 0]) / 2
        return cls(moments.centroid, np.c_[size, elongation, brightness])

    @cached_property
    def distinct(self) -> np.ndarray:
        """The points, each once."""
        return np.unique(self.points, axis=0)

    @cached_property
    def index(self) -> KDTree:
        """For finding the nearest points."""
        return KDTree(self.points)

    def descriptors(self, radius: float) -> np.ndarray:
        """(m, bins) histograms of the traits, with sizes in `radius`. They are 0 where unknown."""
        if self.traits is None:
            return np.zeros((len(self.points), sum(_BINS)))
        size, elongation, brightness = self.traits.T
        values = np.c_[size - np.log2(radius), elongation, np.arcsinh(brightness)]
        places = (values * _BINS_PER_UNIT + _ZERO_BIN).T
        return np.nan_to_num(np.hstack([soft_histogram(*pair, MODEL_WIDTH) for pair in zip(places, _BINS)]))

    def graph(self, shape: ShapeModel, frame: Affine, rest: np.ndarray | None = None) -> AttributedGraph:
        """Each part's candidates are the nodes nearest to where the frame puts it."""
        count = _CANDIDATES[len(shape.mean) <= COMPLETE_UP_TO]
        candidates = nearest(self.index, frame(shape.mean if rest is None else rest), count)[1]
        return AttributedGraph(
            frame.inverse(self.points), self.descriptors(frame.scale), frame, shape, candidates, None, rest
        )

    def plain_frames(self, rotate: bool, mirror: bool) -> list[Affine]:
        """The frames in which the nodes are the whole specimen and nothing else."""
        centre, radius = self.distinct.mean(0), np.sqrt(self.distinct.var(0).sum())
        turns = rotations(len(centre), TURNS[len(centre)] if rotate else 1, mirror)
        return [frame_at(centre, radius * turn) for turn in turns]

    def fitted_frames(self, shape: ShapeModel, rotate: bool, mirror: bool) -> list[Affine]:
        """The frames that lay the mean shape on some of the nodes."""
        count = _FRAMES[len(shape.mean) <= COMPLETE_UP_TO]
        return search_frames(shape.mean, self.distinct, rotate, mirror, count) or self.plain_frames(
            False, mirror
        )

    def match(
        self, weights: GraphWeights, shape: ShapeModel, frames: Iterable[Affine], rotate: bool
    ) -> Assignment:
        """The best match in any of the frames, after the best few have been refitted to their own matches."""
        matches = (best_match(weights, [self.graph(shape, frame)]) for frame in frames)
        best = nlargest(_FINALISTS if weights.terms[0] else 1, matches, key=lambda match: match.score)
        return max((self._settled(weights, match, rotate) for match in best), key=lambda match: match.score)

    def _settled(self, weights: GraphWeights, match: Assignment, rotate: bool) -> Assignment:
        shape = match.graph.shape
        for _ in range(_REFITS if weights.terms[0] else 0):
            if len(np.unique(self.points[match.nodes[match.nodes >= 0]], axis=0)) < 2:
                break
            frame = fit_frame(shape.mean, match.points, rotate, is_mirrored(match.graph.frame))
            rest = shape.surprise(shape.completed(frame.inverse(match.points)))[0]
            before, match = match, best_match(weights, [self.graph(shape, frame, rest)])
            if np.array_equal(match.nodes, before.nodes):
                break
        return match

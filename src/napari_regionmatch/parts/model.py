"""A learned graph of parts, and how it is found in new specimens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from .._files import FilePath
from ..registration.transforms import Affine, rotations, tilt
from ..tree.build import build_tree
from ..tree.points import as_points
from ..tree.tree import Tree
from .blobs import blob_graph
from .frames import fit_frame, is_mirrored
from .gradients import ChannelPyramid
from .harg import Assignment, AttributedGraph, best_match
from .methods import FittedWeights
from .node_set import TURNS, NodeSet
from .parts import Parts
from .shape_model import COMPLETE_UP_TO, ShapeModel
from .storage import write_model_fields
from .templates import JITTER, Templates

TURN_COST = 10.0  # nats by which a turned match must win where all examples lay one way up
_KNOWN_GAP = (
    0.25  # of a missing part's cost, where the count of points shows that there are gaps or strangers
)
_POOR_FIT = 10  # the percentile of the examples' scores below which an upright specimen is tried turned
_TURN_GAIN, _TURN_RECOVERY = (
    0.25,
    0.7,
)  # it must then gain this share of the usual score, and of its shortfall
_ABSENT = 0.4  # of the weakest example's response, below which an image shows no specimen
_SCORE_DEVIATIONS = 2  # a part this many standard deviations from its place scores 0.6
_OFF_CENTRE, _WORST_REGION = 4, 1  # the cost of a region whose rim the part is on, and of taking none


@dataclass(frozen=True, eq=False, repr=False)
class GraphModel:
    """The parts of a kind of specimen. Make one with `learn_graph`, `learn_regions` or `load_model`.

    Attributes
    ----------
    names : tuple of str
    ids : (n,) int array
        Each part's id in label images.
    method : str
    rotate : bool or None
        Whether specimens lie any way up. With None, they are turned only if they do not fit upright.
    mirror : bool
    shape : ShapeModel
    layout : FittedWeights
        For matching given points or regions.
    appearance : FittedWeights or None
        For searching images.
    templates : Templates or None
        The detector of `appearance`. Without it, that is the paper's blobs.
    """

    names: tuple[str, ...]
    ids: np.ndarray
    method: str
    rotate: bool | None
    mirror: bool
    shape: ShapeModel
    layout: FittedWeights
    appearance: FittedWeights | None = None
    templates: Templates | None = None

    def __repr__(self) -> str:
        return f"<GraphModel: {self.summary()}>"

    @property
    def ndim(self) -> int:
        """The number of axes of the parts' places."""
        return self.shape.mean.shape[1]

    @property
    def has_regions(self) -> bool:
        """Whether the parts were learned as regions, with a size and an outline."""
        return bool(self.layout.weights.nodes.any())

    def summary(self) -> str:
        """What the model holds, and how well it found the parts of examples that it had not seen."""
        pose = "any way up" if self.rotate else "one way up"
        text = f"{len(self.names)} parts in {self.ndim}D, from {len(self.shape.examples)} examples, {pose}."
        fit, where = (
            (self.appearance, "in its image") if self.appearance else (self.layout, "among its marks")
        )
        if len(fit.right):
            text += f" With each left out in turn, {fit.right.mean():.0%} of its parts were found {where}."
        return text

    def save(self, path: FilePath) -> None:
        """Write a file that `load_model` opens."""
        write_model_fields(path, vars(self))

    def strengths(self) -> tuple[np.ndarray, np.ndarray]:
        """From 0 to 1, how much each part and each of `shape.edges` adds to a good match."""
        fit = self.appearance or self.layout
        edges = (fit.weights.edges.clip(0) ** 2).sum((0, 2))
        nodes = np.linalg.norm(fit.weights.nodes, axis=1)
        if self.templates is not None and len(fit.responses):
            nodes = np.median(fit.responses, axis=0).clip(0)
        elif not nodes.any():
            nodes = np.bincount(self.shape.edges.ravel(), np.repeat(edges, 2))
        return nodes / (nodes.max() or 1), edges / (edges.max() or 1)

    def assign(self, points: ArrayLike) -> np.ndarray:
        """(n,) the index of the given point that plays each part, or -1 for none.

        The (m, ndim) points may come in any order, lack parts and include strangers.
        """
        return self.find(points=points).indices

    def locate(self, image: ArrayLike, *, channel_axis: int | None = None) -> np.ndarray:
        """(n, 2) the position of each part in an image. All are NaN if it shows nothing like the examples."""
        if isinstance(image, Tree):
            return self.find(image).points
        return self._in_image(self._pyramid(image, channel_axis))[0].points

    def find(
        self,
        image: ArrayLike | Tree | None = None,
        *,
        points: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        spacing: float | Sequence[float] | None = None,
        channel_axis: int | None = None,
    ) -> Parts:
        """Find the parts, with their scores, among `points`, among the objects of `labels`, or in an image.

        Beside `labels`, an image only supplies intensities. `spacing` is the size of their pixels.
        In an image alone, a model that was learned from regions picks regions of the image's tree.
        """
        if points is not None:
            if image is not None or labels is not None:
                raise ValueError("Give points alone, without an image or labels.")
            return self._among(NodeSet(as_points(points, "points")))
        if labels is not None:
            if isinstance(image, Tree):
                raise ValueError("Give a tree or labels, not both.")
            image = build_tree(image, labels=labels, spacing=spacing, channel_axis=channel_axis)
        if isinstance(image, Tree) and image.n_masks:
            objects = np.flatnonzero(image.mask_index == image.n_masks - 1)
            found = self._among(NodeSet.of_regions(image, objects))
            indices = np.r_[objects, -1][found.indices]
            return replace(found, points=found.points / image.spacing, indices=indices, tree=image)
        if image is None:
            raise ValueError("Give an image, points or labels to find the parts in.")
        if isinstance(image, Tree):
            return self._with_regions(image, *self._in_image(self._pyramid(image.image, -1)))
        found, frame = self._in_image(self._pyramid(image, channel_axis))
        if not self.has_regions:
            return found
        return self._with_regions(build_tree(image, spacing=spacing, channel_axis=channel_axis), found, frame)

    def image_graphs(self, image: ChannelPyramid, rotate: bool) -> list[AttributedGraph]:
        """The graphs of candidates that the detector proposes."""
        turns = rotations(2, TURNS[2] if rotate else 1, self.mirror)
        if self.templates is None:
            return [blob_graph(image, self.shape, turn) for turn in turns]
        return self.templates.graphs(image, self.coarse_shape, turns)

    @cached_property
    def coarse_shape(self) -> ShapeModel:
        """The shape, for places that are rounded to the detector's cells."""
        return replace(self.shape, jitter=JITTER)

    def match_nodes(self, nodes: NodeSet) -> Assignment:
        """Try the cheap and likely frames first, and the rest if those fit worse than any example did."""
        weights, shape, rotate = self.layout.weights, self.shape, bool(self.rotate)
        few, ours = len(self.names) <= COMPLETE_UP_TO, bool(weights.terms[0])
        if ours and len(nodes.points) != len(self.names):
            weights = weights._replace(terms=weights.terms * [1, 1, _KNOWN_GAP])
        frames = nodes.plain_frames(rotate and few, self.mirror)
        if searched := rotate or (ours and len(nodes.points) != len(self.names)):
            frames += nodes.fitted_frames(shape, rotate, self.mirror)
        match = nodes.match(weights, shape, frames, rotate)
        if not ours or match.score >= self.layout.scores.min(initial=np.inf):
            return match
        if not searched:
            other = nodes.match(weights, shape, nodes.fitted_frames(shape, False, self.mirror), False)
            match = max(match, other, key=lambda found: found.score)
        if self.rotate is None:
            frames = nodes.plain_frames(few, self.mirror) + nodes.fitted_frames(shape, True, self.mirror)
            turned = nodes.match(weights, shape, frames, True)
            match = turned if turned.score > match.score + TURN_COST else match
        return match

    def _parts(self, points: np.ndarray | None = None, scores: np.ndarray | None = None) -> Parts:
        count = len(self.names)
        if points is None or scores is None:
            points, scores = np.full((count, self.ndim), np.nan), np.zeros(count)
        return Parts(self.names, points, scores, np.full(count, -1), None, self.ids)

    def _among(self, nodes: NodeSet) -> Parts:
        if not len(nodes.points):
            return self._parts()
        if nodes.points.shape[1] != self.ndim:
            raise ValueError(f"The model is {self.ndim}D, but the specimen is {nodes.points.shape[1]}D.")
        if len(nodes.distinct) < (least := min(3, len(self.names))):
            raise ValueError(f"Telling parts apart takes {least} distinct points, not {len(nodes.distinct)}.")
        order = np.lexsort(nodes.points.T)  # so that the order of the rows plays no part
        match = self.match_nodes(
            NodeSet(nodes.points[order], None if nodes.traits is None else nodes.traits[order])
        )
        found, indices = match.nodes >= 0, np.r_[order, -1][match.nodes]
        scores = (
            np.exp(-self.shape.surprise(self.shape.completed(match.places))[1] / 2 / _SCORE_DEVIATIONS**2)
            * found
        )
        return replace(
            self._parts(np.where(found[:, None], nodes.points[indices], np.nan), scores), indices=indices
        )

    def _pyramid(self, image: ArrayLike | ChannelPyramid | None, channel_axis: int | None) -> ChannelPyramid:
        if self.appearance is None:
            raise ValueError(
                "This model was learned without 2D images, so it cannot search one. Give it points or a mask."
            )
        return ChannelPyramid.of(image, channel_axis)  # type: ignore[arg-type]

    def _in_image(self, image: ChannelPyramid) -> tuple[Parts, Affine]:
        assert self.appearance is not None
        weights, scores, _, usual = self.appearance
        match = best_match(weights, self.image_graphs(image, bool(self.rotate)))
        if self.rotate is None and len(scores) and match.score < np.percentile(scores, _POOR_FIT):
            turned = best_match(weights, self.image_graphs(image, True))
            if turned.score - match.score > max(
                np.median(scores) * _TURN_GAIN, (np.median(scores) - match.score) * _TURN_RECOVERY
            ):
                match = turned
        points, frame, responses = match.points, match.graph.frame, match.responses(weights)
        if not len(usual):
            return self._parts(points, (responses / (np.abs(responses).max() or 1)).clip(0)), frame
        if responses.mean() < _ABSENT * usual.mean(1).min():
            return self._parts(), frame
        if self.templates is not None:
            frame = fit_frame(
                self.shape.mean,
                points,
                bool(self.rotate or tilt(frame.linear) > np.pi / TURNS[2]),
                is_mirrored(frame),
            )
            points = self.templates.sharpened(image, points, frame).clip(0, np.array(image.shape) - 1)
        return self._parts(points, (responses / np.median(usual, axis=0).clip(1e-9)).clip(0, 1)), frame

    def _with_regions(self, tree: Tree, found: Parts, frame: Affine) -> Parts:
        """Give each located part the region that is centred on it and has its size and shape."""
        if np.isnan(found.points).all():
            return replace(found, tree=tree)
        regions = NodeSet.of_regions(tree, np.arange(len(tree)))
        away = np.linalg.norm(regions.points / tree.spacing - found.points[:, None], axis=-1)
        radius = frame.scale * np.sqrt(np.prod(tree.spacing))
        likeness = self.layout.weights.nodes @ regions.descriptors(radius).T
        fit = likeness - _OFF_CENTRE * np.pi * away**2 / np.minimum(tree.moments.pixels, frame.scale**2)
        gains = (fit + _WORST_REGION).clip(0)
        parts, nodes = linear_sum_assignment(gains, maximize=True)
        indices = np.full(len(self.names), -1)
        indices[parts] = np.where(gains[parts, nodes] > 0, nodes, -1)
        return replace(found, indices=indices, tree=tree)

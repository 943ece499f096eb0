"""A learned graph of parts, and how it is found in new specimens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._files import FilePath
from ..tree.build import build_tree
from ..tree.points import as_points
from ..tree.tree import Tree
from .blobs import blob_graph
from .gradients import ChannelPyramid
from .harg import Assignment, AttributedGraph, GraphWeights, best_match
from .node_set import ANGLES, NodeSet, orientations
from .parts import Parts
from .rrwm import best_slots
from .shape_model import COMPLETE_UP_TO, Frame, ShapeModel
from .templates import JITTER, Templates

TURN_COST = 10.0  # nats by which a turned match must win where all examples lay one way up


class FittedWeights(NamedTuple):
    """Weights, and how examples fared when each was left out of the mean shape and templates.

    Attributes
    ----------
    weights : GraphWeights
    scores : (N,) array
        The score of each example's best match.
    right : (N,) array
        The share of its parts that this match had right.
    responses : (N, n) array
        The node score of each part in it.
    """

    weights: GraphWeights
    scores: np.ndarray
    right: np.ndarray
    responses: np.ndarray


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
        from .storage import save_graph_model

        save_graph_model(self, path)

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
        turns = orientations(2, ANGLES if rotate else 1, self.mirror)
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
        if ours and len(nodes.points) != len(self.names):  # gaps or strangers are now a fact, not a risk
            weights = weights._replace(terms=weights.terms * [1, 1, 0.25])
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
        if len(nodes.cloud) < (least := min(3, len(self.names))):
            raise ValueError(f"Telling parts apart takes {least} distinct points, not {len(nodes.cloud)}.")
        order = np.lexsort(nodes.points.T)  # so that the order of the rows plays no part
        match = self.match_nodes(
            NodeSet(nodes.points[order], None if nodes.traits is None else nodes.traits[order])
        )
        found, indices = match.nodes >= 0, np.r_[order, -1][match.nodes]
        scores = np.exp(-self.shape.surprise(self.shape.completed(match.places))[1] / 8) * found
        return replace(
            self._parts(np.where(found[:, None], nodes.points[indices], np.nan), scores), indices=indices
        )

    def _pyramid(self, image: ArrayLike | ChannelPyramid | None, channel_axis: int | None) -> ChannelPyramid:
        if self.appearance is None:
            raise ValueError(
                "This model was learned without 2D images, so it cannot search one. Give it points or a mask."
            )
        return image if isinstance(image, ChannelPyramid) else ChannelPyramid(image, channel_axis)  # type: ignore[arg-type]

    def _in_image(self, image: ChannelPyramid) -> tuple[Parts, Frame]:
        assert self.appearance is not None
        weights, scores, _, usual = self.appearance
        match = best_match(weights, self.image_graphs(image, bool(self.rotate)))
        if self.rotate is None and len(scores) and match.score < np.percentile(scores, 10):
            turned = best_match(weights, self.image_graphs(image, True))
            if turned.score - match.score > max(
                np.median(scores) / 4, (np.median(scores) - match.score) * 0.7
            ):
                match = turned
        points, frame, responses = match.points, match.graph.frame, match.responses(weights)
        if not len(usual):
            return self._parts(points, (responses / (np.abs(responses).max() or 1)).clip(0)), frame
        if responses.mean() < 0.4 * usual.mean(1).min():
            return self._parts(), frame
        if self.templates is not None:
            frame = Frame.fit(self.shape.mean, points, bool(self.rotate) or frame.turn > 0.1, frame.hand)
            points = self.templates.sharpened(image, points, frame).clip(0, np.array(image.shape) - 1)
        return self._parts(points, (responses / np.median(usual, axis=0).clip(1e-9)).clip(0, 1)), frame

    def _with_regions(self, tree: Tree, found: Parts, frame: Frame) -> Parts:
        """Give each located part the region that is centred on it and has its size and shape."""
        if np.isnan(found.points).all():
            return replace(found, tree=tree)
        regions = NodeSet.of_regions(tree, np.arange(len(tree)))
        away = np.linalg.norm(regions.points / tree.spacing - found.points[:, None], axis=-1)
        in_units = Frame(frame.origin, frame.axes * np.sqrt(np.prod(tree.spacing)))
        likeness = self.layout.weights.nodes @ regions.descriptors(in_units).T
        fit = likeness - 4 * np.pi * away**2 / np.minimum(tree.moments.pixels, frame.radius**2)
        targets = np.argsort(-fit, axis=1)[:, :8]
        slots = np.c_[targets, np.full(len(targets), -1)]
        chosen = best_slots(slots, np.c_[np.take_along_axis(fit, targets, 1), np.full(len(targets), -1.0)])
        return replace(found, indices=slots[np.arange(len(slots)), chosen], tree=tree)

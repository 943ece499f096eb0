"""Histogram-attributed relational graphs, and matching a learned model to one.

After Cho, Alahari and Ponce, Learning Graphs to Match, ICCV 2013. Similarities are dot products, so a
model's attributes and their weights are one vector, and a match's score is linear in it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..registration.transforms import Affine
from .affinity import Affinity
from .histograms import INPUT_WIDTH, edge_histograms, edge_scores
from .local_search import search
from .shape_model import ShapeModel

CANDIDATES = 50  # for each part, as in the paper
TETHER = 0.4  # how far from its place of rest a part is first sought, in radii


@dataclass(frozen=True, eq=False)
class AttributedGraph:
    """The m nodes found in one specimen, seen in one frame.

    Attributes
    ----------
    places : (m, ndim) array
    descriptors : (m, D) array
    frame : Affine
    shape : ShapeModel
        What the places are held against.
    candidates : (n, K) int array, optional
        The nodes that each part may take. By default, its best 50 by descriptor.
    radii : (m,) array, optional
        The unit of length of the edges that leave each node. Without it, all edges are measured in
        a quarter of the specimen's radius, and their two directions say the same.
    rest : (n, ndim) array, optional
        Where a part that takes no node is thought to be. By default, its mean place.
    odds : float
        The log prior of the frame.
    """

    places: np.ndarray
    descriptors: np.ndarray
    frame: Affine
    shape: ShapeModel
    candidates: np.ndarray | None = None
    radii: np.ndarray | None = None
    rest: np.ndarray | None = None
    odds: float = 0.0

    def ends(self) -> list[np.ndarray]:
        """The (2, E) sources and targets of the edges, for each direction that is scored."""
        edges = self.shape.edges.T
        return [edges] if self.radii is None else [edges, edges[::-1]]

    def unit(self, nodes: np.ndarray) -> np.ndarray | float:
        """The unit of length of the edges that leave these nodes."""
        return 0.25 if self.radii is None else self.radii[nodes].astype(np.float32)

    def placed(self, nodes: np.ndarray) -> np.ndarray:
        """(n, K, ndim) the places of each part's nodes, where -1 is its place of rest."""
        rest = self.shape.mean if self.rest is None else self.rest
        return np.where(nodes[..., None] >= 0, self.places[nodes], rest[:, None])


class GraphWeights(NamedTuple):
    """A model, or equally the features of one match.

    Attributes
    ----------
    nodes : (n, D) array
    edges : (directions, E, bins) array
    terms : (3,) array
        For the log density of the shape, the log prior of the frame, and the count of unmatched parts.
    """

    nodes: np.ndarray
    edges: np.ndarray
    terms: np.ndarray

    def flat(self) -> np.ndarray:
        """All of it as one vector."""
        return np.concatenate([field.ravel() for field in self])

    def like(self, flat: np.ndarray) -> "GraphWeights":
        """The inverse of `flat`."""
        fields = np.split(flat, np.cumsum([self.nodes.size, self.edges.size]))
        return GraphWeights(*(field.reshape(old.shape) for field, old in zip(fields, self)))


class Assignment(NamedTuple):
    """The node of a graph, or -1, that plays each part."""

    graph: AttributedGraph
    nodes: np.ndarray
    score: float = 0.0

    @property
    def places(self) -> np.ndarray:
        """(n, ndim) in the graph's frame, with NaN for an unmatched part."""
        return np.where(self.nodes[:, None] >= 0, self.graph.places[self.nodes], np.nan)

    @property
    def points(self) -> np.ndarray:
        """(n, ndim) in the specimen's coordinates."""
        return self.graph.frame(self.places)

    def responses(self, weights: GraphWeights) -> np.ndarray:
        """(n,) the node score of each part."""
        return (self.graph.descriptors[self.nodes] * weights.nodes).sum(1) * (self.nodes >= 0)

    def features(self, width: float = INPUT_WIDTH) -> GraphWeights:
        """What the weights multiply to give this match's score."""
        graph, nodes, found = self.graph, self.nodes, self.nodes >= 0
        places = graph.placed(nodes[:, None])
        edges = [
            edge_histograms((places[to, 0] - places[from_, 0]).T, graph.unit(nodes[from_]), width)
            * (found[from_] & found[to])[:, None]
            for from_, to in graph.ends()
        ]
        terms = sum(part.sum() for part in graph.shape.terms(places)), graph.odds, (~found).sum()
        return GraphWeights(graph.descriptors[nodes] * found[:, None], np.array(edges), np.array(terms))


class Annotation(NamedTuple):
    """Where the parts truly are (NaN where unmarked), and how near counts as right."""

    points: np.ndarray
    tolerance: float

    def losses(self, graph: AttributedGraph, nodes: np.ndarray) -> np.ndarray:
        """(n, K) what each choice adds to the share of marked parts that are wrong."""
        marked = ~np.isnan(self.points[:, :1])
        away = np.linalg.norm(graph.frame(graph.places[nodes]) - self.points[:, None], axis=-1)
        return ((away > self.tolerance) | (nodes < 0)) * marked / marked.sum()

    def loss(self, match: Assignment) -> float:
        """The share of marked parts that a match has wrong."""
        return float(self.losses(match.graph, match.nodes[:, None]).sum())


def histogram_affinity(weights: GraphWeights, graph: AttributedGraph) -> Affinity:
    """The scores of all candidates, but for the shape's density."""
    if (targets := graph.candidates) is None:
        scores = weights.nodes @ graph.descriptors.T
        targets = np.argsort(-scores, axis=1, kind="stable")[:, :CANDIDATES]
    nodes = (graph.descriptors[targets] @ weights.nodes[:, :, None])[..., 0]
    places = np.ascontiguousarray(np.moveaxis(graph.places[targets], -1, 0), np.float32)
    pairs = [
        edge_scores(
            table, places[:, to, None] - places[:, from_, :, None], graph.unit(targets[from_, :, None])
        )
        for table, (from_, to) in zip(weights.edges, graph.ends())
    ]
    both = pairs[0] + pairs[1].swapaxes(1, 2) if len(pairs) > 1 else pairs[0]
    return Affinity.of(targets, nodes, graph.shape.edges, both, weights.terms[2])


def best_match(
    weights: GraphWeights,
    graphs: Iterable[AttributedGraph],
    marks: Annotation | None = None,
    reward: float = 1.0,
) -> Assignment:
    """The match that scores highest in any of the graphs. With `marks`, its loss is rewarded as well."""
    return max((_solve(weights, graph, marks, reward) for graph in graphs), key=lambda match: match.score)


def _solve(
    weights: GraphWeights, graph: AttributedGraph, marks: Annotation | None, reward: float
) -> Assignment:
    affinity, start = histogram_affinity(weights, graph), None
    if marks is not None:
        affinity.nodes[:] += reward * marks.losses(graph, affinity.targets)
    if stiffness := weights.terms[0]:
        places = graph.placed(affinity.targets)
        # The shape is too stiff to be explored one part at a time, so the histograms go first.
        tether = stiffness * ((places - places[:, -1:]) ** 2).sum(-1) / TETHER**2 / 2
        start = search(affinity._replace(nodes=affinity.nodes - tether), rounds=len(places))
        nodes, pairs = graph.shape.terms(places)
        affinity.nodes[:] += stiffness * nodes
        affinity.pairs[:] += stiffness * pairs
    slots = search(affinity, start)
    return Assignment(graph, affinity.chosen(slots), affinity.score(slots) + weights.terms[1] * graph.odds)

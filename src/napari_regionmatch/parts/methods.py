"""Ways to turn marked examples into weights: ours, the paper's, and the paper's four comparisons."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from ..progress import report
from .affinity import Affinity
from .harg import Annotation, Assignment, AttributedGraph, GraphWeights, best_match, histogram_affinity
from .histograms import LENGTH_BINS, MODEL_WIDTH
from .ssvm import fit_ssvm

Method = Literal["shape-ssvm", "shape", "harg-ssvm", "averaged", "dw-ssvm", "sw-spec", "sw-ssvm", "unlearned"]

ALWAYS_MATCH = np.array([0, 0, -1e3])  # the paper has no shape term, and leaves no part out
COSTS = {"shape-ssvm": 10.0, "harg-ssvm": 0.1, "dw-ssvm": 1.0, "sw-ssvm": 30.0}  # the SVM's C
_PASSES_FROM_PRIOR = 5  # of the SVM: a good prior needs few
_ASCENT_STEPS, _ASCENT_RATE = 10, 0.3  # of spectral learning; the rate is the most a log factor moves
_POWER_STEPS, _SERIES_TERMS = 10, 6  # for an eigenvector, and for its derivative


class MarkedExample(NamedTuple):
    """A training specimen: the graphs to search, its marks, and the match that is right."""

    graphs: Sequence[AttributedGraph]
    marks: Annotation
    truth: Assignment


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


def averaged(examples: Sequence[MarkedExample]) -> GraphWeights:
    """The examples' mean histograms."""
    features = [example.truth.features(MODEL_WIDTH) for example in examples]
    found = np.array([example.truth.nodes >= 0 for example in examples])
    linked = found[:, examples[0].truth.graph.shape.edges].all(2)
    return GraphWeights(
        sum(one.nodes for one in features) / np.maximum(found.sum(0), 1)[:, None],
        sum(one.edges for one in features) / np.maximum(linked.sum(0), 1)[:, None],
        ALWAYS_MATCH,
    )


def train(method: Method, examples: Sequence[MarkedExample], prior: GraphWeights) -> GraphWeights:
    """Fit weights by `method`. Only the two "shape" methods use `prior`, and stay near it."""
    if method == "shape":
        return prior
    size = len(prior.flat())
    everything = sparse.eye_array(size, size - len(prior.terms), format="csr")
    if method == "shape-ssvm":
        scale = 1 / len(prior.nodes)  # the prior is in nats, and each wrong part should cost one
        offset, start = prior.like(scale * prior.flat()), np.zeros(everything.shape[1])
        return prior.like(
            _ssvm(examples, offset, everything * scale, start, COSTS[method], _PASSES_FROM_PRIOR).flat()
            / scale
        )
    mean = averaged(examples)
    if method == "averaged":
        return mean
    nothing = GraphWeights(0 * mean.nodes, 0 * mean.edges, ALWAYS_MATCH)
    if method == "harg-ssvm":
        return _ssvm(examples, nothing, everything, mean.flat() @ everything, COSTS[method])
    fullest = max(examples, key=lambda example: (example.truth.nodes >= 0).sum())
    basis = _weighting(fullest.truth.features(MODEL_WIDTH), shared=method != "dw-ssvm")
    if method.endswith("ssvm"):
        return _ssvm(examples, nothing, basis, np.ones(basis.shape[1]), COSTS[method])
    factors = _spectral(examples, nothing, basis) if method == "sw-spec" else np.ones(basis.shape[1])
    return nothing.like(nothing.flat() + basis @ factors)


def _weighting(reference: GraphWeights, shared: bool) -> sparse.csr_array:
    """The map from factors to weights on one graph: one per descriptor bin, then for lengths and directions.

    Unless they are `shared`, each node and each edge has factors of its own.
    """
    count, width = reference.nodes.shape
    own_edge = np.arange(np.prod(reference.edges.shape[:2])).reshape(*reference.edges.shape[:2], 1)
    nodes = np.arange(width) + (not shared) * width * np.arange(count)[:, None]
    edges = (np.arange(reference.edges.shape[2]) >= LENGTH_BINS) + (not shared) * 2 * own_edge
    columns = np.r_[nodes.ravel(), edges.ravel() + nodes.max(initial=-1) + 1]
    values = reference.flat()
    return sparse.csr_array(
        (values[: len(columns)], (np.arange(len(columns)), columns)), (len(values), columns.max() + 1)
    )


def _ssvm(
    examples: Sequence[MarkedExample],
    offset: GraphWeights,
    basis: sparse.csr_array,
    start: np.ndarray,
    cost: float,
    max_passes: int = 30,
) -> GraphWeights:
    """Learn the weights `offset + basis @ factors` by loss-augmented inference."""

    def oracle(example: MarkedExample, truth: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, float]:
        rival = best_match(offset.like(offset.flat() + basis @ factors), example.graphs, example.marks)
        lead = truth - rival.features().flat()
        return lead @ basis, example.marks.loss(rival) - lead @ offset.flat()

    oracles = [partial(oracle, example, example.truth.features().flat()) for example in examples]
    factors = fit_ssvm(oracles, start, cost=cost, max_passes=max_passes)
    return offset.like(offset.flat() + basis @ factors)


def _spectral(
    examples: Sequence[MarkedExample], nothing: GraphWeights, basis: sparse.csr_array
) -> np.ndarray:
    """Shared factors that turn the affinity's leading eigenvector towards the truth, by gradient ascent.

    After Leordeanu, Sukthankar and Hebert, IJCV 2012. Candidates stay those of the unweighted graph.
    """
    factors = np.ones(basis.shape[1])
    reference = nothing.like(basis @ factors)
    pieces = []
    for example in examples:
        graph = example.graphs[0] if len(example.graphs) == 1 else example.truth.graph
        lengths, directions = (
            histogram_affinity(nothing.like(basis @ np.r_[factors[:-2], pick]), graph) for pick in np.eye(2)
        )
        nodes = graph.descriptors[lengths.targets] * reference.nodes[:, None]
        right = (example.marks.losses(graph, lengths.targets) == 0) & (example.truth.nodes >= 0)[:, None]
        pieces.append((nodes, [kind._replace(nodes=0 * kind.nodes) for kind in (lengths, directions)], right))
    for step in range(_ASCENT_STEPS):
        gradient = np.zeros(len(factors))
        for nodes, kinds, right in pieces:
            report("Training", step / _ASCENT_STEPS)
            pairs = float(factors[-2]) * kinds[0].pairs + float(factors[-1]) * kinds[1].pairs
            vector, adjoint = _eigenvector(kinds[0]._replace(nodes=nodes @ factors[:-2], pairs=pairs), right)
            on_edges = [(adjoint * kind.times(vector)).sum() for kind in kinds]
            gradient += np.r_[np.tensordot(adjoint * vector, nodes), on_edges]
        gradient *= factors  # the ascent is in the logarithms, which keeps the affinity positive
        factors *= np.exp(_ASCENT_RATE * gradient / (np.abs(gradient).max() + 1e-100))
    return factors


def _eigenvector(affinity: Affinity, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenvector v, and u such that a change dM in the affinity changes v·right by u·dM·v."""
    vector, value = np.ones(right.shape), 1.0
    for _ in range(_POWER_STEPS):
        vector = affinity.times(vector)
        value = float(np.linalg.norm(vector)) + 1e-100
        vector /= value
    adjoint = term = (right - vector * (vector * right).sum()) / value
    for _ in range(_SERIES_TERMS):
        term = affinity.times(term) / value
        term -= vector * (vector * term).sum()
        adjoint = adjoint + term
    return vector, adjoint

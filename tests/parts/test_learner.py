"""The pieces of the learner, each against an independent answer."""

import numpy as np
import pytest
from scipy.optimize import minimize

from napari_regionmatch.parts import methods
from napari_regionmatch.parts.frames import frame_at
from napari_regionmatch.parts.gradients import ChannelPyramid
from napari_regionmatch.parts.harg import (
    Annotation,
    Assignment,
    AttributedGraph,
    GraphWeights,
    best_match,
    histogram_affinity,
)
from napari_regionmatch.parts.histograms import LENGTH_BINS, edge_histograms
from napari_regionmatch.parts.shape_model import ShapeModel
from napari_regionmatch.parts.ssvm import fit_ssvm


@pytest.mark.parametrize("cost", [0.1, 10])
def test_cutting_planes_reach_the_optimum_of_the_whole_program(cost):
    rng = np.random.default_rng(0)
    planes, margins = rng.normal(0.4, 1, (6, 8, 4)), rng.random((6, 8))

    def oracle(k):
        return lambda w: (planes[k, (worst := np.argmax(margins[k] - planes[k] @ w))], margins[k, worst])

    exact = minimize(
        lambda x: x[:4] @ x[:4] / 2 + cost * x[4:].mean(),
        np.ones(10),
        bounds=[(None, None)] * 4 + [(0, None)] * 6,
        constraints={"type": "ineq", "fun": lambda x: (planes @ x[:4] + x[4:, None] - margins).ravel()},
        tol=1e-12,
    )
    found = fit_ssvm([oracle(k) for k in range(6)], np.zeros(4), cost=cost, tolerance=1e-5)
    assert found == pytest.approx(exact.x[:4], abs=2e-3)


def test_an_edge_falls_in_its_log_polar_bins():
    # The bins end at sqrt(2) ** k from k = -3, so bin 4 spans 1 to sqrt(2). 40 degrees is direction 2.
    edge = 5 * 2**0.25 * np.array([np.sin(np.radians(40)), np.cos(np.radians(40))])
    lengths, directions = np.split(edge_histograms(edge[:, None], 5, 0.4)[0], [LENGTH_BINS])
    assert (lengths.argmax(), directions.argmax(), len(directions)) == (4, 2, 18)
    assert lengths[3:6] == pytest.approx([0.044, 1, 0.044], abs=0.001)


@pytest.mark.parametrize("degrees", [0, 45, 112.5, 202.5, 337.5])
def test_a_ramp_fills_one_gradient_bin(degrees):
    rows, columns = np.indices((60, 60))
    ramp = rows * np.sin(np.radians(degrees)) + columns * np.cos(np.radians(degrees))
    cell = ChannelPyramid.of(ramp).histograms(frame_at(np.array([30, 30]), 6 * np.eye(2)), (3, 3))[1, 1]
    assert cell[round(degrees / 22.5)] > 0.97 * cell.sum()


def random_graph(ndim, directed, rng):
    shape = ShapeModel.fit(rng.normal(rng.normal(size=(5, ndim)), 0.2, (6, 5, ndim)), False, False)[0]
    radii = rng.uniform(0.2, 1, 9) if directed else None
    frame, rest = frame_at(np.zeros(ndim), np.eye(ndim)), rng.normal(shape.mean, 0.1)
    graph = AttributedGraph(
        rng.normal(size=(9, ndim)), rng.random((9, 3)), frame, shape, None, radii, rest, -0.7
    )
    blank = Assignment(graph, np.arange(5)).features()
    return graph, blank.like(rng.random(len(blank.flat())))


@pytest.mark.parametrize(("ndim", "directed"), [(2, False), (2, True), (3, False)])
def test_the_solver_scores_weights_times_features_plus_the_loss(ndim, directed):
    graph, weights = random_graph(ndim, directed, np.random.default_rng(ndim))
    marks = Annotation(graph.places[:5], 1e-6)
    match = best_match(weights, [graph], marks)
    assert marks.loss(match) == pytest.approx(np.mean(match.nodes != np.arange(5)))
    assert match.score == pytest.approx(
        weights.flat() @ match.features().flat() + marks.loss(match), abs=0.01
    )


def test_the_spectral_gradient_is_that_of_the_true_eigenvector():
    rng = np.random.default_rng(0)
    graph, weights = random_graph(2, False, rng)
    affinity = histogram_affinity(weights._replace(terms=np.zeros(3)), graph)
    right, change = affinity.targets == np.arange(5)[:, None], rng.random(affinity.nodes.shape)

    def agreement(step):
        moved = affinity._replace(nodes=affinity.nodes + step * change)
        real = (affinity.targets >= 0).ravel()
        dense = np.array([moved.times(unit.reshape(right.shape)).ravel() for unit in np.eye(right.size)])
        return np.abs(np.linalg.eigh(dense[real][:, real])[1][:, -1]) @ right.ravel()[real]

    vector, adjoint = methods._eigenvector(affinity, right)
    assert (adjoint * change * vector).sum() == pytest.approx(
        (agreement(0.01) - agreement(0)) / 0.01, rel=0.05
    )


def test_the_comparisons_have_the_papers_numbers_of_weights():
    reference = GraphWeights(np.ones((10, 128)), np.ones((2, 45, 31)), np.zeros(3))
    assert methods._weighting(reference, shared=True).shape[1] == 128 + 2
    assert methods._weighting(reference, shared=False).shape[1] == 10 * 128 + 90 * 2


def test_a_large_shape_is_sparse_and_its_terms_add_up_to_the_density():
    rng = np.random.default_rng(0)
    shape = ShapeModel.fit(rng.normal(rng.normal(size=(120, 2)), 0.02, (4, 120, 2)), False, False)[0]
    places = rng.normal(shape.mean, 0.05)
    moves, precision = (places - shape.mean).ravel(), shape.precision.reshape(240, 240)
    assert len(shape.edges) < 20 * 120 and np.linalg.eigvalsh(precision)[0] > 0
    assert sum(term.sum() for term in shape.terms(places[:, None])) == pytest.approx(
        -moves @ precision @ moves / 2
    )


def test_a_missing_part_is_placed_by_the_others():
    rng = np.random.default_rng(0)
    shape = ShapeModel.fit(rng.normal(rng.normal(size=(8, 2)), 0.01, (5, 8, 2)), False, False)[0]
    places = 1.1 * shape.mean + 0.1
    assert shape.completed(np.r_[[[np.nan] * 2], places[1:]]) == pytest.approx(places, abs=0.02)

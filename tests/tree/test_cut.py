"""The stages that turn a tree's leaves into scored candidate objects."""

import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy import sparse
from scipy.special import expit

import napari_regionmatch as rm
from napari_regionmatch.tree.cut import cues, training
from napari_regionmatch.tree.cut.network import fitted_scorers
from napari_regionmatch.tree.cut.proposals import Proposals


@pytest.fixture(scope="module", params=[(60, 70), (12, 30, 30)])
def measured(request):
    image = ndi.gaussian_filter(np.random.default_rng(0).normal(size=request.param), 2).astype(np.float32)
    tree = rm.build_tree(image)
    return image, tree, cues.leaf_graph(tree, image)


def test_the_graph_has_the_trees_areas_and_contacts(measured):
    _, tree, graph = measured
    assert np.array_equal(graph.sums[:, cues.EXTENT], tree.leaf_moments.pixels)
    assert np.array_equal(graph.borders[:, cues.EXTENT], tree.contacts[tuple(graph.ends.T)])
    assert 2 * len(graph.ends) == tree.contacts.nnz


def test_inverting_the_graph_is_inverting_the_picture(measured):
    image, tree, graph = measured
    negative = cues.leaf_graph(tree, -image)
    np.testing.assert_allclose(graph.inverted().sums, negative.sums, atol=1e-3)
    np.testing.assert_allclose(graph.inverted().borders, negative.borders, atol=1e-3)


def test_the_likeliest_regions_that_do_not_overlap_are_chosen():
    members = sparse.csr_array([[1, 1, 0, 0], [1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    found = Proposals(members, np.zeros((5, 1)), np.array([2, 1, 1.5, 0, -5]), np.ones(4))
    assert found.owners().tolist() == [0, 0, 3, -1]


def test_a_network_learns_what_no_line_separates():
    rng = np.random.default_rng(0)
    points = rng.normal(100, 30, (6000, 2))
    truth = (points > 100).sum(1) == 1
    network = training.fit([(points[:5000], truth[:5000])], 60, rng)
    assert np.mean((expit(network(points[5000:])) > 0.5) == truth[5000:]) > 0.93


def test_training_makes_scorers_of_the_stored_form():
    for new, stored in zip(training.train(3), fitted_scorers()):
        assert [layer.shape for layer in new.layers] == [layer.shape for layer in stored.layers]
        assert all(np.isfinite(layer).all() for layer in new.layers)

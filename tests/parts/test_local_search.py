from itertools import combinations, product

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from napari_regionmatch.parts.affinity import Affinity
from napari_regionmatch.parts.local_search import search


def random_problem(seed):
    """Five nodes with three candidates each among six targets, and scores on the unmatched slot too."""
    rng = np.random.default_rng(seed)
    edges = np.array(list(combinations(range(5), 2)))[rng.random(10) < 0.7]
    edges = rng.permuted(edges, axis=1)
    targets = np.array([rng.permutation(6)[:3] for _ in range(5)])
    problem = Affinity.of(targets, rng.normal(size=(5, 3)), edges, np.zeros((len(edges), 3, 3)))
    problem.pairs[:] = rng.normal(size=problem.pairs.shape)
    return problem


def is_matching(problem, slots):
    taken = [target for target in problem.chosen(slots) if target >= 0]
    return len(taken) == len(set(taken))


def assignments(problem):
    return [slots for slots in map(np.array, product(range(4), repeat=5)) if is_matching(problem, slots)]


def test_score_of_a_worked_example():
    problem = Affinity.of(
        np.array([[7, 8], [7, 9]]), np.array([[1, 2], [4, 8]]), np.array([[0, 1]]), [[[0, 16], [32, 64]]], -3
    )
    assert problem.score(np.array([1, 0])) == 2 + 4 + 32
    assert problem.score(np.array([0, 2])) == 1 - 3
    assert problem.chosen(np.array([0, 2])).tolist() == [7, -1]


def test_times_is_the_dense_matrix_product():
    problem, state = random_problem(0), np.random.default_rng(0).random((5, 4))
    dense = np.diag(problem.nodes.ravel()).reshape(5, 4, 5, 4)
    for (i, j), block in zip(problem.edges, problem.pairs):
        dense[i, :, j], dense[j, :, i] = block / 2, block.T / 2
    assert problem.times(state)[:, :3] == pytest.approx(np.tensordot(dense, state)[:, :3], abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_search_reaches_the_exact_optimum(seed):
    problem = random_problem(seed)
    everything, found = assignments(problem), search(problem, rounds=200)
    assert is_matching(problem, found)
    assert problem.score(found) == pytest.approx(max(map(problem.score, everything)))


@pytest.mark.parametrize("seed", range(12))
def test_search_never_worsens_its_start(seed):
    problem = random_problem(seed)
    start = sorted(assignments(problem), key=problem.score)[-3]
    assert problem.score(search(problem, start, rounds=1)) >= problem.score(start) - 1e-6


def test_search_recovers_a_planted_permutation_from_edges_alone():
    rng = np.random.default_rng(0)
    points, order = rng.random((20, 2)), rng.permutation(20)
    edges, lengths = np.array(list(combinations(range(15), 2))), cdist(points, points)
    pairs = np.exp(-((lengths[*edges.T][:, None, None] - lengths[order][:, order]) ** 2) / 0.001)
    problem = Affinity.of(np.tile(np.arange(20), (15, 1)), np.zeros((15, 20)), edges, pairs)
    assert order[problem.chosen(search(problem, rounds=500))].tolist() == list(range(15))

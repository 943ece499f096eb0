"""Belief propagation, confidence and the learner, against sums over every choice."""

from itertools import product

import numpy as np
import pytest

from napari_regionmatch.matching.belief_propagation import BeliefGraph
from napari_regionmatch.matching.candidates import Candidates
from napari_regionmatch.matching.confidence import decide, with_exchanges
from napari_regionmatch.matching.learning.likelihood import Choices, most_likely_weights
from napari_regionmatch.problem import Problem
from napari_regionmatch.settings import Settings
from napari_regionmatch.tree.points import tree_of_points
from napari_regionmatch.tree.regions import Regions

TREE = tree_of_points(np.random.default_rng(0).random((400, 2)))
PROBLEM = Problem.whole(TREE, TREE, Settings())


def candidates(groups, scores):
    a, b = (Regions.from_lists(TREE, side) for side in zip(*groups))
    rows = np.array([(i, j, k) for k, (first, second) in enumerate(groups) for i in first for j in second])
    return Candidates(a, b, rows[:, :2], rows[:, 2], {"score": np.array(scores, float)}, {"score": 1.0})


def exact(groups, scores):
    """Each group's share of the odds of all choices that use no node twice."""
    choices = np.array(list(product((0, 1), repeat=len(groups))))
    found = candidates(groups, scores)
    choices = choices[((choices @ found.a.sources).max(1) <= 1) & ((choices @ found.b.sources).max(1) <= 1)]
    odds = np.exp(choices @ scores - (choices @ scores).max())
    return odds @ choices / odds.sum()


# A mother with two possible daughters, of which the second may instead continue a cell or a fusion.
CHAIN = [([0], [0]), ([0], [1]), ([0], [0, 1]), ([1], [1]), ([1, 2], [1]), ([2], [2]), ([3], [2])]


@pytest.mark.parametrize("spread", [1, 5, 60])
def test_marginals_are_exact_without_loops(spread):
    scores = np.random.default_rng(spread).normal(spread / 2, spread, len(CHAIN))
    found = candidates(CHAIN, scores)
    np.testing.assert_allclose(
        BeliefGraph(found.a, found.b).marginals(scores), exact(CHAIN, scores), atol=0.01
    )


def test_a_link_is_as_sure_as_all_the_groups_that_hold_it():
    scores = np.array([3.0, -2, 3, 0, -3, 2, -1])
    decision, chances = decide(candidates(CHAIN, scores), PROBLEM), exact(CHAIN, scores)
    assert decision.links[0].tolist() == [0, 0]
    assert decision.confidence[0] == pytest.approx(chances[0] + chances[2], abs=0.01)
    assert decision.unmatched[0][3] == pytest.approx(1 - chances[6], abs=0.01)


def test_two_neighbours_that_may_have_swapped_are_in_doubt():
    groups, scores = [([0], [0]), ([1], [1]), ([0], [1]), ([1], [0])], np.array([9, 9, 8.5, 8.5])
    found = candidates(groups, scores)
    decision = with_exchanges(decide(found, PROBLEM), found, PROBLEM)
    assert decision.links.tolist() == [[0, 0], [1, 1]]
    np.testing.assert_allclose(decision.confidence, exact(groups, scores)[:2], atol=0.01)


def test_the_learner_finds_the_odds_that_made_the_choices():
    """Each of 200 objects takes a good partner, a poor one or none, as 6 : 3 : 1."""
    found = candidates([([k // 2], [k]) for k in range(400)], np.zeros(400))
    features = np.c_[np.ones(400), np.arange(400) % 2 == 0]
    truth = np.array([[1, -1]] * 120 + [[-1, 1]] * 60 + [[-1, -1]] * 20).ravel()
    terms = [(1, Choices(found, features, truth)), (-1, Choices(found, features, 0 * truth))]
    weights = most_likely_weights(terms, np.zeros(2), np.zeros(2), np.full(2, 50.0))
    np.testing.assert_allclose(weights, np.log([3, 2]), atol=0.05)

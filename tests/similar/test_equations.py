"""The published preset against examples worked by hand, and against the plain rendering."""

from itertools import combinations

import numpy as np
import pytest
from skimage.draw import polygon2mask

import napari_regionmatch as rm
from benchmarks.appearance import naive
from benchmarks.appearance.creatures import creature
from napari_regionmatch.similar.appearance import occurrences
from napari_regionmatch.similar.dag import Dag, PrunedTree, bounded_mergers
from napari_regionmatch.similar.published_scores import (
    Attributes,
    matching_costs,
    moment_invariants,
    pair_scores,
    pie_slices,
)
from napari_regionmatch.similar.recursion import Closure, Recursion
from napari_regionmatch.similar.replicator import replicator_clique

PUBLISHED = rm.Settings(method="appearance", preset="published")
ROOTS = np.array([[-1, -1]])


def dag(labels, image=None):
    return Dag.of(PrunedTree.of(rm.build_tree(image, labels=np.array(labels))))


def worked_pair():
    """A: a 2 x 2 object of greys 3, 3, 5, 5 among four 0s. B: one of 3, 3, 9, 9 among twelve 0s."""
    a, b = np.zeros((2, 4)), np.zeros((4, 4))
    a[:, :2], b[:2, :2] = [3, 5], [3, 9]
    return [rm.build_tree(image, labels=(image > 0) * 4) for image in (a, b)]


def test_costs_of_equations_9_and_11_by_hand():
    a, b = (Attributes.of(Dag.of(PrunedTree.of(tree)), PUBLISHED) for tree in worked_pair())
    # A's object: mean 4, variance 1. Its parent: mean 2, variance 68/8 - 4 = 4.5.
    # B's object: mean 6, variance 9. Its parent: mean 1.5, variance 180/16 - 2.25 = 9.
    # A 2 x 2 square has m20 = m02 = 1 and no odd moments, so I = (1/4^4, 0, 0, 0).
    assert a.removal[0] == pytest.approx((2 / 4 + 3.5 / 4.5) / 2 + (1 / 2 + 1 / 256) / 2)
    assert b.removal[0] == pytest.approx((4.5 / 6 + 0) / 2 + (1 / 4 + 1 / 256) / 2)
    assert matching_costs(a, b, PUBLISHED)[0, 0] == pytest.approx((2**2 / 10) / 2 + (1 / 4 + 0) / 2)


@pytest.mark.parametrize(("xi", "score"), [(1, 1 / 2 + 7 / 9 + 3 / 4 - 0.4), (0, 3 / 4 + 2 / 256 - 1 / 4)])
def test_xi_weighs_grey_against_geometry(xi, score):
    assert rm.match(*worked_pair(), settings=PUBLISHED, xi=xi).score == pytest.approx(score)


def test_distance_of_equation_12_by_hand():
    objects = (1 / 2 + 7 / 9 + 3 / 4 - 0.4) / 2 + (1 / 2 + 2 / 256) / 2
    # A root is its own parent. The 2 x 4 frame has I1 = 2 * 10 / 8^4, and the 4 x 4 frame 20 * 20 / 16^4.
    small, large = 20 / 8**4, 400 / 16**4
    roots = (2 + small + large) / 2 - (0.5**2 / 13.5) / 2 - (large - small) / 2
    assert rm.tree_distance(*worked_pair(), preset="published") == pytest.approx(1 - (roots + objects) / 8)


def test_slices_by_hand():
    """A square's four pixels lie in four slices. A bar's two lie in two, opposite each other."""
    square, bar = dag([[2, 2, 0], [2, 2, 0]]), dag([[2, 0, 0], [2, 0, 0]])
    assert np.flatnonzero(pie_slices(square.regions, False)[0]).tolist() == [5, 15, 25, 35]
    assert np.flatnonzero(pie_slices(bar.regions, False)[0]).tolist() == [10, 30]
    # Turned to their fullest slices they share two, which gives chi-squared 2 * (1/16) / (3/4) + 2 * 1/4.
    for invariant, chi_squared in ((True, 2 / 3), (False, 2)):
        settings = PUBLISHED.updated({"shape": "slices", "xi": 0, "rotation_invariant": invariant})
        a, b = Attributes.of(square, settings), Attributes.of(bar, settings)
        assert a.removal[0] == pytest.approx(4 / 6 + np.log(4) / np.log(40))
        assert matching_costs(a, b, settings)[0, 0] == pytest.approx(2 / 6 + chi_squared / 40)


def test_every_triangle_has_the_same_moment_invariants():
    for corners in ([(5, 5), (390, 40), (100, 380)], [(20, 200), (380, 10), (300, 390)]):
        mask = polygon2mask((400, 400), corners)
        found = moment_invariants(dag(mask).regions)[0]
        np.testing.assert_allclose(found, naive.invariants(mask), rtol=1e-6)
        # The right triangle with unit legs: m00 = 1/2, m20 = 1/36, m11 = -1/72, m30 = 1/270, m21 = -1/540.
        np.testing.assert_allclose(found[:3], [1 / 108, -4 / 12301875, -1 / 18225], rtol=0.02)


@pytest.mark.parametrize(("gap", "mergers"), [(4, [(0, 1)]), (5, [])])
def test_siblings_are_adjacent_within_a_twentieth_of_their_parent(gap, mergers):
    labels = np.zeros((100, 100), int)
    labels[10:20, 10:20], labels[10:20, 20 + gap : 40] = 1, 2
    assert bounded_mergers(PrunedTree.of(rm.build_tree(labels=labels))) == mergers
    assert bounded_mergers(PrunedTree.of(rm.build_tree(labels=labels.T[::-1]))) == mergers


def test_mergers_are_connected_and_inherit_their_sources_children():
    cells = np.kron([[1, 2, 3]], np.ones((10, 10), int))
    nuclei = np.zeros_like(cells)
    nuclei[4:6, 4:6] = 7
    graph = Dag.of(PrunedTree.of(rm.build_tree(labels=[cells, nuclei])))
    names = [tuple(graph.pruned.tree.labels[graph.nodes(r)]) for r in range(len(graph))]
    assert set(names) == {(7,), (1,), (2,), (3,), (1, 2), (2, 3), (1, 2, 3), (0,)}
    merger = names.index((1, 2))
    assert [names[r] for r in np.flatnonzero(graph.closure[merger])] == [(7,)]
    assert [names[r] for r in np.flatnonzero(~graph.overlaps[merger])] == [(3,)]


def test_many_adjacent_siblings_give_few_mergers(caplog):
    caplog.set_level("INFO")
    assert len(dag(np.kron(np.arange(1, 401).reshape(20, 20), np.ones((4, 4), int)))) <= 2 * 401
    assert "likeliest mergers" in caplog.text


def test_several_occurrences_are_returned_once_each():
    # The deviation about 10 is sqrt((0 + 1 + 4 + 4 + 64 * 5) / 9) = 6.05.
    totals = np.array([[10, 8, 2], [8, 9, 2], [2, 2, 2]], float)
    apart = np.eye(3, dtype=bool)
    assert occurrences(totals, apart, apart).tolist() == [[0, 0], [1, 1]]


def test_replicator_dynamics_prefer_two_good_pairs_to_one_better():
    apart = np.eye(2, dtype=bool)
    rows, columns = replicator_clique(np.array([[5.0, 4], [4, 1]]), apart, apart)
    assert sorted(zip(rows, columns)) == [(0, 1), (1, 0)]


@pytest.mark.parametrize("seed", range(4))
def test_recursion_reaches_the_exact_optimum(seed):
    images = [creature(kind, seed)[0][::2, ::2] for kind in ("duck", "beetle")]
    a, b = (Dag.of(PrunedTree.of(rm.build_tree(image, max_nodes=16))) for image in images)
    exact = naive.similarities(a.regions, b.regions, clique=naive.exact_clique)
    scores = pair_scores(Attributes.of(a, PUBLISHED), Attributes.of(b, PUBLISHED), PUBLISHED)
    for solver, share in (("fast", 0.99), ("replicator", 0.5)):
        recursion = Recursion.solve(Closure.of(a), Closure.of(b), scores, solver)
        pairs = recursion.pairs_under(ROOTS)
        assert share * exact[-1, -1] <= scores[tuple(pairs.T)].sum() <= exact[-1, -1] + 1e-3
        assert (recursion.totals <= exact + 1e-3).all()
        for (r, s), (t, u) in combinations(pairs, 2):
            assert a.closure[r, t] == b.closure[s, u]
            assert a.closure[r, t] or not (a.overlaps[r, t] or b.overlaps[s, u])

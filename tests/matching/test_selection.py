"""Selection against a set-based reading of the paper's constraints, and against an exact optimum."""

from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from napari_regionmatch.matching.selection import conflicts, heaviest_independent_set, select
from napari_regionmatch.tree.moments import Moments
from napari_regionmatch.tree.regions import Regions
from napari_regionmatch.tree.tree import Tree


def random_tree(n_leaves, rng):
    parents, tops = [0] * n_leaves, list(range(n_leaves))
    while len(tops) > 1:
        rng.shuffle(tops)
        for _ in range(min(len(tops), rng.integers(2, 5))):
            parents[tops.pop()] = len(parents)
        tops.append(len(parents))
        parents.append(len(parents))
    leaves = np.arange(n_leaves, dtype=np.int32)[None]
    moments = Moments.of_leaves(leaves, n_leaves, (1.0, 1.0), None)
    return Tree(
        leaves.shape,
        np.int32(parents),
        (1.0, 1.0),
        moments,
        np.arange(len(parents)),
        np.empty((n_leaves, 0), np.int32),
        leaf_image=leaves,
    )


def random_regions(tree, count, rng):
    lists = []
    for node in rng.integers(len(tree) - 1, size=count):
        siblings = np.flatnonzero(tree.parents[:-1] == tree.parents[node])
        lists.append(sorted({node, *rng.choice(siblings, rng.integers(3))}))
    return lists


def ancestors(tree, node):
    return set() if node == len(tree) - 1 else {tree.parents[node]} | ancestors(tree, tree.parents[node])


def standing(tree, first, second):
    if set(first) & set(second):
        return None
    holds = [bool(ancestors(tree, node) & set(first)) for node in second]
    inside = [bool(ancestors(tree, node) & set(second)) for node in first]
    return "holds" if all(holds) else "inside" if all(inside) else None if any(holds + inside) else "apart"


def exact_optimum(edges, weights):
    rows = np.repeat(np.arange(len(edges)), 2)
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, np.ravel(edges))), (len(edges), len(weights)))
    return -milp(-weights, constraints=LinearConstraint(matrix, ub=1), integrality=1, bounds=Bounds(0, 1)).fun


@pytest.mark.parametrize("seed", range(12))
def test_selection_is_consistent_and_optimal(seed):
    rng = np.random.default_rng(seed)
    a, b = random_tree(14, rng), random_tree(17, rng)
    lists_a, lists_b = random_regions(a, 45, rng), random_regions(b, 45, rng)
    scores = rng.uniform(-0.2, 1, 45)
    edges = [
        (p, q)
        for p, q in combinations(range(45), 2)
        if (in_a := standing(a, lists_a[p], lists_a[q])) is None
        or in_a != standing(b, lists_b[p], lists_b[q])
    ]
    regions = Regions.from_lists(a, lists_a), Regions.from_lists(b, lists_b)

    assert set(zip(*sparse.triu(conflicts(*regions)).nonzero())) == set(edges)
    chosen = select(*regions, scores)
    assert not any(chosen[p] and chosen[q] for p, q in edges)
    assert scores[chosen].sum() == pytest.approx(exact_optimum(edges, scores))


@pytest.mark.parametrize("seed", range(3))
def test_a_large_component_comes_close_to_the_optimum(seed):
    rng = np.random.default_rng(seed)
    points = rng.random((300, 2))
    near = np.linalg.norm(points[:, None] - points, axis=2) < 0.1
    np.fill_diagonal(near, False)
    weights = rng.uniform(0.2, 1, 300)

    chosen = heaviest_independent_set(sparse.csr_array(near), weights)
    assert not near[np.ix_(chosen, chosen)].any()
    assert weights[chosen].sum() >= 0.98 * exact_optimum(np.argwhere(np.triu(near)), weights)


def test_no_candidates():
    tree = random_tree(3, np.random.default_rng(0))
    nothing = Regions.from_lists(tree, [])
    assert len(select(nothing, nothing, np.empty(0))) == 0

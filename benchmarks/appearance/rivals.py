"""The paper's four rivals (section VII), its own method and two trivial answers, behind one interface.

Each has `match(a, b)` on trees. Those that can cluster have `summarise(tree)` and `distances(rows, columns)`.
"""

from dataclasses import dataclass, field
from itertools import combinations, islice

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import napari_regionmatch as rm
from napari_regionmatch.problem import Problem
from napari_regionmatch.similar import tree_distance as distance
from napari_regionmatch.similar.appearance import answer, occurrences, published_pairs
from napari_regionmatch.similar.dag import Dag, PrunedTree
from napari_regionmatch.similar.published_scores import Attributes, matching_costs
from napari_regionmatch.similar.recursion import Closure
from napari_regionmatch.similar.region_pairs import RegionPair

PUBLISHED = rm.Settings(method="appearance", preset="published")


def problem(a, b, settings=PUBLISHED):
    return Problem(a, b, settings, np.ones(len(a), bool), np.ones(len(b), bool))


@dataclass
class Product:
    settings: rm.Settings

    def match(self, a, b):
        return rm.match(a, b, settings=self.settings)

    def summarise(self, tree):
        return distance.summarise(tree, self.settings)

    def distances(self, rows, columns):
        return distance.distances(rows, columns, self.settings)


@dataclass
class OneToOne(Product):
    """Torsello and Hancock: transitive closures of the plain trees. The next two differ only in the graph."""

    settings: rm.Settings = field(default=PUBLISHED)

    def dag(self, tree):
        return Dag.of(PrunedTree.of(tree), mergers=False)

    def match(self, a, b):
        return answer(problem(a, b), published_pairs(problem(a, b), self.dag(a), self.dag(b)))

    def summarise(self, tree):
        dag = self.dag(tree)
        return distance.AttributedTree(len(dag.pruned), Closure.of(dag), Attributes.of(dag, PUBLISHED))


@dataclass
class Thresholding(OneToOne):
    """Pelillo's epsilon-morphism: a node that costs less than `epsilon` to match to its parent joins it."""

    epsilon: float = 0.06

    def dag(self, tree):
        plain = super().dag(tree)
        attributes = Attributes.of(plain, PUBLISHED)
        costs = matching_costs(attributes, attributes, PUBLISHED)[np.arange(len(plain)), plain.parents]
        kept = np.zeros(len(tree), bool)
        kept[plain.pruned.nodes] = costs >= self.epsilon
        return Dag.of(PrunedTree.of(tree, kept), mergers=False)


@dataclass
class BruteForce(OneToOne):
    """Mergers of any siblings, adjacent or not: all of them up to five children, and 25 beyond that."""

    def dag(self, tree):
        pruned, mergers = PrunedTree.of(tree), []
        for parent in np.unique(pruned.parents):
            children = np.flatnonzero(pruned.parents[:-1] == parent).tolist()
            mergers += islice(
                (s for size in range(2, len(children)) for s in combinations(children, size)), 25
            )
        return Dag.with_mergers(pruned, mergers)


class Embedding:
    """Keselman et al.: nodes as weighted points, matched many to many by the earth mover's distance."""

    dimensions, units = 6, 200

    def summarise(self, tree):
        """Each path from a leaf upwards is an axis, and an edge is as long as its two ends cost to match."""
        dag = Dag.of(PrunedTree.of(tree), mergers=False)
        attributes, parents = Attributes.of(dag, PUBLISHED), dag.parents
        lengths = matching_costs(attributes, attributes, PUBLISHED)[np.arange(len(dag)), parents].clip(0, 4)
        path = np.arange(len(dag))
        for node in np.argsort(dag.regions.moments.area[:-1], kind="stable"):
            path[parents[node]] = path[node]  # the largest child comes last, and carries its path on
        points = np.zeros((len(dag), len(dag) + self.dimensions))
        for node in range(len(dag) - 2, -1, -1):
            points[node] = points[parents[node]]
            points[node, path[node]] += lengths[node]
        left, values, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
        points = np.pad(left * values, ((0, 0), (0, self.dimensions)))[:, : self.dimensions]
        points *= np.where((points**3).sum(0) < 0, -1, 1)
        # With the weights in equal units, the earth mover's problem is an assignment.
        mass = np.cumsum(attributes.removal)
        units = np.searchsorted(mass, (np.arange(self.units) + 0.5) / self.units * mass[-1])
        return dag, points[units], units

    def distances(self, rows, columns):
        return np.array([[self._flow(a, b)[2].mean() for b in columns] for a in rows])

    def match(self, a, b):
        first, second = self.summarise(a), self.summarise(b)
        (dag_a, *_), (dag_b, *_), (rows, columns, costs) = first, second, self._flow(first, second)
        quality = np.zeros((len(dag_a), len(dag_b)))
        np.add.at(quality, (rows, columns), 1 / (1 + costs))
        chosen = occurrences(quality[:-1, :-1], dag_a.overlaps, dag_b.overlaps)
        return answer(
            problem(a, b), [RegionPair(dag_a.nodes(r), dag_b.nodes(s), quality[r, s], 0.5) for r, s in chosen]
        )

    def _flow(self, first, second):
        costs = cdist(first[1], second[1])
        rows, columns = linear_sum_assignment(costs)
        return first[2][rows], second[2][columns], costs[rows, columns]


class WholeImage:
    def node(self, tree):
        return len(tree) - 1

    def match(self, a, b):
        return rm.Matching(a, b, np.array([[self.node(a), self.node(b)]]), np.ones(1))


class LargestChild(WholeImage):
    def node(self, tree):
        return np.argmax(tree.moments.area[:-1])

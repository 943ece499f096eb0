"""Fit the default weights of the matcher for masks, on generated pairs only.

The true selection of each pair should outscore each of its near rivals. The loss is logistic, so that
scores are log odds and the confidence comes out calibrated.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from napari_regionmatch.matching.objects.passes import WEIGHTS, last_pass
from scipy import optimize, special

import napari_regionmatch as rm
from napari_regionmatch.matching.selection import alternatives, conflicts, heaviest_independent_set
from napari_regionmatch.problem import Problem

from .simulated import assortment

_MISHAPS = 1e-3
_PRIOR = 4.0


class Example:
    """The candidates of one pair, and the verdict on each of their links: 1 right, -1 wrong, 0 neither."""

    def __init__(self, case, scored):
        links, self.holds = scored.distinct_links
        codes = scored.a.tree.labels[links[:, 0]] << 32 | scored.b.tree.labels[links[:, 1]]
        right, doubtful = (
            np.isin(codes, [] if rows is None else rows[:, 0].astype(np.int64) << 32 | rows[:, 1])
            for rows in (case.links, case.doubtful)
        )
        self.verdicts = np.where(right, 1.0, doubtful - 1.0)
        self.names, self.features = list(scored.features), np.stack(list(scored.features.values()), 1)
        self.graph = conflicts(scored.a, scored.b)

    def shortfalls(self, weights):
        """Each worse rival's features, less the true selection's, and a weight that counts the rival once."""
        scores, merit = self.features @ weights, self.holds @ self.verdicts
        clean = np.flatnonzero((self.holds @ (self.verdicts < 0) == 0) & (merit > 0))
        truth = np.zeros(len(scores), bool)
        truth[clean] = heaviest_independent_set(
            self.graph[clean][:, clean], (1000 * merit + scores.clip(-99, 99))[clean]
        )
        changes = alternatives(self.graph, scores, truth)
        changes = changes[np.flatnonzero((changes @ merit < 0) & (changes @ scores > -12))]
        return changes @ self.features, 1 / np.maximum((changes > 0).sum(1), 1)


def fit(examples, start):
    weights, rivals = start, []
    for _ in range(4):
        rivals = [*rivals[-len(examples) :], *(example.shortfalls(weights) for example in examples)]
        differences, counts = (np.concatenate(column) for column in zip(*rivals))

        def loss(weights, differences=differences, counts=counts):
            # Now and then the map is off and the truth is out of reach: that must not bend the weights.
            wins = special.expit(-differences @ weights)
            gradient = differences.T @ (counts * wins * (1 - wins) / (wins + _MISHAPS)) + _PRIOR * weights
            return _PRIOR * weights @ weights / 2 - counts @ np.log(wins + _MISHAPS), gradient

        weights = optimize.minimize(loss, weights, jac=True, method="L-BFGS-B").x
    return weights


def examples_of(pairs, weights):
    for case in pairs:
        a, b = (rm.build_tree(labels=labels) for labels in (case.labels_a, case.labels_b))
        found = last_pass(
            Problem(a, b, rm.Settings(), np.ones(len(a), bool), np.ones(len(b), bool), weights=weights)
        )
        if not isinstance(found, str):
            yield Example(case, found.scored)


def refit(pairs):
    """New weights. Those of intensity and kinship, which these pairs do not exercise, stay as they are."""
    examples = list(examples_of(pairs, WEIGHTS))
    names = examples[0].names
    fitted = fit(examples, np.array([WEIGHTS[name] for name in names]))
    return WEIGHTS | {
        name: round(float(weight), 2) for name, weight in zip(names, fitted) if name != "intensity"
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the weights.json to write")
    parser.add_argument("--pairs", type=int, default=350)
    args = parser.parse_args()
    args.out.write_text(
        json.dumps(refit(assortment(args.pairs, np.random.default_rng(100))), indent=2) + "\n"
    )


if __name__ == "__main__":
    main()

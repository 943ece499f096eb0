"""Fit the default weights of every feature, on generated pairs only."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from ...problem import Problem
from ...registration.judge import Refusal
from ...registration.register import Registration
from ...settings import Settings
from ...tree.build import build_tree
from ...tree.links import among, joined_sets, no_links
from ...tree.points import tree_of_points
from ...tree.tree import Tree
from ..candidates import Candidates
from ..confidence import Decision
from ..engine import settle
from ..selection import select
from . import simulation
from .likelihood import Choices, most_likely_weights
from .simulation import MaskPair

# Features that are log-likelihood ratios, so that 1 is the weight to expect. It is 0 for the others.
_RATIOS = {
    "position",
    "size",
    "shape",
    "intensity",
    "measurements",
    "presence",
    "support",
    "rarity",
    "room",
    "readiness",
}
_SPREADS = 1.0, 0.1  # of the prior of the other weights, and of those
# Enough for the truth to have left the features. In a recording, more would let the pair's rates stray.
_PASSES = {False: 4, True: 2}
_ON_TRACK = 0.75  # the share of right links below which the map has failed, which no weights mend
_NO_SUPPORT = 0.2
_FULL_SAY = 200  # links: a pair with more counts no more
_SURPRISE, _USUAL_SURPRISES = 0.003, 3
_REMOTE = 1e-7  # the chance below which a wrong candidate teaches nothing


class KnownPair(NamedTuple):
    """A problem, a start for it, and its true and doubtful links between nodes."""

    problem: Problem
    start: Registration | None
    links: np.ndarray
    doubtful: np.ndarray
    passes: int = 1


def mask_pairs(count: int, rng: Generator) -> Iterator[tuple[MaskPair, bool]]:
    """Pairs of all kinds, and whether each is two frames of a recording."""
    for k in range(count):
        ndim, kind = 2 + (k % 5 == 4), k % 9
        objects = int(rng.integers(40, 300))
        if kind < 4:
            pair = simulation.living(
                rng, objects, ndim, *((1.0, 1) if kind == 3 else (None, rng.choice([1, 2])))
            )
        elif kind == 4:
            pair = (simulation.sections if k % 2 else simulation.footprints)(rng, objects + 100)
        elif kind == 5:
            pair = simulation.grown(simulation.living(rng, objects + 60, ndim, 1.0).labels_a, rng)
        else:
            fixed = (
                simulation.sections(rng, 350)
                if k % 4 == 0
                else simulation.living(rng, 350, ndim, rng.choice([0.3, 0.6, 1, 1]))
            )
            pair = simulation.resegmented(fixed.labels_a, rng)
        replaced = rng.random() < (0.04 if kind < 6 else 0.4) and np.mean(pair.labels_b > 0) > 0.5
        yield simulation.partly_replaced(pair, rng) if replaced else pair, kind < 4 and not replaced


def known_objects(count: int, rng: Generator) -> Iterator[KnownPair]:
    """Masks, some with images or with nuclei, and the centres of some of them."""
    for k, (pair, recorded) in enumerate(mask_pairs(count, rng)):
        masks = [[labels] for labels in (pair.labels_a, pair.labels_b)]
        if k % 4 == 1 and recorded and np.mean(pair.labels_a > 0) > 0.5:
            masks = [[labels, simulation.nuclei(labels, rng)] for (labels,) in masks]
        images = simulation.stained(pair, rng) if k % 7 == 0 else (None, None)
        a, b = (build_tree(image, labels=labels) for image, labels in zip(images, masks))
        links, doubtful = (_as_nodes(a, b, rows) for rows in (pair.links, pair.doubtful))
        settings = Settings(tracking=bool(recorded and rng.random() < 0.6))
        yield _started(Problem.whole(a, b, settings), links, doubtful, recorded, rng)
        if k % 4 == 0 and k % 9 != 3 and a.n_masks == 1:
            nodes = [np.flatnonzero(tree.mask_index == 0) for tree in (a, b)]
            points = [tree_of_points(tree.moments.centroid[own]) for tree, own in zip((a, b), nodes)]
            links, doubtful = (
                np.stack(list(map(np.searchsorted, nodes, rows.T)), 1) for rows in (links, doubtful)
            )
            yield _started(Problem.whole(points[0], points[1], settings), links, doubtful, recorded, rng)


def _as_nodes(a: Tree, b: Tree, rows: np.ndarray) -> np.ndarray:
    """Links between ids, at every level that has them."""
    found = [no_links()]
    for level in range(a.n_masks):
        has_a, has_b = (
            np.isin(ids, tree.labels[tree.mask_index == level]) for tree, ids in zip((a, b), rows.T)
        )
        found.append(np.c_[a.nodes(rows[has_a & has_b, 0], level), b.nodes(rows[has_a & has_b, 1], level)])
    return np.concatenate(found)


def _started(
    problem: Problem, links: np.ndarray, doubtful: np.ndarray, recorded: bool, rng: Generator
) -> KnownPair:
    """Starting from such true links as a search for the pose would find."""
    if rng.random() < 0.5:  # the engine puts the two sides in an order of its own
        problem, links, doubtful = problem.swapped(), links[:, ::-1], doubtful[:, ::-1]
    single = links[np.bincount(groups := joined_sets(links))[groups] == 1]
    given = links if recorded or 2 * len(single) < groups.max(initial=0) else single
    start = Registration.of_links(problem, given, np.ones(len(given)), np.eye(problem.a.ndim))
    start = replace(start, pieces=[start.pieces[0]._replace(given=bool(rng.random() < 0.5))])
    return KnownPair(problem, start, links, doubtful, _PASSES[recorded])


def refitted(weights: dict[str, float], pairs: list[KnownPair]) -> dict[str, float]:
    """Better weights, from the candidates that the engine finds with these."""
    terms, start = [], np.array(list(weights.values()), float)
    for known in pairs:
        found = settle(replace(known.problem, weights=weights), known.start, known.passes)
        if not isinstance(found, Refusal) and among(found.decision.links, known.links).mean() > _ON_TRACK:
            candidates, truth = _with_truth(found.last.candidates, found.decision, known)
            features, say = candidates.table(weights), min(_FULL_SAY / len(known.links), 1)
            # A few pairs on which the engine has gone astray would otherwise outweigh all the rest.
            surprises = np.count_nonzero(
                Choices(candidates, features, 0 * truth).chances(start)[truth > 0] < _SURPRISE
            )
            say /= 1 + surprises / _USUAL_SURPRISES
            terms += [
                (say, Choices(candidates, features, truth)),
                (-say, Choices(candidates, features, 0 * truth)),
            ]
    expected = np.array([float(name.split("_")[0] in _RATIOS) for name in weights])
    fitted = most_likely_weights(terms, start, expected, np.where(expected, *_SPREADS[::-1]))
    return dict(zip(weights, fitted.round(2).tolist()))


def _with_truth(
    candidates: Candidates, decision: Decision, known: KnownPair
) -> tuple[Candidates, np.ndarray]:
    """The candidates that are true or could pass for it, and 1 or -1 for each."""
    links, holds = candidates.distinct_links
    true = among(links, known.links)
    right, wrong = holds @ true, holds @ ~(true | among(links, known.doubtful))
    truth, fair = wrong == 0, np.ones(len(candidates), bool)
    if not candidates.approximate:
        truth = select(
            candidates.a, candidates.b, truth * (right > 0) * (right + expit(decision.scores) / 100)
        )
        fair = truth | (wrong > 0) | (right == holds.sum(1))
        # Where the true group was no candidate, or the map had no support, no weights are to blame.
        support = sum(values for name, values in candidates.features.items() if name.startswith("support"))
        fair &= ~(truth & (support < np.log(_NO_SUPPORT)))
        missed = known.links[~among(known.links, links[holds[np.flatnonzero(truth & fair)].indices])]
        for side, nodes in zip((candidates.a, candidates.b), missed.T):
            fair &= side.sources @ np.isin(np.arange(len(side.tree)), nodes) == 0
    rows = np.flatnonzero(fair & (truth | (decision.chances > _REMOTE)))
    return candidates[rows], np.where(truth, 1, -1)[rows]

"""What the steps of a movie tell each other: how often things happen, and how objects move."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...matching.result import Matching
from ...problem import Prior
from ...registration.objects.cloud import ball_radius, near_border
from ...registration.objects.student_t import fit_variance, log_density
from ...tree.regions import Regions

SURE = 0.9  # the confidence from which other images do not question a link
# Rates and speeds change along a movie, so the other steps count as no more than this many objects.
_MOST_OBJECTS, _MOST_MOVES = 50, 10
_FEWEST_ANCHORS = 12  # a map through fewer follows each object, and hides its move
_ROUNDING = 0.1  # squared pixels: the variance that outlines alone give a move
_PERSISTENCES = np.linspace(-0.5, 1, 16)  # from jitter about a fixed place to a straight line
_PROOF = 5.0  # the log-likelihood that headings must gain on the whole series
_TURNING = 0.05  # the share of objects that forget their heading at any step
_SAMPLE = 3000


class Moves(NamedTuple):
    """A step's moves, apart from the flow of the whole, in the units of the spacing.

    Attributes
    ----------
    landed : (N, ndim) array
        Where the flow alone takes each node of A.
    links, moves, confidence : arrays
        Of the one-to-one matches.
    """

    landed: np.ndarray
    links: np.ndarray
    moves: np.ndarray
    confidence: np.ndarray

    @classmethod
    def of(cls, step: Matching) -> "Moves":
        a, b, single = step.tree_a, step.tree_b, is_one_to_one(step.links)
        landed, links = a.moments.centroid, step.links[single]
        if step.mapping and (len(links) >= _FEWEST_ANCHORS or not step.settings.tracking):
            landed = step.mapping(landed / a.spacing) * b.spacing
        moves = b.moments.centroid[links[:, 1]] - landed[links[:, 0]]
        return cls(landed, links, moves, step.confidence[single])

    def by_node(self, side: int, count: int) -> np.ndarray:
        """(count, ndim + 1) each node's move and then its confidence, which is 0 if it has none."""
        table = np.zeros((count, self.moves.shape[1] + 1))
        table[self.links[:, side]] = np.c_[self.moves, self.confidence]
        return table


def is_one_to_one(links: np.ndarray) -> np.ndarray:
    """Which links share no node with another."""
    return np.all([np.bincount(nodes)[nodes] == 1 for nodes in links.T], axis=0)


def pooled_priors(steps: Sequence[Matching], moves: Sequence[Moves]) -> list[dict[int, Prior]]:
    """For each step and mask, what all the other steps showed."""
    priors: list[dict[int, Prior]] = [{} for _ in steps]
    for level in range(steps[0].tree_a.n_masks):
        counts = [_counts(*step, level) for step in zip(steps, moves)]
        totals: list[Any] = [sum(column) for column in zip(*counts)]
        for own, of_step in zip(counts, priors):
            groups, lost, seen, count, squares = (total - part for total, part in zip(totals, own))
            share = _MOST_OBJECTS / max(groups.sum(), _MOST_OBJECTS)
            variance = squares / count if count > 0 else 0.0
            of_step[level] = Prior(
                share * groups, share * lost, share * seen, min(count, _MOST_MOVES), variance
            )
    return priors


def _counts(step: Matching, moves: Moves, level: int) -> tuple[Any, ...]:
    """The fields of a `Prior`, with the variance summed over the moves."""
    groups, lost, seen = np.zeros(3), np.zeros((2, 2)), np.zeros((2, 2))
    if not len(links := step.links[step.tree_a.mask_index[step.links[:, 0]] == level]):
        return groups, lost, seen, 0.0, 0.0
    for side, tree in enumerate((step.tree_a, step.tree_b)):
        nodes, partners = (
            np.flatnonzero(tree.mask_index == level),
            np.bincount(links[:, side], minlength=len(tree)),
        )
        moments = tree.moments[nodes]
        edge = near_border(tree, moments.centroid, moments.covariance).any(1)
        lost[side], seen[side] = np.bincount(edge, partners[nodes] == 0, 2), np.bincount(edge, minlength=2)
        groups[1 + side] = (partners > 1).sum()
    own = step.tree_a.mask_index[moves.links[:, 0]] == level
    groups[0], weights, ndim = own.sum(), moves.confidence[own], step.tree_a.ndim
    squared = (moves.moves[own] ** 2).sum(1) / np.median(ball_radius(moments.area, ndim)) ** 2
    variance = fit_variance(squared, weights, ndim, squared.mean() / ndim + 1e-3) if own.any() else 0.0
    return groups, lost, seen, weights.sum(), weights.sum() * variance


class Motion(NamedTuple):
    """An object's move is its last one times `persistence`, plus noise.

    `variance` is that of any move, and `remaining` that of the noise.
    """

    persistence: float
    variance: float
    remaining: float

    @classmethod
    def fit(cls, steps: Sequence[Matching], moves: Sequence[Moves]) -> "Motion | None":
        """On the finest mask. None unless an object's last move helps to predict its next."""
        rows, ndim = [], steps[0].tree_a.ndim
        for step, before, after in zip(steps, moves, moves[1:]):
            tree = step.tree_b
            both = np.c_[before.by_node(1, len(tree)), after.by_node(0, len(tree))]
            rows.append(both[(both[:, ndim] * both[:, -1] > 0) & (tree.mask_index == tree.n_masks - 1)])
        if not sum(map(len, rows)):
            return None
        table = np.concatenate(rows)[:: sum(map(len, rows)) // _SAMPLE + 1]
        last, move, weights = table[:, :ndim], table[:, ndim + 1 : -1], table[:, ndim] * table[:, -1]
        floor = _ROUNDING * min(steps[0].tree_a.spacing) ** 2

        def fitted(persistence: float) -> tuple[float, float, float]:
            squared = ((move - persistence * last) ** 2).sum(1)
            variance = fit_variance(squared, weights, ndim, floor) + floor
            return weights @ log_density(squared, variance, ndim), persistence, variance

        (likelihood, persistence, remaining), (plain, _, variance) = (
            max(map(fitted, _PERSISTENCES)),
            fitted(0),
        )
        return cls(persistence, variance, remaining) if likelihood - plain > _PROOF else None


@dataclass(frozen=True, eq=False)
class Headings:
    """The log odds that the moves before and after one step add to its pairs of regions.

    `landed` and `centres` are the places of A's nodes and of B's, in B. `before` and `after` are their moves
    in the neighbouring steps, as `Moves.by_node` gives them.
    """

    motion: Motion
    landed: np.ndarray
    centres: np.ndarray
    before: np.ndarray
    after: np.ndarray

    @classmethod
    def of(cls, motion: Motion, steps: Sequence[Matching], moves: Sequence[Moves], k: int) -> "Headings":
        """For step `k`."""
        sides = []
        for tree, other, side in ((steps[k].tree_a, k - 1, 1), (steps[k].tree_b, k + 1, 0)):
            known = np.zeros((len(tree), tree.ndim + 1))
            if 0 <= other < len(steps):
                known = moves[other].by_node(side, len(tree)) * (tree.mask_index == tree.n_masks - 1)[:, None]
            sides.append(known)
        return cls(motion, moves[k].landed, steps[k].tree_b.moments.centroid, *sides)

    def __call__(self, a: Regions, b: Regions) -> np.ndarray:
        (persistence, variance, remaining), ndim = self.motion, a.tree.ndim
        move, odds = _mean(b, self.centres) - _mean(a, self.landed), np.zeros(len(a))
        plain = log_density((move**2).sum(1), variance, ndim)
        for known in (_mean(a, self.before), _mean(b, self.after)):
            expected = log_density(((move - persistence * known[:, :-1]) ** 2).sum(1), remaining, ndim)
            odds += np.log1p((1 - _TURNING) * known[:, -1] * np.expm1(expected - plain))
        return odds


def _mean(regions: Regions, values: np.ndarray) -> np.ndarray:
    pixels = regions.tree.moments.pixels[:, None]
    return regions.sources @ (pixels * values) / (regions.sources @ pixels)

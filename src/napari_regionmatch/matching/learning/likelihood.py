"""The one learner: the weights under which what is known is most probable (a conditional random field)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize
from scipy.special import expit

from ..belief_propagation import BeliefGraph
from ..candidates import Candidates

_FORCED = 60.0  # log odds that settle a candidate either way
_MOST_STEPS = 80
_LONGEST_STEP = 10.0  # in about standard errors
_HALVINGS = 10
_NO_GAIN = 0.01  # nats


@dataclass(frozen=True, eq=False)
class Choices:
    """All the ways to choose among some candidates, with the (K, F) `features` that score them.

    `verdicts` is 1 for a candidate that must be chosen, -1 for one that must not, and 0 for the others.
    """

    candidates: Candidates
    features: np.ndarray
    verdicts: np.ndarray

    @cached_property
    def _open(self) -> np.ndarray:
        return np.flatnonzero(self.verdicts >= 0)

    @cached_property
    def _graph(self) -> BeliefGraph:
        return BeliefGraph(self.candidates.a[self._open], self.candidates.b[self._open])

    def chances(self, weights: np.ndarray) -> np.ndarray:
        """(K,) of each candidate."""
        chances, scores = (
            np.zeros(len(self.features)),
            (self.features @ weights + _FORCED * self.verdicts)[self._open],
        )
        chances[self._open] = expit(scores) if self.candidates.approximate else self._graph.marginals(scores)
        return chances


def most_likely_weights(
    terms: Sequence[tuple[float, Choices]], start: np.ndarray, expected: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    """Maximise a sum of factors times the log odds of choices, under a normal prior.

    The log probability of some verdicts is the term `(1, choices with them)` plus `(-1, choices without)`.
    """
    # In these axes the loss is about equally steep every way, so that few steps are needed.
    curvature = np.diag(spreads**-2.0)
    for factor, choices in terms:
        if factor < 0:
            chances = choices.chances(start)
            curvature -= factor * (choices.features.T * (chances * (1 - chances))) @ choices.features
    axes = np.linalg.inv(np.linalg.cholesky(curvature)).T

    def slopes(steps: np.ndarray) -> np.ndarray:
        weights = start + axes @ steps
        means = sum(factor * (choices.chances(weights) @ choices.features) for factor, choices in terms)
        return ((weights - expected) / spreads**2 - means) @ axes

    # Quasi-Newton steps by gradients alone, which belief propagation gives better than values.
    inverse = optimize.BFGS(exception_strategy="damp_update", init_scale=1.0)
    inverse.initialize(len(start), "inv_hess")
    steps = np.zeros(len(start))
    slope = slopes(steps)
    for _ in range(_MOST_STEPS):
        step = -inverse.dot(slope)
        if -step @ slope < _NO_GAIN:
            break
        step *= min(1, _LONGEST_STEP / np.linalg.norm(step))
        for _ in range(_HALVINGS):  # until it no longer overshoots by much
            if (later := slopes(steps + step)) @ step < -slope @ step / 2:
                break
            step /= 2
        else:
            break
        inverse.update(step, later - slope)
        steps, slope = steps + step, later
    return start + axes @ steps

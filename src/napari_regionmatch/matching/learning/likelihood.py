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
_MOST_STEPS = 150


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

    def marginals(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """Each candidate's chance, and the log of the summed odds of all the choices."""
        chances, forced = np.zeros(len(self.features)), _FORCED * self.verdicts[self._open]
        scores = (self.features @ weights)[self._open] + forced
        if self.candidates.approximate:
            chances[self._open], total = expit(scores), float(np.logaddexp(scores, 0).sum())
        else:
            chances[self._open], total = self._graph.marginals(scores)
        return chances, total - forced.sum()


def most_likely_weights(
    terms: Sequence[tuple[float, Choices]], start: np.ndarray, expected: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    """Maximise a sum of factors times log odds, under a normal prior of `expected` weights and `spreads`.

    The log probability of some verdicts is the term `(1, choices with them)` plus `(-1, choices without)`.
    """
    # In these axes the loss is about equally steep every way, so that few steps are needed.
    curvature = np.diag(spreads**-2.0)
    for factor, choices in terms:
        if factor < 0:
            chances = choices.marginals(start)[0]
            curvature -= factor * (choices.features.T * (chances * (1 - chances))) @ choices.features
    axes = np.linalg.inv(np.linalg.cholesky(curvature)).T

    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        weights = start + axes @ steps
        strays = (weights - expected) / spreads
        value, slopes = strays @ strays / 2, strays / spreads
        for factor, choices in terms:
            chances, total = choices.marginals(weights)
            value, slopes = value - factor * total, slopes - factor * (chances @ choices.features)
        return value, slopes @ axes

    options = {"maxfun": _MOST_STEPS, "maxcor": 30, "gtol": 0.02, "ftol": 1e-7}
    return start + axes @ optimize.minimize(loss, 0 * start, jac=True, method="L-BFGS-B", options=options).x

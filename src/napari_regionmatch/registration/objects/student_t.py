"""How much true partners differ, and how much any two objects do, as Student-t distributions."""

import math

import numpy as np

from .cloud import Cloud, anisotropy

TAILS = 4.0  # degrees of freedom


def shape_freedom(ndim: int) -> int:
    """How many numbers an anisotropy has."""
    return ndim * (ndim + 1) // 2 - 1


def log_density(squared: np.ndarray, variance: np.ndarray | float, ndim: int) -> np.ndarray:
    """Of an isotropic Student-t, at squared distances from its centre."""
    constant = math.lgamma((TAILS + ndim) / 2) - math.lgamma(TAILS / 2)
    spread = TAILS * variance
    return constant - ndim / 2 * np.log(np.pi * spread) - (TAILS + ndim) / 2 * np.log1p(squared / spread)


def robust_weights(squared: np.ndarray, ndim: int) -> np.ndarray:
    """How much residuals count in a fit, given their squares over the variance: an outlier counts little."""
    return (TAILS + ndim) / (TAILS + squared)


def fit_variance(squared: np.ndarray, weights: np.ndarray, ndim: int, guess: float) -> float:
    """The Student-t that fits weighted squared residuals. `guess` counts as one of them."""
    variance = (weights @ squared / ndim + guess) / (weights.sum() + 1)
    for _ in range(8):
        says = squared / ndim * robust_weights(squared / variance, ndim)
        variance = (weights @ says + guess) / (weights.sum() + 1)
    return float(variance)


def size_trend(
    squared: np.ndarray, weights: np.ndarray, log_radii: np.ndarray, guess: float = 0.0
) -> tuple[float, float]:
    """The power of the radius that squared residuals grow with, and the log radius to count it from."""
    if not weights.any():
        return 0.0, 0.0
    middle = np.average(log_radii, weights=weights)
    x, y = log_radii - middle, np.log(squared + 0.05 * np.median(squared) + 1e-12)
    return float(np.clip(((weights * x) @ y + 3 * guess) / ((weights * x) @ x + 3), -2.5, 2.5)), float(middle)


def chance_variances(a: Cloud, b: Cloud) -> np.ndarray:
    """How much the log radius and the anisotropy differ between an object of A and any object of B."""
    rng = np.random.default_rng(0)
    i, j = rng.integers(len(a), size=500), rng.integers(len(b), size=500)
    return _variances(a, i, b, j)


def neighbour_variances(cloud: Cloud) -> np.ndarray:
    """`chance_variances` between neighbours. Where size and shape go with the place, that is much less."""
    some = np.arange(0, len(cloud), len(cloud) // 100 + 1)
    i, j = some.repeat(cloud.neighbours[:, :5].shape[1]), cloud.neighbours[some, :5].ravel()
    return _variances(cloud, i, cloud, j)


def shape_variance_by_size(cloud: Cloud) -> float:
    """How much the anisotropy differs between objects of one size. Among rods, the one tells the other."""
    order = np.argsort(cloud.radii)
    step = len(order) // 200 + 1
    return float(_variances(cloud, order[:-1:step], cloud, order[1::step])[1])


def _variances(a: Cloud, i: np.ndarray, b: Cloud, j: np.ndarray) -> np.ndarray:
    ones = np.ones(len(i))
    larger = np.log(b.radii[j] / a.radii[i])
    unlike = ((anisotropy(a.moments.covariance[i]) - anisotropy(b.moments.covariance[j])) ** 2).sum((1, 2))
    size = fit_variance((larger - np.median(larger)) ** 2, ones, 1, 1e-2)
    return np.array([size, fit_variance(unlike, ones, shape_freedom(a.tree.ndim), 1e-2)])

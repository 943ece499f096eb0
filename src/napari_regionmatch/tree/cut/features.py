"""What the scorers see of a region and of a border: ratios, so that gain and offset play no part."""

import numpy as np

from ..moments import Moments
from .cues import (
    ACROSS,
    BLANK,
    BLURS,
    CEILINGS,
    CUES,
    EXTENT,
    FLOORS,
    FRAME,
    HIGH_SIDE,
    LINES,
    LOW_SIDE,
    NOISE,
    SHAPE,
    SLOPES,
    SQUARE,
    RegionGraph,
)

LOG_SIZE = 0  # the column of a region's features that holds the log of its diameter
FORM = [LOG_SIZE, 1, 3]  # with roughness, and the misfit of an ellipse
TRAITS = 14  # so many leading columns say what kind of object a region is
_ON_FRAME = 4
_VALUE = BLURS.start
_FINEST = 0.003  # of the picture's range: smaller differences count as none


def region_features(sums: np.ndarray, rims: np.ndarray, steps: tuple[float, ...]) -> np.ndarray:
    """From the sums over each region and along its outline."""
    inside, rim = _means(sums[:, :CUES]), _means(rims)
    value, spread, edge = inside[_VALUE], _spread(inside), rim[SLOPES.start]
    contrast = np.abs(value - rim[LOW_SIDE]) + spread + _FINEST
    rises = np.array([value - rim[_VALUE], value - rim[LOW_SIDE], value - rim[HIGH_SIDE]])
    return _columns(
        *_shape(sums, rims, steps),
        np.arcsinh((value - rim[LOW_SIDE]) / (10 * _FINEST)),
        np.arcsinh(value / (10 * _FINEST)),
        np.log(edge + _FINEST),
        *(2 * rises / contrast).clip(-4, 4),
        *np.log((np.array([spread, _spread(rim), edge]) + _FINEST) / contrast),
        np.log((edge + _FINEST) / (inside[SLOPES.start] + _FINEST)),
        rim[ACROSS],
        np.full(len(sums), len(steps) - 2),
        np.full(len(sums), np.log(max(steps) / min(steps))),
        *_surroundings(inside),
        *_surroundings(rim),
    )


def border_features(graph: RegionGraph, rims: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Of the borders in `rows`: the smaller region, the larger, what lies between them, and their union."""
    sums, shared, ends = graph.sums, graph.borders[rows], graph.ends[rows]
    small, large = np.where(sums[ends[:, :1], EXTENT] <= sums[ends[:, 1:], EXTENT], ends, ends[:, ::-1]).T
    own, along = region_features(sums, rims, graph.steps), _means(shared)
    inside, rim = _means(sums[:, : _VALUE + 1]), _means(rims[:, : _VALUE + 1])
    values, outlines = (np.array([side[_VALUE, small], side[_VALUE, large]]) for side in (inside, rim))
    dips, step = values - along[_VALUE], values[0] - values[1]
    unit = np.abs(dips).sum(0) + np.abs(values - outlines).sum(0) + _FINEST
    floors = values - along[FLOORS.start + 1]
    section = np.minimum(sums[small, EXTENT], sums[large, EXTENT]) ** (1 - 1 / len(graph.steps))
    between = _columns(
        *_shape(
            sums[small] + sums[large], rims[small, :1] + rims[large, :1] - 2 * shared[:, :1], graph.steps
        ),
        *(np.log(shared[:, EXTENT] / whole) for whole in (rims[small, EXTENT], rims[large, EXTENT], section)),
        *(np.log((along[SLOPES.start] + _FINEST) / (rim[SLOPES.start, k] + _FINEST)) for k in (small, large)),
        *np.arcsinh(4 * np.array([*dips, step, *(outlines - along[_VALUE]), *floors]) / unit),
        *np.arcsinh(np.array([*dips, step]) / (along[NOISE] + _FINEST)),
        *np.arcsinh(4 * np.array([*dips, step]) / (np.abs(floors).max(0) + _FINEST)),
        np.arcsinh(4 * (along[HIGH_SIDE] - along[LOW_SIDE]) / unit),
        along[ACROSS],
        *_surroundings(along),
    )
    return np.hstack([own[small], own[large], between])


def against_others(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How each region compares with the image's objects, which have `weights`."""
    traits, shares = features[:, :TRAITS], (weights + 1e-9) / (weights + 1e-9).sum()
    unusual = traits - shares @ traits
    common = np.broadcast_to([np.log1p(weights.sum()), shares @ weights], (len(traits), 2))
    scaled = np.arcsinh(unusual / (shares @ np.abs(unusual) + 0.05))
    return np.c_[traits[:, _ON_FRAME], unusual, scaled, common]


def _shape(sums: np.ndarray, rims: np.ndarray, steps: tuple[float, ...]) -> list[np.ndarray]:
    """Size, roughness, elongation, how far it is from an ellipse, and the share of outline on the frame."""
    ndim, covariance = len(steps), Moments(sums[:, SHAPE], steps).covariance
    log_side, outline = np.log(sums[:, EXTENT]) / ndim, rims[:, EXTENT] + sums[:, FRAME]
    if ndim == 2:  # far quicker than LAPACK
        determinant = covariance[:, 0, 0] * covariance[:, 1, 1] - covariance[:, 0, 1] ** 2
    else:
        determinant = np.einsum("ki,ki->k", covariance[:, 0], np.cross(covariance[:, 1], covariance[:, 2]))
    log_width = np.log(determinant) / (2 * ndim)
    log_ball = np.log(np.pi if ndim == 2 else 4 * np.pi / 3) / ndim
    return [
        log_side - log_ball + np.log(2),
        np.log(outline / (2 * ndim)) - (ndim - 1) * log_side,
        np.log(np.einsum("kii->k", covariance) / ndim) / 2 - log_width,
        np.log(np.maximum(log_width + np.log(ndim + 2) / 2 + log_ball - log_side, 0) + 0.003),
        sums[:, FRAME] / outline,
    ]


def _surroundings(means: np.ndarray) -> list[np.ndarray]:
    """A place's filter responses, against the range of values around it."""
    ranges = means[CEILINGS] - means[FLOORS] + _FINEST
    signed = np.vstack([means[LINES], np.diff(means[BLURS], axis=0)])
    return [
        *np.log(ranges),
        *np.arcsinh(8 * (means[_VALUE] - means[FLOORS]) / ranges),
        *((means[CEILINGS] - means[_VALUE]) / ranges),
        *np.arcsinh(20 * signed / ranges[1]),
        *np.log((np.vstack([means[SLOPES], means[NOISE], _spread(means)]) + _FINEST / 3) / ranges[1]),
        np.arcsinh(4 * means[_VALUE] / ranges[1]),
        means[BLANK],
    ]


def _means(sums: np.ndarray) -> np.ndarray:
    """(cues, regions)"""
    return (sums / np.maximum(sums[:, :1], 1e-9)).T.astype(np.float32, order="C")


def _spread(means: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(means[SQUARE] - means[_VALUE] ** 2, 0))


def _columns(*columns: np.ndarray) -> np.ndarray:
    return np.array(columns, np.float32).T

"""Lay whole on whole by iterated closest points, from many turns at once (Besl and McKay, 1992)."""

import numpy as np

from ...tree.neighbours import nearest
from ..transforms import fit_similarity
from .cloud import Cloud

_POINTS = 100
_STEPS = 4
_FINALISTS = 40  # turns that are refined


def closest_poses(a: Cloud, b: Cloud, turns: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The linear parts and shifts of the `count` best poses that pair the objects differently, the best first.

    They start from (K, ndim, ndim) scaled `turns` about the two middles, and keep their scale.
    """
    centre, landing = (np.average(cloud.points, 0, cloud.moments.area) for cloud in (a, b))
    points, landings = a.points[:: len(a) // _POINTS + 1] - centre, np.tile(landing, (len(turns), 1, 1))
    for step in range(_STEPS + 1):
        gaps, partners = (x[..., 0] for x in nearest(b.index, points @ turns.swapaxes(1, 2) + landings, 1))
        best = np.argsort(np.minimum(gaps, b.pitch).sum(1), kind="stable")[:_FINALISTS]
        turns, landings, gaps, partners = turns[best], landings[best], gaps[best], partners[best]
        if step == _STEPS or not len(turns):
            break
        weights = 1 / (1 + (2 * gaps[..., None] / b.pitch) ** 2) ** 2
        sources, targets = (
            (weights * x).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
            for x in (points, b.points[partners])
        )
        determinants = np.linalg.det(turns)
        fitted = fit_similarity(weights * (points - sources), b.points[partners] - targets, determinants < 0)
        resize = (abs(np.linalg.det(fitted) / determinants) ** (1 / len(centre)))[:, None, None]
        turns = np.where(resize > 1e-6, fitted / np.maximum(resize, 1e-6), turns)
        landings = targets - sources @ turns.swapaxes(1, 2)
    first = np.sort(np.unique(partners, axis=0, return_index=True)[1])[:count]
    return turns[first], landings[first, 0] - turns[first] @ centre

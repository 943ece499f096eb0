"""Lay whole on whole by iterated closest points, from many turns at once (Besl and McKay, 1992)."""

import numpy as np
from scipy.special import xlogy

from ...settings import Settings
from ...tree.neighbours import nearest
from ..transforms import Affine, fit_similarity, rotations
from .cloud import Cloud
from .object_pose import ObjectPose
from .student_t import log_density, robust_weights
from .triangle_hashing import filling_zoom, permitted

_POINTS = 100
_STEPS = 4
_REFITS, _PARTNERS, _NOISE = 12, 4, 0.3
_TURNS = {2: 72, 3: 1200}
_RIVALS = 10
_FINALISTS = 40  # turns that are refined


def closest_poses(a: Cloud, b: Cloud, turns: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The linear parts and shifts of the `count` best poses that pair objects differently, best first.

    They start from (K, ndim, ndim) scaled `turns` about the two middles.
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
        turns = np.where(
            resize > 1e-6,
            fitted / np.maximum(resize, 1e-6),
            turns,
        )
        landings = targets - sources @ turns.swapaxes(1, 2)
    first = np.sort(np.unique(partners, axis=0, return_index=True)[1])[:count]
    return turns[first], landings[first, 0] - turns[first] @ centre


def rigid_pose(a: Cloud, b: Cloud, start: Affine) -> ObjectPose:
    """The similarity near `start`, fitted to soft pairs by expectation-maximisation, with its evidence.

    A pose that does not bend can stand more noise than propagation can, which predicts from a few neighbours.
    """
    ndim, transform, variance, present = a.tree.ndim, start, (_NOISE * b.pitch) ** 2, 0.8
    crowding = np.median(b.log_density)
    for _ in range(_REFITS):
        gaps, others = nearest(b.index, transform(a.points), _PARTNERS)
        odds = present * np.exp(
            log_density(gaps**2, variance, ndim) - np.maximum(b.log_density[others], crowding)
        )
        totals = 1 - present + odds.sum(1)
        beliefs = odds / totals[:, None]
        weights = beliefs * robust_weights(gaps**2 / variance, ndim) + 1e-12
        variance = (weights * gaps**2).sum() / ndim / (beliefs.sum() + 1e-9) + (_NOISE * b.pitch) ** 2 / len(
            a
        )
        present, own = np.clip(beliefs.sum() / len(a), 0.5, 0.95), weights.sum(1, keepdims=True)
        targets = np.einsum("nk,nki->ni", weights, b.points[others]) / own
        centre, landing = (np.average(x, 0, own[:, 0]) for x in (a.points, targets))
        root, mirrored = np.sqrt(own), np.linalg.det(start.linear) < 0
        turn = fit_similarity(root * (a.points - centre), root * (targets - landing), mirrored)
        transform = Affine.through(turn, centre, landing)
    paired = np.flatnonzero(beliefs[:, 0] > 0.5)
    pairs = np.c_[paired, others[paired, 0]]
    fits = np.log(totals)
    # An object of B that several claim speaks for one of them only.
    claims = np.bincount(others.ravel(), beliefs.ravel())
    evidence = fits.sum() - xlogy(claims, np.maximum(claims, 1)).sum() / 2
    return ObjectPose(
        a=a,
        b=b,
        pairs=pairs,
        belief=beliefs[paired, 0],
        fits=fits[paired],
        jacobian=transform.linear,
        evidence=evidence,
    )


def whole_on_whole(a: Cloud, b: Cloud, settings: Settings) -> list[ObjectPose]:
    """The few similarities that lay all of A closest to all of B."""
    ndim, zoom = a.tree.ndim, filling_zoom(a, b)
    turns = zoom * rotations(ndim, _TURNS[ndim], mirror=True)
    found = zip(*closest_poses(a, b, turns[permitted(turns, settings)], _RIVALS))
    return [rigid_pose(a, b, Affine.through(linear, np.zeros(ndim), shift)) for linear, shift in found]

"""How the parts of a specimen lie, and how they move together from one specimen to the next."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..tree.neighbours import nearest
from .point_poses import Poses

COMPLETE_UP_TO = 32  # parts; in larger graphs each part is linked to its neighbours
NEIGHBOURS = 8
POSE_SLACK = 0.1  # how far a tried pose may be from the true one, in radii
TURNED = np.radians(40)


class Frame(NamedTuple):
    """Where a specimen lies: the model's `place` is at the caller's `origin + axes @ place`."""

    origin: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, places: np.ndarray, points: np.ndarray, rotate: bool, hand: int = 1) -> "Frame":
        """The frame that best lays `places` on `points`, where a row of NaN is left out."""
        known = ~np.isnan(points[:, 0])
        places, points = places[known], points[known]
        axes = Poses.fit(places[None], points[None], np.ones((1, len(points))), np.array([hand])).linear[0]
        if not rotate:
            axes = np.diag([*np.ones(len(axes) - 1), hand]) * np.linalg.norm(axes[0])
        return cls(points.mean(0) - axes @ places.mean(0), axes)

    @property
    def radius(self) -> float:
        """The root mean square distance of the parts from their centre."""
        return float(np.linalg.norm(self.axes[0]))

    @property
    def hand(self) -> int:
        return -1 if np.linalg.det(self.axes) < 0 else 1

    @property
    def turn(self) -> float:
        """The unsigned angle from upright."""
        trace = np.trace(self.axes) - (self.hand < 0) * 2 * self.axes[-1, -1]
        return float(np.arccos(np.clip((trace / self.radius - len(self.axes) + 2) / 2, -1, 1)))

    def points(self, places: np.ndarray) -> np.ndarray:
        return places @ self.axes.T + self.origin

    def places(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ self.axes / self.radius**2


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """A Gaussian over the places of all parts, in a frame where the specimen's radius is 1.

    Attributes
    ----------
    examples : (N, n, ndim) array
        Each example in its own frame, with its missing parts filled in.
    parents : (n, P) int array
        The earlier parts, padded with -1, on which each part's place depends. Few parents keep the
        precision matrix, and so the graph, sparse (Vecchia's approximation).
    jitter : float
        The error with which a place is measured.
    """

    examples: np.ndarray
    parents: np.ndarray
    jitter: float = 0.0

    @classmethod
    def fit(cls, marks: np.ndarray, rotate: bool, mirror: bool) -> tuple["ShapeModel", list[Frame]]:
        """Align (N, n, ndim) marks by generalised Procrustes analysis. Also returns each one's frame."""
        known = ~np.isnan(marks[..., 0])
        mean = marks[known.sum(1).argmax()]
        if not rotate and not mirror:  # start from the usual way up
            centred = marks - np.nanmean(marks, 1, keepdims=True)
            mean = np.nanmedian(centred / np.sqrt(np.nanvar(marks, 1).sum(1))[:, None, None], axis=0)
        for _ in range(5):
            mean = (mean - np.nanmean(mean, 0)) / np.sqrt(np.nanvar(mean, 0).sum())
            frames = [_best_frame(mean, points, rotate, mirror) for points in marks]
            places = np.array([frame.places(points) for frame, points in zip(frames, marks)])
            mean = np.nanmean(places, 0)
        return cls(np.where(known[..., None], places, mean), _parents(mean)), frames

    def frames(self, marks: np.ndarray, rotate: bool, mirror: bool) -> list[Frame]:
        """The frame that best lays the mean shape on each of (N, n, ndim) marks."""
        return [_best_frame(self.mean, points, rotate, mirror) for points in marks]

    def without(self, example: int) -> "ShapeModel":
        return replace(self, examples=np.delete(self.examples, example, axis=0))

    @cached_property
    def mean(self) -> np.ndarray:
        return self.examples.mean(0)

    @cached_property
    def edges(self) -> np.ndarray:
        """(E, 2) the pairs of parts whose places depend on each other directly."""
        families = np.c_[np.arange(len(self.parents)), self.parents]
        linked = np.zeros((len(families) + 1,) * 2, bool)
        linked[families[:, :, None], families[:, None]] = True
        return np.argwhere(np.triu(linked[:-1, :-1], 1))

    @cached_property
    def precision(self) -> np.ndarray:
        """(n, ndim, n, ndim) the inverse covariance."""
        count, ndim = self.mean.shape
        covariance, precision = self._covariance(), np.zeros((count * ndim,) * 2)
        if count <= COMPLETE_UP_TO:
            return np.linalg.inv(covariance).reshape(count, ndim, count, ndim)
        for part, parents in enumerate(self.parents):
            rows = (np.r_[part, parents[parents >= 0]][:, None] * ndim + np.arange(ndim)).ravel()
            joint = np.linalg.inv(covariance[np.ix_(rows, rows)])[:ndim]
            precision[np.ix_(rows, rows)] += joint.T @ np.linalg.solve(joint[:, :ndim], joint)
        return precision.reshape(count, ndim, count, ndim)

    def terms(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density as (n, K) node terms and (E, K, K) edge terms, for (n, K, ndim) places."""
        moves, parts, (first, second) = places - self.mean[:, None], np.arange(len(places)), self.edges.T
        nodes = -((moves @ self.precision[parts, :, parts]) * moves).sum(-1) / 2
        return nodes, -moves[first] @ self.precision[first, :, second] @ moves[second].swapaxes(1, 2)

    def completed(self, places: np.ndarray) -> np.ndarray:
        """(n, ndim) places, with each row of NaN at its likeliest place given the others."""
        moves, gaps = (places - self.mean).ravel(), np.isnan(places).ravel()
        rows = self.precision.reshape(moves.size, -1)[gaps]
        moves[gaps] = -np.linalg.solve(rows[:, gaps], rows[:, ~gaps] @ moves[~gaps])
        return self.mean + moves.reshape(places.shape)

    def surprise(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the other parts put each part, and (n,) its squared Mahalanobis distance from there."""
        parts = np.arange(len(places))
        pull = np.tensordot(self.precision, places - self.mean)
        away = np.linalg.solve(self.precision[parts, :, parts], pull[..., None])[..., 0]
        return places - away, (pull * away).sum(1)

    def _covariance(self) -> np.ndarray:
        """The examples' covariance, plus the stretches, bends and scatter that few examples cannot show."""
        mean, (count, _, ndim) = self.mean, self.examples.shape
        moves = (self.examples - mean) / np.sqrt(max(count - 1, 1))
        gaps, neighbours = nearest(KDTree(mean), mean, 2)
        least = (0.03 * np.median(gaps[:, 1])) ** 2 * (1 + 9 / count**2) + 1e-8
        variance = (moves**2).sum(0).mean() + least
        scatter = np.median(((moves - moves[:, neighbours[:, 1]]) ** 2).sum(0)) / 2
        unseen = mean.size / (mean.size + 2 * count)  # more examples leave less to guess
        smooth = variance * (mean @ mean.T + np.exp(-cdist(mean, mean, "sqeuclidean")))
        guessed = unseen * (smooth + scatter * np.eye(len(mean))) + (least + self.jitter**2) * np.eye(
            len(mean)
        )
        flat = moves.reshape(count, -1)
        return flat.T @ flat + np.kron(guessed + POSE_SLACK**2 * (1 + mean @ mean.T), np.eye(ndim))


def lie_any_way(marks: np.ndarray, mirror: bool) -> bool:
    """Whether a good share of the examples are turned far from their usual pose."""
    frames = ShapeModel.fit(marks, True, mirror)[1]
    turned = [
        np.mean([Frame(f.origin, f.axes @ np.linalg.inv(usual.axes)).turn > TURNED for f in frames])
        for usual in frames[:20]
    ]
    return bool(min(turned) > 0.3)


def _best_frame(mean: np.ndarray, points: np.ndarray, rotate: bool, mirror: bool) -> Frame:
    known = ~np.isnan(mean[:, 0])
    mean, points = mean[known], points[known]
    frames = [Frame.fit(mean, points, True, hand) for hand in ((1, -1) if mirror else (1,))]
    best = min(frames, key=lambda frame: np.nansum((frame.points(mean) - points) ** 2))
    # Among upright examples, a slight turn is part of the shape, but the odd one on its side is not.
    return best if rotate or best.turn > TURNED else Frame.fit(mean, points, False, best.hand)


def _parents(mean: np.ndarray) -> np.ndarray:
    count = len(mean)
    rank = np.random.default_rng(0).permutation(count)
    distances = np.where(rank < rank[:, None], cdist(mean, mean), np.inf)
    parents = np.argsort(distances, axis=1)[:, : count if count <= COMPLETE_UP_TO else NEIGHBOURS]
    return np.where(np.isfinite(np.take_along_axis(distances, parents, 1)), parents, -1)

"""How the parts of a specimen lie, and how they move together from one specimen to the next."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..registration.transforms import Affine, tilt
from ..tree.neighbours import nearest
from .frames import UPRIGHT, fit_frame, is_mirrored

COMPLETE_UP_TO = 32  # parts; in larger graphs each part is linked to its neighbours
NEIGHBOURS = 8
POSE_SLACK = 0.1  # how far a tried pose may be from the true one, in radii
_PROCRUSTES_ROUNDS = 5
_LEAST_MOVE = 0.03  # of the distance between parts: marks are never surer than this
_FEW_EXAMPLES = 3  # around this count, that floor is doubled
_TURNED_SHARE = 0.3  # of the examples, from which turned ones are no exception
_REFERENCES = 20  # examples that are tried as the usual pose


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
    def fit(cls, marks: np.ndarray, rotate: bool, mirror: bool) -> tuple["ShapeModel", list[Affine]]:
        """Align (N, n, ndim) marks by generalised Procrustes analysis. Also returns each one's frame."""
        known = ~np.isnan(marks[..., 0])
        mean = marks[known.sum(1).argmax()]
        if not rotate and not mirror:  # start from the usual way up
            centred = marks - np.nanmean(marks, 1, keepdims=True)
            mean = np.nanmedian(centred / np.sqrt(np.nanvar(marks, 1).sum(1))[:, None, None], axis=0)
        for _ in range(_PROCRUSTES_ROUNDS):
            mean = (mean - np.nanmean(mean, 0)) / np.sqrt(np.nanvar(mean, 0).sum())
            frames = [_best_frame(mean, points, rotate, mirror) for points in marks]
            places = np.array([frame.inverse(points) for frame, points in zip(frames, marks)])
            mean = np.nanmean(places, 0)
        return cls(np.where(known[..., None], places, mean), _parents(mean)), frames

    def frames(self, marks: np.ndarray, rotate: bool, mirror: bool) -> list[Affine]:
        """The frame that best lays the mean shape on each of (N, n, ndim) marks."""
        return [_best_frame(self.mean, points, rotate, mirror) for points in marks]

    def without(self, example: int) -> "ShapeModel":
        """The shape of all the other examples."""
        return replace(self, examples=np.delete(self.examples, example, axis=0))

    @cached_property
    def mean(self) -> np.ndarray:
        """(n, ndim) the mean place of each part."""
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
        least = (_LEAST_MOVE * np.median(gaps[:, 1])) ** 2 * (1 + (_FEW_EXAMPLES / count) ** 2) + 1e-8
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
    linears = np.array([frame.linear for frame in frames])
    turned = [np.mean(tilt(linears @ np.linalg.inv(usual)) > UPRIGHT) for usual in linears[:_REFERENCES]]
    return bool(min(turned) > _TURNED_SHARE)


def _best_frame(mean: np.ndarray, points: np.ndarray, rotate: bool, mirror: bool) -> Affine:
    frames = [fit_frame(mean, points, True, mirrored) for mirrored in (False, True)[: 1 + mirror]]
    best = min(frames, key=lambda frame: np.nansum((frame(mean) - points) ** 2))
    # Among upright examples, a slight turn is part of the shape, but the odd one on its side is not.
    return (
        best if rotate or tilt(best.linear) > UPRIGHT else fit_frame(mean, points, False, is_mirrored(best))
    )


def _parents(mean: np.ndarray) -> np.ndarray:
    count = len(mean)
    rank = np.random.default_rng(0).permutation(count)
    distances = np.where(rank < rank[:, None], cdist(mean, mean), np.inf)
    parents = np.argsort(distances, axis=1)[:, : count if count <= COMPLETE_UP_TO else NEIGHBOURS]
    return np.where(np.isfinite(np.take_along_axis(distances, parents, 1)), parents, -1)

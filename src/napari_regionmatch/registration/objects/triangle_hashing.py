"""Guesses at the pose, each valid near one object of A."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..._kernels import CORES
from ...progress import report
from ...settings import Settings
from ...tree.neighbours import nearest
from ..landmarks import Landmarks
from ..transforms import fit_similarity, rotations, tilt
from .cloud import NEIGHBOURS, Cloud
from .object_pose import ObjectPose

_SHRINKAGE = 0.75  # of a specimen whose pixel size is known
_ROUGHLY_ALIGNED = 0.4  # a turn of about 16 degrees
_MOST_LANDMARKS = 50  # to start from
_TIGHTEST, _FAR_REACH, _LOOKALIKES = 16, 18, 1000  # objects of A, neighbours in B, triangles for each of A's
_SPARSER = 1.3  # the ratio of pitches from which neighbours cease to be shared
_MOST_AROUND = 20_000  # objects of B, past which look-alikes crowd out the true triangles
_TURNS = {2: 36, 3: 600}  # each near enough to the next for propagation to close the gap


class Seeds(NamedTuple):
    """Object `objects[k]` of A lands at `landings[k]` in B, with the Jacobian `jacobians[k]`."""

    objects: np.ndarray
    landings: np.ndarray
    jacobians: np.ndarray

    def where(self, rows: np.ndarray) -> "Seeds":
        return Seeds(*(np.ascontiguousarray(column[rows]) for column in self))

    def within(self, settings: Settings) -> "Seeds":
        """Those that the user's prior knowledge leaves open."""
        return self.where(permitted(self.jacobians, settings))


def permitted(linears: np.ndarray, settings: Settings) -> np.ndarray:
    """Which of (K, ndim, ndim) linear maps the settings allow."""
    ndim, determinants = linears.shape[1], np.linalg.det(linears)
    possible = (abs(determinants) > 1e-30) & ((determinants > 0) | settings.mirror)
    if settings.known_scale:
        possible &= (_SHRINKAGE**ndim < abs(determinants)) & (abs(determinants) < _SHRINKAGE**-ndim)
    if settings.aligned:
        possible &= np.linalg.norm(linears - np.eye(ndim), axis=(1, 2)) < _ROUGHLY_ALIGNED
    if not settings.rotation_invariant:
        possible[possible] = tilt(linears[possible]) < np.pi / 4
    return possible


def filling_zoom(a: Cloud, b: Cloud) -> float:
    """The magnification at which all of A is as wide as all of B."""
    return float(np.sqrt(b.points.var(0).sum() / (a.points.var(0).sum() or 1)))


def in_place(a: Cloud, objects: np.ndarray) -> Seeds:
    """The pose that the two came in."""
    return Seeds(objects, a.points[objects], np.tile(np.eye(a.tree.ndim), (len(objects), 1, 1)))


def flipped(a: Cloud, objects: np.ndarray) -> Iterator[Seeds]:
    """A, mirrored along either or both of its two longest axes."""
    centre, axes = a.points.mean(0), np.linalg.eigh(np.cov(a.points.T))[1]
    for signs in ((1, -1), (-1, 1), (-1, -1)):
        flip = axes * np.r_[np.ones(len(axes) - 2), signs] @ axes.T
        yield Seeds(
            objects, (a.points[objects] - centre) @ flip + centre, np.tile(flip, (len(objects), 1, 1))
        )


def centred(a: Cloud, b: Cloud) -> Seeds:
    """The shift that lays the middle of all of A on the middle of all of B."""
    seeds = in_place(a, a.index.query(a.points.mean(0), [1, 2, 3])[1])
    return seeds._replace(landings=seeds.landings + b.points.mean(0) - a.points.mean(0))


def turned(a: Cloud, b: Cloud) -> Seeds:
    """Every turn about the two middles, for specimens that are seen whole but whose objects have changed."""
    ndim, middle = a.tree.ndim, nearest(a.index, a.points.mean(0), 1)[1]
    linears = rotations(ndim, _TURNS[ndim], mirror=True) * filling_zoom(a, b)
    landings = b.points[
        nearest(b.index, linears @ (a.points[middle[0]] - a.points.mean(0)) + b.points.mean(0), 7)[1]
    ]
    count = landings.shape[1]
    return Seeds(middle.repeat(len(linears) * count), landings.reshape(-1, ndim), linears.repeat(count, 0))


def shifted(pose: ObjectPose, rows: np.ndarray, others: np.ndarray) -> Seeds:
    """The pose, moved so that the objects of some of its pairs land on each of `others` instead."""
    objects = pose.pairs[rows, 0].repeat(len(others))
    jacobians = np.tile(pose.affine.linear, (len(objects), 1, 1))
    return Seeds(objects, np.tile(pose.b.points[others], (len(rows), 1)), jacobians)


def around(pose: ObjectPose) -> Seeds:
    """The pose's own map, at some of its objects."""
    objects = pose.pairs[:: len(pose) // 50 + 1, 0].copy()
    return Seeds(objects, *pose.warp.at(pose.a.points[objects]))


def through(a: Cloud, b: Cloud, corners_a: np.ndarray, corners_b: np.ndarray) -> Seeds:
    """The similarities that lay each row of objects of A on that row of B, at the row's first object."""
    x, y = a.points[corners_a], b.points[corners_b]
    centre = y.mean(1, keepdims=True)
    x, y = x - x.mean(1, keepdims=True), y - centre
    flat = corners_a.shape[1] <= a.tree.ndim  # too few points to tell a mirror image
    jacobians = np.stack(
        [fit_similarity(x, y, mirrored) for mirrored in ((False, True) if flat else (None,))]
    )
    landings = centre[:, 0] + np.einsum("mkij,kj->mki", jacobians, x[:, 0])
    return Seeds(
        np.tile(corners_a[:, 0], len(jacobians)), np.concatenate(landings), np.concatenate(jacobians)
    )


def at_landmarks(a: Cloud, b: Cloud, landmarks: Landmarks, mirror: bool) -> Seeds:
    """The objects around each landmark, turned as its nearest few landmarks say, and as all do.

    A click is never exact, so each object is also tried on the one that it lands nearest to.
    """
    seeds, index = [], KDTree(landmarks.sources)
    for source, target in islice(zip(landmarks.sources, landmarks.targets), _MOST_LANDMARKS):
        objects = nearest(a.index, source[None], 3)[1][0]
        for count in {2, 3, len(landmarks)}:
            for turn in landmarks.only(nearest(index, source[None], count)[1][0]).similarities(mirror):
                clicked = target + (a.points[objects] - source) @ turn.linear.T
                for landed in (clicked, b.points[nearest(b.index, clicked, 1)[1][:, 0]]):
                    seeds.append((objects, landed, np.tile(turn.linear, (len(objects), 1, 1))))
    return Seeds(*map(np.concatenate, zip(*seeds)))


def among_many(a: Cloud, b: Cloud) -> Iterator[Seeds]:
    """For a few objects among many, whose neighbours in A are far from being their nearest in B.

    A's tightest triangles are looked up by their sides, at the few scales that suggest themselves:
    one unit on both sides, and objects of one size or, for bare centres, fields of one size.
    """
    filling = filling_zoom(a, b)
    other = filling if a.tree.known == "centres" else np.median(b.radii) / np.median(a.radii)
    zooms = [
        zoom for zoom in (1.0, other) if _SPARSER * b.pitch < zoom * a.pitch and zoom < _SPARSER * filling
    ]
    if not zooms or len(a) < _TIGHTEST or not 3 * len(a) < len(b) < _MOST_AROUND:
        return
    tight = np.argsort(nearest(a.index, a.points, 5)[0].sum(1), kind="stable")[:_TIGHTEST]
    corners_a = _triangles(a, tight, 3)
    corners_a = corners_a[np.sort(np.unique(np.sort(corners_a), axis=0, return_index=True)[1])]
    corners_a = np.r_[corners_a, corners_a[:, [0, 2, 1]]]
    corners_b = _triangles(b, np.arange(len(b)), _FAR_REACH)
    index = KDTree(_sides(b, corners_b)[1], balanced_tree=False, compact_nodes=False)
    for zoom in zooms:
        found = nearest(index, zoom * _sides(a, corners_a)[1], _LOOKALIKES)[1]
        for some in np.array_split(found, 4, axis=1):
            yield through(a, b, corners_a.repeat(some.shape[1], 0), corners_b[some.ravel()])


class TriangleIndex:
    """An index of the triangles that each of `centres` makes with two of its `reach` nearest neighbours.

    `looks` is how much the corners' sizes and elongations count beside the triangle's own shape.
    """

    def __init__(self, b: Cloud, centres: np.ndarray, reach: int, looks: float) -> None:
        self.b, self.reach, self.looks = b, reach, looks
        self.corners = _triangles(b, centres, reach)
        described = []
        for corners in np.array_split(self.corners, len(self.corners) // 100_000 + 1):
            report("Finding the pose")
            described.append(self._describe(b, corners))
        self.index = KDTree(np.concatenate(described), balanced_tree=False, compact_nodes=False)

    def seeds(self, a: Cloud, centres: np.ndarray, count: int) -> Seeds:
        """Seeds from the `count` closest look-alikes of each triangle around `centres`."""
        return through(a, self.b, *self.look_alikes(a, centres, count))

    def look_alikes(self, a: Cloud, centres: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The (K, 3) corners of those triangles in A, and in B."""
        corners = _triangles(a, centres, self.reach)
        corners = np.r_[corners, corners[:, [0, 2, 1]]]
        ranks = np.arange(min(count, self.index.n)) + 1
        found = self.index.query(self._describe(a, corners), ranks, eps=1, workers=CORES)[1]
        return np.repeat(corners, len(ranks), axis=0), self.corners[found.ravel()]

    def _describe(self, cloud: Cloud, corners: np.ndarray) -> np.ndarray:
        """Numbers that survive turning, mirroring and magnifying."""
        sides, lengths = _sides(cloud, corners)
        size = lengths.mean(1, keepdims=True)
        if self.looks == 0:
            return lengths / size
        radii = np.log(cloud.radii[corners] / size)
        radii -= 0.7 * radii.mean(1, keepdims=True)  # two segmenters seldom agree on how tight an outline is
        if cloud.tree.known == "centres":  # all that their stand-ins tell is the triangle's size
            return np.c_[1.5 * lengths / size, self.looks * np.sqrt(3) * radii[:, 0]]
        sides /= lengths[..., None]
        shapes = cloud.anisotropy[corners]
        along = [
            np.einsum("kci,kci->kc", np.einsum("kcij,kcj->kci", shapes, u), u)
            for u in (sides, np.roll(sides, -1, 1))
        ]
        return np.hstack(
            [1.5 * lengths / size, self.looks * radii, *(self.looks * extent for extent in along)]
        )


def _triangles(cloud: Cloud, centres: np.ndarray, reach: int) -> np.ndarray:
    """(K, 3) each centre with every two of its nearest neighbours."""
    near = cloud.neighbours[centres, :reach]
    if reach > NEIGHBOURS:
        near = nearest(cloud.index, cloud.points[centres], reach + 1)[1][:, 1:]
    first, second = np.triu_indices(near.shape[1], 1)
    return np.c_[np.repeat(centres, len(first)), near[:, first].ravel(), near[:, second].ravel()]


def _sides(cloud: Cloud, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As vectors, and their lengths."""
    sides = cloud.points[np.roll(corners, 1, axis=1)] - cloud.points[corners]
    return sides, np.sqrt(np.einsum("kci,kci->kc", sides, sides)) + 1e-9 * cloud.pitch

"""Poses from the trees' salient nodes.

A node's second moments undo stretch and magnification, and the lopsidedness of its surroundings undoes
rotation. What is left describes the node in any pose, and one matching pair of nodes gives a whole affine.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...progress import report
from ...tree.tree import Tree
from ..transforms import fit_affine
from .patch_correlation import lattice, sample
from .patch_evidence import Proposal
from .pyramid import Pyramid

_REACH = {2: 5, 3: 3}  # samples from a descriptor's middle to its rim
_CONTEXT = {2: 3.5, 3: 3.0}  # a descriptor's radius, in radii of its node
_MATCHES = 600
_POSES = 8


class CovariantRegions(NamedTuple):
    """`frames[k]` takes descriptor k's unit ball into the view; `signs[k]` is -1 for a dark node."""

    centres: np.ndarray
    frames: np.ndarray
    signs: np.ndarray
    descriptors: np.ndarray


def covariant_regions(tree: Tree, view: Pyramid, count: int) -> CovariantRegions:
    """Describe the `count` nodes that stand out most from their surroundings."""
    report("Describing regions")
    ndim, unit, moments = tree.ndim, min(tree.spacing), tree.moments
    variances, axes = np.linalg.eigh(moments.covariance / unit**2)
    radii = np.sqrt((ndim + 2) * variances)
    usable = (
        (moments.pixels >= 12) & (radii[:, -1] < 5 * radii[:, 0]) & (radii[:, -1] < view.extent.max() / 6)
    )
    centres, frames = moments.centroid[usable] / unit, (axes * radii[:, None])[usable]
    frames[:, :, 0] *= np.sign(np.linalg.det(frames))[:, None]

    near = _ball(ndim, 2)[0]
    distance = np.linalg.norm(near, axis=1)
    values = _look(view, centres, 1.5 * frames, near, 2)
    inner, rim = values[:, distance < 0.6], values[:, distance > 0.9]
    contrast = inner.mean(1) - rim.mean(1)
    salience = np.abs(contrast) ** 2 / (np.abs(contrast) + rim.std(1) + 1e-6) * moments.pixels[usable] ** 0.15
    kept = np.argsort(-salience, kind="stable")[:count]
    centres, frames, signs = centres[kept], _CONTEXT[ndim] * frames[kept], np.where(contrast[kept] < 0, -1, 1)

    ball = _ball(ndim, _REACH[ndim])[0]
    frames = frames @ _upright(signs[:, None] * _look(view, centres, frames, ball, _REACH[ndim]), ball)
    values = signs[:, None] * _look(view, centres, frames, ball, _REACH[ndim])
    # Every node is a blob: what all share at each distance from the middle tells none apart.
    rings = np.unique(np.rint(np.linalg.norm(ball, axis=1) * _REACH[ndim]), return_inverse=True)[1]
    same_ring = rings[:, None] == rings
    values = (values - values @ (same_ring / same_ring.sum(0))) * np.exp(-0.7 * (ball**2).sum(1))
    descriptors = values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-9)
    return CovariantRegions(centres, frames, signs, descriptors.astype(np.float32))


def region_poses(a: CovariantRegions, b: CovariantRegions, mirror: bool) -> Iterator[Proposal]:
    """The poses that most pairs of look-alike regions agree on, the best supported first."""
    if not (len(a.centres) and len(b.centres)):
        return
    first, second, linear = _look_alikes(a, b, mirror)
    source, target, signs = a.centres[first], b.centres[second], a.signs[first] * b.signs[second]
    radius = np.abs(np.linalg.det(b.frames[second])) ** (1 / source.shape[1]) / _CONTEXT[source.shape[1]]
    moves = target - target[:, None]
    apart = np.linalg.norm(moves, axis=2)
    misfit = np.linalg.norm((source - source[:, None]) @ linear.transpose(0, 2, 1) - moves, axis=2)
    agree = (misfit < 0.25 * apart) & (signs == signs[:, None]) & (apart > radius + radius[:, None])
    agree &= agree.T
    free = np.ones(len(source), bool)
    for _ in range(_POSES):
        votes = (agree @ free.astype(np.float32)) * free
        seed = votes.argmax()
        if votes[seed] < 2:
            return
        members = agree[seed] & free
        members &= agree[:, members].sum(1) >= 0.4 * agree[np.ix_(members, members)].sum(1).max()
        members[seed] = True
        weights, prior = members.astype(float), linear[seed]
        for tolerance in (3, 2, 1.5, 1, 1):
            pose = fit_affine(source, target, weights, prior, 3)
            misfit = np.linalg.norm(pose(source) - target, axis=1) / (tolerance * (2 + 0.3 * radius))
            alike = np.linalg.norm(linear - pose.linear, axis=(1, 2)) < 0.6 * np.linalg.norm(pose.linear)
            weights = free * alike / (1 + misfit**2) ** 2
        free &= ~members & ~(alike & (misfit < 4))
        yield Proposal(pose, int(signs[seed]), float(np.clip(1.5 * (votes[seed] - 7), 0, 20)))


def _look_alikes(
    a: CovariantRegions, b: CovariantRegions, mirror: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The most distinctive pairs of regions, and the linear map that each implies."""
    ndim = a.centres.shape[1]
    others = b.descriptors
    if mirror:
        others = np.vstack([others, others[:, _ball(ndim, _REACH[ndim])[1]]])
    best, likeness = np.empty(len(a.centres), int), np.empty(len(a.centres))
    usual = np.empty(len(a.centres))
    for start in range(0, len(best), 256):
        report("Comparing regions", start / len(best))
        rows = slice(start, start + 256)
        similar = a.descriptors[rows] @ others.T
        best[rows] = similar.argmax(1)
        likeness[rows] = np.take_along_axis(similar, best[rows, None], 1)[:, 0]
        # The best of an arbitrary part of the others says what chance offers this descriptor.
        parts = [part.max(1) for part in np.array_split(similar, min(8, len(others)), axis=1)]
        usual[rows] = np.median(parts, axis=0)
    first = np.argsort((1.001 - likeness) / (1.001 - usual), kind="stable")
    first = first[np.sort(np.unique(best[first], return_index=True)[1])][:_MATCHES]
    flipped, second = np.divmod(best[first], len(b.centres))
    frames = b.frames[second]
    frames[flipped > 0, :, -1] *= -1
    return first, second, frames @ np.linalg.inv(a.frames[first])


def _ball(ndim: int, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Grid points that fill the unit ball, and the order that mirrors their last axis."""
    points = lattice(*[reach] * ndim)
    points = points[np.linalg.norm(points, axis=1) < reach + 0.4] / reach
    return points, np.lexsort((points * np.r_[np.ones(ndim - 1), -1]).T[::-1])


def _look(
    view: Pyramid, centres: np.ndarray, frames: np.ndarray, points: np.ndarray, reach: int
) -> np.ndarray:
    """Sample each frame's `points` from the level that suits their spacing."""
    spacing = np.abs(np.linalg.det(frames)) ** (1 / frames.shape[1]) / reach
    depth = np.rint(np.log2(spacing / 1.6)).clip(0, len(view.levels) - 1)
    values = np.empty((len(centres), len(points)), np.float32)
    for k in np.unique(depth):
        level, rows = view.levels[int(k)], depth == k
        values[rows] = sample(
            level.centred, centres[rows] / level.voxel, frames[rows] / level.voxel[:, None], points
        )
    return values


def _upright(values: np.ndarray, ball: np.ndarray) -> np.ndarray:
    """(K, ndim, ndim) rotations whose first axes point to the brighter side of near and far surroundings."""
    distance = np.linalg.norm(ball, axis=1, keepdims=True)
    windows = np.exp(-2 * distance**2), distance**2 - 0.7, distance
    leanings = np.stack([values @ (ball * window) for window in windows[: ball.shape[1]]], 2)
    turns, triangle = np.linalg.qr(leanings)
    turns *= np.where(np.diagonal(triangle, axis1=1, axis2=2) < 0, -1, 1)[:, None]
    turns[:, :, -1] *= np.sign(np.linalg.det(turns))[:, None]
    return turns

"""`match_points`: graph matching of two point sets."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ..progress import report
from .affinity import Affinity, nearest, neighbour_edges
from .local_search import search
from .point_poses import DECISIVE, Cloud, Poses, distinct, evidence, find_poses
from .rrwm import best_slots, rrwm

MAX_POINTS = 200_000
CANDIDATES = 6
NEIGHBOURS = 6
TAIL = 8  # degrees of freedom of the Student's t that displacements follow
LUCK = 17.0  # evidence that unrelated sets stay under
FEW = 50  # fewer points cannot tell a deformed copy from luck


def match_points(
    points_a: ArrayLike, points_b: ArrayLike, *, rotate: bool = True, mirror: bool = True
) -> np.ndarray:
    """Find which points of one set are which points of another.

    The sets may be shifted, magnified, turned, mirrored and bent, and both may hold points that the other
    lacks. A pose gives each point a few candidates; graph matching then picks those that keep neighbours
    in place. Time and memory grow about linearly with the number of points.

    Parameters
    ----------
    points_a, points_b : (n, ndim) and (m, ndim) arrays
        2D or 3D coordinates, with the same unit along every axis.
    rotate, mirror : bool
        Whether one set may be turned by more than 45 degrees, or mirrored, against the other.

    Returns
    -------
    (K, 2) int array
        Rows of (index in A, index in B). It is empty if sets of 50 points or more agree no better
        than unrelated ones would.

    Examples
    --------
    >>> a = np.array([[0, 0], [0, 4], [1, 1], [3, 0], [5, 6]])
    >>> match_points(a, 2 * a[::-1, ::-1] + 7).tolist()
    [[0, 4], [1, 3], [2, 2], [3, 1], [4, 0]]
    """
    first, second = as_points(points_a, "points_a"), as_points(points_b, "points_b")
    if not len(first) or not len(second):
        return np.empty((0, 2), np.int64)
    if first.shape[1] != second.shape[1]:
        raise ValueError(f"points_a is {first.shape[1]}D but points_b is {second.shape[1]}D.")
    # Sorted, distinct and smaller set first: neither the order of the rows nor of the sets matters.
    (a, copies_a), (b, copies_b) = (np.unique(p, axis=0, return_inverse=True) for p in (first, second))
    if (len(a), a.tobytes()) <= (len(b), b.tobytes()):
        pairs = _match(Cloud(a), Cloud(b), rotate, mirror)
    else:
        pairs = _match(Cloud(b), Cloud(a), rotate, mirror)[:, ::-1]
    return _with_copies(pairs, copies_a.ravel(), copies_b.ravel())


def as_points(points: ArrayLike, name: str, *, gaps: bool = False) -> np.ndarray:
    """Check an (n, 2) or (n, 3) array of coordinates. With `gaps`, rows may be NaN."""
    try:
        array = np.array(points, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of coordinates: {error}") from None
    if array.shape == (0,):
        return array.reshape(0, 2)
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise ValueError(f"{name} must have the shape (n, 2) or (n, 3), not {array.shape}.")
    if len(array) > MAX_POINTS:
        raise ValueError(f"{name} has {len(array):,} points, and the limit is {MAX_POINTS:,}.")
    bad = (np.isinf(array) if gaps else ~np.isfinite(array)).any(1)
    if bad.any():
        raise ValueError(f"Row {bad.argmax()} of {name} is not finite: {array[bad.argmax()].tolist()}.")
    array[np.isnan(array).any(1)] = np.nan
    return array


def _with_copies(pairs: np.ndarray, copies_a: np.ndarray, copies_b: np.ndarray) -> np.ndarray:
    """Pairs of distinct points to pairs of rows. Points that coincide pair up in their order."""
    orders = [np.argsort(copies, kind="stable") for copies in (copies_a, copies_b)]
    counts = [np.bincount(copies) for copies in (copies_a, copies_b)]
    shared = np.minimum(counts[0][pairs[:, 0]], counts[1][pairs[:, 1]])
    rank = np.arange(shared.sum()) - np.repeat(np.cumsum(shared) - shared, shared)
    rows = [
        order[np.repeat((np.cumsum(count) - count)[side], shared) + rank]
        for order, count, side in zip(orders, counts, pairs.T)
    ]
    return np.stack(rows, axis=1)[np.argsort(rows[0])]


def _match(a: Cloud, b: Cloud, rotate: bool, mirror: bool) -> np.ndarray:
    poses, support = find_poses(a, b, rotate=rotate, mirror=mirror)
    few, tried = len(a) < FEW, []
    rows = np.flatnonzero(support >= support[0] / (1.2 if support[0] > DECISIVE else 4))
    for k in distinct(poses.take(rows), a, b, 12 if few else 3):
        pose = poses.take(rows[k : k + 1])
        tried.append(_follow(a, b, pose))
        if few and len(a) > a.ndim + 1:
            tried.append(_stretch(a, b, pose))
    scores = np.array([_agreement(b, expected) for expected in tried])
    if not few and scores.max() < LUCK:
        return np.empty((0, 2), np.int64)
    affinity = _affinity(a, b, tried[scores.round(6).argmax()])
    starts = rrwm(affinity, max_steps=30), best_slots(affinity.targets, affinity.nodes)
    chosen = affinity.chosen(search(affinity, max(starts, key=affinity.score)))
    return np.c_[np.flatnonzero(chosen >= 0), chosen[chosen >= 0]]


def _agreement(b: Cloud, expected: np.ndarray) -> float:
    return float(evidence(b.chances(expected[None])[0], b.ndim)[0][0])


def _follow(a: Cloud, b: Cloud, pose: Poses) -> np.ndarray:
    """Where A's points land if a pose is spread from its anchor, bending as needed."""
    outward = np.argsort(np.linalg.norm(a.points - pose.anchor, axis=1), kind="stable")
    points = a.points[outward]
    best = expected = pose(points)[0]
    most, reach, stalled = _agreement(b, expected), 40, 0
    while stalled < 3:
        report("Following the pose")
        chances, found = (values[0] for values in b.chances(expected[None, :reach]))
        agree = chances <= np.clip(3 * evidence(chances[None], a.ndim)[1][0], 0.1, 0.7)
        if len(agree) > 40:  # leave out areas, such as those beyond the overlap, that agree only by luck
            local = agree[nearest(KDTree(points[:reach]), points[:reach], 16)[1]].mean(1)
            agree &= local >= (np.percentile(local, 90) + chances[agree].max(initial=0)) / 2 - 0.1
        if agree.sum() <= a.ndim + 1:
            break
        stalled += reach >= len(a)
        reach = min(2 * reach, len(a))
        expected = _smooth_map(points, np.flatnonzero(agree), b.points[found[agree]], pose.hand)
        if (score := _agreement(b, expected)) > most:
            best, most, stalled = expected, score, stalled * (score < 1.01 * most)
    return best[np.argsort(outward)]


def _stretch(a: Cloud, b: Cloud, pose: Poses) -> np.ndarray:
    """Where a few points land if their edges may stretch freely: by graph matching on edge vectors."""
    expected, edges = pose(a.points)[0], neighbour_edges(a.points, 12)
    for _ in range(3):
        targets = nearest(b.tree, expected, 12)[1]
        lengths = np.linalg.norm(expected[edges[:, 0]] - expected[edges[:, 1]], axis=1)
        slack = 0.2 * (lengths + np.median(lengths) / 2) + 1e-100
        pairs = 1 / (1 + _strain(b.points[targets] - expected[:, None], edges) / slack[:, None, None] ** 2)
        affinity = Affinity.of(targets, np.zeros(targets.shape), edges, pairs - 0.2)
        chosen = affinity.chosen(search(affinity, rounds=20))
        known = np.flatnonzero(chosen >= 0)
        if len(known) > a.ndim:
            expected = _smooth_map(a.points, known, b.points[chosen[known]], pose.hand)
    return expected


def _strain(moves: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(E, K, K) squared change of each edge, given the (n, K, ndim) move to each candidate."""
    first, second = moves[edges.T]
    lengths = (first**2).sum(2)[:, :, None] + (second**2).sum(2)[:, None]
    return np.maximum(lengths - 2 * first @ second.swapaxes(1, 2), 0)


def _smooth_map(points: np.ndarray, known: np.ndarray, targets: np.ndarray, hand: np.ndarray) -> np.ndarray:
    """Where `points` land, given where the `known` ones did: by the stiffest map that predicts them best.

    A point takes no part in its own local fit, so a wrong pair cannot confirm itself.
    """
    rigid = Poses.fit(points[known][None], targets[None], np.ones((1, len(known))), hand)(points)[0]
    options, residuals = [rigid], targets - rigid[known]
    distances, around = nearest(KDTree(points[known]), points, 48)
    for count in {min(size, around.shape[1]) for size in (12, 48)} if len(known) > 7 else ():
        near, width = around[:, :count], distances[:, count - 1 : count] + 1e-100
        weights = np.exp(-2 * (distances[:, :count] / width) ** 2)
        weights[known[near] == np.arange(len(points))[:, None]] = 0
        offsets = (points[known[near]] - points[:, None]) / width[..., None]
        design = np.concatenate([np.ones((*near.shape, 1)), offsets], axis=2)
        weighted = (design * weights[..., None]).swapaxes(1, 2)
        normal = weighted @ design + 0.02 * np.eye(design.shape[2])
        options.append(rigid + np.linalg.solve(normal, weighted @ residuals[near])[:, 0])
    return min(options, key=lambda option: np.linalg.norm(option[known] - targets, axis=1).mean())


def _affinity(a: Cloud, b: Cloud, expected: np.ndarray) -> Affinity:
    """Nodes score the log odds of being partners. Edges add to it where neighbours are displaced alike."""
    distances, targets = nearest(b.tree, expected, CANDIDATES)
    ball = np.pi if a.ndim == 2 else 4 * np.pi / 3
    crowding = 1 / (ball * b.spacing[targets] ** a.ndim)
    floor = 1e-4 * np.median(b.spacing)
    noise, share = max(np.percentile(distances[:, 0], 25), floor), 0.7
    for _ in range(20):  # expectation-maximisation of the noise and of the share of A that has partners
        falloff = 1 + (distances / noise) ** 2 / TAIL
        density = falloff ** (-(TAIL + a.ndim) / 2) / (2 * np.pi * noise**2) ** (a.ndim / 2)
        odds = share * density / ((1 - share) * crowding)
        belief = odds / (1 + odds.sum(1, keepdims=True))
        spread = (belief * distances**2 / falloff).sum() * (1 + a.ndim / TAIL) / (belief.sum() + 1e-100)
        noise, share = max(np.sqrt(spread / a.ndim), floor), np.clip(belief.sum() / len(a), 0.05, 0.98)
    strangers = 1 - share * len(a) / len(b)  # only B's points that no other point explains are rivals

    edges = neighbour_edges(a.points, NEIGHBOURS)
    alike = np.exp(-_strain((b.points[targets] - expected[:, None]) / noise, edges) / 8)
    return Affinity.of(targets, np.log(odds / strangers + 1e-9), edges, alike * 2 / NEIGHBOURS)

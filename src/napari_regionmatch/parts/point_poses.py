"""Find the turns, zooms and shifts that lay one point set on another."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import xlogy

from ..progress import report
from ..registration.transforms import rotations
from ..tree.neighbours import nearest

BATCH = 3000  # triangle pairs that are tried at once
KEPT = 12  # poses from each batch that are refined
WITNESSES = 14  # neighbours that vouch for a triangle
SAMPLE = 150  # the most points that a pose is fitted to
DECISIVE = 45.0  # evidence at which the search stops


class Cloud:
    """A point set, and how crowded it is around each point."""

    def __init__(self, points: np.ndarray) -> None:
        self.points, self.tree, self.ndim = points, KDTree(points), points.shape[1]
        self.centre = points.mean(0)
        self.radius = float(np.sqrt(points.var(0).sum())) or 1.0

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def spacing(self) -> np.ndarray:
        """(n,) the radius of a ball near each point that holds one point on average."""
        distances = nearest(self.tree, self.points, 7)[0]
        ranks = np.arange(distances.shape[1])
        volumes = (distances**self.ndim).sum(1) / max(ranks.sum(), 1)
        return np.maximum(volumes ** (1 / self.ndim), 1e-6 * self.radius)

    def chances(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (H, k, ndim) places, how likely so near a point is by luck, and which point that is.

        Each point counts only for the nearest of the k places that claim it.
        """
        distances, found = self.tree.query(places)
        chances = -np.expm1(-((distances / self.spacing[found]) ** self.ndim))
        order = np.argsort(found + chances / 2, axis=1)
        repeated = np.diff(np.take_along_axis(found, order, 1), prepend=-1) == 0
        np.put_along_axis(chances, order, np.where(repeated, 1, np.take_along_axis(chances, order, 1)), 1)
        return chances, found


class Poses(NamedTuple):
    """H maps `point @ linear.T + shift`, each of which holds best near its `anchor`."""

    linear: np.ndarray
    shift: np.ndarray
    anchor: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(k, ndim) or (H, k, ndim) points to (H, k, ndim)."""
        return points @ self.linear.swapaxes(1, 2) + self.shift[:, None]

    @property
    def hand(self) -> np.ndarray:
        """(H,) -1 where the pose is mirrored, otherwise 1."""
        return np.where(np.linalg.det(self.linear) < 0, -1, 1)

    def take(self, rows: np.ndarray | slice) -> "Poses":
        return Poses(*(field[rows] for field in self))

    @classmethod
    def fit(cls, source: np.ndarray, target: np.ndarray, weights: np.ndarray, hand: np.ndarray) -> "Poses":
        """Least-squares similarities between (H, k, ndim) points, mirrored where `hand` is -1."""
        weights = (weights + 1e-12)[..., None] / (weights + 1e-12).sum(1)[:, None, None]
        from_, to = (weights * source).sum(1), (weights * target).sum(1)
        source, target = source - from_[:, None], target - to[:, None]
        left, _, right = np.linalg.svd((weights * target).swapaxes(1, 2) @ source)
        left[:, :, -1] *= (hand * np.sign(np.linalg.det(left @ right)))[:, None]
        sizes = [(weights * points**2).sum((1, 2)) + 1e-200 for points in (source, target)]
        linear = left @ right * np.sqrt(sizes[1] / sizes[0])[:, None, None]
        return cls(linear, to - (linear @ from_[..., None])[..., 0], from_)


def evidence(chances: np.ndarray, ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """How far each row of chances is from luck, in nats, and the chance up to which points agree.

    This is the Berk-Jones statistic, so neither the noise nor the share of outliers need be known.
    The best `ndim` points do not count, as a pose can be made to fit them.
    """
    ordered = np.clip(np.sort(chances, axis=1), 1e-6, 1 - 1e-9)[:, min(ndim, chances.shape[1] - 1) :]
    count = ordered.shape[1]
    share = np.arange(1, count + 1) / count
    surprise = count * (xlogy(share, share / ordered) + xlogy(1 - share, (1 - share) / (1 - ordered)))
    surprise = np.where(share > ordered, surprise, 0)
    return surprise.max(1), ordered[np.arange(len(ordered)), surprise.argmax(1)]


def find_poses(a: Cloud, b: Cloud, *, rotate: bool = True, mirror: bool = True) -> tuple[Poses, np.ndarray]:
    """Likely poses of `a` in `b` and the evidence for each, best first. The given pose wins a tie."""
    found, scores = [], []
    for proposed in _proposals(a, b, rotate, (1, -1) if mirror else (1,)):
        report("Finding the pose")
        poses, score = _refine(a, b, proposed)
        found.append(poses)
        scores.append(score if rotate else np.where(_upright(poses.linear), score, 0))
        if len(found) > 1 and max(score.max(initial=0) for score in scores) > DECISIVE:
            break
    score = np.concatenate(scores)
    order = np.argsort(-score.round(6), kind="stable")
    return Poses(*map(np.concatenate, zip(*found))).take(order), score[order]


def distinct(poses: Poses, a: Cloud, b: Cloud, count: int) -> list[int]:
    """The first `count` poses that put `a` somewhere else than all those before them."""
    placed, kept = poses(a.points[:: len(a) // SAMPLE + 1]), [0]
    for k in range(1, len(placed)):
        apart = np.linalg.norm(placed[kept] - placed[k], axis=2).mean(1).min()
        if len(kept) < count and apart > np.median(b.spacing) / 2:
            kept.append(k)
    return kept


def _upright(linear: np.ndarray) -> np.ndarray:
    """Whether each map turns by less than 45 degrees, perhaps after mirroring the last axis."""
    ndim, determinant = linear.shape[1], np.linalg.det(linear)
    trace = np.trace(linear, axis1=1, axis2=2) - 2 * (determinant < 0) * linear[:, -1, -1]
    return trace > (ndim - 2 + np.sqrt(2)) * np.abs(determinant) ** (1 / ndim)


def _proposals(a: Cloud, b: Cloud, rotate: bool, hands: tuple[int, ...]) -> Iterator[Poses]:
    """The given pose; the two outlines laid on each other; then pairs of like triangles."""
    eye, zoom = np.eye(a.ndim), b.radius / a.radius
    shifts = np.array([0 * a.centre, b.centre - a.centre, b.centre - zoom * a.centre])
    yield Poses(np.array([eye, eye, zoom * eye]), shifts, np.tile(a.centre, (3, 1)))

    turns = eye[None]
    if rotate:
        axes_a, axes_b = (np.linalg.eigh(np.cov(cloud.points.T, bias=True))[1] for cloud in (a, b))
        turns = np.array([axes_b * signs @ axes_a.T for signs in product((1, -1), repeat=a.ndim)])
        count = 600 if a.ndim == 3 else int(np.clip(10 * np.sqrt(len(a)), 36, 720))
        turns = np.r_[turns[np.linalg.det(turns) > 0], rotations(a.ndim, count)]
        if len(hands) > 1:  # a mirror in a principal plane keeps the axes in place
            turns = np.r_[turns, turns @ (eye - 2 * np.outer(axes_a[:, 0], axes_a[:, 0]))]
    elif len(hands) > 1:
        turns = np.array([eye, eye * np.r_[np.ones(a.ndim - 1), -1]])
    whole = Poses(zoom * turns, b.centre - zoom * turns @ a.centre, np.tile(a.centre, (len(turns), 1)))
    yield _best(whole, b, a.points[nearest(a.tree, a.centre, SAMPLE)[1]])

    if min(len(a), len(b)) < 3:
        return
    (corners_a, shapes_a), (corners_b, shapes_b) = _triangles(a), _triangles(b)
    lookup, order = KDTree(shapes_b), np.random.default_rng(0).permutation(len(corners_a))
    rivals = int(np.clip(BATCH // len(order), 3, 30))
    for start in range(0, min(len(order), 40 * BATCH // rivals), BATCH // rivals):
        rows = order[start : start + BATCH // rivals]
        like = nearest(lookup, shapes_a[rows], rivals)[1]
        source = np.repeat(a.points[corners_a[rows]], like.shape[1], axis=0)
        target = b.points[corners_b[like.ravel()]]
        if a.ndim == 2:
            sides = [corners[:, 1:] - corners[:, :1] for corners in (source, target)]
            hand = np.where(np.linalg.det(sides[0]) * np.linalg.det(sides[1]) < 0, hands[-1], 1)
        else:  # a triangle in space fits either way
            hand = np.repeat(hands, len(source))
            source, target = (np.tile(corners, (len(hands), 1, 1)) for corners in (source, target))
        poses = Poses.fit(source, target, np.ones(source.shape[:2]), hand)
        poses = poses if rotate else poses.take(_upright(poses.linear))
        if len(poses.anchor):
            yield _best(poses, b, a.points[nearest(a.tree, poses.anchor, WITNESSES)[1]])


def _best(poses: Poses, b: Cloud, points: np.ndarray) -> Poses:
    fit = -np.log(0.1 + b.chances(poses(points))[0]).sum(1)
    return poses.take(np.argsort(-fit, kind="stable")[:KEPT])


def _triangles(cloud: Cloud) -> tuple[np.ndarray, np.ndarray]:
    """Triangles among neighbours, with corners in the order of the opposite sides, and their shapes."""
    around = nearest(cloud.tree, cloud.points, int(np.clip(np.sqrt(6000 / len(cloud)), 6, 12)))[1]
    picks = [(0, *others) for others in combinations(range(1, around.shape[1]), 2)]
    corners = np.unique(np.sort(around[:, picks].reshape(-1, 3), axis=1), axis=0)
    places = cloud.points[corners]
    sides = np.linalg.norm(np.roll(places, 1, 1) - np.roll(places, -1, 1), axis=2) + 1e-9 * cloud.radius
    corners, sides = np.take_along_axis(corners, sides.argsort(1), 1), np.sort(sides, axis=1)
    size = np.log(sides[:, 2] / cloud.spacing[corners].mean(1))
    return corners, np.c_[sides[:, :2] / sides[:, 2:], 0.15 * size]


def _refine(a: Cloud, b: Cloud, poses: Poses) -> tuple[Poses, np.ndarray]:
    """Refit each pose to nearest points, in a widening ring around its anchor."""
    anchor, hand = poses.anchor, poses.hand
    around = a.points[nearest(a.tree, anchor, SAMPLE)[1]]
    whole = np.allclose(anchor, a.centre)
    for size in [SAMPLE] * 8 if whole else (WITNESSES, 25, 40, 70, 110, SAMPLE, SAMPLE, SAMPLE):
        source = around[:, :size]
        chances, found = b.chances(poses(source))
        weights = (1 - chances) / (1 + (chances / evidence(chances, a.ndim)[1][:, None]) ** 2)
        refitted = Poses.fit(source, b.points[found], weights, hand)
        held = (weights > 0.1).sum(1) >= 2
        poses = Poses(
            np.where(held[:, None, None], refitted.linear, poses.linear),
            np.where(held[:, None], refitted.shift, poses.shift),
            anchor,
        )
    chances = b.chances(poses(around))[0]
    # Where the sets overlap in part, or bend, a pose holds only near its anchor.
    return poses, np.maximum(evidence(chances, a.ndim)[0], evidence(chances[:, :40], a.ndim)[0])

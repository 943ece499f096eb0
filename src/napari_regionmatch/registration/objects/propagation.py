"""Match propagation: spread a seed from object to object, with a local affine that follows bending."""

import numpy as np

from ...progress import report
from .clones import ANY_SIZE, Clones
from .cloud import Cloud
from .object_pose import ObjectPose
from .propagation_kernels import (
    CLOSED,
    DONE,
    FOUND,
    PEAK,
    TRIED,
    Bins,
    Front,
    Objects,
    Targets,
    advance,
    plant,
    screen,
)
from .student_t import chance_variances, neighbour_variances, shape_variance_by_size
from .triangle_hashing import Seeds

_SCREENED = 40  # objects that a seed is screened on
_STEPS = 50_000  # objects between chances to cancel
# How partners are expected to differ until the first pairs tell: in pitches, and against strangers.
_FIRST_MISS, _SIZE_KEPT, _SHAPE_KEPT = 0.16, 0.3, 0.4
_OF_CLONES = np.array([0.1, 0.06]) ** 2  # position and log radius: among so many, a loose fit says nothing
_FINEST = 1e-4
_SNUG = 2.5  # nats for the typical pair


class Propagator:
    """Grows seeds from `a` into `b`."""

    def __init__(self, a: Cloud, b: Cloud) -> None:
        self.clouds = a, b
        self.a, self.b, self.bins = _objects(a), _targets(a, b), _bins(b)
        ndim, n = a.tree.ndim, len(a)
        self.front = Front(
            **{name: np.zeros(n, np.int64) for name in ("state", "queue", "bridges", "parent", "partner")},
            **{name: np.zeros(n) for name in ("belief", "evidence", "health", "reach")},
            landing=np.zeros((n, ndim)),
            jacobian=np.zeros((n, ndim, ndim)),
            taken=np.zeros(len(b.tree), np.int64),
            cursors=np.zeros(4, np.int64),
            totals=np.zeros(8),
            known=np.zeros(8),
        )

    def beyond(self, poses: list[ObjectPose]) -> None:
        """From now on, leave these poses' objects alone, and start from the first one's noise."""
        front, totals = self.front, poses[0].noise
        pairs = np.concatenate([pose.pairs for pose in poses])
        front.state[:] = front.taken[:] = front.cursors[:] = 0
        front.state[pairs[:, 0]], front.taken[self.clouds[1].members[pairs[:, 1]].indices] = CLOSED, 1
        front.known[TRIED:] = totals[TRIED:] * min(30 / totals[FOUND], 1)

    def is_open(self, index: int) -> bool:
        return bool(self.front.state[index] != CLOSED)

    def screen(self, seeds: Seeds) -> np.ndarray:
        """The evidence that each seed gathers from its first few dozen objects."""
        evidence = [np.empty(0)]
        for start in range(0, len(seeds.objects), 5000):
            report("Finding the pose")
            some = seeds.where(np.arange(start, min(start + 5000, len(seeds.objects))))
            evidence.append(screen(self.a, self.b, self.bins, self.front, some, _SCREENED, False))
        return np.concatenate(evidence)

    def grow(self, seeds: Seeds, k: int, trusted: bool = False) -> ObjectPose:
        """Grow seed `k` as far as it goes. A `trusted` seed was not chosen for its fit, and starts stiff."""
        front = self.front
        plant(self.b, front, seeds, k)
        while advance(self.a, self.b, self.bins, front, _STEPS, -np.inf, trusted):
            report("Following the tissue", front.cursors[0] / len(front.state))
        done = front.queue[: front.cursors[0]]
        # Chance matches at the fringe have no support around them.
        around = np.c_[done, self.a.neighbours[done]]
        support = np.where(front.state[around] == DONE, np.minimum(front.evidence[around], 3), 0).sum(1)
        kept = done[(front.partner[done] >= 0) & (support > 0)]
        return ObjectPose(
            a=self.clouds[0],
            b=self.clouds[1],
            pairs=np.c_[kept, front.partner[kept]],
            belief=front.belief[kept],
            fits=front.evidence[kept],
            jacobian=front.jacobian[done[:50]].mean(0),
            noise=front.totals.copy(),
            evidence=float(front.totals[PEAK]),
            snug=bool(len(kept) and np.median(front.evidence[kept]) > _SNUG),
        )


def _objects(cloud: Cloud) -> Objects:
    path, chain = cloud.index.indices, np.empty((len(cloud), 2), np.int64)
    chain[path] = np.c_[np.roll(path, 1), np.roll(path, -1)]
    return Objects(
        points=np.ascontiguousarray(cloud.points),
        log_radii=np.log(cloud.radii),
        covariances=np.ascontiguousarray(cloud.moments.covariance),
        neighbours=cloud.neighbours,
        chain=chain,
        lined_up=_lined_up(cloud),
        pitch=cloud.pitch,
    )


def _targets(a: Cloud, b: Cloud) -> Targets:
    chance = chance_variances(a, b)
    if isinstance(b, Clones):
        # A clone's size says how many cells it has, and so much about its shape.
        chance[1] = min(chance[1], max(map(shape_variance_by_size, (a, b.cells))))
        chance[1] *= 1 if b.tree.known == "shapes" else _FINEST  # single cells would all look alike
        chance[0], guess = ANY_SIZE, np.r_[_OF_CLONES, _SHAPE_KEPT * chance[1]]
    else:
        chance = np.minimum(chance, np.maximum(*map(neighbour_variances, (a, b))))
        guess = np.r_[_FIRST_MISS**2, chance * [_SIZE_KEPT, _SHAPE_KEPT]]
    return Targets(
        points=np.ascontiguousarray(b.points),
        log_radii=np.log(b.radii),
        covariances=np.ascontiguousarray(b.moments.covariance),
        log_density=b.log_density,
        lined_up=_lined_up(b),
        starts=b.members.indptr.astype(np.int64),
        nodes=b.members.indices.astype(np.int64),
        pitch=b.pitch,
        field=b.field,
        chance=chance,
        guess=guess,
        least_size=b.size_step**2 + _FINEST if isinstance(b, Clones) else _FINEST,
    )


def _lined_up(cloud: Cloud) -> np.ndarray:
    """Which objects a border cuts, unless it cuts most of them, as in a thin stack."""
    return cloud.clipped @ (cloud.clipped.mean(0) < 0.6)


def _bins(cloud: Cloud) -> Bins:
    size, places = cloud.pitch, np.pad(cloud.points - cloud.field[0], ((0, 0), (3 - cloud.tree.ndim, 0)))
    while np.prod(places.max(0) // size + 1) > 16 * len(cloud):
        size *= 1.5
    cells = (places / size).astype(np.int64)
    shape = cells.max(0) + 1
    flat = np.ravel_multi_index(tuple(cells.T), shape)
    return Bins(
        size,
        shape,
        np.r_[0, np.cumsum(np.bincount(flat, minlength=shape.prod()))],
        np.argsort(flat, kind="stable"),
    )

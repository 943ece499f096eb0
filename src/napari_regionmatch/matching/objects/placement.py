"""The objects of A laid over those of B by the current map."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from ...registration.moving_least_squares import Warp, owners
from ...registration.objects.cloud import Cloud, ball_radius, near_border

_CROWDED = 0.7
_GROWN = 0.15  # the log ratio of areas


class Bodies(NamedTuple):
    """Objects, or unions of them, in B's frame."""

    area: np.ndarray
    centre: np.ndarray
    covariance: np.ndarray
    tone: np.ndarray  # (n, channels) intensity as a normal score among the objects of its image

    @property
    def radius(self) -> np.ndarray:
        return ball_radius(self.area, self.centre.shape[1])

    def take(self, rows: np.ndarray) -> "Bodies":
        return Bodies(*(column[rows] for column in self))

    def merged(self, members: sparse.csr_array) -> "Bodies":
        """One body per row of `members`."""
        ndim, area = self.centre.shape[1], members @ self.area

        def mean(values: np.ndarray) -> np.ndarray:
            return members @ (values * self.area[:, None]) / area[:, None]

        centre = mean(self.centre)
        second = self.covariance + self.centre[:, :, None] * self.centre[:, None]
        covariance = (
            mean(second.reshape(-1, ndim**2)).reshape(-1, ndim, ndim) - centre[:, :, None] * centre[:, None]
        )
        return Bodies(area, centre, covariance, mean(self.tone))


@dataclass(frozen=True, eq=False)
class Placement:
    """One mask of each side, in B's frame.

    Attributes
    ----------
    shared : (objects of A, objects of B) sparse array
        The area that two objects have in common.
    """

    a: Cloud
    b: Cloud
    bodies: tuple[Bodies, Bodies]
    shared: sparse.csr_array
    returned: np.ndarray  # where B's objects lie in A
    pieces: tuple[np.ndarray, np.ndarray]  # which warp each object of A and of B belongs to

    @classmethod
    def of(
        cls,
        a: Cloud,
        b: Cloud,
        warps: Sequence[Warp],
        anchors: Sequence[np.ndarray],
        pixels: Sequence[sparse.csr_array],
    ) -> "Placement":
        """Per warp, `anchors` gives each node of A its anchor, and `pixels` the leaves' overlaps.

        An object is placed without its own anchor, so that no pair vouches for itself.
        """
        pieces, returns = owners(warps, a.points), owners([warp.inverse for warp in warps], b.points)
        landed, jacobians = np.empty_like(a.points), np.empty_like(a.moments.covariance)
        returned, shared = np.empty_like(b.points), sparse.csr_array((len(a), len(b)))
        for k, warp in enumerate(warps):
            mine = pieces == k
            landed[mine], jacobians[mine] = warp.at(a.points[mine], anchors[k][a.nodes[mine]])
            returned[returns == k] = warp.inverse.affine(b.points[returns == k])
            shared += (
                sparse.diags_array(mine * 1.0)
                @ a.tree.members[a.nodes]
                @ pixels[k]
                @ b.tree.members[b.nodes].T
            )
        growth = np.maximum(abs(np.linalg.det(jacobians)), 1e-30)
        tones = _tones(a, b)
        bodies = (
            Bodies(
                a.moments.area * growth,
                landed,
                jacobians @ a.moments.covariance @ jacobians.swapaxes(1, 2),
                tones[0],
            ),
            Bodies(b.moments.area, b.points, b.moments.covariance, tones[1]),
        )
        return cls(
            a,
            b,
            bodies,
            sparse.diags_array(growth * np.prod(a.tree.spacing)) @ shared,
            returned,
            (pieces, returns),
        )

    @property
    def clouds(self) -> tuple[Cloud, Cloud]:
        return self.a, self.b

    @property
    def grown_side(self) -> int | None:
        """The side that the map shows to be clearly larger, and so presumably the later one."""
        growth = np.log(self.bodies[0].area.sum() / self.a.moments.area.sum())
        return int(growth > 0) if abs(growth) > _GROWN else None

    @cached_property
    def is_crowded(self) -> bool:
        """Whether B's objects fill most of the room around them, with or without walls between."""
        return self.has_outlines and bool(
            np.median(self.b.moments.area * np.exp(self.b.log_density)) > _CROWDED
        )

    @property
    def has_outlines(self) -> bool:
        return self.a.has_outlines and self.b.has_outlines

    @property
    def known(self) -> tuple[str, ...]:
        """Which of "size" and "shape" were measured. Both sides are on equal terms."""
        return ("size", "shape")[: ("centres", "sizes", "shapes").index(self.a.tree.known)]

    @cached_property
    def at_edge(self) -> tuple[np.ndarray, np.ndarray]:
        """Which objects the border of either image may have cut off."""
        a, b = self.a, self.b
        beyond_a = near_border(b.tree, self.bodies[0].centre, self.bodies[0].covariance)
        beyond_b = near_border(a.tree, self.returned, a.moments.covariance[::10].mean(0))
        return (a.clipped | beyond_a).any(1), (b.clipped | beyond_b).any(1)

    @cached_property
    def covered(self) -> list[np.ndarray]:
        """For A and for B, the share of each object that the other side's objects cover."""
        return [self.shared.sum(1 - side) / bodies.area for side, bodies in enumerate(self.bodies)]

    def common(self, pairs: np.ndarray) -> np.ndarray:
        """The shared area of (n, 2) pairs of objects."""
        return np.asarray(self.shared[pairs[:, 0], pairs[:, 1]]) if len(pairs) else np.empty(0)

    def share(self, pairs: np.ndarray) -> np.ndarray:
        """How much of the smaller object of each pair the other one covers."""
        smaller = np.minimum(self.bodies[0].area[pairs[:, 0]], self.bodies[1].area[pairs[:, 1]])
        return np.minimum(self.common(pairs) / smaller, 1)

    def iou(self, pairs: np.ndarray) -> np.ndarray:
        common, both = self.common(pairs), self.bodies[0].area[pairs[:, 0]] + self.bodies[1].area[pairs[:, 1]]
        return common / np.maximum(both - common, common)


def _tones(a: Cloud, b: Cloud) -> list[np.ndarray]:
    means = [a.moments.mean, b.moments.mean]
    if not all(mean.size for mean in means):
        return [mean[:, :0] for mean in means]
    if means[0].shape[1] != means[1].shape[1]:
        means = [mean.mean(1, keepdims=True) for mean in means]
    return [normal_scores(pd.DataFrame(mean)) for mean in means]


def normal_scores(table: pd.DataFrame) -> np.ndarray:
    """Each value by its rank in its column, which no gain, offset or logarithm changes. 0 if missing."""
    return np.nan_to_num(special.ndtri((table.rank() / (table.count() + 1)).to_numpy(float)))

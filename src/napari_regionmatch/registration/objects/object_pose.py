"""A transform that is known by the objects that it pairs."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from ..judge import Hypothesis, Trial
from ..moving_least_squares import Warp
from ..transforms import Affine, fit_affine
from .cloud import Cloud

_NEIGHBOURHOOD = 20  # pairs that each local affine is fitted to


@dataclass(frozen=True, eq=False, kw_only=True)
class ObjectPose(Hypothesis):
    """Pairs of objects of two clouds.

    Attributes
    ----------
    pairs : (n, 2) int array
    belief, fits : (n,) arrays
        The chance that each pair is right if the transform is, and its log-likelihood ratio.
    jacobian : (ndim, ndim) array
        Roughly the linear part.
    noise : array
        What propagation learned of how partners differ, from which it can go on.
    """

    a: Cloud
    b: Cloud
    pairs: np.ndarray
    belief: np.ndarray
    fits: np.ndarray
    jacobian: np.ndarray
    noise: np.ndarray = field(default_factory=lambda: np.empty(0))

    resolution: ClassVar[float] = 0.1

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def linear(self) -> np.ndarray:
        return self.jacobian

    @property
    def is_rigid(self) -> bool:
        """Whether it was fitted as a whole, and not spread from object to object."""
        return not len(self.noise)

    @property
    def tolerance(self) -> float:
        return self.b.pitch / 4

    @property
    def inverse(self) -> "ObjectPose":
        return replace(
            self, a=self.b, b=self.a, pairs=self.pairs[:, ::-1], jacobian=np.linalg.pinv(self.jacobian)
        )

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """The (L, 2) nodes of the two trees that the pairs join, and the belief in each."""
        a, b = self.a.members[self.pairs[:, 0]], self.b.members[self.pairs[:, 1]]
        links = (a.T @ sparse.diags_array(self.belief) @ b).tocoo()
        return np.stack(links.coords, 1).astype(np.int64), np.minimum(links.data, 1)

    @cached_property
    def points(self) -> tuple[np.ndarray, np.ndarray]:
        return self.a.points[self.pairs[:, 0]], self.b.points[self.pairs[:, 1]]

    @cached_property
    def affine(self) -> Affine:
        return fit_affine(*self.points, self.belief, self.jacobian)

    @cached_property
    def warp(self) -> Warp:
        return Warp.fit(*self.points, self.belief, self.jacobian, window=_NEIGHBOURHOOD)

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self.pairs[:, 0])

    def rows_of(self, objects: np.ndarray) -> np.ndarray:
        """The pair that each of these objects of A is in, or -1."""
        rows = self._order[np.searchsorted(self.pairs[self._order, 0], objects).clip(max=len(self) - 1)]
        return np.where(self.pairs[rows, 0] == objects, rows, -1)

    def tried_at(self, other: "ObjectPose") -> Trial:
        rows = self.rows_of(other.pairs[:, 0])
        landings = np.where(rows[:, None] >= 0, self.points[1][rows], self.affine(other.points[0]))
        unpaired = np.where(self.b.holds(landings), 0, np.nan)
        return Trial(landings, np.where(rows >= 0, np.maximum(self.fits[rows], self.resolution), unpaired))

    def only(self, rows: np.ndarray) -> "ObjectPose":
        return replace(self, pairs=self.pairs[rows], belief=self.belief[rows], fits=self.fits[rows])

    def joined(self, other: "ObjectPose") -> "ObjectPose":
        both = {
            name: np.r_[getattr(self, name), getattr(other, name)] for name in ("pairs", "belief", "fits")
        }
        return replace(self, **both)

"""The two sides of each candidate, with the chance that the previous pass gave it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from ...problem import Prior
from .object_candidates import Groups
from .placement import Bodies, Placement

ONE_TO_ONE, SPLIT, MERGE, TANGLE = range(4)
COVERED, _NESTED = 0.7, 0.85  # shares of an object that others cover, or that a single one does
_SAMPLE = 3000  # candidates that suffice to learn from
_CREDIBLE = 0.01


@dataclass(frozen=True, eq=False)
class GroupComparison:
    """K candidates of one level under a placement. Estimates weigh each by its `chances`."""

    placement: Placement
    groups: Groups
    chances: np.ndarray
    prior: Prior = field(default_factory=Prior)

    @property
    def ndim(self) -> int:
        return self.placement.a.tree.ndim

    @cached_property
    def sides(self) -> list[Bodies]:
        """Each candidate's objects of A as one body, and its objects of B."""
        return [bodies.merged(side) for bodies, side in zip(self.placement.bodies, self.groups.members)]

    @cached_property
    def kinds(self) -> np.ndarray:
        return (self.groups.sizes[1] > 1) + 2 * (self.groups.sizes[0] > 1)

    @cached_property
    def extra(self) -> np.ndarray:
        """How many objects each has beyond one pair."""
        return self.groups.sizes.sum(0) - 2.0

    @cached_property
    def offsets(self) -> np.ndarray:
        return self.sides[1].centre - self.sides[0].centre

    @cached_property
    def radii(self) -> np.ndarray:
        return np.maximum(*(side.radius for side in self.sides))

    @cached_property
    def _common(self) -> np.ndarray:
        return self.placement.common(self.groups.links)

    @cached_property
    def common(self) -> np.ndarray:
        """The area that the two sides share."""
        return self.groups.holds @ self._common

    @cached_property
    def shares(self) -> np.ndarray:
        """(links,) how much of the smaller object the other covers."""
        (a, b), (i, j) = self.placement.bodies, self.groups.links.T
        return np.minimum(self._common / np.minimum(a.area[i], b.area[j]), 1)

    @cached_property
    def iou(self) -> np.ndarray:
        return self.common / np.maximum(self.sides[0].area + self.sides[1].area - self.common, self.common)

    @cached_property
    def nested(self) -> np.ndarray:
        """The share of each candidate's links in which one object lies within the other."""
        return self.groups.mean(self.shares > _NESTED)

    @cached_property
    def at_edge(self) -> np.ndarray:
        return self.mean(0, self.placement.at_edge[0]) + self.mean(1, self.placement.at_edge[1]) > 0

    @cached_property
    def crowding(self) -> np.ndarray:
        """The log of how many objects lie in a unit of area there, on the side that has more of them."""
        a, b = self.placement.clouds
        growth = np.log(self.placement.bodies[0].area / a.moments.area)
        surplus = np.median(a.log_density - growth) - np.median(b.log_density)
        return self.mean(1, b.log_density) + max(surplus, 0)

    @cached_property
    def sample(self) -> np.ndarray:
        """The rows that estimates are made on."""
        credible = np.flatnonzero(self.chances > _CREDIBLE)
        return credible[:: len(credible) // _SAMPLE + 1]

    @cached_property
    def matched(self) -> list[np.ndarray]:
        """For A and for B, each object's chance of having a partner."""
        return [np.minimum(self.chances @ side, 1) for side in self.groups.members]

    @cached_property
    def beliefs(self) -> sparse.csr_array:
        """(objects of A, objects of B) the chance of each link."""
        chances = np.minimum(self.chances @ self.groups.holds, 1)
        held = chances > _CREDIBLE
        return sparse.csr_array((chances[held], tuple(self.groups.links[held].T)), self.groups.counts)

    def mean(self, side: int, values: np.ndarray) -> np.ndarray:
        """Over each candidate's objects on one side."""
        return self.groups.members[side] @ values / self.groups.sizes[side]

    def shrunk_mean(self, values: np.ndarray, among: np.ndarray, guess: float, count: float) -> float:
        """Over the candidates `among`, by their chances, with `count` more that have the value `guess`."""
        rows = self.sample[among[self.sample]]
        return float((self.chances[rows] @ values[rows] + count * guess) / (self.chances[rows].sum() + count))

"""The objects of a stack as its planes show them: a profile for each plane that cuts an object."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from ...progress import report
from ...tree.moments import Moments
from ...tree.neighbours import nearest
from ...tree.points import round_moments, tree_without_pixels
from ..mapping import DisplacementField
from ..objects.cloud import NEIGHBOURS, Cloud, ball_radius

_LEVELS_PER_RADIUS = 5  # closer planes than that show nothing new
_CELLS_PER_PITCH = 4  # of the grid that names the nearest profile
_MOST_CELLS = 2**25


@dataclass(frozen=True, eq=False)
class Profiles(Cloud):
    """The profiles in evenly spaced planes, as one 2D cloud in which neighbours share a plane.

    Attributes
    ----------
    stack : Cloud
    owners : (n,) int array
        The object of `stack` that each profile belongs to.
    levels : (n,) int array
        Its plane, in rising order. Level `k` lies at the depth `top + k * step`.
    """

    stack: Cloud
    owners: np.ndarray
    levels: np.ndarray
    top: float
    step: float

    @classmethod
    def of(cls, stack: Cloud) -> "Profiles":
        tree, wanted = stack.tree, half_depth(stack) / _LEVELS_PER_RADIUS
        if tree.has_pixels:
            stride, members = max(int(wanted / tree.spacing[0]), 1), tree.members[stack.nodes]
            top, step, found = 0.0, stride * tree.spacing[0], []
            for level, plane in enumerate(tree.leaves[::stride]):
                report("Cutting the stack", level * stride / tree.shape[0])
                sums = members @ Moments.of_leaves(plane, tree.n_leaves, tree.spacing[1:], None).sums
                cut = np.flatnonzero(sums[:, 0])
                found.append((sums[cut], cut, np.full(len(cut), level)))
            sums, owners, levels = map(np.concatenate, zip(*found))
            moments = Moments(sums, tree.spacing[1:])
        else:
            top, step = stack.points[:, 0].min() - half_depth(stack), wanted
            spans = np.rint((stack.points[:, :1] - top) / step).astype(int)
            spans = (spans + np.arange(-_LEVELS_PER_RADIUS, _LEVELS_PER_RADIUS + 1)).ravel()
            order = np.argsort(spans, kind="stable")
            owners, levels = order // (2 * _LEVELS_PER_RADIUS + 1), spans[order]
            centres = stack.points[owners, 1:] / tree.spacing[1:]
            moments = round_moments(centres, tree.spacing[1:], stack.pitch, None)
        flat = tree_without_pixels(moments, tree.bounds[:, 1:], known=tree.known)
        return cls(flat, np.arange(len(owners)), stack, owners, levels, top, step)

    @cached_property
    def half_depth(self) -> float:
        return half_depth(self.stack)

    @cached_property
    def radius_variance(self) -> float:
        """Of the difference between the radii of any two profiles."""
        return float(self.radii.var() + (0.02 * np.median(self.radii)) ** 2)

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, np.ndarray]:
        """A plane with few profiles borrows neighbours from the next, at a distance that counts for none."""
        apart = np.c_[self.levels * np.ptp(self.tree.bounds * self.tree.spacing), self.points]
        distances, others = nearest(KDTree(apart, balanced_tree=False), apart, NEIGHBOURS + 1)
        return distances[:, 1:], np.ascontiguousarray(others[:, 1:])

    @cached_property
    def log_density(self) -> np.ndarray:
        others = min(len(self) - 1, 6)
        reach = np.maximum(self._nearest[0][:, others - 1], self.pitch / 2)
        overall = np.bincount(self.levels)[self.levels] / np.ptp(self.field, axis=0).prod()
        return np.log(np.maximum(others * (ball_radius(1.0, 2) / reach) ** 2, overall))

    def nearest_at(self, depths: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The profile nearest to each of (..., 2) places, in the plane at its depth; -1 if there is none."""
        grid, size = self._grid
        levels = np.rint((depths - self.top) / self.step).astype(np.intp)
        cells = ((places - self.field[0]) / size).astype(np.intp).clip(0, np.subtract(grid.shape[1:], 1))
        return grid[levels.clip(-1, len(grid) - 1), cells[..., 0], cells[..., 1]]

    @cached_property
    def _grid(self) -> tuple[np.ndarray, float]:
        """The nearest profile to each cell, by level, with an empty level last; and the size of a cell."""
        count, extent = self.levels[-1] + 2, np.ptp(self.field, axis=0)
        size = max(self.pitch / _CELLS_PER_PITCH, float(np.sqrt(count * extent.prod() / _MOST_CELLS)))
        grid = np.full((count, *(extent / size).astype(int) + 1), -1, np.int32)
        grid[self.levels, *((self.points - self.field[0]) / size).astype(int).T] = self.nodes
        for level in np.unique(self.levels):
            taken = ndi.distance_transform_edt(grid[level] < 0, return_distances=False, return_indices=True)
            grid[level] = grid[level][*taken]
        return grid, size

    def along(self, depth: DisplacementField) -> np.ndarray:
        """The profiles that a surface passes through, one for each object that it cuts."""
        reached = depth(self.stack.points[:, 1:])[:, 0] - self.stack.points[:, 0]
        near = np.flatnonzero((abs(reached) < self._reach)[self.owners])
        misses = abs(self.top + self.levels[near] * self.step - depth(self.points[near])[:, 0])
        near = near[np.argsort(misses, kind="stable")[: np.count_nonzero(misses <= 0.6 * self.step)]]
        return near[np.unique(self.owners[near], return_index=True)[1]]

    @cached_property
    def _reach(self) -> np.ndarray:
        """(objects,) how far from its centre a modestly tilted surface may pass, and still cut it."""
        spread = np.sqrt(np.einsum("kii->k", self.stack.moments.covariance))
        return 3 * spread + 2 * self.half_depth


def half_depth(stack: Cloud) -> float:
    """How far a typical object reaches above and below its centre."""
    if stack.tree.known == "centres":
        return stack.pitch / 2
    return float(np.sqrt(5 * np.median(stack.moments.covariance[:, 0, 0])))  # as for an ellipsoid

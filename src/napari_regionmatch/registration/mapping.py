"""Where each point of one image lies in the other."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._kernels import kernel
from .resampling import resampled


class DisplacementField(NamedTuple):
    """A map from pixels to pixels: an affine, plus offsets interpolated on a regular grid.

    Attributes
    ----------
    affine : (ndim + 1, ndim + 1) array
    step : (ndim,) array
        Grid point `index` lies at pixel `origin + index * step`. Beyond the grid, the nearest offset holds.
    offsets : (*grid, ndim) array
    origin : (ndim,) array or 0
    """

    affine: np.ndarray
    step: np.ndarray
    offsets: np.ndarray
    origin: np.ndarray | float = 0.0

    @classmethod
    def from_affine(cls, affine: np.ndarray) -> "DisplacementField":
        ndim = len(affine) - 1
        return cls(affine, np.ones(ndim), np.zeros((1,) * ndim + (ndim,)))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        ndim = len(self.step)
        grid = np.ascontiguousarray(self.offsets, float).reshape((1,) * (3 - ndim) + self.offsets.shape)
        bend = _interpolate(grid, np.ascontiguousarray((points - self.origin) / self.step, float))
        return points @ self.affine[:-1, :-1].T + self.affine[:-1, -1] + bend

    def from_any_depth(self) -> "DisplacementField":
        """A map from 2D places, as one from 3D places whose first coordinate makes no difference."""
        affine, origin = np.insert(self.affine, 0, 0, axis=1), np.r_[0, self.origin + np.zeros(2)]
        return DisplacementField(affine, np.r_[1, self.step], self.offsets[None], origin)

    def between(self, source: np.ndarray, target: np.ndarray) -> "DisplacementField":
        """The same map, once homogeneous matrices have scaled and shifted the pixels of its two sides."""
        scales = np.diag(source)[:-1], np.diag(target)[:-1]
        affine, origin = (
            target @ self.affine @ np.linalg.inv(source),
            self.origin * scales[0] + source[:-1, -1],
        )
        return DisplacementField(affine, self.step * scales[0], self.offsets * scales[1], origin)


@dataclass(frozen=True, eq=False, repr=False)
class Mapping:
    """The bending map between the pixels of A and of B, both ways.

    Between a plane and a stack, the way back to the plane ignores the depth.

    Attributes
    ----------
    forward, backward : DisplacementField
        A to B, and B to A.
    points_a, points_b : (K, ndim) arrays
        The corresponding pixels that the map was fitted to.
    shape_a, shape_b, spacing_a, spacing_b : tuples
        The two pixel grids.
    """

    forward: DisplacementField
    backward: DisplacementField
    points_a: np.ndarray
    points_b: np.ndarray
    shape_a: tuple[int, ...]
    shape_b: tuple[int, ...]
    spacing_a: tuple[float, ...]
    spacing_b: tuple[float, ...]

    def __call__(self, points: ArrayLike) -> np.ndarray:
        """Pixels of A, as a (K, ndim) array or one point, to pixels of B."""
        points, ndim = np.asarray(points, float), len(self.shape_a)
        if points.ndim not in (1, 2) or points.shape[-1] != ndim:
            raise ValueError(f"Points must have the shape (K, {ndim}), not {points.shape}.")
        return self.forward(points.reshape(-1, ndim)).reshape(*points.shape[:-1], len(self.shape_b))

    def __repr__(self) -> str:
        mirrored = ", mirrored" if self.mirrored else ""
        return f"<Mapping: turned {self.rotation:.1f} degrees, scaled {self.scale:.3g}x{mirrored}>"

    @cached_property
    def inverse(self) -> "Mapping":
        """The map from B to A."""
        return Mapping(
            *(self.backward, self.forward),
            *(self.points_b, self.points_a),
            *(self.shape_b, self.shape_a),
            *(self.spacing_b, self.spacing_a),
        )

    @property
    def affine(self) -> np.ndarray:
        """The best affine from pixels of A to pixels of B, as a homogeneous matrix."""
        return self.forward.affine

    @property
    def _linear(self) -> np.ndarray:
        """Between a plane and a stack, it is that of the plane once it is tipped level."""
        linear = np.diag(self.spacing_b) @ self.affine[:-1, :-1] / self.spacing_a
        if len(self.shape_a) > len(self.shape_b):
            return np.linalg.inv(self.inverse._linear)
        if len(self.shape_a) < len(self.shape_b):
            slope = linear[0] @ np.linalg.inv(linear[1:])
            return linear[1:] + np.outer(slope, linear[0]) / (1 + np.hypot(1, np.linalg.norm(slope)))
        return linear

    @property
    def depth(self) -> float | None:
        """Between a plane and a stack: the plane of the stack, from 0, in which the pairs' middle lies."""
        if len(self.shape_a) >= len(self.shape_b):
            return None if len(self.shape_a) == len(self.shape_b) else self.inverse.depth
        middle = self.points_a.mean(0) if len(self.points_a) else np.divide(self.shape_a, 2)
        return float(self(middle)[0])

    @property
    def tilt(self) -> float | None:
        """Between a plane and a stack: its angle to the stack's planes in degrees, by their `spacing`."""
        if len(self.shape_a) >= len(self.shape_b):
            return None if len(self.shape_a) == len(self.shape_b) else self.inverse.tilt
        normal = np.cross(*self.affine[:-1, :-1].T * self.spacing_b)
        return float(np.degrees(np.arctan2(np.linalg.norm(normal[1:]), abs(normal[0]))))

    @property
    def mirrored(self) -> bool:
        """Whether B is the mirror image of A."""
        return bool(np.linalg.det(self._linear) < 0)

    @property
    def scale(self) -> float:
        """How much longer things are in B than in A, in the units of `spacing`."""
        return float(abs(np.linalg.det(self._linear)) ** (1 / len(self._linear)))

    @property
    def rotation(self) -> float:
        """Degrees from A to B, after flipping A's columns if `mirrored`.

        In 2D it is counter-clockwise on screen; in 3D it is the unsigned angle about the rotation's axis.
        """
        left, _, right = np.linalg.svd(self._linear)
        turn = left @ right
        turn[:, -1] *= -1 if self.mirrored else 1
        if len(turn) == 2:
            return float(np.degrees(np.arctan2(turn[1, 0], turn[0, 0])))
        return float(np.degrees(np.arccos(np.clip((np.trace(turn) - 1) / 2, -1, 1))))

    @property
    def residuals(self) -> np.ndarray:
        """(K,) distance from each of `points_b` to its mapped partner, in B's units."""
        return np.linalg.norm((self(self.points_a) - self.points_b) * self.spacing_b, axis=1)

    def warp(self, array: ArrayLike, *, order: int | None = None) -> np.ndarray:
        """Resample an array on A's pixels onto B's. For the other way, use `inverse.warp`.

        Channels come last. By default integers keep their values (`order=0`), as labels must,
        and floats are interpolated linearly.
        A stack gives its section, and a plane is set into an empty stack.
        """
        array, ndim = np.asarray(array), len(self.shape_a)
        if array.shape[:ndim] != self.shape_a:
            raise ValueError(f"The array has the shape {array.shape}, but the image has {self.shape_a}.")
        if ndim == len(self.shape_b):
            return resampled(array, self.backward, self.shape_b, order)
        if ndim == 3:
            return resampled(array, self.backward.from_any_depth(), (1, *self.shape_b), order)[0]
        back, pixels = self.backward, np.indices(self.shape_b[1:]).reshape(2, -1).T
        flat = DisplacementField(
            back.affine[:, 1:], back.step[1:], back.offsets[0], np.ravel(back.origin)[-2:]
        )
        planes = np.rint(self(flat(pixels))[:, 0]).astype(int)
        within = (planes >= 0) & (planes < self.shape_b[0])
        warped = np.zeros(self.shape_b + array.shape[2:], array.dtype)
        warped[planes[within], *pixels[within].T] = resampled(array, flat, self.shape_b[1:], order)[
            *pixels[within].T
        ]
        return warped


@kernel
def _interpolate(grid: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Linear interpolation in a (depth, height, width, values) grid, at 2D or 3D places."""
    ndim = places.shape[1]
    values = np.zeros((len(places), grid.shape[3]))
    low, share = np.zeros(3, np.int64), np.zeros(3)
    for k in range(len(places)):
        for axis in range(3 - ndim, 3):
            place = places[k, axis + ndim - 3]
            place = min(place, grid.shape[axis] - 1.0) if place > 0 else 0.0
            low[axis] = int(place)
            share[axis] = place - low[axis]
        for z in range(1 + (share[0] > 0)):
            for y in range(1 + (share[1] > 0)):
                for x in range(1 + (share[2] > 0)):
                    weight = abs(1 - z - share[0]) * abs(1 - y - share[1]) * abs(1 - x - share[2])
                    for value in range(grid.shape[3]):
                        values[k, value] += weight * grid[low[0] + z, low[1] + y, low[2] + x, value]
    return values

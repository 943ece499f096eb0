"""Affine transforms, and their least-squares fits to pairs of points.

Like `Affine`, the bending transforms `Warp` and `DisplacementField` are called on (K, ndim) points.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation


@dataclass(frozen=True, eq=False)
class Affine:
    """`linear @ point + shift`, held as one homogeneous (ndim + 1, ndim + 1) matrix.

    Examples
    --------
    >>> quarter_turn = Affine.through(np.array([[0, -1], [1, 0]]), np.zeros(2), np.array([5, 0]))
    >>> quarter_turn(np.array([[1, 2]])).tolist()
    [[3.0, 1.0]]
    """

    matrix: np.ndarray

    @staticmethod
    def through(linear: np.ndarray, source: np.ndarray, target: np.ndarray) -> "Affine":
        """The affine with this linear part that takes the point `source` to `target`."""
        return Affine(np.r_[np.c_[linear, target - linear @ source], np.eye(len(linear) + 1)[-1:]])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points @ self.linear.T + self.matrix[:-1, -1]

    def __matmul__(self, first: "Affine") -> "Affine":
        """`first`, and then this one."""
        return Affine(self.matrix @ first.matrix)

    @property
    def linear(self) -> np.ndarray:
        return self.matrix[:-1, :-1]

    @property
    def shift(self) -> np.ndarray:
        return self.matrix[:-1, -1]

    @cached_property
    def scale(self) -> float:
        """The mean magnification of lengths."""
        return float(abs(np.linalg.det(self.linear)) ** (1 / len(self.linear)))

    @property
    def inverse(self) -> "Affine":
        return Affine(np.linalg.inv(self.matrix))


def fit_similarity(
    sources: np.ndarray, targets: np.ndarray, mirrored: bool | np.ndarray | None = None
) -> np.ndarray:
    """The scaled rotations that best take (..., n, ndim) centred `sources` to centred `targets` (Umeyama).

    With `mirrored=None`, each is mirrored if that fits better.
    """
    left, strengths, right = np.linalg.svd(np.swapaxes(targets, -1, -2) @ sources)
    if mirrored is not None:
        sign = np.sign(np.linalg.det(left @ right)) * np.where(mirrored, -1, 1)
        left[..., -1] *= sign[..., None]
        strengths[..., -1] *= sign
    scale = strengths.sum(-1) / np.maximum((sources**2).sum((-1, -2)), np.finfo(float).tiny)
    return left @ right * scale[..., None, None]


def fit_affine(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, guess: np.ndarray, stiffness: float = 0.0
) -> Affine:
    """The weighted least-squares affine.

    The matrix `guess` holds along directions in which the sources spread less than `stiffness`. By default
    that is their whole spread, divided by their number.
    """
    weights = (weights + 1e-9) / (weights + 1e-9).sum()
    centre, landing = weights @ sources, weights @ targets
    x, y = sources - centre, targets - landing
    spread, joint = (x.T * weights) @ x, (y.T * weights) @ x
    ridge = stiffness**2 or np.trace(spread) / len(x) ** 2 or 1.0
    linear = (joint + ridge * guess) @ np.linalg.inv(spread + ridge * np.eye(len(guess)))
    return Affine.through(linear, centre, landing)


def planar_rotations(angles: np.ndarray, ndim: int = 2) -> np.ndarray:
    """(..., ndim, ndim) turns of the last two axes."""
    turns = np.tile(np.eye(ndim), (*np.shape(angles), 1, 1))
    turns[..., -2, -2] = turns[..., -1, -1] = np.cos(angles)
    turns[..., -1, -2], turns[..., -2, -1] = np.sin(angles), -np.sin(angles)
    return turns


def rotations(ndim: int, count: int, mirror: bool = False) -> np.ndarray:
    """`count` rotations spread over all there are, starting with none; with `mirror`, each mirrored too."""
    turns = planar_rotations(np.arange(count) * 2 * np.pi / count)
    if ndim == 3:
        turns = np.r_[np.eye(3)[None], Rotation.random(count, 0).as_matrix()[1:]]
    return np.r_[turns, turns * np.r_[np.ones(ndim - 1), -1]] if mirror else turns


def tilt(linear: np.ndarray) -> np.ndarray:
    """The unsigned angle from upright of (..., ndim, ndim) similarities, after any flip of the last axis."""
    ndim, determinant = linear.shape[-1], np.linalg.det(linear)
    trace = np.einsum("...ii", linear) - 2 * (determinant < 0) * linear[..., -1, -1]
    return np.arccos(np.clip((trace / np.abs(determinant) ** (1 / ndim) - ndim + 2) / 2, -1, 1))

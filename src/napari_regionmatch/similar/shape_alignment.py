"""Lay one object on another: the pose in which their outlines and colours agree best."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ..settings import Settings
from ..tree.moments import Moments
from .dag import PrunedTree
from .thumbnail import Thumbnail

_PROBES = 900
_UPRIGHT_BONUS = 0.04
_ROUND = 1.7  # below this ratio of variances, the principal axes say little


@dataclass(frozen=True, eq=False)
class Pose:
    """An affine map from the world of A to that of B."""

    linear: np.ndarray
    shift: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points @ self.linear.T + self.shift

    @property
    def magnification(self) -> float:
        """Of areas."""
        return abs(float(np.linalg.det(self.linear)))

    def shared_areas(self, a: PrunedTree, b: PrunedTree) -> np.ndarray:
        """(superpixels of A, superpixels of B) the area, in B, that each two superpixels share."""
        pixels, seen = _pixels(b.thumbnail, self(a.thumbnail.points))
        pairs = a.superpixels.ravel()[seen] * len(b) + b.owners[b.tree.leaves[pixels][seen]]
        counts = np.bincount(pairs, minlength=len(a) * len(b)).reshape(len(a), len(b))
        # Each superpixel's samples share out its exact area.
        areas = np.bincount(a.owners, a.tree.leaf_moments.area, len(a)) * self.magnification
        areas /= np.maximum(np.bincount(a.superpixels.ravel(), minlength=len(a)), 1)
        return (counts * areas[:, None]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Silhouette:
    """A set of disjoint nodes, taken as one object."""

    thumbnail: Thumbnail
    nodes: np.ndarray

    @cached_property
    def moments(self) -> Moments:
        moments = self.thumbnail.tree.moments
        return Moments(moments.sums[self.nodes].sum(0, keepdims=True), moments.spacing)

    @cached_property
    def leaves(self) -> np.ndarray:
        """(leaves,) whether each leaf is part of it."""
        members = self.thumbnail.tree.members
        inside = np.zeros(members.shape[1], bool)
        for node in self.nodes:
            inside[members.indices[members.indptr[node] : members.indptr[node + 1]]] = True
        return inside

    @cached_property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The variances along its principal axes, and those axes as columns."""
        variances, axes = np.linalg.eigh(self.moments.covariance[0])
        return np.maximum(variances, 1e-9 * variances[-1]), axes

    @cached_property
    def stretch(self) -> np.ndarray:
        """The symmetric map from a round object of unit area to one of this area and these proportions."""
        variances, axes = self.axes
        lengths = np.sqrt(variances)
        return axes * lengths * (self.moments.area[0] / lengths.prod()) ** (1 / len(axes)) @ axes.T

    @cached_property
    def probes(self) -> tuple[np.ndarray, np.ndarray]:
        """A grid along its principal axes: offsets from its centroid, and which of them are inside it."""
        variances, axes = self.axes
        ticks = np.linspace(-2.4, 2.4, round(_PROBES ** (1 / len(axes))))
        offsets = (
            np.moveaxis(ticks[np.indices((len(ticks),) * len(axes))], 0, -1) * np.sqrt(variances) @ axes.T
        )
        return offsets, self.holds(offsets)

    def holds(self, offsets: np.ndarray) -> np.ndarray:
        """Whether points, relative to its centroid, are inside it."""
        pixels, seen = _pixels(self.thumbnail, offsets + self.moments.centroid[0])
        return seen & self.leaves[self.thumbnail.tree.leaves[pixels]]

    def colours(self, offsets: np.ndarray) -> np.ndarray:
        pixels, _ = _pixels(self.thumbnail, offsets + self.moments.centroid[0])
        return self.thumbnail.to_colours(self.thumbnail.values_at(pixels))


def best_pose(a: Silhouette, b: Silhouette, settings: Settings) -> tuple[Pose, float]:
    """The pose of A on B, and from 0 to 1 how well their outlines and inner patterns then agree."""
    turns = _turns(a, b, settings)
    linears = b.stretch @ turns @ np.linalg.inv(a.stretch)
    offsets = a.probes[0][a.probes[1]]
    landed = offsets @ linears.transpose(0, 2, 1)
    inside = b.holds(landed)
    hits = inside.sum(1)
    outline = hits / np.maximum(2 * len(offsets) - hits, 1)
    differences = (b.colours(landed) - a.colours(offsets)) * inside[..., None]
    differences -= (np.ones(len(offsets), np.float32) @ differences / np.maximum(hits, 1)[:, None])[:, None]
    unlike = np.einsum("pij,pij,pi->p", differences, differences, inside) / np.maximum(hits, 1)
    agreement = outline * (1 - settings.xi / 2 * unlike / (unlike + 20**2))
    upright = turns[:, -2, -2] > 0.999
    best = np.argmax(agreement + _UPRIGHT_BONUS * upright)
    shift = b.moments.centroid[0] - linears[best] @ a.moments.centroid[0]
    return Pose(linears[best], shift), float(agreement[best])


def outline_overlaps(objects_a: list[Silhouette], objects_b: list[Silhouette]) -> np.ndarray:
    """(A, B) the intersection over union of outlines, stretched to one shape and flipped to fit best."""
    a, b = (
        np.array([silhouette.probes[1] for silhouette in silhouettes], np.float32)
        for silhouettes in (objects_a, objects_b)
    )
    flips = np.array(
        [b[:, *(np.s_[::step] for step in steps)] for steps in product((1, -1), repeat=b.ndim - 1)]
    )
    a, flips = a.reshape(len(a), -1), flips.reshape(len(flips), len(b), -1)
    both = (a @ flips.swapaxes(1, 2)).max(0)
    return both / np.maximum(a.sum(1)[:, None] + flips[0].sum(1) - both, 1)


def axis_turns(axes_a: np.ndarray, axes_b: np.ndarray) -> np.ndarray:
    """(..., 2^ndim, ndim, ndim) every turn or reflection that lays principal axes on principal axes."""
    signs = np.array(list(product((1, -1), repeat=axes_a.shape[-1])))
    return axes_b[..., None, :, :] * signs[:, None, :] @ np.swapaxes(axes_a, -1, -2)[..., None, :, :]


def permitted(turns: np.ndarray, settings: Settings) -> np.ndarray:
    """Which turns the settings allow. "About the same way up" is within 25 degrees."""
    allowed = (np.linalg.det(turns) > 0) | (settings.mirror and not settings.aligned)
    if settings.aligned or not settings.rotation_invariant:
        allowed &= turns[..., -2, -2] > 0.9
    return allowed


def _turns(a: Silhouette, b: Silhouette, settings: Settings) -> np.ndarray:
    (variances_a, axes_a), (variances_b, axes_b) = a.axes, b.axes
    is_round = min(v[-1] / v[-2] for v in (variances_a, variances_b)) < _ROUND
    angles = np.linspace(0, 2 * np.pi, 16 if is_round else 1, endpoint=False)
    spins = np.tile(np.eye(len(axes_a)), (len(angles), 1, 1))
    spins[:, -2:, -2:] = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]]).T
    turns = np.r_[spins, spins * np.r_[np.ones(len(axes_a) - 1), -1], axis_turns(axes_a, axes_b)]
    return turns[permitted(turns, settings)]


def _pixels(thumbnail: Thumbnail, points: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The index of the pixel nearest to each point of the world, and whether the point is in the image."""
    index, seen = [], np.ones(points.shape[:-1], bool)
    for axis, (spacing, size) in enumerate(zip(thumbnail.tree.spacing, thumbnail.tree.shape)):
        along = np.rint(points[..., axis] / spacing).astype(np.intp)
        index.append(along.clip(0, size - 1))
        seen &= index[-1] == along
    return tuple(index), seen

"""Lay one object on another: the pose in which their outlines and colours agree best."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ..registration.objects.triangle_hashing import permitted
from ..registration.transforms import Affine, planar_rotations
from ..settings import Settings
from ..tree.moments import Moments
from .thumbnail import COLOUR_UNIT, Thumbnail

_PROBES = 900
_REACH = 2.4  # standard deviations from the centroid, which hold nearly all of an object
_SPINS = 16
_UPRIGHT_BONUS = 0.04  # most objects stand one way up, so a turn must fit this much better
_SAME_WAY_UP = np.cos(np.radians(25))
_ROUND = 1.7  # below this ratio of variances, the principal axes say little


@dataclass(frozen=True, eq=False)
class Silhouette:
    """A set of disjoint nodes, taken as one object."""

    thumbnail: Thumbnail
    nodes: np.ndarray

    @cached_property
    def moments(self) -> Moments:
        """Those of all its nodes together, as one row."""
        moments = self.thumbnail.tree.moments
        return Moments(moments.sums[self.nodes].sum(0, keepdims=True), moments.spacing)

    @cached_property
    def leaves(self) -> np.ndarray:
        """(leaves,) whether each leaf is part of it."""
        return self.thumbnail.tree.members[self.nodes].sum(0) > 0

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
        ticks = np.linspace(-_REACH, _REACH, round(_PROBES ** (1 / len(axes))))
        offsets = (
            np.moveaxis(ticks[np.indices((len(ticks),) * len(axes))], 0, -1) * np.sqrt(variances) @ axes.T
        )
        return offsets, self.holds(offsets)

    def holds(self, offsets: np.ndarray) -> np.ndarray:
        """Whether points, relative to its centroid, are inside it."""
        pixels, seen = self.thumbnail.nearest_pixels(offsets + self.moments.centroid[0])
        return seen & self.leaves[self.thumbnail.tree.leaves[pixels]]

    def colours(self, offsets: np.ndarray) -> np.ndarray:
        """The colours at points relative to its centroid."""
        pixels, _ = self.thumbnail.nearest_pixels(offsets + self.moments.centroid[0])
        return self.thumbnail.colours_at(pixels)


def align_silhouettes(a: Silhouette, b: Silhouette, settings: Settings) -> tuple[Affine, float]:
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
    agreement = outline * (1 - settings.xi / 2 * unlike / (unlike + COLOUR_UNIT**2))
    upright = np.isclose(turns[:, -2, -2], 1, atol=1e-3)
    best = np.argmax(agreement + _UPRIGHT_BONUS * upright)
    return Affine.through(linears[best], a.moments.centroid[0], b.moments.centroid[0]), float(agreement[best])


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


def permitted_turns(turns: np.ndarray, settings: Settings) -> np.ndarray:
    """Which of (K, ndim, ndim) rotations and reflections the settings allow."""
    return permitted(turns, settings) & (settings.rotation_invariant | (turns[:, -2, -2] > _SAME_WAY_UP))


def _turns(a: Silhouette, b: Silhouette, settings: Settings) -> np.ndarray:
    """Upright, axis on axis and, if either is round, all round; each also mirrored."""
    (variances_a, axes_a), (variances_b, axes_b) = a.axes, b.axes
    is_round = min(v[-1] / v[-2] for v in (variances_a, variances_b)) < _ROUND
    spins = planar_rotations(
        np.linspace(0, 2 * np.pi, _SPINS if is_round else 1, endpoint=False), len(axes_a)
    )
    turns = np.r_[spins, spins * np.r_[np.ones(len(axes_a) - 1), -1], axis_turns(axes_a, axes_b)]
    return turns[permitted_turns(turns, settings)]

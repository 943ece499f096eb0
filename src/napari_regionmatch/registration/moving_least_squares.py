"""Smooth maps through noisy pairs of points, by moving least squares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from .._kernels import inner, kernel
from ..tree.neighbours import nearest
from ..tree.tree import Tree
from .mapping import DisplacementField, Mapping
from .transforms import Affine, fit_affine

# Anchors in each local fit, and a cost by which a stiffer map wins a near tie: pairs confirm the map that
# chose them.
_WINDOWS = {10: 1.09, 20: 1.05, 40: 1.02}
SUPPLEST = min(_WINDOWS)
_RIDGE = {2: 0.02, 3: 0.1}
_TRIED = 400  # anchors on which the windows are compared
_INLIERS = 0.8
_CHUNK = 2**16


@dataclass(frozen=True, eq=False)
class Warp:
    """The map of one piece of tissue: near each place, the affine through its `window` nearest anchors.

    With a window of 0, `affine` holds everywhere. Otherwise the map goes the share `bending` of the way from
    `affine` to the local ones. Those keep to the matrix `guess` in directions that their anchors leave open:
    across a single layer of cells, the affine of a dome would mistake its flattening for a stretch.
    """

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    affine: Affine
    window: int = 0
    bending: float = 1.0
    guess: np.ndarray | None = None

    @classmethod
    def fit(
        cls,
        sources: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        guess: np.ndarray,
        window: int | None = None,
    ) -> "Warp":
        """Unless told a `window`, be as stiff as best predicts each anchor from the others."""
        ndim, count = sources.shape[1], len(sources)
        still = cls(sources, targets, weights, Affine(np.eye(ndim + 1)))
        if count == 0:
            return still
        stiff = replace(
            still, affine=fit_affine(sources, targets, weights, guess), guess=guess if ndim == 3 else None
        )
        if window is not None:
            return replace(stiff, window=window if count > 4 * ndim else 0)
        sample = np.arange(0, count, count // _TRIED + 1)
        places, own = sources[sample], weights[sample]
        rigid = stiff(places)
        # The affine has seen the anchors that it is scored on.
        seen = 1 + 2 * (ndim + 1) / count
        options = [(still, places, 1.0), (stiff, rigid, seen)]
        for size in (k for k in _WINDOWS if k < count):
            bends = replace(stiff, window=size).at(places, sample)[0] - rigid
            gain, spread = (own @ (bends * x).sum(1) for x in (targets[sample] - rigid, bends))
            share = float(np.clip(gain / (spread or 1), 0, 1))
            options.append(
                (
                    replace(stiff, window=size, bending=share),
                    rigid + share * bends,
                    _WINDOWS[size] * seen ** (1 - share),
                )
            )
        misses = np.linalg.norm([landed - targets[sample] for _, landed, _ in options], axis=2)
        errors = np.minimum(misses, np.quantile(misses, _INLIERS, axis=1, keepdims=True)) @ own / own.sum()
        return options[np.argmin((errors * [cost for *_, cost in options]).round(9))][0]

    @cached_property
    def index(self) -> KDTree:
        return KDTree(self.sources, balanced_tree=False, compact_nodes=False)

    @cached_property
    def inverse(self) -> "Warp":
        guess = None if self.guess is None else np.linalg.pinv(self.guess)
        return replace(
            self, sources=self.targets, targets=self.sources, affine=self.affine.inverse, guess=guess
        )

    def __call__(self, places: np.ndarray) -> np.ndarray:
        return self.at(places)[0]

    def at(self, places: np.ndarray, without: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Where (n, ndim) places land, and their Jacobians, each ignoring its anchor in `without`."""
        linear = np.ascontiguousarray(self.affine.linear)
        if self.window == 0:
            return self.affine(places), np.tile(linear, (len(places), 1, 1))
        without = np.full(len(places), -1) if without is None else without
        parts, guess = [], linear if self.guess is None else np.ascontiguousarray(self.guess)
        for start in range(0, max(len(places), 1), _CHUNK):
            chunk = np.ascontiguousarray(places[start : start + _CHUNK])
            distances, anchors = nearest(self.index, chunk, self.window + 1)
            taper = (1.001 - (distances / np.maximum(distances[:, -1:], 1e-300)) ** 2) ** 2
            weights = taper * self.weights[anchors] * (anchors != without[start : start + _CHUNK, None])
            ridge = _RIDGE[places.shape[1]] * distances[:, -1] ** 2 + 1e-300
            parts.append(_local_affines(self.sources, self.targets, anchors, weights, chunk, guess, ridge))
        (landed, jacobians), rigid = map(np.concatenate, zip(*parts)), self.affine(places)
        return rigid + self.bending * (landed - rigid), linear + self.bending * (jacobians - linear)


def owners(warps: Sequence[Warp], places: np.ndarray) -> np.ndarray:
    """Which piece each place belongs to: the one with the nearest anchor."""
    if len(warps) == 1:
        return np.zeros(len(places), int)
    return np.argmin([nearest(warp.index, places, 1)[0][:, 0] for warp in warps], axis=0)


def landings(warps: Sequence[Warp], places: np.ndarray) -> np.ndarray:
    """Where each place lands, by the map of its piece."""
    landed, pieces = np.empty_like(places), owners(warps, places)
    for k, warp in enumerate(warps):
        landed[pieces == k] = warp(places[pieces == k])
    return landed


Landings = Callable[[Sequence[Warp], np.ndarray], np.ndarray]
"""`landings`, or what shares its work out."""


def as_mapping(
    warps: Sequence[Warp],
    a: Tree,
    b: Tree,
    pitches: Sequence[float],
    points_a: np.ndarray,
    points_b: np.ndarray,
    land: Landings = landings,
) -> Mapping:
    """The pieces' maps as one, both ways, on grids about `pitches` apart in A and in B."""
    forward = as_field(warps, a, b, pitches[0], land)
    backward = as_field([warp.inverse for warp in warps], b, a, pitches[1], land)
    return Mapping(forward, backward, points_a, points_b, a.shape, b.shape, a.spacing, b.spacing)


def as_field(
    warps: Sequence[Warp], a: Tree, b: Tree, pitch: float, land: Landings = landings
) -> DisplacementField:
    """Sample the pieces' maps, which are in world units, on a grid over A's pixels about `pitch` apart."""
    affine = (
        np.diag(1 / np.r_[b.spacing, 1])
        @ max(warps, key=lambda w: len(w.sources)).affine.matrix
        * np.r_[a.spacing, 1]
    )
    if len(warps) == 1 and warps[0].window == 0:
        return DisplacementField.from_affine(affine)
    pitch *= (min(max(warp.window, SUPPLEST) for warp in warps) / SUPPLEST) ** (1 / a.ndim)  # it bends less
    step = np.maximum(pitch / np.array(a.spacing), 2 * a.has_pixels)
    origin, extent = (0.0, np.array(a.shape)) if a.has_pixels else (a.bounds[0], np.ptp(a.bounds, axis=0))
    budget = 20_000 + 4 * sum(len(warp.sources) for warp in warps)
    while np.prod(shape := np.ceil(extent / step).astype(int) + 1) > budget:
        step *= 1.2
    pixels = origin + np.indices(shape).reshape(a.ndim, -1).T * step
    landed = land(warps, pixels * a.spacing) / b.spacing
    return DisplacementField(affine, step, (landed - Affine(affine)(pixels)).reshape(*shape, a.ndim), origin)


@inner
def solve_affine(sums: np.ndarray, linear: np.ndarray, ridge: float, landing: np.ndarray) -> None:
    """Finish a weighted fit of y = landing + linear @ x, with `linear` pulled towards its value on entry.

    `sums` is the weighted sum of the outer products of (1, x, y) with (1, x). It is used up.
    """
    ndim = len(landing)
    for i in range(ndim):
        sums[1 + i, 1 + i] += ridge
        for j in range(ndim):
            sums[1 + ndim + i, 1 + j] += ridge * linear[i, j]
    for pivot in range(ndim + 1):  # Gauss-Jordan elimination by columns
        scale = 1 / sums[pivot, pivot]
        for row in range(pivot, len(sums)):
            sums[row, pivot] *= scale
        for column in range(ndim + 1):
            factor = sums[pivot, column]
            for row in range(pivot, len(sums) if column != pivot else 0):
                sums[row, column] -= factor * sums[row, pivot]
    for i in range(ndim):
        landing[i] = sums[1 + ndim + i, 0]
        for j in range(ndim):
            linear[i, j] = sums[1 + ndim + i, 1 + j]


@inner
def add_anchor(sums: np.ndarray, row: np.ndarray, weight: float) -> None:
    """Add one row of (1, x, y) to the sums that `solve_affine` takes."""
    for i in range(sums.shape[0]):
        for j in range(sums.shape[1]):
            sums[i, j] += weight * row[i] * row[j]


@kernel
def _local_affines(
    sources: np.ndarray,
    targets: np.ndarray,
    anchors: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    guess: np.ndarray,
    ridge: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    count, ndim = places.shape
    landed, jacobians = np.empty((count, ndim)), np.empty((count, ndim, ndim))
    sums, row = np.empty((2 * ndim + 1, ndim + 1)), np.ones(2 * ndim + 1)
    for k in range(count):
        sums.fill(0.0)
        for slot in range(anchors.shape[1]):
            for i in range(ndim):
                row[1 + i] = sources[anchors[k, slot], i] - places[k, i]
                row[1 + ndim + i] = targets[anchors[k, slot], i]
            add_anchor(sums, row, weights[k, slot])
        for i in range(ndim):
            for j in range(ndim):
                jacobians[k, i, j] = guess[i, j]
        solve_affine(sums, jacobians[k], ridge[k], landed[k])
    return landed, jacobians

"""From a pose to a dense map that follows bending, parallax and drifting cells, level by level."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from ...tree.neighbours import nearest
from ...tree.relief import blurred
from ...tree.tree import Tree
from ..landmarks import Landmarks
from ..mapping import DisplacementField
from ..transforms import Affine, fit_affine
from .patch_correlation import correlate, lattice, patches, peaks, sample
from .patch_evidence import PixelPose, level_pairs
from .pyramid import Level, pixel_size

_MOST_VOXELS = 5e6  # in the finest level that is used
_MOST_POINTS = {2: 20_000, 3: 8_000}
_STEP = 4  # voxels between grid points, where their number allows
_ROUNDS = 8
_PROBES = 10_000
_KEPT_AGREEMENT = 0.96  # of that at the level that proved the pose; shared detail raises it
_MUCH_WIDER = 2.5  # times the other's area, from which a field is not worth the grid
_NARROWEST = 24  # voxels in a level that holds more than one patch
_COARSEST = 4  # times the level that proved the pose: bends wider than that are in its affine
_FEW_POINTS = 5000  # for which a wider search is cheap

# Correlations of patches. Blurs are in grid steps.
_CHANCE = 0.15  # the best of many shifts correlates that much by chance
_FAINT_PEAK = 0.12, 0.3  # from no trust to full, for a peak that a neighbourhood shares
_CLEAR_PEAK = 0.5, 0.8  # and for a patch by itself
_POOLS = {2: (0.6, 2.5), 3: (0.6, 1.2)}  # the blurs of those two, which pool about as many patches in 3D
_UNSEEN = 0.05  # the weight of no correlation, which fades a pool with few patches in view
_PULL = 0.004  # per squared voxel of shift, which settles ties
_SHARPNESS = 12  # a shift that correlates 1/12 less than the best is e times less likely
_QUANTUM = 0.25  # the variance, in squared voxels, that even a perfect peak has
_IMPERFECTION = 0.02  # keeps the precision of a perfect correlation finite

# How the grid moves. Firmness is 1 for a perfect peak, and each say is a blur with its share.
_OWN_SAY, _FAR_SAY, _TREND_SAY = {0.7: 1.0}, {2.5: 0.05, 7: 0.01}, 1e-4
_PIECE_SAY = {1.5: 1.0, 6: 0.1}  # in which piece a place lies
_INHERITED = 0.02  # the most firmness that a point keeps from coarser levels
_FIRM = 0.05  # from which points count alike for the affine
_TREND_POINTS = 1500
_AT_REST = 0.35  # voxels of mean movement
_SPREADING = 1.03  # the growth of the agreeing area that is worth another round
_SLOPE_BLUR, _MOST_STRAIN = 2.0, 0.4  # of the local linear map under which patches are compared
_MOST_GROWTH = 4  # in area, against the affine: more is a seam or a fold
_REACH = 1.5  # grid steps from the nearest landing, beyond which a place has no source


@dataclass(frozen=True, eq=False)
class DenseFlow:
    """A map between two views, and how well the pictures pin it down.

    Attributes
    ----------
    field : DisplacementField
        From A to B, in pyramid units.
    precision : array with the shape of the field's grid
        One over the squared error to be expected there. Each level that agrees adds to it.
    probability : float
        That the pose from which it was followed is the right one.
    """

    field: DisplacementField
    precision: np.ndarray
    probability: float = 1.0

    def in_pixels(self, a: Tree, b: Tree) -> DisplacementField:
        """The field from the pixels of `a` to those of `b`."""
        unit, other_unit = pixel_size(a), pixel_size(b)
        affine = np.diag(1 / np.r_[other_unit, 1]) @ self.field.affine * np.r_[unit, 1]
        return DisplacementField(affine, self.field.step / unit, self.field.offsets / other_unit)

    @property
    def points(self) -> np.ndarray:
        return grid_points(self.precision.shape, self.field.step)

    def precision_at(self, points: np.ndarray) -> np.ndarray:
        ndim = points.shape[1]
        values = np.repeat(self.precision[..., None], ndim, -1)
        return DisplacementField(np.zeros((ndim + 1,) * 2), self.field.step, values)(points)[:, 0]

    def on_grid(self, step: np.ndarray, extent: np.ndarray) -> "DenseFlow":
        shape = grid_shape(step, extent)
        points = grid_points(shape, step)
        return through(self.field.affine, step, self.field(points), self.precision_at(points).reshape(shape))

    def steered(self, landmarks: Landmarks | None, anchors: np.ndarray) -> "DenseFlow":
        """Bent through the landmarks that it misses. It holds where it is surest, or else at `anchors`."""
        if not landmarks:
            return self
        sure = self.precision.ravel() > np.median(self.precision)
        if (bend := landmarks.correction(self.field, self.points[sure] if sure.any() else anchors)) is None:
            return self
        offsets = self.field.offsets + bend(self.points).reshape(self.field.offsets.shape)
        return replace(self, field=self.field._replace(offsets=offsets))

    def inverse(self, extent: np.ndarray) -> "DenseFlow":
        """The flow from B, which spans `extent`, to A. Where the map folds, its surer sheet wins."""
        back = Affine(self.field.affine).inverse
        step = np.linalg.norm(back.inverse.linear * self.field.step, axis=1)
        step *= max(np.prod(extent / step + 1) / (2 * _MOST_POINTS[len(step)]), 1) ** (1 / len(step))
        shape = grid_shape(step, extent)
        places, sources = grid_points(shape, step), self.points
        targets = self.field(sources)
        distances, near = nearest(KDTree(targets, balanced_tree=False, compact_nodes=False), places, 2)
        surer = (self.precision.ravel()[near] + 1e-6) / (distances + step.max()) ** 2
        near = near[np.arange(len(near)), surer.argmax(1)]
        # Pieces that moved apart turn differently, so each step follows the local slope where that is sound.
        slopes = _slopes(targets.reshape(self.field.offsets.shape), self.field.step)[near]
        growth = np.abs(np.linalg.det(slopes) * np.linalg.det(back.linear))
        slopes[(growth < 1 / _MOST_GROWTH) | (growth > _MOST_GROWTH)] = back.inverse.linear
        steps_back = np.linalg.inv(slopes)
        landed = sources[near] + np.einsum("kij,kj->ki", steps_back, places - targets[near])
        for _ in range(2):
            miss = places - self.field(landed)
            moved = landed + np.einsum("kij,kj->ki", steps_back, miss)
            closer = np.linalg.norm(places - self.field(moved), axis=1) < np.linalg.norm(miss, axis=1)
            landed[closer] = moved[closer]
        reached = distances[:, 0] < _REACH * step.max()
        precision = self.precision.ravel()[near] * reached * back.scale**2
        return through(back.matrix, step, landed, precision.reshape(shape))


def grid_shape(step: np.ndarray, extent: np.ndarray) -> tuple[int, ...]:
    return tuple(np.maximum(np.ceil(extent / step).astype(int) + 1, 2))


def grid_points(shape: tuple[int, ...], step: np.ndarray) -> np.ndarray:
    return np.indices(shape).reshape(len(shape), -1).T * step


def through(affine: np.ndarray, step: np.ndarray, targets: np.ndarray, precision: np.ndarray) -> DenseFlow:
    """The flow that takes each grid point to its row of `targets`."""
    offsets = targets - Affine(affine)(grid_points(precision.shape, step))
    return DenseFlow(DisplacementField(affine, step, offsets.reshape(*precision.shape, -1)), precision)


def rigid_flow(pose: Affine, precision: float) -> DenseFlow:
    return DenseFlow(DisplacementField.from_affine(pose.matrix), np.full((1,) * len(pose.linear), precision))


def follow(pose: PixelPose, landmarks: Landmarks | None = None) -> DenseFlow:
    """Refine a pose from the levels above the one that proved it, down to the finest.

    Each level starts from a map that goes through the landmarks.
    """
    a, b = pose.a, pose.b
    if np.prod(a.extent + 1) * pose.affine.scale ** len(a.unit) > _MUCH_WIDER * np.prod(b.extent + 1):
        # Spend the grid on the narrower field.
        return follow(pose.inverse, landmarks and landmarks.inverse).inverse(a.extent)
    flow, proved, reached = rigid_flow(pose.affine, 0), -np.inf, False
    pairs = level_pairs(a, b, pose.affine.scale, _MOST_VOXELS)
    for level_a, level_b in pairs:
        wide_enough = min(level_a.valid.shape[-2:]) >= _NARROWEST and level_a.size <= _COARSEST * pose.size
        if wide_enough or level_a.size <= pose.size or level_a is pairs[-1][0]:
            crowding = level_a.valid.size / _STEP ** len(a.unit) / _MOST_POINTS[len(a.unit)]
            step = level_a.voxel * _STEP * max(crowding, 1) ** (1 / len(a.unit))
            start = flow.on_grid(step, a.extent).steered(landmarks, pose.anchors)
            finer = _settled(start, level_a, level_b, pose.sign)
            # Fine detail that the two do not share leads the flow astray, and coarser levels then agree less.
            agreement = _agreement(finer, replace(pose, size=pose.size * (1 if reached else 2)))
            if agreement < proved:
                break
            if not reached and level_a.size <= pose.size:
                proved, reached = _KEPT_AGREEMENT * _agreement(finer, pose), True
            elif not reached and level_a.size <= 2 * pose.size and agreement > 0:
                proved = _KEPT_AGREEMENT * agreement
            flow = finer
    return flow if flow.precision.size > 1 else flow.on_grid(a.extent / 2 + 1, a.extent)


def _agreement(flow: DenseFlow, pose: PixelPose) -> float:
    """The correlation under the flow, at the level that proved the pose."""
    a, b = pose.a.nearest(pose.size), pose.b.nearest(pose.size * pose.affine.scale)
    voxels = np.flatnonzero(a.valid)
    voxels = voxels[:: len(voxels) // _PROBES | 1]
    landings = flow.field(np.stack(np.unravel_index(voxels, a.valid.shape), 1) * a.voxel)
    seen = b.holds(landings)
    own = pose.sign * a.band.ravel()[voxels[seen]]
    other = sample(b.band, landings[seen] / b.voxel, np.eye(len(b.voxel)), np.zeros((1, len(b.voxel))))[:, 0]
    return float(own @ other / (np.linalg.norm(own) * np.linalg.norm(other) + 1e-9))


def _settled(flow: DenseFlow, a: Level, b: Level, sign: int) -> DenseFlow:
    """Shift the grid to where patches agree, again and again while the agreeing area grows."""
    points, shape, ndim = flow.points, flow.precision.shape, flow.precision.ndim
    field, own, on_a = flow.field, sign * patches(a, points), a.holds(points)
    search, agreed = 3 if ndim == 2 and len(points) < _FEW_POINTS else 2, 0.0
    earlier = np.minimum(flow.precision.ravel() * a.size**2, _INHERITED)
    for _ in range(_ROUNDS):
        targets, linear = field(points), _jacobians(field)
        seen = on_a & b.holds(targets)
        values = correlate(own[seen], a, b, targets[seen], linear[seen], search).values
        surfaces = np.zeros((len(points), *values.shape[1:]), np.float32)
        surfaces[seen] = values
        blend, clear = _pooled(surfaces, seen, shape)
        shifts, likeness = peaks(blend, _PULL)
        trust = np.maximum(clear, _ramp(likeness, *_FAINT_PEAK)) * seen
        moves = np.einsum("kij,kj->ki", linear, shifts * a.voxel)
        firmness = _firmness(blend, field.affine[:-1, :-1]) * trust[:, None, None] ** 2
        firmness += earlier[:, None, None] * np.eye(ndim)
        field = field._replace(offsets=_relaxed(field.offsets, moves, firmness))
        travelled = np.average(np.linalg.norm(shifts, axis=1), weights=trust + 1e-9)
        if travelled < _AT_REST or (trust.sum() < _SPREADING * agreed and travelled < 2 * _AT_REST):
            break
        agreed = trust.sum()
    likeness = _ramp(likeness, _CHANCE, 1)
    precision = (
        flow.precision + (trust * likeness**2 / (1 + _IMPERFECTION - likeness**2)).reshape(shape) / a.size**2
    )
    targets, old = field(points), field.affine[:-1, :-1]
    affine = fit_affine(
        points, targets, np.minimum(precision.ravel() * a.size**2, _FIRM) * seen, old, a.size
    ).matrix
    return through(affine if trust.sum() > 3 else field.affine, field.step, targets, precision)


def _pooled(surfaces: np.ndarray, seen: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each point's correlations, pooled with its neighbours', and how clear its own peak is, from 0 to 1.

    A clear peak stands by itself. Faint ones, as between different stains, emerge only from a neighbourhood.
    """
    flat, weights = surfaces.reshape(*shape, -1), seen.reshape(*shape, 1)
    near, wide = (
        (_smoothed(flat, sigma) / (_smoothed(weights, sigma) + _UNSEEN)).reshape(len(seen), -1)
        for sigma in _POOLS[len(shape)]
    )
    clear = _ramp(near.max(1), *_CLEAR_PEAK)
    return (wide + clear[:, None] * (near - wide)).reshape(surfaces.shape), clear


def _ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return ((values - low) / (high - low)).clip(0, 1)


def _firmness(surfaces: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """(K, ndim, ndim) how firmly each peak fixes a position in B: an edge does so only across itself."""
    ndim, flat = len(linear), surfaces.reshape(len(surfaces), -1)
    shifts = lattice(*np.array(surfaces.shape[1:]) // 2) @ linear.T / abs(np.linalg.det(linear)) ** (1 / ndim)
    weights = np.exp((flat - flat.max(1, keepdims=True)) * np.float32(_SHARPNESS))
    terms = np.c_[
        np.ones(len(shifts)), shifts, (shifts[:, None] * shifts[..., None]).reshape(len(shifts), -1)
    ]
    sums = weights @ terms.astype(np.float32)
    mean, second = np.split(sums[:, 1:] / sums[:, :1], [ndim], axis=1)
    spread = second.reshape(-1, ndim, ndim) - mean[:, None] * mean[..., None] + _QUANTUM * np.eye(ndim)
    return _QUANTUM * np.linalg.inv(spread @ spread)


def _relaxed(offsets: np.ndarray, moves: np.ndarray, firmness: np.ndarray) -> np.ndarray:
    """The offsets after their `moves`. What these leave open follows the surroundings, or else the trend."""
    shape, ndim = offsets.shape[:-1], offsets.shape[-1]
    offsets = offsets.reshape(-1, ndim)
    trend = _trend(offsets + moves, np.trace(firmness, axis1=1, axis2=2), shape)

    def pooled(values: np.ndarray, widths: dict[float, float]) -> np.ndarray:
        grid = np.concatenate([firmness, firmness @ values[..., None]], 2).reshape(*shape, -1)
        total = sum(share * _smoothed(grid, sigma) for sigma, share in widths.items())
        return np.reshape(total, (-1, ndim, ndim + 1))

    total, far = pooled(moves, _OWN_SAY), pooled(offsets + moves - trend, _FAR_SAY)
    far[..., :-1] += _TREND_SAY * np.eye(ndim)
    far[..., -1:] -= far[..., :-1] @ (offsets - trend)[..., None]
    total += far
    return (offsets + np.linalg.solve(total[..., :-1], total[..., -1:])[..., 0]).reshape(*shape, ndim)


def _trend(offsets: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A robust quadratic through the offsets, which is what perspective and gentle bending look like."""
    places = np.c_[np.ones(len(offsets)), grid_points(shape, np.array(1 / max(shape))) - 0.5]
    first, second = np.triu_indices(places.shape[1])
    terms, some = places[:, first] * places[:, second], slice(None, None, len(offsets) // _TREND_POINTS | 1)
    known, goals, shares = terms[some], offsets[some], weights[some]
    for _ in range(3):
        ridge = (1e-4 * shares.sum() + 1e-3) * np.eye(len(first))
        factors = np.linalg.solve(known.T * shares @ known + ridge, known.T * shares @ goals)
        misfit = np.linalg.norm(known @ factors - goals, axis=1)
        shares = weights[some] / (1 + (misfit / (np.average(misfit, weights=shares + 1e-12) + 1e-6)) ** 2)
    return terms @ factors


def _smoothed(grid: np.ndarray, sigma: float) -> np.ndarray:
    """Blur a grid that holds several values at each point, along its last axis."""
    for axis, length in enumerate(grid.shape[:-1]):
        lines = grid.reshape(int(np.prod(grid.shape[:axis])), length, -1)
        grid = blurred(lines, (0, sigma, 0)).reshape(grid.shape)
    return grid


def _jacobians(field: DisplacementField) -> np.ndarray:
    """(points, ndim, ndim) the local linear map, kept within reach of the affine's."""
    slopes = _slopes(_smoothed(field.offsets, _SLOPE_BLUR), field.step)
    limit = _MOST_STRAIN * Affine(field.affine).scale
    return field.affine[:-1, :-1] + slopes.clip(-limit, limit)


def _slopes(grid: np.ndarray, step: np.ndarray) -> np.ndarray:
    """(points, ndim, ndim) the derivatives of a grid of vectors."""
    along = [
        np.gradient(grid, size, axis=axis) if grid.shape[axis] > 1 else 0 * grid
        for axis, size in enumerate(step)
    ]
    return np.stack(along, -1).reshape(-1, len(step), len(step))


def joined(first: DenseFlow, second: DenseFlow, extent: np.ndarray) -> DenseFlow:
    """One flow for two pieces that moved apart: each holds where it is the better supported."""
    second = second.on_grid(first.field.step, extent)
    support = np.stack([np.sqrt(first.precision), np.sqrt(second.precision)], -1)
    support = np.sum([share * _smoothed(support, sigma) for sigma, share in _PIECE_SAY.items()], 0)
    taken = support[..., 1] > support[..., 0]
    targets = np.where(taken.reshape(-1, 1), second.field(first.points), first.field(first.points))
    return through(
        first.field.affine, first.field.step, targets, np.where(taken, second.precision, first.precision)
    )

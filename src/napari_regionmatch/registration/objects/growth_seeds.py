"""Guesses at a pose that lays mothers on clones, in tissue that may have grown unevenly."""

import numpy as np
from scipy.spatial import KDTree

from ..._kernels import CORES
from .clones import Clones, mutual_triples
from .cloud import Cloud
from .triangle_hashing import Seeds

_GROWTH = 0.95, 3.2  # of lengths
_FLAT = 1.5
_UPRIGHT_SEEDS = {2: 3000, 3: 40_000}
_STARTS = 16  # mothers that upright seeds start from
_CENTRAL_CLONES, _CENTRAL_MOTHERS = {2: 1800, 3: 300}, 1500
_TRIANGLE_SEEDS = 3000
_SIDES = 0.3  # how much a triangle's own proportions count, which uneven growth changes


def upright(mothers: Cloud, clones: Clones) -> Seeds:
    """Without a turn: central mothers on central clones, grown along the longest axes or all."""
    ndim, axes = mothers.tree.ndim, np.linalg.eigh(np.cov(mothers.points.T))[1]
    widths = np.ptp(mothers.points @ axes, axis=0) + mothers.pitch
    # A file of cells grows along itself, and a sheet or a dome within its layers.
    counts = [count for count in range(1, ndim) if widths[-count] > _FLAT * widths[-count - 1]] + [ndim]
    # Through all the layers, since the two stacks may end at different depths.
    across = axes[:, -max(counts[0], 2) :]
    starts = _central(mothers, 2 * _STARTS, across)
    starts = starts[np.argsort(-abs((mothers.points[starts] - mothers.points[starts].mean(0)) @ axes[:, 0]))][
        :_STARTS
    ]
    ends = _central(clones, _UPRIGHT_SEEDS[ndim] // len(starts) // len(counts), across)
    i, j = starts.repeat(len(ends)), np.tile(ends, len(starts))
    growth, found = clones.moments.area[j] / mothers.moments.area[i], []
    for count in counts:
        along, stretch = axes[:, -count:] @ axes[:, -count:].T, growth ** (1 / count)
        seeds = Seeds(i, clones.points[j], np.eye(ndim) + (stretch - 1)[:, None, None] * along)
        found.append(seeds.where((_GROWTH[0] < stretch) & (stretch < _GROWTH[1])))
    return Seeds(*map(np.concatenate, zip(*found)))


def affine_triangles(mothers: Cloud, clones: Clones) -> Seeds:
    """From three adjoining mothers, and three adjoining clones that fill their triangle alike."""
    central = _central(mothers, _CENTRAL_MOTHERS)
    corners_a = central[mutual_triples(mothers.adjacency[central][:, central])]
    corners_b = clones.triangles(_central(clones, _CENTRAL_CLONES[clones.tree.ndim]))
    if not (len(corners_a) and len(corners_b)):
        return upright(mothers, clones).where(np.arange(0))
    corners_a = corners_a[:: len(corners_a) // _CENTRAL_MOTHERS + 1]
    corners_a = corners_a[:, [[0, 1, 2], [1, 2, 0], [2, 0, 1], [0, 2, 1], [2, 1, 0], [1, 0, 2]]].reshape(
        -1, 3
    )
    index = KDTree(_describe(clones, corners_b), balanced_tree=False, compact_nodes=False)
    ranks = np.arange(min(2 * _TRIANGLE_SEEDS // len(corners_a) + 1, index.n, 8)) + 1
    distances, found = index.query(_describe(mothers, corners_a), ranks, eps=1, workers=CORES)
    best = np.argsort(distances.ravel(), kind="stable")[:_TRIANGLE_SEEDS]
    corners_a, corners_b = corners_a[best // len(ranks)], corners_b[found.ravel()[best]]
    frames_a, frames_b = _frames(mothers.points[corners_a]), _frames(clones.points[corners_b])
    hands = [1] if mothers.tree.ndim == 2 else [[1, 1, 1], [1, 1, -1]]
    jacobians = np.concatenate([frames_b * hand @ np.linalg.pinv(frames_a) for hand in hands])
    seeds = Seeds(
        np.tile(corners_a[:, 0], len(hands)),
        np.tile(clones.points[corners_b[:, 0]], (len(hands), 1)),
        jacobians,
    )
    stretches = np.linalg.svd(jacobians, compute_uv=False)
    return seeds.where(stretches[:, 0] < 2 * stretches[:, -1])


def _central(cloud: Cloud, count: int, axes: np.ndarray | None = None) -> np.ndarray:
    """The objects nearest to the middle, along some `axes` or all."""
    offsets = cloud.points - np.median(cloud.points, 0)
    return np.argsort(np.linalg.norm(offsets if axes is None else offsets @ axes, axis=1), kind="stable")[
        :count
    ]


def _frames(corners: np.ndarray) -> np.ndarray:
    """Two sides of (K, 3, ndim) triangles as columns; in space, with a normal that is about as long."""
    sides = corners[:, 1:] - corners[:, :1]
    if corners.shape[2] == 3:
        normals = np.cross(sides[:, 0], sides[:, 1])[:, None]
        sides = np.concatenate(
            [sides, normals / (np.linalg.norm(normals, axis=2, keepdims=True) ** 0.5 + 1e-300)], 1
        )
    return sides.swapaxes(1, 2)


def _describe(cloud: Cloud, corners: np.ndarray) -> np.ndarray:
    """Each corner's width in each barycentric coordinate, which no affine changes; and the sides' ratios."""
    places = cloud.points[corners]
    sides = np.roll(places, -1, 1) - np.roll(places, 1, 1)  # each opposite its corner
    lengths = np.einsum("kci,kci->kc", sides, sides) + 1e-9 * cloud.pitch**2
    heights = places - np.roll(places, 1, 1)
    heights -= sides * (np.einsum("kci,kci->kc", heights, sides) / lengths)[..., None]
    slopes = heights / (np.einsum("kci,kci->kc", heights, heights) + 1e-9 * cloud.pitch**2)[..., None]
    outer = (slopes[..., :, None] * slopes[..., None, :]).reshape(len(corners), 3, -1)
    widths = cloud.moments.covariance[corners].reshape(len(corners), 3, -1) @ outer.swapaxes(1, 2)
    proportions = np.log(lengths / lengths.mean(1, keepdims=True))
    return np.c_[np.log(widths + 1e-9).reshape(-1, 9), _SIDES * proportions] / 2

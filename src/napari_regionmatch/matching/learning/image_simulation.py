"""Generated pairs of images with their true maps, on which the weights for images alone are fitted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import fft, linalg, sparse
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from ...problem import Problem
from ...registration.pixels.dense_flow import DenseFlow, follow
from ...registration.pixels.patch_evidence import Proposal, weighed
from ...registration.pixels.renderings import renderings
from ...registration.transforms import Affine, planar_rotations
from ...settings import Settings
from ...tree.build import build_tree
from ...tree.intensity import scattered
from ...tree.neighbours import nearest
from ...tree.relief import blurred
from ..candidates import Candidates
from ..nodes.node_pass import NodePass
from .likelihood import Choices, most_likely_weights

_SPREAD = 1.0  # of the prior of each weight
_SAME = 0.5  # the intersection over union from which two regions are one
_EMPTY = 0.2  # a region with less specimen than this share is background, and no pair
_MOST_CANDIDATES = 600  # of one pair, so that the clean ones, which have most, do not decide the weights
_FRINGE = 1.4  # radii within which the blur around a cell moves with it
_SCALES = (1.5, 3, 6, 12, 24)  # pixels: of the detail in a tissue, and of its bends


class ImagePair(NamedTuple):
    """Two images, the (ndim, *shape) place in A of each pixel of B or NaN, and where A is specimen."""

    image_a: np.ndarray
    image_b: np.ndarray
    sources: np.ndarray
    specimen: np.ndarray


def refitted_on_images(
    weights: dict[str, float], known: list[tuple[Candidates, np.ndarray]]
) -> dict[str, float]:
    """The most likely weights for images alone, from a start at these, given what `known_images` yields."""
    terms, names = [], list(weights)
    for candidates, verdicts in known:
        features = candidates.table(names)
        terms += [
            (1.0, Choices(candidates, features, verdicts)),
            (-1.0, Choices(candidates, features, 0 * verdicts)),
        ]
    start = np.array(list(weights.values()), float)
    fitted = most_likely_weights(terms, start, 0 * start, np.full(len(names), _SPREAD))
    return dict(zip(names, fitted.round(2).tolist()))


def known_images(count: int, rng: Generator) -> Iterator[tuple[Candidates, np.ndarray]]:
    """For each generated pair: some of its candidates, and 1 or -1 as they are right or not."""
    for pair in image_pairs(count, rng):
        problem = Problem.whole(build_tree(pair.image_a), build_tree(pair.image_b), Settings())
        candidates = _some_of(NodePass(problem, followed(pair, problem)).candidates, rng)
        yield candidates, np.where(are_right(pair, candidates), 1, -1)


def _some_of(candidates: Candidates, rng: Generator) -> Candidates:
    """All that moved, and a draw of the others that favours large regions. Both are rare, and matter."""
    waits = rng.exponential(1 / candidates.a.moments.pixels) * (candidates.features["moved"] == 0)
    return candidates[np.sort(np.argsort(waits)[:_MOST_CANDIDATES])]


def followed(pair: ImagePair, problem: Problem) -> DenseFlow:
    """The map that the pixels give from the true affine, which stands in for a search that succeeded."""
    at = scattered(problem.b.shape, skipped=np.isnan(pair.sources[0]))
    terms = np.c_[np.moveaxis(pair.sources, 0, -1)[at], np.ones(len(at[0]))]
    matrix = np.linalg.lstsq(terms, np.c_[np.transpose(at), terms[:, -1]], rcond=None)[0].T
    return follow(weighed(Proposal(Affine(matrix), 1), *next(renderings(problem.a, problem.b))))


def are_right(pair: ImagePair, candidates: Candidates) -> np.ndarray:
    """(K,) whether each candidate's two regions are one under the true map, as far as both are in view."""
    a, b = candidates.a.tree, candidates.b.tree
    sources = np.rint(np.nan_to_num(pair.sources, nan=-1)).astype(int)
    seen = np.all([(index >= 0) & (index < size) for index, size in zip(sources, a.shape)], 0)
    at = tuple(sources[:, seen])
    shared = sparse.csr_array((np.ones(seen.sum()), (a.leaves[at], b.leaves[seen])), (a.n_leaves, b.n_leaves))
    in_a, in_b = (side.sources @ side.tree.members for side in (candidates.a, candidates.b))
    common = (in_a @ shared).multiply(in_b).sum(1)
    union = in_a @ shared.sum(1) + in_b @ shared.sum(0) - common
    specimen = in_a @ np.bincount(a.leaves[pair.specimen], minlength=a.n_leaves)
    return (common > _SAME * union) & (specimen > _EMPTY * candidates.a.moments.pixels)


def image_pairs(count: int, rng: Generator) -> Iterator[ImagePair]:
    """Tissue in two stains, and twice as often cells that moved, which give few candidates."""
    for k in range(count):
        yield cells(rng, (24, 112, 112) if k % 12 == 10 else (384, 384)) if k % 3 else sections(rng)


def sections(rng: Generator, side: int = 448, gap: float | None = None) -> ImagePair:
    """Two sections `gap` apart, from 0 to 1. The further, the more their detail, stains and bends differ."""
    shape, gap = (side, side), rng.random() if gap is None else gap
    sources = _bent(shape, rng, rng.uniform(0, 8), gap * rng.uniform(2, 8))
    # Detail is kept as far as it is coarser than the gap.
    kept = np.exp(-12 * gap**2 / np.array(_SCALES))[:, None, None]
    near, other = (np.array([[_noise(shape, s, rng) for s in _SCALES] for _ in range(3)]) for _ in "ab")
    near, other = near.astype(np.float32), (kept * near + np.sqrt(1 - kept**2) * other).astype(np.float32)
    mixes = rng.dirichlet(np.ones(len(_SCALES)), 3) * np.power(_SCALES, [[1.0], [0.0], [-1.0]])
    mixes /= np.linalg.norm(mixes, axis=1, keepdims=True)
    density, wall = rng.uniform(-0.5, 1), rng.uniform(0.2, 0.8)
    stains, images = rng.uniform(0.1, 1, (3, 3)), []
    for fields in (near, other):
        coarse, middle, fine = np.einsum("ks,ksyx->kyx", mixes, fields)
        solid, lumen = coarse > density, coarse < -1.5
        walls = (np.abs(middle) < wall) & ~lumen
        parts = np.stack([solid * (1 + middle / 3), walls, (fine > 0.8) & (solid | walls)], -1)
        images.append(np.exp(-blurred(parts @ stains, (0.8, 0.8, 0)) / 2))
        stains = np.abs(stains + gap * rng.normal(0, 0.3, (3, 3)))
    turned = np.stack(
        [ndi.map_coordinates(c, sources, order=1, cval=1) for c in images[1].transpose(2, 0, 1)], -1
    )
    a, b = (image + rng.normal(0, rng.uniform(0.003, 0.03), image.shape) for image in (images[0], turned))
    return ImagePair(a, b, sources, np.ones(shape, bool))


def cells(rng: Generator, shape: tuple[int, ...]) -> ImagePair:
    """Textured cells on an empty ground. Each moves and deforms on its own, and some vanish or appear."""
    ndim, radius = len(shape), rng.uniform(4, 12 if len(shape) == 2 else 6)
    count = int(rng.uniform(0.12, 0.5) ** 2 * np.prod(shape) / (1.7 * radius) ** ndim) + 12
    centres, glow = rng.random((count, ndim)) * shape, rng.lognormal(0, 0.4, count)
    change, turnover = rng.uniform(0, 0.25), rng.uniform(0, 0.4) ** 2
    axes = np.eye(ndim) + rng.normal(0, 0.15, (count, ndim, ndim))
    axes *= radius * rng.lognormal(0, 0.15, (count, 1, 1))

    def view(
        places: np.ndarray, now: np.ndarray, own: np.ndarray, grain: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The picture of `places` with cells at `now` and axes `own`, each pixel's origin, and the mask."""
        points = places.reshape(ndim, -1).T
        nearby = nearest(KDTree(now), points, 2)[1]
        within = np.linalg.inv(own)[nearby] @ (points[:, None] - now[nearby])[..., None]
        depths = np.where((rng.random(count) < turnover)[nearby], np.inf, np.linalg.norm(within, axis=(2, 3)))
        best = np.arange(len(points)), depths.argmin(1)
        owners, inside = nearby[best], depths[best] < 1
        carried = centres[owners] + (axes[owners] @ within[best])[..., 0]
        origins = np.where(depths[best][:, None] < _FRINGE, carried, points).T
        light = glow[owners] * inside * (1 + ndi.map_coordinates(grain, origins, order=1, mode="mirror") / 6)
        picture = blurred(light.reshape(shape), 1) + rng.normal(0, rng.uniform(0.01, 0.15), shape)
        return picture, origins.reshape(ndim, *shape), inside.reshape(shape)

    grain = _noise(shape, rng.uniform(1.5, 3), rng)
    a, _, specimen = view(np.indices(shape), centres, axes, grain)
    moved = centres + rng.standard_t(3, centres.shape) * radius * rng.uniform(0, 0.9)
    deformed = axes @ linalg.expm(rng.normal(0, change, axes.shape))
    grain = (grain + 8 * change * _noise(shape, 2, rng)) / np.hypot(1, 8 * change)
    b, sources, shown = view(_bent(shape, rng, rng.uniform(0, 5), 0), moved, deformed, grain)
    left = ndi.map_coordinates(specimen, sources, order=0) & ~ndi.binary_dilation(shown, iterations=2)
    return ImagePair(a, b, np.where(left, np.nan, sources), specimen)  # ground that a cell has left


def _bent(shape: tuple[int, ...], rng: Generator, wide: float, fine: float) -> np.ndarray:
    """(ndim, *shape) places, turned about the middle and bent by so many pixels, widely and finely."""
    middle = np.reshape(shape, (-1, *(1,) * len(shape))) / 2
    turn = planar_rotations(np.array(rng.uniform(0, 2 * np.pi)), len(shape)) * rng.uniform(0.85, 1.1)
    bends = [wide * _noise(shape, 70, rng) + fine * _noise(shape, _SCALES[-1], rng) for _ in shape]
    return np.tensordot(turn, np.indices(shape) - middle, 1) + middle + bends


def _noise(shape: tuple[int, ...], scale: float, rng: Generator) -> np.ndarray:
    """A random field with detail of this size, and a mean square of 1."""
    spectrum = ndi.fourier_gaussian(fft.rfftn(rng.standard_normal(shape, np.float32)), scale, shape[-1])
    field = fft.irfftn(spectrum, shape)
    return field / np.sqrt(np.mean(field * field))

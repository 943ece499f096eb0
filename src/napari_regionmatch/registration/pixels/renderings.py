"""What to compare: each side as one grey picture, in several renderings for when the stains differ."""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial import legendre

from ..._kernels import in_threads
from ...tree.intensity import normalised
from ...tree.relief import blurred
from ...tree.tree import Tree
from .pyramid import Pyramid

_MOST_CHANNELS = 6  # tried one by one
_SHADING_DEGREE = 4


def renderings(a: Tree, b: Tree) -> Iterator[tuple[Pyramid, Pyramid]]:
    """Pairs of views, the likeliest to resemble each other first."""
    greys = in_threads(grey, (a, b))
    valid = in_threads(_unpadded, (a, b))
    if a.shape == b.shape and a.image is not None:
        _remove_stripes(*greys)
        in_threads(_remove_shading, greys, valid)

    def views(pictures: list[np.ndarray]) -> tuple[Pyramid, Pyramid]:
        first, second = in_threads(Pyramid.of, pictures, valid, (a.spacing, b.spacing))
        return first, second

    yield views(greys)
    for mask in reversed(range(a.n_masks - (a.image is None))):
        yield views([_drawn(a, mask), greys[1]])
    yield views([_edges(picture, inside) for picture, inside in zip(greys, valid)])
    counts = [1 if tree.image is None else tree.image.shape[-1] for tree in (a, b)]
    if max(counts) > 1:  # rounds of staining may have one channel in common
        for channel in sorted({*range(min(max(counts), _MOST_CHANNELS - 1)), max(counts) - 1}):
            yield views([grey(tree, min(channel, count - 1)) for tree, count in zip((a, b), counts)])


def grey(tree: Tree, channel: int | None = None) -> np.ndarray:
    """A tree's image, or one channel of it, or else its finest mask, as one picture."""
    if tree.image is None:
        return _drawn(tree, -1)
    planes = normalised(tree.image if channel is None else tree.image[..., channel, None])
    return planes[0] if len(planes) in (1, 3) else planes.mean(0)  # three channels start with lightness


def _remove_stripes(a: np.ndarray, b: np.ndarray) -> None:
    """Subtract, in place, a pattern of rows or columns that both pictures have: it is the detector's."""
    for axis in (-2, -1):
        lines = [np.moveaxis(picture, axis, 0).reshape(picture.shape[axis], -1) for picture in (a, b)]
        samples = [side[:, :: side.shape[1] // 64 | 1] for side in lines]
        details = [sample - blurred(sample, (12, 0)) for sample in samples]
        first, second = (np.median(detail, axis=1) for detail in details)
        spread = np.median(np.abs(details[0] - first[:, None]))
        if first @ second > 0.45 * (first @ first + second @ second) and np.abs(first).mean() > spread:
            for picture in (a, b):
                np.moveaxis(picture, axis, -1)[...] -= (first + second) / 2


def _remove_shading(picture: np.ndarray, valid: np.ndarray) -> None:
    """Subtract, in place, a smooth polynomial. At the image's edge, a vignette would pass for detail."""
    rows, columns = (legendre.legvander(np.linspace(-1, 1, n), _SHADING_DEGREE) for n in picture.shape[-2:])
    some = np.s_[:: len(rows) // 48 + 1], np.s_[:: len(columns) // 48 + 1]
    values, seen = (
        array[..., *some].reshape(-1, len(rows[some[0]]) * len(columns[some[1]])).mean(0)
        for array in (picture, valid)
    )
    terms = np.kron(rows[some[0]], columns[some[1]])[seen == 1]
    factors = np.linalg.solve(terms.T @ terms + np.eye(terms.shape[1]) / 100, terms.T @ values[seen == 1])
    picture -= (rows @ factors.reshape(rows.shape[1], -1)).astype(np.float32) @ columns.T.astype(np.float32)


def _drawn(tree: Tree, mask: int) -> np.ndarray:
    """One mask as a picture: bright objects, with dark seams where they touch."""
    objects = tree.objects[:, mask][tree.leaves]
    picture = (objects >= 0).astype(np.float32)
    for axis in range(tree.ndim):
        own, seams = np.moveaxis(objects, axis, 0), np.moveaxis(picture, axis, 0)
        border = (own[1:] != own[:-1]) & (np.minimum(own[1:], own[:-1]) >= 0)
        seams[1:][border] = seams[:-1][border] = 0
    return picture


def _edges(picture: np.ndarray, valid: np.ndarray) -> np.ndarray:
    smooth = blurred(picture, np.ones(picture.ndim))
    steepness = np.sqrt(
        sum(np.gradient(smooth, axis=k) ** 2 for k in range(smooth.ndim) if smooth.shape[k] > 1)
    )
    if valid.all():
        return steepness
    return np.where(blurred(valid, np.full(valid.ndim, 2)) > 0.99, steepness, steepness[valid].mean())


def _unpadded(tree: Tree) -> np.ndarray:
    """False on the flat border that turning or stitching leaves around a picture."""
    everywhere = np.ones(tree.shape, bool)
    if tree.image is None:
        return everywhere
    plane = tree.image[..., 0]
    corners = plane[np.ix_(*[[0, -1]] * plane.ndim)].ravel()
    fill = np.sort(corners)[len(corners) // 2]
    if (corners == fill).sum() < 2 and np.isfinite(fill):
        return everywhere
    differs = (plane != fill) & np.isfinite(plane)
    hull = everywhere.copy()
    for axis in (-2, -1):
        hull &= np.logical_or.accumulate(differs, axis) & np.flip(
            np.logical_or.accumulate(np.flip(differs, axis), axis), axis
        )
    # A flat background also runs between the objects, and is part of the picture.
    flat = blurred(differs, [0] * (plane.ndim - 2) + [1.5, 1.5]) < 0.01
    if hull.mean() > 0.995 or (flat & hull).sum() >= 0.02 * hull.sum():
        return everywhere
    inside = blurred(hull, [0] * (plane.ndim - 2) + [1.2, 1.2]) > 0.99
    is_one_object = inside.mean() < 0.15 or (plane[inside] == plane[inside][0]).all()
    return everywhere if is_one_object else inside

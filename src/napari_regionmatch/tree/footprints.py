"""A tree around weighted footprints, which may overlap."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from .inputs import MAX_PIXELS
from .moments import Moments
from .tree import Tree

FAINT = 0.2  # of a footprint's peak, below which a pixel is left out; CaImAn draws its contours there too
_PLANES_SAMPLED = 32
_LEAST_STACK = 8  # a volume with fewer planes may well have a different object in each
_TRACE = 1e-12  # of an object that its leaf keeps, so that it has a centre even if others cover it all


def read_footprints(
    footprints: ArrayLike | sparse.sparray, shape: tuple[int, ...] | None
) -> tuple[sparse.csr_array, tuple[int, ...]]:
    """(objects, pixels in row-major order) weights without their faint tails, and the image's shape."""
    if not sparse.issparse(footprints) and isinstance(next(iter(footprints), None), Mapping):  # type: ignore[arg-type]
        weights, shape = _of_pixel_lists(footprints, shape)
    elif sparse.issparse(footprints) or (shape is not None and np.ndim(footprints) == 2):
        weights, shape = _of_matrix(sparse.coo_array(footprints), shape)
    else:
        weights, shape = _of_stack(np.asarray(footprints), shape)
    if weights.dtype.kind not in "biuf":
        raise ValueError(f"Footprints must hold real numbers, not {weights.dtype}.")
    weights = weights.astype(float)
    weights.data[~np.isfinite(weights.data)] = 0
    peaks = weights.max(axis=1).toarray().ravel() if weights.nnz else np.zeros(weights.shape[0])
    weights.data[weights.data < np.repeat(FAINT * peaks.clip(0), np.diff(weights.indptr))] = 0
    weights.eliminate_zeros()
    return weights, shape


def _of_matrix(
    matrix: sparse.coo_array, shape: tuple[int, ...] | None
) -> tuple[sparse.csr_array, tuple[int, ...]]:
    if shape is None:
        raise ValueError("A sparse matrix of footprints needs shape=(height, width).")
    shape = tuple(int(side) for side in np.ravel(shape))
    if len(shape) not in (2, 3) or min(shape) < 1 or np.prod(shape, dtype=float) > MAX_PIXELS:
        raise ValueError(
            f"shape must be that of a 2D or 3D image of at most {MAX_PIXELS:,} pixels, not {shape}."
        )
    if matrix.shape[0] != np.prod(shape):
        raise ValueError(
            f"A matrix of footprints has a row for each pixel and a column for each object. This one is "
            f"{matrix.shape[0]:,} by {matrix.shape[1]:,}, but {shape} has {np.prod(shape):,} pixels."
        )
    pixels = np.ravel_multi_index(np.unravel_index(matrix.row, shape, order="F"), shape)
    return sparse.csr_array((matrix.data, (matrix.col, pixels)), matrix.shape[::-1]), shape


def _of_pixel_lists(stat: Any, shape: tuple[int, ...] | None) -> tuple[sparse.csr_array, tuple[int, ...]]:
    """suite2p's `stat`, in which each object lists its pixels and their weights."""
    if shape is None or len(shape) != 2 or not all({"ypix", "xpix", "lam"} <= own.keys() for own in stat):
        raise ValueError("suite2p's footprints need ypix, xpix and lam in each entry, and shape=(Ly, Lx).")
    y, x, weights = (np.concatenate([np.ravel(own[key]) for own in stat]) for key in ("ypix", "xpix", "lam"))
    (height, width), y, x = map(int, shape), y.astype(np.int64), x.astype(np.int64)
    if not ((y >= 0) & (y < height) & (x >= 0) & (x < width)).all():
        raise ValueError(f"The footprints reach beyond an image of the shape {(height, width)}.")
    owners = np.repeat(np.arange(len(stat)), [np.size(own["lam"]) for own in stat])
    return _of_matrix(
        sparse.coo_array((weights, (x * height + y, owners)), (height * width, len(stat))), shape
    )


def shared_with_next(stack: np.ndarray) -> float:
    """The share of a plane's foreground that the next plane has too: most in a volume, little in a list."""
    planes = range(0, len(stack) - 1, len(stack) // _PLANES_SAMPLED + 1)
    pairs = [(stack[k] > 0, stack[k + 1] > 0) for k in planes]
    return sum((a & b).sum() for a, b in pairs) / max(sum(min(a.sum(), b.sum()) for a, b in pairs), 1)


def is_stack_of_footprints(mask: np.ndarray) -> bool:
    """Whether nearly every plane of a 3D mask holds one blob, which does not go on in the next."""
    if mask.ndim != 3 or len(mask) < _LEAST_STACK or shared_with_next(mask) > 0.5:
        return False
    from scipy import ndimage

    planes = mask[:: len(mask) // _PLANES_SAMPLED + 1]
    blobs = [np.bincount(ndimage.label(plane > 0)[0].ravel())[1:] for plane in planes]
    return bool(np.mean([2 * sizes.max(initial=0) > sizes.sum() for sizes in blobs]) > 0.9)


def _of_stack(stack: np.ndarray, shape: tuple[int, ...] | None) -> tuple[sparse.csr_array, tuple[int, ...]]:
    if stack.ndim not in (3, 4) or not all(stack.shape[1:]):
        raise ValueError(f"A stack of footprints must have the shape (N, height, width), not {stack.shape}.")
    if shape is not None and tuple(shape) != stack.shape[1:]:
        raise ValueError(f"The footprints have the shape {stack.shape[1:]}, but shape is {tuple(shape)}.")
    pixels = [np.flatnonzero(plane > 0) for plane in stack]
    values = np.concatenate(
        [np.empty(0, np.float32), *(plane.flat[own] for plane, own in zip(stack, pixels))]
    )
    columns, starts = np.concatenate([np.empty(0, int), *pixels]), np.cumsum([0, *map(len, pixels)])
    size = int(np.prod(stack.shape[1:]))
    return sparse.csr_array((values, columns, starts), (len(stack), size)), stack.shape[1:]


def measured(
    weights: sparse.csr_array, shape: tuple[int, ...], spacing: tuple[float, ...], image: np.ndarray | None
) -> Moments:
    """Each footprint's area, with the centre, the shape and the intensities that its weights give."""
    ndim, sizes = len(shape), np.diff(weights.indptr)
    shares = weights.data / np.repeat(weights.sum(1), sizes)
    mean = sparse.csr_array((shares, np.arange(len(shares)), weights.indptr), (len(sizes), len(shares)))
    places = np.stack(np.unravel_index(weights.indices, shape), 1).astype(float)
    centres = mean @ places
    places -= np.repeat(centres, sizes, axis=0)
    covariance = (mean @ (places[:, :, None] * places[:, None]).reshape(-1, ndim**2)).reshape(-1, ndim, ndim)
    sums = Moments.of_shapes(sizes, centres, covariance + np.eye(ndim) / 12, spacing).sums
    if image is not None:
        values = image.reshape(-1, image.shape[-1])[weights.indices].astype(float)
        finite, values = np.isfinite(values), np.nan_to_num(values, posinf=0, neginf=0)
        powers = np.stack([finite, values, values**2], -1).reshape(len(values), 3 * image.shape[-1])
        sums = np.c_[sums, sizes[:, None] * (mean @ powers)]
    return Moments(sums, spacing)


def tree_of_footprints(
    covered: sparse.csr_array, shape: tuple[int, ...], moments: Moments, image: np.ndarray | None = None
) -> Tree:
    """The objects with these `moments` as the nodes 0 to n - 1, which hold the pixels listed in `covered`.

    Leaf k is what object k alone covers. The background comes next, and then the pieces that objects share.
    """
    count, spacing = len(moments), moments.spacing
    holders, pixels = np.repeat(np.arange(count), np.diff(covered.indptr)), covered.indices
    leaves = np.full(int(np.prod(shape)), count, np.int32)
    leaves[pixels] = holders
    shared = np.isin(pixels, pixels[leaves[pixels] != holders])
    holders, pixels = holders[shared], pixels[shared]

    # A shared pixel is drawn as the object that it lies deepest in.
    offsets = np.stack(np.unravel_index(pixels, shape), 1) * spacing - moments.centroid[holders]
    remoteness = (offsets**2).sum(1) / np.einsum("kii->k", moments.covariance)[holders]
    order = np.lexsort((remoteness, pixels))
    holders, pixels = holders[order], pixels[order]
    firsts = np.flatnonzero(np.diff(pixels, prepend=-1))
    hashes = pd.util.hash_array(holders + 1)
    hashes[firsts] *= np.uint64(3)
    pieces, distinct = pd.factorize(np.add.reduceat(hashes, firsts))
    leaves[pixels[firsts]] = count + 1 + pieces

    total = count + 1 + len(distinct)
    objects = np.r_[0:count, np.full(total - count, -1)].astype(np.int32)
    objects[leaves[pixels[firsts]]] = holders[firsts]
    overlaps = sparse.csr_array((np.ones(len(pixels)), (holders, leaves[pixels])), (total + 1, total)).sign()
    leaves = leaves.reshape(shape)
    sums = Moments.of_leaves(leaves, total, spacing, image).sums
    whole = sums.sum(0, keepdims=True)
    sums[: count + 1] += _TRACE * np.r_[moments.sums, whole]
    return Tree(
        shape=shape,
        parents=np.full(total + 1, total, np.int32),
        spacing=spacing,
        leaf_moments=Moments(sums, spacing),
        labels=np.r_[1 : count + 1, np.zeros(total + 1 - count, np.int64)],
        objects=objects[:, None],
        image=image,
        leaf_image=leaves,
        overlaps=overlaps,
        node_moments=Moments(np.r_[moments.sums, sums[count:], whole], spacing),
    )

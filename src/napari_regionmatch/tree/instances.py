"""What a user's label images mean: which value is background, which mask is coarser, and what is no mask."""

from collections.abc import Sequence
from functools import cmp_to_key
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage as ndi

from .._kernels import kernel
from ..progress import report
from .tree import Tree

MAX_OBJECTS = 5_000_000
_WHITE = (255, 65535)
_MANY_BLOBS = 12  # more than an object, or a few, would fall into by accident
_MANY_PIECES = 3  # for each id: a label in two parts is still one object
_FEW_CLASSES = 32
_SMALLEST_PICTURE = 32 * 32  # pixels in a plane; smaller arrays are worked examples
_NESTED = 0.8  # the share of a finer mask's area that lies on a coarser one's objects


class Instances(NamedTuple):
    """A label image with its values numbered in reading order. Pixel `p` has the id `ids[numbers[p]]`."""

    numbers: np.ndarray
    ids: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray) -> "Instances":
        """Number the distinct values, without an array as long as the largest of them."""
        if mask.dtype.kind == "f" and not np.isfinite(mask).all():
            mask = np.nan_to_num(mask, nan=0, posinf=0.5, neginf=0.5)
        report("Reading masks")
        flat = mask.reshape(-1)
        starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]
        numbers, ids = pd.factorize(flat[starts].astype(flat.dtype.newbyteorder("=")))
        if mask.dtype.kind == "f" and (ids % 1).any():
            raise ValueError("A mask must hold whole numbers, but this one holds fractions: is it an image?")
        if ids.min() < 0 or int(ids.max()) >= 2**63:
            raise ValueError(
                f"A mask's ids must be from 0 to 2^63, but this one spans {ids.min()} to {ids.max()}."
            )
        if len(ids) > MAX_OBJECTS:
            raise ValueError(f"The mask has {len(ids):,} objects; the limit is {MAX_OBJECTS:,}.")
        return cls(_fill_runs(numbers, starts, flat.size).reshape(mask.shape), ids.astype(np.int64))

    def foreground(self) -> np.ndarray:
        return (self.ids != 0)[self.numbers]


def read_masks(masks: Sequence[np.ndarray]) -> list[Instances]:
    """The objects of a user's masks, from the coarsest mask to the finest."""
    read: list[Instances] = []
    for mask in reversed(masks):
        _refuse_picture(mask)
        read.insert(0, _objects(Instances.of(mask), read[0] if read else None))
    return sorted(read, key=cmp_to_key(_coarser_first))


def refuse_classes(tree: Tree, name: str) -> None:
    """Raise if the values of the finest mask name kinds of object, each strewn over the image."""
    objects = np.flatnonzero(tree.mask_index == max(tree.n_masks - 1, 0))
    is_mask = tree.has_pixels and tree.overlaps is None
    if not (len(objects) and is_mask) or np.prod(tree.shape[-2:]) < _SMALLEST_PICTURE:
        return
    moments = tree.moments[objects]
    filled = moments.area / np.sqrt(np.linalg.det(12 * moments.covariance))  # 1 for a box
    if len(objects) > _FEW_CLASSES and np.median(filled) > 0.5:
        return
    from skimage.measure import label  # slow to import, and seldom needed

    nodes = tree.objects[:, -1][tree.leaves]
    blobs = label(nodes, background=-1).ravel()
    sizes, owners = np.bincount(blobs).astype(float), np.empty(blobs.max() + 1, int)
    owners[blobs] = nodes.ravel()
    # Simpson's effective number of pieces, to which specks add next to nothing.
    pieces = moments.pixels**2 / np.bincount(owners[1:], sizes[1:] ** 2)[objects]
    if np.mean(pieces >= _MANY_PIECES) >= 0.5 and pieces.sum() >= _MANY_BLOBS:
        raise ValueError(
            f"The mask of {name} has {len(objects):,} values strewn over {len(sizes) - 1:,} separate blobs, "
            "so it looks like a mask of classes, or an image. Give each object an id of its own, as "
            "skimage.measure.label does, or keep one class as a binary mask."
        )


def _refuse_picture(mask: np.ndarray) -> None:
    if np.prod(mask.shape[-2:]) < _SMALLEST_PICTURE:
        return
    rows = mask.reshape(-1, mask.shape[-1])
    rows = rows[:: len(rows) // 256 | 1]
    both = (rows[:, 1:] != 0) & (rows[:, :-1] != 0)
    changes = both & (rows[:, 1:] != rows[:, :-1])
    if changes.sum() > max(0.6 * both.sum(), _SMALLEST_PICTURE / 4):
        raise ValueError(
            "This mask changes its value from nearly each pixel to the next, so it looks like an intensity "
            "image. Give it as the image, and not as labels."
        )


def _objects(mask: Instances, finer: Instances | None) -> Instances:
    """With a white background as 0, and the blobs of a two-valued mask as its objects.

    A tissue with holes is no background if the `finer` mask's objects lie on it.
    """
    numbers, ids = mask
    if len(ids) == 1 or (len(ids) > 2 and not (ids.max() in _WHITE and ids.all())):
        return mask
    high = numbers == ids.argmax()
    if len(ids) > 2:
        return Instances(numbers, ids * (ids < ids.max())) if _border_share(high) > 0.5 else mask
    blobs, count = _blobs(high)
    # Other values may be the ids of objects in several parts.
    least = _MANY_PIECES if ids.all() else 2 if ids.max() in (1, *_WHITE) else _MANY_BLOBS
    is_tissue = finer is not None and finer.ids.any() and high[finer.foreground()].mean() > 0.5
    if _border_share(high) > 0.5 and not is_tissue:
        holes, hole_count = _blobs(~high)
        if hole_count >= max(least, 2 * count):
            return Instances.of(holes)
    return Instances.of(blobs) if count >= least else mask


def _blobs(inside: np.ndarray) -> tuple[np.ndarray, int]:
    return ndi.label(inside, np.ones((3,) * inside.ndim))


def _border_share(inside: np.ndarray) -> float:
    """Of the first and last rows and columns. A stack's outer planes often cut through its objects."""
    return float(np.r_[inside[..., [0, -1]].ravel(), inside[..., [0, -1], :].ravel()].mean())


def _coarser_first(one: Instances, other: Instances) -> int:
    return _holds(other, one) - _holds(one, other)


def _holds(outer: Instances, inner: Instances) -> bool:
    """Whether the objects of `inner` are clearly the smaller, and lie on those of `outer`."""
    around, within = outer.foreground(), inner.foreground()
    areas = np.count_nonzero(around), np.count_nonzero(within)
    counts = np.count_nonzero(outer.ids), np.count_nonzero(inner.ids)
    smaller = areas[1] * counts[0] < _NESTED * areas[0] * counts[1]
    return bool(smaller and np.count_nonzero(around & within) > _NESTED * areas[1])


@kernel
def _fill_runs(values: np.ndarray, starts: np.ndarray, size: int) -> np.ndarray:
    filled = np.empty(size, np.int32)
    for run in range(len(starts)):
        for pixel in range(starts[run], starts[run + 1] if run + 1 < len(starts) else size):
            filled[pixel] = values[run]
    return filled

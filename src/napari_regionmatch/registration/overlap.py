"""How many pixels the leaves of two trees share, once a field lays one on the other."""

import numpy as np
from scipy import sparse

from .._kernels import CORES, in_threads, kernel
from ..progress import report
from ..tree.moments import as_volume
from ..tree.tree import Tree
from .mapping import DisplacementField

_BAND_PIXELS = 2**22
_SAMPLES = 40


def stride_for(pixels: float) -> int:
    """The coarsest stride, up to 4, that leaves a region of this many pixels enough samples."""
    return int(np.clip(np.sqrt(pixels / _SAMPLES), 1, 4))


def shared_pixels(a: Tree, b: Tree, field: DisplacementField, stride: int = 1) -> sparse.csr_array:
    """(leaves of A, leaves of B): how many of A's pixels `field` lays on each leaf of B.

    Pixels that land outside B are not counted. With a `stride`, the counts are estimated from every
    `stride`-th row and column.
    """
    pad = 3 - a.ndim
    affine, step = np.eye(4), np.r_[np.ones(pad), field.step]
    affine[pad:, pad:] = field.affine
    offsets = np.zeros((1,) * pad + field.offsets.shape[:-1] + (3,))
    offsets[..., pad:] = field.offsets
    leaves_a, leaves_b = as_volume(a.leaves), as_volume(b.leaves)
    rows = np.arange(leaves_a[..., 0].size).reshape(leaves_a.shape[:2])[:, ::stride].ravel()

    def count(band: np.ndarray) -> np.ndarray:
        report("Comparing regions")
        return _count_shared(leaves_a, leaves_b, affine, step, offsets, band, stride)

    bands = np.array_split(rows, max(CORES, a.leaves.size // _BAND_PIXELS))
    first, second, pixels = np.concatenate(in_threads(count, bands)).T
    return sparse.csr_array((pixels * float(stride**2), (first, second)), shape=(a.n_leaves, b.n_leaves))


@kernel
def _count_shared(
    a: np.ndarray,
    b: np.ndarray,
    affine: np.ndarray,
    step: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    stride: int,
) -> np.ndarray:
    """Rows of (leaf of A, leaf of B, pixels). A pair may come up many times."""
    _, height, width = a.shape
    columns = offsets.shape[2]
    knots = np.zeros((columns + 1, 3))  # where this row's grid columns land
    found, count = np.empty((2 * width + 4096, 3), np.int32), 0
    recent = np.zeros(8192, np.int64)  # where a pair was last written: overlaps run on from row to row
    for row in rows:
        z, y = divmod(row, height)
        at_z, at_y = min(z / step[0], offsets.shape[0] - 1.0), min(y / step[1], offsets.shape[1] - 1.0)
        z0, y0 = int(at_z), int(at_y)
        z1, y1 = min(z0 + 1, offsets.shape[0] - 1), min(y0 + 1, offsets.shape[1] - 1)
        for column in range(columns + 1):
            k = min(column, columns - 1)
            for axis in range(3):
                low = offsets[z0, y0, k, axis] + (at_y - y0) * (
                    offsets[z0, y1, k, axis] - offsets[z0, y0, k, axis]
                )
                high = offsets[z1, y0, k, axis] + (at_y - y0) * (
                    offsets[z1, y1, k, axis] - offsets[z1, y0, k, axis]
                )
                rigid = (
                    affine[axis, 0] * z
                    + affine[axis, 1] * y
                    + affine[axis, 2] * column * step[2]
                    + affine[axis, 3]
                )
                knots[column, axis] = rigid + low + (at_z - z0) * (high - low) + 0.5
        if count + width > len(found):
            found = np.concatenate((found, found))
        seen, per_pixel = 0, 1 / step[2]
        for x in range(0, width, stride):
            k = min(int(x * per_pixel), columns - 1)
            along = x * per_pixel - k
            to_z = knots[k, 0] + along * (knots[k + 1, 0] - knots[k, 0])
            to_y = knots[k, 1] + along * (knots[k + 1, 1] - knots[k, 1])
            to_x = knots[k, 2] + along * (knots[k + 1, 2] - knots[k, 2])
            if not (0 <= to_z < b.shape[0] and 0 <= to_y < b.shape[1] and 0 <= to_x < b.shape[2]):
                continue
            first, second = a[z, y, x], b[int(to_z), int(to_y), int(to_x)]
            if seen >= count or found[seen, 0] != first or found[seen, 1] != second:
                slot = (first * 31 + second * 1021) & 8191
                seen = recent[slot]
                if seen >= count or found[seen, 0] != first or found[seen, 1] != second:
                    seen = recent[slot] = count
                    found[seen, 0], found[seen, 1], found[seen, 2] = first, second, 0
                    count += 1
            found[seen, 2] += 1
    return found[:count]

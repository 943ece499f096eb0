"""Region attributes as sums over pixels, so that any union of leaves costs one addition."""

from dataclasses import dataclass
from functools import cached_property, partial
from operator import call

import numpy as np
from scipy import sparse

from .._kernels import in_threads, kernel

_SHAPE_SUMS = 10  # count; z, y, x; zz, zy, zx, yy, yx, xx
_SECOND_ORDER = np.array([[4, 5, 6], [5, 7, 8], [6, 8, 9]])


@dataclass(frozen=True, eq=False)
class Moments:
    """Attributes of many regions, in the units of `spacing` and of the image.

    Each row of `sums` holds a region's moments of position up to second order, in pixels, and then,
    for each channel, the count, sum and sum of squares of its finite values.
    """

    sums: np.ndarray
    spacing: tuple[float, ...]

    @classmethod
    def of_leaves(
        cls, leaves: np.ndarray, count: int, spacing: tuple[float, ...], image: np.ndarray | None
    ) -> "Moments":
        """Measure `count` leaves. `image` has its channels last."""
        volume = as_volume(leaves)
        passes = [partial(_shape_sums, volume, count)]
        if image is not None:
            passes.append(partial(_intensity_sums, volume.reshape(-1), image.reshape(volume.size, -1), count))
        sums = in_threads(call, passes)
        return cls(np.hstack(sums), spacing)

    @classmethod
    def of_shapes(
        cls, pixels: np.ndarray, centres: np.ndarray, covariance: np.ndarray, spacing: tuple[float, ...]
    ) -> "Moments":
        """Of regions with these (n,) sizes, (n, ndim) centres and (n, ndim, ndim) covariances, in pixels."""
        ndim, sums = len(spacing), np.zeros((len(pixels), _SHAPE_SUMS))
        sums[:, 0], sums[:, 4 - ndim : 4] = 1, centres
        second = covariance - np.eye(ndim) / 12 + centres[:, :, None] * centres[:, None]
        sums[:, _SECOND_ORDER[-ndim:, -ndim:]] = second
        return cls(sums * pixels[:, None], spacing)

    def __len__(self) -> int:
        return len(self.sums)

    def __getitem__(self, rows: np.ndarray | slice) -> "Moments":
        return Moments(self.sums[rows], self.spacing)

    def summed(self, members: sparse.csr_array) -> "Moments":
        """The moments of unions: one per row of `members`."""
        return Moments(members @ self.sums, self.spacing)

    @property
    def pixels(self) -> np.ndarray:
        return self.sums[:, 0]

    @cached_property
    def area(self) -> np.ndarray:
        """(N,) area, or volume in 3D."""
        return self.pixels * np.prod(self.spacing)

    @cached_property
    def centroid(self) -> np.ndarray:
        """(N, ndim)"""
        return self.sums[:, 4 - len(self.spacing) : 4] / self.pixels[:, None] * self.spacing

    @cached_property
    def covariance(self) -> np.ndarray:
        """(N, ndim, ndim), with each pixel taken as a box, so that it is never singular."""
        ndim, size = len(self.spacing), np.outer(self.spacing, self.spacing)
        second = self.sums[:, _SECOND_ORDER[-ndim:, -ndim:]] / self.pixels[:, None, None]
        return (second + np.eye(ndim) / 12) * size - self.centroid[:, :, None] * self.centroid[:, None]

    @cached_property
    def mean(self) -> np.ndarray:
        """(N, channels) mean intensity."""
        return self._per_value(1)

    @cached_property
    def variance(self) -> np.ndarray:
        """(N, channels) variance of the intensity."""
        return np.maximum(self._per_value(2) - self.mean**2, 0)

    def _per_value(self, power: int) -> np.ndarray:
        return self.sums[:, _SHAPE_SUMS + power :: 3] / np.maximum(self.sums[:, _SHAPE_SUMS::3], 1)


def as_volume(array: np.ndarray) -> np.ndarray:
    """A 2D or 3D array as a contiguous 3D one, so that one kernel serves both."""
    return np.ascontiguousarray(array).reshape((1,) * (3 - array.ndim) + array.shape)


def touching_leaves(leaves: np.ndarray, count: int) -> sparse.csr_array:
    """How many pixel faces each two of `count` leaves share, as a symmetric matrix."""
    first, second, faces = _contacts(as_volume(leaves)).T
    one_way = sparse.csr_array((faces.astype(float), (first, second)), shape=(count, count))
    return one_way + one_way.T


@kernel
def _shape_sums(leaves: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, _SHAPE_SUMS))
    depth, height, width = leaves.shape
    for z in range(depth):
        for y in range(height):
            row, start = leaves[z, y], 0
            for stop in range(1, width + 1):
                if stop < width and row[stop] == row[start]:
                    continue
                leaf, n, x = row[start], stop - start, (start + stop - 1) / 2
                sums[leaf, 0] += n
                sums[leaf, 1] += n * z
                sums[leaf, 2] += n * y
                sums[leaf, 3] += n * x
                sums[leaf, 4] += n * z * z
                sums[leaf, 5] += n * z * y
                sums[leaf, 6] += n * z * x
                sums[leaf, 7] += n * y * y
                sums[leaf, 8] += n * y * x
                sums[leaf, 9] += n * (x * x + (n * n - 1) / 12)
                start = stop
    return sums


@kernel
def _intensity_sums(leaves: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, 3 * values.shape[1]))
    for pixel in range(len(leaves)):
        for channel in range(values.shape[1]):
            value = np.float64(values[pixel, channel])
            if np.isfinite(value):
                sums[leaves[pixel], 3 * channel] += 1
                sums[leaves[pixel], 3 * channel + 1] += value
                sums[leaves[pixel], 3 * channel + 2] += value * value
    return sums


@kernel
def _contacts(leaves: np.ndarray) -> np.ndarray:
    """Rows of (leaf, leaf, faces). A pair may come up many times."""
    depth, height, width = leaves.shape
    found, count = np.empty((4 * width + 4096, 3), np.int32), 0
    recent = np.zeros(4096, np.int64)  # where a pair was last written: borders run on from row to row
    for z in range(depth):
        for y in range(height):
            if count + 3 * width > len(found):
                found = np.concatenate((found, found))
            row = leaves[z, y]
            for other in (row[1:], leaves[z, min(y + 1, height - 1)], leaves[min(z + 1, depth - 1), y]):
                for x in range(len(other)):
                    if row[x] == other[x]:
                        continue
                    low, high = min(row[x], other[x]), max(row[x], other[x])
                    slot = (low * 31 + high * 1021) & 4095
                    seen = recent[slot]
                    if seen < count and found[seen, 0] == low and found[seen, 1] == high:
                        found[seen, 2] += 1
                    else:
                        found[count, 0], found[count, 1], found[count, 2] = low, high, 1
                        recent[slot] = count
                        count += 1
    return found[:count]

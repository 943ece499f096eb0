"""The cells of a skeleton as a graph: their colours, places and borders."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from .dag import Skeleton

_BIN = np.array([12, 5, 5], np.float32)  # lightness counts for less than hue, since shading changes it
_EDGE = np.array([1, 1.5, 1.5], np.float32)


class Palette(NamedTuple):
    """Each sample's colour bin, each cell's histogram over the bins, and how alike every two bins are."""

    bins: np.ndarray
    shares: np.ndarray
    blur: np.ndarray

    def density(self, weights: np.ndarray) -> np.ndarray:
        """The smoothed histogram of weighted samples."""
        return self.blur @ np.bincount(self.bins, weights, len(self.blur)) / (weights.sum() or 1)


@dataclass(frozen=True, eq=False)
class Scene:
    """Attributes of a skeleton's n cells, measured on its sketch."""

    skeleton: Skeleton

    @cached_property
    def cells(self) -> np.ndarray:
        return self.skeleton.cells.ravel()

    @cached_property
    def colours(self) -> np.ndarray:
        return self.skeleton.sketch.colours.reshape(-1, 3)

    @cached_property
    def places(self) -> np.ndarray:
        """(samples, ndim) from -1 to 1 across the image."""
        axes = [np.linspace(-1, 1, size) for size in self.skeleton.cells.shape]
        return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(len(self.cells), -1)

    @cached_property
    def area(self) -> np.ndarray:
        """(n,) each cell's share of the image."""
        return np.bincount(self.cells, minlength=len(self.skeleton)) / len(self.cells)

    @cached_property
    def position_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's centroid and covariance, in the units of `places`."""
        tree = self.skeleton.tree
        moments, half = tree.moments[self.skeleton.nodes], np.multiply(tree.shape, tree.spacing) / 2
        return moments.centroid / half - 1, moments.covariance / np.outer(half, half)

    @cached_property
    def sides(self) -> np.ndarray:
        """(4, n) the share of each side of the frame that a cell takes up. A stack has no lid."""
        cells = self.skeleton.cells
        strips = [np.moveaxis(cells, axis, 0)[end] for axis in (-2, -1) for end in (np.s_[:3], np.s_[-3:])]
        return np.stack([np.bincount(s.ravel(), minlength=len(self.skeleton)) / s.size for s in strips])

    @cached_property
    def borders(self) -> tuple[np.ndarray, np.ndarray]:
        """(n, n) the length of each border in samples, and its contrast over that of the average border."""
        cells, count, colours = self.skeleton.cells, len(self.skeleton), self.colours * _EDGE
        index = np.arange(cells.size).reshape(cells.shape)
        length, contrast = np.zeros((2, count * count))
        for axis in range(cells.ndim):
            along, step = np.moveaxis(index, axis, 0), index.strides[axis] // index.itemsize
            first = along[:-1][np.moveaxis(np.diff(cells, axis=axis), axis, 0) != 0]
            pair = self.cells[first] * count + self.cells[first + step]
            # Two samples a side, since an edge is seldom as thin as one.
            near, far = (
                sum(colours.take(first + k * step, 0, mode="clip") for k in ks) for ks in ((-1, 0), (1, 2))
            )
            length += np.bincount(pair, minlength=count * count)
            contrast += np.bincount(pair, np.linalg.norm(near - far, axis=1), count * count)
        length, contrast = (x.reshape(count, count) + x.reshape(count, count).T for x in (length, contrast))
        return length, contrast / np.maximum(length, 1) * length.sum() / (contrast.sum() or 1)

    @cached_property
    def palette(self) -> Palette:
        steps = np.rint(self.colours / _BIN).astype(np.intp).clip(-32, 31)
        codes = (steps - steps.min()) @ [4096, 64, 1]
        used = np.bincount(codes) > 0
        bins, count = (np.cumsum(used) - 1)[codes], used.sum()
        centres = np.zeros((count, 3))
        centres[bins] = steps
        counts = np.bincount(self.cells * count + bins, minlength=len(self.skeleton) * count).reshape(
            -1, count
        )
        blur = np.exp(-np.minimum(cdist(centres, centres, "sqeuclidean"), 30).astype(np.float32))
        return Palette(bins, (counts / np.maximum(counts.sum(1), 1)[:, None]).astype(np.float32), blur)

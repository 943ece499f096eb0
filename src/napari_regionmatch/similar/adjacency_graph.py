"""The superpixels of a pruned tree as a graph: their colours, places and borders."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from .dag import PrunedTree

_BIN = np.array([12, 5, 5], np.float32)  # lightness counts for less than hue, since shading changes it
_EDGE = np.array([1, 1.5, 1.5], np.float32)  # and likewise across a border
_BINS = 64  # along each axis of colour
_FAR = 30  # squared bins; weights beyond this would be subnormal floats, which are slow
_FRAME = 3  # samples


class ColourHistograms(NamedTuple):
    """Each sample's colour bin, each superpixel's histogram, and how alike every two bins are."""

    bins: np.ndarray
    shares: np.ndarray
    blur: np.ndarray

    def density(self, weights: np.ndarray) -> np.ndarray:
        """The smoothed histogram of weighted samples."""
        return self.blur @ np.bincount(self.bins, weights, len(self.blur)) / (weights.sum() or 1)


@dataclass(frozen=True, eq=False)
class AdjacencyGraph:
    """Attributes of a pruned tree's n superpixels, measured on its thumbnail."""

    pruned: PrunedTree

    @cached_property
    def superpixels(self) -> np.ndarray:
        """(samples,) the superpixel of each."""
        return self.pruned.superpixels.ravel()

    @cached_property
    def colours(self) -> np.ndarray:
        """(samples, 3) as the thumbnail gives them."""
        return self.pruned.thumbnail.colours.reshape(-1, 3)

    @cached_property
    def places(self) -> np.ndarray:
        """(samples, ndim) from -1 to 1 across the image."""
        axes = [np.linspace(-1, 1, size) for size in self.pruned.superpixels.shape]
        return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(len(self.superpixels), -1)

    @cached_property
    def area(self) -> np.ndarray:
        """(n,) each superpixel's share of the image."""
        return np.bincount(self.superpixels, minlength=len(self.pruned)) / len(self.superpixels)

    @cached_property
    def position_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's centroid and covariance, in the units of `places`."""
        tree = self.pruned.tree
        moments, half = tree.moments[self.pruned.nodes], np.multiply(tree.shape, tree.spacing) / 2
        return moments.centroid / half - 1, moments.covariance / np.outer(half, half)

    @cached_property
    def sides(self) -> np.ndarray:
        """(4, n) the share of each side of the frame that a superpixel takes up. A stack has no lid."""
        superpixels = self.pruned.superpixels
        strips = [
            np.moveaxis(superpixels, axis, 0)[end]
            for axis in (-2, -1)
            for end in (np.s_[:_FRAME], np.s_[-_FRAME:])
        ]
        return np.stack([np.bincount(s.ravel(), minlength=len(self.pruned)) / s.size for s in strips])

    @cached_property
    def borders(self) -> tuple[np.ndarray, np.ndarray]:
        """(n, n) the length of each border in samples, and its contrast over that of the average border."""
        superpixels, count, colours = self.pruned.superpixels, len(self.pruned), self.colours * _EDGE
        index = np.arange(superpixels.size).reshape(superpixels.shape)
        length, contrast = np.zeros((2, count * count))
        for axis in range(superpixels.ndim):
            along, step = np.moveaxis(index, axis, 0), index.strides[axis] // index.itemsize
            first = along[:-1][np.moveaxis(np.diff(superpixels, axis=axis), axis, 0) != 0]
            pair = self.superpixels[first] * count + self.superpixels[first + step]
            # Two samples a side, since an edge is seldom as thin as one.
            near, far = (
                sum(colours.take(first + k * step, 0, mode="clip") for k in ks) for ks in ((-1, 0), (1, 2))
            )
            length += np.bincount(pair, minlength=count * count)
            contrast += np.bincount(pair, np.linalg.norm(near - far, axis=1), count * count)
        length, contrast = (x.reshape(count, count) + x.reshape(count, count).T for x in (length, contrast))
        return length, contrast / np.maximum(length, 1) * length.sum() / (contrast.sum() or 1)

    @cached_property
    def histograms(self) -> ColourHistograms:
        """Of the colours, over the bins that occur."""
        steps = np.rint(self.colours / _BIN).astype(np.intp).clip(-_BINS // 2, _BINS // 2 - 1)
        codes = (steps - steps.min()) @ [_BINS**2, _BINS, 1]
        used = np.bincount(codes) > 0
        bins, count = (np.cumsum(used) - 1)[codes], used.sum()
        centres = np.zeros((count, 3))
        centres[bins] = steps
        counts = np.bincount(self.superpixels * count + bins, minlength=len(self.pruned) * count).reshape(
            -1, count
        )
        blur = np.exp(-np.minimum(cdist(centres, centres, "sqeuclidean"), _FAR).astype(np.float32))
        return ColourHistograms(
            bins, (counts / np.maximum(counts.sum(1), 1)[:, None]).astype(np.float32), blur
        )

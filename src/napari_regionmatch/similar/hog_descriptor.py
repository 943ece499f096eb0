"""Histograms of oriented gradients (HOG) of an image's object, compared in small parts that may slide.

Across different objects of one kind, the edges that a part holds are steadier than its segmentation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage as ndi
from scipy.spatial.distance import cdist

from ..progress import report
from ..settings import Settings
from ..tree.tree import Tree
from .adjacency_graph import AdjacencyGraph
from .dag import PrunedTree
from .figure import plain_figure
from .thumbnail import DETAILED_SAMPLES, Thumbnail

_CELLS, _CELL_PIXELS, _PART_CELLS, _ORIENTATIONS = 16, 8, 4, 8
_REACH = 2.3  # the object's box, in standard deviations from its centre
_COLOUR_BINS = (np.linspace(0, 100, 6), np.linspace(-52, 52, 14), np.linspace(-52, 52, 14))

# What each difference costs, in units of the parts' correlation.
_PER_SQUARED_CELL = 0.007
_PER_LOG_PROPORTION = 0.02
_PER_COLOUR = 0.03
_TURNING = 0.025

_COLOUR_BLUR = 0.6  # bins
_EDGE_WEIGHTS = np.array([1, 0.5, 0.5], np.float32)  # edges of hue count half
_ANTIALIAS, _CONTRAST_BLUR = 0.8, _CELL_PIXELS / 2  # pixels of the box
_POOLING = 0.45  # cells
_COMMON = 0.8  # this share of a part's mean is what any straight edge or grain would give, and tells little
_FAINT = 0.15  # the norm below which a part is not raised to full strength

_PLACES = np.indices((_CELLS - _PART_CELLS + 1,) * 2).reshape(2, -1).T
_QUERIES = (_PLACES % 2 == 0).all(1)  # every other part looks for its partner among all of the other's
_SLIDING = (_PER_SQUARED_CELL * cdist(_PLACES, _PLACES[_QUERIES], "sqeuclidean")).astype(np.float32)


@dataclass(frozen=True, eq=False)
class HogDescriptor:
    """An object's box seen two ways: as it stands, and with its long axis level.

    Attributes
    ----------
    edges : (2, cells, cells, orientations) array
    proportions : (2,) array
        The log of the box's height over its width.
    colours : array
        The root of the object's colour histogram.
    """

    edges: np.ndarray
    proportions: np.ndarray
    colours: np.ndarray

    @classmethod
    def of(cls, tree: Tree) -> "HogDescriptor":
        """A volume is seen along its first axis."""
        pruned = PrunedTree.of(tree)
        weights = plain_figure(AdjacencyGraph(pruned))[pruned.superpixels.ravel()] + 1e-6
        points = pruned.thumbnail.points[:, -2:]
        centre = np.average(points, 0, weights)
        spread = np.cov(points.T, aweights=weights, bias=True) + np.diag(np.square(tree.spacing[-2:]))
        reach = _REACH * np.sqrt(spread.diagonal())
        low = np.maximum(centre - reach, 0)
        high = np.minimum(centre + reach, np.multiply(tree.shape, tree.spacing)[-2:])
        variances, axes = np.linalg.eigh(spread)
        axes[:, 0] *= np.linalg.det(axes)
        thumbnail = Thumbnail(tree, DETAILED_SAMPLES[tree.ndim])
        boxes = ((low + high) / 2, np.diag(high - low) / 2), (centre, axes * _REACH * np.sqrt(variances))
        colours = pruned.thumbnail.colours.reshape(-1, 3).clip([1, -51, -51], [99, 51, 51])
        histogram = ndi.gaussian_filter(
            np.histogramdd(colours, _COLOUR_BINS, weights=weights)[0], _COLOUR_BLUR
        )
        return cls(
            np.stack([_edge_histograms(_box(thumbnail, *box)) for box in boxes]),
            np.log([spread[0, 0] / spread[1, 1], variances[0] / variances[1]]) / 2,
            np.sqrt(histogram / histogram.sum()).ravel().astype(np.float32),
        )


def hog_distances(
    rows: Sequence[HogDescriptor], columns: Sequence[HogDescriptor], settings: Settings
) -> np.ndarray:
    """(rows, columns) from 0 to 1. Each part may slide to its best partner, at a cost."""
    options = []
    for box in range(1 + (settings.rotation_invariant and not settings.aligned)):
        a, b = (_poses(np.array([p.edges[box] for p in side]), box, settings) for side in (rows, columns))
        own_a, own_b = ((parts[0][:, _QUERIES] ** 2).sum(2).mean(1) for parts in (a, b))
        # Two blank images are alike, and a blank one is like no other.
        shared = (_best_fit(a[0], b) + _best_fit(b[0], a).T) / 2 + 1e-6
        fit = shared / (np.add.outer(own_a, own_b) / 2 + 1e-6)
        stretch = np.subtract.outer(*([p.proportions[box] for p in side] for side in (rows, columns)))
        options.append(1 - fit + _PER_LOG_PROPORTION * np.abs(stretch) + _TURNING * box)
    colours = cdist([p.colours for p in rows], [p.colours for p in columns])
    return (np.min(options, 0) + 2 * settings.xi * _PER_COLOUR * colours).clip(0, 1)


def _best_fit(queries: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """(queries, targets) the mean correlation of parts with their best partners, in the best pose."""
    fits = []
    for parts in queries:
        report("Comparing images")
        correlations = (poses.reshape(-1, poses.shape[-1]) @ parts[_QUERIES].T).reshape(*poses.shape[:-1], -1)
        fits.append((correlations - _SLIDING).max(2).mean(2).max(0))
    return np.array(fits, float)


def _poses(edges: np.ndarray, turned: int, settings: Settings) -> np.ndarray:
    """(poses, images, parts, features): as given, mirrored, and for a level axis, end for end."""
    poses = [edges] + [np.roll(edges[:, :, ::-1, ::-1], 1, -1)] * settings.mirror
    poses += [pose[:, ::-1, ::-1] for pose in poses] * turned
    parts = sliding_window_view(np.array(poses), (_PART_CELLS,) * 2, (2, 3))
    parts = (parts - _COMMON * parts.mean((-2, -1), keepdims=True)).reshape(
        len(poses), len(edges), len(_PLACES), -1
    )
    parts -= parts.mean(-1, keepdims=True)
    return parts / (np.linalg.norm(parts, axis=-1, keepdims=True) + _FAINT)


def _box(thumbnail: Thumbnail, centre: np.ndarray, half_sides: np.ndarray) -> np.ndarray:
    """(3, size, size) the colours in a box. Masks without an image are white on black."""
    size, step = _CELLS * _CELL_PIXELS, thumbnail.step[-2:]
    points = centre + np.moveaxis(np.linspace(-1, 1, size)[np.indices((size, size))], 0, -1) @ half_sides.T
    colours = thumbnail.colours * _EDGE_WEIGHTS
    if thumbnail.tree.image is None:
        colours[..., 0] = 100 * (thumbnail.tree.objects >= 0).mean(1)[thumbnail.leaves]
    planes = colours.reshape(-1, *colours.shape[-3:]).mean(0).transpose(2, 0, 1)
    blur = _ANTIALIAS * np.maximum(np.linalg.norm(half_sides, axis=1) / size / step, 0.5)
    places = np.moveaxis(points / step, -1, 0)
    return np.array(
        [ndi.map_coordinates(ndi.gaussian_filter(p, blur), places, order=1, mode="nearest") for p in planes]
    )


def _edge_histograms(box: np.ndarray) -> np.ndarray:
    """(cells, cells, orientations) of the strongest channel's edges, after local contrast is evened out."""
    slopes = np.array(np.gradient(box, axis=(1, 2)))
    down, across = np.take_along_axis(slopes, (slopes**2).sum(0).argmax(0)[None, None], 1)[:, 0]
    strength = np.hypot(down, across)
    strength /= ndi.gaussian_filter(strength, _CONTRAST_BLUR) + 1
    orientation = np.arctan2(down, across)[..., None] / np.pi * _ORIENTATIONS
    away = (orientation - np.arange(_ORIENTATIONS) + _ORIENTATIONS / 2) % _ORIENTATIONS - _ORIENTATIONS / 2
    votes = np.maximum(1 - np.abs(away), 0) * strength[..., None]
    offsets = (np.arange(len(votes)) + 0.5) / _CELL_PIXELS - np.arange(_CELLS)[:, None] - 0.5
    pool = np.exp(-((offsets / _POOLING) ** 2) / 2)
    pool /= pool.sum(1, keepdims=True)
    return np.sqrt(np.einsum("iy,jx,yxo->ijo", pool, pool, votes, optimize=True)).astype(np.float32)

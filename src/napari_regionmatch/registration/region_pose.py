"""The pose of two images from their objects, for when their pixels have changed too much to agree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..tree.cut.readings import tree_of_objects
from ..tree.instances import Instances
from ..tree.masks import tree_around
from ..tree.neighbours import nearest
from ..tree.tree import Tree
from .moving_least_squares import Warp, as_field
from .pixels.dense_flow import DenseFlow, grid_points, grid_shape, through
from .pixels.pyramid import pixel_size

_ERROR = 0.08  # how far the map errs, as a share of the distance to the nearest paired object
_COHERENT = 0.25  # chance pairs miss by nearly half the distance between neighbours
_MOST_POINTS = 20_000


def objects_alone(tree: Tree) -> Tree:
    """An image's objects, or the finest of the user's masks, as a tree of one mask with no image."""
    if not tree.n_masks:
        return replace(tree_of_objects(tree, tree.readings.best), image=None)
    if tree.n_masks == 1:
        return replace(tree, image=None)
    return tree_around([Instances.of(tree.label_image())], tree.spacing, None)


def is_coherent(warp: Warp, b: Tree) -> bool:
    """Whether the other pairs foretell where each object lands, to well within its distance from the next.

    Any two crowds can be paired loosely. That may do for masks, but not once the pixels have disagreed.
    """
    misses = np.linalg.norm(warp.at(warp.sources, np.arange(len(warp.sources)))[0] - warp.targets, axis=1)
    gaps = nearest(KDTree(b.moments.centroid[b.mask_index >= 0]), warp.targets, 2)[0][:, -1]
    return bool(2 * np.count_nonzero(misses < _COHERENT * gaps) >= len(misses))


def flow_of(warps: Sequence[Warp], a: Tree, b: Tree) -> DenseFlow:
    """The maps through paired objects as one flow, which is the less sure the further it is from them."""
    pitch = float(np.median(a.moments.area[a.mask_index >= 0])) ** (1 / a.ndim)
    field = as_field(warps, a, b, pitch)
    unit, other_unit = pixel_size(a), pixel_size(b)
    extent = (np.array(a.shape) - 1) * unit
    step = np.full(a.ndim, max(pitch / 2 / min(a.spacing), (np.prod(extent) / _MOST_POINTS) ** (1 / a.ndim)))
    shape = grid_shape(step, extent)
    points = grid_points(shape, step)
    anchors = np.concatenate([warp.sources for warp in warps])
    away = nearest(KDTree(anchors), points * min(a.spacing), 1)[0][:, 0] if len(anchors) else 0 * points[:, 0]
    errors = _ERROR * np.maximum(away, pitch / 2) / min(a.spacing)
    affine = np.diag(np.r_[other_unit, 1]) @ field.affine / np.r_[unit, 1]
    return through(affine, step, field(points / unit) * other_unit, errors.reshape(shape) ** -2)

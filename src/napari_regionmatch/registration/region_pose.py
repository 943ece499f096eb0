"""The pose of two images from their objects, for when their pixels have changed too much to agree."""

from collections.abc import Sequence

import numpy as np

from ..tree.neighbours import nearest
from ..tree.tree import Tree
from .mapping import DisplacementField
from .moving_least_squares import Warp, as_field
from .pixels.dense_flow import DenseFlow, grid_points, grid_shape, through
from .pixels.pyramid import pixel_size

_ERROR = 0.08  # of the distance between objects: how far the map errs among them, and for each such step away


def flow_of(warps: Sequence[Warp], a: Tree, b: Tree) -> DenseFlow:
    """The maps through paired objects as one flow, which is the less sure the further it is from them."""
    main = max(warps, key=lambda warp: len(warp.sources))
    pitch = float(np.median(nearest(main.index, main.sources, 2)[0][:, -1]))
    field: DisplacementField = as_field(warps, a, b, pitch / 2)
    unit, other_unit = pixel_size(a), pixel_size(b)
    step = np.full(a.ndim, pitch / 2 / min(a.spacing))
    shape = grid_shape(step, (np.array(a.shape) - 1) * unit)
    points = grid_points(shape, step)
    away = np.min([nearest(warp.index, points * min(a.spacing), 1)[0][:, 0] for warp in warps], axis=0)
    errors = _ERROR * np.maximum(away, pitch / 2) / min(a.spacing)
    affine = np.diag(np.r_[other_unit, 1]) @ field.affine / np.r_[unit, 1]
    return through(affine, step, field(points / unit) * other_unit, errors.reshape(shape) ** -2)

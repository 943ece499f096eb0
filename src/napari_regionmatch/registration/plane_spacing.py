"""Estimate how far apart the planes of a stack are, where nobody said."""

from dataclasses import replace

import numpy as np

from ..problem import Problem
from ..tree.moments import Moments
from ..tree.tree import Tree

_FLAT = 2.0  # times wider than deep, from which objects suggest that planes were taken far apart
_FEWEST_OBJECTS = 10


def with_plane_spacing(problem: Problem) -> Problem:
    """The problem with planes so far apart that objects are round, if voxels were left as cubes.

    A tilt of such a stack would otherwise be a shear, which no search looks for. Truly flat objects are
    stretched alike on both sides, which does no harm.
    """
    flatness = [_flatness(tree) for tree in (problem.a, problem.b)]
    if problem.settings.known_scale or min(flatness) < _FLAT:
        return problem
    factor = float(np.sqrt(np.prod(flatness)))
    return replace(problem, a=_stretched(problem.a, factor), b=_stretched(problem.b, factor))


def _flatness(tree: Tree) -> float:
    objects = np.flatnonzero(tree.mask_index >= 0)
    if (
        tree.ndim == 2
        or tree.known != "shapes"
        or len(set(tree.spacing)) > 1
        or len(objects) < _FEWEST_OBJECTS
        or tree.shape[0] < 3
    ):
        return 1.0
    widths = np.sqrt(np.einsum("kii->ki", tree.moments.covariance[objects]))
    # The upper quartile passes over objects that the first or the last plane cuts.
    return float(1 / np.quantile(widths[:, 0] / np.sqrt(widths[:, 1] * widths[:, 2]), 0.75))


def _stretched(tree: Tree, factor: float) -> Tree:
    spacing = (factor * tree.spacing[0], *tree.spacing[1:])
    leaves, nodes = (Moments(moments.sums, spacing) for moments in (tree.leaf_moments, tree.moments))
    return replace(tree, spacing=spacing, leaf_moments=leaves, node_moments=nodes)

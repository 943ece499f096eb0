"""The 2D tree that a surface cuts out of a 3D one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .instances import Instances
from .masks import tree_around
from .moments import Moments
from .points import round_moments, tree_without_pixels, typical_gap
from .tree import Tree, accumulated

#: From (K, 2) rows and columns to (K, 1) depths, all in the units of the tree's spacing.
Surface = Callable[[np.ndarray], np.ndarray]


def section_of(stack: Tree, depth: Surface, reach: float) -> tuple[Tree, np.ndarray]:
    """The section on the stack's own rows and columns, and the stack's node for each of its nodes, or -1.

    Objects without pixels count as cut if their centre is within `reach` of the surface.
    """
    if not stack.has_pixels:
        return _of_centres(stack, depth, reach)
    rows, columns = pixels = np.indices(stack.shape[1:])
    depths = depth(pixels.reshape(2, -1).T * np.array(stack.spacing[1:]))
    planes = np.rint(depths / stack.spacing[0]).astype(int).reshape(rows.shape)
    voxels = planes.clip(0, stack.shape[0] - 1), rows, columns
    leaves, image = stack.leaves[voxels], None if stack.image is None else stack.image[voxels]
    if not stack.n_masks:
        return _of_image(stack, leaves, image)
    within = abs(planes - voxels[0]) <= 1  # the first and the last plane may be grazed
    masks = [Instances.of((nodes[leaves] + 1) * within) for nodes in stack.objects.T]
    section = tree_around(masks, stack.spacing[1:], image)
    return _measured(section, stack, section.labels - 1)


def _of_centres(stack: Tree, depth: Surface, reach: float) -> tuple[Tree, np.ndarray]:
    centres, spacing = stack.moments.centroid, stack.spacing[1:]
    away = abs(depth(centres[:, 1:])[:, 0] - centres[:, 0])
    nodes = np.flatnonzero((away <= reach) & (stack.mask_index == stack.n_masks - 1))
    moments = round_moments(centres[nodes, 1:] / spacing, spacing, typical_gap(centres[nodes, 1:]), None)
    section = tree_without_pixels(moments, stack.bounds[:, 1:], known="centres")
    return _measured(section, stack, np.r_[nodes, -1])


def _measured(section: Tree, stack: Tree, nodes: np.ndarray) -> tuple[Tree, np.ndarray]:
    if stack.measurements is None:
        return section, nodes
    return replace(section, measurements=stack.measurements.reindex(nodes).reset_index(drop=True)), nodes


def _of_image(stack: Tree, leaves: np.ndarray, image: np.ndarray | None) -> tuple[Tree, np.ndarray]:
    """Of the nodes that show as one and the same region, the smallest stands for it."""
    cut = np.bincount(leaves.ravel(), minlength=stack.n_leaves) > 0
    counts = accumulated(stack.parents, cut[:, None].astype(float))[:, 0]
    largest_child = np.zeros(len(stack))
    np.maximum.at(largest_child, stack.parents[:-1], counts[:-1])
    kept = counts > largest_child
    nodes, numbers = np.flatnonzero(kept), (np.cumsum(kept) - 1).astype(np.int32)
    above = np.where(kept, np.arange(len(stack)), stack.parents)
    for _ in range(len(stack).bit_length()):
        above = above[above]
    count, spacing = int(cut.sum()), stack.spacing[1:]
    section = Tree(
        shape=leaves.shape,
        parents=numbers[above[stack.parents[nodes]]],
        spacing=spacing,
        leaf_moments=Moments.of_leaves(numbers[leaves], count, spacing, image),
        labels=np.arange(len(nodes)),
        objects=np.empty((count, 0), np.int32),
        image=image,
        leaf_image=numbers[leaves],
        node_levels=None if stack.node_levels is None else stack.node_levels[nodes],
    )
    return section, nodes

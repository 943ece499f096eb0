"""The surfaces of a volume's regions, as triangles."""

import numpy as np
from scipy import ndimage as ndi

from ..tree.tree import Tree

_MOST_VOXELS = 64  # along each axis; a larger region is sampled, so that a click never waits
_SMOOTHING = 0.7  # voxels; enough to round off their steps


def surfaces(tree: Tree, nodes: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(V, 3) vertices in voxels, (F, 3) faces, and each vertex's position in `nodes`.

    `boxes` has the first and last voxel of every node of the tree.
    """
    vertices, faces = zip(*(_surface(tree, node, boxes[node]) for node in nodes))
    counts = list(map(len, vertices))
    shifted = [own + first for own, first in zip(faces, np.cumsum([0, *counts]))]
    return np.concatenate(vertices), np.concatenate(shifted), np.repeat(np.arange(len(nodes)), counts)


def _surface(tree: Tree, node: int, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from skimage.measure import marching_cubes  # slow to import

    inside, steps = np.zeros(tree.n_leaves, np.float32), np.ptp(box, axis=0) // _MOST_VOXELS + 1
    inside[tree.members[[node]].indices] = 1
    volume = inside[tree.leaves[tuple(map(slice, box[0], box[1] + 1, steps))]]
    if not volume.any():  # scattered specks, which the sampling missed
        volume, steps = inside[tree.leaves[tuple(map(slice, box[0], box[1] + 1))]], np.ones(3)
    volume = ndi.gaussian_filter(np.pad(volume, 2), _SMOOTHING, mode="constant")
    vertices, faces, _, _ = marching_cubes(volume, volume.max() / 2)
    return box[0] + (vertices - 2) * steps, faces[:, ::-1]  # so that napari lights the outside

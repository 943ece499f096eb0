"""What the user knows of an image beyond its pixels: probability maps, or several masks that may be right."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from .inputs import checked_inputs
from .instances import Instances, read_masks
from .masks import pieces_of
from .moments import Moments
from .segment import tree_of_image, tree_of_pieces
from .tree import Tree

_NECK = 0.88  # the most that a neck measures, as a share of the narrower of the two parts


def tree_with_evidence(
    image: np.ndarray,
    spacing: tuple[float, ...],
    max_nodes: int | None,
    segmenter: str,
    boundaries: ArrayLike | None,
    foreground: ArrayLike | None,
    alternatives: Sequence[ArrayLike] | None,
) -> Tree:
    """The tree of an image, whose channels are last, cut where the maps and the masks have borders."""
    guide = _guide(image.shape[:-1], spacing, boundaries, foreground)
    seen = image if guide is None else guide[..., None]
    tree = tree_of_image(seen, spacing, max_nodes, segmenter)
    if alternatives is not None:
        _, masks = checked_inputs(image, alternatives, -1, len(spacing))
        pieces, ids = pieces_of([Instances.of(tree.leaves), *(read_masks([mask])[0] for mask in masks)])
        tree = replace(tree_of_pieces(seen, spacing, pieces, len(ids)), alternatives=ids[:, 1:])
    moments = Moments.of_leaves(tree.leaves, tree.n_leaves, spacing, image)
    return replace(tree, image=image, leaf_moments=moments, guide=guide)


def _guide(
    shape: tuple[int, ...],
    spacing: tuple[float, ...],
    boundaries: ArrayLike | None,
    foreground: ArrayLike | None,
) -> np.ndarray | None:
    """The maps as one picture, in which the objects are bright and their outlines dark."""
    if boundaries is None and foreground is None:
        return None
    guide = np.ones(shape, np.float32)
    if boundaries is not None:
        guide -= _probabilities(boundaries, shape, "boundaries")
    if foreground is not None:
        guide *= _probabilities(foreground, shape, "foreground")
    if boundaries is None:
        guide[_necks(guide > 0.5, spacing)] = 0
    return guide


def _necks(inside: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """Where blobs narrow between two wider parts: the watershed lines of their depth."""
    from skimage import morphology, segmentation  # slow to import, and seldom needed

    depth = ndi.gaussian_filter(ndi.distance_transform_edt(inside, spacing), min(spacing) / np.array(spacing))
    peaks = morphology.local_maxima(morphology.reconstruction(_NECK * depth, depth))
    parts = segmentation.watershed(-depth, ndi.label(peaks, np.ones((3,) * peaks.ndim))[0], mask=inside)
    high = ndi.maximum_filter(parts, np.where(np.array(spacing) < 2 * min(spacing), 3, 1))
    return high > parts


def _probabilities(given: ArrayLike, shape: tuple[int, ...], name: str) -> np.ndarray:
    values = np.asarray(given)
    if values.shape != shape:
        raise ValueError(f"{name} has the shape {values.shape}, but the image has {shape}. Give one channel.")
    if values.dtype.kind not in "buif":
        raise TypeError(f"{name} must be an array of real numbers, not of {values.dtype}.")
    if not (np.isfinite(values).all() and values.min() >= 0):
        raise ValueError(f"{name} must hold probabilities, but has negative or missing values.")
    return values.astype(np.float32) / np.float32(max(values.max(), 1))

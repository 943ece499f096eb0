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
    shape: tuple[int, ...], spacing: tuple[float, ...], boundaries: ArrayLike | None, foreground: ArrayLike | None
) -> np.ndarray | None:
    """The maps as one picture, in which the objects are bright and their outlines dark."""
    if boundaries is None and foreground is None:
        return None
    guide = np.ones(shape, np.float32)
    if boundaries is not None:
        guide -= _probabilities(boundaries, shape, "boundaries")
    if foreground is not None:
        guide *= _probabilities(foreground, shape, "foreground")
    if boundaries is None:  # a map of the foreground is flat, so make each neck a dip
        depth = ndi.distance_transform_edt(guide > 0.5, spacing)
        guide *= 1 + depth / max(float(np.quantile(depth[depth > 0], 0.99)), 1e-30) if depth.any() else 1
    return guide


def _probabilities(given: ArrayLike, shape: tuple[int, ...], name: str) -> np.ndarray:
    values = np.asarray(given)
    if values.shape != shape:
        raise ValueError(f"{name} has the shape {values.shape}, but the image has {shape}. Give one channel.")
    if values.dtype.kind not in "buif":
        raise TypeError(f"{name} must be an array of real numbers, not of {values.dtype}.")
    if not (np.isfinite(values).all() and values.min() >= 0):
        raise ValueError(f"{name} must hold probabilities, but has negative or missing values.")
    return values.astype(np.float32) / np.float32(max(values.max(), 1))

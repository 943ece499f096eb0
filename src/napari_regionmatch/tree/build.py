"""`build_tree`: check the input, then segment the image or nest the masks."""

from collections.abc import Sequence
from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .evidence import tree_with_evidence
from .inputs import checked_inputs, checked_spacing
from .instances import read_masks
from .masks import tree_around
from .segment import SEGMENTERS, tree_of_image
from .tree import Tree


def build_tree(
    image: ArrayLike | None = None,
    *,
    labels: ArrayLike | Sequence[ArrayLike] | None = None,
    spacing: float | Sequence[float] | None = None,
    channel_axis: int | None = None,
    ndim: int | None = None,
    max_nodes: int | None = None,
    segmenter: Literal["watershed", "attraction"] = "watershed",
    boundaries: ArrayLike | None = None,
    foreground: ArrayLike | None = None,
    alternatives: Sequence[ArrayLike] | None = None,
) -> Tree:
    """Cut an image into nested regions, or build the hierarchy around masks.

    Parameters
    ----------
    image : array, optional
        2D or 3D, of any real dtype, with or without channels. NaN marks missing pixels.
        Beside `labels`, it only supplies intensities.
    labels : array or list of arrays, optional
        A mask, or several nested ones of one shape, such as `[cells, nuclei]`. The coarsest is level 0.
        0 is background. Objects and ids are kept as they are. With two values, each blob is an object.
    spacing : float or sequence of float, optional
        A pixel's size along each spatial axis.
    channel_axis : int, optional
        Which axis of `image` holds the channels. By default, a last axis of 3 or 4 is colour. Where
        another axis is short enough to be channels, an error asks.
    ndim : {2, 3}, optional
        The number of spatial axes: `ndim=3` says that a (3, Y, X) array is a thin volume.
        `labels`, or a `spacing` for each axis, says the same.
    max_nodes : int, optional
        The most nodes in the tree of an image alone. The default grows with the image.
    segmenter : {"watershed", "attraction"}
        How an image alone is cut. "attraction" is Ahuja's transform, which is slower.
    boundaries, foreground : arrays with the image's spatial shape, optional
        The probability that each pixel lies on an object's outline, or in an object, as ilastik or PlantSeg
        give it: from 0 to 1, or to the largest value. The image is then cut by these maps.
    alternatives : list of arrays, optional
        Rival masks of the image. `Matching.objects` chooses among them, object by object.

    Returns
    -------
    Tree

    Notes
    -----
    Time and memory are about linear in the number of pixels.

    Examples
    --------
    >>> image = np.zeros((40, 60))
    >>> image[10:30, 20:50] = 1
    >>> tree = build_tree(image, max_nodes=3)
    >>> tree.parents.tolist()
    [2, 2, 2]
    """
    if segmenter not in SEGMENTERS:
        raise ValueError(f"segmenter must be one of {', '.join(SEGMENTERS)}, not {segmenter!r}.")
    if max_nodes is not None and (not isinstance(max_nodes, Integral) or max_nodes < 1):
        raise ValueError(f"max_nodes must be a whole number of at least 1, not {max_nodes!r}.")
    if ndim is None and np.ndim(spacing) == 1:  # type: ignore[arg-type]
        ndim = np.size(spacing)  # type: ignore[arg-type]
        if ndim not in (2, 3):
            raise ValueError(f"spacing must be one number, or one for each of 2 or 3 axes, not {spacing!r}.")
    pixels, masks = checked_inputs(image, labels, channel_axis, ndim)
    if any(given is not None for given in (boundaries, foreground, alternatives)):
        if masks or pixels is None:
            raise ValueError("boundaries, foreground and alternatives are for an image without labels.")
        sizes = checked_spacing(spacing, pixels.ndim - 1)
        return tree_with_evidence(pixels, sizes, max_nodes, segmenter, boundaries, foreground, alternatives)
    if masks:
        return tree_around(read_masks(masks), checked_spacing(spacing, masks[0].ndim), pixels)
    assert pixels is not None
    return tree_of_image(pixels, checked_spacing(spacing, pixels.ndim - 1), max_nodes, segmenter)

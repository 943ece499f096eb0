"""`build_tree`: check the input, then segment the image or nest the masks."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .columns import centres_in, with_named_index
from .evidence import tree_with_evidence
from .footprints import is_stack_of_footprints
from .inputs import checked_inputs, checked_spacing
from .instances import read_masks
from .listed import listed_centres, listed_footprints, listed_polygons, with_ids, with_measurements
from .masks import tree_around
from .segment import SEGMENTERS, tree_of_image
from .tree import Tree

_GOES_WITH = {
    "image": ("image", "boundaries", "foreground", "alternatives"),
    "labels": ("image", "measurements"),
    "points": ("ids", "sizes", "measurements"),
    "shapes": ("ids", "measurements"),
    "footprints": ("image", "shape", "ids", "measurements"),
}


def build_tree(
    image: ArrayLike | None = None,
    *,
    labels: ArrayLike | Sequence[ArrayLike] | None = None,
    points: ArrayLike | None = None,
    shapes: Sequence[Any] | None = None,
    footprints: Any = None,
    shape: tuple[int, ...] | None = None,
    ids: ArrayLike | None = None,
    sizes: ArrayLike | None = None,
    measurements: Any = None,
    spacing: float | Sequence[float] | None = None,
    channel_axis: int | None = None,
    ndim: int | None = None,
    max_nodes: int | None = None,
    segmenter: Literal["watershed", "attraction"] = "watershed",
    boundaries: ArrayLike | None = None,
    foreground: ArrayLike | None = None,
    alternatives: Sequence[ArrayLike] | None = None,
) -> Tree:
    """Cut an image into nested regions, or build a tree around masks, centres, polygons or footprints.

    Parameters
    ----------
    image : array, optional
        2D or 3D, of any real dtype, with or without channels. NaN marks missing pixels.
        Beside `labels` or `footprints`, it only supplies intensities.
    labels : array or list of arrays, optional
        A mask, or several nested ones of one shape, such as `[cells, nuclei]`. The coarsest is level 0.
        0 is background. Objects and ids are kept as they are. With two values, each blob is an object.
    points : (N, ndim) array or DataFrame, optional
        The centres of objects, as (y, x) or (z, y, x). Their coordinates count as pixels, whatever the unit.
        A DataFrame's columns are known by name, as in `read_points`, and give ids, sizes and measurements.
    shapes : list of polygons, optional
        Each is a (K, 2) array of (y, x) vertices, as in a Shapes layer, or a shapely polygon.
        They may overlap.
    footprints : (N, height, width) array or sparse matrix, optional
        The weight of each pixel in each object. They may overlap. A pixel below a fifth of its object's
        peak is left out. A sparse matrix is pixels, in column-major order, by objects, as CaImAn has it.
        suite2p's `stat`, a list of dicts with "ypix", "xpix" and "lam", is taken too.
    shape : tuple of int, optional
        The shape of the image that a sparse matrix or a list of footprints belongs to.
    ids : (N,) array, optional
        Numbers or text for points, shapes or footprints. The default is the row numbers from 1.
    sizes : (N,) array, optional
        The area, or in 3D the volume, of the object at each of the `points`, in their coordinates.
    measurements : DataFrame or dict of columns, optional
        Marker intensities, cell types and the like, with a row for each object. Beside `labels`, the index
        or a column "label" gives the ids. Columns that both sides have count as far as they prove to agree.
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
    objects = {"labels": labels, "points": points, "shapes": shapes, "footprints": footprints}
    extras = {"image": image, "shape": shape, "ids": ids, "sizes": sizes, "measurements": measurements}
    _check_combination(
        objects, extras | {"boundaries": boundaries, "foreground": foreground, "alternatives": alternatives}
    )
    if isinstance(points, pd.DataFrame):
        given = {name: extras[name] for name in _GOES_WITH["points"] if extras[name] is not None}
        return build_tree(**centres_in(with_named_index(points)) | given, spacing=spacing)
    if points is not None:
        return with_ids(listed_centres(points, sizes, spacing), ids, measurements)
    if shapes is not None:
        return with_ids(listed_polygons(shapes, spacing), ids, measurements)
    if footprints is not None:
        return with_ids(listed_footprints(footprints, shape, spacing, image, channel_axis), ids, measurements)
    if ndim is None and np.ndim(spacing) == 1:  # type: ignore[arg-type]
        ndim = np.size(spacing)  # type: ignore[arg-type]
        if ndim not in (2, 3):
            raise ValueError(f"spacing must be one number, or one for each of 2 or 3 axes, not {spacing!r}.")
    pixels, masks = checked_inputs(image, labels, channel_axis, ndim)
    if masks and ndim is None and is_stack_of_footprints(masks[0]):
        raise ValueError(
            "Each plane of this mask holds one object of its own, as a stack of footprints does. "
            "Give it as footprints=, or with ndim=3 if it is a volume."
        )
    if masks:
        tree = tree_around(read_masks(masks), checked_spacing(spacing, masks[0].ndim), pixels)
        return tree if measurements is None else with_measurements(tree, measurements)
    assert pixels is not None
    steps = checked_spacing(spacing, pixels.ndim - 1)
    if any(given is not None for given in (boundaries, foreground, alternatives)):
        return tree_with_evidence(pixels, steps, max_nodes, segmenter, boundaries, foreground, alternatives)
    return tree_of_image(pixels, steps, max_nodes, segmenter)


def _check_combination(objects: dict[str, Any], extras: dict[str, Any]) -> None:
    kinds = [name for name, value in objects.items() if value is not None]
    if len(kinds) > 1:
        raise ValueError(f"Give one kind of objects, not {' and '.join(kinds)}.")
    for name, value in extras.items():
        if value is not None and name not in _GOES_WITH[kinds[0] if kinds else "image"]:
            takers = [kind for kind, own in _GOES_WITH.items() if name in own and kind != name]
            wanted = "an image without labels" if takers == ["image"] else " or ".join(takers)
            raise ValueError(f"{name} is for {wanted}" + (f", not for {kinds[0]}." if kinds else "."))

"""`match_slides`: check the input, and choose between masks and images."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...dispatch import Weighted, learned_weights, node_pairs
from ...io.sources import pair_metadata
from ...matching.result import Matching, swapped
from ...problem import Problem
from ...settings import Settings
from ..region_of_interest import RegionOfInterest
from ..workers import parallel_map
from .image_tiles import match_image_slides
from .moment_trees import measure_objects, slide_of
from .object_slides import match_object_slides, resolve_object_slides
from .object_tiles import Tiling
from .slide import Slide
from .stitching import tile_sides

_TILE = {2: 2048, 3: 256}
_SMALLEST_TILE = 32
_MOST_TILE_PIXELS = 2**28


def match_slides(
    a: Any,
    b: Any,
    *,
    tile: int | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    model: Weighted | None = None,
    pinned: ArrayLike | None = None,
    rejected: ArrayLike | None = None,
    roi_a: Any = None,
    roi_b: Any = None,
    settings: Settings | None = None,
    **options: Any,
) -> Matching:
    """Match two images or sets of masks that need not fit in memory.

    Parameters
    ----------
    a, b : Slide
        A path, a lazy array or a pyramid stands for a slide with only that image.
    tile : int, optional
        A tile's side in pixels: 2048 in 2D and 256 in 3D by default. It sets each worker's memory.
    scheduler : str, optional
        The address of a `dask.distributed` scheduler whose workers can read the same files.
    workers : int, optional
        How many tiles run at a time on this machine.
    roi_a, roi_b : optional
        Only regions whose centres lie inside are matched. Each is a list of polygons in the slide's pixels,
        a boolean picture of any size that spans the slide, or the path of a file with either.
    model, pinned, rejected, settings, **options
        As in `match`. Pairs can only be named if both sides have masks.

    Returns
    -------
    Matching
        It saves, shows and takes corrections like any other. Its pixels stay in the slides.

    Examples
    --------
    >>> from napari_regionmatch.samples import cell_pair
    >>> mask = cell_pair(shape=(256, 256)).labels_a  # or the path of an OME-Zarr
    >>> found = match_slides(Slide(labels=mask), Slide(labels=mask[::-1, ::-1]), tile=160)
    >>> bool((found.table()["label_a"] == found.table()["label_b"]).all())
    True
    """
    settings = (settings or Settings()).updated(options)
    if settings.method != "layout":
        raise ValueError("Whole slides are matched by layout. For appearance, match a coarse pyramid level.")
    if settings.inside:
        raise ValueError("Slides do not take the setting inside: use match on a part of each.")
    settings.warn_of_ignored()
    a, b = (side if isinstance(side, Slide) else Slide(side) for side in (a, b))
    ndim = len(a.shape)
    if ndim != len(b.shape):
        raise ValueError(f"A is {ndim}D but B is {len(b.shape)}D: both need the same dimensions.")
    metadata = pair_metadata(a.arrays.about, b.arrays.about, settings)
    tile, largest = _TILE[ndim] if tile is None else tile, int(_MOST_TILE_PIXELS ** (1 / ndim))
    if not isinstance(tile, Integral) or not _SMALLEST_TILE <= tile <= largest:
        raise ValueError(f"tile must be a whole number from {_SMALLEST_TILE} to {largest}, not {tile!r}.")

    metadata |= {"slide_a": a.to_json(), "slide_b": b.to_json(), "tile": int(tile)}
    rois = [_region(roi, side.shape, metadata, k) for roi, side, k in zip((roi_a, roi_b), (a, b), "ab")]
    weights = learned_weights(model, settings, a.n_masks, b.n_masks)
    run = partial(parallel_map, scheduler=scheduler, workers=workers)
    if not (a.n_masks and b.n_masks):
        if any(pairs is not None and np.size(pairs) for pairs in (pinned, rejected)):
            raise ValueError("On whole slides, pinned and rejected pairs need masks on both sides.")
        if b.n_masks:  # tiles are cut from the side with masks, which must never be resampled
            found = swapped(match_image_slides((b, a), settings, weights, tile, run, rois[::-1]))
        else:
            found = match_image_slides((a, b), settings, weights, tile, run, rois)
        return replace(found, metadata=metadata)

    if a.n_masks != b.n_masks:  # `register` would say so only after both were read
        raise ValueError(f"Both sides need the same number of masks, not {a.n_masks} and {b.n_masks}.")
    tiling = Tiling((a, b), tile, run)
    tree_a, tree_b = trees = [measure_objects(side, tile_sides(tile, side.spacing), run) for side in (a, b)]
    tiling.refuse_too_wide(tree_a, "A")
    tiling.refuse_too_wide(tree_b, "B")
    allowed = [roi.nodes(tree) if roi else np.ones(len(tree), bool) for roi, tree in zip(rois, trees)]
    known = node_pairs(tree_a, tree_b, pinned, "pinned"), node_pairs(tree_a, tree_b, rejected, "rejected")
    problem = Problem(tree_a, tree_b, settings, allowed[0], allowed[1], *known, weights)
    return replace(match_object_slides(problem, tiling), metadata=metadata)


def resolve_slides(matching: Matching, weights: dict[str, float], roi_a: Any, roi_b: Any) -> Matching:
    """`resolve` for a result of `match_slides`. With new weights or regions, it settles every tile again."""
    a, b = trees = matching.tree_a, matching.tree_b
    if not (a.n_masks and b.n_masks):
        raise ValueError(
            "Whole slides are only solved again if both have masks. Your corrections hold as they are."
        )
    allowed = []
    for side, (tree, roi) in enumerate(zip(trees, (roi_a, roi_b))):
        inside = np.ones(len(tree), bool)
        if region := _region(roi, tree.shape, matching.metadata, "ab"[side]):
            inside = region.nodes(tree)
        elif matching.unmatched is not None:  # what was left out has no chance, and stays out
            inside = ~np.isnan(matching.unmatched[side])
            inside[matching.links[:, side]] = True
        allowed.append(inside)
    problem = Problem(
        a, b, matching.settings, allowed[0], allowed[1], matching.pinned, matching.rejected, weights
    )
    tile = matching.metadata.get("tile", _TILE[a.ndim])
    tiling = Tiling((slide_of(matching, 0), slide_of(matching, 1)), tile, parallel_map)
    everywhere = bool(weights) or roi_a is not None or roi_b is not None
    found = resolve_object_slides(
        matching, problem.without(matching.pinned_unmatched), tiling, everywhere=everywhere
    )
    return replace(found, metadata=matching.metadata)


def _region(
    given: Any, shape: tuple[int, ...], metadata: dict[str, Any], side: str
) -> RegionOfInterest | None:
    if given is None:
        return None
    return RegionOfInterest.of(given, shape, f"roi_{side}", metadata.get(f"shrink_{side}", 1))

"""`match_slides`: check the input, and choose between masks and images."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

from ...dispatch import Weighted, learned_weights
from ...io.sources import pair_metadata
from ...matching.result import Matching, swapped
from ...settings import Settings
from ..workers import parallel_map
from .image_tiles import match_image_slides
from .object_tiles import match_object_slides
from .slide import Slide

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
    model, settings, **options
        As in `match`.

    Returns
    -------
    Matching
        With its table and mapping as usual, but its trees hold measurements and no pixels.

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

    by_tiles = partial(
        match_object_slides if a.n_masks and b.n_masks else match_image_slides,
        settings=settings,
        weights=learned_weights(model, settings, a.n_masks, b.n_masks),
        tile=tile,
        run=partial(parallel_map, scheduler=scheduler, workers=workers),
    )
    # Tiles are cut from the side with masks, which must never be resampled.
    found = swapped(by_tiles((b, a))) if b.n_masks and not a.n_masks else by_tiles((a, b))
    return replace(found, metadata=metadata)

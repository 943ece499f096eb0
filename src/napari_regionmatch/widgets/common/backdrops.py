"""A tree's image as layers. They share its pixels, and can move without touching the user's own."""

from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

import numpy as np
from napari.utils.colormaps import AVAILABLE_COLORMAPS

from ...tree.tree import Tree
from .sources import CHANNEL_COLOURS

_MAX_LAYERS = len(CHANNEL_COLOURS)
_SAMPLED = {2: 100, 3: 40}  # pixels along each axis
_CONTRAST = 0.1, 99.9  # percentiles, which pass over hot and dead pixels


def backdrops(
    tree: Tree, styles: list[dict[str, Any]] | None, most: int | None = _MAX_LAYERS
) -> Iterator[tuple[str, np.ndarray, dict[str, Any]]]:
    """Each layer's name ending, pixels and options. `styles` are those of the layers that were matched."""
    if (image := tree.image) is None:
        return
    first, styles = 0, styles or _default_styles(image)
    for number, style in enumerate(styles[:most], 1):
        pixels = image[..., first : first + 3] if style["rgb"] else image[..., first]
        first += 3 if style["rgb"] else 1
        limits = style.get("contrast_limits") or _contrast_limits(pixels, tree.ndim)
        colormap = style["colormap"] if style.get("colormap") in AVAILABLE_COLORMAPS else "gray"
        yield (
            f" {number}" * (len(styles) > 1),
            pixels,
            {**style, "colormap": colormap, "contrast_limits": limits},
        )


def _default_styles(image: np.ndarray) -> list[dict[str, Any]]:
    channels = image.shape[-1]
    if channels in (3, 4) and image.dtype == np.uint8:
        return [{"rgb": True}]
    colormaps = ["gray"] if channels == 1 else islice(cycle(CHANNEL_COLOURS), channels)
    return [{"rgb": False, "colormap": colormap} for colormap in colormaps]


def _sample(pixels: np.ndarray, ndim: int) -> np.ndarray:
    """Enough values to judge an image's brightness by."""
    sparse = pixels[tuple(slice(None, None, size // _SAMPLED[ndim] + 1) for size in pixels.shape[:ndim])]
    return np.nan_to_num(sparse.astype(float), posinf=0, neginf=0)


def _contrast_limits(pixels: np.ndarray, ndim: int) -> tuple[float, float]:
    low, high = np.percentile(_sample(pixels, ndim), _CONTRAST)
    return low, high if high > low else low + 1

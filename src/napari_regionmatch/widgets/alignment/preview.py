"""The two images on one side's pixels, shown in place of the result's layers."""

from typing import Any, NamedTuple

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from skimage.segmentation import find_boundaries

from ...layers import drawing
from ...layers.alignment import squares
from ...layers.placement import LayerPlacement
from ...matching.result import Matching
from ..common.backdrops import backdrops
from ..common.own_layers import OwnLayers, as_levels

BOTH, OVERLAY, CHECKERBOARD, ONLY_A, ONLY_B = "Side by side", "Overlay", "Checkerboard", "Only A", "Only B"
TINTS = "magenta", "green"


class Channel(NamedTuple):
    """What one layer shows of a side."""

    name: str
    side: int
    pixels: np.ndarray
    style: dict[str, Any]

    @property
    def black(self) -> np.ndarray:
        """A value that shows as black: 0, unless the image goes below that."""
        signed = self.pixels.dtype.kind in "if"
        return np.array(min(self.style["contrast_limits"][0], 0) * signed).astype(self.pixels.dtype)


def channels(matching: Matching, side: int) -> list[Channel]:
    """A side's image or, without one, its finest objects in white."""
    tree = (matching.tree_a, matching.tree_b)[side]
    found = list(backdrops(tree, matching.metadata.get(f"styles_{'ab'[side]}")))
    if not found and tree.has_pixels:
        mask = tree.label_image(tree.n_masks - 1)
        inner = 255 * ((mask > 0) & ~find_boundaries(mask, mode="inner")).astype(np.uint8)
        found = [("", inner, {"rgb": False, "colormap": "gray", "contrast_limits": (0, 255)})]
    return [Channel(f"Align: {'AB'[side]}{ending}", side, pixels, style) for ending, pixels, style in found]


def both_on_a(matching: Matching) -> list[Channel]:
    """A's channels, and B's warped onto them."""
    back, both = matching.required_mapping().inverse, channels(matching, 0)
    for b in channels(matching, 1):
        pixels = back.warp(b.pixels, order=int(b.pixels.dtype != bool))
        if b.black:
            pixels[~back.warp(np.ones(back.shape_a, bool))] = b.black
        both.append(b._replace(name=f"{b.name} on A", pixels=pixels))
    return both


def overlaid(channel: Channel) -> Channel:
    """Magenta or green, which add up to white. Colour pictures keep their colours, at half strength."""
    look = {"opacity": 0.5} if channel.style["rgb"] else {"colormap": TINTS[channel.side]}
    return channel._replace(style=channel.style | look)


def checkered(channel: Channel, count: int) -> Channel:
    """Black in the squares of the other side."""
    pixels, rgb = channel.pixels, channel.style["rgb"]
    own = squares(pixels.shape[: pixels.ndim - rgb], count) == channel.side
    return channel._replace(pixels=np.where(own[..., None] if rgb else own, pixels, channel.black))


class Preview:
    """Shows some channels and layers alone. `close` brings back what it hid."""

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer, self.own = viewer, OwnLayers(viewer)
        self._hidden: set[Any] = set()

    def paint(self, shown: list[Channel], placement: LayerPlacement) -> None:
        """Put these channels below all other layers."""
        self.keep([channel.name for channel in shown])
        for number, (name, _, pixels, style) in enumerate(shown):
            data, fixed = as_levels(drawing.pyramid(pixels, len(placement.scale)))
            look = {"opacity": 1, "blending": "additive" if number else "translucent_no_depth"} | style
            layer = self.own.put(name, "image", data, **fixed, **placement.keywords(), **look)
            self.viewer.layers.move(self.viewer.layers.index(layer), number)

    def show_alone(self, layers: list[Layer]) -> None:
        """Hide all but the channels and these layers."""
        for layer in self.viewer.layers:
            wanted = layer in layers or layer in self.own.values()
            if layer.visible != wanted:
                layer.visible = wanted
                if not wanted:
                    self._hidden.add(layer.unique_id)

    def close(self) -> None:
        """Remove the channels, and show what was hidden."""
        self.keep([])
        for layer in self.viewer.layers:
            if layer.unique_id in self._hidden:
                layer.visible = True
        self._hidden.clear()

    def keep(self, names: list[str]) -> None:
        """Remove all other channels."""
        for name in self.own.keys() - names:
            self.viewer.layers.remove(self.own[name])

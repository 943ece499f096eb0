"""The layers that show one side of a whole slide: its pyramid, and the regions in view."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...collection.slides.slide_outlines import SlideOutlines
from ...layers.colours import PALETTE
from ...layers.listing import Listing
from ...layers.placement import bounds
from ...tree.tree import Tree
from ..common.backdrops import backdrops
from .coordinate_painters import CentrePainter, CoordinatePainter, PolygonPainter

_MOST_DOTS = 30_000  # more would only cover each other


class _OverPyramid(CoordinatePainter):
    tracer: SlideOutlines

    def _pictures(self, pictured: Tree) -> Iterator[tuple[str, list[Any], dict[str, Any]]]:
        if levels := self.tracer.levels:
            for number, (suffix, _, style) in enumerate(backdrops(replace(pictured, image=levels[-1]), None)):
                yield suffix, [level[..., slice(3) if style["rgb"] else number] for level in levels], style


class VolumePainter(_OverPyramid, CentrePainter):
    """The regions of a tiled volume are dots."""


class SlidePainter(_OverPyramid, PolygonPainter):  # type: ignore[misc]
    """Regions are outlined where few are in view. Otherwise an even sample of those in view are dots."""

    def outline(self, listing: Listing, window: np.ndarray, *, changed: bool) -> Iterator[None]:
        yield from super().outline(listing, window, changed=changed)
        if (role := f"{self.name} fills") in self.roles and role in self.own:
            low, high = bounds(np.linalg.inv(self.matrix), window)
            nodes = self.nodes[: 0 if len(self.shapes) or self._heat_role else None]
            nodes = nodes[((self.tracer.centres >= low) & (self.tracer.centres <= high)).all(1)[nodes]]
            # Going by the match, both sides show the same sample.
            matches = listing.match_ids[listing.rows_of[self.side][nodes]]
            nodes = nodes[matches % 2 ** (len(nodes) // _MOST_DOTS).bit_length() == 0]
            self._show_dots(role, nodes, PALETTE[self._colours(listing, nodes)])

    def _fill(self, role: str, numbers: np.ndarray) -> None:
        """That waits for `outline`, which knows what is in view."""

"""A slide's regions and image for a viewer, read only where one looks."""

from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from ...layers import drawing
from ...layers.coordinates import Discs
from ...layers.outlines import Outlines, Tracer
from ...matching.result import Matching
from ...progress import report
from .moment_trees import Directory, cell_numbers, names_of, reach_of, slide_of, window_tree
from .slide import Slide, box_around

_IN_MEMORY = 4096  # pixels: the side of the coarsest level, which is read at once
_WINDOW = 1024  # pixels: about the side of what is read to outline some objects
_SLACK = 2  # times an object's reach, for those that are no ellipses
_CORNERS = 24  # of an ellipse


class SlideOutlines(Discs):
    """Objects along their masks' pixels. Other regions are the ellipses with their moments.

    Attributes
    ----------
    levels : list of arrays
        The image's pyramid, with channels last. All but the last are lazy. Empty without an image.
    trouble : str
        Why the slide's pixels cannot be shown, if so.
    """

    def __init__(self, matching: Matching, side: int) -> None:
        super().__init__(tree := (matching.tree_a, matching.tree_b)[side])
        self._masks: Slide | None = None
        self.levels, self.trouble, self._directory = list[Any](), "", Directory.of(tree)
        try:
            slide = slide_of(matching, side)
            self.levels = _levels(slide)
            self._masks = slide if slide.n_masks and tree.ndim == 2 else None
        except (OSError, ValueError) as error:
            self.trouble = f"{'AB'[side]} is shown without its pixels. {str(error).rstrip('.')}"
        self.vertices = np.full(len(tree), _CORNERS) if self._masks is None else 8 * self.radii[:, -1]

    def paths(self, nodes: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The node and the path of each separate part, for a Shapes layer. For a plane only."""
        traced, rest = self._traced(nodes)
        paths = [path for _, outlines in traced for path in drawing.polygons(outlines, 2)]
        return np.concatenate([*(own for own, _ in traced), rest]), paths + list(self._ellipses(rest))

    def edges(self, nodes: np.ndarray, plane: np.ndarray) -> np.ndarray:
        if self.tree.ndim == 3:
            return super().edges(nodes, plane)
        traced, rest = self._traced(nodes)
        rings = self._ellipses(rest)
        around = np.stack([rings, np.roll(rings, -1, 1) - rings], 2).reshape(-1, 2, 2)
        return np.concatenate([*(drawing.edges(outlines, 2) for _, outlines in traced), around])

    def at(self, point: np.ndarray, reach: float) -> np.ndarray:
        pixel = np.floor(point + 0.5).astype(np.int64)
        if self._masks is not None and ((pixel >= 0) & (pixel < self.tree.shape)).all():
            ids = [int(mask.item()) for mask in self._masks.masks(np.array([pixel, pixel + 1]))]
            nodes = self._directory(np.array(list(enumerate(ids))))[::-1]
            if (nodes >= 0).any():
                return nodes[nodes >= 0]
        return super().at(point, reach)

    def _traced(self, nodes: np.ndarray) -> tuple[list[tuple[np.ndarray, Outlines]], np.ndarray]:
        """Each window's outlines with their nodes, and the nodes that got none."""
        if self._masks is None:
            return [], nodes
        reach = _SLACK * reach_of(self.tree, nodes)
        cells, traced = cell_numbers(self.centres[nodes], _WINDOW), []
        cells[reach.max(1) > _WINDOW] = -1
        for cell in np.unique(cells[cells >= 0]):
            box = box_around(self.centres[nodes[cells == cell]], reach[cells == cell], self.tree.shape)
            window = window_tree(self._masks, box, self.tree.spacing)
            wholes = self._directory(names_of(window, np.arange(len(window))))
            if len(own := np.flatnonzero(np.isin(wholes, nodes[cells == cell]))):
                outlines = Tracer(window).outlines(own)
                traced.append(
                    (wholes[own][outlines.owners], replace(outlines, corners=outlines.corners + box[0]))
                )
        return traced, np.setdiff1d(nodes, np.concatenate([nodes[:0], *(own for own, _ in traced)]))

    def _ellipses(self, nodes: np.ndarray) -> np.ndarray:
        """(K, corners, 2)"""
        variances, axes = np.linalg.eigh(self.tree.moments[nodes].covariance)
        turns = np.linspace(0, 2 * np.pi, _CORNERS, endpoint=False)
        rings = 2 * np.sqrt(variances.clip(0))[:, None] * np.c_[np.cos(turns), np.sin(turns)]
        return self.centres[nodes, None] + rings @ axes.swapaxes(1, 2) / self.tree.spacing


def _levels(slide: Slide) -> list[Any]:
    axis = slide.arrays.channel_axis
    levels = [da.asarray(level) for level in slide.arrays.pyramid]
    levels = [level[..., None] if axis is None else da.moveaxis(level, axis, -1) for level in levels]
    while levels and np.prod(levels[-1].shape[:-1]) > _IN_MEMORY**2 and min(levels[-1].shape[-3:-1]) > 1:
        levels.append(levels[-1][..., ::2, ::2, :])
    report("Reading an overview")
    return [*levels[:-1], *map(np.asarray, levels[-1:])]

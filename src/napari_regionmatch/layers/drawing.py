"""Outlines and colours as the arrays that napari's layers take."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..tree.tree import Tree, ranges
from .colours import CLEAR, PALETTE
from .listing import Listing
from .outlines import Outlines

_FACE_OPACITY = 0.3
_SMALLEST_LEVEL = 1024  # pixels; about a canvas


def polygons(outlines: Outlines, ndim: int) -> list[np.ndarray]:
    """One path for each polygon."""
    paths = []
    for _, plane, rings in _in_unit_steps(outlines):
        path = filled_path(*rings) - 0.5
        paths.append(path if ndim == 2 else np.insert(path, 0, plane, axis=1))
    return paths


def filled_path(outer: np.ndarray, *holes: np.ndarray) -> np.ndarray:
    """Rings as one path. napari fills it rightly if it returns to its start after every hole."""
    loops = [part for hole in holes for part in (outer[:1], hole, hole[:1])]
    return np.concatenate([outer, *loops, outer[:1]]) if holes else outer


def edges(outlines: Outlines, ndim: int) -> np.ndarray:
    """(E, 2, ndim) start and direction of every edge."""
    vectors = np.zeros((len(outlines.corners), 2, 3))
    vectors[:, 0, 0] = np.repeat(outlines.planes, np.diff(outlines.ring_starts[outlines.polygon_starts]))
    vectors[:, 0, 1:], vectors[:, 1, 1:] = outlines.corners - 0.5, _steps(outlines)
    return vectors[..., -ndim:]


def _steps(outlines: Outlines) -> np.ndarray:
    """From each corner to the next."""
    following = np.arange(1, len(outlines.corners) + 1)
    following[outlines.ring_starts[1:] - 1] = outlines.ring_starts[:-1]
    return outlines.corners[following] - outlines.corners


def _in_unit_steps(outlines: Outlines) -> Outlines:
    """With a vertex at every pixel. Given only the turns, napari's triangulation now and then spills over."""
    steps = _steps(outlines)
    lengths = np.abs(steps).sum(1)
    along = ranges(np.zeros_like(lengths), lengths)[:, None] * np.sign(steps).repeat(lengths, 0)
    ring_starts = np.r_[0, np.cumsum(lengths)][outlines.ring_starts]
    return replace(outlines, corners=outlines.corners.repeat(lengths, 0) + along, ring_starts=ring_starts)


def shape_colours(numbers: np.ndarray) -> dict[str, np.ndarray]:
    """Solid edges and see-through faces, from rows of the palette. A clear shape has a black edge."""
    edges = np.where((numbers == CLEAR)[:, None], (0, 0, 0, 1), PALETTE[numbers])
    return {"edge_color": edges, "face_color": PALETTE[numbers] * (1, 1, 1, _FACE_OPACITY)}


def shape_features(listing: Listing, side: int, nodes: np.ndarray) -> pd.DataFrame:
    """What each shape stands for."""
    rows = listing.table[["match_id", "kind", "confidence", "level"]].iloc[listing.rows_of[side][nodes]]
    return rows.reset_index(drop=True).assign(label=np.asarray(listing.trees[side].ids_of(nodes)), node=nodes)


def label_dtype(largest: int) -> np.dtype:
    """The narrowest type of at least 16 bits that holds this id."""
    return np.promote_types(np.min_scalar_type(largest), np.uint16)


def leaf_colours(tree: Tree, nodes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Each leaf's row of the palette when `nodes` are painted in order."""
    members, colours = tree.members[nodes], np.zeros(tree.n_leaves, np.uint8)
    colours[members.indices] = np.repeat(numbers, np.diff(members.indptr))
    return colours


def pyramid(array: np.ndarray, ndim: int) -> list[np.ndarray]:
    """Ever sparser views of an array's planes. They copy nothing."""
    levels = [array]
    while max(levels[-1].shape[ndim - 2 : ndim]) > _SMALLEST_LEVEL:
        levels.append(levels[-1][(slice(None),) * (ndim - 2) + (slice(None, None, 2),) * 2])
    return levels


class Recoloured:
    """`colours[leaves]` as a lazy array: only the part in view is ever looked up."""

    def __init__(self, leaves: np.ndarray, colours: np.ndarray) -> None:
        self._leaves, self._colours = leaves, colours
        self.shape, self.ndim, self.size, self.dtype = leaves.shape, leaves.ndim, leaves.size, colours.dtype

    def __getitem__(self, key: Any) -> "Recoloured":
        return Recoloured(np.asarray(self._leaves[key]), self._colours)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._colours[self._leaves], dtype)

"""Exact outlines of a tree's nodes, along the edges of their pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._kernels import kernel
from ..tree.moments import as_volume
from ..tree.tree import Tree, ranges


@dataclass(frozen=True, eq=False)
class Outlines:
    """Polygons with holes: one for each edge-connected piece of a node in a plane.

    They are valid by the OGC's rules: rings are simple, and meet each other only at single points.

    Attributes
    ----------
    corners : (V, 2) int32 array
        Row and column, where pixel (r, c) spans (r, c) to (r + 1, c + 1), as in ImageJ and QuPath.
        Subtract 0.5 for napari.
    ring_starts : (R + 1,) int array
        Each ring's range in `corners`. A ring does not repeat its first corner.
    polygon_starts : (P + 1,) int array
        Each polygon's range of rings: the outer one, counter-clockwise on screen, then its holes, clockwise.
    owners : (P,) int array
        The position of each polygon's node among those asked for, in rising order.
    planes : (P,) int array
        Each polygon's index along the first axis of a volume; 0 in 2D.
    """

    corners: np.ndarray
    ring_starts: np.ndarray
    polygon_starts: np.ndarray
    owners: np.ndarray
    planes: np.ndarray

    def __len__(self) -> int:
        return len(self.owners)

    def __iter__(self) -> Iterator[tuple[int, int, list[np.ndarray]]]:
        """Each polygon's owner, plane and rings."""
        rings, polygons = self.ring_starts.tolist(), self.polygon_starts.tolist()
        for owner, plane, first, last in zip(
            self.owners.tolist(), self.planes.tolist(), polygons, polygons[1:]
        ):
            yield owner, plane, [self.corners[rings[k] : rings[k + 1]] for k in range(first, last)]


class Tracer:
    """Outlines any nodes of one tree, nested or not.

    The pixels are read once, as runs along rows. After that, a node costs only as much as its runs.

    Examples
    --------
    >>> from napari_regionmatch import build_tree
    >>> tree = build_tree(labels=[[0, 7, 7], [0, 0, 8]])
    >>> [(owner, plane, [outer])] = Tracer(tree).outlines(tree.nodes([7]))
    >>> sorted(outer.tolist())
    [[0, 1], [0, 3], [1, 1], [1, 3]]
    """

    margin = 0.5  # from `boxes` to the outline

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        leaves = as_volume(tree.leaves)
        depth, height, width = leaves.shape
        # Positions count corners, not pixels, so that no run touches one in another row or plane.
        self._grid = (depth, height + 1, width + 1)
        changes = np.ones(leaves.shape, bool)
        np.not_equal(leaves[..., 1:], leaves[..., :-1], out=changes[..., 1:])
        pixels = np.flatnonzero(changes)
        rows = pixels // width
        self._starts = pixels + rows + rows // height * (width + 1)
        self._stops = self._starts + np.diff(pixels, append=leaves.size)
        self._runs = sparse.csc_array(
            (np.ones(len(pixels), bool), leaves.reshape(-1)[pixels], np.arange(len(pixels) + 1)),
            (tree.n_leaves, len(pixels)),
        ).tocsr()

    @cached_property
    def boxes(self) -> np.ndarray:
        """(N, 2, ndim) each node's first and last pixel along every axis."""
        boxes = []
        ends = (np.minimum, self._starts, max(self._grid)), (np.maximum, self._stops - 1, 0)
        for extreme, positions, neutral in ends:
            values = np.stack(np.unravel_index(positions, self._grid)[-self.tree.ndim :], 1).astype(np.int32)
            for groups in (self._runs, self.tree.members):
                filled = np.diff(groups.indptr) > 0  # a footprint may have no pixel to itself
                found = extreme.reduceat(values[groups.indices], groups.indptr[:-1][filled])
                values = np.full((len(filled), self.tree.ndim), neutral, np.int32)
                values[filled] = found
            boxes.append(values)
        return np.stack(boxes, 1)

    def outlines(self, nodes: ArrayLike, plane: int | None = None) -> Outlines:
        """The outlines of `nodes`: in every plane of a volume, or in one."""
        size, width = int(np.prod(self._grid)), self._grid[2]
        starts, stops = self._joined_runs(np.atleast_1d(np.asarray(nodes, np.intp)), plane)
        pieces = _pieces(starts, stops, width)
        order = np.argsort(pieces, kind="stable")
        firsts = starts[order[np.flatnonzero(np.diff(pieces[order], prepend=-1))]]
        sides = (np.c_[starts, stops] % size + pieces[:, None] * size)[order].reshape(-1)
        corners, ring_starts = _follow(sides, _successors(sides, width), width)
        ring_pieces = corners[ring_starts[:-1]] // size
        _, rows, columns = np.unravel_index(corners % size, self._grid)
        return Outlines(
            np.c_[rows, columns].astype(np.int32),
            ring_starts,
            np.searchsorted(ring_pieces, np.arange(len(firsts) + 1)),
            firsts // size,
            firsts % size // (size // self._grid[0]),
        )

    def _joined_runs(self, nodes: np.ndarray, plane: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The longest runs of each node, in order, with every node on a grid of its own."""
        size = int(np.prod(self._grid))
        members = self.tree.members[nodes]
        runs = self._runs[members.indices]
        owners = np.repeat(np.arange(len(nodes)), np.diff(runs.indptr[members.indptr]))
        starts, stops = self._starts[runs.indices], self._stops[runs.indices]
        if plane is not None:
            kept = starts // (size // self._grid[0]) == plane
            owners, starts, stops = owners[kept], starts[kept], stops[kept]
        starts, stops = np.sort(starts + owners * size), np.sort(stops + owners * size)
        joins = np.flatnonzero(starts[1:] == stops[:-1])
        return np.delete(starts, joins + 1), np.delete(stops, joins)


def _pieces(starts: np.ndarray, stops: np.ndarray, width: int) -> np.ndarray:
    """Number the runs, in order, so that those which share an edge share a number."""
    first = np.searchsorted(stops, starts + width, "right")
    counts = np.searchsorted(starts, stops + width) - first
    below = sparse.csr_array(
        (np.ones(counts.sum()), ranges(first, counts), np.r_[0, np.cumsum(counts)]), (len(starts),) * 2
    )
    return connected_components(below, directed=False)[1].astype(np.int64)


def _successors(sides: np.ndarray, width: int) -> np.ndarray:
    """Which side of a run follows each, walking down the left sides (even) and up the right ones (odd).

    Along a line between two rows, the sides' ends pair off from left to right. Left sides win ties, which
    joins a piece to itself where it touches at a corner, and so keeps every ring simple.
    """
    keys = 2 * sides + np.arange(len(sides)) % 2
    ends = np.argsort(np.r_[keys, keys + 2 * width], kind="stable")
    side, at_bottom = np.where(ends >= len(sides), ends - len(sides), ends), ends >= len(sides)
    leaving = at_bottom != side % 2
    successors = np.empty(len(sides), np.int64)
    successors[side[leaving]] = side[~leaving]
    return successors


@kernel
def _follow(sides: np.ndarray, successors: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Walk every ring, and note the corners where it turns."""
    corners, ring_starts = np.empty(2 * len(sides), np.int64), np.empty(len(sides) + 1, np.int64)
    count = rings = ring_starts[0] = 0
    for first in range(len(sides)):
        side = first
        while successors[side] >= 0:
            following, successors[side] = successors[side], -1
            end, start = sides[side] + width * (1 - side % 2), sides[following] + width * (following % 2)
            if end != start:
                corners[count], corners[count + 1] = end, start
                count += 2
            side = following
        if count > ring_starts[rings]:
            rings += 1
            ring_starts[rings] = count
    return corners[:count], ring_starts[: rings + 1]

"""A tree of nested regions, held as arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from .._kernels import kernel
from .moments import Moments, touching_leaves

if TYPE_CHECKING:
    from .cut.readings import Readings


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """Nested regions of one image. Make one with `build_tree`.

    Leaves are numbered first, and children before their parents, so that one sweep accumulates an
    attribute. The root is last and is its own parent.

    Attributes
    ----------
    shape : tuple of int
        The image's spatial shape. Centres and polygons have no image: their coordinates count as pixels,
        and this is the least shape that reaches them.
    parents : (N,) int32 array
    spacing : tuple of float
        A pixel's size along each axis.
    leaf_moments : Moments
        Additive sums over each leaf's pixels. A tree without pixels lists them for every node.
    labels : (N,) int64 array
        What tables call each node. On masks: the user's id, or 0 for a node that is not one of the
        user's objects. On an image alone: the node's own number. Where there are `names`: the row number.
    objects : (leaves, masks) int32 array
        The node of the user's object that holds each leaf in each mask, coarsest mask first, or -1.
        This keeps objects exact where masks nest imperfectly. It has no columns for an image alone.
    image : array with the spatial shape and then channels, or None
        The pixels as they were given.
    leaf_image : int32 array with the spatial shape, or None
        Each pixel's leaf. Whole slides, centres and polygons have none. Read it as `leaves`.
    leaf_contacts : sparse array or None
        `contacts`, if they are known already.
    node_levels : (N,) int8 array or None
        On an image alone, each node's natural level, from 0 for the coarsest. The background has -1.
    guide : array with the spatial shape, or None
        The user's probability maps as one picture, which is cut in place of the image.
    alternatives : (leaves, masks) int array or None
        Each leaf's id in each of the user's rival masks.
    names : (N,) str or int64 array, or None
        The user's ids, where a label image could not hold them: text, or numbers below 1.
    measurements : DataFrame or None
        The user's own columns, with a row for each node.
    overlaps : (N, leaves) sparse array or None
        Where footprints overlap, ones at the leaves that an object holds besides its own. `objects` then
        gives the one object that each leaf is drawn as.
    node_moments : Moments or None
        `moments`, where they are no sums over leaves: footprints weigh their pixels.
    polygons : (objects,) array of shapely geometries, or None
        In shapely's order: x is the column and y the row.
    box : (2, ndim) array or None
        `bounds`, if they are not those of the image.
    known : {"shapes", "sizes", "centres"}
        How much of the moments was measured. The rest only stands for a typical object.
    slide : Slide or None
        Where the pixels of a whole slide are. A result's file names its files instead.
    """

    shape: tuple[int, ...]
    parents: np.ndarray
    spacing: tuple[float, ...]
    leaf_moments: Moments
    labels: np.ndarray
    objects: np.ndarray
    image: np.ndarray | None = None
    leaf_image: np.ndarray | None = None
    leaf_contacts: sparse.csr_array | None = None
    node_levels: np.ndarray | None = None
    guide: np.ndarray | None = None
    alternatives: np.ndarray | None = None
    names: np.ndarray | None = None
    measurements: pd.DataFrame | None = None
    overlaps: sparse.csr_array | None = None
    node_moments: Moments | None = None
    polygons: np.ndarray | None = None
    box: np.ndarray | None = None
    known: Literal["shapes", "sizes", "centres"] = "shapes"
    slide: Any = None

    def __len__(self) -> int:
        return len(self.parents)

    def __repr__(self) -> str:
        if self.is_coordinates:
            return f"<Tree of {self.n_leaves} {'centres' if self.polygons is None else 'polygons'}>"
        return f"<Tree of {len(self)} nodes on {' x '.join(map(str, self.shape))} pixels>"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def has_pixels(self) -> bool:
        return self.leaf_image is not None

    @property
    def is_coordinates(self) -> bool:
        """Whether the objects are centres or polygons."""
        return self.box is not None and not self.has_pixels

    @property
    def is_slide(self) -> bool:
        """Whether the regions were measured tile by tile, on pixels that the tree does not hold."""
        return self.box is None and not self.has_pixels

    @property
    def leaves(self) -> np.ndarray:
        """Each pixel's leaf."""
        if self.leaf_image is None:
            raise ValueError("Centres, polygons and whole slides have no pixels to draw or save as a mask.")
        return self.leaf_image

    @property
    def bounds(self) -> np.ndarray:
        """(2, ndim) the lowest and the highest corner of the field of view, in pixels."""
        return np.outer([0.0, 1.0], self.shape) - 0.5 if self.box is None else self.box

    @property
    def n_leaves(self) -> int:
        return len(self.objects)

    @property
    def n_masks(self) -> int:
        """How many masks the tree was built around: 0 for an image alone."""
        return self.objects.shape[1]

    @cached_property
    def mask_index(self) -> np.ndarray:
        """(N,) which mask each node is an object of, or -1."""
        index = np.full(len(self), -1, np.int32)
        for k, nodes in enumerate(self.objects.T):
            index[nodes[nodes >= 0]] = k
        return index

    @cached_property
    def is_background(self) -> np.ndarray:
        """(N,) true for the one leaf that holds all the empty ground of an image alone, if it has any."""
        return np.zeros(len(self), bool) if self.node_levels is None else self.node_levels < 0

    @cached_property
    def spans(self) -> np.ndarray:
        """(N, 2) start and stop of each subtree in depth-first order: ancestry as nested intervals."""
        return _depth_first_spans(self.parents)

    @cached_property
    def members(self) -> sparse.csr_array:
        """(N, leaves) ones where a leaf belongs to a node."""
        starts = self.spans[: self.n_leaves, 0]
        order = np.argsort(starts)
        first, last = np.searchsorted(starts[order], self.spans.T)
        counts = np.where(self.mask_index < 0, last - first, 0)
        leaves, masks = np.nonzero(self.objects >= 0)
        rows = np.r_[np.repeat(np.arange(len(self)), counts), self.objects[leaves, masks]]
        columns = np.r_[order[ranges(first, counts)], leaves]
        held = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(self), self.n_leaves))
        return held if self.overlaps is None else held.maximum(self.overlaps)

    @cached_property
    def moments(self) -> Moments:
        """Every node's area, centroid, covariance and intensity."""
        if self.node_moments is not None:
            return self.node_moments
        if not self.has_pixels:
            return self.leaf_moments
        if self.n_masks > 1:  # objects need not hold exactly the leaves below them
            return self.leaf_moments.summed(self.members)
        return Moments(accumulated(self.parents, self.leaf_moments.sums), self.spacing)

    @cached_property
    def contacts(self) -> sparse.csr_array:
        """(leaves, leaves) symmetric count of the pixel faces that two leaves share."""
        if self.leaf_contacts is not None:
            return self.leaf_contacts
        return touching_leaves(self.leaves, self.n_leaves)

    @cached_property
    def readings(self) -> "Readings":
        """The regions of an image alone that may be its objects."""
        from .cut.readings import Readings

        return Readings(self)

    def mask(self, nodes: ArrayLike) -> np.ndarray:
        """The pixels of one node, or of several together, as a boolean image."""
        inside = np.zeros(self.n_leaves, bool)
        inside[self.members[np.atleast_1d(np.asarray(nodes, np.intp))].indices] = True
        return inside[self.leaves]

    def label_image(self, level: int = -1) -> np.ndarray:
        """One of the masks that the tree was built around, with the ids of `labels`."""
        ids = np.r_[self.labels, 0][self.objects[:, level]]
        return ids.astype(np.int32 if ids.max() < 2**31 else np.int64)[self.leaves]

    def ids_of(self, nodes: np.ndarray) -> pd.api.extensions.ExtensionArray:
        """What tables call these nodes: nullable integers or text, and missing for -1."""
        ids = pd.array((self.labels if self.names is None else self.names)[nodes])
        ids[nodes < 0] = None
        return ids

    def nodes(self, labels: ArrayLike, level: ArrayLike = -1) -> np.ndarray:
        """The nodes that a table calls `labels`. With several masks, `level` says which one is meant."""
        labels = np.asarray(labels, np.int64) if self.names is None else self._rows_named(labels)
        levels = np.broadcast_to(np.asarray(level) % self.n_masks if self.n_masks else -1, labels.shape)
        found = np.full(labels.shape, -1, np.int64)
        for k in np.unique(levels):
            named = np.flatnonzero(self.mask_index == k)
            named = named[np.argsort(self.labels[named])]
            slots = np.searchsorted(self.labels[named], labels[levels == k])
            found[levels == k] = np.r_[named, -1][slots]
        unknown = (found < 0) | (self.labels[found] != labels)
        if unknown.any():
            raise ValueError(f"There is no region with the label {labels[unknown].flat[0]}.")
        return found

    def _rows_named(self, names: ArrayLike) -> np.ndarray:
        assert self.names is not None
        given, objects = np.asarray(names).astype(self.names.dtype.type), self.mask_index >= 0
        slots = pd.Index(self.names[objects]).get_indexer(given.ravel())
        if (slots < 0).any():
            raise ValueError(f"There is no region with the label {given.flat[slots.argmin()]}.")
        return self.labels[objects][slots].reshape(given.shape)


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`arange(start, start + count)` for each row, end to end."""
    return np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)


@kernel
def accumulated(parents: np.ndarray, of_leaves: np.ndarray) -> np.ndarray:
    """Each node's sum of the rows of its leaves."""
    sums = np.zeros((len(parents), of_leaves.shape[1]))
    for node in range(len(parents)):
        for column in range(sums.shape[1]):
            if node < len(of_leaves):
                sums[node, column] = of_leaves[node, column]
            if parents[node] != node:
                sums[parents[node], column] += sums[node, column]
    return sums


@kernel
def _depth_first_spans(parents: np.ndarray) -> np.ndarray:
    root = len(parents) - 1
    sizes = np.ones(root + 1, np.int64)
    for node in range(root):
        sizes[parents[node]] += sizes[node]
    spans = np.zeros((root + 1, 2), np.int64)
    spans[root, 1] = sizes[root]
    taken = np.ones(root + 1, np.int64)
    for node in range(root - 1, -1, -1):
        parent = parents[node]
        spans[node, 0] = spans[parent, 0] + taken[parent]
        spans[node, 1] = spans[node, 0] + sizes[node]
        taken[parent] += sizes[node]
    return spans

"""A tree with mergers of adjacent siblings, and its transitive closure (the paper's sections II and III)."""

import heapq
import logging
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._kernels import kernel
from ..progress import report
from ..tree.moments import as_volume
from ..tree.regions import Regions
from ..tree.tree import Tree
from .thumbnail import Thumbnail

MAX_NODES = 1000
MAX_OBJECTS = 2000
ADJACENT = 0.05  # siblings are adjacent within this share of the side of a square as large as their parent
_SAMPLES_PER_NODE = 150  # of the thumbnail, so that small nodes keep a shape
_ALL_MERGERS_OF_FOUR = 10
_MERGER_NODES = 500  # past this many nodes, the mergers stop growing in number

Edges = dict[int, dict[int, float]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class PrunedTree:
    """The nodes of a tree that take part, renumbered from 0 with the root last.

    Attributes
    ----------
    nodes : (n,) int array
        Their numbers in the tree.
    parents : (n,) int array
    owners : (leaves,) int array
        The finest of them that holds each leaf of the tree. The pixels that a node owns are its *superpixel*.
    """

    thumbnail: Thumbnail
    nodes: np.ndarray
    parents: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, tree: Tree, allowed: np.ndarray | None = None) -> "PrunedTree":
        """Keep the user's objects, or else the `MAX_NODES` largest nodes, of those `allowed`."""
        kept = np.ones(len(tree), bool) if allowed is None else allowed.copy()
        if tree.n_masks:
            kept &= tree.mask_index >= 0
            if kept.sum() > MAX_OBJECTS:
                raise ValueError(
                    f"Matching by appearance compares every two objects and takes up to {MAX_OBJECTS:,} a "
                    f"side, not {kept.sum():,}. Give a region of interest, or use the layout method."
                )
        else:
            kept[np.argsort(-tree.moments.pixels * kept, kind="stable")[MAX_NODES:]] = False
        kept[-1] = True
        nearest = np.where(kept, np.arange(len(tree)), tree.parents)
        while not kept[nearest].all():
            nearest = nearest[nearest]
        number = (np.cumsum(kept) - 1)[nearest]
        thumbnail = Thumbnail(tree, max(Thumbnail.samples, _SAMPLES_PER_NODE * kept.sum()))
        return cls(thumbnail, np.flatnonzero(kept), number[tree.parents[kept]], number[: tree.n_leaves])

    def __len__(self) -> int:
        return len(self.nodes)

    @property
    def tree(self) -> Tree:
        """The whole tree."""
        return self.thumbnail.tree

    @cached_property
    def holds(self) -> np.ndarray:
        """(n, n) whether the row's node is the column's or one of its ancestors."""
        start, stop = self.tree.spans[self.nodes].T
        return (start[:, None] <= start) & (start < stop[:, None])

    @cached_property
    def superpixels(self) -> np.ndarray:
        """The owner of each sample of the thumbnail."""
        return self.owners[self.thumbnail.leaves]


@dataclass(frozen=True, eq=False)
class Dag:
    """A pruned tree's nodes and mergers, each after all of its descendants; the root is last.

    Attributes
    ----------
    sources : list of tuples
        Each region's nodes of the pruned tree.
    """

    pruned: PrunedTree
    sources: list[tuple[int, ...]]

    @classmethod
    def of(cls, pruned: PrunedTree, mergers: bool = True) -> "Dag":
        """With the `bounded_mergers`, or with none."""
        return cls.with_mergers(pruned, bounded_mergers(pruned) if mergers else [])

    @classmethod
    def with_mergers(cls, pruned: PrunedTree, mergers: list[tuple[int, ...]]) -> "Dag":
        """With these mergers, as tuples of siblings."""
        parents = pruned.parents.tolist()
        sources = [*((node,) for node in range(len(parents))), *mergers]
        return cls(pruned, sorted(sources, key=lambda s: parents[s[0]] - 0.5 if s[1:] else s[0]))

    def __len__(self) -> int:
        return len(self.sources)

    def nodes(self, region: int) -> np.ndarray:
        """One region's sources, by their numbers in the tree."""
        return self.pruned.nodes[list(self.sources[region])]

    @cached_property
    def _local(self) -> Regions:
        return Regions.from_lists(self.pruned.tree, self.sources)

    @cached_property
    def regions(self) -> Regions:
        """The same as sets of the whole tree's nodes."""
        return Regions(self.pruned.tree, self._local.starts, self.pruned.nodes[self._local.nodes])

    @cached_property
    def made_of(self) -> sparse.csr_array:
        """(regions, n) ones at each region's sources."""
        ones = np.ones(len(self._local.nodes), np.float32)
        return sparse.csr_array((ones, self._local.nodes, self._local.starts), (len(self), len(self.pruned)))

    @cached_property
    def parents(self) -> np.ndarray:
        """(regions,) each region's parent in the pruned tree. A merger has that of its sources."""
        return self.pruned.parents[self._local.nodes[self._local.starts[:-1]]]

    @cached_property
    def covers(self) -> np.ndarray:
        """(regions, n) whether a region holds a node of the pruned tree."""
        return self.made_of @ self.pruned.holds > 0

    @cached_property
    def closure(self) -> np.ndarray:
        """(regions, regions) whether the column descends from the row: the transitive closure's edges."""
        closure = self.covers[:, self.parents]
        closure[-1, -1] = False
        return closure

    @cached_property
    def overlaps(self) -> np.ndarray:
        """(regions, regions) whether two regions share a pixel, and so cannot be matched side by side."""
        related = self.made_of @ (self.pruned.holds | self.pruned.holds.T)
        return np.ascontiguousarray(self.made_of @ related.T > 0)


def bounded_mergers(pruned: PrunedTree) -> list[tuple[int, ...]]:
    """Connected sets of siblings, short of all of a node's children.

    There are exponentially many, so a node with k children gets at most max(k, 10): all of them up to
    four children, and beyond that those with the faintest inner borders.
    """
    children = np.bincount(pruned.parents[:-1], minlength=len(pruned))
    share = min(1, _MERGER_NODES / len(pruned))
    mergers, bounded = [], 0
    for parent, edges in adjacent_siblings(pruned).items():
        quota = int(share * max(children[parent], _ALL_MERGERS_OF_FOUR))
        # A root around masks is more than its children: it holds the background too.
        largest = children[parent] - (parent < len(pruned) - 1 or not pruned.tree.n_masks)
        found = connected_sets(edges, largest, quota + 1)
        mergers += found[:quota]
        bounded += len(found) > quota
    if bounded:
        logger.info("Under %d nodes, only the likeliest mergers are tried.", bounded)
    return mergers


def connected_sets(edges: Edges, largest: int, count: int) -> list[tuple[int, ...]]:
    """The `count` connected sets of 2 to `largest` vertices with the lightest spanning trees."""
    queue: list[tuple[float, tuple[int, ...]]] = [(0.0, (vertex,)) for vertex in sorted(edges)]
    found: dict[tuple[int, ...], None] = {}
    while queue and len(found) < count + len(edges):
        cost, members = heapq.heappop(queue)
        if members in found:
            continue
        found[members] = None
        for member in members if len(members) < largest else ():
            for other, weight in edges[member].items():
                if other not in members:
                    heapq.heappush(queue, (cost + weight, tuple(sorted((*members, other)))))
    return [members for members in found if len(members) > 1]


def adjacent_siblings(pruned: PrunedTree) -> dict[int, Edges]:
    """For each parent, the graph of its adjacent children. Edges weigh more across a higher contrast."""
    report("Finding mergers")
    tree, count = pruned.tree, len(pruned)
    moments = tree.moments[pruned.nodes]
    within = ADJACENT * moments.area ** (1 / tree.ndim)
    step = np.r_[np.full(3 - tree.ndim, np.inf), pruned.thumbnail.step]
    gaps = _gaps(as_volume(pruned.superpixels), count, step, within[-1])
    for _ in range(2):
        for node, parent in enumerate(pruned.parents[:-1].tolist()):
            np.minimum(gaps[parent], gaps[node], out=gaps[parent])
        gaps = gaps.T.copy()
    parents = pruned.parents[:-1]
    first, second = np.nonzero((parents[:, None] == parents) & (gaps[:-1, :-1] < within[parents]))
    first, second = first[first != second], second[first != second]
    contrast = np.linalg.norm(moments.mean[first] - moments.mean[second], axis=1)
    weights = 1 + contrast / (contrast.mean() if contrast.any() else 1)
    graphs: dict[int, Edges] = defaultdict(lambda: defaultdict(dict))
    for parent, one, other, weight in zip(*(x.tolist() for x in (parents[first], first, second, weights))):
        graphs[parent][one][other] = weight
    return graphs


@kernel
def _gaps(superpixels: np.ndarray, count: int, step: np.ndarray, limit: float) -> np.ndarray:
    """The distance between the borders of every two superpixels, where it is under `limit`; else infinity."""
    gaps = np.full((count, count), np.inf, np.float32)
    depth, height, width = superpixels.shape
    reach_z, reach_y, reach_x = int(limit / step[0]) + 1, int(limit / step[1]) + 1, int(limit / step[2]) + 1
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                superpixel = superpixels[z, y, x]
                # A shortest gap starts on a border, and runs towards higher z, y or x from one of its ends.
                if (
                    superpixels[min(z + 1, depth - 1), y, x] == superpixel
                    and superpixels[z, min(y + 1, height - 1), x] == superpixel
                    and superpixels[z, y, min(x + 1, width - 1)] == superpixel
                ):
                    continue
                for k in range(z, min(z + reach_z + 1, depth)):
                    dz = (k - z - 1) * step[0] if k - z > 1 else 0.0
                    for j in range(y if k == z else max(y - reach_y, 0), min(y + reach_y + 1, height)):
                        dy = max(abs(j - y) - 1, 0) * step[1]
                        for i in range(max(x - reach_x, 0), min(x + reach_x + 1, width)):
                            other = superpixels[k, j, i]
                            if other != superpixel and gaps[superpixel, other] > 0:
                                dx = max(abs(i - x) - 1, 0) * step[2]
                                gap = min(gaps[superpixel, other], np.sqrt(dz * dz + dy * dy + dx * dx))
                                gaps[superpixel, other] = gaps[other, superpixel] = gap
    return gaps

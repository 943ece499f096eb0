"""Some of a tree's nodes as a nested list, for browsing."""

from collections.abc import Sequence

import numpy as np

from ..tree.pruning import nearest_kept
from ..tree.tree import Tree

_PAGE = 500  # rows that Qt lays out without a wait


class Hierarchy:
    """Each listed node under the nearest listed one around it. Many siblings are gathered in pages.

    Items are numbered: the tree's nodes first, and then the pages. The last item, `top`, holds all others.

    Attributes
    ----------
    parents, rows : (items,) int arrays
        The item that each lies under, or -1 if it is not listed, and its place among its siblings.
    counts : (items,) int array
        How many regions lie directly under each.

    Examples
    --------
    >>> from napari_regionmatch import build_tree
    >>> tree = build_tree(labels=[np.array([[5, 5, 5, 5, 0]]), np.array([[1, 0, 2, 2, 0]])])
    >>> hierarchy = Hierarchy(tree, np.flatnonzero(tree.mask_index >= 0))
    >>> [cell] = hierarchy.children(hierarchy.top)
    >>> tree.labels[[cell, *hierarchy.children(cell)]].tolist()
    [5, 2, 1]
    """

    def __init__(self, tree: Tree, nodes: np.ndarray, ranks: np.ndarray | None = None) -> None:
        """Siblings go by `ranks`, which has a number for each of the tree's nodes, and then by size."""
        self.tree, nodes = tree, np.unique(nodes)
        kept = np.zeros(len(tree), bool)
        kept[nodes] = kept[-1] = True
        nearest = np.flatnonzero(kept)[nearest_kept(tree.parents, kept)]
        self._nearest = np.where(np.isin(nearest, nodes), nearest, -1)
        above = np.r_[self._nearest[tree.parents[:-1]], -1][nodes]
        keys = (-tree.moments.pixels[nodes], *([] if ranks is None else [ranks[nodes]]), above)
        nodes, above = nodes[order := np.lexsort(keys)], above[order]
        _, first, family, sizes = np.unique(above, return_index=True, return_inverse=True, return_counts=True)
        places, paged = np.arange(len(nodes)) - first[family], sizes[family] > _PAGE
        opens_page = paged & (places % _PAGE == 0)
        pages = len(tree) + np.arange(opens_page.sum())
        self.top = len(tree) + len(pages)
        above[above < 0] = self.top

        self.parents, self.rows = np.full((2, self.top + 1), -1)
        self.parents[nodes] = np.where(paged, len(tree) + np.cumsum(opens_page) - 1, above)
        self.rows[nodes] = np.where(paged, places % _PAGE, places)
        self.parents[pages], self.rows[pages] = above[opens_page], places[opens_page] // _PAGE
        self.counts = np.bincount(np.r_[above, self.parents[nodes[paged]]], minlength=self.top + 1)
        self._sorted = np.lexsort((self.rows, self.parents))
        self._starts = np.searchsorted(self.parents[self._sorted], np.arange(self.top + 2))

    def children(self, item: int) -> np.ndarray:
        """The items directly under one, in their order."""
        return self._sorted[self._starts[item] : self._starts[item + 1]]

    def listed(self, nodes: Sequence[int] | np.ndarray) -> np.ndarray:
        """The nodes or, for one that is not listed, the nearest around it that is."""
        nearest = self._nearest[np.asarray(nodes, np.intp)]
        return nearest[nearest >= 0]

    def ancestors(self, item: int) -> list[int]:
        """The items around one, the nearest first, without `top`."""
        parent = int(self.parents[item])
        return [] if parent in (-1, self.top) else [parent, *self.ancestors(parent)]

    def places(self, items: np.ndarray) -> np.ndarray:
        """Numbers that rise down the list, were all of it unfolded."""
        places, items = np.zeros(len(items)), items.copy()
        while (below := items != self.top).any():  # each ancestor puts one more digit in front
            places[below] = (places[below] + self.rows[items[below]] + 1) / (self.rows.max() + 2)
            items[below] = self.parents[items[below]]
        return places

    def is_page(self, item: int) -> bool:
        return item >= len(self.tree)

    def page_name(self, page: int) -> str:
        """Where among their siblings the regions of a page begin."""
        return f"Row {self.rows[page] * _PAGE + 1:,}…"

"""The trees of A and B side by side, with a line for each link."""

from functools import partial

import numpy as np
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QPainterPath, QPaintEvent, QPen, QShowEvent
from qtpy.QtWidgets import QApplication, QHBoxLayout, QWidget

from ...layers.colours import PALETTE
from ...layers.hierarchy import Hierarchy
from ...layers.listing import SIDES, Listing
from ...tree.levels import levels
from ...tree.tree import Tree
from ..common.tree_browser import TreeBrowser
from ..view.picking import linking_by_keys
from ..view.result_view import ResultView

_GAP = 26  # pixels between the trees


class PairedTrees(QWidget):
    """Follows the session's selection while it is in view. The lines of a split or a merge fork."""

    def __init__(self, view: ResultView) -> None:
        super().__init__()
        self._view, self._session = view, view.session
        self.browsers = [TreeBrowser(partial(self._colour, side)) for side in range(2)]
        self._built_for: object = None
        self._scrolling = False
        self.setToolTip(
            "Each region under the one around it. Lines join partners, and fork at a split or a merge.\n"
            "Click to light one up, double-click to zoom in, Shift-click to relink, Ctrl-click to join."
        )
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(_GAP)
        for side, browser in enumerate(self.browsers):
            layout.addWidget(browser)
            browser.chosen.connect(partial(self._on_chosen, side))
            browser.opened.connect(self._zoom_in)
            browser.verticalScrollBar().valueChanged.connect(partial(self._on_scroll, side))
            for signal in (browser.expanded, browser.collapsed):
                signal.connect(self._redraw)

    def follow(self) -> None:
        """Show the session's trees and selection."""
        session = self._session
        if session.context is None or (not self.isVisible() and self._built_for is not session.order):
            self._built_for = None
            for browser in self.browsers:
                browser.browse(None)
        if session.context is None or not self.isVisible():
            return
        if self._built_for is not session.order or not self._lists_all_links():
            self._build()
        self._scrolling = True
        for browser, nodes in zip(self.browsers, session.lit):
            browser.reveal(nodes)
            browser.viewport().update()
        self._scrolling = False
        self._face(session.side, [session.picked[session.side]])
        self.update()

    def lines(self) -> list[tuple[int, int, int]]:
        """For each link with both ends in view: its row of the listing, and the heights of its two ends."""
        if self._built_for is None:
            return []
        nodes, (a, b) = self._session.listing.nodes, (browser.rows_in_view() for browser in self.browsers)
        top = self.browsers[0].viewport().mapTo(self, QPoint()).y()
        rows = np.flatnonzero(np.isin(nodes[:, 0], list(a)) & np.isin(nodes[:, 1], list(b))).tolist()
        return [(row, top + a[nodes[row, 0]], top + b[nodes[row, 1]]) for row in rows]

    def showEvent(self, event: QShowEvent) -> None:
        self.follow()

    def paintEvent(self, event: QPaintEvent) -> None:
        left, right = self.browsers[0].geometry().right(), self.browsers[1].geometry().left()
        painter, middle = QPainter(self), (left + right) / 2
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for row, y_a, y_b in self.lines():
            colour = QColor.fromRgbF(*PALETTE[self._session.listing.colours[row]])
            painter.setPen(QPen(colour, 4 if row in self._session.match_rows else 1.5))
            path = QPainterPath(QPointF(left, y_a))
            path.cubicTo(QPointF(middle, y_a), QPointF(middle, y_b), QPointF(right, y_b))
            painter.drawPath(path)
        painter.end()

    def _build(self) -> None:
        """B follows the order of its partners in A, so that few lines cross."""
        listing, context = self._session.listing, self._session.context
        assert context is not None
        a = Hierarchy(listing.trees[0], _worth_listing(listing, 0))
        links = listing.nodes[(listing.nodes >= 0).all(1)]
        ranks = np.full(len(listing.trees[1]), np.inf)
        np.minimum.at(ranks, links[:, 1], a.places(links[:, 0]))
        b = Hierarchy(listing.trees[1], _worth_listing(listing, 1), ranks)
        for browser, hierarchy, side, measures in zip(self.browsers, (a, b), SIDES, context.measures):
            browser.browse(hierarchy, _names(hierarchy.tree), side, measures.unit)
        self._built_for = self._session.order

    def _lists_all_links(self) -> bool:
        sides = zip(self.browsers, self._session.listing.nodes.T)
        return all(x.hierarchy and (x.hierarchy.parents[n[n >= 0]] >= 0).all() for x, n in sides)

    def _colour(self, side: int, node: int) -> np.ndarray | None:
        session = self._session
        if session.context is None or self._built_for is not session.order:
            return None
        row = session.listing.rows_of[side][node]
        return PALETTE[session.listing.colours[row]] if row >= 0 and session.passes[row] else None

    def _on_chosen(self, side: int, node: int) -> None:
        held, keys = QApplication.keyboardModifiers(), Qt.KeyboardModifier
        names = {"Shift": keys.ShiftModifier, "Control": keys.ControlModifier}
        self._session.click(side, node, linking_by_keys({x for x, key in names.items() if held & key}))
        self._session.reveal()
        self._view.focus(only_if_hidden=True)
        self._view.take_keys()

    def _on_scroll(self, side: int, _: int) -> None:
        """B scrolls along with A, but not A with B, so that any two regions can be brought into view."""
        if side == 0 and self._built_for is not None and not self._scrolling:
            self._face(side, list(self.browsers[side].rows_in_view()))
        self.update()

    def _face(self, side: int, nodes: list[int]) -> None:
        """Scroll the other tree so that the first of these nodes that can has its partner opposite."""
        listing, heights = self._session.listing, self.browsers[side].rows_in_view()
        self._scrolling = True
        for node in nodes:
            row = listing.rows_of[side][node] if node in heights else -1
            partner = listing.nodes[row, 1 - side] if row >= 0 else -1
            if partner >= 0 and self.browsers[1 - side].scroll_to_height(partner, heights[node]):
                break
        self._scrolling = False

    def _zoom_in(self) -> None:
        self._view.focus()

    def _redraw(self, _: object = None) -> None:
        self.update()


def _worth_listing(listing: Listing, side: int) -> np.ndarray:
    """The user's objects or, for an image alone, the regions of its levels and all that are linked."""
    tree, nodes = listing.trees[side], listing.nodes[:, side]
    if not tree.n_masks:
        nodes = np.r_[nodes, levels(tree).ravel()]
    return nodes[nodes >= 0]


def _names(tree: Tree) -> np.ndarray:
    return tree.labels if tree.names is None else tree.names

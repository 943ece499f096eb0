"""The selected pair among its ancestors and children in the two trees."""

from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QSizePolicy, QWidget

from ...layers.colours import PALETTE
from ...layers.listing import SIDES
from ...tree.tree import Tree
from .session import Session

_ANCESTORS, _PER_ROW, _RADIUS = 2, 7, 5.5
_CLICK_REACH = 2.5 * _RADIUS  # dots are small targets


class Dot(NamedTuple):
    """A node at `x` (0 to 1 across its side) in a row, under the node `above`."""

    x: float
    row: int
    above: int


def family(tree: Tree, nodes: np.ndarray) -> dict[int, Dot]:
    """Lay out a few ancestors of `nodes`, the nodes, and their largest children."""
    rows = [nodes[:_PER_ROW]]
    for _ in range(_ANCESTORS):
        rows.insert(0, np.setdiff1d(tree.parents[rows[0]], np.concatenate(rows)))
    children = np.flatnonzero(np.isin(tree.parents[:-1], rows[-1]))
    children = children[tree.mask_index[children] >= 0] if tree.n_masks else children
    children = children[np.argsort(-tree.moments.pixels[children], kind="stable")[:_PER_ROW]]
    rows.append(children[np.argsort(tree.parents[children], kind="stable")])
    return {
        node: Dot((k + 1) / (len(members) + 1), row, int(tree.parents[node]))
        for row, members in enumerate(rows)
        for k, node in enumerate(members.tolist())
    }


class HierarchyView(QWidget):
    """Two small trees. Partners share a colour, and a click on a node selects it."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.dots: list[dict[int, Dot]] = []
        self.setFixedHeight(96)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setToolTip(
            "The selection in the trees of A and B, below its ancestors and above its largest children.\n"
            "Partners share a colour; hollow nodes are not in the table. Click a node to select it."
        )

    def refill(self) -> None:
        """Follow the session's selection."""
        session = self._session
        self.dots = list(map(family, session.listing.trees, session.lit)) if session.context else []
        self.update()

    def position(self, side: int, node: int) -> QPointF:
        """Where a node is drawn."""
        dot = self.dots[side][node]
        return QPointF((side + dot.x) * self.width() / 2, (dot.row + 0.5) * self.height() / (_ANCESTORS + 2))

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.dots or self._session.context is None:
            return
        listing, ink = self._session.listing, self.palette().color(self.foregroundRole())
        faint = QColor(ink.red(), ink.green(), ink.blue(), 110)
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(faint, 1, Qt.PenStyle.DashLine))
        for a, b in listing.nodes[self._session.match_rows].tolist():
            if a in self.dots[0] and b in self.dots[1]:
                painter.drawLine(self.position(0, a), self.position(1, b))
        if not any(self.dots):
            painter.drawText(
                self.rect(), Qt.AlignmentFlag.AlignCenter, "The selection's place in the two trees"
            )
        for side, (dots, lit) in enumerate(zip(self.dots, self._session.lit)):
            painter.setPen(faint)
            painter.drawText(QPointF(side * (self.width() - 20) + 4, 16), SIDES[side])
            for node, dot in dots.items():
                if dot.above in dots:
                    painter.drawLine(self.position(side, node), self.position(side, dot.above))
            for node in dots:
                row = listing.rows_of[side][node]
                hollow = self.palette().color(self.backgroundRole())
                painter.setBrush(QColor.fromRgbF(*PALETTE[listing.colours[row]]) if row >= 0 else hollow)
                painter.setPen(QPen(ink, 2) if node in lit else QPen(faint, 1))
                radius = _RADIUS + 2 * (node in lit)
                painter.drawEllipse(self.position(side, node), radius, radius)
        painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for side, dots in enumerate(self.dots):
            for node in dots:
                if (self.position(side, node) - event.position()).manhattanLength() < _CLICK_REACH:
                    self._session.click(side, node)
                    self._session.reveal()
                    return

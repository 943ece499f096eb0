"""A tree of regions to browse, with their names, sizes and counts."""

from collections.abc import Callable
from typing import Any

import numpy as np
from psygnal import Signal
from qtpy.QtCore import QAbstractItemModel, QItemSelection, QItemSelectionModel, QModelIndex, QSize, Qt
from qtpy.QtGui import QColor, QKeyEvent
from qtpy.QtWidgets import QHeaderView, QSizePolicy, QTreeView

from ...layers.hierarchy import Hierarchy
from ...layers.wording import counted, figure, size_unit

_NAME, _SIZE, _COUNT = range(3)
_ROLE = Qt.ItemDataRole
_NO_INDEX = QModelIndex()
_DIM = QColor(128, 128, 128)


class TreeBrowser(QTreeView):
    """`chosen` tells of the user's own choice of a node, and `opened` of a double click on one."""

    chosen = Signal(int)
    opened = Signal(int)

    def __init__(self, colour_of: Callable[[int], np.ndarray | None]) -> None:
        """`colour_of` gives a node's RGBA on the canvas, or None to grey out its row."""
        super().__init__()
        self.items = _Model(colour_of)
        self._following = False
        self._unfolded: list[int] = []
        self.setModel(self.items)
        self.setUniformRowHeights(True)
        self.setVerticalScrollMode(QTreeView.ScrollMode.ScrollPerItem)
        self.setIndentation(11)
        self.setIconSize(QSize(9, 9))
        self.setExpandsOnDoubleClick(False)
        self.setMinimumHeight(110)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.setStyleSheet("QHeaderView::section { padding: 2px 0 } QTreeView::item { padding: 1px 0 }")
        self.header().setStretchLastSection(False)
        self.header().setDefaultAlignment(Qt.AlignmentFlag.AlignCenter)
        self.header().setMinimumSectionSize(16)
        self.header().setSectionResizeMode(_NAME, QHeaderView.ResizeMode.Stretch)
        self.selectionModel().currentChanged.connect(self._on_current)
        self.pressed.connect(self._on_press)
        self.doubleClicked.connect(self._on_double_click)

    @property
    def hierarchy(self) -> Hierarchy | None:
        return self.items.hierarchy

    def browse(self, hierarchy: Hierarchy | None, names: Any = None, title: str = "", unit: str = "") -> None:
        """Show another hierarchy, or none. `names` has one for each node, and `unit` is that of lengths."""
        self.items.beginResetModel()
        self.items.hierarchy, self.items.names, self._unfolded = hierarchy, names, []
        self.items.title, self.items.unit = title, size_unit(hierarchy.tree, unit) if hierarchy else ""
        self.items.endResetModel()
        if hierarchy is not None:
            regions = np.flatnonzero(hierarchy.parents[: len(hierarchy.tree)] >= 0)
            largest, most = (
                x[regions].max(initial=0) for x in (hierarchy.tree.moments.area, hierarchy.counts)
            )
            for column, text in ((_SIZE, max(figure(largest), "0.00", key=len)), (_COUNT, f"{most:,}")):
                texts = text, self.items.headerData(column, Qt.Orientation.Horizontal)
                self.setColumnWidth(column, max(map(self.fontMetrics().horizontalAdvance, texts)) + 8)
            self.setColumnHidden(_COUNT, not most)
            if len(first := hierarchy.children(hierarchy.top)[:1]) and hierarchy.is_page(first[0]):
                self._unfolded = first.tolist()
                self.expand(self.items.index_of(first[0]))
            self.setRootIsDecorated(bool(most or hierarchy.top > len(hierarchy.tree)))

    def reveal(self, nodes: np.ndarray) -> None:
        """Select some nodes and scroll to them. What was unfolded for the last ones is folded again."""
        if (hierarchy := self.hierarchy) is None:
            return
        items = hierarchy.listed(nodes).tolist()
        around = {above for item in items for above in hierarchy.ancestors(item)}
        around = around if items else set(self._unfolded)
        self._following = True
        for item in set(self._unfolded) - around - set(items):
            self.collapse(self.items.index_of(item))
        closed = [item for item in around if not self.isExpanded(self.items.index_of(item))]
        self._unfolded = closed + [item for item in self._unfolded if item in around or item in items]
        for item in closed:
            self.expand(self.items.index_of(item))
        selection, flags = QItemSelection(), QItemSelectionModel.SelectionFlag
        indexes = list(map(self.items.index_of, items))
        for index in indexes:
            selection.select(index, index)
        if self.currentIndex().siblingAtColumn(_NAME) not in indexes:
            self.selectionModel().setCurrentIndex(next(iter(indexes), _NO_INDEX), flags.NoUpdate)
        self.selectionModel().select(selection, flags.ClearAndSelect | flags.Rows)
        for index in indexes:
            if not self.viewport().rect().contains(self.visualRect(index).center()):
                self.scrollTo(index, QTreeView.ScrollHint.PositionAtCenter)
        self._following = False

    def scroll_to_height(self, node: int, height: int) -> bool:
        """Bring a node's row near to a height in the viewport. False if it is folded away."""
        box, bar = self.visualRect(self.items.index_of(node)), self.verticalScrollBar()
        if box.isValid():
            bar.setValue(bar.value() + round((box.center().y() - height) / box.height()))
        return box.isValid()

    def rows_in_view(self) -> dict[int, int]:
        """For each node in view, the middle of its row, in the viewport's pixels."""
        rows, index = {}, self.indexAt(self.viewport().rect().topLeft())
        while index.isValid() and (box := self.visualRect(index)).top() < self.viewport().height():
            rows[_item(index)] = box.center().y()
            index = self.indexBelow(index)
        return {item: y for item, y in rows.items() if not self.items.is_page(item)}

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Leave letters to napari, so that its keys and the review's work while this has the focus."""
        if event.text() and event.key() != Qt.Key.Key_Tab:
            event.ignore()
        else:
            super().keyPressEvent(event)

    def focusInEvent(self, event: Any) -> None:
        """Qt would make the first row current, which is not the user's choice."""
        self._following = True
        super().focusInEvent(event)
        self._following = False

    def mousePressEvent(self, event: Any) -> None:
        """A click is one choice, whether or not it changes the current row."""
        self._following = True
        super().mousePressEvent(event)
        self._following = False

    def _on_current(self, index: QModelIndex) -> None:
        if not self._following:
            self._on_press(index)

    def _on_press(self, index: QModelIndex) -> None:
        if index.isValid() and not self.items.is_page(_item(index)):
            self._unfolded = []  # folding would move the row from under the pointer
            self.chosen.emit(_item(index))

    def _on_double_click(self, index: QModelIndex) -> None:
        self.expand(index.siblingAtColumn(_NAME))
        if not self.items.is_page(_item(index)):
            self.opened.emit(_item(index))


class _Model(QAbstractItemModel):
    def __init__(self, colour_of: Callable[[int], np.ndarray | None]) -> None:
        super().__init__()
        self.hierarchy: Any = None
        self.names: Any = None
        self.title = self.unit = ""
        self._colour_of = colour_of

    def is_page(self, item: int) -> bool:
        return self.hierarchy.is_page(item)

    def index_of(self, item: int) -> QModelIndex:
        return self.createIndex(int(self.hierarchy.rows[item]), _NAME, int(item))

    def index(self, row: int, column: int, parent: QModelIndex = _NO_INDEX) -> QModelIndex:
        children = self._children(parent)
        return (
            self.createIndex(row, column, int(children[row])) if 0 <= row < len(children) else QModelIndex()
        )

    def parent(self, index: QModelIndex) -> QModelIndex:
        above = self.hierarchy.parents[_item(index)] if index.isValid() else None
        return QModelIndex() if above is None or above == self.hierarchy.top else self.index_of(above)

    def rowCount(self, parent: QModelIndex = _NO_INDEX) -> int:
        return len(self._children(parent))

    def columnCount(self, parent: QModelIndex = _NO_INDEX) -> int:
        return 3

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        if role == _ROLE.ToolTipRole:
            return ("The region's id.", "Its area, or volume.", "How many regions lie directly inside it.")[
                section
            ]
        return (self.title, self.unit or "Size", "In")[section] if role == _ROLE.DisplayRole else None

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        item, column = _item(index), index.column()
        if self.is_page(item):
            return self.hierarchy.page_name(item) if (role, column) == (_ROLE.DisplayRole, _NAME) else None
        if role in (_ROLE.DisplayRole, _ROLE.ToolTipRole):
            size, count = figure(self.hierarchy.tree.moments.area[item]), int(self.hierarchy.counts[item])
            if role == _ROLE.DisplayRole:
                return (str(self.names[item]), size, f"{count:,}" if count else "")[column]
            return (
                f"{self.title} {self.names[item]}: {size} {self.unit}, with {counted(count, 'region')} inside"
            )
        if role == _ROLE.TextAlignmentRole and column != _NAME:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        if role == _ROLE.ForegroundRole:
            return _DIM if self._colour_of(item) is None else None
        if role == _ROLE.DecorationRole and column == _NAME:
            colour = self._colour_of(item)
            return QColor.fromRgbF(*map(float, np.zeros(4) if colour is None else colour))
        return None

    def _children(self, parent: QModelIndex) -> Any:
        if self.hierarchy is None or parent.column() > _NAME:
            return ()
        return self.hierarchy.children(_item(parent) if parent.isValid() else self.hierarchy.top)


def _item(index: QModelIndex) -> int:
    return index.internalId()

"""The two views of a clustering: its distance matrix, and each cluster's thumbnails."""

import html

import numpy as np
from napari.utils.colormaps import ensure_colormap
from qtpy.QtCore import QRectF, QSize, Qt, Signal
from qtpy.QtGui import QIcon, QImage, QMouseEvent, QPainter, QPaintEvent, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QSizePolicy, QWidget

from ...collection.clustering import Clustering

_ICON = 52
_CONTRAST = 0.01, 0.99  # quantiles, so that one duplicate or one outlier does not flatten the colours


class MatrixView(QWidget):
    """Distances in cluster order: bright is alike. `pointed` gives the two images under the mouse."""

    pointed = Signal(int, int)
    opened = Signal(int, int)

    def __init__(self) -> None:
        super().__init__()
        self.setToolTip(
            "Distances between images, cluster by cluster. Bright is alike. Double-click to open a pair."
        )
        self.setMouseTracking(True)
        self.setMinimumHeight(170)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self._picture, self._order, self._sizes = QPixmap(), np.zeros(1, int), np.zeros(0, int)

    def show_clustering(self, clustering: Clustering) -> None:
        """Show this result in place of the last."""
        self._order, self._sizes = clustering.order, np.bincount(clustering.labels)[1:]
        distances = clustering.distances[np.ix_(self._order, self._order)]
        low, high = np.quantile(distances[np.triu_indices(len(distances), 1)], _CONTRAST)
        colours = (255 * ensure_colormap("viridis").map(np.linspace(1, 0, 256))[:, :3]).astype(np.uint8)
        self._picture = _pixmap(
            colours[(255 * (distances - low) / (high - low or 1)).clip(0, 255).astype(int)]
        )
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        square, painter = self._square(), QPainter(self)
        painter.drawPixmap(square.toRect(), self._picture)
        painter.setPen(Qt.GlobalColor.white)
        sides = self._sizes * square.width() / len(self._order)
        for start, side in zip(np.cumsum(sides) - sides, sides):
            painter.drawRect(QRectF(square.left() + start, square.top() + start, side, side))
        painter.end()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.pointed.emit(*self._images_at(event))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.opened.emit(*self._images_at(event))

    def _square(self) -> QRectF:
        side = min(self.width(), self.height()) - 1
        return QRectF((self.width() - side) // 2, 0, side, side)

    def _images_at(self, event: QMouseEvent) -> list[int]:
        square, count = self._square(), len(self._order)
        place = np.array([event.pos().y() - square.top(), event.pos().x() - square.left()]) / square.width()
        return self._order[(place * count).astype(int).clip(0, count - 1)].tolist()


class ThumbnailView(QListWidget):
    """A heading for each cluster, and then its images. `opened` gives the one that is double-clicked."""

    opened = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.setToolTip("Each cluster's images, the most typical first. Double-click to open one.")
        self.setFlow(QListWidget.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setIconSize(QSize(_ICON, _ICON))
        self.setMinimumHeight(170)
        self.itemDoubleClicked.connect(lambda item: self.opened.emit(item.data(Qt.ItemDataRole.UserRole)))

    def show_clustering(self, clustering: Clustering) -> None:
        """Show this result in place of the last."""
        self.clear()
        for label in range(1, clustering.count + 1):
            members = clustering.order[clustering.labels[clustering.order] == label].tolist()
            heading = QListWidgetItem(
                f"Cluster {label}: {len(members)} image{'s' * (len(members) > 1)}", self
            )
            heading.setFlags(Qt.ItemFlag.ItemIsEnabled)
            heading.setData(Qt.ItemDataRole.UserRole, members[0])
            heading.setSizeHint(QSize(10_000, 22))  # wider than any dock, so that it has a line to itself
            for k in members:
                item = QListWidgetItem(QIcon(_pixmap(clustering.thumbnails[k])), "", self)
                item.setSizeHint(QSize(_ICON + 6, _ICON + 2))
                item.setToolTip(f"<p>{html.escape(clustering.names[k])}</p>")
                item.setData(Qt.ItemDataRole.UserRole, k)


def _pixmap(rgb: np.ndarray) -> QPixmap:
    height, width, _ = rgb.shape
    return QPixmap.fromImage(
        QImage(rgb.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()
    )

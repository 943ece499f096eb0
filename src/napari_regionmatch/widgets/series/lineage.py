"""The lineage diagram. Only what is in view is drawn, so it stays quick with any number of tracks."""

from typing import Any

import numpy as np
import pandas as pd
from psygnal import Signal
from qtpy.QtCore import QLineF, QPointF, QRectF, QSize, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QAbstractScrollArea, QFrame, QToolTip

from ...collection.series.evidence import SURE
from ...collection.series.lineage_layout import stacked_rows
from ...collection.series.links import REFUSED
from ...collection.series.listing import Place, SeriesListing
from ...layers.colours import PALETTE

_RULER, _LEFT, _RIGHT = 18, 44, 16  # screen pixels for the images' numbers, the identities and the margin
_ROW, _ROWS = 14.0, (2.0, 28.0)  # a row's height: at first, and its bounds
_COLUMNS = 2.0, 120.0  # the bounds of an image's width
_ROOMY = 11  # pixels, from which objects get dots and tracks without a parent their identities
_REACH = 8  # pixels from a track, within which a click means it
_STUB = 0.4  # of a step: the length of a loose end
_ZOOM = 1.25  # for one notch of the wheel
_DOUBT = QColor("#e8833a")


class LineageDiagram(QAbstractScrollArea):
    """Time runs across and tracks down. Positions are (image, row) until they are drawn."""

    clicked = Signal(object, str, bool)  # a `Place` or None, how to link it, and whether just after it
    image_chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.listing: SeriesListing | None = None
        self.row_height, self._stretch = _ROW, 1.0
        self.image, self.identity, self.link = 0, 0, -1  # the slider, and the selected track and row
        self.place: Place | None = None
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # keys stay with napari's layers
        self.setMinimumHeight(70)
        self.viewport().setMouseTracking(True)

    def sizeHint(self) -> QSize:
        return QSize(400, 150)

    def fill(self, listing: SeriesListing | None, tracks: pd.DataFrame | None = None) -> None:
        """Show some whole families of a listing's `tracks`."""
        self.listing = listing
        if listing is not None and tracks is not None:
            self._tracks = tracks.assign(row=stacked_rows(tracks))
            self._row_of = self._tracks["row"].reindex(range(len(listing.tracks) + 1)).to_numpy(float)
            table = listing.table
            identities = table[["identity_a", "identity_b"]].to_numpy(np.int64, na_value=0)
            linked = identities.all(1)
            identities = np.where(identities, identities, identities[:, ::-1])
            self._lines = np.stack([listing.links[:, :2], self._row_of[identities]], -1)
            for side in (0, 1):
                self._lines[listing.links[:, 2 + side] < 0, side, 0] += (1 - _STUB, _STUB - 1)[side]
            self._colours = listing.colours[identities[:, 1]]
            self._gaps = linked & (np.diff(listing.links[:, :2])[:, 0] > 1)
            self._solid, self._pinned = linked & ~self._gaps, table["pinned"].to_numpy()
            self._branches = identities[:, 0] != identities[:, 1]
            self._founders = self._tracks.drop(identities[self._branches, 1], errors="ignore")
            self._doubtful = table["confidence"].to_numpy() < SURE
            self._refused = table.loc[table["kind"] == REFUSED, "image_a"].to_numpy()
            self._objects = np.c_[listing.objects["image"], self._row_of[listing.objects["identity"]]]
            self._fit_scroll_bars()
        self.viewport().update()

    def has(self, identity: int) -> bool:
        return self.listing is not None and not np.isnan(self._row_of[identity])

    def point(self, identity: int, image: float) -> QPointF:
        """Where a track crosses an image, in the viewport."""
        return QPointF(*self._on_screen(np.array([image, self._row_of[identity]])))

    def reveal(self, identity: int, image: int) -> None:
        """Scroll until an object is in view."""
        if self.has(identity):
            point, area = self.point(identity, image), self._area.adjusted(0, _REACH, 0, -_REACH)
            for bar, offset, half in (
                (self.horizontalScrollBar(), point.x() - area.center().x(), area.width() / 2),
                (self.verticalScrollBar(), point.y() - area.center().y(), area.height() / 2),
            ):
                if abs(offset) > half:
                    bar.setValue(bar.value() + round(offset))

    def zoom(self, factor: float, *, time: bool = False, around: QPointF | None = None) -> None:
        """Make the rows higher, or the images wider."""
        if self.listing is None:
            return
        around = self._area.center() if around is None else around
        held = self._in_diagram(around)
        if time:
            self._stretch = float(np.clip(self._stretch * factor, 1, _COLUMNS[1] / self._fitted_width))
        else:
            self.row_height = float(np.clip(self.row_height * factor, *_ROWS))
        self._fit_scroll_bars()
        moved = self._on_screen(held) - (around.x(), around.y())
        for bar, offset in zip((self.horizontalScrollBar(), self.verticalScrollBar()), moved):
            bar.setValue(bar.value() + round(offset))
        self.viewport().update()

    def paintEvent(self, event: Any) -> None:
        if self.listing is None:
            return
        with QPainter(self.viewport()) as painter:
            ink = self.palette().text().color()
            self._draw_frame(painter, ink)
            painter.setClipRect(self._area.adjusted(-_REACH / 2, 0, _RIGHT, 0))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, self.row_height >= _ROOMY)
            self._draw_tracks(painter, ink)

    def resizeEvent(self, event: Any) -> None:
        if self.listing is not None:
            self._fit_scroll_bars()

    def wheelEvent(self, event: Any) -> None:
        held, notches = event.modifiers(), (event.angleDelta().y() or event.angleDelta().x()) / 120
        if held & (Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier):
            self.zoom(
                _ZOOM**notches, time=bool(held & Qt.KeyboardModifier.ShiftModifier), around=event.position()
            )
        else:
            super().wheelEvent(event)

    def mousePressEvent(self, event: Any) -> None:
        if self.listing is None or event.button() != Qt.MouseButton.LeftButton:
            return
        image, held = self._in_diagram(event.position())[0], event.modifiers()
        if event.position().y() < _RULER:
            self.image_chosen.emit(int(np.clip(round(image), 0, self._count - 1)))
            return
        place = self._place_at(event.position())
        join = "join" if held & Qt.KeyboardModifier.ControlModifier else ""
        linking = "relink" if held & Qt.KeyboardModifier.ShiftModifier else join
        self.clicked.emit(place, linking, bool(place and (image - place.image) * self._scale[0] > _REACH / 2))

    def mouseMoveEvent(self, event: Any) -> None:
        if self.listing is not None and (place := self._place_at(event.position())):
            text = f"Identity {self.listing.identity(place)}: {self.listing.name(place)}"
            QToolTip.showText(event.globalPosition().toPoint(), text, self)
        else:
            QToolTip.hideText()

    @property
    def _count(self) -> int:
        assert self.listing is not None
        return len(self.listing.series.trees)

    @property
    def _area(self) -> QRectF:
        return QRectF(self.viewport().rect()).adjusted(_LEFT, _RULER, -_RIGHT, 0)

    @property
    def _fitted_width(self) -> float:
        return float(np.clip(self._area.width() / self._count, *_COLUMNS))

    @property
    def _scale(self) -> np.ndarray:
        return np.array([self._fitted_width * self._stretch, self.row_height])

    def _on_screen(self, points: np.ndarray) -> np.ndarray:
        scrolled = self.horizontalScrollBar().value(), self.verticalScrollBar().value()
        return (points + 0.5) * self._scale + (_LEFT, _RULER) - scrolled

    def _in_diagram(self, point: QPointF) -> np.ndarray:
        return ((point.x(), point.y()) - self._on_screen(np.zeros(2))) / self._scale

    def _in_view(self, lines: np.ndarray) -> np.ndarray:
        """Which of (K, ends, 2) lines or points may show."""
        low, high = (self._in_diagram(corner) for corner in (self._area.topLeft(), self._area.bottomRight()))
        first, last = lines[:, 0], lines[:, -1]
        return ((np.maximum(first, last) > low - 1) & (np.minimum(first, last) < high + 1)).all(1)

    def _fit_scroll_bars(self) -> None:
        sizes = self._scale * (self._count, self._tracks["row"].to_numpy(float).max(initial=0) + 1)
        bars, room = (self.horizontalScrollBar(), self.verticalScrollBar()), self._area.size()
        for bar, size, page, step in zip(bars, sizes, (room.width(), room.height()), self._scale):
            bar.setRange(0, max(round(size - page), 0))
            bar.setPageStep(round(page))
            bar.setSingleStep(round(max(step, _ROW)))

    def _place_at(self, point: QPointF) -> Place | None:
        assert self.listing is not None
        (image, row), tracks = self._in_diagram(point), self._tracks
        if tracks.empty:
            return None
        beyond = (
            image - np.clip(image, tracks["first"].to_numpy(), tracks["last"].to_numpy())
        ) * self._scale[0]
        distances = np.hypot(beyond, (tracks["row"].to_numpy() - row) * self.row_height)
        if distances.min() > max(_REACH, self._scale[0] / 2):
            return None
        return self.listing.place(tracks.index[distances.argmin()], image)

    def _draw_frame(self, painter: QPainter, ink: QColor) -> None:
        """The images' numbers, the slider, refused steps, the selected family and the identities."""
        width, height, roomy = self._scale[0], self.viewport().height(), self.row_height >= _ROOMY
        x = self._on_screen(np.c_[np.arange(self._count), np.zeros(self._count)])[:, 0]
        for image in self._refused:
            painter.fillRect(QRectF(x[image], _RULER, width, height), _faint(_DOUBT, 0.3))
        if self.has(self.identity):
            rows = self._tracks.loc[self._tracks["family"] == self._tracks.at[self.identity, "family"], "row"]
            top, bottom = self._on_screen(np.array([[0, rows.min() - 0.5], [0, rows.max() + 0.5]]))[:, 1]
            band = QRectF(0, top, self.viewport().width(), bottom - top)
            painter.fillRect(band.intersected(self._area.adjusted(-_LEFT, 0, _RIGHT, 0)), _faint(ink, 0.1))
        painter.setPen(_faint(ink, 0.6))
        painter.drawLine(QLineF(x[self.image], _RULER, x[self.image], height))
        font = painter.font()
        font.setPixelSize(_ROOMY - 1)
        painter.setFont(font)
        painter.drawText(QRectF(4, 0, _LEFT, _RULER), Qt.AlignmentFlag.AlignVCenter, "image")
        every = next(n * 10**k for k in range(9) for n in (1, 2, 5) if n * 10**k * width > _LEFT * 0.6)
        for image in np.flatnonzero((x >= _LEFT) & (np.arange(self._count) % every == 0)):
            painter.drawText(QRectF(x[image] - 20, 0, 40, _RULER), Qt.AlignmentFlag.AlignCenter, str(image))
        if roomy:
            starts = self._on_screen(self._founders[["first", "row"]].to_numpy(float))
            shown = (
                (starts[:, 1] > _RULER + _REACH / 2)
                & (starts[:, 1] < height)
                & (starts[:, 0] > _LEFT - width)
            )
            for identity, (left, y) in zip(self._founders.index[shown], starts[shown]):
                box = QRectF(left - _STUB * width - _LEFT - 4, y - _ROOMY, _LEFT, 2 * _ROOMY)
                painter.drawText(
                    box, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, str(identity)
                )

    def _draw_tracks(self, painter: QPainter, ink: QColor) -> None:
        assert self.listing is not None
        rows, thick = np.flatnonzero(self._in_view(self._lines)), np.clip(self.row_height / 7, 1, 3)
        lines, dot = self._on_screen(self._lines[rows]), min(3 * thick, 7)
        if self.link in rows:
            _stroke(painter, lines[rows == self.link], QPen(ink, thick + 4))
        # Each stretch of a track between its gaps is one line, however many images it spans.
        plain = np.flatnonzero((self._solid & ~self._branches)[rows])
        plain = plain[np.lexsort((lines[plain, 0, 0], lines[plain, 0, 1]))]
        breaks = np.flatnonzero((lines[plain[1:], 0] != lines[plain[:-1], 1]).any(1)) + 1
        first, last = np.split(plain[np.r_[0, breaks, breaks - 1, -1]] if len(plain) else plain, 2)
        branches, gaps = (self._solid & self._branches)[rows], self._gaps[rows]
        for own, colours, style in (
            (
                np.stack([lines[first, 0], lines[last, 1]], 1),
                self._colours[rows[first]],
                Qt.PenStyle.SolidLine,
            ),
            (lines[branches], self._colours[rows[branches]], Qt.PenStyle.SolidLine),
            (lines[gaps], self._colours[rows[gaps]], Qt.PenStyle.DotLine),
        ):
            for number in np.unique(colours):
                _stroke(
                    painter, own[colours == number], QPen(QColor.fromRgbF(*PALETTE[number]), thick, style)
                )
        self._draw_objects(painter, dot)
        middles = lines.mean(1)
        _dots(painter, middles[self._doubtful[rows]], _DOUBT, dot + 1, Qt.PenCapStyle.SquareCap)
        _dots(painter, middles[self._pinned[rows]], ink, dot, Qt.PenCapStyle.SquareCap)
        if self.place and self.has(self.identity):
            painter.setPen(QPen(ink, 1.5))
            painter.drawEllipse(self.point(self.identity, self.place.image), 6, 6)

    def _draw_objects(self, painter: QPainter, size: float) -> None:
        """Where there is room, all of them; else those that are a whole track, which has no line."""
        assert self.listing is not None
        identities, points = self.listing.objects["identity"].to_numpy(), self._objects
        if self._scale.min() < _ROOMY:
            brief = self._tracks[self._tracks["first"] == self._tracks["last"]]
            identities, points = brief.index.to_numpy(), brief[["first", "row"]].to_numpy(float)
        shown = self._in_view(points[:, None])
        colours, points = self.listing.colours[identities[shown]], self._on_screen(points[shown])
        for number in np.unique(colours):
            _dots(painter, points[colours == number], QColor.fromRgbF(*PALETTE[number]), size)


def _stroke(painter: QPainter, lines: np.ndarray, pen: QPen) -> None:
    painter.setPen(pen)
    painter.drawLines([QLineF(*line) for line in lines.reshape(-1, 4).tolist()])


def _dots(
    painter: QPainter, points: np.ndarray, colour: QColor, size: float, cap: Any = Qt.PenCapStyle.RoundCap
) -> None:
    painter.setPen(QPen(colour, size, Qt.PenStyle.SolidLine, cap))
    painter.drawPoints(QPolygonF([QPointF(*point) for point in points.tolist()]))


def _faint(colour: QColor, opacity: float) -> QColor:
    return QColor(colour.red(), colour.green(), colour.blue(), round(255 * opacity))

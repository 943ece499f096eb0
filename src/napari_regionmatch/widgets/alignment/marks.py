"""Landmarks on the canvas: clicked in pairs, and moved or deleted with napari's own tools."""

from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Layer
from psygnal import Signal

from ...layers.alignment import residual_arrows
from ...layers.listing import SIDES
from ...layers.placement import transformed
from ...problem import checked_landmarks
from ..view.painter import Painter
from ..view.result_view import ResultView

_SIZE, _LARGEST = 1 / 25, 18  # of a mark: as a share of the field, and at most in screen pixels
_COLOURS = "yellow", "cyan"  # of A's marks and of B's, which stand out from magenta and green
_RESIDUALS = "residuals"


class Marks:
    """The layers of landmarks and residuals. Landmarks belong to the session's result, as pins do.

    Attributes
    ----------
    half : (int, array) or None
        The side and pixel of a click that still waits for its partner.
    on_a : bool
        B is shown warped onto A, and so are its landmarks.
    """

    changed = Signal()
    refused = Signal(str)

    def __init__(self, view: ResultView) -> None:
        self.view, self.session = view, view.session
        self.half: tuple[int, np.ndarray] | None = None
        self.on_a = self._drawing = False
        self._roles: set[str] = set()

    @property
    def pixels(self) -> np.ndarray:
        """(2, K, ndim), also where K is 0."""
        matching = self.session.matching
        return matching.landmarks.reshape(2, matching.landmarks.shape[1], matching.tree_a.ndim)

    @property
    def layers(self) -> list[Layer]:
        return [self.view.own[role] for role in self._roles if role in self.view.own]

    def replace(self, pixels: np.ndarray) -> None:
        """Make these the result's landmarks, as one step that can be undone."""
        matching, self.half = self.session.matching, None
        landmarks = checked_landmarks(pixels, matching.tree_a, matching.tree_b)
        self.session.edit(replace(matching, landmarks=landmarks))

    def click(self, position: np.ndarray) -> None:
        """Take a world position as one half of a pair. A second click on the same side moves that half."""
        for side in [int(self.half is not None)] if self.on_a else [0, 1]:
            host = self._host(side)
            pixel = self._from_host(
                side, transformed(np.linalg.inv(host.matrix), position[-host.tree.ndim :])
            )
            low, high = self.view.painters[side].extent
            if ((low <= pixel) & (pixel <= high)).all():
                break
        else:
            self.refused.emit(f"That click missed {SIDES[side] if self.on_a else 'both sides'}.")
            return
        if self.half is None or self.half[0] == side:
            self.half = side, pixel
            self.changed.emit()
        else:
            pair = np.array([self.half[1], pixel])[:: 1 if side else -1]
            self.replace(np.concatenate([self.pixels, pair[:, None]], 1))

    def draw(self, sides: list[int], *, residuals: bool) -> None:
        """Show the landmarks of these sides, and perhaps the residuals on A."""
        wanted, self._drawing = set(), True
        try:
            for side in sides:
                half = [self.half[1]] if self.half and self.half[0] == side else []
                if len(points := np.vstack([self.pixels[side], *half])):
                    wanted.add(self._draw_landmarks(side, points))
            if residuals:
                wanted.add(self._draw_residuals())
            for role in self._roles - wanted:
                if role in self.view.own:
                    self.view.viewer.layers.remove(self.view.own[role])
            self._roles = wanted
            if wanted:
                self.view.arrangement.stack(self.view.painters)
        finally:
            self._drawing = False

    def _host(self, side: int) -> Painter:
        """The painter on whose pixels a side's landmarks are drawn."""
        return self.view.painters[0 if self.on_a else side]

    def _from_host(self, side: int, points: np.ndarray) -> np.ndarray:
        return self.session.matching.map_points(points) if side and self.on_a else points

    def _draw_landmarks(self, side: int, points: np.ndarray) -> str:
        host, role = self._host(side), f"{SIDES[side]} landmarks"
        if side and self.on_a:
            points = self.session.matching.required_mapping().inverse(points)
        layer = self._put(host, role, "points", points, canvas_size_limits=(0, _LARGEST))
        layer.symbol, layer.size = ("cross", "x")[side], _SIZE * np.ptp(host.extent, axis=0).max()
        layer.face_color, layer.border_color = _COLOURS[side], "black"
        numbers = [f" {k + 1}" for k in range(len(points))]
        layer.text = {"string": numbers, "color": _COLOURS[side], "anchor": "upper_left", "size": 11}
        layer.events.data.connect(self._on_edit)
        return role

    def _draw_residuals(self) -> str:
        arrows, times = residual_arrows(self.session.matching.required_mapping())
        host = self.view.painters[0]
        look = {
            "name": f"{_RESIDUALS} ×{times}",
            "length": times,
            "edge_width": host.edge_width,
            "opacity": 1,
        }
        self._put(host, _RESIDUALS, "vectors", arrows, **look).edge_color = "orange"
        return _RESIDUALS

    def _put(self, host: Painter, role: str, kind: str, data: np.ndarray, **look: Any) -> Any:
        """A layer that moves, and is stacked, with the others of a side."""
        for painter in self.view.painters:
            painter.roles = [other for other in painter.roles if other != role] + [role] * (painter is host)
        layer = self.view.own.put(role, kind, data, ndim=host.tree.ndim, **host.placement.keywords(), **look)
        host.place(host.move)
        return layer

    def _on_edit(self, event: Any) -> None:
        if self._drawing or event.action not in ("changed", "removed", "added"):
            return
        side, pixels = int(event.source is self.view.own.get("B landmarks")), self.pixels.copy()
        rows = [row for row in event.data_indices if 0 <= row < pixels.shape[1]]
        try:
            if rows and event.action == "removed":
                self.replace(np.delete(pixels, rows, 1))
            elif rows and event.action == "changed":
                pixels[side, rows] = self._from_host(side, event.source.data[rows])
                self.replace(pixels)
        except ValueError as error:
            self.refused.emit(str(error))
        self.changed.emit()  # whatever else was done to the layer is drawn over

"""A result in a viewer: keeps the layers in step with the session, and turns clicks into selections."""

import time
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal
from qtpy.QtCore import QTimer

from ...layers.colours import PALETTE
from ...layers.heat_maps import HeatMap
from ...layers.placement import in_one_space, transformed
from ..common.controls import unproxied
from ..common.own_layers import OwnLayers
from ..common.panels import main_window
from ..review.actions import bind_keys
from .arrangement import IN_STEP, SIDE_BY_SIDE, Arrangement
from .coordinate_painters import painter_of
from .painter import LINES, MAX_OUTLINES, Painter
from .picking import first_struck, pixel_at, plain_click, region_at
from .session import ReviewContext, Session
from .unsaved import UnsavedGuard

METADATA = "regionmatch"  # where each layer keeps the Matching, for the writer and for scripts
_TURN = 0.05  # seconds of painting before the window gets to respond
_AT_REST = 120  # milliseconds without a move of the camera, after which outlines follow it


class ResultView:
    """The one result that a viewer shows. It needs no widget, and lives as long as the viewer."""

    arranged = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer, self.session, self.own = viewer, Session(), OwnLayers(viewer)
        self.arrangement = Arrangement(self.own)
        self.painters: list[Painter] = []
        self.max_outlines, self.show_lines = MAX_OUTLINES, False
        self.heat_map = ""  # one of `HEAT_MAPS`, or none
        self.tool: Callable[[np.ndarray], None] | None = None  # takes the clicks, as world positions
        self._context: ReviewContext | None = None
        self._setting_up: Iterator[None] = iter(())
        self._drawing: Iterator[None] = iter(())
        self._clicked: object = None  # where the last click was, and what it picked
        self._changed = self._user_arranged = self._resized = self._gone = False
        self._ndisplay = viewer.dims.ndisplay  # that the layers were drawn for
        self._next_turn, self._settled = _timer(0, self._paint), _timer(_AT_REST, self._on_settled)
        self.session.changed.connect(self.refresh)
        self.session.selected.connect(self._light)
        self.session.stepped.connect(self._on_step)
        self.session.restored.connect(lambda: self.focus(only_if_hidden=True))
        self.session.refused.connect(self._on_refused)
        for event in (viewer.scene.camera.events, viewer.dims.events.point, viewer.layers.events.removed):
            event.connect(self._unsettle)
        viewer.dims.events.ndisplay.connect(self._unsettle)
        viewer.canvas.events.size.connect(self._on_resize)
        viewer.mouse_drag_callbacks.append(self._on_press)
        if (window := main_window(viewer)) is not None:
            self.guard = UnsavedGuard(window, viewer, self.session)
            window.destroyed.connect(self._on_window_gone)

    @classmethod
    def of(cls, viewer: ViewerModel) -> "ResultView":
        """The viewer's view, which is made on first use."""
        viewer = unproxied(viewer)
        owners = (getattr(callback, "__self__", None) for callback in viewer.mouse_drag_callbacks)
        return next((owner for owner in owners if isinstance(owner, cls)), None) or cls(viewer)

    @property
    def painting(self) -> bool:
        return self._next_turn.isActive()

    def refresh(self, *, changed: bool = True) -> None:
        """Start bringing the layers up to date. Long work goes on in later turns of the event loop."""
        if self.session.context is not self._context:
            self._context, self.painters = self.session.context, []
            self._setting_up = self._set_up(self._context) if self._context else self._clear()
        self._changed |= changed
        self._drawing = self._draw()
        self._paint()

    def finish(self) -> None:
        """Do all the painting that is left, now."""
        self._paint(np.inf)

    def arrange(self, name: str) -> None:
        """Lay out the two sides in a way that the user chose."""
        self.arrangement.name, self._user_arranged = name, True
        if self.painters:
            self.arrangement.apply(self.painters, self.session.matching.mapping)
            self.arrangement.fit(self.painters)
            self.refresh(changed=False)
        self.arranged.emit()

    def fit(self) -> None:
        """Bring both sides into view, whole."""
        if self.painters:
            self.arrangement.fit(self.painters)

    def rearrange(self) -> None:
        """Follow a new mapping."""
        if self.painters:
            self.arrangement.apply(self.painters, self.session.matching.mapping)
            self.focus(only_if_hidden=True)
            self._unsettle()

    def click(
        self,
        position: np.ndarray,
        viewbox: tuple[int, int] | None = None,
        linking: str = "",
        direction: np.ndarray | None = None,
    ) -> None:
        """Act on the region at a world position, in one cell of the grid. The 3D view gives a `direction`."""
        if self.tool:
            if direction is None:
                self.tool(position)
        elif shown := [p for p in self.painters if p.regions is not None and p.regions.visible]:
            under = [painter for painter in shown if self.arrangement.shows(painter, viewbox)]
            if direction is not None:
                position, under = first_struck(position, np.array(direction), under)
            if self.session.linking == "example":
                if self.painters[0] in under:
                    self.session.example_clicked.emit(pixel_at(position, self.painters[0]))
                return
            again = self._clicked == (position.tolist(), viewbox, self.session.picked)
            side, node = region_at(position, under, self.session, linking, again=again)
            self.session.click(side, node, linking)
            self._clicked = position.tolist(), viewbox, self.session.picked
            if node >= 0:
                self.arrangement.level_with(self.painters, self.session.lit)
                self.take_keys()

    def take_keys(self) -> None:
        """Make one of our layers the active one, since keys go to that."""
        if self.painters and self.viewer.layers.selection.active not in self.own.values():
            self.viewer.layers.selection.active = self.painters[0].regions

    def focus(self, *, only_if_hidden: bool = False) -> None:
        """Centre the camera on the selection, on both sides."""
        if not self.painters or max(self.session.picked) < 0:
            return
        if not (only_if_hidden and self.arrangement.in_view(self.painters, self.session.lit)):
            self.arrangement.focus(self.painters, self.session.lit)
            self._resized = False  # or the camera would go back to both sides
            self._light()

    def _on_step(self) -> None:
        """Only two cells of a grid can both be centred, so a review moves to them unless told otherwise."""
        if self.painters and not self._user_arranged and self.arrangement.name != IN_STEP:
            self.arrangement.name = IN_STEP
            self.rearrange()
            self.arranged.emit()
        self.focus()

    def _on_window_gone(self, *_: object) -> None:
        self._gone = True  # drawing on a deleted canvas would crash

    def _on_refused(self, reason: str) -> None:
        self.viewer.status = reason  # until the mouse moves

    def _paint(self, seconds: float | None = None) -> None:
        self._next_turn.stop()
        if self._gone:
            return
        deadline = time.perf_counter() + (seconds or _TURN)
        for _ in chain(self._setting_up, self._drawing):
            if time.perf_counter() > deadline:
                self._next_turn.start()
                return

    def _set_up(self, context: ReviewContext) -> Iterator[None]:
        painters = [
            painter_of(self.own, *parts, self.session.matching) for parts in enumerate(context.tracers)
        ]
        self.arrangement.hide_others()
        for painter, backdrop in zip(painters, context.backdrops):
            yield from painter.set_up(self.session.listing, self.max_outlines, backdrop)
        roles = [role for painter in painters for role in painter.roles]
        for role in self.own.keys() - {*roles, *[LINES] * self.show_lines}:
            self.viewer.layers.remove(self.own[role])
            yield
        for painter in painters:
            if (layer := painter.regions) is not None:
                layer.selected_data.events.items_changed.connect(self._on_shapes_selected, unique=True)
                layer.events.data.connect(self._on_shapes_edited)
                layer.events.visible.connect(self._unsettle)  # for its caption
        for layer in self.own.values():
            bind_keys(layer, self.session)
        self.painters = painters
        self._ndisplay = self.viewer.dims.ndisplay
        if not self._user_arranged:
            self.arrangement.name = IN_STEP if any(p.solid for p in painters) else SIDE_BY_SIDE
        self.arrangement.apply(painters, self.session.matching.mapping)
        self.arrangement.fit(painters)
        self.arrangement.find_plane(painters, self.session.listing.nodes[self.session.rows])
        self.arranged.emit()
        self.viewer.layers.selection.active = painters[0].regions
        yield

    def _clear(self) -> Iterator[None]:
        self.arrangement.restore()
        self._user_arranged = self.show_lines = False
        self.max_outlines, self.heat_map = MAX_OUTLINES, ""
        while self.own:
            self.viewer.layers.remove(next(iter(self.own.values())))
            yield

    def _draw(self) -> Iterator[None]:
        if not self.painters:
            return
        session, changed = self.session, self._changed
        if changed:
            shown = self.heat_map and all(tree.n_masks for tree in session.listing.trees)
            heat = HeatMap.of(session.matching, self.heat_map, session.filters.level) if shown else None
            selection = set(self.viewer.layers.selection)
            for painter in self.painters:
                painter.colour(session.listing, session.rows_on_show(painter.side), heat)
            if selection != self.viewer.layers.selection:  # a new layer has taken the keys
                self.viewer.layers.selection = selection & set(self.viewer.layers)
            self.arrangement.stack(self.painters)
        self._label_layers()
        self.arrangement.name_sides(self.painters)
        for painter in self.painters:
            yield from painter.outline(session.listing, self.arrangement.window(painter), changed=changed)
        self._draw_lines(changed=changed)
        self._changed = False
        self._light()

    def _label_layers(self) -> None:
        assert self._context is not None
        for role, layer in self.own.items():
            layer.metadata[METADATA] = self.session.matching
            if role.endswith("regions") and self._context.inputs.edited and "outdated" not in layer.name:
                layer.name += " (outdated)"

    def _draw_lines(self, *, changed: bool) -> None:
        a, layer = self.painters[0], self.own.get(LINES)
        listing, rows = self.session.listing, self.session.rows
        rows = rows[np.isin(listing.nodes[rows, 0], a.shapes) & (listing.nodes[rows, 1] >= 0)]
        if not (self.show_lines and self.arrangement.one_canvas and len(rows)):
            if layer is not None and layer.visible:
                layer.visible = False
            return
        vectors = a.vectors(self._lines(listing.nodes[rows]))
        if changed or layer is None or not layer.visible or not np.array_equal(vectors, layer.data):
            style = {"edge_width": a.edge_width, "vector_style": "line", "opacity": 0.7, "ndim": a.tree.ndim}
            selection = set(self.viewer.layers.selection)
            layer = self.own.put(LINES, "vectors", vectors, **a.placement.keywords(), **style)
            layer.edge_color, layer.metadata[METADATA] = PALETTE[listing.colours[rows]], self.session.matching
            self.viewer.layers.selection = selection

    def _lines(self, links: np.ndarray) -> np.ndarray:
        """(K, 2, ndim) world points at the two ends of each link."""
        ends = [transformed(p.matrix, p.centres(nodes)) for p, nodes in zip(self.painters, links.T)]
        return np.stack(in_one_space(ends), 1)

    def _light(self) -> None:
        if not self.painters or self._context is not self.session.context:
            return
        links = self.session.listing.nodes[self.session.match_rows]
        lines = self._lines(links[(links >= 0).all(1) & self.arrangement.one_canvas])
        listing, zoom, count = self.session.listing, self.viewer.scene.camera.zoom, len(self.own)
        for painter, nodes in zip(self.painters, self.session.lit):
            painter.light(listing, nodes, lines[: None if painter.side else 0], zoom)
            painter.select_shapes(nodes)
        if len(self.own) != count:
            self.arrangement.stack(self.painters)

    def _unsettle(self, _: object = None) -> None:
        if self._context is not None:
            self._settled.start()

    def _on_settled(self) -> None:
        if self.painters and all(painter.regions is None for painter in self.painters):
            self.session.close()
        elif self.painters and self._ndisplay != self.viewer.dims.ndisplay:
            self._change_display()
        else:
            if self.painters and self._resized:
                if self.arrangement.name == SIDE_BY_SIDE:
                    self.rearrange()
                self.fit()
            self.refresh(changed=False)
        self._resized = False

    def _on_resize(self) -> None:
        """Sides that filled the canvas go on filling it."""
        self._resized |= self.arrangement.is_fitted
        self._unsettle()

    def _change_display(self) -> None:
        """In the 3D view each side gets a pane, so that neither hides the other as they turn."""
        self._ndisplay = self.viewer.dims.ndisplay
        if not self._user_arranged and any(painter.solid for painter in self.painters):
            self.arrangement.name = IN_STEP
            self.rearrange()
            self.arranged.emit()
        self.refresh()
        self.take_keys()
        self.fit()
        self.focus()

    def _on_shapes_selected(self, added: tuple[int, ...], _: object) -> None:
        """Follow napari's own selection tool, and scripts that set `selected_data`."""
        if any(painter.busy for painter in self.painters) or not added:
            return
        for painter, lit in zip(self.painters, self.session.lit):
            chosen = [k for k in getattr(painter.regions, "selected_data", ()) if k < len(painter.shapes)]
            if len(fresh := np.setdiff1d(painter.shapes[chosen], lit)):
                self.session.select(painter.side, fresh[0])
                return

    def _on_shapes_edited(self, event: Any) -> None:
        """The shapes are a view of the trees: if one is moved or deleted, draw them afresh."""
        for painter in self.painters:
            if painter.regions is event.source and not painter.busy:
                painter.forget_shapes()
                self._unsettle()

    def _on_press(self, viewer: ViewerModel, event: Any) -> Iterator[None]:
        if self.painters and (linking := (yield from plain_click(viewer, event))) is not None:
            self.click(np.array(event.position), event.viewbox, linking, event.view_direction)


def _timer(milliseconds: int, callback: Any) -> QTimer:
    timer = QTimer()
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(callback)
    return timer

"""The lineage below the canvas: the diagram, which families it shows, and a search."""

from functools import partial

import numpy as np
import pandas as pd
from magicgui.widgets import Container, Label, LineEdit
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSizePolicy

from ...collection.series.evidence import SURE
from ...collection.series.listing import Place, SeriesListing
from ..common.controls import Choice, button, follow, row
from .lineage import LineageDiagram
from .view import SeriesView

LINEAGE = "Lineage"
_ALL, _BRANCHED, _DOUBTFUL, _BROKEN = (
    "All tracks",
    "With splits or merges",
    "With doubts",
    "Not in all images",
)
_MARKS = "&nbsp; <font color='#e8833a'>■</font> doubtful &nbsp; ■ pinned &nbsp; ┄ gap"
_KEY = (
    "Click a track to see its object; Shift-click or Ctrl-click one in another image to relink or join.\n"
    "Click the numbers to go to an image. Ctrl-wheel zooms the tracks, and Shift-wheel the time.\n"
    f"Orange squares: less sure than {SURE}. Plain squares: pinned. Dotted: a gap.\n"
    "An orange band: a refused step."
)


class LineagePanel(Container):
    """All its state is the view's."""

    def __init__(self, view: SeriesView) -> None:
        self.view, self.session, self.diagram = view, view.session, LineageDiagram()
        self.families = Choice("Which families to show.", choices=[_ALL, _BRANCHED, _DOUBTFUL, _BROKEN])
        self.search = LineEdit(tooltip="Type an identity and press Enter, to go to its track.")
        self.search.native.setPlaceholderText("Find identity")
        self.key = Label(tooltip=_KEY)
        self.key.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        zoom = [
            button(
                text, f"Make the rows {how}. Or use Ctrl and the wheel.", partial(self.diagram.zoom, factor)
            )
            for text, how, factor in (("−", "lower", 2 / 3), ("+", "higher", 3 / 2))
        ]
        for control, width in zip((self.families, self.search, *zoom), (165, 95, 24, 24)):
            control.native.setFixedWidth(width)
        super().__init__(widgets=[row(self.families, self.search, *zoom, self.key)], labels=False)
        self.margins = (4, 0, 4, 2)
        self.native.layout().setSpacing(2)
        self.native.layout().addWidget(self.diagram, 1)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.families.changed.connect(self._fill)
        self.search.native.returnPressed.connect(self._find)
        self.diagram.clicked.connect(self._on_click)
        self.diagram.image_chosen.connect(self._on_image)
        for signal in (self.session.opened, self.session.changed):
            follow(signal, self._fill)
        follow(self.session.selected, self._on_selected)
        follow(view.moved, self._on_moved)
        self._fill()

    def _fill(self) -> None:
        if self.session.state is None:
            self.diagram.fill(None)
            return
        listing = self.session.listing
        tracks = listing.tracks[listing.tracks["family"].isin(_families(listing, self.families.value))]
        self.diagram.identity, self.diagram.link = 0, -1
        self.diagram.fill(listing, tracks)
        self.key.value = f"&nbsp; {len(tracks)} tracks {_MARKS}"
        self._on_moved()
        self._on_selected()

    def _on_selected(self) -> None:
        session, diagram = self.session, self.diagram
        if session.state is None or diagram.listing is not session.listing:
            return
        diagram.identity, diagram.link = (
            session.listing.identity(session.in_hand),
            session.listing.row(session.link),
        )
        diagram.place = session.in_hand
        if place := session.in_hand:
            diagram.reveal(diagram.identity, place.image)
        diagram.viewport().update()

    def _on_moved(self) -> None:
        self.diagram.image = self.view.movie.image
        self.diagram.viewport().update()

    def _on_click(self, place: Place | None, linking: str, forward: bool) -> None:
        self.session.click(place, linking, forward=forward)
        self.view.look()
        self.view.take_keys()

    def _on_image(self, image: int) -> None:
        self.view.movie.image = image

    def _find(self) -> None:
        if self.session.state is None:
            return
        typed, listing = self.search.value.strip(), self.session.listing
        if not typed.isdecimal() or int(typed) not in listing.tracks.index:
            self.session.refused.emit(
                f"There is no identity {typed!r}: they run from 1 to {len(listing.tracks)}."
            )
            return
        if not self.diagram.has(int(typed)):
            self.families.value = _ALL
        self.search.native.clearFocus()
        self._on_click(listing.place(int(typed), self.view.movie.image), "", False)


def toggle_lineage(view: SeriesView, *, shown: bool | None = None) -> None:
    """Show the lineage in a dock below the canvas, or hide it. By default, the opposite of now."""
    if (window := getattr(view.viewer, "window", None)) is None:
        return
    if (panel := window.dock_widgets.get(LINEAGE)) is not None:
        dock = panel.native.parent()
        dock.setVisible(not dock.isVisible() if shown is None else shown)
    elif shown is not False:
        main = window.add_dock_widget(LineagePanel(view), name=LINEAGE, area="bottom").window()
        # Only the canvas gives way: on a small screen, the table and the layers have no height to spare.
        main.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
        main.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)


def _families(listing: SeriesListing, which: str) -> pd.Series:
    tracks, table = listing.tracks, listing.table
    if which == _BRANCHED:
        return tracks.loc[tracks["family"].duplicated(), "family"]
    if which == _ALL:
        return tracks["family"]
    rows = table[
        table["confidence"] < SURE if which == _DOUBTFUL else table["kind"].isin(["gap", "ends", "begins"])
    ]
    return tracks["family"].reindex(rows["identity_a"].fillna(rows["identity_b"]).dropna().to_numpy(np.int64))

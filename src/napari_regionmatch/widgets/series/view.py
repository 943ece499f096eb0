"""A series in a viewer: the whole of it or one step on the canvas, its lineage below, and the keys."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal
from qtpy.QtCore import QTimer

from ...collection.series.corrections import is_compared
from ...collection.series.listing import SeriesListing
from ...collection.series.stacks import MASKS, SeriesStacks
from ...collection.series.steps import Pair
from ...matching.record import DECISIONS, count_decisions
from ...tree.links import among
from ..common.controls import unproxied
from ..common.panels import main_window
from ..common.staleness import EditWatcher
from ..review.actions import ACTIONS
from ..view.picking import plain_click
from ..view.unsaved import CloseGuard
from .movie import MovieView
from .session import SeriesSession
from .step import StepView

_AT_REST = 150  # milliseconds without a move of the slider, after which the step follows it


class SeriesView:
    """The one series that a viewer shows. It lives as long as the viewer: closing a panel loses nothing."""

    switched = Signal()
    moved = Signal()  # the slider

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer, self.session = viewer, SeriesSession()
        self.movie, self.step = MovieView(viewer, self.session), StepView(viewer, self.session)
        self.files: list[str] = []  # those that the series was read from
        self._at_rest = QTimer()
        self._at_rest.setSingleShot(True)
        self._at_rest.setInterval(_AT_REST)
        self._at_rest.timeout.connect(self._on_rest)
        self.session.opened.connect(self._on_opened)
        self.session.stepped.connect(self._on_stepped)
        self.step.closed.connect(self.show_all)
        self.step.view.arranged.connect(self._bind_keys)
        self.movie.painted.connect(self._bind_keys)
        viewer.dims.events.point.connect(self._on_slider)
        viewer.layers.events.removed.connect(self._on_slider)
        viewer.mouse_drag_callbacks.append(self._on_press)
        if window := main_window(viewer):
            self.guard = CloseGuard(window, viewer, lambda: self.session.unsaved, self._save_before_closing)

    @classmethod
    def of(cls, viewer: ViewerModel) -> "SeriesView":
        """The viewer's view, which is made on first use."""
        viewer = unproxied(viewer)
        owners = (getattr(callback, "__self__", None) for callback in viewer.mouse_drag_callbacks)
        return next((owner for owner in owners if isinstance(owner, cls)), None) or cls(viewer)

    @property
    def busy(self) -> bool:
        jobs = (self.session.job, self.movie.job, self.step.job)
        return any(job.running for job in jobs) or self._at_rest.isActive() or self.step.view.painting

    @property
    def pair(self) -> Pair:
        """The step on show, else the selection's, else the one that leaves the slider's image."""
        first = min(self.movie.image, len(self.session.series.trees) - 2)
        return self.step.pair or (self.session.link.pair if self.session.link else (first, first + 1))

    def open(
        self,
        listing: SeriesListing,
        *,
        inputs: EditWatcher | None = None,
        files: Sequence[str] = (),
        has_own_images: bool = False,
    ) -> None:
        """Show a series. One without the `inputs` that it was just matched from counts as saved.

        `has_own_images` says that the viewer has a stack of its images already.
        """
        self.movie.has_own_images, self.files = has_own_images, list(files)
        self.session.inputs = inputs or EditWatcher()
        self.session.inputs.changed.connect(self.session.selected)
        self.session.open(listing, saved=inputs is None)

    def show_step(self, pair: Pair | None = None) -> None:
        """Show two images next to each other, in the place of the whole series."""
        self.movie.on_show = False
        self.movie.job.cancel()
        self.step.show(pair := pair or self.pair)
        self.movie.image = pair[0]
        self.switched.emit()

    def show_all(self) -> None:
        """Show the stacks and tracks again."""
        was_open = self.step.pair is not None
        self.step.hide()
        self.movie.on_show = True
        self.movie.refresh()
        if was_open and self.session.state:
            if place := self.session.in_hand:
                self.movie.look_at(place, centre=True)
            else:
                self.viewer.reset_view()
            self.take_keys()
        self.switched.emit()

    def switch(self) -> None:
        """Go from the whole series to one step, or back."""
        if self.step.pair:
            self.show_all()
        else:
            self.show_step()

    def look(self) -> None:
        """Bring the selection into view, in the way that the series is being shown."""
        if self.step.pair and self.session.link:
            self.show_step(self.session.link.pair)
        elif place := self.session.in_hand:
            self.movie.look_at(place)

    def take_keys(self) -> None:
        """Make one of our layers the active one, since keys go to that."""
        if self.step.is_on_show:
            self.step.view.take_keys()
        elif MASKS in self.movie.own:
            self.viewer.layers.selection.active = self.movie.own[MASKS]

    def act(self, name: str) -> None:
        """Do one of `COMMANDS`, if it is possible."""
        if self.session.state and COMMANDS[name].possible(self):
            with self.session.job.guard():
                COMMANDS[name].run(self)

    def _save_before_closing(self) -> bool:
        assert self.session.state is not None
        return self.guard.write(self.session.state.settled().save, "series")

    def _bind_keys(self) -> None:
        for layer in (
            *self.movie.own.values(),
            *(self.step.view.own.values() if self.step.is_on_show else ()),
        ):
            for name, command in COMMANDS.items():
                if command.key:
                    layer.bind_key(command.key, lambda _, name=name: self.act(name), overwrite=True)
            layer.bind_key("Escape", lambda _: self.session.arm(""), overwrite=True)
            layer.help = (
                "N: next, A: accept, R: reject, V: step or series, Shift-click: relink, Ctrl-click: join"
            )

    def _on_opened(self) -> None:
        if self.session.state:
            self.movie.aligned = SeriesStacks.usual(self.session.series).aligned
        self.step.close()
        self.show_all()

    def _on_stepped(self) -> None:
        if self.session.link and self.session.stepping:
            self.show_step(self.session.link.pair)
        else:
            self.look()

    def _on_slider(self, _: object = None) -> None:
        if self.session.state:
            self._at_rest.start()
            self.moved.emit()

    def _on_rest(self) -> None:
        session = self.session
        if session.state is None:
            return
        if not (self.movie.own or self.movie.job.running or self.step.pair or session.unsaved):
            session.close()  # the user has deleted its layers
        elif self.step.pair and self.movie.own:
            first = min(self.movie.image, len(session.series.trees) - 2)
            if first != self.step.pair[0]:
                place = session.listing.place(session.listing.identity(session.in_hand), first)
                session.select_object(place if place and place.image == first else None, forward=True)
                self.show_step((first, first + 1))

    def _on_press(self, viewer: ViewerModel, event: Any) -> Iterator[None]:
        masks = self.movie.own.get(MASKS)
        if not (self.session.state and self.step.pair is None and masks is not None and masks.visible):
            return
        if viewer.dims.ndisplay == 2 and (linking := (yield from plain_click(viewer, event))) is not None:
            self.session.click(place := self.movie.object_at(np.array(event.position)), linking)
            if place:
                self.take_keys()


class Command(NamedTuple):
    """A button of the review, and a key on the series' layers."""

    key: str
    about: str
    run: Callable[[SeriesView], object]
    possible: Callable[[SeriesView], object]


def _is_linked(view: SeriesView) -> bool:
    session, link = view.session, view.session.link
    if link is None or min(link.nodes) < 0:
        return False
    step = session.shown(link.pair)
    return bool(among(np.array([link.nodes]), np.r_[step.links, step.pinned])[0])


def _is_loose_end(view: SeriesView) -> bool:
    link = view.session.link
    return link is not None and min(link.nodes) < 0 <= max(link.nodes) and view.session.listing.row(link) >= 0


def _is_decided(view: SeriesView) -> bool:
    if (link := view.session.link) is None:
        return False
    step = view.session.series.step(*link.pair)
    return any(among(np.array([link.nodes]), getattr(step, name))[0] for name in DECISIONS.values())


def _can_resolve(view: SeriesView) -> bool:
    series = view.session.series
    return is_compared(series, view.pair) and count_decisions(series.step(*view.pair)) > 0


def _as_for_a_pair(
    name: str, run: Callable[[SeriesSession], object], possible: Callable[[SeriesView], object]
) -> dict[str, Command]:
    return {name: Command(ACTIONS[name].key, ACTIONS[name].about, lambda view: run(view.session), possible)}


COMMANDS = {
    **_as_for_a_pair("Back", lambda s: s.step(-1), lambda v: len(v.session.rows)),
    **_as_for_a_pair("Next", lambda s: s.step(1), lambda v: len(v.session.rows)),
    **_as_for_a_pair("Undo", SeriesSession.undo, lambda v: v.session.past),
    **_as_for_a_pair("Redo", SeriesSession.redo, lambda v: v.session.future),
    "Accept": Command(
        ACTIONS["Accept"].key,
        "This match is right, or the track really ends or begins here: pin it.",
        lambda v: v.session.judge(right=True),
        lambda v: _is_linked(v) or _is_loose_end(v),
    ),
    **_as_for_a_pair("Reject", partial(SeriesSession.judge, right=False), _is_linked),
    **_as_for_a_pair("Relink", lambda s: s.arm("relink"), lambda v: v.session.in_hand),
    **_as_for_a_pair("Join", lambda s: s.arm("join"), lambda v: v.session.in_hand),
    "Lift": Command(
        "", "Take back your decision on this row, however old.", lambda v: v.session.lift(), _is_decided
    ),
    "Switch": Command(
        "V", "Go from the whole series to one step, or back.", SeriesView.switch, lambda _: True
    ),
    "Re-solve": Command(
        "",
        "Match this step again, holding to your corrections, so that they spread within it.",
        lambda v: v.session.resolve(v.pair),
        _can_resolve,
    ),
}

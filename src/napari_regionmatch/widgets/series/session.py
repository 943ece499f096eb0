"""What is being reviewed of a series: its corrections and their history, the rows and the selection."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from psygnal import Signal

from ...collection.series.corrections import decisions, is_compared, links_around
from ...collection.series.links import with_edits
from ...collection.series.listing import Link, Place, SeriesListing
from ...collection.series.series import Series
from ...collection.series.steps import Pair
from ...matching import edits
from ...matching.record import REJECTED
from ...matching.result import Matching
from ..common.staleness import EditWatcher
from .quiet_job import QuietJob

PINNED = "pinned"
_UNDO_STEPS = 200


class State(NamedTuple):
    """A series, and the steps whose corrections have yet to spread, each with whether to solve it again."""

    series: Series
    waiting: dict[Pair, bool]

    def settled(self) -> Series:
        series = self.series
        for pair, resolve in self.waiting.items():
            series = series.spread(pair, resolve=resolve)
        return series


class SeriesSession:
    """The state that the layers, the lineage and the table all show.

    A correction is taken at once. The identities follow in the background, and then `listing` is replaced.

    Attributes
    ----------
    rows : int array
        The rows of `listing` that are of the chosen `kind`, in the order of review.
    link : Link or None
        The selection. `side` says which of its ends is in hand.
    linking : {"", "relink", "join"}
        What the next click does.
    stepping : bool
        Whether the user came here through the table, and so will want to go on.
    """

    opened = Signal()  # other images
    edited = Signal()
    changed = Signal()  # the listing
    filtered = Signal()
    selected = Signal()
    stepped = Signal()
    refused = Signal(str)

    def __init__(self) -> None:
        self.job = QuietJob(self.refused)
        self.state: State | None = None
        self.listing: SeriesListing
        self.inputs = EditWatcher()
        self.kind, self.order, self.rows = "", ("confidence", True), np.empty(0, int)
        self.link: Link | None = None
        self.side, self.linking, self.stepping = 0, "", False
        self.past: deque[tuple[State, Link | None]] = deque(maxlen=_UNDO_STEPS)
        self.future: list[tuple[State, Link | None]] = []
        self._saved: frozenset[object] = frozenset()
        self._just_edited: dict[Pair, Matching] = {}
        self._ranks = np.empty((0, 1))
        self._bookmark: np.ndarray | None = None  # the rank that the review has come to

    @property
    def series(self) -> Series:
        assert self.state is not None
        return self.state.series

    @property
    def in_hand(self) -> Place | None:
        return self.link and self.link.end(self.side)

    @property
    def unsaved(self) -> int:
        """How many decisions were made or taken back since the series was opened or saved."""
        return len(decisions(self.series) ^ self._saved) if self.state else 0

    def mark_saved(self, series: Series) -> None:
        if self.state and series.trees is self.series.trees:
            self._saved = decisions(series)
            self.selected.emit()

    def open(self, listing: SeriesListing, *, saved: bool) -> None:
        """Start on a new series. One with unsaved corrections stays an undo away, so no work is lost."""
        self.job.cancel()
        self.past, self.future = deque([self._memory()] if self.unsaved else [], _UNDO_STEPS), []
        self.state, self._saved = (
            State(listing.series, {}),
            decisions(listing.series) if saved else frozenset(),
        )
        self.link, self.linking = None, ""
        self._take(listing, is_new=True)

    def close(self) -> None:
        """Let go of the series and its history."""
        if self.state is not None:
            self.job.cancel()
            del self.listing
            self.state, self.link, self.rows = None, None, self.rows[:0]
            self.past.clear()
            self.future.clear()
            self.opened.emit()

    def shown(self, pair: Pair) -> Matching:
        """A step as the series tells it or, until its corrections have spread, as it stands."""
        listed = self.listing.series
        if pair in self._just_edited:
            return self._just_edited[pair]
        if listed.matchings.get(pair) is self.series.matchings.get(pair):
            return listed.followed_step(*pair)
        return self.series.step(*pair)

    def edit(self, *changes: tuple[Pair, Matching, Matching], resolve: bool = False) -> None:
        """Take steps as they were shown and as they were corrected, as one correction that can be undone."""
        assert self.state is not None
        series, waiting = self.state
        for pair, shown, edited in changes:
            series = series.with_step(pair, with_edits(series.step(*pair), shown, edited))
            waiting = waiting | {pair: resolve or waiting.get(pair, False)}
            self._just_edited[pair] = edited
        self._advance(State(series, waiting))

    def resolve(self, pair: Pair) -> None:
        """Match one step again, holding to its corrections."""
        assert self.state is not None
        self._advance(State(self.series, self.state.waiting | {pair: True}))

    def judge(self, *, right: bool) -> None:
        """Accept the selected match or loose end, or reject the link. In a pass through the table, go on."""
        assert self.link is not None
        pair, nodes, shown = self.link.pair, self.link.nodes, self.shown(self.link.pair)
        if not right:
            edited = edits.rule_out(shown, np.array([nodes]))
        elif min(nodes) < 0:
            edited = edits.pin_unmatched(shown, np.array([nodes]))
        else:
            edited = edits.link_nodes(shown, *nodes, alone=False)
        self.edit((pair, shown, edited))
        if self.stepping:
            self.step(1)

    def lift(self) -> None:
        """Take back the decision on the selection, and let its step weigh it afresh."""
        assert self.link is not None
        pair, shown = self.link.pair, self.shown(self.link.pair)
        lifted = edits.lift_nodes(shown, np.array([self.link.nodes]))
        self.edit((pair, shown, lifted), resolve=is_compared(self.series, pair))

    def undo(self) -> None:
        """Take back the last correction, and go to where it was made."""
        if self.past:
            self.future.append((self._memory()[0], self.past[-1][1]))
            self._return_to(*self.past.pop())

    def redo(self) -> None:
        """Make again what `undo` took back."""
        if self.future:
            self.past.append((self._memory()[0], self.future[-1][1]))
            self._return_to(*self.future.pop())

    def filter(self, kind: str | None = None, order: tuple[str, bool] | None = None) -> None:
        """List the rows of one kind, or with "" of all, sorted by a column in rising or falling order."""
        if kind is not None or order is not None:
            self.kind, self.order, self._bookmark = (
                self.kind if kind is None else kind,
                order or self.order,
                None,
            )
        if self.state is not None:
            table, (column, rising) = self.listing.table, self.order
            self._ranks = self.listing.ranks(column) * (1 if rising else -1)
            kept = table["kind"] == self.kind if self.kind else table["kind"] != REJECTED
            rows = np.flatnonzero(table[PINNED] if self.kind == PINNED else kept)
            self.rows = rows[np.lexsort(self._ranks[rows].T[::-1])]
        self.filtered.emit()

    def step(self, direction: int) -> None:
        """Go to the next or previous match from the review's place, whatever was corrected there."""
        rows = self.rows[::direction]
        if self._bookmark is not None:
            signs = np.sign(direction * (self._ranks[rows] - self._bookmark))
            beyond = signs[np.arange(len(rows)), (signs != 0).argmax(1)] > 0
            rows = np.r_[rows[beyond], rows]
        if len(rows):
            own = rows[self.listing.matches[rows] == self.listing.matches[rows[0]]]
            self.go_to(own[np.argmin(self.listing.table["confidence"].to_numpy()[own])])

    def go_to(self, row: int) -> None:
        """Select a row, and have the views follow."""
        self._bookmark, self.stepping = self._ranks[row], True
        self.select(self.listing.link(row))
        self.stepped.emit()

    def select(self, link: Link | None, side: int | None = None) -> None:
        self.link, self.linking = link, ""
        self.side = int(link is not None and link.node_a < 0) if side is None else side
        self.selected.emit()

    def select_object(self, place: Place | None, *, forward: bool = False) -> None:
        """Pick up an object with the link that leads to it or, `forward`, with the one that leaves it."""
        self.stepping = False
        if place is None:
            self.select(None)
            return
        side = 0 if place.image == 0 or (forward and place.image < len(self.series.trees) - 1) else 1
        rows, first = self.listing.rows_at(place, side), place.image - side
        alone = Link(first, first + 1, *((place.node, -1), (-1, place.node))[side])
        self.select(self.listing.link(rows[0]) if len(rows) else alone, side)

    def arm(self, linking: str) -> None:
        """Say what the next click does. Asking for the same again cancels it."""
        self.linking = "" if linking == self.linking else linking
        self.selected.emit()

    def click(self, place: Place | None, linking: str = "", *, forward: bool = False) -> None:
        """Select an object, or link it to the one in hand, which may lie in any other image."""
        linking, held = linking or self.linking, self.in_hand
        if not linking or place is None:
            self.select_object(place, forward=forward)
        elif held is None or held.image == place.image:
            self.refused.emit("First select an object, then its partner in another image.")
        else:
            first, second = sorted((held, place))
            link = Link(first.image, second.image, first.node, second.node)
            try:
                changes = self._linking(link, alone=linking == "relink")
            except ValueError as error:
                self.refused.emit(str(error))
                return
            self.link, self.side = link, int(place == second)
            self.edit(*changes)

    def _linking(self, link: Link, *, alone: bool) -> list[tuple[Pair, Matching, Matching]]:
        """The two objects' links to further images are ruled out too or, in a join, pinned."""
        others = links_around(self.listing, link)
        shown = {each.pair: self.shown(each.pair) for each in (link, *others)}
        edited = shown | {link.pair: edits.link_nodes(shown[link.pair], *link.nodes, alone=alone)}
        for other in others:
            step, nodes = edited[other.pair], other.nodes
            edited[other.pair] = (
                edits.rule_out(step, np.array([nodes]))
                if alone
                else edits.link_nodes(step, *nodes, alone=False)
            )
        return [(pair, shown[pair], edited[pair]) for pair in shown]

    def _memory(self) -> tuple[State, Link | None]:
        assert self.state is not None
        return State(replace(self.series), self.state.waiting), self.link  # a copy without its cached tables

    def _advance(self, state: State) -> None:
        self.past.append(self._memory())
        self.future.clear()
        self._enter(state)

    def _return_to(self, state: State, link: Link | None) -> None:
        self._just_edited.clear()
        if state.series.trees is not self.series.trees:  # nothing on show fits it, so it cannot wait
            self.job.cancel()
            self.state, self.link, self._saved = State(state.settled(), {}), None, frozenset()
            self._take(SeriesListing(self.series), is_new=True)
            return
        self.link, self.side = link, int(link is not None and link.node_a < 0)
        self._enter(state)
        self.stepped.emit()

    def _enter(self, state: State) -> None:
        self.state, self.linking = state, ""
        self.job.start(lambda: SeriesListing(state.settled()), self._take)
        self.edited.emit()
        self.selected.emit()

    def _take(self, listing: SeriesListing, *, is_new: bool = False) -> None:
        self.state, self.listing, self._just_edited = State(listing.series, {}), listing, {}
        self.filter("" if is_new else None)
        (self.opened if is_new else self.changed).emit()
        self.selected.emit()

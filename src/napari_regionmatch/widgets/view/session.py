"""What is being reviewed: the result, its history, the filters and the selection."""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from napari.layers import Shapes
from psygnal import Signal

from ..._kernels import in_threads
from ...collection.slides.slide_outlines import SlideOutlines
from ...layers.listing import SIDES, Listing
from ...layers.outlines import Tracer
from ...layers.review_order import ReviewOrder
from ...layers.tracers import AnyTracer, tracer_of
from ...matching import edits
from ...matching.record import count_decisions, count_differences
from ...matching.result import Matching, corrections
from ...progress import report
from ...tree.tree import Tree
from ..common.measures import Limit, Measures
from ..common.staleness import EditWatcher

_UNDO_STEPS = 200
_LEAST_SURE_FIRST = "confidence", True


@dataclass(eq=False)
class ReviewContext:
    """What stays the same while a matching is corrected.

    Attributes
    ----------
    knowledge : dict
        The model and regions of interest, for solving again.
    inputs : EditWatcher
        Whether the layers that were matched have changed since.
    twin : ReviewContext or None
        That of the objects, if this is of nested regions, and the reverse.
    backdrops : two arrays or None
        The image under a side whose tree has none, with its channels last.
    latest : Matching
        The result with its corrections, as it was last shown.
    saved : Matching or None
        The same, as it was last saved or opened. None where another panel keeps the corrections.
    """

    tracers: list[AnyTracer]
    latest: Matching
    measures: list[Measures]
    saved: Matching | None = None
    knowledge: dict[str, Any] = field(default_factory=dict)
    inputs: EditWatcher = field(default_factory=EditWatcher)
    twin: "ReviewContext | None" = None
    backdrops: list[np.ndarray | None] = field(default_factory=lambda: [None, None])

    @classmethod
    def of(cls, matching: Matching, **about: Any) -> "ReviewContext":
        """This reads every pixel, so widgets call it in the background."""
        report("Outlining")
        Shapes(np.eye(3, 2), shape_type="polygon")  # napari takes a second over its first polygon
        tracers: list[AnyTracer] = (
            [SlideOutlines(matching, side) for side in range(2)]
            if matching.tree_a.is_slide
            else in_threads(ready_tracer, (matching.tree_a, matching.tree_b))
        )
        return cls(tracers, matching, [Measures.of_side(matching, side) for side in range(2)], **about)

    @property
    def unsaved(self) -> int:
        """How many corrections no file holds."""
        return 0 if self.saved is None else count_differences(self.latest, self.saved)

    @property
    def cautions(self) -> list[str]:
        """Why a slide is shown without its pixels."""
        return [x.trouble for x in self.tracers if isinstance(x, SlideOutlines) and x.trouble]

    @property
    def measurement_names(self) -> list[str]:
        return list(dict.fromkeys(name for measures in self.measures for name in measures.names))

    @property
    def on_masks(self) -> bool:
        return all(tracer.tree.n_masks for tracer in self.tracers)

    @property
    def views(self) -> list["ReviewContext"]:
        """This and its twin, the nested regions first."""
        return sorted(filter(None, [self, self.twin]), key=lambda context: context.on_masks)


def ready_tracer(tree: Tree) -> AnyTracer:
    """With all that is cached or compiled on first use at hand, so that no click waits for it."""
    tracer = tracer_of(tree)
    report("Outlining")
    _ = tracer.boxes, tree.moments.centroid
    if isinstance(tracer, Tracer):
        tracer.outlines([])
    return tracer


class Filters(NamedTuple):
    """Which rows are shown. None lets all pass. A row is within the `limits` if one of its regions is."""

    level: int | None = None
    kind: str | None = None
    confidence: tuple[float, float] = (0, 1)
    limits: tuple[Limit, ...] = ()
    unchecked_only: bool = False


class _State(NamedTuple):
    """All that Undo brings back."""

    context: ReviewContext
    matching: Matching
    order: ReviewOrder
    places: dict[Filters, int]
    picked: list[int]
    side: int
    by_node: bool


class Session:
    """The state that the layers and the review panel both show.

    Attributes
    ----------
    rows : int array
        The rows of `listing` that pass the filters, in the order of review: at first, least confident first.
    passes : bool array
        For every row, whether it passes the filters other than the level and `unchecked_only`.
    order : ReviewOrder
        It changes only when the user sorts the table, or solves again.
    picked : [int, int]
        The node in hand on each side, or -1.
    side : int
        Where the user picked last.
    linking : {"", "relink", "join", "example"}
        What the next click does.
    learned : weights or None
        What the user last had learned from corrections.
    stepping : bool
        Whether the user came here by stepping through the table, and so will want to go on.
    """

    changed = Signal()
    replaced = Signal()  # the matching is another, unlike after a change of filters
    selected = Signal()
    stepped = Signal()
    restored = Signal()
    refused = Signal(str)
    saved = Signal()
    abandoned = Signal(list)  # the contexts whose unsaved corrections no Undo can bring back
    example_clicked = Signal(object)

    matching: Matching
    listing: Listing
    order: ReviewOrder

    def __init__(self) -> None:
        self.context: ReviewContext | None = None
        self.filters = Filters()
        self.rows, self.passes = np.empty(0, int), np.empty(0, bool)
        self.learned: Any = None
        self._alone = self._by_node = False
        self._places: dict[Filters, int] = {}  # how far the pass through each list of rows has come
        self.picked, self.side, self.linking, self.stepping = [-1, -1], 0, "", False
        self.past: deque[_State] = deque(maxlen=_UNDO_STEPS)
        self.future: list[_State] = []

    def open(self, context: ReviewContext, matching: Matching, listing: Listing | None = None) -> None:
        """Start on a new result. The last corrected one stays one undo away, so that no work is lost."""
        states, unsaved = [*self.past, self._state()] if self.context else [], self.unsaved
        if self.context and (twin := self.context.twin) and count_decisions(twin.latest):
            order = _least_sure_first(Listing(twin.latest))
            states.insert(-1, _State(twin, twin.latest, order, {}, [-1, -1], 0, False))
        corrected = [state for state in states if corrections(state.matching)]
        self.past, self.future = deque(corrected[-1:], _UNDO_STEPS), []
        context.inputs.changed.connect(self.filter)
        self._enter(context, matching, listing)
        if lost := [old for old in unsaved if old not in self.unsaved]:
            self.abandoned.emit(lost)

    def close(self) -> None:
        """Let go of the result and its history."""
        unsaved = self.unsaved
        del self.matching, self.listing, self.order
        self.context, self.rows, self.picked = None, self.rows[:0], [-1, -1]
        self.past.clear()
        self.future.clear()
        self.replaced.emit()
        self.changed.emit()
        if unsaved:
            self.abandoned.emit(unsaved)

    @property
    def unsaved(self) -> list[ReviewContext]:
        """Those results, on show or in the history, that have unsaved corrections."""
        return [context for context in self._contexts() if context.unsaved]

    def mark_saved(self, matching: Matching) -> None:
        """Note that a file now holds this state of one of the results."""
        for context in self._contexts():
            if context.latest.tree_a is matching.tree_a and context.saved is not None:
                context.saved = matching
        self.saved.emit()

    def edit(self, matching: Matching, listing: Listing | None = None, *, solved: bool = False) -> None:
        """Take a corrected matching of the same trees, as one step that can be undone.

        One that is `solved` again has new confidences, so the review starts over from the least.
        """
        assert self.context is not None
        self.past.append(self._state())
        self.future.clear()
        self._enter(self.context, matching, listing, None if solved else self.order)

    def switch(self) -> None:
        """Go from the objects to the nested regions or back, each as it was left. It can be undone."""
        assert self.context is not None and self.context.twin is not None
        self.past.append(self._state())
        self.future.clear()
        self._enter(self.context.twin, self.context.twin.latest)

    def undo(self) -> None:
        """Take back the last correction or re-solve."""
        if self.past:
            self.future.append(self._state())
            self._restore(self.past.pop())

    def redo(self) -> None:
        """Make again what `undo` took back."""
        if self.future:
            self.past.append(self._state())
            self._restore(self.future.pop())

    def filter(self, **changes: Any) -> None:
        """Change some of the `Filters`, and list the rows that pass."""
        self.filters = self.filters._replace(**changes)
        if self.context:
            listing, filters = self.listing, self.filters
            self.passes = np.zeros(len(listing.table), bool)
            self.passes[listing.filtered(None, filters.kind, filters.confidence)] = True
            if filters.limits:
                sides = zip(self.context.measures, listing.nodes.T)
                self.passes &= np.logical_or(*(x.within(filters.limits, nodes) for x, nodes in sides))
            rows = self._passing_rows()
            self.rows = self.order.sorted(listing, rows[~(listing.checked[rows] & filters.unchecked_only)])
            self.changed.emit()

    def sort(self, column: str, rising: bool) -> None:
        """Order the rows by one of the table's columns, and start the review over."""
        self.order, self._places = ReviewOrder.of(self.listing, self.values(column), rising), {}
        self.filter()

    def values(self, column: str) -> pd.Series:
        """A column's value in every row. Measurements end in `_a` or `_b`, as in the saved table."""
        if column in self.listing.table:
            return self.listing.table[column]
        assert self.context is not None
        side = "ab".index(column[-1])
        return self.context.measures[side].values(column[:-2], self.listing.nodes[:, side]).rename(column)

    @property
    def progress(self) -> tuple[int, int]:
        """Of the matches that pass the filters, how many the user has decided on, and how many there are."""
        rows = self._passing_rows()
        firsts = rows[np.diff(self.listing.match_ids[rows], prepend=0) > 0]
        return int(self.listing.checked[firsts].sum()), len(firsts)

    def rows_on_show(self, side: int) -> np.ndarray:
        """The rows to paint. Beside the unmatched of one side, the other shows whole, to offer partners."""
        if self.filters.kind == ("only-b", "only-a")[side]:
            return self.listing.filtered(self.filters.level)
        return self._passing_rows()

    @property
    def row(self) -> int:
        """The selected row, or -1."""
        node = self.picked[self.side]
        row = self.listing.rows_of[self.side][node] if node >= 0 else -1
        if row < 0 or self._alone:
            return -1
        rows = self.listing.rows_in(self.listing.match_ids[row])
        return int(next(iter(rows[(self.listing.nodes[rows] == self.picked).all(1)]), row))

    @property
    def match_rows(self) -> np.ndarray:
        """All the rows of the selected match."""
        return self.listing.rows_in(self.listing.match_ids[self.row] if self.row >= 0 else 0)

    @property
    def rows_in_hand(self) -> np.ndarray:
        """The part of the selected match that was picked: one row, or all the links of a clicked region."""
        rows = self.match_rows
        if self._by_node:
            return rows[self.listing.nodes[rows, self.side] == self.picked[self.side]]
        return rows[rows == self.row]

    @property
    def lit(self) -> list[np.ndarray]:
        """The nodes to light up on each side: the selected match, and first of all what is in hand."""
        nodes = np.r_[[self.picked], self.listing.nodes[self.match_rows]]
        return [pd.unique(side[side >= 0]) for side in nodes.T]

    def select(self, side: int, node: int) -> None:
        """Pick up a node and its partner, or nothing if `node` is -1."""
        self._pick(side, node)
        self.linking = ""
        self.selected.emit()

    def select_pair(self, node_a: int, node_b: int, *, side: int | None = None, alone: bool = False) -> None:
        """Pick up two nodes. `alone` leaves their matches out of the selection."""
        self.picked, self.linking, self._alone = [int(node_a), int(node_b)], "", alone
        self.side, self._by_node = int(node_a < 0) if side is None else side, False
        self.selected.emit()

    def reveal(self) -> None:
        """Go to the selection's level, if another is shown."""
        row, level = self.row, self.filters.level
        if row >= 0 and level is not None and not self.listing.at_level(level)[row]:
            self.filter(level=int(self.listing.levels[row]))

    def go_to(self, row: int) -> None:
        """Select a row, and have the camera follow."""
        self.stepping = True
        self.select_pair(*self.listing.nodes[row])
        self.reveal()
        self.stepped.emit()

    def neighbour(self, step: int) -> int:
        """The first row of the match after (1) or before (-1) the user's place, wrapping round, or -1."""
        rows = self.rows[~np.isin(self.rows, self.match_rows)]
        if not len(rows):
            return -1
        places = self.order.places(self.listing)[rows]
        after = np.searchsorted(places, self._places.get(self.filters, -1), "right")
        return int(rows[np.searchsorted(places, places[(after - (step < 0)) % len(rows)])])

    def keep_place(self, row: int) -> None:
        """Have Next and Back go on from this row. A look at another region does not lose the place."""
        self._places[self.filters] = int(self.order.places(self.listing)[row])

    def adopt(self, model: Any) -> None:
        """Use learned weights from now on, or with None the method's own."""
        self.learned = model
        self.selected.emit()

    def arm(self, linking: str) -> None:
        """Say what the next click does: see `linking`."""
        self.linking = linking
        self.selected.emit()

    def click(self, side: int, node: int, linking: str = "") -> None:
        """Select a node, or link it to the one in hand on the other side."""
        starting = not self.matching.reliable and self.picked[side] < 0 <= self.picked[1 - side]
        linking = linking or self.linking or ("relink" if starting else "")
        if not linking or node < 0:
            self.stepping = False
            self.select(side, node)
        elif self.picked[1 - side] < 0:
            self.refused.emit(
                f"First select a region in {SIDES[1 - side]}, then its partner in {SIDES[side]}."
            )
        else:
            pair = [node, self.picked[1]] if side == 0 else [self.picked[0], node]
            try:
                linked = edits.link_nodes(self.matching, *pair, alone=linking == "relink")
            except ValueError as error:
                self.refused.emit(str(error))
                return
            self.edit(linked)
            self.select_pair(*pair, side=self.side)

    def _passing_rows(self) -> np.ndarray:
        level = self.filters.level
        return np.flatnonzero(self.passes if level is None else self.passes & self.listing.at_level(level))

    def _contexts(self) -> list[ReviewContext]:
        held = [self.context, *(state.context for state in (*self.past, *self.future))]
        return list(dict.fromkeys(view for context in filter(None, set(held)) for view in context.views))

    def _pick(self, side: int, node: int) -> None:
        row = self.listing.rows_of[side][node] if node >= 0 else -1
        pair = self.listing.nodes[row] if row >= 0 else np.where(np.arange(2) == side, node, -1)
        self.picked, self.side, self._alone, self._by_node = pair.tolist(), side, False, True

    def _state(self) -> _State:
        assert self.context is not None
        matching = replace(self.matching)  # a copy without its cached table
        return _State(
            self.context, matching, self.order, dict(self._places), self.picked, self.side, self._by_node
        )

    def _restore(self, state: _State) -> None:
        """Go back to a state, and to where the user was. The table stays sorted as it is."""
        order = state.order if _sorting(state.order) == _sorting(self.order) else None
        self._enter(state.context, state.matching, None, order, state)
        self.reveal()
        self.restored.emit()

    def _enter(
        self,
        context: ReviewContext,
        matching: Matching,
        listing: Listing | None = None,
        order: ReviewOrder | None = None,
        state: _State | None = None,
    ) -> None:
        self.matching, self.listing, self.linking = matching, listing or Listing(matching), ""
        context.latest = matching
        sorting = _sorting(self.order) if context is self.context else _LEAST_SURE_FIRST
        if context is not self.context:
            self.context, self.picked, self.side = context, [-1, -1], 0
            self.filters = Filters(self.listing.fullest_level())
        elif self.filters.level is not None and self.filters.level not in self.listing.levels:
            self.filters = self.filters._replace(level=self.listing.fullest_level())
        if state is not None:
            self._places, self.picked, self.side, self._by_node = state[3:]
        if order is None:
            order, self._places = ReviewOrder.of(self.listing, self.values(sorting[0]), sorting[1]), {}
        self.order, self._alone = order, False
        if self.row < 0 or self.listing.nodes[self.row].tolist() != self.picked:  # the two have parted
            self._pick(self.side, self.picked[self.side])
        self.replaced.emit()
        self.filter()
        self.selected.emit()


def _sorting(order: ReviewOrder) -> tuple[str, bool]:
    return order.column, order.rising


def _least_sure_first(listing: Listing) -> ReviewOrder:
    return ReviewOrder.of(listing, listing.table["confidence"], True)

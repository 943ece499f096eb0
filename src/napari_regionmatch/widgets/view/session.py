"""What is being reviewed: the result, its history, the filters and the selection."""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Shapes
from psygnal import Signal

from ..._kernels import in_threads
from ...layers.listing import SIDES, Listing
from ...layers.outlines import Tracer
from ...matching import edits
from ...matching.result import Matching
from ...progress import report
from ...tree.tree import Tree
from ..common.staleness import EditWatcher

_UNDO_STEPS = 200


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
    latest : Matching
        The result with its corrections, as it was last shown.
    """

    tracers: list[Tracer]
    latest: Matching
    knowledge: dict[str, Any] = field(default_factory=dict)
    inputs: EditWatcher = field(default_factory=EditWatcher)
    twin: "ReviewContext | None" = None

    @classmethod
    def of(cls, matching: Matching, **about: Any) -> "ReviewContext":
        """This reads every pixel, so widgets call it in the background."""
        report("Outlining")
        Shapes(np.eye(3, 2), shape_type="polygon")  # napari takes a second over its first polygon
        return cls(in_threads(_ready_tracer, (matching.tree_a, matching.tree_b)), matching, **about)

    @property
    def on_masks(self) -> bool:
        return all(tracer.tree.n_masks for tracer in self.tracers)

    @property
    def views(self) -> list["ReviewContext"]:
        """This and its twin, the nested regions first."""
        return sorted(filter(None, [self, self.twin]), key=lambda context: context.on_masks)


def _ready_tracer(tree: Tree) -> Tracer:
    """With all that is cached or compiled on first use at hand, so that no click waits for it."""
    tracer = Tracer(tree)
    report("Outlining")
    _ = tracer.boxes, tracer.outlines([]), tree.moments.centroid
    return tracer


class Filters(NamedTuple):
    """Which rows are shown. None lets all pass."""

    level: int | None = None
    kind: str | None = None
    confidence: tuple[float, float] = (0, 1)


class Session:
    """The state that the layers and the review panel both show.

    Attributes
    ----------
    rows : int array
        The rows of `listing` that pass the filters, in the order of review: at first, least confident first.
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
    selected = Signal()
    stepped = Signal()
    refused = Signal(str)
    example_clicked = Signal(object)

    matching: Matching
    listing: Listing

    def __init__(self) -> None:
        self.context: ReviewContext | None = None
        self.filters, self.order = Filters(), ("confidence", True)
        self.rows = np.empty(0, int)
        self.learned: Any = None
        self._alone = False
        self.picked, self.side, self.linking, self.stepping = [-1, -1], 0, "", False
        self.past: deque[tuple[ReviewContext, Matching]] = deque(maxlen=_UNDO_STEPS)
        self.future: list[tuple[ReviewContext, Matching]] = []

    def open(self, context: ReviewContext, matching: Matching, listing: Listing | None = None) -> None:
        """Start on a new result. The last corrected one stays one undo away, so that no work is lost."""
        states = [*self.past, self._state()] if self.context else []
        if self.context and self.context.twin:
            states.insert(-1, (self.context.twin, self.context.twin.latest))
        corrected = [state for state in states if len(state[1].pinned) or len(state[1].rejected)]
        self.past, self.future = deque(corrected[-1:], _UNDO_STEPS), []
        context.inputs.changed.connect(self.filter)
        self._enter(context, matching, listing)

    def close(self) -> None:
        """Let go of the result and its history."""
        del self.matching, self.listing
        self.context, self.rows, self.picked = None, self.rows[:0], [-1, -1]
        self.past.clear()
        self.future.clear()
        self.changed.emit()

    def edit(self, matching: Matching, listing: Listing | None = None) -> None:
        """Take a corrected matching of the same trees, as one step that can be undone."""
        assert self.context is not None
        self.past.append(self._state())
        self.future.clear()
        self._enter(self.context, matching, listing)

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
            self._enter(*self.past.pop())

    def redo(self) -> None:
        """Make again what `undo` took back."""
        if self.future:
            self.past.append(self._state())
            self._enter(*self.future.pop())

    def filter(self, **filters: Any) -> None:
        """Change some of the `Filters`, and list the rows that pass."""
        self.filters = self.filters._replace(**filters)
        if self.context:
            self.rows = self.listing.ordered(self.listing.filtered(*self.filters), *self.order)
            self.changed.emit()

    def rows_on_show(self, side: int) -> np.ndarray:
        """The rows to paint. Beside the unmatched of one side, the other shows whole, to offer partners."""
        if self.filters.kind == ("only-b", "only-a")[side]:
            return self.listing.filtered(*Filters(self.filters.level))
        return self.rows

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
    def lit(self) -> list[np.ndarray]:
        """The nodes to light up on each side: the selected match, and whatever else is in hand."""
        nodes = np.r_[self.listing.nodes[self.match_rows], [self.picked]]
        return [np.unique(side[side >= 0]) for side in nodes.T]

    def select(self, side: int, node: int) -> None:
        """Pick up a node and its partner, or nothing if `node` is -1."""
        row = self.listing.rows_of[side][node] if node >= 0 else -1
        pair = self.listing.nodes[row] if row >= 0 else np.where(np.arange(2) == side, node, -1)
        self.select_pair(*pair, side=side)

    def select_pair(self, node_a: int, node_b: int, *, side: int | None = None, alone: bool = False) -> None:
        """Pick up two nodes. `alone` leaves their matches out of the selection."""
        self.picked, self.linking, self._alone = [int(node_a), int(node_b)], "", alone
        self.side = int(node_a < 0) if side is None else side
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
            self.picked, self._alone = pair, False
            self.edit(linked)

    def _state(self) -> tuple[ReviewContext, Matching]:
        assert self.context is not None
        return self.context, replace(self.matching)  # a copy without its cached table

    def _enter(self, context: ReviewContext, matching: Matching, listing: Listing | None = None) -> None:
        self.matching, self.listing, self.linking = matching, listing or Listing(matching), ""
        context.latest = matching
        if context is not self.context:
            self.context, self.picked, self.side = context, [-1, -1], 0
            self.filters = Filters(self.listing.fullest_level())
        elif self.filters.level is not None and self.filters.level not in self.listing.levels:
            self.filters = self.filters._replace(level=self.listing.fullest_level())
        self.filter()
        self.selected.emit()

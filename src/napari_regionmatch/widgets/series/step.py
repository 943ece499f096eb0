"""One step of a series in the view of a pair, which does all the drawing and clicking."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal

from ...collection.series.listing import Link
from ...collection.series.steps import Pair
from ...matching.result import Matching
from ..view.arrangement import IN_STEP
from ..view.result_view import ResultView
from ..view.session import ReviewContext
from .quiet_job import QuietJob
from .session import SeriesSession

_MAX_OUTLINES = 200  # a review goes from step to step, and cannot wait for thousands at each


class StepView:
    """Keeps the pair's session and the series' in step. `pair` is the step that is asked for, or None."""

    closed = Signal()

    def __init__(self, viewer: ViewerModel, session: SeriesSession) -> None:
        self.view, self.session, self.job = ResultView.of(viewer), session, QuietJob(session.refused)
        self.pair: Pair | None = None
        self.arrangement = IN_STEP
        self._context: ReviewContext | None = None
        self._on_show: tuple[Pair, Matching] | None = None
        self._displaced: list[Any] = []  # the history of a corrected pair, whose place the step took
        self._leading = self._set_aside = False
        self.view.session.changed.connect(self._on_changed)
        self.view.session.selected.connect(self._on_selected)
        self.view.session.refused.connect(session.refused)
        session.edited.connect(self._refresh)
        session.changed.connect(self._refresh)
        session.selected.connect(self._select)

    @property
    def is_on_show(self) -> bool:
        return self._has_the_view and not self._set_aside

    @property
    def _has_the_view(self) -> bool:
        return self._context is not None and self.view.session.context is self._context

    def show(self, pair: Pair) -> None:
        """Open a step, once its pixels are read, and look at the selection if it lies there."""
        self.pair = pair
        self.job.cancel()
        if self._on_show and self._on_show[0] == pair:
            self._look()
        else:
            matching = self._matching(pair)
            self.job.start(lambda: ReviewContext.of(matching), self._open)

    def arrange(self, name: str) -> None:
        self.arrangement = name
        if self.is_on_show:
            self.view.arrange(name)
            self.view.focus()

    def hide(self) -> None:
        """Bring back the layers that the step hid. Its own are kept, since napari is slow to remove them."""
        self.job.cancel()
        if self.is_on_show:
            self.view.finish()
            for layer in self.view.own.values():
                layer.visible = False
            self.view.arrangement.restore()
        self.pair, self._on_show, self._set_aside = None, None, True

    def close(self) -> None:
        """Take the step's layers away."""
        ours = self._has_the_view
        self.hide()
        self._context = None
        if ours:
            (self.view.session.undo if self._displaced else self.view.session.close)()
            self.view.finish()

    def _matching(self, pair: Pair) -> Matching:
        series, about = self.session.series, dict[str, str]()
        for side, image in zip("ab", pair):
            about |= {f"name_{side}": series.names[image], f"unit_{side}": series.unit}
        return replace(self.session.shown(pair), metadata=about)

    def _open(self, context: ReviewContext) -> None:
        assert self.pair is not None
        camera, was_on_show = self.view.viewer.scene.camera, self.is_on_show
        centre, zoom = camera.center, camera.zoom
        self._set_aside, had_the_view = False, self._has_the_view
        with self._lead():
            self._context, self._on_show = context, (self.pair, self._matching(self.pair))
            self.view.max_outlines, self.view.arrangement.name = _MAX_OUTLINES, self.arrangement
            self.view.session.open(context, self._on_show[1])
            if not had_the_view:
                self._displaced = list(self.view.session.past)
            self._forget_edits()
            self.view.finish()
            self.view.arrange(self.arrangement)
        if was_on_show:
            camera.center, camera.zoom = centre, zoom
        self._look()

    def _forget_edits(self) -> None:
        """Their history is the series'. The pair's own Undo leads back to the pair that it had."""
        self.view.session.past.clear()
        self.view.session.past.extend(self._displaced)

    def _look(self) -> None:
        self._select()
        with self._lead():
            self.view.session.reveal()
            self.view.focus()

    def _refresh(self) -> None:
        """Show what a correction elsewhere, or its spreading, has changed in this step."""
        if self._on_show is None:
            return
        (pair, before), after = self._on_show, self._matching(self._on_show[0])
        names = ("links", "confidence", "pinned", "rejected", "pinned_unmatched", "reason")
        if not all(np.array_equal(getattr(before, name), getattr(after, name)) for name in names):
            with self._lead():
                self._on_show = pair, after
                self.view.session.edit(after)
                self._forget_edits()
                if after.mapping is not before.mapping:
                    self.view.rearrange()

    def _select(self) -> None:
        if self._on_show is None or self._leading:
            return
        link, session = self.session.link, self.view.session
        nodes = link.nodes if link and link.pair == self._on_show[0] else (-1, -1)
        with self._lead():
            session.select_pair(*nodes, side=self.session.side)
            session.arm(self.session.linking)

    def _on_changed(self) -> None:
        if self._on_show is None or self._leading:
            return
        (pair, shown), session = self._on_show, self.view.session
        if not self.is_on_show:  # its layers were deleted, or another result took their place
            self.close()
            self.closed.emit()
        elif session.matching is not shown:
            self._on_show = pair, session.matching
            self._forget_edits()
            with self._lead():
                self.session.edit((pair, shown, session.matching))

    def _on_selected(self) -> None:
        if self._on_show is None or self._leading:
            return
        link = Link(*self._on_show[0], *map(int, self.view.session.picked))
        if link != self.session.link or self.view.session.side != self.session.side:
            self.session.stepping = False
            with self._lead():
                self.session.select(link, self.view.session.side)

    @contextmanager
    def _lead(self) -> Iterator[None]:
        """Mark changes as ours, so that they are not passed back."""
        before, self._leading = self._leading, True
        try:
            yield
        finally:
            self._leading = before

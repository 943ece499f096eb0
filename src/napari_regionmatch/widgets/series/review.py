"""The Review tab of a series: its least sure links, and the corrections."""

from functools import partial

from magicgui.widgets import CheckBox, Container

from ...collection.series.links import LINK_KINDS
from ...collection.series.listing import Place
from ...matching.record import REJECTED
from ..common.controls import Choice, button, follow, row
from ..common.jobs import Message
from ..view.arrangement import IN_STEP, OVERLAID
from .lineage_panel import toggle_lineage
from .session import PINNED
from .table import LinkTable
from .view import COMMANDS, SeriesView

_WHOLE = "Whole series"
_PROMPTS = {
    "relink": "Click the right partner, in any other image. Esc cancels.",
    "join": "Click a further partner, in any other image. Esc cancels.",
}


class SeriesReviewPanel(Container):
    """The summary, table and buttons. All their state is the view's."""

    def __init__(self, view: SeriesView) -> None:
        self.view, self.session = view, view.session
        self.summary, self.cautions, self.hint = Message(), Message(), Message()
        self.showing = Choice(
            "All images behind a slider, or the two of one step, which the slider then chooses. Key: V",
            choices=[(_WHOLE, _WHOLE), ("Step: two panes", IN_STEP), ("Step: overlaid", OVERLAID)],
        )
        self.kind = Choice(
            "Which rows to list. A gap is a link that skips images; ends and begins are loose ends.",
            choices=[("All kinds", ""), *((kind, kind) for kind in (*LINK_KINDS, PINNED, REJECTED))],
        )
        self.aligned = CheckBox(
            text="Lay all on the first", tooltip="Show every image warped onto the first, or else as it is."
        )
        self.lineage_button = button(
            "Lineage", "Show the lineage below the canvas, or hide it.", partial(toggle_lineage, view)
        )
        self.buttons = {
            name: button(
                name, command.about + f" Key: {command.key}" * bool(command.key), partial(self._act, name)
            )
            for name, command in COMMANDS.items()
            if name != "Switch"
        }
        buttons = list(self.buttons.values())
        super().__init__(
            labels=False,
            widgets=[
                self.summary,
                row(self.showing, self.kind),
                self.hint,
                row(*buttons[:4]),
                row(*buttons[4:8]),
                row(*buttons[8:], self.lineage_button),
                self.aligned,
            ],
        )
        self.table = LinkTable(self.session, self._on_row)
        self.hint.min_height = 2 * self.hint.native.fontMetrics().lineSpacing()  # so that the table stays put
        self.native.layout().setSpacing(4)
        self.native.layout().insertWidget(2, self.table, 1)
        self.showing.changed.connect(self._on_showing)
        self.kind.changed.connect(self._on_kind)
        self.aligned.changed.connect(self._on_aligned)
        follow(self.session.filtered, self._on_filtered)
        follow(self.session.opened, self._on_filtered)
        follow(self.session.selected, self._on_selected)
        follow(self.session.refused, self._on_refused)
        follow(view.switched, self._on_selected)
        self._on_filtered()

    def _act(self, name: str) -> None:
        self.view.act(name)
        self.view.take_keys()

    def _on_row(self, row: int) -> None:
        self.session.go_to(row)
        self.view.take_keys()

    def _on_showing(self, name: str) -> None:
        if name == _WHOLE:
            self.view.show_all()
        else:
            self.view.step.arrange(name)
            self.view.show_step()

    def _on_kind(self, kind: str) -> None:
        self.session.filter(kind)

    def _on_aligned(self, aligned: bool) -> None:
        self.view.movie.aligned = aligned
        self.view.movie.refresh()

    def _on_refused(self, reason: str) -> None:
        self.hint.say(reason, warning=True)

    def _on_filtered(self) -> None:
        self.table.refill()
        with self.kind.changed.blocked():
            self.kind.value = self.session.kind
        self._on_selected()

    def _on_selected(self) -> None:
        session, view = self.session, self.view
        if session.state is None:
            self.cautions.caution([])
            return
        outdated = [f"'{session.inputs.edited}' has changed since. Match again"] * bool(session.inputs.edited)
        self.cautions.caution(outdated + session.listing.cautions)
        checked = session.listing.table[PINNED].sum() + (session.listing.table["kind"] == REJECTED).sum()
        self.summary.say(f"{session.listing.summary}." + f" {checked} checked." * bool(checked))
        with self.showing.changed.blocked(), self.aligned.changed.blocked():
            self.showing.value = view.step.arrangement if view.step.pair else _WHOLE
            self.aligned.value, self.aligned.enabled = view.movie.aligned, view.step.pair is None
        self.table.follow()
        for name, control in self.buttons.items():
            control.enabled = bool(COMMANDS[name].possible(view))
        self.hint.say(self._hint() + " Updating…" * session.job.running, warning=bool(session.linking))

    def _hint(self) -> str:
        session, link, listing = self.session, self.session.link, self.session.listing
        if session.linking:
            return _PROMPTS[session.linking]
        step = session.series.step(*self.view.pair)
        if not step.reliable and (self.view.step.pair or link):
            return (
                f"Refused: {step.reason.rstrip('.')}. Click an object, then its partner. "
                f"Pin two or three pairs ({len(step.pinned)} so far), then Re-solve."
            )
        if link is None or max(link.nodes) < 0:
            return "Press Next to review the least sure links, or click an object or a track."
        text = " → ".join(listing.name(end) for side in (0, 1) if (end := link.end(side)))
        text = f"Identity {listing.identity(session.in_hand)}: {text}"
        row = listing.row(link)
        if min(link.nodes) >= 0:
            return f"{text}: {listing.table.at[row, 'kind'] if row >= 0 else 'not linked'}."
        side = int(link.node_a < 0)
        if row < 0 and len(rows := listing.rows_at(Place(link.pair[side], link.nodes[side]), side)):
            return f"{text} is linked over a gap, to image {listing.link(rows[0]).pair[1 - side]}."
        return f"{text} has no partner {('after', 'before')[side]} it. Accept that, or Shift-click one."

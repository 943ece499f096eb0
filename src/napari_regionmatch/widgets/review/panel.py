"""The Review tab: browse the matches, correct them, and let the corrections spread."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from magicgui.widgets import CheckBox, Container
from psygnal import Signal
from qtpy.QtWidgets import QLabel, QSizePolicy, QTabWidget

import napari_regionmatch as rm

from ...dispatch import resolve, why_inapplicable
from ...io.exports import label_image
from ...io.report import pose
from ...layers.listing import SIDES, Listing
from ...layers.placement import LayerPlacement
from ...layers.wording import counted
from ...matching.lineage import HEAT_MAPS
from ...matching.record import REJECTED, count_decisions, decision_on
from ...matching.result import Matching
from ...tree.links import among
from ..common.controls import Choice, button, column, follow, row
from ..common.jobs import BackgroundJob, Message
from ..view.arrangement import NAMES
from ..view.result_view import ResultView
from ..view.table import MatchTable
from .actions import ACTIONS
from .decisions import DecisionTable
from .filters import FilterForm
from .trees import PairedTrees

_LEAST_PAGE = 150  # pixels
_PROMPTS = {
    "relink": "Click the right partner. Esc cancels.",
    "join": "Click the region to add to this match. Esc cancels.",
    "example": "Click a typical object in A. Esc cancels.",
}


class ReviewPanel(Container):
    """The summary, filters, lists and buttons. All their state is the session's."""

    example_clicked = Signal(object)

    def __init__(self, view: ResultView, job: BackgroundJob) -> None:
        self.view, self.session, self.job = view, view.session, job
        self.summary, self.hint = Message(), Message()
        self.cautions = Message()  # which the widget keeps above all its tabs
        self.showing = Choice(
            "Objects: one row for each cell, nucleus or other thing.\n"
            "Nested regions: pairs of regions of every size.\nEach keeps its own corrections.",
            choices=[("Objects", True), ("Nested regions", False)],
        )
        self.example_button = button(
            "Example…",
            "Wrong objects, such as nuclei for cells? Click a right one in A to find those of its size.",
            self._ask_for_example,
        )
        self.masks_button = button(
            "To layers", "Copy the objects to two Labels layers, with the table's ids.", self._add_masks
        )
        self.views = row(self.showing, self.example_button, self.masks_button)
        self.arrangement = Choice(
            "Side by side: B next to A.\nIn step: two panes on the same spot, with B turned like A.\n"
            "Overlaid: B aligned onto A.\nIn place: on your own layers, where they lie.",
            choices=NAMES,
        )
        self.lines = CheckBox(
            text="Link lines", tooltip="Draw a line from each outlined region to its partner."
        )
        self.colouring = Choice(
            "Growth: the area of a mother's daughters over her own. Daughters: how many she has.\n"
            "Mothers and daughters that reach the border of an image are left out.",
            choices=[("By match", ""), *((f"Map of {name}", name) for name in HEAT_MAPS)],
        )
        self.filters = FilterForm(self.session)
        self.buttons = {
            name: button(name, f"{action.about} Key: {action.key}", partial(self._act, name))
            for name, action in ACTIONS.items()
        }
        self.solve_button = button(
            "Re-solve", "Match again, holding to your corrections, so that they spread.", self.resolve
        )
        self.learn_button = button(
            "Learn", "Learn from your corrections, for the next pairs that you match.", self.learn
        )
        self.find_button = button(
            "Find this region", "Rank the regions of B that look like the one selected in A.", self.find
        )
        self.look_alikes = Choice(
            "The look-alikes in B, best first. Choose one to light it up.", visible=False
        )
        self.arrangement.min_width = 125
        buttons = list(self.buttons.values())
        super().__init__(
            labels=False,
            widgets=[
                self.summary,
                self.views,
                row(self.arrangement, self.colouring, self.lines),
                self.filters,
                self.hint,
                row(*buttons[:4]),
                row(*buttons[4:8]),
                row(*buttons[8:], self.solve_button, self.learn_button),
                row(self.find_button, self.look_alikes),
            ],
        )
        self.table, self.trees = MatchTable(self.session, self._on_row), PairedTrees(view)
        self.decisions = DecisionTable(view)
        self.take_back_button = button(
            "Take back",
            "Lift the selected decision, so that Re-solve is free again.",
            self.decisions.take_back,
        )
        self._lay_out_pages()
        self._found_for = -1

        self.showing.changed.connect(self._switch)
        self.arrangement.changed.connect(view.arrange)
        self.filters.measurement_chosen.connect(self._on_changed)
        self.lines.changed.connect(self._on_lines)
        self.colouring.changed.connect(self._on_colouring)
        self.look_alikes.changed.connect(self._on_look_alike)
        self.table.doubleClicked.connect(lambda _: self.session.go_to(self.session.row))
        follow(view.arranged, self._on_arranged)
        follow(self.session.changed, self._on_changed)
        follow(self.session.replaced, self.job.forget)
        follow(self.session.selected, self._on_selected)
        follow(self.session.refused, self._on_refused)
        self._on_arranged()
        self._on_changed()

    def resolve(self) -> None:
        """Match the same trees again in the background, as one step that can be undone."""
        assert self.session.context is not None
        matching, knowledge = self.session.matching, self.session.context.knowledge
        learned, masks = self.session.learned, (matching.tree_a.n_masks, matching.tree_b.n_masks)
        if learned is not None and not why_inapplicable(learned, matching.settings, *masks):
            knowledge["model"] = learned

        def work() -> tuple[Matching, Listing]:
            solved = resolve(matching, **knowledge)
            return solved, Listing(solved)

        def done(result: tuple[Matching, Listing]) -> None:
            if self.session.context is None or self.session.matching is not matching:
                raise ValueError("The matches were edited in the meantime. Press Re-solve again.")
            self.session.edit(*result, solved=True)
            self.view.rearrange()
            gained = (~among(result[0].links, np.r_[matching.links, matching.pinned])).sum()
            lost = (~among(matching.links, result[0].links)).sum()
            self.job.say(f"Solved again. Besides your own, {counted(gained, 'link')} came and {lost} went.")

        self.job.start(work, done, "Solving again")

    def learn(self) -> None:
        """Fit the matcher's weights to the corrections. They are used from now on if they help."""
        matching, session = self.session.matching, self.session

        def done(model: Any) -> None:
            if model.helped:
                session.adopt(model)
            use = (
                "Match and Re-solve use them from now on, for this kind of input; the Save tab saves them."
                if model.helped
                else ""
            )
            self.job.say(f"{model.summary()} {use}")

        self.job.start(lambda: rm.learn_weights([matching]), done, "Learning")

    def find(self) -> None:
        """List the look-alikes in B of the region selected in A."""
        matching, node, context = self.session.matching, self.session.picked[0], self.session.context

        def done(found: pd.DataFrame) -> None:
            if found.empty or self.session.context is not context:
                raise ValueError("B has no region that looks like this one.")
            names = [f"{k}. B {r.label_b} ({r.score:.2f})" for k, r in enumerate(found.itertuples(), 1)]
            self._found_for = node
            self.look_alikes.offer(list(zip(names, found["node_b"].tolist())), None)
            self._on_look_alike(self.look_alikes.value)

        self.job.start(lambda: rm.find_region(matching.tree_a, node, matching.tree_b), done, "Searching")

    def _lay_out_pages(self) -> None:
        self.pages, self.progress = QTabWidget(), QLabel()
        self.progress.setToolTip("Matches and unmatched objects that you accepted, rejected or confirmed.")
        self._record = column(self.take_back_button)
        self._record.native.layout().insertWidget(0, self.decisions, 1)
        for page, title in ((self.table, "Table"), (self.trees, "Trees"), (self._record.native, "Decisions")):
            self.pages.addTab(page, title)
        self.pages.setCornerWidget(self.progress)
        self.pages.setStyleSheet("QTabWidget::pane { border: none } QTabBar::tab { padding: 3px 5px }")
        # It takes what room is left, so that the buttons below stay in view on a small screen.
        self.pages.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.pages.setMinimumHeight(_LEAST_PAGE)
        self.native.layout().setSpacing(4)
        self.native.layout().insertWidget(self.index(self.hint), self.pages, 1)

    def _act(self, name: str) -> None:
        with self.job.guard():
            ACTIONS[name](self.session)
        self.view.take_keys()

    def _switch(self) -> None:
        self.session.switch()

    def _ask_for_example(self) -> None:
        self.session.example_clicked.disconnect()  # the answer is for the panel that asked
        self.session.example_clicked.connect(self.example_clicked)
        self.session.arm("" if self.session.linking == "example" else "example")
        self.view.take_keys()

    def _add_masks(self) -> None:
        """They start hidden, since they lie where the user's own layers do."""
        matching, viewer = self.session.matching, self.view.viewer
        for side, tree in enumerate((matching.tree_a, matching.tree_b)):
            if not tree.has_pixels:
                continue
            placement = LayerPlacement.of_side(matching, side).keywords()
            mask = label_image(tree, tree.labels)
            viewer.add_labels(mask, name=f"{SIDES[side]} objects", visible=False, **placement)
        self.view.take_keys()
        self.job.say("Added the objects as hidden Labels. Save them, or mend them and match them as masks.")

    def _on_row(self, row: int) -> None:
        self.session.keep_place(row)
        self.session.select_pair(*self.session.listing.nodes[row])
        self.view.focus(only_if_hidden=True)
        self.view.take_keys()

    def _on_look_alike(self, node: int) -> None:
        self.session.select_pair(self._found_for, node, alone=True)
        self.view.focus(only_if_hidden=True)

    def _on_lines(self, shown: bool) -> None:
        self.view.show_lines = shown
        self.view.refresh(changed=False)

    def _on_colouring(self, name: str) -> None:
        self.view.heat_map = name
        self.view.refresh()

    def _on_arranged(self) -> None:
        with self.arrangement.changed.blocked(), self.lines.changed.blocked():
            self.arrangement.value, self.lines.value = self.view.arrangement.name, self.view.show_lines
        with self.colouring.changed.blocked():
            self.colouring.value = self.view.heat_map
        self.lines.enabled = self.view.arrangement.one_canvas

    def _on_refused(self, reason: str) -> None:
        self.hint.say(reason, warning=True)

    def _on_changed(self) -> None:
        session = self.session
        if session.context is not None:
            self.filters.follow()
            self.table.measurement = self.filters.measurement.value
        self.table.refill()
        self.decisions.refill()
        if session.context is None:
            self.trees.follow()
            self.cautions.caution([])
            return
        matching = session.matching
        edited, summary = session.context.inputs.edited, matching.summary(cautions=False)
        names = " ↔ ".join(filter(None, (str(matching.metadata.get(f"name_{side}", "")) for side in "ab")))
        lines = filter(None, (names, summary[0].upper() + summary[1:]))
        self.summary.say("\n".join(lines), warning=not matching.reliable)
        self.summary.tooltip = pose(matching) or "How many matches of each kind there are."
        outdated = [f"'{edited}' has changed since. Press Match again"] * bool(edited)
        self.cautions.caution(outdated + session.context.cautions + matching.cautions())
        self.views.visible = session.context.twin is not None
        self.example_button.visible = not any(x.tree.n_masks for x in session.context.views[0].tracers)
        self.masks_button.enabled = session.context.on_masks
        with self.showing.changed.blocked():
            self.showing.value = session.context.on_masks
        self.colouring.visible = all(tree.n_masks for tree in session.listing.trees)
        checked, total = session.progress
        self.progress.setText(f"{checked:,} of {total:,} checked")
        self._on_selected()

    def _on_selected(self) -> None:
        session = self.session
        if session.context is None:
            return
        for page in (self.table, self.trees, self.decisions):
            page.follow()
        for name, action in ACTIONS.items():
            self.buttons[name].enabled = bool(action.possible(session))
        self.buttons["Accept"].text = "Confirm" if session.row >= 0 > min(session.picked) else "Accept"
        self.take_back_button.enabled = bool(decision_on(session.matching, session.picked))
        corrected = bool(count_decisions(session.matching))
        self.solve_button.enabled = corrected or bool(session.past) or session.learned is not None
        self.learn_button.enabled = corrected and session.matching.reliable
        self.find_button.enabled = session.picked[0] >= 0 and all(x.has_pixels for x in session.listing.trees)
        if session.picked[0] < 0:
            self._found_for = -1
        self.look_alikes.visible = 0 <= self._found_for == session.picked[0]
        self.hint.say(self._hint(), warning=bool(session.linking))

    def _hint(self) -> str:
        session = self.session
        if session.linking:
            return _PROMPTS[session.linking]
        if not session.matching.reliable:
            pins = len(session.matching.pinned)
            return f"Click a region, then its partner. Pin two or three pairs ({pins} so far), then Re-solve."
        if max(session.picked) < 0:
            return "Click a region, or press Next to review."
        names = [
            f"{side} {', '.join(map(str, tree.ids_of(nodes[:5])))}{'…' * (len(nodes) > 5)}"
            for side, tree, nodes in zip(SIDES, session.listing.trees, session.lit)
            if len(nodes)
        ]
        decision = decision_on(session.matching, session.picked)
        if session.row < 0:
            if decision == REJECTED:
                return f"You rejected {' ↔ '.join(names)}."
            return " looks like ".join(names) if len(names) == 2 else f"{names[0]} is not in any match."
        if len(names) == 1:
            fate = "lost" if session.picked[0] >= 0 else "new"
            if decision:
                return f"You confirmed that {names[0]} is {fate}."
            return f"{names[0]} has no partner. Shift-click one, or confirm that it is {fate}."
        return f"{' ↔ '.join(names)}: {session.listing.table.at[session.row, 'kind']}"

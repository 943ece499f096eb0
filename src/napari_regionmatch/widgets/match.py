"""The *Match regions* widget: choose two sides, press one button, review and save."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, Container, LineEdit, RadioButtons
from napari.components import ViewerModel
from napari.layers import Shapes
from qtpy.QtWidgets import QFrame, QScrollArea, QSizePolicy, QTabWidget

import napari_regionmatch as rm

from .._kernels import in_threads
from ..dispatch import resolve, why_inapplicable
from ..layers.listing import SIDES, Listing
from ..matching import edits
from ..matching.result import Matching
from ..settings import Settings
from ..tree.links import among, no_links
from .controls import FileChoice, ask_for_file, button, column, folded, follow, row
from .inputs import LayerChoices, SideInput, guess_sides
from .jobs import BackgroundJob
from .result_view import ResultView
from .review import ReviewPanel
from .saving import SavePanel
from .session import ReviewContext
from .settings_form import SettingsForm
from .sources import LayerSource, could_be_movie, inside
from .staleness import EditWatcher
from .warmup import warm_up


class MatchWidget(Container):
    """Three tabs between the result's cautions and one progress bar: Match, Review and Save."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        self.view = ResultView.of(napari_viewer)
        self.viewer, self.session, self.job = self.view.viewer, self.view.session, BackgroundJob()
        self.a, self.b = self.sides = [SideInput(self.viewer, side) for side in SIDES]
        self.method = RadioButtons(
            choices=[("Same specimen", "layout"), ("Similar objects", "appearance")],
            orientation="horizontal",
            tooltip="Same specimen: the same cells on two days, stains or microscopes, in any pose.\n"
            "Similar objects: two different embryos, say, whose parts look alike.",
        )
        self.method.value = "layout"
        self.run_button = button("Match", "Find which region of A is which region of B.", self.run, main=True)
        self.forget_button = button(
            "Stop using the learned weights",
            "Go back to the method's own weights.",
            lambda: self.session.adopt(None),
        )
        self.advanced = self._advanced_settings()
        about = "What you already know about the pair. None of it is needed."
        self.form = column(
            *self.sides,
            self.method,
            self.run_button,
            self.forget_button,
            folded("Advanced", about, self.advanced),
        )
        self.form.native.layout().setSpacing(10)
        self.form.native.layout().addStretch()
        self.review, self.saving = ReviewPanel(self.view, self.job), SavePanel(self.session)
        super().__init__(widgets=[self.review.cautions, self.job], labels=False)
        self._lay_out_tabs()

        self._user_picked = self._in_movie = False
        for side in self.sides:
            side.picked.connect(self._on_picked)
        self.method.changed.connect(self._show_options)
        follow(self.session.changed, self._on_result)
        follow(self.session.selected, self._show_options)
        for event in ("inserted", "removed", "renamed"):
            follow(self.viewer.layers.events[event], self._on_layers)
        self._on_layers()
        self._show_options()
        self._on_result()
        self.job.start(warm_up, lambda _: None, "Getting ready")

    @property
    def settings(self) -> Settings:
        return self.controls.settings

    def run(self) -> None:
        """Match the chosen layers in the background, and show the result."""
        with self.job.guard():
            self._ask()
            sources, settings = [side.source() for side in self.sides], self.settings
            _check_comparable(*sources)
            outlines = [
                s.region_of_interest(roi.layers[0]) if roi.layers else None
                for s, roi in zip(sources, self.rois)
            ]
            pins, weights, learned = _typed_pairs(self.pins.value), self.weights.path, self.session.learned
            model: Any = rm.load_model(weights) if weights and settings.method == "layout" else learned
            unused = why_inapplicable(model, settings, *(len(source.masks) for source in sources))
            earlier = self.session.matching if self.session.context and self.keep_corrections.value else None
            inputs = EditWatcher(layer for source in sources for layer in source.layers)

            def work() -> tuple[ReviewContext, Matching, Listing]:
                start = _starting_point(sources, settings, pins, earlier)
                knowledge: dict[str, Any] = {
                    f"roi_{side}": inside(shapes, tree)
                    for side, shapes, tree in zip("ab", outlines, (start.tree_a, start.tree_b))
                    if shapes is not None
                }
                knowledge["model"] = None if unused else model
                matching = resolve(start, **knowledge)
                return (
                    ReviewContext.of(matching, knowledge=knowledge, inputs=inputs),
                    matching,
                    Listing(matching),
                )

            self.job.start(work, lambda result: self._on_matched(result, unused), "Starting")

    def save_settings(self, path: Path | None = None) -> None:
        """Write the settings to a file, which is asked for if none is given."""
        with self.job.guard():
            if path := path or ask_for_file("Save the settings", "settings.yaml"):
                self.settings.save(path)
                self.job.say(f"Saved {path.name}. Give it to regionmatch with --settings.")

    def load_settings(self, path: Path | None = None) -> None:
        """Read the settings from a file, which is asked for if none is given."""
        with self.job.guard():
            if path := path or ask_for_file("Load settings"):
                self.controls.settings = settings = Settings.load(path)
                self.method.value = settings.method
                self.job.say(f"Loaded {path.name}.")

    def _advanced_settings(self) -> Container:
        self.controls = SettingsForm(
            *("aligned", "mirror", "known_scale", "tracking", "mergers", "fusions", "hierarchy"),
            *("rotation_invariant", "preset", "xi", "shape", "solver", "segmenter", "max_nodes"),
        )
        about = "A Shapes layer drawn over your own layer of {0}. Only regions mostly inside it are matched."
        self.rois = [
            LayerChoices(self.viewer, Shapes, f"Limit {side} to", about.format(side)) for side in SIDES
        ]
        self.pins = LineEdit(
            label="Known pairs", tooltip="Ids in A and in B that belong together, in the finest masks."
        )
        self.pins.native.setPlaceholderText("12=40, 13=57")
        self.weights = FileChoice("Weights", "A file of weights learned from corrections.", "*.json")
        self.keep_corrections = CheckBox(
            value=True,
            label="Keep my corrections",
            tooltip="Hold to those of the last result, where the regions are unchanged.",
        )
        self.controls.extend([*self.rois, self.pins, self.weights, self.keep_corrections])
        files = row(
            button("Save settings…", "Write these settings to a file, for batches.", self.save_settings),
            button("Load settings…", "Read settings from such a file.", self.load_settings),
        )
        return column(self.controls, files)

    def _lay_out_tabs(self) -> None:
        self.tabs = QTabWidget()
        self.tabs.setStyleSheet("QTabWidget::pane { border: none }")
        for page, title, about in (
            (self.form, "Match", "Choose the two sides."),
            (self.review, "Review", "Browse and correct the matches."),
            (self.saving, "Save", "Save the table, the result and other exports."),
        ):
            page.margins = (0, 6, 0, 0)
            scrolled = QScrollArea()
            scrolled.setWidget(page.native)
            scrolled.setWidgetResizable(True)
            scrolled.setFrameShape(QFrame.Shape.NoFrame)
            self.tabs.setTabToolTip(self.tabs.addTab(scrolled, title), about)
        self.native.layout().insertWidget(1, self.tabs, 1)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.margins, self.min_width = (6, 2, 6, 4), 350
        self._context_id = 0

    def _on_layers(self, _: Any = None) -> None:
        for part in (*self.sides, *self.rois):
            part.reset_choices()
        self._user_picked &= any(side.main is not None for side in self.sides)
        if not self._user_picked:
            for side, (images, masks) in zip(self.sides, guess_sides(self.viewer)):
                side.images.layers, side.masks.layers = images, masks
        self._ask()

    def _on_picked(self) -> None:
        self._user_picked = True
        self._ask()

    def _ask(self) -> None:
        shared = self.a.main is not None and self.a.main is self.b.main
        for frame, side in enumerate(self.sides):
            side.ask(frame if shared else None)
        if (in_movie := shared and could_be_movie(self.a.main)) != self._in_movie:
            self._in_movie = self.controls["tracking"].value = in_movie

    def _show_options(self) -> None:
        self.forget_button.visible = self.session.learned is not None
        self.controls.choose_method(self.method.value)
        self.weights.visible = self.method.value == "layout"

    def _on_matched(self, result: tuple[ReviewContext, Matching, Listing], note: str) -> None:
        self.session.open(*result)
        if corrections := len(result[1].pinned) + len(result[1].rejected):
            note = f"Held to {corrections} pinned or rejected pairs. {note}".strip()
        if note:
            self.job.say(note)

    def _on_result(self) -> None:
        context = self.session.context
        for tab in (1, 2):
            self.tabs.setTabEnabled(tab, context is not None)
        if id(context) != self._context_id:
            self._context_id = id(context)
            self.tabs.setCurrentIndex(0 if context is None else 1)


def _check_comparable(a: LayerSource, b: LayerSource) -> None:
    if len(a.placement.scale) != len(b.placement.scale):
        raise ValueError(
            f"A is {len(a.placement.scale)}D but B is {len(b.placement.scale)}D. "
            "Choose one frame of the stack, or two volumes."
        )


def _starting_point(
    sources: list[LayerSource], settings: Settings, pins: np.ndarray, earlier: Matching | None
) -> Matching:
    """The two trees with no links yet, the typed pins, and the corrections that still apply."""
    unit = sources[0].unit
    a, b = in_threads(lambda source: source.tree(settings, unit), sources)
    if len(pins) and not (a.n_masks and b.n_masks):
        raise ValueError("Known pairs name objects of masks: choose masks on both sides, or clear them.")
    pinned, rejected = np.c_[a.nodes(pins[:, 0]), b.nodes(pins[:, 1])], no_links()
    if earlier is not None:
        kept, rejected = (edits.carried_over(p, earlier, a, b) for p in (earlier.pinned, earlier.rejected))
        pinned, rejected = np.r_[pinned, kept], rejected[~among(rejected, pinned)]
    metadata = sources[0].metadata("a", unit) | sources[1].metadata("b", unit)
    return Matching(
        a, b, settings=settings, pinned=np.unique(pinned, axis=0), rejected=rejected, metadata=metadata
    )


def _typed_pairs(text: str) -> np.ndarray:
    pairs = re.findall(pattern := r"(\d{1,18})\s*(?:=|:|->|-|→)\s*(\d{1,18})(?!\d)", text)
    if re.sub(pattern, "", text).strip(",; \t\n"):
        raise ValueError(f"Write known pairs as 12=40, 13=57, not as {text.strip()!r}.")
    return np.array(pairs, np.int64).reshape(-1, 2)

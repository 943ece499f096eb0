"""The *Match regions* widget: choose two sides, press one button, review and save."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, Container, LineEdit, RadioButtons
from napari.components import ViewerModel
from napari.layers import Shapes
from qtpy.QtWidgets import QFrame, QScrollArea, QSizePolicy, QTabWidget

import napari_regionmatch as rm

from ..._kernels import in_threads
from ...collection.objects import NO_OBJECTS, model_for_regions, objects_first, objects_of
from ...dispatch import resolve, why_inapplicable
from ...layers.listing import SIDES, Listing
from ...layers.wording import counted
from ...matching import edits
from ...matching.cosegmentation.joint_cut import checked_size
from ...matching.record import count_decisions
from ...matching.result import Matching, corrections
from ...settings import Settings
from ...tree.tree import Tree
from ..alignment.panel import AlignPanel
from ..common.controls import FileChoice, ask_for_file, button, column, folded, follow, row
from ..common.inputs import LayerChoices
from ..common.jobs import BackgroundJob
from ..common.list_inputs import ObjectsInput, guess_inputs
from ..common.list_sources import in_one_frame
from ..common.panels import Panel
from ..common.settings_form import SettingsForm
from ..common.sources import LayerSource, could_be_movie, inside
from ..common.staleness import EditWatcher
from ..common.warmup import warm_up
from ..review.panel import ReviewPanel
from ..view.result_view import ResultView
from ..view.session import ReviewContext
from .saving import SavePanel

_Opened = tuple[ReviewContext, Matching, Listing]


class MatchWidget(Panel):
    """Four tabs between the result's cautions and one progress bar: Match, Review, Align and Save."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        self.view = ResultView.of(napari_viewer)
        self.viewer, self.session, self.job = self.view.viewer, self.view.session, BackgroundJob()
        self.a, self.b = self.sides = [ObjectsInput(self.viewer, side, self.job) for side in SIDES]
        self.method = RadioButtons(
            choices=[("Same specimen", "layout"), ("Similar objects", "appearance")],
            orientation="horizontal",
            tooltip="Same specimen: the same cells on two days, stains or microscopes, in any pose.\n"
            "Similar objects: two different embryos, say, whose parts look alike.",
        )
        self.method.value = "layout"
        self.object_size = LineEdit(
            label="Object size",
            tooltip="Optional: the objects' typical diameter in A, in its layer's units.\n"
            "It chooses between cells and nuclei, say.",
        )
        self.object_size.native.setPlaceholderText("automatic")
        self._size_row = column(self.object_size, labels=True)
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
            self._size_row,
            self.run_button,
            self.forget_button,
            folded("Advanced", about, self.advanced),
        )
        self.form.native.layout().setSpacing(10)
        self.form.native.layout().addStretch()
        self.review, self.saving = ReviewPanel(self.view, self.job), SavePanel(self.session)
        self.align = AlignPanel(self.view)
        super().__init__(widgets=[self.review.cautions, self.job], labels=False)
        self._lay_out_tabs()

        self._user_picked = self._in_movie = False
        for side in self.sides:
            side.picked.connect(self._on_picked)
        for changed in (self.a.changed, self.b.changed, self.method.changed, self.object_size.changed):
            changed.connect(self.job.forget)
        self.controls.changed.connect(self.job.forget)
        self.method.changed.connect(self._show_options)
        follow(self.session.changed, self._on_result)
        follow(self.session.saved, self._show_unsaved)
        follow(self.session.selected, self._offer_to_forget)
        self.review.example_clicked.connect(self.use_example)
        self.align.solve_clicked.connect(self.use_landmarks)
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
            sources = in_one_frame(sources) if settings.aligned or settings.tracking else sources
            outlines = [
                s.region_of_interest(roi.layers[0]) if roi.layers else None
                for s, roi in zip(sources, self.rois)
            ]
            pins, weights, learned = _typed_pairs(self.pins.value), self.weights.path, self.session.learned
            model: Any = rm.load_model(weights) if weights and settings.method == "layout" else learned
            counts = [source.n_masks for source in sources]
            for_regions = model_for_regions(model, settings, *counts)
            unused = why_inapplicable(for_regions, settings, *counts)
            size = self._size if not any(counts) else None
            earlier = self._earlier()
            shown = self.session.matching if earlier else None
            inputs = EditWatcher(layer for source in sources for layer in source.layers)

            def work() -> _Opened:
                start = edits.with_decisions_of(earlier, _starting_point(sources, settings, pins))
                start = edits.with_landmarks_of(shown, start) if shown is not None else start
                knowledge: dict[str, Any] = {
                    f"roi_{side}": inside(shapes, tree)
                    for side, shapes, tree in zip("ab", outlines, (start.tree_a, start.tree_b))
                    if shapes is not None
                }
                knowledge["model"] = None if unused else for_regions
                context = ReviewContext.of(resolve(start, **knowledge), knowledge=knowledge, inputs=inputs)
                context.backdrops = [source.backdrop for source in sources]
                return _first_view(context, size, None if for_regions else model, earlier)

            self.job.start(work, lambda result: self._on_matched(result, unused), "Starting")

    def use_example(self, pixel: np.ndarray) -> None:
        """Find the objects again, in the background, at the size of the one at this pixel of A."""
        assert self.session.context is not None
        views, earlier = self.session.context.views, self._earlier()
        nested, model = replace(views[0]), views[-1].knowledge.get("model")
        self.session.arm("")

        def work() -> tuple[float, _Opened]:
            if not ((pixel >= 0) & (pixel < nested.latest.tree_a.shape)).all():
                raise ValueError("That click missed A. Press Example, then click an object in A.")
            size = float(f"{checked_size(nested.latest, None, pixel):.3g}")
            return size, _first_view(nested, size, model, earlier)

        def done(result: tuple[float, _Opened]) -> None:
            if self.session.context is None or self.session.context.views[0] is not views[0]:
                return
            size, nested.latest = result[0], views[0].latest  # it may have been corrected meanwhile
            self.object_size.value = f"{size:g}"
            self._on_matched(result[1], f"Found objects about {size:g} across. See Object size, on Match.")

        self.job.start(work, done, "Finding the objects")

    def use_landmarks(self) -> None:
        """Match again from the landmarks. Objects that we found are found again, under the new map."""
        assert self.session.context is not None
        views, shown = self.session.context.views, self.session.matching
        if len(views) == 1:
            self.review.resolve()
            return
        with self.job.guard():
            nested, size, earlier = replace(views[0]), self._size, [view.latest for view in views]

            def work() -> _Opened:
                nested.latest = resolve(nested.latest, landmarks=shown.landmarks, **nested.knowledge)
                return _first_view(nested, size, views[-1].knowledge.get("model"), earlier)

            def done(result: _Opened) -> None:
                if self.session.context is None or self.session.matching is not shown:
                    raise ValueError("The result was edited in the meantime. Press the button again.")
                self._on_matched(result, "")

            self.job.start(work, done, "Solving again")

    @property
    def _size(self) -> float | None:
        typed = self.object_size.value.strip().replace(",", ".")
        if typed and not (re.fullmatch(r"\d*\.?\d+", typed) and float(typed) > 0):
            raise ValueError(f"Object size must be a positive number, or empty, not {typed!r}.")
        return float(typed) if typed else None

    def _earlier(self) -> list[Matching]:
        """The results whose corrections are to be kept."""
        context = self.session.context
        return [view.latest for view in context.views] if context and self.keep_corrections.value else []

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
            *("aligned", "mirror", "known_scale", "tracking", "inside", "mergers", "fusions", "hierarchy"),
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
        self.evidence = [side.evidence[name] for name in self.a.evidence for side in self.sides]
        self.controls.extend([*self.rois, *self.evidence, self.pins, self.weights, self.keep_corrections])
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
            (self.align, "Align", "See and use the map between the two, or steer it with landmarks."),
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
        for part in (*self.sides, *self.rois, *self.evidence):
            part.reset_choices()
        self._user_picked &= any(side.lead is not None for side in self.sides)
        if not self._user_picked:
            for side, guess in zip(self.sides, guess_inputs(self.viewer)):
                if (side.images.layers, side.masks.layers, side.lists.layers) != guess:
                    side.images.layers, side.masks.layers, side.lists.layers = guess
                    self.job.forget()
        self._ask()

    def _on_picked(self) -> None:
        self._user_picked = True
        self.job.forget()
        self._ask()

    def _ask(self) -> None:
        shared = self.a.lead is not None and self.a.lead is self.b.lead
        for frame, side in enumerate(self.sides):
            side.ask(frame if shared else None)
        if (in_movie := shared and could_be_movie(self.a.lead)) != self._in_movie:
            self._in_movie = self.controls["tracking"].value = in_movie
        self._show_options()

    def _offer_to_forget(self) -> None:
        self.forget_button.visible = self.session.learned is not None

    def _show_options(self) -> None:
        self._offer_to_forget()
        self.controls.choose_method(self.method.value)
        self.weights.visible = self.method.value == "layout"
        self._size_row.visible = self.method.value == "layout" and not any(s.has_objects for s in self.sides)

    def _on_matched(self, result: _Opened, note: str) -> None:
        self._hand_over(result[0].views)
        self.session.open(*result)
        if result[0].twin and not result[0].on_masks:
            note = f"{NO_OBJECTS} {note}".strip()
        if count := count_decisions(result[1]) + result[1].landmarks.shape[1]:
            note = f"Held to {counted(count, 'correction')}. {note}".strip()
        if note:
            self.job.say(note)

    def _hand_over(self, views: list[ReviewContext]) -> None:
        """Corrections that the new results have taken over are theirs to save, if they were unsaved."""
        old = self.session.context.views if self.session.context else []
        for view in views:
            givers = [x for x in old if x.on_masks == view.on_masks and x.unsaved]
            view.saved = view.latest
            if givers and self.keep_corrections.value and corrections(view.latest):
                view.saved, givers[0].saved = (
                    Matching(view.latest.tree_a, view.latest.tree_b),
                    givers[0].latest,
                )

    def _show_unsaved(self) -> None:
        count = sum(view.unsaved for view in self.session.context.views) if self.session.context else 0
        tab = self.tabs.indexOf(self.saving.native.parent().parent())
        self.tabs.setTabText(tab, f"Save ({count:,} unsaved)" if count else "Save")

    def _on_result(self) -> None:
        context = self.session.context
        self._show_unsaved()
        for tab in range(1, self.tabs.count()):
            self.tabs.setTabEnabled(tab, context is not None)
        if id(context) != self._context_id:
            self._context_id = id(context)
            self.tabs.setCurrentIndex(0 if context is None else 2 if self.align.native.isVisible() else 1)


def _starting_point(sources: list[LayerSource], settings: Settings, pins: np.ndarray) -> Matching:
    """The two trees with no links yet, and the typed pins."""
    unit = sources[0].unit
    a, b = in_threads(lambda source: source.tree(settings, unit), sources)
    if len(pins) and not (a.n_masks and b.n_masks):
        raise ValueError("Known pairs name objects of masks: choose masks on both sides, or clear them.")
    pinned = np.unique(np.c_[_nodes_named(a, pins[:, 0]), _nodes_named(b, pins[:, 1])], axis=0)
    metadata = sources[0].metadata("a", unit) | sources[1].metadata("b", unit)
    return Matching(a, b, settings=settings, pinned=pinned, metadata=metadata)


def _first_view(context: ReviewContext, size: float | None, model: Any, earlier: list[Matching]) -> _Opened:
    """What to open: this result or, if it is on images, its objects, which become its twin."""
    knowledge = context.knowledge | {"model": model}
    if objects := objects_of(context.latest, size, **knowledge):
        shown = objects_first(context.latest, objects, size)
        objects = edits.with_decisions_of(earlier, objects)
        if count_decisions(objects):
            objects = resolve(objects, **knowledge)
        context.twin = ReviewContext.of(objects, knowledge=knowledge, inputs=context.inputs, twin=context)
        context.twin.backdrops = context.backdrops
        context = context.twin if shown else context
    return context, context.latest, Listing(context.latest)


def _typed_pairs(text: str) -> np.ndarray:
    """(K, 2) ids as text. Those that are not numbers are paired by "=" alone."""
    for pattern in (
        r"(\d+)\s*(?:=|:|->|-|→)\s*(\d+)",
        r"([^=,;\s][^=,;]*?)\s*=\s*([^=,;\s](?:[^=,;]*[^=,;\s])?)",
    ):
        if not re.sub(pattern, "", text).strip(",; \t\n"):
            return np.array(re.findall(pattern, text), str).reshape(-1, 2)
    raise ValueError(f"Write known pairs as 12=40, 13=57, not as {text.strip()!r}.")


def _nodes_named(tree: Tree, ids: np.ndarray) -> np.ndarray:
    if tree.names is None or tree.names.dtype.kind != "U":
        for name in ids.tolist():
            if not re.fullmatch(r"-?\d{1,18}", name):
                raise ValueError(f"Write known pairs as 12=40, 13=57: there is no id {name!r}.")
    return tree.nodes(ids)

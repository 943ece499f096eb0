"""The *Match a series* widget: one identity for each object across many images, and its review."""

from dataclasses import replace

from magicgui.widgets import CheckBox, FloatSpinBox, SpinBox
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from qtpy.QtWidgets import QFrame, QScrollArea, QSizePolicy, QTabWidget

from ...collection.series.corrections import decisions, with_earlier_corrections
from ...collection.series.listing import SeriesListing
from ...collection.series.series import Series, match_series
from ...layers.placement import LayerPlacement
from ...settings import Settings
from ..common.controls import button, column, folded, follow, follow_layers
from ..common.inputs import LayerChoices, candidates
from ..common.jobs import BackgroundJob
from ..common.panels import Panel
from ..common.settings_form import SettingsForm
from ..common.sources import DEPTH, LayerSource, could_be_movie
from ..common.staleness import EditWatcher
from .coordinates import ObjectChoices, coordinate_sources, is_coordinates, likely_movies
from .lineage_panel import toggle_lineage
from .review import SeriesReviewPanel
from .saving import SeriesSavePanel
from .view import SeriesView


class SeriesWidget(Panel):
    """Three tabs between the series' cautions and one progress bar: Match, Review and Save."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        self.view, self.job = SeriesView.of(napari_viewer), BackgroundJob()
        self.viewer, self.session = self.view.viewer, self.view.session
        self.masks = ObjectChoices(
            self.viewer,
            Labels,
            "Masks",
            "One layer for each image, in order; or one stack. Points and Shapes layers serve too.",
            "Add the next.",
        )
        self.images = LayerChoices(
            self.viewer,
            Image,
            "Images",
            "Each mask's image, for intensities; or images alone, to be cut into objects.",
            "Add the next.",
        )
        self.gap = SpinBox(
            label="Gap", value=1, max=20, tooltip="For how many images in a row an object may be missing."
        )
        self.object_size = FloatSpinBox(
            label="Object size",
            max=1e6,
            step=1,
            tooltip="Optional: the objects' typical diameter in the first image, in its layer's units.\n"
            "It chooses between cells and nuclei, say.",
        )
        self.object_size.native.setSpecialValueText("automatic")
        self.controls = SettingsForm("aligned", "mirror", "known_scale", "mergers", "fusions")
        self.keep_corrections = CheckBox(
            value=True,
            label="Keep my corrections",
            tooltip="Hold to those of the last series, where the objects are unchanged.",
        )
        self.controls.append(self.keep_corrections)
        self.tracking = CheckBox(
            text="Frames of one movie",
            tooltip="The images are related for certain, and roughly in place. Not for days or sections.",
        )
        self.run_button = button(
            "Match series", "Follow each object through the images.", self.run, main=True
        )
        advanced = folded("Advanced", "What is known already. The defaults need no tuning.", self.controls)
        choices = column(self.masks, self.images, self.object_size, self.gap, labels=True)
        self.form = column(choices, self.tracking, self.run_button, advanced)
        self.form.native.layout().setSpacing(10)
        self.form.native.layout().addStretch()
        self.review, self.saving = SeriesReviewPanel(self.view), SeriesSavePanel(self.view)
        super().__init__(widgets=[self.review.cautions, self.job], labels=False)
        self._lay_out_tabs()
        self._picked = self._in_movie = False
        self.masks.picked.connect(self._on_picked)
        self.images.picked.connect(self._on_picked)
        follow_layers(self.viewer, self._on_layers)
        follow(self.session.opened, self._on_opened)
        follow(self.session.selected, self._on_selected)
        self._on_layers()
        self._on_opened()

    @property
    def series(self) -> Series | None:
        """The series with all its corrections so far."""
        return self.session.state and self.session.state.settled()

    def run(self) -> None:
        """Match the chosen layers in the background, and add their identities and tracks."""
        with self.job.guard():
            masks, images = self.masks.layers, self.images.layers
            inputs = EditWatcher([*masks, *images])
            settings = replace(self.controls.settings, tracking=self.tracking.value)
            gap, in_stack = self.gap.value, len(masks or images) == 1
            size = None if masks else self.object_size.value or None
            if any(map(is_coordinates, masks)):
                sources, placement = coordinate_sources(masks, images)
            else:
                sources = _sources(masks, images)
                placement = _placement(sources[0], (masks or images)[0] if in_stack else None)
            earlier = self.session.state if self.keep_corrections.value else None

            def work() -> SeriesListing:
                about = {"placement": placement.to_json(), "in_stack": in_stack}
                series = replace(_matched(sources, settings, gap, size), metadata=about)
                return SeriesListing(with_earlier_corrections(series, earlier.series) if earlier else series)

            def done(listing: SeriesListing) -> None:
                self.view.show_all()  # a step would bring back the layers that are hidden below
                for layer in masks if in_stack else [*masks, *images]:  # the new stacks stand for them
                    layer.visible = False
                files = [layer.source.path for layer in [*masks, *images] if layer.source.path]
                self.view.open(listing, inputs=inputs, files=files, has_own_images=in_stack)
                if held := len(decisions(listing.series)):
                    self.job.say(f"Held to {held} of your corrections.")

            self.job.start(work, done, "Starting")

    def open(self, series: Series) -> None:
        """Show a series that was matched elsewhere."""
        self.view.open(SeriesListing(series))
        self.view.movie.finish()

    def _lay_out_tabs(self) -> None:
        self.tabs = QTabWidget()
        self.tabs.setStyleSheet("QTabWidget::pane { border: none }")
        for page, title in ((self.form, "Match"), (self.review, "Review"), (self.saving, "Save")):
            page.margins = (0, 6, 0, 0)
            scrolled = QScrollArea()
            scrolled.setWidget(page.native)
            scrolled.setWidgetResizable(True)
            scrolled.setFrameShape(QFrame.Shape.NoFrame)
            self.tabs.addTab(scrolled, title)
        self.native.layout().insertWidget(1, self.tabs, 1)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.margins, self.min_width = (6, 2, 6, 4), 350

    def _on_opened(self) -> None:
        is_open = self.session.state is not None
        for tab in (1, 2):
            self.tabs.setTabEnabled(tab, is_open)
        self.tabs.setCurrentIndex(int(is_open))
        toggle_lineage(self.view, shown=is_open)
        self._on_selected()

    def _on_selected(self) -> None:
        self.tabs.setTabText(2, f"Save ({count:,} unsaved)" if (count := self.session.unsaved) else "Save")
        if self.session.link and not self.job.running:
            self.job.say("")

    def _on_layers(self, _: object = None) -> None:
        self.masks.reset_choices()
        self.images.reset_choices()
        if not self._picked:
            masks = candidates(self.viewer, Labels) or likely_movies(self.viewer)
            self.masks.layers = [layer for layer in masks if layer.ndim == masks[0].ndim]
            images = [] if masks else candidates(self.viewer, Image)
            self.images.layers = [layer for layer in images if layer.ndim == images[0].ndim]
        self._suit_the_layers()

    def _on_picked(self) -> None:
        self._picked = True
        self._suit_the_layers()

    def _suit_the_layers(self) -> None:
        """Tracking is suggested only when the kind of input changes, so that the user's own choice stays."""
        self.object_size.visible = not self.masks.layers
        layers = self.masks.layers or self.images.layers
        if (in_movie := len(layers) == 1 and could_be_movie(layers[0])) != self._in_movie:
            self._in_movie = self.tracking.value = in_movie


def _sources(masks: list[Layer], images: list[Layer]) -> list[LayerSource]:
    """One for each layer, or for each entry of one stack's first axis."""
    layers = masks or images
    if not layers or (len(layers) == 1 and layers[0].ndim == 2):
        raise ValueError("Choose at least two images or their masks, or one stack of them.")
    if masks and len(images) not in (0, len(masks)):
        raise ValueError(
            f"There are {len(masks)} masks but {len(images)} images: choose one for each, or none."
        )
    for image, mask in zip(images, masks):
        if image.ndim != mask.ndim:
            raise ValueError(f"'{image.name}' has {image.ndim} axes, but '{mask.name}' has {mask.ndim}.")
    if len(layers) > 1:
        return [
            LayerSource.of(images[k : k + 1], masks[k : k + 1], [DEPTH] * (layer.ndim - 2), 0)
            for k, layer in enumerate(layers)
        ]
    depth = [DEPTH] * (layers[0].ndim - 3)
    return [
        LayerSource.of(images, masks, [frame, *depth], 0) for frame in range(layers[0].level_shapes[0][0])
    ]


def _matched(sources: list[LayerSource], settings: Settings, gap: int, size: float | None) -> Series:
    unit = sources[0].unit
    trees = (source.tree(settings, unit) for source in sources)
    series = match_series(
        trees, names=[source.name for source in sources], gap=gap, object_size=size, settings=settings
    )
    return replace(series, unit=sources[0].metadata("a", unit)["unit_a"])


def _placement(first: LayerSource, stack: Layer | None) -> LayerPlacement:
    """Where the first image lies, behind an axis of images: the stack's own, if there is one."""
    if stack is None:
        return first.placement.stacked()
    return first.placement.stacked(
        stack.scale[0], stack.translate[0], str(stack.units[0]), stack.axis_labels[0]
    )

"""The *Match a series* widget: one identity for each object across many images."""

from dataclasses import replace
from pathlib import Path

from magicgui.types import FileDialogMode
from magicgui.widgets import CheckBox, SpinBox, show_file_dialog
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from ...collection.series.files import SERIES, write_series
from ...collection.series.series import Series, match_series
from ...collection.series.stacks import IMAGES, MASKS, TRACKS, LayerData, SeriesStacks
from ...io.outputs import ResultFolder
from ...layers.placement import LayerPlacement
from ...settings import Settings
from ..common.controls import ask_for_file, button, column, folded, follow_layers, row, unproxied
from ..common.inputs import LayerChoices, candidates
from ..common.jobs import BackgroundJob, Message
from ..common.own_layers import OwnLayers
from ..common.panels import Panel
from ..common.settings_form import SettingsForm
from ..common.sources import DEPTH, LayerSource, could_be_movie
from ..common.staleness import EditWatcher


class SeriesWidget(Panel):
    """The choice of masks or images. The result is a stack of identities and a Tracks layer."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        self.viewer = unproxied(napari_viewer)
        self.own, self.job, self.summary = OwnLayers(self.viewer), BackgroundJob(), Message()
        self.masks = LayerChoices(
            self.viewer, Labels, "Masks", "One layer for each image, in order; or one stack.", "Add the next."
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
        self.aligned = CheckBox(
            text="Lay all on the first", tooltip="Show every image warped onto the first, or else as it is."
        )
        self.controls = SettingsForm("aligned", "mirror", "known_scale", "mergers", "fusions")
        self.tracking = CheckBox(
            text="Frames of one movie",
            tooltip="The images are related for certain, and roughly in place. Not for days or sections.",
        )
        self.ctc = CheckBox(
            text="Add Cell Tracking Challenge files",
            tooltip="Also write maskT.tif and res_track.txt to the folder.",
        )
        self.file_button = button(
            "Save as one file…", "The whole series. Drop the file on napari to open it again.", self.save_file
        )
        self.run_button = button(
            "Match series", "Follow each object through the images.", self.run, main=True
        )
        self.save_button = button(
            "Save to a folder…", "The object-by-image table, lineage, measurements and masks.", self.save
        )
        self.cautions = Message()
        self.results = column(
            self.cautions, self.summary, self.aligned, self.ctc, row(self.file_button, self.save_button)
        )
        advanced = folded("Advanced", "What is known already. The defaults need no tuning.", self.controls)
        choices = column(self.masks, self.images, self.gap, labels=True)
        super().__init__(
            widgets=[choices, self.tracking, self.run_button, advanced, self.results, self.job], labels=False
        )
        self.min_width = 280
        self.series: Series | None = None
        self._inputs, self._picked, self._in_stack = EditWatcher(), False, False
        self._in_movie = False
        self._files: list[str] = []
        self.masks.picked.connect(self._on_picked)
        self.images.picked.connect(self._on_picked)
        self.aligned.changed.connect(self._repaint)
        follow_layers(self.viewer, self._on_layers)
        self._on_layers()

    def run(self) -> None:
        """Match the chosen layers in the background, and add their identities and tracks."""
        with self.job.guard():
            masks, images = self.masks.layers, self.images.layers
            sources, inputs = _sources(masks, images), EditWatcher([*masks, *images])
            settings = replace(self.controls.settings, tracking=self.tracking.value)
            gap, in_stack = self.gap.value, len(masks or images) == 1
            placement = _placement(sources[0], (masks or images)[0] if in_stack else None)

            def work() -> tuple[Series, list[LayerData]]:
                about = {"placement": placement.to_json(), "in_stack": in_stack}
                series = replace(_matched(sources, settings, gap), metadata=about)
                return series, SeriesStacks.usual(series).layers(with_images=not in_stack)

            def done(result: tuple[Series, list[LayerData]]) -> None:
                self._inputs, self._in_stack = inputs, in_stack
                self._files = [layer.source.path for layer in [*masks, *images] if layer.source.path]
                inputs.changed.connect(self._describe)
                for layer in masks if in_stack else [*masks, *images]:  # the new stacks stand for them
                    layer.visible = False
                self._take(*result)

            self.job.start(work, done, "Starting")

    def open(self, series: Series) -> None:
        """Show a series that was matched elsewhere."""
        self._inputs, self._in_stack, self._files = EditWatcher(), False, []
        self._take(series, SeriesStacks.usual(series).layers())

    def save_file(self, path: Path | None = None) -> None:
        """Write the series file, which is asked for if none is given."""
        with self.job.guard():
            if (series := self.series) is not None and (
                chosen := path or ask_for_file("Save the series", SERIES)
            ):
                self.job.start(
                    lambda: series.save(chosen), lambda _: self.job.say(f"Saved {chosen}."), "Saving"
                )

    def save(self, folder: Path | None = None) -> None:
        """Write the series into a folder, which is asked for if none is given."""
        series, aligned, ctc = self.series, self.aligned.value, self.ctc.value
        chosen = folder or show_file_dialog(FileDialogMode.EXISTING_DIRECTORY, "Save the series")
        if series is not None and chosen:
            out = ResultFolder(chosen, self._files)
            self.job.start(
                lambda: write_series(series, out, aligned=aligned, ctc=ctc),
                lambda problems: self.job.say(" ".join([f"Saved to {chosen}.", *problems])),
                "Saving",
            )

    def _repaint(self, aligned: bool) -> None:
        if (series := self.series) is not None:
            with_images = aligned or not self._in_stack
            self.job.start(lambda: SeriesStacks(series, aligned).layers(with_images=with_images), self._show)

    def _take(self, series: Series, layers: list[LayerData]) -> None:
        self.series = series
        with self.aligned.changed.blocked():
            self.aligned.value = SeriesStacks.usual(series).aligned
        self._show(layers)

    def _show(self, layers: list[LayerData]) -> None:
        self.own.take_over(IMAGES, MASKS, TRACKS)
        for role in self.own.keys() - {options["name"] for _, options, _ in layers}:
            self.viewer.layers.remove(self.own[role])
        for data, options, kind in layers:
            layer = self.own.put(options["name"], kind, data, **options)
            if kind == "image":
                layer.reset_contrast_limits()
        self.own[MASKS].editable = False
        self.viewer.layers.selection.active = self.own[MASKS]
        self.results.visible = True
        self._describe()

    def _describe(self) -> None:
        if self._inputs.edited:
            self.summary.say(f"'{self._inputs.edited}' has changed since. Match again.", warning=True)
        elif self.series is not None:
            summary = self.series.summary(cautions=False)
            self.summary.say(f"{summary}. Hover over an object to see its id in each image.")
            self.cautions.caution(self.series.cautions())

    def _on_layers(self, _: object = None) -> None:
        self.masks.reset_choices()
        self.images.reset_choices()
        if not self._picked:
            masks = candidates(self.viewer, Labels)
            self.masks.layers = [layer for layer in masks if layer.ndim == masks[0].ndim]
            images = [] if masks else candidates(self.viewer, Image)
            self.images.layers = [layer for layer in images if layer.ndim == images[0].ndim]
        self._suggest_tracking()
        self.results.visible = self.series is not None

    def _on_picked(self) -> None:
        self._picked = True
        self._suggest_tracking()

    def _suggest_tracking(self) -> None:
        """Only when the kind of input changes, so that the user's own choice stays."""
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


def _matched(sources: list[LayerSource], settings: Settings, gap: int) -> Series:
    unit = sources[0].unit
    trees = (source.tree(settings, unit) for source in sources)
    series = match_series(trees, names=[source.name for source in sources], gap=gap, settings=settings)
    return replace(series, unit=sources[0].metadata("a", unit)["unit_a"])


def _placement(first: LayerSource, stack: Layer | None) -> LayerPlacement:
    """Where the first image lies, behind an axis of images: the stack's own, if there is one."""
    if stack is None:
        return first.placement.stacked()
    return first.placement.stacked(
        stack.scale[0], stack.translate[0], str(stack.units[0]), stack.axis_labels[0]
    )

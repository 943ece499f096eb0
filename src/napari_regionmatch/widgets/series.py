"""The *Match a series* widget: one identity for each object across many images."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.types import FileDialogMode
from magicgui.widgets import CheckBox, Container, SpinBox, show_file_dialog
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from ..collection.series.files import write_series
from ..collection.series.series import Series, match_series
from ..io.exports import resampled
from ..io.outputs import ResultFolder
from ..progress import report
from ..settings import Settings
from .controls import button, column, folded, follow_layers, unproxied
from .inputs import LayerChoices, candidates
from .jobs import BackgroundJob, Message
from .own_layers import OwnLayers
from .settings_form import SettingsForm
from .sources import DEPTH, LayerSource
from .staleness import EditWatcher

_IMAGES, _MASKS, _TRACKS = "Series images", "Series identities", "Series tracks"


@dataclass(frozen=True, eq=False)
class SeriesStacks:
    """A series as arrays with a first axis of images."""

    series: Series
    masks: np.ndarray
    images: np.ndarray | None
    tracks: np.ndarray
    graph: dict[int, list[int]]

    @classmethod
    def of(cls, series: Series, *, aligned: bool, with_images: bool) -> "SeriesStacks":
        """With `aligned`, each image that a chain of matches reaches is laid on the first."""
        (tracks, graph), masks, images = series.tracks(), [], []
        for k, tree in enumerate(series.trees):
            report("Painting", k / len(series.trees))
            onto_first = series.mappings[k].inverse if aligned and k and k in series.mappings else None
            masks.append(onto_first.warp(series.renumbered(k)) if onto_first else series.renumbered(k))
            if onto_first:
                tracks[tracks[:, 1] == k, 2:] = onto_first(tracks[tracks[:, 1] == k, 2:])
            if with_images and tree.image is not None:
                image = resampled(tree, onto_first) if onto_first else tree.image
                images.append(image.reshape(*masks[-1].shape, -1).max(-1))
        return cls(series, _stacked(masks), _stacked(images) if images else None, tracks, graph)


def _stacked(arrays: list[np.ndarray]) -> np.ndarray:
    shape = np.max([array.shape for array in arrays], 0)
    return np.stack(
        [np.pad(array, [(0, n) for n in np.subtract(shape, array.shape).tolist()]) for array in arrays]
    )


class SeriesWidget(Container):
    """The choice of masks. The result is a stack of identities and a Tracks layer."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        self.viewer = unproxied(napari_viewer)
        self.own, self.job, self.summary = OwnLayers(self.viewer), BackgroundJob(), Message()
        self.masks = LayerChoices(
            self.viewer, Labels, "Masks", "One layer for each image, in order; or one stack.", "Add the next."
        )
        self.images = LayerChoices(
            self.viewer, Image, "Images", "Optional: each mask's image, for intensities.", "Add the next."
        )
        self.gap = SpinBox(
            label="Gap", value=1, max=20, tooltip="For how many images in a row an object may be missing."
        )
        self.aligned = CheckBox(
            text="Lay all on the first", tooltip="Show every image warped onto the first, or else as it is."
        )
        self.controls = SettingsForm("aligned", "mirror", "known_scale", "mergers")
        self.run_button = button(
            "Match series", "Follow each object through the images.", self.run, main=True
        )
        self.save_button = button(
            "Save to a folder…", "The object-by-image table, lineage, measurements and masks.", self.save
        )
        self.cautions = Message()
        self.results = column(self.cautions, self.summary, self.aligned, self.save_button)
        advanced = folded("Advanced", "What is known already. The defaults need no tuning.", self.controls)
        choices = column(self.masks, self.images, self.gap, labels=True)
        super().__init__(widgets=[choices, self.run_button, advanced, self.results, self.job], labels=False)
        self.min_width = 280
        self.series: Series | None = None
        self._inputs, self._picked, self._in_stack = EditWatcher(), False, False
        self._placement: dict[str, Any] = {}
        self._files: list[str] = []
        self.masks.picked.connect(lambda: setattr(self, "_picked", True))
        self.aligned.changed.connect(self._repaint)
        follow_layers(self.viewer, self._on_layers)
        self._on_layers()

    def run(self) -> None:
        """Match the chosen masks in the background, and add their identities and tracks."""
        with self.job.guard():
            masks, images = self.masks.layers, self.images.layers
            sources, inputs = _sources(masks, images), EditWatcher([*masks, *images])
            settings, gap, in_stack = self.controls.settings, self.gap.value, len(masks) == 1
            placement = _placement(sources[0], masks[0] if in_stack else None)

            def work() -> SeriesStacks:
                series = _matched(sources, settings, gap)
                return SeriesStacks.of(series, aligned=not in_stack, with_images=not in_stack)

            def done(stacks: SeriesStacks) -> None:
                self._inputs, self._placement, self._in_stack = inputs, placement, in_stack
                self._files = [layer.source.path for layer in [*masks, *images] if layer.source.path]
                inputs.changed.connect(self._describe)
                with self.aligned.changed.blocked():
                    self.aligned.value = not in_stack
                for layer in [*masks, *images][: 1 if in_stack else None]:  # the new stacks stand for them
                    layer.visible = False
                self._show(stacks)

            self.job.start(work, done, "Starting")

    def save(self, folder: Path | None = None) -> None:
        """Write the series into a folder, which is asked for if none is given."""
        series, aligned = self.series, self.aligned.value
        chosen = folder or show_file_dialog(FileDialogMode.EXISTING_DIRECTORY, "Save the series")
        if series is not None and chosen:
            out = ResultFolder(chosen, self._files)
            self.job.start(
                lambda: write_series(series, out, aligned=aligned),
                lambda problems: self.job.say(" ".join([f"Saved to {chosen}.", *problems])),
                "Saving",
            )

    def _repaint(self, aligned: bool) -> None:
        if (series := self.series) is not None:
            with_images = aligned or not self._in_stack
            self.job.start(
                lambda: SeriesStacks.of(series, aligned=aligned, with_images=with_images), self._show
            )

    def _show(self, stacks: SeriesStacks) -> None:
        self.series = stacks.series
        self.own.take_over(_IMAGES, _MASKS, _TRACKS)
        for role, wanted in ((_IMAGES, stacks.images is not None), (_TRACKS, len(stacks.tracks))):
            if role in self.own and not wanted:
                self.viewer.layers.remove(self.own[role])
        if stacks.images is not None:
            self.own.put(
                _IMAGES, "image", stacks.images, rgb=False, **self._placement
            ).reset_contrast_limits()
        table = stacks.series.table()
        features = table.set_axis(table["identity"]).reindex(range(len(table) + 1)).reset_index(drop=True)
        self.own.put(_MASKS, "labels", stacks.masks, features=features, **self._placement).editable = False
        if len(stacks.tracks):
            self.own.put(_TRACKS, "tracks", stacks.tracks, graph=stacks.graph, **self._placement)
        self.viewer.layers.selection.active = self.own[_MASKS]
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
        self.results.visible = self.series is not None


def _sources(masks: list[Layer], images: list[Layer]) -> list[LayerSource]:
    """One for each layer, or for each entry of one stack's first axis."""
    if not masks or (len(masks) == 1 and masks[0].ndim == 2):
        raise ValueError("Choose the masks of at least two images, or one stack of them.")
    if len(images) not in (0, len(masks)):
        raise ValueError(
            f"There are {len(masks)} masks but {len(images)} images: choose one for each, or none."
        )
    for image, mask in zip(images, masks):
        if image.ndim != mask.ndim:
            raise ValueError(f"'{image.name}' has {image.ndim} axes, but '{mask.name}' has {mask.ndim}.")
    if len(masks) > 1:
        return [
            LayerSource.of(images[k : k + 1], [m], [DEPTH] * (m.ndim - 2), 0) for k, m in enumerate(masks)
        ]
    depth = [DEPTH] * (masks[0].ndim - 3)
    return [LayerSource.of(images, masks, [frame, *depth], 0) for frame in range(masks[0].level_shapes[0][0])]


def _matched(sources: list[LayerSource], settings: Settings, gap: int) -> Series:
    unit = sources[0].unit
    trees = [source.tree(settings, unit) for source in sources]
    series = match_series(trees, names=[source.name for source in sources], gap=gap, settings=settings)
    return replace(series, unit=sources[0].metadata("a", unit)["unit_a"])


def _placement(first: LayerSource, stack: Layer | None) -> dict[str, Any]:
    """Where the first image lies, behind an axis of images: the stack's own, if there is one."""
    own = first.placement
    scale, translate, unit, label = (1, 0, "pixel", "image")
    if stack is not None:
        scale, translate, unit, label = (
            stack.scale[0],
            stack.translate[0],
            stack.units[0],
            stack.axis_labels[0],
        )
    affine = np.eye(len(own.affine) + 1)
    affine[1:, 1:] = own.affine
    return {
        "scale": np.r_[scale, own.scale],
        "translate": np.r_[translate, own.translate],
        "affine": affine,
        "units": (unit, *(own.units or ())),
        "axis_labels": (label, *(own.axis_labels or ())),
    }

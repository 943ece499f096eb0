"""The *Segmentation tree* widget: browse an image's nested regions, level by level."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from magicgui.widgets import Slider
from napari.components import ViewerModel
from napari.layers import Image

from ...io.measurements import measurements
from ...layers.drawing import Recoloured, label_dtype, pyramid
from ...layers.placement import LayerPlacement
from ...settings import Settings
from ...tree.levels import levels
from ...tree.tree import Tree
from ..common.controls import button, column, folded, follow, follow_layers, unproxied
from ..common.inputs import SideInput, candidates, offered
from ..common.jobs import BackgroundJob, Message
from ..common.own_layers import OwnLayers, as_levels
from ..common.panels import Panel
from ..common.settings_form import SettingsForm
from ..common.sources import LayerSource
from ..common.staleness import EditWatcher
from ..common.warmup import warm_up_trees

_ROLE = "tree"
_EAGER_PIXELS = 2**22  # beyond this, a move of the slider looks up only the pixels in view


@dataclass(frozen=True, eq=False)
class TreeLevels:
    """A tree's levels. A region's label is its node plus one, and its row in `features`."""

    name: str
    tree: Tree
    placement: LayerPlacement
    labels: np.ndarray
    counts: list[int]
    features: pd.DataFrame

    @classmethod
    def of(cls, source: LayerSource, settings: Settings) -> "TreeLevels":
        tree = source.tree(settings, source.unit)
        labels = (levels(tree) + 1).astype(label_dtype(len(tree)))
        features = measurements(tree, np.arange(len(tree))).drop(columns="unit", errors="ignore")
        features["parent"] = tree.parents + 1
        features = features.reindex(np.arange(-1, len(tree)), fill_value=0).reset_index(drop=True)
        counts = [int(np.count_nonzero(np.bincount(level)[1:])) for level in labels]
        return cls(source.name, tree, source.placement, labels, counts, features)

    def view_of(self, level: int) -> list[Any]:
        """A level's label image, as a lazy pyramid if it is large."""
        leaves, labels = self.tree.leaves, self.labels[level]
        if leaves.size <= _EAGER_PIXELS:
            return [labels.take(leaves)]
        return [Recoloured(sparse, labels) for sparse in pyramid(leaves, leaves.ndim)]


class TreeWidget(Panel):
    """The choice of an image, and a slider through its tree's levels."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        self.viewer = unproxied(napari_viewer)
        self.own, self.job, self.summary = OwnLayers(self.viewer), BackgroundJob(), Message()
        self.input, self.controls = SideInput(self.viewer), SettingsForm("segmenter", "max_nodes")
        self.input.masks.visible = False
        self.run_button = button("Build tree", "Cut the image into nested regions.", self.run, main=True)
        self.level = Slider(label="Level", max=0, tooltip="From a few large regions to many small ones.")
        self.keep_button = button(
            "Keep this level", "Copy the level on show to a Labels layer of its own.", self.keep
        )
        slider = column(self.level, labels=True)
        slider.tooltip = self.level.tooltip  # for its number too
        self.browser = column(slider, self.summary, self.keep_button)
        advanced = folded("Advanced", "How the image is cut. The defaults need no tuning.", self.controls)
        super().__init__(
            widgets=[self.input, self.run_button, advanced, self.browser, self.job], labels=False
        )
        self.min_width = 280
        self.result: TreeLevels | None = None
        self._inputs = EditWatcher()
        self.level.changed.connect(self._show_level)
        self.input.picked.connect(self._on_layers)
        follow_layers(self.viewer, self._on_layers)
        self._on_layers()
        self.job.start(warm_up_trees, lambda _: None, "Getting ready")

    def run(self) -> None:
        """Build the chosen image's tree in the background, and show its finest natural level."""
        with self.job.guard():
            self.input.ask()
            source, settings = self.input.source(), self.controls.settings
            inputs = EditWatcher(source.layers)
            self.job.start(
                lambda: TreeLevels.of(source, settings), lambda r: self._show(r, inputs), "Starting"
            )

    def keep(self) -> None:
        """Add the level on show as an ordinary layer, which can be edited and matched."""
        assert self.result is not None
        result, level = self.result, self.level.value
        self.viewer.add_labels(
            result.labels[level].take(result.tree.leaves),
            name=f"{result.name} level {level}",
            features=result.features,
            **result.placement.keywords(),
        )

    def _show(self, result: TreeLevels, inputs: EditWatcher) -> None:
        self.result, self._inputs = result, inputs
        follow(inputs.changed, self._describe)
        with self.level.changed.blocked():
            self.level.max = len(result.counts) - 1
            self.level.value = max(len(result.counts) - 2, 0)  # the last level is the leaves
        self.own.take_over(_ROLE)
        data, fixed = as_levels(result.view_of(self.level.value))
        style = {"name": f"{result.name} tree", "features": result.features, "opacity": 0.4}
        self.own.put(_ROLE, "labels", data, **fixed, **style, **result.placement.keywords()).editable = False
        self.browser.visible = True
        self._describe()

    def _show_level(self, level: int) -> None:
        if self.result is not None and _ROLE in self.own:
            self.own[_ROLE].data = as_levels(self.result.view_of(level))[0]
            self.own[_ROLE].editable = False
            self._describe()

    def _describe(self) -> None:
        if self._inputs.edited:
            self.summary.say(f"'{self._inputs.edited}' has changed since. Build again.", warning=True)
        elif self.result is not None:
            count = self.result.counts[self.level.value]
            self.summary.say(f"{count:,} regions. Hover over one to see its attributes in the status bar.")

    def _on_layers(self, _: object = None) -> None:
        self.input.reset_choices()
        if self.input.main is None:
            self.input.images.layers = (candidates(self.viewer, Image) or offered(self.viewer, Image))[-1:]
        self.input.ask()
        if _ROLE not in self.own:
            self.result, self.browser.visible = None, False

"""The *Segmentation tree* widget: browse an image's nested regions, level by level."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from magicgui.widgets import Slider
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtWidgets import QSizePolicy, QSlider

from ...layers.drawing import Recoloured, edges, label_dtype, pyramid
from ...layers.hierarchy import Hierarchy
from ...layers.placement import LayerPlacement, bounds, transformed
from ...layers.wording import level_name
from ...settings import Settings
from ...tree.levels import levels
from ...tree.tree import Tree
from ..common.camera import go_to_plane, is_in_sight, zoom_in_on
from ..common.controls import button, column, folded, follow, follow_clicks, follow_layers, unproxied
from ..common.highlight import STYLE, highlight, no_edges
from ..common.inputs import SideInput, candidates, offered
from ..common.jobs import BackgroundJob, Message
from ..common.limits import LimitsForm
from ..common.measures import Measures
from ..common.own_layers import OwnLayers, as_levels
from ..common.panels import Panel
from ..common.settings_form import SettingsForm
from ..common.sources import LayerSource, unit_conversion
from ..common.staleness import EditWatcher
from ..common.tree_browser import TreeBrowser
from ..common.warmup import warm_up_trees
from ..view.picking import plain_click
from ..view.session import ready_tracer

_ROLE, _SELECTION = "tree", "tree selection"
_EAGER_PIXELS = 2**22  # beyond this, a move of the slider looks up only the pixels in view


@dataclass(frozen=True, eq=False)
class TreeLevels:
    """A tree's levels. A region's label is its node plus one, and its row in `features`."""

    name: str
    tree: Tree
    placement: LayerPlacement
    labels: np.ndarray
    nodes: list[np.ndarray]
    features: pd.DataFrame
    measures: Measures
    hierarchy: Hierarchy
    tracer: Any

    @classmethod
    def of(cls, source: LayerSource, settings: Settings) -> "TreeLevels":
        tree, about = source.tree(settings, source.unit), source.metadata("a", source.unit)
        cuts, measures = levels(tree), Measures(tree, about["unit_a"], about.get("channels_a", ()))
        features = measures.table.assign(parent=tree.parents + 1)
        features = features.reindex(np.arange(-1, len(tree)), fill_value=0).reset_index(drop=True)
        labels, nodes = (cuts + 1).astype(label_dtype(len(tree))), [np.unique(x[x >= 0]) for x in cuts]
        hierarchy, tracer = Hierarchy(tree, np.concatenate(nodes)), ready_tracer(tree)
        return cls(source.name, tree, source.placement, labels, nodes, features, measures, hierarchy, tracer)

    def view_of(self, labels: np.ndarray) -> list[Any]:
        """The image that has one of `labels` for each leaf, as a lazy pyramid if it is large."""
        leaves = self.tree.leaves
        if leaves.size <= _EAGER_PIXELS:
            return [labels.take(leaves)]
        return [Recoloured(sparse, labels) for sparse in pyramid(leaves, leaves.ndim)]


class TreeWidget(Panel):
    """The choice of an image, a slider through its tree's levels, filters, and the tree itself."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        self.viewer = unproxied(napari_viewer)
        self.own, self.job, self.summary = OwnLayers(self.viewer), BackgroundJob(), Message()
        self.input, self.controls = SideInput(self.viewer), SettingsForm("segmenter", "max_nodes")
        self.input.masks.visible = False
        self.run_button = button("Build tree", "Cut the image into nested regions.", self.run, main=True)
        self.level = Slider(label="Level", max=0, tooltip="From a few large regions to many small ones.")
        self.level.native.findChild(QSlider).setPageStep(1)
        self.limits, self.regions = LimitsForm(self._numbers), TreeBrowser(self._colour)
        self.regions.setToolTip(
            "Each region under the one around it. Click one, here or on the canvas; double-click to zoom in."
        )
        self.keep_button = button(
            "Keep this level", "Copy the regions on show to a Labels layer of their own.", self.keep
        )
        slider = column(self.level, labels=True)
        slider.tooltip = self.level.tooltip  # for its number too
        self.browser = column(slider, self.summary, self.limits, self.keep_button)
        self.browser.native.layout().insertWidget(3, self.regions, 1)
        advanced = folded("Advanced", "How the image is cut. The defaults need no tuning.", self.controls)
        super().__init__(
            widgets=[self.input, self.run_button, advanced, self.job, self.browser], labels=False
        )
        self.native.layout().setStretchFactor(self.browser.native, 100)
        self.native.layout().addStretch(1)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.min_width = 340
        self.result: TreeLevels | None = None
        self._lit_for: TreeLevels | None = None
        self.selected = -1
        self._inputs, self._passing = EditWatcher(), np.empty(0, bool)
        self.level.changed.connect(self._show_level)
        self.limits.edited.connect(self._show_level)
        self.regions.chosen.connect(self._on_chosen)
        self.regions.opened.connect(self._zoom_in)
        follow_clicks(self.viewer, self._on_press)
        follow(self.viewer.scene.camera.events.zoom, self._light)
        self.input.changed.connect(self.job.forget)
        self.controls.changed.connect(self.job.forget)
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
            self._labels_on_show().take(result.tree.leaves),
            name=f"{result.name} level {level}",
            features=result.features,
            **result.placement.keywords(),
        )

    def select(self, node: int) -> None:
        """Light up a region on the canvas and in the list, or none for -1."""
        self.selected = node
        self.regions.reveal(np.array([node] if node >= 0 else [], int))
        self._light()

    def _show(self, result: TreeLevels, inputs: EditWatcher) -> None:
        self.result, self._inputs, self.selected = result, inputs, -1
        follow(inputs.changed, self._describe)
        with self.level.changed.blocked():
            self.level.max = len(result.nodes) - 1
            self.level.value = max(len(result.nodes) - 2, 0)  # the last level is the leaves
        self.limits.offer(result.measures.names)
        self.own.take_over(_ROLE, _SELECTION)
        data, fixed = as_levels(result.view_of(self._labels_on_show()))
        style = {"name": f"{result.name} tree", "features": result.features, "opacity": 0.4}
        self.own.put(_ROLE, "labels", data, **fixed, **style, **result.placement.keywords()).editable = False
        self.regions.browse(result.hierarchy, np.arange(len(result.tree)) + 1, "Region", result.measures.unit)
        self.browser.visible = True
        self._light()
        self._describe()

    def _labels_on_show(self) -> np.ndarray:
        """Each leaf's label at the chosen level, or 0 where its region is filtered out."""
        assert self.result is not None
        self._passing = self.result.measures.within(self.limits.limits, np.arange(len(self.result.tree)))
        labels = self.result.labels[self.level.value]
        return labels * np.r_[False, self._passing][labels]

    def _show_level(self) -> None:
        if self.result is not None and _ROLE in self.own:
            self.own[_ROLE].data = as_levels(self.result.view_of(self._labels_on_show()))[0]
            self.own[_ROLE].editable = False
            self.regions.viewport().update()
            self._describe()

    def _describe(self) -> None:
        if self._inputs.edited:
            self.summary.say(f"'{self._inputs.edited}' has changed since. Build again.", warning=True)
        elif (result := self.result) is not None:
            nodes = result.nodes[self.level.value]
            shown = nodes[self._passing[nodes]]
            hidden = f", and {len(nodes) - len(shown):,} filtered out" * (len(shown) < len(nodes))
            self.summary.say(level_name(self.level.value, result.tree, shown, result.measures.unit) + hidden)
            self.limits.show_ranges()

    def _numbers(self, name: str) -> np.ndarray:
        assert self.result is not None
        return self.result.measures.numbers(name, self.result.nodes[self.level.value])

    def _colour(self, node: int) -> np.ndarray | None:
        return self.own[_ROLE].get_color(node + 1) if _ROLE in self.own and self._passing[node] else None

    def _light(self, _: object = None) -> None:
        if (result := self.result) is None or (self.selected < 0 and _SELECTION not in self.own):
            return
        nothing = no_edges(np.zeros(result.tree.ndim))
        layer, layers = self.own.get(_SELECTION), self.viewer.layers
        if layer is None or self._lit_for is not result:
            active = set(layers.selection)
            layer = self.own.put(_SELECTION, "vectors", nothing, **STYLE, **result.placement.keywords())
            self._lit_for, layers.selection = result, active & set(layers)
        outline = (
            edges(result.tracer.outlines(self.selected), result.tree.ndim) if self.selected >= 0 else nothing
        )
        highlight(layer, outline, self.viewer.scene.camera.zoom * np.linalg.norm(self._to_world()[:-1, -2]))

    def _to_world(self) -> np.ndarray:
        assert self.result is not None
        return unit_conversion(self.viewer, self.result.placement) @ self.result.placement.matrix

    def _box(self, node: int) -> np.ndarray:
        assert self.result is not None
        return bounds(self._to_world(), self.result.tracer.boxes[node] + [[-0.5], [0.5]])

    def _on_chosen(self, node: int) -> None:
        assert self.result is not None
        if node not in self.result.nodes[self.level.value]:
            self.level.value = next(k for k, nodes in enumerate(self.result.nodes) if node in nodes)
        self.select(node)
        if not is_in_sight(self.viewer, self._box(node)):
            self._zoom_in(node)

    def _zoom_in(self, node: int) -> None:
        assert self.result is not None
        tree, whole = self.result.tree, bounds(self._to_world(), self.result.tree.bounds)
        go_to_plane(
            self.viewer, transformed(self._to_world(), (tree.moments.centroid[node] / tree.spacing).round())
        )
        zoom_in_on(self.viewer, self._box(node), whole)

    def _on_press(self, viewer: ViewerModel, event: Any) -> Iterator[None]:
        if self.result is None or not self.own[_ROLE].visible:
            return
        if (yield from plain_click(viewer, event)) is not None:
            ray = {"view_direction": event.view_direction, "dims_displayed": event.dims_displayed}
            found = self.own[_ROLE].get_value(event.position, world=True, **ray)
            label = found[1] if isinstance(found, tuple) else found  # a pyramid gives its level too
            self.select(int(label or 0) - 1)

    def _on_layers(self, _: object = None) -> None:
        self.input.reset_choices()
        if self.input.main is None:
            self.input.images.layers = (candidates(self.viewer, Image) or offered(self.viewer, Image))[-1:]
        self.input.ask()
        if _ROLE not in self.own:
            self.result, self._lit_for, self.browser.visible = None, None, False
            self.regions.browse(None)
            if _SELECTION in self.own:
                self.own[_SELECTION].visible = False

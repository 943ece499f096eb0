"""The *Cluster images* widget: sort layers, the frames of a stack or a folder's files into groups."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.types import FileDialogMode
from magicgui.widgets import SpinBox, show_file_dialog
from napari.components import ViewerModel
from napari.layers import Image, Layer

from ...collection.clustering import MAX_IMAGES, Clustering, cluster_images, sources_in
from ...io.sources import FileSource
from ..common.controls import Choice, FileChoice, button, column, folded, unproxied
from ..common.inputs import offered
from ..common.jobs import BackgroundJob, Message
from ..common.panels import Panel
from ..common.settings_form import SettingsForm
from ..common.sources import DEPTH, LayerSource, Role
from ..common.staleness import EditWatcher
from .views import MatrixView, ThumbnailView

LAYERS, FRAMES, FOLDER = "image layers", "frames of image layers", "a folder"
_ENOUGH_PIXELS = 2**18

Origin = tuple[Layer, tuple[Role, ...]] | FileSource


class ClusterWidget(Panel):
    """The choice of images, above the distance matrix and the clusters' thumbnails."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        self.viewer = unproxied(napari_viewer)
        self.kind = Choice(
            "What to sort: whole Image layers, each of their frames, or the files in a folder.",
            choices=[LAYERS, FRAMES, FOLDER],
            label="Images",
        )
        self.folder = FileChoice("Folder", "The folder that holds the images.", "")
        self.folder.mode = FileDialogMode.EXISTING_DIRECTORY
        self.folder.choose_btn.text = "…"
        self.clusters = SpinBox(
            label="Clusters (0: guess)", max=MAX_IMAGES, tooltip="How many groups. A change shows at once."
        )
        self.controls = SettingsForm(
            "max_nodes", "mirror", "rotation_invariant", "preset", "xi", method="appearance"
        )
        self.run_button = button("Cluster", "Compare every two images, and group them.", self.run, main=True)
        self.save_button = button(
            "Save…", "Write the table, the distances and a picture.", self._ask_and_save
        )
        self.job, self.summary, self.pair = BackgroundJob(), Message(), Message()
        self.matrix, self.thumbnails = MatrixView(), ThumbnailView()
        self.browser = column(self.summary, self.pair, self.save_button)
        self.browser.native.layout().insertWidget(1, self.matrix, 2)
        self.browser.native.layout().insertWidget(3, self.thumbnails, 3)
        choices = column(self.kind, self.folder, self.clusters, labels=True)
        advanced = folded("Advanced", "How images are compared. The defaults need no tuning.", self.controls)
        super().__init__(widgets=[choices, self.run_button, advanced, self.job, self.browser], labels=False)
        self.native.layout().setStretchFactor(self.browser.native, 1)
        self.min_width = 280
        self.folder.visible = self.browser.visible = False
        self.result: Clustering | None = None
        self._origins: list[Origin] = []
        self._inputs = EditWatcher()
        self.kind.changed.connect(lambda kind: setattr(self.folder, "visible", kind == FOLDER))
        self.clusters.changed.connect(self._recut)
        self.matrix.pointed.connect(self._describe_pair)
        self.matrix.opened.connect(self.open)
        self.thumbnails.opened.connect(self.open)

    def run(self) -> None:
        """Cluster the chosen images in the background."""
        with self.job.guard():
            origins = self._chosen()
            sources = [origin if isinstance(origin, FileSource) else _source(*origin) for origin in origins]
            items: list[Any] = [
                s if isinstance(s, FileSource) else partial(s.tree, unit=s.unit) for s in sources
            ]
            inputs = EditWatcher(
                list({origin[0] for origin in origins if not isinstance(origin, FileSource)})
            )
            names, count = [source.name for source in sources], self.clusters.value or None
            work = partial(cluster_images, items, count, names=names, settings=self.controls.settings)
            self.job.start(work, lambda result: self._keep(result, origins, inputs), "Starting")

    def open(self, *images: int) -> None:
        """Bring images of the result into view: their files are opened, their layers selected."""
        with self.job.guard():
            layers = [self._layer(self._origins[k]) for k in dict.fromkeys(images)]
            self.viewer.layers.selection = layers

    def save(self, folder: Path) -> None:
        """Write the result's files into a folder."""
        with self.job.guard():
            assert self.result is not None
            self.result.save(folder)
            self.job.say(f"Saved in {folder}.")

    def _ask_and_save(self) -> None:
        if folder := show_file_dialog(FileDialogMode.EXISTING_DIRECTORY, "Save the clusters in"):
            self.save(Path(folder))

    def _chosen(self) -> list[Origin]:
        if self.kind.value == FOLDER:
            if self.folder.path is None or not self.folder.path.is_dir():
                raise ValueError("Choose a folder of images.")
            return list(sources_in([self.folder.path]))
        origins: list[Origin] = []
        for layer in offered(self.viewer, Image):
            leading = layer.level_shapes[0][:-2]
            if self.kind.value == FRAMES and np.prod(leading) > MAX_IMAGES:
                raise ValueError(f"'{layer.name}' has more than {MAX_IMAGES:,} frames.")
            if self.kind.value == FRAMES:
                origins += [(layer, frame) for frame in np.ndindex(*leading)]
            elif len(leading) > 1:
                raise ValueError(f"'{layer.name}' has {layer.ndim} axes. Sort its frames, or remove it.")
            else:
                origins.append((layer, (DEPTH,) * len(leading)))
        if len(origins) < 2:
            raise ValueError("Open at least two images, or choose a stack's frames or a folder above.")
        return origins

    def _keep(self, result: Clustering, origins: list[Origin], inputs: EditWatcher) -> None:
        self._origins, self._inputs = origins, inputs
        inputs.changed.connect(self._describe)
        self._show(result)

    def _recut(self, count: int) -> None:
        if self.result is not None and not self.job.running:
            self.job.say("")
            with self.job.guard():
                self._show(self.result.recut(count or None))

    def _show(self, result: Clustering) -> None:
        self.result, self.browser.visible = result, True
        self.matrix.show_clustering(result)
        self.thumbnails.show_clustering(result)
        self.pair.say("Point at the matrix to read a distance.")
        self._describe()

    def _describe(self) -> None:
        if self._inputs.edited:
            self.summary.say(f"'{self._inputs.edited}' has changed since. Cluster again.", warning=True)
        elif self.result is not None:
            self.summary.say(f"{self.result.summary()}.")

    def _describe_pair(self, first: int, second: int) -> None:
        assert self.result is not None
        names = self.result.names
        self.pair.say(f"{self.result.distances[first, second]:.3f}: {names[first]} to {names[second]}")

    def _layer(self, origin: Origin) -> Layer:
        if isinstance(origin, FileSource):
            path = origin.paths[0]
            known = [layer for layer in self.viewer.layers if layer.source.path == str(path)]
            return (known or self.viewer.open(path, plugin="napari"))[0]
        layer, roles = origin
        if layer not in self.viewer.layers:
            raise ValueError(f"The layer '{layer.name}' is no longer open.")
        frame = [role for role in roles if isinstance(role, int)]
        point = layer.data_to_world([*frame, *[0] * (layer.ndim - len(frame))])
        for axis in range(len(frame)):
            self.viewer.dims.set_point(axis - layer.ndim, point[axis])
        return layer


def _source(layer: Layer, roles: tuple[Role, ...]) -> LayerSource:
    """From the coarsest level of a pyramid that has pixels enough."""
    level = max(int((layer.level_shapes[:, -2:].prod(1, dtype=float) >= _ENOUGH_PIXELS).sum()) - 1, 0)
    return LayerSource.of([layer], [], roles, level)

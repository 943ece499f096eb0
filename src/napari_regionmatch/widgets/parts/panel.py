"""The *Learn parts* widget: mark the same parts on a few specimens, and have them found on the rest."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from magicgui.widgets import CheckBox, Label
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points
from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from ...io.marks import graph_picture
from ...io.pictures import png
from ...models import load_graph_model
from ...parts.model import GraphModel
from ...parts.sample import NAMES, larva
from ..common.camera import bring_into_view
from ..common.controls import Choice, ask_for_file, button, column, follow_layers, row, unproxied
from ..common.inputs import candidates
from ..common.jobs import BackgroundJob, Message
from ..common.panels import Panel
from .specimens import FOUND_IN, Target, found_layer, image_under, label_names, learn, specimens_of

_PICTURE_WIDTH = 270
_POINT_SHARE, _LONE_POINT = 1 / 28, 8.0  # a point's size: as a share of their spread, or in pixels
_POSES = [("as the examples suggest", "auto"), ("any way up", "any"), ("upright only", "upright")]


class PartsWidget(Panel):
    """The examples and options, above the learned graph and where to find it."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        self.viewer = unproxied(napari_viewer)
        self.model: GraphModel | None = None
        self.job, self.summary, self.picture = BackgroundJob(), Message(), Label()
        self.examples = QListWidget()
        self.examples.setToolTip(
            "Points or Labels layers with the same parts marked on each specimen. Points go by a feature "
            "called 'part', or else by their order. Labels go by id."
        )
        self.examples.setFixedHeight(84)
        self.examples.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.stacked = CheckBox(
            text="Each frame is a specimen", tooltip="The first axis counts specimens, and is not depth."
        )
        self.use_images = CheckBox(
            value=True,
            text="Learn from the images too",
            tooltip="Learn the parts' looks from the 2D image under each example, to find them in others.",
        )
        self.pose = Choice("Which way up specimens may lie.", _POSES, label="Pose")
        self.mirror = CheckBox(text="May be mirrored", tooltip="Specimens may lie on either side.")
        self.run_button = button("Learn", "Learn a model from the ticked examples.", self.run, main=True)
        self.save_button = button("Save model…", "Save the model, for later or for the command.", self.save)
        self.open_button = button("Open model…", "Use a model that was saved before.", self.open)
        self.target = Choice("The image, masks or points to find the parts in.", label="Find in")
        self.find_button = button("Find parts", "Put the parts, named, in a new layer.", self.find, main=True)

        listing = column(Message("Examples"))
        listing.native.layout().addWidget(self.examples)
        self.picture.native.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.picture.tooltip = "The learned graph. Heavier parts are larger, and heavier edges darker."
        self.learned = column(self.picture, self.summary, column(self.target, labels=True), self.find_button)
        options = column(self.stacked, self.use_images, self.mirror, column(self.pose, labels=True))
        files = row(self.open_button, self.save_button)
        super().__init__(
            widgets=[listing, options, self.run_button, files, self.learned, self.job], labels=False
        )
        self.min_width = _PICTURE_WIDTH + 20
        self.learned.visible = self.save_button.enabled = False
        self._listed: list[Layer] = []
        self._results: dict[str, tuple[Layer, np.ndarray, pd.DataFrame]] = {}
        self.examples.itemChanged.connect(self._on_ticks)
        follow_layers(self.viewer, self._on_layers)
        self._on_layers()

    @property
    def ticked(self) -> list[Layer]:
        states = (self.examples.item(k).checkState() for k in range(self.examples.count()))
        return [layer for layer, state in zip(self._listed, states) if state == Qt.CheckState.Checked]

    def run(self) -> None:
        """Learn from the ticked layers in the background."""
        with self.job.guard():
            if not (layers := self.ticked):
                raise ValueError("Tick the Points or Labels layers in which you marked the parts.")
            if len({isinstance(layer, Points) for layer in layers}) > 1:
                raise ValueError("Tick either Points layers or Labels layers, not both.")
            examples = []
            for layer in layers:
                stacked = self.stacked.value and layer.ndim > 2
                usable = self.use_images.value and (layer.ndim - stacked == 2 or isinstance(layer, Labels))
                examples += specimens_of(layer, image_under(self.viewer, layer) if usable else None, stacked)
            names, rotate = label_names(layers), {"any": True, "upright": False}.get(self.pose.value)
            options = {"rotate": rotate, "mirror": self.mirror.value}
            self.job.start(lambda: learn(examples, names, **options), self._use, "Learning")

    def find(self) -> None:
        """Find the parts in the chosen layer, or in each of its frames, in the background."""
        with self.job.guard():
            model, layer = self.model, self.target.value
            if model is None or not isinstance(layer, Layer):
                raise ValueError("Choose an image, masks or points to find the parts in.")
            if layer.ndim < model.ndim:
                raise ValueError(f"The model is {model.ndim}D, but '{layer.name}' is {layer.ndim}D.")
            image = image_under(self.viewer, layer) if isinstance(layer, Labels) else None
            specimens, target = specimens_of(layer, image, layer.ndim > model.ndim), Target(layer)
            if not specimens:
                raise ValueError(f"'{layer.name}' has no points.")

            def done(found: tuple[np.ndarray, pd.DataFrame]) -> None:
                self._show(target, *found, len(specimens) * len(model.names))
                bring_into_view(self.viewer, layer)

            self.job.start(lambda: found_layer(model, specimens, target), done, "Finding parts")

    def save(self, path: Path | None = None) -> None:
        """Write the model to a file, which is asked for if none is given."""
        with self.job.guard():
            if self.model is not None and (path := path or ask_for_file("Save the model", "model.parts")):
                self.model.save(path)
                self.job.say(f"Saved {path.name}.")

    def open(self, path: Path | None = None) -> None:
        """Use the model in a file, which is asked for if none is given."""
        with self.job.guard():
            if path := path or ask_for_file("Open a model"):
                self.job.cancel()
                self._use(load_graph_model(path))
                self.job.say(f"Opened {path.name}.")

    def _use(self, model: GraphModel) -> None:
        self.model, pixmap = model, QPixmap()
        pixmap.loadFromData(png(graph_picture(model, round(_PICTURE_WIDTH * self.native.devicePixelRatio()))))
        pixmap.setDevicePixelRatio(self.native.devicePixelRatio())
        self.picture.native.setPixmap(pixmap)
        self.summary.say(model.summary())
        self.learned.visible = self.save_button.enabled = True
        self._on_layers()

    def _show(self, target: Target, data: np.ndarray, features: pd.DataFrame, sought: int) -> None:
        """Update the earlier result for this layer, unless the user has edited it: that is their work now."""
        regions = "index" in features
        old, old_data, old_features = self._results.pop(target.id, (None, data, features))
        if (
            old in self.viewer.layers
            and isinstance(old, Labels) == regions
            and np.array_equal(old.data, old_data)
            and old.features.equals(old_features)
        ):
            layer = old
            layer.data, layer.features = data.copy(), features
            for name, value in target.transform.items():
                setattr(layer, name, value)
        else:
            options: dict[str, Any] = {"name": f"{target.name} parts", "metadata": {FOUND_IN: target.id}}
            if not regions:
                options |= _point_style(data, "#ffd166") | {"ndim": data.shape[1]}
            add = self.viewer.add_labels if regions else self.viewer.add_points
            layer = add(data.copy(), features=features, **options, **target.transform)
        self._results[target.id] = layer, data, layer.features.copy()
        found = int((features.filter(like="score") > 0).to_numpy().sum()) if regions else len(data)
        self.job.say(f"Found {found} of {sought} parts. They are in '{layer.name}'.", warning=not found)

    def _on_layers(self, _: object = None) -> None:
        ticked, known = [layer for layer in self.ticked if layer in self.viewer.layers], self._listed
        self._listed = [x for x in candidates(self.viewer, Layer) if isinstance(x, Points | Labels)]
        self._results = {key: old for key, old in self._results.items() if old[0] in self.viewer.layers}
        self.examples.clear()
        for layer in self._listed:
            image = image_under(self.viewer, layer)
            item = QListWidgetItem(layer.name + (f"  (on {image.name})" if image else ""))
            fresh = layer not in known and FOUND_IN not in layer.metadata and self.model is None
            if fresh and type(layer) is type((ticked or [layer])[0]):
                ticked.append(layer)
            item.setCheckState(Qt.CheckState.Checked if layer in ticked else Qt.CheckState.Unchecked)
            self.examples.addItem(item)
        if known != self._listed and self.model is None:
            self._on_ticks()

        layers = [x for x in candidates(self.viewer, Layer) if isinstance(x, Image | Points | Labels)]
        used = [*ticked, *(image_under(self.viewer, layer) for layer in ticked)]
        unused = [x for x in layers if x not in used and FOUND_IN not in x.metadata]
        chosen = self.target.value if self.target.value in layers else next(reversed(unused), "")
        self.target.offer([("choose…", ""), *((layer.name, layer) for layer in layers)], chosen)

    def _on_ticks(self, _: object = None) -> None:
        """One stack must be several examples; several stacks are more likely volumes."""
        stacks = [layer for layer in self.ticked if layer.ndim > 2]
        self.stacked.enabled = bool(stacks)
        found = any(FOUND_IN in layer.metadata for layer in stacks)
        if not found:
            self.stacked.value = len(stacks) == 1 or any(layer.ndim > 3 for layer in stacks)


def _point_style(points: np.ndarray, colour: str) -> dict[str, Any]:
    size = float(np.ptp(points[:, -2:], axis=0).max()) * _POINT_SHARE if len(points) > 1 else 0
    text = {"string": "{part}", "color": colour, "size": 9, "anchor": "upper_left"}
    return {
        "size": size or _LONE_POINT,
        "face_color": "transparent",
        "border_color": colour,
        "border_width": 0.2,
        "text": text,
    }


def sample() -> list[tuple[Any, ...]]:
    """Five larvae with their organs marked, and six more beside them."""
    larvae = [larva(seed) for seed in range(11)]
    images = np.array([one.image for one in larvae])
    marks = np.concatenate([np.insert(one.points, 0, frame, axis=1) for frame, one in enumerate(larvae[:5])])
    shown = {"contrast_limits": (0, 140)}
    return [
        (images[:5], {"name": "marked larvae", **shown}, "image"),
        (images[5:], {"name": "new larvae", **shown, "translate": (0, 0, images.shape[2] + 16)}, "image"),
        (
            marks,
            {"name": "organs", "features": {"part": NAMES * 5}, **_point_style(marks, "#5ec8f2")},
            "points",
        ),
    ]

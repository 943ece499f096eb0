"""Layers as specimens: examples to learn parts from, and images, masks or points to find them in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points

from ...io.marks import aligned_marks
from ...layers.placement import transformed
from ...parts.model import GraphModel
from ...parts.parts import Parts
from ...parts.training import learn_graph, learn_regions
from ...progress import report
from ..common.inputs import offered
from ..common.sources import DEPTH, LayerSource, Role, world_matrix

FOUND_IN = "regionmatch_found_in"  # metadata: the unique id of the layer that parts were found in
_NAME_COLUMNS = ("part", "name", "label")
_TRANSFORM = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")


@dataclass(frozen=True, eq=False)
class Specimen:
    """One layer, or one `frame` of a stack. With an image, its `points` are in that image's pixels."""

    title: str
    frame: int | None
    image: Any = None
    labels: Any = None
    spacing: Any = None
    points: np.ndarray | None = None
    names: tuple[str, ...] = ()

    def find(self, model: GraphModel) -> Parts:
        """The model's parts in this specimen. An error names it."""
        try:
            if self.points is not None:
                return model.find(points=self.points)
            axis = None if self.image is None else -1
            return model.find(self.image, labels=self.labels, spacing=self.spacing, channel_axis=axis)
        except ValueError as error:
            raise ValueError(f"In {self.title}: {error}") from error


def image_under(viewer: ViewerModel, layer: Layer) -> Layer | None:
    """The image that marks lie on: the one they were found in, or the nearest below that they fall inside."""
    images = [image for image in offered(viewer, Image) if image.ndim == layer.ndim]
    if own := [image for image in images if str(image.unique_id) == layer.metadata.get(FOUND_IN)]:
        return own[0]
    centre, place = layer.extent.world.mean(0), viewer.layers.index(layer)
    if isinstance(layer, Labels):
        images = [image for image in images if (image.level_shapes[0] == layer.level_shapes[0]).all()]
    around = [
        image
        for image in images
        if (np.abs(centre - image.extent.world.mean(0)) <= np.ptp(image.extent.world, axis=0) / 2).all()
    ]
    return min(
        around, key=lambda image: (place - viewer.layers.index(image)) % len(viewer.layers), default=None
    )


def specimens_of(layer: Layer, image: Layer | None, stacked: bool) -> list[Specimen]:
    """The layer, or with `stacked` each step along its first axis. `image` goes with points or labels."""
    if not 2 <= layer.ndim - stacked <= 3:
        raise ValueError(f"A specimen is 2D or 3D, but those of '{layer.name}' are {layer.ndim - stacked}D.")

    def pixels(frame: int | None) -> Specimen:
        images = [one for one in (layer, image) if isinstance(one, Image)]
        masks = [layer] if isinstance(layer, Labels) else []
        title = f"'{layer.name}'" + ("" if frame is None else f", frame {frame}")
        if not images and not masks:
            return Specimen(title, frame)
        roles: list[Role] = [*([] if frame is None else [frame]), *[DEPTH] * (layer.ndim - stacked - 2)]
        source = LayerSource.of(images, masks, roles, 0)
        return Specimen(
            title, frame, source.image, next(iter(source.masks), None), tuple(source.placement.spacing)
        )

    if not isinstance(layer, Points):
        return [pixels(frame) for frame in (range(layer.level_shapes[0][0]) if stacked else [None])]
    points = transformed(world_matrix(layer), layer.data)
    points = points if image is None else transformed(np.linalg.inv(world_matrix(image)), points)
    frames = np.rint((layer.data if image is None else points)[:, 0]).astype(int) * stacked
    column = next((name for name in layer.features if str(name).lower() in _NAME_COLUMNS), None)
    names = pd.Series("", layer.features.index) if column is None else layer.features[column].astype(object)
    names = np.array(["" if pd.isna(name) else str(name).strip() for name in names], object)
    return [
        replace(
            pixels(frame if stacked else None),
            points=points[frames == frame, int(stacked) :],
            names=tuple(names[frames == frame]),
        )
        for frame in np.unique(frames).tolist()
    ]


def learn(examples: Sequence[Specimen], names: dict[int, str], **options: Any) -> GraphModel:
    """`names` are those of label ids. Frames of a label stack with nothing painted are no examples."""
    examples = [one for one in examples if one.labels is None or np.asarray(one.labels).any()]
    bare = [one.title for one in examples if one.image is None]
    if bare and len(bare) < len(examples):
        raise ValueError(f"There is no image under {bare[0]}, though there is under other examples.")
    images = None if bare else [one.image for one in examples]
    if examples and examples[0].labels is not None:
        labels = [one.labels for one in examples]
        model = learn_regions(labels, images, spacing=examples[0].spacing, channel_axis=-1, **options)
        return replace(model, names=tuple(names.get(part, str(part)) for part in model.ids.tolist()))
    marks = {one.title: (one.points, list(one.names)) for one in examples if one.points is not None}
    points, parts = aligned_marks(marks)
    return learn_graph(points, images, names=parts, channel_axis=-1, **options)


def label_names(layers: Sequence[Layer]) -> dict[int, str]:
    """What the features of Labels layers call each id."""
    names: dict[int, str] = {}
    for features in (layer.features for layer in layers if isinstance(layer, Labels)):
        for column in [name for name in _NAME_COLUMNS[:2] if name in features][:1]:
            rows = features.set_index("index") if "index" in features else features
            names |= rows[column].dropna().astype(str).to_dict()
    return names


def found_layer(
    model: GraphModel, specimens: Sequence[Specimen], target: "Target"
) -> tuple[Any, pd.DataFrame]:
    """Find the parts in each specimen. Returns the data and features of a Labels or a Points layer."""
    found = []
    for k, specimen in enumerate(specimens):
        report(f"Finding parts in {specimen.title}", k / len(specimens))
        found.append(specimen.find(model))
    if found[0].tree is not None:
        volume = np.stack([parts.labels() for parts in found])
        scores = {
            f"score {k}" if len(found) > 1 else "score": parts.scores.round(2)
            for k, parts in enumerate(found)
        }
        features = pd.DataFrame({"index": model.ids, "part": model.names, **scores})
        return volume[0] if specimens[0].frame is None else volume, features
    points = np.concatenate([target.coordinates(*pair) for pair in zip(specimens, found)])
    features = pd.concat([parts.table()[["part", "score"]].round(2) for parts in found])
    present = ~np.isnan(points).any(1)
    return points[present], features[present].reset_index(drop=True)


class Target:
    """What a thread needs to know of the layer that parts are sought in."""

    def __init__(self, layer: Layer) -> None:
        self.name, self.id = layer.name, str(layer.unique_id)
        self.transform = {name: getattr(layer, name) for name in _TRANSFORM}
        self.transform["affine"] = layer.affine.affine_matrix.copy()
        self._points = layer.data.copy() if isinstance(layer, Points) else None

    def coordinates(self, specimen: Specimen, parts: Parts) -> np.ndarray:
        """The parts in the layer's data coordinates, NaN where they were not found."""
        if self._points is None:
            frames = [] if specimen.frame is None else [np.full(len(parts.points), specimen.frame)]
            return np.column_stack([*frames, parts.points])
        own = self._points
        own = own if specimen.frame is None else own[np.rint(own[:, 0]) == specimen.frame]
        return np.where(parts.indices[:, None] >= 0, own[parts.indices], np.nan)

"""A series as the arrays that napari's layers take. Each image is painted only when it is looked at."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import pandas as pd

from ...io.exports import resampled
from ...layers.colours import PALETTE, hue_numbers
from ...layers.coordinates import Discs
from ...layers.placement import LayerPlacement
from ...registration.mapping import Mapping
from .series import Series

IMAGES, MASKS, TRACKS = "Series images", "Series identities", "Series tracks"
_MOST_IDS = 8  # images whose ids fit napari's status bar, on hovering over an object

LayerData = tuple[Any, dict[str, Any], str]


@dataclass(frozen=True, eq=False)
class SeriesStacks:
    """With `aligned`, each image that a chain of matches reaches is laid on the first."""

    series: Series
    aligned: bool

    @classmethod
    def usual(cls, series: Series) -> "SeriesStacks":
        """A movie, or the images of one stack, stay as they are. Others are aligned."""
        movie = any(found.settings.tracking for found in series.matchings.values())
        return cls(series, not (movie or series.metadata.get("in_stack")))

    def layers(self, *, with_images: bool = True) -> list[LayerData]:
        """The images, identities and tracks, as far as the series has them."""
        series, (tracks, graph) = self.series, self.series.tracks()
        for k in range(len(series.trees)):
            tracks[tracks[:, 1] == k, 2:] = self.shown_at(k, tracks[tracks[:, 1] == k, 2:])
        table = series.table()
        table = table if len(series.names) <= _MOST_IDS else table.drop(columns=list(series.names))
        features = table.set_axis(table["identity"]).reindex(range(len(table) + 1)).reset_index(drop=True)
        if all(tree.has_pixels for tree in series.trees):
            options = {"name": MASKS, "features": features, "cache": False}
            layers: list[LayerData] = [(self._stack(self._mask), options, "labels")]
        else:
            layers, with_images = [self._dots(tracks, features)], False
        if with_images and any(tree.image is not None for tree in series.trees):
            layers.insert(
                0, (self._stack(self._image), {"name": IMAGES, "rgb": False, "cache": False}, "image")
            )
        if len(tracks):
            layers.append((tracks, {"name": TRACKS, "graph": graph}, "tracks"))
        return [(data, self.placement.keywords() | own, kind) for data, own, kind in layers]

    def shown_at(self, image: int, points: np.ndarray) -> np.ndarray:
        """Where (K, ndim) pixels of one image lie in the stacks."""
        onto_first = self._onto_first(image)
        return onto_first(points) if onto_first else points

    @property
    def placement(self) -> LayerPlacement:
        if saved := self.series.metadata.get("placement"):
            return LayerPlacement.from_json(saved)
        return LayerPlacement.at_origin(self.series.trees[0].spacing, self.series.unit).stacked()

    def _dots(self, tracks: np.ndarray, features: pd.DataFrame) -> LayerData:
        """A dot of the usual size at each centre, for objects without pixels."""
        discs = Discs(max(self.series.trees, key=len))
        slab, identities = np.r_[1, discs.slab, 1, 1], tracks[:, 0].astype(int)
        options = {
            "name": MASKS,
            "features": features.iloc[identities].reset_index(drop=True),
            "size": 2 * np.median(discs.radii[:, -1]),
            "scale": self.placement.scale * slab,
            "face_color": PALETTE[hue_numbers(identities)] if len(identities) else "white",
            "border_width": 0,
        }
        return tracks[:, 1:] / slab, options, "points"

    def _onto_first(self, k: int) -> Mapping | None:
        return self.series.mappings[k].inverse if self.aligned and k and k in self.series.mappings else None

    def _mask(self, k: int) -> np.ndarray:
        mask, onto_first = self.series.renumbered(k), self._onto_first(k)
        return onto_first.warp(mask) if onto_first else mask

    def _image(self, k: int) -> np.ndarray:
        tree, onto_first = self.series.trees[k], self._onto_first(k)
        if tree.image is None:
            return np.zeros((1,) * tree.ndim, np.float32)
        image = resampled(tree, onto_first) if onto_first else tree.image
        return image.reshape(*image.shape[: tree.ndim], -1).max(-1).astype(np.float32)

    def _stack(self, paint: Callable[[int], np.ndarray]) -> da.Array:
        trees = self.series.trees
        shape = np.max([trees[0 if self._onto_first(k) else k].shape for k in range(len(trees))], 0).tolist()
        chunks, meta = (
            ((1,) * len(trees), *((n,) for n in shape)),
            np.empty((0,) * len(shape), paint(0).dtype),
        )

        def padded(block_id: tuple[int, ...]) -> np.ndarray:
            array = paint(block_id[0])
            return np.pad(array, [(0, n) for n in np.subtract(shape, array.shape).tolist()])[None]

        return da.map_blocks(padded, chunks=chunks, meta=meta[None][:0], name=f"series-{uuid4()}")

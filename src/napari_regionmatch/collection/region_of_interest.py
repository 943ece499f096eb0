"""A region of interest that needs no array of the image's size, so that it suits a whole slide too."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..io.images import read_image
from ..io.lists import read_list
from ..io.lists.polygons import DRAWINGS
from ..tree.tree import Tree

_BAND = 2**20  # pixels that are looked up at a time


@dataclass(frozen=True, eq=False)
class RegionOfInterest:
    """Polygons, or a boolean picture of any size that spans the image. A flat one holds in every plane.

    `shrink` is how many of the polygons' pixels one of the image's spans, along rows and columns.
    """

    area: Any
    shape: tuple[int, ...]
    name: str
    shrink: Any = 1

    @classmethod
    def of(cls, given: Any, shape: tuple[int, ...], name: str, shrink: Any = 1) -> "RegionOfInterest":
        """From such a picture, from a list of polygons, or from a file of either. `name` is to blame."""
        if isinstance(given, str | PathLike):
            if Path(given).name.lower().endswith(DRAWINGS):
                given = list(read_list(given, "shapes").inputs["shapes"])
            else:
                given = read_image(given, labels=True).data > 0
        if isinstance(given, list | tuple):
            import shapely

            from ..tree.polygons import as_polygons

            return cls(shapely.union_all(as_polygons(given)), shape, name, shrink)
        picture = np.asarray(given)
        if picture.dtype != bool or not 2 <= picture.ndim <= len(shape) or not picture.size:
            raise ValueError(f"{name} must be a boolean picture, a list of polygons, or a file of either.")
        # Each side may have been rounded by a pixel.
        sizes, whole = np.array(picture.shape[-2:]), np.array(shape[-2:])
        if ((sizes - 1) / whole).max() > ((sizes + 1) / whole).min():
            raise ValueError(
                f"{name} has the shape {picture.shape}, which is no smaller copy of its image's {shape}."
            )
        return cls(picture, shape, name)

    def holds(self, pixels: np.ndarray) -> np.ndarray:
        """Which of the image's (K, ndim) pixels lie inside."""
        if isinstance(self.area, np.ndarray):
            sizes, ndim = np.array(self.area.shape), self.area.ndim
            places = ((pixels[:, -ndim:] + 0.5) * sizes / self.shape[-ndim:]).astype(np.intp)
            return self.area[*places.clip(0, sizes - 1).T]
        import shapely

        rows, columns = ((pixels[:, -2:] + 0.5) * self.shrink - 0.5).T
        return shapely.intersects_xy(self._prepared, columns, rows)

    def touches(self, box: np.ndarray) -> bool:
        """Whether any of it lies within the rows and columns from `box[0]` up to `box[1]`."""
        if isinstance(self.area, np.ndarray):
            low, high = box[:, -2:] * self.area.shape[-2:] / self.shape[-2:]
            rows, columns = map(slice, low.astype(int), np.ceil(high).astype(int))
            return bool(self.area[..., rows, columns].any())
        import shapely

        return bool(self._prepared.intersects(shapely.box(*(box[:, -2:] * self.shrink - 0.5)[:, ::-1].flat)))

    def nodes(self, tree: Tree) -> np.ndarray:
        """(N,) which nodes have their centre inside."""
        return self._not_empty(self.holds(tree.moments.centroid / tree.spacing), slice(-1))

    def for_match(self, tree: Tree) -> np.ndarray:
        """What `match` takes for this tree."""
        if not tree.has_pixels:
            if tree.is_coordinates and isinstance(self.area, np.ndarray):
                raise ValueError(
                    f"Centres and polygons have no image for {self.name} to span: give polygons."
                )
            return self.nodes(tree)
        shape = tree.shape[-getattr(self.area, "ndim", 2) :]
        bands = np.array_split(np.arange(np.prod(shape)), np.prod(shape) // _BAND + 1)
        inside = [self.holds(np.transpose(np.unravel_index(band, shape))) for band in bands]
        return np.broadcast_to(self._not_empty(np.concatenate(inside)).reshape(shape), tree.shape)

    def _not_empty(self, inside: np.ndarray, counted: slice = slice(None)) -> np.ndarray:
        if not inside[counted].any():
            raise ValueError(f"{self.name} holds nothing of its image. Polygons must be in its pixels.")
        return inside

    @cached_property
    def _prepared(self) -> Any:
        import shapely

        shapely.prepare(self.area)
        return self.area

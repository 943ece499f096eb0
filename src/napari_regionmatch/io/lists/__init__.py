"""Read objects that come as a list: centres, polygons and footprints."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..._files import FilePath, existing
from ...tree.build import build_tree
from ...tree.tree import Tree
from ..formats.file import split_name
from ..images import FilePart, given_spacing
from .centres import TABLES, read_centres
from .footprints import read_footprint_file
from .polygons import DRAWINGS, read_drawn_centres, read_polygons

SUFFIXES = {
    "points": (*TABLES, ".npy", *DRAWINGS),
    "shapes": (*DRAWINGS, *TABLES),
    "footprints": (".npy", ".npz", ".mat", ".hdf5", ".h5", ".tif", ".tiff"),
}
"""The files that each kind of list is read from, under its keyword of `build_tree`."""

_READERS = {"points": read_centres, "shapes": read_polygons, "footprints": read_footprint_file}


@dataclass(frozen=True, eq=False)
class ObjectList:
    """The keywords of `build_tree` that a file gives, and the unit of the tree's spacing: "µm" or "px"."""

    path: Path
    inputs: dict[str, Any]
    unit: str

    def tree(self, **more: Any) -> Tree:
        try:
            return build_tree(**self.inputs | more)
        except ValueError as error:
            raise ValueError(f"In {self.path}: {error}") from error


def list_suffix(path: Path, kind: str) -> str:
    """The ending that makes a file a list of this kind, or ""."""
    return next((suffix for suffix in SUFFIXES[kind] if path.name.lower().endswith(suffix)), "")


def read_list(path: FilePath, kind: str, part: FilePart | None = None) -> ObjectList:
    """Read a file of "points", "shapes" or "footprints"."""
    path, part = Path(path), part or FilePart()
    file = existing(split_name(path)[0])
    if not list_suffix(file, kind):
        raise ValueError(f"{file} is not a file of {kind}. Those end in {', '.join(SUFFIXES[kind])}.")
    drawn = kind == "points" and list_suffix(file, kind) in DRAWINGS
    try:
        inputs, unit = read_drawn_centres(path, part) if drawn else _READERS[kind](path, part)
    except Exception as error:  # each library has its own errors for a damaged file
        if isinstance(error, ValueError) and str(file) in str(error):
            raise
        why = f"it lacks {error}." if isinstance(error, KeyError) else str(error) or type(error).__name__
        raise ValueError(f"Cannot read {path} as {kind}: {why}") from error
    if part.spacing and unit != "µm":
        points, shape = inputs.get("points"), inputs.get("shape", (0, 0))
        ndim = len(shape) if points is None else np.shape(points)[-1]
        inputs, unit = inputs | {"spacing": given_spacing(part.spacing, ndim)}, "µm"
    return ObjectList(path, inputs, unit)


def read_points(table: FilePath | pd.DataFrame, **part: Any) -> Tree:
    """The tree of a table of centres, in 2D or 3D, from CSV, Excel or Parquet; or of drawn points.

    The columns that CellProfiler, Fiji, QuPath, Xenium, MERSCOPE, scikit-image and napari give to
    coordinates, ids and sizes are known. All others become the tree's `measurements`.

    Other Parameters
    ----------------
    ids : str
        The column of ids.
    coordinates : sequence of str
        The columns of x, y and perhaps z.
    time : int
        Which image or frame to read, from 0, if the table has several.
    spacing : float or sequence of float
        The size of one unit of the coordinates, as (y, x) or (z, y, x).
    """
    if not isinstance(table, pd.DataFrame):
        return read_list(table, "points", FilePart.parse(**part)).tree()
    chosen = FilePart.parse(**part)
    spacing = chosen.spacing[0] if len(chosen.spacing) == 1 else chosen.spacing or None
    return build_tree(**read_centres(table, chosen)[0], spacing=spacing)


def read_shapes(path: FilePath, **part: Any) -> Tree:
    """The tree of the polygons in GeoJSON, in ImageJ's ROIs, or in Xenium's or MERSCOPE's boundaries.

    Other Parameters
    ----------------
    ids : str
        The property or column that holds the ids.
    plane, time : int
        Which plane and time point to read, from 0, if the file has several.
    spacing : float or sequence of float
        A pixel's size, as (y, x).
    """
    return read_list(path, "shapes", FilePart.parse(**part)).tree()


def read_footprints(path: FilePath, **part: Any) -> Tree:
    """The tree of the footprints in a NumPy, TIFF or MATLAB file, or in CaImAn's HDF5. Ids count from 1.

    Other Parameters
    ----------------
    dims : (int, int)
        The image's height and width, for a sparse matrix whose file does not state them.
    axes : {"NYX", "YXN"}
        Whether the objects of a stack lie along its first axis, which is the default, or along its last.
    spacing : float or sequence of float
        A pixel's size, as (y, x).
    """
    return read_list(path, "footprints", FilePart.parse(**part)).tree()

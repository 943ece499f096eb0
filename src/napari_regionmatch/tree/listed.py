"""Trees of objects that come as a list, with their ids and measurements: centres, polygons or footprints."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .footprints import measured, read_footprints, tree_of_footprints
from .inputs import checked_inputs, checked_spacing
from .instances import MAX_OBJECTS
from .points import as_points, tree_of_points
from .tree import Tree

#: A tree whose first nodes are the objects, the row that each came from, and how many rows there were.
Listed = tuple[Tree, np.ndarray, int]


def listed_centres(points: ArrayLike, sizes: ArrayLike | None, spacing: Any) -> Listed:
    centres = as_points(points, "points", limit=MAX_OBJECTS)
    rows = _in_reading_order(centres)
    if sizes is not None:
        sizes = np.asarray(_one_for_each(sizes, len(centres), "sizes"), float)
        if (bad := ~(np.isfinite(sizes) & (sizes > 0))).any():
            raise ValueError(f"sizes must be positive areas or volumes, but one is {sizes[bad][0]}.")
        sizes = sizes[rows]
    return tree_of_points(centres[rows], checked_spacing(spacing, centres.shape[1]), sizes), rows, len(rows)


def listed_polygons(shapes: Any, spacing: Any) -> Listed:
    import shapely

    from .polygons import as_polygons, tree_of_polygons

    if len(shapes) > MAX_OBJECTS:
        raise ValueError(f"There are {len(shapes):,} polygons; the limit is {MAX_OBJECTS:,}.")
    polygons = as_polygons(shapes)
    rows = _in_reading_order(shapely.bounds(polygons).reshape(-1, 4)[:, ::-1])
    return tree_of_polygons(polygons[rows], checked_spacing(spacing, 2)), rows, len(rows)


def listed_footprints(
    footprints: Any,
    shape: tuple[int, ...] | None,
    spacing: Any,
    image: ArrayLike | None,
    channel_axis: int | None,
) -> Listed:
    weights, shape = read_footprints(footprints, shape)
    spacing = checked_spacing(spacing, len(shape))
    pixels = (
        None if image is None else checked_inputs(image, np.zeros(shape, bool), channel_axis, len(shape))[0]
    )
    count, rows = weights.shape[0], np.flatnonzero(np.diff(weights.indptr))
    if len(rows) < count:
        warnings.warn(
            f"{count - len(rows)} of the {count} footprints are empty, and are left out.", stacklevel=3
        )
    moments = measured(weights[rows], shape, spacing, pixels)
    order = _in_reading_order(moments.centroid)
    return tree_of_footprints(weights[rows[order]], shape, moments[order], pixels), rows[order], count


def with_ids(listed: Listed, ids: ArrayLike | None, measurements: Any) -> Tree:
    """The tree under the user's ids, or its row numbers from 1, and with the user's measurements."""
    tree, rows, count = listed
    labels, names, padding = rows + 1, None, (0, len(tree) - len(rows))
    if ids is not None:
        given = _checked_ids(ids, count)[rows]
        if given.dtype.kind == "i" and (given > 0).all():
            labels = given
        else:
            names = np.r_[given, np.zeros(padding[1], given.dtype)]
    tree = replace(tree, labels=np.pad(labels, padding), names=names)
    if measurements is None:
        return tree
    table = _one_for_each(_checked_columns(measurements), count, "measurements")
    return replace(tree, measurements=table.iloc[rows].reset_index(drop=True).reindex(range(len(tree))))


def with_measurements(tree: Tree, measurements: Any) -> Tree:
    """A tree around masks, with a table that is indexed by the ids of the finest."""
    table = _checked_columns(measurements)
    table = table.set_index("label") if "label" in table else table
    objects = np.flatnonzero(tree.mask_index == tree.n_masks - 1)
    if not table.index.is_unique or not table.index.isin(tree.labels[objects]).all():
        raise ValueError(
            'measurements needs the mask\'s ids, each once, as its index or in a column "label".'
        )
    return replace(tree, measurements=table.set_axis(tree.nodes(table.index)).reindex(range(len(tree))))


def _in_reading_order(places: np.ndarray) -> np.ndarray:
    """So that the tree is the same whatever the order of the rows."""
    return np.lexsort(places.T[::-1])


def _one_for_each(values: Any, count: int, name: str) -> Any:
    if np.ndim(values) == 0 or len(values) != count:
        raise ValueError(f"{name} must have one entry for each of the {count:,} objects.")
    return values


def _checked_ids(ids: ArrayLike, count: int) -> np.ndarray:
    """As int64 if all are whole numbers, and else as text."""
    given = pd.Index(_one_for_each(ids, count, "ids")).infer_objects()
    if given.hasnans:
        raise ValueError(f"Object {given.isna().argmax() + 1} has no id.")
    whole = given.dtype.kind in "iuf" and (given % 1 == 0).all() and (abs(given) < 2**63).all()
    values = given.to_numpy(np.int64 if whole else object)
    values = values if whole else values.astype(str)
    if (twice := pd.Index(values).duplicated()).any():
        raise ValueError(
            f"Each object needs an id of its own, but {values[twice][0]} is given more than once."
        )
    return values


def _checked_columns(measurements: Any) -> pd.DataFrame:
    """Numbers as floats, and all else as categories of text."""
    table = pd.DataFrame(measurements).rename(columns=str).infer_objects()
    if not table.columns.is_unique:
        raise ValueError(f"Two measurements are called {table.columns[table.columns.duplicated()][0]!r}.")
    columns = {
        name: values.astype(float)
        if values.dtype.kind in "iuf"
        else values.astype("string").astype("category")
        for name, values in table.items()
    }
    return pd.DataFrame(columns, table.index)

"""A tree as the named arrays of an archive."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .moments import Moments
from .tree import Tree

Arrays = Mapping[str, Any]

_ALWAYS = ("parents", "labels", "objects")
_IF_ANY = ("image", "guide", "alternatives", "node_levels", "names", "box")


def tree_arrays(tree: Tree, name: str) -> dict[str, np.ndarray]:
    """The members of an archive that `read_tree` reads."""
    arrays = {key: getattr(tree, key) for key in _ALWAYS + _IF_ANY}
    arrays |= {"spacing": np.array(tree.spacing), "moments": tree.leaf_moments.sums}
    arrays |= {"leaves": tree.leaves} if tree.has_pixels else {"shape": tree.shape, "known": tree.known}
    if tree.overlaps is not None:
        arrays["overlaps"] = np.array(tree.overlaps.nonzero())
    if tree.node_moments is not None:
        arrays["node_moments"] = tree.node_moments.sums
    if tree.polygons is not None:
        arrays |= _polygon_arrays(tree.polygons)
    if tree.measurements is not None:
        arrays |= _measurement_arrays(tree.measurements)
    return {f"{name}/{key}": np.asarray(values) for key, values in arrays.items() if values is not None}


def read_tree(arrays: Arrays, side: str) -> Tree:
    """Read and check the tree that `tree_arrays` gave under this name."""
    spacing, leaves = tuple(arrays[f"{side}/spacing"].tolist()), arrays.get(f"{side}/leaves")
    fields = {key: arrays[f"{side}/{key}"] for key in _ALWAYS}
    fields |= {key: arrays.get(f"{side}/{key}") for key in _IF_ANY}
    if leaves is None:
        fields |= {"shape": tuple(arrays[f"{side}/shape"].tolist()), "known": str(arrays[f"{side}/known"])}
    else:
        fields |= {"shape": leaves.shape, "leaf_image": leaves}
    if (overlaps := arrays.get(f"{side}/overlaps")) is not None:
        size = len(fields["parents"]), len(fields["objects"])
        fields["overlaps"] = sparse.csr_array((np.ones(overlaps.shape[1]), tuple(overlaps)), size)
    if (sums := arrays.get(f"{side}/node_moments")) is not None:
        fields["node_moments"] = Moments(sums, spacing)
    if f"{side}/polygons/vertices" in arrays:
        fields["polygons"] = _read_polygons(arrays, f"{side}/polygons")
    if f"{side}/measurements/names" in arrays:
        fields["measurements"] = _read_measurements(arrays, f"{side}/measurements", len(fields["parents"]))
    tree = Tree(spacing=spacing, leaf_moments=Moments(arrays[f"{side}/moments"], spacing), **fields)
    if not _is_sound(tree):
        raise ValueError(f"the tree of {side.upper()} is not a tree.")
    return tree


def _is_sound(tree: Tree) -> bool:
    """Compiled loops do not check their indices."""
    ordered = (tree.parents >= np.arange(len(tree))).all() and tree.parents.max() == len(tree) - 1
    whole = all(x is None or x.shape == tree.parents.shape for x in (tree.node_levels, tree.names))
    within = not tree.has_pixels or (tree.leaves.min() >= 0 and tree.leaves.max() < tree.n_leaves)
    return bool(ordered and whole and within and tree.n_leaves <= len(tree))


def _polygon_arrays(polygons: np.ndarray) -> dict[str, np.ndarray]:
    import shapely

    # One more of each kind, so that the layout is always that of multipolygons.
    _, vertices, offsets = shapely.to_ragged_array([*polygons, shapely.MultiPolygon(), shapely.Polygon()])
    members = zip(("vertices", "rings", "parts", "objects"), (vertices, *offsets[:2], offsets[2][:-2]))
    return {f"polygons/{name}": values for name, values in members}


def _read_polygons(arrays: Arrays, folder: str) -> np.ndarray:
    import shapely

    vertices, *offsets = (arrays[f"{folder}/{name}"] for name in ("vertices", "rings", "parts", "objects"))
    for starts, items in zip(offsets, (len(vertices), len(offsets[0]) - 1, len(offsets[1]) - 1)):
        if (np.diff(starts, prepend=0, append=items) < 0).any():
            raise ValueError("its polygons do not fit their vertices.")
    polygons = shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, vertices, tuple(offsets))
    return np.where(shapely.get_num_geometries(polygons) == 1, shapely.get_geometry(polygons, 0), polygons)


def _measurement_arrays(table: pd.DataFrame) -> dict[str, np.ndarray]:
    arrays = {"names": table.columns.to_numpy(object).astype(str)}
    for k, (_, column) in enumerate(table.items()):
        if column.dtype == "category":
            arrays[f"{k}/categories"], column = (
                column.cat.categories.to_numpy(object).astype(str),
                column.cat.codes,
            )
        arrays[f"{k}/values"] = column.to_numpy()
    return {f"measurements/{key}": values for key, values in arrays.items()}


def _read_measurements(arrays: Arrays, folder: str, rows: int) -> pd.DataFrame:
    columns = {}
    for k, name in enumerate(arrays[f"{folder}/names"].tolist()):
        columns[name] = arrays[f"{folder}/{k}/values"]
        if (categories := arrays.get(f"{folder}/{k}/categories")) is not None:
            columns[name] = pd.Categorical.from_codes(columns[name], pd.Index(categories, dtype="string"))
    return pd.DataFrame(columns, range(rows))

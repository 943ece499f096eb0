"""The table that users carry away: links, each side's measurements, and their own tables joined on."""

import warnings
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from .._files import FilePath
from ..matching.result import Matching
from ..tree.tree import Tree
from .tables import read_table, whole_numbers, with_numbers

OwnTable: TypeAlias = FilePath | pd.DataFrame | None

ID_COLUMNS = ("label", "id", "label_id", "object_id", "cell_id", "ObjectNumber", "mask_id", "roi_id")


def measured_table(
    matching: Matching, *, table_a: OwnTable = None, table_b: OwnTable = None, id_column: str | None = None
) -> pd.DataFrame:
    """`matching.table()` with the size, position and intensity of both sides, in physical units.

    Parameters
    ----------
    table_a, table_b : path or DataFrame, optional
        Your own measurements, one row for each object. Their columns are added with `_a` or `_b`.
    id_column : str, optional
        Their column of object ids, if it is not named `label`, `id` or the like.
    """
    rows = matching.table(nodes=True)
    parts = [rows.drop(columns=["node_a", "node_b"])]
    for side, tree, own in (("a", matching.tree_a, table_a), ("b", matching.tree_b, table_b)):
        nodes = rows[f"node_{side}"].to_numpy()
        unit = matching.metadata.get(f"unit_{side}", "")
        measured = measurements(tree, np.unique(nodes[nodes >= 0]), unit, own, id_column)
        parts.append(measured.reindex(nodes).reset_index(drop=True).add_suffix(f"_{side}"))
    return pd.concat(parts, axis=1)


def measurements(
    tree: Tree,
    nodes: np.ndarray,
    unit: str = "",
    own: OwnTable = None,
    id_column: str | None = None,
    channels: Sequence[str] = (),
) -> pd.DataFrame:
    """One row for each of `nodes`, indexed by node."""
    moments = tree.moments[nodes]
    # The axes of the ellipse, or ellipsoid, with the same second moments.
    axes = 2 * np.sqrt((tree.ndim + 2) * np.linalg.eigvalsh(moments.covariance).clip(0))
    columns = {"area" if tree.ndim == 2 else "volume": moments.area}
    columns |= dict(zip("zyx"[-tree.ndim :], moments.centroid.T))
    columns |= {"length": axes[:, -1], "width": axes[:, 0]}
    for k, (mean, variance) in enumerate(zip(moments.mean.T, moments.variance.T)):
        channel = f"_{k}" if moments.mean.shape[1] > 1 else ""
        columns |= {f"mean_intensity{channel}": mean, f"std_intensity{channel}": np.sqrt(variance)}
    table = pd.DataFrame(columns, nodes)
    if unit := unit or ("px" if set(tree.spacing) == {1} else ""):
        table["unit"] = unit
    if own is None:
        return table
    joined = _by_node(tree, own, id_column)
    taken = {*table.columns, "label", "identity", "image", "name", "confidence"}
    return table.join(joined.rename(columns=lambda name: f"own_{name}" if name in taken else name))


def _by_node(tree: Tree, own: FilePath | pd.DataFrame, id_column: str | None) -> pd.DataFrame:
    """The user's table, indexed by the nodes that its ids name."""
    name = "the table" if isinstance(own, pd.DataFrame) else own
    if not tree.n_masks:
        raise ValueError(f"Cannot join {name}: its side has no masks, and so no object ids.")
    wanted = [id_column] if id_column else list(ID_COLUMNS)
    if isinstance(own, pd.DataFrame):
        values = own.reset_index(drop=own.index.name is None).convert_dtypes()
        cells = values.filter([*wanted, "level"]).astype(str)
        cells.attrs["path"] = name
    else:
        cells = read_table(own, wanted)
        values = with_numbers(cells)
    column = _id_column(cells, wanted)
    ids = whole_numbers(cells, column)
    nested = tree.n_masks > 1 and "level" in cells
    levels = whole_numbers(cells, "level") if nested else np.full(len(ids), tree.n_masks - 1)

    keys = pd.MultiIndex.from_arrays([levels, ids])
    if keys.has_duplicates:
        raise ValueError(
            f"The id {ids[keys.duplicated()][0]} comes twice in {name}. "
            "It needs one row for each object of one image."
        )
    objects = np.flatnonzero(tree.mask_index >= 0)
    found = pd.MultiIndex.from_arrays([tree.mask_index[objects], tree.labels[objects]]).get_indexer(keys)
    if len(unknown := ids[(found < 0) & (ids != 0)]):
        problem = f"{len(unknown)} of the {len(ids)} ids in {name} are not in its mask, such as {unknown[0]}"
        if 10 * len(unknown) > len(ids):
            raise ValueError(f"{problem}. Was it measured on another mask?")
        warnings.warn(f"{problem}. Those rows are left out.", stacklevel=4)
    values = values.drop(columns=[column, "level"] if nested else column)
    return values[found >= 0].set_axis(objects[found[found >= 0]])


def _id_column(cells: pd.DataFrame, wanted: list[str]) -> str:
    path, present = cells.attrs["path"], [name for name in wanted if name in cells]
    if not present:
        raise ValueError(f"There is no column named {' or '.join(wanted[:2])} in {path}.")
    numeric = [name for name in present if cells[name].str.fullmatch(r"[\d.,]+").all()] or present[:1]
    if any((cells[name] != cells[numeric[0]]).any() for name in numeric):
        raise ValueError(f"In {path}, {' or '.join(numeric)} could hold the ids. Choose with --id-column.")
    return numeric[0]

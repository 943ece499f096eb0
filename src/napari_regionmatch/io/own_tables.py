"""Join a user's measurements, such as Fiji's or QuPath's, to the objects of a mask."""

import re
import warnings
from typing import TypeAlias

import numpy as np
import pandas as pd

from .._files import FilePath
from ..tree.tree import Tree
from .numerals import MISSING
from .tables import (
    ROW_NUMBERS,
    NoHeader,
    column_names,
    read_table,
    records,
    whole_numbers,
    with_numbers,
    without_fiji_summary,
)

OwnTable: TypeAlias = FilePath | pd.DataFrame | None

ID_COLUMNS = ("label", "id", "label_id", "object_id", "cell_id", "ObjectNumber", "mask_id", "roi_id")
_TEXT_ID_COLUMNS = ("EntityID", "cell", "barcode", "name", "index")

# An id, or the name that our ROIs and GeoJSON give it, alone or in Fiji's label "image:ROI:slice".
_ID = (
    r"^(?:(?P<image>[^:]+):)?(?:level(?P<level>\d+)-)?"
    r"(?P<id>'?\+?\d[\d.,]*(?:[eE]\+?\d+)?)(?(image)(?::.*)?)$"
)
_EXTENSION = r"(\.ome)?\.[A-Za-z]\w{1,5}( .*)?$"  # and what follows it, such as " - Scene #1" or " t=3"
_MOST_UNKNOWN = 0.1  # of the ids; past this, the table is of another mask
_HINT = (
    "Name the column of the mask's ids with --id-column (`id_column` in Python), such as QuPath's Name or, "
    f"if they are the ids, Fiji's row numbers, {ROW_NUMBERS!r}."
)


def rows_by_node(
    tree: Tree, own: FilePath | pd.DataFrame, id_column: str | None, image: str, as_typed: bool
) -> pd.DataFrame:
    """The user's table, indexed by the nodes that its ids name. `image` is the name of the tree's file."""
    name = "the table" if isinstance(own, pd.DataFrame) else own
    if not tree.n_masks:
        raise ValueError(f"Cannot join {name}: its side has no masks, and so no object ids.")
    if tree.names is not None:
        return _rows_by_name(tree, own, id_column, as_typed)
    wanted = [id_column] if id_column else list(ID_COLUMNS)
    table = _read(own, wanted + ["level"] * (tree.n_masks > 1))
    column, keys = _keys(table, wanted, chosen=bool(id_column))
    keys = keys[_of_image(table, keys["image"], image)]
    if (blank := keys["id"].str.casefold().isin(MISSING)).any():
        warnings.warn(
            f"Rows of {name} that have no {column} are left out: {blank.sum()}, from line {blank.idxmax()}.",
            stacklevel=4,
        )
    keys = keys[~blank]
    if by_level := tree.n_masks > 1 and "level" in table:
        keys["level"] = _text(table["level"])
    keys["level"] = keys["level"].fillna(str(tree.n_masks - 1))
    keys.attrs["path"] = name
    ids = whole_numbers(keys[["id"]].set_axis([column], axis=1), column)
    nodes = _nodes(tree, whole_numbers(keys, "level"), ids, name)

    values = table.loc[keys.index].drop(columns=[column, "level"] if by_level else column)
    return _typed(values, own, as_typed)[nodes >= 0].set_axis(nodes[nodes >= 0])


def _rows_by_name(
    tree: Tree, own: FilePath | pd.DataFrame, id_column: str | None, as_typed: bool
) -> pd.DataFrame:
    """For ids that are text, the column is the one that holds most of them."""
    wanted = [id_column] if id_column else [*ID_COLUMNS, *_TEXT_ID_COLUMNS]
    table, objects = _read(own, wanted), np.flatnonzero(tree.mask_index >= 0)
    names, path = pd.Index(tree.ids_of(objects).astype(str)), table.attrs["path"]
    found = {name: names.get_indexer(_text(table[name])) for name in [*wanted, ROW_NUMBERS] if name in table}
    if not found:
        raise ValueError(f"No ids were found in {path}. {_HINT}")
    column = max(found, key=lambda name: (found[name] >= 0).sum())
    ids, nodes = _text(table[column]).to_numpy(), np.append(objects, -1)[found[column]]
    _check_ids(ids, pd.Index(ids).duplicated() & (ids != ""), (nodes < 0) & (ids != ""), path)
    return _typed(table.drop(columns=column), own, as_typed)[nodes >= 0].set_axis(nodes[nodes >= 0])


def _typed(values: pd.DataFrame, own: FilePath | pd.DataFrame, as_typed: bool) -> pd.DataFrame:
    if isinstance(own, pd.DataFrame):
        return values.astype("string") if as_typed else values.convert_dtypes()
    return with_numbers(values, as_typed)


def _read(own: FilePath | pd.DataFrame, wanted: list[str]) -> pd.DataFrame:
    if isinstance(own, pd.DataFrame):
        named = any(name is not None and name not in own for name in own.index.names)
        table = own.reset_index(drop=not named)
        table = table.set_axis(column_names(list(table.columns), wanted), axis=1)
        if aside := not named and own.index.dtype.kind == "O":  # as in `own.loc["Total"] = own.sum()`
            table.insert(0, None, own.index.to_numpy())
        table.attrs = {"path": "the table"}
        table = records(table, wanted).iloc[:, int(aside) :]
    else:
        try:
            table = read_table(own, wanted)
        except NoHeader as error:
            raise ValueError(f"{error} {_HINT}") from None
    return without_fiji_summary(table)


def _keys(table: pd.DataFrame, wanted: list[str], chosen: bool) -> tuple[str, pd.DataFrame]:
    """The column that holds the ids, and the `image`, `level` and `id` that each of its cells names."""
    path, found = table.attrs["path"], dict[str, pd.DataFrame]()
    for column in [name for name in wanted if name in table]:
        cells = _text(table[column])
        keys = cells.str.extract(_ID).astype(object)
        if not (chosen or ROW_NUMBERS in table):  # B2:17 is Fiji's only if B2 is a file
            keys = keys.where(keys["image"].fillna(".").str.contains(".", regex=False), axis=0)
        if keys["id"].notna().any() or (cells.empty and not found):
            found[column] = keys.assign(id=keys["id"].where(keys["id"].notna(), cells))
    if not found:
        seen = [f"{name} holds {_text(table[name]).iloc[0]!r}" for name in wanted if name in table]
        why = ", and ".join(seen) or f"there is no column named {' or '.join(wanted[:2])}"
        raise ValueError(f"No ids were found in {path}: {why}. {_HINT}")
    column, keys = next(iter(found.items()))
    if any((other["id"] != keys["id"]).any() for other in found.values()):
        raise ValueError(f"In {path}, {' or '.join(found)} could hold the ids. Choose with --id-column.")
    return column, keys


def _of_image(table: pd.DataFrame, titles: pd.Series, image: str) -> pd.Series:
    """Which rows belong to the file named `image`, where QuPath or Fiji has measured several."""
    titles = _text(table.get("Image", titles))
    stems = titles.str.replace(_EXTENSION, "", regex=True)
    if titles[titles != ""].nunique() < 2:
        return pd.Series(True, table.index)
    own = stems == re.sub(_EXTENSION, "", image)
    if titles[own].nunique() != 1 or not image:
        raise ValueError(
            f"{table.attrs['path']} has rows of several images ({', '.join(titles.unique()[:3])}), and their "
            f"names do not say which is {image or 'this side'}. Keep the rows of that image only; "
            "--id-column chooses a column, not an image."
        )
    return own


def _nodes(tree: Tree, levels: np.ndarray, ids: np.ndarray, name: FilePath) -> np.ndarray:
    """The node of each id, or -1 for the background and for the few that the mask may lack."""
    keys = pd.MultiIndex.from_arrays([levels, ids])
    objects = np.flatnonzero(tree.mask_index >= 0)
    found = pd.MultiIndex.from_arrays([tree.mask_index[objects], tree.labels[objects]]).get_indexer(keys)
    _check_ids(ids, keys.duplicated(), (found < 0) & (ids != 0), name)
    return np.append(objects, -1)[found]


def _check_ids(ids: np.ndarray, repeated: np.ndarray, strange: np.ndarray, name: FilePath) -> None:
    if repeated.any():
        raise ValueError(
            f"The id {ids[repeated][0]} comes twice in {name}. It needs one row for each object of "
            "one image. If another column holds the ids, name it with --id-column."
        )
    if len(unknown := ids[strange]):
        problem = f"{len(unknown)} of the {len(ids)} ids in {name} are not in its mask, such as {unknown[0]}"
        if len(unknown) > _MOST_UNKNOWN * len(ids):
            raise ValueError(f"{problem}. Was it measured on another mask, or is --id-column needed?")
        warnings.warn(f"{problem}. Those rows are left out.", stacklevel=6)


def _text(column: pd.Series) -> pd.Series:
    return column.astype("string").fillna("").astype(object)

"""Which columns of a table of objects hold the coordinates, the ids and the sizes."""

import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

# The names below are in order of preference, without case, punctuation or a unit.
_NUMBERED = ("centroid", "axis")
_AXES = [
    *(
        tuple(name.format(axis) for axis in "zyx")
        for name in (
            *("{}", "{}centroid", "centroid{}", "center{}", "centre{}", "{}center", "{}centre"),
            *("locationcenter{}", "areashapecenter{}", "center{}global", "global{}", "{}location"),
            *("position{}", "{}position", "pos{}", "{}pos", "{}m"),
        )
    ),
    *((f"{stem}0", f"{stem}1", f"{stem}2") for stem in _NUMBERED),
    *(("", f"{stem}0", f"{stem}1") for stem in _NUMBERED),
    ("", "pxlrowinfullres", "pxlcolinfullres"),
    ("plane", "row", "column"),
    ("plane", "row", "col"),
]
_IDS = [
    *("cellid", "entityid", "objectid", "objectnumber", "label", "labelid", "maskid", "roiid", "id"),
    *("barcode", "cell", "name", "index", "column1", "unnamed0", ""),
]
_SIZES = {2: ("area", "cellarea", "areashapearea", "nucleusarea"), 3: ("volume", "areashapevolume")}
_UNIT = re.compile(r"[\s_(\[]+(?:(?P<micro>[uμ]m|microns?)|px|pixels?)(?:\^?[23]|[²³])?[)\]]?$")
_LONGEST_NUMBER = 10**10  # tables are written with ten digits, so a longer whole number stays text


def column_key(name: object) -> str:
    """A column's name without case, punctuation or a unit."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", str(name).strip().casefold()))


def in_micrometres(name: object) -> bool:
    """Whether a column's name ends in that unit."""
    unit = _UNIT.search(str(name).strip().casefold())
    return bool(unit and unit["micro"])


def columns_named(names: Iterable[Any], wanted: Iterable[str]) -> list[Any]:
    """Those of `names` that are `wanted`, in the order of `wanted`."""
    keys = [(name, column_key(name)) for name in names]
    return [name for word in map(column_key, wanted) for name, key in keys if key == word]


def axis_columns(names: Iterable[Any], chosen: Sequence[str] = ()) -> list[Any]:
    """The columns of z, if there is one, and of y and x; or none. `chosen` names x, y and perhaps z."""
    names = list(names)
    if chosen:
        found = [[word] if word in names else columns_named(names, [word]) for word in reversed(chosen)]
        return [own[0] for own in found] if all(found) else []
    known = {column_key(name): name for name in reversed(names) if column_key(name)}
    axes = next((axes for axes in _AXES if {*axes[1:]} <= known.keys()), ())
    too_many = any(f"{stem}3" in known and f"{stem}0" in axes for stem in _NUMBERED)
    return [] if too_many else [known[axis] for axis in axes if axis in known]


def id_columns(names: Iterable[Any], chosen: str = "") -> list[Any]:
    """The columns that may hold ids, the likeliest first."""
    return columns_named(names, [chosen] if chosen else _IDS)


def with_named_index(table: pd.DataFrame) -> pd.DataFrame:
    """With the index as a column, unless it only numbers the rows."""
    index = table.index
    numbers = index.names == [None] and index.dtype.kind in "iu"
    if numbers or any(name in table for name in index.names):
        return table
    return table.reset_index(names="id" if index.names == [None] and "id" not in table else None)


def ids_and_measurements(table: pd.DataFrame, chosen: str = "") -> dict[str, Any]:
    """These keywords of `build_tree`. Without a column of ids, they are the row numbers from 1."""
    candidates = id_columns(table, chosen)
    if chosen and not candidates:
        raise ValueError(f"There is no column named {chosen!r}.")
    texts = {name: table[name].astype("string").replace("", None) for name in candidates}
    counts = {name: text.nunique() for name, text in texts.items()}
    # A column that mostly repeats itself, such as Fiji's Label, names images or classes.
    distinct = [name for name in candidates if chosen or 2 * counts[name] > len(table) or table.empty]
    column = next((name for name in distinct if counts[name] == len(table)), next(iter(distinct), None))
    ids = np.arange(1, len(table) + 1)
    if column is not None:
        if len(blank := table.index[texts[column].isna()]):
            raise ValueError(f"Row {blank[0]} has no {column}.")
        ids = _numbers_if_plain(table[column])
        if len(twice := texts[column][texts[column].duplicated()]):
            raise ValueError(f"Each object needs its own {column}, but {twice.iloc[0]} comes more than once.")
    elif repeating := [name for name in candidates if column_key(name).endswith(("id", "number"))]:
        warnings.warn(f"{repeating[0]} repeats itself, so the ids are the row numbers from 1.", stacklevel=2)
    others = table.drop(columns=[column, *columns_named(table, _IDS[-3:])], errors="ignore")
    long = [name for name, x in others.items() if x.dtype.kind in "iu" and (x.abs() >= _LONGEST_NUMBER).any()]
    return {"ids": ids, "measurements": others.astype(dict.fromkeys(long, "string")) if others.size else None}


def centres_in(
    table: pd.DataFrame, ids: str = "", coordinates: Sequence[str] = (), *, flat: bool = False
) -> dict[str, Any]:
    """The keywords of `build_tree` for a table of centres. A z that never changes is left out."""
    if not (axes := axis_columns(table, coordinates)):
        raise ValueError(
            f"The table needs columns such as {' and '.join(coordinates or 'xy')}, but has "
            f"{', '.join(map(str, table.columns[:8]))}."
        )
    points = table[axes].to_numpy(float, na_value=np.nan)
    if len(axes) == 3 and (flat or table[axes[0]].nunique() < 2):
        points = points[:, 1:]
    found = ids_and_measurements(table.drop(columns=axes), ids) | {"points": points, "sizes": None}
    if (unplaced := np.isnan(points).all(1)).any():
        warnings.warn(
            f"Rows without coordinates are left out: {unplaced.sum()}, from row {table.index[unplaced][0]}.",
            stacklevel=2,
        )
        found = {key: None if values is None else values[~unplaced] for key, values in found.items()}
    for name in columns_named(table, _SIZES[points.shape[1]]):
        same_unit = not _UNIT.search(name.casefold()) or in_micrometres(name) == in_micrometres(axes[-1])
        if same_unit and table[name].dtype.kind in "iuf":
            sizes = table[name].to_numpy(float, na_value=np.nan)[~unplaced]
            if (np.isfinite(sizes) & (sizes > 0)).all():
                return found | {"sizes": sizes}
    return found


def _numbers_if_plain(ids: pd.Series) -> np.ndarray:
    """Text becomes numbers only if they are written the same way again, as 7 is and 007 is not."""
    values = ids.to_numpy()
    plain = ids.dtype.kind == "O" and all(
        map(re.compile(r"0|-?[1-9][0-9]{0,17}").fullmatch, map(str, values))
    )
    return values.astype(np.int64) if plain else values

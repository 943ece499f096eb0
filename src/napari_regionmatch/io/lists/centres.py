"""Tables of centres, from CSV, Excel, Parquet and NumPy files."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...tree.columns import (
    axis_columns,
    centres_in,
    columns_named,
    id_columns,
    in_micrometres,
    with_named_index,
)
from ..images import FilePart
from ..numerals import MISSING
from ..tables import NoHeader, as_coordinates, read_table, records, with_numbers, without_fiji_summary

TABLES = (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".txt", ".xls", ".xlsx", ".xlsm", ".parquet")
_FRAMES = ("ImageNumber", "Image", "Frame", "t", "Slice")
_HEAD = 2000  # rows that are read cell by cell, before the rest of a regular file is read at once


def read_centres(source: Path | pd.DataFrame, part: FilePart) -> tuple[dict[str, Any], str]:
    """The keywords of `build_tree`, and the unit of the coordinates."""
    if isinstance(source, Path) and source.suffix.lower() == ".npy":
        return {"points": np.load(source, allow_pickle=False)}, "px"
    table = with_named_index(source) if isinstance(source, pd.DataFrame) else _table_of_centres(source, part)
    if column := frame_column(table, part):
        table = one_of(table, column, part.time, "time").drop(columns=column)
    axes = axis_columns(table, part.coordinates)
    found = centres_in(table, part.ids, part.coordinates, flat=part.axes == "YX")
    return found, "µm" if in_micrometres(axes[-1]) else "px"


def count_frames(path: Path, part: FilePart) -> int:
    """How many images or frames a table of centres covers."""
    table = _table_of_centres(path, part) if path.name.lower().endswith(TABLES) else pd.DataFrame()
    return table[column].nunique() if (column := frame_column(table, part)) else 1


def frame_column(table: pd.DataFrame, part: FilePart) -> str | None:
    """The column that tells apart the images or frames of a table, if there are several."""
    names = columns_named(table.columns.drop(axis_columns(table, part.coordinates)), _FRAMES)
    return next((name for name in names if table[name].nunique() > 1), None)


def one_of(table: pd.DataFrame, column: str, chosen: int | None, option: str) -> pd.DataFrame:
    """The rows with the `chosen` value of a column, counting from 0: numbers by size, and names as listed."""
    codes, values = pd.factorize(table[column], sort=table[column].dtype.kind != "O")
    if chosen is None or not 0 <= chosen < len(values):
        raise ValueError(
            f"Its column {column} has {len(values)} values, and so it holds several images. "
            f"Choose one with --{option}, from 0 to {len(values) - 1}."
        )
    return table[codes == chosen]


def read_objects_table(path: Path, axes_in: Callable[[Sequence[str]], list[str]], ids: str) -> pd.DataFrame:
    """A table with its numbers as numbers, and its ids as typed. `axes_in` finds a header's coordinates."""
    if path.suffix.lower() == ".parquet":
        return _read_parquet(path)

    def keys_in(header: Sequence[str]) -> list[str]:
        axes = axes_in(header)
        return axes and [*axes, *filter(None, id_columns(header, ids))]

    cells = read_table(path, keys_in, limit=_HEAD)
    if cells.attrs["truncated"]:
        with suppress(ValueError):
            return _read_regular(path, cells, axes_in(list(cells)), ids)
        cells = read_table(path, keys_in)
    cells = without_fiji_summary(cells)
    axes, names = axes_in(list(cells)), id_columns(cells, ids)
    table = with_numbers(cells.drop(columns=[*axes, *names])).join(cells[names])
    table[axes] = as_coordinates(cells, axes, optional=axes[:-2])
    return table[cells.columns]


def _table_of_centres(path: Path, part: FilePart) -> pd.DataFrame:
    read = _read_centres if part.time is None else _read_once
    return read(path, part.coordinates, part.ids, path.stat().st_mtime_ns, path.stat().st_size)


def _read_centres(path: Path, coordinates: tuple[str, ...], ids: str, *_stamp: int) -> pd.DataFrame:
    try:
        return read_objects_table(path, partial(axis_columns, chosen=coordinates), ids)
    except NoHeader:
        raise ValueError(
            f"{path} needs a header row with columns such as {' and '.join(coordinates or 'xy')}. "
            "If they have other names, give them as --coordinates X,Y or X,Y,Z."
        ) from None


_read_once = lru_cache(maxsize=1)(_read_centres)  # a series takes each of its frames from one table


def _read_parquet(path: Path) -> pd.DataFrame:
    table = with_named_index(pd.read_parquet(path))
    for name in table.columns[table.dtypes == np.dtype(object)]:
        kind = pd.api.types.infer_dtype(table[name])
        if kind == "bytes" and not columns_named([name], ["geometry"]):
            table[name] = table[name].str.decode("utf-8", errors="replace")
        elif kind == "mixed":  # lists and records are no measurements
            del table[name]
    return table


def _read_regular(path: Path, head: pd.DataFrame, axes: list[str], ids: str) -> pd.DataFrame:
    """A long file that goes on as its `head` begins, as programs write them; else a ValueError."""
    names, separator = id_columns(head, ids), head.attrs["separator"]
    numbers = with_numbers(head.drop(columns=names)).select_dtypes("number").astype(float)
    table = pd.read_csv(
        path,
        sep=separator or None,
        decimal="," if separator == ";" and head[axes[-1]].str.contains(",").any() else ".",
        names=head.columns,
        header=0,
        skiprows=head.index[0] - 2,
        dtype={name: str for name in head if name not in numbers},
        keep_default_na=False,
        na_values={name: [*MISSING, "NaN", "NA"] for name in numbers},
        skipinitialspace=True,
        low_memory=False,
    )
    if not isinstance(table.index, pd.RangeIndex):
        raise ValueError("A row has more cells than the header.")
    table.index += head.index[0]
    start, texts = table[: len(head)], head.columns.difference(numbers.columns)
    alike = np.allclose(start[numbers.columns].astype(float), numbers, 1e-12, 0, equal_nan=True)
    plain = all(table[name].dtype.kind in "iuf" for name in [*numbers, *axes])
    if not (alike and plain and (start[texts].to_numpy() == head[texts].to_numpy()).all()):
        raise ValueError("The file is irregular.")
    table.attrs = head.attrs
    return without_fiji_summary(records(table, [*axes, *names]))

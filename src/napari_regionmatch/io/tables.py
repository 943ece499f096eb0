"""Tables as people save or type them in, and as spreadsheets open them safely."""

import csv
import re
import warnings
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._files import FilePath, atomic, existing
from .._text import read_text
from ..settings import plain_name
from .numerals import NUMBER, as_numbers, numerals, odd_cells, present
from .summaries import summary_rows, without_summaries
from .text_columns import Text, as_bytes, as_text, concatenated, decimals

MAX_TABLE_BYTES = 2**31
ROW_NUMBERS = "column 1"  # Fiji's have no header
_FIJI_SUMMARY = ("Mean", "SD", "Min", "Max")
_LINE = re.compile(r".*\n|.+")
_ROWS_AT_ONCE = 2**16
_EXCEL_ROWS, _EXCEL_WHOLE = 2**20, 10**15
_TITLE_ROWS = 50  # how far down the header may be


class NoHeader(ValueError):
    """No row names any of the wanted columns."""


def read_table(
    path: FilePath, wanted: Collection[str] | Callable[[Sequence[str]], list[str]], limit: int | None = None
) -> pd.DataFrame:
    """The cells of a CSV, TSV or Excel file as trimmed text, indexed by their line in the file.

    The header is the row that names most of the `wanted` columns, in any letter case. Those columns get
    the wanted spelling, and an unnamed first column is "column 1". Titles above the header, empty rows,
    empty columns and rows such as "Total" are dropped.

    `wanted` may be a function that picks the wanted names out of a header, which then keep their spelling.
    A text file is read up to a `limit` of rows, and `attrs["truncated"]` says whether it reached that.
    """
    spellings = () if callable(wanted) else wanted
    pick = wanted if callable(wanted) else lambda row: [n for n in column_names(row, wanted) if n in wanted]
    path = existing(path)
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise ValueError(f"{path} is larger than the limit for tables, {MAX_TABLE_BYTES >> 30} GB.")
    best, header, lines, separator = (0, 0), list[str](), iter(list[tuple[int, list[str]]]()), ""
    try:
        for dialect in _dialects(path):
            for skip, (_, row) in enumerate(islice(dialect.rows(), _TITLE_ROWS)):
                fit = len(pick(row)), sum(map(bool, row))
                if all(fit) and (fit[0] > best[0] or (fit > best and best[1] == 1)):
                    best, header, separator = fit, row, dialect.separator
                    lines = islice(dialect.rows(), skip + 1, None)
        rows = dict(islice(lines, limit if separator else None))
    except csv.Error as error:
        raise ValueError(f"{path} is not a well-formed table: {error}.") from None
    if not header:
        names, where = " or ".join(list(spellings)[:4]), ", on its first sheet" * _is_workbook(path)
        raise NoHeader(f"{path} needs a header row with a column named {names}{where}.")

    truncated = bool(separator) and len(rows) == limit
    rows = {line: row for line, row in rows.items() if any(row) and row != header}
    rows = {line: row for line, row in rows.items() if any(row[1:]) or not row[0].startswith(("#", "```"))}
    for line, row in rows.items():
        if separator and any(row[len(header) :]):
            raise ValueError(
                f"Line {line} of {path} has more cells than the header: is there a {separator!r} in a value?"
            )
    table = pd.DataFrame(list(rows.values()), list(rows), dtype=object)
    table = table.reindex(columns=range(max(len(header), table.shape[1]))).astype(object).fillna("")
    header = header + [""] * (table.shape[1] - len(header))
    filled = np.array(header, bool) | (table != "").any().to_numpy()
    table = table.set_axis(column_names(header, spellings), axis=1).loc[:, filled]
    table.attrs = {"path": path, "separator": separator, "truncated": truncated}
    return records(table, spellings or pick(header))


def column_names(header: Sequence[Any], wanted: Collection[str]) -> list[Any]:
    """A header's names, with the `wanted` ones in that spelling, and numbers for the unnamed."""
    spelling = {_key(name): name for name in wanted}
    names = (name if str(name).strip() else f"column {k}" for k, name in enumerate(header, 1))
    return [spelling.get(_key(name), name) for name in names]


def records(table: pd.DataFrame, wanted: Collection[str]) -> pd.DataFrame:
    """The rows that are no summary of others, from a table whose columns can be told apart."""
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"{table.attrs['path']} has two columns named {twice!r}.")
    return without_summaries(table, summary_rows(table, wanted))


def without_fiji_summary(table: pd.DataFrame) -> pd.DataFrame:
    """Without the four rows that Fiji's Results > Summarize adds."""
    if ROW_NUMBERS in table and (label := table.get("label", table.get("Label"))) is not None:
        last = label.tail(len(_FIJI_SUMMARY))
        return without_summaries(table, last) if tuple(last.astype(str)) == _FIJI_SUMMARY else table
    return table


def as_coordinates(cells: pd.DataFrame, axes: list[str], optional: Collection[str] = ()) -> np.ndarray:
    """These columns of `read_table` as numbers. A row has them all, apart from the `optional`, or none."""
    plain, path = numerals(cells), cells.attrs["path"]
    for axis in axes:
        if axis not in plain and len(typed := present(cells[axis])):
            odd = pd.concat([odd_cells(typed), typed])
            raise ValueError(
                f"Line {odd.index[0]} of {path}: {axis} must be a plain number, not {odd.iloc[0]!r}. "
                "Write decimals one way throughout, and no thousands marks."
            )
    numbers = pd.DataFrame({axis: as_numbers(plain[axis]) for axis in axes if axis in plain})
    points = numbers.reindex(index=cells.index, columns=axes).to_numpy(float, na_value=np.nan)
    needed = [axis not in optional or not np.isnan(values).all() for axis, values in zip(axes, points.T)]
    if (partial := ~np.isfinite(points[:, needed]).all(1) & ~np.isnan(points).all(1)).any():
        raise ValueError(
            f"Line {cells.index[partial][0]} of {path} needs a number for each of {', '.join(axes)}, or none."
        )
    return points


def whole_numbers(table: pd.DataFrame, column: str) -> np.ndarray:
    """A column of `read_table` as int64, or an error that names the first cell that is something else."""
    cells = table[column]
    # 1.000 may be a thousand, and a spreadsheet rounds long numbers when it writes them with an exponent.
    digits = cells.str.extract(r"^'?\+?(\d{1,18})(?:[.,](?!000$)0+)?$", expand=False)
    numbers = pd.to_numeric(cells[cells.str.fullmatch(r"\d(\.\d+)?[eE]\+?0?\d")])
    digits = digits.astype(object).combine_first(numbers[numbers % 1 == 0].astype(object))
    if digits.isna().any():
        line = digits.isna().idxmax()
        raise ValueError(
            f"Line {line} of {table.attrs['path']}: {column} must be a whole number, written in plain "
            f"digits, not {cells[line]!r}."
        )
    return digits.to_numpy(object).astype(np.int64)


def with_numbers(table: pd.DataFrame, as_typed: bool = False) -> pd.DataFrame:
    """The result of `read_table` with its columns of numbers as numbers. Others stay as typed.

    With `as_typed` numbers too stay text, and only their decimal and thousands marks are evened out.
    """
    plain, columns = numerals(table), dict[str, pd.Series]()
    for name in table.columns:
        cells = table[name][table[name] != ""]
        if name in plain:
            cells = plain[name].combine_first(cells) if as_typed else as_numbers(plain[name])
        elif cells.empty:
            cells = cells.astype("Float64")
        elif 0 < 2 * len(odd := odd_cells(cells)) < len(present(cells)):
            warnings.warn(
                f"Line {odd.index[0]} of {table.attrs['path']}: {odd.iloc[0]!r} is no plain number, so "
                f"{name} is copied as text.",
                stacklevel=2,
            )
        columns[name] = cells
    return pd.DataFrame(columns, table.index)


def write_table(path: FilePath, table: pd.DataFrame) -> None:
    """Write a CSV file that Excel decodes rightly, and in which no text can run as a formula."""
    blocks = [as_bytes(_cells(table.columns.to_series()), ",") + b"\n"]
    for start in range(0, len(table), _ROWS_AT_ONCE):
        columns = (_cells(column) for _, column in table.iloc[start : start + _ROWS_AT_ONCE].items())
        blocks.append(as_bytes(concatenated(*columns, between=","), "\n") + b"\n")
    with atomic(path) as scratch, scratch.open("wb") as file:
        # Without a byte-order mark, Excel assumes the local code page.
        file.writelines(blocks if all(map(bytes.isascii, blocks)) else [BOM_UTF8, *blocks])


def _cells(column: pd.Series) -> Text:
    if column.dtype.kind == "f":
        return decimals(column.to_numpy(float, na_value=np.nan))
    if column.dtype.kind in "iu":
        return as_text(column)
    texts = column.astype("string[pyarrow]")
    special = texts.str.contains(r'^[=+\-@\t\r]|[,"\n\r]').to_numpy(bool, na_value=False)
    if special.any():
        texts = texts.astype(object)
        texts[special] = [_quoted(str(inert(text))) for text in texts[special]]
    return as_text(texts)


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""')) if re.search(r'[,"\n\r]', text) else text


def write_workbook(path: FilePath, table: pd.DataFrame) -> None:
    """Write an Excel file in which text stays text, be it 007, 3-4 or =A1. So do ids past 15 digits."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def cell(value: Any) -> Any:
        if not (isinstance(value, str) or (isinstance(value, int) and abs(value) >= _EXCEL_WHOLE)):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        text.data_type = "s"
        return text

    if len(table) >= _EXCEL_ROWS:
        raise ValueError(f"Excel holds {_EXCEL_ROWS - 1:,} rows, and there are {len(table):,}.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("matches")
    for row in [table.columns, *table.astype(object).to_numpy(na_value=None)]:
        sheet.append(list(map(cell, row)))
    with atomic(path) as scratch:
        book.save(scratch)


def inert(text: object) -> object:
    """Text that a spreadsheet would run as a formula, with an apostrophe before it."""
    risky = isinstance(text, str) and re.match(r"[=+\-@\t\r]", text)
    return f"'{text}" if risky and not re.fullmatch(rf"{NUMBER}|[-+\d.,e]+|[-+/]+", str(text)) else text


def _key(name: object) -> str:
    return plain_name(str(name).lstrip("#")).replace("_", "")


class _Dialect:
    """One way to cut a file into rows of cells."""

    def __init__(self, content: str | list[list[str]], separator: str) -> None:
        self.content, self.separator = content, separator

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        if not isinstance(self.content, str):
            yield from enumerate(self.content, 1)
            return
        reader = csv.reader(
            map(re.Match.group, _LINE.finditer(self.content)), delimiter=self.separator, skipinitialspace=True
        )
        unbalanced = self.content.count('"') % 2
        for row in reader:
            if unbalanced and any("\n" in cell for cell in row):
                raise csv.Error("a quote is opened and never closed")
            yield reader.line_num, [cell.strip() for cell in row]


def _dialects(path: Path) -> list[_Dialect]:
    if _is_workbook(path):
        return [_Dialect(_first_sheet(path), "")]
    lines = re.sub(r"\A# (?=\w)", "", read_text(path))  # how numpy.savetxt begins a header
    lines = lines.replace("\r\n", "\n").replace("\r", "\n")
    return [_Dialect(lines, separator) for separator in ",;\t| "]


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def _first_sheet(path: Path) -> list[list[str]]:
    from openpyxl import load_workbook

    try:
        with path.open("rb") as file:
            sheet = load_workbook(file, read_only=True, data_only=True).worksheets[0]
            sheet.reset_dimensions()  # which some programs state wrongly
            return [[_as_shown(cell) for cell in row] for row in sheet.iter_rows()]
    except Exception as error:  # the zip, XML and workbook layers each have their own
        raise ValueError(f"Cannot read {path} as an Excel workbook: {error}") from error


def _as_shown(cell: Any) -> str:
    """An Excel cell's value, with the zeros that its format shows (007, 1.10), but never rounded."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float) and re.fullmatch(r"0+(\.0+)?", zeros := cell.number_format):
        padded = f"{value:0{len(zeros) + (value < 0)}.{len(zeros.partition('.')[2])}f}"
        value = padded if float(padded) == value else value
    return "" if value is None else str(value).strip()

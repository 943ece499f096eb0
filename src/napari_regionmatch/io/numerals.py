"""Which columns of text are numbers, however their decimals and thousands are marked."""

import re

import pandas as pd

NUMBER = r"[+-]?(((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?|[iI]nf(inity)?)"  # 007 is a name
MISSING = ("", "na", "n/a", "nan", "#n/a", "null", "none", "-")

_GROUPED = r"[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?"
_POINT_GROUPED = r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}"
_SWAPPED = str.maketrans(".,", ",.")
_NAME = r"[0-9]+[eE][0-9]+"  # 4E10 is an antibody; programs write 4E+10 or 4.0E10
_WHOLE = r"[+-]?[0-9]+"
_LONG = r"[+-]?[0-9]{19,}"  # past 64 bits


def numerals(table: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns of `read_table` that are numbers, as text with decimal points and no thousands marks.

    Missing values are left out. A column that reads both ways (1,234 or 1.234) is given only if its mark
    is the one that the other columns use for decimals or, failing those, the one that suits the separator.
    """
    readings = {str(name): _readings(cells) for name, cells in table.items()}
    marks = {mark for ways in readings.values() if len(ways) == 1 for mark in ways if mark}
    marks = marks or {"," if table.attrs["separator"] == ";" else "."}
    plain = {}
    for name, ways in readings.items():
        for mark, cells in ways.items():
            if len(ways) == 1 or (marks == {mark} and table[name].str.contains(mark, regex=False).any()):
                plain[name] = cells
    return plain


def odd_cells(cells: pd.Series) -> pd.Series:
    """The cells that keep a column from being numbers: those that are none, or else those with a mark."""
    cells = present(cells)
    odd = ~cells.str.fullmatch(rf"{NUMBER}|[-+]?[0-9][0-9.,]*").astype(bool)
    return cells[odd if odd.any() else cells.str.contains("[.,]").astype(bool)]


def present(cells: pd.Series) -> pd.Series:
    """The cells that are neither empty nor a word for a missing value."""
    return cells[~cells.str.casefold().isin(MISSING)]


def as_numbers(plain: pd.Series) -> pd.Series:
    """A column of `numerals` as exact whole numbers, or as the nearest floats."""
    if _all(_WHOLE, plain):
        return plain.astype("int64").astype("Int64")
    return plain.astype(float).astype("Float64")


def _readings(cells: pd.Series) -> dict[str, pd.Series]:
    """The numbers, for each decimal mark that fits them all; for "" if they have no marks."""
    cells = present(cells)
    if _all(NUMBER, cells):
        if not _all(f"[^.]*|{_POINT_GROUPED}", cells):  # the common case, kept quick
            return {".": cells}
    else:
        cells = cells.str.replace("−", "-").str.replace(r"(?<=\d)\s(?=\d{3}\b)", "", regex=True)
    if _all(_NAME, cells) or (_all(_WHOLE, cells) and cells.str.fullmatch(_LONG).any()):
        return {}
    if _all(r"[^.,]*", cells):
        return {"": cells} if _all(NUMBER, cells) else {}
    ways = {".": cells, ",": cells.str.translate(_SWAPPED)}
    return {mark: way.str.replace(",", "") for mark, way in ways.items() if _all(f"{NUMBER}|{_GROUPED}", way)}


def _all(pattern: str, cells: pd.Series) -> bool:
    """Unlike pandas, this stops at the first cell that does not match."""
    return all(map(re.compile(pattern).fullmatch, cells.to_numpy()))

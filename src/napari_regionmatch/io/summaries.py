"""Rows such as "Total" or "Mean" that people add to a table, told from records that have such a name."""

import re
import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd

SUMMARY = re.compile(
    r"((.+ )?(sub-?)?totals?|totale?\b.*|sum|summe|somme|suma|gesamt\w*|mean|average|avg|mittelwert|moyenne"
    r"|median|sd|sem|st(d|d?\.? ?dev)|standard deviation|min(imum)?|max(imum)?|count)\.? ?:?",
    re.IGNORECASE,
)
_ROUNDING = 0.51  # of the last digit that was written, with room for error in the floats
_EMPTY, _NUMBER, _TEXT = range(3)


def summary_rows(table: pd.DataFrame, keys: Collection[str]) -> pd.Series:
    """The word that marks each summary row, by line.

    A word is not enough, for a mouse may be called Max. The row must also have no other text of its own, and
    either be unlike every record in one of the `keys` columns, or hold the sums or means of those above it.
    """
    words = pd.Series(index=table.index[:0], dtype=object)
    for _, column in table.items():
        if column.dtype.kind == "O":
            found = [cell for cell in column.unique() if isinstance(cell, str) and SUMMARY.fullmatch(cell)]
            words = words.combine_first(column[column.isin(found)].astype(object)) if found else words
    every = words.reindex(table.index)
    words = every[every.notna() & (every != every.shift()) & (every != every.shift(-1))]  # a run is a group
    worded = table.index.isin(words.index)
    if worded.all() or not worded.any():
        return words[:0]

    cells = table.astype("string").fillna("").astype(object)
    numbers = cells.apply(_rough_numbers)
    kinds = (cells != "") * 1 + ((cells != "") & numbers.isna())
    alone = ((kinds == _TEXT) & (cells != cells.shift())).sum(axis=1) <= 1
    unlike = pd.Series(False, table.index)
    for key in table.columns.intersection(list(keys)):
        unlike |= ~kinds[key].isin(kinds.loc[~worded, key])
    return words[(alone & (unlike | _adds_up(numbers, cells, worded)))[words.index]]


def without_summaries(table: pd.DataFrame, words: pd.Series) -> pd.DataFrame:
    """`table` without the lines that index `words`, and with a warning that names them."""
    if len(words):
        lines = ", ".join(f"{line} ({word})" for line, word in words[:8].items()) + ", ..." * (len(words) > 8)
        warnings.warn(f"Summary rows of {table.attrs['path']} are left out: line {lines}.", stacklevel=2)
    return table.drop(index=words.index)


def _rough_numbers(cells: pd.Series) -> pd.Series:
    plain = cells.str.replace(r"\s|,(?=.*\.)|\.(?=.*,)", "", regex=True).str.replace(",", ".")
    return pd.to_numeric(plain, errors="coerce").astype(float)


def _adds_up(numbers: pd.DataFrame, cells: pd.DataFrame, worded: np.ndarray) -> pd.Series:
    """Whether a row has two or more numbers, all the sums or all the means of the records above it."""
    records = numbers.copy()
    records.loc[worded] = np.nan
    rounding = _ROUNDING * 0.1 ** cells.apply(
        lambda c: c.str.replace(r"^[^.,]*$|.*[.,]", "", regex=True).str.len()
    )
    fits = pd.Series(False, numbers.index)
    for section in (np.zeros(len(worded)), np.cumsum(np.r_[0, worded[:-1] & ~worded[1:]])):  # or subtotals
        sums, counts = (part.groupby(section).cumsum() for part in (records.fillna(0), records.notna() * 1))
        for statistic in (sums, sums / counts):
            agrees = ((numbers - statistic).abs() <= rounding + 1e-9 * numbers.abs()) & (counts > 1)
            fits |= (agrees | numbers.isna()).all(axis=1) & (agrees.sum(axis=1) > 1)
    return fits

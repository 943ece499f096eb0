"""One colour for each match, the same on both sides and in every picture."""

from colorsys import hsv_to_rgb

import numpy as np
import pandas as pd

CLEAR, UNMATCHED = 0, 1
_HUES = 89  # a Fibonacci number: stepping by the golden ratio then visits every hue
_SHADES = ((0.85, 1.0), (0.55, 1.0), (0.9, 0.8))

PALETTE = np.array(
    [(0, 0, 0, 0), (0.6, 0.6, 0.6, 1)]
    + [(*hsv_to_rgb(k * 55 % _HUES / _HUES, *_SHADES[k % len(_SHADES)]), 1) for k in range(_HUES)]
)
"""RGBA from 0 to 1: clear, the grey of unmatched objects, then the colours of matches."""


def colour_numbers(table: pd.DataFrame) -> np.ndarray:
    """The row of `PALETTE` for each row of `Matching.table(nodes=True)`.

    A match takes its colour from its first node in A, not from its id, so that correcting one match
    leaves the colours of the others alone.
    """
    first = table.groupby("match_id")["node_a"].transform("min").to_numpy()
    matched = (first >= 0) & (table["node_b"].to_numpy() >= 0)
    return np.where(matched, hue_numbers(first), UNMATCHED).astype(np.uint8)


def hue_numbers(numbers: np.ndarray) -> np.ndarray:
    """A row of `PALETTE` for each whole number, neither clear nor grey."""
    return UNMATCHED + 1 + numbers % _HUES


def match_colours(table: pd.DataFrame) -> np.ndarray:
    """(rows, 4) RGBA for each row of `Matching.table(nodes=True)`."""
    return PALETTE[colour_numbers(table)]

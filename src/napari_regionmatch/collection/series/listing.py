"""A series' links, objects and tracks, with the look-ups that a review needs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...layers.colours import CLEAR, hue_numbers
from ...matching.record import REJECTED, decision_table
from ...tree.links import joined_sets
from .lineage_layout import lay_out_tracks
from .links import LINK_KINDS
from .series import Series
from .steps import Pair


class Place(NamedTuple):
    """One object of a series."""

    image: int
    node: int


class Link(NamedTuple):
    """Two images, and a node of each or -1. Unlike identities and rows, it is the same after a correction."""

    image_a: int
    image_b: int
    node_a: int = -1
    node_b: int = -1

    @property
    def pair(self) -> Pair:
        return self.image_a, self.image_b

    @property
    def nodes(self) -> tuple[int, int]:
        return self.node_a, self.node_b

    def end(self, side: int) -> Place | None:
        return Place(self.pair[side], self.nodes[side]) if self.nodes[side] >= 0 else None


class SeriesListing:
    """This follows every identity, so widgets make it in the background.

    Attributes
    ----------
    table : DataFrame
        `Series.link_rows`, and after them the links that the user has rejected.
    links : (rows, 4) int array
        Each row as a `Link`.
    matches : (rows,) int array
        The first row of each row's match.
    tracks : DataFrame
        What `lay_out_tracks` gives.
    colours : int array
        Each identity's row of the palette. It goes by its first object, which corrections seldom change.
    """

    def __init__(self, series: Series) -> None:
        self.series, self.objects = series, series.followed[0]
        self.table = _with_rejections(series.link_rows, series)
        self.links = self.table[list(Link._fields)].to_numpy()
        ends, self.matches = self.table[["source", "target"]].to_numpy(), np.arange(len(self.table))
        own = np.flatnonzero(ends.max(1, initial=-1) >= 0)
        self.matches[own] = pd.Series(own).groupby(joined_sets(ends[own])).transform("min")
        self.tracks = lay_out_tracks(*series.followed)
        self.colours = np.r_[CLEAR, hue_numbers(self.objects.drop_duplicates("identity").index.to_numpy())]
        self.summary, self.cautions = series.summary(cautions=False), series.cautions()
        self._offsets = np.cumsum([0, *map(len, series.trees)])

    def link(self, row: int) -> Link:
        return Link(*self.links[row].tolist())

    def row(self, link: Link | None) -> int:
        """The row of a link, or -1."""
        return -1 if link is None else int(next(iter(np.flatnonzero((self.links == link).all(1))), -1))

    def rows_at(self, place: Place, side: int) -> np.ndarray:
        """The rows that leave an object (side 0) or that lead to it (side 1), the least sure first."""
        rows = np.flatnonzero((self.links[: len(self.series.link_rows), [side, 2 + side]] == place).all(1))
        return rows[np.argsort(self.table["confidence"].to_numpy()[rows])]

    def identity(self, place: Place | None) -> int:
        """An object's identity, or 0."""
        return int(self.objects["identity"].get(self._offsets[place.image] + place.node, 0)) if place else 0

    def track(self, identity: int) -> pd.DataFrame:
        """The objects of one identity in order of time, without the lesser pieces of cut ones."""
        start, stop = np.searchsorted(self.objects["identity"], [identity, identity + 1])
        return self.objects.iloc[start:stop].query("~piece")

    def place(self, identity: int, image: int) -> Place | None:
        """The object of an identity that is nearest in time to an image."""
        if (track := self.track(identity)).empty:
            return None
        nearest = np.abs(track["image"].to_numpy() - image).argmin()
        return Place(*track[list(Place._fields)].to_numpy()[nearest].tolist())

    def name(self, place: Place) -> str:
        """An object as the user knows it."""
        return f"id {self.series.trees[place.image].ids_of(np.array([place.node]))[0]} in image {place.image}"

    def ranks(self, column: str) -> np.ndarray:
        """(rows, 5) keys that sort by a column, then by time, and that keep the rows of a match together.

        They can be compared with those of another listing of the same images.
        """
        values = self.table[column]
        if column == "kind":
            values = values.map({kind: k for k, kind in enumerate((*LINK_KINDS, REJECTED))})
        least = values.astype(float).fillna(-1).groupby(self.matches).transform("min")
        return np.c_[least, self.links[self.matches]]


def _with_rejections(table: pd.DataFrame, series: Series) -> pd.DataFrame:
    parts = [
        decision_table(found).head(len(found.rejected)).assign(image_a=first, image_b=second)
        for (first, second), found in series.matchings.items()
        if len(found.rejected)
    ]
    common = {"kind": REJECTED, "source": -1, "target": -1, "pinned": False}
    return pd.concat(
        [table, *(x.drop(columns="decision").assign(**common) for x in parts)], ignore_index=True
    )

"""Corrections that name objects of any two images, and those of an earlier series."""

from dataclasses import replace

import numpy as np

from ...matching import edits
from ...matching.record import DECISIONS, count_decisions
from ...matching.result import Matching
from .listing import Link, SeriesListing
from .series import Series
from .steps import Pair


def links_around(listing: SeriesListing, link: Link) -> list[Link]:
    """The links that leave the same object, or lead to the same one, but between other images."""
    ends = [(end, side) for side in (0, 1) if (end := link.end(side))]
    others = [listing.link(row) for end in ends for row in listing.rows_at(*end)]
    return [other for other in others if other.pair != link.pair and min(other.nodes) >= 0]


def decisions(series: Series) -> frozenset[tuple[object, ...]]:
    """All that the user has decided: the field of `Matching`, the two images and the two nodes."""
    return frozenset(
        (name, *pair, *nodes)
        for pair, found in series.matchings.items()
        for name in DECISIONS.values()
        for nodes in getattr(found, name).tolist()
    )


def with_earlier_corrections(series: Series, earlier: Series) -> Series:
    """The series, holding to those corrections of another whose objects are still just as they were."""
    for pair, old in earlier.matchings.items():
        if pair[1] >= len(series.trees) or not count_decisions(old):
            continue
        if step := _carried_over(old, series.step(*pair)):
            series = series.corrected(pair, step, resolve=is_compared(series, pair))
    return series


def is_compared(series: Series, pair: Pair) -> bool:
    """Whether two images are near enough for the series to match them by itself."""
    return pair[1] - pair[0] <= series.gap + 1


def _carried_over(old: Matching, new: Matching) -> Matching | None:
    step = edits.with_decisions_of([old], Matching(new.tree_a, new.tree_b, settings=new.settings))
    if not count_decisions(step):
        return None
    return replace(step, links=step.pinned, confidence=np.ones(len(step.pinned)), mapping=new.mapping)

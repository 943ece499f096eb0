"""Join leaves, the likeliest first, and keep each region on the way as a candidate object.

After J. Nunez-Iglesias et al., "Machine learning of hierarchical clustering to segment 2D and 3D images",
PLoS ONE 8(8), 2013.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..._kernels import kernel
from ...progress import report
from .cues import EXTENT, RegionGraph, grouping
from .features import border_features

_SHARE = 0.3  # of the regions, those with the weakest borders, may join in one round
_PLAINLY_ONE = -2.5  # log odds of a border below which any region may join, and no rival is kept
_PLAINLY_TWO = 2.5
_HOST = 4  # a region this many times larger may take in several neighbours in one round
_BATCH = 2**16


class Round(NamedTuple):
    graph: RegionGraph
    rims: np.ndarray
    regions: np.ndarray  # of each leaf
    odds: np.ndarray  # the log odds that each border parts two objects


def rounds(graph: RegionGraph, scorer: Callable[[np.ndarray], np.ndarray]) -> Iterator[Round]:
    """Ever coarser partitions, from the leaves until no border is left."""
    regions = np.arange(len(graph.sums))
    while len(graph.ends):
        report("Finding objects", 1 - len(graph.sums) / len(regions))
        rims, rows = graph.incidence() @ graph.borders, np.arange(len(graph.ends))
        batches = np.array_split(rows, len(rows) // _BATCH + 1)
        odds = np.concatenate([scorer(border_features(graph, rims, batch)) for batch in batches])
        yield Round(graph, rims, regions, odds)
        hosts = _hosts(graph.ends, odds, np.argsort(odds), graph.sums[:, EXTENT].copy())
        numbers = np.unique(hosts, return_inverse=True)[1]
        graph, regions = graph.contracted(numbers), numbers[regions]


def candidates_of(history: list[Round]) -> sparse.csr_array:
    """(candidates, leaves) the regions of every round, and the mergers of two that nearly formed instead."""
    keys = np.random.default_rng(0).integers(2**40, size=len(history[0].regions)).astype(float)
    found, seen = [], np.empty(0)
    for graph, _, regions, odds in history:
        count, doubtful = len(graph.sums), graph.ends[(odds > _PLAINLY_ONE) & (odds < _PLAINLY_TWO)]
        areas = graph.sums[doubtful, EXTENT]
        doubtful = doubtful[_HOST**2 * areas.min(1) > areas.max(1)]
        unions = sparse.vstack(
            [sparse.eye_array(count), sum(grouping(k, count).T for k in doubtful.T)], "csr"
        )
        members = grouping(regions, count)
        own = unions @ (members @ keys)
        new = ~pd.Index(own).isin(seen)
        found.append(unions[new] @ members)
        seen = own
    return sparse.vstack(found, "csr")


@kernel
def _hosts(ends: np.ndarray, odds: np.ndarray, order: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The region that each one joins in this round, across its weakest border: itself if none."""
    hosts, met, grown = np.arange(len(areas)), np.zeros(len(areas), np.bool_), np.zeros(len(areas), np.bool_)
    left = _SHARE * len(areas)
    for border in order:
        host, guest = ends[border]
        if areas[host] < areas[guest]:
            host, guest = guest, host
        plain = odds[border] < _PLAINLY_ONE
        if left < 0 and not plain:
            break
        free = hosts[host] == host and hosts[guest] == guest and not grown[guest]
        if free and (plain or (not met[guest] and (not met[host] or areas[host] > _HOST * areas[guest]))):
            hosts[guest], grown[host] = host, True
        left -= 2 - met[host] - met[guest]
        met[host] = met[guest] = True
    return hosts

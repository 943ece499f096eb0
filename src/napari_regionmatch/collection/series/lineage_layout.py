"""Where a lineage diagram draws each track: time runs across, and a mother lies between her daughters."""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def lay_out_tracks(objects: pd.DataFrame, lineage: pd.DataFrame) -> pd.DataFrame:
    """Each identity's `first` and `last` image, `family` and `row`, from what `assign_identities` gives.

    Tracks that splits and merges connect are one family. Its rows lie together, and start from 0.
    """
    tracks = objects.groupby("identity")["image"].agg(first="min", last="max")
    count = len(tracks) + 1  # identities start from 1
    first, last = (np.r_[0, tracks[end]] for end in ("first", "last"))
    parent, child = lineage.sort_values("confidence")[["parent", "child"]].to_numpy(np.int64).T
    graph = sparse.coo_array((np.ones(len(parent)), (parent, child)), (count, count))
    families = connected_components(graph, directed=False)[1] - 1

    mothers, earlier = np.zeros(count, np.int64), first[parent] < first[child]
    mothers[child[earlier]] = parent[earlier]  # the surest is written last
    daughters = defaultdict(list)
    for track, mother in enumerate(mothers.tolist()[1:], 1):
        daughters[mother].append(track)

    rows, taken = np.zeros(count), np.zeros(count, int)
    waiting = [(root, False) for root in reversed(daughters[0])]
    while waiting:
        track, after_daughters = waiting.pop()
        own = daughters[track]
        if own and not after_daughters:
            waiting += [(track, True), *((daughter, False) for daughter in reversed(own))]
        elif own and last[track] < first[own].min():
            rows[track] = (rows[own[0]] + rows[own[-1]]) / 2
        else:  # she has no daughters, or goes on beside her buds
            rows[track] = taken[families[track]]
            taken[families[track]] += 1
    return tracks.assign(family=families[1:], row=rows[1:])


def stacked_rows(tracks: pd.DataFrame) -> pd.Series:
    """The rows of some families' tracks when each family lies below the one before."""
    heights = tracks.groupby("family")["row"].max() + 1
    return tracks["row"] + tracks["family"].map(heights.cumsum() - heights)

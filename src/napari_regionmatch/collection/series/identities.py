"""From the links between pairs of images to one identity for each object."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...matching.result import KINDS, Matching
from ...tree.links import joined_sets
from ...tree.tree import Tree
from .mask_faults import TrackGraph

_MOST = 0.8  # of the area in a split or merge: such a part lost or gained a sliver, and stays itself


def assign_identities(
    trees: Sequence[Tree], matchings: Mapping[tuple[int, int], Matching]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The objects of all images with their identities, and the lineage between identities.

    An identity lasts through one-to-one links; a split or a merge begins new ones, whose parents the
    lineage gives. The pieces of an object that a mask has cut share its identity, and all but the largest
    are marked as a `piece`.
    """
    graph = TrackGraph(trees, matchings)
    (links, sure), nodes = graph.links(), np.arange(len(graph.whole))
    groups, single, kinds = joined_sets(links), np.ones(len(links), bool), np.zeros(len(links), int)
    for ends, code in zip(links.T, (2, 1)):
        members, rows = np.unique(ends, return_index=True)
        single &= graph.pixels[ends] >= _MOST * np.bincount(groups[rows], graph.pixels[members])[groups]
        kinds += code * (np.bincount(groups[rows])[groups] > 1)
    before, confidence = np.full(len(nodes), -1), np.full(len(nodes), np.nan)
    before[links[single, 1]], confidence[links[single, 1]] = links[single, 0], sure[single]

    objects = pd.DataFrame(
        {
            "level": np.concatenate([tree.mask_index for tree in trees]),
            "image": graph.image,
            "label": np.concatenate([tree.labels for tree in trees]),
            "node": nodes - graph.offsets[graph.image],
            "confidence": confidence,
            "previous": before,
            "piece": graph.whole != nodes,
        }
    )
    objects = objects[objects["level"] >= 0].sort_values(["level", "image", "label"])
    if any(tree.names is not None for tree in trees):
        ids = [pd.Series(tree.ids_of(np.arange(len(tree)))) for tree in trees]
        kind = "string" if any(own.dtype.kind == "O" for own in ids) else np.int64
        objects["label"] = pd.concat([own.astype(kind) for own in ids], ignore_index=True)
    same = np.where(before >= 0, before, graph.whole)
    chains = connected_components(sparse.coo_array((np.ones(len(nodes)), (nodes, same)), (len(nodes),) * 2))[
        1
    ]
    objects.insert(0, "identity", pd.factorize(chains[objects.index])[0] + 1)

    source, target = links[~single].T
    lineage = pd.DataFrame(
        {
            "parent": objects.loc[source, "identity"].to_numpy(),
            "child": objects.loc[target, "identity"].to_numpy(),
            "image": graph.image[target],
            "source": source,
            "target": target,
            "kind": np.array(KINDS, object)[kinds[~single]],
            "confidence": sure[~single],
        }
    )
    return objects.sort_values(["identity", "image"]), lineage.sort_values(
        ["child", "parent"], ignore_index=True
    )

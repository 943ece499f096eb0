"""From the links between pairs of images to one identity for each object."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..matching.result import Matching
from ..tree.tree import Tree

_BRIDGE_CONFIDENCE = 0.5  # a link over a gap must be more likely right than wrong
_MOST = 0.8  # of the area in a split or merge: such a part lost or gained a sliver, and stays itself


def assign_identities(
    trees: Sequence[Tree], matchings: Mapping[tuple[int, int], Matching]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The objects of all images with their identities, and the lineage between identities.

    Neighbouring images decide first. A link between images further apart counts only if it joins an
    identity that ended to one that began. An identity lasts through one-to-one links; a split or a merge
    begins new ones, whose parents the lineage gives.
    """
    offsets = np.cumsum([0, *map(len, trees)])
    count = offsets[-1]
    before = np.full(count, -1)  # each object's earlier self
    continued, onward, inward = np.zeros(count, bool), np.full(count, "", object), np.full(count, "", object)
    bridged, confidence, descents = np.zeros(count, bool), np.full(count, np.nan), []
    for first, second in sorted(matchings, key=lambda pair: pair[1] - pair[0]):
        links = matchings[first, second].table(nodes=True).query("node_a >= 0 and node_b >= 0")
        source, target = (
            links["node_a"].to_numpy() + offsets[first],
            links["node_b"].to_numpy() + offsets[second],
        )
        kinds, sure = links["kind"].to_numpy(object), links["confidence"].to_numpy()
        single = _is_most(links, "node_a", trees[first]) & _is_most(links, "node_b", trees[second])
        if second - first > 1:
            free = (onward[source] == "") & (inward[target] == "")
            free = pd.Series(free).groupby(links["match_id"].to_numpy()).transform("all").to_numpy(bool)
            # Two cells that one image shows as one, or the reverse, come back as themselves.
            undone = (onward[source] != inward[target]) | (onward[source] == "many-to-many")
            ends = ~continued[source] & (before[target] < 0)
            kept = (free | single & ends & undone) & (sure >= _BRIDGE_CONFIDENCE)
            source, target, kinds, sure, single = (v[kept] for v in (source, target, kinds, sure, single))
            bridged[target[single]] = True
        onward[source] = inward[target] = kinds
        before[target[single]], continued[source[single]] = source[single], True
        confidence[target[single]] = sure[single]
        columns = {"source": source, "target": target, "kind": kinds, "confidence": sure}
        descents.append(pd.DataFrame(columns)[~single])

    objects = pd.concat(
        pd.DataFrame({"level": tree.mask_index, "image": k, "label": tree.labels, "node": range(len(tree))})
        for k, tree in enumerate(trees)
    ).reset_index(drop=True)
    objects = objects[objects["level"] >= 0].sort_values(["level", "image", "label"])
    linked = np.flatnonzero(before >= 0)
    chains = sparse.coo_array((np.ones(len(linked)), (linked, before[linked])), (count, count))
    objects.insert(0, "identity", pd.factorize(connected_components(chains)[1][objects.index])[0] + 1)
    objects["confidence"] = confidence[objects.index]
    objects["previous"] = before[objects.index]

    descent = pd.concat(descents)
    descent = descent[~bridged[descent["target"]]]
    parents, children = objects.loc[descent["source"]], objects.loc[descent["target"]]
    lineage = pd.DataFrame(
        {
            "parent": parents["identity"].to_numpy(),
            "child": children["identity"].to_numpy(),
            "image": children["image"].to_numpy(),
            **{name: values.to_numpy() for name, values in descent.items()},
        }
    )
    return objects.sort_values(["identity", "image"]), lineage.sort_values(
        ["child", "parent"], ignore_index=True
    )


def _is_most(links: pd.DataFrame, side: str, tree: Tree) -> np.ndarray:
    """For each link, whether its node on one side makes up most of the match there."""
    pixels = pd.Series(tree.moments.pixels[links[side]], links.index)
    whole = pixels.mask(links[side].duplicated(), 0).groupby(links["match_id"]).transform("sum")
    return (pixels >= _MOST * whole).to_numpy()

"""Where many neighbouring objects went unmatched: tissue that was lost or replaced, or a map gone astray."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import bdtrc

from ..registration.mapping import Mapping
from ..tree.neighbours import nearest
from ..tree.tree import Tree

_LARGE = 15  # objects; fewer are as quickly seen in the table
_NEIGHBOURS = 20  # two rings around a cell of a sheet
_MOSTLY = 0.7  # of the neighbours; along the cut edge of an image, up to half go unmatched
_FALSE_ALARMS = 0.01  # how often scattered losses may pass for a patch, on one side
_SAMPLE = 500  # linked objects, around which the rate of scattered losses is counted
_ALL_ROUND = 0.8  # of a plane; a box that covers more names no place


class UnmatchedPatch(NamedTuple):
    """Unmatched objects of one side that lie together.

    Attributes
    ----------
    side : {"A", "B"}
    nodes : int array
    box : (2, ndim) int array
        The first and the last pixel of the box around their centres, in that side's image.
    in_field : bool
        Whether the other image shows this place. If not, these are all the objects beyond its field.
    """

    side: str
    nodes: np.ndarray
    box: np.ndarray
    in_field: bool

    def description(self, shape: tuple[int, ...]) -> str:
        """One sentence. `shape` is that of this side's image."""
        axes = ("planes", "rows", "columns")[-len(shape) :]
        place = ", ".join(f"{axis} {first}-{last}" for axis, (first, last) in zip(axes, self.box.T))
        objects, other = f"{len(self.nodes)} objects of {self.side}", "B" if self.side == "A" else "A"
        if self.in_field:
            return f"A patch of {objects} ({place}) went unmatched, though {other} shows that place"
        all_round = np.prod((np.ptp(self.box, axis=0) / shape)[-2:]) > _ALL_ROUND
        return f"{objects} ({'along its edges' if all_round else place}) lie beyond {other}'s field"


def find_patches(
    side: str, tree: Tree, linked: np.ndarray, chances: np.ndarray | None, mapping: Mapping, other: Tree
) -> list[UnmatchedPatch]:
    """The large patches of one side, in the mask that has the most objects.

    As in DBSCAN (Ester et al., 1996), a patch grows from core objects: here, unmatched ones with more
    unmatched neighbours than scattered losses would leave. It takes O(n log n) time.

    Parameters
    ----------
    linked : int array
        The nodes that have a partner.
    chances : (N,) array or None
        This side of `Matching.unmatched`. An object without a chance was left out of the match.
    mapping : Mapping
        From this side to the other.
    """
    if not tree.n_masks:
        return []
    objects = np.flatnonzero(tree.mask_index == np.bincount(tree.mask_index + 1, minlength=2)[1:].argmax())
    lone = ~np.isin(objects, linked)
    if chances is not None:
        examined = ~lone | ~np.isnan(chances[objects])
        objects, lone = objects[examined], lone[examined]
    beyond = np.zeros(len(objects), bool)
    beyond[lone] = ~in_other_field(tree, objects[lone], mapping, other.bounds)
    shared = objects[~beyond]
    groups = [(shared[rows], True) for rows in _clusters(tree.moments.centroid[shared], lone[~beyond])]

    patches = []
    for nodes, in_field in [*groups, (objects[beyond], False)]:
        if len(nodes) >= _LARGE:
            pixels = np.rint(tree.moments.centroid[nodes] / tree.spacing).astype(int)
            patches.append(UnmatchedPatch(side, nodes, np.array([pixels.min(0), pixels.max(0)]), in_field))
    return patches


def in_other_field(tree: Tree, nodes: np.ndarray, mapping: Mapping, bounds: np.ndarray) -> np.ndarray:
    """Whether `mapping` takes each node's centre within the `bounds` of the other side."""
    landed = mapping(tree.moments.centroid[nodes] / tree.spacing)
    return ((landed >= bounds[0]) & (landed < bounds[1])).all(1)


def _clusters(centres: np.ndarray, lone: np.ndarray) -> list[np.ndarray]:
    """The rows of each dense cluster of `lone` points."""
    if lone.sum() < _LARGE or lone.all():
        return []
    index = KDTree(centres, balanced_tree=False, compact_nodes=False)  # so it is built twice as fast
    rows, others = np.flatnonzero(lone), np.flatnonzero(~lone)
    near, near_others = (
        nearest(index, centres[chosen], _NEIGHBOURS + 1)[1][:, 1:]
        for chosen in (rows, others[:: len(others) // _SAMPLE + 1])
    )
    # Counted around linked objects, the rate leaves out the patches themselves.
    rate, counts = lone[near_others].mean(), np.arange(near.shape[1] + 1)
    by_chance = len(rows) * bdtrc(counts - 1, counts[-1], rate)
    telling = (by_chance < _FALSE_ALARMS) & (counts >= _MOSTLY * counts[-1])
    core = telling[lone[near].sum(1)]

    reached = near[core, : _NEIGHBOURS // 2]  # further out, a core would take in the scattered losses around
    ends = np.broadcast_to(rows[core, None], reached.shape)[lone[reached]], reached[lone[reached]]
    graph = sparse.coo_array((np.ones(len(ends[0])), ends), (len(centres),) * 2)
    members = np.union1d(*ends)
    labels = connected_components(graph, directed=False)[1][members]
    return [members[labels == label] for label in np.unique(labels)]

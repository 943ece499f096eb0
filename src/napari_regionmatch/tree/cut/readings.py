"""The ways to read an image, with the objects bright or dark in one channel, and the choice among them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..._kernels import in_threads
from ..instances import Instances
from ..intensity import normalised
from ..masks import tree_around
from ..tree import Tree
from .cues import EXTENT, SLOPES, RegionGraph, grouping, leaf_graph
from .network import fitted_scorers
from .proposals import Proposals, proposed

_TRIAL_LEAVES = 1500  # readings are first tried on so many leaves
_CONTENDER = 0.2  # and followed up if they reach this share of the best one's merit
_MOST_CHANNELS = 4  # that are read one by one, besides their mean


@dataclass(frozen=True, eq=False)
class Readings:
    """The candidate objects of an image's tree. Each reading is worked out when it is first needed."""

    tree: Tree
    _proposals: dict[int, Proposals] = field(default_factory=dict)

    def __getitem__(self, reading: int) -> Proposals:
        if reading not in self._proposals:
            nodes = self.tree.members[self.tree.n_leaves :]
            self._proposals[reading] = proposed(self._graphs[reading], nodes, fitted_scorers())
        return self._proposals[reading]

    def every(self) -> list[Proposals]:
        return [self[reading] for reading in range(len(self._graphs))]

    @cached_property
    def best(self) -> Proposals:
        """The reading whose objects explain most of the image."""
        contenders = np.arange(len(self._graphs))
        if len(contenders) > 1 and self.tree.n_leaves > 2 * _TRIAL_LEAVES:
            leaves, none = self._busiest_leaves(), sparse.csr_array((0, _TRIAL_LEAVES))
            merits = np.array([proposed(g.cropped(leaves), none, fitted_scorers()).merit for g in self._graphs])
            contenders = contenders[merits + 1 >= _CONTENDER * merits.max()]
        return max((self[reading] for reading in contenders), key=lambda found: found.merit)

    @cached_property
    def _graphs(self) -> list[RegionGraph]:
        graphs = [leaf_graph(self.tree, picture) for picture in _pictures(self.tree)]
        return [*graphs, *(graph.inverted() for graph in graphs)]

    def _busiest_leaves(self) -> np.ndarray:
        """The leaves around the place with the most edges."""
        centres, edges = self.tree.leaf_moments.centroid, sum(g.sums[:, SLOPES.start + 1] for g in self._graphs)
        windows = [
            np.argpartition(np.square(centres - centre).sum(1), _TRIAL_LEAVES)[:_TRIAL_LEAVES]
            for centre in centres[:: len(centres) // 40]
        ]
        return max(windows, key=lambda leaves: edges[leaves].sum())


def _pictures(tree: Tree) -> list[np.ndarray]:
    """Each channel by itself, and their mean. Channels that show much the same count as one."""
    assert tree.image is not None
    planes = [normalised(tree.image[..., k : k + 1])[0] for k in range(tree.image.shape[-1])]
    if len(planes) == 1:
        return planes
    means = tree.leaf_moments.mean - tree.leaf_moments.mean.mean(0)
    means /= np.linalg.norm(means, axis=0) + 1e-30
    alike, own = np.abs(means.T @ means) > 0.97, []
    for channel in np.flatnonzero(alike.diagonal()):
        if not alike[channel, own].any():
            own.append(channel)
    return [np.mean(planes, 0), *(planes[k] for k in own[:_MOST_CHANNELS] if len(own) > 1)]


def tree_of_objects(tree: Tree, found: Proposals) -> Tree:
    """The tree around the chosen regions as a mask. Their ids run from 1, in reading order."""
    numbers, owners = Instances.of((found.owners() + 1)[tree.leaves])
    return tree_around([Instances(numbers, np.cumsum(owners > 0) * (owners > 0))], tree.spacing, tree.image)

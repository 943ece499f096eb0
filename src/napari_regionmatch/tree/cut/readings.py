"""The ways to read an image, with the objects bright or dark in one channel, and the choice among them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..instances import Instances
from ..intensity import noise_of, normalised
from ..masks import tree_around
from ..relief import blurred
from ..tree import Tree
from .agglomeration import rounds
from .cues import EXTENT, SLOPES, RegionGraph, grouping, leaf_graph
from .network import fitted_scorers
from .proposals import Proposals, described, proposed

_TRIAL_LEAVES = 1500  # readings are first tried on so many leaves
_CONTENDER = 0.2  # and followed up if they reach this share of the best one's merit
_SIZE_SPREAD = 0.25  # of the log of the diameter, about a size that the user gave
_ALIKE = 0.97  # the correlation from which two channels show the same
_NOISELESS, _GRAIN = 1e-5, 0.02  # of the range
_SURE = 2.0  # log odds
_MOST_VOUCHED = 8.0
_SAME = 0.7  # the overlap from which two masks agree on an object
_MOST_CHANNELS = 4  # that are read one by one, besides their mean


@dataclass(frozen=True, eq=False)
class Readings:
    """The candidate objects of an image's tree. Each reading is worked out when it is first needed."""

    tree: Tree
    _proposals: dict[int, Proposals] = field(default_factory=dict)

    def __getitem__(self, reading: int) -> Proposals:
        if reading not in self._proposals:
            self._proposals[reading] = _scored(self._graphs[reading], self.tree.members[self.tree.n_leaves :])
        return self._proposals[reading]

    def every(self) -> list[Proposals]:
        """The candidates of each reading."""
        if self.tree.alternatives is not None or not self._graphs:
            return [self.best]
        return [self[reading] for reading in range(len(self._graphs))]

    @cached_property
    def best(self) -> Proposals:
        """The reading whose objects explain most of the image."""
        if not self._graphs:
            return Proposals.certain(self.tree, np.arange(0))
        if self.tree.alternatives is not None:
            return _voted(self._graphs, self.tree.alternatives)
        contenders = np.arange(len(self._graphs))
        if len(contenders) > 1 and self.tree.n_leaves > 2 * _TRIAL_LEAVES:
            leaves, none = self._busiest_leaves(), sparse.csr_array((0, _TRIAL_LEAVES))
            merits = np.array([_scored(graph.cropped(leaves), none).merit for graph in self._graphs])
            contenders = contenders[merits + 1 >= _CONTENDER * merits.max()]
        return max((self[reading] for reading in contenders.tolist()), key=lambda found: found.merit)

    def of_size(self, diameter: float) -> Proposals:
        """The candidates, given that the objects are about this wide, in the units of the spacing."""
        options = []
        for found in self.every():
            prior = -0.5 * ((found.log_sizes - np.log(diameter / min(self.tree.spacing))) / _SIZE_SPREAD) ** 2
            if self.tree.alternatives is not None or not len(prior):
                return replace(found, odds=found.odds + prior)
            options.append(found.rescored(fitted_scorers(), prior))
        found = max(options, key=lambda option: option.merit)
        # The user vouches that there are such objects, so the likeliest of them are sure.
        return replace(found, odds=found.odds + np.clip(_SURE - found.odds.max(), 0, _MOST_VOUCHED))

    def size_at(self, leaf: int) -> float:
        """The diameter of the smallest object that holds a leaf, or else of the likeliest."""
        around = [found[found.members[:, [leaf]].nonzero()[0]] for found in self.every()]
        if not (around := [found for found in around if len(found.odds)]):
            raise ValueError("There is no object at the example: it lies on the background.")
        sizes = np.concatenate([found.log_sizes for found in around])
        by_itself = self.tree.alternatives is None
        odds = np.concatenate([fitted_scorers().alone(x.features) if by_itself else x.odds for x in around])
        return float(np.exp(sizes[odds >= min(odds.max(), _SURE) - _SURE].min()) * min(self.tree.spacing))

    @cached_property
    def _graphs(self) -> list[RegionGraph]:
        if self.tree.n_leaves == 1:
            return []
        if self.tree.guide is not None:
            return [leaf_graph(self.tree, _natural(normalised(self.tree.guide[..., None])[0]))]
        graphs = [leaf_graph(self.tree, _natural(picture)) for picture in _pictures(self.tree)]
        return [*graphs, *(graph.inverted() for graph in graphs)]

    def _busiest_leaves(self) -> np.ndarray:
        """The leaves around the place with the most edges."""
        centres, edges = (
            self.tree.leaf_moments.centroid,
            self._graphs[0].sums[:, SLOPES.start + 1],
        )
        windows = [
            np.argpartition(np.square(centres - centre).sum(1), _TRIAL_LEAVES)[:_TRIAL_LEAVES]
            for centre in centres[:: len(centres) // 40]
        ]
        return max(windows, key=lambda leaves: edges[leaves].sum())


def _scored(graph: RegionGraph, nodes: sparse.csr_array) -> Proposals:
    return proposed(graph, nodes, fitted_scorers().border).rescored(fitted_scorers())


def _voted(graphs: list[RegionGraph], ids: np.ndarray) -> Proposals:
    """The objects of rival masks: the likelier the more masks have one, and the better it looks."""
    masks = [
        grouping(np.unique(np.r_[0, own], return_inverse=True)[1][1:], len(ids) + 1)[1:] for own in ids.T
    ]
    members, scorers = (
        sparse.vstack([mask[np.diff(mask.indptr) > 0] for mask in masks], "csr"),
        fitted_scorers(),
    )
    options = [described(list(rounds(graph, scorers.border)), members).rescored(scorers) for graph in graphs]
    found = max(options, key=lambda option: option.merit)
    if not len(found.odds):
        return found
    common = (found.members * graphs[0].sums[:, EXTENT] @ found.members.T).tocoo()
    areas = common.diagonal()
    same = common.data > _SAME * (areas[common.row] + areas[common.col] - common.data)
    votes = np.bincount(common.row, same, len(areas))
    # The masks may show what the scorers know nothing of, so the image only ranks them.
    looks = np.clip(found.odds - np.median(found.odds), -2 * _SURE, 2 * _SURE) / 2
    return replace(found, odds=looks + np.log((votes + 1) / (len(masks) - votes + 1)))


def _natural(picture: np.ndarray) -> np.ndarray:
    """A drawing or a saturated map with a little blur and noise, lest flat objects pass for padding."""
    if noise_of(picture) > _NOISELESS:
        return picture
    return blurred(picture, 0.7) + _GRAIN * np.random.default_rng(0).standard_normal(
        picture.shape, np.float32
    )


def _pictures(tree: Tree) -> list[np.ndarray]:
    """Each channel by itself, and their mean. Channels that show much the same count as one."""
    assert tree.image is not None
    planes = [normalised(tree.image[..., k : k + 1])[0] for k in range(tree.image.shape[-1])]
    if len(planes) == 1:
        return planes
    means = tree.leaf_moments.mean - tree.leaf_moments.mean.mean(0)
    means /= np.linalg.norm(means, axis=0) + 1e-30
    alike = np.abs(means.T @ means) > _ALIKE
    own: list[int] = []
    for channel in np.flatnonzero(alike.diagonal()).tolist():
        if not alike[channel, own].any():
            own.append(channel)
    return [np.mean(planes, 0), *(planes[k] for k in own[:_MOST_CHANNELS] if len(own) > 1)]


def tree_of_objects(tree: Tree, found: Proposals) -> Tree:
    """The tree around the chosen regions as a mask. Their ids run from 1, in reading order."""
    numbers, owners = Instances.of((found.owners() + 1)[tree.leaves])
    return tree_around([Instances(numbers, np.cumsum(owners > 0) * (owners > 0))], tree.spacing, tree.image)

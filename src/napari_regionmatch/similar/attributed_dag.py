"""One side's DAG, with what our scores read of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..registration.pixels.pyramid import Pyramid
from ..registration.transforms import Affine
from .adjacency_graph import AdjacencyGraph
from .appearance_features import AppearanceFeatures
from .dag import Dag
from .figure import figure_hypotheses
from .shape_alignment import Silhouette
from .thumbnail import DETAILED_SAMPLES, Thumbnail


@dataclass(frozen=True, eq=False)
class AttributedDag:
    """Each attribute is measured when it is first needed."""

    dag: Dag

    @cached_property
    def graph(self) -> AdjacencyGraph:
        """Of the superpixels."""
        return AdjacencyGraph(self.dag.pruned)

    @cached_property
    def features(self) -> AppearanceFeatures:
        """Of every region."""
        return AppearanceFeatures.of(self.dag.regions.moments, self.dag.pruned.thumbnail)

    @cached_property
    def covers(self) -> sparse.csr_array:
        """(regions, superpixels) ones where the one holds the other."""
        return sparse.csr_array(self.dag.covers, dtype=np.float32)

    @cached_property
    def is_node(self) -> np.ndarray:
        """(regions,) neither a merger nor the root."""
        return np.r_[self.dag.regions.sizes[:-1] == 1, False]

    @cached_property
    def is_leaf(self) -> np.ndarray:
        """(regions,) a node with none below it."""
        return ~self.dag.closure.any(1) & self.is_node

    @cached_property
    def is_ground(self) -> np.ndarray:
        """(regions,) whether the frame cuts a region so much that its shape says nothing."""
        return self.covers @ self.graph.sides.sum(0) > 1

    @property
    def leaves(self) -> np.ndarray:
        """The finest regions, by their numbers in the tree."""
        return self.dag.regions[np.flatnonzero(self.is_leaf)].nodes

    @cached_property
    def _detailed(self) -> Thumbnail:
        tree = self.dag.pruned.tree
        return Thumbnail(tree, max(DETAILED_SAMPLES[tree.ndim], self.dag.pruned.thumbnail.samples))

    @cached_property
    def pyramid(self) -> Pyramid:
        """The lightness, on which transforms are weighed."""
        lightness = self._detailed.colours[..., 0] / 100
        return Pyramid.of(lightness, np.ones(lightness.shape, bool), tuple(self._detailed.step))

    @cached_property
    def to_world(self) -> Affine:
        """From the units of `pyramid`."""
        step, origin = self._detailed.step, self._detailed.origin
        return Affine.through(step.min() * np.eye(len(step)), 0 * origin, origin)

    def whole(self) -> Silhouette:
        """All of the user's objects, or all of the figure."""
        pruned = self.dag.pruned
        silhouettes = (
            []
            if pruned.tree.n_masks
            else [b for r in figure_hypotheses(self.graph, np.empty(0))[:1] for b in (r.main, *r.others)]
        )
        outermost = pruned.nodes[:-1][pruned.parents[:-1] == len(pruned) - 1]
        return Silhouette(
            pruned.thumbnail, np.concatenate([silhouette.nodes for silhouette in silhouettes] or [outermost])
        )

    def inside(self, nodes: np.ndarray, strictly: bool = True) -> np.ndarray:
        """(regions,) whether a region lies below `nodes`, or else is made of them."""
        pruned = self.dag.pruned
        held = np.isin(pruned.nodes, nodes) @ pruned.holds
        return held[self.dag.parents] if strictly else self.dag.made_of @ ~held == 0

"""One side's DAG, with what our scores read of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .adjacency_graph import AdjacencyGraph
from .appearance_features import AppearanceFeatures
from .dag import Dag
from .figure import figure_hypotheses
from .shape_alignment import Silhouette


@dataclass(frozen=True, eq=False)
class AttributedDag:
    dag: Dag

    @cached_property
    def graph(self) -> AdjacencyGraph:
        return AdjacencyGraph(self.dag.pruned)

    @cached_property
    def features(self) -> AppearanceFeatures:
        return AppearanceFeatures.of(self.dag.regions.moments, self.dag.pruned.thumbnail)

    @cached_property
    def covers(self) -> sparse.csr_array:
        return sparse.csr_array(self.dag.covers, dtype=np.float32)

    @cached_property
    def is_node(self) -> np.ndarray:
        """(regions,) neither a merger nor the root."""
        return np.r_[self.dag.regions.sizes[:-1] == 1, False]

    @cached_property
    def is_leaf(self) -> np.ndarray:
        return ~self.dag.closure.any(1) & self.is_node

    @cached_property
    def is_ground(self) -> np.ndarray:
        """(regions,) whether the frame cuts a region so much that its shape says nothing."""
        return self.covers @ self.graph.sides.sum(0) > 1

    @property
    def ndim(self) -> int:
        return self.dag.pruned.tree.ndim

    @property
    def has_masks(self) -> bool:
        return bool(self.dag.pruned.tree.n_masks)

    def whole(self) -> Silhouette:
        """All of the user's objects, or all of the figure."""
        pruned = self.dag.pruned
        silhouettes = (
            []
            if self.has_masks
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

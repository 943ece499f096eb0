"""One side's DAG, with what our scores read of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .appearance_features import Looks
from .cell_graph import Scene
from .dag import Dag
from .figure import readings
from .shape_alignment import Body


@dataclass(frozen=True, eq=False)
class View:
    dag: Dag

    @cached_property
    def scene(self) -> Scene:
        return Scene(self.dag.skeleton)

    @cached_property
    def looks(self) -> Looks:
        return Looks.of(self.dag.regions.moments, self.dag.skeleton.sketch)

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
        return self.covers @ self.scene.sides.sum(0) > 1

    @property
    def ndim(self) -> int:
        return self.dag.skeleton.tree.ndim

    @property
    def has_masks(self) -> bool:
        return bool(self.dag.skeleton.tree.n_masks)

    def whole(self) -> Body:
        """All of the user's objects, or all of the figure."""
        skeleton = self.dag.skeleton
        bodies = (
            []
            if self.has_masks
            else [b for r in readings(self.scene, np.empty(0))[:1] for b in (r.main, *r.others)]
        )
        outermost = skeleton.nodes[:-1][skeleton.parents[:-1] == len(skeleton) - 1]
        return Body(skeleton.sketch, np.concatenate([body.nodes for body in bodies] or [outermost]))

    def inside(self, nodes: np.ndarray, strictly: bool = True) -> np.ndarray:
        """(regions,) whether a region lies below `nodes`, or else is made of them."""
        skeleton = self.dag.skeleton
        held = np.isin(skeleton.nodes, nodes) @ skeleton.holds
        return held[self.dag.parents] if strictly else self.dag.made_of @ ~held == 0

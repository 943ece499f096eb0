"""Two DAGs side by side: how alike their regions are, how they overlap, and which pairs to keep."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..matching.selection import select
from ..problem import Problem
from ..registration.transforms import Affine
from .appearance_features import likeness
from .attributed_dag import AttributedDag
from .recursion import Closure, Recursion
from .region_pairs import RegionPair

_MERGER_COST = 0.08  # for each extra source, since among many mergers one will fit by luck


@dataclass(frozen=True, eq=False)
class DagPair:
    """`permitted[r, s]` is whether the user's pins and rejections let two regions pair."""

    problem: Problem
    a: AttributedDag
    b: AttributedDag
    permitted: np.ndarray

    @property
    def has_masks(self) -> bool:
        """Whether either side comes with the user's objects."""
        return bool(self.problem.a.n_masks or self.problem.b.n_masks)

    @cached_property
    def alike(self) -> np.ndarray:
        """The `likeness` of every two regions."""
        return likeness(self.a.features, self.b.features, self.problem.settings.xi)

    def overlap(
        self, affine: Affine, warp: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> "RegionOverlap":
        """Lay A on B by `affine`, or by a `warp` that bends it."""
        a, b, magnification = self.a.dag.pruned, self.b.dag.pruned, abs(np.linalg.det(affine.linear))
        pixels, seen = b.thumbnail.nearest_pixels((warp or affine)(a.thumbnail.points))
        sources, targets = a.superpixels.ravel(), b.owners[b.tree.leaves[pixels]]
        # Each superpixel's samples share out its exact area.
        shares = np.bincount(a.owners, a.tree.leaf_moments.area, len(a)) * magnification
        shares = (shares / np.bincount(sources, minlength=len(a)).clip(1)).astype(np.float32)
        shared = sparse.csr_array((shares[sources[seen]], (sources[seen], targets[seen])), (len(a), len(b)))
        return RegionOverlap(
            (self.a.covers @ shared @ self.b.covers.T).toarray(),
            (self.a.dag.regions.moments.area * magnification).astype(np.float32),
            self.b.dag.regions.moments.area.astype(np.float32),
        )

    def select(self, scores: np.ndarray) -> np.ndarray:
        """(2, K) the regions of the best consistent pairs."""
        a, b = self.a.dag, self.b.dag
        extra = a.regions.sizes[:, None] + b.regions.sizes - 2
        scores = (scores - _MERGER_COST * extra).clip(0) * self.permitted
        scores[-1], scores[:, -1] = 0, 0
        if self.problem.settings.solver == "replicator":
            recursion = Recursion.solve(Closure.of(a), Closure.of(b), scores, "replicator")
            return recursion.pairs_under(recursion.clique(-1, -1)).T
        first, second = np.nonzero(scores)
        chosen = select(a.regions[first], b.regions[second], scores[first, second])
        return np.stack([first, second])[:, chosen]

    def pairs(
        self, regions: np.ndarray, scores: np.ndarray, confidence: np.ndarray, affine: Affine
    ) -> list[RegionPair]:
        """The (2, K) `regions` as pairs of sets of nodes."""
        a, b = self.a.dag, self.b.dag
        return [
            RegionPair(a.nodes(r), b.nodes(s), scores[r, s], confidence[r, s], affine) for r, s in regions.T
        ]


@dataclass(frozen=True, eq=False)
class RegionOverlap:
    """The area, in B, that every two regions share, and that each has."""

    shared: np.ndarray
    area_a: np.ndarray
    area_b: np.ndarray

    @cached_property
    def iou(self) -> np.ndarray:
        """Every two regions' intersection over union."""
        both = np.minimum(self.shared, np.minimum.outer(self.area_a, self.area_b))
        return both / (np.add.outer(self.area_a, self.area_b) - both)

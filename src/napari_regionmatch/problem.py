"""What a matching method is given."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .settings import Settings
from .tree.build import build_tree
from .tree.links import no_links
from .tree.tree import Tree

APPEARANCE_NODES = 100


@dataclass(frozen=True, eq=False)
class Problem:
    """Two trees, the settings, and what the user already knows.

    Attributes
    ----------
    pinned, rejected : (P, 2) int arrays
        Pairs of nodes that must, or must not, be linked.
    allowed_a, allowed_b : (N,) bool arrays
        The nodes that lie in the region of interest.
    weights : dict
        Learned weights, by feature name, that replace the method's own.
    related : bool
        The two are known to show the same thing, so that the best pose need not beat chance.
    backward : bool
        The sides have been swapped, so that `a` is the user's B.
    """

    a: Tree
    b: Tree
    settings: Settings
    allowed_a: np.ndarray
    allowed_b: np.ndarray
    pinned: np.ndarray = field(default_factory=no_links)
    rejected: np.ndarray = field(default_factory=no_links)
    weights: dict[str, float] = field(default_factory=dict)
    related: bool = False
    backward: bool = False

    @property
    def may_merge(self) -> tuple[bool, bool]:
        """Whether several objects of `a` may be one match, and whether several of `b` may."""
        fusions, divisions = self.settings.mergers and self.settings.fusions, self.settings.mergers
        return (divisions, fusions) if self.backward else (fusions, divisions)

    @classmethod
    def whole(
        cls, a: Tree, b: Tree, settings: Settings, weights: dict[str, float] | None = None
    ) -> "Problem":
        """With no region of interest, pins or rejections."""
        return cls(a, b, settings, np.ones(len(a), bool), np.ones(len(b), bool), weights=weights or {})

    def swapped(self) -> "Problem":
        return replace(
            self,
            a=self.b,
            b=self.a,
            allowed_a=self.allowed_b,
            allowed_b=self.allowed_a,
            pinned=self.pinned[:, ::-1],
            rejected=self.rejected[:, ::-1],
            backward=not self.backward,
        )


def as_tree(image: Tree | ArrayLike | None, settings: Settings, **inputs: Any) -> Tree:
    """The tree that `settings` asks for. `inputs` go to `build_tree`."""
    if isinstance(image, Tree):
        return image
    max_nodes = settings.max_nodes or (APPEARANCE_NODES if settings.method == "appearance" else None)
    return build_tree(image, max_nodes=max_nodes, segmenter=settings.segmenter, **inputs)

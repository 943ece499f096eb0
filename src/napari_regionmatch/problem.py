"""What a matching method is given."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .settings import Settings
from .tree.build import build_tree
from .tree.links import no_links
from .tree.regions import Regions
from .tree.tree import Tree


class Prior(NamedTuple):
    """What the other steps of a series showed of one mask's objects, as counts to add to this step's.

    Attributes
    ----------
    groups : (3,) array
        One-to-one pairs, splits and merges.
    lost, seen : (2, 2) arrays
        For A and for B, away from the border and at it: the objects without a partner, and all objects.
    moves, move_variance : float
        A number of moves, and their variance along one axis, in squared radii.
    """

    groups: np.ndarray = np.zeros(3)
    lost: np.ndarray = np.zeros((2, 2))
    seen: np.ndarray = np.zeros((2, 2))
    moves: float = 0.0
    move_variance: float = 0.0

    def swapped(self) -> "Prior":
        return self._replace(groups=self.groups[[0, 2, 1]], lost=self.lost[::-1], seen=self.seen[::-1])


APPEARANCE_NODES = 100


def no_landmarks() -> np.ndarray:
    return np.empty((2, 0, 0))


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
    priors : dict
        For each mask, what the rest of a series suggests.
    pinned_unmatched : (U, 2) int array
        Objects that must stay without a partner, each beside a -1. `without` sets it.
    evidence : callable or None
        The log odds that other frames add to pairs of regions. It takes the user's A first.
    landmarks : (2, K, ndim) array
        Pixels of `a`, and those of `b` that they are.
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
    priors: dict[int, Prior] = field(default_factory=dict)
    evidence: Callable[[Regions, Regions], np.ndarray] | None = None
    pinned_unmatched: np.ndarray = field(default_factory=no_links)
    landmarks: np.ndarray = field(default_factory=no_landmarks)

    @property
    def n_landmarks(self) -> int:
        return self.landmarks.shape[1]

    def log_odds(self, a: Regions, b: Regions) -> np.ndarray | float:
        """The `evidence` for pairing each region of `a` with that of `b`."""
        if self.evidence is None:
            return 0.0
        return self.evidence(b, a) if self.backward else self.evidence(a, b)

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

    def without(self, unmatched: np.ndarray) -> "Problem":
        """With the objects that are known to have no partner left out of the search."""
        a, b = (
            allowed & ~np.isin(np.arange(len(allowed)), nodes)
            for allowed, nodes in zip((self.allowed_a, self.allowed_b), unmatched.T)
        )
        return replace(self, allowed_a=a, allowed_b=b, pinned_unmatched=unmatched)

    def swapped(self) -> "Problem":
        return replace(
            self,
            a=self.b,
            b=self.a,
            allowed_a=self.allowed_b,
            allowed_b=self.allowed_a,
            pinned=self.pinned[:, ::-1],
            rejected=self.rejected[:, ::-1],
            pinned_unmatched=self.pinned_unmatched[:, ::-1],
            landmarks=self.landmarks[::-1],
            backward=not self.backward,
            priors={level: prior.swapped() for level, prior in self.priors.items()},
        )


def as_tree(image: Tree | ArrayLike | None, settings: Settings, **inputs: Any) -> Tree:
    """The tree that `settings` asks for. `inputs` go to `build_tree`."""
    if isinstance(image, Tree):
        return image
    max_nodes = settings.max_nodes or (APPEARANCE_NODES if settings.method == "appearance" else None)
    return build_tree(image, max_nodes=max_nodes, segmenter=settings.segmenter, **inputs)


def checked_landmarks(landmarks: ArrayLike | None, a: Tree, b: Tree) -> np.ndarray:
    """(2, K, ndim) from the user's `(points_a, points_b)`."""
    wanted = f"landmarks must be (points_a, points_b): two arrays of one shape, (K, {a.ndim})"
    if a.ndim != b.ndim:
        wanted = "Landmarks need two planes or two stacks; for a plane in a stack, pin pairs of regions"
    try:
        pixels = np.array(() if landmarks is None else landmarks, float)
    except (ValueError, TypeError):
        raise ValueError(f"{wanted}.") from None
    if not pixels.size:
        return no_landmarks()
    if a.ndim != b.ndim:
        raise ValueError(f"{wanted}.")
    if pixels.ndim != 3 or pixels.shape[::2] != (2, a.ndim):
        raise ValueError(f"{wanted}. Together they have the shape {pixels.shape}.")
    for name, tree, points in zip("AB", (a, b), pixels):
        inside = (points >= -1) & (points <= tree.shape) if tree.has_pixels else np.isfinite(points)
        if len(outside := np.flatnonzero(~inside.all(1))):
            raise ValueError(
                f"Landmark {outside[0] + 1} lies outside {name}, at {points[outside[0]].round(1).tolist()}. "
                f"Landmarks are in pixels, rows before columns, and {name} has the shape {tree.shape}."
            )
    return pixels


def allowed_nodes(tree: Tree, roi: ArrayLike | None, name: str) -> np.ndarray:
    """(N,) which nodes lie mostly in a region of interest. `name` is the argument to blame."""
    if roi is None:
        return np.ones(len(tree), bool)
    roi = np.asarray(roi, bool)
    if not tree.has_pixels and roi.shape == (len(tree),):  # coordinates may span more than an image could
        return roi
    if not tree.has_pixels and roi.ndim == tree.ndim:
        pixels = np.rint(tree.moments.centroid / tree.spacing).astype(np.intp)
        return ((pixels >= 0) & (pixels < roi.shape)).all(1) & roi[
            *pixels.clip(0, np.subtract(roi.shape, 1)).T
        ]
    if roi.shape != tree.shape:
        raise ValueError(f"{name} has the shape {roi.shape}, but its image has {tree.shape}.")
    return 2 * (tree.members @ np.bincount(tree.leaves[roi], minlength=tree.n_leaves)) > tree.moments.pixels

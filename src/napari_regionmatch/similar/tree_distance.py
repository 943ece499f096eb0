"""How far apart two images are, as trees (equation 12) or as HOG descriptors of their objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..problem import as_tree
from ..settings import Settings
from ..tree.tree import Tree
from .dag import Dag, PrunedTree
from .hog_descriptor import HogDescriptor, hog_distances
from .published_scores import Attributes, pair_scores
from .recursion import Closure, Recursion


@dataclass(frozen=True, eq=False)
class AttributedTree:
    """What equation 12 reads of a tree."""

    nodes: int
    closure: Closure
    attributes: Attributes


Summary = HogDescriptor | AttributedTree


def tree_distance(
    a: Tree | ArrayLike, b: Tree | ArrayLike, *, settings: Settings | None = None, **options: Any
) -> float:
    """How unlike two images are, from 0 to 1.

    With `preset="published"` this is the paper's equation 12, by which even an image and itself are some way
    apart. By default it compares the parts of the two images' objects, and is 0 for an image and itself.

    Parameters
    ----------
    a, b : Tree or array
    settings : Settings, optional
    **options
        Fields of `Settings`.
    """
    settings = (settings or Settings()).updated(options | {"method": "appearance"})
    settings.warn_of_ignored()
    first, second = (summarise(as_tree(side, settings), settings) for side in (a, b))
    return float(distances([first], [second], settings)[0, 0])


def summarise(tree: Tree, settings: Settings) -> Summary:
    """All that `distances` needs of one tree, without its pixels."""
    if settings.preset == "improved":
        return HogDescriptor.of(tree)
    dag = Dag.of(PrunedTree.of(tree), settings.mergers)
    return AttributedTree(len(dag.pruned), Closure.of(dag), Attributes.of(dag, settings))


def distances(rows: Sequence[Any], columns: Sequence[Any], settings: Settings) -> np.ndarray:
    """The distance of each summary in `rows` to each in `columns`."""
    if settings.preset == "improved":
        return hog_distances(rows, columns, settings)
    return np.array([[_published_distance(a, b, settings) for b in columns] for a in rows])


def _published_distance(a: AttributedTree, b: AttributedTree, settings: Settings) -> float:
    # The solver treats its two sides differently, so their order must not be the caller's.
    a, b = sorted((a, b), key=lambda side: side.attributes.removal.tobytes())
    scores = pair_scores(a.attributes, b.attributes, settings)
    recursion = Recursion.solve(a.closure, b.closure, scores, settings.solver)
    best = scores[tuple(recursion.pairs_under(np.array([[-1, -1]])).T)].sum()
    return max(1 - best / (4 * max(a.nodes, b.nodes)), 0.0)

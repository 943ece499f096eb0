"""The parts that were found in a specimen."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..tree.tree import Tree


@dataclass(frozen=True, eq=False)
class Parts:
    """The parts that a model found in one specimen.

    Attributes
    ----------
    names : tuple of str
    points : (n, ndim) array
        In the coordinates that were given, or in pixels. A part that was not found is NaN.
    scores : (n,) array
        From 0 to 1: how well each part's place or look agrees with the examples. It is not a probability.
    indices : (n,) int array
        The given point, or the node of `tree`, that plays each part; -1 for none.
    tree : Tree or None
    ids : (n,) int array
        The id that stands for each part in `labels()`.
    """

    names: tuple[str, ...]
    points: np.ndarray
    scores: np.ndarray
    indices: np.ndarray
    tree: Tree | None
    ids: np.ndarray

    def table(self) -> pd.DataFrame:
        """One row per part: its name, coordinates and score and, if found in a mask, the object's `label`."""
        axes = ("plane", "row", "column")[-self.points.shape[1] :]
        table = pd.DataFrame({"part": self.names, **dict(zip(axes, self.points.T)), "score": self.scores})
        if self.tree is not None and self.tree.n_masks:
            table["label"] = pd.arrays.IntegerArray(self.tree.labels[self.indices], self.indices < 0)
        return table

    def labels(self) -> np.ndarray:
        """A label image of the regions that play the parts. Smaller ones lie on top."""
        if self.tree is None:
            raise ValueError(
                "These parts are points, not regions: find them in a mask, or learn from labels."
            )
        of_leaf = np.zeros(
            self.tree.n_leaves, np.promote_types(np.min_scalar_type(self.ids.max()), np.uint16)
        )
        for part in np.argsort(-self.tree.moments.area[self.indices]):
            if self.indices[part] >= 0:
                of_leaf[self.tree.members[[self.indices[part]]].indices] = self.ids[part]
        return of_leaf[self.tree.leaves]

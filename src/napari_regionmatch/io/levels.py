"""A tree as files: a label image for each level, a table of their regions, and a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..layers.drawing import label_dtype
from ..progress import report
from ..tree.levels import levels
from ..tree.tree import Tree
from .measurements import measurements
from .outputs import ResultFolder
from .pictures import tree_overview, write_picture
from .tables import write_table
from .tiffs import write_labels

FILES = ("regions.csv", "overview.png", "level_00.tif")


def write_levels(
    tree: Tree, out: ResultFolder, name: str = "", unit: str = "", channels: Sequence[str] = ()
) -> list[int]:
    """Write the files, and give the number of regions at each level.

    Masks keep their ids. A region of an image alone is labelled with its node plus one, since 0 would be
    taken for background.
    """
    with out.writing(["level_*.tif"]) as folder:
        write_picture(folder / "overview.png", tree_overview(tree, name))
        return _write_regions(tree, folder, unit, channels)


def _write_regions(tree: Tree, folder: Path, unit: str, channels: Sequence[str]) -> list[int]:
    ids = np.r_[tree.labels + (not tree.n_masks), 0]  # the last serves the background, -1
    ids = ids.astype(label_dtype(ids.max()))
    cuts, tables = levels(tree), []
    for level, cut in enumerate(cuts):
        report("Writing levels", level / len(cuts))
        write_labels(folder / f"level_{level:02}.tif", ids[cut][tree.leaves], tree.spacing, unit)
        nodes = np.unique(cut[cut >= 0])
        above = _holders(tree, nodes, cuts[level - 1]) if level else np.full(len(nodes), -1)
        parents = pd.arrays.IntegerArray(ids[above].astype(np.int64), above < 0)
        names = pd.DataFrame(
            {"level": level, "label": ids[nodes], "parent_label": parents, "node": nodes}, nodes
        )
        tables.append(names.join(measurements(tree, nodes, unit, channels=channels)))
    write_table(folder / "regions.csv", pd.concat(tables, ignore_index=True))
    return [len(table) for table in tables]


def _holders(tree: Tree, nodes: np.ndarray, coarser: np.ndarray) -> np.ndarray:
    """The region that holds each node in the coarser cut, or -1."""
    if tree.n_masks:
        return np.where(np.isin(tree.parents[nodes], coarser), tree.parents[nodes], -1)
    return coarser[tree.members.indices[tree.members.indptr[nodes]]]

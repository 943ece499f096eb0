"""Tracks in the format of the Cell Tracking Challenge: a mask for each frame, and a table of tracks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..layers.drawing import label_dtype
from ..progress import report
from ..tree.tree import Tree
from .exports import label_image


def ctc_files(count: int) -> list[str]:
    """The names of the masks of so many frames, and then that of the table."""
    return [*(f"mask{k:0{max(3, len(str(count)))}}.tif" for k in range(count)), "res_track.txt"]


def write_ctc(folder: Path, trees: Sequence[Tree], objects: pd.DataFrame, lineage: pd.DataFrame) -> None:
    """Write the finest masks, from the tables that `assign_identities` gives.

    In this format a track has no gap and one parent at most, and ends where it branches. So a new track
    begins after each gap and each branch, and of the objects that fuse only the surest is the parent.
    """
    import tifffile

    if len({tree.shape for tree in trees}) > 1:
        raise ValueError("The Cell Tracking Challenge's format needs images of one shape.")
    objects = objects[objects["level"] == trees[0].n_masks - 1]
    rows = objects[~objects["piece"]]  # by identity, and then in time
    surest = lineage.sort_values("confidence").groupby("target")["source"].last()
    source = rows["previous"].where(rows["previous"] >= 0, surest.reindex(rows.index, fill_value=-1))
    follows = (rows["previous"] >= 0) & (rows["image"].diff() == 1) & ~source.duplicated(keep=False)
    rows = rows.assign(track=(~follows).cumsum())
    rows["parent"] = rows["track"].reindex(source, fill_value=0).to_numpy()
    table = rows.groupby("track").agg(
        begin=("image", "min"), end=("image", "max"), parent=("parent", "first")
    )

    *names, table_name = ctc_files(len(trees))
    folder.mkdir(parents=True, exist_ok=True)
    table.to_csv(folder / table_name, sep=" ", header=False, lineterminator="\n")
    objects = objects.merge(rows[["identity", "image", "track"]])
    places = objects.groupby("image").indices
    for k, (tree, name) in enumerate(zip(trees, names)):
        report("Writing tracks", k / len(trees))
        own, ids = objects.iloc[places.get(k, [])], np.zeros(len(tree), np.int64)
        ids[own["node"]] = own["track"]
        mask = label_image(tree, ids).astype(label_dtype(len(table)), copy=False)
        tifffile.imwrite(folder / name, mask, photometric="minisblack", compression="zlib")

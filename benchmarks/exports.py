"""What each export costs beside the match, for each kind of input and at two sizes."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import napari_regionmatch as rm
from napari_regionmatch.io.exports import EXPORTS

from .scoreboard import cases

KINDS = ("masks", "volumes", "points", "shapes")
RING = np.c_[np.cos(np.arange(12) * np.pi / 6), np.sin(np.arange(12) * np.pi / 6)]


def seconds(work, patience):
    """Processor time, which other programs disturb less: the best of up to three runs."""
    times = []
    while sum(times) < patience and len(times) < 3:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def inputs(kind, count):
    """The keywords of `build_tree` for both sides."""
    rng = np.random.default_rng(0)
    case = cases.posed("", "", cases.tissue(count, 2 + (kind == "volumes"), rng), cases.MILD, rng)
    for labels in (case.labels_a, case.labels_b):
        if kind in ("masks", "volumes"):
            yield {"labels": labels}
            continue
        tree = rm.build_tree(labels=labels)
        cells = tree.moments[np.flatnonzero(tree.mask_index >= 0)]
        outlines = cells.centroid[:, None] + np.sqrt(cells.area / np.pi)[:, None, None] * RING
        ids = [f"cell-{k}" for k in range(len(outlines))]
        yield {kind: cells.centroid if kind == "points" else outlines, "ids": ids}


def timed(kind, count, folder, patience):
    sides = list(inputs(kind, count))

    def match():
        found = rm.match(*(rm.build_tree(**side) for side in sides))
        found.table()
        return found

    found = match()
    row = {"match": seconds(match, patience)}
    for name, export in EXPORTS.items():
        write = partial(export.write, found, folder / export.file)
        try:
            if not name.endswith("-b"):
                write()
                row[name] = seconds(write, patience)
        except ValueError:  # such as a mask of centres
            continue
    return row


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--counts", nargs="+", type=int, default=[2000, 20000])
    parser.add_argument("--patience", type=float, default=1.0, help="seconds to spend on repeats")
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        rows = {(k, n): timed(k, n, Path(folder), args.patience) for k in args.only for n in args.counts}
    print(pd.DataFrame(rows).to_string(float_format="{:.3f}".format, na_rep=""))


if __name__ == "__main__":
    main()

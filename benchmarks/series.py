"""Generated movies with known lineages: `match_series` against LapTrack, and its peak memory.

python -m benchmarks.series [--seeds 3] [--only missed cut] [--memory]
"""

import argparse
import time
import tracemalloc
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage as ndi
from scipy.spatial import KDTree
from skimage.measure import regionprops_table

import napari_regionmatch as rm
from napari_regionmatch.matching.learning.simulation import jostled, paint, stretches

RADIUS = 6.0
MOVIES = {
    "calm": {},
    "few cells": {"count": 3, "length": 30, "packing": 0.03, "step": 0.8, "dividing": 0.02},
    "wandering": {"step": 0.9},
    "heading": {"step": 1.1, "persistence": 0.9},
    "missed": {"faults": ["missed"]},
    "fragments": {"faults": ["fragment"]},
    "cut": {"faults": ["cut"]},
    "fused": {"faults": ["fused"], "packing": 0.3},
    "all faults": {"faults": ["missed", "fragment", "cut", "fused"], "packing": 0.2, "step": 0.4},
    "empty frame": {"spoilt": "empty"},
    "corrupt frame": {"spoilt": "corrupt"},
    "stage jump": {"spoilt": "jump"},
}


class Movie(NamedTuple):
    """Masks, the true cell of each intact object by (frame, id), and each cell's mother."""

    frames: list[np.ndarray]
    cells: dict[tuple[int, int], int]
    mothers: dict[int, int]


def movie(
    seed,
    count=60,
    length=12,
    packing=0.12,
    step=0.25,
    persistence=0.0,
    dividing=0.02,
    faults=(),
    spoilt="",
):
    """Nuclei in a closed box. They move `step` radii along each axis, and 4% of their masks have `faults`."""
    rng = np.random.default_rng(seed)
    side = RADIUS * np.sqrt(count * np.pi / packing)
    shape, cells, mothers = (int(side + 4 * RADIUS),) * 2, np.arange(count), {}
    radii, centres = RADIUS * rng.lognormal(0, 0.1, count), rng.uniform(0, side, (count, 2))
    shapes, moves = stretches(count, 2, 0.15, rng), rng.normal(size=(count, 2))
    frames, truth, rested = [], {}, set()
    for t in range(length):
        centres = jostled(centres, radii, 1.0, side)
        axes = (
            stretches(len(cells), 2, 0.1, rng)
            @ shapes
            * (radii * rng.lognormal(0, 0.05, len(cells)))[:, None, None]
        )
        mask, inner = paint(shape, centres + 2 * RADIUS, axes, rng, 0.05), 0 < t < length - 1
        rested = _spoil(mask, cells, rested, faults if inner else (), rng)
        if t == length // 2 and spoilt in ("empty", "corrupt"):
            mask, rested = movie(seed + 99, count, 1, packing).frames[0] * (spoilt == "corrupt"), set(cells)
        if t >= length // 2 and spoilt == "jump":
            mask = np.rot90(mask)
        ids = np.r_[0, rng.permutation(max(mask.max(), len(cells))) + 1].astype(np.uint16)
        frames.append(ids[mask])
        truth |= {
            (t, ids[k]): cells[k - 1]
            for k in np.unique(mask)[1:]
            if k <= len(cells) and cells[k - 1] not in rested
        }

        moves = persistence * moves + np.sqrt(1 - persistence**2) * rng.normal(size=moves.shape)
        moves[abs(centres + step * RADIUS * moves - side / 2) > side / 2] *= -1
        centres, radii = centres + step * RADIUS * moves, radii * (RADIUS / radii) ** 0.15
        broods = 1 + ((rng.random(len(cells)) < dividing) & (radii > 0.9 * RADIUS))
        rows, born = np.repeat(np.arange(len(cells)), broods), np.repeat(broods > 1, broods)
        cells, centres, radii, shapes, moves = (x[rows] for x in (cells, centres, radii, shapes, moves))
        daughters = count + len(mothers) + np.arange(born.sum())
        mothers |= zip(daughters, cells[born])
        cells[born], radii[born] = daughters, 0.75 * radii[born]
        centres[born] += rng.normal(0, 1, (born.sum(), 2))
    return Movie(frames, truth, mothers)


def _spoil(mask, cells, rested, faults, rng):
    """Give some masks a fault, though none in two frames running. Returns those cells."""
    spoilt = set()
    for k in np.flatnonzero(rng.random(len(cells)) < 0.04 * bool(faults)):
        own, fault = mask == k + 1, rng.choice(faults)
        touching = [
            n - 1
            for n in np.unique(mask[ndi.binary_dilation(own, iterations=3)])
            if 0 < n <= len(cells) and n != k + 1
        ]
        both = [k, *touching[: fault == "fused"]]
        if set(cells[both]) & (rested | spoilt) or not own.any() or (fault == "fused" and not touching):
            continue
        spoilt |= set(cells[both])
        if fault in ("missed", "fused"):
            mask[own] = both[-1] + 1 if fault == "fused" else 0
        else:
            pixels = np.argwhere(own)
            piece = np.argsort(pixels @ rng.normal(size=2))[
                : int(len(pixels) * (0.45 if fault == "cut" else 0.15))
            ]
            mask[*pixels[piece].T] = max(mask.max(), len(cells)) + 1
    return spoilt


def ours(frames):
    """The track of each (frame, id), and each track's parents."""
    series = rm.match_series(frames, tracking=True)
    objects = series.objects()
    tracks = dict(zip(zip(objects["image"], objects["label"]), objects["identity"]))
    return tracks, series.lineage().groupby("child")["parent"].agg(set).to_dict()


def laptrack(frames, reach=3 * RADIUS):
    """With gap closing and splits. These movies have no true fusions, so it is spared them."""
    from laptrack import LapTrack

    table = pd.concat(
        pd.DataFrame(regionprops_table(mask, properties=("label", "centroid"))).assign(frame=t)
        for t, mask in enumerate(frames)
    )
    tracker = LapTrack(cutoff=reach**2, gap_closing_cutoff=reach**2, splitting_cutoff=(2 * RADIUS) ** 2)
    table, splits, _ = tracker.predict_dataframe(
        table, ["centroid-0", "centroid-1"], only_coordinate_cols=False
    )
    table = table.reset_index(drop="frame" in table)
    tracks = dict(zip(zip(table["frame"], table["label"]), table["track_id"]))
    return tracks, {row.child_track_id: {row.parent_track_id} for row in splits.itertuples()}


def score(truth, tracks, parents):
    """Counts over the intact objects, and of the splits, merges and tracks that there should not be."""
    seen = {}
    for key, cell in sorted(truth.cells.items()):
        seen.setdefault(cell, []).append(tracks[key])
    divisions = [(seen[m][-1], seen[d][0]) for d, m in truth.mothers.items() if d in seen and m in seen]
    found = sum(parents.get(daughter) == {mother} for mother, daughter in divisions)
    return {
        "links": sum(len(own) - 1 for own in seen.values()),
        "broken": sum(np.count_nonzero(np.diff(own)) for own in seen.values()),
        "daughters": len(divisions),
        "found": found,
        "false parents": sum(map(len, parents.values())) - found,
        "extra tracks": len(set(tracks.values())) - len(seen),
    }


def peak_megabytes(length, side=1024):
    """Of following nuclei through frames that are made one at a time."""
    centres = np.random.default_rng(0).uniform(0, side, (100, 2))
    distance, nearest = KDTree(centres).query(np.indices((side, side)).transpose(1, 2, 0))
    mask = np.where(distance < 15, nearest + 1, 0).astype(np.uint16)
    rm.match_series([mask] * 3, tracking=True)
    tracemalloc.start()
    rm.match_series([mask] * length, tracking=True).table()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=list(MOVIES), choices=MOVIES)
    parser.add_argument("--methods", nargs="+", default=["ours", "laptrack"], choices=["ours", "laptrack"])
    parser.add_argument("--memory", action="store_true")
    args, rows = parser.parse_args(arguments), []
    if args.memory:
        print({length: round(peak_megabytes(length)) for length in (10, 80)}, "MB")
        return
    for name in args.only:
        for seed in range(args.seeds):
            truth = movie(seed, **MOVIES[name])
            for method in args.methods:
                started = time.process_time()
                found = globals()[method](truth.frames)
                seconds = time.process_time() - started
                rows.append({"movie": name, "method": method, **score(truth, *found), "seconds": seconds})
    print(pd.DataFrame(rows).groupby(["movie", "method"], sort=False).sum().round(1).to_string())


if __name__ == "__main__":
    main()

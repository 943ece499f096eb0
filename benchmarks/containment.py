"""What lies inside what: generated nuclei in cells and foci in nuclei, whose hosts are known.

python -m benchmarks.containment [--seed 0] [--pairs 20] [--only WORDS]
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from scipy import ndimage as ndi
from scipy.spatial import KDTree

import napari_regionmatch as rm

ERROR = 2.0  # pixels along each axis, by which rough outlines stray


def apart(places, gap):
    return np.delete(places, KDTree(places).query_pairs(gap, output_type="ndarray")[:, 1], 0)


def balls(centres, shape, radius):
    """Each pixel goes to the nearest centre within `radius`. Ids are row numbers from 1."""
    sites = np.zeros(shape, np.int32)
    sites[*centres.astype(int).T] = np.arange(len(centres)) + 1
    distance, nearest = ndi.distance_transform_edt(sites == 0, return_indices=True)
    return sites[*nearest] * (distance <= radius)


def planted(hosts, counts, radius, strays, rng):
    """The hosts, guests anywhere within them and some `strays` outside, and the true pairs."""
    room = np.where(
        ndi.minimum_filter(hosts, 2 * radius + 1) == ndi.maximum_filter(hosts, 2 * radius + 1), hosts, -1
    )
    pixels = [np.argwhere(room == k) for k in range(hosts.max() + 1)]
    spots = np.concatenate([rng.permutation(own)[:count] for own, count in zip(pixels, [strays, *counts])])
    spots = apart(spots, 1.5 * radius)
    true = {(host, k + 1) for k, host in enumerate(hosts[*spots.T]) if host}
    return hosts, balls(spots, hosts.shape, radius), true


def nuclei_in_cells(rng, shape=(300, 300)):
    """A packed sheet, in which one cell in ten has no nucleus and two in ten are given two."""
    centres = apart(rng.uniform(0, shape, (int(2 * np.prod(np.divide(shape, 34))), len(shape))), 22)
    counts = rng.choice(3, len(centres), p=[0.1, 0.7, 0.2])
    return planted(balls(centres, shape, np.inf), counts, 6, 0, rng)


def foci_in_nuclei(rng, shape=(300, 300)):
    """Scattered nuclei with up to 20 foci, none in the first, and 10 foci outside them all."""
    centres = apart(rng.uniform(0, shape, (16, len(shape))), 40)
    return planted(balls(centres, shape, 24), [0, *rng.integers(0, 21, len(centres) - 1)], 2, 10, rng)


def roughened(labels, rng):
    bends = [ndi.zoom(rng.normal(0, ERROR, (15, 15)), np.divide(labels.shape, 15), order=2) for _ in "yx"]
    return ndi.map_coordinates(labels, np.indices(labels.shape) + bends, order=0, mode="nearest")


def scored(matching, true):
    links = matching.table().dropna(subset=["label_a", "label_b"])
    right = np.array([pair in true for pair in zip(links["label_a"], links["label_b"])], bool)
    sure = links["confidence"].to_numpy() >= 0.95
    return {
        "accepted": float(matching.reliable),
        "F1": 2 * right.sum() / (len(links) + len(true)),
        "sure right": right[sure].mean() if sure.any() else np.nan,
        "overconfidence": links["confidence"].mean() - right.mean() if len(links) else np.nan,
    }


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--only", default="", help="words in the names of the rows to run")
    args, rows = parser.parse_args(argv), []
    for make, group, k in product(
        (nuclei_in_cells, foci_in_nuclei), ("exact", "rough", "strangers"), range(args.pairs)
    ):
        name, rng = make.__name__.replace("_", " "), np.random.default_rng([args.seed, k])
        if args.only not in f"{name} {group}":
            continue
        hosts, guests, true = make(rng)
        hosts = make(rng)[0] if group == "strangers" else roughened(hosts, rng) if group == "rough" else hosts
        trees = [rm.build_tree(labels=side) for side in (hosts, guests)]
        for setting in ("default", "aligned" if group == "strangers" else "inside"):
            matching = rm.match(*trees, aligned=setting == "aligned", inside=setting == "inside")
            rows.append({"input": name, "group": group, "setting": setting} | scored(matching, true))
    table = pd.DataFrame(rows)
    print(table.groupby(["input", "group", "setting"], sort=False).mean().round(3).to_string())
    return table


if __name__ == "__main__":
    main()

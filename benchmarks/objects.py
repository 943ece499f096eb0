"""How well `Matching.objects` finds and links generated cells, and what each image gains from the other.

python -m benchmarks.objects [--pairs 4] [--only KIND ...]
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage as ndi

import napari_regionmatch as rm
from napari_regionmatch.matching.cosegmentation.joint_cut import cut_together
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.tree.cut.scenes import picture, smooth_noise, specimen

FIRST_SEED = 10**6  # beyond those that the scorers were fitted on


class Pair(NamedTuple):
    images: list
    masks: list
    links: np.ndarray
    spacing: tuple | None = None


def seen_twice(kind, shape, radius, seed, steps=(1, 1), develop=lambda image, labels, rng: image):
    """One specimen under one stain, then turned and bent. Noise, texture and faint walls differ."""
    rng, steps = np.random.default_rng(seed), np.array(steps, float)
    first = specimen(kind, shape, radius, steps, rng)
    bends = [0.2 * radius / step * smooth_noise(shape, 3 * radius / steps, rng) for step in steps]
    second = ndi.map_coordinates(first, np.indices(shape) + bends, order=0, mode="nearest")
    masks = [first, np.rot90(second, axes=(-2, -1))]
    images = [develop(picture(kind, mask, radius, steps, seed, rng), mask, rng) for mask in masks]
    ids = np.intersect1d(*masks)
    return Pair(images, masks, np.c_[ids, ids][ids > 0], tuple(steps))


def in_colour(image, labels, rng):
    """Haematoxylin as in the grey picture, and eosin around the nuclei."""
    eosin = (0.5 + 0.15 * smooth_noise(image.shape, np.full(2, 3.0), rng)) * np.where(labels > 0, 0.4, 1)
    haematoxylin = -np.log((image / image.max()).clip(0.05))
    absorbed = haematoxylin[..., None] * [0.65, 0.7, 0.29] + eosin[..., None] * [0.07, 0.99, 0.11]
    return (255 * np.exp(-absorbed)).clip(0, 255).astype(np.uint8)


def dim(image, labels, rng):
    """About five photons in a pixel of a cell, over twenty of background."""
    return rng.poisson(20 + 5 * image.clip(0) / image[labels > 0].mean())


def sample(seed, **options):
    pair = cell_pair(rng=seed, **options)
    level = -2 if options.get("nested") else -1
    masks = [pair.masks_a[level], pair.masks_b[level]]
    return Pair([pair.image_a, pair.image_b], masks, pair.level_links[level])


KINDS = {
    "sample": sample,
    "sample 3D": lambda seed: sample(seed, ndim=3),
    "nuclei": lambda seed: seen_twice("nuclei", (400, 400), 11, seed),
    "phase contrast": lambda seed: seen_twice("phase", (400, 400), 8, seed),
    "large and dim": lambda seed: seen_twice("phase", (700, 700), 35, seed, develop=dim),
    "H&E": lambda seed: seen_twice("stained", (400, 400), 9, seed, develop=in_colour),
    "membranes": lambda seed: seen_twice("membranes", (400, 400), 18, seed),
    "neurites": lambda seed: seen_twice("neurites", (500, 500), 28, seed),
    "nuclei 3D": lambda seed: seen_twice("nuclei", (24, 128, 128), 8, seed, (2, 1, 1)),
    "membranes 3D": lambda seed: seen_twice("membranes", (28, 150, 150), 22, seed, (4, 1, 1)),
}


def identities(found, truth):
    """For each found id, the true one that it has an IoU above 0.5 with, or 0."""
    codes, common = np.unique(found.astype(np.int64) << 32 | truth, return_counts=True)
    i, j, sizes = codes >> 32, codes & (2**32 - 1), np.bincount(found.ravel())
    same = (i > 0) & (3 * common > sizes[i] + np.bincount(truth.ravel())[j])
    known = np.zeros(len(sizes), int)
    known[i[same]] = j[same]
    return known


def cell_f1(found, truth):
    counts = [np.count_nonzero(np.unique(mask)) for mask in (found, truth)]
    return 2 * np.count_nonzero(identities(found, truth)) / sum(counts)


def link_f1(objects, pair):
    links = objects.table()[["label_a", "label_b"]].dropna().to_numpy(int)
    ends = [identities(*masks)[ids] for *masks, ids in zip(objects.labels(), pair.masks, links.T)]
    return 2 * len(set(zip(*ends)) & set(map(tuple, pair.links))) / (len(links) + len(pair.links))


def measure(pair):
    start = time.perf_counter()
    nested = rm.match(*(rm.build_tree(image, spacing=pair.spacing) for image in pair.images))
    matched = time.perf_counter()
    objects = nested.objects()
    seconds = {"match_s": matched - start, "objects_s": time.perf_counter() - matched}
    alone = [tree.label_image() for tree in cut_together(nested.tree_a, nested.tree_b, None)]
    return {
        "cells_alone": np.mean(list(map(cell_f1, alone, pair.masks))),
        "cells_together": np.mean(list(map(cell_f1, objects.labels(), pair.masks))),
        "links": link_f1(objects, pair),
        "accepted": objects.reliable,
    } | seconds


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=4)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    options = parser.parse_args(arguments)
    rows = [
        {"kind": kind} | measure(KINDS[kind](FIRST_SEED + seed))
        for kind in options.only
        for seed in range(options.pairs)
    ]
    print(pd.DataFrame(rows).groupby("kind", sort=False).mean().round(2).to_string())


if __name__ == "__main__":
    main()

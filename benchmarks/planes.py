"""One plane against a stack: generated tissue, cut at a random depth, tilt, turn and magnification.

python -m benchmarks.planes [--tiny] [--seed 0] [--pairs 6] [--only WORD] [--data DIR]

With `--data`, planes are cut from the public stacks there, and matched against a later stack or a stranger's.
"""

import argparse
import time
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage as ndi
from scipy.spatial import KDTree
from skimage.measure import regionprops_table
from skimage.segmentation import find_boundaries

import napari_regionmatch as rm

PITCH = 18  # voxels between cells
STRIDE = 2  # the stack keeps every second plane


class Damage(NamedTuple):
    tilt: float  # at most, in degrees
    zoom: float  # at most
    lost: float  # the share of objects that each side misses
    bend: float  # voxels, along each axis


MILD, HARD = Damage(5, 1.3, 0.05, 0.5), Damage(15, 2, 0.2, 2.5)


def tissue(shape, rng, *, packed):
    """Look-alike cells that fill the volume, or their nuclei."""
    seeds = rng.uniform(0, shape, (int(1.6 * np.prod(shape) / PITCH**3), 3))
    seeds = np.delete(seeds, KDTree(seeds).query_pairs(0.6 * PITCH, output_type="ndarray")[:, 1], 0)
    sites = np.zeros(shape, np.int32)
    sites[*seeds.astype(int).T] = rng.permutation(len(seeds)) + 1
    distance, nearest = ndi.distance_transform_edt(sites == 0, return_indices=True)
    labels = sites[*nearest]
    return labels if packed else labels * (distance < PITCH * rng.uniform(0.3, 0.42, len(seeds) + 1)[labels])


def places_of_plane(shape, damage, rng):
    """(3, rows, columns) the voxel at each pixel of a plane, and that plane's tilt in degrees."""
    tilt, zoom = rng.uniform(0.3, 1) * damage.tilt, damage.zoom ** rng.uniform(-0.5, 1)
    turn, towards = rng.uniform(0, 2 * np.pi, 2)
    side = int(0.7 * shape[1] * zoom)
    u, v = (np.indices((side, side)) - side / 2) / zoom * np.array([1, rng.choice([-1, 1])])[:, None, None]
    along, across = u * np.cos(turn) + v * np.sin(turn), v * np.cos(turn) - u * np.sin(turn)
    z, along = along * np.sin(np.radians(tilt)), along * np.cos(np.radians(tilt))
    y, x = (
        along * np.cos(towards) - across * np.sin(towards),
        along * np.sin(towards) + across * np.cos(towards),
    )
    middle = np.multiply(shape, [rng.uniform(0.35, 0.65), 0.5, 0.5])
    bends = [ndi.zoom(rng.normal(0, damage.bend, (3, 3)), side / 3, order=2) for _ in "zyx"]
    return np.array([z, y, x]) + middle[:, None, None] + bends, tilt


def without_some(labels, share, rng):
    return np.where(rng.random(labels.max() + 1)[labels] < share, 0, labels)


def without_specks(plane):
    """Without the grazed objects that no segmenter finds."""
    areas = np.bincount(plane.ravel())
    return np.where(areas[plane] < 0.1 * np.median(areas[areas > 0]), 0, plane)


def picture(labels, rng, *, packed):
    """Bright walls or bright nuclei, before noise."""
    tones = np.r_[0, rng.uniform(80, 200, labels.max())]
    return ndi.gaussian_filter(150.0 * find_boundaries(labels) if packed else tones[labels], 1)


def centres(labels, rng, spacing=None):
    table = pd.DataFrame(regionprops_table(labels, properties=("label", "centroid")))
    places = table.to_numpy()[:, 1:] + rng.normal(0, 0.5, (len(table), labels.ndim))
    return rm.build_tree(points=places, ids=table["label"], spacing=spacing)


def case(kind, damage, shape, rng, *, packed, related=True):
    """The two trees, the two masks that they stand for, and where the plane's pixels lie."""
    volume = tissue(shape, rng, packed=packed)
    source, spacing = volume if related else tissue(shape, rng, packed=packed), (STRIDE, 1, 1)
    places, tilt = places_of_plane(shape, damage, rng)
    plane, stack = ndi.map_coordinates(source, places, order=0), volume[::STRIDE]
    if kind == "images":
        whole = picture(volume, rng, packed=packed)
        seen = ndi.map_coordinates(whole if related else picture(source, rng, packed=packed), places, order=1)
        trees = [
            rm.build_tree(rng.normal(x, 10), spacing=s) for x, s in ((seen, 1), (whole[::STRIDE], spacing))
        ]
        return trees, (plane, stack), places, tilt
    plane = without_specks(plane)
    plane, stack = (without_some(side, damage.lost, rng) for side in (plane, stack))
    trees = [
        rm.build_tree(labels=plane) if kind == "masks" else centres(plane, rng),
        centres(stack, rng, spacing) if kind == "centres" else rm.build_tree(labels=stack, spacing=spacing),
    ]
    return trees, (plane, stack), places, tilt


def true_ids(found, truth):
    """The true id that most of each found object has."""
    pairs = pd.DataFrame({"found": found.ravel(), "true": truth.ravel()}).value_counts().reset_index()
    return pairs.drop_duplicates("found").set_index("found")["true"]


def scored(trees, masks, places, tilt):
    start = time.process_time()
    matching = rm.match(*trees).objects()
    row = {"accepted": float(matching.reliable), "CPU s": time.process_time() - start}
    if not matching.reliable:
        return row | {"F1": 0.0}
    links = matching.table().dropna(subset=["label_a", "label_b"])
    a, b = links["label_a"].to_numpy(int), links["label_b"].to_numpy(int)
    if not trees[0].n_masks:
        a, b = (true_ids(*side)[ids].to_numpy() for *side, ids in zip(matching.labels(), masks, (a, b)))
    right, sure = (a == b) & (a > 0), links["confidence"].to_numpy() >= 0.95
    pixels = np.argwhere(masks[0])[::50]
    misses = matching.map_points(pixels) * (STRIDE, 1, 1) - places[:, *pixels.T].T
    return row | {
        "F1": 2 * len(set(a[right])) / (len(a) + np.count_nonzero(np.intersect1d(*masks))),
        "sure": sure.mean(),
        "sure right": right[sure].mean() if sure.any() else np.nan,
        "overconfidence": links["confidence"].mean() - right.mean(),
        "miss": np.median(np.linalg.norm(misses, axis=1)),
        "tilt error": abs(matching.mapping.tilt - tilt),
    }


def cut_through(stack, spacing, rng):
    """A section of real masks, tilted by up to 8 degrees, and in every second case turned."""
    depth = np.quantile(np.nonzero(stack)[0], rng.uniform(0.2, 0.8))
    slope, towards = (
        np.tan(np.radians(rng.uniform(0, 8))) * spacing[1] / spacing[0],
        rng.uniform(0, 2 * np.pi),
    )
    y, x = np.indices(stack.shape[1:])
    z = depth + slope * ((y - y.mean()) * np.cos(towards) + (x - x.mean()) * np.sin(towards))
    plane = ndi.map_coordinates(stack, [z, y, x], order=0)
    return without_specks(ndi.rotate(plane, rng.uniform(0, 360) * rng.integers(2), order=0))


def real_rows(data, pairs, only, rng):
    """A plane against the same specimen later, and against other specimens and stages of its kind."""
    for tissue_name, pattern in (
        ("meristem", "grown/meristem3d/*_12h.npz"),
        ("embryo", "tracked/embryo/*05.npz"),
    ):
        files = [dict(np.load(path)) for path in sorted(data.glob(pattern))]
        stacks = [rm.build_tree(labels=file["labels_b"], spacing=file["spacing"]) for file in files]
        groups = {
            "later": [(k, k) for k in range(len(files))],
            "strangers": list(permutations(range(len(files)), 2)),
        }
        for kind, group in [(kind, group) for kind in ("masks", "centres on masks") for group in groups]:
            for j, k in groups[group] * pairs * (only in f"{tissue_name} {kind} {group}"):
                spacing = files[j]["spacing"]
                plane = cut_through(files[j]["labels_a"], spacing, rng)
                tree = (
                    rm.build_tree(labels=plane, spacing=spacing[1:])
                    if kind == "masks"
                    else centres(plane, rng, spacing[1:])
                )
                row = {"input": f"{tissue_name}, {kind}", "group": group}
                yield row | judged(rm.match(tree, stacks[k]), files[k] if j == k else None)


def judged(matching, file):
    """Counts of the links whose truth is known."""
    row = {"accepted": float(matching.reliable)}
    if not (file and matching.reliable):
        return row
    links = matching.table().dropna(subset=["label_a", "label_b"])
    links = links[links["label_b"].isin(file["judged_b"])]
    right = pd.MultiIndex.from_frame(links[["label_a", "label_b"]]).isin(list(map(tuple, file["links"])))
    sure = links["confidence"].to_numpy() >= 0.95
    return row | {
        "links": len(links),
        "right": right.sum(),
        "sure": sure.sum(),
        "sure right": right[sure].sum(),
    }


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pairs", type=int, default=6, help="of each kind, half of them packed")
    parser.add_argument("--only", default="", help="a word in the names of the rows to run")
    parser.add_argument("--data", type=Path)
    args, rows = parser.parse_args(argv), []
    if args.data:
        table = pd.DataFrame(real_rows(args.data, args.pairs, args.only, np.random.default_rng(args.seed)))
        print(table.assign(pairs=1).groupby(["input", "group"], sort=False).sum().to_string())
        return table
    groups = {"mild": MILD, "hard": HARD, "strangers": MILD}
    names = [(kind, group) for kind in ("masks", "images", "centres on masks", "centres") for group in groups]
    shape = (30, 150, 150) if args.tiny else (100, 260, 260)
    for number, (kind, group) in enumerate(names[:1] if args.tiny else names):
        for k in range((1 if args.tiny else args.pairs) * (args.only in f"{kind} {group}")):
            rng = np.random.default_rng([args.seed, number, k])
            pair = case(kind, groups[group], shape, rng, packed=bool(k % 2), related=group != "strangers")
            rows.append({"input": kind, "group": group} | scored(*pair))
    table = pd.DataFrame(rows)
    print(table.groupby(["input", "group"], sort=False).mean().round(3).to_string())
    return table


if __name__ == "__main__":
    main()

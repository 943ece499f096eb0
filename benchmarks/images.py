"""The accuracy of matching images without masks, with parts switched off, and on unrelated pairs.

The scores are those of the scoreboard's `mapped` suite, counted on the trees' leaves, which is much quicker.
For the peers, run `python -m benchmarks.scoreboard.run mapped --by sift`.
"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.interpolate import LinearNDInterpolator

import napari_regionmatch as rm
from napari_regionmatch.matching.learning import image_simulation
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.tree.links import linked_groups

from .scoreboard import cases, run

VARIANTS = {"defaults": {}, "no mergers": {"mergers": False}, "no hierarchy": {"hierarchy": False}}
BINS = [0.5, 0.8, 0.9, 0.95, 0.99, 1]


def generated(count, side, rng):
    for k in range(count):
        pose = {"angle": rng.uniform(0, 360), "zoom": 2 ** rng.uniform(-0.5, 1), "mirror": k % 3 == 2}
        sample = cell_pair(shape=(side, side), nested=k % 2 == 1, rng=rng, **pose)
        in_b = np.mgrid[0:side:8, 0:side:8].reshape(2, -1).T.astype(float)
        in_a = sample.b_to_a(in_b)
        seen = ((in_a >= 0) & (in_a < side)).all(1)
        images = {"image_a": sample.image_a, "image_b": sample.image_b}
        yield cases.Case("generated", str(k), **images, points_a=in_a[seen], points_b=in_b[seen])


def sections(count, side, rng):
    for k in range(count):
        pair = image_simulation.sections(rng, side, gap=0.1 + 0.5 * k / count)
        in_b = np.mgrid[0:side:8, 0:side:8].reshape(2, -1).T
        in_a = pair.sources[:, *in_b.T].T
        seen = ((in_a >= 0) & (in_a < side)).all(1)
        images = {"image_a": pair.image_a, "image_b": pair.image_b}
        yield cases.Case("sections", str(k), **images, points_a=in_a[seen], points_b=in_b[seen].astype(float))


def true_overlay(near, far, sources, targets):
    """Of every second pixel of `near`: those that each two leaves share, and those with a truth, by leaf."""
    pixels = np.mgrid[0 : near.shape[0] : 2, 0 : near.shape[1] : 2].reshape(2, -1).T
    landed = LinearNDInterpolator(sources, targets)(pixels)
    known = ~np.isnan(landed[:, 0])
    leaves, landed = near.leaves[tuple(pixels[known].T)], np.rint(landed[known]).astype(int)
    inside = ((landed >= 0) & (landed < far.shape)).all(1)
    pairs = leaves[inside], far.leaves[tuple(landed[inside].T)]
    shared = sparse.csr_array((np.ones(inside.sum()), pairs), (near.n_leaves, far.n_leaves))
    return shared, np.bincount(leaves, minlength=near.n_leaves)


def judged(matching, truths):
    """The confidence of each pair under 5% of the image, whether it is right, and what right ones cover."""
    a, b, groups = linked_groups(matching.tree_a, matching.tree_b, matching.links)
    members = [side.sources @ side.tree.members for side in (a, b)]
    shares, known = [], a.moments.pixels <= 0.05 * a.tree.leaves.size
    for side, own, other, (shared, counts) in zip((a, b), members, members[::-1], truths):
        known &= own @ counts >= side.moments.pixels / 8
        shares.append((own @ shared).multiply(other).sum(1) / np.maximum(own @ counts, 1) + 1e-9)
    right, confidence = known & (1 / shares[0] + 1 / shares[1] <= 3), np.zeros(len(a))
    confidence[groups] = matching.confidence
    covered = np.average(right @ members[0] > 0, weights=truths[0][1])
    return pd.DataFrame({"confidence": confidence, "right": right})[known], covered


def compare(pairs, variants):
    rows, every = [], []
    for case in pairs:
        a, b = rm.build_tree(case.image_a), rm.build_tree(case.image_b)
        truths = (
            true_overlay(a, b, case.points_a, case.points_b),
            true_overlay(b, a, case.points_b, case.points_a),
        )
        for name in variants:
            matching = rm.match(a, b, **VARIANTS[name])
            row = {"group": case.group, "by": name, "aligned": 0}
            if matching.reliable:
                error = np.median(np.linalg.norm(matching.map_points(case.points_a) - case.points_b, axis=1))
                found, covered = judged(matching, truths)
                row |= {"aligned": error < 0.02 * np.hypot(*b.shape), "error_px": error, "pairs": len(found)}
                row |= {"right": found["right"].mean(), "covered": covered}
                every += [found.assign(group=case.group.split()[0])] * (name == "defaults")
            rows.append(row)
    how = {"aligned": "mean", "error_px": "median", "pairs": "mean", "right": "mean", "covered": "mean"}
    found = pd.concat(every)
    calibration = found.pivot_table("right", "group", pd.cut(found["confidence"], BINS), observed=True)
    return pd.DataFrame(rows).groupby(["group", "by"], sort=False).agg(how), calibration


def false_matches(sides, each):
    """How many pairs of unrelated fields of cells pass for one specimen, and how many were tried."""
    passed = [
        rm.match(a, b).reliable
        for side in sides
        for a, b in combinations(
            [rm.build_tree(cell_pair(shape=(side, side), rng=side + k).image_a) for k in range(each)], 2
        )
    ]
    return sum(passed), len(passed)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="the folder of public data; without it, generated pairs only"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--variants", nargs="*", default=list(VARIANTS), choices=VARIANTS)
    parser.add_argument("--tiny", action="store_true")
    args = parser.parse_args(argv)

    pairs = list(generated(*((1, 160) if args.tiny else (6, 512)), np.random.default_rng(args.seed)))
    pairs += sections(*((1, 160) if args.tiny else (8, 640)), np.random.default_rng(args.seed + 1))
    if args.data:
        pairs += run.SUITES["mapped"][0](args.data, np.random.default_rng(args.seed))
    for table in compare(pairs, args.variants):
        print(table.astype(float).round(3).to_string(), end="\n\n", flush=True)
    wrong, tried = false_matches(*(([64], 2) if args.tiny else ([64, 100, 160, 256], 5)))
    print(f"Unrelated fields taken for one specimen: {wrong} of {tried}")


if __name__ == "__main__":
    main()

"""The accuracy of matching masks, beside the peers and with parts switched off, and the calibration plot."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage as ndi

import napari_regionmatch as rm
from napari_regionmatch.matching.learning import simulation
from napari_regionmatch.matching.learning.fit_defaults import mask_pairs

from .scoreboard import cases, product, run, scores

PEERS = {
    "posed": ["sift", "true_affine"],
    "posed3d": ["true_affine"],
    "linked": ["sift", "triangles", "laptrack"],
}
BINS = [0, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1]


def judged(case, answer):
    """The confidence of each link that has a known answer, and whether it is right."""
    pairs = pd.MultiIndex.from_arrays(answer.links.T)
    known = ~pairs.isin([] if case.doubtful is None else list(map(tuple, case.doubtful)))
    if case.partial:
        known &= np.isin(answer.links[:, 0], case.links[:, 0]) | np.isin(answer.links[:, 1], case.links[:, 1])
    return pd.DataFrame({"confidence": answer.confidence, "right": pairs.isin(list(map(tuple, case.links)))})[
        known
    ]


def compare(suites, peers):
    """Mean scores by suite, group and matcher, and all of our own judged links."""
    rows, links = [], []
    for suite, found in suites.items():
        matchers = {"ours": product.match, "ours, no mergers": partial(product.match, mergers=False)}
        matchers |= {name: run.MATCHERS[name] for name in PEERS.get(suite, []) if peers}
        for case in found:
            for name, matcher in matchers.items():
                answer = matcher(case)
                rows.append(
                    {"suite": suite, "group": case.group, "by": name, **scores.link_scores(case, answer)}
                )
                if name == "ours":
                    links.append(judged(case, answer).assign(suite=suite))
    return pd.DataFrame(rows).groupby(["suite", "group", "by"], sort=False).mean(), pd.concat(links)


def nested(rng, count=80):
    """Two views of cells, each with a small nucleus of its id that lies anywhere in it and may poke out."""
    cells = cases.tissue(count, 2, rng).repeat(2, 0).repeat(2, 1)
    cores = np.where(ndi.morphological_gradient(cells, 5) == 0, cells, 0)
    axes = np.tile(4 * np.eye(2), (cells.max(), 1, 1))
    places = [ndi.maximum_position(rng.random(cells.shape), cores, cases.ids(cells)) for _ in "ab"]
    a, b = (simulation.paint(cells.shape, np.array(centres), axes, rng) for centres in places)
    return [cells, a], [np.rot90(cells), np.rot90(b)]


def hierarchy(count, rng):
    """The link F1 of nuclei that wander inside their cells, with and without help from the cells."""
    rows = []
    for _ in range(count):
        masks = nested(rng)
        trees, true = (
            [rm.build_tree(labels=side) for side in masks],
            len(np.intersect1d(masks[0][1], masks[1][1])) - 1,
        )
        for used in (True, False):
            found = (
                rm.match(*trees, hierarchy=used)
                .table()
                .query("level == 1")
                .dropna(subset=["label_a", "label_b"])
            )
            rows.append(
                {
                    "hierarchy": used,
                    "f1": 2 * (found["label_a"] == found["label_b"]).sum() / (len(found) + true),
                }
            )
    return pd.DataFrame(rows).groupby("hierarchy").mean()


def plot_calibration(links, path):
    from matplotlib.figure import Figure

    figure = Figure((5, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot([0.45, 1], [0.45, 1], ":", color="grey")
    for suite, rows in links.groupby("suite", sort=False):
        bins = rows.groupby(pd.cut(rows["confidence"], BINS), observed=True)
        means, counts = bins[["confidence", "right"]].mean(), bins.size()
        error = np.sqrt((means["right"] * (1 - means["right"]) + 1 / counts) / counts)
        axes.errorbar(
            means["confidence"],
            means["right"],
            error,
            marker="o",
            ms=4,
            capsize=2,
            label=f"{suite} ({len(rows):,} links)",
        )
    axes.set(xlabel="Confidence", ylabel="Share of links that are right", ylim=(0, 1.03))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize=9)
    figure.savefig(path, dpi=110)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="the folder of public data; without it, generated pairs only"
    )
    parser.add_argument("--skip", nargs="*", default=[], help="groups to leave out")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", action="store_true", help="run the peers too; see requirements.txt")
    parser.add_argument("--plot", type=Path, help="write the calibration plot here")
    parser.add_argument("--tiny", action="store_true")
    args = parser.parse_args(argv)

    pairs = mask_pairs(
        1 if args.tiny else 135, np.random.default_rng(100 + args.seed)
    )  # not those of the fit
    suites = {"generated": (cases.as_case("all kinds", pair) for pair, _ in pairs)}
    for suite in PEERS if args.data else ():
        found = run.SUITES[suite][0](args.data, np.random.default_rng(args.seed))
        suites[suite] = (case for case in found if case.group.split()[0] not in args.skip)
    table, links = compare(suites, args.peers)
    print(
        table.round(3).to_string(),
        hierarchy(1 if args.tiny else 10, np.random.default_rng(args.seed)).round(3),
        sep="\n\n",
    )
    if args.plot:
        plot_calibration(links, args.plot)


if __name__ == "__main__":
    main()

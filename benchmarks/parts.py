"""Graph models on the data of Cho, Alahari and Ponce, and on synthetic point sets.

python -m benchmarks.parts SUITE [--data DIR] [--splits 20] [--methods ...] [--plot FILE] [--tiny]

Suites: cmu, given (Willow's true points), clutter (Willow's images), paper (those with the paper's
detector) and synthetic. DIR holds cmu/NAME and willow/CLASS, each with its images and a points.csv.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

import napari_regionmatch as rm
from napari_regionmatch.io.marks import read_marks
from napari_regionmatch.parts.gradients import ChannelPyramid
from napari_regionmatch.parts.sample import larva

PAPER = ["unlearned", "sw-ssvm", "sw-spec", "dw-ssvm", "averaged", "harg-ssvm"]
OURS = ["shape", "shape-ssvm"]
METHODS = {"cmu": PAPER + OURS, "given": PAPER[-2:] + OURS, "clutter": OURS, "paper": PAPER}
METHODS["synthetic"] = PAPER + OURS[1:]


def classes(folder, with_images):
    """Each class's name, (N, n, 2) points and images. Without a folder, a few generated larvae."""
    if folder is None:
        images, _, points = zip(*(larva(seed, angle=0, side=128) for seed in range(4)))
        yield "larva", np.array(points), list(map(ChannelPyramid.of, images))
        return
    for path in sorted(folder.glob("*/points.csv")):
        names, tables = zip(*read_marks(path).groupby("specimen", sort=False))
        images = [ChannelPyramid.of(rm.read_image(path.parent / name).data) for name in names if with_images]
        yield path.parent.name, np.array([table[["row", "column"]] for table in tables]), images


def assigned(model, points, count, rng):
    """The share of the first `count` points that are recognised after shuffling."""
    order = rng.permutation(len(points))
    return np.mean(model.assign(points[order]) == np.argsort(order)[:count])


def located(model, points, image):
    errors = np.linalg.norm(model.locate(image) - points, axis=1) / np.hypot(*np.ptp(points, axis=0))
    return np.mean(errors < 0.15)


def real(suite, folder, methods, splits):
    with_images = suite in ("clutter", "paper")
    for name, points, images in classes(
        folder and folder / ("cmu" if suite == "cmu" else "willow"), with_images
    ):
        for split in range(1 if suite == "cmu" else splits):
            rng = np.random.default_rng(split)
            training = rng.permutation(len(points))[: min(20, len(points) - 1)]
            training = [0, 50, 100] if suite == "cmu" and folder else training
            others = np.setdiff1d(np.arange(len(points)), training)
            for method in methods:
                options = {"detector": "blobs", "rotate": False} if suite == "paper" else {}
                pictures, start = [images[k] for k in training] if with_images else None, time.process_time()
                model = rm.learn_graph(points[training], pictures, method=method, **options)
                trained = time.process_time()
                right = [
                    located(model, points[k], images[k])
                    if with_images
                    else assigned(model, points[k], None, rng)
                    for k in others
                ]
                applied = (time.process_time() - trained) / len(others)
                yield method, name, 100 * np.mean(right), trained - start, applied


def synthetic(methods, trials, levels):
    """Ten points and the outliers from N(0, 1). Each point has its own noise, 0.3 to 1.7 times the level."""
    for trial in range(trials):
        for noise, outliers in levels:
            rng = np.random.default_rng(trial)
            reference, spread = rng.normal(size=(10, 2)), noise * rng.uniform(0.3, 1.7, (10, 1))
            parts, strangers = rng.normal(reference, spread, (30, 10, 2)), rng.normal(size=(30, outliers, 2))
            for method in methods:
                start = time.process_time()
                model = rm.learn_graph(parts[:20], strangers=strangers[:20], method=method, rotate=False)
                trained = time.process_time()
                right = [assigned(model, np.r_[p, s], 10, rng) for p, s in zip(parts[20:], strangers[20:])]
                yield (
                    method,
                    (noise, outliers),
                    100 * np.mean(right),
                    trained - start,
                    (time.process_time() - trained) / 10,
                )


def plot(table, path):
    from matplotlib.figure import Figure

    figure = Figure((8, 3.2), layout="constrained")
    curves = (("noise, with 5 outliers", 1, 5), ("outliers, with a noise of 0.1", 0, 0.1))
    for axes, (title, fixed, value) in zip(figure.subplots(1, 2, sharey=True), curves):
        levels = [level for level in table.columns if isinstance(level, tuple) and level[fixed] == value]
        for method, right in table[levels].iterrows():
            axes.plot([level[1 - fixed] for level in levels], right, marker=".", label=method)
        axes.set(xlabel=title, ylabel="parts right, %" * fixed)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=METHODS)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--tiny", action="store_true")
    args = parser.parse_args(argv)
    if not (args.data or args.tiny or args.suite == "synthetic"):
        parser.error("this suite needs --data")
    methods, splits = args.methods or METHODS[args.suite], 1 if args.tiny else args.splits
    if args.suite == "synthetic":
        levels = sorted(
            {(noise, 5) for noise in (0.02, 0.1, 0.2, 0.3)} | {(0.1, count) for count in (0, 10, 20)}
        )
        rows = synthetic(methods, splits, levels[:1] if args.tiny else levels)
    else:
        rows = real(args.suite, args.data, methods, splits)
    results = pd.DataFrame(rows, columns=["method", "case", "right", "train s", "apply s"])
    table = results.pivot_table("right", "method", "case").loc[methods]
    if args.plot:
        plot(table, args.plot)
    table["mean"] = table.mean(axis=1)
    table = table.round(2).join(results.groupby("method")[["train s", "apply s"]].mean().round(3))
    print(table.to_string())
    return table


if __name__ == "__main__":
    main()

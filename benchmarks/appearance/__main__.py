"""The figures of docs/similar-objects.md.

    python -m benchmarks.appearance --data DIR [errors] [xi] [speed] [optimum]

DIR holds classes/{disc,cow,horse}/NAME.png with NAME.mask.png, and keypoints/willow/CLASS/*.jpg.
Files at even places in each sorted class were used in development; the figures are from the others.
"""

import argparse
import time
import tracemalloc
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from skimage import io, transform

import napari_regionmatch as rm
from napari_regionmatch.collection.cuts import normalised_cut
from napari_regionmatch.similar.dag import Dag, PrunedTree
from napari_regionmatch.similar.published_scores import Attributes, pair_scores
from napari_regionmatch.similar.recursion import Closure, Recursion

from . import naive, rivals
from .creatures import KINDS, creature

DEFAULT = rm.Settings(method="appearance")
METHODS = {
    "default": rivals.Product(DEFAULT),
    "published": rivals.Product(rivals.PUBLISHED),
    "published, slices": rivals.Product(rivals.PUBLISHED.updated({"shape": "slices"})),
    "one-to-one": rivals.OneToOne(),
    "thresholding": rivals.Thresholding(),
    "embedding": rivals.Embedding(),
    "brute force": rivals.BruteForce(),
    "whole image": rivals.WholeImage(),
    "largest child": rivals.LargestChild(),
}


class Cases:
    """Trees with true masks by class, trees to cluster, and trees with their turned, noisy copies."""

    def __init__(self, masked, unmasked, nodes):
        self.nodes, rng = nodes, np.random.default_rng(0)
        self.masked = {
            name: [(self.tree(image), mask) for image, mask in rows] for name, rows in masked.items()
        }
        self.collection = [(name, self.tree(image)) for name, images in unmasked.items() for image in images]
        firsts = [image for images in unmasked.values() for image in images[:3]]
        self.copies = [self._with_copy(image, rng.uniform(20, 340), rng) for image in firsts]

    @classmethod
    def read(cls, folder):
        masked, unmasked = {}, {}
        for name in ("disc", "cow", "horse"):
            masks = sorted((folder / "classes" / name).glob("*.mask.png"))
            images = [io.imread(str(path).replace(".mask", "")) for path in masks]
            masked[name] = [(image, io.imread(path) > 0) for image, path in zip(images[1::2], masks[1::2])]
            unmasked[name] = (images[1::2] + images[::2])[:10]  # there are only ten discs
        for group in sorted((folder / "keypoints" / "willow").iterdir()):
            unmasked[group.name] = [io.imread(path) for path in sorted(group.glob("*.jpg"))[1:20:2]]
        return cls(masked, unmasked, 100)

    @classmethod
    def generated(cls):
        masked = {kind: [creature(kind, rng) for rng in range(2)] for kind in KINDS[:2]}
        return cls(masked, {kind: [image for image, _ in rows] for kind, rows in masked.items()}, 10)

    def tree(self, image, nodes=None):
        return rm.build_tree(image, max_nodes=nodes or self.nodes)

    def _with_copy(self, image, degrees, rng):
        centre = (np.array(image.shape[1::-1]) - 1) / 2
        turn = transform.EuclideanTransform(rotation=np.radians(degrees))
        turn = transform.EuclideanTransform(rotation=turn.rotation, translation=centre - turn(centre)[0])
        copy = 255 * transform.warp(image, turn.inverse) + rng.normal(0, 8, image.shape)
        return (
            self.tree(image),
            self.tree(copy.clip(0, 255).astype(np.uint8)),
            lambda p: turn(p[:, ::-1])[:, ::-1],
        )


def measure(method, cases, cluster=True):
    row = {}
    for name, rows in cases.masked.items():
        found = [(method.match(a, b), mask_a, mask_b) for (a, mask_a), (b, mask_b) in combinations(rows, 2)]
        row[name] = np.mean([rm.pixel_error(*result) for result in found])
        row[f"{name} strict"] = np.mean([rm.pixel_error(*result, strict=True) for result in found])
    errors = [rm.region_error(method.match(a, b), truth) for a, b, truth in cases.copies]
    row["region"] = np.nan_to_num(errors, nan=1).mean()
    if cluster and hasattr(method, "summarise"):
        classes, summaries = zip(*((name, method.summarise(tree)) for name, tree in cases.collection))
        distances = np.zeros((len(classes),) * 2)
        for k in range(1, len(classes)):
            distances[k, :k] = distances[:k, k] = method.distances([summaries[k]], summaries[:k])[0]
        labels = normalised_cut(distances, len(set(classes)))
        row["clustering"] = rm.clustering_error(classes, labels)
        if method is METHODS["default"]:
            print(rm.confusion_matrix(classes, labels + 1))
    return {name: 100 * value for name, value in row.items()}


def errors(cases):
    return {name: measure(method, cases) for name, method in METHODS.items()}


def xi(cases):
    return {
        (settings.preset, value): measure(
            rivals.Product(settings.updated({"xi": value})), cases, settings is DEFAULT
        )
        for settings in (DEFAULT, rivals.PUBLISHED)
        for value in (0, 0.25, 0.5, 0.75, 1)
    }


def speed(cases):
    """CPU milliseconds for two built trees, and the peak of traced memory."""
    (a, _), (b, _), *_ = list(cases.masked.values())[1]
    large = [cases.tree(tree.image, 10 * cases.nodes) for tree in (a, b)]
    regions = [Dag.of(PrunedTree.of(tree)).regions for tree in (a, b)]
    replicator = rivals.Product(rivals.PUBLISHED.updated({"solver": "replicator"}))
    rows = {
        "plain numpy": {"ms": _milliseconds(lambda: naive.similarities(*regions), 1)},
        "published, replicator": {"ms": _milliseconds(lambda: replicator.match(a, b), 1)},
    }
    for name in ("published", "default"):
        match = METHODS[name].match
        rows[name] = {"ms": _milliseconds(lambda m=match: m(a, b), 7)}
        rows[name]["ms, 10x nodes"] = _milliseconds(lambda m=match: m(*large), 1)
        tracemalloc.start()
        match(*large)
        rows[name]["MB, 10x nodes"] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    return {name: row | {"speed-up": rows["plain numpy"]["ms"] / row["ms"]} for name, row in rows.items()}


def optimum(cases):
    """Each solver's score as a percentage of the exact optimum, on trees of 30 nodes at most."""
    shares = {"fast": [], "replicator": []}
    images = [tree.image for _, tree in cases.collection]
    for pair in list(pairwise(images))[::8]:
        a, b = (Dag.of(PrunedTree.of(cases.tree(image, min(30, cases.nodes)))) for image in pair)
        best = naive.similarities(a.regions, b.regions, clique=naive.exact_clique)[-1, -1]
        scores = pair_scores(
            Attributes.of(a, rivals.PUBLISHED), Attributes.of(b, rivals.PUBLISHED), rivals.PUBLISHED
        )
        for solver, found in shares.items():
            chosen = Recursion.solve(Closure.of(a), Closure.of(b), scores, solver).pairs_under(
                np.array([[-1, -1]])
            )
            found.append(100 * scores[tuple(chosen.T)].sum() / best)
    return {solver: {"mean": np.mean(found), "worst": min(found)} for solver, found in shares.items()}


def _milliseconds(job, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return 1000 * np.median(times)


def main(argv=None):
    parts = {part.__name__: part for part in (errors, xi, speed, optimum)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; default: all")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path)
    source.add_argument("--tiny", action="store_true", help="a quick run on generated images")
    args = parser.parse_args(argv)
    cases = Cases.generated() if args.tiny else Cases.read(args.data)
    tables = {}
    for name in args.parts or parts:
        tables[name] = pd.DataFrame(parts[name](cases)).T
        print(tables[name].round(1).to_string(), end="\n\n", flush=True)
    return tables


if __name__ == "__main__":
    main()

"""Fit the scorers on generated pictures: `python -m napari_regionmatch.tree.cut.training`."""

import json
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy import sparse
from scipy.special import expit

from ..build import build_tree
from ..intensity import normalised
from .agglomeration import Round, rounds
from .cues import EXTENT, RegionGraph, grouping, leaf_graph
from .features import LOG_SIZE, border_features
from .network import Network, Scorers
from .proposals import Proposals, proposed
from .scenes import KINDS, between, is_dark, picture, specimen

_PICTURES = 720
_MIX = (*KINDS, "nuclei", "membranes", "membranes", "neurites")  # these come in the most varieties
_ROWS = 1000  # examples taken from each picture
_HIDDEN = (48, 24)
_BATCH = 512
_JITTER = 0.15  # noise on the features, in their spreads: real pictures differ from generated ones
_FITS = (0.45, 0.85)  # the overlaps between which a region goes from no object to a whole one
Examples = tuple[np.ndarray, np.ndarray]  # features, and the chances to be predicted


class Scene(NamedTuple):
    graph: RegionGraph
    truth: sparse.csr_array  # (leaves, 1 + objects) pixels in common. The first column is the background
    nodes: sparse.csr_array  # the tree's inner nodes


def scene(seed: int) -> Scene:
    """A picture of any kind, size and dimension: as it was taken, or turned, enlarged or masked."""
    rng, kind = np.random.default_rng(seed), _MIX[seed % len(_MIX)]
    shape: tuple[int, ...]
    if kind in ("nuclei", "membranes") and rng.random() < (0.2 if kind == "nuclei" else 0.33):
        radius = between(rng, 5 if kind == "nuclei" else 13, 34)
        steps = np.array([between(rng, max(radius / 10, 1), radius / 3) if rng.random() < 0.85 else 1, 1, 1])
        shape = (int(min(6 * radius / steps[0], 40)), *(int(np.clip(7 * radius, 64, 144)),) * 2)
    else:
        radius, steps = (
            between(rng, *{"neurites": (12, 45), "membranes": (7, 80)}.get(kind, (4, 45))),
            np.ones(2),
        )
        shape = (int(np.clip(14 * radius, 160, 560)),) * 2
    labels = specimen(kind, shape, radius, steps, rng)
    if not labels.any():
        return scene(seed + _PICTURES * len(_MIX))
    image = picture(kind, labels, radius, steps, seed, rng)
    fill = float(
        np.median(image)
        if rng.random() < 0.5
        else image.min() - rng.integers(2) * between(rng, 0.3, 12) * image.std()
    )
    if kind == "membranes" and rng.random() < 0.5:
        image[ndi.maximum_filter(labels, rng.integers(3, 15)) == 0] = fill
    if len(shape) == 2 and rng.random() < 0.3:
        angle, fill = rng.uniform(0, 90), rng.choice([np.median(image), image.min()])
        image, labels = ndi.rotate(image, angle, order=1, cval=fill), ndi.rotate(labels, angle, order=0)
    elif len(shape) == 2 and rng.random() < 0.12:
        zoom = rng.uniform(1.3, 2.5)
        image, labels = ndi.zoom(image, zoom, order=1), ndi.zoom(labels, zoom, order=0)
    tree = build_tree(image, spacing=tuple(steps))
    if tree.n_leaves < 3:
        return scene(seed + _PICTURES * len(_MIX))
    graph = leaf_graph(tree, normalised(image[..., None])[0])
    truth = sparse.csr_array((np.ones(labels.size), (tree.leaves.ravel(), labels.ravel())))
    return Scene(graph.inverted() if is_dark(kind) else graph, truth, tree.members[tree.n_leaves :])


def border_examples(seen: Scene, scorer: Network | None, rng: np.random.Generator) -> Examples:
    """The borders that come up while `scorer` agglomerates or, at first, that are met from small to large."""
    features, targets, weights = [], [], []
    for step in rounds(seen.graph, scorer or (lambda rows: rng.random(len(rows)) + rows[:, LOG_SIZE])):
        rows = rng.permutation(len(step.odds))[:_ROWS]
        features.append(border_features(step.graph, step.rims, rows))
        parted, purity = _parted(step, seen.truth, rows)
        targets.append(parted)
        # Large regions are few, and mistakes between them cost most.
        sizes = step.graph.sums[step.graph.ends[rows], EXTENT].min(1) ** (1 / len(step.graph.steps))
        weights.append(
            np.minimum(sizes, 40) * (purity**4 + 1e-3) * len(step.odds) / len(rows) * (0.3 + parted)
        )
    return _sampled(np.concatenate(features), np.concatenate(targets), np.concatenate(weights), rng)


def _parted(step: Round, truth: sparse.csr_array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether the two sides of some borders lie mostly on different objects, and how clearly."""
    common = (grouping(step.regions, len(step.graph.sums)) @ truth).toarray()
    main, purity = (x[step.graph.ends[rows]] for x in (common.argmax(1), common.max(1) / common.sum(1)))
    return main[:, 0] != main[:, 1], purity.prod(1)


def regions_of(seen: Scene, scorer: Network, inverted: bool) -> tuple[Proposals, np.ndarray]:
    """Unscored candidates, and how well each fits a true object. None does in the wrong polarity."""
    found = proposed(seen.graph.inverted() if inverted else seen.graph, seen.nodes, scorer)
    common = (found.members @ seen.truth).tocoo()
    overlaps = common.data / (common.sum(1)[common.row] + seen.truth.sum(0)[common.col] - common.data)
    best = np.zeros(len(found.odds))
    np.maximum.at(best, common.row, overlaps * (common.col > 0) * (not inverted))
    return found, np.interp(best, _FITS, (0, 1))


def _sampled(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> Examples:
    rows = np.argsort(rng.exponential(size=len(weights)) / weights)[:_ROWS]
    return features[rows], targets[rows]


def fit(
    examples: list[Examples], epochs: int, rng: np.random.Generator, hidden: tuple[int, ...] = _HIDDEN
) -> Network:
    """Minimise the cross-entropy with Adam. The features' standardisation ends up in the first layer."""
    features, targets = (np.concatenate(part).astype(np.float32) for part in zip(*examples))
    middle, spread = features.mean(0), features.std(0) + 0.01
    features = (features - middle) / spread
    widths = pairwise((features.shape[1], *hidden, 1))
    layers = [rng.normal(0, n**-0.5, (n + 1, m)).astype(np.float32) for n, m in widths]
    means, squares = [0 * layer for layer in layers], [0 * layer + 1e-4 for layer in layers]
    jitter = _JITTER * rng.standard_normal((64 * _BATCH, features.shape[1]), np.float32)
    count = epochs * len(features) // _BATCH
    for step in range(count):
        rows, rate = rng.integers(len(features), size=_BATCH), 0.004 * (1 - step / count)
        *inputs, odds = Network(layers).activations(
            features[rows] + jitter[rng.integers(_BATCH * 63) :][:_BATCH]
        )
        errors = (expit(odds) - targets[rows, None]) / _BATCH
        for layer, values, mean, square in reversed(list(zip(layers, inputs, means, squares))):
            slope = np.vstack([values.T @ errors, errors.sum(0)]) + 1e-4 * layer
            if layer is not layers[0]:
                errors = errors @ layer[:-1].T * (values > 0)
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope * slope - square)
            layer -= rate * mean / (np.sqrt(square) + 1e-8)
            layer[np.abs(layer) < 1e-12] = 1e-12  # denormal numbers are very slow
    layers[0][:-1] /= spread[:, None]
    layers[0][-1] -= middle @ layers[0][:-1]
    return Network(layers)


def fit_border(scenes: list[Scene], rng: np.random.Generator) -> Network:
    """Learn again and again from the states that the scorer's own mistakes lead to."""
    first = [border_examples(seen, None, rng) for seen in scenes[::7]]
    scorer = fit(first, 6, rng)
    second = [border_examples(seen, scorer, rng) for seen in scenes[::4]]
    scorer = fit(first + second, 6, rng)
    return fit(second + [border_examples(seen, scorer, rng) for seen in scenes], 12, rng)


def fit_regions(
    known: list[tuple[Proposals, np.ndarray]], rng: np.random.Generator
) -> tuple[Network, Network]:
    """The scorers of a region by itself and among the others, from what `regions_of` gave."""

    def examples(features_of: Callable[[Proposals], np.ndarray]) -> list[Examples]:
        return [
            _sampled(features_of(p), fits, np.exp(1.5 * p.log_sizes.clip(0, 4)), rng)
            for p, fits in known
            if len(fits)
        ]

    alone = fit(examples(lambda found: found.features), 16, rng)
    return alone, fit(
        examples(lambda found: replace(found, odds=alone(found.features)).in_context()), 8, rng, _HIDDEN[1:]
    )


def save(scorers: Scorers, path: Path) -> None:
    rounded = {
        name: [x.astype(float).round(4).tolist() for x in net.layers]
        for name, net in scorers._asdict().items()
    }
    path.write_text(json.dumps(rounded, separators=(",", ":")) + "\n")


def train(pictures: int = _PICTURES) -> Scorers:
    """The three scorers, fitted to so many generated pictures."""
    scenes, rng = [scene(seed) for seed in range(pictures)], np.random.default_rng(0)
    border = fit_border(scenes, rng)
    known = [regions_of(seen, border, False) for seen in scenes]
    known += [regions_of(seen, border, True) for seen in scenes[::2]]
    return Scorers(border, *fit_regions(known, rng))


if __name__ == "__main__":
    save(train(), Path(__file__).with_name("scorers.json"))

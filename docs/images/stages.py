"""Redraw the pictures of the method for masks: python docs/images/stages.py (needs matplotlib)."""

from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from skimage.segmentation import find_boundaries

import napari_regionmatch as rm
from napari_regionmatch.problem import Problem
from napari_regionmatch.registration.objects.propagation import Propagator
from napari_regionmatch.registration.objects.triangle_hashing import TriangleIndex
from napari_regionmatch.registration.register import object_levels
from napari_regionmatch.samples import cell_pair

ORANGE, BLUE = "#d55e00", "#0072b2"


def panels(*titles):
    figure = Figure((4.2 * len(titles), 4.3), layout="constrained")
    for axes, title in zip(figure.subplots(1, len(titles)), titles):
        axes.set(title=title, xticks=[], yticks=[])
    return figure, figure.axes


def outlines(axes, labels, colour="0.6"):
    rgba = np.zeros((*labels.shape, 4))
    rgba[find_boundaries(labels, mode="inner")] = to_rgba(colour)
    axes.imshow(rgba)


def pose(pair, problem):
    (a, b), *_ = object_levels(problem)
    seeds, propagator = (
        TriangleIndex(b, np.arange(len(b)), 3, 1.0).seeds(a, np.arange(len(a)), 1),
        Propagator(a, b),
    )
    order = np.argsort(-propagator.screen(seeds))
    true, *wrong = (
        propagator.grow(seeds, k)
        for k in order[[0, *np.linspace(len(order) / 3, len(order) - 1, 8, dtype=int)]]
    )
    figure, (left, middle, right) = panels(
        "1. A seed in A, and how it spreads", "The same objects in B", "2. Evidence"
    )
    for axes, labels, points in zip((left, middle), (pair.labels_a, pair.labels_b), true.points):
        outlines(axes, labels)
        axes.scatter(*points.T[::-1], c=np.arange(len(points)), s=30, cmap="viridis")
        axes.fill(*points[:3].T[::-1], fill=False, color=ORANGE, lw=2)
    right.plot(np.cumsum(true.fits), color=BLUE, label="the true pose")
    right.axhline(max(other.evidence for other in wrong), color=ORANGE, label="the best of eight wrong seeds")
    right.set(xlabel="Objects reached", xticks=np.arange(0, len(true), 25), ylabel="Log-likelihood ratio")
    right.set_yticks(np.arange(0, true.evidence, 100))
    right.legend(frameon=False)
    return figure


def links(pair, matching):
    figure, (left, right) = panels("3. A (orange), laid on B (blue) by the map", "4. Links, by confidence")
    outlines(left, matching.mapping.warp(pair.labels_a), ORANGE)
    outlines(left, pair.labels_b, BLUE)
    outlines(right, pair.labels_b)
    starts = matching.map_points(matching.tree_a.moments.centroid[matching.links[:, 0]])
    ends = matching.tree_b.moments.centroid[matching.links[:, 1]]
    right.add_collection(LineCollection(np.stack([starts, ends], 1)[..., ::-1], color="black"))
    figure.colorbar(
        right.scatter(*ends.T[::-1], c=matching.confidence, s=22, vmin=0.5, vmax=1, cmap="viridis"),
        shrink=0.8,
    )
    return figure


if __name__ == "__main__":
    pair = cell_pair(shape=(384, 384))
    a, b = (rm.build_tree(labels=labels) for labels in (pair.labels_a, pair.labels_b))
    pose(pair, Problem.whole(a, b, rm.Settings())).savefig(
        Path(__file__).with_name("method-pose.png"), dpi=80
    )
    links(pair, rm.match(a, b)).savefig(Path(__file__).with_name("method-links.png"), dpi=90)

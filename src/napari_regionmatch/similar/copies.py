"""The very same object in both images: the regions that coincide under a transform that the judge accepts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..progress import report
from ..registration.judge import Refusal, judge
from ..registration.objects.cloud import Cloud
from ..registration.objects.object_search import search_objects
from ..registration.pixels.patch_evidence import PixelPose, Proposal, weighed
from ..registration.transforms import Affine
from ..tree.links import no_links
from .attributed_dag import AttributedDag
from .dag_pair import DagPair, RegionOverlap
from .look_alike_voting import voted_transforms
from .region_pairs import RegionPair, connected_blocks
from .shape_alignment import permitted_turns

_NEEDED = (
    18.0  # nats: less than a search of the pixels needs, as few transforms are tried, and chosen without them
)
_CHANCE_OVERLAP = 0.55  # the intersection over union that unrelated regions reach
_AT_CHANCE, _PER_OVERLAP = 0.76, 0.75  # the confidence at that overlap, given the transform, and its rise
_SUREST, _SUREST_GROUP = 0.99, 0.9
_LEAST_LIKENESS = 0.35  # noise and another cut leave a copy more alike than this
_SAME_OUTLINE = 0.7
_EXACT = 0.97  # an overlap so close that it needs no word from the pixels
_LEAST_CORRELATION = 0.6  # of a superpixel's detail with its copy's
_LEAST_SAMPLES = 12  # from which a correlation says anything
_FOREIGN_SHARE = 0.25  # of a region, that may show something else in the copy
_NESTED = 0.35  # the share of the smaller of two leaves that the other must cover, to join its group
_GROUP_OVERLAP = 0.65  # above `_CHANCE_OVERLAP`, since a group is made to fit


class _Superposition(NamedTuple):
    """A on B under one accepted transform. `recurs` marks the regions of A whose pixels are seen again."""

    affine: Affine
    overlap: RegionOverlap
    probability: float = 1.0
    recurs: np.ndarray | None = None


def find_copies(dags: DagPair) -> list[RegionPair] | Refusal:
    """The pairs that coincide, at every level, for each object that moved as one; or why there are none."""
    report("Looking for the same object")
    if isinstance(found := _superpositions(dags), Refusal):
        return found
    a, b, problem = dags.a, dags.b, dags.problem
    open_a, open_b, pairs = np.ones(len(a.dag), bool), np.ones(len(b.dag), bool), []

    def close(first: np.ndarray, second: np.ndarray) -> None:
        open_a[a.dag.overlaps[first].any(0)] = open_b[b.dag.overlaps[second].any(0)] = False

    samples = (a.covers @ a.graph.area * a.graph.superpixels.size).clip(1).astype(np.float32)[:, None]
    for affine, overlap, probability, recurs in found:
        recurs = np.ones(len(a.dag), bool) if recurs is None else recurs
        iou = overlap.iou * (open_a[:, None] & open_b)
        telling = (dags.alike > _LEAST_LIKENESS) & (recurs[:, None] & ~b.is_ground | (iou > _EXACT))
        # An overlap is measured on samples, so it must beat chance by its standard error.
        scores = (iou - np.sqrt(iou * (1 - iou).clip(0) / samples) - _CHANCE_OVERLAP) * telling
        regions = dags.select(scores)
        pairs += dags.pairs(
            regions,
            scores,
            probability * np.minimum(_AT_CHANCE + _PER_OVERLAP * (iou - _CHANCE_OVERLAP), _SUREST),
            affine,
        )
        close(*regions)
        if regions.size and problem.settings.mergers and not dags.has_masks:
            rest = open_a & a.is_leaf & recurs, open_b & b.is_leaf & ~b.is_ground
            for first, second, fit in _recut(overlap, *map(np.flatnonzero, rest)):
                if dags.permitted[np.ix_(first, second)].all():
                    nodes = a.dag.regions[first].nodes, b.dag.regions[second].nodes
                    pairs.append(
                        RegionPair(
                            *nodes, fit - _CHANCE_OVERLAP, probability * min(fit, _SUREST_GROUP), affine
                        )
                    )
                    close(first, second)
    return pairs or Refusal.NO_PAIRS


def _superpositions(dags: DagPair) -> list[_Superposition] | Refusal:
    a, b = dags.problem.a, dags.problem.b
    if np.array_equal(a.parents, b.parents) and np.array_equal(a.leaves, b.leaves):
        affine = Affine(np.diag(np.r_[np.divide(b.spacing, a.spacing), 1]))
        return [_Superposition(affine, dags.overlap(affine))]
    found = _by_centres(dags) if dags.has_masks else Refusal.UNRELATED
    if isinstance(found, list) or a.image is None or b.image is None:
        return found
    by_pixels = _by_pixels(dags)
    return found if by_pixels is Refusal.UNRELATED else by_pixels


def _by_centres(dags: DagPair) -> list[_Superposition] | Refusal:
    """The search among the finest regions' centres, sizes and shapes."""
    a, b, settings, kept = dags.a, dags.b, dags.problem.settings, []
    clouds = Cloud(a.dag.pruned.tree, a.leaves), Cloud(b.dag.pruned.tree, b.leaves)
    found = search_objects(
        *clouds, settings, no_links(), rounds=1
    )  # later rounds are for objects that changed
    if isinstance(found, Refusal):
        return found
    for piece in found:
        pose, affine = piece.hypothesis, piece.hypothesis.affine
        overlap = dags.overlap(affine, pose.warp)
        # Other objects in the same places, as on two plates, share a layout but are no copies.
        same = np.median(overlap.iou[np.ix_(a.is_leaf, b.is_leaf)][*pose.pairs.T]) > _SAME_OUTLINE
        if same and permitted_turns(affine.linear[None] / affine.scale, settings)[0]:
            kept.append(_Superposition(affine, overlap, piece.probability))
    return kept or Refusal.UNRELATED


def _by_pixels(dags: DagPair) -> list[_Superposition] | Refusal:
    """What look-alike regions propose, weighed on the pixels."""
    a, b, poses, kept = dags.a, dags.b, [], []
    moments = a.dag.regions.moments[a.is_node], b.dag.regions.moments[b.is_node]
    for affine in voted_transforms(*moments, dags.alike[np.ix_(a.is_node, b.is_node)], dags.problem.settings):
        pose = weighed(Proposal(b.to_world.inverse @ affine @ a.to_world), a.pyramid, b.pyramid)
        poses.append(replace(pose, needed=_NEEDED))
    if isinstance(found := judge(poses), Refusal):
        return found
    for piece in found:
        affine = b.to_world @ piece.hypothesis.affine @ a.to_world.inverse
        recurs = None if dags.has_masks else _recurring(a, piece.hypothesis)
        kept.append(_Superposition(affine, dags.overlap(affine), piece.probability, recurs))
    return kept


def _recurring(a: AttributedDag, pose: PixelPose) -> np.ndarray:
    """(regions of A,) whether a region's own pixels are seen again, and not just its shape."""
    pruned = a.dag.pruned
    points, size = a.to_world.inverse(pruned.thumbnail.points), pruned.thumbnail.step.min() / a.to_world.scale
    near, far = pose.a.nearest(size), pose.b.nearest(size * pose.affine.scale)
    own, other = (
        ndi.map_coordinates(level.band, (places / level.voxel).T, order=1, cval=np.nan)
        for level, places in ((near, points), (far, pose.affine(points)))
    )
    seen = np.isfinite(own * other)
    count, both, first, second = (
        np.bincount(pruned.superpixels.ravel()[seen], values[seen], len(pruned))
        for values in (seen, own * other, own**2, other**2)
    )
    foreign = (count >= _LEAST_SAMPLES) & (both < _LEAST_CORRELATION * np.sqrt(first * second))
    return (a.covers @ (a.graph.area * (foreign - _FOREIGN_SHARE)) <= 0) & ~a.is_ground


def _recut(
    overlap: RegionOverlap, rows: np.ndarray, columns: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Groups of these leaves that cover one area, which the two trees cut differently; and their overlap."""
    shared, area_a, area_b = (
        overlap.shared[np.ix_(rows, columns)],
        overlap.area_a[rows],
        overlap.area_b[columns],
    )
    for in_a, in_b in connected_blocks(shared > _NESTED * np.minimum.outer(area_a, area_b)):
        both = shared[np.ix_(in_a, in_b)].sum()
        if (iou := both / (area_a[in_a].sum() + area_b[in_b].sum() - both)) > _GROUP_OVERLAP:
            yield rows[in_a], columns[in_b], iou

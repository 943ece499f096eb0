"""The very same object in both images: the regions that coincide under a transform that the judge accepts."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import ndimage as ndi

from ..progress import report
from ..registration.judge import Accepted, Refusal, judge
from ..registration.objects.cloud import Cloud
from ..registration.objects.object_pose import ObjectPose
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
_LEAST_LIKENESS = 0.35
_EXACT = 0.97  # an overlap so close that it needs no word from the pixels
_LEAST_CORRELATION = 0.6  # of a superpixel's detail with its copy's
_LEAST_SAMPLES = 12  # from which a correlation says anything
_FOREIGN_SHARE = 0.25  # of a region, that may show something else in the copy
_NESTED = 0.35  # the share of the smaller of two leaves that the other must cover, to join its group
_GROUP_OVERLAP = 0.65  # above `_CHANCE_OVERLAP`, since a group is made to fit


def find_copies(dags: DagPair) -> list[RegionPair]:
    """The pairs that coincide, at every level, for each object that was moved as one. There may be none."""
    report("Looking for the same object")
    a, b, problem = dags.a, dags.b, dags.problem
    open_a, open_b, pairs = np.ones(len(a.dag), bool), np.ones(len(b.dag), bool), []

    def close(first: np.ndarray, second: np.ndarray) -> None:
        open_a[a.dag.overlaps[first].any(0)] = open_b[b.dag.overlaps[second].any(0)] = False

    for affine, overlap, recurs, probability in _placements(dags):
        iou = overlap.iou * (open_a[:, None] & open_b)
        telling = (dags.alike > _LEAST_LIKENESS) & (recurs[:, None] & ~b.is_ground | (iou > _EXACT))
        scores = (iou - _CHANCE_OVERLAP) * telling
        regions = dags.select(scores)
        pairs += dags.pairs(regions, scores, probability * _confidence(iou), affine)
        close(*regions)
        if regions.size and problem.settings.mergers and not dags.has_masks:
            rest = open_a & a.is_leaf & recurs, open_b & b.is_leaf & ~b.is_ground
            for first, second, fit in _recut(overlap, *map(np.flatnonzero, rest)):
                if dags.permitted[np.ix_(first, second)].all():
                    nodes = a.dag.regions[first].nodes, b.dag.regions[second].nodes
                    pairs.append(
                        RegionPair(*nodes, fit - _CHANCE_OVERLAP, probability * min(fit, 0.9), affine)
                    )
                    close(first, second)
    return pairs


def _confidence(iou: np.ndarray) -> np.ndarray:
    return np.minimum(0.35 + 0.75 * iou, 0.99)


def _placements(dags: DagPair) -> Iterator[tuple[Affine, RegionOverlap, np.ndarray, float]]:
    """Each accepted transform, the overlaps under it, the regions of A that recur, and its probability."""
    problem, everywhere = dags.problem, np.ones(len(dags.a.dag), bool)
    a, b = problem.a, problem.b
    if np.array_equal(a.parents, b.parents) and np.array_equal(a.leaves, b.leaves):
        affine = Affine(np.diag(np.r_[np.divide(b.spacing, a.spacing), 1]))
        yield affine, dags.overlap(affine), everywhere, 1.0
    elif dags.has_masks and (pieces := _by_centres(dags)):
        for piece in pieces:
            affine, warp = piece.hypothesis.affine, piece.hypothesis.warp
            yield affine, dags.overlap(affine, warp), everywhere, piece.probability
    elif a.image is not None and b.image is not None:
        for found in _by_pixels(dags):
            affine = dags.b.to_world @ found.hypothesis.affine @ dags.a.to_world.inverse
            recurs = everywhere if dags.has_masks else _recurring(dags.a, found.hypothesis)
            yield affine, dags.overlap(affine), recurs, found.probability


def _by_centres(dags: DagPair) -> list[Accepted[ObjectPose]]:
    """The search among the finest regions' centres, sizes and shapes."""
    settings = dags.problem.settings
    a, b = (Cloud(side.dag.pruned.tree, side.leaves) for side in (dags.a, dags.b))
    found = search_objects(a, b, settings, no_links())
    if isinstance(found, Refusal):
        return []
    affines = [piece.hypothesis.affine for piece in found]
    return list(compress(found, permitted_turns(np.array([x.linear / x.scale for x in affines]), settings)))


def _by_pixels(dags: DagPair) -> list[Accepted[PixelPose]]:
    """What look-alike regions propose, weighed on the pixels."""
    a, b = dags.a, dags.b
    moments = a.dag.regions.moments[a.is_node], b.dag.regions.moments[b.is_node]
    proposals = [
        Proposal(b.to_world.inverse @ affine @ a.to_world)
        for affine in voted_transforms(
            *moments, dags.alike[np.ix_(a.is_node, b.is_node)], dags.problem.settings
        )
    ]
    found = judge(
        [replace(weighed(proposal, a.pyramid, b.pyramid), needed=_NEEDED) for proposal in proposals]
    )
    return [] if isinstance(found, Refusal) else found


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

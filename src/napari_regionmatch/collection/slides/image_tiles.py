"""Slides of which at least B has no masks. Each tile of A meets the part of B that lands on it."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from ...dispatch import as_tree, solve
from ...matching.result import Matching
from ...problem import Problem
from ...registration.mapping import DisplacementField
from ...registration.moving_least_squares import Warp
from ...registration.transforms import fit_affine
from ...settings import Settings
from ...tree.links import linked_groups
from ...tree.pruning import nearest_kept
from ...tree.relief import blurred
from ...tree.tree import Tree
from .moment_trees import (
    ParallelMap,
    measure_objects,
    moment_tree,
    moved,
    names_of,
    nodes_named,
    shift,
    window_tree,
)
from .overview import match_overviews
from .slide import Slide, box_around, tiles
from .stitching import mapping_of, stitched, tile_sides

_MARGIN = 1 / 8  # of a tile's side
_SLACK = 4  # pixels by which two tiles may disagree on the centre of a region
_POINTS = 400  # from each tile, for the map


class Job(NamedTuple):
    core: np.ndarray  # the tile answers for the regions whose centres lie here
    box: np.ndarray
    affine: np.ndarray  # from the pixels of `box` to those of B


class Found(NamedTuple):
    """One side of a tile's links: the regions, and which of them each link joins."""

    sums: np.ndarray
    parents: np.ndarray
    names: np.ndarray
    rows: np.ndarray


class Answer(NamedTuple):
    a: Found
    b: Found
    groups: np.ndarray
    confidence: np.ndarray
    points: np.ndarray  # (K, 2, ndim) corresponding pixels of A and B


def match_image_slides(
    slides: tuple[Slide, Slide],
    settings: Settings,
    weights: dict[str, float],
    tile: int,
    parallel_map: ParallelMap,
) -> Matching:
    near, far = slides
    overview = match_overviews(slides, settings, tile, parallel_map)
    objects = measure_objects(near, tile_sides(tile, near.spacing), parallel_map) if near.n_masks else None

    def refusal(reason: str) -> Matching:
        a, b = (moment_tree(slide, np.empty((0, 10)), np.empty(0, int)) for slide in slides)
        return Matching(objects or a, b, settings=settings, reason=reason)

    if not overview.matching.reliable:
        return refusal(overview.matching.reason)
    field = overview.field
    jobs = _plan(near, far, field, tile)
    in_place = replace(settings, aligned=True, known_scale=True, mirror=False)
    answers = parallel_map(partial(_match_tile, slides, in_place, weights), jobs, stage="Matching tiles")
    if objects is None:
        # Serial sections share tissue but not cells. Where a tile fails, the overview's regions stand.
        failed = [job.core for job, answer in zip(jobs, answers) if answer is None]
        answers.append(_answer(overview.matching, overview.enlargements, failed, 0))
    answers = [answer for answer in answers if answer is not None]
    if not answers:
        return refusal("the overviews agree, but none of the tiles do")

    source = np.repeat(np.arange(len(answers)), [len(answer.groups) for answer in answers])
    parts_a, parts_b, *columns = zip(*answers)
    groups, confidence, points = map(np.concatenate, columns)
    (a, nodes_a), (b, nodes_b) = _gathered(near, parts_a, objects), _gathered(far, parts_b, None)
    sides = tile_sides(tile, near.spacing, field.affine[:-1, :-1])
    offsets = a.moments.centroid[nodes_a] / a.spacing % sides
    at_seam = (np.minimum(offsets, sides - offsets) < 4 * _SLACK).any(1)
    same = np.c_[_same_regions(a, nodes_a, source, at_seam), _same_regions(b, nodes_b, source, at_seam)]
    kept = stitched(same, groups * len(answers) + source, confidence)

    linear = field.affine[:-1, :-1] * np.array(b.spacing)[:, None] / a.spacing
    warp = Warp.fit(points[:, 0] * a.spacing, points[:, 1] * b.spacing, np.ones(len(points)), linear)
    links, confidence = np.c_[nodes_a, nodes_b][kept], confidence[kept]
    return Matching(a, b, links, confidence, float(confidence.sum()), "", mapping_of([warp], a, b), settings)


def _plan(a: Slide, b: Slide, field: DisplacementField, tile: int) -> list[Job]:
    linear, ndim = field.affine[:-1, :-1], len(a.shape)
    sides, jobs = tile_sides(tile, a.spacing, linear), []
    grid = np.indices((9,) * ndim).reshape(ndim, -1).T / 8
    for core in tiles(a.shape, sides):
        box = box_around(core - [[0], [1]], _MARGIN * sides, a.shape)
        points = grid * np.ptp(box, 0)
        landed = field(points + box[0])
        if np.ptp(box_around(landed, np.zeros(ndim), b.shape), 0).min() > 0:
            jobs.append(Job(core, box, fit_affine(points, landed, np.ones(len(grid)), linear).matrix))
    return jobs


def _match_tile(
    slides: tuple[Slide, Slide], settings: Settings, weights: dict[str, float], job: Job
) -> Answer | None:
    near, far = slides
    image = _resampled(far, job)
    if image is None:
        return None
    segmented = partial(as_tree, settings=settings, spacing=near.spacing, channel_axis=-1)
    a = window_tree(near, job.box) if near.n_masks else segmented(near.image(job.box))
    b = segmented(image)
    problem = replace(
        Problem.whole(a, b, settings, weights), allowed_a=_uncut(a, job, near), allowed_b=_uncut(b, job, near)
    )
    answer = _answer(solve(problem), (shift(job.box[0]), job.affine), [job.core], _SLACK)
    return answer and answer._replace(points=answer.points[:: len(answer.points) // _POINTS + 1])


def _answer(
    found: Matching, affines: tuple[np.ndarray, np.ndarray], cores: list[np.ndarray], slack: float
) -> Answer | None:
    """The matches centred in `cores`, in the slides' pixels, to which `affines` lead from the trees'."""
    if found.mapping is None:
        return None
    a, b = found.tree_a, found.tree_b
    to_a, to_b = map(DisplacementField.from_affine, affines)

    def inside(points: np.ndarray, slack: float) -> np.ndarray:
        within = (((points >= start - slack) & (points < stop + slack)).all(1) for start, stop in cores)
        return sum(within, np.zeros(len(points))) > 0

    regions, _, groups = linked_groups(a, b, found.links)
    own = inside(to_a(regions.moments.centroid / a.spacing), slack)[groups]
    points = np.stack([to_a(found.mapping.points_a), to_b(found.mapping.points_b)], 1)
    points = points[inside(points[:, 0], 0)]
    if not own.any() or not len(points):
        return None
    sides = _found(a, found.links[own, 0], affines[0]), _found(b, found.links[own, 1], affines[1])
    return Answer(*sides, groups[own], found.confidence[own], points)


def _resampled(slide: Slide, job: Job) -> np.ndarray | None:
    """B's image on the pixels of the job's box, with NaN where B has none."""
    shape, linear = np.ptp(job.box, 0), job.affine[:-1, :-1]
    corners = np.indices((2,) * len(shape)).reshape(len(shape), -1).T * shape
    box = box_around(
        DisplacementField.from_affine(job.affine)(corners.astype(float)), np.ones(len(shape)), slide.shape
    )
    if np.ptp(box, 0).min() == 0 or (image := slide.image(box)) is None:
        return None
    against_aliasing = (np.linalg.norm(linear, axis=1) - 1).clip(0) / 2
    channels = [
        ndi.affine_transform(
            blurred(channel, against_aliasing),
            shift(-box[0]) @ job.affine,
            0,
            tuple(shape),
            order=1,
            cval=np.nan,
        )
        for channel in np.moveaxis(image, -1, 0)
    ]
    return np.stack(channels, -1)


def _uncut(tree: Tree, job: Job, slide: Slide) -> np.ndarray:
    """The nodes that do not touch an edge where the window cuts through the slide."""
    cut = np.zeros(tree.n_leaves)
    for axis in range(tree.ndim):
        for end, is_inner in ((0, job.box[0, axis] > 0), (-1, job.box[1, axis] < slide.shape[axis])):
            if is_inner:
                cut[tree.leaves.take(end, axis)] = 1
    return tree.members @ cut == 0


def _found(tree: Tree, linked: np.ndarray, affine: np.ndarray) -> Found:
    kept = np.zeros(len(tree), bool)
    kept[linked] = kept[-1] = True
    numbers, nodes = nearest_kept(tree.parents, kept), np.unique(linked)
    parents = numbers[tree.parents[nodes]]
    parents[(parents == numbers[-1]) | (nodes == len(tree) - 1)] = -1
    return Found(moved(tree.moments.sums[nodes], affine), parents, names_of(tree, nodes), numbers[linked])


def _gathered(slide: Slide, parts: tuple[Found, ...], objects: Tree | None) -> tuple[Tree, np.ndarray]:
    """One catalogue for all the tiles, and each link's node in it."""
    if objects is not None:
        return objects, nodes_named(objects, np.concatenate([part.names[part.rows] for part in parts]))
    starts = np.cumsum([0, *(len(part.sums) for part in parts)])
    parents = [np.where(part.parents < 0, -1, part.parents + start) for part, start in zip(parts, starts)]
    tree = moment_tree(slide, np.concatenate([part.sums for part in parts]), np.concatenate(parents))
    return tree, np.concatenate([part.rows + start for part, start in zip(parts, starts)])


def _same_regions(tree: Tree, nodes: np.ndarray, source: np.ndarray, at_seam: np.ndarray) -> np.ndarray:
    """`nodes`, but with one number for a region that several tiles found at about one place and size."""
    rows = np.flatnonzero(at_seam)
    if tree.n_masks or len(rows) < 2:
        return nodes
    moments, same = tree.moments[nodes[rows]], nodes.copy()
    radii = moments.area ** (1 / tree.ndim) / 2
    marks = np.c_[moments.centroid, radii]
    distances, others = KDTree(marks).query(marks, min(len(rows), 4))
    twins = (distances < 0.3 * radii[:, None]) & (source[rows][others] != source[rows, None])
    same[rows] = np.minimum(nodes[rows], np.where(twins, nodes[rows][others], len(tree)).min(1))
    return same

"""Slides of which at least B has no masks. Each tile of A meets the part of B that lands on it."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from ...dispatch import solve
from ...layers.placement import bounds, translation
from ...matching.result import Matching
from ...problem import Problem, as_tree
from ...registration.mapping import DisplacementField
from ...registration.moving_least_squares import Warp
from ...registration.transforms import Affine, fit_affine
from ...settings import Settings
from ...tree.links import linked_groups
from ...tree.pruning import nearest_kept
from ...tree.relief import blurred
from ...tree.tree import Tree
from ..region_of_interest import RegionOfInterest
from ..workers import ParallelMap
from .moment_trees import Directory, measure_objects, moment_tree, moved, names_of, window_tree
from .overview import match_overviews
from .slide import Slide, box_around, tiles
from .stitching import joined_warnings, mapping_of, stitched, tile_numbers, tile_sides, with_undecided

_MARGIN = 1 / 8  # of a tile's side
_SLACK = 4  # pixels by which two tiles may disagree on the centre of a region
_SEAM = 4 * _SLACK  # pixels from a tile's edge, within which its neighbour may have found a region too
_TWINS = 0.3  # of their radius, by which two tiles' regions may differ in place and size and still be one
_TILES_AT_A_CORNER = 4
_POINTS = 400  # from each tile, for the map
_GRID = 9  # points along each axis of a tile, that its affine is fitted to


class ImageTile(NamedTuple):
    """A window of A, and where it lies in B."""

    core: np.ndarray  # the tile answers for the regions whose centres lie here
    box: np.ndarray
    affine: np.ndarray  # from the pixels of `box` to those of B


class LinkedRegions(NamedTuple):
    """One side of a tile's links: the regions, and which of them each link joins."""

    sums: np.ndarray
    parents: np.ndarray
    names: np.ndarray
    rows: np.ndarray


class RegionLinks(NamedTuple):
    """What a tile found, in the slides' pixels."""

    a: LinkedRegions
    b: LinkedRegions
    groups: np.ndarray
    confidence: np.ndarray
    points: np.ndarray  # (K, 2, ndim) corresponding pixels of A and B
    objects: np.ndarray  # the names of A's masks' objects in the core
    unmatched: np.ndarray  # their `Matching.unmatched`
    warning: str


def match_image_slides(
    slides: tuple[Slide, Slide],
    settings: Settings,
    weights: dict[str, float],
    tile: int,
    run: ParallelMap,
    rois: list[RegionOfInterest | None],
) -> Matching:
    """Match two overviews, and then each tile in place. No tile is surer than the overviews' pose."""
    near, far = slides
    overview = match_overviews(slides, settings, tile, run)
    objects = measure_objects(near, tile_sides(tile, near.spacing), run) if near.n_masks else None

    def refusal(reason: str) -> Matching:
        none = overview.matching.tree_a.moments.sums[:0]
        a, b = (moment_tree(slide, none, np.empty(0, int)) for slide in slides)
        return Matching(objects or a, b, settings=settings, reason=reason)

    if not overview.matching.reliable:
        return refusal(overview.matching.reason)
    field, pose = overview.field, overview.probability
    planned = [
        each
        for each in _plan(near, far, field, tile)
        if all(not roi or roi.touches(box) for roi, box in zip(rois, (each.core, _far_box(each, far))))
    ]
    if not planned and any(rois):
        return refusal("the regions of interest do not lie on each other")
    in_place = replace(settings, aligned=True, known_scale=True, mirror=False)
    tried = run(partial(_match_tile, slides, in_place, weights), planned, stage="Matching tiles")
    found = [one._replace(confidence=pose * one.confidence) for one in tried if one is not None]
    if objects is None:
        # Serial sections share tissue but not cells. Where a tile fails, the overview's regions stand.
        failed = [each.core for each, one in zip(planned, tried) if one is None]
        found += filter(None, [_within(overview.matching, overview.enlargements, failed, 0)])
    if not found:
        return refusal("the overviews agree, but none of the tiles do")

    source = tile_numbers([one.groups for one in found])
    parts_a, parts_b, *columns, warnings = zip(*found)
    groups, confidence, points, names, chances = map(np.concatenate, columns)
    (a, nodes_a), (b, nodes_b) = _gathered(near, parts_a, objects), _gathered(far, parts_b, None)
    sides = tile_sides(tile, near.spacing, field.affine[:-1, :-1])
    offsets = a.moments.centroid[nodes_a] / a.spacing % sides
    at_seam = (np.minimum(offsets, sides - offsets) < _SEAM).any(1)
    same = np.c_[_same_regions(a, nodes_a, source, at_seam), _same_regions(b, nodes_b, source, at_seam)]
    groups = groups * len(found) + source
    kept = stitched(same, groups, confidence)
    for roi, tree, nodes in zip(rois, (a, b), (nodes_a, nodes_b)):
        if roi:
            kept &= ~np.isin(groups, groups[~roi.holds(tree.moments.centroid[nodes] / tree.spacing)])

    linear = field.affine[:-1, :-1] * np.array(b.spacing)[:, None] / a.spacing
    warp = Warp.fit(points[:, 0] * a.spacing, points[:, 1] * b.spacing, np.ones(len(points)), linear)
    links, confidence, mapping = (
        np.c_[nodes_a, nodes_b][kept],
        confidence[kept],
        mapping_of([warp], a, b, run),
    )
    judged = np.full(len(a), np.nan)
    judged[Directory.of(a)(names)] = pose * chances
    unmatched = with_undecided(a, links[:, 0], judged, mapping, pose)
    if a.n_masks and rois[0]:
        unmatched[~rois[0].nodes(a)] = np.nan
    return Matching.answer(
        Problem.whole(a, b, settings),
        links=links,
        confidence=confidence,
        unmatched=(unmatched, np.full(len(b), np.nan)),
        score=float(confidence.sum()),
        mapping=mapping,
        warning=joined_warnings([overview.matching.warning, *warnings]),
    )


def _plan(a: Slide, b: Slide, field: DisplacementField, tile: int) -> list[ImageTile]:
    linear, ndim = field.affine[:-1, :-1], len(a.shape)
    sides, planned = tile_sides(tile, a.spacing, linear), []
    grid = np.indices((_GRID,) * ndim).reshape(ndim, -1).T / (_GRID - 1)
    for core in tiles(a.shape, sides):
        box = box_around(core - [[0], [1]], _MARGIN * sides, a.shape)
        points = grid * np.ptp(box, 0)
        landed = field(points + box[0])
        if np.ptp(box_around(landed, np.zeros(ndim), b.shape), 0).min() > 0:
            planned.append(
                ImageTile(core, box, fit_affine(points, landed, np.ones(len(grid)), linear).matrix)
            )
    return planned


def _match_tile(
    slides: tuple[Slide, Slide], settings: Settings, weights: dict[str, float], tile: ImageTile
) -> RegionLinks | None:
    near, far = slides
    image = _resampled(far, tile)
    if image is None:
        return None
    segmented = partial(as_tree, settings=settings, spacing=near.spacing, channel_axis=-1)
    a = window_tree(near, tile.box, near.spacing) if near.n_masks else segmented(near.image(tile.box))
    b = segmented(image)
    problem = Problem(a, b, settings, _uncut(a, tile, near), _uncut(b, tile, near), weights=weights)
    found = _within(solve(problem), [translation(tile.box[0]), tile.affine], [tile.core], _SLACK)
    return found and found._replace(points=found.points[:: len(found.points) // _POINTS + 1])


def _within(
    found: Matching, affines: list[np.ndarray], cores: list[np.ndarray], slack: float
) -> RegionLinks | None:
    """The matches centred in `cores`, in the slides' pixels, to which `affines` lead from the trees'."""
    if found.mapping is None or found.unmatched is None:
        return None
    a, b = found.tree_a, found.tree_b
    to_a, to_b = map(Affine, affines)

    def inside(points: np.ndarray, slack: float) -> np.ndarray:
        within = (((points >= start - slack) & (points < stop + slack)).all(1) for start, stop in cores)
        return sum(within, np.zeros(len(points))) > 0

    regions, _, groups = linked_groups(a, b, found.links)
    own = inside(to_a(regions.moments.centroid / a.spacing), slack)[groups]
    points = np.stack([to_a(found.mapping.points_a), to_b(found.mapping.points_b)], 1)
    points = points[inside(points[:, 0], 0)]
    if not own.any() or not len(points):
        return None
    side_a, side_b = map(_linked_regions, (a, b), found.links[own].T, affines)
    objects = np.flatnonzero((a.mask_index >= 0) & inside(to_a(a.moments.centroid / a.spacing), 0))
    unmatched = names_of(a, objects), found.unmatched[0][objects]
    return RegionLinks(side_a, side_b, groups[own], found.confidence[own], points, *unmatched, found.warning)


def _far_box(tile: ImageTile, slide: Slide) -> np.ndarray:
    shape = np.ptp(tile.box, 0)
    return box_around(bounds(tile.affine, np.array([0 * shape, shape])), np.ones(len(shape)), slide.shape)


def _resampled(slide: Slide, tile: ImageTile) -> np.ndarray | None:
    """B's image on the pixels of the tile's box, with NaN where B has none."""
    shape, linear = np.ptp(tile.box, 0), tile.affine[:-1, :-1]
    box = _far_box(tile, slide)
    if np.ptp(box, 0).min() == 0 or (image := slide.image(box)) is None:
        return None
    against_aliasing = (np.linalg.norm(linear, axis=1) - 1).clip(0) / 2
    channels = [
        ndi.affine_transform(
            blurred(channel, against_aliasing),
            translation(-box[0]) @ tile.affine,
            0,
            tuple(shape),
            order=1,
            cval=np.nan,
        )
        for channel in np.moveaxis(image, -1, 0)
    ]
    return np.stack(channels, -1)


def _uncut(tree: Tree, tile: ImageTile, slide: Slide) -> np.ndarray:
    """The nodes that do not touch an edge where the window cuts through the slide."""
    cut = np.zeros(tree.n_leaves)
    for axis in range(tree.ndim):
        for end, is_inner in ((0, tile.box[0, axis] > 0), (-1, tile.box[1, axis] < slide.shape[axis])):
            if is_inner:
                cut[tree.leaves.take(end, axis)] = 1
    return tree.members @ cut == 0


def _linked_regions(tree: Tree, linked: np.ndarray, affine: np.ndarray) -> LinkedRegions:
    kept = np.zeros(len(tree), bool)
    kept[linked] = kept[-1] = True
    numbers, nodes = nearest_kept(tree.parents, kept), np.unique(linked)
    parents = numbers[tree.parents[nodes]]
    parents[(parents == numbers[-1]) | (nodes == len(tree) - 1)] = -1
    return LinkedRegions(
        moved(tree.moments.sums[nodes], affine), parents, names_of(tree, nodes), numbers[linked]
    )


def _gathered(
    slide: Slide, parts: tuple[LinkedRegions, ...], objects: Tree | None
) -> tuple[Tree, np.ndarray]:
    """One tree for all the tiles, and each link's node in it."""
    if objects is not None:
        return objects, Directory.of(objects)(np.concatenate([part.names[part.rows] for part in parts]))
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
    distances, others = KDTree(marks).query(marks, min(len(rows), _TILES_AT_A_CORNER))
    twins = (distances < _TWINS * radii[:, None]) & (source[rows][others] != source[rows, None])
    same[rows] = np.minimum(nodes[rows], np.where(twins, nodes[rows][others], len(tree)).min(1))
    return same

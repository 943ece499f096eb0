"""Masks against masks. Their centres are the coarse level, on which the whole slide's pose is found."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...matching.engine import settle
from ...matching.result import Matching
from ...problem import Problem
from ...registration.judge import Refusal
from ...registration.moving_least_squares import Warp, owners
from ...registration.objects.cloud import Cloud
from ...registration.register import Piece, Registration, register
from ...settings import Settings
from ...tree.links import linked_groups, no_links
from ...tree.tree import Tree
from .moment_trees import ParallelMap, measure_objects, names_of, nodes_named, window_tree
from .slide import Slide, box_around
from .stitching import mapping_of, stitched, tile_sides

_CONTEXT = 6  # pitches of neighbours that a tile sees beyond its own objects
_FEW_ANCHORS = 6  # with fewer, a tile cannot judge better than the search did


class Job(NamedTuple):
    """Two windows, and the pairs of objects, by name, that anchor the map between them."""

    boxes: tuple[np.ndarray, np.ndarray]
    anchors: tuple[np.ndarray, np.ndarray]
    weights: np.ndarray
    jacobian: np.ndarray
    probability: float


def match_object_slides(
    slides: tuple[Slide, Slide],
    settings: Settings,
    weights: dict[str, float],
    tile: int,
    parallel_map: ParallelMap,
) -> Matching:
    if slides[0].n_masks != slides[1].n_masks:
        raise ValueError(
            f"Both sides need the same number of masks, not {slides[0].n_masks} and {slides[1].n_masks}."
        )
    a, b = (measure_objects(slide, tile_sides(tile, slide.spacing), parallel_map) for slide in slides)
    _refuse_sprawl(a, "A", tile)
    _refuse_sprawl(b, "B", tile)
    problem = Problem.whole(a, b, settings, weights)
    start = register(problem)
    if isinstance(start, Refusal):
        return Matching.answer(problem, reason=start.value)
    warps, placed = [piece.warp() for piece in start.pieces], a.mask_index[start.links[0, 0]]
    jobs, job_of = _plan(
        a, b, start, warps, tile, _CONTEXT * Cloud(a, np.flatnonzero(a.mask_index == placed)).pitch
    )
    answers = parallel_map(partial(_match_tile, slides, settings, weights), jobs, stage="Matching tiles")

    source = np.repeat(np.arange(len(jobs)), [len(answer[0]) for answer in answers])
    names_a, names_b, groups, confidence = (np.concatenate(column) for column in zip(*answers))
    links, groups = np.c_[nodes_named(a, names_a), nodes_named(b, names_b)], groups * len(jobs) + source
    own = np.flatnonzero(np.isin(groups, groups[job_of[links[:, 0]] == source]))
    kept = own[stitched(links[own], groups[own], confidence[own])]
    return Matching.answer(
        problem,
        links=links[kept],
        confidence=confidence[kept],
        score=float(confidence[kept].sum()),
        mapping=mapping_of(warps, a, b),
    )


def _reach(tree: Tree) -> np.ndarray:
    """(objects, ndim) about how many pixels each object reaches from its centre."""
    return 2.5 * np.sqrt(np.einsum("kii->ki", tree.moments.covariance[:-1]).clip(0)) / tree.spacing


def _refuse_sprawl(tree: Tree, side: str, tile: int) -> None:
    """Tiles cannot judge an object far larger than themselves. A stray one is borne, and may go unmatched."""
    too_wide = np.flatnonzero((_reach(tree) > 2 * tile_sides(tile, tree.spacing)).any(1))
    masks, areas = tree.mask_index[:-1], tree.moments.area[:-1]
    if (
        np.bincount(masks[too_wide], areas[too_wide], tree.n_masks)
        > 0.2 * np.bincount(masks, areas, tree.n_masks)
    ).any():
        raise ValueError(
            f"The id {tree.labels[too_wide[0]]} in {side} spreads over several tiles. Each object needs "
            "an id of its own in the whole slide: relabel a binary mask, or one numbered tile by tile. "
            "If it is one object, raise `tile` or leave that mask out."
        )


def _plan(
    a: Tree, b: Tree, start: Registration, warps: list[Warp], tile: int, context: float
) -> tuple[list[Job], np.ndarray]:
    """A job for each tile of each piece of tissue, and the job that answers for each object of A."""
    centres, reach = (
        a.moments.centroid[:-1] / a.spacing,
        np.minimum(_reach(a), 2 * tile_sides(tile, a.spacing)),
    )
    pieces = owners(warps, centres * a.spacing)
    jobs: list[Job] = []
    job_of = np.full(len(a), -1)
    for number, (piece, warp) in enumerate(zip(start.pieces, warps)):
        linear = warp.affine.linear * a.spacing / np.array(b.spacing)[:, None]
        sides = tile_sides(tile, a.spacing, linear)
        margin = np.minimum(context / np.array(a.spacing), sides / 2)
        objects = np.flatnonzero(pieces == number)
        cells = pd.DataFrame((centres[objects] // sides).astype(int))
        for rows in cells.groupby(list(cells)).indices.values():
            own = objects[rows]
            box = box_around(centres[own], reach[own] + margin, a.shape)
            near = warp.index.query_ball_point(
                box.mean(0) * a.spacing, np.max(np.ptp(box, 0) * a.spacing), np.inf
            )
            anchors = np.sort(np.array(near, np.intp))
            nodes = piece.a.nodes[anchors]
            anchors = anchors[((centres[nodes] >= box[0]) & (centres[nodes] < box[1])).all(1)]
            if not len(anchors):
                continue
            landed = warp.at(centres[own] * a.spacing)[0] / b.spacing
            room = (reach[own] + margin) @ np.abs(linear).T
            far_box = box_around(landed, room, b.shape)
            if np.ptp(far_box, 0).min() == 0:
                continue
            names = names_of(a, piece.a.nodes[anchors]), names_of(b, piece.b.nodes[anchors])
            job_of[own] = len(jobs)
            jobs.append(
                Job((box, far_box), names, piece.weights[anchors], warp.affine.linear, piece.probability)
            )
    return jobs, job_of


def _match_tile(
    slides: tuple[Slide, Slide], settings: Settings, weights: dict[str, float], job: Job
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each link: its names in A and in B, its group and its confidence."""
    if len(job.weights) < _FEW_ANCHORS:
        return *job.anchors, np.arange(len(job.weights)), job.weights
    a, b = (window_tree(slide, box) for slide, box in zip(slides, job.boxes))
    pairs = np.c_[nodes_named(a, job.anchors[0]), nodes_named(b, job.anchors[1])]
    seen = (pairs >= 0).all(1)
    problem = Problem.whole(a, b, settings, weights)
    piece = Piece.of_nodes(problem, pairs[seen], job.weights[seen], job.jacobian, job.probability)
    found = settle(problem, Registration.of_pairs([piece])) if seen.any() else Refusal.NO_OBJECTS
    links, confidence = (no_links(), np.empty(0)) if isinstance(found, Refusal) else found.decision[1:3]
    return names_of(a, links[:, 0]), names_of(b, links[:, 1]), linked_groups(a, b, links)[2], confidence

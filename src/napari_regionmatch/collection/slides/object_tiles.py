"""Masks against masks. Their centres are the coarse level, on which the whole slide's pose is found."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ...matching.engine import settle
from ...matching.result import Matching
from ...problem import Problem
from ...registration.judge import Refusal
from ...registration.mapping import Mapping
from ...registration.moving_least_squares import Warp, owners
from ...registration.objects.cloud import Cloud
from ...registration.plane_spacing import with_plane_spacing
from ...registration.register import Registration, register
from ...settings import Settings
from ...tree.links import joined_sets
from ...tree.neighbours import nearest
from ...tree.tree import Tree
from ..workers import ParallelMap
from .moment_trees import measure_objects, names_of, nodes_named, window_tree
from .slide import Slide, box_around
from .stitching import joined_warnings, mapping_of, stitched, stitched_unmatched, tile_numbers, tile_sides

_CONTEXT = 6  # pitches of neighbours that a tile sees beyond its own objects
_FEW_ANCHORS = 6  # with fewer, a tile cannot judge better than the search did
_REACH = 2.5  # standard deviations from its centre, within which a disc or a ball lies
_WIDEST = 2  # tiles that an object may reach across
_MOST_TOO_WIDE = 0.2  # of a mask's area; past this, the ids do not stand for objects


class ObjectTile(NamedTuple):
    """Two windows, and the pairs of objects, by name, that anchor the map between them."""

    boxes: tuple[np.ndarray, np.ndarray]
    spacings: tuple[tuple[float, ...], tuple[float, ...]]
    anchors: tuple[np.ndarray, np.ndarray]
    weights: np.ndarray
    jacobian: np.ndarray
    probability: float


class ObjectLinks(NamedTuple):
    """What a tile found, by name: each link's ends, and each side's unlinked objects with their chances."""

    ends: tuple[np.ndarray, ...]
    groups: np.ndarray
    confidence: np.ndarray
    objects: tuple[np.ndarray, ...] = (np.empty((0, 2), int),) * 2
    unmatched: tuple[np.ndarray, ...] = (np.empty(0),) * 2
    warning: str = ""


def match_object_slides(
    slides: tuple[Slide, Slide], settings: Settings, weights: dict[str, float], tile: int, run: ParallelMap
) -> Matching:
    """Register all the objects' centres at once, and let each tile settle its own links."""
    if slides[0].n_masks != slides[1].n_masks:  # `register` would say so only after both were read
        raise ValueError(
            f"Both sides need the same number of masks, not {slides[0].n_masks} and {slides[1].n_masks}."
        )
    a, b = (measure_objects(slide, tile_sides(tile, slide.spacing), run) for slide in slides)
    _refuse_too_wide(a, "A", tile)
    _refuse_too_wide(b, "B", tile)
    given = Problem.whole(a, b, settings, weights)
    problem = with_plane_spacing(given)
    # Tiles need anchors to start from, which frames that are taken as they lie do not have.
    start = register(replace(problem, settings=replace(settings, tracking=False)))
    if isinstance(start, Refusal):
        return Matching.answer(given, reason=start.value)
    warps = [piece.warp() for piece in start.pieces]
    tiles, tile_of_a = _plan(problem.a, problem.b, start, warps, tile)
    found = run(partial(_match_tile, slides, settings, weights), tiles, stage="Matching tiles")

    names_a, names_b = (np.concatenate(ends) for ends in zip(*(one.ends for one in found)))
    links, source = (
        np.c_[nodes_named(a, names_a), nodes_named(b, names_b)],
        tile_numbers([one.groups for one in found]),
    )
    groups = np.concatenate([one.groups for one in found]) * len(tiles) + source
    confidence = np.concatenate([one.confidence for one in found])
    own = np.flatnonzero(np.isin(groups, groups[tile_of_a[links[:, 0]] == source]))
    kept = own[stitched(links[own], groups[own], confidence[own])]
    links, confidence = links[kept], confidence[kept]

    mapping = replace(mapping_of(warps, problem.a, problem.b), spacing_a=a.spacing, spacing_b=b.spacing)
    tile_of_b, unmatched = _tiles_of_b(a, b, links, mapping, tile_of_a), []
    for side, (tree, tile_of, onto) in enumerate(((a, tile_of_a, mapping), (b, tile_of_b, mapping.inverse))):
        nodes = nodes_named(tree, np.concatenate([one.objects[side] for one in found]))
        chances = np.concatenate([one.unmatched[side] for one in found])
        # In a tile's margin, an object's partner may lie outside the window.
        own = tile_of[nodes] == tile_numbers([one.objects[side] for one in found])
        pose = start.pieces[0].probability
        unmatched.append(stitched_unmatched(tree, links[:, side], nodes[own], chances[own], onto, pose))
    return Matching.answer(
        given,
        links=links,
        confidence=confidence,
        unmatched=unmatched,
        score=float(confidence.sum()),
        mapping=mapping,
        warning=joined_warnings([start.warning, *(one.warning for one in found)]),
    )


def _tiles_of_b(a: Tree, b: Tree, links: np.ndarray, mapping: Mapping, tile_of_a: np.ndarray) -> np.ndarray:
    """The tile that answers for each unlinked object of B: that of the object of A that it lands by."""
    lone, tile_of_b = np.setdiff1d(np.arange(len(b) - 1), links[:, 1]), np.full(len(b), -1)
    landed = mapping.inverse(b.moments.centroid[lone] / b.spacing) * a.spacing
    tile_of_b[lone] = tile_of_a[nearest(KDTree(a.moments.centroid[:-1]), landed, 1)[1][:, 0]]
    return tile_of_b


def _reach(tree: Tree) -> np.ndarray:
    """(objects, ndim) about how many pixels each object reaches from its centre."""
    return _REACH * np.sqrt(np.einsum("kii->ki", tree.moments.covariance[:-1]).clip(0)) / tree.spacing


def _refuse_too_wide(tree: Tree, side: str, tile: int) -> None:
    """Tiles cannot judge an object far larger than themselves. A stray one is borne, and may go unmatched."""
    too_wide = np.flatnonzero((_reach(tree) > _WIDEST * tile_sides(tile, tree.spacing)).any(1))
    masks, areas = tree.mask_index[:-1], tree.moments.area[:-1]
    wide, whole = (np.bincount(masks[rows], areas[rows], tree.n_masks) for rows in (too_wide, slice(None)))
    if (wide > _MOST_TOO_WIDE * whole).any():
        raise ValueError(
            f"The id {tree.labels[too_wide[0]]} in {side} spreads over several tiles. Each object needs "
            "an id of its own in the whole slide: relabel a binary mask, or one numbered tile by tile. "
            "If it is one object, raise `tile` or leave that mask out."
        )


def _plan(
    a: Tree, b: Tree, start: Registration, warps: list[Warp], tile: int
) -> tuple[list[ObjectTile], np.ndarray]:
    """The tiles of each piece of tissue, and the tile that answers for each object of A."""
    centres = a.moments.centroid[:-1] / a.spacing
    reach = np.minimum(_reach(a), _WIDEST * tile_sides(tile, a.spacing))
    context = _CONTEXT * Cloud(a, np.flatnonzero(a.mask_index == a.mask_index[start.links[0, 0]])).pitch
    pieces, partners = owners(warps, centres * a.spacing), np.full(len(a), -1)
    partners[start.links[:, 0]] = start.links[:, 1]
    tiles, tile_of = list[ObjectTile](), np.full(len(a), -1)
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
            nodes = piece.nodes[anchors]
            anchors = anchors[((centres[nodes] >= box[0]) & (centres[nodes] < box[1])).all(1)]
            if not len(anchors):
                continue
            landed = warp.at(centres[own] * a.spacing)[0] / b.spacing
            room = (reach[own] + margin) @ np.abs(linear).T
            far_box = box_around(landed, room, b.shape)
            if np.ptp(far_box, 0).min() == 0:
                continue
            names = names_of(a, piece.nodes[anchors]), names_of(b, partners[piece.nodes[anchors]])
            pose = piece.weights[anchors], warp.affine.linear, piece.probability
            tile_of[own] = len(tiles)
            tiles.append(ObjectTile((box, far_box), (a.spacing, b.spacing), names, *pose))
    return tiles, tile_of


def _match_tile(
    slides: tuple[Slide, Slide], settings: Settings, weights: dict[str, float], tile: ObjectTile
) -> ObjectLinks:
    if len(tile.weights) < _FEW_ANCHORS:
        return ObjectLinks(tile.anchors, np.arange(len(tile.weights)), tile.weights * tile.probability)
    a, b = trees = list(map(window_tree, slides, tile.boxes, tile.spacings))
    pairs = np.c_[nodes_named(a, tile.anchors[0]), nodes_named(b, tile.anchors[1])]
    seen = (pairs >= 0).all(1)
    problem = Problem.whole(a, b, settings, weights)
    start = Registration.of_links(problem, pairs[seen], tile.weights[seen], tile.jacobian, tile.probability)
    outcome = settle(problem, start) if seen.any() else Refusal.NO_OBJECTS
    if isinstance(outcome, Refusal):
        return ObjectLinks((np.empty((0, 2), int),) * 2, np.empty(0, int), np.empty(0))
    decision = outcome.decision
    lone = [np.setdiff1d(np.flatnonzero(tree.mask_index >= 0), n) for tree, n in zip(trees, decision.links.T)]
    return ObjectLinks(
        tuple(map(names_of, trees, decision.links.T)),
        joined_sets(decision.links),
        decision.confidence,
        tuple(map(names_of, trees, lone)),
        tuple(map(np.take, decision.unmatched, lone)),
        outcome.warning,
    )

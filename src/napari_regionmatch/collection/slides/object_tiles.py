"""Settle the links of a slide's objects, each tile with the pixels of its own two windows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ...matching.engine import settle
from ...matching.result import Matching
from ...problem import Problem
from ...registration.judge import Refusal
from ...registration.moving_least_squares import Warp, owners
from ...registration.register import Piece, Registration
from ...settings import Settings
from ...tree.links import joined_sets, no_links
from ...tree.neighbours import nearest
from ...tree.tree import Tree
from ..workers import ParallelMap
from .moment_trees import Directory, cell_numbers, names_of, pitch_of, reach_of, window_tree
from .slide import Slide, box_around
from .stitching import joined_warnings, stitched, tile_numbers, tile_sides

_CONTEXT = 6  # pitches of neighbours that a tile sees beyond its own objects
_FEW_ANCHORS = 6  # with fewer, a tile cannot judge better than the search did
_WIDEST = 2  # tiles that an object may reach across
_MOST_TOO_WIDE = 0.2  # of a mask's area; past this, the ids do not stand for objects
_SCOUTS = 64  # objects of a tile, whose landings show its window in B


class Side(NamedTuple):
    """What every tile needs to know of one slide."""

    slide: Slide
    spacing: tuple[float, ...]
    directory: Directory
    allowed: np.ndarray


class Task(NamedTuple):
    """What all tiles share. Nodes are those of the slides' trees."""

    sides: tuple[Side, Side]
    settings: Settings
    weights: dict[str, float]
    pinned: np.ndarray
    rejected: np.ndarray


class ObjectTile(NamedTuple):
    """Two windows, the objects of A that they answer for, and the pairs that anchor the map between them."""

    boxes: tuple[np.ndarray, np.ndarray]
    own: np.ndarray
    anchors: np.ndarray
    weights: np.ndarray
    jacobian: np.ndarray
    probability: float


class ObjectLinks(NamedTuple):
    """What a tile found: its matches, and each side's unlinked objects with their chances."""

    links: np.ndarray = no_links()
    groups: np.ndarray = np.empty(0, int)
    confidence: np.ndarray = np.empty(0)
    objects: tuple[np.ndarray, ...] = (np.empty(0, int),) * 2
    unmatched: tuple[np.ndarray, ...] = (np.empty(0),) * 2
    warning: str = ""


@dataclass(frozen=True, eq=False)
class Tiling:
    """Two slides, the side of their tiles, and where those run."""

    slides: tuple[Slide, Slide]
    tile: int
    run: ParallelMap

    def settled(
        self,
        known: Matching,
        problem: Problem,
        start: Registration,
        wanted: np.ndarray,
        *,
        as_rival: bool = False,
    ) -> Matching:
        """`known`, with new links and chances for the (N,) `wanted` objects of A that `start` can place.

        `as_rival`, the new links only replace those that are less sure.
        """
        trees, allowed = (problem.a, problem.b), (problem.allowed_a, problem.allowed_b)
        a, b = (
            Side(slide, tree.spacing, Directory.of(tree), own)
            for slide, tree, own in zip(self.slides, trees, allowed)
        )
        task = Task((a, b), problem.settings, problem.weights, problem.pinned, problem.rejected)
        tiles = self._plan(*trees, start, np.flatnonzero(wanted[:-1])) if start.pieces else []
        found = self.run(partial(_match_tile, task), tiles, stage="Matching tiles")

        renewed, old = np.zeros(len(problem.a), bool), joined_sets(known.links)
        for tile, one in zip(tiles, found):
            renewed[tile.own] = len(one.objects[0]) > 0 and not as_rival
        stays = ~np.isin(old, old[renewed[known.links[:, 0]]])
        pins = ObjectLinks(problem.pinned, joined_sets(problem.pinned), np.full(len(problem.pinned), np.inf))
        found = [pins, ObjectLinks(known.links[stays], old[stays], known.confidence[stays]), *found]
        links, groups, confidence = map(np.concatenate, zip(*(one[:3] for one in found)))
        kept = stitched(links, groups * len(found) + tile_numbers([one.groups for one in found]), confidence)

        assert known.unmatched is not None
        unmatched = known.unmatched[0].copy(), known.unmatched[1].copy()
        for one in found:
            for chances, nodes, own in zip(unmatched, one.objects, one.unmatched):
                chances[nodes] = own
        warning = joined_warnings([known.warning, *(one.warning for one in found)])
        return replace(
            known,
            links=links[kept],
            confidence=confidence[kept].clip(0, 1),
            unmatched=unmatched,
            warning=warning,
        )

    def refuse_too_wide(self, tree: Tree, side: str) -> None:
        """Tiles cannot judge an object far larger than themselves. A stray one is borne."""
        too_wide = np.flatnonzero((reach_of(tree) > _WIDEST * tile_sides(self.tile, tree.spacing)).any(1))
        masks, areas = tree.mask_index[:-1], tree.moments.pixels[:-1]
        wide, whole = (
            np.bincount(masks[rows], areas[rows], tree.n_masks) for rows in (too_wide, slice(None))
        )
        if (wide > _MOST_TOO_WIDE * whole).any():
            raise ValueError(
                f"The id {tree.labels[too_wide[0]]} in {side} spreads over several tiles. Each object needs "
                "an id of its own in the whole slide: relabel a binary mask, or one numbered tile by tile. "
                "If it is one object, raise `tile` or leave that mask out."
            )

    def _plan(self, a: Tree, b: Tree, start: Registration, objects: np.ndarray) -> list[ObjectTile]:
        """The tiles of each piece of tissue."""
        context = _CONTEXT * pitch_of(a, np.flatnonzero(a.mask_index == a.mask_index[start.links[0, 0]]))
        warps, partners = [piece.warp() for piece in start.pieces], np.full(len(a), -1)
        partners[start.links[:, 0]] = start.links[:, 1]
        homes, tiles = owners(warps, a.moments.centroid[objects]), []
        for number, own in _grouped(objects, homes).items():
            sides = tile_sides(self.tile, a.spacing, _in_pixels(warps[number], a, b))
            margin = np.minimum(context / np.array(a.spacing), sides / 2)
            for nodes in _grouped(own, cell_numbers(a.moments.centroid[own], sides * a.spacing)).values():
                reach = np.minimum(reach_of(a, nodes), _WIDEST * tile_sides(self.tile, a.spacing)) + margin
                tiles.append(_tile_of(a, b, nodes, reach, start.pieces[number], warps[number], partners))
        return list(filter(None, tiles))


def near(tree: Tree, places: np.ndarray, times: float = 1) -> np.ndarray:
    """(N,) the objects that lie within a tile's margin of some places, or within so many margins."""
    centres, close = tree.moments.centroid[:-1], np.zeros(len(tree), bool)
    if len(places):
        reach = times * _CONTEXT * pitch_of(tree, np.arange(len(centres)))
        close[:-1] = np.isfinite(KDTree(places).query(centres, distance_upper_bound=reach)[0])
    return close


def _grouped(nodes: np.ndarray, numbers: np.ndarray) -> dict[int, np.ndarray]:
    return {k: nodes[rows] for k, rows in pd.Series(numbers).groupby(numbers).indices.items()}


def _in_pixels(warp: Warp, a: Tree, b: Tree) -> np.ndarray:
    return warp.affine.linear * a.spacing / np.array(b.spacing)[:, None]


def _tile_of(
    a: Tree, b: Tree, own: np.ndarray, reach: np.ndarray, piece: Piece, warp: Warp, partners: np.ndarray
) -> ObjectTile | None:
    """None if the objects have no anchor near them, or land beyond B."""
    centres, linear = a.moments.centroid[own] / a.spacing, _in_pixels(warp, a, b)
    box = box_around(centres, reach, a.shape)
    around = warp.index.query_ball_point(box.mean(0) * a.spacing, np.max(np.ptp(box, 0) * a.spacing), np.inf)
    anchors = np.sort(np.array(around, np.intp))
    places = a.moments.centroid[piece.nodes[anchors]] / a.spacing
    anchors = anchors[((places >= box[0]) & (places < box[1])).all(1)]
    if not len(anchors):
        return None
    turned, room = centres @ linear.T, reach @ np.abs(linear).T
    scouts = np.r_[
        (turned - room).argmin(0), (turned + room).argmax(0), 0 : len(own) : len(own) // _SCOUTS + 1
    ]
    far_box = box_around(warp(centres[scouts] * a.spacing) / b.spacing, room[scouts], b.shape)
    if np.ptp(far_box, 0).min() == 0:
        return None
    pairs = np.c_[piece.nodes[anchors], partners[piece.nodes[anchors]]]
    return ObjectTile(
        (box, far_box), own, pairs, piece.weights[anchors], warp.affine.linear, piece.probability
    )


def _match_tile(task: Task, tile: ObjectTile) -> ObjectLinks:
    if len(tile.weights) < _FEW_ANCHORS:
        own = np.flatnonzero(np.isin(tile.anchors[:, 0], tile.own) & (tile.anchors[:, 1] >= 0))
        return ObjectLinks(tile.anchors[own], own, tile.weights[own] * tile.probability)
    a, b = trees = [window_tree(side.slide, box, side.spacing) for side, box in zip(task.sides, tile.boxes)]
    # Each node of a window as a node of the slide, or -1.
    wholes = [side.directory(names_of(tree, np.arange(len(tree)))) for side, tree in zip(task.sides, trees)]

    def in_windows(pairs: np.ndarray) -> np.ndarray:
        known = (pd.Series(np.flatnonzero(whole >= 0), whole[whole >= 0]) for whole in wholes)
        return np.transpose([x.reindex(nodes, fill_value=-1) for x, nodes in zip(known, pairs.T)]).astype(int)

    anchors, pinned, rejected = map(in_windows, (tile.anchors, task.pinned, task.rejected))
    allowed = [side.allowed[whole] | (whole < 0) for side, whole in zip(task.sides, wholes)]
    for own, nodes in zip(allowed, pinned[pinned.min(1) < 0].T):  # their partners lie outside
        own[nodes[nodes >= 0]] = False
    decided = pinned[pinned.min(1) >= 0], rejected[rejected.min(1) >= 0]
    problem, seen = (
        Problem(a, b, task.settings, allowed[0], allowed[1], *decided, task.weights),
        anchors.min(1) >= 0,
    )
    start = Registration.of_links(problem, anchors[seen], tile.weights[seen], tile.jacobian, tile.probability)
    outcome = settle(problem, start) if seen.any() else Refusal.NO_OBJECTS
    if isinstance(outcome, Refusal):
        return ObjectLinks()

    decision, is_own = outcome.decision, np.isin(wholes[0], tile.own)
    groups = joined_sets(decision.links)
    kept = np.isin(groups, groups[is_own[decision.links[:, 0]]])
    # In the margin, an object's partner may lie outside the window. One of B goes with A's that it lands by.
    of_a, of_b = (np.flatnonzero(whole >= 0) for whole in wholes)
    landed = start.pieces[0].warp().inverse(b.moments.centroid[of_b])
    beside = of_a[nearest(KDTree(a.moments.centroid[of_a]), landed, 1)[1][:, 0]]
    judged = np.flatnonzero(is_own), of_b[is_own[beside]]
    return ObjectLinks(
        np.transpose(list(map(np.take, wholes, decision.links[kept].T))),
        groups[kept],
        decision.confidence[kept],
        tuple(map(np.take, wholes, judged)),
        tuple(map(np.take, decision.unmatched, judged)),
        outcome.warning,
    )

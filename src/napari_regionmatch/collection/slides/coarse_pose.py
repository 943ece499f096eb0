"""The pose of a slide's pieces of tissue, from as few of its objects as will do."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import bdtr

from ...problem import Problem
from ...registration.judge import Refusal
from ...registration.register import Piece, Registration, register
from ...registration.transforms import fit_similarity
from ...tree.links import among
from ...tree.neighbours import nearest
from ...tree.tree import Tree
from .moment_trees import cell_numbers, pitch_of

QUICK = 20_000  # objects on a side, among which a search takes about a second
_FEWEST = 1000  # prominent objects on the smaller side; of those, few may be prominent on the other too
_GROWTH = 8  # times more objects at each try
_CONVINCING = 0.99  # the probability that a pose needs, unless it is that of all objects
_PEERS = 12  # pitches: the side of a cell in which sizes are compared
_PATCH = 6  # pitches: the side of a cell in which links are counted
_BEST_RATE = 0.9  # of linked objects that a cell is held to
_FALSE_ALARMS = 0.1  # how often scattered losses may pass for a patch, on one side
_NEIGHBOURS, _STRETCH = 6, 0.4  # of each link, and the log ratio of distances from which two have come apart
_TINY = np.finfo(float).tiny
_FEW_LINKS = 6  # too few for a piece of their own


def register_coarsely(problem: Problem) -> tuple[Registration | Refusal, bool]:
    """The registration, and whether it rests on just the objects that are largest among their peers.

    Those are much the same on both sides. If they are not, ever more are taken, and in the end all.
    """
    # Tiles need anchors to start from, which frames that are taken as they lie do not have.
    problem = replace(problem, settings=replace(problem.settings, tracking=False))
    sides = (problem.a, problem.allowed_a), (problem.b, problem.allowed_b)
    objects = _fullest_mask(problem)
    fewer, more = sorted(map(len, objects))
    share = max(QUICK / max(more, 1), _FEWEST / max(fewer, 1))
    ranks = [_prominence(tree, nodes) for (tree, _), nodes in zip(sides, objects)] if share < 0.5 else []
    while share < 0.5:
        a, b = chosen = [np.zeros(len(tree), bool) for tree, _ in sides]
        for taken, nodes, rank, pins in zip(chosen, objects, ranks, problem.pinned.T):
            taken[nodes[rank >= np.quantile(rank, 1 - share)]] = taken[pins] = True
        alone = replace(problem.settings, mergers=False)
        found = register(replace(problem, allowed_a=a, allowed_b=b, settings=alone))
        if isinstance(found, Registration) and found.pieces[0].probability >= _CONVINCING:
            return found, True
        share *= _GROWTH
    return register(problem), False


def leftovers(problem: Problem, links: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For each side, (N,) the objects in patches that lack links, and (N,) those to search among.

    What lies beyond the other side's field is no such patch. Like scattered losses, it is only searched if
    it is little. Pins do not count as links, since they may be there to start a patch.
    """
    links, trees = links[~among(links, problem.pinned)], (problem.a, problem.b)
    patches, pools = ([np.zeros(len(tree), bool) for tree in trees] for _ in range(2))
    for side, nodes in enumerate(_fullest_mask(problem)):
        if not len(nodes):
            continue
        tree, linked = trees[side], np.bincount(links[:, side], minlength=len(trees[side]))[nodes] > 0
        centres = tree.moments.centroid[nodes]
        cells = cell_numbers(centres, _PATCH * pitch_of(tree, nodes))
        poor = _lacks_links(cells, linked, np.ones(len(nodes), bool))
        if poor.any():
            seen = ~poor | linked
            seen[~seen] = in_common_field(tree, trees[1 - side], links[:, :: 1 - 2 * side], nodes[~seen])
            poor &= seen & _lacks_links(cells, linked, seen)
        patches[side][nodes[poor]] = True
        pools[side][nodes[poor | ~linked if (~linked).sum() <= QUICK else poor]] = True
    return patches, pools


def in_common_field(tree: Tree, other: Tree, links: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Whether nodes would lie in the other slide, if they had moved like the nearest of some links."""
    if not (len(links) and len(nodes)):
        return np.ones(len(nodes), bool)
    sample, places = links[_sample(len(links))], tree.moments.centroid[nodes]
    sources, targets = tree.moments.centroid[sample[:, 0]], other.moments.centroid[sample[:, 1]]
    guides = nearest(KDTree(sources), places, 1)[1][:, 0]
    landed = targets[guides] + (places - sources[guides]) @ _jacobian(sources, targets).T
    return ((landed >= 0) & (landed / other.spacing < other.shape)).all(1)


def pieces_of(a: Tree, b: Tree, links: np.ndarray, confidence: np.ndarray, *, apart: bool) -> list[Piece]:
    """The sets of links that moved as one, the largest first. One, unless some may have come `apart`."""
    if len(links) < 2:
        return []
    sources, targets = a.moments.centroid[links[:, 0]], b.moments.centroid[links[:, 1]]
    sets = _rigid_sets(sources, targets) if apart else np.zeros(len(links), int)
    members, pieces = sorted(pd.Series(sets).groupby(sets).indices.values(), key=len, reverse=True), []
    for own in members:
        if len(own) < min(_FEW_LINKS, len(members[0])):
            break
        x, y, sure = sources[own], targets[own], confidence[own]
        pieces.append(Piece(links[own, 0], x, y, sure, _jacobian(x, y), float(np.quantile(sure, 0.9))))
    return pieces


def _rigid_sets(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Number the pairs of points from 0, alike where neighbours keep their distance but for one scale."""
    index = KDTree(sources, balanced_tree=False)
    before, others = (x[:, 1:] for x in nearest(index, sources, _NEIGHBOURS + 1))
    after = np.linalg.norm(targets[others] - targets[:, None], axis=2)
    stretch = np.log(after.clip(_TINY)) - np.log(before.clip(_TINY))
    rows, slots = np.nonzero(np.abs(stretch - np.median(stretch)) < _STRETCH)
    graph = sparse.coo_array((np.ones(len(rows)), (rows, others[rows, slots])), (len(sources),) * 2)
    return connected_components(graph, directed=False)[1]


def _jacobian(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return fit_similarity(sources - sources.mean(0), targets - targets.mean(0))


def _fullest_mask(problem: Problem) -> list[np.ndarray]:
    """Each side's objects in the mask that has the most."""
    sides = (problem.a, problem.allowed_a), (problem.b, problem.allowed_b)
    levels = [
        [np.flatnonzero((tree.mask_index == k) & allowed) for tree, allowed in sides]
        for k in range(problem.a.n_masks)
    ]
    return max(levels, key=lambda level: min(map(len, level)))


def _prominence(tree: Tree, nodes: np.ndarray) -> np.ndarray:
    """Each object's log size over that of those around it, so that every kind of tissue has large ones."""
    sizes = np.log(tree.moments.pixels[nodes])
    cells = cell_numbers(tree.moments.centroid[nodes], _PEERS * pitch_of(tree, nodes))
    return sizes - np.bincount(cells, sizes)[cells] / np.bincount(cells)[cells]


def _lacks_links(cells: np.ndarray, linked: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Which objects lie in a cell with fewer links than scattered losses would leave."""
    links, objects = (np.bincount(cells, flags).astype(np.int64) for flags in (linked, counted))
    usual = min(links.sum() / objects[links > 0].sum(), _BEST_RATE) if links.any() else _BEST_RATE
    return (bdtr(links, objects, usual) * len(objects) < _FALSE_ALARMS)[cells]


def _sample(count: int) -> np.ndarray:
    """About `QUICK` of so many rows, or all."""
    return np.flatnonzero(np.random.default_rng(0).random(count) * count < QUICK)

"""Basins to a binary hierarchy, by joining the neighbours that differ least."""

from typing import NamedTuple

import numpy as np

from .._kernels import kernel
from ..progress import report
from .basins import AREA, RELIEF, VALUES, Graph, contracted_borders

_SHARE = 0.3  # of the regions, those with the cheapest borders, may join in one round
_HASTY_SHARE = 0.7  # while regions are still specks
_SPECK = 100  # pixels
_FEW = 2000  # regions, which are quick to join with care
_BATCH = 1024  # borders whose terms fit the processor's cache
_HOST = 4  # a region this many times larger may take in several neighbours in one round
_INSIDE = np.float32(0.75)  # the share of the calmer region's relief that a border must rise above
_LEAST_RISE = np.float32(0.05)  # of its height, so that borders within a texture still have an order
_WALL = np.float32(0.3)  # of its height: what a border counts for between regions that look the same
_TEXTURE = 1.5  # how much a difference in spread counts, against one in the mean
_HUE = 1.5  # and a difference in colour, against one in lightness, which shadows change too
_NEVER = 2**63 - 1


class Hierarchy(NamedTuple):
    """A binary tree: the basins, and then the other nodes in the order in which they formed."""

    parents: np.ndarray
    areas: np.ndarray
    costs: np.ndarray  # of the join that formed each node, in units of intensity; infinite with background


def merged(graph: Graph, ndim: int, background: int = -1) -> Hierarchy:
    """Join regions in rounds. A round is linear in the borders that are left, and their number shrinks
    geometrically, which is several times faster than a priority queue and gives nearly the same order.

    The region `background` waits until all that lies on it is whole, and then takes in the smallest first.
    """
    sums, ends, borders = graph.sums.copy(), graph.ends.copy(), graph.borders
    count = made = len(sums)
    hierarchy = Hierarchy(
        np.full(2 * count - 1, 2 * count - 2, np.int32),
        np.zeros(2 * count - 1),
        np.zeros(2 * count - 1, np.float32),
    )
    hierarchy.areas[:count] = sums[:, AREA]
    specks = hierarchy.areas.sum() / _SPECK
    nodes, renumbered = np.arange(count, dtype=np.int32), np.arange(count, dtype=np.int32)
    while True:
        report("Merging regions", made / count - 1)
        ends, borders = contracted_borders(ends, borders, renumbered, len(sums))
        best = _cheapest_borders(sums, ends, borders, ndim, background)
        # Costs are never negative, so they sort as their bits do. With the region beside them, no two tie.
        order = np.sort((best & -(2**32) | np.arange(len(best)))[best < _NEVER])
        if not len(order):
            break
        share = _HASTY_SHARE if len(sums) > max(specks, _FEW) else _SHARE
        renumbered, left = _join(order[: int(share * len(order)) + 1], best, sums, nodes, made, *hierarchy)
        made += len(sums) - left
        sums, background = sums[:left], renumbered[background] if background >= 0 else -1
    rest = nodes[np.argsort(sums[:, AREA] * (np.arange(len(sums)) != background), kind="stable")]
    chain = np.arange(made, 2 * count - 1)
    hierarchy.parents[rest[1:]] = hierarchy.parents[np.r_[rest[0], chain][:-1]] = chain
    hierarchy.areas[chain], hierarchy.costs[chain] = np.cumsum(hierarchy.areas[rest])[1:], np.inf
    return hierarchy


@kernel
def _cheapest_borders(
    sums: np.ndarray, ends: np.ndarray, borders: np.ndarray, ndim: int, background: int
) -> np.ndarray:
    """Each region's lowest cost of joining a neighbour, and that neighbour, as two halves of an int64.

    The cost is a contrast, the geometric mean of how far the border rises above the calmer inside and how far
    the values differ, in their mean and in their spread, which is texture. It grows with the size of the
    smaller region, and where little outline is shared.
    """
    count, columns = sums.shape
    channels = (columns - VALUES) // 2
    outlines, means = np.zeros(count, np.float32), np.empty((count, columns), np.float32)
    for border in range(len(ends)):
        outlines[np.uint32(ends[border, 0])] += borders[border, 0]
        outlines[np.uint32(ends[border, 1])] += borders[border, 0]
    for region in range(count):
        means[region, AREA] = per_area = 1 / sums[region, AREA]
        means[region, RELIEF] = sums[region, RELIEF] * per_area
        for column in range(VALUES, VALUES + channels):
            mean = sums[region, column] * per_area
            means[region, column] = mean * (_HUE if channels == 3 and column > VALUES else 1)
            variance = sums[region, column + channels] * per_area - mean * mean
            means[region, column + channels] = _TEXTURE * np.sqrt(max(variance, 0))
    # Gathering, arithmetic and scattering are separate loops, so that the square roots are vectorised.
    terms, costs = np.empty((5, _BATCH), np.float32), np.empty(_BATCH, np.float32)
    squares, calmest, per_size, outline, length = terms[0], terms[1], terms[2], terms[3], terms[4]
    bits, best = costs.view(np.int32), np.full(count, _NEVER, np.int64)
    for start in range(0, len(ends), _BATCH):
        pairs, sides = ends[start : start + _BATCH], borders[start : start + _BATCH]
        for k in range(len(pairs)):
            a, b = np.uint32(pairs[k, 0]), np.uint32(pairs[k, 1])
            total = (means[a, VALUES] - means[b, VALUES]) ** 2
            for column in range(VALUES + 1, columns):
                total += (means[a, column] - means[b, column]) ** 2
            squares[k], calmest[k] = total, min(means[a, RELIEF], means[b, RELIEF])
            per_size[k], outline[k] = means[a, AREA] + means[b, AREA], min(outlines[a], outlines[b])
            length[k], costs[k] = sides[k, 0], sides[k, 1]
        for k in range(len(pairs)):
            height = costs[k] / length[k]
            rise = max(height - _INSIDE * calmest[k], _LEAST_RISE * height)
            difference = np.sqrt(squares[k]) + _WALL * height
            root, unshared = np.sqrt(per_size[k]), outline[k] / length[k]
            costs[k] = np.sqrt(rise * difference * np.sqrt(unshared / root if ndim == 2 else unshared) / root)
        for k in range(len(pairs)):
            a, b, key = np.uint32(pairs[k, 0]), np.uint32(pairs[k, 1]), np.int64(bits[k]) << 32
            if a != background and b != background:
                best[a], best[b] = min(best[a], key | b), min(best[b], key | a)
    return best


@kernel
def _join(
    order: np.ndarray,
    best: np.ndarray,
    sums: np.ndarray,
    nodes: np.ndarray,
    made: int,
    parents: np.ndarray,
    areas: np.ndarray,
    costs: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Join regions to their partners, unless this round has changed either too much for the cost to hold.

    Packs the rows of `sums` and `nodes` that are left. Returns each region's new row, and their count.
    """
    count, columns = sums.shape
    hosts, first_new = np.full(count, -1, np.int32), made
    cost_bits = costs.view(np.int32)
    for key in order:
        host, guest = key & (2**32 - 1), best[key & (2**32 - 1)] & (2**32 - 1)
        if sums[host, AREA] < sums[guest, AREA]:
            host, guest = guest, host
        if hosts[host] >= 0 or hosts[guest] >= 0 or nodes[guest] >= first_new:
            continue
        if nodes[host] >= first_new and sums[host, AREA] < _HOST * sums[guest, AREA]:
            continue
        for column in range(columns):
            sums[host, column] += sums[guest, column]
        parents[nodes[host]] = parents[nodes[guest]] = made
        hosts[guest], nodes[host], areas[made], cost_bits[made] = host, made, sums[host, AREA], key >> 32
        made += 1
    renumbered, left = np.empty(count, np.int32), 0
    for region in range(count):
        renumbered[region], nodes[left] = left, nodes[region]
        for column in range(columns):
            sums[left, column] = sums[region, column]
        left += hosts[region] < 0
    for region in range(count):
        renumbered[region] = renumbered[region if hosts[region] < 0 else hosts[region]]
    return renumbered, left

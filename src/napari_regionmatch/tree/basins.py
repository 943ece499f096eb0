"""The basins of a relief, and the graph of their borders. After this, no step needs the pixels."""

from typing import NamedTuple

import numpy as np

from .._kernels import kernel
from .rows import over_rows

AREA, RELIEF, VALUES = range(3)  # the columns of Graph.sums; after the values come their squares
STEP_SLOPE = 0.27  # the relief on a step of 1 in intensity, once blurred
# Planes this many pixels apart say nothing of slopes. Each has its own basins, which merging then joins.
DISTANT = 2


class Graph(NamedTuple):
    """Regions and their borders. A border may be listed several times, in parts."""

    sums: np.ndarray  # (regions, 2 + 2 * channels) over each region's pixels
    ends: np.ndarray  # (borders, 2) int32
    borders: np.ndarray  # (borders, 2) float32 length, and relief summed along it

    def contracted(self, numbers: np.ndarray) -> "Graph":
        """The graph in which regions with one number are one region, with each border listed once."""
        count = int(numbers.max()) + 1
        sums = np.stack([np.bincount(numbers, column, count) for column in self.sums.T], 1)
        return Graph(
            sums, *contracted_borders(self.ends.copy(), self.borders, numbers.astype(np.int32), count)
        )


def basins_of(relief: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number each voxel by the minimum that steepest descent leads it to, and give their flat indices."""
    below = np.empty(relief.shape, np.int32)
    over_rows(_descend, relief.shape, relief, bool(steps[0] < DISTANT), below)
    flat, width = below.reshape(-1), relief.shape[2]
    sinks = np.concatenate(over_rows(_shorten, below.shape, flat, width))
    flat[sinks] = ~np.arange(len(sinks))
    basins = np.empty_like(below)
    over_rows(_arrive, below.shape, flat, width, basins.reshape(-1))
    return basins, sinks


def graph_of(
    basins: np.ndarray, count: int, relief: np.ndarray, planes: np.ndarray, steps: np.ndarray
) -> Graph:
    sums = np.zeros((count, VALUES + 2 * len(planes)))
    faces = (steps.prod() / steps).astype(np.float32)

    def borders(start: int, stop: int) -> list[np.ndarray]:
        return [part.copy() for part in _borders(start, stop, basins, relief, planes, faces)]  # free the rest

    parts = over_rows(borders, basins.shape)
    _add_up(basins.reshape(-1), relief.reshape(-1), planes.reshape(len(planes), -1), sums)
    sums *= steps.prod()
    return Graph(sums, *(np.concatenate(part) for part in zip(*parts)))


@kernel
def _descend(start: int, stop: int, relief: np.ndarray, across: bool, below: np.ndarray) -> None:
    """Point each voxel at its steepest neighbour. On a plateau an earlier one wins: no cycles."""
    depth, height, width = relief.shape
    drops = np.empty(width, np.float32)
    for row in range(start, stop):
        z, y = divmod(row, height)
        here, target = relief[z, y], below[z, y]
        for x in range(width):
            drops[x], target[x] = 0, row * width + x
        for k in range(11 if across else 9):
            dz, dy, dx = (0, k // 3 - 1, k % 3 - 1) if k < 9 else (2 * k - 19, 0, 0)
            if k == 4 or not (0 <= z + dz < depth and 0 <= y + dy < height):
                continue
            shift = (dz * height + dy) * width + dx
            slope = np.float32(0.7071 if dx and dy else 1)
            tie = np.float32(1e-30 if shift < 0 else 0)
            low, high = max(-dx, 0), width - max(dx, 0)
            first = np.int32(row * width + low + shift)
            own, other = here[low:high], relief[z + dz, y + dy, low + dx : high + dx]
            best, chosen = drops[low:high], target[low:high]
            for x in range(high - low):
                drop = (own[x] - other[x]) * slope + tie
                chosen[x] = np.int32(first + x) if drop > best[x] else chosen[x]
                best[x] = max(drop, best[x])


@kernel
def _shorten(start: int, stop: int, below: np.ndarray, width: int) -> np.ndarray:
    """Skip ahead along the paths, and list the sinks. Threads may race: any step of a path is as good."""
    own = below[start * width : stop * width]
    sinks, count = np.empty(len(own) + 1, np.int32), 0
    for pixel in range(len(own)):
        sinks[count] = start * width + pixel
        count += own[pixel] == start * width + pixel
        own[pixel] = below[np.uint32(own[pixel])]
    for pixel in range(len(own) - 1, -1, -1):
        own[pixel] = below[np.uint32(below[np.uint32(own[pixel])])]
    return sinks[:count]


@kernel
def _arrive(start: int, stop: int, below: np.ndarray, width: int, basins: np.ndarray) -> None:
    """A sink holds the complement of its number."""
    for pixel in range(start * width, stop * width):
        at = pixel if below[pixel] < 0 else below[pixel]
        while below[at] >= 0:
            at = below[at]
        basins[pixel] = ~below[at]
        below[pixel] = below[at] if at == pixel else at


@kernel
def _add_up(basins: np.ndarray, relief: np.ndarray, planes: np.ndarray, sums: np.ndarray) -> None:
    for pixel in range(len(basins)):
        basin = np.uint32(basins[pixel])
        sums[basin, AREA] += 1
        sums[basin, RELIEF] += relief[pixel]
    for channel in range(len(planes)):
        for pixel in range(len(basins)):
            basin, value = np.uint32(basins[pixel]), planes[channel, pixel]
            sums[basin, VALUES + channel] += value
            sums[basin, VALUES + len(planes) + channel] += value * value


@kernel
def _borders(
    start: int, stop: int, basins: np.ndarray, relief: np.ndarray, planes: np.ndarray, faces: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    depth, height, width = basins.shape
    room = (3 if depth > 1 else 2) * width * (stop - start)
    ends, borders, count = np.empty((room, 2), np.int32), np.empty((room, 2), np.float32), 0
    recent = np.zeros(2**15, np.int32)  # where a border was last written
    crossings = np.empty(width, np.uint32)
    for row in range(start, stop):
        z, y = divmod(row, height)
        own, level = basins[z, y], relief[z, y]
        for axis in range(3):
            next_z, next_y, next_x = z + (axis == 0), y + (axis == 1), int(axis == 2)
            if next_z == depth or next_y == height:
                continue
            other, other_level = basins[next_z, next_y, next_x:], relief[next_z, next_y, next_x:]
            found, face = 0, faces[axis]
            for x in range(len(other)):
                crossings[np.uint32(found)] = x
                found += own[x] != other[x]
            for k in range(found):
                at = crossings[k]
                low, high = min(own[at], other[at]), max(own[at], other[at])
                slot = np.uint32((low * 11 + high * 5) & (2**15 - 1))
                seen = np.uint32(recent[slot])
                if seen >= count or ends[seen, 0] != low or ends[seen, 1] != high:
                    seen = np.uint32(count)
                    recent[slot], ends[seen, 0], ends[seen, 1] = count, low, high
                    borders[seen, 0] = borders[seen, 1] = 0
                    count += 1
                top = max(level[at], other_level[at])
                if axis == 0:
                    for channel in range(len(planes)):
                        step = abs(planes[channel, z, y, at] - planes[channel, next_z, y, at])
                        top = max(top, np.float32(STEP_SLOPE) * step)
                borders[seen, 0] += face
                borders[seen, 1] += face * top
    return ends[:count], borders[:count]


@kernel
def contracted_borders(
    ends: np.ndarray, borders: np.ndarray, renumbered: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Renumber the ends in place, drop inner borders and add up parallel ones, by a counting sort."""
    starts = np.zeros(count + 2, np.uint32)
    for border in range(len(ends)):
        a, b = renumbered[np.uint32(ends[border, 0])], renumbered[np.uint32(ends[border, 1])]
        low = min(a, b) if a != b else count
        ends[border, 0], ends[border, 1] = low, max(a, b)
        starts[np.uint32(low + 1)] += 1
    for region in range(count):
        starts[region + 1] += starts[region]
    outer, order = starts[count], np.empty(len(ends), np.uint32)
    for border in range(len(ends)):
        slot = np.uint32(ends[border, 0])
        order[starts[slot]] = border
        starts[slot] += 1
    new_ends, new_borders = np.empty((outer + 1, 2), np.int32), np.zeros((outer + 1, 2), np.float32)
    new_ends[0, 0], found = -1, 0
    latest = np.zeros(count, np.uint32)  # the last border found for each higher end
    for k in range(outer):
        old = order[k]
        a, b = ends[old, 0], ends[old, 1]
        seen = latest[np.uint32(b)]
        is_new = new_ends[seen, 0] != a
        found += is_new
        new = np.uint32(found if is_new else seen)
        latest[np.uint32(b)], new_ends[new, 0], new_ends[new, 1] = new, a, b
        new_borders[new, 0] += borders[old, 0]
        new_borders[new, 1] += borders[old, 1]
    return new_ends[1 : found + 1], new_borders[1 : found + 1]

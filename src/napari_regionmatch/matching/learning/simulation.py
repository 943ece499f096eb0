"""Generated pairs of masks with exact answers, on which the default weights are fitted.

Every number here is a range that real recordings span. Each pair draws its own values, so that the weights
suit no single kind of tissue.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from ...tree.links import no_links


class MaskPair(NamedTuple):
    """Two label images, roughly in place. `doubtful` links could be read either way."""

    labels_a: np.ndarray
    labels_b: np.ndarray
    links: np.ndarray
    doubtful: np.ndarray

    @classmethod
    def of(
        cls, a: np.ndarray, b: np.ndarray, links: np.ndarray, doubtful: np.ndarray | None = None
    ) -> "MaskPair":
        """With only those links whose two objects are to be seen."""
        ids_a, ids_b = np.unique(a[a > 0]), np.unique(b[b > 0])
        both = links, no_links() if doubtful is None else doubtful
        return cls(a, b, *(rows[np.isin(rows[:, 0], ids_a) & np.isin(rows[:, 1], ids_b)] for rows in both))


def paint(
    shape: tuple[int, ...], centres: np.ndarray, axes: np.ndarray, rng: Generator, roughness: float = 0.0
) -> np.ndarray:
    """Ellipsoids `centres + axes @ unit ball`, with rough rims. Where they collide, the deeper one wins."""
    labels, depth = np.zeros(shape, np.int32), np.ones(shape, np.float32)
    rim = np.exp(roughness * smooth_noise(shape, 6, rng))
    for label, (centre, matrix) in enumerate(zip(centres, axes), 1):
        reach = 1.3 * np.linalg.norm(matrix, axis=1) + 1
        low, high = (np.clip(np.rint(centre + sign * reach), 0, shape).astype(int) for sign in (-1, 1))
        box = tuple(map(slice, low, high))
        offsets = np.moveaxis(np.indices(high - low), 0, -1) + low - centre
        level = np.linalg.norm(offsets @ np.linalg.inv(matrix).T, axis=-1) * rim[box]
        labels[box][level < depth[box]] = label
        depth[box] = np.minimum(depth[box], level)
    return labels


def smooth_noise(shape: tuple[int, ...], wavelength: float, rng: Generator) -> np.ndarray:
    """A random field of about unit variance."""
    coarse = rng.normal(0, 1.4, [max(2, round(side / wavelength) + 1) for side in shape])
    return ndi.zoom(coarse, np.divide(shape, coarse.shape), order=1, output=np.float32)


def bent(image: np.ndarray, wavelength: float, amplitude: float, rng: Generator) -> np.ndarray:
    grid = [axis + amplitude * smooth_noise(image.shape, wavelength, rng) for axis in np.indices(image.shape)]
    return ndi.map_coordinates(image, grid, order=0)


def stretches(count: int, ndim: int, spread: float, rng: Generator) -> np.ndarray:
    """Random symmetric matrices that keep the area."""
    logs = rng.normal(0, spread, (count, ndim))
    turns = np.linalg.qr(rng.normal(size=(count, ndim, ndim)))[0]
    return turns * np.exp(logs - logs.mean(1, keepdims=True))[:, None] @ turns.swapaxes(1, 2)


def jostled(centres: np.ndarray, radii: np.ndarray, closest: float, side: float = np.inf) -> np.ndarray:
    """Push apart the cells that are nearer than `closest` times the sum of their radii, within a box."""
    for _ in range(25):
        i, j = KDTree(centres).query_pairs(2 * closest * radii.max(), output_type="ndarray").T
        apart = centres[i] - centres[j]
        distance = np.linalg.norm(apart, axis=1) + 1e-9
        push = 0.3 * apart * (np.maximum(closest * (radii[i] + radii[j]) - distance, 0) / distance)[:, None]
        np.add.at(centres, i, push)
        np.subtract.at(centres, j, push)
        centres = centres.clip(-side / 50, side * 1.02)
    return centres


def living(
    rng: Generator, count: int = 120, ndim: int = 2, packing: float | None = None, pace: float = 1.0
) -> MaskPair:
    """Cells that wander, stream, change shape, grow, divide, fuse, leave and are missed.

    At a `packing` of 1 they are a sheet with no gaps. `pace` scales how much happens between the frames.
    """
    packing = packing or rng.choice([0.01, 0.04, 0.12, 0.3, 0.6, 1.0][ndim - 2 :])
    radius, packed, time = (
        rng.uniform(4, 6) + 4 * (ndim == 2) * packing**0.3,
        packing == 1,
        pace * rng.uniform(0.1, 1),
    )
    side = radius * (count * (np.pi if ndim == 2 else 4.2) / packing) ** (1 / ndim)
    canvas, spacing, closest = (int(side),) * ndim, side / count ** (1 / ndim), 1.05 if packed else 0.95
    # Some segmenters paint every object alike.
    painted, variety = packing < 0.2 and rng.random() < 0.25, rng.uniform(0.06, 0.22)
    sizes = rng.normal(size=count)
    radii, elongation = radius * np.exp(variety * sizes), rng.uniform(0.08, 0.5 if packing < 0.2 else 0.2)
    clustered = (
        side * np.sort(rng.random((count, 2, ndim)), 1)[:, 0]
        if packing < 0.1 and rng.random() < 0.5
        else None
    )
    centres = rng.uniform(0, side, (count, ndim)) if clustered is None else clustered
    centres = jostled(jostled(centres, radii, closest, side), radii, closest, side)
    shapes = stretches(count, ndim, elongation, rng)

    bias = np.exp((strength := rng.uniform(0, 1.2)) * sizes - strength**2 / 2)
    dividing = min(time, 1) * rng.uniform(0, 0.35 if packed else 0.2)
    leaving = dividing * rng.uniform(0, 1.4) * (rng.random() < (0.8 if packed else 0.2))
    broods = np.where(rng.random(count) < dividing * bias, rng.choice([2] * 30 + [3, 4], count), 1)
    broods[(broods == 1) & (rng.random(count) < leaving * np.exp(-(strength**2)) / bias)] = 0
    mothers = np.repeat(np.arange(count), broods)
    brood, n = broods[mothers], len(mothers)

    step = (
        time * min(0.85 * radius * max(1, 0.3 / packing**0.5) * pace, 0.13 * spacing) * (0.5 if packed else 1)
    )
    moves = step * rng.standard_t(6, (count, ndim)) * np.exp(rng.normal(0, 0.25, (count, 1)))
    flow = np.stack([smooth_noise((20,) * ndim, rng.uniform(5, 15), rng) for _ in range(ndim)], -1)
    moves += rng.choice([0, 0.4, 1]) * step * flow[*(19 * centres / side).clip(0, 19).astype(int).T]
    kicks = rng.normal(size=(n, ndim))
    kicks -= np.array([np.bincount(mothers, kick) for kick in kicks.T]).T[mothers] / brood[:, None]
    reach = radii * (rng.uniform(0.4, 0.7, count) if packed else rng.uniform(0.6, 1.8, count))
    kicks *= (reach[mothers] / (np.linalg.norm(kicks, axis=1) + 1e-9))[:, None]
    kicks += (brood > 1)[:, None] * rng.normal(0, rng.uniform(0.2, 1) * step, (n, ndim))
    growth = rng.normal(0.05 * time, rng.uniform(0.04, 0.12 + 0.2 * time), n)
    growth -= rng.uniform(0, 0.4) * min(time, 1) * ndim * variety * sizes[mothers]  # sizes are kept in check
    growth += (brood > 1) * (rng.normal(rng.uniform(-0.05, 0.55), 0.15, count)[mothers] - np.log(brood))
    later_radii = radii[mothers] * np.exp(growth / ndim)
    later_radii *= ((radii**ndim).sum() / (later_radii**ndim).sum()) ** (packed / ndim)
    later = jostled(
        centres[mothers] + moves[mothers] + kicks, later_radii, closest, side if packed else np.inf
    )
    later_shapes = stretches(n, ndim, elongation * time * rng.uniform(0.2, 1), rng) @ shapes[mothers]
    later_shapes[brood > 1] = stretches((brood > 1).sum(), ndim, elongation, rng)

    swell, roughness = rng.choice([1.15, 1.8]) if packed else 1, rng.uniform(0, 0.1) * (not painted)
    a, b = (
        paint(
            canvas,
            places,
            np.tile(radius * np.eye(ndim), (len(r), 1, 1)) if painted else swell * axes * r[:, None, None],
            rng,
            roughness,
        )
        for places, axes, r in ((centres, shapes, radii), (later, later_shapes, later_radii))
    )
    names, (gaps, others) = np.arange(n + 1), KDTree(later).query(later, 2)
    for cell in np.flatnonzero((rng.random(n) < rng.choice([0, 0, 0, 0.04])) & (gaps[:, 1] < 2.2 * radius)):
        names[names == names[cell + 1]] = names[others[cell, 1] + 1]
    missed = rng.choice([0, 0, 0.01, 0.05, 0.2])
    a, b = (_without(labels, missed, rng) for labels in (a, names[b]))
    return MaskPair.of(a, b, np.unique(np.c_[mothers + 1, names[1:]], axis=0))


def sections(rng: Generator, count: int = 200) -> MaskPair:
    """Two cuts through packed fibres of many sizes: outlines differ, and some fibres begin or end."""
    radii = 8 * np.exp(rng.normal(0, rng.uniform(0.2, 0.7), count)).clip(0.35, 5)
    side = int(np.sqrt(np.pi * (radii**2).sum()))
    centres = jostled(rng.uniform(0, side, (count, 2)), radii, 0.9)
    shapes, change, lost = stretches(count, 2, 0.3, rng), rng.uniform(0.04, 0.2), rng.uniform(0.02, 0.2)
    cuts, walls = [], rng.random() < 0.5
    for _ in "ab":
        sizes = (
            1.2
            * radii
            * np.exp(rng.normal(0, change / 2, count))
            * np.where(rng.random(count) < lost, 1e-3, 1)
        )
        moved = centres + rng.normal(0, change, (count, 2)) * np.sqrt(8 * radii[:, None])
        axes = stretches(count, 2, change, rng) @ shapes * sizes[:, None, None]
        cut = paint((side, side), moved, axes, rng, 0.6 * change)
        cuts.append(np.where(ndi.morphological_gradient(cut, 2) > 0, 0, cut) if walls else cut)
    return MaskPair.of(cuts[0], cuts[1], np.c_[1 : count + 1, 1 : count + 1])


def footprints(rng: Generator, count: int = 400) -> MaskPair:
    """Cells at several depths, so that they overlap in the picture. Each session shows only some of them."""
    radii, active = rng.uniform(4, 7) * np.exp(rng.normal(0, 0.2, count)), rng.uniform(0.6, 0.9)
    side = int(np.sqrt(np.pi * (radii**2).sum() / rng.uniform(0.3, 1)))
    centres, shapes = jostled(rng.uniform(0, side, (count, 2)), radii, 0.35), stretches(count, 2, 0.2, rng)
    sessions, change = [], rng.uniform(0.03, 0.12)
    for _ in "ab":
        sizes = radii * np.exp(rng.normal(0, change, count)) * np.where(rng.random(count) < active, 1, 1e-3)
        moved = centres + rng.normal(0, change, (count, 2)) * radii[:, None]
        axes = stretches(count, 2, change, rng) @ shapes * sizes[:, None, None]
        sessions.append(paint((side, side), moved, axes, rng, change / 2))
    return MaskPair.of(sessions[0], sessions[1], np.c_[1 : count + 1, 1 : count + 1])


def resegmented(source: np.ndarray, rng: Generator) -> MaskPair:
    """One fixed specimen, seen in part and segmented twice: objects are cut, joined, recut and missed."""
    pixels, radius, harm = _pixels(source), _radius(source), rng.random()
    other, free, fresh = source.copy(), set(pixels), source.max() + 1
    for label in rng.permutation(list(pixels))[: int(rng.uniform(0.02, 0.3) * len(pixels))]:
        rim = source[
            *(pixels[label] + rng.integers(-1, 2, pixels[label].shape))
            .clip(0, np.subtract(source.shape, 1))
            .T
        ]
        joined = [n for n in np.argsort(-np.bincount(rim))[:3] if n != label and n in free and n in rim]
        group = [label, *joined[: rng.choice([0, 0, 0, 1, 1, 1, 2])]]
        if label in free:
            free -= set(group)
            whole = np.concatenate([pixels[member] for member in group])
            pieces = rng.choice([2, 2, 2, 3, 4] if len(group) == 1 else [1, 1, 2])
            along = (whole @ rng.normal(size=source.ndim)).argsort().argsort() / len(whole)
            other[*whole.T], fresh = (
                fresh + (along ** rng.uniform(0.7, 1.4) * pieces).astype(int),
                fresh + pieces,
            )
    links, common = np.unique(
        np.c_[source.ravel(), other.ravel()][source.ravel() > 0] @ [fresh, 1], return_counts=True
    )
    links = np.stack(np.divmod(links, fresh), 1)
    share = common / np.minimum(*(np.bincount(x.ravel())[ids] for x, ids in zip((source, other), links.T)))

    along, margin = np.indices(source.shape)[-1] / source.shape[-1], 0.35 * harm
    a = _within(_without(source, 0.02 + 0.25 * harm, rng), along < 1 - margin)
    b = _within(_without(other, 0.02 + 0.25 * harm, rng), along > margin)
    b = bent(
        bent(b, 25 * radius, (0.2 + harm) * radius, rng),
        1.5 * radius,
        rng.choice([0, 0.08, 0.12, 0.16]) * radius,
        rng,
    )
    return MaskPair.of(a, b, links[share > 0.35], links[(share > 0.15) & (share <= 0.35)])


def grown(source: np.ndarray, rng: Generator) -> MaskPair:
    """Walled cells that have divided for a few rounds, with the growth itself taken out of the picture."""
    cells, links = np.zeros_like(source), list[tuple[int, int]]()
    largest = np.median(np.bincount(source.ravel())[1:]) * 1.4 / rng.uniform(1, 7) ** rng.uniform(0.3, 1)
    for mother, whole in _pixels(source).items():
        waiting = [whole]
        while waiting:
            pixels = waiting.pop()
            if len(pixels) > max(largest * rng.lognormal(0, 0.2), 20):
                longest = np.linalg.eigh(np.cov(pixels.T))[1][:, -1] + rng.normal(0, 0.3, source.ndim)
                waiting += np.split(
                    pixels[np.argsort(pixels @ longest)], [int(len(pixels) * rng.uniform(0.35, 0.65))]
                )
            else:
                links.append((mother, len(links) + 1))
                cells[*pixels.T] = len(links)
    radius = _radius(source)
    cells = bent(
        bent(cells, 20 * radius, radius, rng),
        rng.uniform(1, 4) * radius,
        rng.uniform(0.03, 0.2) * radius,
        rng,
    )
    return MaskPair.of(source, _without(cells, rng.choice([0, 0.03]), rng), np.array(links))


def partly_replaced(pair: MaskPair, rng: Generator) -> MaskPair:
    """The same pair with other objects in a part of B, which either cuts objects or spares them."""
    b = pair.labels_b
    field = smooth_noise(b.shape, max(b.shape) / 2, rng)
    inside = field > np.quantile(field, rng.uniform(0.4, 0.8))
    other = np.roll(np.flip(b), np.array(b.shape) // 7, range(b.ndim))
    other = np.where(other > 0, other + b.max(), 0)
    kept = np.where(np.isin(b, _within(b, ~inside)), b, 0)
    whole = kept + _within(other, inside & (kept == 0))
    replaced = np.where(inside, other, b) if rng.random() < 0.6 else whole
    return MaskPair.of(pair.labels_a, replaced, pair.links, pair.doubtful)


def nuclei(cells: np.ndarray, rng: Generator) -> np.ndarray:
    """A small nucleus with each cell's id, somewhat off its centre."""
    ids, radius = np.arange(1, cells.max() + 1), _radius(cells)
    with np.errstate(invalid="ignore"):
        centres = np.nan_to_num(np.array(ndi.center_of_mass(cells > 0, cells, ids)), nan=-9 * radius)
    centres += rng.uniform(-0.4, 0.4, centres.shape) * radius
    return paint(cells.shape, centres, np.tile(0.35 * radius * np.eye(cells.ndim), (len(ids), 1, 1)), rng)


def stained(pair: MaskPair, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Images of both masks, in which partners are about as bright, to a degree that is drawn."""
    tones_a, tones_b = (rng.normal(size=labels.max() + 1) for labels in (pair.labels_a, pair.labels_b))
    kept, (i, j) = rng.uniform(0, 1) ** 0.5, pair.links.T
    tones_b[j] = kept * tones_a[i] + np.sqrt(1 - kept**2) * tones_b[j]
    a, b = (
        np.where(labels > 0, 100 + 20 * tones[labels], 0)
        for labels, tones in ((pair.labels_a, tones_a), (pair.labels_b, tones_b))
    )
    return a, b


def _pixels(labels: np.ndarray) -> dict[int, np.ndarray]:
    return {k: np.stack(index, 1) for k, index in ndi.value_indices(labels, ignore_value=0).items()}


def _radius(labels: np.ndarray) -> float:
    sizes = np.bincount(labels.ravel())[1:]
    return 0.6 * float(np.median(sizes[sizes > 0])) ** (1 / labels.ndim)


def _without(labels: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    return np.where(rng.random(labels.max() + 1)[labels] < share, 0, labels)


def _within(labels: np.ndarray, field: np.ndarray) -> np.ndarray:
    """What `field` shows of the objects that lie mostly in it."""
    mostly = 2 * np.bincount(labels.ravel(), field.ravel()) > np.bincount(labels.ravel())
    return np.where(field & mostly[labels], labels, 0)

"""Generated fluorescence images of one specimen seen twice, with their masks and the true answer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import cKDTree

_PITCH = {2: 26.0, 3: 15.0}  # the usual distance between neighbouring cells, in pixels
_SHAPE = {2: (512, 512), 3: (32, 128, 128)}
_NUCLEUS = 0.3  # a nucleus's radius, in pitches
_LEAF = (190, 150)  # its half axes on the first day
_STRETCH, _GRADIENT = (
    1.35,
    1100,
)  # its growth in length at the middle, and the pixels over which that is e-fold
_CHANGED = 0.03  # the share of cells that is lost, that is new, that splits and that merges


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """Two views of one specimen.

    Attributes
    ----------
    image_a, image_b : uint16 arrays
    masks_a, masks_b : lists of int32 arrays
        `[nuclei]`, `[cells]`, or `[organoids, cells, nuclei]`. Equal ids on the two sides mean nothing.
    level_links : list of (K, 2) int arrays
        For each mask, the true rows of `label_a, label_b`.
    b_to_a : callable
        The true map from (K, ndim) pixels of B to pixels of A.
    """

    image_a: np.ndarray
    image_b: np.ndarray
    masks_a: list[np.ndarray]
    masks_b: list[np.ndarray]
    level_links: list[np.ndarray]
    b_to_a: Callable[[np.ndarray], np.ndarray]

    @property
    def labels_a(self) -> np.ndarray:
        """A's finest mask."""
        return self.masks_a[-1]

    @property
    def labels_b(self) -> np.ndarray:
        """B's finest mask."""
        return self.masks_b[-1]

    @property
    def links(self) -> np.ndarray:
        """The true links between the finest masks."""
        return self.level_links[-1]


def cell_pair(
    ndim: int = 2,
    *,
    nested: bool = False,
    shape: tuple[int, ...] | None = None,
    angle: float = 35.0,
    zoom: float = 1.0,
    mirror: bool = False,
    bend: float = 4.0,
    rng: int | np.random.Generator = 0,
) -> Sample:
    """Stained nuclei on two days: turned and bent, with a few cells lost, new, split and merged.

    Parameters
    ----------
    ndim : 2 or 3
    nested : bool
        Gather the cells into organoids, stain their membranes too, and give three masks a side.
    shape : tuple of int, optional
        The shape of both images, which then sets `ndim`: 512 x 512 or 32 x 128 x 128 by default.
    angle, zoom, mirror, bend
        How B differs: degrees in the image plane, magnification, handedness, and pixels of bending.
    rng : int or Generator
        Another seed gives an unrelated specimen.

    Examples
    --------
    >>> cell_pair().image_a.shape
    (512, 512)
    """
    rng = np.random.default_rng(rng)
    shape = shape or _SHAPE[ndim]
    pitch = _PITCH[len(shape)]
    centres, homes = _scatter(shape, pitch, nested, rng)
    axes = _NUCLEUS * pitch * _ellipsoids(len(centres), len(shape), rng)
    glow = rng.lognormal(0, 0.25, len(centres))
    chromatin = ndi.gaussian_filter(rng.normal(size=(64 if len(shape) == 3 else 301,) * len(shape)), 1.3)
    chromatin /= chromatin.std()
    b_to_a = _motion(shape, angle, zoom, mirror, bend, rng)

    fates = rng.choice(5, len(centres), p=[_CHANGED] * 4 + [1 - 4 * _CHANGED])
    pixels = np.indices(shape, float).reshape(len(shape), -1).T
    images, masks, origins = [], [], []
    for side, places in enumerate((pixels, b_to_a(pixels))):
        cells, own_centres, own_axes = _with_daughters(centres, axes, fates == side)
        seen = fates[cells] != 2 + side
        nearest, depth, rim = _locate(places, own_centres, own_axes, pitch)
        texture = ndi.map_coordinates(chromatin, places.T, order=1, mode="grid-wrap")
        in_cell = (rim > 0) & seen[nearest]
        light = in_cell * glow[cells][nearest] * (1 + 0.14 * texture) / (1 + depth**14)
        light += in_cell * (0.07 + 0.5 * np.exp(-0.5 * rim**2)) * (1 + 0.1 * texture) * nested
        images.append(_photograph(light.reshape(shape), (900, 700)[side], rng))

        ids = rng.permutation(len(cells)).astype(np.int32) + 1
        levels = [(homes[cells] + 1).astype(np.int32), ids, ids]
        covers = [rim > 0, in_cell, in_cell & (depth < 1)]
        masks.append([(own[nearest] * cover).reshape(shape) for own, cover in zip(levels, covers)])
        origins.append([np.c_[homes[cells], levels[0]], np.c_[cells, ids], np.c_[cells, ids]])

    kept = slice(0 if nested else 2, 3)
    links = [_true_links(*level) for level in zip(*origins, *masks)]
    return Sample(images[0], images[1], masks[0][kept], masks[1][kept], links[kept], b_to_a)


def growing_tissue(*, angle: float = 20.0, rng: int | np.random.Generator = 0) -> Sample:
    """A leaf-like sheet of walled cells on two days. It grows most at its base, where cells divide twice.

    Parameters
    ----------
    angle : float
        The degrees by which B is turned.
    rng : int or Generator
        Another seed gives an unrelated specimen.

    Examples
    --------
    >>> sample = growing_tissue()
    >>> int(np.bincount(sample.links[:, 0]).max())
    4
    """
    rng, shape = np.random.default_rng(rng), (640, 640)
    middle, pixels = (np.array(shape) - 1) / 2, np.indices(shape, float).reshape(2, -1).T
    centres = _scatter(shape, _PITCH[2], False, rng)[0]
    for _ in range(3):  # Lloyd's relaxation evens the cells out
        owners = cKDTree(centres).query(pixels[::7])[1]
        centres = np.array([ndi.mean(axis, owners, np.unique(owners)) for axis in pixels[::7].T]).T
    inside = np.linalg.norm((centres - middle) / _LEAF, axis=1) < 1
    names, index, turned = (
        (rng.permutation(len(centres)) + 1) * inside,
        cKDTree(centres),
        _motion(shape, angle, 1, False, 3, rng),
    )

    def b_to_a(points: np.ndarray) -> np.ndarray:
        y, x = (turned(points) - middle).T
        stretch = _STRETCH * np.exp(y / _GRADIENT)
        return middle + np.c_[_GRADIENT * (1 / _STRETCH - 1 / stretch) + 20, x / stretch]

    before, clones = (names[index.query(places)[1]].reshape(shape) for places in (pixels, b_to_a(pixels)))
    largest, after, mothers = 1.15 * np.median(np.bincount(before.ravel())[names[inside]]), 0 * clones, []
    for mother, where in ndi.value_indices(clones, ignore_value=0).items():
        cells = [np.stack(where, 1)]
        for _ in range(2):
            cells = [
                part for cell in cells for part in (_halves(cell, rng) if len(cell) > largest else [cell])
            ]
        for cell in cells:
            mothers.append(mother)
            after[*cell.T] = len(mothers)
    ids = np.r_[0, rng.permutation(len(mothers)) + 1]
    a, b = before.astype(np.int32), ids[after].astype(np.int32)
    images = [
        _photograph((ndi.morphological_gradient(mask, 2) > 0) + 0.1 * (mask > 0), 900, rng) for mask in (a, b)
    ]
    return Sample(images[0], images[1], [a], [b], [np.unique(np.c_[mothers, ids[1:]], axis=0)], b_to_a)


def _halves(pixels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """A new wall runs about the shortest way through the middle."""
    longest = np.linalg.eigh(np.cov(pixels.T))[1][:, -1] + rng.normal(0, 0.15, 2)
    return np.split(pixels[np.argsort(pixels @ longest)], [int(len(pixels) * rng.uniform(0.42, 0.58))])


def _scatter(
    shape: tuple[int, ...], pitch: float, nested: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The cells' centres, a little beyond A's field too, and the organoid that each belongs to."""
    margin = np.where(np.array(shape) > 4 * pitch, 0.2, -0.15) * shape

    def spaced(distance: float, margin: np.ndarray) -> np.ndarray:
        count = int(4 * np.prod((shape + 2 * margin) / distance)) + 1
        points = rng.uniform(-margin, shape + margin, (count, len(shape)))
        kept = np.ones(count, bool)
        for first, second in sorted(cKDTree(points).query_pairs(distance)):
            kept[second] &= not kept[first]
        return points[kept]

    centres = spaced(0.8 * pitch, margin)
    if not nested:
        centres = centres[rng.random(len(centres)) < 0.75]
        return centres, np.zeros(len(centres), int)
    reach = min(3.2 * pitch, 0.2 * max(shape))
    reach = max(reach, pitch)
    organoids = spaced(2 * reach + pitch, -0.15 * np.array(shape))
    distance, homes = cKDTree(organoids).query(centres)
    inside = distance < reach * rng.uniform(0.75, 1, len(organoids))[homes]
    return centres[inside], homes[inside]


def _ellipsoids(count: int, ndim: int, rng: np.random.Generator) -> np.ndarray:
    """(count, ndim, ndim) half axes, as columns, the longest first."""
    turns = np.linalg.qr(rng.normal(size=(count, ndim, ndim)))[0]
    return turns * -np.sort(-rng.lognormal(0, 0.16, (count, 1, ndim)))


def _with_daughters(
    centres: np.ndarray, axes: np.ndarray, divided: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each nucleus's cell, centre and axes, once the `divided` ones are halved along their length."""
    cells = np.r_[np.arange(len(centres)), np.flatnonzero(divided)]
    side = np.r_[divided, -np.ones(divided.sum())]
    shrink = np.where(side[:, None, None] != 0, np.r_[0.6, np.full(centres.shape[1] - 1, 0.85)], 1)
    return cells, centres[cells] + 0.65 * side[:, None] * axes[cells, :, 0], axes[cells] * shrink


def _locate(
    places: np.ndarray, centres: np.ndarray, axes: np.ndarray, pitch: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each place's cell, its distance from the nucleus's centre in radii, and pixels to the membrane."""
    distances, nearest = cKDTree(centres).query(places, 2)
    cell = nearest[:, 0]
    depth = np.linalg.norm(np.einsum("kij,kj->ki", np.linalg.inv(axes)[cell], places - centres[cell]), axis=1)
    return cell, depth, np.minimum((distances[:, 1] - distances[:, 0]) / 2, 0.8 * pitch - distances[:, 0])


def _motion(
    shape: tuple[int, ...], angle: float, zoom: float, mirror: bool, bend: float, rng: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    ndim, middle = len(shape), (np.array(shape) - 1) / 2
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    turn = np.eye(ndim)
    turn[-2:, -2:] = [[cos, -sin], [sin, cos]]
    turn[:, -1] *= -1 if mirror else 1
    waves = np.linalg.qr(rng.normal(size=(ndim, ndim)))[0] * 2 * np.pi / max(max(shape), 400)
    phases, shift = rng.uniform(0, 2 * np.pi, ndim), rng.uniform(-0.03, 0.03, ndim) * shape

    def b_to_a(points: np.ndarray) -> np.ndarray:
        places = (points - middle) @ turn / zoom
        return places + middle + shift + bend * np.sin(places @ waves + phases)

    return b_to_a


def _photograph(light: np.ndarray, photons: float, rng: np.random.Generator) -> np.ndarray:
    """Blur, out-of-focus haze, shot noise and a camera's offset."""
    light = ndi.gaussian_filter(light, 0.8) + 0.2 * ndi.gaussian_filter(light, 6) + 0.03
    return (100 + 4 * rng.poisson(photons / 4 * light.clip(0))).astype(np.uint16)


def _true_links(
    origins_a: np.ndarray, origins_b: np.ndarray, mask_a: np.ndarray, mask_b: np.ndarray
) -> np.ndarray:
    """Pairs of visible ids with one origin, from each side's rows of (origin, id)."""
    a, b = origins_a[np.isin(origins_a[:, 1], mask_a)], origins_b[np.isin(origins_b[:, 1], mask_b)]
    first, second = np.nonzero(a[:, :1] == b[:, 0])
    return np.unique(np.c_[a[first, 1], b[second, 1]], axis=0)

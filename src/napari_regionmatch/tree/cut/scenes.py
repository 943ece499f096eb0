"""Generated pictures of cells, as varied as we could make them, for fitting the scorers and testing them."""

import numpy as np
from scipy import ndimage as ndi
from skimage.measure import label

KINDS = ("nuclei", "phase", "stained", "membranes", "neurites")
_WALLED = ("membranes", "neurites")


def between(rng: np.random.Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_noise(shape: tuple[int, ...], scale: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random field of unit variance that varies over about `scale` pixels along each axis."""
    strides = np.maximum(scale // 1.5, 1)
    field = rng.standard_normal(tuple((shape // strides + 3).astype(int)), np.float32)
    field = ndi.gaussian_filter(field, scale / strides, mode="wrap")
    field = (field - field.mean()) / field.std()
    for axis, (size, stride) in enumerate(zip(shape, strides)):
        below, share = np.divmod(np.arange(size) / stride, 1)
        low, high = (field.take(below.astype(int) + k, axis) for k in (0, 1))
        field = low + (high - low) * share.astype(np.float32).reshape(-1, *(1,) * (len(shape) - axis - 1))
    return field


def specimen(
    kind: str, shape: tuple[int, ...], radius: float, steps: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The labels of cells of about this `radius`: a packed tissue, or bodies that touch here and there."""
    ndim, extent, walled = len(shape), np.multiply(shape, steps), kind in _WALLED
    spread = rng.uniform(*{"neurites": (0.4, 0.9), "membranes": (0.05, 0.5)}.get(kind, (0.03, 0.25)))
    stretch = rng.uniform(*{"phase": (0.1, 0.6), "neurites": (0.15, 0.4)}.get(kind, (0.03, 0.3)))
    tries = np.prod(extent / radius / 2 + 1) * (6 if walled else between(rng, 0.06, 2.5))
    radii = -np.sort(-radius * rng.lognormal(-(spread**2), spread, int(tries) + 3).clip(0.25, 4))
    radii = radii if kind == "neurites" else rng.permutation(radii)
    centres, kept = rng.uniform(0, extent, (len(radii), ndim)), np.zeros(len(radii), bool)
    lengths = rng.normal(np.linspace(-stretch, stretch, ndim), stretch / 2, centres.shape)
    lengths = radii[:, None] * np.exp(lengths - lengths.mean(1, keepdims=True))
    axes = np.linalg.qr(rng.normal(size=(len(radii), ndim, ndim)))[0] / lengths[:, None]
    packing, sisters = (
        (rng.uniform(0.65, 0.9), 0) if walled else (rng.uniform(0.8, 1.05), rng.uniform(0, 0.5))
    )

    def reaches(ways: np.ndarray, cells: np.ndarray | list[int]) -> np.ndarray:
        """How far cells extend along these ways, in their lengths."""
        return 1 / np.sqrt(np.square((ways[..., None] * axes[cells]).sum(-2)).sum(-1) + 1e-12)

    for k in range(len(radii)):
        if k and rng.random() < sisters:
            way = axes[k - 1] @ (rng.normal(size=ndim) * lengths[k - 1] ** 3)  # mostly end to end
            centres[k] = centres[k - 1] + way * 1.01 * packing * reaches(way, [k - 1, k]).sum()
        ways = centres[kept] - centres[k]
        kept[k] = (packing * (reaches(ways, kept) + reaches(ways, [k])) < 1).all()

    places = np.moveaxis(np.indices(shape, np.float32), 0, -1) * steps.astype(np.float32)
    irregular = rng.random() < {"neurites": 1, "membranes": 0.4}.get(kind, 0.25)
    for scale, most in ((1.2, 0.35), (0.3, 0.16 if irregular else 0.03)):
        bends = [smooth_noise(shape, scale * radius / steps, rng) for _ in shape]
        places += np.stack(bends, -1) * radius * rng.uniform(0, most)
    reach = rng.uniform(1.4, 2.5) if walled else 1
    labels, depth = np.zeros(shape, np.int32), np.full(shape, reach, np.float32)
    for number, (centre, own, half) in enumerate(zip(centres[kept], axes[kept], lengths[kept]), 1):
        margin = reach * half.max() + radius
        box = tuple(
            slice(max(int((c - margin) / s), 0), max(int((c + margin) / s), 0) + 1)
            for c, s in zip(centre, steps)
        )
        distance = np.sqrt(np.square((places[box] - centre) @ own).sum(-1))
        labels[box][distance < depth[box]] = number
        np.minimum(depth[box], distance, out=depth[box])
    if walled and rng.random() < (
        0.25 * ndim if kind == "membranes" else 0.15
    ):  # the tissue ends within the field
        outward = np.linalg.norm(centres[kept] / extent - 0.5, axis=1) + rng.normal(0, 0.02, kept.sum())
        labels *= np.r_[False, outward <= np.quantile(outward, rng.uniform(0.25, 0.85) ** (ndim - 1))][labels]
    pieces = label(labels, connectivity=1)
    return pieces * (np.bincount(pieces.ravel()) * steps.prod() > max(12, (radius / 3) ** ndim))[pieces]


def picture(
    kind: str, labels: np.ndarray, radius: float, steps: np.ndarray, style: int, rng: np.random.Generator
) -> np.ndarray:
    """A noisy picture of a specimen. `style` seeds the stain and the microscope, and `rng` all the rest."""
    look, shape, inside = np.random.default_rng(style), labels.shape, labels > 0

    def field(low: float, high: float) -> np.ndarray:
        return smooth_noise(shape, between(look, low, max(high, low)) / steps, rng)

    def sometimes(chance: float, most: float) -> float:
        return look.uniform(0, most) * (look.random() < chance)

    def by_cell(spread: float) -> np.ndarray:
        return np.random.default_rng([style, int(look.integers(99))]).normal(0, spread, labels.max() + 1)[
            labels
        ]

    high, low = ndi.maximum_filter(labels, 2), ndi.minimum_filter(labels, 2)
    depth, nearest = ndi.distance_transform_edt(high == low, steps, return_indices=True)
    walls = rng.normal(size=9973)[(high * 131 + low * 977)[tuple(nearest)] % 9973]  # one number for each
    deepest = np.r_[1, ndi.maximum(depth, labels, np.arange(1, labels.max() + 1))][labels] + 1
    blur = between(look, 0.5, np.clip(radius / 7, 0.6, 4))
    if kind in _WALLED:
        width = between(look, max(0.6, radius / 40), np.clip(radius / 7, 0.8, 4)) * np.exp(
            sometimes(0.7, 0.4) * field(3, radius)
        )
        strength = np.exp(look.uniform(0.05, 0.6) * walls + look.uniform(0.05, 0.5) * field(2, radius))
        strength **= 0.5 if kind == "neurites" else 1  # a heavy metal stains every membrane
        strength *= (
            1 - sometimes(0.6, 0.6) * (low == 0)[tuple(nearest)]
        )  # one membrane, where others have two
        wall = strength * np.exp(-0.5 * (depth / width) ** 2)
        bodies = specimen("nuclei", shape, radius * look.uniform(0.3, 1.3), steps, rng)
        rims = ndi.maximum_filter(bodies, 2) != ndi.minimum_filter(bodies, 2)
        rims = ndi.gaussian_filter(rims * np.float32(2.5), look.uniform(0.7, 2) / steps).clip(0, 1)
        clear = np.bincount(bodies.ravel(), np.where(depth > 1.5 * width, 1, -8).ravel()) > 0
        organelles = (bodies > 0) & clear[bodies] & (depth > 1.5 * width) & inside
        ribbons = depth < width * (1 + 2.5 * (field(radius / 2, radius) + walls / 2).clip(0, 2))
        nuclei = depth > np.maximum(look.uniform(0.4, 0.7) * deepest, 3 * width)
    if kind == "membranes":
        wall = np.maximum(wall, sometimes(0.35, 0.9) * strength * ribbons)  # slanted walls, projected
        ghosts = (
            rims * (1 + field(radius / 4, radius)).clip(0) * sometimes(min(radius / 60, 0.6), 0.35)
        )  # of another layer
        ghosts += (bodies > 0) * np.sin(bodies) ** 2 * sometimes(0.4, 0.4)
        mottling = np.exp(-np.square(field(radius / 10, radius / 2) * between(look, 2, 6)))
        ghosts += mottling * (sometimes(min(radius / 100, 0.3), 0.25) - sometimes(0.3, 0.5))
        content = sometimes(0.8, 1) * np.exp(by_cell(sometimes(0.6, 0.4))) + ghosts
        content += sometimes(0.8, 0.2) * field(0.7, 8) + sometimes(0.4, 2) * (field(1, 3) - 2).clip(0)
        content += (sometimes(0.2, 1.2) - sometimes(0.1, 0.3)) * nuclei
        glow = sometimes(0.6, 0.4) * np.exp(-depth / between(look, 2, radius))
        light = (wall + glow + inside * content).clip(0) + sometimes(0.3, 3)
        light *= np.exp(sometimes(0.8, 0.5) * field(2 * radius, 8 * radius))
    elif kind == "neurites":
        crowded = (by_cell(0.5) + 0.5 * field(3, radius) + look.uniform(0, 1)).clip(0, 1)
        vesicles = np.exp(-4 * (field(1.2, 3) - look.uniform(1, 1.8)) ** 2) * sometimes(0.7, 0.6)
        stain = crowded * (
            vesicles + look.uniform(0.1, 0.6) * (field(0.8, 2) - look.uniform(0, 1.2)).clip(0, 1.5)
        )
        cristae = look.uniform(0.1, 0.5) * np.exp(-3 * field(1.2, 3.5) ** 2) + look.uniform(0.15, 0.6)
        stain = np.where(organelles, cristae * (np.sin(bodies) > -0.8) + sometimes(0.9, 0.9) * rims, stain)
        stain += np.abs(by_cell(look.uniform(0.02, 0.15))) + sometimes(0.7, 0.06) * field(3, 10)
        stain += sometimes(0.6, 0.8) * ~inside + sometimes(0.7, 0.7) * ribbons * (walls > 0.3)  # dark sheets
        oblique = (field(radius / 3, radius) - look.uniform(0.5, 1.5)).clip(0, 1)  # walls cut at a slant
        wall = wall * (1 - oblique) + 0.55 * oblique * np.exp(-0.5 * (depth / width / 2.5) ** 2)
        stain = wall + stain * (1 - wall).clip(0) + look.uniform(0.03, 0.2) * field(0.6, 1.5)
        light, blur = np.exp(-look.uniform(0.7, 2) * stain.clip(-0.15)), min(blur, look.uniform(0.4, 1.2))
    else:
        dome = (depth + 1) / deepest
        body = np.exp(by_cell(look.uniform(0.05, 0.9 if kind == "nuclei" else 0.3)))
        body *= dome ** sometimes(0.6, 0.8) * (1 + sometimes(0.2, 0.8) * np.exp(-depth / 2))
        body *= np.exp(
            sometimes(0.8, 0.25) * field(0.7, 2) + sometimes(0.6, 0.55) * field(radius / 8, radius / 3)
        )
        body *= 1 - sometimes(0.5, 1.2) * ((field(radius / 8, radius / 4) > 1.2) & (dome > 0.3))  # nucleoli
        body *= 1 + sometimes(0.4, 5) * (by_cell(1) > 0.7) * (field(radius / 14, radius / 6) - 0.7).clip(0, 1)
        body *= 1 + sometimes(0.12, 1.5) * (dome > 0.55)  # a nucleus in a dim cell
        body *= 1 - sometimes(0.8, 0.8) * np.exp(-0.5 * (depth / between(look, 0.7, 1 + radius / 8)) ** 2)
        light = inside * body.clip(0.05)
        around = ndi.gaussian_filter(light, between(look, 0.2, 0.6) * min(radius, 20) / steps)
        light += sometimes(0.5, 3) * (field(0.8, radius / 6) - look.uniform(2.8, 3.8)).clip(0)  # debris
        light += sometimes(0.7, 0.3) * field(4 * radius, 20 * radius) + sometimes(0.4, 0.06) * field(
            1, radius
        )
        if kind == "phase":
            processes = np.exp(-np.square(6 * field(radius, 2 * radius)) - depth / radius)
            light += sometimes(0.7, 0.5) * (processes + np.exp(-depth / between(look, 1, 3))) * ~inside / 2
            light += 1 - look.uniform(0.1, 0.9) * around
        elif kind == "stained":
            stroma = look.uniform(0.1, 0.5) * (field(radius / 2, 4 * radius) > look.uniform(-2, 0.3))
            stroma = stroma * (1 + look.uniform(0.1, 0.4) * field(0.8, radius / 2)).clip(0)
            light = np.exp(-look.uniform(0.5, 1.6) * (light + stroma * ~inside))
        else:
            light += sometimes(0.6, 0.6) * around
    light = ndi.gaussian_filter(light, blur / steps ** look.uniform(0.5, 1))
    if len(shape) == 3:  # light from planes that are out of focus
        light += sometimes(0.7, 1.5) * ndi.uniform_filter(
            ndi.uniform_filter(light, (radius / steps + 1).astype(int)), (radius / steps + 1).astype(int)
        )
    light = (light - light.min()) / (np.quantile(light[inside], 0.8) - np.quantile(light, 0.05) + 0.02)
    noise = between(look, 0.006, min(0.04 * radius, 0.3 if kind in ("nuclei", "membranes") else 0.08))
    grain = smooth_noise(shape, sometimes(0.5, 1) / steps, rng)
    light += noise * (look.random() > 0.04) * grain * np.sqrt(1 + sometimes(0.7, 1) * (np.abs(light) - 1))
    light = light.clip(
        np.quantile(light, sometimes(0.15, 0.5) * (1 - inside.mean())),
        np.quantile(light, 1 - sometimes(0.3, 0.02)),
    )
    return np.round(light * between(look, 25, 1000)).astype(np.float32)


def is_dark(kind: str) -> bool:
    """Whether this kind's objects are darker than their outlines."""
    return kind in ("stained", "membranes")

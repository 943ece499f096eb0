"""Generated specimens with known parts, for trying the learner."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..registration.transforms import planar_rotations

# Each organ's centre and half axes, across and along a body 2 long, and its brightness.
_ORGANS = {
    "eye": ((-0.07, -0.70), (0.10, 0.10), 1.0),
    "ear": ((-0.15, -0.38), (0.05, 0.07), 0.1),
    "heart": ((0.17, -0.50), (0.07, 0.06), 0.8),
    "yolk": ((0.15, -0.10), (0.16, 0.23), 0.65),
    "bladder": ((-0.10, 0.10), (0.05, 0.13), 0.1),
    "vent": ((0.10, 0.42), (0.05, 0.05), 0.9),
    "tail spot": ((0.0, 0.80), (0.05, 0.08), 0.9),
}
NAMES = tuple(_ORGANS)


class Larva(NamedTuple):
    """An image, its organs as labels 1 to 7, and their (7, 2) centres. `NAMES` names them."""

    image: np.ndarray
    labels: np.ndarray
    points: np.ndarray


def larva(rng: int | np.random.Generator = 0, *, angle: float | None = None, side: int = 256) -> Larva:
    """A bent larva among debris, of random size and place, turned by `angle` degrees or any way."""
    rng = np.random.default_rng(rng)
    turn = planar_rotations(np.radians(rng.uniform(0, 360) if angle is None else angle))
    size, centre = side * rng.uniform(0.29, 0.38), side * rng.uniform(0.42, 0.58, 2)
    across, along = np.tensordot(turn.T, np.indices((side, side)) - centre[:, None, None], 1) / size
    across -= rng.normal(0, 0.12) * along**2

    body = np.abs(across) < np.sqrt((1 - along**2).clip(0)) * (0.3 - 0.16 * along) + 0.1 * np.exp(
        -20 * along**2
    ) * (across > 0)
    debris = ndi.gaussian_filter(rng.normal(size=body.shape), side / 70)
    light = np.where(body, 0.38 + 0.04 * np.sin(40 * along), 0.08 + 0.6 * (debris > 2 * debris.std()))
    labels = np.zeros(body.shape, np.uint8)
    for label, (place, axes, brightness) in enumerate(_ORGANS.values(), 1):
        (y, x), (height, width) = place + rng.normal(0, 0.015, 2), axes * rng.lognormal(0, 0.08, 2)
        inside = ((across - y) / height) ** 2 + ((along - x) / width) ** 2 < 1
        labels[inside], light[inside] = label, brightness
    image = rng.poisson(120 * ndi.gaussian_filter(light, 1)).astype(np.uint8)
    return Larva(image, labels, np.array(ndi.center_of_mass(labels > 0, labels, range(1, len(NAMES) + 1))))

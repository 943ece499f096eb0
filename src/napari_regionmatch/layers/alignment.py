"""What shows how well two sides are aligned: figures, residuals and a checkerboard."""

import numpy as np

from ..matching.result import Matching
from ..registration.mapping import Mapping
from ..registration.transforms import Affine
from .wording import counted, figure

_ARROW = 0.01  # the share of the field up to which the median residual is magnified
_NIL = 1e-6  # a length that is only a rounding error
_MAGNIFICATIONS = np.array([1, 2, 5, 10, 20, 50])


def length(value: float, matching: Matching) -> str:
    """A distance in B, with its unit."""
    b = matching.tree_b
    unit = matching.metadata.get("unit_b") or "px" * (b.has_pixels and set(b.spacing) == {1})
    rounded = float(f"{value:.2g}") if value > _NIL else 0
    return f"{figure(rounded)} {unit}".strip()


def fit_in_words(matching: Matching) -> list[str]:
    """How far the map bends, and how far it misses the pairs that it was fitted to."""
    mapping = matching.required_mapping()
    if not len(places := mapping.points_a):
        return []
    bend = np.linalg.norm((mapping(places) - Affine(mapping.affine)(places)) * mapping.spacing_b, axis=1)
    median, most = (length(value, matching) for value in np.quantile(mapping.residuals, [0.5, 0.95]))
    return [
        f"It bends by up to {length(bend.max(), matching)}" if bend.max() > _NIL else "It does not bend",
        f"Residuals of {counted(len(places), 'pair')}: median {median}, 95% within {most}",
    ]


def landmark_misses(matching: Matching) -> np.ndarray:
    """(K,) how far from its partner in B each landmark of A lands, in B's units."""
    sources, targets = matching.landmarks
    return np.linalg.norm((matching.map_points(sources) - targets) * matching.tree_b.spacing, axis=1)


def residual_arrows(mapping: Mapping) -> tuple[np.ndarray, int]:
    """(K, 2, ndim) vectors on A's pixels towards each point's partner, and how much to magnify them."""
    arrows = mapping.inverse(mapping.points_b) - mapping.points_a
    usual = np.median(np.linalg.norm(arrows, axis=1))
    fitting = _MAGNIFICATIONS[_MAGNIFICATIONS * usual <= _ARROW * np.ptp(mapping.points_a, axis=0).max()]
    return np.stack([mapping.points_a, arrows], 1), int(fitting.max(initial=1))


def squares(shape: tuple[int, ...], count: int) -> np.ndarray:
    """A checkerboard for the planes of an image, with `count` squares along its longer side.

    >>> squares((2, 4), 2).astype(int).tolist()
    [[0, 0, 1, 1], [0, 0, 1, 1]]
    """
    rows, columns = (np.arange(size) * count // max(shape[-2:]) % 2 == 1 for size in shape[-2:])
    return rows[:, None] ^ columns

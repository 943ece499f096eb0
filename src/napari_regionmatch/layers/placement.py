"""Where a pixel grid lies in the viewer's world, and how B is moved beside or onto A."""

from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

import numpy as np

from ..matching.result import Matching
from ..registration.transforms import Affine

_LENGTHS = ("nm", "µm", "um", "mm", "cm", "m")
_GAP = 0.03  # between A and B, as a share of their mean width
_WORTH_STACKING = 1.1  # times larger, that both must show for B to go below A
_MAX_TILT = np.sin(np.radians(20))  # past this, B's planes have little in common with A's


@dataclass(frozen=True, eq=False)
class LayerPlacement:
    """A layer's transform: `scale`, then `translate`, then `affine`, which includes rotation and shear."""

    scale: np.ndarray
    translate: np.ndarray
    affine: np.ndarray
    units: tuple[str, ...] | None = None
    axis_labels: tuple[str, ...] | None = None

    @classmethod
    def of_side(cls, matching: Matching, side: int) -> "LayerPlacement":
        """Where the layer that was matched lay; for a result from a script, at the origin."""
        letter, spacing = "ab"[side], (matching.tree_a, matching.tree_b)[side].spacing
        if saved := matching.metadata.get(f"placement_{letter}"):
            return cls.from_json(saved)
        return cls.at_origin(spacing, matching.metadata.get(f"unit_{letter}"))

    @classmethod
    def at_origin(cls, spacing: tuple[float, ...], unit: str | None) -> "LayerPlacement":
        units = (unit,) * len(spacing) if unit in _LENGTHS else None
        return cls(np.array(spacing), np.zeros(len(spacing)), np.eye(len(spacing) + 1), units)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "LayerPlacement":
        scale, translate, affine = (np.array(saved[name], float) for name in ("scale", "translate", "affine"))
        return cls(scale, translate, affine, tuple(saved["units"]), tuple(saved["axis_labels"]))

    def stacked(
        self, scale: float = 1, translate: float = 0, unit: str = "pixel", label: str = "image"
    ) -> "LayerPlacement":
        """Behind one more axis."""
        ndim, affine = len(self.scale), np.eye(len(self.affine) + 1)
        affine[1:, 1:] = self.affine
        units, labels = self.units or ("pixel",) * ndim, self.axis_labels or "zyx"[-ndim:]
        return LayerPlacement(
            np.r_[scale, self.scale],
            np.r_[translate, self.translate],
            affine,
            (unit, *units),
            (label, *labels),
        )

    def to_json(self) -> dict[str, Any]:
        """As plain lists, for `Matching.metadata`."""
        return {name: np.asarray(value).tolist() for name, value in asdict(self).items()}

    @property
    def matrix(self) -> np.ndarray:
        """Pixels to world coordinates, as a homogeneous matrix."""
        return self.affine @ translation(self.translate) @ np.diag([*self.scale, 1])

    @property
    def spacing(self) -> np.ndarray:
        """A pixel's size in the world along each of its axes."""
        return np.linalg.norm(self.matrix[:-1, :-1], axis=0)

    def keywords(self) -> dict[str, Any]:
        """Arguments that put a new layer here."""
        return asdict(self)


def translation(offset: np.ndarray) -> np.ndarray:
    """The homogeneous matrix that moves by `offset`."""
    matrix = np.eye(len(offset) + 1)
    matrix[:-1, -1] = offset
    return matrix


def transformed(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., ndim) points after a homogeneous matrix."""
    return Affine(matrix)(points)


def bounds(matrix: np.ndarray, box: np.ndarray) -> np.ndarray:
    """(2, ndim) the lowest and highest corner around a transformed box."""
    corners = transformed(matrix, np.array(list(product(*box.T))))
    return np.array([corners.min(0), corners.max(0)])


def in_one_space(places: list[np.ndarray]) -> list[np.ndarray]:
    """Equally many points of each side. A plane shows at every depth, so it takes the depths of a stack."""
    deepest = max(places, key=lambda points: points.shape[-1], default=np.empty(0))
    return [np.concatenate([deepest[..., : -points.shape[-1]], points], -1) for points in places]


def beside(box_a: np.ndarray, box_b: np.ndarray, canvas: tuple[int, int]) -> np.ndarray:
    """The move that puts the second box right of the first; or below, if both then show much larger."""
    sizes = np.ptp([box_a, box_b], axis=1)[:, -2:]
    below, right = (np.max(np.where(along, sizes.sum(0), sizes.max(0)) / canvas) for along in np.eye(2))
    axis = -2 if right > _WORTH_STACKING * below else -1
    offset = box_a.mean(0) - box_b.mean(0)
    offset[axis] += (1 + _GAP) * sizes[:, axis].mean()
    return translation(offset)


def within_planes(move: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    """As much of `move` as keeps planes level, since napari cannot draw tilted ones. `pivot` lands true."""
    level = move.copy()
    if len(pivot) == 3:
        level[0, 1:3] = level[1:3, 0] = 0
        if np.linalg.norm(move[0, 1:3]) > _MAX_TILT * np.linalg.norm(move[0, :3]):
            level = np.eye(4)
    return translation(transformed(move, pivot) - transformed(level, pivot)) @ level

"""A result's mapping for other tools: as affine matrices, and as BigWarp's landmarks."""

import csv
import json
from pathlib import Path

import numpy as np

from .._files import atomic, write_text
from ..matching.result import Matching
from ..registration.transforms import Affine

LANDMARKS = 200  # BigWarp's spline takes time cubic in their number


def write_affine(matching: Matching, path: Path) -> None:
    """Write the best affine as JSON, in pixels and in physical units."""
    mapping = matching.required_mapping()
    physical = _to_physical(matching, "b") @ mapping.affine @ np.linalg.inv(_to_physical(matching, "a"))
    about = {
        "axes": list("zyx"[-len(mapping.shape_a) :]),
        "pixels_a_to_b": mapping.affine.tolist(),
        "pixels_b_to_a": np.linalg.inv(mapping.affine).tolist(),
        "physical_a_to_b": physical.tolist(),
        "rotation_degrees": mapping.rotation,
        "scale": mapping.scale,
        "mirrored": mapping.mirrored,
    }
    write_text(path, "{\n" + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in about.items()) + "\n}\n")


def write_landmarks(matching: Matching, path: Path) -> None:
    """Write `landmarks` as BigWarp's CSV."""
    rows = landmarks(matching).tolist()
    with atomic(path) as scratch, scratch.open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(
            [f"Pt-{k}", "true", *row] for k, row in enumerate(rows)
        )


def landmarks(matching: Matching) -> np.ndarray:
    """Rows of physical x, y and z in the moving image (B), and then in the target (A)."""
    mapping = matching.required_mapping()
    points = mapping.points_a
    if len(points) <= len(mapping.shape_a) + 1:  # too few to fix a transform: add the image's corners
        corners = np.indices((2,) * len(mapping.shape_a)).reshape(len(mapping.shape_a), -1).T
        points = np.r_[points, corners * mapping.shape_a]
    points = spread_out(points, LANDMARKS)
    moving = mapping(points) * mapping.spacing_b + _origin(matching, "b")
    target = points * mapping.spacing_a + _origin(matching, "a")
    return np.c_[moving[:, ::-1], target[:, ::-1]]


def spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` distinct points, each the farthest from those before."""
    chosen, gaps = list[int](), np.full(len(points), np.inf)
    while len(chosen) < count and gaps.max() > 0:
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, ((points - points[chosen[-1]]) ** 2).sum(1))
    return points[chosen]


def _origin(matching: Matching, side: str) -> np.ndarray:
    return np.array(matching.metadata.get(f"origin_{side}") or 0.0)


def _to_physical(matching: Matching, side: str) -> np.ndarray:
    spacing = getattr(matching.mapping, f"spacing_{side}")
    return Affine.through(np.diag(spacing), np.zeros(len(spacing)), _origin(matching, side)).matrix

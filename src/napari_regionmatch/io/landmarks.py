"""A result's mapping for other tools, as affine matrices and BigWarp's landmarks; and a user's landmarks."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd

from .._files import atomic, write_text
from ..matching.result import Matching
from ..problem import checked_landmarks
from ..registration.transforms import Affine
from .tables import read_table, write_table

LANDMARKS = 200  # BigWarp's spline takes time cubic in their number


def write_affine(matching: Matching, path: Path) -> None:
    """Write the best affine as JSON, in pixels and in physical units."""
    mapping = matching.required_mapping()
    physical = _to_physical(matching, "b") @ mapping.affine @ np.linalg.inv(_to_physical(matching, "a"))
    inverse = np.linalg.inv(mapping.affine) if mapping.tilt is None else mapping.inverse.affine
    about = {
        "axes": list("zyx"[-max(len(mapping.shape_a), len(mapping.shape_b)) :]),
        "pixels_a_to_b": mapping.affine.tolist(),
        "pixels_b_to_a": inverse.tolist(),
        "physical_a_to_b": physical.tolist(),
        "rotation_degrees": mapping.rotation,
        "scale": mapping.scale,
        "mirrored": mapping.mirrored,
    } | ({} if mapping.tilt is None else {"depth_planes": mapping.depth, "tilt_degrees": mapping.tilt})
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
    if mapping.tilt is not None:
        raise ValueError("BigWarp needs two planes or two stacks, not one of each.")
    points = mapping.points_a
    if len(points) <= len(mapping.shape_a) + 1:  # too few to fix a transform: add the image's corners
        corners = np.indices((2,) * len(mapping.shape_a)).reshape(len(mapping.shape_a), -1).T
        points = np.r_[points, corners * mapping.shape_a]
    points = spread_out(points, LANDMARKS)
    moving = mapping(points) * mapping.spacing_b + _origin(matching, "b")
    target = points * mapping.spacing_a + _origin(matching, "a")
    return np.c_[moving[:, ::-1], target[:, ::-1]]


def read_landmarks(path: Path, matching: Matching) -> np.ndarray:
    """(2, K, ndim) pixels of a result's two sides, from BigWarp's CSV or from a table of pixels."""
    ndim = matching.tree_a.ndim
    if (rows := _bigwarp_rows(path)) is None:
        table = read_table(path, _columns(3))
        if not set(columns := _columns(ndim)) <= set(table):
            raise ValueError(f"{path} is not BigWarp's, and so needs the columns {', '.join(columns)}.")
        numbers = table[columns].apply(lambda cells: pd.to_numeric(cells.str.replace(",", "."), "coerce"))
        if (lacking := numbers.isna().any(axis=1)).any():
            raise ValueError(f"Line {lacking.idxmax()} of {path} lacks a number.")
        pixels = numbers.to_numpy(float).reshape(-1, 2, ndim).swapaxes(0, 1)
    elif any(len(row) != 2 * ndim for row in rows):
        raise ValueError(f"The landmarks of {path} are not {ndim}D, as the images are.")
    else:
        places = np.reshape(rows, (-1, 2, ndim))[:, ::-1, ::-1].swapaxes(0, 1)
        trees = matching.tree_a, matching.tree_b
        pixels = np.array([(x - _origin(matching, k)) / t.spacing for k, x, t in zip("ab", places, trees)])
    if not pixels.size:
        raise ValueError(f"{path} holds no landmarks.")
    return checked_landmarks(pixels, matching.tree_a, matching.tree_b)


def count_landmarks(path: Path) -> int:
    """How many pairs `read_landmarks` would give."""
    rows = _bigwarp_rows(path)
    return len(read_table(path, _columns(3)) if rows is None else rows)


def write_own_landmarks(matching: Matching, path: Path) -> None:
    """Write the user's landmarks as the table of pixels that `read_landmarks` reads."""
    write_table(
        path, pd.DataFrame(np.hstack(list(matching.landmarks)), columns=_columns(matching.tree_a.ndim))
    )


def _columns(ndim: int) -> list[str]:
    return [f"{axis}_{side}" for side in "ab" for axis in "zyx"[-ndim:]]


def _bigwarp_rows(path: Path) -> list[list[float]] | None:
    """The coordinates of the pairs that are active and complete; None if the file is not BigWarp's."""
    if path.suffix.lower() != ".csv" or not path.is_file():
        return None
    rows = list(filter(None, csv.reader(path.read_text("utf-8-sig", "replace").splitlines())))
    if not rows or not all(len(row) > 2 and row[1].lower() in ("true", "false") for row in rows):
        return None
    try:
        places = [list(map(float, row[2:])) for row in rows if row[1].lower() == "true"]
    except ValueError as error:
        raise ValueError(f"In {path}: {error}.") from None
    return [row for row in places if np.isfinite(row).all()]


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

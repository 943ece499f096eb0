"""Tables of marked points, and the picture of a learned graph."""

from collections import Counter
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from .._files import FilePath
from ..parts.model import GraphModel
from .summaries import SUMMARY, without_summaries
from .tables import as_coordinates, read_table

_SPECIMEN = ("image", "specimen")
_PART = ("part", "point", "name")
_AXES = (("plane", "z"), ("row", "y"), ("column", "x"))
_MOST_NAMED = 40  # parts; more names would hide the graph
GRAPH_WIDTH, NODE_BLUE = 640, (0, 114, 178)
# As shares of the picture's width:
_GRAPH, _MARGINS, _LARGEST_NODE = 0.76, 0.2, 0.026
_CROWDED_NODES = 0.1  # over the root of their number, the radius at which nodes do not yet touch
_TALLEST = 0.7  # the graph's height over its width
_FAINTEST_NODE = 0.25  # of the largest's radius


def read_marks(path: FilePath) -> pd.DataFrame:
    """A table of points with the columns `specimen`, `part` (perhaps empty) and 2 or 3 coordinates.

    `attrs["images"]` says whether the specimens are the names of image files.
    """
    cells = read_table(path, [*_SPECIMEN, *_PART, *(name for names in _AXES for name in names)])
    specimen, part, *axes = (
        next((n for n in names if n in cells), None) for names in (_SPECIMEN, _PART, *_AXES)
    )
    if None in axes[1:]:
        raise ValueError(f"{path} needs the columns row and column, or y and x.")
    coordinates = [axis for axis in axes if axis]
    if specimen:  # one unnamed point is no specimen
        lone = cells[~cells[specimen].duplicated(keep=False) & (cells.get(part, "") == "")][specimen]
        cells = without_summaries(cells, lone[lone.str.fullmatch(SUMMARY).astype(bool)])
    marks = pd.DataFrame(
        {"specimen": _specimens(cells, specimen) if specimen else Path(path).name}, cells.index
    )
    marks["part"] = cells[part] if part else ""
    marks[coordinates] = as_coordinates(cells, coordinates)
    marks.attrs["images"] = specimen == "image"
    return marks


def _specimens(cells: pd.DataFrame, column: str) -> pd.Series:
    """Each row's specimen. A slip in a name must not make two specimens of one."""
    names, path = cells[column], cells.attrs["path"]
    if (names == "").any():
        raise ValueError(f"Line {(names == '').idxmax()} of {path} names no {column}.")
    names = names.groupby(names.map(lambda name: " ".join(normalize("NFKC", name).split()))).transform(
        "first"
    )
    first = names.groupby(names.map(lambda name: _key(name).rstrip("."))).transform("first")
    if (differs := names != first).any():
        line = differs.idxmax()
        raise ValueError(
            f"Line {line} of {path}: is {names[line]!r} the {column} {first[line]!r}? Spell them alike if "
            "so, and further apart if not."
        )
    return names


def aligned_marks(
    examples: dict[str, tuple[np.ndarray, list[str]]],
) -> tuple[list[np.ndarray], list[str] | None]:
    """Each example's points and their part names, as the `points` and `names` of `learn_graph`.

    Named points may come in any order and lack parts. Unnamed ones are taken in their order.
    """
    if not any(any(names) for _, names in examples.values()):
        if len({len(points) for points, _ in examples.values()}) > 1:
            counts = ", ".join(
                f"{title} has {len(points)}" for title, (points, _) in list(examples.items())[:8]
            )
            raise ValueError(
                f"The examples have unequal numbers of points: {counts}. "
                "Mark the same parts in the same order, or give each point the name of its part."
            )
        return [points for points, _ in examples.values()], None
    spelling = {_key(name): name for _, names in reversed(examples.values()) for name in reversed(names)}
    uses = Counter(_key(name) for _, names in examples.values() for name in names)
    aligned = []
    for title, (points, names) in examples.items():
        keys = pd.Index([_key(name) for name in names])
        if not all(names):
            raise ValueError(f"A point of {title} has no part name, though others have.")
        if keys.has_duplicates:
            raise ValueError(f"{title} has two points for the part {names[keys.duplicated().argmax()]!r}.")
        aligned.append(pd.DataFrame(points, keys).reindex(list(uses)).to_numpy())
    if len(examples) > 1 and (once := [spelling[part] for part in uses if uses[part] == 1]):
        raise ValueError(
            f"Only one example has a part called {once[0]!r}. Mend its spelling, or mark it twice."
        )
    return aligned, [spelling[part] for part in uses]


def _key(name: str) -> str:
    return normalize("NFKC", name).casefold()


def graph_picture(model: GraphModel, width: int = GRAPH_WIDTH) -> Image.Image:
    """The parts at their mean places. Heavier parts are larger, and heavier edges darker.

    A graph with no way up lies on its long side, and a 3D one is seen along its thinnest direction.
    """
    places, (nodes, edges), fine = model.shape.mean, model.strengths(), 2 * width
    if model.ndim == 3 or model.rotate:
        axes = np.linalg.svd(places.T @ places)[2][1::-1]
        axes[0] *= np.sign(np.linalg.det(axes[:, -2:])) or 1  # turned, never mirrored
        places = places @ axes.T
    spans = np.ptp(places, axis=0) + 1e-9
    places = (places - places.min(0)) * _GRAPH * fine / max(spans[1], spans[0] / _TALLEST)
    height = int(places[:, 0].max() + _MARGINS * fine)
    corners = (places + (np.array([height, fine]) - places.max(0)) / 2)[:, ::-1]

    picture = Image.new("RGB", (fine, height), "white")
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(fine // 26)
    for edge in np.argsort(edges):
        grey = int(235 - 215 * edges[edge] ** 2)
        pen.line(corners[model.shape.edges[edge]].ravel().tolist(), (grey,) * 3, fine // 250 + 1)
    radii = fine * np.interp(nodes, (0, 1), (_FAINTEST_NODE, 1))
    radii *= min(_LARGEST_NODE, _CROWDED_NODES / np.sqrt(len(nodes)))
    for corner, radius in zip(corners, radii):
        pen.ellipse([*(corner - radius), *(corner + radius)], NODE_BLUE, "white")
    for name, corner, radius in zip(model.names if len(nodes) <= _MOST_NAMED else (), corners, radii):
        above = corner[1] <= np.median(corners[:, 1])
        spot = (corner[0], corner[1] + (radius + 2) * (-1 if above else 1))
        text = " ".join(name.split())[:14]
        pen.text(spot, text, "black", font, "md" if above else "ma", stroke_width=3, stroke_fill="white")
    return picture.reduce(2)

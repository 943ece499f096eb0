"""One side's regions as ImageJ ROIs and as QuPath GeoJSON, on the pixels of the full-size image."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._files import FilePath, atomic, write_text
from ..layers.colours import match_colours
from ..layers.outlines import Tracer
from ..matching.result import Matching
from ..progress import report

_MOVE, _LINE, _CLOSE = 0, 1, 4  # the steps of a path, in Java's PathIterator
_POLYGON_REACH = 2**15  # a plain ROI holds its corners in 16 bits


class _Region(NamedTuple):
    name: str
    plane: int | None
    polygons: list[list[np.ndarray]]  # rings of (x, y)
    colour: list[int]
    kind: str
    numbers: dict[str, float]


def write_rois(matching: Matching, path: FilePath, side: str) -> None:
    """A zip for ImageJ's ROI Manager: one ROI for each object and plane, named by its id."""
    from roifile import ROI_TYPE, ImagejRoi, roiwrite

    time, stack = matching.metadata.get(f"time_{side}"), matching.metadata.get(f"stack_{side}", {})
    flat = getattr(matching, f"tree_{side}").ndim == 2

    def as_roi(region: _Region) -> ImagejRoi:
        rings = [np.rint(ring).astype(np.int32) for polygon in region.polygons for ring in polygon]
        corners = np.concatenate(rings)
        (left, top), (right, bottom) = corners.min(0).tolist(), corners.max(0).tolist()
        roi = ImagejRoi(
            name=region.name if flat else f"{region.name}-z{region.plane}",
            left=left,
            top=top,
            right=right,
            bottom=bottom,
            stroke_color=bytes([255, *region.colour]),
        )
        roi.position, roi.z_position, roi.t_position = _positions(region.plane, time, stack)
        roi.properties = {"kind": region.kind, **region.numbers}
        if len(rings) == 1 and max(right, bottom, len(corners)) < _POLYGON_REACH:
            roi.roitype, roi.n_coordinates = ROI_TYPE.POLYGON, len(corners)
            roi.integer_coordinates = corners - [left, top]
        else:  # a composite, for holes and separate parts
            steps = [np.c_[[_MOVE] + [_LINE] * (len(ring) - 1), ring] for ring in rings]
            roi.multi_coordinates = np.concatenate(
                [np.append(step, _CLOSE) for step in steps], dtype=np.float32
            )
            roi.roitype, roi.shape_roi_size = ROI_TYPE.RECT, len(roi.multi_coordinates)
        return roi

    with atomic(path) as scratch:
        roiwrite(scratch, map(as_roi, _regions(matching, side)), mode="w")


def _positions(plane: int | None, time: int | None, stack: dict[str, int]) -> tuple[int, int, int]:
    """ImageJ's position in a plain stack, and its z and t in a hyperstack. They count from 1; 0 is unset."""
    z, t = (0 if k is None or stack.get(axis) == 1 else k + 1 for axis, k in (("Z", plane), ("T", time)))
    if (z and t) or sum(size > 1 for size in stack.values()) > 1:
        return 0, z, t
    return z or t, z, 0  # given a t, ImageJ would ignore the plain position


def write_geojson(matching: Matching, path: FilePath, side: str) -> None:
    """Objects for QuPath: named by id, classified by kind, with the match's id as a measurement."""
    time = matching.metadata.get(f"time_{side}")
    has_masks = getattr(matching, f"tree_{side}").n_masks

    def as_feature(region: _Region) -> str:
        polygons = [[ring[np.arange(-1, len(ring))].tolist() for ring in p] for p in region.polygons]
        geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": polygons}
        if len(polygons) == 1:
            geometry = {"type": "Polygon", "coordinates": polygons[0]}
        if region.plane or time:
            geometry["plane"] = {"c": -1, "z": region.plane or 0, "t": time or 0}
        properties = {
            "objectType": "detection" if has_masks else "annotation",
            "name": region.name,
            "color": region.colour,
            "classification": {"name": region.kind},
            "measurements": region.numbers,
        }
        return json.dumps({"type": "Feature", "geometry": geometry, "properties": properties})

    features = ",\n".join(map(as_feature, _regions(matching, side)))
    write_text(path, f'{{"type": "FeatureCollection", "features": [\n{features}\n]}}\n')


def _regions(matching: Matching, side: str) -> Iterator[_Region]:
    tree, table = getattr(matching, f"tree_{side}"), matching.table(nodes=True)
    table["colour"] = np.rint(255 * match_colours(table)[:, :3]).astype(int).tolist()
    table = table[table[f"node_{side}"] >= 0].drop_duplicates(f"node_{side}")
    rows = table.to_dict("records")
    shrink = np.array(matching.metadata.get(f"shrink_{side}", [1, 1]))[:-3:-1]
    outlines = Tracer(tree).outlines(table[f"node_{side}"].to_numpy())
    for (owner, plane), pieces in groupby(outlines, lambda piece: piece[:2]):
        report("Writing outlines", owner / len(rows))
        row = rows[owner]
        label = row[f"label_{side}"]
        numbers = {"label": label, **{name: row[name] for name in ("match_id", "level", "confidence")}}
        yield _Region(
            f"level{row['level']}-{label}" if tree.n_masks > 1 else str(label),
            plane if tree.ndim == 3 else matching.metadata.get(f"plane_{side}"),
            [[ring[::-1, ::-1] * shrink for ring in rings] for *_, rings in pieces],
            row["colour"],
            row["kind"],
            {name: value for name, value in numbers.items() if pd.notna(value)},
        )

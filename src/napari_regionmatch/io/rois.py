"""One side's regions as ImageJ ROIs and as QuPath GeoJSON, on the pixels of the full-size image."""

import json
from collections.abc import Iterator
from io import BytesIO
from typing import Any, NamedTuple
from urllib.parse import quote
from zipfile import ZipFile, ZipInfo

import numpy as np
import pandas as pd

from .._files import FilePath, atomic
from ..layers.colours import PALETTE, colour_numbers
from ..layers.outlines import Tracer
from ..matching.result import Matching
from ..progress import report
from ..tree.tree import Tree, ranges
from .lists.polygons import PIXEL_CENTRE
from .text_columns import Text, as_bytes, as_text, concatenated, decimals, joined

_MOVE, _LINE, _CLOSE = 0, 1, 4  # the steps of a path, in Java's PathIterator
_POLYGON_REACH = 2**15  # a plain ROI holds its corners in 16 bits
_SUBPIXEL_VERSION = 228  # the fractions of corners are ignored in files of an old version
_AT_ONCE = 1000  # objects, so that the arrays of their corners stay small
_DIGITS = 12  # of a coordinate
_RGB = np.rint(255 * PALETTE[:, :3]).astype(int).tolist()


class _Shapes(NamedTuple):
    """Polygons as ragged arrays, or centres as rings of one corner. A region is one object in one plane.

    Each of the `starts` gives the ranges of rows in the array before it. No ring repeats its first corner.
    """

    corners: np.ndarray  # (x, y), and for centres in 3D (x, y, z)
    ring_starts: np.ndarray
    polygon_starts: np.ndarray
    region_starts: np.ndarray
    owners: np.ndarray  # each region's position among the nodes
    planes: np.ndarray

    @property
    def are_points(self) -> bool:
        return len(self.corners) == len(self.owners)


def write_rois(matching: Matching, path: FilePath, side: str) -> None:
    """A zip for ImageJ's ROI Manager: one ROI for each object and plane, named by its id."""
    time, stack = matching.metadata.get(f"time_{side}"), matching.metadata.get(f"stack_{side}", {})
    with ZipFile(buffer := BytesIO(), "w") as archive:
        for rows, shapes in _regions(matching, side):
            names = rows["name"].tolist()
            if getattr(matching, f"tree_{side}").ndim == 3:
                names = [f"{name}-z{plane}" for name, plane in zip(names, shapes.planes.tolist())]
            notes = concatenated("kind: ", as_text(rows["kind"]), "\n", _numbers(rows, "{}: ", "\n"), "\n")
            if shapes.corners.shape[1] == 3:  # a ROI's position is a whole plane
                notes = concatenated(notes, "z: ", decimals(shapes.corners[:, 2]), "\n")
            about = zip(names, rows["plane"].tolist(), rows["colour"].tolist(), notes.to_pylist())
            for roi, (name, plane, colour, note) in zip(_as_rois(shapes), about):
                roi.name, roi.stroke_color, roi.props = name, bytes([255, *_RGB[colour]]), note
                roi.position, roi.z_position, roi.t_position = _positions(plane, time, stack)
                archive.writestr(ZipInfo(f"{quote(name, ' +,()')}.roi"), roi.tobytes())
    with atomic(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def _as_rois(shapes: _Shapes) -> Iterator[Any]:
    from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

    corners, first_rings = shapes.corners[:, :2], shapes.polygon_starts[shapes.region_starts]
    pixels, starts = np.rint(corners).astype(np.int64), shapes.ring_starts[first_rings]
    lows, highs = (extreme.reduceat(pixels, starts[:-1]) for extreme in (np.minimum, np.maximum))
    fits = np.c_[abs(lows), highs, np.diff(starts)].max(1) < _POLYGON_REACH
    offsets, exact = pixels - lows.repeat(np.diff(starts), 0), bool((pixels == corners).all())
    boxes, rings, spans = np.c_[lows, highs].tolist(), first_rings.tolist(), starts.tolist()
    for k, (left, top, right, bottom) in enumerate(boxes):
        roi, own = ImagejRoi(left=left, top=top, right=right, bottom=bottom), slice(spans[k], spans[k + 1])
        if shapes.are_points or (rings[k + 1] - rings[k] == 1 and fits[k]):
            roi.roitype = ROI_TYPE.POINT if shapes.are_points else ROI_TYPE.POLYGON
            roi.n_coordinates, roi.integer_coordinates = own.stop - own.start, offsets[own]
            if not (exact and fits[k]):
                roi.version = max(roi.version, _SUBPIXEL_VERSION)
                roi.options, roi.subpixel_coordinates = ROI_OPTIONS.SUB_PIXEL_RESOLUTION, corners[own]
        else:  # a composite, for holes and separate parts
            ends = shapes.ring_starts[rings[k] : rings[k + 1] + 1] - own.start
            steps = np.full((ends[-1], 3), _LINE, np.float32)
            steps[ends[:-1], 0], steps[:, 1:] = _MOVE, corners[own]
            roi.multi_coordinates = np.insert(steps.ravel(), 3 * ends[1:], _CLOSE)
            roi.roitype, roi.shape_roi_size = ROI_TYPE.RECT, len(roi.multi_coordinates)
        yield roi


def _positions(plane: int | None, time: int | None, stack: dict[str, int]) -> tuple[int, int, int]:
    """ImageJ's position in a plain stack, and its z and t in a hyperstack. They count from 1; 0 is unset."""
    z, t = (0 if k is None or stack.get(axis) == 1 else k + 1 for axis, k in (("Z", plane), ("T", time)))
    if (z and t) or sum(size > 1 for size in stack.values()) > 1:
        return 0, z, t
    return z or t, z, 0  # given a t, ImageJ would ignore the plain position


def write_geojson(matching: Matching, path: FilePath, side: str) -> None:
    """Objects for QuPath: named by id, classified by kind, with the match's id as a measurement."""
    time = matching.metadata.get(f"time_{side}") or 0
    role = "detection" if getattr(matching, f"tree_{side}").n_masks else "annotation"
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(b'{"type": "FeatureCollection", "features": [\n')
        for k, (rows, shapes) in enumerate(_regions(matching, side)):
            planes = [
                f', "plane": {{"c": -1, "z": {z or 0}, "t": {time}}}' * bool(z or time) for z in rows["plane"]
            ]
            features = concatenated(
                *('{"type": "Feature", "geometry": {', _geometries(shapes), as_text(planes)),
                f'}}, "properties": {{"objectType": "{role}", "name": ',
                as_text(list(map(json.dumps, rows["name"].tolist()))),
                *(', "color": ', as_text(list(map(str, _RGB))).take(rows["colour"].to_numpy())),
                *(', "classification": {"name": "', as_text(rows["kind"])),
                *('"}, "measurements": {', _numbers(rows, '"{}": ', ", "), "}}}"),
            )
            file.write(b",\n" * (k > 0) + as_bytes(features, ",\n"))
        file.write(b"\n]}\n")


def _geometries(shapes: _Shapes) -> Text:
    """Each region's type and coordinates."""
    corners, sizes = shapes.corners, np.diff(shapes.ring_starts)
    axes = (as_text(x) if x.dtype.kind == "i" else decimals(x, _DIGITS) for x in corners.T)
    places = concatenated(*axes, between=",")
    if shapes.are_points:
        return concatenated('"type": "Point", "coordinates": [', places, "]")
    rings = concatenated(
        joined(places, shapes.ring_starts, "],["), places.take(sizes.cumsum() - sizes), between="],["
    )
    regions = joined(joined(rings, shapes.polygon_starts, "]],[["), shapes.region_starts, "]]],[[[")
    several = (np.diff(shapes.region_starts) > 1).astype(int)
    heads = as_text(['"type": "Polygon", "coordinates": [[[', '"type": "MultiPolygon", "coordinates": [[[['])
    return concatenated(heads.take(several), regions, as_text(["]]]", "]]]]"]).take(several))


def _numbers(rows: pd.DataFrame, key: str, between: str) -> Text:
    """Each row's confidence, if it has one, and its other numbers, each after its name as a `key`."""
    known = rows["confidence"].notna().to_numpy().astype(int)
    parts = [as_text(["", key.format("confidence")]).take(known), decimals(rows["confidence"].to_numpy())]
    whole = [name for name in ("label", "level", "match_id") if rows[name].dtype.kind == "i"]
    numbers = (concatenated(key.format(name), as_text(rows[name].to_numpy(np.int64))) for name in whole)
    return concatenated(*parts, as_text(["", between]).take(known), concatenated(*numbers, between=between))


def _regions(matching: Matching, side: str) -> Iterator[tuple[pd.DataFrame, _Shapes]]:
    """Some of the regions at a time, with a row of the table for each."""
    tree, table = getattr(matching, f"tree_{side}"), matching.table(nodes=True)
    table = table.assign(
        colour=colour_numbers(table), node=table[f"node_{side}"], label=table[f"label_{side}"]
    )
    table = table[table["node"] >= 0].drop_duplicates("node")
    table["name"] = table["label"].astype(str)
    if tree.n_masks > 1:
        table["name"] = "level" + table["level"].astype(str) + "-" + table["name"]
    table["plane"] = matching.metadata.get(f"plane_{side}")
    shrink = np.array(matching.metadata.get(f"shrink_{side}", [1, 1]))[:-3:-1]
    tracer = Tracer(tree) if tree.has_pixels else None
    for start in range(0, len(table), _AT_ONCE):
        report("Writing outlines", start / len(table))
        rows = table.iloc[start : start + _AT_ONCE]
        nodes = rows["node"].to_numpy()
        shapes = _traced(tracer, nodes) if tracer else _as_given(tree, nodes)
        if (shrink != 1).any():
            shapes = shapes._replace(corners=shapes.corners * np.r_[shrink, 1][: shapes.corners.shape[1]])
        if len(rows := rows.iloc[shapes.owners]):
            yield rows.assign(plane=shapes.planes) if tree.ndim == 3 else rows, shapes


def _traced(tracer: Tracer, nodes: np.ndarray) -> _Shapes:
    found = tracer.outlines(nodes)
    starts, sizes = found.ring_starts, np.diff(found.ring_starts)
    backwards = np.repeat(starts[1:] - 1, sizes) - ranges(0 * sizes, sizes)  # as GeoJSON winds its rings
    firsts = np.flatnonzero(np.diff(found.owners, prepend=-1) | np.diff(found.planes, prepend=-1))
    corners, regions = found.corners[backwards, ::-1], np.r_[firsts, len(found)]
    return _Shapes(corners, starts, found.polygon_starts, regions, found.owners[firsts], found.planes[firsts])


def _as_given(tree: Tree, nodes: np.ndarray) -> _Shapes:
    each = np.arange(len(nodes) + 1)
    if tree.polygons is None:
        centres = tree.moments[nodes].centroid / tree.spacing
        return _Shapes(centres[:, ::-1], each, each, each, each[:-1], np.rint(centres[:, 0]).astype(int))
    import shapely

    parts, of_parts = shapely.get_parts(tree.polygons[nodes], return_index=True)
    rings, of_rings = shapely.get_rings(parts, return_index=True)
    corners, of_corners = shapely.get_coordinates(rings, return_index=True)
    opened = np.diff(of_corners, append=-1) == 0
    starts = (np.r_[0, np.bincount(owners).cumsum()] for owners in (of_corners[opened], of_rings, of_parts))
    ring_starts, polygon_starts, region_starts = starts
    return _Shapes(
        corners[opened] + PIXEL_CENTRE, ring_starts, polygon_starts, region_starts, each[:-1], each[:-1]
    )

"""Polygons and points from GeoJSON, from ImageJ's ROIs, and from tables of vertices or geometries."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..._text import read_text
from ...tree.columns import centres_in, columns_named, id_columns, ids_and_measurements
from ..images import FilePart
from ..tables import NoHeader
from .centres import read_objects_table

DRAWINGS = (".geojson", ".geojson.gz", ".json", ".zip", ".roi")
PIXEL_CENTRE = 0.5  # where ImageJ and QuPath put the centre of the first pixel, which for us is 0
_OF_A_MATCH = ("match_id", "level", "confidence")  # what our own exports add to each object
_OVAL_CORNERS = 64
_GEOMETRY, _PLANE, _TIME = "<geometry>", "<plane>", "<time>"  # columns beside the user's own


def read_polygons(path: Path, part: FilePart) -> tuple[dict[str, Any], str]:
    """The keywords of `build_tree`, and the unit of the coordinates."""
    import shapely

    drawn = path.name.lower().endswith(DRAWINGS)
    table = _one_image(_of_drawing(path) if drawn else _of_table(path, part.ids), part)
    shapes = shapely.transform(table.pop(_GEOMETRY).to_numpy(), lambda xy: xy - PIXEL_CENTRE * drawn)
    found = ids_and_measurements(table, part.ids) | {"shapes": shapes}
    if (
        flat := ~(shapely.area(shapely.convex_hull(shapes)) > 0) | (shapely.get_dimensions(shapes) < 2)
    ).any():
        if flat.all():
            raise ValueError(
                "it holds no polygon, but only points or lines. Give points with --points-a or -b."
            )
        warnings.warn(f"Points, lines and empty shapes of {path} are left out: {flat.sum()}.", stacklevel=2)
        found = {key: None if values is None else values[~flat] for key, values in found.items()}
    return found, "px"


def read_drawn_centres(path: Path, part: FilePart) -> tuple[dict[str, Any], str]:
    """`read_polygons` for the points of GeoJSON or ROIs. Those in several planes are in 3D."""
    import shapely

    table = _of_drawing(path)
    points, rows = shapely.get_parts(table[_GEOMETRY].to_numpy(), return_index=True)
    marked = (shapely.get_dimensions(points) == 0) & ~shapely.is_empty(points)
    if not marked.any():
        raise ValueError("it holds no point. Give polygons with --shapes-a or -b.")
    if others := (~marked).sum():
        warnings.warn(f"Shapes of {path} that are no points are left out: {others}.", stacklevel=2)
    table, (x, y, z) = table.iloc[rows[marked]], shapely.get_coordinates(points[marked], include_z=True).T
    if table.index.has_duplicates:  # the points of a multi-point have no ids of their own
        table = table.drop(columns=id_columns(table)).set_axis(range(1, len(table) + 1))
    table = table.assign(z=np.where(np.isnan(z), table.get("z", table[_PLANE]).fillna(0), z), y=y, x=x)
    table = _one_image(table if part.plane is not None else table.drop(columns=_PLANE), part)
    return centres_in(table.drop(columns=_GEOMETRY), part.ids, "xyz", flat=part.axes == "YX"), "px"


def _of_drawing(path: Path) -> pd.DataFrame:
    table = _of_rois(path) if path.suffix.lower() in (".zip", ".roi") else _of_geojson(path)
    table = table.set_axis(range(1, len(table) + 1))
    return _as_exported(table) if {"name", *_OF_A_MATCH[:2]} <= {*table} else table


def _one_image(table: pd.DataFrame, part: FilePart) -> pd.DataFrame:
    for column, option in ((_TIME, "time"), (_PLANE, "plane")):
        places = table.pop(column) if column in table else pd.Series(np.nan, table.index)
        if (chosen := getattr(part, option)) is not None and places.notna().any():
            table = table[places.isna() | (places == chosen)].copy()
        elif places.nunique() > 1:
            raise ValueError(
                f"its objects lie in several images. Choose one with --{option}, "
                f"from {places.min():.0f} to {places.max():.0f}."
            )
    return table


def _as_exported(table: pd.DataFrame) -> pd.DataFrame:
    """Of our own export: the finest of nested masks, under their ids, and nothing about the match."""
    if table["name"].astype(str).str.fullmatch(r"level\d+-\d+").all():
        table = table[table["level"] == table["level"].max()]
    ids = table["label" if "label" in table else "name"]
    added = [*_OF_A_MATCH, "kind", "classification", "name", "id"]
    return table.drop(columns=added, errors="ignore").assign(label=ids)


def _of_geojson(path: Path) -> pd.DataFrame:
    from shapely.geometry import shape

    content = json.loads(read_text(path))
    if isinstance(content, dict):
        content = content.get("features", content.get("geometries", [content]))
    if not all(isinstance(item, dict) and "type" in item for item in content):
        raise ValueError("it is not GeoJSON.")
    rows = []
    for feature in content:
        geometry = feature.get("geometry", feature) or {"type": "Polygon", "coordinates": []}
        plane = geometry.get("plane", {})
        where = {_GEOMETRY: shape(geometry), _PLANE: plane.get("z", 0), _TIME: plane.get("t", 0)}
        rows.append({"id": feature.get("id")} | _flattened(feature.get("properties") or {}) | where)
    table = pd.DataFrame(rows, columns=None if rows else [_GEOMETRY], dtype=object)
    if "objectType" in table:
        outer = table.pop("objectType") == "annotation"
        if outer.any() and not outer.all():
            warnings.warn(f"{path} has detections, so its annotations are left out.", stacklevel=2)
            table = table[~outer]
    return table.dropna(axis=1, how="all").infer_objects() if rows else table


def _flattened(properties: dict[str, Any]) -> dict[str, Any]:
    """The plain properties, with QuPath's class and measurements in its old layout or its new one."""
    measured, named = properties.get("measurements") or {}, properties.get("classification")
    if isinstance(measured, list):
        measured = {each["name"]: each["value"] for each in measured}
    flat = {k: v for k, v in properties.items() if not isinstance(v, list | dict) and k != "isLocked"}
    if isinstance(named, dict):
        flat["classification"] = named.get("name") or ": ".join(named.get("names", []))
    return flat | {name: float(value) if value == "NaN" else value for name, value in measured.items()}


def _of_rois(path: Path) -> pd.DataFrame:
    from roifile import roiread

    rois, rows = roiread(path), []
    for roi in rois if isinstance(rois, list) else [rois]:
        plane, time = roi.z_position or roi.position * (not roi.t_position), roi.t_position
        where = {_PLANE: plane - 1 if plane else np.nan, _TIME: time - 1 if time else np.nan}
        name = roi.name.removesuffix(f"-z{plane - 1}") if "match_id" in roi.props else roi.name
        rows.append(roi.properties | {"name": name, _GEOMETRY: _outline(roi)} | where)
    return pd.DataFrame(rows, columns=None if rows else [_GEOMETRY])


def _outline(roi: Any) -> Any:
    """The area or the points of a ROI, or an empty polygon for a line."""
    import shapely
    from roifile import ROI_TYPE

    if roi.roitype == ROI_TYPE.POINT:
        return shapely.MultiPoint(roi.coordinates())
    if roi.roitype == ROI_TYPE.OVAL:  # roifile rounds an oval's corners to whole pixels
        turns = np.linspace(0, 2 * np.pi, _OVAL_CORNERS, endpoint=False)
        corner, sides = np.array([roi.left, roi.top]), np.array([roi.right - roi.left, roi.bottom - roi.top])
        return shapely.Polygon(corner + sides * (1 + np.c_[np.cos(turns), np.sin(turns)]) / 2)
    closed = roi.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
    rings = [shapely.Polygon(ring) for ring in roi.coordinates(multi=True) if closed and len(ring) > 2]
    area = rings[0] if rings else shapely.Polygon()
    for ring in rings[1:]:  # a ring inside another is a hole
        area = shapely.symmetric_difference(*shapely.make_valid([area, ring], method="structure"))
    return area


def _vertex_columns(names: Sequence[str]) -> list[str]:
    found = columns_named(names, ["vertex_y", "vertex_x"])
    return found if len(found) == 2 else []


def _of_table(path: Path, ids: str) -> pd.DataFrame:
    """Xenium has a row for each vertex, and MERSCOPE a geometry for each cell and plane."""
    import shapely

    try:
        table = read_objects_table(path, _vertex_columns, ids)
    except NoHeader:
        table = pd.DataFrame()
    if geometry := columns_named(table, ["geometry"]):
        table[_GEOMETRY] = shapely.from_wkb(table.pop(geometry[0]).to_numpy())
        return table.rename(columns={"ZIndex": _PLANE})
    if not ((axes := _vertex_columns(list(table))) and (names := id_columns(table, ids))):
        raise ValueError("a table of polygons needs the columns cell_id, vertex_x and vertex_y.")
    # A cell with two nuclei has an outline for each label_id.
    keys = [names[0], *columns_named(table.columns.drop(names[0]), ["label_id"])]
    table = table.assign(ring=table.groupby(keys, sort=False).ngroup()).sort_values("ring", kind="stable")
    rings = shapely.linearrings(table[axes[::-1]].to_numpy(float), indices=table["ring"].to_numpy())
    owners, cells = pd.factorize(table.drop_duplicates("ring")[names[0]])
    order = np.argsort(owners, kind="stable")
    shapes = shapely.multipolygons(shapely.polygons(rings)[order], indices=owners[order])
    return pd.DataFrame({names[0]: cells, _GEOMETRY: shapes})

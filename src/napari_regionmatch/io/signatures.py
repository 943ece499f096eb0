"""Tell our own files by their content, where no record lists them."""

import csv
import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from ..matching.result import load
from ..matching.storage import RESULT
from .landmarks import landmarks, spread_out
from .marks import GRAPH_WIDTH, NODE_BLUE
from .pictures import DARK

_HEAD = 2**20  # bytes; more than the header of any of our tables
_MEASURED = r"(area|volume),(z,)?y,x,length,width"
_LINKS = r"match_id,label_a,label_b,kind,confidence,parent_match_id,level(,([^,\n]*_[ab]|\"[^\"]*_[ab]\"))+"
_BEYOND_CHANCE = 7  # so many points fall in farthest-first order once in 720 times


def archive_kind(path: Path) -> str:
    """What one of our archives holds, such as a result. Empty for any other file."""
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("header.json"))
        return header["kind"] if header["format"] == "regionmatch" else ""
    except (OSError, zipfile.BadZipFile, KeyError, TypeError, ValueError):
        return ""


def is_model(path: Path) -> bool:
    """Whether a file of any name is a model of parts, its picture, or learned weights."""
    weights = _begins(r'\{\s+"format": "regionmatch",\s+"kind": "weights"')
    return archive_kind(path) == "model" or _passes(weights, path) or _passes(_is_graph_picture, path)


def recognised(folder: Path) -> tuple[list[str], bool]:
    """The names of our files in a folder, and whether a run's main table is among them."""
    names = [
        path.relative_to(folder).as_posix()
        for pattern, test in (_MAIN_TABLES | _OTHERS).items()
        for path in folder.glob(pattern)
        if _passes(test, path)
    ]
    return names, any(name in _MAIN_TABLES for name in names)


def _passes(test: Callable[[Path], bool], path: Path) -> bool:
    try:
        return test(path)
    except Exception:  # each library has its own errors for a file that is something else
        return False


def _begins(pattern: str) -> Callable[[Path], bool]:
    def test(path: Path) -> bool:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            return bool(re.match(pattern, file.read(_HEAD)))

    return test


def _table(header: str) -> Callable[[Path], bool]:
    """A spreadsheet that saved the table again would have ended its lines with CR LF."""

    def is_rectangular(path: Path) -> bool:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return len(set(map(len, csv.reader(file)))) == 1

    return lambda path: _begins(rf"({header})(?<!\r)\n")(path) and is_rectangular(path)


def _is_sheet(path: Path) -> bool:
    with Image.open(path) as picture:
        return picture.getpixel((0, 0)) == DARK


def _is_graph_picture(path: Path) -> bool:
    with Image.open(path) as picture:
        return picture.width == GRAPH_WIDTH and bool((np.asarray(picture) == NODE_BLUE).all(-1).any())


def _is_tiff(path: Path) -> bool:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        return bool(re.search(r'Creator="tifffile\.py|^\{.*"axes": "C?Z?YXS?"', tiff.pages.first.description))


def _are_rois(path: Path) -> bool:
    from roifile import roiread

    return all("match_id" in roi.properties for roi in np.atleast_1d(np.array(roiread(path), object)))


def _is_geff(path: Path) -> bool:
    return {"level", "length", "width"} <= set(
        json.loads((path / ".zattrs").read_bytes())["geff"]["node_props_metadata"]
    )


def _are_landmarks(path: Path) -> bool:
    """BigWarp's own files look the same, so the points must be the result's, or in our order."""
    rows = np.loadtxt(path, str, delimiter=",", quotechar='"', ndmin=2)
    if rows[:, :2].tolist() != [[f"Pt-{k}", "true"] for k in range(len(rows))]:
        return False
    points = rows[:, 2:].astype(float)
    if path.with_name(RESULT).exists():
        return np.allclose(points, landmarks(load(path.with_name(RESULT))))
    target = points[:, points.shape[1] // 2 :]
    return len(target) >= _BEYOND_CHANCE and np.array_equal(spread_out(target, len(target)), target)


_MAIN_TABLES = {
    "matches.csv": _table(rf"(pair,)?{_LINKS}|pair"),
    "series.csv": _table(r"identity,level,images,confidence,.*"),
    "regions.csv": _table(rf"level,label,parent_label,node,{_MEASURED}(,\w+_intensity\w*)*(,unit)?"),
    "clusters.csv": _table("image,cluster,distance_to_cluster,nearest_image"),
    "parts.csv": _table(r"(specimen|image),part,(plane,)?row,column,score(,label)?"),
}
_OTHERS: dict[str, Callable[[Path], bool]] = {
    **dict.fromkeys([RESULT, "objects.regionmatch"], lambda path: archive_kind(path) == "result"),
    "object_matches.csv": _MAIN_TABLES["matches.csv"],
    "summary.csv": _table(r"pair,status,message(,.*)?"),
    "comparison.csv": _table("level,outcome,matches,objects_a,objects_b,share,mean_iou"),
    "objects.csv": _table(rf"identity,level,image,label,confidence,name,{_MEASURED}.*"),
    "lineage.csv": _table("parent,child,image,kind,confidence"),
    "child_to_parent.csv": _table("child,parent,confidence,daughters,growth,at_border,level"),
    "counts.csv": _table("label_a,level,count"),
    "steps.csv": _table("a,b,reliable,summary"),
    "distances.csv": lambda path: _table("image,.*")(path) and _is_sheet(path.with_name("clusters.png")),
    "landmarks.csv": _are_landmarks,
    "affine.json": _begins(r'\{\s+"axes": .*\s+"pixels_a_to_b": '),
    "report.html": _begins(
        r'<!doctype html>\s+<html lang="en">.*<style>\s+body \{ font: 15px/1\.45 system-ui'
    ),
    "regions_[ab].geojson": _begins(
        r'\{"type": "FeatureCollection", "features": \[\r?\n(\s+\]|.*"match_id": )'
    ),
    "rois_[ab].zip": _are_rois,
    **dict.fromkeys(["overview.png", "clusters.png"], _is_sheet),
    **dict.fromkeys(["links.geff", "tracks.geff"], _is_geff),
    **dict.fromkeys(
        ["b_on_a.tif", "objects_[ab].tif", "labels_b_renumbered*.tif", "level_[0-9][0-9].tif"], _is_tiff
    ),
    **dict.fromkeys(
        ["*_parts.tif", "*_parts_[0-9]*.tif", "sample_[ab].tif", "sample_[ab]_masks.tif"], _is_tiff
    ),
    **dict.fromkeys(["identities*/[0-9]*.tif", "aligned_*/[0-9]*.tif"], _is_tiff),
}

"""Files of centres, polygons and footprints as napari layers."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...io.formats.file import split_name
from ...io.images import FilePart
from ...io.lists import SUFFIXES, ObjectList, list_suffix, read_list
from ...io.lists.centres import count_frames
from ...layers.coordinates import Discs, Polygons
from ...layers.drawing import filled_path
from ...layers.placement import LayerPlacement
from ...tree.footprints import read_footprints

STANDS_FOR = "regionmatch_objects"  # metadata: `build_tree`'s keywords for what a layer only pictures
ID = "id"
MAX_SHAPES = 10_000  # past which a Shapes layer makes napari sluggish
_EDGE = 0.1  # an outline's width, in radii of a usual polygon

LayerData = tuple[Any, dict[str, Any], str]


def list_layer(path: Path, part: FilePart | None = None) -> LayerData:
    """The layer for a file, which is read as the first kind of list that it can be."""
    file, part, errors = split_name(path)[0], part or FilePart(), []
    for kind, layer_of in (("footprints", _of_footprints), ("points", _of_centres), ("shapes", _of_polygons)):
        if list_suffix(file, kind):
            try:
                data, options, layer_type = layer_of(path, part)
            except ValueError as error:
                errors.append(error)
            else:
                return data, {"name": file.name[: -len(list_suffix(file, kind))], **options}, layer_type
    endings = ", ".join(dict.fromkeys(suffix for own in SUFFIXES.values() for suffix in own))
    raise errors[0] if errors else ValueError(f"{file.name} is no list of objects. Those end in {endings}.")


def _of_centres(path: Path, part: FilePart) -> LayerData:
    """A table of several images becomes one layer with an axis of time."""
    count = 1 if part.time is not None else count_frames(path, part)
    parts = [replace(part, time=time) for time in range(count)] if count > 1 else [part]
    frames = [read_list(path, "points", own) for own in parts]
    discs = Discs(frames[0].tree())
    placement, points = _placement(frames[0], discs.tree.spacing), frames[0].inputs["points"]
    if count > 1:
        placement = placement.stacked(label="t")
        points = np.concatenate([np.insert(x.inputs["points"], 0, t, 1) for t, x in enumerate(frames)])
    options = {
        "features": pd.concat(map(_features, frames), ignore_index=True),
        "size": 2 * np.median(discs.radii[discs.drawn, -1]) if len(discs.drawn) else 1,
        "border_width": 0,
    }
    return points, options | placement.keywords(), "points"


def _of_polygons(path: Path, part: FilePart) -> LayerData:
    """Past `MAX_SHAPES`, a dot stands for each."""
    import shapely

    listed = read_list(path, "shapes", part)
    tree = listed.tree(ids=None, measurements=None)
    tracer, nodes = Polygons(tree), tree.nodes(np.arange(tree.n_leaves) + 1)
    options = _placement(listed, tree.spacing).keywords() | {"features": _features(listed)}
    if len(nodes) > MAX_SHAPES:
        about = {STANDS_FOR: {"shapes": tracer.polygons[nodes], "points": tracer.centres[nodes]}}
        style = {"size": 2 * tracer.radii[nodes, -1], "border_width": 0, "metadata": about}
        return tracer.centres[nodes], options | style, "points"
    rings = (shapely.get_rings(shapely.get_parts(x)) for x in shapely.orient_polygons(tracer.polygons[nodes]))
    paths = [filled_path(*(shapely.get_coordinates(ring)[:-1, ::-1] for ring in own)) for own in rings]
    style = {"shape_type": "polygon", "edge_color": "yellow", "face_color": "transparent"}
    return paths, options | style | {"edge_width": _EDGE * float(np.median(tracer.radii))}, "shapes"


def _of_footprints(path: Path, part: FilePart) -> LayerData:
    """One picture of them all, each scaled to its peak, since a plane for each would fill the memory."""
    from scipy import sparse

    listed = read_list(path, "footprints", part)
    weights, shape = read_footprints(listed.inputs["footprints"], listed.inputs["shape"])
    weights, picture = weights.tocoo(), np.zeros(shape, np.float32)
    peaks = weights.max(axis=1).toarray().ravel()
    np.maximum.at(picture.reshape(-1), weights.col, weights.data / peaks[weights.row])
    by_column = np.ravel_multi_index(np.unravel_index(weights.col, shape), shape, order="F")
    matrix = sparse.csc_array((weights.data, (by_column, weights.row)), weights.shape[::-1])
    inputs = {"footprints": matrix, "shape": shape, "measurements": listed.inputs.get("measurements")}
    placement = _placement(listed, listed.inputs.get("spacing") or (1.0,) * len(shape))
    return picture, {"rgb": False, "metadata": {STANDS_FOR: inputs}, **placement.keywords()}, "image"


def _features(listed: ObjectList) -> pd.DataFrame:
    ids, measurements = listed.inputs.get("ids"), listed.inputs.get("measurements")
    table = pd.DataFrame(measurements).drop(columns=ID, errors="ignore").reset_index(drop=True)
    return table if ids is None else pd.concat([pd.DataFrame({ID: ids}), table], axis=1)


def _placement(listed: ObjectList, spacing: tuple[float, ...]) -> LayerPlacement:
    return LayerPlacement.at_origin(spacing, listed.unit)

"""Open Zarr arrays, and the images and label images of OME-Zarr up to version 0.6."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .coarse_masks import placed_in
from .file import UNNAMED, ImageFile
from .units import micrometres

Json = dict[str, Any]


def open_zarr(path: Path, labels: bool) -> ImageFile:
    """An array or an image; with `labels`, the label image inside it if there is one."""
    import zarr

    if not _is_zarr(path):
        raise ValueError("it is a folder, and not a Zarr store.")
    node: Any = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        return ImageFile.from_levels(path, [node])
    about = _ome(node)
    if labels and "labels" in node:
        return open_zarr(path / "labels", labels)
    if "multiscales" not in about:
        inside = about.get("labels") or sorted(name for name in node if name != "OME")
        if len(inside) != 1:
            raise ValueError(f"it holds {', '.join(inside) or 'nothing'}. Add the name of one to the path.")
        return open_zarr(path / inside[0], labels)
    file, holder = _multiscale(path, node), path.absolute().parent
    if holder.name == "labels" and _is_zarr(holder.parent):
        image = zarr.open_group(holder.parent, mode="r")
        if "multiscales" in _ome(image):
            return placed_in(file, _multiscale(holder.parent, image))
    return file


def _is_zarr(path: Path) -> bool:
    return any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))


def _ome(group: Any) -> Json:
    attributes = dict(group.attrs)
    return attributes.get("ome", attributes)  # version 0.5 nests what earlier versions kept on top


def _multiscale(path: Path, group: Any) -> ImageFile:
    about = _ome(group)
    pyramid = about["multiscales"][0]
    stated, shared = _coordinate_system(pyramid)
    axes = _letters(stated)
    levels = [group[dataset["path"]] for dataset in pyramid["datasets"]]
    if levels[0].ndim != len(axes):
        raise ValueError(f"it names {len(axes)} axes for an array of the shape {levels[0].shape}.")
    channels = [channel.get("label", "") for channel in about.get("omero", {}).get("channels", [])]
    file = ImageFile.from_levels(path, levels, axes, channels=channels)
    if not all(dataset.get("coordinateTransformations") for dataset in pyramid["datasets"]):
        return file

    units = {
        letter: micrometres(axis["unit"])
        for letter, axis in zip(axes, stated)
        if letter in "ZYX" and "unit" in axis
    }
    calibrated = bool(units.get("Y") and units.get("X"))
    factors = np.array([units.get(letter) or units["X"] for letter in axes]) if calibrated else 1
    sizes, origins = [], []
    for dataset in pyramid["datasets"]:
        scale, shift = _composed(dataset["coordinateTransformations"] + shared, len(axes)) * factors
        sizes.append(_spatial(axes, scale, 1.0))
        origins.append(_spatial(axes, shift, 0.0))
    unit = "µm" if calibrated else "px" if set(sizes[0].values()) == {1} else ""
    return replace(file, sizes=sizes, origins=origins, unit=unit)


def _coordinate_system(pyramid: Json) -> tuple[list[Json], list[Json]]:
    """The axes, and the transformations that follow those of each level."""
    if "coordinateSystems" not in pyramid:
        axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in pyramid.get("axes", "tczyx")]
        return axes, pyramid.get("coordinateTransformations") or []
    # From version 0.6 on, the levels lead to the image's own system, and further steps to other systems.
    own = pyramid["datasets"][0]["coordinateTransformations"][0]["output"]
    systems = {system["name"]: system["axes"] for system in pyramid["coordinateSystems"]}
    return systems[own if isinstance(own, str) else own["name"]], []


def _letters(axes: list[Json]) -> str:
    """By each axis's type or name. Axes of space with other names are taken in the order Z, Y, X."""
    letters = [
        {"time": "T", "channel": "C"}.get(axis.get("type", ""))
        or (axis["name"].upper() if axis["name"].upper() in tuple("TCZYX") else UNNAMED)
        for axis in axes
    ]
    if not {"Y", "X"} <= set(letters):
        spatial = [k for k, axis in enumerate(axes) if axis.get("type") == "space"]
        for k, letter in zip(spatial[::-1], "XYZ"):
            letters[k] = letter
    return "".join(letters)


def _composed(transformations: list[Json], ndim: int) -> np.ndarray:
    """(2, ndim) the scale, and then the translation, that do the same as these in turn."""
    both = np.array([np.ones(ndim), np.zeros(ndim)])
    for step in _flattened(transformations):
        if step["type"] == "scale":
            both *= step["scale"]
        elif step["type"] == "translation":
            both[1] += step["translation"]
        elif step["type"] != "identity":
            raise ValueError(f"its pixels are placed by {step['type']!r}, not by a scale and a translation.")
    return both


def _flattened(transformations: list[Json]) -> Iterator[Json]:
    for step in transformations:
        yield from _flattened(step["transformations"]) if step["type"] == "sequence" else [step]


def _spatial(axes: str, values: np.ndarray, default: float) -> dict[str, float]:
    return {axis: float(values[axes.index(axis)]) if axis in axes else default for axis in "ZYX"}

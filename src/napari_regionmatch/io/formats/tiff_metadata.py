"""Where each kind of TIFF states its pixel size and its channels' names.

The arguments are an open `tifffile.TiffFile`, which parses the vendors' metadata, and one of its series.
"""

import re
from typing import Any
from xml.etree import ElementTree

from .units import micrometres

Sizes = dict[str, float]

_COARSEST_SCAN = 25_400 / 1200  # µm; a resolution up to 1,200 dpi is a setting for paper, not a calibration
_RESOLUTION_UNITS = {2: 25_400, 3: 10_000, 4: 1_000, 5: 1}  # µm, by the value of the TIFF tag
# Bio-Formats labels each slice "c:1/2 t:1/5 - file", and ImageJ keeps a source file's XML as its label.
_NOT_A_NAME = re.compile(r"[czt]:\d+/\d+|<")


def pixel_size(tiff: Any, series: Any) -> Sizes:
    """In micrometres along "ZYX", from the first place that states it; empty if none does."""
    for kind, read in _PIXEL_SIZES.items():
        sizes = read(tiff, series) if getattr(tiff, f"is_{kind}") else {}
        if sizes.get("Y") and sizes.get("X"):
            return sizes
    return _unless_for_paper(_per_pixel(series, _RESOLUTION_UNITS.get(series.keyframe.resolutionunit, 0)))


def channel_names(tiff: Any, series: Any) -> list[str]:
    """From the first place that states any; empty if none does."""
    stated = (read(tiff, series) for kind, read in _CHANNEL_NAMES.items() if getattr(tiff, f"is_{kind}"))
    return next((names for names in stated if any(names)), [])


def is_macro(tiff: Any, series: Any) -> bool:
    """Leica's macro image has no telling name, but its view is the whole slide."""
    if not tiff.is_scn:
        return False
    slide, view = _scn_view(tiff, series)
    return all(view.get(size) == slide.get(size) for size in ("sizeX", "sizeY"))


def refuse_unstitched(tiff: Any) -> None:
    """tifffile lays a Ventana slide's tiles side by side, which would show the tissue at each seam twice."""
    for page in tiff.pages if tiff.is_bif else ():
        if re.search(r'Overlap[XY]="-?[1-9]', _xmp(page)):
            raise ValueError(
                "its tiles overlap and are not stitched yet. Export it as OME-TIFF, with QuPath say."
            )


def _per_pixel(series: Any, length: float) -> Sizes:
    """From the resolution tags, which count the pixels in `length`."""
    return {axis: length / count for axis, count in zip("XY", series.keyframe.resolution) if count > 0}


def _unless_for_paper(sizes: Sizes) -> Sizes:
    return sizes if sizes.get("X", 0) < _COARSEST_SCAN else {}


def _ome_pixels(tiff: Any, series: Any) -> ElementTree.Element:
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image")
    if len(images) == len(tiff.series):
        images = [images[_number(tiff, series)]]
    images = [image for image in images if image.get("Name") == series.name] or images
    return next((p for image in images for p in image.findall("{*}Pixels")), ElementTree.Element("Pixels"))


def _ome_size(tiff: Any, series: Any) -> Sizes:
    stated = _ome_pixels(tiff, series).get
    return {
        axis: abs(float(stated(f"PhysicalSize{axis}", 0)))
        * micrometres(stated(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    }


def _imagej_size(tiff: Any, series: Any) -> Sizes:
    stated = tiff.imagej_metadata
    unit = stated.get("unit")
    if not unit:
        return {}
    sizes = {"Z": abs(float(stated.get("spacing", 1))), **_per_pixel(series, 1)}
    sizes = {
        axis: size * micrometres(stated.get(f"{axis.lower()}unit", unit)) for axis, size in sizes.items()
    }
    return _unless_for_paper(sizes) if micrometres(unit) == _RESOLUTION_UNITS[2] else sizes


def _imagej_names(tiff: Any, series: Any) -> list[str]:
    """A channel's name is the label that all its slices share. Channels change fastest."""
    labels = tiff.imagej_metadata.get("Labels", [])
    labels = [label.split("\n")[0].strip() for label in ([labels] if isinstance(labels, str) else labels)]
    count = dict(zip(series.axes, series.shape)).get("C", 1 if len(set(labels)) == 1 else len(labels))
    shared = [set(labels[channel::count]) for channel in range(count)]
    names = [label.pop() if len(label) == 1 else "" for label in shared]
    return ["" if _NOT_A_NAME.match(name) else name for name in names]


def _micromanager_summary(tiff: Any) -> dict[str, Any]:
    return (tiff.micromanager_metadata or {}).get("Summary") or {}


def _micromanager_size(tiff: Any, series: Any) -> Sizes:
    summary = _micromanager_summary(tiff)
    size = summary.get("PixelSize_um") or series.keyframe.tags.valueof(51123, {}).get("PixelSizeUm", 0)
    return {"Z": abs(float(summary.get("z-step_um", 0))), "Y": float(size), "X": float(size)}


def _metaseries_size(tiff: Any, series: Any) -> Sizes:
    plane = tiff.metaseries_metadata.get("PlaneInfo", {})
    if not plane.get("spatial-calibration-state", True):
        return {}
    unit = micrometres(plane.get("spatial-calibration-units"))
    return {axis: float(plane.get(f"spatial-calibration-{axis.lower()}", 0)) * unit for axis in "YX"}


def _stk_size(tiff: Any, series: Any) -> Sizes:
    stated = tiff.stk_metadata
    if not stated.get("SpatialCalibration"):
        return {}
    unit = micrometres(stated.get("CalibrationUnits"))
    sizes = {axis: float(stated.get(f"{axis}Calibration", 0)) * unit for axis in "YX"}
    return {"Z": abs(float(stated.get("ZDistance", [0])[0])) * unit, **sizes}


def _svs_size(tiff: Any, series: Any) -> Sizes:
    found = re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", series.keyframe.description)
    return dict.fromkeys("YX", float(found[1].replace(",", "."))) if found else {}


def _bif_size(tiff: Any, series: Any) -> Sizes:
    found = re.search(r'ScanRes="([\d.]+)"', _xmp(tiff.pages.first))
    return dict.fromkeys("YX", float(found[1])) if found and series.name == "Baseline" else {}


def _scn_size(tiff: Any, series: Any) -> Sizes:
    view, pixels = _scn_view(tiff, series)[1], dict(zip(series.axes, series.shape))
    return {axis: float(view.get(f"size{axis}", 0)) / 1000 / pixels[axis] for axis in "YX"}  # from nanometres


def _scn_view(tiff: Any, series: Any) -> tuple[Any, Any]:
    """The elements for the whole slide, and for the part of it that the series shows."""
    slide: Any = ElementTree.fromstring(tiff.scn_metadata).find("{*}collection")
    view = slide.findall("{*}image")[_number(tiff, series)].find("{*}view")
    return slide, ElementTree.Element("view") if view is None else view


def _qpi_names(tiff: Any, series: Any) -> list[str]:
    """The marker that a channel shows or, failing that, its dye."""
    pages = [ElementTree.fromstring(page.aspage().description or "<none/>") for page in series]
    return [(page.findtext("Biomarker") or "").strip() or page.findtext("Name", "").strip() for page in pages]


def _xmp(page: Any) -> str:
    text = page.aspage().tags.valueof("XMP", "")
    return text if isinstance(text, str) else text.decode(errors="replace")


def _number(tiff: Any, series: Any) -> int:
    return next(k for k, other in enumerate(tiff.series) if other is series)


_PIXEL_SIZES = {
    "ome": _ome_size,
    "micromanager": _micromanager_size,
    "imagej": _imagej_size,
    "metaseries": _metaseries_size,
    "stk": _stk_size,
    "lsm": lambda tiff, _: {axis: 1e6 * tiff.lsm_metadata[f"VoxelSize{axis}"] for axis in "ZYX"},
    "svs": _svs_size,
    "scn": _scn_size,
    "bif": _bif_size,
}
_CHANNEL_NAMES = {
    "ome": lambda *image: [channel.get("Name", "") for channel in _ome_pixels(*image).findall("{*}Channel")],
    "micromanager": lambda tiff, _: _micromanager_summary(tiff).get("ChNames", []),
    "imagej": _imagej_names,
    "qpi": _qpi_names,
}

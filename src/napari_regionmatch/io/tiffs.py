"""Write calibrated TIFF files that are both OME-TIFF and ImageJ's own format."""

import re
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from .._files import FilePath, atomic

_OME_UNITS = ("µm", "nm", "mm", "cm", "m")
_DESCRIPTION = 270  # the TIFF tag
_MAX_RESOLUTION = 2**31  # TIFF holds pixels per unit as a ratio of 32-bit numbers


def write_tiff(
    path: FilePath,
    array: np.ndarray,
    spacing: tuple[float, ...],
    unit: str = "",
    channels: Sequence[str] = (),
    **options: Any,
) -> None:
    """Write an image that has its channels last, with their names. `options` go to `tifffile.imwrite`.

    Like Micro-Manager's files, it has two descriptions: OME readers take the first, and ImageJ the last.
    """
    import tifffile

    array, axes = _in_common_type(array), "ZYX"[-len(spacing) :]
    count = prod(array.shape[len(spacing) :])
    names = list(channels) if len(channels) == count and any(channels) else []
    named_as_colours = [name.casefold() for name in names] in ([], ["red", "green", "blue"])
    if count == 3 and array.dtype == np.uint8 and named_as_colours:
        axes, names = axes + "S", []
    elif array.ndim > len(spacing):
        array, axes = np.moveaxis(array, -1, -3), axes.replace("Y", "CY")
    sizes = dict(zip(axes, array.shape))
    ome = _ome_description(array.dtype, sizes, spacing, unit, names)

    if not all(1 / _MAX_RESOLUTION < size < _MAX_RESOLUTION for size in spacing):
        spacing, unit = (1,) * len(spacing), "px"
    calibration: dict[str, Any] = {"spacing": spacing[0]} if "Z" in axes else {}
    if unit != "px" and (unit or set(spacing) != {1}):
        calibration["unit"] = unit.replace("µ", "u") or "unit"
    imagej = tifffile.imagej_description(array.shape, axes, rgb="S" in axes, **calibration)
    labels = {"Labels": names * sizes.get("Z", 1)} if names else {}
    with atomic(path) as scratch:
        tifffile.imwrite(
            scratch,
            array,
            byteorder="<",
            ome=False,
            photometric="rgb" if "S" in axes else "minisblack",
            description=ome,
            resolution=(1 / spacing[-1], 1 / spacing[-2]),
            resolutionunit="none",
            extratags=tifffile.imagej_metadata_tag(labels, "<"),
            **options,
        )
        with tifffile.TiffFile(scratch, mode="r+") as tiff:  # tifffile's ImageJ mode refuses 32-bit integers
            *_, last = (tag for tag in tiff.pages.first.tags if tag.code == _DESCRIPTION)
            last.overwrite(imagej.encode())


def write_labels(path: FilePath, labels: np.ndarray, spacing: tuple[float, ...], unit: str = "") -> None:
    """`write_tiff`, compressed."""
    write_tiff(path, labels, spacing, unit, compression="zlib", compressionargs={"level": 1})


def _in_common_type(array: np.ndarray) -> np.ndarray:
    """The same values in a type that both OME and ImageJ read, if one holds them."""
    if array.dtype.kind in "iu" and array.itemsize == 8:
        narrow = array.astype(f"{array.dtype.kind}4")
        return narrow if np.array_equal(narrow, array) else array
    wider = {"bool": "uint8", "int8": "int16", "float16": "float32"}
    return array.astype(wider.get(array.dtype.name, array.dtype.name), copy=False)


def _ome_description(
    dtype: np.dtype, sizes: dict[str, int], spacing: tuple[float, ...], unit: str, names: list[str]
) -> bytes | None:
    """OME-XML that gives the channels as the first axis, though ImageJ needs them stored plane by plane."""
    from xml.sax.saxutils import quoteattr

    from tifffile import OmeXml

    if dtype.name in ("int64", "uint64"):  # which OME has no type for
        return None
    axes = "".join(axis for axis in "CZYXS" if axis in sizes)
    about: dict[str, Any] = {"axes": axes}
    if unit in _OME_UNITS:
        for axis, size in zip("XYZ", spacing[::-1]):
            about |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": unit}
    pages = [
        f'<TiffData IFD="{page}" FirstZ="{z}" FirstC="{c}" PlaneCount="1"/>'
        for page, (z, c) in enumerate(np.ndindex(sizes.get("Z", 1), sizes.get("C", 1)))
    ]
    xml, stored = OmeXml(), (len(pages), 1, 1, sizes["Y"], sizes["X"], sizes.get("S", 1))
    xml.addimage(dtype, [sizes[axis] for axis in axes], stored, **about)
    text = re.sub("<TiffData [^>]*/>", "".join(pages), xml.tostring(declaration=True))
    for k, name in enumerate(names):  # tifffile does not escape quotes in every version
        text = text.replace(
            f'<Channel ID="Channel:0:{k}"', f'<Channel ID="Channel:0:{k}" Name={quoteattr(name)}'
        )
    return text.encode()

"""Write calibrated TIFF files."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._files import FilePath, atomic

_OME_UNITS = ("µm", "nm", "mm", "cm", "m")


def write_tiff(
    path: FilePath,
    array: np.ndarray,
    spacing: tuple[float, ...],
    unit: str = "",
    channels: Sequence[str] = (),
    **options: Any,
) -> None:
    """Write an image, with its channels last, as OME-TIFF. `options` go to `tifffile.imwrite`."""
    import tifffile

    spatial = "ZYX"[-len(spacing) :]
    array = array.view(np.uint8) if array.dtype == bool else array
    colour = array.ndim > len(spacing) and array.shape[-1] == 3 and array.dtype == np.uint8
    about: dict[str, Any] = {"axes": spatial + "S" * colour}
    if array.ndim > len(spacing) and not colour:
        array, about["axes"] = np.moveaxis(array, -1, 0), "C" + spatial
    if unit in _OME_UNITS:
        for axis, size in zip(spatial, spacing):
            about |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": unit}
    with atomic(path) as scratch:
        tifffile.imwrite(
            scratch,
            array,
            photometric="rgb" if colour else "minisblack",
            metadata=about,
            ome=array.dtype.name not in ("int64", "uint64"),  # which OME has no type for
            **options,
        )


def write_labels(path: FilePath, labels: np.ndarray, spacing: tuple[float, ...], unit: str = "") -> None:
    write_tiff(path, labels, spacing, unit, compression="zlib", compressionargs={"level": 1})

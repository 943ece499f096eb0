"""Open Zeiss CZI and Nikon ND2 files, through libraries that are optional."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from .file import ImageFile, chosen_image, split_name
from .lazy import Box, LazyArray

_CHUNK_SIDE = 2048  # about one camera frame of a mosaic


def open_czi(path: Path, labels: bool) -> ImageFile:
    """One scene, at its finest level."""
    _require("czifile", "CZI needs Python 3.12 or later and")
    from czifile import CziFile

    file = split_name(path)[0]
    with CziFile(file) as czi:
        key = list(czi.scenes)[chosen_image(path, [scene.name for scene in czi.scenes.values()])]
        image = czi.scenes[key]
        axes, start, shape, dtype = image.axes, image.start, image.shape, image.dtype
        sizes = {
            axis: 1e6 * size for axis, size in image.coord_scales.items() if axis in "ZYX"
        }  # from metres
        channels = list(image.channels)

    def read(box: Box) -> np.ndarray:
        spans = {axis: slice(k + span.start, k + span.stop) for axis, k, span in zip(axes, start, box)}
        x, y, colours = spans.pop("X"), spans.pop("Y"), spans.pop("S", slice(None))
        with CziFile(file) as czi:
            roi = x.start, y.start, x.stop - x.start, y.stop - y.start
            data = czi.scenes[key](roi=roi, **spans).asarray()[..., colours]
        return data.reshape([span.stop - span.start for span in box])

    chunks = tuple({"Y": _CHUNK_SIDE, "X": _CHUNK_SIDE, "S": -1}.get(axis, 1) for axis in axes)
    return ImageFile.from_levels(path, [LazyArray(shape, dtype, read, chunks)], axes, sizes, channels)


def open_nd2(path: Path, labels: bool) -> ImageFile:
    """One stage position."""
    _require("nd2", "ND2 needs")
    from nd2 import ND2File

    with ND2File(split_name(path)[0]) as nd2:
        axes, frames = "".join(nd2.sizes), nd2.to_dask(wrapper=False)
        position = chosen_image(path, [f"Pos{k}" for k in range(nd2.sizes.get("P", 1))])
        channels = nd2.metadata.channels or []
        calibrated = channels[0].volume.axesCalibrated if channels else ()
        sizes = {axis: size for axis, size, known in zip("XYZ", nd2.voxel_size(), calibrated) if known}
    frames = frames[tuple(position if axis == "P" else slice(None) for axis in axes)]

    def read(box: Box) -> np.ndarray:
        return frames[box].compute(scheduler="synchronous")  # this may already run in a Dask task

    array = LazyArray(frames.shape, frames.dtype, read, frames.chunksize)
    names = [one.channel.name for one in channels]
    return ImageFile.from_levels(path, [array], axes.replace("P", ""), sizes, names)


def _require(module: str, needs: str) -> None:
    if find_spec(module) is None:
        raise ValueError(f"{needs} a library: pip install {module}. Or export it as OME-TIFF.")

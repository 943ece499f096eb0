"""Open PNG, JPEG and BMP files."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .file import ImageFile

MAX_PICTURE_PIXELS = 2**30  # these formats are decoded whole


def open_picture(path: Path, labels: bool) -> ImageFile:
    """Decode the whole file. With `labels`, a palette's indices stay as they are."""
    import imagecodecs

    if labels and path.suffix.lower() in (".jpg", ".jpeg"):
        raise ValueError("JPEG changes pixel values, so it cannot hold a mask. Use PNG or TIFF.")
    with _header(path) as picture:
        if picture.width * picture.height > MAX_PICTURE_PIXELS:
            raise ValueError(
                f"it has {picture.width:,} x {picture.height:,} pixels; the limit for PNG, JPEG and BMP is "
                f"{MAX_PICTURE_PIXELS:,}. Save it as a tiled TIFF or as OME-Zarr."
            )
        if picture.format == "PNG" and picture.mode in ("RGB", "RGBA"):  # Pillow would drop 8 of 16 bits
            array = imagecodecs.png_decode(path.read_bytes())
        elif picture.mode == "CMYK" or (picture.mode == "P" and not labels):
            array = np.asarray(picture.convert("RGB"))
        else:
            array = np.asarray(picture)
    if array.ndim == 3:  # without its alpha
        array = array[..., :3] if array.shape[2] > 2 else array[..., 0]
    return ImageFile.from_levels(path, [array], "YXS"[: array.ndim])


def _header(path: Path) -> Any:
    """As `Image.open`, whose limit on the size can only be lifted for the whole process."""
    from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin

    for reader in (PngImagePlugin.PngImageFile, JpegImagePlugin.JpegImageFile, BmpImagePlugin.BmpImageFile):
        with suppress(SyntaxError):  # Pillow's word for another format
            return reader(path)
    return Image.open(path)

"""Open image files of every format, with the axes, pixel sizes and channel names that they state."""

from pathlib import Path

from ..._files import FilePath, existing
from .arrays import open_numpy
from .file import UNNAMED, ImageFile, split_name
from .ngff import open_zarr
from .pictures import open_picture
from .tiff import open_tiff
from .vendors import open_czi, open_nd2

__all__ = ["UNNAMED", "ImageFile", "is_image", "open_image"]

_OPENERS = {
    **dict.fromkeys([".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk"], open_tiff),
    **dict.fromkeys([".svs", ".qptiff", ".ndpi", ".scn", ".bif"], open_tiff),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".bmp"], open_picture),
    **dict.fromkeys([".npy", ".npz"], open_numpy),
    ".czi": open_czi,
    ".nd2": open_nd2,
}


def open_image(path: FilePath, *, labels: bool = False) -> ImageFile:
    """Open an image or, with `labels`, a mask: a palette's indices, or an OME-Zarr's label image.

    One of several images in a file is named as in `slide.tif/NAME`.
    """
    path = Path(path)
    file = existing(split_name(path)[0])
    opener = open_zarr if file.is_dir() else _OPENERS.get(file.suffix.lower())
    if opener is None:
        raise ValueError(
            f"{file} is not a TIFF, PNG, JPEG, OME-Zarr, NumPy, CZI or ND2 file. Export it as OME-TIFF."
        )
    try:
        return opener(path, labels)
    except KeyError as error:
        raise ValueError(f"Cannot read {path}: it lacks {error}.") from error
    except Exception as error:  # each library has its own errors for a damaged file
        raise ValueError(f"Cannot read {path}: {str(error) or type(error).__name__}") from error


def is_image(path: Path) -> bool:
    """Whether a file or folder is named like one that `open_image` reads, and is not hidden."""
    return not path.name.startswith(".") and path.suffix.lower() in (*_OPENERS, ".zarr")

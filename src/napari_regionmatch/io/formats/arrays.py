"""Open NumPy's files."""

from pathlib import Path

import numpy as np

from .file import ImageFile, chosen_image, split_name


def open_numpy(path: Path, labels: bool) -> ImageFile:
    """A `.npy` file, mapped into memory, or one array of an `.npz`."""
    file = split_name(path)[0]
    if file.name.endswith("_seg.npy"):
        raise ValueError("Cellpose's _seg.npy files are pickles. Save the masks as PNG or TIFF instead.")
    if file.suffix.lower() == ".npy":
        return ImageFile.from_levels(path, [np.lib.format.open_memmap(path, mode="r")])
    with file.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
        return ImageFile.from_levels(path, [arrays[arrays.files[chosen_image(path, arrays.files)]]])

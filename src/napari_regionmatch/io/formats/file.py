"""What the readers of all formats give, and how one of a file's several images is chosen."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

UNNAMED = "?"
_MOST_NAMES_LISTED = 20


@dataclass(frozen=True, eq=False)
class ImageFile:
    """An opened file. The pixels of a large one are read only when a level is indexed.

    Attributes
    ----------
    levels : list of array-likes
        The pyramid, finest first.
    axes : str
        One letter of "TCZYX" for each axis, "S" for colour, or "?" where the file does not say.
    sizes, origins : list of dict
        For each level, a pixel's size and the first pixel's centre, along each of "ZYX".
    unit : str
        "µm"; "" for a scale without a unit; or "px" for a file without a calibration.
    channels : list of str
        The channels' names, where known.
    image_pixel : dict
        For a mask stored inside an image, the size of that image's finest pixels.
    """

    path: Path
    levels: list[Any]
    axes: str
    sizes: list[dict[str, float]]
    origins: list[dict[str, float]]
    unit: str = "px"
    channels: list[str] = field(default_factory=list)
    image_pixel: dict[str, float] = field(default_factory=dict)

    @classmethod
    def from_levels(
        cls,
        path: Path,
        levels: list[Any],
        axes: str = "",
        micrometres: dict[str, float] | None = None,
        channels: Sequence[str] = (),
    ) -> "ImageFile":
        """From levels that all cover one field, and the finest pixel's size if the file states it."""
        axes = re.sub("[^TCZYXS]", UNNAMED, axes) or (
            "YX" if levels[0].ndim == 2 else UNNAMED * levels[0].ndim
        )
        stated = {axis: size for axis, size in (micrometres or {}).items() if size > 0}
        calibrated = {"Y", "X"} <= stated.keys()
        # With no distance between planes, voxels are taken as cubes.
        finest = {"Z": stated["X"], **stated} if calibrated else dict.fromkeys("ZYX", 1.0)
        shrinks = [dict(zip(axes, np.divide(levels[0].shape, level.shape).tolist())) for level in levels]
        sizes = [{axis: finest[axis] * shrink.get(axis, 1) for axis in "ZYX"} for shrink in shrinks]
        origins = [{axis: (size[axis] - finest[axis]) / 2 for axis in "ZYX"} for size in sizes]
        return cls(path, levels, axes, sizes, origins, "µm" if calibrated else "px", list(channels))

    def lengths(self, level: int = 0) -> dict[str, int]:
        """How many entries each axis has."""
        return dict(zip(self.axes, self.levels[level].shape))


def split_name(path: Path) -> tuple[Path, str]:
    """The file, and the name of an image within it, as in `slide.tif/NAME`, or else ""."""
    return (path.parent, path.name) if path.parent.is_file() else (path, "")


def chosen_image(path: Path, names: Sequence[str], unasked: Collection[int] = ()) -> int:
    """Which of a file's images `path` means. Those in `unasked` open only by name, unless there is no other.

    An image without a name of its own goes by its number.
    """
    file, wanted = split_name(path)
    names = [re.sub(r"[/\\]", "_", name).strip() for name in names]
    counts = Counter(names)
    names = [name if name and counts[name] == 1 else str(k) for k, name in enumerate(names)]
    if wanted in names:
        return names.index(wanted)
    offered = [k for k in range(len(names)) if k not in unasked] or list(range(len(names)))
    if not offered:
        raise ValueError("it holds no image, or its end is missing.")
    if len(offered) == 1 and not wanted:
        return offered[0]
    listed = ", ".join(names[k] for k in offered[:_MOST_NAMES_LISTED])
    more = f" and {len(offered) - _MOST_NAMES_LISTED} more" * (len(offered) > _MOST_NAMES_LISTED)
    raise ValueError(f"it holds the images {listed}{more}. Name one, as in {file / names[offered[0]]}.")

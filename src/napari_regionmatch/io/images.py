"""Choose one 2D or 3D image out of a file's time points, channels, planes and pyramid levels."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._files import FilePath
from .formats import UNNAMED, ImageFile, open_image

MAX_VALUES = 2**32  # read into memory at once
_FEW = 8  # an unnamed axis shorter than this is as likely channels as planes
_NUMBERS = {"spacing": "numbers, such as 2,0.3,0.3", "dims": "whole numbers, such as 512,796"}
_OPTIONS = {"T": ("time", "time points"), "Z": ("plane", "planes"), "C": ("channel", "channels")}


@dataclass(frozen=True)
class FilePart:
    """Which part of a file to read. Numbers count from 0.

    Attributes
    ----------
    channel : tuple of int or str
        Channels by number or name; all if empty.
    time, plane : int or None
        A file with several time points needs `time`. Without `plane`, a stack is read as a volume.
    level : int
        The pyramid level, 0 being the finest.
    axes : str
        Letters of "TCZYX" that replace the file's own.
    spacing : tuple of float
        The pixel size in micrometres, replacing the file's own: one number, or one for each axis.
    ids : str
        In a table of objects, the column of their ids.
    coordinates : tuple of str
        In a table of centres, the columns of x, y and perhaps z.
    dims : tuple of int
        The shape of the image that a matrix of footprints belongs to.
    """

    channel: tuple[int | str, ...] = ()
    time: int | None = None
    plane: int | None = None
    level: int = 0
    axes: str = ""
    spacing: tuple[float, ...] = ()
    ids: str = field(default="", repr=False)  # a batch knows finished pairs by the repr
    coordinates: tuple[str, ...] = field(default=(), repr=False)
    dims: tuple[int, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if len(self.coordinates) not in (0, 2, 3):
            raise ValueError(f"coordinates must name the columns of X,Y or X,Y,Z, not {self.coordinates}.")

    @classmethod
    def parse(cls, **typed: Any) -> "FilePart":
        """From values as they are typed, such as `channel="0,DAPI"` or `time="3"`."""
        values: dict[str, Any] = {}
        for name, value in typed.items():
            separator = r"[,x\s]+" if name in _NUMBERS else ","
            parts = re.split(separator, value) if isinstance(value, str) else value
            words = [str(word).strip() for word in np.ravel(parts)]
            if value is None or not any(words):
                continue
            try:
                if name == "channel":
                    values[name] = tuple(
                        int(word) if re.fullmatch(r"-?\d+", word) else word for word in words
                    )
                elif name == "spacing":
                    values[name] = tuple(map(float, words))
                elif name == "dims":
                    values[name] = tuple(map(int, words))
                elif name == "coordinates":
                    values[name] = tuple(words)
                elif name == "ids":
                    values[name] = str(value).strip()
                elif name == "axes":
                    values[name] = "".join(words).upper()
                else:
                    values[name] = int(",".join(words).removesuffix(".0"))
            except ValueError:
                wanted = _NUMBERS.get(name, "a whole number")
                raise ValueError(f"{name} must be {wanted}, not {value!r}.") from None
        return cls(**values)


@dataclass(frozen=True, eq=False)
class Pixels:
    """A 2D or 3D image, with its channels last if it has several.

    Attributes
    ----------
    data : NumPy or Dask array
    spacing : tuple of float
        One size for each spatial axis.
    unit : str
        "µm"; "" for a scale without a unit; or "px" without a calibration.
    shrink : tuple of float
        How many rows and columns of the image's finest pyramid level each pixel spans.
    channels : tuple of str
        The name of each channel that was read, or "" for one without. Empty if none has a name.
    origin : tuple of float
        Where the first pixel's centre lies along each spatial axis, in `unit`.
    stack : dict
        How many channels, planes and time points the file has, under "C", "Z" and "T".
    """

    data: Any
    spacing: tuple[float, ...]
    unit: str
    shrink: tuple[float, ...]
    channels: tuple[str, ...]
    origin: tuple[float, ...]
    stack: dict[str, int]

    @property
    def shape(self) -> tuple[int, ...]:
        """The spatial shape."""
        return self.data.shape[: len(self.spacing)]

    @property
    def channel_axis(self) -> int | None:
        return -1 if self.data.ndim > len(self.spacing) else None


class _Uncopied:
    """Hides an array's `copy`, with which Dask would load a memory-mapped file whole."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(self.array[index])


def read_image(path: FilePath, *, labels: bool = False, lazy: bool = False, **part: Any) -> Pixels:
    """Read an image, or with `labels` a mask, from a TIFF, OME-Zarr, PNG, JPEG or NumPy file.

    The keywords `channel`, `time`, `plane`, `level`, `axes` and `spacing` are those of `FilePart`.
    With `lazy`, the data is a Dask array and nothing is loaded yet.
    """
    return select(open_image(path, labels=labels), FilePart.parse(**part), labels=labels, lazy=lazy)


def select(
    file: ImageFile,
    part: FilePart,
    *,
    labels: bool = False,
    lazy: bool = False,
    like: tuple[int, ...] | None = None,
) -> Pixels:
    """One part of an opened file. `like` is the spatial shape to expect, which settles unnamed axes."""
    level = _within(file, "level", part.level, len(file.levels), "pyramid levels")
    array, axes = file.levels[level], named_axes(file, part, labels, like)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{file.path} holds {array.dtype} values, not pixels.")
    lengths = dict(zip(axes, file.levels[0].shape))
    names = _channel_names(file, lengths)
    part = replace(part, channel=tuple(_channel_number(file, channel, names) for channel in part.channel))
    _refuse_absent(file, axes, part)
    index = [_index(file, axis, size, part) for axis, size in zip(axes, array.shape)]
    kept = "".join(axis for axis, chosen in zip(axes, index) if isinstance(chosen, slice))
    spatial = [axis for axis in "ZYX" if axis in kept]

    if lazy:
        import dask.array

        chunks = getattr(array, "chunks", "auto")
        array = dask.array.from_array(_Uncopied(array), chunks, name=False, fancy=False)
    elif (count := math.prod(n for n, i in zip(array.shape, index) if isinstance(i, slice))) > MAX_VALUES:
        raise ValueError(
            f"{file.path} has {count:,} values; the limit is {MAX_VALUES:,}. "
            "Choose less of it with --level, --plane or --channel, or use `regionmatch slide`."
        )
    try:
        data = array[tuple(index)]
    except Exception as error:  # each codec has its own errors for damaged data
        raise ValueError(f"Cannot read {file.path}: {error}") from error
    data = data.transpose([kept.index(axis) for axis in [*spatial, *(a for a in kept if a not in spatial)]])
    if data.ndim > len(spatial):
        data = _chosen_channels(file, data.reshape(*data.shape[: len(spatial)], -1), part, axes, labels)
    if not lazy:
        data = np.ascontiguousarray(data, data.dtype.newbyteorder("="))

    sizes, finest = file.sizes[level], file.image_pixel or file.sizes[0]
    names = [names[int(k)] for k in part.channel if int(k) < len(names)] or names
    pixels = Pixels(
        data,
        tuple(sizes[axis] for axis in spatial),
        file.unit,
        tuple(sizes[axis] / finest[axis] for axis in "YX"),
        tuple(names) if any(names) and len(names) == math.prod(data.shape[len(spatial) :]) else (),
        tuple(file.origins[level][axis] for axis in spatial),
        {axis: lengths.get(axis, 1) for axis in "CZT"},
    )
    return _with_spacing(pixels, part.spacing) if part.spacing else pixels


def given_spacing(given: tuple[float, ...], ndim: int) -> tuple[float, ...]:
    """`FilePart.spacing` for each axis."""
    if len(given) not in (1, ndim) or not all(0 < size < math.inf for size in given):
        raise ValueError(f"--spacing must be 1 or {ndim} positive numbers, not {given}.")
    return given * (ndim // len(given))


def _with_spacing(pixels: Pixels, given: tuple[float, ...]) -> Pixels:
    spacing = given_spacing(given, len(pixels.spacing))
    to_micrometres = 1 if pixels.unit == "µm" else np.divide(spacing, pixels.spacing)
    origin = tuple(np.multiply(pixels.origin, to_micrometres).tolist())
    return replace(pixels, spacing=spacing, unit="µm", origin=origin)


def named_axes(
    file: ImageFile, part: FilePart, labels: bool = False, like: tuple[int, ...] | None = None
) -> str:
    """A letter for each axis: from the user, from the file, or from what leaves no real doubt."""
    shape, axes = file.levels[0].shape, file.axes
    if len(shape) < 2 or 0 in shape:
        raise ValueError(f"{file.path} has the shape {shape}, which is not that of an image.")
    if part.axes:
        letters = set(part.axes)
        if not (len(part.axes) == len(letters) == len(shape) and set("YX") <= letters <= set("TCZYXS")):
            raise ValueError(
                f"--axes must give one letter of T, C, Z, Y and X to each axis of {file.path}, "
                f"which has the shape {shape}; it is {part.axes!r}."
            )
        return part.axes
    if shape == like and UNNAMED in axes:
        return "ZYX"
    if "Y" not in axes:
        last = not labels and (shape[:-1] == like or shape[-1] <= 4 < shape[-3])
        thin = not labels and 4 * shape[-1] <= min(shape[-3:-1]) and like is None
        if thin and not last:
            raise _ask(file, "YXC", "ZYX")
        axes = axes[:-3] + "YXS" if last else axes[:-2] + "YX"
    unknown = [k for k, axis in enumerate(axes) if axis == UNNAMED and shape[k] > 1]
    if not unknown:
        return axes
    if len(unknown) > 1:
        raise _ask(file, "TZYX", "CZYX", "ZCYX")

    def named(letter: str) -> str:
        return axes[: unknown[0]] + letter + axes[unknown[0] + 1 :]

    coloured = "C" in axes or "S" in axes
    hints = {
        "T": part.time is not None,
        "Z": part.plane is not None or len(like or ()) == 3,
        "C": not coloured and (bool(part.channel) or len(like or ()) == 2),
    }
    for letter, hinted in hints.items():
        if hinted and letter not in axes:
            return named(letter)
    if "Z" not in axes and (labels or shape[unknown[0]] >= _FEW):
        return named("Z")
    raise _ask(file, *(named(letter).replace("S", "C") for letter in "CZT"[coloured:] if letter not in axes))


def _ask(file: ImageFile, *examples: str) -> ValueError:
    return ValueError(
        f"{file.path} has the shape {file.levels[0].shape} and does not say what its axes are. "
        f"Name them with --axes, such as {' or '.join(examples)}."
    )


def _refuse_absent(file: ImageFile, axes: str, part: FilePart) -> None:
    """An option that the file has no use for suggests that its axes are not what the user thinks."""
    sizes = dict(zip(axes.replace("S", "C"), file.levels[0].shape))
    for axis, chosen in {"T": part.time, "Z": part.plane, "C": any(part.channel)}.items():
        if chosen and sizes.get(axis, 1) == 1 and not (axis == "C" and "C" in axes):
            option, things = _OPTIONS[axis]
            raise ValueError(
                f"--{option} was given, but {file.path} has no {things} to choose from: its axes are {axes}, "
                f"of sizes {file.levels[0].shape}. If those are wrong, name them with --axes."
            )


def _index(file: ImageFile, axis: str, size: int, part: FilePart) -> int | slice:
    if axis in "YX":
        return slice(None)
    if size == 1 and not (axis == "C" and part.channel):
        return 0
    if axis == "T" and part.time is None:
        raise ValueError(f"{file.path} has {size} time points. Choose one with --time, from 0 to {size - 1}.")
    chosen = {"T": part.time, "Z": part.plane}.get(axis)
    if axis == "C" and len(part.channel) == 1:
        chosen = int(part.channel[0])
    return (
        slice(None) if chosen is None else _within(file, _OPTIONS[axis][0], chosen, size, _OPTIONS[axis][1])
    )


def _chosen_channels(file: ImageFile, data: Any, part: FilePart, axes: str, labels: bool) -> Any:
    if part.channel and not ("C" in axes and len(part.channel) == 1):
        data = data[..., [_within(file, "channel", int(k), data.shape[-1], "channels") for k in part.channel]]
    elif (
        "S" in axes and data.shape[-1] == 4 and data.dtype == np.uint8 and data[:64, :64, ..., 3].min() == 255
    ):
        data = data[..., :3]  # an alpha that hides nothing
    if labels and not (data == data[..., :1]).all():
        raise ValueError(
            f"{file.path} has {data.shape[-1]} channels or colours, but a mask has one id in each pixel. "
            "Export the ids themselves, or choose a channel with --channel."
        )
    return data[..., 0] if labels or data.shape[-1] == 1 else data


def _channel_names(file: ImageFile, lengths: dict[str, int]) -> list[str]:
    """One for each channel. Names that do not tally with the channels are not guessed at."""
    count = lengths.get("C", lengths.get("S", 1))
    return file.channels if len(file.channels) == count else [""] * count


def _channel_number(file: ImageFile, channel: int | str, names: list[str]) -> int:
    named = [k for k, name in enumerate(names) if name.casefold() == str(channel).casefold()]
    if isinstance(channel, int) and (channel < len(names) or not named):  # 488 may be a name
        return channel
    if not named:
        known = ", ".join(filter(None, names)) or f"numbered from 0 to {len(names) - 1}"
        raise ValueError(f"{file.path} has no channel named {channel!r}. Its channels are {known}.")
    if len(named) > 1:
        raise ValueError(f"The channels {named} of {file.path} are all named {channel!r}. Give one's number.")
    return named[0]


def _within(file: ImageFile, option: str, value: int, count: int, things: str) -> int:
    if not 0 <= value < count:
        raise ValueError(f"--{option} is {value}, but the {things} of {file.path} run from 0 to {count - 1}.")
    return value

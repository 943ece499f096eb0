"""Checks on images, masks and spacing. Shapes are judged before a lazy array is read."""

from math import prod
from numbers import Integral
from typing import Any

import numpy as np

MAX_PIXELS = 2**31 - 1  # leaves are int32
MAX_IMAGE_VALUES = 2**30  # pixels times channels, where the image is segmented
MAX_CHANNELS = 256
MAX_MASKS = 32
_COULD_BE_CHANNELS = 8  # a volume seldom has so few planes


def checked_inputs(
    image: Any, labels: Any, channel_axis: int | None, ndim: int | None
) -> tuple[np.ndarray | None, list[np.ndarray]]:
    """The image with a last axis for channels, and the list of masks, in memory."""
    image, masks, channel_axis = lazy_inputs(image, labels, channel_axis, ndim)
    if masks:
        _check_size("mask", prod(masks[0].shape), "pixels", MAX_PIXELS)
    if image is not None:
        _check_size("image", prod(image.shape), "values", 4 * MAX_PIXELS if masks else MAX_IMAGE_VALUES)
        image = channels_last(in_memory(image), channel_axis)
    return image, [in_memory(mask) for mask in masks]


def lazy_inputs(
    image: Any, labels: Any, channel_axis: int | None, ndim: int | None
) -> tuple[Any, list[Any], int | None]:
    """The image, the list of masks and the image's channel axis. Nothing is read, and any size passes."""
    if image is None and labels is None:
        raise ValueError("Give an image, labels or both.")
    if ndim not in (None, 2, 3):
        raise ValueError(f"ndim must be 2 or 3, not {ndim!r}.")
    masks = [] if labels is None else _masks(labels)
    if masks and ndim is None:
        _refuse_colour(masks[0].shape)
    if masks and ndim not in (None, masks[0].ndim):
        raise ValueError(f"The mask is {masks[0].ndim}D, but spacing or ndim is for {ndim}D.")
    if image is not None:
        image = _array(image, "image")
        shape = tuple(image.shape)
        if channel_axis is None:
            channel_axis = _channels_beside(shape, masks[0].shape) if masks else _guess_channels(shape, ndim)
        _check_image_shape(shape, channel_axis, ndim, masks)
    return image, masks, channel_axis


def channels_last(image: np.ndarray, channel_axis: int | None) -> np.ndarray:
    return image[..., None] if channel_axis is None else np.moveaxis(image, channel_axis, -1)


def checked_spacing(spacing: Any, ndim: int) -> tuple[float, ...]:
    """One positive size for each axis."""
    try:
        sizes = np.broadcast_to(np.asarray(1 if spacing is None else spacing, float), ndim)
    except (TypeError, ValueError):
        raise ValueError(f"spacing must be one number or {ndim} numbers, not {spacing!r}.") from None
    if not (np.isfinite(sizes) & (sizes > 0)).all():
        raise ValueError(f"spacing must be positive and finite, not {spacing!r}.")
    return tuple(sizes.tolist())


def _array(value: Any, name: str) -> Any:
    """`value` as something with a shape and a real dtype. Lazy arrays stay lazy."""
    array = value
    if not isinstance(getattr(value, "dtype", None), np.dtype):
        try:
            array = np.asarray(value)
        except ValueError:
            raise ValueError(f"The {name} is not an array: its rows or planes differ in size.") from None
    if array.dtype.kind not in "buif":
        found = f"an array of {array.dtype}" if hasattr(value, "dtype") else f"a {type(value).__name__}"
        raise TypeError(f"The {name} must be an array of real numbers, not {found}.")
    if 0 in array.shape:
        raise ValueError(f"The {name} has no pixels: its shape is {array.shape}.")
    return array


def in_memory(array: Any) -> np.ndarray:
    """In a dtype that compiled code can read."""
    array = np.asarray(array)
    if array.dtype.kind == "f" and array.itemsize not in (4, 8):
        return array.astype(np.float32 if array.itemsize < 4 else np.float64)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _masks(labels: Any) -> list[Any]:
    if isinstance(labels, list | tuple) and not labels:
        raise ValueError("labels is an empty list: give at least one mask.")
    several = isinstance(labels, list | tuple) and len(getattr(labels[0], "shape", ())) > 1
    masks = [_array(mask, "mask") for mask in (labels if several else [labels])]
    shape = masks[0].shape
    if len(masks) > MAX_MASKS:
        raise ValueError(
            f"There are {len(masks)} masks; the limit is {MAX_MASKS}. Stack planes into one array."
        )
    if len(shape) not in (2, 3):
        raise ValueError(f"A mask must be 2D or 3D, but this one has the shape {shape}.")
    if any(mask.shape != shape for mask in masks):
        raise ValueError(f"Nested masks must have one shape, not {[mask.shape for mask in masks]}.")
    return masks


def _refuse_colour(shape: tuple[int, ...]) -> None:
    if len(shape) == 3 and shape[-1] in (3, 4) and min(shape[:2]) > _COULD_BE_CHANNELS:
        raise ValueError(
            f"A mask of the shape {shape} looks like a colour picture, but a mask has one id in each pixel. "
            "Export the ids themselves, or give ndim=3 if it is a volume."
        )


def _channels_beside(shape: tuple[int, ...], spatial: tuple[int, ...]) -> int | None:
    """The axis that the image has and its mask lacks."""
    extra = [axis for axis in range(len(shape)) if shape[:axis] + shape[axis + 1 :] == spatial]
    if len(extra) > 1 and shape[-1] not in (1, 3, 4):
        raise ValueError(f"Which axis of the {shape} image holds the channels? Give channel_axis.")
    return extra[-1] if extra else None


def _guess_channels(shape: tuple[int, ...], ndim: int | None) -> int | None:
    if len(shape) not in (3, 4) or len(shape) == ndim:
        return None
    if shape[-1] in (3, 4):
        return -1
    if len(shape) == 3 and 1 in (shape[0], shape[-1]):
        return -1 if shape[-1] == 1 else 0
    if len(shape) == 3 and ndim is None and min(shape) > _COULD_BE_CHANNELS:
        return None
    volume = ", or ndim=3 if it is a thin volume" if len(shape) == 3 and ndim is None else ""
    raise ValueError(
        f"The axes of the {shape} image are ambiguous. "
        f"Give channel_axis={np.argmin(shape)} if that axis holds channels{volume}."
    )


def _check_image_shape(shape: tuple[int, ...], axis: int | None, ndim: int | None, masks: list[Any]) -> None:
    if axis is not None and not (isinstance(axis, Integral) and -len(shape) <= axis < len(shape)):
        raise ValueError(f"channel_axis={axis!r} is not an axis of the {shape} image.")
    spatial = list(shape)
    channels = 1 if axis is None else spatial.pop(axis)
    if masks and tuple(spatial) != masks[0].shape:
        raise ValueError(f"The image has the shape {tuple(spatial)}, but its mask has {masks[0].shape}.")
    if len(spatial) not in (2, 3):
        raise ValueError(f"An image must be 2D or 3D, apart from channels, not of shape {tuple(spatial)}.")
    if ndim not in (None, len(spatial)):
        raise ValueError(f"The image is {len(spatial)}D, but spacing or ndim is for {ndim}D.")
    if channels > MAX_CHANNELS:
        raise ValueError(
            f"The image has {channels} channels; the limit is {MAX_CHANNELS}. Check channel_axis."
        )


def _check_size(name: str, size: int, unit: str, limit: int) -> None:
    if size > limit:
        raise ValueError(
            f"The {name} has {size:,} {unit}; the limit for one tree is {limit:,}. "
            "Use a crop or a coarser pyramid level, or match_slides."
        )

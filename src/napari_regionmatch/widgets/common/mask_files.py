"""Telling masks from pictures, since napari opens a mask of 8 or 16 bits as an Image layer."""

from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Image, Labels, Layer

_CROP = 1024  # pixels along each axis that are looked at
_MOST_CHANGES = 0.4  # of neighbouring pixels on objects, the share that may differ
_MOST_PIECES = 3  # for each id; the grey values of a smooth picture come back in many places

_verdicts: WeakKeyDictionary[Layer, tuple[int, bool]] = WeakKeyDictionary()


def could_be_mask(layer: Layer) -> bool:
    """Whether a layer may be offered as a mask."""
    whole = isinstance(layer, Image) and not layer.rgb and np.dtype(layer.dtype).kind in "bui"
    return whole or looks_like_mask(layer)


def looks_like_mask(layer: Layer) -> bool:
    """Whether a layer is taken for a mask unless the user says otherwise. One plane of it is read, once."""
    if not isinstance(layer, Image) or layer.rgb:
        return isinstance(layer, Labels)
    if _verdicts.get(layer, (0,))[0] != id(layer.data):
        _verdicts[layer] = id(layer.data), _holds_ids(_middle(layer))
    return _verdicts[layer][1]


def _middle(layer: Layer) -> np.ndarray:
    data = layer.data[0] if layer.multiscale else layer.data
    starts = (max(size - _CROP, 0) // 2 for size in data.shape[-2:])
    return np.asarray(
        data[(*(size // 2 for size in data.shape[:-2]), *(slice(k, k + _CROP) for k in starts))]
    )


def _holds_ids(plane: np.ndarray) -> bool:
    """Whole numbers in flat patches: either two values, or each value in one place."""
    from skimage.measure import label  # slow to import

    if plane.dtype.kind not in "buif" or not (np.isfinite(plane).all() and plane.min() >= 0):
        return False
    both = (plane[:, 1:] != 0) & (plane[:, :-1] != 0)
    if not both.any() or (plane[:, 1:] != plane[:, :-1])[both].mean() > _MOST_CHANGES:
        return False
    values = np.unique(plane)
    if len(values) == 1 or (values % 1).any():
        return False
    pieces = label(np.searchsorted(values, plane), background=-1).max()
    return bool(len(values) == 2 or pieces <= _MOST_PIECES * len(values))

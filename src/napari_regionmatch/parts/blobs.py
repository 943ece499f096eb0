"""The paper's detector: Hessian blobs, each with a SIFT descriptor."""

from typing import cast

import numpy as np
from scipy import ndimage as ndi
from skimage.transform import resize

from ..progress import report
from .frames import frame_at
from .gradients import ChannelPyramid
from .harg import AttributedGraph
from .shape_model import ShapeModel

SIDE = 200  # pixels, at which blobs are detected
RADIUS = 6  # times the detector's scale
COVER = (0.01, 0.3)  # the least and the most of the image that a blob covers
BORDER = 0.05  # of the image's side, in which no blob is centred
_SUPPORT = 1.5  # half of a descriptor's side, in radii of its blob
_CLIP = 0.2  # Lowe's limit on any one bin
MAX_BLOBS = 1000


def blob_graph(image: ChannelPyramid, shape: ShapeModel, turn: np.ndarray) -> AttributedGraph:
    """The graph of all blobs, with gradients and edges measured along the axes of `turn`."""
    if "blobs" not in image.kept:
        image.kept["blobs"] = _detect(image)
    blobs = cast(np.ndarray, image.kept["blobs"])
    if (key := turn.tobytes()) not in image.kept:
        report("Describing blobs")
        image.kept[key] = np.array([_sift(image, blob[:2], _SUPPORT * blob[2] * turn) for blob in blobs])
    frame = frame_at(np.zeros(2), turn)
    return AttributedGraph(
        frame.inverse(blobs[:, :2]), cast(np.ndarray, image.kept[key]), frame, shape, radii=blobs[:, 2]
    )


def _detect(image: ChannelPyramid) -> np.ndarray:
    """Rows of (row, column, radius), where the Hessian's determinant peaks in place and scale."""
    report("Detecting blobs")
    zoom = image.side / SIDE
    level = image.levels[int(np.clip(np.log2(zoom), 0, len(image.levels) - 1))]
    grey = resize(level.mean(0), np.maximum(np.rint(np.array(image.shape) / zoom), 3))
    low, high = np.log2(np.sqrt(np.array(COVER) / np.pi) * SIDE / RADIUS)
    scales, strength = 2 ** np.arange(low - 1 / 3, high + 1 / 3, 1 / 3), []
    for scale in scales:
        (yy, yx), (_, xx) = map(np.gradient, np.gradient(ndi.gaussian_filter(grey, scale)))
        strength.append(np.abs(yy * xx - yx**2) * scale**4)
    stack = np.array(strength)
    peaks = np.argwhere((stack == ndi.maximum_filter(stack, 3))[1:-1]) + np.array([1, 0, 0])
    share = (peaks[:, 1:] + 0.5) / grey.shape
    keep = np.flatnonzero((np.abs(share - 0.5) < 0.5 - BORDER).all(1))
    if not len(keep):
        raise ValueError("The image has no blobs away from its border.")
    keep = keep[np.argsort(-stack[tuple(peaks[keep].T)], kind="stable")[:MAX_BLOBS]]
    return np.c_[share[keep] * image.shape - 0.5, RADIUS * zoom * scales[peaks[keep, 0]]]


def _sift(image: ChannelPyramid, centre: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """4 x 4 histograms of 8 directions, over the square `centre + axes @ [±1, ±1]`."""
    fine = image.histograms(frame_at(centre, axes / 2), (4, 4))
    bins = (fine[..., ::2] + (fine[..., 1::2] + np.roll(fine[..., 1::2], 1, -1)) / 2).ravel()
    bins = np.minimum(bins, _CLIP * np.linalg.norm(bins))
    return bins / (np.linalg.norm(bins) + 1e-9)

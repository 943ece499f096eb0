"""How alike two regions look, whatever their place and pose."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ..tree.moments import Moments
from .thumbnail import COLOUR_UNIT, Thumbnail

# A difference of one of these units is what two views of one thing commonly show.
_SPREAD, _ELONGATION, _RAGGEDNESS, SIZE_UNIT = 0.8, 0.3, 0.2, 0.3  # all are log ratios
_NOISE = 3  # a spread of lightness below this counts as flat
_RIVALRY = 0.05  # a score this much lower is e times less likely


@dataclass(frozen=True, eq=False)
class AppearanceFeatures:
    """Rows of features in comparable units: colour and its spread; proportions and raggedness; log size."""

    photometric: np.ndarray
    geometric: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, moments: Moments, thumbnail: Thumbnail) -> "AppearanceFeatures":
        """The features of regions of the thumbnail's tree."""
        spread = np.log(thumbnail.spread(moments.variance) + _NOISE)
        axes = np.log(np.maximum(np.linalg.eigvalsh(moments.covariance), np.finfo(float).tiny)) / 2
        size = np.log(moments.area)
        photometric = np.c_[thumbnail.to_colours(moments.mean) / COLOUR_UNIT, spread / _SPREAD]
        return cls(
            photometric[:, : 0 if thumbnail.tree.image is None else None],
            np.c_[np.diff(axes) / _ELONGATION, (axes.sum(1) - size) / _RAGGEDNESS],
            size / thumbnail.tree.ndim,
        )


def likeness(
    a: AppearanceFeatures,
    b: AppearanceFeatures,
    xi: float,
    log_scale: float | None = None,
    leeway: float = SIZE_UNIT,
) -> np.ndarray:
    """(A, B) from 1 for twins towards 0. `xi` is the weight of colour against geometry.

    Size counts only if `log_scale` says how much longer things should be in B, give or take `leeway`.
    """
    geometric = cdist(a.geometric, b.geometric, "sqeuclidean")
    if log_scale is not None:
        geometric += ((b.size - a.size[:, None] - log_scale) / leeway) ** 2
    if not (a.photometric.size and b.photometric.size):  # masks without an image
        return 1 / (1 + geometric / 4)
    return 1 / (1 + (xi * cdist(a.photometric, b.photometric, "sqeuclidean") + (1 - xi) * geometric) / 2)


def unrivalled(scores: np.ndarray) -> np.ndarray:
    """Each pair's share of its row or of its column, whichever is less: 1/k among k equals."""
    weights = np.exp(scores / _RIVALRY)
    return weights / np.maximum(weights.sum(0), weights.sum(1)[:, None])

"""How alike two regions look, whatever their place and pose."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ..tree.moments import Moments
from .thumbnail import Thumbnail

# A difference of one of these units is what two views of one thing commonly show.
_COLOUR, _SPREAD, _ELONGATION, _RAGGEDNESS = 20.0, 0.8, 0.3, 0.2
_RIVALRY = 0.05  # a score this much lower is e times less likely


@dataclass(frozen=True, eq=False)
class AppearanceFeatures:
    """Rows of features in comparable units: colour and its spread; proportions and raggedness; log size."""

    photometric: np.ndarray
    geometric: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, moments: Moments, thumbnail: Thumbnail) -> "AppearanceFeatures":
        spread = np.log(thumbnail.spread(moments.variance) + 3)
        axes = np.log(np.maximum(np.linalg.eigvalsh(moments.covariance), 1e-300)) / 2
        size = np.log(moments.area)
        photometric = np.c_[thumbnail.to_colours(moments.mean) / _COLOUR, spread / _SPREAD]
        return cls(
            photometric[:, : 0 if thumbnail.tree.image is None else None],
            np.c_[np.diff(axes) / _ELONGATION, (axes.sum(1) - size) / _RAGGEDNESS],
            size / thumbnail.tree.ndim,
        )

    def __getitem__(self, rows: np.ndarray) -> "AppearanceFeatures":
        return AppearanceFeatures(self.photometric[rows], self.geometric[rows], self.size[rows])


def likeness(
    a: AppearanceFeatures,
    b: AppearanceFeatures,
    xi: float,
    log_scale: float | None = None,
    leeway: float = 0.3,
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

"""One side's picture as a pyramid of band-passed levels, which is what poses are found and judged on.

Positions are in *pyramid units*: pixels of the finest axis, so that they are isotropic.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi

from ...tree.relief import blurred
from ...tree.tree import Tree

_SHORTEST_AXIS = 8  # an axis is not halved below this
_SURROUND = 3.0  # sigma of the background that a level's band leaves out, in its voxels


@dataclass(frozen=True, eq=False)
class Level:
    """The picture at one resolution. Voxel `index` lies at `index * voxel`.

    Attributes
    ----------
    smooth : float32 array
    valid : bool array
        False where the picture is only padding.
    voxel : (ndim,) array
    size : float
        The scale of the detail shown, a power of two. Thick planes stay thicker than this.
    """

    smooth: np.ndarray
    valid: np.ndarray
    voxel: np.ndarray
    size: float

    @property
    def is_solid(self) -> bool:
        """Whether it is a volume with about as much detail across the planes as within them."""
        return len(self.voxel) == 3 and self.voxel.max() < 2.5 * self.size and min(self.valid.shape) > 6

    def sigmas(self, voxels: float) -> np.ndarray:
        return voxels * np.minimum(self.size / self.voxel, 1)

    @cached_property
    def centred(self) -> np.ndarray:
        """The picture less its mean, which is then what padding shows."""
        return (self.smooth - self.smooth.mean(where=self.valid)) * self.valid

    @cached_property
    def _detail(self) -> tuple[np.ndarray, np.ndarray]:
        """The band-passed picture, and its local energy at every second voxel."""
        sigmas = self.sigmas(_SURROUND)
        if self.valid.all():
            detail = self.smooth - blurred(self.smooth, sigmas)
        else:
            surround = blurred(self.smooth * self.valid, sigmas) / (blurred(self.valid, sigmas) + 1e-6)
            detail = (self.smooth - surround) * self.valid
        return detail, blurred(_halved(blurred(detail * detail, self.sigmas(0.8))), self.sigmas(1.2))

    @cached_property
    def _floor(self) -> float:
        """The energy below which detail is not amplified."""
        energy = self._detail[1][_halved(self.valid)]
        return (
            float(0.25 * energy.mean() + np.median(energy[:: energy.size // 5000 + 1]) + 1e-9)
            if energy.size
            else 1
        )

    @property
    def detail(self) -> np.ndarray:
        return self._detail[0]

    @cached_property
    def band(self) -> np.ndarray:
        """Detail a few voxels wide, with its contrast evened out to at most about 1."""
        detail, energy = self._detail
        gain = (blurred(energy, self.sigmas(1.2)) + self._floor) ** -0.5
        for axis, length in enumerate(detail.shape):
            gain = gain.repeat(2, axis)[(slice(None),) * axis + (slice(length),)]
        return detail * gain

    @cached_property
    def sites(self) -> np.ndarray:
        """(K, ndim) positions where detail peaks, strongest first. They lie several voxels apart."""
        energy = self._detail[1]
        window = 2 * np.rint(self.sigmas(1 if self.is_solid else 2)).astype(int) + 1
        peaks = (
            (energy == ndi.maximum_filter(energy, window))
            & (energy > 0.3 * energy.mean())
            & _halved(self.valid)
        )
        return (2 * np.argwhere(peaks) * self.voxel)[np.argsort(-energy[peaks], kind="stable")]

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Whether each of (K, ndim) positions is on the picture."""
        index = np.rint(points / self.voxel).astype(np.intp)
        inside = ((index >= 0) & (index < self.valid.shape)).all(1)
        return inside & self.valid[tuple((index * inside[:, None]).T)]


@dataclass(frozen=True, eq=False)
class Pyramid:
    """A pyramid, from the finest level. Each level's band is worked out when it is first needed."""

    levels: list[Level]

    @classmethod
    def of(cls, picture: np.ndarray, valid: np.ndarray, spacing: tuple[float, ...]) -> "Pyramid":
        voxel = np.divide(spacing, min(spacing))
        levels = [Level(blurred(picture, 0.7 / voxel), valid, voxel, 1.0)]
        while max(levels[-1].valid.shape) >= 3 * _SHORTEST_AXIS:
            last = levels[-1]
            halve = (last.voxel < 1.42 * last.size) & (np.array(last.valid.shape) >= 2 * _SHORTEST_AXIS)
            kept = tuple(slice(None, None, 1 + int(axis)) for axis in halve)
            smooth, valid = blurred(last.smooth, 1.2 * halve), last.valid[kept]
            if not last.valid.all():  # padding must not bleed into the picture
                weight = blurred(last.valid, 1.2 * halve)
                smooth = blurred(last.smooth * last.valid, 1.2 * halve) / (weight + 1e-6)
            levels.append(Level(smooth[kept].copy(), valid, last.voxel * (1 + halve), 2 * last.size))
        return cls(levels)

    @property
    def unit(self) -> np.ndarray:
        """(ndim,) a pixel's size."""
        return self.levels[0].voxel

    @property
    def extent(self) -> np.ndarray:
        return (np.array(self.levels[0].valid.shape) - 1) * self.unit

    def nearest(self, size: float) -> Level:
        return self.levels[int(np.clip(np.rint(np.log2(size)), 0, len(self.levels) - 1))]


def pixel_size(tree: Tree) -> np.ndarray:
    """In pyramid units."""
    return np.divide(tree.spacing, min(tree.spacing))


def _halved(array: np.ndarray) -> np.ndarray:
    return array[(slice(None, None, 2),) * array.ndim]

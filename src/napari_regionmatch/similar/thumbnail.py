"""A small copy of a tree's pixels, so that describing regions costs the same for any image size."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import ndimage as ndi

from ..tree.tree import Tree

DETAILED_SAMPLES = {2: 50_000, 3: 400_000}  # where edges and texture count, and not just colour
COLOUR_UNIT = 20.0  # how far apart the colours of two views of one thing commonly are
_OUTLIERS = 0.001  # the share of pixels darker than black, and the share brighter than white
_OVERSHOOT = 0.2  # how far beyond black and white those may lie
_HUE = 250  # puts saturated colours about as far apart as CIELAB does


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """A grid of about `samples` pixels of a tree, as evenly spaced in the world as the pixels allow."""

    tree: Tree
    samples: int = 16_000

    @cached_property
    def strides(self) -> np.ndarray:
        """The pixels between samples along each axis."""
        spacing, shape = np.array(self.tree.spacing), np.array(self.tree.shape)
        step = (np.prod(shape * spacing) / self.samples) ** (1 / len(shape))
        return np.clip(np.rint(step / spacing), 1, np.maximum(shape // 8, 1)).astype(int)

    @cached_property
    def step(self) -> np.ndarray:
        """The distance between samples along each axis."""
        return self.strides * self.tree.spacing

    @cached_property
    def leaves(self) -> np.ndarray:
        """The leaf of each sample."""
        return self._sample(self.tree.leaves)

    @cached_property
    def points(self) -> np.ndarray:
        """(samples, ndim) positions in the world."""
        grid = np.indices(self.leaves.shape).reshape(self.tree.ndim, -1).T
        return grid * self.step + self.origin

    @property
    def origin(self) -> np.ndarray:
        """The first sample's position in the world."""
        return self.strides // 2 * self.tree.spacing

    def _sample(self, array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array[tuple(slice(stride // 2, None, stride) for stride in self.strides)])

    @cached_property
    def colours(self) -> np.ndarray:
        """The samples' colours, as `to_colours` gives them. A missing pixel takes its nearest neighbour's."""
        values = self._values
        if values.dtype.kind == "f" and not (known := np.isfinite(values).all(-1)).all() and known.any():
            values = values[
                tuple(ndi.distance_transform_edt(~known, return_distances=False, return_indices=True))
            ]
        return self.to_colours(values)

    def nearest_pixels(self, points: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """The tree's pixel nearest to each point of the world, and whether the point is in the image."""
        index, seen = [], np.ones(points.shape[:-1], bool)
        for axis, (spacing, size) in enumerate(zip(self.tree.spacing, self.tree.shape)):
            along = np.rint(points[..., axis] / spacing).astype(np.intp)
            index.append(along.clip(0, size - 1))
            seen &= index[-1] == along
        return tuple(index), seen

    def to_colours(self, values: np.ndarray) -> np.ndarray:
        """Pixel values, channels last, as lightness from about 0 to 100 and two components of hue.

        The channels sit evenly round a colour wheel, so any number of them, at any offset and gain,
        compare with any other. Masks without an image are black.
        """
        low, gain = self._range
        scaled = np.nan_to_num(
            ((values[..., : len(low)] - low) * gain).astype(np.float32).clip(-_OVERSHOOT, 1 + _OVERSHOOT)
        )
        return scaled @ _colour_wheel(len(low))

    def spread(self, variances: np.ndarray) -> np.ndarray:
        """Rows of the channels' variances, as one standard deviation on the scale of lightness."""
        gain = self._range[1]
        return 100 * np.sqrt(variances[:, : len(gain)] @ gain**2 / max(len(gain), 1))

    def colours_at(self, pixels: tuple[np.ndarray, ...]) -> np.ndarray:
        """The colours of some of the tree's own pixels."""
        image = self.tree.image
        return self.to_colours(
            np.zeros((*pixels[0].shape, 0)) if image is None else np.asarray(image[pixels])
        )

    @cached_property
    def _values(self) -> np.ndarray:
        return np.zeros((*self.leaves.shape, 0)) if self.tree.image is None else self._sample(self.tree.image)

    @cached_property
    def _range(self) -> tuple[np.ndarray, np.ndarray]:
        """Each channel's black, and the gain that takes its white to 1. Colour keeps its balance."""
        values = self._values.reshape(self.leaves.size, -1)[::3].astype(float)
        if values.shape[1] == 4 and self._values.dtype == np.uint8:  # the fourth is opacity
            values = values[:, :3]
        limits = [
            np.quantile(finite, [_OUTLIERS, 1 - _OUTLIERS])
            if len(finite := channel[np.isfinite(channel)])
            else (0, 0)
            for channel in values.T
        ]
        low, high = np.array(limits, float).reshape(-1, 2).T
        if len(low) == 3:
            low, high = np.full(3, low.min()), np.full(3, high.max())
        return low, 1 / np.where(high > low, high - low, 1)


@cache
def _colour_wheel(channels: int) -> np.ndarray:
    """(channels, 3) what each channel adds to lightness and hue."""
    angles, hue = np.linspace(0, 2 * np.pi, channels, endpoint=False), _HUE * (channels > 1)
    wheel = np.c_[np.full(channels, 100), hue * np.cos(angles), hue * np.sin(angles)]
    return (wheel / max(channels, 1)).astype(np.float32)

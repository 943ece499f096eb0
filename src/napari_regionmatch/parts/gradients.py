"""Histograms of gradients on a grid of cells, at any place, size and angle in an image."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from .._kernels import kernel
from ..tree.inputs import checked_inputs
from ..tree.intensity import normalised

DIRECTIONS = 16
CELL_SAMPLES = 6  # along the side of a cell
FLOOR = 0.02  # gradients weaker than this are not raised to full contrast


class Grid(NamedTuple):
    """Cell `index` is centred on the pixel `origin + axes @ index`."""

    origin: np.ndarray
    axes: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def around(cls, centre: np.ndarray, axes: np.ndarray, shape: tuple[int, int]) -> "Grid":
        return cls(centre - axes @ (np.array(shape) - 1) / 2, axes, shape)

    def pixels(self, cells: np.ndarray) -> np.ndarray:
        return cells @ self.axes.T + self.origin

    def cells(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels - self.origin) @ np.linalg.inv(self.axes).T


class ChannelPyramid:
    """A 2D image, grey or with channels, scaled to about 0-1 and halved again and again."""

    def __init__(self, image: ArrayLike, channel_axis: int | None = None) -> None:
        pixels = checked_inputs(image, None, channel_axis, None)[0]
        if pixels is None or pixels.ndim != 3 or min(pixels.shape[:2]) < 8:
            raise ValueError(
                f"Parts are found in 2D images at least 8 pixels wide, not in the shape {np.shape(image)}. "
                "In 3D, give points or a mask instead."
            )
        self.shape = pixels.shape[:2]
        # Channels stay apart: gradients come from whichever is strongest at each pixel.
        level = np.stack([normalised(pixels[..., k, None])[0] for k in range(pixels.shape[2])], axis=-1)
        self.levels = [level]
        self.kept: dict[object, object] = {}  # what detectors have found here and may want again
        while min(level.shape[:2]) >= 16:
            level = level[:-1:2] + level[1::2]
            level = (level[:, :-1:2] + level[:, 1::2]) / 4
            self.levels.append(level)

    def histograms(self, grid: Grid, samples: int = CELL_SAMPLES) -> np.ndarray:
        """(*grid.shape, DIRECTIONS) the mean gradient in each direction, measured along the grid's axes."""
        steps = grid.axes / samples
        level = int(np.clip(np.log2(np.linalg.norm(steps[:, 0])) + 0.6, 0, len(self.levels) - 1))
        corner = grid.origin - steps.sum(1) * (samples + 1) / 2
        size = [samples * cells + 2 for cells in grid.shape]
        patch = _resample(self.levels[level], (corner + 0.5) / 2**level - 0.5, steps / 2**level, *size)
        return _bin_gradients(patch, samples)[1:-1, 1:-1] / samples**2

    def features(self, grid: Grid) -> np.ndarray:
        """(*grid.shape, F) histograms with local contrast evened out, signed and then unsigned."""
        signed = self.histograms(grid)
        strength = signed.sum(-1, keepdims=True)
        signed /= ndi.uniform_filter(strength, (3, 3, 1), mode="nearest").clip(0) + FLOOR
        unsigned = signed[..., : DIRECTIONS // 2] + signed[..., DIRECTIONS // 2 :]
        return np.sqrt(np.concatenate([signed, unsigned, strength / 2], axis=-1))


@kernel
def _resample(
    image: np.ndarray, corner: np.ndarray, steps: np.ndarray, height: int, width: int
) -> np.ndarray:
    """Linear interpolation at `corner + steps @ index`. Beyond the image it is NaN."""
    patch = np.empty((height, width, image.shape[2]), np.float32)
    last_y, last_x = image.shape[0] - 1.0, image.shape[1] - 1.0
    for row in range(height):
        for column in range(width):
            y = corner[0] + steps[0, 0] * row + steps[0, 1] * column
            x = corner[1] + steps[1, 0] * row + steps[1, 1] * column
            if not (0 <= y < last_y and 0 <= x < last_x):
                for c in range(image.shape[2]):
                    patch[row, column, c] = np.nan
                continue
            top, left = np.uint64(y), np.uint64(x)
            bottom, right = top + np.uint64(1), left + np.uint64(1)
            down, across = np.float32(y - top), np.float32(x - left)
            for c in range(image.shape[2]):
                upper = image[top, left, c] + across * (image[top, right, c] - image[top, left, c])
                lower = image[bottom, left, c] + across * (image[bottom, right, c] - image[bottom, left, c])
                patch[row, column, c] = upper + down * (lower - upper)
    return patch


@kernel
def _bin_gradients(patch: np.ndarray, samples: int) -> np.ndarray:
    """Share each gradient, of the channel where it is strongest, between 4 cells and 2 directions.

    The result has a rim of one cell.
    """
    height, width = patch.shape[0] - 2, patch.shape[1] - 2
    cells = np.zeros((height // samples + 2, width // samples + 2, DIRECTIONS), np.float32)
    for row in range(height):
        y = (row + 0.5) / samples + 0.5
        top = int(y)
        for column in range(width):
            most = dy = dx = 0.0
            for c in range(patch.shape[2]):
                along_y = patch[row + 2, column + 1, c] - patch[row, column + 1, c]
                along_x = patch[row + 1, column + 2, c] - patch[row + 1, column, c]
                if along_y * along_y + along_x * along_x > most:
                    most, dy, dx = along_y * along_y + along_x * along_x, along_y, along_x
            if most == 0:
                continue
            # The angle in turns, by a polynomial that is within a quarter of a degree of arctan2.
            slope = min(abs(dy), abs(dx)) / max(abs(dy), abs(dx))
            turn = slope * (0.125 + 0.04345 * (1 - slope))
            turn = 0.25 - turn if abs(dy) > abs(dx) else turn
            turn = 0.5 - turn if dx < 0 else turn
            place = DIRECTIONS * (1 - turn if dy < 0 else turn)
            x, first = (column + 0.5) / samples + 0.5, int(place)
            left, strength = int(x), np.sqrt(most)
            for i in range(2):
                for j in range(2):
                    share = strength * abs(1 - i - y + top) * abs(1 - j - x + left)
                    cells[top + i, left + j, first % DIRECTIONS] += share * (1 - place + first)
                    cells[top + i, left + j, (first + 1) % DIRECTIONS] += share * (place - first)
    return cells

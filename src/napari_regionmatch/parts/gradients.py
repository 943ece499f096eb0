"""Histograms of gradients on a grid of cells, at any place, size and angle in an image."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from .._kernels import kernel
from ..registration.pixels.patch_correlation import sample
from ..registration.transforms import Affine
from ..tree.inputs import checked_inputs
from ..tree.intensity import normalised

DIRECTIONS = 16
CELL_SAMPLES = 6  # along the side of a cell
FLOOR = 0.02  # gradients weaker than this are not raised to full contrast
_SHORTEST_SIDE = 8  # pixels
_LEVEL_BIAS = 0.6  # octaves: the nearest level is sampled, and in doubt the coarser, which does not alias


class ChannelPyramid:
    """(channels, height, width) planes that span about 0 to 1, halved again and again."""

    def __init__(self, planes: np.ndarray) -> None:
        self.shape, self.levels = planes.shape[1:], [np.ascontiguousarray(planes, np.float32)]
        self.kept: dict[object, object] = {}  # what detectors have found here and may want again
        while min((level := self.levels[-1]).shape[1:]) >= 2 * _SHORTEST_SIDE:
            level = level[:, :-1:2] + level[:, 1::2]
            self.levels.append((level[..., :-1:2] + level[..., 1::2]) / 4)

    @classmethod
    def of(cls, image: "ArrayLike | ChannelPyramid", channel_axis: int | None = None) -> "ChannelPyramid":
        """From a user's image, grey or with channels."""
        if isinstance(image, ChannelPyramid):
            return image
        pixels = checked_inputs(image, None, channel_axis, None)[0]
        if pixels is None or pixels.ndim != 3 or min(pixels.shape[:2]) < _SHORTEST_SIDE:
            raise ValueError(
                f"Parts are found in 2D images at least {_SHORTEST_SIDE} pixels wide, not in the shape "
                f"{np.shape(image)}. In 3D, give points or a mask instead."
            )
        return cls(np.stack([normalised(pixels[..., k, None])[0] for k in range(pixels.shape[2])]))

    @property
    def side(self) -> float:
        """Of a square as large as the image."""
        return float(np.sqrt(np.prod(self.shape, dtype=float)))

    def histograms(self, grid: Affine, shape: tuple[int, int]) -> np.ndarray:
        """(*shape, DIRECTIONS) the mean gradient in each direction, measured along the grid's axes.

        `grid` takes cells, counted from the middle of the `shape`, to pixels.
        """
        depth = int(np.clip(np.log2(grid.scale / CELL_SAMPLES) + _LEVEL_BIAS, 0, len(self.levels) - 1))
        level, steps = self.levels[depth], grid.linear / CELL_SAMPLES / 2**depth
        down, across = (np.arange(size) - (size - 1) / 2 for size in CELL_SAMPLES * np.array(shape) + 2)
        # The channels are sampled as the planes of a volume, one row at a time.
        rows, along = np.zeros((len(level), len(down), 3)), np.zeros((len(across), 3))
        rows[..., 0], along[:, 1:] = np.arange(len(level))[:, None], across[:, None] * steps[:, 1]
        rows[..., 1:] = (grid.shift + 0.5) / 2**depth - 0.5 + down[:, None] * steps[:, 0]
        patch = sample(level, rows.reshape(-1, 3), np.eye(3), along, np.nan).reshape(*rows.shape[:2], -1)
        return _bin_gradients(patch, CELL_SAMPLES)[1:-1, 1:-1] / CELL_SAMPLES**2

    def features(self, grid: Affine, shape: tuple[int, int]) -> np.ndarray:
        """(*shape, F) histograms with local contrast evened out, signed and then unsigned."""
        signed = self.histograms(grid, shape)
        strength = signed.sum(-1, keepdims=True)
        signed /= ndi.uniform_filter(strength, (3, 3, 1), mode="nearest").clip(0) + FLOOR
        unsigned = signed[..., : DIRECTIONS // 2] + signed[..., DIRECTIONS // 2 :]
        return np.sqrt(np.concatenate([signed, unsigned, strength / 2], axis=-1))


@kernel
def _bin_gradients(patch: np.ndarray, samples: int) -> np.ndarray:
    """Share each gradient, of the channel where it is strongest, between 4 cells and 2 directions.

    The result has a rim of one cell.
    """
    height, width = patch.shape[1] - 2, patch.shape[2] - 2
    cells = np.zeros((height // samples + 2, width // samples + 2, DIRECTIONS), np.float32)
    for row in range(height):
        y = (row + 0.5) / samples + 0.5
        top = int(y)
        for column in range(width):
            most = dy = dx = 0.0
            for c in range(len(patch)):
                along_y = patch[c, row + 2, column + 1] - patch[c, row, column + 1]
                along_x = patch[c, row + 1, column + 2] - patch[c, row + 1, column]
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

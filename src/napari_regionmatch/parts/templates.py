"""The default detector: a whitened gradient template for each part, tried at every place, size and angle.

Whitening by the statistics of the whole images (Hariharan, Malik and Ramanan, ECCV 2012) lets a handful
of examples give templates that tell a part from clutter.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg

from .._kernels import in_threads
from ..progress import report
from ..registration.transforms import Affine, planar_rotations
from .frames import frame_at
from .gradients import ChannelPyramid
from .harg import AttributedGraph
from .shape_model import ShapeModel

WINDOW = 9  # cells along a template's side
CELLS = (5, 15)  # cells per radius: to find a specimen, and then to sharpen its parts
JITTER = 0.3 / CELLS[0]  # the error of a place that is rounded to a cell
OCTAVE_STEPS = 4
KEPT = 4  # frames that go on to graph matching
REACH = 3  # cells around its mean place where a part is sought
OUTSIDE = -3.0  # the response beyond the image
SMALLEST = 120  # a specimen's radius is at least its image's side over this
_BAND = 64  # rows of cells that are correlated at once, and the most from which a background is measured
_BACKGROUND_ZOOMS = (1.0, 1.5)
_RIDGE, _RIDGE_CELLS = (
    0.5,
    3,
)  # at a template's middle, in mean variances; it grows as a Gaussian this wide falls
_WOBBLE = 0.13  # radians: about the mean error of the nearest orientation that the search tries
_PLAY = 0.3  # what a part's vote loses by moving one cell
_FINE_SPREAD = 2  # fine cells by which a part's coarse place is usually off
_CLEAR = 3  # a response this many standard deviations above the background is a clear one
_SIZE_VARIANCE = (0.02, 0.3)  # squared octaves beyond the examples': always, and over their number
_UNLIKELY_SIZE = 4  # nats below the likeliest size, past which none is tried


@dataclass(frozen=True, eq=False)
class Templates:
    """What the parts look like, and how large specimens are.

    Attributes
    ----------
    filters : (2, n, WINDOW, WINDOW, F) array
        Coarse and fine, scaled so that responses to the background have a standard deviation of about 1.
    background : (F,) array
        The mean features.
    sizes : (N, 2) array
        The log2 of each example's radius: as a share of its image's side, and in pixels.
    """

    filters: np.ndarray
    background: np.ndarray
    sizes: np.ndarray

    @classmethod
    def fit(
        cls, images: Sequence[ChannelPyramid], marks: np.ndarray, frames: Sequence[Affine]
    ) -> tuple["Templates", Callable[[int], "Templates"]]:
        """Also returns a function that gives the search templates without one of the examples."""
        for k, (image, frame) in enumerate(zip(images, frames), 1):
            if frame.scale * SMALLEST < image.side:
                raise ValueError(
                    f"The specimen of example {k} is too small for its image to be searched: crop it."
                )
        background, covariance = _statistics(images, frames)
        offsets = np.indices((WINDOW, WINDOW)).reshape(2, -1) - WINDOW // 2
        # The ridge grows outwards, so that a part's surroundings count for less than the part.
        ridge = (
            np.repeat(np.exp((offsets**2).sum(0) / 2 / _RIDGE_CELLS**2), len(background))
            * covariance.diagonal().mean()
        )
        factor = linalg.cho_factor(covariance + np.diag(_RIDGE * ridge + 1e-6).astype(np.float32))

        marked, windows = ~np.isnan(marks[..., 0]), []
        for k, (image, points, frame) in enumerate(zip(images, np.nan_to_num(marks), frames)):
            report("Learning the parts' looks", k / len(images))
            views = [_windows(image, points, frame, cells) - background for cells in CELLS]
            windows.append(np.array(views) * marked[k, :, None, None, None])
        total, counts = np.sum(windows, axis=0), marked.sum(0)
        sizes = np.log2([(frame.scale / image.side, frame.scale) for image, frame in zip(images, frames)])

        def whitened(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
            means = (sums / np.maximum(counts, 1)[:, None, None, None]).reshape(-1, len(covariance))
            filters = linalg.cho_solve(factor, means.T.astype(np.float32), check_finite=False)
            spread = np.sqrt(np.abs(((covariance @ filters) * filters).sum(0))).reshape(len(sums), -1).mean(1)
            return filters.T.reshape(sums.shape) / (spread[:, None, None, None, None] + 1e-6)

        def held_out(k: int) -> "Templates":
            return cls(
                whitened((total - windows[k])[:1], counts - marked[k]),
                background,
                np.delete(sizes, k, axis=0),
            )

        return cls(whitened(total, counts), background, sizes), held_out

    def graphs(self, image: ChannelPyramid, shape: ShapeModel, turns: np.ndarray) -> list[AttributedGraph]:
        """Graphs of candidates in the likeliest frames of all sizes and places, and of (T, 2, 2) `turns`."""
        tried = list(product(self._radii(image), turns))

        def scan(k: int) -> tuple[float, AttributedGraph]:
            report("Searching the image", k / len(tried))
            return self._best_place(image, shape, np.multiply(*tried[k]))

        found = in_threads(scan, range(len(tried)))
        return [graph for _, graph in nlargest(KEPT, found, key=lambda pair: pair[0])]

    def graph_at(self, image: ChannelPyramid, shape: ShapeModel, frame: Affine) -> AttributedGraph:
        """The graph of candidates in a known frame."""
        margin = _margin(shape)
        grid = frame_at(frame.shift, frame.linear / CELLS[0])
        return self._graph(
            image, shape, frame, self._responses(image, grid, (2 * margin + 1,) * 2, 0), np.full(2, margin)
        )

    def sharpened(self, image: ChannelPyramid, points: np.ndarray, frame: Affine) -> np.ndarray:
        """Move each part to the best place nearby for its fine template, to a fraction of a cell."""
        side = 2 * REACH + 1
        points, steps = points.copy(), np.indices((side, side)) - REACH
        for point, template in zip(points, self.filters[1]):
            report("Placing the parts")
            grid = frame_at(point, frame.linear / CELLS[1])
            seen = _correlate(
                image.features(grid, (WINDOW + side - 1,) * 2) - self.background, template[None]
            )[0]
            scores = seen - (steps**2).sum(0) / 2 / _FINE_SPREAD**2
            near = np.abs(steps - steps[:, *divmod(scores.argmax(), side), None, None]).max(0) <= 1
            belief = near * np.exp(_CLEAR * (scores - scores.max()) / max(seen.max(), _CLEAR))
            point[:] = grid((steps * belief).sum((1, 2)) / belief.sum())
        return points

    def _size_odds(self, image: ChannelPyramid, log_radii: np.ndarray) -> np.ndarray:
        """The log prior of sizes: specimens fill the image as before, or have as many pixels as before."""
        away = log_radii[..., None] - [np.log2(image.side), 0] - self.sizes.mean(0)
        spread = self.sizes.var(0) + _SIZE_VARIANCE[0] + _SIZE_VARIANCE[1] / len(self.sizes)
        return np.max(-(away**2) / spread / 2 - np.log(spread / spread.min()) * 2, axis=-1)

    def _radii(self, image: ChannelPyramid) -> np.ndarray:
        side = image.side
        octaves = np.log2(side) - np.arange(np.log2(SMALLEST) * OCTAVE_STEPS) / OCTAVE_STEPS
        odds = self._size_odds(image, octaves)
        return 2 ** octaves[odds >= odds.max() - _UNLIKELY_SIZE]

    def _responses(
        self, image: ChannelPyramid, grid: Affine, size: tuple[int, int], margin: int
    ) -> np.ndarray:
        """(n, height, width) each part's response at each cell, with a `margin` of cells around."""
        padded = np.pad(image.features(grid, size) - self.background, [(WINDOW // 2,) * 2] * 2 + [(0, 0)])
        responses = _correlate(padded, self.filters[0])
        return np.pad(responses, [(0, 0)] + [(margin, margin)] * 2, constant_values=OUTSIDE)

    def _best_place(
        self, image: ChannelPyramid, shape: ShapeModel, axes: np.ndarray
    ) -> tuple[float, AttributedGraph]:
        """Let every part vote for the specimen's centre, with a cell's play."""
        (grid, size), margin = _covering(image, axes / CELLS[0]), _margin(shape)
        responses = loose = self._responses(image, grid, size, margin)
        for axis in (1, 2):
            loose = np.maximum(loose, np.maximum(np.roll(loose, 1, axis), np.roll(loose, -1, axis)) - _PLAY)
        rows, columns = np.rint(shape.mean * CELLS[0]).astype(int).T + margin
        votes = sliding_window_view(loose, size, (1, 2))[np.arange(len(rows)), rows, columns].sum(0)
        centre = np.array(divmod(votes.argmax(), votes.shape[1]))
        frame = frame_at(grid(centre - (np.array(size) - 1) / 2), axes)
        graph = self._graph(image, shape, frame, responses, centre + margin)
        return votes.max() + graph.odds, graph

    def _graph(
        self,
        image: ChannelPyramid,
        shape: ShapeModel,
        frame: Affine,
        responses: np.ndarray,
        centre: np.ndarray,
    ) -> AttributedGraph:
        around = np.indices((2 * REACH + 1,) * 2).reshape(2, -1).T - REACH
        cells = np.rint(shape.mean * CELLS[0]).astype(int)[:, None] + around
        own = responses[np.arange(len(cells))[:, None], *np.moveaxis(cells + centre, -1, 0)]
        return AttributedGraph(
            cells.reshape(-1, 2) / CELLS[0],
            own.reshape(-1, 1),
            frame,
            shape,
            np.arange(own.size).reshape(own.shape),
            odds=float(self._size_odds(image, np.log2(np.array(frame.scale)))),
        )


def _margin(shape: ShapeModel) -> int:
    return int(np.abs(shape.mean).max() * CELLS[0]) + REACH + WINDOW // 2


def _covering(image: ChannelPyramid, axes: np.ndarray) -> tuple[Affine, tuple[int, int]]:
    height, width = (np.abs(np.linalg.inv(axes)) @ image.shape).astype(int) + 3
    return frame_at((np.array(image.shape) - 1) / 2, axes), (height, width)


def _windows(image: ChannelPyramid, points: np.ndarray, frame: Affine, cells: int) -> np.ndarray:
    """(n, WINDOW, WINDOW, F) the features around each point, averaged over slight turns for the search."""
    turns = planar_rotations(np.array([-_WOBBLE, _WOBBLE] if cells == CELLS[0] else [0.0]))
    grids = [[frame_at(point, frame.linear @ turn / cells) for point in points] for turn in turns]
    return np.mean(
        [[image.features(grid, (WINDOW + 2,) * 2)[1:-1, 1:-1] for grid in row] for row in grids], axis=0
    )


def _correlate(features: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """(n, height - WINDOW + 1, width - WINDOW + 1) dot products of n filters with each window."""
    height, width = (size - WINDOW + 1 for size in features.shape[:2])
    strips = sliding_window_view(features, (WINDOW, features.shape[2]), (1, 2))
    rows, total = (
        filters.reshape(len(filters) * WINDOW, -1),
        np.zeros((len(filters), height, width), np.float32),
    )
    for top in range(0, height, _BAND):
        band = strips[top : top + _BAND + WINDOW - 1]
        by_row = (rows @ band.reshape(len(band) * width, -1).T).reshape(len(filters), WINDOW, -1, width)
        for k in range(WINDOW):
            total[:, top : top + _BAND] += by_row[:, k, k : k + len(band) - WINDOW + 1]
    return total


def _statistics(images: Sequence[ChannelPyramid], frames: Sequence[Affine]) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a cell's features and the covariance of a window's, taken to be the same everywhere."""
    maps = []
    for image, frame in zip(images, frames):
        report("Measuring the background")
        for zoom in _BACKGROUND_ZOOMS:
            grid, (height, width) = _covering(image, frame.linear / CELLS[0] / zoom)
            if max(height, width) > _BAND:
                grid = frame_at(frame.shift, grid.linear)
            maps.append(image.features(grid, (min(height, _BAND), min(width, _BAND))))
    cells = np.concatenate([features.reshape(-1, features.shape[2]) for features in maps])
    mean, width = cells.mean(0), max(features.shape[1] for features in maps) + WINDOW
    # Stacked with gaps between them, the maps are one sequence in which each offset is one lag.
    flat = np.concatenate([np.pad(f - mean, [(0, WINDOW), (0, width - f.shape[1]), (0, 0)]) for f in maps])
    flat, last = flat.reshape(-1, len(mean)), WINDOW - 1
    lags = np.zeros((2 * WINDOW - 1, 2 * WINDOW - 1, len(mean), len(mean)), np.float32)
    for down in range(WINDOW):
        report("Measuring the background")
        for across in range(-last if down else 0, WINDOW):
            lag = down * width + across
            lags[last + down, last + across] = flat[: len(flat) - lag].T @ flat[lag:] / len(cells)
            lags[last - down, last - across] = lags[last + down, last + across].T
    rows, columns = np.indices((WINDOW, WINDOW)).reshape(2, -1)
    blocks = lags[rows - rows[:, None] + last, columns - columns[:, None] + last]
    return mean, blocks.swapaxes(1, 2).reshape(WINDOW**2 * len(mean), -1)

"""The pose between two slides, from small pictures of the whole."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...matching.engine import match_layout
from ...matching.result import Matching
from ...problem import Problem, as_tree
from ...registration.judge import Refusal
from ...registration.mapping import DisplacementField
from ...registration.register import register
from ...registration.transforms import Affine
from ...settings import Settings
from ..workers import ParallelMap
from .slide import Slide, slices, tiles

_COARSE_ENOUGH = 1.2  # a level this much coarser than wanted still spares reading the next


class Overview(NamedTuple):
    """The match of two small pictures, affines from their pixels to the slides', and its pose's chance."""

    matching: Matching
    enlargements: list[np.ndarray]
    probability: float

    @property
    def field(self) -> DisplacementField:
        """Pixels of slide A to pixels of slide B."""
        assert self.matching.mapping is not None
        small, (a, b) = self.matching.mapping.forward, self.enlargements
        return DisplacementField(
            b @ small.affine @ np.linalg.inv(a), small.step * np.diag(a)[:-1], small.offsets * np.diag(b)[:-1]
        )


def match_overviews(slides: tuple[Slide, Slide], settings: Settings, tile: int, run: ParallelMap) -> Overview:
    """Match pictures of the whole slides that are about one tile large."""
    # Both shrink alike, so that a small field stays a small field.
    alike = slides[0].arrays.unit == slides[1].arrays.unit
    sizes = [np.array(slide.spacing) / (1 if alike else min(slide.spacing)) for slide in slides]
    pixel = max((size * slide.shape).max() for size, slide in zip(sizes, slides)) / tile
    trees, enlargements = [], []
    for slide, size in zip(slides, sizes):
        picture, shrink = _picture(slide, np.maximum(pixel / size, 1), tile, run)
        trees.append(as_tree(picture, settings, channel_axis=-1, spacing=shrink * slide.spacing))
        enlargements.append(Affine.through(np.diag(shrink), np.zeros(len(shrink)), (shrink - 1) / 2).matrix)
    problem = Problem.whole(trees[0], trees[1], settings)
    start = register(problem)
    if isinstance(start, Refusal):
        return Overview(Matching.answer(problem, reason=start.value), enlargements, 0)
    assert start.flow is not None
    return Overview(match_layout(problem, start), enlargements, start.flow.probability)


def _picture(slide: Slide, wanted: np.ndarray, tile: int, run: ParallelMap) -> tuple[np.ndarray, np.ndarray]:
    """Means over blocks of the coarsest level that will do, and how many of the slide's pixels each spans."""
    shapes = np.array([slide.level_shape(k) for k in range(len(slide.arrays.pyramid))] or [slide.shape])
    level = int(np.flatnonzero((slide.shape / shapes <= _COARSE_ENOUGH * wanted).all(1))[-1])
    block = np.rint(wanted * shapes[level] / slide.shape).clip(1, shapes[level]).astype(int)
    boxes = tiles(shapes[level] // block, np.maximum(tile // block, 1))
    parts = run(partial(_shrunk, slide, level, block), boxes * block, stage="Reading an overview")
    picture = np.empty((*shapes[level] // block, parts[0].shape[-1]), np.float32)
    for box, part in zip(boxes, parts):
        picture[slices(box)] = part
    return picture, block * slide.shape / shapes[level]


def _shrunk(slide: Slide, level: int, block: np.ndarray, box: np.ndarray) -> np.ndarray:
    image = slide.image(box, level)
    values = (slide.masks(box)[-1] > 0)[..., None] if image is None else image
    for axis, size in enumerate(block):  # one axis at a time is several times faster
        values = values.reshape(*values.shape[:axis], -1, size, *values.shape[axis + 1 :]).mean(
            axis + 1, np.float32
        )
    return values

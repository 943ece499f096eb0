"""File > Open Sample."""

from typing import Any

from ..samples import Sample, cell_pair, growing_tissue


def images() -> list[tuple[Any, ...]]:
    """Nuclei on two days."""
    return _images(cell_pair())


def masks() -> list[tuple[Any, ...]]:
    """The same images with their masks."""
    return _with_masks(cell_pair())


def tissue() -> list[tuple[Any, ...]]:
    """Walled cells that have grown and divided, with their masks."""
    return _with_masks(growing_tissue())


def _images(sample: Sample) -> list[tuple[Any, ...]]:
    return [(sample.image_a, {"name": "day 1"}, "image"), (sample.image_b, {"name": "day 2"}, "image")]


def _with_masks(sample: Sample) -> list[tuple[Any, ...]]:
    return [
        *_images(sample),
        (sample.labels_a, {"name": "day 1 masks"}, "labels"),
        (sample.labels_b, {"name": "day 2 masks"}, "labels"),
    ]

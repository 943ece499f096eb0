"""File > Open Sample."""

from typing import Any

import numpy as np

from ..samples import Sample, cell_pair, growing_tissue

_SMALLEST = 8  # pixels; the outline of a sliver at the image's border would have no area


def images() -> list[tuple[Any, ...]]:
    """Nuclei on two days."""
    return _images(cell_pair())


def masks() -> list[tuple[Any, ...]]:
    """The same images with their masks."""
    return _with_masks(cell_pair())


def lists() -> list[tuple[Any, ...]]:
    """The same images, with polygons for the first day and named centres for the second."""
    from skimage.measure import approximate_polygon, find_contours, regionprops

    sample = cell_pair()
    outlines = [
        approximate_polygon(max(find_contours(np.pad(x.image, 1)), key=len), 0.4)[:-1] + x.bbox[:2] - 1
        for x in regionprops(sample.labels_a)
        if x.area > _SMALLEST
    ]
    nuclei = regionprops(sample.labels_b)
    features = {"cell_id": [f"cell-{x.label:03d}" for x in nuclei], "area": [x.area for x in nuclei]}
    edges = {"shape_type": "polygon", "edge_color": "yellow", "face_color": "transparent"}
    return [
        *_images(sample),
        (outlines, {"name": "day 1 outlines", **edges}, "shapes"),
        ([x.centroid for x in nuclei], {"name": "day 2 centres", "features": features, "size": 6}, "points"),
    ]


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

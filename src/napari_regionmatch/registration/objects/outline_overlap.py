"""Recognise masks that already lie on each other, where their centres give too little evidence."""

import numpy as np

from ...matching.objects.anchors import Piece
from ...tree.regions import Regions
from ..mapping import Field
from ..overlap import shared_pixels
from .cloud import Cloud

LEAD = 0.3  # how much better objects must nest in a pose than a radius away

_HANDFUL = 20


def one_cuts_finer(a: Cloud, b: Cloud) -> bool:
    """Whether one side covers about the same area as the other with many more objects."""
    return (
        max(len(a), len(b)) > 1.5 * min(len(a), len(b))
        and 0.7 < a.moments.area.sum() / b.moments.area.sum() < 1.4
    )


def by_overlap(a: Cloud, b: Cloud, least: float = 0.5, lead: float = LEAD) -> Piece | None:
    """The pose as given, or after a drift of the whole, if the objects then nest far better than nearby.

    This recognises a handful of objects, and two segmentations of one image where no two centres agree.
    """
    ndim, radii = a.tree.ndim, (np.median(a.radii), np.median(b.radii))
    steps = (0.8 * min(radii) + 0.4 * max(radii)) * np.r_[np.eye(ndim), -np.eye(ndim)]
    everything = [Regions.from_lists(cloud.tree, [cloud.nodes.tolist()]) for cloud in (a, b)]
    drift = (everything[1].moments.centroid - everything[0].moments.centroid)[0]
    # Any two lone blobs would agree after a drift, and for many objects the search has tried it.
    for anchors in range(1 + (1 < min(len(a), len(b)) < _HANDFUL)):
        here = _nesting(a, b, anchors * drift)
        if here > least and here > lead + np.mean([_nesting(a, b, anchors * drift + step) for step in steps]):
            rows = np.arange(anchors)
            return Piece(everything[0][rows], everything[1][rows], np.ones(anchors), np.eye(ndim))
    return None


def _nesting(a: Cloud, b: Cloud, shift: np.ndarray) -> float:
    """How much of the typical object lies in, or is made of, objects of the other side: from 0 to 1."""
    affine, pixel = np.diag(np.r_[np.divide(a.tree.spacing, b.tree.spacing), 1]), np.prod(a.tree.spacing)
    affine[:-1, -1] = shift / b.tree.spacing
    stride = int(np.clip(np.sqrt(np.median(a.moments.pixels) / 50), 1, 8))
    landed = (
        a.tree.members[a.nodes] @ shared_pixels(a.tree, b.tree, Field.from_affine(affine), stride) * pixel
    )
    shared = (landed @ b.tree.members[b.nodes].T).tocoo()
    areas = np.maximum(landed.sum(1), 0.5 * a.moments.area), b.moments.area
    share = shared.data / np.minimum(areas[0][shared.row], areas[1][shared.col])
    nested = shared.data * np.clip((share - 0.45) / 0.3, 0, 1)
    covered = (np.bincount(side, nested, len(area)) / area for side, area in zip(shared.coords, areas))
    return float(np.sqrt(np.prod([np.minimum(side, 1).mean() for side in covered])))

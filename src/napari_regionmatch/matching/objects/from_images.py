"""Borrow the pose from the images, where the masks hold too few objects to give one."""

import numpy as np

from ...problem import Problem
from ...registration.objects.cloud import Cloud
from ...registration.overlap import shared_pixels
from ...tree.build import build_tree
from ...tree.regions import Regions
from .anchors import Piece


def by_images(problem: Problem, a: Cloud, b: Cloud) -> Piece | None:
    """The objects that the images' own mapping lays on each other, if that is most of them."""
    if a.tree.image is None or b.tree.image is None:
        return None
    from ..nodes.image_matching import match_images  # on demand: masks seldom need it

    near, far = (build_tree(tree.image, spacing=tree.spacing, channel_axis=-1) for tree in (a.tree, b.tree))
    mapping = match_images(
        Problem(near, far, problem.settings, np.ones(len(near), bool), np.ones(len(far), bool))
    ).mapping
    if mapping is None:
        return None
    leaves = shared_pixels(a.tree, b.tree, mapping.forward)
    shared = (a.tree.members[a.nodes] @ leaves @ b.tree.members[b.nodes].T).tocoo()
    linear = mapping.affine[:-1, :-1]
    both = a.moments.pixels[shared.row] + b.moments.pixels[shared.col] / abs(np.linalg.det(linear))
    same = shared.data > 0.5 * (both - shared.data)
    # Masks that do not belong to these images overlap here and there too.
    seen = np.count_nonzero(a.tree.members[a.nodes] @ leaves.sum(1) > 0.5 * a.moments.pixels)
    if same.sum() <= 0.6 * min(int(seen), len(b)):
        return None
    return Piece(
        Regions.from_padded(a.tree, a.nodes[shared.row[same], None]),
        Regions.from_padded(b.tree, b.nodes[shared.col[same], None]),
        np.ones(same.sum()),
        np.diag(b.tree.spacing) @ linear / a.tree.spacing,
    )

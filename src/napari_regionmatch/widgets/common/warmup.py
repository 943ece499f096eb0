"""Compiling in the background, while the user is still choosing layers.

Later processes load the compiled code from disk. No Labels layer is made here: napari colours those with
parallel kernels, which must not run in two threads at once.
"""

from functools import cache

from ...dispatch import match
from ...samples import cell_pair
from ...tree.build import build_tree
from ..view.session import ReviewContext


@cache
def warm_up_trees() -> None:
    """Build the tree of a tiny sample."""
    build_tree(cell_pair(shape=(96, 96)).image_a)


@cache
def warm_up() -> None:
    """Match a tiny sample as masks and as images."""
    sample = cell_pair(shape=(192, 192))
    sides = (sample.image_a, sample.labels_a), (sample.image_b, sample.labels_b)
    ReviewContext.of(match(*(build_tree(image, labels=labels) for image, labels in sides)))
    match(sample.image_a, sample.image_b).objects()

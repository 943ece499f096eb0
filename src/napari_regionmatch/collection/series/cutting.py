"""One mask for each image of a series, cut with the help of the images before and after it."""

from collections.abc import Iterable, Iterator

from ...dispatch import match
from ...matching.cosegmentation.joint_cut import cut_among
from ...registration.mapping import Mapping
from ...settings import Settings
from ...tree.tree import Tree


def cut_series(images: Iterable[Tree], settings: Settings, size: float | None = None) -> Iterator[Tree]:
    """The tree of each image's objects. Three images are held at a time. `size` is that in the first."""
    remaining = iter(images)
    tree, before = next(remaining), list[tuple[Tree, Mapping]]()
    for following in remaining:
        mapping = match(tree, following, settings=settings).mapping
        yield cut_among(tree, [*before, (following, mapping)] if mapping else before, size)
        tree, before = following, [(tree, mapping.inverse)] if mapping else []
        size = size and size * (mapping.scale if mapping else 1)
    yield cut_among(tree, before, size)

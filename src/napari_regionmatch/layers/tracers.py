"""What outlines the nodes of a tree, for each kind of tree."""

from ..tree.tree import Tree
from .coordinates import Discs, Polygons
from .outlines import Tracer

AnyTracer = Tracer | Discs


def tracer_of(tree: Tree) -> AnyTracer:
    """Along the edges of pixels, along the user's polygons or, with neither, around the centres."""
    if tree.has_pixels:
        return Tracer(tree)
    return Discs(tree) if tree.polygons is None else Polygons(tree)

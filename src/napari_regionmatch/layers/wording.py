"""Numbers and regions in words, for panels."""

import numpy as np

from ..tree.tree import Tree


def counted(count: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "link"), counted(1200, "link")
    ('1 link', '1,200 links')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def figure(value: float) -> str:
    """A measurement to three digits, or to the unit if it has more.

    >>> figure(0.012345), figure(12.345), figure(12345.6)
    ('0.0123', '12.3', '12,346')
    """
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def size_unit(tree: Tree, unit: str) -> str:
    """The unit of a region's area or volume, from that of the tree's spacing."""
    if unit in ("", "px"):
        return "px" if set(tree.spacing) == {1} else ""
    return unit + "²³"[tree.ndim - 2]


def level_name(level: int, tree: Tree, nodes: np.ndarray, unit: str) -> str:
    """A level, with how many regions it has and their typical size."""
    return (
        f"Level {level}: {counted(len(nodes), 'region')}"
        + f" of about {typical_size(tree, nodes, unit)}" * bool(len(nodes))
    )


def typical_size(tree: Tree, nodes: np.ndarray, unit: str) -> str:
    """The median size of some nodes, with its unit."""
    sizes = tree.moments.area[nodes]
    return f"{figure(np.median(sizes))} {size_unit(tree, unit)}".strip() if len(sizes) else ""

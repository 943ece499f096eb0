"""The result file: both trees, the links, the user's corrections, the settings and the mapping."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from .._files import FilePath, read_archive, write_archive
from ..registration.mapping import DisplacementField, Mapping
from ..settings import Settings
from ..tree.moments import Moments
from ..tree.tree import Tree
from .result import Matching

SUFFIX = ".regionmatch"
VERSION = 1

_PAIRS = ("links", "pinned", "rejected")
_TREE = ("leaves", "parents", "labels", "objects", "image")
_WAYS = ("forward", "backward")


def save(matching: Matching, path: FilePath) -> None:
    arrays = {name: getattr(matching, name) for name in (*_PAIRS, "confidence")}
    for side, tree in zip("ab", (matching.tree_a, matching.tree_b)):
        arrays |= {f"{side}/{name}": getattr(tree, name) for name in _TREE if getattr(tree, name) is not None}
        arrays |= {f"{side}/spacing": np.array(tree.spacing), f"{side}/moments": tree.leaf_moments.sums}
    if mapping := matching.mapping:
        arrays |= {"mapping/points_a": mapping.points_a, "mapping/points_b": mapping.points_b}
        for way in _WAYS:
            arrays |= {f"mapping/{way}/{name}": v for name, v in getattr(mapping, way)._asdict().items()}
    header = {
        "score": float(matching.score),
        "reason": matching.reason,
        "settings": asdict(matching.settings),
        "metadata": matching.metadata,
    }
    write_archive(path, "result", VERSION, header, arrays)


def load(path: FilePath) -> Matching:
    """Open a result that `Matching.save`, the widget or the command wrote.

    Raises
    ------
    ValueError
        If the file is missing, truncated, not a result, or in a newer format.
    """
    with read_archive(path, "result", VERSION) as (header, arrays):
        a, b = _tree(arrays, "a"), _tree(arrays, "b")
        pairs = {name: arrays[name] for name in _PAIRS}
        if not all(((nodes >= 0) & (nodes < [len(a), len(b)])).all() for nodes in pairs.values()):
            raise ValueError("its links do not fit its trees.")
        known = {field.name for field in fields(Settings)}
        return Matching(
            a,
            b,
            confidence=arrays["confidence"].reshape(len(pairs["links"])),
            score=header["score"],
            reason=header["reason"],
            mapping=_mapping(arrays, a, b) if "mapping/points_a" in arrays else None,
            settings=Settings(**{name: v for name, v in header["settings"].items() if name in known}),
            metadata=dict(header["metadata"]),
            **pairs,
        )


def _tree(arrays: dict[str, Any], side: str) -> Tree:
    spacing = tuple(arrays[f"{side}/spacing"].tolist())
    leaves = arrays[f"{side}/leaves"]
    tree = Tree(
        shape=leaves.shape,
        leaf_image=leaves,
        spacing=spacing,
        leaf_moments=Moments(arrays[f"{side}/moments"], spacing),
        image=arrays.get(f"{side}/image"),
        **{name: arrays[f"{side}/{name}"] for name in ("parents", "labels", "objects")},
    )
    # Compiled loops do not check their indices.
    ordered = (tree.parents >= np.arange(len(tree))).all() and tree.parents.max() == len(tree) - 1
    if not (ordered and tree.leaves.min() >= 0 and tree.leaves.max() < tree.n_leaves <= len(tree)):
        raise ValueError(f"the tree of {side.upper()} is not a tree.")
    return tree


def _mapping(arrays: dict[str, Any], a: Tree, b: Tree) -> Mapping:
    forward, backward = (
        DisplacementField(*(arrays[f"mapping/{way}/{name}"] for name in DisplacementField._fields))
        for way in _WAYS
    )
    points_a, points_b = arrays["mapping/points_a"], arrays["mapping/points_b"]
    return Mapping(forward, backward, points_a, points_b, a.shape, b.shape, a.spacing, b.spacing)

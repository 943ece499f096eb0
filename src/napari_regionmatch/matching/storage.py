"""The result file: both trees, the links, the user's corrections, the settings and the mapping.

It is written from, and read as, the fields of a `Matching`.
"""

import hashlib
import json
import zipfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from .._files import FilePath, read_archive, write_archive
from ..registration.mapping import DisplacementField, Mapping
from ..settings import Settings
from ..tree.moments import Moments
from ..tree.tree import Tree

SUFFIX = ".regionmatch"
RESULT = f"result{SUFFIX}"  # its name in a folder of results
VERSION = 1

Fields = dict[str, Any]

_PAIRS = ("links", "pinned", "rejected")
_TREE = ("leaves", "parents", "labels", "objects", "image", "guide", "alternatives", "node_levels")
_WAYS = ("forward", "backward")


def write_fields(path: FilePath, result: Fields) -> None:
    """Write a result file. Members that a result has no value for are left out."""
    arrays = _link_arrays(result) | _mapping_arrays(result["mapping"])
    for side in "ab":
        tree = result[f"tree_{side}"]
        arrays |= {f"{side}/{name}": getattr(tree, name) for name in _TREE if getattr(tree, name) is not None}
        arrays |= {f"{side}/spacing": np.array(tree.spacing), f"{side}/moments": tree.leaf_moments.sums}
    write_archive(_full_name(path), "result", VERSION, _header(result), arrays)


def read_fields(path: FilePath) -> Fields:
    """Read and check a result file."""
    path = _full_name(path) if _full_name(path).exists() else path
    with read_archive(path, "result", VERSION) as (header, arrays):
        a, b = _tree(arrays, "a"), _tree(arrays, "b")
        pairs = {name: arrays[name] for name in _PAIRS}
        if not all(((nodes >= 0) & (nodes < [len(a), len(b)])).all() for nodes in pairs.values()):
            raise ValueError("its links do not fit its trees.")
        unmatched = None
        if "a/unmatched" in arrays:
            unmatched = arrays["a/unmatched"].reshape(len(a)), arrays["b/unmatched"].reshape(len(b))
        known = asdict(Settings())
        return pairs | {
            "tree_a": a,
            "tree_b": b,
            "confidence": arrays["confidence"].reshape(len(pairs["links"])),
            "unmatched": unmatched,
            "score": header["score"],
            "reason": header["reason"],
            "warning": str(header.get("warning", "")),
            "mapping": _mapping(arrays, a, b) if "mapping/points_a" in arrays else None,
            "settings": Settings(**{name: v for name, v in header["settings"].items() if name in known}),
            "metadata": dict(header["metadata"]),
        }


def digests(result: Fields) -> tuple[str, str, str]:
    """Of what is saved: the two trees, those with the mapping, and the whole result."""
    trees = _digest(
        array
        for tree in (result["tree_a"], result["tree_b"])
        for array in (tree.shape, tree.spacing, tree.parents, tree.labels, tree.leaf_moments.sums)
    )
    mapped = _digest(_mapping_arrays(result["mapping"]).values(), trees, result["metadata"])
    return trees, mapped, _digest(_link_arrays(result).values(), mapped, _header(result))


def _full_name(path: FilePath) -> Path:
    """With the extension that napari opens results by, unless a result has this very name already."""
    path = Path(path)
    complete = path.suffix.lower() == SUFFIX or not path.name or zipfile.is_zipfile(path)
    return path if complete else path.with_name(path.name + SUFFIX)


def _digest(arrays: Iterable[Any], *values: object) -> str:
    total = hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode())
    for array in arrays:
        total.update(np.ascontiguousarray(array).tobytes())
    return total.hexdigest()


def _header(result: Fields) -> dict[str, Any]:
    return {
        "score": float(result["score"]),
        "reason": result["reason"],
        "settings": asdict(result["settings"]),
        "metadata": result["metadata"],
    } | ({"warning": result["warning"]} if result["warning"] else {})


def _link_arrays(result: Fields) -> dict[str, np.ndarray]:
    unmatched = dict(zip(("a/unmatched", "b/unmatched"), result["unmatched"] or ()))
    return {name: result[name] for name in (*_PAIRS, "confidence")} | unmatched


def _mapping_arrays(mapping: Mapping | None) -> dict[str, np.ndarray]:
    if mapping is None:
        return {}
    arrays = {"mapping/points_a": mapping.points_a, "mapping/points_b": mapping.points_b}
    for way in _WAYS:
        arrays |= {f"mapping/{way}/{name}": v for name, v in getattr(mapping, way)._asdict().items()}
    return arrays


def _tree(arrays: dict[str, Any], side: str) -> Tree:
    spacing = tuple(arrays[f"{side}/spacing"].tolist())
    leaves = arrays[f"{side}/leaves"]
    tree = Tree(
        shape=leaves.shape,
        leaf_image=leaves,
        spacing=spacing,
        leaf_moments=Moments(arrays[f"{side}/moments"], spacing),
        image=arrays.get(f"{side}/image"),
        node_levels=arrays.get(f"{side}/node_levels"),
        guide=arrays.get(f"{side}/guide"),
        alternatives=arrays.get(f"{side}/alternatives"),
        **{name: arrays[f"{side}/{name}"] for name in ("parents", "labels", "objects")},
    )
    # Compiled loops do not check their indices.
    ordered = (tree.parents >= np.arange(len(tree))).all() and tree.parents.max() == len(tree) - 1
    ordered &= tree.node_levels is None or tree.node_levels.shape == tree.parents.shape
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

"""The result file: both trees, the links, the user's corrections, the settings and the mapping.

It is written from, and read as, the fields of a `Matching`.
"""

import hashlib
import json
import zipfile
from collections import abc
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from .._files import FilePath, read_archive, write_archive
from ..problem import checked_landmarks
from ..registration.mapping import DisplacementField, Mapping
from ..settings import Settings
from ..tree.links import no_links
from ..tree.storage import read_tree, tree_arrays
from ..tree.tree import Tree

SUFFIX = ".regionmatch"
RESULT = f"result{SUFFIX}"  # its name in a folder of results
VERSION = 2  # it adds members to version 1, for trees without pixels, text ids, overlaps and measurements

Fields = dict[str, Any]
Arrays = abc.Mapping[str, Any]

_PAIRS = ("links", "pinned", "rejected")
_OPTIONAL = (
    "tracking",
    "fusions",
    "inside",
)  # settings that are saved only if set, so that digests stay the same
_WAYS = ("forward", "backward")


def write_fields(path: FilePath, result: Fields) -> None:
    """Write a result file. Members that a result has no value for are left out."""
    arrays = match_arrays(result) | tree_arrays(result["tree_a"], "a") | tree_arrays(result["tree_b"], "b")
    write_archive(full_name(path), "result", VERSION, match_header(result), arrays)


def read_fields(path: FilePath) -> Fields:
    """Read and check a result file."""
    with read_archive(full_name(path, reading=True), "result", VERSION) as (header, arrays):
        return read_match(header, arrays, read_tree(arrays, "a"), read_tree(arrays, "b"))


def match_arrays(result: Fields, prefix: str = "") -> dict[str, np.ndarray]:
    """The members of an archive that `read_match` reads."""
    return {prefix + k: v for k, v in (_link_arrays(result) | _mapping_arrays(result["mapping"])).items()}


def read_match(header: dict[str, Any], arrays: Arrays, a: Tree, b: Tree, prefix: str = "") -> Fields:
    """The fields of a `Matching` of these trees, from its `match_header` and `match_arrays`."""
    pairs = {name: arrays[prefix + name] for name in _PAIRS}
    if not all(((nodes >= 0) & (nodes < [len(a), len(b)])).all() for nodes in pairs.values()):
        raise ValueError("its links do not fit its trees.")
    lone = pairs["pinned_unmatched"] = arrays.get(f"{prefix}pinned_unmatched", no_links())
    if not ((lone.min(1) == -1) & (lone.max(1) >= 0) & (lone < [len(a), len(b)]).all(1)).all():
        raise ValueError("its unmatched objects do not fit its trees.")
    unmatched = None
    if f"{prefix}a/unmatched" in arrays:
        unmatched = tuple(
            arrays[f"{prefix}{k}/unmatched"].reshape(len(tree)) for k, tree in zip("ab", (a, b))
        )
    known, mapping = asdict(Settings()), f"{prefix}mapping"
    return pairs | {
        "tree_a": a,
        "tree_b": b,
        "confidence": arrays[f"{prefix}confidence"].reshape(len(pairs["links"])),
        "unmatched": unmatched,
        "landmarks": checked_landmarks(arrays.get(f"{prefix}landmarks"), a, b),
        "score": header["score"],
        "reason": header["reason"],
        "warning": str(header.get("warning", "")),
        "mapping": _mapping(arrays, mapping, a, b) if f"{mapping}/points_a" in arrays else None,
        "settings": Settings(**{name: v for name, v in header["settings"].items() if name in known}),
        "metadata": dict(header["metadata"]),
    }


def digests(result: Fields) -> tuple[str, str, str]:
    """Of what is saved: the two trees, those with the mapping, and the whole result."""
    trees = _digest(
        array
        for tree in (result["tree_a"], result["tree_b"])
        for array in (tree.shape, tree.spacing, tree.parents, tree.labels, tree.leaf_moments.sums)
        + (() if tree.names is None else (tree.names,))
    )
    mapped = _digest(_mapping_arrays(result["mapping"]).values(), trees, result["metadata"])
    return trees, mapped, _digest(_link_arrays(result).values(), mapped, match_header(result))


def full_name(path: FilePath, *, reading: bool = False) -> Path:
    """With the extension that napari opens results by, unless a result has this very name already."""
    path = Path(path)
    complete = path.suffix.lower() == SUFFIX or not path.name or zipfile.is_zipfile(path)
    full = path if complete else path.with_name(path.name + SUFFIX)
    return path if reading and not full.exists() else full


def _digest(arrays: Iterable[Any], *values: object) -> str:
    total = hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode())
    for array in arrays:
        total.update(np.ascontiguousarray(array).tobytes())
    return total.hexdigest()


def match_header(result: Fields) -> dict[str, Any]:
    """The plain values of a result."""
    settings = asdict(result["settings"])
    return {
        "score": float(result["score"]),
        "reason": result["reason"],
        "settings": {k: v for k, v in settings.items() if k not in _OPTIONAL or v != getattr(Settings, k)},
        "metadata": result["metadata"],
    } | ({"warning": result["warning"]} if result["warning"] else {})


def _link_arrays(result: Fields) -> dict[str, np.ndarray]:
    unmatched = dict(zip(("a/unmatched", "b/unmatched"), result["unmatched"] or ()))
    given = [name for name in ("pinned_unmatched", "landmarks") if result[name].size]
    return {name: result[name] for name in (*_PAIRS, "confidence", *given)} | unmatched


def _mapping_arrays(mapping: Mapping | None) -> dict[str, np.ndarray]:
    if mapping is None:
        return {}
    arrays = {"mapping/points_a": mapping.points_a, "mapping/points_b": mapping.points_b}
    for way in _WAYS:
        arrays |= {f"mapping/{way}/{name}": v for name, v in getattr(mapping, way)._asdict().items()}
    return {name: v for name, v in arrays.items() if np.ndim(v)}  # an origin of 0 goes without saying


def _mapping(arrays: Arrays, folder: str, a: Tree, b: Tree) -> Mapping:
    saved = ({name: f"{folder}/{way}/{name}" for name in DisplacementField._fields} for way in _WAYS)
    forward, backward = (
        DisplacementField(**{name: arrays[key] for name, key in keys.items() if key in arrays})
        for keys in saved
    )
    points_a, points_b = arrays[f"{folder}/points_a"], arrays[f"{folder}/points_b"]
    return Mapping(forward, backward, points_a, points_b, a.shape, b.shape, a.spacing, b.spacing)

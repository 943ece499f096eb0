"""The series file: each tree once, and each matching with its corrections."""

from itertools import chain
from typing import Any

from ..._files import FilePath, read_archive, write_archive
from ...matching.result import Matching, fields_of
from ...matching.storage import full_name, match_arrays, match_header, read_match
from ...tree.storage import read_tree, tree_arrays
from .stored_trees import PixelStore

VERSION = 2
_PLAIN = ("names", "unit", "channels", "metadata")


def write_series_fields(path: FilePath, series: dict[str, Any]) -> None:
    """Write the fields of a `Series`, with the pixels of one image in memory at a time."""
    matchings = {pair: fields_of(matching) for pair, matching in series["matchings"].items()}
    header = {name: series[name] for name in _PLAIN}
    header["pairs"] = [[int(a), int(b), match_header(own)] for (a, b), own in matchings.items()]
    parts = chain(
        (tree_arrays(tree, f"images/{k}") for k, tree in enumerate(series["trees"])),
        (match_arrays(own, f"pairs/{a}-{b}/") for (a, b), own in matchings.items()),
    )
    write_archive(full_name(path), "series", VERSION, header, (row for part in parts for row in part.items()))


def read_series_fields(path: FilePath) -> dict[str, Any]:
    """Read and check a series file."""
    with read_archive(full_name(path, reading=True), "series", VERSION, piecemeal=True) as (header, arrays):
        store = PixelStore()
        trees = [store.keep(read_tree(arrays, f"images/{k}")) for k in range(len(header["names"]))]
        if not all(0 <= a < b for a, b, _ in header["pairs"]):
            raise ValueError("its pairs do not fit its images.")
        matchings = {
            (a, b): Matching(**read_match(own, arrays, trees[a], trees[b], f"pairs/{a}-{b}/"))
            for a, b, own in header["pairs"]
        }
        return {"trees": trees, "matchings": matchings} | {name: header[name] for name in _PLAIN}

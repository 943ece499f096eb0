"""A lineage as the CSV files that MorphoGraphX loads. They hold the finest masks."""

from pathlib import Path

from ..matching.lineage import heat_values
from ..matching.result import Matching
from .tables import write_table


def write_parents(matching: Matching, path: Path) -> None:
    """Each label of B with its parent in A. The space in the header is MorphoGraphX's own."""
    _refuse_text(matching)
    table = matching.lineage().query(f"level == {matching.tree_b.n_masks - 1}")
    write_table(path, table[["child", "parent"]].set_axis(["Label", " Parent Label"], axis=1))


def write_heat_map(matching: Matching, path: Path, name: str) -> None:
    """Each mother's label with her growth, or her number of daughters."""
    _refuse_text(matching)
    table = heat_values(matching, name).query(f"level == {matching.tree_b.n_masks - 1}")
    table = table.drop_duplicates("parent").sort_values("parent")
    write_table(path, table[["parent", "value"]].set_axis(["Label", "Value"], axis=1))


def _refuse_text(matching: Matching) -> None:
    if any(tree.names is not None for tree in (matching.tree_a, matching.tree_b)):
        raise ValueError("MorphoGraphX needs ids that are positive whole numbers.")

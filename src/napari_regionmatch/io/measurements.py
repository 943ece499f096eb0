"""The table that users carry away: links, each side's measurements, and their own tables joined on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..matching.record import count_decisions
from ..matching.result import Matching
from ..tree.moments import Moments
from ..tree.tree import Tree
from .own_tables import OwnTable, rows_by_node

# Our tables have these beside the measurements.
_RESERVED = ("label", "identity", "image", "name", "confidence")


def measured_table(
    matching: Matching,
    *,
    table_a: OwnTable = None,
    table_b: OwnTable = None,
    id_column: str | None = None,
    as_typed: bool = False,
) -> pd.DataFrame:
    """`matching.table()` with the size, position and intensity of both sides, in physical units.

    A result that was corrected has the column `review` last.

    Parameters
    ----------
    table_a, table_b : path or DataFrame, optional
        Your own measurements, one row for each object. Their columns are added with `_a` or `_b`.
    id_column : str, optional
        Their column of object ids, if it is not named `label`, `id` or the like.
    as_typed : bool
        Give your columns as text, so that `1.10` and `NA` stay as they are. Otherwise numbers are numeric.
    """
    rows = matching.table(nodes=True)
    parts = [rows.drop(columns=["node_a", "node_b"])]
    for side, tree, own in (("a", matching.tree_a, table_a), ("b", matching.tree_b, table_b)):
        nodes = rows[f"node_{side}"].to_numpy()
        unit, channels, name = (
            matching.metadata.get(f"{key}_{side}", "") for key in ("unit", "channels", "name")
        )
        measured = measurements(
            tree,
            np.flatnonzero(np.bincount(nodes + 1)[1:]),
            unit,
            own,
            id_column,
            channels,
            name=name,
            as_typed=as_typed,
        )
        parts.append(measured.reindex(nodes).reset_index(drop=True).add_suffix(f"_{side}"))
    if count_decisions(matching):
        parts.append(matching.table(review=True)[["review"]])
    return pd.concat(parts, axis=1)


def measurements(
    tree: Tree,
    nodes: np.ndarray,
    unit: str = "",
    own: OwnTable = None,
    id_column: str | None = None,
    channels: Sequence[str] = (),
    *,
    name: str = "",
    as_typed: bool = False,
    listed: bool = True,
) -> pd.DataFrame:
    """One row for each of `nodes`, indexed by node. `name` picks this image's rows out of `own`.

    With `listed`, the measurements that came with the tree are given too.
    """
    moments = tree.moments[nodes]
    columns = {} if tree.known == "centres" else {"area" if tree.ndim == 2 else "volume": moments.area}
    columns |= dict(zip("zyx"[-tree.ndim :], moments.centroid.T))
    if tree.known == "shapes":  # the axes of the ellipse, or ellipsoid, with the same second moments
        axes = 2 * np.sqrt((tree.ndim + 2) * _eigenvalues(tree.moments.covariance[nodes]).clip(0))
        columns |= {"length": axes[:, -1], "width": axes[:, 0]}
    count = moments.mean.shape[1]
    numbered = {f"_{k}" if count > 1 else "": k for k in range(count)}
    table = pd.DataFrame(columns | _intensities(moments, numbered), nodes)
    table["unit"] = unit or ("px" if set(tree.spacing) == {1} else "")
    if tree.is_coordinates and unit in ("", "px"):  # a table seldom says what its coordinates count
        table["unit"] = ""
    users = [] if own is None else [rows_by_node(tree, own, id_column, name, as_typed)]
    if listed and tree.measurements is not None:  # of two columns with one name, the table's is as typed
        users.insert(0, tree.measurements.drop(columns=users[0].columns if users else [], errors="ignore"))
    for joined in users:
        taken = {*table.columns, *_RESERVED}
        free = {c: _unused(c, {*taken, *joined.columns}, "own_{}") for c in joined if c in taken}
        table = table.join(joined.rename(columns=free))
    named = _intensities(moments, _endings(channels, numbered) if len(channels) == count else {})
    return table.assign(**{column: values for column, values in named.items() if column not in table})


def _eigenvalues(covariance: np.ndarray) -> np.ndarray:
    """In rising order. A plane has a closed form, which is faster."""
    if covariance.shape[-1] == 3:
        return np.linalg.eigvalsh(covariance)
    (yy, yx), (_, xx) = np.moveaxis(covariance, 0, -1)
    return ((yy + xx) / 2)[:, None] + np.hypot((yy - xx) / 2, yx)[:, None] * [-1, 1]


def _intensities(moments: Moments, channels: dict[str, int]) -> dict[str, np.ndarray]:
    """Two columns for each of `channels`, which gives the channel that each ending stands for."""
    return {
        f"{statistic}_intensity{ending}": values[:, k]
        for ending, k in channels.items()
        for statistic, values in (("mean", moments.mean), ("std", np.sqrt(moments.variance)))
    }


def _endings(names: Sequence[str], numbered: dict[str, int]) -> dict[str, int]:
    """An ending for each named channel. One that would be another's gets the channel's number added."""
    wished = ["_" + " ".join(name.split()) for name in names]
    endings: dict[str, int] = {}
    for k, ending in enumerate(wished):
        if ending in endings or numbered.get(ending, k) != k:
            ending = _unused(ending, {*wished, *endings}, f"{{}}_{k}")
        if names[k].strip():
            endings[ending] = k
    return endings


def _unused(name: str, taken: set[str], longer: str) -> str:
    while name in taken:
        name = longer.format(name)
    return name

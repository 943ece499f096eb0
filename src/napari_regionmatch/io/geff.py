"""Objects and their links as a Graph Exchange File Format store, version 1, which tracking tools share."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._files import FilePath, atomic

_UNITS = {"µm": "micrometer", "nm": "nanometer", "mm": "millimeter", "px": "pixel"}


def write_geff(path: FilePath, nodes: pd.DataFrame, edges: pd.DataFrame, unit: str = "") -> None:
    """`nodes` is indexed by id, with `t`, `y`, `x` and perhaps `z`; `edges` has `source` and `target`.

    Their other columns become properties. A node may have several parents, so merges are kept.
    """
    import zarr

    labels = nodes["label"]
    nodes = nodes.select_dtypes("number").filter(regex="^(?!.*intensity)")  # images may differ in channels
    nodes = nodes.assign(label=labels.array)
    axes: list[dict[str, Any]] = [{"name": "t", "type": "time", "unit": "frame"}]
    axes += [{"name": name, "type": "space", "unit": _UNITS.get(unit)} for name in "zyx" if name in nodes]
    about: dict[str, Any] = {"geff_version": "1.0", "directed": True, "axes": axes}
    ends = ["source", "target"]
    if any(Path(path).glob("*")) and not (Path(path) / "edges").is_dir():
        raise ValueError(f"{path} is a folder of other files. Give a new name that ends in .geff.")
    with atomic(path) as scratch:
        store = zarr.open_group(scratch, mode="w", zarr_format=2)
        for kind, ids, table in (
            ("node", nodes.index, nodes),
            ("edge", edges[ends], edges.drop(columns=ends)),
        ):
            store.create_array(f"{kind}s/ids", data=ids.to_numpy(np.uint64))
            about[f"{kind}_props_metadata"] = described = {}
            for name, column in table.items():
                text = column.dtype.kind == "O"
                values = column.to_numpy(object).astype(str) if text else column.to_numpy()
                store.create_array(f"{kind}s/props/{name}/values", data=values)
                described[name] = {"identifier": name, "dtype": "str" if text else str(values.dtype)}
        store.attrs["geff"] = about

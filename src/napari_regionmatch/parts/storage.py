"""The file of a model of parts, to and from the fields of `GraphModel`."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from .._files import FilePath, read_archive, write_archive
from .harg import GraphWeights
from .methods import FittedWeights
from .shape_model import ShapeModel
from .templates import Templates

GRAPH_VERSION = 1
_OPTIONS = ("method", "rotate", "mirror")
_PREFIXES = {"layout": "layout", "appearance": "looks"}  # of each set of weights, in the file


def write_model_fields(path: FilePath, model: dict[str, Any]) -> None:
    """Write the file atomically."""
    arrays = {"ids": model["ids"], "examples": model["shape"].examples, "parents": model["shape"].parents}
    for name, prefix in _PREFIXES.items():
        if (fit := model[name]) is not None:
            values = fit.weights._asdict() | dict(zip(fit._fields[1:], fit[1:]))
            arrays |= {f"{prefix}_{field}": array for field, array in values.items()}
    if model["templates"] is not None:
        arrays |= {f"templates_{field}": values for field, values in asdict(model["templates"]).items()}
    write_archive(path, "model", GRAPH_VERSION, {name: model[name] for name in ("names", *_OPTIONS)}, arrays)


def read_model_fields(path: FilePath) -> dict[str, Any]:
    """Read the file, and check that its arrays fit each other."""
    with read_archive(path, "model", GRAPH_VERSION) as (header, arrays):
        shape, names = ShapeModel(arrays["examples"], arrays["parents"]), tuple(header["names"])
        if not all(np.isfinite(values).all() for values in arrays.values()) or len(shape.mean) != len(names):
            raise ValueError("its numbers are not those of a model")
        model = {"names": names, "ids": arrays["ids"], "shape": shape} | {k: header[k] for k in _OPTIONS}
        for name, prefix in list(_PREFIXES.items())[: 1 + ("looks_nodes" in arrays)]:
            weights = GraphWeights(*(arrays[f"{prefix}_{field}"] for field in GraphWeights._fields))
            if len(weights.nodes) != len(names) or weights.edges.shape[1] != len(shape.edges):
                raise ValueError("its weights do not fit its graph")
            model[name] = FittedWeights(
                weights, *(arrays[f"{prefix}_{k}"] for k in FittedWeights._fields[1:])
            )
        if "templates_filters" in arrays:
            model["templates"] = Templates(
                *(arrays[f"templates_{field.name}"] for field in fields(Templates))
            )
        return model

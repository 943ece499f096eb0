"""The file of a model of parts."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from .._files import FilePath, read_archive, write_archive
from .harg import GraphWeights
from .model import FittedWeights, GraphModel
from .shape_model import ShapeModel
from .templates import Templates

GRAPH_VERSION = 1
_OPTIONS = ("method", "rotate", "mirror")


def read_graph_model(path: FilePath) -> GraphModel:
    with read_archive(path, "model", GRAPH_VERSION) as (header, arrays):
        return _graph_model(header, arrays)


def save_graph_model(model: GraphModel, path: FilePath) -> None:
    arrays = {"ids": model.ids, "examples": model.shape.examples, "parents": model.shape.parents}
    for name, fit in (("layout", model.layout), ("looks", model.appearance)):
        if fit is not None:
            parts = fit.weights._asdict() | {
                field: getattr(fit, field) for field in FittedWeights._fields[1:]
            }
            arrays |= {f"{name}_{field}": values for field, values in parts.items()}
    if model.templates is not None:
        arrays |= {f"templates_{field}": values for field, values in asdict(model.templates).items()}
    header = {"names": model.names} | {name: getattr(model, name) for name in _OPTIONS}
    write_archive(path, "model", GRAPH_VERSION, header, arrays)


def _graph_model(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> GraphModel:
    def fit(name: str) -> FittedWeights:
        weights = GraphWeights(*(arrays[f"{name}_{field}"] for field in GraphWeights._fields))
        if len(weights.nodes) != count or weights.edges.shape[1] != len(shape.edges):
            raise ValueError("its weights do not fit its graph")
        return FittedWeights(weights, *(arrays[f"{name}_{field}"] for field in FittedWeights._fields[1:]))

    shape, count = ShapeModel(arrays["examples"], arrays["parents"]), len(header["names"])
    if not all(np.isfinite(values).all() for values in arrays.values()) or len(shape.mean) != count:
        raise ValueError("its numbers are not those of a model")
    templates = None
    if "templates_filters" in arrays:
        templates = Templates(*(arrays[f"templates_{field.name}"] for field in fields(Templates)))
    return GraphModel(
        names=tuple(header["names"]),
        ids=arrays["ids"],
        shape=shape,
        layout=fit("layout"),
        appearance=fit("looks") if "looks_nodes" in arrays else None,
        templates=templates,
        **{name: header[name] for name in _OPTIONS},
    )

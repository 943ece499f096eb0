"""A small multilayer perceptron that gives log odds, and the fitted ones."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class Network:
    """Each layer is a matrix of weights whose last row is the bias. Rectifiers lie between the layers."""

    layers: list[np.ndarray]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self.activations(features)[-1][:, 0]

    def activations(self, features: np.ndarray) -> list[np.ndarray]:
        """The input of each layer, and the output of the last."""
        values = [features]
        for layer in self.layers:
            total = values[-1] @ layer[:-1] + layer[-1]
            values.append(total if layer is self.layers[-1] else np.maximum(total, 0, out=total))
        return values


class Scorers(NamedTuple):
    border: Network  # two neighbours belong to different objects
    alone: Network  # a region is one whole object
    among: Network  # the same, knowing what the image's other objects are like


@cache
def fitted_scorers() -> Scorers:
    """The networks that `training` wrote."""
    stored = json.loads(files(__package__).joinpath("scorers.json").read_text())
    return Scorers(*(Network([np.array(x, np.float32) for x in stored[name]]) for name in Scorers._fields))

"""The outline of a selection: white between two black rims, which shows on any brightness and colour."""

from typing import Any

import numpy as np
from napari.layers import Layer

STYLE: dict[str, Any] = {"vector_style": "line", "opacity": 1, "blending": "translucent_no_depth"}
_WIDTH, _RIM = 2.5, 1.5  # screen pixels


def no_edges(corner: np.ndarray) -> np.ndarray:
    """One vector of no length, which draws nothing. An empty layer loses its colour and fails in 3D."""
    return np.array([[corner, np.zeros(len(corner))]])


def highlight(layer: Layer, edges: np.ndarray, magnification: float) -> None:
    """Draw (E, 2, ndim) edges in a Vectors layer, of which one unit takes `magnification` screen pixels."""
    width, rim = _WIDTH / magnification, _RIM / magnification
    along = np.zeros_like(edges[:, 1])
    along[:, -2:] = edges[:, 1, -2:] / np.hypot(*edges[:, 1, -2:].T).clip(np.finfo(float).tiny)[:, None]
    across = np.c_[along[:, :-2], along[:, -1], -along[:, -2]]

    def line(aside: float, overshoot: float) -> np.ndarray:  # longer at both ends, to close the corners
        return edges + np.stack([aside * across - overshoot * along, 2 * overshoot * along], 1)

    vectors = np.r_[line(-rim, width / 2 + rim), line(rim, width / 2 + rim), line(0, width / 2)]
    if not np.array_equal(vectors, layer.data):
        if layer.edge_width != width:  # each change draws the thumbnail again, an edge at a time
            with layer.events.blocker_all():
                layer.edge_width = width
        layer.data = vectors
        layer.edge_color = np.repeat([(0.0, 0, 0, 1), (1, 1, 1, 1)], [2 * len(edges), len(edges)], axis=0)

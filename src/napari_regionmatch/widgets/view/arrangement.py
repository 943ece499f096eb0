"""Where the two sides lie in the viewer, and where its camera looks."""

from typing import Any

import numpy as np

from ...layers.placement import beside, bounds, in_one_space, transformed, translation, within_planes
from ...registration.mapping import Mapping
from ..common.own_layers import OwnLayers
from .painter import LINES, Painter

SIDE_BY_SIDE, IN_STEP, OVERLAID, IN_PLACE = NAMES = ("Side by side", "In step", "Overlaid", "In place")
_BORDER, _BORDER_OF_A_PAIR = 1.05, 1.4  # the view's width over that of both sides, or of two partners
_CONTEXT = 7  # how many times wider than the selection the view of it is


class Arrangement:
    """Moves our own layers of B. Of the user's layers only the visibility changes, and that is put back."""

    def __init__(self, own: OwnLayers) -> None:
        self.own, self.viewer, self.name = own, own.viewer, SIDE_BY_SIDE
        self._hidden: set[Any] = set()
        self._users_grid: dict[str, Any] = {}

    @property
    def one_canvas(self) -> bool:
        return self.name != IN_STEP

    def apply(self, painters: list[Painter], mapping: Mapping | None) -> None:
        """Move B, and show or hide the images, as the chosen arrangement asks."""
        a, b = painters
        if self.name == IN_PLACE:
            self._show_others()
        else:
            self.hide_others()
        ndim = min(a.tree.ndim, b.tree.ndim)  # a plane and a stack are arranged by rows and columns alone
        shared, move = np.s_[-ndim - 1 :, -ndim - 1 :], np.eye(b.tree.ndim + 1)
        box_a, box_b = (bounds(p.home, p.extent)[:, -ndim:] for p in painters)
        if self.name == SIDE_BY_SIDE:
            if a.tree.is_coordinates or b.tree.is_coordinates:  # their unit may be anything
                move[shared] = np.diag([*[_magnification(a, b, mapping)] * ndim, 1])
            move[shared] = beside(box_a, bounds(move[shared], box_b), self.viewer.canvas.size) @ move[shared]
        elif self.name != IN_PLACE and mapping is not None:
            onto_b = b.home[shared] @ mapping.affine[shared]
            move[shared] = within_planes(a.home[shared] @ np.linalg.inv(onto_b), box_b.mean(0))
        b.place(move)
        on_users_layers = self.name == IN_PLACE and len(self.viewer.layers) > len(self.own)
        for painter in painters:
            painter.show_image(visible=not on_users_layers, overlaid=self.name in (OVERLAID, IN_PLACE))
        self.stack(painters)

    def stack(self, painters: list[Painter]) -> None:
        """Keep A's layers and then B's on top, since napari's grid goes by the order of the list."""
        layers, grid = self.viewer.layers, self.viewer.canvas.grid
        a, b = (painter.layers for painter in painters)
        top = [self.own[LINES]] if LINES in self.own else []
        ours = a + b + top
        if list(layers)[len(layers) - len(ours) :] != ours:
            for layer in ours:  # `move_multiple` goes wrong where their own order changes
                layers.move(layers.index(layer), len(layers))
        if self.one_canvas:
            self._restore_grid()
            grid.enabled &= self.name == IN_PLACE
            return
        self._users_grid = self._users_grid or grid.model_dump()
        below, above = len(layers) - len(b + top), len(b + top)
        # A negative stride counts from the top, and so puts B on the left.
        grid.update({"stride": below if below >= len(b) else -above, "shape": (1, 2), "spacing": 16})
        grid.enabled = True

    def hide_others(self) -> None:
        """The inputs usually lie on top of each other, and so would cover A."""
        for layer in self.viewer.layers:
            if self.name != IN_PLACE and layer.visible and layer not in self.own.values():
                self._hidden.add(layer.unique_id)
                layer.visible = False

    def restore(self) -> None:
        """Put back the user's grid and the layers that were hidden."""
        self._restore_grid()
        self._show_others()

    def shows(self, painter: Painter, viewbox: tuple[int, int] | None) -> bool:
        """Whether a side is drawn in this cell of the grid."""
        layers = self.viewer.layers
        return viewbox in (None, self.viewer.canvas.grid.position(layers.index(painter.regions), layers))

    def window(self, painter: Painter) -> np.ndarray:
        """(2, ndim) the corners of the part of the world that is in view."""
        dims, camera = self.viewer.dims, self.viewer.scene.camera
        window, axes = np.array([dims.point, dims.point], float), list(dims.displayed[-2:])
        half = np.array(self.viewer.canvas.viewbox_size(self.viewer.layers)) / camera.zoom / 2
        window[:, axes] = camera.center[-2:] + np.outer([-1, 1], half)
        return window[:, -painter.tree.ndim :]

    def fit(self, painters: list[Painter]) -> None:
        """Bring both sides into view, whole."""
        self._look_at(_corners(painters), _BORDER)

    def find_plane(self, painters: list[Painter], pairs: np.ndarray) -> None:
        """In a volume, go to the plane that the most linked regions of the first stack cross."""
        a, links = max(painters, key=lambda painter: painter.tree.ndim), pairs[(pairs >= 0).all(1)]
        if a.tree.ndim == 3 and len(links):
            first, last = np.sort(a.tracer.boxes[links[:, a.side], :, 0], axis=0).T
            centres = a.in_plane(links[:, a.side])
            best = (
                np.searchsorted(first, centres[:, 0], "right") - np.searchsorted(last, centres[:, 0])
            ).argmax()
            self.viewer.dims.set_point(self.viewer.dims.ndim - 3, transformed(a.matrix, centres[best])[0])
            self.level_with(painters, list(links[best, :, None]))

    def in_view(self, painters: list[Painter], nodes: list[np.ndarray]) -> bool:
        """Whether some of each side's `nodes` shows."""
        boxes = self._boxes(painters, nodes)
        low, high = self.window(max(painters, key=lambda painter: painter.tree.ndim))
        return all((x < high[-len(x) :]).all() and (y > low[-len(y) :]).all() for x, y in boxes)

    def focus(self, painters: list[Painter], nodes: list[np.ndarray]) -> None:
        """Look at some nodes of each side. In step, B slides so that both are in the middle."""
        boxes = self._boxes(painters, nodes)
        if len(boxes) == 2 and self.name == IN_STEP:
            offset = (boxes[0].mean(0) - boxes[1].mean(0))[-painters[1].tree.ndim :]
            painters[1].place(translation(offset) @ painters[1].move)
            boxes = self._boxes(painters, nodes)
        apart = self.name == SIDE_BY_SIDE and len(boxes) == 2
        self._look_at(np.concatenate(boxes), _BORDER_OF_A_PAIR if apart else _CONTEXT)
        dims, middle = self.viewer.dims, boxes[0].mean(0)
        for axis in set(dims.not_displayed) & set(range(dims.ndim - len(middle), dims.ndim)):
            dims.set_point(axis, middle[axis - dims.ndim])
        self.level_with(painters, nodes)
        camera = self.viewer.scene.camera
        camera.zoom = max(camera.zoom, self._zoom_for(_corners(painters)) / _BORDER)

    def level_with(self, painters: list[Painter], nodes: list[np.ndarray]) -> None:
        """In a volume, slide B through its planes so that the two sides' nodes are in the plane on show."""
        if painters[0].tree.ndim != painters[1].tree.ndim:
            self._go_to_depth(*max(zip(painters, nodes), key=lambda side: side[0].tree.ndim))
            return
        if painters[0].tree.ndim == 2 or self.name in (OVERLAID, IN_PLACE) or not all(map(len, nodes)):
            return
        dims = self.viewer.dims
        boxes = self._boxes(painters, nodes)
        if not all(box[0, 0] < dims.point[-3] < box[1, 0] for box in boxes):
            depth_a, depth_b = (transformed(p.matrix, p.in_plane(n[0]))[0] for p, n in zip(painters, nodes))
            painters[1].place(translation(np.array([depth_a - depth_b, 0, 0])) @ painters[1].move)
            dims.set_point(dims.ndim - 3, depth_a)

    def _go_to_depth(self, stack: Painter, nodes: np.ndarray) -> None:
        dims = self.viewer.dims
        if not all(box[0, 0] < dims.point[-3] < box[1, 0] for box in self._boxes([stack], [nodes])):
            dims.set_point(dims.ndim - 3, transformed(stack.matrix, stack.in_plane(nodes[0]))[0])

    def _boxes(self, painters: list[Painter], nodes: list[np.ndarray]) -> list[np.ndarray]:
        """The world box around the nodes, for each side that has any."""
        return in_one_space([painter.box(own) for painter, own in zip(painters, nodes) if len(own)])

    def _look_at(self, points: np.ndarray, margin: float) -> None:
        dims, camera = self.viewer.dims, self.viewer.scene.camera
        centre = np.array(dims.point, float)
        centre[-points.shape[1] :] = (points.min(0) + points.max(0)) / 2
        camera.center = tuple(centre[list(dims.displayed)])
        camera.zoom = self._zoom_for(points) / margin

    def _zoom_for(self, points: np.ndarray) -> float:
        dims = self.viewer.dims
        sizes = np.pad(np.ptp(points, axis=0), (dims.ndim - points.shape[1], 0))[list(dims.displayed[-2:])]
        return float(1 / np.max(sizes / self.viewer.canvas.viewbox_size(self.viewer.layers)))

    def _show_others(self) -> None:
        for layer in self.viewer.layers:
            if layer.unique_id in self._hidden:
                layer.visible = True
        self._hidden.clear()

    def _restore_grid(self) -> None:
        if self._users_grid:
            self.viewer.canvas.grid.enabled = False
            self.viewer.canvas.grid.update(self._users_grid)
            self._users_grid = {}


def _corners(painters: list[Painter]) -> np.ndarray:
    return np.concatenate(in_one_space([bounds(p.matrix, p.extent) for p in painters]))


def _magnification(a: Painter, b: Painter, mapping: Mapping | None) -> float:
    """What brings B to the scale of A or, if that is unknown, to its size."""
    if mapping is None:
        size_a, size_b = (np.ptp(bounds(p.home, p.extent), axis=0).max() for p in (a, b))
        return float(size_a / size_b)
    rows = slice(-1 - (ndim := min(a.tree.ndim, b.tree.ndim)), None)
    of_a, of_b, between = (np.linalg.det(x[rows, rows]) for x in (a.home, b.home, mapping.affine))
    return float(abs(of_a / of_b / between) ** (1 / ndim))

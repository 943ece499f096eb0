"""Where the two sides lie in the viewer, and where its camera looks."""

from typing import Any

import numpy as np

from ...layers.listing import SIDES
from ...layers.placement import beside, bounds, in_one_space, translation, within_planes
from ...registration.mapping import Mapping
from ..common import camera
from ..common.own_layers import OwnLayers
from .captions import show_caption
from .painter import LINES, Painter

SIDE_BY_SIDE, IN_STEP, OVERLAID, IN_PLACE = NAMES = ("Side by side", "In step", "Overlaid", "In place")
_BORDER_OF_A_PAIR = 1.4  # the view's width over that of two partners
_MOST_LEVELLED = 20  # nodes of one side that a plane is chosen for
_NUDGE = 1e-3  # planes; napari draws no shapes exactly halfway between two


class Arrangement:
    """Moves our own layers of B. Of the user's layers only the visibility changes, and that is put back."""

    def __init__(self, own: OwnLayers) -> None:
        self.own, self.viewer, self.name = own, own.viewer, SIDE_BY_SIDE
        self._hidden: set[Any] = set()
        self._users_grid: dict[str, Any] = {}
        self._fitted = [np.nan] * 4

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
        if self.name == IN_PLACE:
            b.place(move)
        else:
            _place_b(painters, move)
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
        for side in SIDES:
            show_caption(self.viewer, side, "", None)
        self._restore_grid()
        self._show_others()

    def shows(self, painter: Painter, viewbox: tuple[int, int] | None) -> bool:
        """Whether a side is drawn in this cell of the grid."""
        layers = self.viewer.layers
        return viewbox in (None, self.viewer.canvas.grid.position(layers.index(painter.regions), layers))

    def window(self, painter: Painter) -> np.ndarray:
        """(2, ndim) the corners of the part of the world that is in view."""
        return camera.in_sight(self.viewer)[:, -painter.tree.ndim :]

    def fit(self, painters: list[Painter]) -> None:
        """Bring both sides into view, whole."""
        camera.look_at(self.viewer, _corners(painters))
        self._fitted = self._camera_state

    @property
    def is_fitted(self) -> bool:
        """Whether the camera is still where `fit` left it."""
        return bool(np.allclose(self._fitted, self._camera_state))

    def name_sides(self, painters: list[Painter]) -> None:
        """Write each side's name in the corner of the canvas that it lies towards, while it is in view."""
        boxes = [bounds(p.matrix, p.extent) for p in painters]
        rows, columns = boxes[1].mean(0)[-2:] - boxes[0].mean(0)[-2:]
        below = self.name == SIDE_BY_SIDE and rows > columns
        corners = ["top_left", "bottom_left" if below else "top_right"]
        if not self.one_canvas and self.viewer.canvas.grid.stride < 0:
            corners.reverse()
        for painter, box, corner in zip(painters, boxes, corners):
            shown = painter.regions is not None and (painter.regions.visible or painter.layers[0].visible)
            shown = shown and (
                self.name != SIDE_BY_SIDE or painter.solid or camera.is_in_sight(self.viewer, box[:, -2:])
            )
            show_caption(self.viewer, painter.name, painter.title, corner if shown else None)

    def find_plane(self, painters: list[Painter], pairs: np.ndarray) -> None:
        """In a volume, go to the plane that the most linked regions of the first stack cross."""
        a, links = max(painters, key=lambda painter: painter.tree.ndim), pairs[(pairs >= 0).all(1)]
        if a.tree.ndim == 3 and len(links):
            first, last = np.sort(a.tracer.boxes[links[:, a.side], :, 0], axis=0).T
            centres = a.in_plane(links[:, a.side])
            best = (
                np.searchsorted(first, centres[:, 0], "right") - np.searchsorted(last, centres[:, 0])
            ).argmax()
            self.level_with(painters, list(links[best, :, None]), centred=True)

    def in_view(self, painters: list[Painter], nodes: list[np.ndarray]) -> bool:
        """Whether some of each side's `nodes` shows."""
        return all(camera.is_in_sight(self.viewer, p.box(n[:1])) for p, n in zip(painters, nodes) if len(n))

    def focus(self, painters: list[Painter], nodes: list[np.ndarray]) -> None:
        """Look at some nodes of each side. In step, B slides so that both are in the middle."""
        boxes = self._boxes(painters, nodes)
        if len(boxes) == 2 and self.name == IN_STEP:
            offset = (boxes[0].mean(0) - boxes[1].mean(0))[-painters[1].tree.ndim :]
            _place_b(painters, translation(offset) @ painters[1].move)
        self.level_with(painters, nodes, centred=True)
        boxes = self._boxes(painters, nodes)
        margin = _BORDER_OF_A_PAIR if self.name == SIDE_BY_SIDE and len(boxes) == 2 else camera.CONTEXT
        if self.viewer.dims.ndisplay == 2 and min(self.viewer.dims.displayed) < self.viewer.dims.ndim - 2:
            camera.go_to_plane(self.viewer, boxes[0].mean(0))  # the user has turned the volume on its side
        camera.zoom_in_on(self.viewer, np.concatenate(boxes), _corners(painters), margin)

    def level_with(self, painters: list[Painter], nodes: list[np.ndarray], *, centred: bool = False) -> None:
        """In a volume, go to a plane through the first node of each side, and through most of the others.

        B slides through its planes if the arrangement lets it. Unless the plane is to be `centred`,
        the one on show stays if none is better.
        """
        stacks = [(p, n[:_MOST_LEVELLED]) for p, n in zip(painters, nodes) if p.tree.ndim == 3 and len(n)]
        if not stacks or self.viewer.dims.ndisplay == 3:
            return
        dims = self.viewer.dims
        present = None if centred else dims.point[-3]
        if len(stacks) == 2 and self.name in (SIDE_BY_SIDE, IN_STEP):
            depth, depth_b = (_best_depth([stack], present) for stack in stacks)
            if depth != depth_b:
                depth, depth_b = (_best_depth([stack], None) for stack in stacks)
                _place_b(painters, translation(np.array([depth - depth_b, 0, 0])) @ painters[1].move, depth)
        else:
            depth = _best_depth(stacks, present)
        dims.set_point(dims.ndim - 3, depth)

    def _boxes(self, painters: list[Painter], nodes: list[np.ndarray]) -> list[np.ndarray]:
        """The world box around the nodes, for each side that has any."""
        return in_one_space([painter.box(own) for painter, own in zip(painters, nodes) if len(own)])

    @property
    def _camera_state(self) -> list[float]:
        return [*self.viewer.scene.camera.center, self.viewer.scene.camera.zoom]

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


def _place_b(painters: list[Painter], move: np.ndarray, depth: float | None = None) -> None:
    """Move B, and a little further so that its planes fall on A's, at this depth or in the middle."""
    a, b = painters
    if all(p.tree.ndim == 3 and p.tree.has_pixels for p in painters):
        depth = bounds(a.matrix, a.extent)[:, 0].mean() if depth is None else depth
        (step_a, first_a), (step_b, first_b) = (matrix[0, [0, -1]] for matrix in (a.matrix, move @ b.home))
        of_a = first_a + step_a * round((depth - first_a) / step_a)
        of_b = first_b + step_b * round((of_a - first_b) / step_b)
        nudge = 0 if np.isclose(abs(step_a), abs(step_b)) else _NUDGE * step_b
        move = translation(np.array([of_a - of_b + nudge, 0, 0])) @ move
    b.place(move)


def _best_depth(stacks: list[tuple[Painter, np.ndarray]], present: float | None) -> float:
    """Of the planes through the first node, one that cuts most nodes: the `present`, or a central one."""
    spans = np.array([painter.box(node)[:, 0] for painter, nodes in stacks for node in nodes[:, None]])
    depths = stacks[0][0].planes_through(stacks[0][1][0])
    depths = depths if present is None else np.r_[present, depths]
    # From 0 at a node's ends to 1 at its middle.
    within = 1 - np.abs(2 * depths[:, None] - spans.sum(1)) / np.ptp(spans, axis=1)
    cuts = (within > _NUDGE).sum(1) * (within[:, 0] > _NUDGE)
    if present is not None and cuts[0] == cuts.max():
        return present
    return float(depths[np.lexsort((np.sqrt(within.clip(0)).sum(1), cuts))[-1]])


def _corners(painters: list[Painter]) -> np.ndarray:
    """Of both images or, in the 3D view, where a stack's empty ends would waste room, of their regions."""
    boxes = [p.box(p.nodes) if p.solid and len(p.nodes) else bounds(p.matrix, p.extent) for p in painters]
    return np.concatenate(in_one_space(boxes))


def _magnification(a: Painter, b: Painter, mapping: Mapping | None) -> float:
    """What brings B to the scale of A or, if that is unknown, to its size."""
    if mapping is None:
        size_a, size_b = (np.ptp(bounds(p.home, p.extent), axis=0).max() for p in (a, b))
        return float(size_a / size_b)
    rows = slice(-1 - (ndim := min(a.tree.ndim, b.tree.ndim)), None)
    of_a, of_b, between = (np.linalg.det(x[rows, rows]) for x in (a.home, b.home, mapping.affine))
    return float(abs(of_a / of_b / between) ** (1 / ndim))

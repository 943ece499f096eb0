"""Objects without pixels as discs or polygons: where they lie, their outlines, and which lie at a point."""

from functools import cached_property

import numpy as np

from ..tree.tree import Tree
from .drawing import filled_path

_CIRCLE = np.exp(2j * np.pi * np.arange(25) / 24)  # enough corners to look round; the last is the first


class Discs:
    """Each node as a disc, or a ball, of its area around its centre. Lengths are in the tree's coordinates.

    Attributes
    ----------
    centres, radii : (N, ndim) arrays
        The radius differs between axes whose spacing does.
    """

    margin = 0.0  # from `boxes` to the outline

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.centres = tree.moments.centroid / tree.spacing
        unit_ball = np.pi if tree.ndim == 2 else 4 / 3 * np.pi
        self.radii = (tree.moments.area[:, None] / unit_ball) ** (1 / tree.ndim) / tree.spacing
        self.drawn = np.flatnonzero(tree.mask_index >= 0) if tree.n_masks else np.arange(len(tree) - 1)
        self.drawn = np.unique(self.parts(self.drawn)[0])

    def parts(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The objects that show these nodes, and which of them each shows. A region shows as its cells."""
        if self.tree.is_slide or self.tree.n_masks < 2:
            return nodes, np.arange(len(nodes))
        held = self.tree.members[nodes].tocoo()
        return held.col, held.row

    @cached_property
    def slab(self) -> np.ndarray:
        """(ndim - 2,) the depth over which a ball shows. napari has one for a whole layer: the usual one."""
        return 2 * np.median(self.radii[self.drawn if len(self.drawn) else [0], :-2], axis=0)

    @cached_property
    def boxes(self) -> np.ndarray:
        """(N, 2, ndim) each node's lowest and highest corner."""
        reach = self.radii.copy()
        reach[:, :-2] = self.slab / 2
        if not self.tree.is_slide:  # a region's cells lie far apart
            regions = slice(self.tree.n_leaves, -1)
            reach[regions] = (
                2 * np.sqrt(np.einsum("kii->ki", self.tree.moments.covariance[regions])) / self.tree.spacing
            )
        return np.stack([self.centres - reach, self.centres + reach], 1)

    def points(self, nodes: np.ndarray) -> np.ndarray:
        """The data of a Points layer. Depth is counted in slabs, since napari shows half a unit each way."""
        return self.centres[nodes] / np.r_[self.slab, 1, 1]

    def edges(self, nodes: np.ndarray, plane: np.ndarray) -> np.ndarray:
        """(E, 2, ndim) start and direction of the outlines' edges, as near to a plane as each node gets."""
        nodes = self.parts(nodes)[0]
        rings = np.empty((len(nodes), len(_CIRCLE), self.tree.ndim))
        rings[..., :-2] = np.clip(plane, *self.boxes[nodes, :, :-2].swapaxes(0, 1))[:, None]
        circle = np.c_[_CIRCLE.real, _CIRCLE.imag]
        rings[..., -2:] = self.centres[nodes, None, -2:] + self.radii[nodes, None, -2:] * circle
        return np.stack([rings[:, :-1], np.diff(rings, axis=1)], 2).reshape(-1, 2, self.tree.ndim)

    def at(self, point: np.ndarray, reach: float) -> np.ndarray:
        """The nodes that hold a point, those that it lies deepest in first.

        If there are none, the one whose centre is nearest, within a `reach` in the units of the spacing.
        """
        found = self._parts_at(point, reach)
        return found if self.tree.is_slide else np.r_[found, np.setdiff1d(self.tree.objects[found, :-1], -1)]

    def _parts_at(self, point: np.ndarray, reach: float) -> np.ndarray:
        offsets = self.centres[self.drawn] - point
        level = (np.abs(offsets[:, :-2]) <= self.slab / 2).all(1)
        nodes, offsets = self.drawn[level], offsets[level, -2:]
        remoteness = np.linalg.norm(offsets / self.radii[nodes, -2:], axis=1)
        if (held := self._hold(nodes, point, remoteness)).any():
            return nodes[held][np.argsort(remoteness[held], kind="stable")]
        distances = np.linalg.norm(offsets * self.tree.spacing[-2:], axis=1)
        return nodes[distances <= min(reach, distances.min(initial=np.inf))]

    def _hold(self, nodes: np.ndarray, point: np.ndarray, remoteness: np.ndarray) -> np.ndarray:
        return remoteness <= 1


class Polygons(Discs):
    """The user's own polygons. From afar, their discs stand for them."""

    def __init__(self, tree: Tree) -> None:
        import shapely

        super().__init__(tree)
        assert tree.polygons is not None
        self.polygons = tree.polygons
        corners = shapely.bounds(self.polygons).reshape(-1, 2, 2)[..., ::-1]
        self.boxes = np.r_[corners, [tree.bounds]]
        self.vertices = shapely.get_num_coordinates(self.polygons)

    def paths(self, nodes: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The node and the path of each separate part, for a Shapes layer."""
        import shapely

        parts, owners = shapely.get_parts(shapely.orient_polygons(self.polygons[nodes]), return_index=True)
        rings = ([shapely.get_coordinates(ring)[:-1, ::-1] for ring in shapely.get_rings(x)] for x in parts)
        return nodes[owners], [filled_path(*own) for own in rings]

    def edges(self, nodes: np.ndarray, plane: np.ndarray) -> np.ndarray:
        from ..tree.polygons import edges_of

        starts, stops, _ = edges_of(self.polygons[nodes[nodes < len(self.polygons)]])
        return np.stack([starts, stops - starts], 1)

    def _hold(self, nodes: np.ndarray, point: np.ndarray, remoteness: np.ndarray) -> np.ndarray:
        import shapely

        held = ((self.boxes[nodes, 0] <= point) & (point <= self.boxes[nodes, 1])).all(1)
        held[held] = shapely.intersects_xy(self.polygons[nodes[held]], *point[::-1])
        return held

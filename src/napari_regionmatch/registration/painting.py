"""Polygons and centres painted on a grid of pixels, for as long as they are compared with pixels."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..problem import Problem
from ..tree.footprints import tree_of_footprints
from ..tree.moments import Moments
from ..tree.regions import Regions
from ..tree.tree import Tree
from .mapping import Mapping
from .objects.cloud import ball_radius
from .transforms import Affine

_RADIUS, _LEAST_RADIUS = 8.0, 3.0  # of a typical object, in pixels; below the second, overlaps say little
_MOST_PIXELS = 2**25
_NEGLIGIBLE = 0.02  # the share of objects that may lie before the grid's start


def painted_problem(problem: Problem) -> Problem:
    """The problem on `painted_pair`. An object keeps its node."""
    a, b = painted_pair(problem.a, problem.b)
    if a is problem.a and b is problem.b:
        return problem
    allowed_a, allowed_b = on_nodes_of(a, problem.allowed_a), on_nodes_of(b, problem.allowed_b)

    def evidence(*sides: Regions) -> np.ndarray:
        assert problem.evidence is not None
        return problem.evidence(
            *(replace(side, tree=problem.a if side.tree is a else problem.b) for side in sides)
        )

    return replace(
        problem,
        a=a,
        b=b,
        allowed_a=allowed_a,
        allowed_b=allowed_b,
        evidence=problem.evidence and evidence,
        landmarks=moved_landmarks(problem.landmarks, (problem.a, problem.b), (a, b)),
    )


def painted_pair(a: Tree, b: Tree) -> tuple[Tree, Tree]:
    """Polygons are painted against other outlines, and centres too against an image alone."""
    sides = []
    for tree, other in ((a, b), (b, a)):
        outlined = tree.polygons is not None and (other.has_pixels or other.polygons is not None)
        wanted = tree.is_coordinates and tree.n_leaves and (outlined or not other.n_masks)
        sides.append(_painted(tree, _origin(tree, other), needed=not other.n_masks) if wanted else tree)
    return (sides[0], sides[1]) if all(side.has_pixels for side in sides) else (a, b)


def on_nodes_of(painted: Tree, allowed: np.ndarray) -> np.ndarray:
    """A flag for each node of a tree, as one for each node of that tree once it is painted."""
    return np.pad(allowed, (0, len(painted) - len(allowed)))


def regridded(mapping: Mapping, old: tuple[Tree, Tree], new: tuple[Tree, Tree]) -> Mapping:
    """The map between two trees as that between the same two, painted or no longer painted."""
    change_a, change_b = map(_change, old, new)
    return Mapping(
        mapping.forward.between(change_a.matrix, change_b.matrix),
        mapping.backward.between(change_b.matrix, change_a.matrix),
        change_a(mapping.points_a),
        change_b(mapping.points_b),
        *(new[0].shape, new[1].shape),
        *(new[0].spacing, new[1].spacing),
    )


def moved_landmarks(landmarks: np.ndarray, old: tuple[Tree, Tree], new: tuple[Tree, Tree]) -> np.ndarray:
    """`regridded` for landmarks."""
    if not landmarks.size:
        return landmarks
    return np.array([change(points) for change, points in zip(map(_change, old, new), landmarks)])


def _change(old: Tree, new: Tree) -> Affine:
    """From the pixels of one to those of the other."""
    scales = np.ptp(new.bounds, axis=0) / np.ptp(old.bounds, axis=0)
    return Affine.through(np.diag(scales), old.bounds[0], new.bounds[0])


def _origin(tree: Tree, other: Tree) -> np.ndarray:
    """Where the grid starts: where the other side's does, if the two may be in place as they lie."""
    if tree.ndim != other.ndim:
        return tree.bounds[0]
    (low, high), (other_low, other_high) = (side.bounds * side.spacing for side in (tree, other))
    shared = np.minimum(low, other_low) if other.is_coordinates else np.zeros(tree.ndim)
    overlap = (low < other_high).all() and (other_low < high).all()
    lost = (tree.moments.centroid < shared).any(1).mean()
    return (shared if overlap and lost < _NEGLIGIBLE else low) / tree.spacing


def _painted(tree: Tree, origin: np.ndarray, *, needed: bool) -> Tree:
    """If the grid would be too large for objects to show, it is painted only where that is `needed`."""
    moments, ndim = tree.moments[np.arange(tree.n_leaves)], tree.ndim
    radii, extent = ball_radius(moments.area, ndim), (tree.bounds[1] - origin) * tree.spacing
    wanted = _RADIUS / (ndim - 1) if tree.polygons is not None else _LEAST_RADIUS + 1  # discs have no detail
    size = max(np.median(radii) / wanted, (extent.prod() / _MOST_PIXELS) ** (1 / ndim))
    if np.median(radii) < _LEAST_RADIUS * size and not needed:
        return tree
    step, shape = size / np.array(tree.spacing), tuple(np.ceil(extent / size + 1).astype(int).tolist())
    centres = moments.centroid / size - origin / step
    if tree.polygons is None:
        covered = _balls(centres, radii / size, shape)
    else:
        from ..tree.polygons import covered_pixels  # shapely is slow to import

        covered = covered_pixels(tree.polygons, origin, step, shape)
    moments = Moments.of_shapes(
        moments.area / size**ndim, centres, moments.covariance / size**2, (size,) * ndim
    )
    grid = tree_of_footprints(covered, shape, moments)
    measurements = None if tree.measurements is None else tree.measurements.reindex(range(len(grid)))
    return replace(grid, box=(tree.bounds - origin) / step, known=tree.known, measurements=measurements)


def _balls(centres: np.ndarray, radii: np.ndarray, shape: tuple[int, ...]) -> sparse.csr_array:
    """(balls, pixels) ones where a ball covers a pixel. Each covers at least its centre."""
    radii, middles = np.minimum(radii, 3 * np.median(radii)), np.rint(centres).astype(int)
    reach = int(radii.max()) + 1
    rows, pixels = [], []
    for offset in np.indices((2 * reach + 1,) * len(shape)).reshape(len(shape), -1).T - reach:
        some = np.flatnonzero(radii > np.linalg.norm(offset) - 1)
        places = middles[some] + offset
        inside = (((places - centres[some]) ** 2).sum(1) < radii[some] ** 2) | (not offset.any())
        inside &= ((places >= 0) & (places < shape)).all(1)
        rows.append(some[inside])
        pixels.append(np.ravel_multi_index(tuple(places[inside].T), shape))
    entries = np.concatenate(rows), np.concatenate(pixels)
    return sparse.csr_array((np.ones(len(entries[0]), bool), entries), (len(centres), np.prod(shape)))

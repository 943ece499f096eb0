"""`Matching.objects`: cut both trees with each other's help, and match the two masks."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..._kernels import in_threads
from ...problem import Problem, allowed_nodes
from ...registration.landmarks import LANDMARKS_ALONE
from ...registration.mapping import Mapping
from ...registration.overlap import shared_pixels, stride_for
from ...registration.painting import moved_landmarks, on_nodes_of, painted_pair, regridded
from ...registration.planes.register_plane import register_by_map
from ...registration.register import Registration, by_landmarks
from ...tree.cut.proposals import Proposals
from ...tree.cut.readings import tree_of_objects
from ...tree.instances import Instances
from ...tree.masks import tree_around
from ...tree.tree import Tree
from ..engine import match_layout, unpainted
from ..result import Matching, swapped
from .agreement import overlaps, supported

_PAIRED = 0.4  # the overlap from which two objects are a first guess at a link


def match_objects(
    nested: Matching,
    size: float | None = None,
    example: ArrayLike | None = None,
    roi_a: ArrayLike | None = None,
    roi_b: ArrayLike | None = None,
    weights: dict[str, float] | None = None,
) -> Matching:
    """The matching of the objects in a result's images. See `Matching.objects`."""
    a, b = nested.tree_a, nested.tree_b
    if size is not None or example is not None:
        size = checked_size(nested, size, example)
    if a.n_masks and b.n_masks:
        return nested
    if a.is_slide:
        raise ValueError("objects() needs both images in memory: of whole slides, match a crop or a level.")
    if nested.settings.method != "layout":
        raise ValueError('objects() needs one specimen seen twice, but this match used method="appearance".')
    if b.n_masks:
        return swapped(match_objects(swapped(nested), roi_a=roi_b, roi_b=roi_a, weights=weights))
    given, allowed_a, mapping = a, allowed_nodes(a, roi_a, "roi_a"), nested.mapping
    landmarks = nested.landmarks
    if a.is_coordinates:
        a = painted_pair(a, b)[0]
        landmarks = moved_landmarks(landmarks, (given, b), (a, b))
        mapping = mapping and regridded(mapping, (given, b), (a, b))
    if a.ndim != b.ndim:  # the pixels of a plane say little of a whole object in a stack
        a, b = in_threads(_cut_alone, (a, b), (size, size and size * (mapping.scale if mapping else 1)))
    else:
        a, b = _suited_to_mask(a, b, mapping) if a.n_masks else cut_together(a, b, mapping, size)
    allowed_a = on_nodes_of(a, allowed_a) if given.is_coordinates else allowed_nodes(a, roi_a, "roi_a")
    problem = Problem(
        a,
        b,
        nested.settings,
        allowed_a,
        allowed_nodes(b, roi_b, "roi_b"),
        weights=weights or {},
        landmarks=landmarks,
    )
    if mapping is None:
        found = Matching.answer(problem, reason=nested.reason)
    else:
        found = match_layout(problem, _start(problem, mapping, nested))
    return replace(unpainted(found, given, b) if given.is_coordinates else found, metadata=nested.metadata)


def cut_together(a: Tree, b: Tree, mapping: Mapping | None, size: float | None = None) -> tuple[Tree, Tree]:
    """The trees of two images' objects. Without a mapping, each image is cut by itself."""
    sizes = size, size and size * (mapping.scale if mapping else 1)
    near, far = in_threads(_candidates, (a, b), sizes)
    if mapping is not None:
        near, far = supported(near, far, _shared(a, b, mapping))
    return tree_of_objects(a, near), tree_of_objects(b, far)


def cut_among(tree: Tree, neighbours: Sequence[tuple[Tree, Mapping]], size: float | None = None) -> Tree:
    """The tree of one image's objects, given other images and the map to each. Any of them may vouch."""
    own = _candidates(tree, size)
    helped = [
        supported(own, _candidates(other, size and size * mapping.scale), _shared(tree, other, mapping))[0]
        for other, mapping in neighbours
    ] or [own]
    members = sparse.vstack([found.members for found in helped], "csr")
    features, odds = np.vstack([x.features for x in helped]), np.concatenate([x.odds for x in helped])
    return tree_of_objects(tree, Proposals(members, features, odds, own.leaf_areas))


def _candidates(tree: Tree, size: float | None) -> Proposals:
    return tree.readings.of_size(size) if size else tree.readings.best


def _cut_alone(tree: Tree, size: float | None) -> Tree:
    if not tree.n_masks:
        return tree_of_objects(tree, _candidates(tree, size))
    return (
        tree
        if tree.n_masks == 1
        else tree_around([Instances.of(tree.label_image())], tree.spacing, tree.image)
    )


def _suited_to_mask(masks: Tree, image: Tree, mapping: Mapping | None) -> tuple[Tree, Tree]:
    """The level of the user's masks that the image shows best, and the image's objects of that kind."""
    options = []
    for level in reversed(range(masks.n_masks)):
        nodes = np.flatnonzero(masks.mask_index == level)
        if mapping is None or not len(nodes):
            options.append((0.0, level, image.readings.best))
            continue
        given, shared = Proposals.certain(masks, nodes), _shared(masks, image, mapping)
        size = mapping.scale * float(np.median(_diameters(masks)[nodes]))
        for found in (*image.readings.every(), image.readings.of_size(size)):
            found = supported(given, found, shared)[1]
            fits = overlaps(given, found[found.chosen()], shared).data
            options.append((fits[fits > _PAIRED].sum() / len(nodes), level, found))
    _, level, found = max(options, key=lambda option: option[0])
    if masks.n_masks > 1:
        masks = tree_around([Instances.of(masks.label_image(level))], masks.spacing, masks.image)
    return masks, tree_of_objects(image, found)


def _start(problem: Problem, mapping: Mapping, nested: Matching) -> Registration | None:
    """The objects that the images' map lays on each other. With none, the pose is searched for afresh."""
    if LANDMARKS_ALONE in nested.warning and problem.n_landmarks:  # chance overlaps would only bend their map
        return by_landmarks(problem)
    a, b = problem.a, problem.b
    # No link is surer than the pose that it rests on.
    probability = float(nested.confidence.max()) if len(nested.links) else 1.0
    if a.ndim != b.ndim:
        in_stack = register_by_map(problem, mapping, probability)
        return in_stack and replace(in_stack, warning=nested.warning)
    nodes_a, nodes_b = (np.flatnonzero(tree.mask_index >= 0) for tree in (a, b))
    pairs = overlaps(Proposals.certain(a, nodes_a), Proposals.certain(b, nodes_b), _shared(a, b, mapping))
    allowed = problem.allowed_a[nodes_a[pairs.row]] & problem.allowed_b[nodes_b[pairs.col]]
    paired = allowed & (pairs.data > _PAIRED)
    if not paired.any():
        return None
    links = np.c_[nodes_a[pairs.row], nodes_b[pairs.col]][paired]
    jacobian = np.diag(b.spacing) @ mapping.affine[:-1, :-1] / a.spacing
    start = Registration.of_links(problem, links, pairs.data[paired], jacobian, probability)
    return replace(start, warning=nested.warning)


def _shared(a: Tree, b: Tree, mapping: Mapping) -> sparse.csr_array:
    return shared_pixels(a, b, mapping.forward, stride_for(float(np.median(a.leaf_moments.pixels))))


def _diameters(tree: Tree) -> np.ndarray:
    return 2 * (tree.moments.area / (np.pi if tree.ndim == 2 else 4 * np.pi / 3)) ** (1 / tree.ndim)


def checked_size(nested: Matching, size: float | None, example: ArrayLike | None) -> float:
    """The diameter that the user means, by a number or by a pixel of A."""
    a = nested.tree_a
    if a.n_masks or nested.tree_b.n_masks:
        raise ValueError("size and example are for two images alone: here a mask says what the objects are.")
    if example is None:
        if not (isinstance(size, Real) and isfinite(size) and size > 0):
            raise ValueError(f"size must be a positive diameter, not {size!r}.")
        return float(size)
    if size is not None:
        raise ValueError("Give size or example, not both.")
    pixel = np.rint(np.asarray(example, float))
    if pixel.shape != (a.ndim,) or not ((pixel >= 0) & (pixel < a.shape)).all():
        raise ValueError(f"example must be a pixel of A, whose shape is {a.shape}, not {example!r}.")
    return a.readings.size_at(int(a.leaves[tuple(pixel.astype(int))]))

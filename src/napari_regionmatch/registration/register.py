"""`register`: ask each source of transforms in turn, the cheapest first, until the judge accepts one."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .._kernels import in_threads
from ..problem import Problem
from ..tree.build import build_tree
from ..tree.links import linked_groups, no_links
from ..tree.points import on_equal_terms
from .judge import Accepted, Refusal, judge
from .landmarks import LANDMARKS_ALONE, Landmarks
from .moving_least_squares import SUPPLEST, Warp, landings, owners
from .objects.cloud import Cloud
from .objects.object_pose import ObjectPose
from .objects.object_search import search_objects
from .objects.outline_overlap import HANDFUL, drift, one_cuts_finer, overlap_poses
from .overlap import shared_pixels
from .transforms import fit_similarity

if TYPE_CHECKING:  # imported on demand: masks seldom need it
    from .pixels.dense_flow import DenseFlow

PINS_ALONE = "The pose rests on the pinned pairs alone: the rest agrees no better than chance would"
_UNCONFIRMED = 0.5  # the probability of such a pose
_OVERRULES_PIXELS = 0.99  # the probability that a pose from regions needs, once the pixels have found none
# The search and the passes share each problem's clouds, with their neighbours.
_LEVELS = WeakKeyDictionary[Problem, list[tuple[Cloud, Cloud]]]()


class Piece(NamedTuple):
    """A piece of tissue that moved as one, with the weighted anchors that its map is fitted to.

    `nodes` are the nodes of A at the anchors' `sources`. A `given` map leaves things about where they are, so
    that it holds far from its anchors too. `window` is as for `Warp.fit`. A `fixed` map is never refitted,
    since chance pairs would only bend it.
    """

    nodes: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    jacobian: np.ndarray
    probability: float = 1.0
    given: bool = False
    window: int | None = None
    fixed: bool = False

    def warp(self) -> Warp:
        return Warp.fit(self.sources, self.targets, self.weights, self.jacobian, self.window)

    def anchor_of_nodes(self, count: int) -> np.ndarray:
        """The anchor at each of A's `count` nodes, or -1."""
        anchors = np.full(count, -1)
        anchors[self.nodes] = np.arange(len(self.nodes))
        return anchors


@dataclass(frozen=True, eq=False)
class Registration:
    """How A lies on B.

    Attributes
    ----------
    pieces : list of Piece
        Where both sides have objects.
    links, confidence : (K, 2) and (K,) arrays
        The pairs of nodes that are believed so far.
    flow : DenseFlow or None
        Where a side has only an image.
    warning : str
        What the user should know of how the pose was found.
    """

    pieces: list[Piece] = field(default_factory=list)
    links: np.ndarray = field(default_factory=no_links)
    confidence: np.ndarray = field(default_factory=lambda: np.empty(0))
    flow: "DenseFlow | None" = None
    warning: str = ""

    @classmethod
    def of_links(
        cls,
        problem: Problem,
        links: np.ndarray,
        chances: np.ndarray,
        jacobian: np.ndarray,
        probability: float = 1.0,
    ) -> "Registration":
        """One piece through (K, 2) pairs of nodes, with roughly the linear part `jacobian`."""
        sources, targets = problem.a.moments.centroid[links[:, 0]], problem.b.moments.centroid[links[:, 1]]
        return cls([Piece(links[:, 0], sources, targets, chances, jacobian, probability)], links, chances)

    @classmethod
    def of_poses(cls, problem: Problem, found: list[Accepted[ObjectPose]]) -> "Registration":
        """One piece for each pose."""
        poses, pieces = [piece.hypothesis for piece in found], []
        for pose, piece in zip(poses, found):
            pieces.append(
                Piece(
                    pose.a.nodes[pose.pairs[:, 0]],
                    *pose.points,
                    pose.belief,
                    pose.jacobian,
                    piece.probability,
                    pose.given or pose.is_rigid,
                )
            )
        links, chances = map(np.concatenate, zip(*(pose.links() for pose in poses)))
        return cls(pieces, links, chances)

    @classmethod
    def in_place(cls, problem: Problem, probability: float = 1.0) -> "Registration":
        none, ndim = np.empty((0, problem.a.ndim)), problem.a.ndim
        return cls([Piece(np.empty(0, int), none, none, np.empty(0), np.eye(ndim), probability, given=True)])


def register(problem: Problem) -> Registration | Refusal:
    """Find the map between two trees, and how probable it is."""
    found = _searched(problem)
    if not problem.n_landmarks:
        return found
    if isinstance(found, Refusal):
        overruled = problem.n_landmarks > 1 and found in (
            Refusal.UNRELATED,
            Refusal.AMBIGUOUS,
            Refusal.TOO_FEW,
        )
    elif found.flow is not None:
        overruled = Landmarks.of(problem, pyramid=True).overrule(found.flow.field)
    else:
        overruled = Landmarks.of(problem).overrule(
            partial(landings, [piece.warp() for piece in found.pieces])
        )
    return by_landmarks(problem) if overruled else found


def steered(problem: Problem, pieces: list[Piece], a: Cloud) -> tuple[list[Piece], np.ndarray]:
    """The pieces, bent through the landmarks that they miss, and the nodes of the objects that this moves.

    Those objects become anchors at their new places, whatever they were paired with.
    """
    if not problem.n_landmarks:
        return pieces, a.nodes[:0]
    landmarks, warps = Landmarks.of(problem), [piece.warp() for piece in pieces]
    bend = landmarks.correction(partial(landings, warps), np.concatenate([piece.sources for piece in pieces]))
    if bend is None:
        return pieces, a.nodes[:0]
    moves, homes, bent = bend(a.points), owners(warps, a.points), []
    moved = np.linalg.norm(moves, axis=1) > landmarks.tolerances[1] / 2
    for k, (piece, warp) in enumerate(zip(pieces, warps)):
        if (own := moved & (homes == k)).any():
            kept = ~np.isin(piece.nodes, a.nodes[own])
            piece = piece._replace(
                nodes=np.r_[piece.nodes[kept], a.nodes[own]],
                sources=np.r_[piece.sources[kept], a.points[own]],
                targets=np.r_[
                    piece.targets[kept] + bend(piece.sources)[kept], warp(a.points[own]) + moves[own]
                ],
                weights=np.r_[piece.weights[kept], np.ones(own.sum())],
                window=SUPPLEST,
            )
        bent.append(piece)
    return bent, a.nodes[moved]


def _searched(problem: Problem) -> Registration | Refusal:
    if not (problem.a.n_masks and problem.b.n_masks):
        found = _by_pixels(problem)
        found = (_by_cuts(problem) or found) if found is Refusal.UNRELATED else found
        if found in (Refusal.UNRELATED, Refusal.AMBIGUOUS) and problem.settings.tracking:
            from .pixels.pixel_search import flow_in_place

            return Registration(flow=flow_in_place(problem))
        return found
    levels = sorted(object_levels(problem), key=lambda level: -min(map(len, level)))
    if not levels:
        return Refusal.NO_OBJECTS
    if twins := _with_itself(problem, levels):
        return twins
    if problem.settings.tracking:
        return _of_frames(problem, *levels[0])
    if not all(cloud.has_outlines for cloud in levels[0]):
        found = _by_centres(problem, levels)
        return _as_they_lie(problem, *levels[0]) if isinstance(found, Refusal) and problem.related else found
    # Few centres say little. Where one side cuts finer, they agree only by halves and would mislead.
    a, b = levels[0]
    early = not (len(problem.pinned) or problem.n_landmarks) and (
        max(len(a), len(b)) <= HANDFUL or one_cuts_finer(a, b)
    )
    by_outlines = _by_outlines(problem, levels[:1]) if early else Refusal.UNRELATED
    if isinstance(by_outlines, Registration):
        return by_outlines
    found = _by_centres(problem, levels)
    if isinstance(found, Registration):
        return found
    # A grid that moved by one pitch overlaps nearly as well as one that stayed.
    if len(problem.pinned) < 2 and (found is not Refusal.AMBIGUOUS or problem.settings.aligned):
        by_outlines = _by_outlines(problem, levels[early:])
        if isinstance(by_outlines, Registration):
            return by_outlines
    return _by_pins(problem) or _by_own_images(problem, a, b) or found


def object_levels(problem: Problem) -> list[tuple[Cloud, Cloud]]:
    """The objects to be matched in each mask that has some on both sides, the coarsest first."""
    if problem in _LEVELS:
        return _LEVELS[problem]
    a, b = on_equal_terms(problem.a, problem.b)
    if a.n_masks != b.n_masks:
        raise ValueError(
            "Both sides need the same number of nested masks, "
            f"but one has {min(a.n_masks, b.n_masks)} and the other {max(a.n_masks, b.n_masks)}."
        )
    levels = [
        (
            Cloud(a, np.flatnonzero((a.mask_index == k) & problem.allowed_a)),
            Cloud(b, np.flatnonzero((b.mask_index == k) & problem.allowed_b)),
        )
        for k in range(a.n_masks)
    ]
    return _LEVELS.setdefault(problem, [level for level in levels if all(map(len, level))])


def _with_itself(problem: Problem, levels: list[tuple[Cloud, Cloud]]) -> Registration | None:
    """Masks that cut the image alike need no search, however oddly their centres lie."""
    a, b = problem.a, problem.b
    alike = a.spacing == b.spacing and np.array_equal(a.moments.sums[:, :4], b.moments.sums[:, :4])
    if not (
        alike
        and np.array_equal(*problem.landmarks)
        and np.array_equal(a.objects, b.objects)
        and np.array_equal(*problem.pinned.T)
    ):
        return None
    nodes = np.concatenate([np.intersect1d(near.nodes, far.nodes) for near, far in levels])
    return Registration.of_links(problem, np.c_[nodes, nodes], np.ones(len(nodes)), np.eye(a.ndim))


def _of_frames(problem: Problem, a: Cloud, b: Cloud) -> Registration:
    """Two frames of a recording. Only a pose that fits closely is believed over the way they lie."""
    nearly = replace(problem.settings, mirror=False, rotation_invariant=False, known_scale=True)
    found = search_objects(
        a,
        b,
        nearly,
        pins_among(problem, a, b),
        rounds=3 if len(b) <= HANDFUL else 1,
        landmarks=Landmarks.of(problem),
    )
    if isinstance(found, Refusal) or not found[0].hypothesis.snug:
        return _as_they_lie(problem, a, b)
    return Registration.of_poses(problem, [replace(found[0], probability=1.0)])


def _as_they_lie(problem: Problem, a: Cloud, b: Cloud) -> Registration:
    """In place, or after a drift of the whole."""
    if (moved := drift(a, b)) is None:
        return Registration.in_place(problem)
    # Any one object can be laid on any other.
    probability = 1 - _UNCONFIRMED ** (min(len(a), len(b)) ** 2 + 1)
    return Registration(
        [Piece(a.nodes, a.points, moved(a.points), np.ones(len(a)), moved.linear, probability, True)]
    )


def pins_among(problem: Problem, a: Cloud, b: Cloud) -> np.ndarray:
    """The pinned pairs that are objects of these clouds, as their numbers there."""
    pins = np.c_[a.index_of(problem.pinned[:, 0]), b.index_of(problem.pinned[:, 1])]
    return pins[(pins >= 0).all(1)]


def _by_centres(problem: Problem, levels: list[tuple[Cloud, Cloud]]) -> Registration | Refusal:
    refusals = []
    for a, b in levels:
        found = search_objects(
            a,
            b,
            problem.settings,
            pins_among(problem, a, b),
            related=problem.related,
            landmarks=Landmarks.of(problem),
        )
        if not isinstance(found, Refusal):
            return Registration.of_poses(problem, found)
        refusals.append(found)
    return refusals[0]


def _by_outlines(problem: Problem, levels: list[tuple[Cloud, Cloud]]) -> Registration | Refusal:
    for a, b in levels:
        found = judge(overlap_poses(a, b, problem.settings))
        if isinstance(found, Refusal):
            continue
        if found[0].hypothesis.given:  # where objects are cut differently, centres would only bend the map
            return Registration.in_place(problem, found[0].probability)
        return Registration.of_poses(problem, found[:1])
    return Refusal.UNRELATED


def _by_pins(problem: Problem) -> Registration | None:
    if len(problem.pinned) < 2:
        return None
    a, b, _ = linked_groups(problem.a, problem.b, problem.pinned)
    x, y = (regions.moments.centroid - regions.moments.centroid.mean(0) for regions in (a, b))
    told = problem.settings.mirror and len(x) > problem.a.ndim
    jacobian = (
        fit_similarity(x, y, None if told else False) if x.any() and y.any() else np.eye(problem.a.ndim)
    )
    piece = Piece(
        a.nodes[a.starts[:-1]],
        a.moments.centroid,
        b.moments.centroid,
        np.ones(len(a)),
        jacobian,
        _UNCONFIRMED,
    )
    return Registration([piece], problem.pinned, np.ones(len(problem.pinned)), warning=PINS_ALONE)


def by_landmarks(problem: Problem) -> Registration:
    """The spline through the landmarks, whatever else says."""
    if not (problem.a.n_masks and problem.b.n_masks):
        from .pixels.pixel_search import landmark_flow

        return Registration(
            flow=replace(landmark_flow(problem), probability=_UNCONFIRMED), warning=LANDMARKS_ALONE
        )
    a = max((near for near, _ in object_levels(problem)), key=len)
    affine, spline = Landmarks.of(problem).spline(problem.settings.mirror)
    piece = Piece(
        a.nodes, a.points, spline(a.points), np.ones(len(a)), affine.linear, _UNCONFIRMED, fixed=True
    )
    return Registration([piece], warning=LANDMARKS_ALONE)


def _by_pixels(problem: Problem) -> Registration | Refusal:
    from .pixels.pixel_search import pinned_flow, search_pixels

    flow = search_pixels(problem)
    if not isinstance(flow, Refusal):
        return Registration(flow=flow)
    if flow in (Refusal.UNRELATED, Refusal.AMBIGUOUS) and (pinned := pinned_flow(problem)):
        return Registration(flow=replace(pinned, probability=_UNCONFIRMED), warning=PINS_ALONE)
    return flow


def _by_cuts(problem: Problem) -> Registration | None:
    """The map between the objects that each image shows by itself."""
    from .region_pose import flow_of, is_coherent, objects_alone

    a, b = in_threads(objects_alone, (problem.a, problem.b))
    found = register(replace(Problem.whole(a, b, problem.settings), landmarks=problem.landmarks))
    if isinstance(found, Refusal) or found.pieces[0].probability < _OVERRULES_PIXELS:
        return None
    warps = [piece.warp() for piece in found.pieces]
    if not (problem.settings.tracking or is_coherent(warps[0], b)):
        return None
    return Registration(flow=replace(flow_of(warps, a, b), probability=found.pieces[0].probability))


def _by_own_images(problem: Problem, a: Cloud, b: Cloud) -> Registration | None:
    """The objects that the map between the masks' images lays on each other, if that is most of them."""
    if a.tree.image is None or b.tree.image is None:
        return None
    near, far = (build_tree(tree.image, spacing=tree.spacing, channel_axis=-1) for tree in (a.tree, b.tree))
    found = _by_pixels(replace(Problem.whole(near, far, problem.settings), landmarks=problem.landmarks))
    if isinstance(found, Refusal) or found.flow is None:
        return None
    pixel_field = found.flow.in_pixels(near, far)
    landed = a.tree.members[a.nodes] @ shared_pixels(a.tree, b.tree, pixel_field)
    shared, linear = (landed @ b.tree.members[b.nodes].T).tocoo(), pixel_field.affine[:-1, :-1]
    both = a.moments.pixels[shared.row] + b.moments.pixels[shared.col] / abs(np.linalg.det(linear))
    same = 2 * shared.data > both - shared.data
    # Masks that do not belong to these images overlap here and there too.
    if same.sum() <= 0.6 * min(int(np.count_nonzero(2 * landed.sum(1) > a.moments.pixels)), len(b)):
        return None
    links, jacobian = (
        np.c_[a.nodes[shared.row], b.nodes[shared.col]][same],
        np.diag(b.tree.spacing) @ linear / a.tree.spacing,
    )
    return Registration.of_links(problem, links, np.ones(len(links)), jacobian, found.flow.probability)

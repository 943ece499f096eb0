"""Propose poses from the pixels in ever wider rounds, and follow the accepted ones into one flow."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.spatial import KDTree

from ..._kernels import in_threads
from ...problem import Problem
from ...progress import report
from ...tree.links import linked_groups
from ...tree.neighbours import nearest
from ..judge import Accepted, Refusal, judge
from ..landmarks import Landmarks
from ..transforms import Affine, fit_affine, fit_similarity, planar_rotations
from .covariant_regions import covariant_regions, region_poses
from .dense_flow import DenseFlow, follow, grid_points, joined, rigid_flow, through
from .patch_evidence import PixelPose, Proposal, resemblance, weighed
from .pyramid import Pyramid, pixel_size
from .renderings import renderings
from .rotation_search import rotated_poses, shifted_poses, translated_poses

# The evidence that a pose needs. It grows with the number of poses that were tried before it was found.
_IF_GIVEN = 11.0
_IF_SEARCHED = 30.0
_IF_SEARCHED_WIDELY = 34.0
_BEYOND_DOUBT = 60.0
_WITNESS = 8.0  # short of that, both evidence and prominence must reach this
_HANDFUL = 8  # sites
_SHORTEST_SIDE = 8  # pixels
_MOST_STRETCH = 4.0  # of one direction against another


def search_pixels(problem: Problem) -> DenseFlow | Refusal:
    """The map from A to B in pyramid units, or why there is none."""
    for tree in (problem.a, problem.b):
        if tree.n_masks and (tree.mask_index < 0).all():
            return Refusal.NO_OBJECTS
        if min(tree.shape[-2:]) < _SHORTEST_SIDE:
            return Refusal.TOO_NARROW
        if len(tree) == 1:
            return Refusal.NO_DETAIL
    if are_same(problem):
        return rigid_flow(Affine(np.diag(np.r_[pixel_size(problem.b) / pixel_size(problem.a), 1])), 1e6)

    dusty = False
    for attempt, (a, b) in enumerate(renderings(problem.a, problem.b)):
        given = [
            _as_given(pose, problem.settings.aligned) for pose in weigh(_given_poses(problem, a, b), a, b)
        ]
        poses = [
            *_pinned_poses(problem, a, b),
            *_landmark_poses(problem, a, b),
            *given,
            *weigh(_turned_about(given[0]), a, b),
        ]
        dusty |= any(pose.dusty for pose in given)
        for proposals, needed in islice(proposal_rounds(problem, a, b), 1 if attempt else None):
            poses += [
                as_searched(pose, needed) for pose in weigh(proposals, a, b) if is_allowed(pose, problem)
            ]
            # Dust seen at one level may pass for more at another, or in another rendering.
            found = judge([pose for pose in poses if not (dusty and pose.is_still) or pose.is_plain])
            if found is not Refusal.UNRELATED:
                return (
                    found
                    if isinstance(found, Refusal)
                    else _followed(found, Landmarks.of(problem, pyramid=True))
                )
    return Refusal.UNRELATED


def pinned_flow(problem: Problem) -> DenseFlow | None:
    """The map through the user's pins, whatever the pixels say."""
    if not len(problem.pinned):
        return None
    a, b = next(renderings(problem.a, problem.b))
    for pose in _pinned_poses(problem, a, b)[:1]:
        flow = follow(replace(pose, size=max(pose.size, a.extent.max() / 128)))
        return replace(
            flow, precision=flow.precision + (100 / a.extent.max()) ** 2
        )  # to a hundredth of the field
    return None


def landmark_flow(problem: Problem) -> DenseFlow:
    """The spline through the landmarks, which is as sure as a click is."""
    landmarks = Landmarks.of(problem, pyramid=True)
    affine, spline = landmarks.spline(problem.settings.mirror, _true_scale(problem))
    step, shape = landmarks.grid()
    precision = np.full(shape, landmarks.tolerances[0] ** -2)
    return through(affine.matrix, step, spline(grid_points(shape, step)), precision)


def flow_in_place(problem: Problem) -> DenseFlow:
    """For frames of a recording whose pixels agree nowhere: as they lie, to a hundredth of the field."""
    scales = np.full(problem.a.ndim, _true_scale(problem))
    return rigid_flow(Affine(np.diag(np.r_[scales, 1])), (100 / max(problem.a.shape)) ** 2)


def are_same(problem: Problem) -> bool:
    """Whether both sides are one image's tree, and no pin or landmark says otherwise."""
    a, b = problem.a, problem.b
    same = not a.n_masks and np.array_equal(a.parents, b.parents) and np.array_equal(a.leaves, b.leaves)
    return same and np.array_equal(*problem.pinned.T) and np.array_equal(*problem.landmarks)


def weigh(proposals: list[Proposal], a: Pyramid, b: Pyramid) -> list[PixelPose]:
    """The poses with their evidence, the best first. One that two sources propose is weighed once."""
    done: list[PixelPose] = []
    for proposal in sorted(proposals, key=lambda proposal: -proposal.prominence):
        report("Weighing poses")
        if not any(
            old.evidence > _IF_SEARCHED and old.sign == proposal.sign and old.agrees_with(proposal.affine)
            for old in done
        ):
            done.append(weighed(proposal, a, b))
    return sorted(done, key=lambda pose: -pose.evidence)


def _as_given(pose: PixelPose, aligned: bool) -> PixelPose:
    needed = (_IF_GIVEN if pose.share > 0.5 else _IF_SEARCHED) / (2 if aligned else 1)
    # One or two objects offer too few sites for evidence, but their pictures are then nearly the same.
    correlation, sites = resemblance(pose)
    if sites <= _HANDFUL and correlation > (0.5 if aligned else 0.8):
        return replace(
            pose,
            evidence=max(pose.evidence, needed + _WITNESS),
            needed=needed,
            given=True,
            snug=True,
            decoy=False,
        )
    return replace(pose, needed=needed, given=True, decoy=False)


def as_searched(pose: PixelPose, needed: float) -> PixelPose:
    """A pose that stood out among those that its source tried needs less evidence from the sites."""
    prominent = pose.prominence >= _WITNESS
    return replace(
        pose,
        needed=max(needed - pose.prominence, _WITNESS)
        if prominent
        else needed
        if pose.snug
        else _BEYOND_DOUBT,
    )


def _true_scale(problem: Problem) -> float:
    """The magnification in pyramid units if both spacings are right."""
    return min(problem.a.spacing) / min(problem.b.spacing)


def _given_poses(problem: Problem, a: Pyramid, b: Pyramid) -> list[Proposal]:
    """In place by `spacing`, and in place pixel for pixel."""
    scales = [np.full(len(a.unit), _true_scale(problem))]
    if not problem.settings.known_scale and not np.allclose(scales[0], b.unit / a.unit, rtol=0.01):
        scales.append(b.unit / a.unit)
    return [Proposal(Affine(np.diag(np.r_[scale, 1])), sign) for scale in scales for sign in (1, -1)]


def _turned_about(pose: PixelPose) -> list[Proposal]:
    """Decoys that keep a rim, a frame or a vignette in place: the pose, flipped about its sites' middle."""
    if pose.snug or pose.evidence < pose.needed or not len(pose.anchors):
        return []
    ndim, middle = len(pose.linear), (pose.anchors.min(0) + pose.anchors.max(0)) / 2
    half_turn, flip = planar_rotations(np.array(np.pi), ndim), np.diag(np.r_[np.ones(ndim - 1), -1])
    return [
        Proposal(Affine.through(pose.linear @ turn, middle, pose.affine(middle)), pose.sign)
        for turn in (half_turn, flip, half_turn @ flip)
    ]


def _pinned_poses(problem: Problem, a: Pyramid, b: Pyramid) -> list[PixelPose]:
    """The poses through the pinned pairs: a shift for one, and a turn of either hand for more."""
    if not len(problem.pinned):
        return []
    groups = linked_groups(problem.a, problem.b, problem.pinned)[:2]
    source, target = (side.moments.centroid / min(side.tree.spacing) for side in groups)
    middles = source.mean(0), target.mean(0)
    linears = [_true_scale(problem) * np.eye(problem.a.ndim)]
    if min(np.ptp(source, axis=0).max(), np.ptp(target, axis=0).max()) > 2:
        hands = (False, True)[: 1 + problem.settings.mirror]
        linears = [fit_similarity(source - middles[0], target - middles[1], hand) for hand in hands]
    turns = [Affine.through(linear, *middles) for linear in linears if abs(np.linalg.det(linear)) > 1e-6]
    misfits = np.array([np.linalg.norm(turn(source) - target, axis=1).mean() for turn in turns])
    proposals = [
        Proposal(
            fit_affine(source, target, np.ones(len(source)), turn.linear, 0.1 * source.std(0).max() + 1), sign
        )
        for turn, misfit in zip(turns, misfits)
        if misfit < 2 * misfits.min() + 2
        for sign in (1, -1)
    ]
    poses = weigh(proposals, a, b)
    if poses and poses[0].evidence < _BEYOND_DOUBT:  # the pins themselves fit either hand
        poses = [max(poses, key=resemblance)]
    return [replace(pose, needed=_IF_GIVEN, pins=len(problem.pinned)) for pose in poses[:1]]


def _landmark_poses(problem: Problem, a: Pyramid, b: Pyramid) -> list[PixelPose]:
    """The best pose through the landmarks, stretched or not, unless the pixels move it off them."""
    if not (landmarks := Landmarks.of(problem, pyramid=True)):
        return []
    turns = landmarks.similarities(problem.settings.mirror, _true_scale(problem))
    stretched = [landmarks.affine(turn) for turn in turns if len(landmarks) > problem.a.ndim]
    poses = weigh([Proposal(affine, sign) for affine in turns + stretched for sign in (1, -1)], a, b)
    kept = (pose for pose in poses if not landmarks.overrule(pose.affine))
    return [replace(pose, needed=_IF_GIVEN, pins=len(landmarks)) for pose in islice(kept, 1)]


def proposal_rounds(problem: Problem, a: Pyramid, b: Pyramid) -> Iterator[tuple[list[Proposal], float]]:
    """Rounds of ever wider search, each with the evidence that its poses need."""
    settings, trees, true_scale = problem.settings, (problem.a, problem.b), _true_scale(problem)
    if settings.aligned:  # so few poses are tried that each counts as prominent
        yield (
            [pose._replace(prominence=1.5 * _WITNESS) for pose in shifted_poses(a, b, true_scale)],
            _IF_SEARCHED,
        )
        return

    def by_regions(count: int) -> list[Proposal]:
        regions_a, regions_b = in_threads(covariant_regions, trees, (a, b), (count, count))
        return list(region_poses(regions_a, regions_b, settings.mirror))

    scales = sorted({true_scale, true_scale if settings.known_scale else 1.0})
    unturned = [pose for scale in scales for pose in translated_poses(a, b, scale)]
    yield by_regions(1500) + unturned + rotated_poses(a, b, scales, settings.mirror, 64), _IF_SEARCHED
    more = by_regions(12_000) if max(map(len, trees)) > 2000 else []
    yield more + rotated_poses(a, b, scales, settings.mirror, 112), _IF_SEARCHED + 2
    if not settings.known_scale and problem.a.ndim == 2:
        zooms = 2 ** (np.r_[-10:0, 1:11] / 5)
        yield rotated_poses(a, b, zooms.tolist(), settings.mirror, 48), _IF_SEARCHED_WIDELY


def is_allowed(pose: PixelPose, problem: Problem) -> bool:
    """Whether the settings permit its hand and its scale."""
    stretches = np.linalg.svd(pose.linear, compute_uv=False)
    return bool(
        stretches[0] < _MOST_STRETCH * stretches[-1]
        and (problem.settings.mirror or np.linalg.det(pose.linear) > 0)
        and (not problem.settings.known_scale or 0.8 < pose.affine.scale / _true_scale(problem) < 1.25)
    )


def _followed(found: list[Accepted[PixelPose]], landmarks: Landmarks) -> DenseFlow:
    found = found[:1] if found[0].repeats else found
    poses = [piece.hypothesis for piece in found]
    first, *others = [
        pose for pose in poses if not any(_is_on_detector(pose, other) for other in poses)
    ] or poses
    flow = follow(first, None if others else landmarks)
    for pose in others:
        if not pose.agrees_with(flow.field):  # or else it was a bend, now followed
            flow = joined(flow, follow(pose), pose.a.extent)
    return replace(flow.steered(landmarks, first.anchors), probability=found[0].probability)


def _is_on_detector(pose: PixelPose, other: PixelPose) -> bool:
    """Whether `pose` holds for specks that stay exactly in place, all among things that move with `other`."""
    if pose is other or not pose.is_still or not len(other.anchors):
        return False
    index = KDTree(other.anchors)
    usual = np.median(nearest(index, other.anchors, 2)[0][:, -1])
    return bool(np.mean(nearest(index, pose.anchors, 1)[0] < 2 * usual) > 0.4)

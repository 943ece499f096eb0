"""Find the poses that beat chance, settle their rivalries, and follow the winners into one flow."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.spatial import KDTree

from ..._kernels import in_threads
from ...problem import Problem
from ...progress import report
from ...tree.links import linked_groups
from ..fitting import fit_affine, homogeneous, similarities
from .ambiguity import chosen_poses, coincide
from .covariant_regions import covariant_regions, region_poses
from .displacement_field import DenseFlow, follow, joined
from .patch_evidence import Pose, resemblance, weighed
from .pyramid import Pyramid
from .renderings import renderings
from .rotation_search import rotated_poses, shifted_poses

# The evidence that a pose needs. It grows with the number of poses that were tried before it was found.
_IF_GIVEN = 11.0
_IF_SEARCHED = 30.0
_IF_SEARCHED_WIDELY = 34.0
_BEYOND_DOUBT = 60.0
_WITNESS = 8.0  # short of that, both evidence and prominence must reach this
_HANDFUL = 8

UNRELATED = "no pose lays the two images on each other better than chance would"
AMBIGUOUS = "the pattern repeats, so that several poses fit equally well: pin a pair or two to choose one"


def find_flow(problem: Problem) -> DenseFlow | str:
    """The map from A to B in view units, or the reason why there is none."""
    vouched: list[tuple[Pose, Pyramid, Pyramid]] = []
    dusty = False

    def trusted(pose: Pose) -> bool:
        """Dust seen in one rendering may pass for more in another."""
        return not (dusty and pose.is_still) or (pose.share > 0.7 and pose.likeness > 0.75)

    for attempt, (a, b) in enumerate(renderings(problem.a, problem.b)):
        pinned = _weigh(_pinned_poses(problem), a, b)
        if pinned and pinned[0].evidence < _BEYOND_DOUBT:  # the pins themselves fit either hand
            pinned = [max(pinned, key=lambda pose: resemblance(pose, a, b))]
        given = _weigh(_given_poses(problem, a, b), a, b)
        vouched += [(pose, a, b) for pose in pinned]
        favoured = [pose for pose in pinned if pose.evidence > _IF_GIVEN]
        favoured += [p for p in given if _holds_in_place(p, a, b, problem.settings.aligned) and trusted(p)]
        for proposals, needed in islice(_proposals(problem, a, b), 1 if attempt else None):
            tried = [pose for pose in _weigh(proposals, a, b) if _is_allowed(pose, problem) and trusted(pose)]
            found = [p for p in tried if p.evidence + p.prominence > needed and _beats_chance(p, tried)]
            if favoured or found:
                pieces = chosen_poses(favoured, found, a, b)
                if pieces or not vouched:
                    return _followed(pieces, a, b) if pieces else AMBIGUOUS
        dusty |= any(pose.dusty for pose in given)
    if not vouched:
        return UNRELATED
    pose, a, b = max(vouched, key=lambda row: row[0].evidence)
    flow = follow(replace(pose, size=max(pose.size, a.extent.max() / 128)), a, b)
    return replace(flow, precision=flow.precision + (100 / a.extent.max()) ** 2)


def _weigh(poses: list[Pose], a: Pyramid, b: Pyramid) -> list[Pose]:
    """The poses with their evidence, the best first. One that two sources propose is weighed once."""
    done: list[Pose] = []
    for pose in sorted(poses, key=lambda pose: -pose.prominence):
        report("Weighing poses")
        if not any(
            old.evidence > _IF_SEARCHED and old.sign == pose.sign and coincide(old, pose) for old in done
        ):
            done.append(weighed(pose, a, b))
    return sorted(done, key=lambda pose: -pose.evidence)


def _true_scale(problem: Problem) -> float:
    """The magnification in view units if both spacings are right."""
    return min(problem.a.spacing) / min(problem.b.spacing)


def _given_poses(problem: Problem, a: Pyramid, b: Pyramid) -> list[Pose]:
    """In place by `spacing`, and in place pixel for pixel."""
    scales = [np.full(len(a.unit), _true_scale(problem))]
    if not problem.settings.known_scale and not np.allclose(scales[0], b.unit / a.unit, rtol=0.01):
        scales.append(b.unit / a.unit)
    return [Pose(np.diag(np.r_[scale, 1]), sign) for scale in scales for sign in (1, -1)]


def _pinned_poses(problem: Problem) -> list[Pose]:
    """The poses through the pinned pairs: a shift for one, and a turn of either hand for more."""
    if not len(problem.pinned):
        return []
    groups = linked_groups(problem.a, problem.b, problem.pinned)[:2]
    source, target = (side.moments.centroid / min(side.tree.spacing) for side in groups)
    middles = source.mean(0), target.mean(0)
    linears = [_true_scale(problem) * np.eye(problem.a.ndim)]
    if min(np.ptp(source, axis=0).max(), np.ptp(target, axis=0).max()) > 2:
        hands = (False, True)[: 1 + problem.settings.mirror]
        linears = [similarities(source - middles[0], target - middles[1], hand) for hand in hands]
    poses = [Pose(homogeneous(linear, *middles)) for linear in linears if abs(np.linalg.det(linear)) > 1e-6]
    misfits = np.array([np.linalg.norm(pose(source) - target, axis=1).mean() for pose in poses])
    return [
        Pose(
            fit_affine(source, target, np.ones(len(source)), pose.linear, 0.1 * source.std(0).max() + 1), sign
        )
        for pose, misfit in zip(poses, misfits)
        if misfit < 2 * misfits.min() + 2
        for sign in (1, -1)
    ]


def _proposals(problem: Problem, a: Pyramid, b: Pyramid) -> Iterator[tuple[list[Pose], float]]:
    """Rounds of ever wider search, each with the evidence that its poses need."""
    settings, trees = problem.settings, (problem.a, problem.b)
    if settings.aligned:
        yield [replace(p, prominence=12) for p in shifted_poses(a, b, _true_scale(problem))], _IF_SEARCHED
        return

    def by_regions(count: int) -> list[Pose]:
        marks_a, marks_b = in_threads(covariant_regions, trees, (a, b), (count, count))
        return list(region_poses(marks_a, marks_b, settings.mirror))

    scales = sorted({_true_scale(problem), _true_scale(problem) if settings.known_scale else 1.0})
    yield by_regions(1500) + rotated_poses(a, b, scales, settings.mirror, 64), _IF_SEARCHED
    more = by_regions(12_000) if max(map(len, trees)) > 2000 else []
    yield more + rotated_poses(a, b, scales, settings.mirror, 112), _IF_SEARCHED + 2
    if not settings.known_scale and problem.a.ndim == 2:
        zooms = 2 ** (np.r_[-10:0, 1:11] / 5)
        yield rotated_poses(a, b, zooms.tolist(), settings.mirror, 48), _IF_SEARCHED_WIDELY


def _holds_in_place(pose: Pose, a: Pyramid, b: Pyramid, aligned: bool) -> bool:
    needed = (_IF_GIVEN if pose.share > 0.5 else _IF_SEARCHED) / (2 if aligned else 1)
    # One or two objects offer too few sites for evidence, but their pictures are then nearly the same.
    correlation, sites = resemblance(pose, a, b)
    return pose.evidence > needed or (sites <= _HANDFUL and correlation > (0.5 if aligned else 0.8))


def _beats_chance(pose: Pose, tried: list[Pose]) -> bool:
    """Look-alike patterns give many poses some evidence. One with little must have clearly the most."""
    if pose.evidence > _BEYOND_DOUBT:
        return True
    if min(pose.evidence, pose.prominence) < _WITNESS:
        return False
    index = KDTree(pose.anchors)
    for other in tried:
        if other.evidence > 0.6 * pose.evidence:
            apart = np.linalg.norm(pose(pose.anchors) - other(pose.anchors), axis=1).min()
            same_place = np.median(index.query(other.anchors)[0]) < 10 * pose.size
            if apart > 3 * pose.size * pose.scale and same_place and not other.is_still:
                return False
    return True


def _is_allowed(pose: Pose, problem: Problem) -> bool:
    stretches = np.linalg.svd(pose.linear, compute_uv=False)
    return bool(
        stretches[0] < 4 * stretches[-1]
        and (problem.settings.mirror or np.linalg.det(pose.linear) > 0)
        and (not problem.settings.known_scale or 0.8 < pose.scale / _true_scale(problem) < 1.25)
    )


def _followed(pieces: list[Pose], a: Pyramid, b: Pyramid) -> DenseFlow:
    flow = follow(pieces[0], a, b)
    for pose in pieces[1:]:
        apart = np.linalg.norm(flow.field(pose.anchors) - pose(pose.anchors), axis=1)
        if np.median(apart) > 2.5 * pose.size * pose.scale:  # or else it was a bend, now followed
            flow = joined(flow, follow(pose, a, b), a.extent)
    return flow

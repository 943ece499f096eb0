"""Which of several convincing poses to keep: one, one for each piece of tissue, or none if they tie."""

import numpy as np
from scipy.spatial import KDTree

from ..fitting import nearest
from .patch_correlation import correlate, patches
from .patch_evidence import Pose
from .pyramid import Pyramid


def chosen_poses(favoured: list[Pose], found: list[Pose], a: Pyramid, b: Pyramid) -> list[Pose]:
    """The best pose, and others that explain other parts. None at all if a rival is as good as the best."""
    poses = sorted(favoured + found, key=lambda pose: -pose.evidence)
    best = next((pose for pose in favoured if _rivals(pose, poses[0], a, b)), poses[0])
    distinct = [best]
    for pose in poses:
        if not any(coincide(pose, other) for other in distinct):
            distinct.append(pose)
    if not any(best is pose for pose in favoured) and any(_rivals(pose, best, a, b) for pose in distinct[1:]):
        return []
    pieces = [best]
    for pose in distinct[1:]:
        if all(_is_apart(pose, other, a, b) for other in pieces):
            pieces.append(pose)
    return [pose for pose in pieces if not any(_is_on_detector(pose, other) for other in pieces)]


def coincide(pose: Pose, other: Pose) -> bool:
    """Whether `other` puts the anchors of `pose` in about the same places."""
    if not len(pose.anchors):
        return True
    apart = np.linalg.norm(pose(pose.anchors) - other(pose.anchors), axis=1)
    return bool(np.median(apart) < 2.5 * max(pose.size, other.size) * pose.scale)


def _likeness(pose: Pose, sites: np.ndarray, size: float, a: Pyramid, b: Pyramid) -> np.ndarray:
    """The best correlation at each site, within a little of where the pose puts it."""
    level_a, level_b = a.nearest(size), b.nearest(size * pose.scale)
    own = pose.sign * patches(level_a, sites)
    values = correlate(own, level_a, level_b, pose(sites), pose.linear, 1).values
    return values.max(tuple(range(1, values.ndim)))


def _rivals(pose: Pose, best: Pose, a: Pyramid, b: Pyramid) -> bool:
    """Whether `pose` explains most of what `best` does, on either side, and nearly as well."""
    if coincide(best, pose):
        return True
    for first, second, views in ((pose, best, (a, b)), (pose.inverse, best.inverse, (b, a))):
        theirs, own = (_likeness(p, second.anchors, second.size, *views) for p in (first, second))
        if np.mean(1 - theirs < 1.5 * (1 - own) + 0.03) > 0.55:
            return True
    return False


def _is_apart(pose: Pose, other: Pose, a: Pyramid, b: Pyramid) -> bool:
    """Whether `pose` explains, on both sides, something that `other` does not."""
    for first, second, views in ((pose, other, (a, b)), (pose.inverse, other.inverse, (b, a))):
        own, theirs = (_likeness(p, first.anchors, first.size, *views) for p in (first, second))
        if np.mean(theirs < 0.7 * own) < 0.6:
            return False
    return True


def _is_on_detector(pose: Pose, other: Pose) -> bool:
    """Whether `pose` holds for specks that stay exactly in place, all among things that move with `other`."""
    if pose is other or not pose.is_still:
        return False
    index = KDTree(other.anchors)
    usual = np.median(nearest(index, other.anchors, 2)[0][:, -1])
    return bool(np.mean(nearest(index, pose.anchors, 1)[0] < 2 * usual) > 0.4)

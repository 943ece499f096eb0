"""Carry a pose on past the bends and gaps where its growth stalled."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...tree.neighbours import nearest
from ..judge import Accepted
from ..moving_least_squares import owners
from .clones import Clones
from .cloud import Cloud
from .object_pose import ObjectPose
from .propagation import Propagator
from .propagation_kernels import FOUND, POSITION
from .triangle_hashing import Seeds

_STARTS = 150
_TARGETS = 16
_DRIFT = 0.35  # by how much the map may miss, for each pitch beyond its anchors
_RESIZED = 0.12  # by how much a log radius may
_MARGIN = 5.0  # nats beyond the log of the number of seeds


def extended(
    propagator: Propagator, found: list[Accepted[ObjectPose]], others: Sequence[ObjectPose] = ()
) -> list[Accepted[ObjectPose]]:
    """The poses with what adjoins them, one for each piece of tissue that moved as one.

    With the rotation, the scale and the noise known, and the place nearly so, there are few ways to be
    wrong, so a small patch is convincing here that would not be on its own. Such patches may be among the
    `others`, which the search found and the judge passed over.
    """
    (a, b), pieces = propagator.clouds, list[Accepted[ObjectPose]]()
    for piece in found:
        _attach(pieces, replace(piece, hypothesis=_without(piece.hypothesis, pieces)))
    for pose in sorted(others, key=lambda pose: -pose.evidence):
        if pose.evidence > pose.needed / 2 and not pose.decoy and (k := _continued(pieces, pose)) is not None:
            joined = pieces[k].hypothesis.joined(_without(pose, pieces))
            loosest = max(joined.noise, pose.noise, key=lambda totals: totals[POSITION] / totals[FOUND])
            pieces[k] = replace(pieces[k], hypothesis=replace(joined, noise=loosest))
    rng = np.random.default_rng(0)
    for _ in range(12):
        poses = [piece.hypothesis for piece in pieces]
        seeds = _adjoining(a, b, poses, rng)
        needed = _MARGIN + np.log1p(len(seeds.objects))
        propagator.beyond(poses)
        promise, grew = propagator.screen(seeds), False
        for k in np.argsort(-promise, kind="stable")[: min(np.count_nonzero(promise > needed - 2), 30)]:
            if (
                propagator.is_open(seeds.objects[k])
                and (pose := propagator.grow(seeds, k)).evidence > needed
                and len(pose) > 2
            ):
                _attach(pieces, replace(pieces[0], hypothesis=pose))
                propagator.beyond([piece.hypothesis for piece in pieces])
                grew = True
        if not grew:
            break
    return pieces


def lonely(cloud: Cloud, paired: np.ndarray, most: int) -> np.ndarray:
    """The objects that are not among `paired`, and have at `most` that many of them as close neighbours."""
    taken = np.zeros(len(cloud), bool)
    taken[paired] = True
    return np.flatnonzero(~taken & (taken[cloud.neighbours[:, :6]].sum(1) <= most))


def _adjoining(a: Cloud, b: Cloud, pieces: list[ObjectPose], rng: np.random.Generator) -> Seeds:
    """Seeds that pair leftover objects of A and of B, near where the pieces would put them."""
    paired_a, paired_b = np.concatenate([piece.pairs for piece in pieces]).T
    starts, of_clones = lonely(a, paired_a, 1), isinstance(b, Clones)
    targets = (
        np.flatnonzero(b.members @ b.members[paired_b].sum(0) == 0) if of_clones else lonely(b, paired_b, 1)
    )
    starts = rng.permutation(starts)[: 20 * _STARTS]
    warps = [piece.warp for piece in pieces]
    homes, found = owners(warps, a.points[starts]), []
    for k, warp in enumerate(warps):
        mine = starts[homes == k]
        landings, jacobians = warp.at(a.points[mine])
        gaps, rim = nearest(warp.index, a.points[mine], 1)
        gaps /= a.pitch
        distances, others = nearest(b.index, landings, _TARGETS * (1 + 5 * of_clones))
        zooms = abs(np.linalg.det(jacobians))[:, None] ** (1 / a.tree.ndim)
        plausible = (distances < (1 + _DRIFT * gaps) * zooms * a.pitch) & np.isin(others, targets)
        if isinstance(b, Clones):
            plausible &= (
                abs(np.log(b.radii[others] / (zooms * a.radii[mine, None]))) < _RESIZED + 2 * b.size_step
            )
        # Nearest to the piece first, with enough chance in the order to reach further now and then.
        order = np.argsort(gaps[:, 0] * rng.exponential(size=len(gaps)))
        order = order[plausible[order].any(1)][:_STARTS]
        rows, slots = np.nonzero(plausible[order])
        rows, ends = order[rows], b.points[others[order[rows], slots]]
        # Past a crease, the miss is a stretch or a shear that began at the piece's rim.
        outward = a.points[mine[rows]] - warp.sources[rim[rows, 0]]
        lengths = np.maximum((outward**2).sum(1), a.pitch**2)
        creases = (ends - landings[rows])[:, :, None] * (outward / lengths[:, None])[:, None]
        gentle = np.linalg.norm(creases, axis=(1, 2)) < 0.4 * np.linalg.norm(jacobians[rows], axis=(1, 2))
        found.append((mine[rows], ends, jacobians[rows]))
        found.append((mine[rows][gentle], ends[gentle], (jacobians[rows] + creases)[gentle]))
    return Seeds(*map(np.concatenate, zip(*found)))


def _without(pose: ObjectPose, pieces: list[Accepted[ObjectPose]]) -> ObjectPose:
    """The pairs of a pose whose objects the pieces have left free."""
    taken = np.concatenate([np.empty((0, 2), int), *(piece.hypothesis.pairs for piece in pieces)])
    shared = pose.b.members[pose.pairs[:, 1]] @ pose.b.members[taken[:, 1]].sum(0)
    return pose.only(~np.isin(pose.pairs[:, 0], taken[:, 0]) & (shared == 0))


def _continued(pieces: list[Accepted[ObjectPose]], pose: ObjectPose) -> int | None:
    """Which piece a pose goes on from."""
    sources, targets = pose.points
    for k, piece in enumerate(pieces):
        warp = piece.hypothesis.warp
        gaps = nearest(warp.index, sources, 1)[0][:, 0]
        rim = np.argsort(gaps)[:4]
        misses = np.linalg.norm(warp(sources[rim]) - targets[rim], axis=1)
        if np.median(misses) < (0.5 + 0.1 * gaps.min() / pose.a.pitch) * pose.a.pitch * warp.affine.scale:
            return k
    return None


def _attach(pieces: list[Accepted[ObjectPose]], new: Accepted[ObjectPose]) -> None:
    """Join a pose to the piece that it goes on from, or else add it as a piece of its own."""
    if (k := _continued(pieces, new.hypothesis)) is None:
        pieces.append(new)
    else:
        pieces[k] = replace(pieces[k], hypothesis=pieces[k].hypothesis.joined(new.hypothesis))

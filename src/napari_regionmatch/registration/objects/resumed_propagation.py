"""Carry a pose on past the bends and gaps where its growth stalled."""

import numpy as np

from ..fitting import Warp, nearest, owners
from .cloud import Cloud
from .propagation import Patch, Propagator
from .triangle_hashing import Seeds

_STARTS = 150
_TARGETS = 16
_MARGIN = 5.0  # nats beyond the log of the number of seeds


def extended(a: Cloud, b: Cloud, propagator: Propagator, patches: list[Patch]) -> list[Patch]:
    """The patches with what adjoins them, one for each piece of tissue that moved as one.

    With the rotation, the scale and the noise known, and the place nearly so, there are few ways to be
    wrong, so a small patch is convincing here that would not be on its own.
    """
    pieces: list[Patch] = []
    for patch in patches:
        _attach(a, b, pieces, patch)
    rng = np.random.default_rng(0)
    for _ in range(12):
        seeds = _adjoining(a, b, pieces, rng)
        needed = _MARGIN + np.log1p(len(seeds.objects))
        propagator.beyond(pieces)
        promise, before = propagator.screen(seeds), sum(len(piece.pairs) for piece in pieces)
        for k in np.argsort(-promise, kind="stable")[: min(np.count_nonzero(promise > needed - 2), 30)]:
            if (
                propagator.is_open(seeds.objects[k])
                and (patch := propagator.grow(seeds, k)).evidence > needed
                and len(patch.pairs) > 2
            ):
                _attach(a, b, pieces, patch)
                propagator.beyond(pieces)
        if sum(len(piece.pairs) for piece in pieces) == before:
            break
    return pieces


def lonely(cloud: Cloud, paired: np.ndarray, most: int) -> np.ndarray:
    """The objects that are not among `paired`, and have at `most` that many of them as close neighbours."""
    taken = np.zeros(len(cloud), bool)
    taken[paired] = True
    return np.flatnonzero(~taken & (taken[cloud.neighbours[:, :6]].sum(1) <= most))


def _warp(a: Cloud, b: Cloud, piece: Patch) -> Warp:
    return Warp.fit(
        a.points[piece.pairs[:, 0]], b.points[piece.pairs[:, 1]], piece.belief, piece.jacobian, window=20
    )


def _adjoining(a: Cloud, b: Cloud, pieces: list[Patch], rng: np.random.Generator) -> Seeds:
    """Seeds that pair leftover objects of A and of B, near where the pieces would put them."""
    starts, targets = (
        lonely(cloud, paired, 1)
        for cloud, paired in zip((a, b), np.concatenate([piece.pairs for piece in pieces]).T)
    )
    starts = rng.permutation(starts)[: 20 * _STARTS]
    warps = [_warp(a, b, piece) for piece in pieces]
    homes, found = owners(warps, a.points[starts]), []
    for k, warp in enumerate(warps):
        mine = starts[homes == k]
        landings, jacobians = warp.at(a.points[mine])
        gaps, rim = nearest(warp.index, a.points[mine], 1)
        gaps /= a.pitch
        distances, others = nearest(b.index, landings, _TARGETS)
        plausible = (distances < (1 + 0.35 * gaps) * b.pitch) & np.isin(others, targets)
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


def _attach(a: Cloud, b: Cloud, pieces: list[Patch], patch: Patch) -> None:
    """Join the patch to the piece that it goes on from, or else add it as a piece of its own."""
    for k, piece in enumerate(pieces):
        warp = _warp(a, b, piece)
        gaps = nearest(warp.index, a.points[patch.pairs[:, 0]], 1)[0][:, 0]
        rim = patch.pairs[np.argsort(gaps)[:4]]
        misses = np.linalg.norm(warp.at(a.points[rim[:, 0]])[0] - b.points[rim[:, 1]], axis=1)
        if np.median(misses) < (0.5 + 0.1 * gaps.min() / a.pitch) * b.pitch:
            pieces[k] = piece._replace(
                pairs=np.r_[piece.pairs, patch.pairs], belief=np.r_[piece.belief, patch.belief]
            )
            return
    pieces.append(patch)

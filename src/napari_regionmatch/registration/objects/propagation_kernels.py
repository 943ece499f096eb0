"""The compiled front of a growth, which takes one object at a time and weighs it against chance.

Each object's partner is predicted from earlier objects only. The sum of the log-likelihood ratios of those
predictions, against objects strewn at random, is therefore fair evidence: a wrong pose cannot fit its way
to a high total. The noise of position, size and shape is learned along the way.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._kernels import inner, kernel
from ..moving_least_squares import add_anchor, solve_affine
from .student_t import TAILS
from .triangle_hashing import Seeds

_STRAIN = 0.04  # how much the local Jacobian may change from one object to the next
_GIVE_UP = -0.55  # a front stops where the evidence per object has sunk to this
_TOLL = 0.1  # per object, since real objects are spaced more evenly than random points
_FAR_OFF = 50.0  # variances, past which a size is not worth weighing
_HOPELESS = -3.5  # the evidence at which screening stops

UNSEEN, ACROSS_A_GAP, QUEUED, DONE, CLOSED = range(5)


class Objects(NamedTuple):
    points: np.ndarray
    log_radii: np.ndarray
    covariances: np.ndarray
    neighbours: np.ndarray
    chain: np.ndarray  # (n, 2) previous and next along a path through all objects, which bridges gaps
    lined_up: np.ndarray  # cut by a border, and so in a row with others by no merit of the pose
    pitch: float


class Bins(NamedTuple):
    """B's objects sorted into the cells of a (depth, height, width) grid."""

    size: float
    shape: np.ndarray
    starts: np.ndarray
    objects: np.ndarray


class Targets(NamedTuple):
    """B's objects, which may be clones that overlap, and what is expected of them before a growth begins."""

    points: np.ndarray
    log_radii: np.ndarray
    covariances: np.ndarray
    log_density: np.ndarray
    lined_up: np.ndarray
    starts: np.ndarray  # object k is made of `nodes[starts[k]:starts[k + 1]]`
    nodes: np.ndarray
    pitch: float
    field: np.ndarray
    chance: np.ndarray  # the variances of size and shape between strangers
    guess: np.ndarray  # those of position, in pitches, size and shape between partners
    least_size: float  # the variance of size below which no estimate is believed


class Front(NamedTuple):
    """The state of a growth. The arrays are per object of A, but for `taken`, which is per node of B."""

    state: np.ndarray
    queue: np.ndarray
    bridges: np.ndarray
    parent: np.ndarray
    partner: np.ndarray
    belief: np.ndarray
    evidence: np.ndarray
    health: np.ndarray
    reach: np.ndarray
    landing: np.ndarray
    jacobian: np.ndarray
    taken: np.ndarray
    cursors: np.ndarray  # head and tail of `queue`, then of `bridges`
    totals: np.ndarray
    known: np.ndarray  # the totals that a growth starts from


# The slots of `totals`. The last four sum squared misses and the difference in size, weighted by belief.
EVIDENCE, PEAK, TRIED, FOUND, POSITION, SIZE, SHAPE, BIAS = range(8)


@kernel
def screen(
    a: Objects,
    b: Targets,
    bins: Bins,
    front: Front,
    seeds: Seeds,
    steps: int,
    trusted: bool,
) -> np.ndarray:
    """The evidence that each seed gathers in its first `steps`."""
    evidence = np.empty(len(seeds.objects))
    for k in range(len(evidence)):
        plant(b, front, seeds, k)
        advance(a, b, bins, front, steps, _HOPELESS, trusted)
        evidence[k] = front.totals[EVIDENCE]
    return evidence


@kernel
def plant(b: Targets, front: Front, seeds: Seeds, k: int) -> None:
    """Clear the last growth, and start one from seed `k`."""
    for slot in range(front.cursors[1]):
        front.state[front.queue[slot]] = UNSEEN
        if slot < front.cursors[0] and front.partner[front.queue[slot]] >= 0:
            _mark(b, front, front.partner[front.queue[slot]], 0)
    for slot in range(front.cursors[3]):
        front.state[front.bridges[slot]] = UNSEEN
    front.cursors.fill(0)
    for slot in range(len(front.totals)):
        front.totals[slot] = front.known[slot]
    seed = front.queue[0] = seeds.objects[k]
    front.cursors[1], front.state[seed], front.parent[seed] = 1, QUEUED, seed
    front.health[seed] = front.reach[seed] = 0.0
    for i in range(seeds.landings.shape[1]):
        front.landing[seed, i] = seeds.landings[k, i]
        for j in range(seeds.landings.shape[1]):
            front.jacobian[seed, i, j] = seeds.jacobians[k, i, j]


@kernel
def advance(
    a: Objects,
    b: Targets,
    bins: Bins,
    front: Front,
    steps: int,
    floor: float,
    trusted: bool,
) -> bool:
    """Take up to `steps` objects off the queue. Return whether there may be more."""
    ndim, cursors, totals, state = a.points.shape[1], front.cursors, front.totals, front.state
    sums, row = np.empty((2 * ndim + 1, ndim + 1)), np.ones(2 * ndim + 1)
    shape, window = np.empty((ndim, ndim)), np.zeros((3, 2), np.int64)
    for _ in range(steps):
        while cursors[0] == cursors[1] and cursors[2] < cursors[3]:
            across = front.bridges[cursors[2]]
            cursors[2] += 1
            if state[across] == ACROSS_A_GAP:
                state[across], front.queue[cursors[1]] = QUEUED, across
                cursors[1] += 1
        if cursors[0] == cursors[1] or totals[EVIDENCE] < floor:
            return False
        here = front.queue[cursors[0]]
        cursors[0] += 1

        noise = (totals[POSITION] + 2 * b.guess[0]) / (totals[FOUND] + 2)  # squared, in pitches
        stiffness = min(noise / _STRAIN**2, 1 + totals[FOUND] + 30 * trusted)
        if cursors[0] > 1:
            _predict(a, front, here, stiffness, sums, row)
        evidence = _pair(a, b, bins, front, here, noise, stiffness, shape, window)
        if a.lined_up[here] and front.partner[here] >= 0 and b.lined_up[front.partner[here]]:
            evidence = min(evidence, 0.5 * evidence - 1)
        state[here], front.evidence[here] = DONE, evidence
        front.health[here] += 0.25 * (min(evidence, 3.0) - front.health[here])
        if trusted or cursors[0] > 1:
            totals[EVIDENCE] += evidence - _TOLL
        elif front.known[FOUND] and front.partner[here] >= 0:
            # This seed was chosen for its place, but not for its looks.
            on_the_spot = _log_student(0.0, noise * b.pitch**2, ndim) - b.log_density[front.partner[here]]
            totals[EVIDENCE] += evidence - on_the_spot
        totals[PEAK] = max(totals[PEAK], totals[EVIDENCE])
        if front.health[here] < _GIVE_UP:
            continue
        for other in a.neighbours[here]:
            if state[other] < QUEUED:
                state[other], front.parent[other], front.queue[cursors[1]] = QUEUED, here, other
                cursors[1] += 1
        for other in a.chain[here]:
            if state[other] == UNSEEN and front.health[here] > 0:
                state[other], front.parent[other], front.bridges[cursors[3]] = ACROSS_A_GAP, here, other
                cursors[3] += 1
    return True


@inner
def _predict(
    a: Objects, front: Front, here: int, stiffness: float, sums: np.ndarray, row: np.ndarray
) -> None:
    """Fit an affine to the partners of finished neighbours, starting from the mean of their own affines."""
    ndim, count = a.points.shape[1], a.neighbours.shape[1]
    landing, jacobian = front.landing[here], front.jacobian[here]
    landing.fill(0.0)
    jacobian.fill(0.0)
    sums.fill(0.0)
    total, health, reach = 0.0, 0.0, np.inf
    for slot in range(count + 1):
        other = a.neighbours[here, slot] if slot < count else front.parent[here]
        if front.state[other] != DONE or (slot == count and total > 0):
            continue
        squared = 0.0
        for i in range(ndim):
            row[1 + i] = a.points[other, i] - a.points[here, i]
            squared += row[1 + i] ** 2
        weight = 1 / (1 + squared / (2 * a.pitch) ** 2)
        total, health = total + weight, health + weight * front.health[other]
        reach = min(reach, front.reach[other] + math.sqrt(squared) / a.pitch)
        for i in range(ndim):
            row[1 + ndim + i] = front.landing[other, i]
            landing[i] += weight * front.landing[other, i]
            for j in range(ndim):
                landing[i] -= weight * front.jacobian[other, i, j] * row[1 + j]
                jacobian[i, j] += weight * front.jacobian[other, i, j]
        add_anchor(sums, row, weight * (0.05 + front.belief[other]))
    for i in range(ndim):
        row[1 + i], row[1 + ndim + i] = 0.0, landing[i] / total
        for j in range(ndim):
            jacobian[i, j] /= total
    add_anchor(sums, row, 0.1 * stiffness)
    solve_affine(sums, jacobian, stiffness * a.pitch**2, landing)
    front.health[here], front.reach[here] = health / total, reach


@inner
def _pair(
    a: Objects,
    b: Targets,
    bins: Bins,
    front: Front,
    here: int,
    noise: float,
    stiffness: float,
    shape: np.ndarray,
    window: np.ndarray,
) -> float:
    """Look for a partner where one is predicted, learn from it, and return the log-likelihood ratio."""
    ndim, totals = a.points.shape[1], front.totals
    landing, jacobian = front.landing[here], front.jacobian[here]
    front.partner[here], front.belief[here] = -1, 0.0
    trace = zoom = 0.0
    for i in range(ndim):
        if not b.field[0, i] - b.pitch / 2 < landing[i] < b.field[1, i] + b.pitch / 2:
            front.health[here] -= 0.3
            return 0.0
        for j in range(ndim):
            zoom += jacobian[i, j] ** 2 / ndim
            shape[i, j] = 0.0
            for k in range(ndim):
                for m in range(ndim):
                    shape[i, j] += jacobian[i, k] * a.covariances[here, k, m] * jacobian[j, m]
        trace += shape[i, i]

    found, freedom, unit = totals[FOUND], ndim * (ndim + 1) // 2 - 1, zoom * a.pitch**2
    position = (noise * (1 + 0.3 * max(front.reach[here] - 1, 0) ** 2 / stiffness) + 0.01**2) * unit
    size = min((totals[SIZE] + 2 * b.guess[1]) / (found + 2) + b.least_size, b.chance[0])
    form = min((totals[SHAPE] + 2 * b.guess[2]) / (found + 2) + 1e-4, b.chance[1])
    expected = a.log_radii[here] + 0.5 * math.log(zoom) + totals[BIAS] / (found + 2)
    for i in range(ndim):
        axis, span = i + 3 - ndim, min(4 * math.sqrt(position), 3 * bins.size)
        window[axis, 0] = max(int((landing[i] - b.field[0, i] - span) / bins.size), 0)
        window[axis, 1] = min(int((landing[i] - b.field[0, i] + span) / bins.size), bins.shape[axis] - 1)

    total, best, partner, misses = 0.0, 0.0, -1, (0.0, 0.0, 0.0)
    for z in range(window[0, 0], window[0, 1] + 1):
        for y in range(window[1, 0], window[1, 1] + 1 if window[2, 0] <= window[2, 1] else 0):
            line = (z * bins.shape[1] + y) * bins.shape[2]
            for slot in range(bins.starts[line + window[2, 0]], bins.starts[line + window[2, 1] + 1]):
                other, apart, unlike, other_trace = bins.objects[slot], 0.0, 0.0, 0.0
                for i in range(ndim):
                    apart += (b.points[other, i] - landing[i]) ** 2
                    other_trace += b.covariances[other, i, i]
                larger, taken = b.log_radii[other] - expected, 0
                if apart > 16 * position:
                    continue
                for entry in range(b.starts[other], b.starts[other + 1]):
                    taken += front.taken[b.nodes[entry]]
                if taken or (larger**2 > _FAR_OFF * size and _FAR_OFF * size < b.chance[0]):
                    continue
                for i in range(ndim):
                    for j in range(ndim):
                        unlike += (shape[i, j] / trace - b.covariances[other, i, j] / other_trace) ** 2
                ratio = math.exp(
                    _log_student(apart, position, ndim)
                    - b.log_density[other]
                    + (_log_student(larger**2, size, 1) - _log_student(larger**2, b.chance[0], 1))
                    + (_log_student(unlike, form, freedom) - _log_student(unlike, b.chance[1], freedom))
                )
                total += ratio
                if ratio > best:
                    best, partner, misses = ratio, other, (apart, larger, unlike)

    present = min(max((found + 2) / (totals[TRIED] + 3), 0.45), 0.9)
    ratio = 1 - present + present * total
    belief = present * best / ratio
    totals[TRIED] += 1
    if belief > 0.4:
        apart, larger, unlike = misses
        front.partner[here], front.belief[here], front.reach[here] = partner, belief, 0.0
        _mark(b, front, partner, 1)
        totals[FOUND] += belief
        totals[POSITION] += belief * _scale_update(apart, position, ndim) * noise / position
        totals[SIZE] += belief * _scale_update(larger**2, size, 1)
        totals[SHAPE] += belief * _scale_update(unlike, form, freedom)
        totals[BIAS] += belief * (larger + totals[BIAS] / (found + 2))
        for i in range(ndim):
            landing[i] += belief * (b.points[partner, i] - landing[i])
    return math.log(ratio)


@inner
def _mark(b: Targets, front: Front, partner: int, taken: int) -> None:
    for entry in range(b.starts[partner], b.starts[partner + 1]):
        front.taken[b.nodes[entry]] = taken


@inner
def _log_student(squared: float, variance: float, ndim: int) -> float:
    """Log density of an isotropic Student-t, at a squared distance from its centre."""
    constant = (0.0, -0.9808, -1.8379, -2.5956, -3.2703, -3.8738)[ndim]  # for 4 degrees of freedom
    return (
        constant
        - ndim / 2 * math.log(variance)
        - (TAILS + ndim) / 2 * math.log1p(squared / (TAILS * variance))
    )


@inner
def _scale_update(squared: float, variance: float, ndim: int) -> float:
    """What one residual says a Student-t's variance is: an outlier says little."""
    return squared / ndim * (TAILS + ndim) / (TAILS + squared / variance)

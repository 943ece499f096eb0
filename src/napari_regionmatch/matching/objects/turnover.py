"""How often objects divide, fuse, leave and enter on this very pair, and which sizes do so."""

import numpy as np
from scipy.special import expit, logit

from .comparison import COVERED, MERGE, ONE_TO_ONE, SPLIT, TANGLE, GroupComparison

# Made-up counts that steady the real ones.
_SINGLES, _BROODS_OF_TWO = 10.0, 0.5
_LEAST_RATE = 0.0005  # of broods: from a count that is lost among many, passes would take long to climb
_TANGLES = 0.3
_ONE_MORE = 0.15  # how much rarer a brood is, at least, than one that is smaller by one
_LOST, _SEEN = np.array([0.5, 1.5]), np.array([10, 5])  # away from the border, and at it
# A fusion can pass for a loss, and a birth from nothing for a division. In a recording, where the `later`
# side is known, both are mostly faults of segmentation, so their counts must prove themselves in every pass.
_UNNATURAL = 0.5
# Where a packed tissue closes over the cells that leave it, most look as if one neighbour had swallowed them.
_ABSORBED = 6.0  # such seeming fusions, for each cell that plainly left
_UNEVEN = 0.5  # the share by which strangers may differ between the sides in any large pair
_LEAST_FUSED, _LEAST_REAL = 0.003, 0.3
_NO_BIAS = 5  # objects of the usual size, among those of each fate


def frequency(
    pairs: GroupComparison, later: int | None, overrun: list[float], counted: np.ndarray
) -> np.ndarray:
    """(K,) the log of the share of groups that have each candidate's numbers of objects.

    `counted` says how far each candidate counts.
    """
    chances, brood = pairs.chances, np.where(pairs.kinds == TANGLE, 1, pairs.groups.sizes.max(0))
    counts = np.zeros((4, brood.max(initial=2) + 1))
    np.add.at(counts, (pairs.kinds, brood), chances * counted)
    broods = max(_BROODS_OF_TWO, _LEAST_RATE * counts.sum())
    made_up, grown = np.full(4, broods), pairs.placement.grown_side if later is None else later
    for side, kind in enumerate((MERGE, SPLIT)):
        if side == later:
            continue
        # Strangers on both sides may overlap by chance. A surplus on one has left the tissue, or entered it.
        luck = max(3 * np.sqrt(min(overrun)), _UNEVEN * min(overrun)) * (later is None)
        surplus, count = (
            (side != grown) * max(overrun[side] - overrun[1 - side] - luck, 0),
            counts[kind].sum() + 1,
        )
        counts[kind] *= max(1 - min(overrun) / count, _LEAST_REAL) * max(
            1 - _ABSORBED * surplus / count, _LEAST_FUSED
        )
        made_up[kind] *= max(np.exp(-(surplus**2) / (sum(overrun) + 1)), _LEAST_FUSED)
    if later is not None:
        counts[(SPLIT, MERGE)[later]] *= _UNNATURAL
        # In a recording, it is by division that objects get more.
        births, surplus = counts[(MERGE, SPLIT)[later]], np.diff(pairs.groups.counts)[0] * (2 * later - 1)
        births[2] += max(surplus - births[1:] @ np.arange(len(births) - 1), 0)
    counts[[ONE_TO_ONE, SPLIT, MERGE], [1, 2, 2]] += pairs.prior.groups
    counts[ONE_TO_ONE, 1] += _SINGLES
    # Any misfit can pass for a recut, so their own count is not believed. A recut both cuts and joins.
    counts[TANGLE, 1] = _TANGLES * (counts[[SPLIT, MERGE]].sum(1).min() + broods / 10)
    counts[[SPLIT, MERGE], 2] += made_up[[SPLIT, MERGE]]
    with np.errstate(divide="ignore"):
        steps = np.arange(counts.shape[1]) * np.log(_ONE_MORE)
        smoothed = np.logaddexp.accumulate(np.log(counts) - steps, axis=1) + steps
    return smoothed[pairs.kinds, brood] - np.log(counts.sum())


def overrun(pairs: GroupComparison, surveyed: list[np.ndarray]) -> list[float]:
    """For A and for B, how many of the `surveyed` objects have no partner, though others cover them."""
    placement, counts = pairs.placement, []
    for side, members in enumerate(pairs.groups.members):
        # One that lies within another may be a piece of it that has yet to be found.
        lone = (1 - pairs.matched[side]) * ((pairs.nested * (pairs.extra == 0)) @ members == 0)
        counts.append(
            float(((placement.covered[side] > COVERED) & ~placement.at_edge[side]) @ (surveyed[side] * lone))
        )
    return counts


def readiness(pairs: GroupComparison) -> np.ndarray:
    """(K,) the log odds that a mother's size adds, where the large divide. Likewise for fusions."""
    odds = np.zeros(len(pairs.chances))
    for side, kind in enumerate((SPLIT, MERGE)):
        sizes, own = pairs.mean(side, _standard_sizes(pairs, side)), pairs.kinds == kind
        for among in (own, pairs.kinds == ONE_TO_ONE):
            bias = pairs.shrunk_mean(sizes, among, 0, _NO_BIAS)
            odds += among * bias * (sizes - bias / 2)
    return odds


def loss_rates(pairs: GroupComparison, side: int, shared: np.ndarray, later: int | None) -> np.ndarray:
    """Each object's chance of having no partner, if it lies in `shared` tissue."""
    edge, sizes = pairs.placement.at_edge[side].astype(int), _standard_sizes(pairs, side)
    lost = shared * (1 - pairs.matched[side])
    losses = (np.bincount(edge, lost, 2) + pairs.prior.lost[side]) * [_UNNATURAL if side == later else 1, 1]
    rates = (losses + _LOST) / (np.bincount(edge, shared, 2) + pairs.prior.seen[side] + _SEEN)
    bias = (lost * (1 - edge)) @ sizes / (lost @ (1 - edge) + _NO_BIAS)
    return expit(logit(rates[edge]) + (1 - edge) * bias * (sizes - bias / 2))


def _standard_sizes(pairs: GroupComparison, side: int) -> np.ndarray:
    sizes = np.log(pairs.placement.bodies[side].radius)
    return ((sizes - np.median(sizes)) / (sizes.std() + 0.01)).clip(-2.5, 2.5)

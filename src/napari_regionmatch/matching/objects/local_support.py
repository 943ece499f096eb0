"""Which places show the same tissue on both sides: not a replaced patch, nor one where the map lost its way.

One object without a fitting partner was lost. A neighbourhood of them is other tissue. So each object's
evidence is passed on to its neighbours, as in an Ising model, and an object is judged by theirs alone.
"""

import numpy as np
from scipy.spatial import KDTree

from ...registration.objects.cloud import Cloud
from ...tree.neighbours import nearest
from .placement import Placement

_NEIGHBOURS = 8
_COUPLING = 1.0  # the most log odds that one neighbour gives
_ROUNDS = 4
# How much less often an object has no fitting partner in shared tissue than elsewhere: if it faces a gap, and
# if strangers cover it. A gap says little about a map under which outlines overlap.
_FACING_A_GAP, _OVERRUN, _WITHOUT_OUTLINES = 0.75, 0.12, 0.3
_BEYOND = 0.8  # log odds against a place that a searched map has not reached, or that fits poorly
_STANDARD = 0.4
_UNKNOWN = 0.5  # the chance of any claim in a place where the map has no support
_REACH = 2.0  # pitches within which a stranded object of the other side could be the partner


def shared_odds(
    cloud: Cloud,
    fits: np.ndarray,
    covered: np.ndarray,
    looseness: float,
    prior: float,
    unanchored: np.ndarray | None,
) -> np.ndarray:
    """The log odds that each object lies in shared tissue.

    `fits` sums the likelihood ratios of its candidates, and `looseness` is 1 where partners need not overlap.
    If the map was searched for, and so holds only near
    its anchors, `unanchored` says from 0 to 1 how far they are lacking.
    """
    around, telling = cloud.neighbours[:, :_NEIGHBOURS], np.minimum(covered + looseness, 1)
    missing = np.interp(
        covered, (0, 1), (np.interp(looseness, (0, 1), (_FACING_A_GAP, _WITHOUT_OUTLINES)), _OVERRUN)
    )
    own, odds = np.log(missing + (1 - missing) * fits), np.zeros(len(cloud))
    if unanchored is not None and around.size:
        # A wrong map fits a little too, once it has been bent to. Places must measure up to the best ones.
        own -= (
            telling * np.clip(_STANDARD * np.quantile(own[around].mean(1), 0.9), 0, _BEYOND)
            + _BEYOND * unanchored
        )
    own += prior
    for _ in range(_ROUNDS):
        messages = 2 * np.arctanh(np.tanh(_COUPLING / 2) * np.tanh((own + odds / 2) / 2))
        odds = messages[around].sum(1)
    # With few objects, the judge has already said all there is to say.
    return odds + prior + _COUPLING * max(2 * _NEIGHBOURS - len(cloud), 0)


def trust_in_absence(
    placement: Placement, shared: list[np.ndarray], unlinked: list[np.ndarray]
) -> list[np.ndarray]:
    """For A and for B, 1 but for unlinked objects that face unlinked ones where the map has no support."""
    trust = [np.ones(len(own)) for own in shared]
    for near, far in ((0, 1), (1, 0)) if all(map(np.any, unlinked)) else ():
        lone, others = (placement.bodies[side].centre[unlinked[side]] for side in (near, far))
        stranded = nearest(KDTree(others), lone, 1)[0][:, 0] < _REACH * placement.b.pitch
        trust[near][unlinked[near]] -= (1 - _UNKNOWN) * stranded * (1 - shared[near][unlinked[near]])
    return trust

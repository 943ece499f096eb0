"""How far the map can be trusted place by place: at the seam of replaced tissue, or where it lost its way."""

import numpy as np
from scipy.spatial import KDTree

from ...tree.neighbours import nearest
from ..confidence import Decision
from .object_features import Evidence

_UNKNOWN = 0.5  # the chance of any claim in a place where the map has no support
_REACH = 2.0  # pitches within which a stranded object of the other side could be the partner


def local_trust(evidence: Evidence, decision: Decision) -> list[np.ndarray]:
    """For the objects of A and of B, the chance that their true partner, if any, was a candidate."""
    placement = evidence.placement
    clouds, centres = (placement.a, placement.b), [bodies.centre for bodies in placement.bodies]
    unlinked = [~np.isin(cloud.nodes, nodes) for cloud, nodes in zip(clouds, decision.links.T)]
    trust = []
    for side in (0, 1):
        doubt, lone, others = (
            evidence.disputed[side] * ~evidence.anchored[side],
            unlinked[side],
            centres[1 - side][unlinked[1 - side]],
        )
        if lone.any() and len(others):
            stranded = nearest(KDTree(others), centres[side][lone], 1)[0][:, 0] < _REACH * placement.b.pitch
            doubt[lone] = np.maximum(doubt[lone], stranded * -np.expm1(evidence.backing[side][lone]))
        trust.append(1 - (1 - _UNKNOWN) * doubt)
    return trust

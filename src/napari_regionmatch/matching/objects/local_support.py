"""Which places show the same tissue on both sides: not a replaced patch, nor one where the map lost its way.

One object without a fitting partner was lost. A neighbourhood of them is other tissue. So each object's
evidence is passed on to its neighbours, as in an Ising model, and an object is judged by theirs alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from ...tree.neighbours import nearest
from .comparison import COVERED, TANGLE, GroupComparison
from .variation import Variation

_NEIGHBOURS, _ROUNDS = 8, 4
_COUPLING = 1.0  # the most log odds that one neighbour gives
_SHARED, _SHARED_IF_TRACKING = 0.3, 4.0  # prior log odds that an object lies in shared tissue
# How much less often an object has no fitting partner in shared tissue than elsewhere. A gap says little
# about a map under which outlines overlap; being covered by strangers says much.
_FACING_A_GAP, _OVERRUN, _WITHOUT_OUTLINES = 0.75, 0.12, 0.3
_LOOSE = 0.15, 0.8  # the slips between which outlines cease to tell
# Among the many mergers around a place, one fits by luck: about the log of their number, for each dimension.
_MERGER_COST, _MEMBER_COST, _MOST_COSTLY = 0.5, 0.3, 4
_PIECE = 0.2  # the IoU from which a nested object may be what is left of its partner
_BEYOND = 0.8  # log odds against a place that a searched map has not reached, or where it fits poorly
_STANDARD = 0.4  # the share of the best places' evidence that others must have
_CHANGED = 0.05  # strangers for each pair, from which some of the tissue was replaced
_CONFUSED = 0.25  # the doubt about its links at which a neighbourhood may well have slipped as a whole
_GIVING = 0.1  # the slip from which outlines give way to their neighbours
_MISFIT = 0.4  # the doubt about a merger that does not fit as a whole
_MANY_MISFITS = 0.15, 0.35  # the shares of such mergers around a place, between which that doubt spreads
_UNKNOWN = 0.5  # the chance of any claim in a place where the map has no support
_REACH = 2.0  # pitches within which a stranded object of the other side could be the partner


@dataclass(frozen=True, eq=False)
class LocalSupport:
    """Lists hold an array for the objects of A and one for those of B.

    A map that is `extrapolated` was searched for, and holds only near its anchors.
    `later` is the second side, if the two are frames of a recording.
    """

    pairs: GroupComparison
    variation: Variation
    later: int | None
    extrapolated: bool

    @cached_property
    def shared(self) -> list[np.ndarray]:
        """Each object's chance of lying in tissue that both show."""
        pairs = self.pairs
        luck = (pairs.extra > 0) * (_MERGER_COST + _MEMBER_COST * np.minimum(pairs.extra, _MOST_COSTLY))
        fits = np.exp(np.minimum(self.variation.whole - pairs.ndim * luck, 20))
        fits += pairs.nested * (pairs.extra == 0) * (pairs.iou > _PIECE)  # as likely as by chance
        looseness = float(np.interp(self.variation.usual_slip, _LOOSE, (0, 1)))
        return [
            self._spread(side, fits @ members, looseness) for side, members in enumerate(pairs.groups.members)
        ]

    def _spread(self, side: int, fits: np.ndarray, looseness: float) -> np.ndarray:
        """From each object's summed likelihood ratios, to its neighbours' verdict on it."""
        around, covered = (
            self.pairs.placement.clouds[side].neighbours[:, :_NEIGHBOURS],
            self.pairs.placement.covered[side],
        )
        missing = np.interp(
            covered, (0, 1), (np.interp(looseness, (0, 1), (_FACING_A_GAP, _WITHOUT_OUTLINES)), _OVERRUN)
        )
        own, odds = np.log(missing + (1 - missing) * fits), np.zeros(len(fits))
        if self.extrapolated and self.later is None and around.size:
            # A wrong map fits a little too, once it has been bent to. Places must measure up to the best.
            beyond = _BEYOND if self.pairs.placement.has_outlines else _BEYOND / 2  # centres say less each
            standard = np.clip(_STANDARD * np.quantile(own[around].mean(1), 0.9), 0, beyond)
            own -= max(self.pairs.placement.is_crowded, looseness) * (
                standard + beyond * self.unanchored[side]
            )
        prior = _SHARED if self.later is None else _SHARED_IF_TRACKING
        for _ in range(_ROUNDS):
            odds = (2 * np.arctanh(np.tanh(_COUPLING / 2) * np.tanh((own + prior + odds / 2) / 2)))[
                around
            ].sum(1)
        # Of few objects, the judge has already said all there is to say.
        return expit(odds + prior + _COUPLING * max(2 * _NEIGHBOURS - len(fits), 0))

    @cached_property
    def at_candidates(self) -> np.ndarray:
        """(K,) the chance that the map holds at each. Where a field ends, one side still says so."""
        return np.maximum(*map(self.pairs.mean, (0, 1), self.shared))

    @cached_property
    def unanchored(self) -> list[np.ndarray]:
        """From 0 to 1, how far the share of an object's neighbours with partners falls short of the usual."""
        lacks = []
        for matched, cloud in zip(self.pairs.matched, self.pairs.placement.clouds):
            near = (matched[cloud.neighbours].sum(1) + 0.5) / (cloud.neighbours.shape[1] + 0.5)
            lacks.append(np.maximum(1 - near * (matched.sum() + 1) / (matched @ near + 1), 0))
        return lacks

    @cached_property
    def _foreign(self) -> list[np.ndarray]:
        """Each object's chance of having no partner because its tissue is other."""
        return [(1 - shared) * (1 - matched) for shared, matched in zip(self.shared, self.pairs.matched)]

    @cached_property
    def _near_seam(self) -> list[np.ndarray]:
        """From 0 to 1, how near each object is to a patch where both sides have objects that do not fit."""
        sides = zip(self._foreign, self.pairs.placement.covered, self.pairs.placement.clouds)
        return [
            np.tanh((own * (covered > COVERED))[cloud.neighbours].sum(1) / 2) for own, covered, cloud in sides
        ]

    @cached_property
    def disputed(self) -> np.ndarray:
        """(K,) from 0 to 1, how near each candidate is to such a patch."""
        return np.maximum(*map(self.pairs.mean, (0, 1), self._near_seam))

    @property
    def unchanged(self) -> float:
        """From 0 to 1, whether there is no such patch anywhere."""
        strangers = sum(map(np.dot, self._foreign, self.pairs.placement.covered))
        return float(np.exp(-strangers / (self.pairs.chances.sum() + 1) / _CHANGED))

    @cached_property
    def surveyed(self) -> list[np.ndarray]:
        """How far each object counts towards rates: not at a seam, nor where the map has yet to reach."""
        sides = zip(self.shared, self.unanchored, self._near_seam)
        return [shared * (1 - lack) ** 3 * (1 - seam) for shared, lack, seam in sides]

    def trust(self, chances: np.ndarray, unlinked: list[np.ndarray]) -> list[np.ndarray]:
        """The chance that the map holds at each object, given the candidates' final `chances`."""
        placement = self.pairs.placement
        suspect = chances * self._lookalikes()
        doubts = [
            np.maximum(suspect @ members, self._among_misfits(side, chances))
            for side, members in enumerate(self.pairs.groups.members)
        ]
        doubts[0] = np.maximum(doubts[0], self._slipped(chances))
        for near, far in ((0, 1), (1, 0)) if all(map(np.any, unlinked)) else ():
            # Unlinked objects that face each other without support may be partners that the map has missed.
            lone, others = (placement.bodies[side].centre[unlinked[side]] for side in (near, far))
            stranded = nearest(KDTree(others), lone, 1)[0][:, 0] < _REACH * placement.b.pitch
            doubts[near][unlinked[near]] = np.maximum(
                doubts[near][unlinked[near]], stranded * (1 - self.shared[near][unlinked[near]])
            )
        return [1 - (1 - _UNKNOWN) * np.minimum(doubt, 1) for doubt in doubts]

    def _lookalikes(self) -> np.ndarray:
        """(K,) from 0 to 1, how well something else could pass for each candidate."""
        pairs, variation = self.pairs, self.variation
        # At a seam, a cut cell and a piece of the other tissue look just like a split.
        seams = np.minimum(2 * self.disputed, 1) * (1 - variation.firm)
        if variation.usual_slip < _GIVING:
            return seams
        # Among loose outlines any misfit looks like a recut or a brood, and a cell that left like a fusion.
        later = pairs.placement.grown_side if self.later is None else self.later
        fusions = (
            sum(pairs.groups.sizes[side] > 1 for side in (0, 1) if side != later) * pairs.placement.is_crowded
        )
        misfits = _MISFIT * np.maximum((pairs.extra > 0) * expit(-variation.whole), fusions / 2)
        return np.maximum(seams, np.where(pairs.kinds == TANGLE, 1, misfits))

    def _among_misfits(self, side: int, chances: np.ndarray) -> np.ndarray:
        """Any map, even a wrong one, shares out a sheet among broods. But then few of them fit as a whole."""
        pairs, members = self.pairs, self.pairs.groups.members[side]
        around = pairs.placement.clouds[side].neighbours[:, :_NEIGHBOURS]
        misfits, matched = (
            ((chances * share) @ members)[around].sum(1)
            for share in ((pairs.extra > 1) * expit(-self.variation.whole), 1)
        )
        return np.interp(misfits / (matched + 0.5), _MANY_MISFITS, (0, _MISFIT)) * pairs.placement.is_crowded

    def _slipped(self, chances: np.ndarray) -> np.ndarray:
        """For A's objects, from 0 to 1, whether the map may have locked on to a wrong flow around them.

        Links are weighed under the map and the map is fitted to the links, so a whole neighbourhood can be
        wrong together. That risk grows with how far the map moves it, and with the doubt about its links.
        """
        placement, groups = self.pairs.placement, self.pairs.groups
        around, matched, best = (
            placement.a.neighbours,
            chances @ groups.members[0],
            np.zeros(len(placement.a)),
        )
        np.maximum.at(best, groups.links[:, 0], chances @ groups.holds)
        doubt = (matched - best)[around].sum(1) / (matched[around].sum(1) + 1)
        moved = ((placement.bodies[0].centre - placement.a.points) ** 2).sum(1)
        noise = self.pairs.ndim * np.median(self.variation.move_variance)
        # In a packed sheet, one wrong link displaces the next whatever the map does.
        return np.maximum(moved / (moved + noise), placement.is_crowded) * np.tanh((doubt / _CONFUSED) ** 2)

"""The features of candidate groups of objects.

Most are log-likelihood ratios, whose weights would be 1 if the model were exact. What an outline tells
depends on how well partners overlap on this pair, so each feature has a weight for each of four regimes, and
a candidate blends the nearest two. Points count as `apart`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from ...progress import report
from .comparison import MERGE, ONE_TO_ONE, SPLIT, TANGLE, GroupComparison
from .local_support import shared_odds
from .turnover import frequency, loss_rates, readiness
from .variation import CUT_SHIFT, Variation

# A cut, a lost piece or the border spoils a cue now and then, so none can veto a pair alone.
_SPOILED, _SPOILED_AT_EDGE = -2.5, -1.0
#: The share of an object that lies outside its partner, in each regime.
REGIMES = {"tight": 0.06, "still": 0.15, "moving": 0.35, "apart": 0.8}
_SHARED, _SHARED_IF_TRACKING = 0.3, 4.0  # prior log odds that an object lies in shared tissue
# Among the many mergers around a place, one fits by luck: about the log of their number.
_MERGER_COST, _MEMBER_COST, _MOST_COSTLY = 0.5, 0.3, 4
_NESTED, _PIECE = 0.85, 0.2
_REGROUPED, _CHANGED = 0.02, 0.05  # shares of the pairs
_FIRM = 2.0
_COVERED = 0.7
_UNANCHORED = 4.0  # by how many times the variance of moves grows where no neighbour has a partner
_BROAD, _WITHIN = 0.6, 0.7  # shares of overlap: past the first it is no sliver, past the second nested


@dataclass(frozen=True, eq=False)
class ObjectFeatures:
    """Of one level's candidates. `later` is the second side, if the two are frames of a recording."""

    pairs: GroupComparison
    later: int | None
    extrapolated: bool

    @cached_property
    def variation(self) -> Variation:
        return Variation(self.pairs)

    @cached_property
    def whole(self) -> np.ndarray:
        """(K,) the log-likelihood ratio of position, size and shape together."""
        variation = self.variation
        return variation.position() + (
            variation.size + variation.shape if self.pairs.placement.has_outlines else 0
        )

    @cached_property
    def shared(self) -> list[np.ndarray]:
        """For A and for B, each object's chance of lying in tissue that both show."""
        pairs, placement, groups = self.pairs, self.pairs.placement, self.pairs.groups
        luck = (
            (pairs.extra > 0)
            * pairs.ndim
            * (_MERGER_COST + _MEMBER_COST * np.minimum(pairs.extra, _MOST_COSTLY))
        )
        fits, looseness = np.exp(np.minimum(self.whole - luck, 20)), 1.0
        if placement.has_outlines:
            fits += self._nested * (pairs.extra == 0) * (self._iou > _PIECE)  # as much as chance
            slips = REGIMES["still"], REGIMES["apart"]
            looseness = (
                float(np.interp(np.median(self.variation.slip), slips, (0, 1))) if len(groups) else 1.0
            )
        prior, searched = (_SHARED, self.extrapolated) if self.later is None else (_SHARED_IF_TRACKING, False)
        sides = zip((placement.a, placement.b), groups.members, placement.covered, self._unanchored)
        return [
            expit(shared_odds(cloud, fits @ members, covered, looseness, prior, lack if searched else None))
            for cloud, members, covered, lack in sides
        ]

    @cached_property
    def support(self) -> np.ndarray:
        """(K,) the chance that the map holds at each candidate. Where a field ends, one side says so."""
        return np.maximum(*map(self.pairs.mean, (0, 1), self.shared))

    @cached_property
    def _iou(self) -> np.ndarray:
        pairs, (a, b) = self.pairs, self.pairs.sides
        common = pairs.groups.holds @ pairs.placement.common(pairs.groups.links)
        return common / np.maximum(a.area + b.area - common, common)

    @cached_property
    def _nested(self) -> np.ndarray:
        """(K,) the share of links in which one object lies within the other."""
        return self.pairs.groups.mean(self.pairs.placement.share(self.pairs.groups.links) > _NESTED)

    @cached_property
    def _vouched(self) -> np.ndarray:
        """(K,) from 0 to 1, whether both ends of the links touch one and the same firm pair."""
        pairs, (i, j) = self.pairs, self.pairs.groups.links.T
        firm = sparse.csr_array(
            ((pairs.chances * self.firm) @ pairs.groups.holds, (i, j)), pairs.groups.counts
        )
        touch_a, touch_b = pairs.placement.a.contacts, pairs.placement.b.contacts
        return pairs.groups.mean(-np.expm1(-2 * (touch_a @ firm)[i].multiply(touch_b[j]).sum(1)))

    @cached_property
    def firm(self) -> np.ndarray:
        """(K,) from 0 to 1, whether each is a pair of single objects that fits too well to be chance."""
        return expit(self.whole - _FIRM) * (self.pairs.extra == 0)

    def by_name(self) -> dict[str, np.ndarray]:
        report("Scoring pairs")
        pairs, variation, groups = self.pairs, self.variation, self.pairs.groups
        plural, spoiled = pairs.kinds != ONE_TO_ONE, np.where(pairs.at_edge, _SPOILED_AT_EDGE, _SPOILED)
        absence = [
            1 - shared * (1 - loss_rates(pairs, side, self._surveyed[side], self.later))
            for side, shared in enumerate(self.shared)
        ]
        unsure = variation.move_variance * _UNANCHORED * pairs.mean(0, self._unanchored[0] ** 2)
        cues = {
            "position": np.logaddexp(
                variation.position(unsure),
                variation.position(unsure + (CUT_SHIFT * pairs.radii) ** 2) + spoiled,
            ),
            "whole": np.logaddexp(self.whole, 0),
        }
        context = {
            "pair": np.ones(len(groups)),
            "presence": sum(members @ -np.log(chances) for members, chances in zip(groups.members, absence)),
            "support": np.log(self.support),
            "edge": pairs.at_edge * 1.0,
            "members": pairs.extra,
            "rarity": frequency(pairs, self.later, self._overrun, 1 - self.disputed),
            "room": variation.spread,
        }
        features, blends = {"intensity": np.logaddexp(variation.intensity, _SPOILED)}, {"apart": 1.0}
        if pairs.placement.has_outlines:
            slip = groups.mean(np.log(variation.slip))
            knots = np.log(list(REGIMES.values()))
            blends = {name: np.interp(slip, knots, peak) for name, peak in zip(REGIMES, np.eye(len(knots)))}
            cues |= {name: np.logaddexp(getattr(variation, name), spoiled) for name in ("size", "shape")}
            context |= self._of_sizes()
        cues |= context | {f"merger_{name}": plural * values for name, values in cues.items()}
        if self.later is not None:
            features |= {
                f"tracking_{name}": context[name] for name in ("pair", "members", "presence", "rarity")
            }
        overlaps = self._of_overlaps() if pairs.placement.has_outlines else {}
        for regime, blend in blends.items():
            if np.any(blend):
                own = cues if regime == "apart" else cues | overlaps
                features |= {f"{name}_{regime}": values * blend for name, values in own.items()}
        return features

    def _of_sizes(self) -> dict[str, np.ndarray]:
        (a, b), (in_a, in_b) = self.pairs.sides, self.pairs.groups.sizes
        return {
            "readiness": readiness(self.pairs),
            "imbalance": self._imbalance(),
            "surplus": np.sign(in_b - in_a) * np.log(np.clip(b.area / a.area, 0.5, 2)),
        }

    def _of_overlaps(self) -> dict[str, np.ndarray]:
        report("Scoring pairs")
        pairs, groups, iou, plural = self.pairs, self.pairs.groups, self._iou, self.pairs.extra > 0
        share, disputed = pairs.placement.share(groups.links), self.disputed
        return {
            "iou": iou,
            "merger_iou": iou * plural,
            "overlap": groups.holds @ (np.minimum(share, _BROAD) - _BROAD / 2),
            "inside": groups.holds @ np.maximum(share - _WITHIN, 0),
            "depth": groups.holds @ np.log1p(share / self.variation.slip),
            "remnant": self._regrouped * self._unchanged * (1 - iou),
            "tangle": (pairs.kinds == TANGLE) * 1.0,
            "contacts": groups.holds @ self._kept_contacts() * ~plural,
            "disputed": disputed * (1 - iou),
            "merger_disputed": disputed * plural * (pairs.extra < 3),
            "adrift": disputed * (1 - self._vouched),
        }

    @cached_property
    def _surveyed(self) -> list[np.ndarray]:
        """For A and for B, how far each object counts towards rates: not where the map has yet to reach."""
        return [
            shared * (1 - lack) ** 3 * (1 - near)
            for shared, lack, near in zip(self.shared, self._unanchored, self._near_dispute)
        ]

    @cached_property
    def _overrun(self) -> list[float]:
        """For A and for B, how many objects of shared tissue have no partner, though others cover them."""
        pairs, counts = self.pairs, []
        for side, members in enumerate(pairs.groups.members):
            # One that lies within another may be a piece of it that has yet to be found.
            lone = (1 - pairs.matched[side]) * ((self._nested * (pairs.extra == 0)) @ members == 0)
            covered = (pairs.placement.covered[side] > _COVERED) & ~pairs.placement.at_edge[side]
            counts.append(float(covered @ (self._surveyed[side] * lone)))
        return counts

    @cached_property
    def _near_dispute(self) -> list[np.ndarray]:
        """For A and for B, from 0 to 1, how near each is to a patch where both sides have objects that misfit."""
        placement = self.pairs.placement
        return [
            np.tanh(((1 - shared) * (covered > _COVERED) * (1 - matched))[cloud.neighbours].sum(1) / 2)
            for cloud, shared, covered, matched in zip(
                (placement.a, placement.b), self.shared, placement.covered, self.pairs.matched
            )
        ]

    @cached_property
    def disputed(self) -> np.ndarray:
        return np.maximum(*map(self.pairs.mean, (0, 1), self._near_dispute))

    @cached_property
    def _unanchored(self) -> list[np.ndarray]:
        """For A and for B, from 0 to 1, how far the share of neighbours with partners falls short of the usual."""
        lacks, placement = [], self.pairs.placement
        for matched, cloud in zip(self.pairs.matched, (placement.a, placement.b)):
            near = (matched[cloud.neighbours].sum(1) + 0.5) / (cloud.neighbours.shape[1] + 0.5)
            lacks.append(np.maximum(1 - near * (matched.sum() + 1) / (matched @ near + 1), 0))
        return lacks

    @property
    def _regrouped(self) -> float:
        """From 0 to 1, whether objects are plainly cut and joined, so that a mere overlap may be what is left."""
        pairs = self.pairs
        plain = np.bincount(
            pairs.kinds, pairs.chances * expit(self.whole - 2 * _FIRM) * (self._iou > _COVERED), 4
        )
        return float(np.tanh(np.sqrt(plain[SPLIT] * plain[MERGE]) / (plain.sum() + 1) / _REGROUPED))

    @property
    def _unchanged(self) -> float:
        """From 0 to 1, whether no part of the shared field shows other tissue."""
        sides = zip(self.shared, self.pairs.placement.covered, self.pairs.matched)
        foreign = sum(((1 - shared) * (1 - matched)) @ covered for shared, covered, matched in sides)
        return float(np.exp(-foreign / (self.pairs.chances.sum() + 1) / _CHANGED))

    def _imbalance(self) -> np.ndarray:
        """(K,) the log of how far the mean size of a merger's members exceeds their geometric mean."""
        pairs = self.pairs
        return sum(
            np.log(whole.area / count) - pairs.mean(side, np.log(parts.area))
            for side, (whole, count, parts) in enumerate(
                zip(pairs.sides, pairs.groups.sizes, pairs.placement.bodies)
            )
        )

    def _kept_contacts(self) -> np.ndarray:
        """(links,) how much more of each link's touching neighbours are partners too than is usual."""
        pairs, (i, j) = self.pairs, self.pairs.groups.links.T
        touch_a, touch_b = pairs.placement.a.contacts, pairs.placement.b.contacts
        # A neighbour that took this very partner may have swapped with it, and must not count against it.
        itself = sparse.eye_array(touch_b.shape[0], format="csr")
        possible = np.sqrt((touch_a @ pairs.matched[0])[i] * (touch_b @ pairs.matched[1])[j])
        kept = np.minimum((touch_a @ pairs.beliefs)[i].multiply((touch_b + itself)[j]).sum(1), possible)
        chances = pairs.chances @ pairs.groups.holds
        usual = (chances @ kept + 1) / (chances @ possible + 2)
        return (kept - usual * possible) / np.sqrt(possible + 1)

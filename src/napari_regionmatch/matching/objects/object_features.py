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
from .comparison import ONE_TO_ONE, TANGLE, GroupComparison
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
_BEYOND = 1.0  # what that loses where a map that was searched for has no anchors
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
        fits = np.exp(np.minimum(self.whole - luck, 20))
        priors = [
            _SHARED_IF_TRACKING if self.later is not None else _SHARED - _BEYOND * self.extrapolated * lack
            for lack in self._unanchored
        ]
        return [
            expit(shared_odds(cloud, fits @ members, covered, prior))
            for cloud, members, covered, prior in zip(
                (placement.a, placement.b), groups.members, placement.covered, priors
            )
        ]

    @cached_property
    def support(self) -> np.ndarray:
        """(K,) the chance that the map holds at each candidate. Where a field ends, one side says so."""
        return np.maximum(*map(self.pairs.mean, (0, 1), self.shared))

    def by_name(self) -> dict[str, np.ndarray]:
        report("Scoring pairs")
        pairs, variation, groups = self.pairs, self.variation, self.pairs.groups
        plural, spoiled = pairs.kinds != ONE_TO_ONE, np.where(pairs.at_edge, _SPOILED_AT_EDGE, _SPOILED)
        absence = [
            1 - shared * (1 - loss_rates(pairs, side, shared, self.later))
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
            "rarity": frequency(pairs, self.later, self._overrun),
            "room": variation.spread,
        }
        features, blends = {"intensity": np.logaddexp(variation.intensity, _SPOILED)}, {"apart": 1.0}
        if pairs.placement.has_outlines:
            slip = groups.holds @ np.log(variation.slip) / np.diff(groups.holds.indptr)
            knots = np.log(list(REGIMES.values()))
            blends = {name: np.interp(slip, knots, peak) for name, peak in zip(REGIMES, np.eye(len(knots)))}
            cues |= {name: np.logaddexp(getattr(variation, name), spoiled) for name in ("size", "shape")}
            context |= self._of_sizes()
        cues |= context | {f"merger_{name}": plural * values for name, values in cues.items()}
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
        pairs, (a, b), groups = self.pairs, self.pairs.sides, self.pairs.groups
        common = groups.holds @ pairs.placement.common(groups.links)
        iou, plural = common / np.maximum(a.area + b.area - common, common), pairs.kinds != ONE_TO_ONE
        share, disputed = pairs.placement.share(groups.links), self._disputed()
        strangers = np.log1p(100 * np.divide(self._overrun, groups.counts))
        return {
            "iou": iou,
            "merger_iou": iou * plural,
            "overlap": groups.holds @ (np.minimum(share, _BROAD) - _BROAD / 2),
            "inside": groups.holds @ np.maximum(share - _WITHIN, 0),
            "depth": groups.holds @ np.log1p(share / self.variation.slip),
            "tangle": (pairs.kinds == TANGLE) * 1.0,
            "contacts": groups.holds @ self._kept_contacts() * ~plural,
            "strangers": strangers @ (groups.sizes - iou) / 2,
            "disputed": disputed * (1 - iou),
            "merger_disputed": disputed * pairs.extra,
            "adrift": disputed * (groups.holds @ self._adrift()),
        }

    @cached_property
    def _overrun(self) -> list[float]:
        """For A and for B, how many objects of shared tissue have no partner, though others cover them."""
        placement = self.pairs.placement
        return [
            float(((covered > _COVERED) & ~edge) @ (shared * (1 - matched)))
            for covered, edge, shared, matched in zip(
                placement.covered, placement.at_edge, self.shared, self.pairs.matched
            )
        ]

    def _disputed(self) -> np.ndarray:
        """(K,) from 0 to 1, how near each is to a patch where both sides have objects that do not fit."""
        placement = self.pairs.placement
        near = [
            ((1 - shared) * covered)[cloud.neighbours].sum(1)
            for cloud, shared, covered in zip((placement.a, placement.b), self.shared, placement.covered)
        ]
        return np.tanh(np.maximum(*map(self.pairs.mean, (0, 1), near)) / 2)

    @cached_property
    def _unanchored(self) -> list[np.ndarray]:
        """For A and for B, from 0 to 1, how far the share of neighbours with partners falls short of the usual."""
        lacks, placement = [], self.pairs.placement
        for matched, cloud in zip(self.pairs.matched, (placement.a, placement.b)):
            near = (matched[cloud.neighbours].sum(1) + 0.5) / (cloud.neighbours.shape[1] + 0.5)
            lacks.append(np.maximum(1 - near * (matched.sum() + 1) / (matched @ near + 1), 0))
        return lacks

    def _imbalance(self) -> np.ndarray:
        """(K,) the log of how far the mean size of a merger's members exceeds their geometric mean."""
        pairs = self.pairs
        return sum(
            np.log(whole.area / count) - pairs.mean(side, np.log(parts.area))
            for side, (whole, count, parts) in enumerate(
                zip(pairs.sides, pairs.groups.sizes, pairs.placement.bodies)
            )
        )

    def _adrift(self) -> np.ndarray:
        """(links,) whether either object touches none that fits its own partner well."""
        pairs, placement = self.pairs, self.pairs.placement
        firm = pairs.chances * expit(self.whole - 2)
        adrift = [
            np.exp(-2 * (cloud.contacts @ (firm @ members)))[objects]
            for cloud, members, objects in zip(
                (placement.a, placement.b), pairs.groups.members, pairs.groups.links.T
            )
        ]
        return np.maximum(*adrift)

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

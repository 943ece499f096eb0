"""The features of candidate groups of objects.

Many are log-likelihood ratios, whose weights would be 1 if the model were exact. What an outline tells
depends on how well partners overlap on this pair, so each feature has a weight for each of four regimes, and
a candidate blends the nearest two. Points count as `apart`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from ...progress import report
from .comparison import COVERED, MERGE, SPLIT, TANGLE, GroupComparison
from .local_support import LocalSupport
from .measured_likeness import SharedColumns
from .turnover import frequency, loss_rates, overrun, readiness
from .variation import CUT_SHIFT, FIRM, Variation

#: The share of an object that lies outside its partner, in each regime.
REGIMES = {"tight": 0.06, "still": 0.15, "moving": 0.35, "apart": 0.8}
# A cut, a lost piece or the border spoils a cue now and then, so none can veto a pair alone.
_SPOILED, _SPOILED_AT_EDGE = -2.5, -1.0
_UNANCHORED = 4.0  # by how many times the variance of moves grows where no neighbour has a partner
_BROAD, _WITHIN = 0.6, 0.7  # shares of overlap: past the first it is no sliver, past the second nested
_REGROUPED = 0.02  # the share of plain splits and of plain merges that marks a second segmentation

Features = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class ObjectFeatures:
    """Of one level's candidates. `later` is the second side, if the two are frames of a recording."""

    pairs: GroupComparison
    later: int | None
    extrapolated: bool
    columns: SharedColumns | None = None

    @cached_property
    def variation(self) -> Variation:
        return Variation(self.pairs)

    @cached_property
    def support(self) -> LocalSupport:
        return LocalSupport(self.pairs, self.variation, self.later, self.extrapolated)

    def by_name(self) -> Features:
        report("Scoring pairs")
        pairs, cues, context = self.pairs, self._of_likeness(), self._of_rates()
        cues |= context | {f"merger_{name}": (pairs.extra > 0) * values for name, values in cues.items()}
        features = {"intensity": np.logaddexp(self.variation.intensity, _SPOILED)}
        if self.later is not None:
            features |= {
                f"tracking_{name}": context[name] for name in ("pair", "members", "presence", "rarity")
            }
        if self.columns is not None:
            features["measurements"] = self.columns.evidence(pairs)
        cues |= self._of_sizes() if pairs.placement.known else {}
        if not pairs.placement.has_outlines:
            return features | {f"{name}_apart": values for name, values in cues.items()}
        overlaps = self._of_overlaps()
        slip, knots = pairs.groups.mean(np.log(self.variation.slip)), np.log(list(REGIMES.values()))
        for regime, peak in zip(REGIMES, np.eye(len(knots))):
            if (blend := np.interp(slip, knots, peak)).any():
                own = cues if regime == "apart" else cues | overlaps
                features |= {f"{name}_{regime}": values * blend for name, values in own.items()}
        return features

    def _of_likeness(self) -> Features:
        pairs, variation = self.pairs, self.variation
        spoiled = np.where(pairs.at_edge, _SPOILED_AT_EDGE, _SPOILED)
        unsure = variation.move_variance * _UNANCHORED * pairs.mean(0, self.support.unanchored[0] ** 2)
        if_cut = variation.position(unsure + (CUT_SHIFT * pairs.radii) ** 2) + spoiled
        cues = {
            "position": np.logaddexp(variation.position(unsure), if_cut),
            "whole": np.logaddexp(variation.whole, 0),
        }
        return cues | {cue: np.logaddexp(getattr(variation, cue), spoiled) for cue in pairs.placement.known}

    def _of_rates(self) -> Features:
        pairs, support, presence = self.pairs, self.support, np.zeros(len(self.pairs.groups))
        for side, members in enumerate(pairs.groups.members):
            lost = loss_rates(pairs, side, support.surveyed[side], self.later)
            presence -= members @ np.log(1 - support.shared[side] * (1 - lost))
        return {
            "pair": np.ones(len(pairs.groups)),
            "presence": presence,
            "support": np.log(support.at_candidates),
            "edge": pairs.at_edge * 1.0,
            "members": pairs.extra,
            "rarity": frequency(pairs, self.later, overrun(pairs, support.surveyed), 1 - support.disputed),
            "room": self.variation.spread,
        }

    def _of_sizes(self) -> Features:
        pairs, (a, b), (in_a, in_b) = self.pairs, self.pairs.sides, self.pairs.groups.sizes
        geometric = sum(
            pairs.mean(side, np.log(bodies.area)) for side, bodies in enumerate(pairs.placement.bodies)
        )
        return {
            "readiness": readiness(pairs),
            "imbalance": np.log(a.area / in_a) + np.log(b.area / in_b) - geometric,
            "surplus": np.sign(in_b - in_a) * np.log(np.clip(b.area / a.area, 0.5, 2)),
        }

    def _of_overlaps(self) -> Features:
        report("Scoring pairs")
        pairs, holds, iou, share = self.pairs, self.pairs.groups.holds, self.pairs.iou, self.pairs.shares
        plural, disputed = pairs.extra > 0, self.support.disputed
        return {
            "iou": iou,
            "merger_iou": iou * plural,
            "overlap": holds @ (np.minimum(share, _BROAD) - _BROAD / 2),
            "inside": holds @ np.maximum(share - _WITHIN, 0),
            "depth": holds @ np.log1p(share / self.variation.slip),
            "remnant": self._regrouped() * self.support.unchanged * (1 - iou),
            "tangle": (pairs.kinds == TANGLE) * 1.0,
            "contacts": holds @ self._kept_contacts() * ~plural,
            "disputed": disputed * (1 - iou),
            "merger_disputed": disputed * plural * (pairs.extra < 3),
            "adrift": disputed * (1 - self._vouched()) if disputed.max(initial=0) > 0.01 else 0 * disputed,
        }

    def _regrouped(self) -> float:
        """From 0 to 1, whether objects are plainly cut and joined, so that a mere overlap may be a link."""
        pairs = self.pairs
        plain = pairs.chances * expit(self.variation.whole - 2 * FIRM) * (pairs.iou > COVERED)
        counts = np.bincount(pairs.kinds, plain, 4)
        return float(np.tanh(np.sqrt(counts[SPLIT] * counts[MERGE]) / (counts.sum() + 1) / _REGROUPED))

    def _vouched(self) -> np.ndarray:
        """(K,) from 0 to 1, whether both ends of the links touch one and the same firm pair."""
        pairs, (i, j), (a, b) = self.pairs, self.pairs.groups.links.T, self.pairs.placement.clouds
        firm = sparse.csr_array(
            ((pairs.chances * self.variation.firm) @ pairs.groups.holds, (i, j)), pairs.groups.counts
        )
        return pairs.groups.mean(-np.expm1(-2 * (a.contacts @ firm)[i].multiply(b.contacts[j]).sum(1)))

    def _kept_contacts(self) -> np.ndarray:
        """(links,) how much more of each link's touching neighbours are partners too than is usual."""
        pairs, (i, j), (a, b) = self.pairs, self.pairs.groups.links.T, self.pairs.placement.clouds
        possible = np.sqrt((a.contacts @ pairs.matched[0])[i] * (b.contacts @ pairs.matched[1])[j])
        # A neighbour that took this very partner may have swapped with it, and must not count against it.
        around = b.contacts + sparse.eye_array(len(b), format="csr")
        kept = np.minimum((a.contacts @ pairs.beliefs)[i].multiply(around[j]).sum(1), possible)
        chances = pairs.chances @ pairs.groups.holds
        usual = (chances @ kept + 1) / (chances @ possible + 2)
        return (kept - usual * possible) / np.sqrt(possible + 1)

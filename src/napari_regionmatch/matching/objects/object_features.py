"""The features of candidates: log-likelihood ratios under a noise model learned from this very pair.

Nothing is assumed about how far cells move or how well outlines agree. Both are measured on the links of
the previous pass, so a cue that says little here, such as overlap among crawling cells, fades by itself.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...progress import report
from ...registration.objects.cloud import anisotropy, ball_radius
from ...registration.objects.student_t import (
    chance_variances,
    fit_variance,
    log_density,
    shape_freedom,
    size_trend,
)
from .object_candidates import Groups
from .placement import Bodies, Placement

_PATCH = 9  # of an object's 12 neighbours: more than splits and merges make contested by chance


class _Twins(NamedTuple):
    a: Bodies
    b: Bodies
    confidence: np.ndarray
    outside: np.ndarray  # how much of the smaller side the other leaves uncovered
    links: np.ndarray


@dataclass(frozen=True, eq=False)
class Evidence:
    """A placement, with what the previous pass believed about it.

    Attributes
    ----------
    beliefs : (objects of A, objects of B) sparse array
        The confidence of each link.
    anchored : for A and for B, which objects belong to a pair that fits too well to be chance
    """

    placement: Placement
    beliefs: sparse.csr_array
    anchored: tuple[np.ndarray, np.ndarray]

    @cached_property
    def known(self) -> Groups:
        """The groups that the previous pass chose."""
        return Groups.connected(np.stack(self.beliefs.tocoo().coords, 1), self.beliefs.shape)

    @cached_property
    def slack(self) -> float:
        """How far the centres of partners typically miss each other."""
        return float(np.sqrt(self._position_variance(np.array([np.median(self._radii)]))[0] * self._ndim))

    @cached_property
    def support(self) -> list[np.ndarray]:
        """For A and for B, the share of anchors among each object's neighbours."""
        clouds = self.placement.a, self.placement.b
        return [
            anchored[cloud.neighbours].mean(1) if len(cloud) > 13 and anchored.any() else np.ones(len(cloud))
            for cloud, anchored in zip(clouds, self.anchored)
        ]

    @cached_property
    def disputed(self) -> list[np.ndarray]:
        """For A and for B, from 0 to 1, how near each object is to a patch of objects that cover strangers.

        A lost object leaves a gap. Where both sides have objects and they do not fit, the tissue is other.
        """
        placement, shares = self.placement, []
        for axis, cloud, bodies, anchored in zip(
            (1, 0), (placement.a, placement.b), placement.bodies, self.anchored
        ):
            contested = ~anchored & (2 * placement.shared.sum(axis) > bodies.area)
            core = contested & (contested[cloud.neighbours].sum(1) >= _PATCH) & anchored.any()
            shares.append(np.minimum(core[cloud.neighbours].sum(1) / 2, 1))
        return shares

    def features(self, groups: Groups) -> dict[str, np.ndarray]:
        placement, (members_a, members_b), sizes = self.placement, groups.members, groups.sizes
        a, b = (bodies.merged(side) for bodies, side in zip(placement.bodies, groups.members))
        extra, tangled = sizes.sum(0) - 2.0, sizes.min(0) > 1
        plural = extra > 0
        edge = members_a @ placement.at_edge[0] + members_b @ placement.at_edge[1] > 0
        crowding = members_b @ placement.b.log_density / sizes[1]
        radius = np.maximum(a.radius, b.radius)

        support = sum(side @ near / n for side, near, n in zip(groups.members, self.backing, sizes)) / 2

        # The map is less sure where anchors are few.
        apart, variance = (
            ((a.centre - b.centre) ** 2).sum(1),
            self._position_variance(radius) * np.exp(-2 * support),
        )
        position = log_density(apart, variance, self._ndim) - crowding
        nearby = log_density(apart, variance + (radius / 2) ** 2, self._ndim) - crowding
        presence = sum(side @ -np.log(lost) for side, lost in zip(groups.members, self._lost))
        if not placement.has_outlines:
            cues = {
                "whole": np.logaddexp(position, 0),
                "position": position,
                "presence": presence,
                "support": support,
            }
            return {
                f"{name}_points": values for name, values in (cues | {"pair": np.ones(len(groups))}).items()
            }
        report("Scoring pairs")
        size, shape, intensity = self._likeness(a, b)
        # A cut, a lost piece or the border spoils a cue now and then, so none can veto a pair alone.
        spoiled = np.where(edge, -1.0, -2.5)
        cues = {
            "position": np.logaddexp(position, nearby + spoiled),
            "size": np.logaddexp(size, spoiled),
            "shape": np.logaddexp(shape, spoiled),
            "whole": np.logaddexp(position + size + shape, 0),
        }

        share, common = placement.share(groups.links), groups.holds @ placement.common(groups.links)
        slip = self._slip(groups.links)
        steady = 1 / (1 + (slip / 0.2) ** 3)
        links = np.diff(groups.holds.indptr)
        still = groups.holds @ steady / links
        iou = common / np.maximum(a.area + b.area - common, common)
        cues |= {
            "pair": np.ones(len(groups)),
            "iou": iou,
            "overlap": groups.holds @ (np.minimum(share, 0.6) - 0.3),
            "inside": groups.holds @ np.maximum(share - 0.7, 0),
            "depth": groups.holds @ np.log1p(share / slip),
        }
        report("Scoring pairs")
        scatter, imbalance = self._brood(groups, a, b)
        of_mergers = {
            "members": extra,
            "tangle": tangled * 1.0,
            "rarity": np.log(self._rates)[(sizes[1] > 1) + 2 * (sizes[0] > 1)],
            "scatter": scatter,
            "imbalance": imbalance,
            "surplus": np.sign(sizes[1] - sizes[0]) * np.clip(np.log(b.area / a.area), -0.7, 0.7),
            "room": -extra * (crowding + np.log(np.maximum(a.area, b.area))),
            **{
                f"merger_{name}": plural * cues[name]
                for name in ("position", "size", "shape", "whole", "iou")
            },
        }
        cues |= {
            "presence": presence,
            "support": support,
            "edge": edge * 1.0,
        }
        features = {
            "intensity": np.logaddexp(intensity, -2.5),
            "neighbours": groups.holds @ self._kept_contacts(groups.links) * ~plural * still,
        }
        disputed, adrift = self._in_dispute(groups.links)
        cues |= {"disputed": groups.holds @ disputed, "adrift": groups.holds @ adrift}
        of_mergers["merger_disputed"] = extra * cues["disputed"] / links
        for name, values in (cues | of_mergers).items():
            features |= {f"{name}_still": values * still, f"{name}_moving": values * (1 - still)}
        return features

    @property
    def _ndim(self) -> int:
        return self.placement.a.tree.ndim

    @cached_property
    def _degrees(self) -> list[np.ndarray]:
        return [(self.beliefs > 0).sum(axis) for axis in (1, 0)]

    @cached_property
    def _twins(self) -> "_Twins":
        """A sample of the known groups, from which the noise is learned."""
        groups = self.known[np.arange(0, len(self.known), len(self.known) // 3000 + 1)]
        a, b = (bodies.merged(side) for bodies, side in zip(self.placement.bodies, groups.members))
        confidence = groups.holds @ self.beliefs.tocoo().data / np.diff(groups.holds.indptr)
        covered = groups.holds @ self.placement.common(groups.links) / np.minimum(a.area, b.area)
        return _Twins(a, b, confidence, 1 - np.minimum(covered, 1), groups.links[groups.holds.indices])

    @cached_property
    def _radii(self) -> np.ndarray:
        return self.placement.bodies[1].radius

    def _variance(self, squared: np.ndarray, ndim: int, guess: float, radii: np.ndarray) -> np.ndarray:
        """The variance at each of `radii` of a residual, given its square for the twins."""
        weights, log_radii = self._twins.confidence, np.log(self._twins.b.radius)
        power, middle = size_trend(squared, weights, log_radii)
        variance = fit_variance(squared / np.exp(power * (log_radii - middle)), weights, ndim, guess)
        return variance * np.exp(power * (np.log(radii) - middle))

    def _position_variance(self, radii: np.ndarray) -> np.ndarray:
        (a, b), typical = self._twins[:2], np.median(self._radii)
        learned = self._variance(
            ((a.centre - b.centre) ** 2).sum(1), self._ndim, (0.15 * typical) ** 2, radii
        )
        return learned + (0.03 * typical) ** 2

    def _likeness(self, a: Bodies, b: Bodies) -> list[np.ndarray]:
        """The log-likelihood ratios of size, shape and intensity."""
        twin_a, twin_b, weights = self._twins[:3]
        growth = np.log(twin_b.radius / twin_a.radius)
        growth = np.median(growth) * len(growth) / (len(growth) + 2) if len(growth) else 0.0
        contrast = np.where((twin_a.tone * twin_b.tone).T @ weights < 0, -1, 1)

        def differences(a: Bodies, b: Bodies) -> list[np.ndarray]:
            return [
                (np.log(b.radius / a.radius) - growth)[:, None] ** 2,
                ((anisotropy(a.covariance) - anisotropy(b.covariance)) ** 2).sum((1, 2))[:, None],
                (a.tone * contrast - b.tone) ** 2,
            ]

        size_chance, shape_chance = chance_variances(self.placement.a, self.placement.b)
        cues = [
            (1, size_chance, 0.015**2),
            (shape_freedom(self._ndim), shape_chance, 0.01**2),
            (1, 1.4, 0.1**2),
        ]
        ratios = []
        for squares, known, (ndim, chance, least) in zip(
            differences(a, b), differences(twin_a, twin_b), cues
        ):
            ratios.append(np.zeros(len(a.area)))
            for squared, of_twins in zip(squares.T, known.T):
                variance = self._variance(of_twins, ndim, chance, b.radius) + least
                ratios[-1] += log_density(squared, variance, ndim) - log_density(
                    squared, np.maximum(chance, 1.5 * variance), ndim
                )
            ratios[-1] /= np.sqrt(max(squares.shape[1], 1))  # channels tend to repeat each other
        return ratios

    def _slip(self, links: np.ndarray) -> np.ndarray:
        """How much of each link's smaller object would, by noise alone, lie outside its true partner."""
        a, b = self.placement.bodies
        radii = ball_radius(np.minimum(a.area[links[:, 0]], b.area[links[:, 1]]), self._ndim)
        return np.clip(np.sqrt(self._variance(self._twins.outside**2, 1, 0.15**2, radii)), 0.04, 1)

    def _brood(self, groups: Groups, a: Bodies, b: Bodies) -> tuple[np.ndarray, np.ndarray]:
        """How far the sources of a merger lie apart, beyond touching, and how unequal they are."""
        scatter, imbalance = np.zeros((2, len(groups)))
        for side, size, parts, whole in zip(groups.members, groups.sizes, self.placement.bodies, (a, b)):
            owner = np.repeat(np.arange(len(groups)), size)
            apart = np.linalg.norm(parts.centre[side.indices] - whole.centre[owner], axis=1)
            scatter += np.bincount(owner, np.maximum(apart / whole.radius[owner] - 0.7, 0), len(groups))
            imbalance += np.log(whole.area / size) - side @ np.log(parts.area) / size
        return scatter, imbalance

    @cached_property
    def _rates(self) -> np.ndarray:
        """The odds of a one-to-one pair, a split, a merge and a many-to-many group, against the first."""
        in_a, in_b = self.known.sizes
        counts = np.bincount((in_b > 1) + 2 * (in_a > 1), minlength=4) + np.array([10, 0.5, 0.5, 0.1])
        return np.minimum(counts / counts[0], 1)

    @cached_property
    def _lost(self) -> list[np.ndarray]:
        """The chance that each object has no partner, apart for those at the border."""
        chances = []
        for degrees, support, edge in zip(self._degrees, self.support, self.placement.at_edge):
            seen = support > 0
            lost, count = (np.bincount(edge[seen], weights, 2) for weights in (degrees[seen] == 0, None))
            chances.append(
                np.clip((lost + np.array([1, 1.5])) / (count + np.array([10, 5])), 0.01, 0.7)[edge * 1]
            )
        return chances

    @cached_property
    def backing(self) -> list[np.ndarray]:
        """The log of how much support falls short of what anchors enjoy."""
        typical = [
            np.median(near[anchored]) if anchored.any() else 1
            for near, anchored in zip(self.support, self.anchored)
        ]
        return [
            np.minimum(np.log((near + 0.03) / (usual + 0.03)), 0)
            for near, usual in zip(self.support, typical)
        ]

    def _in_dispute(self, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How disputed each link's place is; and that again where one of its objects touches no anchor."""
        clouds = self.placement.a, self.placement.b
        disputed = np.maximum(*(own[objects] for own, objects in zip(self.disputed, links.T)))
        adrift = [
            (cloud.contacts @ anchored == 0)[k] for cloud, anchored, k in zip(clouds, self.anchored, links.T)
        ]
        return disputed, disputed * (adrift[0] | adrift[1])

    def _kept_contacts(self, links: np.ndarray) -> np.ndarray:
        """How much more of each link's touching neighbours are partners too than is usual for twins."""
        touch_a, touch_b = self.placement.a.contacts, self.placement.b.contacts
        i, j = np.r_[links, self._twins.links].T
        # A neighbour that took this very partner may have swapped with it, and must not count against it.
        itself = sparse.eye_array(touch_b.shape[0], format="csr")[j]
        carried = (touch_a @ self.beliefs)[i]
        possible = np.sqrt((touch_a @ (self._degrees[0] > 0))[i] * (touch_b @ (self._degrees[1] > 0))[j])
        kept = np.minimum(carried.multiply(touch_b[j] + itself).sum(1), possible)
        usual = (kept[len(links) :].sum() + 1) / (possible[len(links) :].sum() + 2)
        return ((kept - usual * possible) / np.sqrt(possible + 1))[: len(links)]

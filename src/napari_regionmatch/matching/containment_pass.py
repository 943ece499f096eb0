"""The pass for objects that lie inside others: each chooses its host, and a host takes any number."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from ..problem import Problem
from ..registration.containment import Inside
from ..registration.mapping import DisplacementField, Mapping
from ..tree.links import among
from ..tree.regions import Regions
from .candidates import Candidates
from .confidence import Decision

# The odds of two hosts are the ratio of the shares that they hold, to this power: 3 to 1 gives 96%.
_SHARPNESS = 3
_LEAST_OUTSIDE = 0.05  # no outline is drawn more exactly than this share of an object


@dataclass(frozen=True, eq=False)
class ContainmentPass:
    problem: Problem
    start: Inside

    @cached_property
    def candidates(self) -> Candidates:
        """One for each overlap. It takes up its guest, and nothing of its host."""
        problem, nesting = self.problem, self.start.nesting
        (hosts, guests, shares), way = self._overlaps, 1 - 2 * nesting.side
        links = np.c_[hosts, guests][:, ::way]
        kept = self._allowed[hosts] & ~among(links, problem.rejected)
        links, guests, held = links[kept], guests[kept], shares[kept]
        outside = np.maximum(1 - np.bincount(guests, held)[guests], _LEAST_OUTSIDE)
        odds = (held / outside) ** _SHARPNESS
        scores = logit(odds / (1 + np.bincount(guests, odds)[guests]))
        a, b = (
            Regions.from_padded(nesting.hosts.tree, np.full((len(links), 1), -1)),
            Regions.from_padded(nesting.guests.tree, guests[:, None]),
        )[::way]
        return Candidates(a, b, links, np.arange(len(links)), {"held": scores}, {"held": 1}, approximate=True)

    def following(self, decision: Decision) -> None:
        return None

    def mapping(self, decision: Decision) -> Mapping:
        nesting = self.start.nesting
        guests, hosts, none = nesting.guests.tree, nesting.hosts.tree, np.empty((0, self.problem.a.ndim))
        back = DisplacementField.from_affine(np.linalg.inv(nesting.field.affine))
        mapping = Mapping(
            nesting.field, back, none, none, guests.shape, hosts.shape, guests.spacing, hosts.spacing
        )
        return mapping if nesting.side else mapping.inverse

    def trust(self, decision: Decision) -> tuple[np.ndarray, np.ndarray]:
        """A host that stays empty is so only if none of the guests on its border is its own."""
        a, b = (np.full(len(tree), self.start.probability) for tree in (self.problem.a, self.problem.b))
        side = self.start.nesting.side
        hosts = self.candidates.links[:, side]
        empty = ~np.isin(hosts, decision.links[:, side])
        np.multiply.at((a, b)[side], hosts[empty], 1 - decision.chances[empty])
        # Nothing is claimed of a guest whose host lies outside the region of interest.
        hosts, guests, shares = self._overlaps
        elsewhere = guests[~self._allowed[hosts] & (shares > 0.5)]
        (b, a)[side][np.setdiff1d(elsewhere, decision.links[:, 1 - side])] = np.nan
        return a, b

    @cached_property
    def _overlaps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nodes of the host and of the guest in each, and the guest's share."""
        nesting = self.start.nesting
        shares = nesting.shares()
        return nesting.hosts.nodes[shares.col], nesting.guests.nodes[shares.row], shares.data

    @property
    def _allowed(self) -> np.ndarray:
        return (self.problem.allowed_a, self.problem.allowed_b)[self.start.nesting.side]

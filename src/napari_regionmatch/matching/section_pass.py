"""The pass for a plane against a stack: those for a few sections, with their candidates pooled."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..problem import Problem
from ..registration.mapping import Mapping
from ..registration.planes.section import Section
from ..tree.regions import Regions
from .candidates import Candidates, joined
from .confidence import Decision, decide
from .passes import Pass
from .unmatched_patches import in_other_field


@dataclass(frozen=True, eq=False)
class SectionPass:
    """Each of the `sections` has its own pass, and its log odds. The first gives the map."""

    problem: Problem
    sections: list[Section]
    passes: list[Pass]
    log_odds: list[float]

    @cached_property
    def candidates(self) -> Candidates:
        parts = zip(self.sections, self.passes, self.log_odds)
        return joined([_in_stack(section, own.candidates, odds) for section, own, odds in parts])

    def following(self, decision: Decision) -> "SectionPass | None":
        passes = [
            own.following(choice) if len(choice.chosen) else None
            for own, choice in zip(self.passes, self._decisions)
        ]
        if passes[0] is None:
            return None
        return replace(self, passes=[new or old for new, old in zip(passes, self.passes)])

    def mapping(self, decision: Decision) -> Mapping:
        return self._mapping

    def trust(self, decision: Decision) -> tuple[np.ndarray, np.ndarray]:
        """NaN for the nodes of the stack that the plane does not cut: nothing is claimed of them."""
        section, flat = self.sections[0], self.passes[0].trust(self._decisions[0])
        side, trees = section.side, (section.problem.a, section.problem.b)
        own = np.flatnonzero(section.nodes >= 0)
        onto_plane = self._flat_mapping.inverse if side else self._flat_mapping
        cut = in_other_field(trees[side], own, onto_plane, trees[1 - side].bounds)
        trust = np.full(len(section.stack), np.nan)
        trust[decision.links[:, side]] = 1
        own = own[cut | np.isin(section.nodes[own], decision.links[:, side])]
        trust[section.nodes[own]] = flat[side][own]
        return (flat[0], trust) if side else (trust, flat[1])

    @cached_property
    def _decisions(self) -> list[Decision]:
        return [decide(own.candidates, section.problem) for own, section in zip(self.passes, self.sections)]

    @cached_property
    def _flat_mapping(self) -> Mapping:
        return self.passes[0].mapping(self._decisions[0])

    @cached_property
    def _mapping(self) -> Mapping:
        return self.sections[0].lifted(self._flat_mapping)


def _in_stack(section: Section, found: Candidates, log_odds: float) -> Candidates:
    """Candidates with the stack's nodes in place of the section's."""
    own, links = (found.a, found.b)[section.side], found.links.copy()
    links[:, section.side] = section.nodes[links[:, section.side]]
    regions = Regions(section.stack, own.starts, section.nodes[own.nodes].astype(np.int64))
    a, b = (found.a, regions) if section.side else (regions, found.b)
    features = found.features | {"section": np.full(len(found), log_odds)}
    return replace(found, a=a, b=b, links=links, features=features, weights=found.weights | {"section": 1.0})

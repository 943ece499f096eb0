"""The one loop for masks, images and points: register, then score, select and refit until links settle."""

from dataclasses import replace
from typing import NamedTuple

from ..problem import Problem
from ..progress import report
from ..registration.containment import Inside, register_inside
from ..registration.judge import Refusal
from ..registration.landmarks import Landmarks, stray_warning, through_landmarks
from ..registration.painting import moved_landmarks, painted_problem, regridded
from ..registration.plane_spacing import with_plane_spacing
from ..registration.planes.register_plane import InStack, register_plane
from ..registration.register import Registration, register
from ..tree.links import among
from ..tree.tree import Tree
from .confidence import Decision, decide, with_exchanges
from .containment_pass import ContainmentPass
from .passes import Pass
from .result import Matching
from .section_pass import SectionPass

_MOST_PASSES = 16
_SETTLED = 0.005  # the share of links that may still change


class Outcome(NamedTuple):
    last: Pass
    decision: Decision
    warning: str


def match_layout(problem: Problem, registration: Registration | None = None) -> Matching:
    """Match one specimen seen twice."""
    any_way_up = replace(problem.settings, rotation_invariant=True)  # that setting is for similar objects
    grid = problem if problem.settings.inside else painted_problem(replace(problem, settings=any_way_up))
    outcome = settle(with_plane_spacing(grid), registration)
    if isinstance(outcome, Refusal):
        return Matching.answer(problem, reason=outcome.value)
    last, decision, warning = outcome
    mapping = replace(last.mapping(decision), spacing_a=grid.a.spacing, spacing_b=grid.b.spacing)
    if grid.n_landmarks:
        mapping = through_landmarks(mapping, landmarks := Landmarks.of(grid))
        if (strays := stray_warning(mapping, landmarks)) not in warning:
            warning = f"{warning}. {strays}".lstrip(". ")
    found = Matching.answer(
        replace(grid, settings=problem.settings),
        links=decision.links,
        confidence=decision.confidence,
        unmatched=decision.unmatched,
        score=decision.score,
        mapping=mapping,
        warning=warning,
    )
    return unpainted(found, problem.a, problem.b)


def unpainted(found: Matching, a: Tree, b: Tree) -> Matching:
    """The answer for a `painted_pair` as that for the two trees."""
    if found.tree_a is a and found.tree_b is b:
        return found
    return replace(
        found,
        tree_a=a,
        tree_b=b,
        mapping=found.mapping and regridded(found.mapping, (found.tree_a, found.tree_b), (a, b)),
        landmarks=moved_landmarks(found.landmarks, (found.tree_a, found.tree_b), (a, b)),
        unmatched=found.unmatched and (found.unmatched[0][: len(a)], found.unmatched[1][: len(b)]),
    )


def settle(
    problem: Problem, registration: Registration | None = None, passes: int = _MOST_PASSES
) -> Outcome | Refusal:
    """The candidates and the choice among them, once both have settled."""
    found = registration or _registered(problem)
    if isinstance(found, Refusal):
        return found
    current, earlier = _first_pass(problem, found), found.links
    for number in range(passes):
        report("Matching regions", number / passes)
        decision = decide(current.candidates, problem)
        changed = len(earlier) + len(decision.links) - 2 * among(decision.links, earlier).sum()
        settled = number == passes - 1 or changed <= _SETTLED * len(decision.links)
        if settled or not len(decision.chosen) or not (following := current.following(decision)):
            break
        current, earlier = following, decision.links
    # Pixels prove a map even where no regions agree, and landmarks or a shared grid give one.
    if not (
        len(decision.links) or found.flow is not None or problem.n_landmarks or isinstance(found, Inside)
    ):
        return Refusal.NO_PAIRS
    decision = with_exchanges(decision, current.candidates, problem)
    return Outcome(current, decision.tempered(problem, *current.trust(decision)), found.warning)


def _registered(problem: Problem) -> Registration | Refusal:
    inside = register_inside(problem)
    if inside and inside.plain:
        return inside
    found = (register if problem.a.ndim == problem.b.ndim else register_plane)(problem)
    return inside if inside and (isinstance(found, Refusal) or found.warning) else found


def _first_pass(problem: Problem, registration: Registration) -> Pass:
    if isinstance(registration, Inside):
        return ContainmentPass(problem, registration)
    if isinstance(registration, InStack):
        sections, starts, log_odds = map(list, zip(*registration.sections))
        passes = [_first_pass(section.problem, start) for section, start in zip(sections, starts)]
        return SectionPass(problem, sections, passes, log_odds)
    # Imported on demand, so that masks do not wait for the code for images to load, nor the reverse.
    if registration.flow is None:
        from .objects.object_pass import ObjectPass

        return ObjectPass.first(problem, registration)
    from .nodes.node_pass import NodePass

    return NodePass(problem, registration.flow)

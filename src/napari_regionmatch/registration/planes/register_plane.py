"""`register_plane`: find where a plane lies in a stack, and cut the sections that it is matched against."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..._kernels import in_threads
from ...problem import Problem
from ..judge import Accepted, Refusal
from ..mapping import DisplacementField, Mapping
from ..objects.cloud import Cloud
from ..register import Registration, object_levels, pins_among, register
from .depth import flat_surface
from .plane_search import PlanePose, search_plane, surface_through
from .profiles import half_depth
from .section import Section

# The sections just above and below serve objects that the surface grazes: how far off they lie, in half
# depths but at least one plane, and the odds of each against the surface itself.
_BESIDE, _ODDS_BESIDE = 0.3, 0.1
_FIRST_GUESS = 0.8  # the chance that an object is the one in which its centre lands


@dataclass(frozen=True, eq=False)
class InStack(Registration):
    """How a plane lies on each of some sections, with the log odds of each against the first."""

    sections: list[tuple[Section, Registration, float]] = field(default_factory=list)

    @classmethod
    def on(cls, section: Section, start: Registration) -> "InStack":
        return cls(flow=start.flow, warning=start.warning, sections=[(section, start, 0.0)])


def register_plane(problem: Problem) -> InStack | Refusal:
    """`register`, where one side is 2D and the other 3D."""
    found = _by_objects(problem) if problem.a.n_masks and problem.b.n_masks else _by_images(problem)
    if isinstance(found, Refusal) and found is not Refusal.NO_OBJECTS and len(problem.pinned) > 1:
        return _by_pins(problem) or found
    return found


def _search(problem: Problem) -> Accepted[PlanePose] | Refusal:
    problem = problem if problem.b.ndim == 3 else problem.swapped()
    if not (levels := object_levels(problem)):
        return Refusal.NO_OBJECTS
    plane, stack = max(levels, key=lambda level: len(level[0]))
    stack = Cloud(problem.b, stack.nodes)  # with its true sizes, even against mere centres
    return search_plane(plane, stack, problem.settings, pins_among(problem, plane, stack))


class _Pairs(NamedTuple):
    """(K, 2) nodes of the plane and of the stack, with the linear part and the probability of their pose."""

    links: np.ndarray
    belief: np.ndarray
    linear: np.ndarray
    probability: float

    @classmethod
    def of(cls, found: Accepted[PlanePose]) -> "_Pairs":
        return cls(*found.hypothesis.links(), found.hypothesis.affine.linear, found.probability)

    def start(self, section: Section) -> Registration | None:
        way = 2 * section.side - 1
        links, kept = section.within(self.links[:, ::way])
        if 2 * len(links) < max(len(self.links), 1):
            return None
        jacobian = np.linalg.matrix_power(self.linear, way)
        return Registration.of_links(section.problem, links, self.belief[kept], jacobian, self.probability)

    def around(self, problem: Problem, depth: DisplacementField, stack: Cloud) -> InStack | None:
        """On the section along a surface, and on those just above and below."""
        reach, sections = half_depth(stack), []
        beside = max(_BESIDE * reach, stack.tree.spacing[0] * stack.tree.has_pixels)
        for offset in (0, -beside, beside):
            section = Section.of(problem, depth._replace(offsets=depth.offsets + offset), reach)
            if start := self.start(section):
                sections.append((section, start, float(np.log(_ODDS_BESIDE)) if offset else 0.0))
        return InStack(sections=sections) if sections else None


def _by_objects(problem: Problem) -> InStack | Refusal:
    if isinstance(found := _search(problem), Refusal):
        return found
    pose = found.hypothesis
    return _Pairs.of(found).around(problem, pose.depth, pose.profiles.stack) or Refusal.NO_PAIRS


def register_by_map(problem: Problem, mapping: Mapping, probability: float) -> InStack | None:
    """Two masks whose images gave this map. It starts from the objects in which the plane's centres land."""
    whole, mapping = (problem, mapping) if problem.b.ndim == 3 else (problem.swapped(), mapping.inverse)
    if not (levels := object_levels(whole)):
        return None
    (plane, stack), spacing = levels[0], np.array(whole.b.spacing)
    places = mapping(plane.points / plane.tree.spacing) * spacing
    partners = stack.objects_at(places)
    links = np.c_[plane.nodes, stack.nodes[partners]][partners >= 0]
    affine = spacing[:, None] * mapping.affine[:-1, :-1] / plane.tree.spacing
    depth = flat_surface(places[:, 1:].mean(0), places[:, 0].mean(), affine[0] @ np.linalg.inv(affine[1:]))
    return _Pairs(links, np.full(len(links), _FIRST_GUESS), affine[1:], probability).around(
        problem, depth, stack
    )


def _by_images(problem: Problem) -> InStack | Refusal:
    """By the objects that each shows, which hold at any magnification and in any stain; or else by pixels."""
    from .pixel_planes import search_by_pixels

    if not isinstance(found := _by_cuts(problem), Refusal):
        return found
    if isinstance(by_pixels := search_by_pixels(problem), Refusal):
        return by_pixels
    return InStack.on(by_pixels[0], Registration(flow=by_pixels[1]))


def _by_cuts(problem: Problem) -> InStack | Refusal:
    """From the objects that each image shows by itself."""
    from ..region_pose import flow_of, objects_alone

    a, b = in_threads(objects_alone, (problem.a, problem.b))
    cuts = Problem.whole(a, b, problem.settings)
    if isinstance(found := _search(cuts), Refusal):
        return found
    of_cuts, section = (Section.of(each, found.hypothesis.depth, 0) for each in (cuts, problem))
    if not (start := _Pairs.of(found).start(of_cuts)):
        return Refusal.NO_PAIRS
    flow = flow_of([start.pieces[0].warp()], of_cuts.problem.a, of_cuts.problem.b)
    return InStack.on(section, Registration(flow=replace(flow, probability=found.probability)))


def _by_pins(problem: Problem) -> InStack | None:
    """Whatever two planes would give, on the section through the pinned regions."""
    side = int(problem.b.ndim == 3)
    pinned = Cloud((problem.a, problem.b)[side], np.unique(problem.pinned[:, side]))
    if len(pinned) < 2:
        return None
    section = Section.of(problem, surface_through(pinned.points, half_depth(pinned)), half_depth(pinned))
    start = register(section.problem)
    return None if isinstance(start, Refusal) else InStack.on(section, start)

"""`register_plane`: find where a plane lies in a stack, and cut the sections that it is matched against."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..._kernels import in_threads
from ...problem import Problem
from ...tree.sections import section_of
from ...tree.tree import Tree
from ..judge import Accepted, Refusal
from ..mapping import DisplacementField, Mapping
from ..objects.cloud import Cloud
from ..register import Registration, object_levels, pins_among, register
from .plane_search import PlanePose, search_plane, surface_through
from .profiles import half_depth

# The sections just above and below serve objects that the surface grazes: how far off they lie, in half
# depths but at least one plane, and the odds of each against the surface itself.
_BESIDE, _ODDS_BESIDE = 0.3, 0.1
_KNOTS = 32  # along the plane, of its map into the stack


@dataclass(frozen=True, eq=False)
class Section:
    """A problem between a plane and a stack, as one between two planes.

    Attributes
    ----------
    problem : Problem
        With a section in place of the stack.
    side : int
        0 if the stack is A, and 1 if it is B.
    nodes : int array
        The stack's node for each of the section's, or -1.
    depth : DisplacementField
        From (row, column) to depth, in the units of the stack's spacing.
    """

    problem: Problem
    side: int
    stack: Tree
    nodes: np.ndarray
    depth: DisplacementField

    @classmethod
    def of(cls, problem: Problem, depth: DisplacementField, reach: float) -> "Section":
        """`reach` is as for `section_of`."""
        side = int(problem.b.ndim == 3)
        whole = problem if side else problem.swapped()
        tree, nodes = section_of(whole.b, depth.__call__, reach)
        section = cls(problem, side, whole.b, nodes, depth)
        flat = replace(whole, b=tree, allowed_b=whole.allowed_b[nodes], evidence=None)
        pinned, rejected = (section.within(pairs)[0] for pairs in (problem.pinned, problem.rejected))
        flat = replace(flat if side else flat.swapped(), pinned=pinned, rejected=rejected)
        return replace(section, problem=flat)

    def within(self, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The links to the stack that end in this section, with the section's nodes; and which they are."""
        own, links = np.full(len(self.stack) + 1, -1), links.copy()
        own[self.nodes] = np.arange(len(self.nodes))
        links[:, self.side] = own[links[:, self.side]]
        kept = links[:, self.side] >= 0
        return links[kept], kept

    def lifted(self, flat: Mapping) -> Mapping:
        """The map between the plane and this section, as one between the plane and the stack."""
        flat, spacing = flat if self.side else flat.inverse, np.array(self.stack.spacing)
        low, high = (self.problem.a if self.side else self.problem.b).bounds

        def in_stack(pixels: np.ndarray) -> np.ndarray:
            return np.c_[self.depth(pixels * spacing[1:]) / spacing[0], pixels]

        counts = np.maximum(flat.forward.offsets.shape[:2], _KNOTS)
        step = (high - low) / (counts - 1)
        knots = low + np.indices(tuple(counts)).reshape(2, -1).T * step
        affine = np.r_[self.depth.affine[:1] * np.r_[spacing[1:], 1] / spacing[0] @ flat.affine, flat.affine]
        offsets = in_stack(flat(knots)) - knots @ affine[:-1, :-1].T - affine[:-1, -1]
        mapping = replace(
            flat,
            forward=DisplacementField(affine, step, offsets.reshape(*counts, 3), low),
            backward=flat.backward.from_any_depth(),
            points_b=in_stack(flat.points_b),
            shape_b=self.stack.shape,
            spacing_b=self.stack.spacing,
        )
        return mapping if self.side else mapping.inverse


@dataclass(frozen=True, eq=False)
class InStack(Registration):
    """How a plane lies on each of some sections, with the log odds of each against the first."""

    sections: list[tuple[Section, Registration, float]] = field(default_factory=list)

    @classmethod
    def on(cls, section: Section, start: Registration) -> "InStack":
        return cls(flow=start.flow, warning=start.warning, sections=[(section, start, 0.0)])


def register_plane(problem: Problem) -> InStack | Refusal:
    """`register`, where one side is 2D and the other 3D."""
    found = _by_objects(problem) if problem.a.n_masks and problem.b.n_masks else _by_cuts(problem)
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


def _start(section: Section, found: Accepted[PlanePose]) -> Registration | None:
    pose, way = found.hypothesis, 2 * section.side - 1
    links, kept = section.within(pose.links()[0][:, ::way])
    if 2 * len(links) < len(pose):
        return None
    jacobian = np.linalg.matrix_power(pose.affine.linear, way)
    return Registration.of_links(section.problem, links, pose.belief[kept], jacobian, found.probability)


def _by_objects(problem: Problem) -> InStack | Refusal:
    if isinstance(found := _search(problem), Refusal):
        return found
    depth, profiles = found.hypothesis.depth, found.hypothesis.profiles
    stack, sections = profiles.stack.tree, []
    beside = max(_BESIDE * profiles.half_depth, stack.spacing[0] * stack.has_pixels)
    for offset in (0, -beside, beside):
        section = Section.of(problem, depth._replace(offsets=depth.offsets + offset), profiles.half_depth)
        if start := _start(section, found):
            sections.append((section, start, float(np.log(_ODDS_BESIDE)) if offset else 0.0))
    return InStack(sections=sections) if sections else Refusal.NO_PAIRS


def _by_cuts(problem: Problem) -> InStack | Refusal:
    """From the objects that each image shows by itself."""
    from ..region_pose import flow_of, objects_alone

    a, b = in_threads(objects_alone, (problem.a, problem.b))
    cuts = Problem.whole(a, b, problem.settings)
    if isinstance(found := _search(cuts), Refusal):
        return found
    of_cuts, section = (Section.of(each, found.hypothesis.depth, 0) for each in (cuts, problem))
    if not (start := _start(of_cuts, found)):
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

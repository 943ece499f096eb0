"""A problem between a plane and a stack, as one between two planes."""

from dataclasses import dataclass, replace

import numpy as np

from ...problem import Problem
from ...tree.sections import section_of
from ...tree.tree import Tree
from ..mapping import DisplacementField, Mapping

_KNOTS = 32  # along the plane, of its map into the stack


@dataclass(frozen=True, eq=False)
class Section:
    """The cut through a stack along one surface.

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

"""Search for the surface along which a plane cuts a stack, and for its pose there."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...progress import report
from ...settings import Settings
from ...tree.points import tree_of_points
from ..judge import Accepted, Refusal, Trial, judge
from ..mapping import DisplacementField
from ..objects.cloud import Cloud
from ..objects.object_pose import ObjectPose
from ..objects.propagation import Propagator
from ..objects.triangle_hashing import Seeds, TriangleIndex, in_place, permitted, shifted, through
from .depth import TILT, DepthFit, flat_surface, has_sizes
from .profiles import Profiles
from .screening import Guesses, screened

# Objects of the plane to start from, neighbours that make triangles, how much the corners' looks count,
# and about how many guesses to screen. Cheap and specific first.
_ROUNDS = (100, 4, 1.0, 6000), (200, 6, 0.5, 60_000), (200, 6, 0.0, 150_000)
_MAX_TRIANGLES = 2_000_000
_LEVELS_APART = 0.4  # half depths between the planes whose triangles are looked at
_SPARSER = 0.55, 2.5  # how the gaps between the plane's objects may compare with those between profiles
_FINALISTS = 8
_MOST_REFITS = 6
_LEAD = 1.5  # times the evidence of any rival
_AGREEING = 0.3  # the share of the same partners, from which two poses are no rivals
_FEWEST = 5  # objects
_SEARCHED, _IF_GIVEN = 14.0, 7.0  # as between two planes


@dataclass(frozen=True, eq=False, kw_only=True)
class PlanePose(ObjectPose):
    """Pairs of the plane's objects and of the `profiles` that lie along the surface `depth`.

    `depth` takes (row, column) to depth, all in the units of the stack's spacing.
    """

    profiles: Profiles
    depth: DisplacementField

    @cached_property
    def partners(self) -> np.ndarray:
        """(n,) the object of the stack in each pair."""
        return self.profiles.owners[self.b.nodes[self.pairs[:, 1]]]

    @cached_property
    def both_ways(self) -> tuple["PlanePose", "PlanePose"]:
        """Every pose claims the plane, so rivals always meet there."""
        return self, self

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        return np.c_[self.a.nodes[self.pairs[:, 0]], self.profiles.stack.nodes[self.partners]], self.belief

    def tried_at(self, other: ObjectPose) -> Trial:
        """Two poses agree if they choose the same objects, at whatever depth they cut them."""
        (places, fits), rows = super().tried_at(other), self.rows_of(other.pairs[:, 0])
        centres = self.profiles.stack.points[self.partners[rows]]
        return Trial(np.where(rows[:, None] >= 0, centres, np.c_[self.depth(places), places]), fits)


def search_plane(
    plane: Cloud, stack: Cloud, settings: Settings, pins: np.ndarray
) -> Accepted[PlanePose] | Refusal:
    """Where the objects of a plane lie among those of a stack. `pins` are (P, 2) pairs of the two."""
    if min(len(plane), len(stack)) < _FEWEST:
        return Refusal.TOO_FEW
    return _Search(plane, Profiles.of(stack), settings, pins).run()


def surface_through(points: np.ndarray, half_depth: float) -> DisplacementField:
    """The likeliest flat surface that cuts objects with these (n, 3) centres."""
    middle = points.mean(0)
    depths, places = points[:, 0] - middle[0], points[:, 1:] - middle[1:]
    ridge = (half_depth / 2 / TILT) ** 2 * np.eye(2)
    return flat_surface(middle[1:], middle[0], np.linalg.solve(places.T @ places + ridge, depths @ places))


class _Search:
    def __init__(self, plane: Cloud, profiles: Profiles, settings: Settings, pins: np.ndarray) -> None:
        self.plane, self.profiles, self.settings, self.pins = plane, profiles, settings, pins
        self.rng, self.sizes = np.random.default_rng(0), has_sizes(plane, profiles)
        self.poses: list[PlanePose] = []
        stride = max(round(_LEVELS_APART * profiles.half_depth / profiles.step), 1)
        self.levels = np.unique(profiles.levels)[::stride]
        # The surface is fitted to the very objects that then give the evidence, which must pay for that.
        tilts = 1 + len(plane) * (2 * TILT * profiles.pitch / (stride * profiles.step)) ** 2
        self.surfaces = float(np.log(len(self.levels) * tilts))
        self.searched = float(np.log(len(plane) * len(profiles) / (profiles.levels[-1] + 1))) + _SEARCHED

    def run(self) -> Accepted[PlanePose] | Refusal:
        self._try(self._in_place(), self.sizes, 2)
        if len(self.pins) > 1:
            self._try(self._through_pins(), self.sizes, 2)
        for centres, reach, looks, count in _ROUNDS[0 if self.sizes else -1 :]:
            self._try(self._triangles(centres, reach, looks, count), looks > 0, _FINALISTS)
            found = self._judged()
            best = None if isinstance(found, Refusal) else found.hypothesis
            if best and best.evidence > 2 * (self.searched + self.surfaces):
                break
        return (
            found if isinstance(found, Refusal) else replace(found, hypothesis=self._bent(found.hypothesis))
        )

    def _judged(self) -> Accepted[PlanePose] | Refusal:
        """The verdict, once the best pose has faced itself moved on by one object."""
        if not isinstance(found := judge(self.poses), Refusal):
            pose = found[0].hypothesis
            middle = np.argmin(np.linalg.norm(pose.points[0] - pose.points[0].mean(0), axis=1), keepdims=True)
            seeds = shifted(pose, middle, pose.b.neighbours[pose.pairs[middle[0], 1]])
            guesses = Guesses.level(seeds, pose.depth(seeds.landings)[:, 0])
            guesses.terms[:, 1:, 0] = pose.depth.affine[0, :2] @ pose.affine.linear
            self._try(guesses, self.sizes, 2, decoy=True)
            found = judge(self.poses)
        if isinstance(found, Refusal):
            return found
        rivalled = any(self._rivals(other, found[0].hypothesis) for other in self.poses)
        return Refusal.AMBIGUOUS if rivalled else found[0]

    def _rivals(self, other: PlanePose, best: PlanePose) -> bool:
        """Whether `other` beats chance too, with other partners for the same objects, and is not far behind.

        A stack offers a lattice so many poses that the best of them may well beat the few that were tried.
        """
        rows = best.rows_of(other.pairs[:, 0])
        same = (best.partners[rows] == other.partners)[rows >= 0]
        told = best.pins > other.pins or (self.settings.aligned and best.given and not other.given)
        strong = other.evidence > max(other.needed, best.evidence / _LEAD)
        return bool(strong and not told and 2 * len(same) > len(other) and same.mean() < _AGREEING)

    def _at_every_depth(self, seeds: Seeds, depths: np.ndarray) -> Guesses:
        rows = np.arange(len(seeds.objects)).repeat(len(depths))
        return Guesses.level(seeds.where(rows), np.tile(depths, len(seeds.objects)))

    def _in_place(self) -> Guesses:
        seeds = in_place(self.plane, self.rng.permutation(len(self.plane))[:20])
        return self._at_every_depth(seeds, self.profiles.top + self.levels * self.profiles.step)

    def _through_pins(self) -> Guesses:
        """Each two of the first pins, since the surface need not be flat nor the tissue rigid."""
        rows, stack = np.argwhere(~np.eye(min(len(self.pins), 12), dtype=bool)), self.profiles.stack
        above = Cloud(tree_of_points(stack.points[:, 1:]), np.arange(len(stack)))
        seeds = through(self.plane, above, self.pins[rows, 0], self.pins[rows, 1])
        guesses = self._at_every_depth(seeds, np.linspace(-1, 1, 7) * self.profiles.half_depth)
        guesses.terms[:, 0, 0] += np.tile(stack.points[self.pins[rows[:, 0], 1], 0], 2).repeat(7)
        return guesses

    def _triangles(self, centres: int, reach: int, looks: float, count: int) -> Guesses:
        """Triangles of the plane on their look-alikes in planes of the stack: a tilt hardly changes those."""
        plane, profiles, each = self.plane, self.profiles, reach * (reach - 1) // 2
        targets = self.rng.permutation(np.flatnonzero(np.isin(profiles.levels, self.levels)))
        index = TriangleIndex(profiles, np.sort(targets[: _MAX_TRIANGLES // each]), reach, looks)
        starts = self.rng.permutation(len(plane))[:centres]
        own, theirs = index.look_alikes(plane, starts, int(np.clip(count / (2 * each * len(starts)), 1, 100)))
        level = np.ptp(profiles.levels[theirs], axis=1) == 0
        seeds = through(plane, profiles, own[level], theirs[level])
        sparser = np.sqrt(abs(np.linalg.det(seeds.jacobians))) * plane.pitch / profiles.pitch
        guesses = Guesses.level(seeds, profiles.top + profiles.levels[theirs[level, 0]] * profiles.step)
        return guesses.where((_SPARSER[0] < sparser) & (sparser < _SPARSER[1]))

    def _try(self, guesses: Guesses, sizes: bool, count: int, decoy: bool = False) -> None:
        """Follow up the `count` most promising guesses that no earlier pose accounts for."""
        guesses = guesses.where(permitted(guesses.seeds.jacobians, self.settings))
        guesses = screened(guesses, self.plane, self.profiles, sizes=sizes)
        for pose in self.poses:
            guesses = guesses.where(~self._accounts_for(pose, guesses))
        for _ in range(count):
            if not len(guesses.objects):
                break
            new = self._followed(guesses.surface(0), guesses.seeds.where(np.arange(1)))
            guesses = guesses.where(np.arange(1, len(guesses.objects)))
            if new is not None:
                self._keep(new, decoy)
                guesses = guesses.where(~self._accounts_for(new, guesses))

    def _accounts_for(self, pose: PlanePose, guesses: Guesses) -> np.ndarray:
        """Which guesses are this very pose, and promise no more than it found."""
        places = pose.warp(self.plane.points[guesses.objects])
        turned = np.linalg.norm(guesses.seeds.jacobians - pose.affine.linear, axis=(1, 2))
        return (
            (np.linalg.norm(places - guesses.terms[:, 0, 1:], axis=1) < self.profiles.pitch / 2)
            & (abs(pose.depth(places)[:, 0] - guesses.terms[:, 0, 0]) < self.profiles.half_depth)
            & (turned < pose.affine.scale / 4)
            & (guesses.evidence < 2 * pose.evidence)
        )

    def _followed(self, depth: DisplacementField, seed: Seeds) -> PlanePose | None:
        """Spread a seed along the surface, and refit that to the pairs, for as long as the evidence grows."""
        if (best := self._spread(depth, seed)) is None:
            return None
        for _ in range(_MOST_REFITS):
            pose = self._spread(DepthFit(best, self.profiles, best.depth).flat(), _middle(best))
            if pose is None or pose.evidence < best.evidence + 1:
                return pose if pose and pose.evidence > best.needed else best
            best = pose
        return best

    def _bent(self, best: PlanePose) -> PlanePose:
        """The accepted pose on the surface that fits it best, which may bend as the tissue did."""
        for _ in range(_MOST_REFITS):
            fit = DepthFit(best, self.profiles, best.depth)
            bent = fit.bent()
            pose = self._spread(bent or fit.flat(), _middle(best))
            if bent is None or pose is None or pose.evidence < best.evidence + 1:
                return best if best.depth.offsets.any() else replace(best, depth=fit.flat())
            best = replace(pose, given=best.given)
        return best

    def _spread(self, depth: DisplacementField, seed: Seeds) -> PlanePose | None:
        report("Finding the plane")
        section = Cloud(self.profiles.tree, self.profiles.along(depth))
        if len(section) < _FEWEST:
            return None
        pose = Propagator(self.plane, section).grow(seed, 0)
        return PlanePose(**vars(pose), profiles=self.profiles, depth=depth) if len(pose) > 2 else None

    def _keep(self, pose: PlanePose, decoy: bool) -> None:
        rows = pose.rows_of(self.pins[:, 0])
        pins = int(((rows >= 0) & (pose.partners[rows] == self.pins[:, 1])).sum())
        drift = np.median(np.linalg.norm(np.subtract(*pose.points), axis=1))
        given = bool(drift < self.plane.pitch / 4 and 2 * len(pose) > len(self.plane))
        needed = self.surfaces + (_IF_GIVEN if given else self.searched)
        self.poses.append(replace(pose, needed=needed, given=given, decoy=decoy, pins=pins))


def _middle(pose: PlanePose) -> Seeds:
    """A seed that starts the pose again from its middle."""
    row = np.argmin(np.linalg.norm(pose.points[0] - pose.points[0].mean(0), axis=1), keepdims=True)
    return Seeds(pose.pairs[row, 0], *pose.warp.at(pose.points[0][row]))

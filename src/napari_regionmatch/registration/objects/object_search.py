"""Search for the pose of each piece of tissue, among the centres, sizes and shapes of objects."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ...settings import Settings
from ...tree.links import no_links
from ...tree.neighbours import nearest
from ..judge import Accepted, Refusal, is_other_turn, judge
from ..landmarks import Landmarks
from .clones import Clones
from .closest_points import whole_on_whole
from .cloud import Cloud
from .growth_seeds import affine_triangles, upright
from .object_pose import ObjectPose
from .outline_overlap import HANDFUL
from .propagation import Propagator
from .resumed_propagation import extended, lonely
from .triangle_hashing import (
    Seeds,
    TriangleIndex,
    among_many,
    around,
    at_landmarks,
    centred,
    flipped,
    in_place,
    shifted,
    through,
    turned,
)


class Round(NamedTuple):
    centres: int  # objects of A to start from
    reach: int  # neighbours that make triangles
    looks: float  # how much the corners' sizes and elongations count
    seeds: int  # about how many to screen


# Cheap and specific first; the last suits cells that move and change shape.
_ROUNDS = (
    Round(60, 3, 1.0, 700),
    Round(150, 5, 1.0, 6000),
    Round(600, 6, 0.5, 25_000),
    Round(150, 6, 0.0, 25_000),
)
_MAX_TRIANGLES = 3_000_000
_MIN_PIECE = 8  # objects
_MAX_PIECES = 12  # found in one round
_IF_GIVEN = 7.0  # the evidence that the given pose needs, if it pairs most objects
_SECOND_TRY = 3.0
_PROMISING = 4.0  # the evidence from a seed's first objects at which it is propagated further
_LEAST_SPREAD = 0.22  # the share of the overlap that a pose with modest evidence must pair
_SEEN_WHOLE = 400  # objects, up to which evenly spread turns come near enough to the true one
_FEW_STREWN = 3000  # centres: among more that lie at random, mergers pile up in the densest spots
_UNDIVIDED = 0.3  # the share below which clones are tried too
_EVERY_SHIFT = 3000  # landings that are tried in a pattern that repeats


def search_objects(
    a: Cloud,
    b: Cloud,
    settings: Settings,
    pins: np.ndarray,
    rounds: int = len(_ROUNDS),
    related: bool = False,
    landmarks: Landmarks | None = None,
) -> list[Accepted[ObjectPose]] | Refusal:
    """The pose of each piece of tissue, the best first. `pins` are (P, 2) pairs of the clouds' objects.

    If the two are known to be `related`, the best pose need not beat chance.
    """
    if min(len(a), len(b)) < 3:
        return Refusal.TOO_FEW
    if len(a) <= len(b):
        search = _Search(a, b, settings, pins, landmarks)
    else:
        search = _Search(b, a, settings, pins[:, ::-1], landmarks and landmarks.inverse)
    found = search.run(rounds)
    if not isinstance(found, Refusal) and rounds > 2 and _may_have_divided(found, settings):
        grown, single = search.among_clones(), found[0].hypothesis
        if not isinstance(grown, Refusal) and len(grown[0].hypothesis.links()[0]) > len(single):
            found = grown
    if isinstance(found, Refusal) and related and search.poses:
        best = max(search.poses, key=lambda pose: pose.evidence + pose.given)
        found = [Accepted(replace(best, given=True), 0.5, False)]
    if isinstance(found, Refusal) or len(a) <= len(b):
        return found
    return [replace(piece, hypothesis=piece.hypothesis.inverse) for piece in found]


def _may_have_divided(found: list[Accepted[ObjectPose]], settings: Settings) -> bool:
    """Whether a pose of single objects pairs so few that they may be just those that did not divide."""
    pose = found[0].hypothesis
    single = not isinstance(pose.a, Clones) and not isinstance(pose.b, Clones)
    return settings.mergers and single and len(found) == 1 and not pose.given and _coverage(pose) < _UNDIVIDED


def _coverage(pose: ObjectPose) -> float:
    """The share of the overlap that a pose pairs."""
    gaps = nearest(pose.b.index, pose.affine(pose.a.points), 1)[0]
    return len(pose) / max(int(np.count_nonzero(gaps < pose.b.pitch)), 1)


class _Search:
    """From the smaller cloud, `a`, into the larger."""

    def __init__(
        self, a: Cloud, b: Cloud, settings: Settings, pins: np.ndarray, landmarks: Landmarks | None = None
    ) -> None:
        self.a, self.b, self.settings, self.pins, self.landmarks = a, b, settings, pins, landmarks
        self.propagator, self.rng = Propagator(a, b), np.random.default_rng(0)
        self.poses: list[ObjectPose] = []
        self.challenged: list[ObjectPose] = []
        # What the best of all wrong poses gathers grows with the log of their number.
        self.needed = float(np.log(len(a) * len(b)) + 6 + 4 * a.tree.ndim)
        # In a sheet, propagation soon stalls at broods that are not among the clones.
        self.least_spread = _LEAST_SPREAD / (4 if isinstance(b, Clones) and a.tree.ndim == 2 else 1)
        self.is_tissue = a.is_tissue and b.is_tissue
        self.shared = 0.0  # what a wrong pose gathers from an outline or layers that the two have in common

    def run(self, rounds: int) -> list[Accepted[ObjectPose]] | Refusal:
        self._try_given_pose()
        if self.poses and self._is_exact(self.poses[0]):
            found = self._judged()
            if not isinstance(found, Refusal) and not found[0].repeats:
                return found
        self._try(centred(self.a, self.b))
        if len(self.pins) > 1:
            self._try_pins()
        if self.landmarks:
            self._try(at_landmarks(self.a, self.b, self.landmarks, self.settings.mirror))
        pieces: list[ObjectPose] = []
        for number, effort in enumerate(_ROUNDS[:rounds]):
            if number == 1 and not pieces:
                self._try(turned(self.a, self.b))
            if number == 2 and not (pieces or self.a.has_outlines) and len(self.b) < _SEEN_WHOLE:
                for pose in filter(len, whole_on_whole(self.a, self.b, self.settings)):
                    self._keep(pose, fewer=len(self.b))
            if number == (2 if self.is_tissue else 3) and not pieces and self.settings.mergers:
                grown = self.among_clones()
                if not isinstance(grown, Refusal):
                    return grown
            for seeds in among_many(self.a, self.b) if number == 3 and not pieces else ():
                self._try(seeds)
                if not isinstance(self._judged(), Refusal):
                    break
            for _ in range(_MAX_PIECES):
                before = len(pieces)
                self._search(effort, pieces)
                self._regrow(self.poses if number and not pieces else [])
                found = self._judged()
                pieces = [] if isinstance(found, Refusal) else [piece.hypothesis for piece in found]
                if len(pieces) <= before or (number == 0 and before == 0):
                    break
            settled = pieces and pieces[0].evidence > (2 if number else 3) * self.needed
            if settled and (number > 0 or min(map(len, self._unexplained(pieces))) < _MIN_PIECE):
                break
        if isinstance(found, Refusal):
            return found
        # In a pattern that repeats, any leftover of A fits any leftover of B.
        return (
            found[:1]
            if found[0].repeats or found[0].hypothesis.is_rigid
            else extended(self.propagator, found)
        )

    def among_clones(self) -> list[Accepted[ObjectPose]] | Refusal:
        """The pose of a tissue whose cells have divided. Either side may be the later one."""
        if len(self.a) <= 3 or not (self.is_tissue or len(self.b) < _FEW_STREWN):
            return Refusal.TOO_FEW
        rivalled = 0.0
        for mothers, daughters in ((self.a, self.b), (self.b, self.a)):
            search = _CloneSearch(mothers, Clones.of(daughters), self.settings, no_links())
            found = search.from_leads([pose.both_ways[mothers is self.b] for pose in self.poses])
            if not isinstance(found, Refusal) and found[0].hypothesis.evidence > 2 * rivalled:
                return [replace(found[0], hypothesis=found[0].hypothesis.both_ways[mothers is self.b])]
            rivalled = max((pose.evidence for pose in search.poses), default=0)
        return Refusal.UNRELATED

    def _is_exact(self, pose: ObjectPose) -> bool:
        """Whether every object sits on its partner, so that only the same pattern could rival the pose."""
        everything = len(pose) > 0.99 * len(self.b) and pose.pins == len(self.pins) + len(
            self.landmarks or ()
        )
        return pose.given and pose.snug and everything and pose.evidence > 2 * self.needed

    def _judged(self) -> list[Accepted[ObjectPose]] | Refusal:
        """The verdict, once every pose that it accepts has faced its decoys."""
        while True:
            found = judge(self.poses)
            best = [] if isinstance(found, Refusal) else [piece.hypothesis for piece in found]
            if found is Refusal.AMBIGUOUS and not self.challenged:
                best = [max(self.poses, key=lambda pose: pose.evidence)]
            waiting = [pose for pose in best if not any(pose.pairs is old.pairs for old in self.challenged)]
            if not waiting:
                return found
            self._challenge(waiting[0])

    def _challenge(self, pose: ObjectPose) -> None:
        """Try the pose moved on by one object and, if that fits too, by any number of them."""
        self.challenged.append(pose)
        middle = np.argmin(np.linalg.norm(pose.points[0] - pose.points[0].mean(0), axis=1), keepdims=True)
        before = len(self.poses)
        self._try(shifted(pose, middle, self._beside(pose, middle[0])), decoy=True)
        if len(self.challenged) == 1 and any(
            d.snug and d.evidence > self.needed for d in self.poses[before:]
        ):
            # The true overlap may be small, so start from the ends of the pose too.
            rows = np.r_[middle, pose.points[0].argmin(0), pose.points[0].argmax(0)]
            self._try(shifted(pose, rows, self.rng.permutation(len(self.b))[:_EVERY_SHIFT]))

    def _beside(self, pose: ObjectPose, row: int) -> np.ndarray:
        """The objects of B next to that of one pair."""
        return self.b.neighbours[pose.pairs[row, 1]]

    def _try_given_pose(self) -> None:
        """As it lies; and flipped within its own outline and layers, to see what those alone would give."""
        starts = self.rng.permutation(len(self.a))[:20]
        pose = self._best_of(in_place(self.a, starts))
        if not len(pose):
            return
        drift = np.median(np.linalg.norm(np.subtract(*pose.points), axis=1))
        if pose.evidence > _IF_GIVEN and not pose.snug:  # the median, since one flip may be the true pose
            self.shared = float(
                np.median([self._best_of(seeds).evidence for seeds in flipped(self.a, starts)])
            )
        self._keep(pose, given=bool(drift < self.a.pitch / 2 and 2 * len(pose) > len(self.b)))

    def _best_of(self, seeds: Seeds) -> ObjectPose:
        """One transform, propagated from those of its seeds that promise most."""
        best = np.argsort(-self.propagator.screen(seeds), kind="stable")[: 3 if len(self.a) < 500 else 1]
        return max(
            (self.propagator.grow(seeds, k, trusted=True) for k in best), key=lambda pose: pose.evidence
        )

    def _try_pins(self) -> None:
        """All the pins together, and each with its nearest few, since they may lie on several pieces."""
        places = self.a.points[self.pins[:, 0]]
        for count in sorted({2, 3, len(places)}):
            rows = nearest(KDTree(places), places[: 200 if count < 4 else 1], count)[1]
            self._try(through(self.a, self.b, self.pins[rows, 0], self.pins[rows, 1]))

    def _search(self, effort: Round, pieces: list[ObjectPose]) -> None:
        open_a, open_b = self._unexplained(pieces)
        clear = bool(pieces) and pieces[0].evidence > 3 * self.needed
        if min(len(open_a), len(open_b)) < (_MIN_PIECE if pieces else 3):
            if clear and len(self.poses) == 1:
                return
            open_a, open_b = self._unexplained([])
        triangles = effort.reach * (effort.reach - 1) // 2
        targets = np.sort(self.rng.permutation(open_b)[: _MAX_TRIANGLES // triangles])
        centres = self.rng.permutation(open_a)[: effort.centres]
        count = min(max(effort.seeds // (2 * triangles * len(centres)), 1), 12)
        if clear:  # leftovers are mostly outside the other field: one try for every few objects will do
            centres, count = centres[: max(len(open_a) // 3, 30)], 1
        self._try(TriangleIndex(self.b, targets, effort.reach, effort.looks).seeds(self.a, centres, count))

    def _regrow(self, poses: list[ObjectPose]) -> None:
        """Start the best few again from their own maps: a growth that began badly then gets further."""
        for pose in sorted(poses, key=lambda pose: -pose.evidence)[:3]:
            if len(pose) >= _MIN_PIECE:
                self._try(around(pose))

    def _try(self, seeds: Seeds, decoy: bool = False) -> None:
        """Propagate the most promising seeds that no earlier pose accounts for."""
        seeds = seeds.within(self.settings)
        evidence = self.propagator.screen(seeds)
        order = np.argsort(-evidence, kind="stable")
        order = order[evidence[order] > _PROMISING][:2000]
        known = np.zeros(len(order), bool)
        promising = seeds.where(order)
        for pose in self.poses if len(order) else ():
            known |= self._accounts_for(pose, promising, evidence[order])
        budget = 5 * len(self.a) + 2000
        for _ in range(25):
            if known.all() or budget < 0:
                break
            k = int(np.argmin(known))
            pose = self.propagator.grow(promising, k)
            known[k] = True
            if len(pose):
                self._keep(pose, decoy=decoy)
                known |= self._accounts_for(pose, promising, evidence[order])
                budget -= len(pose)

    def _keep(self, pose: ObjectPose, given: bool = False, decoy: bool = False, fewer: int = 1) -> None:
        """`fewer` says by what factor its source tries fewer poses than a full search."""
        rows = pose.rows_of(self.pins[:, 0])
        pins = int(((rows >= 0) & (pose.pairs[rows, 1] == self.pins[:, 1])).sum())
        if self.landmarks:
            pins += int((self.landmarks.misses(pose.warp) < self.b.pitch / 2).sum())
        few = self.a.has_outlines and len(self.b) <= HANDFUL  # their outlines have had a try already
        needed = _IF_GIVEN + _SECOND_TRY * few if given else self.needed - float(np.log(fewer))
        # Modest evidence from one spot, while most of the overlap stays unpaired, is a fluke.
        if needed < pose.evidence < 2 * self.needed and _coverage(pose) < self.least_spread:
            needed = 2 * self.needed
        self.poses.append(replace(pose, needed=needed + 2 * self.shared, given=given, decoy=decoy, pins=pins))

    def _accounts_for(self, pose: ObjectPose, seeds: Seeds, evidence: np.ndarray) -> np.ndarray:
        """Which seeds start from this very pose, and promise no more than it found."""
        near = np.c_[seeds.objects, self.a.neighbours[seeds.objects, :6]]
        steps = self.a.points[near] - self.a.points[seeds.objects, None]
        landings = seeds.landings[:, None] + np.einsum("kij,knj->kni", seeds.jacobians, steps)
        rows = pose.rows_of(near)
        close = np.linalg.norm(landings - pose.points[1][rows], axis=2) < 0.6 * self.b.pitch
        return (2 * (close & (rows >= 0)).sum(1) > (rows >= 0).sum(1)) & (evidence <= pose.evidence)

    def _unexplained(self, pieces: list[ObjectPose]) -> tuple[np.ndarray, np.ndarray]:
        """The objects of A, and of B, with no paired object near them."""
        pairs = np.concatenate([np.empty((0, 2), int), *(piece.pairs for piece in pieces)])
        return lonely(self.a, pairs[:, 0], 0), lonely(self.b, pairs[:, 1], 0)


class _CloneSearch(_Search):
    """From mothers into the clones of the other side."""

    b: Clones

    def from_leads(self, leads: list[ObjectPose]) -> list[Accepted[ObjectPose]] | Refusal:
        """`leads` are poses of single objects, which may have paired just those that did not divide."""
        searched = self.needed
        self._regrow(leads)
        for source in (upright, affine_triangles):
            seeds = source(self.a, self.b)
            few = source is upright and len(self.a) <= HANDFUL
            self.needed = float(np.log1p(len(seeds.objects))) + _IF_GIVEN if few else searched
            self._try(seeds)
            self._regrow(self.poses)
            # In layered tissue, any pose that keeps the layers fits somewhat. The runners-up show how well.
            ranked = sorted(self.poses, key=lambda pose: -pose.evidence)
            wrong = [
                pose.evidence for pose in ranked if pose.evidence < searched or is_other_turn(pose, ranked[0])
            ]
            needed = 2 * np.mean(wrong[1:3]) + 4 if len(wrong) > 2 else 0
            self.poses = [replace(pose, needed=max(pose.needed, needed)) for pose in self.poses]
            if not isinstance(found := self._judged(), Refusal):
                return extended(self.propagator, found[:1], self.poses)[:1]
        return found

    def _beside(self, pose: ObjectPose, row: int) -> np.ndarray:
        rows = pose.rows_of(self.a.neighbours[pose.pairs[row, 0]])
        return pose.pairs[rows[rows >= 0], 1]

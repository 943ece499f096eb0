"""Search for the pose of each piece of tissue, and judge it against chance and against its rivals."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ...settings import Settings
from ..fitting import Warp, nearest
from .cloud import Cloud
from .propagation import Patch, Propagator
from .resumed_propagation import extended, lonely
from .triangle_hashing import Seeds, TriangleIndex, centred, in_place, through

UNRELATED = "no arrangement of objects agrees better than chance would"
AMBIGUOUS = "the pattern repeats, so several poses fit equally well; pin a few pairs to choose one"


class Round(NamedTuple):
    centres: int  # objects of A to start from
    reach: int  # neighbours that make triangles
    looks: float
    seeds: int  # about how many to screen


# Cheap and specific first; the last suits cells that move and change shape.
_ROUNDS = (
    Round(60, 3, 1.0, 700),
    Round(150, 5, 1.0, 6000),
    Round(600, 6, 0.5, 25_000),
    Round(150, 6, 0.0, 25_000),
)
_MAX_TRIANGLES = 3_000_000
_MIN_PIECE = 8


class Search:
    """The search between two clouds, `a` being the smaller. `pins` are (P, 2) pairs of their objects."""

    def __init__(self, a: Cloud, b: Cloud, settings: Settings, pins: np.ndarray) -> None:
        self.a, self.b, self.settings, self.pins = a, b, settings, pins
        self.propagator, self.rng = Propagator(a, b), np.random.default_rng(0)
        self.patches: list[Patch] = []
        self.given: Patch | None = None
        # What the best of all wrong poses gathers grows with the log of their number.
        self.bar = self.chance = np.log(len(a) * len(b)) + 6 + 4 * a.tree.ndim

    def run(self) -> tuple[list[Patch], str]:
        """The pieces found, best first, or none and the reason."""
        self._try_given_pose()
        given = self.given if self.given and self._pins_kept(self.given) == len(self.pins) else None
        if given and len(given.pairs) > 0.99 * len(self.b) and given.evidence > 4 * len(self.b) + self.chance:
            return [given], ""  # every object sits on its partner: another pose could at best tie
        self._try(centred(self.a, self.b))
        if len(self.pins) > 1:
            self._try_pins()
        pieces: list[Patch] = []
        for number, effort in enumerate(_ROUNDS):
            for _ in range(12):
                before = len(pieces)
                self._search(effort, pieces)
                pieces, ambiguous = self._judge()
                if len(pieces) <= before or (number == 0 and before == 0):
                    break
            settled = pieces and pieces[0].evidence > (2 if number else 3) * self.chance
            if settled and (number > 0 or min(map(len, self._unexplained(pieces))) < _MIN_PIECE):
                break
        if not pieces:
            return [], AMBIGUOUS if ambiguous else UNRELATED
        return (pieces if ambiguous else extended(self.a, self.b, self.propagator, pieces)), ""

    def _try_given_pose(self) -> None:
        seeds = in_place(self.a, self.rng.permutation(len(self.a))[:20])
        best = np.argsort(-self.propagator.screen(seeds), kind="stable")[: 3 if len(self.a) < 500 else 1]
        patch = max(
            (self.propagator.grow(seeds, k, trusted=True) for k in best), key=lambda patch: patch.evidence
        )
        if len(patch.pairs):
            self.patches.append(patch)
            self.given = patch if self._drift(patch) < 0.5 else None

    def _try_pins(self) -> None:
        """All the pins together, and each with its nearest few, since they may lie on several pieces."""
        places = self.a.points[self.pins[:, 0]]
        for count in sorted({2, 3, len(places)}):
            rows = nearest(KDTree(places), places[: 200 if count < 4 else 1], count)[1]
            self._try(through(self.a, self.b, self.pins[rows, 0], self.pins[rows, 1]))

    def _search(self, effort: Round, pieces: list[Patch]) -> None:
        open_a, open_b = self._unexplained(pieces)
        clear = bool(pieces) and pieces[0].evidence > 3 * self.chance
        if min(len(open_a), len(open_b)) < (_MIN_PIECE if pieces else 3):
            if clear or not pieces:
                return
            open_a, open_b = self._unexplained([])
        triangles = effort.reach * (effort.reach - 1) // 2
        targets = np.sort(self.rng.permutation(open_b)[: _MAX_TRIANGLES // triangles])
        centres = self.rng.permutation(open_a)[: effort.centres]
        count = min(max(effort.seeds // (2 * triangles * len(centres)), 1), 12)
        if clear:  # leftovers are mostly outside the other field: one try for every few objects will do
            centres, count = centres[: max(len(open_a) // 3, 30)], 1
        self._try(TriangleIndex(self.b, targets, effort.reach, effort.looks).seeds(self.a, centres, count))

    def _try(self, seeds: Seeds) -> None:
        """Grow the most promising seeds that no earlier patch accounts for."""
        seeds = seeds.within(self.settings)
        evidence = self.propagator.screen(seeds)
        order = np.argsort(-evidence, kind="stable")
        order = order[evidence[order] > 4][:2000]
        known = np.zeros(len(order), bool)
        promising = seeds.where(order)
        for patch in self.patches:
            known |= self._accounts_for(patch, promising, evidence[order])
        budget = 5 * len(self.a) + 2000
        for _ in range(25):
            if known.all() or budget < 0:
                break
            k = int(np.argmin(known))
            patch = self.propagator.grow(promising, k)
            known[k] = True
            if len(patch.pairs):
                self.patches.append(patch)
                known |= self._accounts_for(patch, promising, evidence[order])
                budget -= len(patch.pairs)

    def _accounts_for(self, patch: Patch, seeds: Seeds, evidence: np.ndarray) -> np.ndarray:
        """Which seeds start from the patch's own pose, and promise no more than it found."""
        partners = self._partners(patch)
        around = np.c_[seeds.objects, self.a.neighbours[seeds.objects, :6]]
        steps = self.a.points[around] - self.a.points[seeds.objects, None]
        landings = seeds.landings[:, None] + np.einsum("kij,knj->kni", seeds.jacobians, steps)
        close = np.linalg.norm(landings - self.b.points[partners[around]], axis=2) < 0.6 * self.b.pitch
        paired = partners[around] >= 0
        return (2 * (close & paired).sum(1) > paired.sum(1)) & (evidence <= patch.evidence)

    def _judge(self) -> tuple[list[Patch], bool]:
        """Accept, best first, the patches that beat chance, claim new ground and have no close rival."""
        self.bar = max(self.chance, 2 * self._typical_failure() + 4)
        credible = [patch for patch in self.patches if self._margin(patch) > 0 and not self._is_fluke(patch)]
        credible.sort(key=lambda patch: (self._pins_kept(patch), self._margin(patch)), reverse=True)
        pieces: list[Patch] = []
        ambiguous = False
        claimed = np.zeros((2, len(self.b)), bool)
        for patch in credible:
            fresh = ~(claimed[0, patch.pairs[:, 0]] | claimed[1, patch.pairs[:, 1]])
            if claimed.any() and (fresh.mean() < 0.6 or patch.evidence * fresh.mean() < 1.3 * self.bar):
                continue
            rivals = [
                other
                for other in self.patches
                if self._ties(other, patch) and self._contradicts(other, patch)
            ]
            if rivals and not any(self._contradicts(other, piece) for other in rivals for piece in pieces):
                tied = [patch, *rivals]
                if not self._given_wins(tied):
                    ambiguous |= patch.evidence > 2 * self.chance
                    claimed[0, patch.pairs[:, 0]] = claimed[1, patch.pairs[:, 1]] = True
                    continue
                patch = self.given or patch
                fresh = ~(claimed[0, patch.pairs[:, 0]] | claimed[1, patch.pairs[:, 1]])
            pieces.append(patch._replace(pairs=patch.pairs[fresh], belief=patch.belief[fresh]))
            claimed[0, patch.pairs[:, 0]] = claimed[1, patch.pairs[:, 1]] = True
        return pieces, ambiguous

    def _typical_failure(self) -> float:
        """How well wrong poses do here. In evenly packed tissue, the right one has more to beat."""
        ranked = sorted(self.patches, key=lambda patch: -patch.evidence)
        failed = [
            patch.evidence
            for patch in ranked
            if patch.evidence < self.chance + 8
            and np.linalg.norm(patch.jacobian - ranked[0].jacobian)
            > 0.25 * np.linalg.norm(ranked[0].jacobian)
        ]
        return failed[2] if len(failed) > 2 else 0.0

    def _margin(self, patch: Patch) -> float:
        """The given pose is one guess, not the best of many, so it needs less if it pairs most objects."""
        favoured = patch is self.given and 2 * len(patch.pairs) > len(self.b)
        return patch.evidence - (7 if favoured else self.bar)

    def _is_fluke(self, patch: Patch) -> bool:
        """Whether modest evidence comes from one spot, while most of the overlap stays unpaired."""
        if patch.evidence > 2 * self.bar:
            return False
        sources, targets = self.a.points[patch.pairs[:, 0]], self.b.points[patch.pairs[:, 1]]
        landed = Warp.fit(sources, targets, patch.belief, patch.jacobian, window=0).rigidly(self.a.points)
        overlaid = np.count_nonzero(nearest(self.b.index, landed, 1)[0] < self.b.pitch)
        return bool(len(patch.pairs) < 0.22 * overlaid)

    def _ties(self, other: Patch, patch: Patch) -> bool:
        lead = self._margin(patch) - self._margin(other)
        return self._pins_kept(other) >= self._pins_kept(patch) and lead < 5 + 0.2 * patch.evidence

    def _contradicts(self, first: Patch, second: Patch) -> bool:
        """Whether two patches claim the same objects, of A or of B, for different partners."""
        agreed = np.count_nonzero(self._partners(second)[first.pairs[:, 0]] == first.pairs[:, 1])
        shared = max(np.isin(first.pairs[:, side], second.pairs[:, side]).sum() for side in (0, 1))
        return bool(shared > 0.4 * min(len(first.pairs), len(second.pairs)) and agreed < 0.3 * shared)

    def _given_wins(self, tied: list[Patch]) -> bool:
        if self.given is None or self._margin(self.given) <= 0 or self._drift(self.given) > 0.3:
            return False
        pairs, evidence = max(len(patch.pairs) for patch in tied), max(patch.evidence for patch in tied)
        return len(self.given.pairs) >= 0.95 * pairs and self.given.evidence >= 0.7 * evidence

    def _unexplained(self, pieces: list[Patch]) -> tuple[np.ndarray, np.ndarray]:
        """The objects of A, and of B, with no paired object near them."""
        pairs = np.concatenate([np.empty((0, 2), int), *(piece.pairs for piece in pieces)])
        return lonely(self.a, pairs[:, 0], 0), lonely(self.b, pairs[:, 1], 0)

    def _partners(self, patch: Patch) -> np.ndarray:
        partners = np.full(len(self.a), -1)
        partners[patch.pairs[:, 0]] = patch.pairs[:, 1]
        return partners

    def _pins_kept(self, patch: Patch) -> int:
        if not len(self.pins):
            return 0
        return int((self._partners(patch)[self.pins[:, 0]] == self.pins[:, 1]).sum())

    def _drift(self, patch: Patch) -> float:
        """How far the typical object moved, in pitches."""
        moves = self.b.points[patch.pairs[:, 1]] - self.a.points[patch.pairs[:, 0]]
        return float(np.median(np.linalg.norm(moves, axis=1))) / self.a.pitch

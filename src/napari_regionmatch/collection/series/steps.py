"""Match the images of a series with each other: neighbours first, and then over the gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, logit

from ...dispatch import solve
from ...matching.result import Matching, fields_of
from ...problem import Prior, Problem
from ...registration.mapping import DisplacementField, Mapping
from ...registration.transforms import Affine
from ...settings import Settings
from ...tree.links import among
from ...tree.regions import Regions
from ...tree.tree import Tree
from ..workers import ParallelMap, parallel_map
from .evidence import SURE, Headings, Motion, Moves, is_one_to_one, pooled_priors
from .stored_trees import in_memory

Pair = tuple[int, int]

CORRUPT = "an image fits neither neighbour, though those fit each other"
_BETTER = 1.5  # times the score of a link, from which one match clearly beats another
_NEARBY = 2  # steps on either side, against which a step is judged
_FEWEST_TO_JUDGE = 10  # links
_DOUBTFUL = 0.01  # the share of a step's outcomes that are expected to be wrong
_ROUNDS = 3
_ANCHORS, _ANCHORS_AROUND = 30, 3  # sure links that hold a map: over the whole field, and at each loose end


@dataclass(eq=False)
class SeriesSolver:
    """Fills in `matchings`, which are keyed by the positions of their two images."""

    trees: Sequence[Tree]
    settings: Settings
    gap: int
    weights: dict[str, float]
    matchings: dict[Pair, Matching] = field(default_factory=dict)
    run: ParallelMap = parallel_map

    def solve(self) -> dict[Pair, Matching]:
        """Match all pairs. The steps of a movie also inform each other."""
        self.matchings = self._matched(
            {pair: self._problem(pair) for pair in self.pairs(1)}, "Matching images"
        )
        if self.settings.tracking:
            self._follow_jumps()
            self._drop_corrupt_images()
            self._reconsider()
        self.bridge()
        return self.matchings

    def pairs(self, span: int) -> list[Pair]:
        """The positions of the images that lie so far apart."""
        return [(k, k + span) for k in range(len(self.trees) - span)]

    def solve_again(self, pair: Pair) -> None:
        """Match one pair anew, holding to its corrections."""
        self.matchings |= self._matched(self._informed([pair]), "Solving again")

    def bridge(self, across: Pair | None = None) -> None:
        """Match images that are further apart: all, or those on both sides of one pair."""
        for span in range(2, self.gap + 2):
            known = self.matchings
            pairs = [p for p in self.pairs(span) if p not in known or known[p].reason != CORRUPT]
            if across:
                pairs = [p for p in pairs if p != across and p[0] <= across[0] and across[1] <= p[1]]
            chains = {pair: self._chain(pair) for pair in pairs}
            problems = {k: _of_loose_ends(v, chains[k].links) for k, v in self._informed(pairs).items()}
            found = self._matched({k: v for k, v in problems.items() if v}, "Bridging gaps")
            self.matchings |= {pair: _completed(chains[pair], found.get(pair)) for pair in pairs}

    def _reconsider(self) -> None:
        """Solve the doubtful steps again, and go on where that gives a neighbour new headings."""
        steps = waiting = self.pairs(1) if len(self.trees) > 2 else []
        for _ in range(_ROUNDS):
            problems = {
                k: v for k, v in self._informed(waiting).items() if _is_doubtful(self.matchings[k], v)
            }
            found = self._matched(problems, "Settling doubtful steps")
            changed = {
                pair[0]
                for pair, step in found.items()
                if problems[pair].evidence and _differ(step.links, self.matchings[pair].links)
            }
            self.matchings |= found
            if not (waiting := [pair for pair in steps if changed & {pair[0] - 1, pair[1]}]):
                return

    def _informed(self, pairs: Sequence[Pair]) -> dict[Pair, Problem]:
        """The problems of some pairs. In a movie, they come with what the steps show of rates and motion."""
        problems = {pair: self._problem(pair) for pair in pairs}
        if not (pairs and self.settings.tracking):
            return problems
        steps = [self.matchings[pair] for pair in self.pairs(1)]
        moves = [Moves.of(step) for step in steps]
        priors, motion = pooled_priors(steps, moves), Motion.fit(steps, moves)
        for (k, later), problem in problems.items():
            if later == k + 1:
                headings = motion and Headings.of(motion, steps, moves, k)
                problems[k, later] = replace(problem, priors=priors[k], evidence=headings)
            else:  # the moves add up, and the loose ends have rates of their own
                wider = {
                    n: Prior(moves=p.moves, move_variance=(later - k) * p.move_variance)
                    for n, p in priors[k].items()
                }
                problems[k, later] = replace(problem, priors=wider)
        return problems

    def _problem(self, pair: Pair) -> Problem:
        """With the settings and the corrections that the pair has so far."""
        problem = Problem.whole(self.trees[pair[0]], self.trees[pair[1]], self.settings, self.weights)
        if known := self.matchings.get(pair):
            problem = problem.without(known.pinned_unmatched)
            return replace(problem, settings=known.settings, pinned=known.pinned, rejected=known.rejected)
        steps = [self.matchings.get((k, k + 1)) for k in range(*pair)]
        in_place = all(step.settings.tracking for step in steps if step)
        return problem if in_place else replace(problem, settings=replace(self.settings, tracking=False))

    def _matched(self, problems: dict[Pair, Problem], stage: str) -> dict[Pair, Matching]:
        found = self.run(_solved, list(problems.values()), stage=stage)
        return {pair: Matching(p.a, p.b, **fields) for (pair, p), fields in zip(problems.items(), found)}

    def _weak_steps(self) -> list[Pair]:
        """Those that nearby steps clearly beat. The weakest of all counts too, if its links are unsure."""
        pairs = [pair for pair in self.pairs(1) if len(self.matchings[pair].links)]
        support = [_support(self.matchings[pair]) for pair in pairs]
        return [
            pair
            for k, pair in enumerate(pairs)
            if _BETTER * support[k] < max(support[max(k - _NEARBY, 0) : k + _NEARBY + 1])
            or (
                self.matchings[pair].confidence.mean() < SURE and (len(pairs) == 2 or k == np.argmin(support))
            )
        ]

    def _follow_jumps(self) -> None:
        """Search for the pose of a weak step, in case the stage or the specimen was moved."""
        anywhere, tried = replace(self.settings, tracking=False), set[Pair]()
        while weak := [pair for pair in self._weak_steps() if pair not in tried]:
            tried.update(weak)
            problems = {pair: replace(self._problem(pair), settings=anywhere) for pair in weak}
            found = self._matched(problems, "Looking for jumps")
            self.matchings |= {pair: new for pair, new in found.items() if _beats(new, self.matchings[pair])}

    def _drop_corrupt_images(self) -> None:
        """Tracking links whatever it is given, so only a far better match over an image shows it wrong."""
        for span in range(2, self.gap + 2):
            weak = set(self._weak_steps())
            within = {pair: [(k, k + 1) for k in range(*pair)] for pair in self.pairs(span)}
            problems = {pair: self._problem(pair) for pair, steps in within.items() if weak.issuperset(steps)}
            for pair, over in self._matched(problems, "Checking images").items():
                if all(_beats(over, self.matchings[step]) for step in within[pair]):
                    near = (other for span in range(1, self.gap + 2) for other in self.pairs(span))
                    spoilt = [other for other in near if any(pair[0] < k < pair[1] for k in other)]
                    self.matchings |= {k: Matching.answer(self._problem(k), reason=CORRUPT) for k in spoilt}

    def _chain(self, pair: Pair) -> Matching:
        """The sure one-to-one links that lead from one image to the other, through an image between."""
        problem, best = self._problem(pair), None
        for middle in range(pair[0] + 1, pair[1]):
            first, second = self.matchings[pair[0], middle], self.matchings[middle, pair[1]]
            if not (first.mapping and second.mapping):
                continue
            i, j = (np.flatnonzero(is_one_to_one(m.links) & (m.confidence >= SURE)) for m in (first, second))
            _, rows_i, rows_j = np.intersect1d(first.links[i, 1], second.links[j, 0], return_indices=True)
            i, j = i[rows_i], j[rows_j]
            links = np.c_[first.links[i, 0], second.links[j, 1]]
            decided = np.r_[problem.pinned, problem.pinned_unmatched]
            free = ~(among(links, problem.rejected) | touching(links, decided))
            if best is None or free.sum() > len(best.links):
                confidence = (first.confidence[i] * second.confidence[j])[free]
                mapping = chained(first.mapping, second.mapping)
                best = Matching.answer(problem, links=links[free], confidence=confidence, mapping=mapping)
        return best or Matching.answer(problem)


def _solved(problem: Problem) -> dict[str, Any]:
    """The fields of the `Matching`, without the trees, which need not travel back from a cluster."""
    found = solve(replace(problem, a=in_memory(problem.a), b=in_memory(problem.b)))
    return {k: v for k, v in fields_of(found).items() if k not in ("tree_a", "tree_b")}


def _support(found: Matching) -> float:
    return found.score / max(len(found.links), 1)


def _beats(found: Matching, other: Matching) -> bool:
    return len(found.links) >= _FEWEST_TO_JUDGE and _support(found) > _BETTER * _support(other)


def _differ(links: np.ndarray, others: np.ndarray) -> bool:
    return len(links) != len(others) or not among(links, others).all()


def touching(links: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which links share a node with one of the others."""
    return np.isin(links[:, 0], others[:, 0]) | np.isin(links[:, 1], others[:, 1])


def _is_doubtful(step: Matching, problem: Problem) -> bool:
    """Whether enough is unsure in a step, or goes against the headings, for other frames to matter."""
    if not (step.reliable and step.unmatched):
        return False
    odds = logit(step.confidence.clip(_DOUBTFUL, 1 - _DOUBTFUL**2))
    sides = map(Regions.from_padded, (step.tree_a, step.tree_b), step.links.T[..., None])
    odds += np.minimum(problem.log_odds(*sides), 0)
    lone = np.concatenate([c[t.mask_index >= 0] for c, t in zip(step.unmatched, (step.tree_a, step.tree_b))])
    return bool(np.nanmean(np.r_[expit(-odds), 1 - lone]) > _DOUBTFUL)


def _of_loose_ends(problem: Problem, sure: np.ndarray) -> Problem | None:
    """Only the objects outside the `sure` links, and some of those as pins. None if a side has no others."""
    if not len(sure):
        return problem
    loose = [tree.mask_index >= 0 for tree in (problem.a, problem.b)]
    loose[0][sure[:, 0]] = loose[1][sure[:, 1]] = False
    if not all(map(np.any, loose)):
        return None
    rows = [np.arange(0, len(sure), len(sure) // _ANCHORS + 1)]
    for tree, nodes, ends in zip((problem.a, problem.b), sure.T, loose):
        places = tree.moments.centroid
        rows.append(KDTree(places[nodes]).query(places[ends], min(_ANCHORS_AROUND, len(sure)))[1].ravel())
    anchors = sure[np.unique(np.concatenate(rows))]
    loose[0][anchors[:, 0]] = loose[1][anchors[:, 1]] = True
    return replace(problem, allowed_a=loose[0], allowed_b=loose[1], pinned=np.r_[problem.pinned, anchors])


def _completed(chain: Matching, found: Matching | None) -> Matching:
    """The links of a chain, with those that were `found` among its loose ends."""
    if found is None:
        return chain
    if not len(chain.links):
        return found
    new = ~among(found.links, chain.links)
    links, confidence = np.r_[chain.links, found.links[new]], np.r_[chain.confidence, found.confidence[new]]
    return replace(chain, links=links, confidence=confidence, unmatched=found.unmatched, score=found.score)


def chained(first: Mapping, second: Mapping) -> Mapping:
    """One map after the other."""
    return replace(
        second,
        forward=_one_after_another(first.forward, second.forward, first.shape_a),
        backward=_one_after_another(second.backward, first.backward, second.shape_b),
        points_a=first.backward(second.points_a),
        shape_a=first.shape_a,
        spacing_a=first.spacing_a,
    )


def _one_after_another(
    first: DisplacementField, second: DisplacementField, shape: tuple[int, ...]
) -> DisplacementField:
    counts = np.maximum(np.maximum(first.offsets.shape, second.offsets.shape)[:-1], 2)
    step = np.maximum(np.subtract(shape, 1), 1) / (counts - 1)
    points = np.indices(counts.tolist()).reshape(len(shape), -1).T * step
    affine = second.affine @ first.affine
    offsets = second(first(points)) - Affine(affine)(points)
    return DisplacementField(affine, step, offsets.reshape(*counts, -1))

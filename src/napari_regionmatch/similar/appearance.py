"""`method="appearance"`: trees to DAGs, pair scores, a consistent selection, and its links."""

from dataclasses import replace

import numpy as np

from ..matching.result import Matching
from ..problem import Problem
from ..registration.judge import Refusal
from ..tree.links import no_links
from ..tree.regions import CLASH, Regions, relation
from .attributed_dag import AttributedDag
from .copies import find_copies
from .dag import Dag, PrunedTree
from .dag_pair import DagPair
from .figure_ground import similar_figures, similar_masks
from .published_scores import Attributes, pair_scores
from .recursion import Closure, Recursion
from .region_pairs import RegionPair


def match_appearance(problem: Problem) -> Matching:
    """Match similar objects, by our scores or by the published ones."""
    a, b = (
        Dag.of(PrunedTree.of(tree, allowed), problem.settings.mergers)
        for tree, allowed in ((problem.a, problem.allowed_a), (problem.b, problem.allowed_b))
    )
    if min(len(a), len(b)) == 1:
        return answer(problem, [], "one side has no regions to match")
    permitted = permitted_pairs(problem, a, b)
    if problem.settings.preset == "published":
        return answer(problem, published_pairs(problem, a, b, permitted))
    dags = DagPair(problem, AttributedDag(a), AttributedDag(b), permitted)
    if isinstance(copies := find_copies(dags), list):
        return answer(problem, copies)
    pairs = similar_masks(dags) if dags.has_masks else similar_figures(dags)
    if copies is Refusal.AMBIGUOUS:  # as in a grid of wells: at least one other pose is as good
        pairs = [replace(pair, confidence=pair.confidence / 2) for pair in pairs]
    return answer(problem, pairs)


def published_pairs(
    problem: Problem, a: Dag, b: Dag, permitted: np.ndarray | bool = True
) -> list[RegionPair]:
    """The paper's result: the occurrences that its rule selects, and all that is matched below them."""
    settings = problem.settings
    attributes_a, attributes_b = Attributes.of(a, settings), Attributes.of(b, settings)
    scores = pair_scores(attributes_a, attributes_b, settings) * permitted
    # The whole image is no object, yet it holds every other region and would always win.
    scores[-1], scores[:, -1] = 0, 0
    recursion = Recursion.solve(Closure.of(a), Closure.of(b), scores, settings.solver)
    pairs = []
    for r, s in recursion.pairs_under(occurrences(recursion.totals[:-1, :-1], a.overlaps, b.overlaps)):
        saved = scores[r, s] / (attributes_a.removal[r] + attributes_b.removal[s])
        pairs.append(RegionPair(a.nodes(r), b.nodes(s), scores[r, s], saved / 2))
    return pairs


def occurrences(totals: np.ndarray, overlaps_a: np.ndarray, overlaps_b: np.ndarray) -> np.ndarray:
    """(K, 2) the pairs within one deviation of the best score, less any that overlap a better one.

    The deviation is the root mean square distance of all scores from the best (section VII-A).
    """
    best = totals.max()
    candidates = np.where(totals >= best - np.sqrt(np.mean((best - totals) ** 2)), totals, 0)
    rows, columns = np.nonzero(candidates > 0)
    order = np.argsort(-totals[rows, columns], kind="stable")
    rows, columns, found = rows[order], columns[order], []
    while len(rows):
        found.append((rows[0], columns[0]))
        apart = ~(overlaps_a[rows[0], rows] | overlaps_b[columns[0], columns])
        rows, columns = rows[apart], columns[apart]
    return np.array(found, np.int64).reshape(-1, 2)


def permitted_pairs(problem: Problem, a: Dag, b: Dag) -> np.ndarray:
    """(regions of A, regions of B) the pairs that hold no rejected link and agree with every pinned one."""
    permitted = np.ones((len(a), len(b)), bool)
    for first, second in problem.rejected:
        permitted[np.ix_(_have_source(a.regions, first), _have_source(b.regions, second))] = False
    for first, second in problem.pinned:
        in_a, in_b = _relations(a.regions, first), _relations(b.regions, second)
        permitted &= (in_a[:, None] == in_b) & (in_b != CLASH)
    return permitted


def answer(problem: Problem, pairs: list[RegionPair], reason: str = "no regions look alike") -> Matching:
    """The `Matching` of `pairs` and the pinned links, or a refusal for `reason` if there are none."""
    links = [pair.links(problem) for pair in pairs]
    confidence = np.repeat(
        [*(pair.confidence for pair in pairs), 1.0], [*map(len, links), len(problem.pinned)]
    )
    if not len(confidence):
        return Matching.answer(problem, reason=reason)
    score = float(sum(pair.score for pair in pairs))
    return Matching.answer(
        problem,
        links=np.concatenate([no_links(), *links, problem.pinned]),
        confidence=confidence,
        score=score,
    )


def _have_source(regions: Regions, node: int) -> np.ndarray:
    return np.repeat(np.arange(len(regions)), regions.sizes)[regions.nodes == node]


def _relations(regions: Regions, node: int) -> np.ndarray:
    both = regions + Regions.from_lists(regions.tree, [[node]])
    return np.array([relation(both.starts, both.spans, k, len(regions)) for k in range(len(regions))])

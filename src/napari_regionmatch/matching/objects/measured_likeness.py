"""The user's own columns as evidence, such as marker intensities or cell types.

Columns with one name on both sides are compared. A link is weighed against links to its end's neighbours,
so what a whole region shares counts for nothing. Each half of the pairs teaches how to judge the other
half, which shows how far the columns can be trusted here.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from ...registration.objects.cloud import Cloud
from ...registration.objects.student_t import fit_variance, log_density, robust_weights
from .comparison import GroupComparison
from .placement import normal_scores

_COMPONENTS = 30  # that a wider table is reduced to
_DECOYS = 6  # neighbours of each partner
_SAMPLE = 4000  # rows that suffice to learn from
_ONLY_A_PLACE = 0.05  # the share of its variance that a column keeps among neighbours
_FINEST = 0.1  # of the difference between neighbours: ties make partners seem more alike than they are
_MOST_SOUND = 0.99  # the share of true pairs whose measurements are of use
_PROOF = 5.0  # nats by which the columns must foretell pairs that they were not fitted to


class _Examples(NamedTuple):
    """Believed links with their chances, and each one's (links, decoys) neighbours of its end in B."""

    a: np.ndarray
    b: np.ndarray
    decoys: np.ndarray
    chances: np.ndarray


@dataclass(frozen=True, eq=False)
class SharedColumns:
    """For A and for B: (objects, columns) normal scores, and codes of categories with -1 for none."""

    scores: list[np.ndarray]
    codes: list[np.ndarray]

    @classmethod
    def of(cls, a: Cloud, b: Cloud) -> "SharedColumns | None":
        if a.tree.measurements is None or b.tree.measurements is None or min(len(a), len(b)) <= _DECOYS:
            return None
        tables = [_by_plain_name(a.tree.measurements, a), _by_plain_name(b.tree.measurements, b)]
        names = tables[0].columns.intersection(tables[1].columns).sort_values()
        numeric = [name for name in names if all(table[name].dtype.kind == "f" for table in tables)]
        scores = [normal_scores(table[numeric]) for table in tables]
        if a.tree.known != "centres":
            scores = [*map(_apart_from_size, scores, (a, b))]
        useful = np.minimum(*map(_among_neighbours, scores, (a, b))) > _ONLY_A_PLACE
        codes = np.zeros((len(a) + len(b), len(names) - len(numeric)), np.int64)
        for k, name in enumerate(names.difference(numeric)):
            values = pd.concat([table[name].astype("string") for table in tables])
            codes[:, k] = pd.factorize(values.str.strip().str.casefold())[0]
        if not (useful.any() or codes.size):
            return None
        return cls(_principal([side[:, useful] for side in scores]), np.split(codes, [len(a)]))

    def evidence(self, pairs: GroupComparison) -> np.ndarray:
        """(K,) the log-likelihood ratio of each candidate."""
        beliefs, (i, j) = pairs.beliefs.tocoo(), pairs.groups.links.T
        a, b, chances = (x[:: beliefs.nnz // _SAMPLE + 1] for x in (*beliefs.coords, beliefs.data))
        examples = _Examples(a, b, pairs.placement.b.neighbours[b, :_DECOYS], chances)
        ends = np.c_[b, examples.decoys]
        of_links, held_out = np.zeros(len(i)), np.zeros(ends.shape)
        for half in (0, 1):
            taught = _Examples(*(column[a % 2 != half] for column in examples))
            links, rows = i % 2 == half, a % 2 == half
            near = np.r_[i[links], a[rows].repeat(ends.shape[1])]
            far = np.r_[j[links], ends[rows].ravel()]
            ratios = self._of_numbers(taught, near, far) + self._of_categories(taught, near, far)
            of_links[links], held_out[rows] = (
                ratios[: links.sum()],
                ratios[links.sum() :].reshape(-1, 1 + _DECOYS),
            )
        return pairs.groups.holds @ _tempered(of_links, *_proven_trust(held_out, chances))

    def _of_numbers(self, taught: _Examples, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        """Along the axes on which partners' and neighbours' differences are both uncorrelated.

        See Koestinger et al., "Large scale metric learning from equivalence constraints" (2012).
        """
        (a, b), ratios = self.scores, np.zeros(len(near))
        if not (count := a.shape[1]) or not len(taught.a):
            return ratios
        offset = np.average(b[taught.b] - a[taught.a], 0, taught.chances)
        true = b[taught.b] - a[taught.a] - offset
        false = (b[taught.decoys] - a[taught.a, None] - offset).reshape(-1, count)
        by_chance = false.T @ false / len(false) + _ONLY_A_PLACE * np.eye(count)
        squared = (true**2).sum(1)
        weights = taught.chances * robust_weights(count * squared / (np.median(squared) + 1e-9), count)
        weights *= taught.chances.sum() / weights.sum()
        between_partners = ((true.T * weights) @ true + count * by_chance) / (weights.sum() + count)
        for axis in linalg.eigh(between_partners, by_chance)[1].T:
            strangers = fit_variance((false @ axis) ** 2, np.ones(len(false)), 1, 1.0) + _FINEST**2
            partners = fit_variance((true @ axis) ** 2, taught.chances, 1, 1.0) + _FINEST**2
            if partners < strangers:
                apart = ((b @ axis)[far] - (a @ axis)[near] - offset @ axis) ** 2
                ratios += log_density(apart, partners, 1) - log_density(apart, strangers, 1)
        return ratios

    def _of_categories(self, taught: _Examples, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        """How often each category of A is kept by partners, against how often neighbours have it too."""
        ratios = np.zeros(len(near))
        for a, b in zip(*(side.T for side in self.codes)):
            own, kept = a[taught.a], []
            for ends in (taught.b[:, None], taught.decoys):
                known = taught.chances[:, None] * ((own[:, None] >= 0) & (b[ends] >= 0))
                hits, tries = (known * (b[ends] == own[:, None])).sum(1), known.sum(1)
                overall, size = (hits.sum() + 1) / (tries.sum() + 2), a.max() + 2
                by_category = [np.bincount(own + 1, counts, size) for counts in (hits, tries)]
                kept.append(((by_category[0] + _DECOYS * overall) / (by_category[1] + _DECOYS))[a[near] + 1])
            odds = np.where(a[near] == b[far], kept[0] / kept[1], (1 - kept[0]) / (1 - kept[1]))
            ratios += np.log(odds) * ((a[near] >= 0) & (b[far] >= 0))
        return ratios


def _by_plain_name(table: pd.DataFrame, cloud: Cloud) -> pd.DataFrame:
    table = table.iloc[cloud.nodes].rename(columns=lambda name: name.strip().casefold())
    return table.loc[:, ~table.columns.duplicated()]


def _apart_from_size(scores: np.ndarray, cloud: Cloud) -> np.ndarray:
    """The size is a cue already, and an area or a perimeter would count it again."""
    sizes = normal_scores(pd.DataFrame(cloud.radii))
    return scores - sizes * (sizes.T @ scores) / ((sizes**2).sum() + 1)


def _among_neighbours(scores: np.ndarray, cloud: Cloud) -> np.ndarray:
    """The variance of each column among neighbours. A coordinate has hardly any, and would count twice."""
    some = slice(None, None, len(cloud) // _SAMPLE + 1)
    return ((scores[some] - scores[cloud.neighbours[some, 0]]) ** 2).mean(0) / 2


def _principal(scores: list[np.ndarray]) -> list[np.ndarray]:
    if scores[0].shape[1] <= _COMPONENTS:
        return scores
    some = [side[:: len(side) // _SAMPLE + 1] for side in scores]
    axes = np.linalg.eigh(sum(np.cov(side.T) for side in some))[1][:, -_COMPONENTS:]
    return [side @ axes for side in scores]


def _tempered(ratios: np.ndarray, weight: float, sound: float) -> np.ndarray:
    """Columns repeat each other, so their `weight` is below 1, and only a `sound` share of pairs has them."""
    return np.logaddexp(weight * ratios + np.log(sound), np.log1p(-sound))


def _proven_trust(held_out: np.ndarray, chances: np.ndarray) -> tuple[float, float]:
    """The `_tempered` ratios' weight and soundness that best pick each partner from among its neighbours."""

    def loss(trust: np.ndarray) -> float:
        return -chances @ special.log_softmax(_tempered(held_out, *trust), 1)[:, 0]

    best = optimize.minimize(loss, (0.5, 0.8), bounds=((0, 1), (0.1, _MOST_SOUND)))
    gain = chances.sum() * np.log(held_out.shape[1]) - best.fun
    return best.x[0] * special.expit(gain - _PROOF), best.x[1]

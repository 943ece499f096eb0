"""Candidate pairs, scored as features times named weights."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import logit

from ..problem import Problem
from ..tree.links import among
from ..tree.regions import Regions

WORTH_LISTING = 0.4  # the chance from which a link adds to the expected F1


@dataclass(frozen=True, eq=False)
class Candidates:
    """Candidate `k` pairs the region `a[k]` with the region `b[k]`.

    Attributes
    ----------
    links : (L, 2) int array
        The pairs of nodes that candidates would put in the table: one for a one-to-one candidate.
    owners : (L,) int array
        The candidate that each link belongs to.
    features : dict of (K,) arrays
    weights : dict
        The method's own weight for each feature.
    caution : float or (K,) array
        The log odds below which a candidate is better left out.
    approximate : bool
        Regions are cuts of an image, so that a rival with nearly the same outlines is the same answer.
    """

    a: Regions
    b: Regions
    links: np.ndarray
    owners: np.ndarray
    features: dict[str, np.ndarray]
    weights: dict[str, float]
    caution: float | np.ndarray = float(logit(WORTH_LISTING))
    approximate: bool = False

    def __len__(self) -> int:
        return len(self.a)

    def __getitem__(self, rows: np.ndarray) -> "Candidates":
        places = np.full(len(self), -1)
        places[rows] = np.arange(len(rows))
        owners, features = places[self.owners], {name: values[rows] for name, values in self.features.items()}
        kept = owners >= 0
        return replace(
            self,
            a=self.a[rows],
            b=self.b[rows],
            links=self.links[kept],
            owners=owners[kept],
            features=features,
            caution=np.broadcast_to(self.caution, len(self))[rows],
        )

    def table(self, names: Iterable[str]) -> np.ndarray:
        """(K, F) the features with these names. Those that do not apply here, such as nesting, are 0."""
        return np.stack([self.features.get(name, np.zeros(len(self))) for name in names], 1)

    def scores(self, learned: dict[str, float]) -> np.ndarray:
        """(K,) features times weights. Learned weights replace the method's own, by name."""
        weights = self.weights | learned
        return sum((weights[name] * values for name, values in self.features.items()), np.zeros(len(self)))

    def asserting(self, pairs: np.ndarray) -> np.ndarray:
        """(K,) whether each candidate would link any of these (P, 2) pairs of nodes."""
        return np.bincount(self.owners[among(self.links, pairs)], minlength=len(self)) > 0

    def permitted(self, problem: Problem) -> np.ndarray:
        """(K,) whether each candidate is in the regions of interest and clear of the user's own decisions."""
        barred = self.asserting(problem.rejected)
        for regions, allowed, pinned, may_merge in zip(
            (self.a, self.b), (problem.allowed_a, problem.allowed_b), problem.pinned.T, problem.may_merge
        ):
            closed = ~allowed
            closed[pinned] = True
            barred |= (regions.sources @ closed > 0) | ((regions.sizes > 1) & (not may_merge))
        return ~barred

    @cached_property
    def distinct_links(self) -> tuple[np.ndarray, sparse.csr_array]:
        """Each link once, and a (K, links) matrix of the candidates that have it."""
        codes, columns = np.unique(self.links @ np.array([len(self.b.tree), 1]), return_inverse=True)
        holds = sparse.csr_array((np.ones(len(columns)), (self.owners, columns)), (len(self), len(codes)))
        return np.stack(np.divmod(codes, len(self.b.tree)), 1), holds


def joined(parts: list[Candidates]) -> Candidates:
    """The candidates of all the parts, with the weights of the first."""
    first, *rest = parts
    if not rest:
        return first
    offsets = np.cumsum([0, *map(len, parts)])
    names = sorted({name for part in parts for name in part.features})
    return Candidates(
        sum((part.a for part in rest), first.a),
        sum((part.b for part in rest), first.b),
        np.concatenate([part.links for part in parts]),
        np.concatenate([part.owners + offset for part, offset in zip(parts, offsets)]),
        dict(zip(names, np.concatenate([part.table(names) for part in parts]).T)),
        first.weights,
    )

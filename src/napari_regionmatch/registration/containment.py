"""Two masks on one grid, of which one's objects, the guests, lie inside the other's, the hosts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit, rel_entr

from ..problem import Problem
from .mapping import DisplacementField
from .objects.cloud import Cloud
from .overlap import shared_pixels
from .register import Registration
from .transforms import rotations

_SMALLER = 2.5  # times the area, from which objects are no mere second outline of their hosts
_SITES = 500  # guests that are tried
_TRIALS = 16
_SHIFTS = 0.25, 0.5  # radii of a host
_BETTER = 0.08  # the share of guests that such a shift must bring inside, to show that the grids differ
_RIM = 1.6  # standard deviations from a guest's centre: just within its outline
_PER_HOST = 2  # guests of one host that count as independent evidence
_NEEDED = 5.0  # nats, as for any pose that is given
_LEAST_GAIN = 0.3  # nats for each guest: over many, a slight fault of the null would add up
_PLAIN = 0.85  # the share of guests that lie wholly inside, from which no other pose is looked for


@dataclass(frozen=True, eq=False)
class Nesting:
    """`side` is 0 if the hosts are A's. `scales` take the guests' pixels to the hosts'."""

    hosts: Cloud
    guests: Cloud
    side: int
    scales: np.ndarray

    @classmethod
    def of(cls, problem: Problem) -> "Nesting":
        """The hosts have outlines, and are the larger. Images of one shape share their pixels."""
        sides = [Cloud(tree, np.flatnonzero(tree.mask_index == 0)) for tree in (problem.a, problem.b)]
        side = int(_stature(sides[1]) > _stature(sides[0]))
        hosts, guests = sides[side], sides[1 - side]
        same = hosts.tree.shape == guests.tree.shape and hosts.tree.box is None and guests.tree.box is None
        scales = np.ones(hosts.tree.ndim) if same else np.divide(guests.tree.spacing, hosts.tree.spacing)
        return cls(hosts, guests, side, scales)

    @property
    def field(self) -> DisplacementField:
        return DisplacementField.from_affine(np.diag(np.r_[self.scales, 1]))

    def shares(self) -> sparse.coo_array:
        """(guests, hosts) how much of each guest a host holds. Without pixels, its centre stands for it."""
        hosts, guests = self.hosts, self.guests
        if not (len(hosts) and len(guests)):
            return sparse.coo_array((len(guests), len(hosts)))
        if not (hosts.tree.has_pixels and guests.tree.has_pixels):
            found = self._hosts_at(guests.points * self._units)
            held = np.flatnonzero(found >= 0)
            return sparse.coo_array((np.ones(len(held)), (held, found[held])), (len(guests), len(hosts)))
        shared = guests.tree.members[guests.nodes] @ shared_pixels(guests.tree, hosts.tree, self.field)
        whole = guests.tree.members[guests.nodes] @ np.bincount(guests.tree.leaves.ravel())
        return (sparse.diags_array(1 / whole.clip(1)) @ shared @ hosts.tree.members[hosts.nodes].T).tocoo()

    def is_possible(self) -> bool:
        """Whether there are several hosts, and the guests are mere centres or much smaller."""
        (outlined, host), (_, guest) = _stature(self.hosts), _stature(self.guests)
        sized = self.guests.tree.known != "centres"
        return bool(
            outlined
            and len(self.hosts) > 1
            and guest
            and host > _SMALLER * guest * self._units.prod() * sized
        )

    def rates(self) -> tuple[float, float, float]:
        """How often a guest lies wholly in one host: in place, at best after a small shift, and by chance.

        For chance, it steps towards a neighbouring host, and so stays in its own row, colony or dome.
        """
        hosts, rng, ndim = self.hosts, np.random.default_rng(0), self.hosts.tree.ndim
        shifts = rotations(ndim, _TRIALS)[:, 0] * np.resize(_SHIFTS, (_TRIALS, 1)) * np.median(hosts.radii)
        own = hosts.index.query(self._rims.mean(1))[1]
        near = hosts.neighbours[own, rng.integers(min(len(hosts) - 1, 4), size=(_TRIALS, len(own)))]
        steps = (hosts.points[near] - hosts.points[own]) * rng.uniform(0.25, 0.75, (*near.shape, 1))
        in_place, shifted = self._rate(self._rims), max(self._rate(self._rims + shift) for shift in shifts)
        return in_place, shifted, self._rate(self._rims + steps[:, :, None])

    def occupied(self) -> int:
        """How many hosts the guests that were tried lie in."""
        return len(np.setdiff1d(self._hosts_at(self._rims.mean(1)), -1))

    def _rate(self, rims: np.ndarray) -> float:
        found, seen = self._hosts_at(rims), np.all(self.hosts.holds(rims), axis=-1)
        inside = (np.ptp(found, axis=-1) == 0) & (found[..., 0] >= 0) & seen
        return float((inside.sum() + 0.25) / (seen.sum() + 0.5))

    @cached_property
    def _rims(self) -> np.ndarray:
        """(sites, 2 ndim, ndim) places around some guests, in the hosts' units."""
        guests = self.guests
        sites = np.random.default_rng(0).permutation(len(guests))[:_SITES]
        axes = np.linalg.cholesky(guests.moments.covariance[sites]).swapaxes(1, 2)
        axes *= _RIM * (guests.tree.known == "shapes")
        return (guests.points[sites, None] + np.concatenate([axes, -axes], 1)) * self._units

    @cached_property
    def _units(self) -> np.ndarray:
        """From the guests' units of length to the hosts'."""
        return self.scales * self.hosts.tree.spacing / self.guests.tree.spacing

    def _hosts_at(self, places: np.ndarray) -> np.ndarray:
        tree = self.hosts.tree
        if tree.has_pixels:
            return self.hosts.objects_at(places)
        import shapely  # slow to import

        points = shapely.points((places / tree.spacing).reshape(-1, 2)[:, ::-1])
        rows, polygons = shapely.STRtree(tree.polygons).query(points, "intersects")
        order, found = np.argsort(-self.hosts.radii[polygons], kind="stable"), np.full(len(points), -1)
        found[rows[order]] = polygons[order]  # of polygons that overlap, the smallest
        return found.reshape(places.shape[:-1])


@dataclass(frozen=True, eq=False, kw_only=True)
class Inside(Registration):
    """The two lie on one grid, with this `probability`. If that is `plain`, no search could do better."""

    nesting: Nesting
    probability: float = 1.0
    plain: bool = True


def register_inside(problem: Problem) -> Inside | None:
    """As the user says; or else if small objects keep inside large ones far more often than by chance."""
    a, b, settings = problem.a, problem.b, problem.settings
    single = a.n_masks == b.n_masks == 1 and a.ndim == b.ndim and not problem.n_landmarks
    if settings.inside:
        if not (single and any(tree.has_pixels or tree.polygons is not None for tree in (a, b))):
            raise ValueError(
                "To find what lies inside what, give one mask or set of objects for each side, with the same "
                "dimensions and no landmarks. The outer objects need outlines."
            )
        return Inside(nesting=Nesting.of(problem))
    if not single or settings.tracking:
        return None
    nesting = Nesting.of(problem)
    if not (nesting.is_possible() and problem.may_merge[1 - nesting.side]):
        return None
    rate, shifted, by_chance = nesting.rates()
    gain = (rel_entr(rate, by_chance) + rel_entr(1 - rate, 1 - by_chance)) * (
        rate > max(by_chance, shifted - _BETTER)
    )
    evidence = gain * min(len(nesting.guests), _PER_HOST * nesting.occupied())
    bar = 0.5 if settings.aligned else 1
    if gain < bar * _LEAST_GAIN or evidence < bar * _NEEDED or not _keeps_pins(nesting, problem.pinned):
        return None
    plain = rate > _PLAIN and nesting.guests.has_outlines
    return Inside(nesting=nesting, probability=float(expit(evidence + _NEEDED * (1 - bar))), plain=plain)


def _stature(objects: Cloud) -> tuple[bool, float]:
    """Whether they have outlines, and their median area."""
    outlined = objects.tree.has_pixels or objects.tree.polygons is not None
    return outlined, float(np.median(objects.moments.area)) if len(objects) else 0.0


def _keeps_pins(nesting: Nesting, pinned: np.ndarray) -> bool:
    """One pin may be a correction; if most of several lie apart, they give another pose."""
    if len(pinned) < 2:
        return True
    guests, hosts = (
        nesting.guests.index_of(pinned[:, 1 - nesting.side]),
        nesting.hosts.index_of(pinned[:, nesting.side]),
    )
    return bool(2 * np.count_nonzero(nesting.shares().tocsr()[guests, hosts]) >= len(pinned))

"""A specimen's frame: the similarity from the model's places, whose radius is 1, to the specimen's points."""

import numpy as np

from ..registration.objects.cloud import Cloud
from ..registration.objects.propagation import Propagator
from ..registration.objects.triangle_hashing import Seeds, TriangleIndex, turned
from ..registration.transforms import Affine, fit_similarity, tilt
from ..tree.points import tree_of_points, typical_gap

UPRIGHT = np.radians(40)  # a specimen that is turned by more lies another way up
_SEEDS = 3000  # that are screened, and as many again for every `_CROWD` points
_CROWD, _MOST_SEEDS = 30, 50_000
_STARTS = 150  # parts whose triangles are looked up
_TRIES = 3  # seeds that are propagated for each frame wanted, since many lead to the same


def frame_at(origin: np.ndarray, axes: np.ndarray) -> Affine:
    """The affine that takes `place` to `origin + axes @ place`."""
    return Affine.through(axes, np.zeros(len(axes)), origin)


def is_mirrored(frame: Affine) -> bool:
    """Whether the frame swaps left and right."""
    return bool(np.linalg.det(frame.linear) < 0)


def fit_frame(places: np.ndarray, points: np.ndarray, rotate: bool, mirrored: bool = False) -> Affine:
    """The frame that best lays `places` on `points` with the same spread. Rows of NaN are left out."""
    known = ~np.isnan(places + points)[:, 0]
    centre, landing = places[known].mean(0), points[known].mean(0)
    sources, targets = places[known] - centre, points[known] - landing
    turn = fit_similarity(sources, targets, mirrored)
    if not (rotate and turn.any()):
        turn = np.diag([*np.ones(len(centre) - 1), -1 if mirrored else 1])
    return Affine.through(turn * np.linalg.norm(targets) / np.linalg.norm(sources @ turn.T), centre, landing)


def search_frames(
    places: np.ndarray, points: np.ndarray, rotate: bool, mirror: bool, count: int
) -> list[Affine]:
    """Up to `count` frames that lay `places` on some of the distinct `points`, the likeliest first."""
    if min(len(places), len(points)) < 3:
        return []
    a, b = (
        Cloud(tree_of_points((side - side.min(0)) / typical_gap(side)), np.arange(len(side)))
        for side in (places, points)
    )
    seeds, propagator = _seeds(a, b, rotate, mirror), Propagator(a, b)
    frames: list[Affine] = []
    for k in np.argsort(-propagator.screen(seeds), kind="stable")[: _TRIES * count]:
        if len(frames) == count:
            break
        first, second = propagator.grow(seeds, k).pairs.T
        if len(first) > 1:
            frame = fit_frame(places[first], points[second], True, np.linalg.det(seeds.jacobians[k]) < 0)
            if all(
                np.linalg.norm(frame(places) - old(places), axis=1).mean() > b.pitch / 4 for old in frames
            ):
                frames.append(frame)
    return frames


def _seeds(a: Cloud, b: Cloud, rotate: bool, mirror: bool) -> Seeds:
    """From like triangles, and from turning whole on whole."""
    starts = np.random.default_rng(0).permutation(len(a))[:_STARTS]
    # Among few points, triangles of far neighbours are cheap, and they survive gaps and strangers.
    reach = int(np.clip(np.sqrt(2 * _SEEDS / len(b)), 5, 11))
    looked_up = len(starts) * (near := min(reach, len(a) - 1)) * (near - 1)
    count = max(min(_SEEDS * (1 + len(b) // _CROWD), _MOST_SEEDS) // looked_up, 1)
    found = TriangleIndex(b, np.arange(len(b)), reach, 0).seeds(a, starts, count), turned(a, b)
    seeds = Seeds(*map(np.concatenate, zip(*found)))
    determinants = np.linalg.det(seeds.jacobians)
    seeds = seeds.where(determinants != 0 if mirror else determinants > 0)
    return seeds if rotate else seeds.where(tilt(seeds.jacobians) < UPRIGHT)

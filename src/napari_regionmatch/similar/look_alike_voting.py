"""A cheap source of transforms between two pictures of one object: look-alike regions vote for them."""

from collections.abc import Iterator

import numpy as np

from ..registration.transforms import Affine, fit_similarity
from ..settings import Settings
from ..tree.moments import Moments
from .shape_alignment import axis_turns, permitted_turns

_PER_REGION = 3
_VOTERS, _PROPOSERS = 400, 60  # the most alike pairs
_TRANSFORMS = 8
_LEAST_VOTES = 6  # different objects seldom reach this, so most pairs cost no look at the pixels
_SIZE_TOLERANCE = 0.2  # how much two cuts of one region differ in length, and in place, as a share of it
_CENTRE_ERROR = _SIZE_TOLERANCE / 4  # the usual difference in place
_REWEIGHTINGS = 4
_STRAINS = (0.12, 0.03, 0.01)  # the misfit allowed per distance: for one pair's guess, and after each refit


def voted_transforms(a: Moments, b: Moments, likeness: np.ndarray, settings: Settings) -> Iterator[Affine]:
    """A few similarities that lay many regions on their look-alikes.

    Each of the most alike pairs proposes those that its two ellipses allow.
    """
    ndim, best = len(a.spacing), np.argsort(-likeness, axis=1)[:, :_PER_REGION]
    first, second = np.repeat(np.arange(len(best)), best.shape[1]), best.ravel()
    order = np.argsort(-likeness[first, second], kind="stable")[:_VOTERS]
    first, second = first[order], second[order]
    sources, targets, sides = a.centroid[first], b.centroid[second], b.area[second] ** (1 / ndim)
    scales = sides / a.area[first] ** (1 / ndim)

    def agreeing(misses: np.ndarray, scale: np.ndarray | float, slack: np.ndarray | float) -> np.ndarray:
        near = np.einsum("...i,...i", misses, misses) < (_SIZE_TOLERANCE * sides + slack) ** 2
        return near & (np.abs(np.log(scales / scale)) < np.log1p(_SIZE_TOLERANCE))

    axes = (np.linalg.eigh(m.covariance[k[:_PROPOSERS]])[1] for m, k in ((a, first), (b, second)))
    turns = axis_turns(*axes)
    seeds, choices = np.nonzero(
        permitted_turns(turns.reshape(-1, ndim, ndim), settings).reshape(turns.shape[:2])
    )
    linears = turns[seeds, choices] * scales[seeds, None, None]
    from_a, from_b = sources - sources[seeds, None], targets - targets[seeds, None]
    slack = _STRAINS[0] * np.linalg.norm(from_b, axis=-1)
    votes = agreeing(from_a @ linears.swapaxes(1, 2) - from_b, scales[seeds, None], slack)
    mirrored = np.linalg.det(linears) < 0
    for _ in range(_TRANSFORMS if len(votes) else 0):
        k = votes.sum(1).argmax()
        inliers, affine = votes[k].copy(), Affine.through(linears[k], sources[seeds[k]], targets[seeds[k]])
        for strain in _STRAINS[1:]:
            if min(len(set(first[inliers])), len(set(second[inliers]))) < 3:
                break
            slack = strain * np.ptp(targets[inliers], axis=0).max()
            affine = _refitted(affine, sources[inliers], targets[inliers], sides[inliers])
            inliers = agreeing(affine(sources) - targets, affine.scale, slack)
        if len(set(first[inliers])) >= _LEAST_VOTES:
            yield affine
        # The mirror image keeps its votes: it is the rival for a long or symmetric object.
        votes[mirrored == mirrored[k]] &= ~(votes[k] | inliers)


def _refitted(guess: Affine, sources: np.ndarray, targets: np.ndarray, sides: np.ndarray) -> Affine:
    """A robust fit. Small regions count most, since two cuts differ by a share of a region's side."""
    errors, mirrored = _CENTRE_ERROR * sides, np.linalg.det(guess.linear) < 0
    weights = errors**-2
    for _ in range(_REWEIGHTINGS):
        centre, landing = (np.average(points, 0, weights) for points in (sources, targets))
        roots = np.sqrt(weights)[:, None]
        linear = fit_similarity(roots * (sources - centre), roots * (targets - landing), mirrored)
        guess = Affine.through(linear, centre, landing) if linear.any() else guess
        weights = 1 / (errors**2 + ((guess(sources) - targets) ** 2).sum(1))
    return guess

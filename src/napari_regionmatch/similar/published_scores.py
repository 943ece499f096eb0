"""The paper's edit costs (equations 6 to 11), exactly as published."""

from dataclasses import dataclass
from math import comb

import numpy as np

from ..progress import report
from ..settings import Settings
from ..tree.regions import Regions
from .dag import Dag

SLICES = 40
_SLICE_SAMPLES = 5000  # per region
_GREY = np.array([0.2125, 0.7154, 0.0721])  # the luminance of red, green and blue


@dataclass(frozen=True, eq=False)
class Attributes:
    """What the costs read of each region (equation 8).

    Attributes
    ----------
    mean, variance
        Of the grey level.
    share
        The region's area over its parent's.
    shape
        Rows of affine moment invariants, or of pie-slice histograms.
    removal
        The cost w of leaving the region out (equation 9).
    """

    mean: np.ndarray
    variance: np.ndarray
    share: np.ndarray
    shape: np.ndarray
    removal: np.ndarray

    @classmethod
    def of(cls, dag: Dag, settings: Settings) -> "Attributes":
        """Measure every region of a 2D tree."""
        tree, regions = dag.pruned.tree, dag.regions
        if tree.ndim != 2:
            raise ValueError('The published shape costs are for 2D images. In 3D, use preset="improved".')
        parents = dag.pruned.nodes[dag.parents]
        means, variances = _grey_levels(regions + Regions(tree, np.arange(len(dag) + 1), parents))
        (mean, parent_mean), (variance, parent_variance) = np.split(means, 2), np.split(variances, 2)
        share = regions.moments.area / tree.moments.area[parents]
        if settings.shape == "moments":
            shape = moment_invariants(regions)
            complexity = np.abs(shape).sum(1)
        else:
            shape = pie_slices(regions, settings.rotation_invariant)
            complexity = -(shape * np.log(np.where(shape > 0, shape, 1))).sum(1) / np.log(SLICES)
        contrast = _relative(mean, parent_mean) + _relative(variance, parent_variance)
        return cls(
            mean, variance, share, shape, settings.xi * contrast + (1 - settings.xi) * (share + complexity)
        )


def matching_costs(a: Attributes, b: Attributes, settings: Settings) -> np.ndarray:
    """The cost m of matching every region of A with every region of B (equations 10 and 11)."""
    geometric = np.abs(a.share[:, None] - b.share)
    for first, second in zip(a.shape.T[:, :, None], b.shape.T):
        report("Comparing regions")
        if settings.shape == "moments":
            geometric += np.abs(first - second)
        else:
            geometric += (first - second) ** 2 / np.maximum(first + second, 1e-12) / SLICES
    # Two flat regions cost nothing if they are of one grey, and cannot be matched otherwise.
    flat = 1e-12 * max(a.mean[-1] ** 2 + a.variance[-1], b.mean[-1] ** 2 + b.variance[-1]) or 1
    photometric = (a.mean[:, None] - b.mean) ** 2 / np.maximum(a.variance[:, None] + b.variance, flat)
    return settings.xi * photometric + (1 - settings.xi) * geometric


def pair_scores(a: Attributes, b: Attributes, settings: Settings) -> np.ndarray:
    """What each pair saves over removing both regions: [w1 + w2 - m]+ of equation 3."""
    return np.maximum(a.removal[:, None] + b.removal - matching_costs(a, b, settings), 0)


def moment_invariants(regions: Regions) -> np.ndarray:
    """(regions, 4) the affine moment invariants of Flusser and Suk (equation 7)."""
    m = _central_moments(regions)
    m00, m20, m11, m02 = m[0, 0], m[2, 0], m[1, 1], m[0, 2]
    m30, m21, m12, m03 = m[3, 0], m[2, 1], m[1, 2], m[0, 3]
    first = m20 * m02 - m11**2
    second = (
        m30**2 * m03**2
        - 6 * m30 * m21 * m12 * m03
        + 4 * m30 * m12**3
        + 4 * m03 * m21**3
        - 3 * m21**2 * m12**2
    )
    third = m20 * (m21 * m03 - m12**2) - m11 * (m30 * m03 - m21 * m12) + m02 * (m30 * m12 - m21**2)
    fourth = (
        m20**3 * m03**2 - 6 * m20**2 * m11 * m12 * m03 - 6 * m20**2 * m02 * m21 * m03
        + 9 * m20**2 * m02 * m12**2 + 12 * m20 * m11**2 * m21 * m03 + 6 * m20 * m11 * m02 * m30 * m03
        - 18 * m20 * m11 * m02 * m21 * m12 - 8 * m11**3 * m30 * m03 - 6 * m20 * m02**2 * m30 * m12
        + 9 * m20 * m02**2 * m21**2 + 12 * m11**2 * m02 * m30 * m12 - 6 * m11 * m02**2 * m30 * m21
        + m02**3 * m30**2
    )  # fmt: skip
    return np.c_[first / m00**4, second / m00**10, third / m00**7, fourth / m00**11]


def pie_slices(regions: Regions, rotation_invariant: bool) -> np.ndarray:
    """(regions, SLICES) the share of each region in equal angles about its centroid, from the x axis on.

    With `rotation_invariant`, each row starts at its fullest slice. Large regions are sampled evenly.
    """
    tree = regions.tree
    pixels = np.argsort(tree.leaves.ravel(), kind="stable")
    sizes = tree.leaf_moments.pixels.astype(np.int64)
    starts, members = np.cumsum(sizes) - sizes, regions.sources @ tree.members
    slices = np.zeros((len(regions), SLICES))
    for k, centroid in enumerate(regions.moments.centroid):
        report("Describing regions", k / len(regions))
        leaves = members.indices[members.indptr[k] : members.indptr[k + 1]]
        ends = np.cumsum(sizes[leaves])
        ranks = np.linspace(0, ends[-1] - 1, min(ends[-1], _SLICE_SAMPLES)).round().astype(np.int64)
        slots = np.searchsorted(ends, ranks, "right")
        chosen = pixels[(starts + sizes)[leaves[slots]] - ends[slots] + ranks]
        y, x = (np.stack(np.divmod(chosen, tree.shape[1]), 1) * tree.spacing - centroid).round(9).T
        turns = np.floor(np.arctan2(y, x) / (2 * np.pi) * SLICES + 1e-9).astype(int)
        counts = np.bincount(turns % SLICES, minlength=SLICES)
        slices[k] = np.roll(counts, -counts.argmax() * rotation_invariant) / len(ranks)
    return slices


def _central_moments(regions: Regions) -> dict[tuple[int, int], np.ndarray]:
    """Up to third order, from closed sums over each run of one leaf along a row."""
    tree = regions.tree
    changes = np.ones(tree.shape, bool)
    np.not_equal(tree.leaves[:, 1:], tree.leaves[:, :-1], out=changes[:, 1:])
    starts = np.flatnonzero(changes)
    length = np.diff(starts, append=changes.size).astype(float)
    y, x = np.divmod(starts, tree.shape[1])
    y, x, spread = y - tree.shape[0] / 2, x + (length - 1 - tree.shape[1]) / 2, (length**2 - 1) / 12
    along = length, length * x, length * (x * x + spread), length * x * (x * x + 3 * spread)
    across = 1, y, y * y, y * y * y
    orders = [(p, q) for p in range(4) for q in range(4 - p)]
    leaf = tree.leaves.ravel()[starts]
    sums = np.stack([np.bincount(leaf, along[p] * across[q], tree.n_leaves) for p, q in orders], 1)
    raw = dict(zip(orders, (regions.sources @ (tree.members @ sums)).T))
    shift_x, shift_y = -raw[1, 0] / raw[0, 0], -raw[0, 1] / raw[0, 0]
    return {
        (p, q): np.sum(
            [
                comb(p, i) * comb(q, j) * shift_x ** (p - i) * shift_y ** (q - j) * raw[i, j]
                for i in range(p + 1)
                for j in range(q + 1)
            ],
            axis=0,
        )
        for p, q in orders
    }


def _grey_levels(regions: Regions) -> tuple[np.ndarray, np.ndarray]:
    """Each region's mean and variance of grey. Masks without an image are all of one grey."""
    tree, moments = regions.tree, regions.moments
    if tree.image is None:
        return np.zeros(len(regions)), np.zeros(len(regions))
    channels = tree.image.shape[-1]
    if channels > 1:
        weights = np.pad(_GREY, (0, channels - 3)) if channels in (3, 4) else np.full(channels, 1 / channels)
        grey = tree.image.reshape(-1, channels).astype(np.float32) @ weights.astype(np.float32)
        of_leaves = moments.of_leaves(tree.leaves, tree.n_leaves, tree.spacing, grey[:, None])
        moments = of_leaves.summed(tree.members).summed(regions.sources)
    mean, variance = moments.mean[:, 0], moments.variance[:, 0]
    return mean, np.where(variance > 1e-12 * mean**2, variance, 0)


def _relative(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    larger = np.maximum(np.abs(values), np.abs(others))
    return np.minimum(np.abs(values - others) / np.where(larger > 0, larger, 1), 1)

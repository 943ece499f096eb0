"""How two segmentations of one image agree."""

import numpy as np
import pandas as pd
from scipy import sparse

from ..matching.result import KINDS, Matching
from ..registration.mapping import DisplacementField, Mapping
from ..registration.overlap import shared_pixels
from ..registration.painting import painted_pair, regridded

OUTCOMES = dict(zip(KINDS, ("same", "split", "merged", "recut", "missed", "extra")))


def compare(matching: Matching) -> pd.DataFrame:
    """Count what became of A's objects in B, with A as the reference.

    There is one row for each mask `level` and `outcome`: same, split, merged, recut (many-to-many), missed
    (only in A) or extra (only in B). `share` is of A's objects, or of B's for extra ones. `mean_iou`
    compares the two sides of each match.
    """
    if not (matching.tree_a.n_masks and matching.tree_b.n_masks):
        raise ValueError("Comparing segmentations needs masks on both sides.")
    rows = matching.table(nodes=True)
    matches = rows.groupby("match_id").agg(
        level=("level", "first"),
        outcome=("kind", "first"),
        objects_a=("label_a", "nunique"),
        objects_b=("label_b", "nunique"),
    )
    matches["iou"] = _overlaps(matching, rows)
    every = pd.MultiIndex.from_product([rows["level"].unique(), KINDS], names=["level", "outcome"])
    groups = matches.groupby(["level", "outcome"])
    table = groups[["objects_a", "objects_b"]].sum().reindex(every, fill_value=0).astype(np.int64)
    table.insert(0, "matches", groups.size().reindex(every, fill_value=0))
    shares = (table / table.groupby("level").transform("sum")).fillna(0)
    table["share"] = shares["objects_a"].where(every.get_level_values(1) != "only-b", shares["objects_b"])
    table["mean_iou"] = groups["iou"].mean()
    return (
        table.rename(index=OUTCOMES, level="outcome").sort_index(level=0, sort_remaining=False).reset_index()
    )


def partner_counts(matching: Matching) -> pd.DataFrame:
    """One row for each object of A that was examined, with the `count` of its partners: 0 if it has none."""
    if not matching.reliable:
        raise ValueError(f"There is nothing to count: {matching.reason.rstrip('.')}.")
    if not (matching.tree_a.n_masks and matching.tree_b.n_masks):
        raise ValueError("Counting needs masks on both sides.")
    rows = matching.table().dropna(subset=["label_a", "confidence"])
    counts = rows.groupby(["level", "label_a"])["label_b"].count().reset_index(name="count")
    return counts[["label_a", "level", "count"]]


def _overlaps(matching: Matching, rows: pd.DataFrame) -> np.ndarray:
    """Each match's intersection over union, in A's pixels. Polygons are painted, and centres have none."""
    given, mapping, count = (matching.tree_a, matching.tree_b), matching.mapping, rows["match_id"].nunique()
    if given[0].ndim != given[1].ndim:
        return np.full(count, np.nan)
    a, b = painted_pair(*given)
    one_grid = given[0].shape == given[1].shape or any(tree.is_coordinates for tree in given)
    if not (a.has_pixels and b.has_pixels and (mapping or one_grid)):
        return np.full(count, np.nan)
    # On one image, a fitted map would hide part of the very disagreement that is being measured.
    radius = np.median(given[0].leaf_moments.pixels) ** (1 / a.ndim) / 2
    if mapping is None or (one_grid and _in_place(mapping, radius)):
        same, none = DisplacementField.from_affine(np.eye(a.ndim + 1)), np.empty((0, a.ndim))
        mapping = Mapping(same, same, none, none, a.shape, b.shape, a.spacing, b.spacing)
    field = _from_the_corner(regridded(mapping, given, (a, b)).forward, a.shape)
    shared = shared_pixels(a, b, field)
    leaves = []
    for tree, column in ((a, "node_a"), (b, "node_b")):
        match, node = rows.loc[rows[column] >= 0, ["match_id", column]].drop_duplicates().to_numpy().T
        owned = sparse.csr_array((np.ones(len(node)), (match - 1, node)), (count, len(tree)))
        leaves.append((owned @ tree.members).sign())
    both = (leaves[0] @ shared * leaves[1]).sum(1)
    size_a, size_b = leaves[0] @ a.leaf_moments.pixels, leaves[1] @ shared.sum(0)
    return np.where((size_a > 0) & (size_b > 0), both / np.maximum(size_a + size_b - both, 1), np.nan)


def _from_the_corner(field: DisplacementField, shape: tuple[int, ...]) -> DisplacementField:
    """The same map on a grid that starts at the first pixel, as `shared_pixels` needs it."""
    if not (np.any(field.origin) and field.offsets.any()):
        return field
    knots = np.moveaxis(np.indices((shape // field.step).astype(int) + 2), 0, -1) * field.step
    offsets = field._replace(affine=0 * field.affine)(knots.reshape(-1, len(shape))).reshape(knots.shape)
    return DisplacementField(field.affine, field.step, offsets)


def _in_place(mapping: Mapping, tolerance: float) -> bool:
    moved = np.linalg.norm(mapping.points_a - mapping.points_b, axis=1)
    return not (len(moved) and np.median(moved) > tolerance)

"""What a result says of itself, on planted losses: wrong links to expect, unmatched patches, the warning."""

from dataclasses import replace

import numpy as np
import pytest
import worked

import napari_regionmatch as rm
from napari_regionmatch.registration.register import PINS_ALONE
from napari_regionmatch.samples import cell_pair


def scattered(count, ndim=2, seed=0):
    """Points, and each one's distance from a spot off their middle, as a rank."""
    points = np.random.default_rng(seed).random((count, ndim))
    return points, np.argsort(np.argsort(np.linalg.norm(points - 0.4, axis=1)))


def test_wrong_links_to_expect():
    found = worked.result()
    assert found.expected_wrong == pytest.approx(0.1 + 0.2 + 0.2 + 0.4 + 0.3)
    assert found.summary() == (
        "2 one-to-one, 1 split, 1 merge, 1 only-a, 1 only-b. Expect 1.2 of the 6 links to be wrong"
    )
    assert "Expect" not in replace(found, settings=rm.Settings(method="appearance")).summary()


def test_a_patch_is_placed_in_its_own_sides_pixels():
    found = worked.with_patch()
    assert found.cautions() == [
        PINS_ALONE,
        "A patch of 36 objects of A (rows 42-92, columns 22-72) went unmatched, though B shows that place",
        "A patch of 36 objects of B (rows 42-92, columns 72-122) went unmatched, though A shows that place",
    ]
    assert "100 objects of A (rows 2-192, columns 152-192) lie beyond B's field" in found.summary()
    assert found.summary() == ". ".join([found.summary(cautions=False), *found.cautions()])
    assert "\n" not in found.summary()


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("rate", [0.02, 0.1, 0.3, 0.5, 0.8])
def test_scattered_losses_are_no_patch(ndim, rate):
    for count in (60, 400, 10_000):
        lost = np.random.default_rng(count).random(count) < rate
        assert worked.points_with_losses(scattered(count, ndim)[0], lost).unmatched_patches == []


@pytest.mark.parametrize(("ndim", "rate", "size"), [(2, 0, 30), (2, 0.1, 100), (2, 0.3, 2500), (3, 0.1, 200)])
def test_a_planted_patch_is_found_among_scattered_losses(ndim, rate, size):
    (points, rank), rng = scattered(5000, ndim), np.random.default_rng(1)
    # A few objects of replaced tissue are linked by chance.
    lost = rng.random(5000) < np.where(rank < size, 0.95, rate)
    [patch] = [
        patch for patch in worked.points_with_losses(points, lost).unmatched_patches if patch.side == "A"
    ]
    planted = np.flatnonzero(lost & (rank < size))
    assert patch.in_field and np.isin(planted, patch.nodes).mean() > 0.8
    assert np.isin(patch.nodes, planted).mean() > 0.8


def test_objects_outside_the_region_of_interest_are_neither_a_patch_nor_sure_to_be_alone():
    mask = cell_pair().labels_a
    tree, roi = rm.build_tree(labels=mask), np.indices(mask.shape)[1] < 300
    found = rm.match(tree, rm.build_tree(labels=mask[::-1]), roi_a=roi, roi_b=roi)
    alone = found.table().query("kind == 'only-a'")
    assert len(alone) > 50 and alone["confidence"].isna().all()
    assert found.cautions() == []


def test_replaced_tissue_is_told_from_the_edge_of_the_field():
    a, other = cell_pair().labels_a, cell_pair(rng=3).labels_a
    b = a.copy()
    b[150:400, 60:300] = np.where(other > 0, other + a.max(), 0)[150:400, 60:300]
    found = rm.match(rm.build_tree(labels=a), rm.build_tree(labels=b[:, :400]))
    patches = {(patch.side, patch.in_field): patch for patch in found.unmatched_patches}
    assert set(patches) == {("A", True), ("B", True), ("A", False)}
    assert np.abs(patches["A", True].box - [[150, 60], [400, 300]]).max() < 40
    assert patches["A", False].box[0, 1] >= 399


def test_the_warning_outlasts_edits_solving_again_and_saving(tmp_path):
    a, b = (rm.build_tree(labels=cell_pair(shape=(256, 256), rng=seed).labels_a) for seed in (0, 5))
    ids = [np.unique(tree.labels)[1:] for tree in (a, b)]
    found = rm.match(a, b, pinned=np.c_[ids[0][:3], ids[1][:3]])
    assert found.warning == PINS_ALONE
    found = rm.relink(found, ids[0][5], ids[1][5])
    for match_id in found.table().dropna(subset=["label_a", "label_b"])["match_id"].unique():
        found = rm.accept(found, match_id)
    found.save(tmp_path / "x")
    assert PINS_ALONE in rm.load(tmp_path / "x").summary()
    assert rm.resolve(rm.load(tmp_path / "x")).warning == PINS_ALONE

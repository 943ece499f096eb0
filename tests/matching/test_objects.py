"""The default method on masks, against planted answers."""

import numpy as np
import pytest
from scipy import ndimage as ndi
from skimage.draw import disk

import napari_regionmatch as rm
from benchmarks.accuracy import nested
from benchmarks.scoreboard import cases, scores
from napari_regionmatch.matching.learning import simulation
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.tree.links import among


def match(a, b, **options):
    return rm.match(rm.build_tree(labels=a), rm.build_tree(labels=b), **options)


def links(matching, least=0.0):
    table = matching.table().dropna(subset=["label_a", "label_b"])
    return set(
        map(tuple, table.loc[table["confidence"] >= least, ["label_a", "label_b"]].to_numpy(int).tolist())
    )


def f1(case, matching):
    return scores.link_scores(case, scores.Answer(np.array(sorted(links(matching))).reshape(-1, 2)))["f1"]


def same_ids(a, b):
    return {(k, k) for k in np.intersect1d(a, b).tolist() if k}


def tissue(count=200, seed=0, **options):
    return cases.tissue(count, options.pop("ndim", 2), np.random.default_rng(seed), **options)


def turn(labels, degrees):
    return ndi.rotate(labels, degrees, order=0)


def discs(centres, radii, shape=(200, 200)):
    labels = np.zeros(shape, np.int32)
    for label, (centre, radius) in enumerate(zip(centres, np.broadcast_to(radii, len(centres))), 1):
        labels[disk(tuple(centre), radius, shape=shape)] = label
    return labels


def wells(rows=8, columns=12, shift=(0, 0)):
    return discs(
        np.indices((rows, columns)).reshape(2, -1).T * 20 + 50 + shift, 7, (20 * rows + 80, 20 * columns + 80)
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("ndim", "damage", "least"), [(2, cases.MILD, 0.99), (2, cases.HARD, 0.94), (3, cases.MILD, 0.98)]
)
def test_damaged_views_in_any_pose(ndim, damage, least, seed):
    case = cases.posed(
        "", "", tissue(400, seed, ndim=ndim, touching=seed > 0), damage, np.random.default_rng(seed)
    )
    assert f1(case, match(case.labels_a, case.labels_b)) >= least


@pytest.mark.parametrize("seed", range(2))
def test_moving_cells_have_calibrated_confidence(seed):
    rng, confidence, right, true = np.random.default_rng(seed), [], [], 0
    for _ in range(6):
        pair = simulation.living(rng, packing=0.12)
        table = match(pair.labels_a, np.rot90(pair.labels_b)).table().dropna(subset=["label_a", "label_b"])
        confidence += table["confidence"].tolist()
        right += among(table[["label_a", "label_b"]].to_numpy(int), pair.links).tolist()
        true += len(pair.links)
    confidence, right = np.array(confidence), np.array(right)
    assert 2 * right.sum() / (len(right) + true) > 0.92
    assert right[confidence >= 0.95].mean() >= 0.99 and np.mean(confidence >= 0.95) > 0.6
    assert -0.07 < confidence.mean() - right.mean() < 0.02


@pytest.mark.parametrize("labels", [tissue(), tissue(12), wells(), discs([(50, 60)], 20), tissue(60, ndim=3)])
def test_a_mask_matches_itself(labels):
    matching = match(labels, labels)
    assert links(matching, 0.95) == same_ids(labels, labels)
    np.testing.assert_allclose(matching.mapping.affine, np.eye(labels.ndim + 1), atol=1e-6)


@pytest.mark.parametrize(
    ("degrees", "zoom", "mirrored"), [(0, 4, False), (37, 1, False), (-120, 2.5, True), (90, 0.5, True)]
)
def test_the_pose_is_reported(degrees, zoom, mirrored):
    a = tissue()
    b = turn(ndi.zoom(a[:, ::-1] if mirrored else a, zoom, order=0), degrees)
    matching = match(a, b)
    assert len(links(matching) ^ same_ids(a, b)) <= 2
    mapping = matching.mapping
    assert (mapping.rotation, mapping.scale) == (
        pytest.approx(degrees, abs=0.5),
        pytest.approx(zoom, rel=0.01),
    )
    assert mapping.mirrored == mirrored
    assert np.median(mapping.residuals) < 0.5 * max(zoom, 1)
    assert (mapping.warp(a) == b)[b > 0].mean() > 0.88
    assert (mapping.inverse.warp(b) == a).mean() > 0.88


def test_a_small_field_is_found_in_a_large_one():
    large = tissue(5000)
    small = turn(ndi.zoom(large[900:1030, 300:450], 3, order=0), 25)
    found, true = links(match(large, small)), same_ids(large, small)
    assert found <= true
    assert len(found) >= 0.85 * len(true)


def test_pieces_that_moved_separately():
    a = tissue(600)
    left, right = (np.where(np.isin(a, ids), a, 0) for ids in (a[:, :230], np.setdiff1d(a, a[:, :230])))
    b = np.zeros((1000, 1300), a.dtype)
    for piece, corner in ((turn(left, 70), (0, 0)), (turn(right, -35), (300, 600))):
        b[tuple(slice(start, start + size) for start, size in zip(corner, piece.shape))] += piece
    matching = match(a, b)
    assert len(links(matching) ^ same_ids(a, b)) <= 3
    centres = [np.array(ndi.center_of_mass(x > 0, x, cases.ids(a))) for x in (a, b)]
    assert np.quantile(np.linalg.norm(matching.map_points(centres[0]) - centres[1], axis=1), 0.9) < 1


def test_replaced_tissue_stays_unmatched():
    a, b = tissue(600), tissue(600)
    b[:, 250:] = tissue(600, seed=1)[:, 250:] + 1000
    matching = match(a, b)
    assert not {first for first, _ in links(matching)} - set(a[:, :290].ravel())
    assert len(links(matching, 0.95) - same_ids(a, b)) <= 0.02 * len(same_ids(a, b))


@pytest.mark.parametrize(
    ("count", "touching"), [(6, False), (20, True), (50, False), (400, True), (400, False)]
)
def test_unrelated_fields_are_refused(count, touching):
    a, b = (tissue(count, seed, touching=touching) for seed in (1, 2))
    matching = match(a, b)
    assert not matching.reliable
    assert "chance" in matching.reason
    assert set(matching.table()["kind"]) == {"only-a", "only-b"}
    with pytest.raises(ValueError, match="no mapping"):
        matching.map_points([[0, 0]])


def test_two_cells_in_common_are_not_enough():
    common = [(30, 40), (90, 150)]
    a = discs([*common, (160, 30), (120, 90), (20, 170)], [9, 11, 10, 9, 12])
    b = discs([*common, (60, 95), (175, 120), (105, 25), (150, 175)], [9, 11, 12, 10, 9, 10])
    assert not match(a, b).reliable


@pytest.mark.parametrize(
    "other", [np.zeros((50, 50), int), discs([(20, 20)], 5), np.arange(30)[:, None] // 3]
)
def test_degenerate_masks_give_a_result(other):
    a = tissue(50)
    matching = match(a, other)
    assert matching.reason
    table = matching.table()
    assert (set(table["label_a"].dropna()), set(table["label_b"].dropna())) == (
        set(a.ravel()),
        set(other.ravel()) - {0},
    )


def test_a_handful_of_objects_is_matched_in_place():
    centres, radii = np.array([(40, 40), (60, 140), (140, 50), (150, 150)]), [14, 12, 16, 13]
    a = discs(centres, radii)
    assert links(match(a, discs(centres + np.array([(5, 3), (-4, 6), (3, -7), (0, 5)]), radii))) == same_ids(
        a, a
    )


@pytest.mark.parametrize("count", [1, 2])
def test_images_give_the_pose_of_a_few_marked_objects(count):
    image = cell_pair(shape=(256, 256)).image_a
    a = discs([(60, 70), (170, 90), (120, 190)][:count], 25, image.shape)
    marked, turned = rm.build_tree(image, labels=a), turn(a, 70)
    assert not match(a, turned).reliable
    found = rm.match(marked, rm.build_tree(turn(image, 70), labels=turned))
    assert links(found) == same_ids(a, a)
    assert found.mapping.rotation == pytest.approx(70, abs=1)
    other = turn(cell_pair(shape=(256, 256), rng=1).image_a, 70)
    assert not rm.match(marked, rm.build_tree(other, labels=turned)).reliable


def test_matching_images_do_not_vouch_for_the_wrong_masks():
    sample, other = (cell_pair(shape=(256, 256), rng=seed) for seed in (0, 1))
    a, b = (
        rm.build_tree(sample.image_a, labels=sample.labels_a),
        rm.build_tree(sample.image_b, labels=other.labels_b),
    )
    assert not rm.match(a, b).reliable


def test_two_segmentations_of_a_few_objects():
    a = np.zeros((100, 100), int)
    a[10:30, 10:50], a[50:70, 10:30], a[50:70, 30:50], a[40:90, 70:90] = 1, 2, 3, 4
    b = np.zeros_like(a)
    b[10:30, 10:30], b[10:30, 30:50], b[50:70, 10:50], b[41:91, 70:90] = 5, 6, 7, 8
    table = match(a, b).table()
    assert table[["label_a", "label_b", "kind"]].to_numpy().tolist() == [
        [1, 5, "split"], [1, 6, "split"], [2, 7, "merge"], [3, 7, "merge"], [4, 8, "one-to-one"]
    ]  # fmt: skip
    assert table["match_id"].tolist() == [1, 1, 2, 2, 3]


def test_every_object_cut_in_two():
    a = tissue(100, touching=False)
    middles = np.r_[0, np.array(ndi.center_of_mass(a > 0, a, np.arange(1, a.max() + 1)))[:, 1]]
    b = np.where(a > 0, 2 * a + (np.arange(a.shape[1]) > middles[a]), 0)
    assert links(match(a, b)) == {(k // 2, k) for k in cases.ids(b).tolist()}


def test_a_recut_pair_lists_only_the_members_that_correspond():
    a = tissue(100, touching=False)
    a[60:100, 60:130] = 0
    b = a.copy()
    a[70:90, 65:85], a[70:90, 85:125] = 501, 502
    b[70:90, 65:105], b[70:90, 105:125] = 601, 602
    rows = match(a, b).table().query("label_a > 500")
    assert rows[["label_a", "label_b"]].to_numpy().tolist() == [[501, 601], [502, 601], [502, 602]]
    assert set(rows["kind"]) == {"many-to-many"}


@pytest.mark.parametrize("daughters", [2, 3, 5])
def test_daughters_that_no_longer_touch(daughters):
    rng = np.random.default_rng(0)
    centres = np.indices((6, 6)).reshape(2, -1).T * 70 + 40 + rng.uniform(-12, 12, (36, 2))
    radii, angles = rng.uniform(11, 14, 36), np.arange(daughters) * 2 * np.pi / daughters
    brood = centres[14] + 16 * np.c_[np.cos(angles), np.sin(angles)]
    a = discs(centres, radii, (440, 440))
    b = discs(
        np.r_[centres + rng.normal(0, 1, (36, 2)), brood],
        np.r_[radii, [radii[14] / daughters**0.5] * daughters],
        (440, 440),
    )
    b[b == 15] = 0
    assert links(match(a, turn(b, 50))) == same_ids(a, b) | {(15, 37 + k) for k in range(daughters)}


def test_intensity_tells_apart_cells_that_swapped_places():
    rng = np.random.default_rng(0)
    centres = np.indices((7, 7)).reshape(2, -1).T * 60 + 40 + rng.uniform(-12, 12, (49, 2))
    centres[24], brightness = centres[23] + (0, 9), np.r_[0, rng.uniform(50, 200, 49)]
    brightness[[24, 25]] = 55, 195
    moved = centres + rng.normal(0, 6, (49, 2))
    moved[[23, 24]] = centres[[24, 23]]
    a, b = discs(centres, 4, (460, 460)), discs(moved, 4, (460, 460))
    matching = rm.match(
        rm.build_tree(brightness[a], labels=a), rm.build_tree(1000 - 3 * brightness[b], labels=b)
    )
    assert {(24, 24), (25, 25)} <= links(matching)


def test_the_given_pose_wins_a_tie_on_a_grid():
    a = wells()
    assert links(match(a, wells(shift=(2, -3))), 0.95) == same_ids(a, a)


@pytest.mark.parametrize("b", [turn(wells(), 30), wells(shift=(0, 26)), wells(shift=(20, 20))])
def test_a_moved_grid_gives_no_confident_wrong_answer(b):
    assert links(match(wells(), b), 0.8) <= same_ids(b, b)


def test_two_copies_of_one_piece_are_ambiguous_until_pinned():
    piece = tissue(80)
    twins = turn(np.hstack([piece, 0 * piece, piece + 1000]), 40)
    assert "repeats" in match(piece, twins).reason
    pins = [(k, k + 1000) for k in (piece[20, 20], piece[150, 100])]
    assert links(match(piece, twins, pinned=pins)) == {(k, k + 1000) for k in cases.ids(piece).tolist()}


def test_pins_settle_a_turned_grid():
    a, b = wells(), turn(wells(), 30)
    assert links(match(a, b, pinned=[(1, 1), (12, 12), (90, 90)])) == same_ids(a, b)


def test_pins_overrule_the_given_pose_of_a_grid():
    a = wells(shift=(-0.5, -0.5))
    assert links(match(a, a[::-1, ::-1], pinned=[(1, 1), (12, 12), (90, 90)])) == same_ids(a, a)


def test_pins_and_rejections_are_obeyed():
    a = tissue()
    first, second, third = a[100, 100], a[200, 200], a[50, 200]
    found = links(match(a, turn(a, 20), pinned=[(first, second)], rejected=[(third, third)]))
    assert (first, second) in found
    assert not found & {(first, first), (second, second), (third, third)}
    assert len(found) >= len(cases.ids(a)) - 3
    with pytest.raises(ValueError, match="no region with the label 9999"):
        match(a, a, pinned=[(9999, first)])


@pytest.mark.parametrize("pins", [[(1.5, 2)], [(1, np.nan)], [(1, None)], [("a", "b")]])
def test_pins_that_are_no_ids_are_named(pins):
    with pytest.raises(ValueError, match="pinned must hold only whole numbers"):
        match(wells(), wells(), pinned=pins)


def test_prior_knowledge_rules_poses_out():
    a = tissue()
    assert not match(a, a[:, ::-1], mirror=False).reliable
    assert not match(a, np.rot90(a), aligned=True).reliable
    assert match(a, a[30:, 45:], aligned=True).reliable
    doubled = ndi.zoom(a, 2, order=0)
    assert not match(a, doubled, known_scale=True).reliable
    scaled = rm.match(
        rm.build_tree(labels=a), rm.build_tree(labels=np.rot90(doubled), spacing=0.5), known_scale=True
    )
    assert scaled.mapping.scale == pytest.approx(1, abs=0.01)


def test_a_region_of_interest_limits_the_links():
    a, roi = tissue(400), np.zeros((400, 400), bool)
    roi[:200] = True
    inside = {k for k in cases.ids(a).tolist() if roi[a == k].mean() > 0.5}
    assert links(match(a, np.rot90(a), roi_a=roi)) == {(k, k) for k in inside}


def test_swapping_and_renumbering_change_nothing():
    rng = np.random.default_rng(3)
    case = cases.posed("", "", tissue(300), cases.HARD, rng)
    found = links(match(case.labels_a, case.labels_b))
    assert {(a, b) for b, a in links(match(case.labels_b, case.labels_a))} == found
    names = np.r_[0, 2**40 + rng.permutation(case.labels_b.max())]
    assert links(match(case.labels_a, names[case.labels_b])) == {(a, names[b]) for a, b in found}


@pytest.mark.parametrize("unit", [1e-6, 20000])
def test_the_unit_of_length_does_not_matter(unit):
    a = tissue(100, ndim=3)
    trees = (
        rm.build_tree(labels=x, spacing=(3 * unit, unit, unit))
        for x in (a[::3], np.rot90(a, 1, (1, 2))[1::3])
    )
    found = links(rm.match(*trees))
    assert len(found ^ same_ids(a[::3], a[1::3])) <= 3


def test_nested_levels_help_each_other():
    a, b = nested(np.random.default_rng(0))
    matching = match(a, b)
    table = matching.table().dropna(subset=["label_a", "label_b"])
    cells, nuclei = (table[table["level"] == level] for level in (0, 1))
    assert (cells["label_a"] == cells["label_b"]).all()
    assert (nuclei["label_a"] == nuclei["label_b"]).sum() >= 0.93 * len(cells)
    holders = cells.set_index("match_id").loc[nuclei["parent_match_id"], "label_a"]
    assert (holders.to_numpy() == nuclei["label_a"].to_numpy()).mean() > 0.93
    row = nuclei.iloc[5]
    np.testing.assert_array_equal(matching.masks(row["match_id"])[0], a[1] == row["label_a"])


def test_unequal_numbers_of_masks_are_named():
    a, b = nested(np.random.default_rng(0))
    with pytest.raises(ValueError, match="same number of nested masks"):
        match(a, b[0])


def test_without_mergers_every_pair_is_one_to_one():
    case = cases.posed("", "", tissue(), cases.MILD, np.random.default_rng(0))
    kinds = set(match(case.labels_a, case.labels_b, mergers=False).table()["kind"])
    assert kinds == {"one-to-one", "only-a", "only-b"}

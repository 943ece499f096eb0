"""Which regions are paired, against the samples' true links and the paper's constraints."""

from functools import cache
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage as ndi

import napari_regionmatch as rm
from benchmarks import images as benchmark
from napari_regionmatch.matching.confidence import decide
from napari_regionmatch.matching.default_weights import DEFAULT_WEIGHTS
from napari_regionmatch.matching.learning import image_simulation
from napari_regionmatch.matching.nodes.node_pass import NodePass
from napari_regionmatch.matching.selection import conflicts
from napari_regionmatch.problem import Problem
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.settings import Settings
from napari_regionmatch.tree.levels import levels
from napari_regionmatch.tree.links import linked_groups


@cache
def solved(**options):
    sample = cell_pair(**{"shape": (256, 256)} | options)
    a, b = rm.build_tree(sample.image_a), rm.build_tree(sample.image_b)
    return sample, a, b, rm.match(a, b)


def object_of(mask, labels):
    """The object that a region is, or 0."""
    common = np.bincount(labels[mask], minlength=labels.max() + 1)
    iou = common / (mask.sum() + np.bincount(labels.ravel()) - common)
    return int(iou.argmax()) if iou.max() >= 0.5 else 0


def paired_objects(matching, labels_a, labels_b):
    masks = (
        matching.masks(k) for k in matching.table().dropna(subset=["label_a", "label_b"])["match_id"].unique()
    )
    return {pair for a, b in masks if all(pair := (object_of(a, labels_a), object_of(b, labels_b)))}


def assert_finds(found, links, share):
    true = set(map(tuple, links.tolist()))
    single = (np.bincount(links[:, 0])[links[:, 0]] == 1) & (np.bincount(links[:, 1])[links[:, 1]] == 1)
    assert len(found & true) >= share * single.sum()
    assert len(found - true) <= 0.02 * len(found)


@pytest.mark.parametrize(
    ("options", "share"), [({}, 0.85), ({"nested": True}, 0.8), ({"shape": (32, 96, 96)}, 0.7)]
)
def test_the_samples_nuclei_are_paired_from_images_alone(options, share):
    sample, _, _, matching = solved(**options)
    assert_finds(paired_objects(matching, sample.labels_a, sample.labels_b), sample.links, share)


@pytest.mark.parametrize("with_image", [False, True])
@pytest.mark.parametrize("masks_first", [False, True])
def test_masks_against_an_image(with_image, masks_first):
    sample, _, b, _ = solved()
    a = rm.build_tree(sample.image_a if with_image else None, labels=sample.labels_a * 1000)
    table = rm.match(a, b).table() if masks_first else rm.match(b, a).table()
    ids, nodes = ("label_a", "label_b") if masks_first else ("label_b", "label_a")
    assert set(table[ids].dropna()) == set(np.unique(sample.labels_a)[1:] * 1000)
    rows = table[[ids, nodes]].dropna().to_numpy(int)
    found = {(label // 1000, object_of(b.mask(node), sample.labels_b)) for label, node in rows}
    assert_finds({pair for pair in found if pair[1]}, sample.links, 0.8)


def test_nested_masks_against_an_image():
    sample, _, b, _ = solved(nested=True)
    table = rm.match(rm.build_tree(labels=sample.masks_a), b).table().query("level == 2")
    rows = table[["label_a", "label_b"]].dropna().to_numpy(int)
    found = {(label, object_of(b.mask(node), sample.labels_b)) for label, node in rows}
    assert_finds({pair for pair in found if pair[1]}, sample.links, 0.7)


def test_an_empty_mask_against_an_image():
    assert "no objects" in rm.match(rm.build_tree(labels=np.zeros((64, 64), int)), solved()[2]).reason


@pytest.mark.parametrize("plateaus", [False, True])
def test_an_image_against_itself(plateaus):
    sample = solved()[0]
    tree = rm.build_tree(sample.labels_a % 5 if plateaus else sample.image_a)
    table = rm.match(tree, tree).table()
    assert sorted(table["label_a"]) == np.flatnonzero(~tree.is_background[:-1]).tolist()
    assert (table["label_a"] == table["label_b"]).all()
    assert table["confidence"].min() > 0.99


def discs(centres, rng):
    seeds = np.zeros((300, 300), int)
    seeds[tuple(np.transpose(centres))] = np.arange(len(centres)) + 1
    distance, nearest = ndi.distance_transform_edt(seeds == 0, return_indices=True)
    labels = seeds[tuple(nearest)] * (distance < 7)
    return labels, ndi.gaussian_filter(500.0 * (labels > 0), 1) + rng.normal(0, 10, labels.shape)


def test_cells_that_moved_clear_of_where_they_were():
    rng = np.random.default_rng(0)
    centres = np.mgrid[30:280:48, 30:280:48].reshape(2, -1).T + rng.integers(-12, 13, (36, 2))
    moves = rng.integers(-4, 5, centres.shape)
    moves[::6] = [(10, 10), (-14, 0), (0, 14), (10, -10), (0, -14), (14, 0)]
    (labels_a, a), (labels_b, b) = discs(centres, rng), discs(centres + moves, rng)
    assert paired_objects(rm.match(a, np.rot90(b)), labels_a, np.rot90(labels_b)) == {
        (k, k) for k in range(1, 37)
    }


def recut_tiles():
    """Masks and an image of the same tiles, but for one split, one merge and one border that moved."""
    rng = np.random.default_rng(1)
    rows, columns = (np.repeat(np.arange(8), rng.integers(22, 40, 8)) for _ in range(2))
    tiles = rows[:, None] * 8 + columns + 1
    masks, shades = tiles.copy(), rng.permutation(65)[tiles] * 10.0
    masks[tiles == 11] = 10
    masks[(tiles == 30) & (np.indices(tiles.shape).sum(0) > np.argwhere(tiles == 30).sum(1).mean())] = 99
    both = (tiles == 50) | (tiles == 51)
    masks[both] = np.where(np.nonzero(both)[0] > np.nonzero(both)[0].mean(), 50, 51)
    shades[tiles == 10], shades[tiles == 11], shades[tiles == 50], shades[tiles == 51] = -300, 900, -300, 900
    return rm.build_tree(shades, labels=masks), rm.build_tree(shades)


def test_mergers_give_splits_merges_and_many_to_many_groups():
    table = rm.match(*recut_tiles()).table()
    kinds = dict(zip(table["label_a"], table["kind"]))
    assert {label: kind for label, kind in kinds.items() if kind != "one-to-one"} == {
        10: "split",
        30: "merge",
        99: "merge",
        50: "many-to-many",
        51: "many-to-many",
    }
    assert set(rm.match(*recut_tiles(), mergers=False).table()["kind"]) <= {"one-to-one", "only-a"}


def relation(first, second):
    return bool(first & second), first < second, first > second


@pytest.mark.parametrize("rng", range(3))
def test_results_keep_the_papers_constraints(rng):
    _, a, b, matching = solved(shape=(160, 160), nested=rng == 0, zoom=1 + rng / 5, rng=rng)
    groups = [matching.nodes(k) for k in matching.table()["match_id"].unique()]
    leaves = [[set(tree.members[nodes].indices) for tree, nodes in zip((a, b), group)] for group in groups]
    assert len(groups) > 15
    for group, own in zip(groups, leaves):
        for tree, nodes, union in zip((a, b), group, own):
            assert tree.members[nodes].nnz == len(union)  # a merger's sources are disjoint
            assert len(nodes) == 1 or ndi.label(tree.mask(nodes), np.ones((3, 3)))[1] == 1
    for (a1, b1), (a2, b2) in combinations(leaves, 2):
        assert relation(a1, a2) == relation(b1, b2) or a1 == a2 or b1 == b2
        assert not a1 & a2 or a1 <= a2 or a2 <= a1


def test_swapping_the_sides_and_running_again_change_nothing():
    _, a, b, matching = solved()
    np.testing.assert_array_equal(rm.match(b, a).links[:, ::-1], matching.links)
    np.testing.assert_array_equal(rm.match(a, b).confidence, matching.confidence)


def test_pins_rejections_and_regions_of_interest():
    _, a, b, matching = solved()
    rows = matching.table().query("kind == 'one-to-one'")[["label_a", "label_b"]].to_numpy(int)
    rows = rows[(rows[:, 0] < a.n_leaves) & (rows[:, 1] < b.n_leaves)]
    pin = rows[0, 0], rows[1, 1]
    links = set(map(tuple, rm.match(a, b, pinned=[pin], rejected=rows[2:5]).links.tolist()))
    assert pin in links
    assert not links & set(map(tuple, rows[:5].tolist()))
    assert len(links) > 0.7 * len(matching.links)
    left = rm.match(a, b, roi_a=np.indices(a.shape)[1] < 100)
    assert 10 < len(left.links) < 0.6 * len(matching.links)
    assert a.moments.centroid[left.links[:, 0], 1].max() < 110


def test_two_pins_give_the_pose_where_nothing_else_does():
    rng = np.random.default_rng(0)
    centres = np.array([(60, 50), (220, 90), (40, 230), (180, 250)])
    moved = centres[:, ::-1] + np.array([(0, 0), (0, 0), (4, -5), (-5, 4)])
    (labels_a, _), (labels_b, b) = (
        discs(centres, rng),
        discs(np.r_[moved, [(150, 130), (130, 270), (20, 150)]], rng),
    )
    a, b = rm.build_tree(labels=labels_a), rm.build_tree(b)
    assert not rm.match(a, b, aligned=True).reliable
    node_of = {object_of(b.mask(node), labels_b): node for node in range(len(b))}
    matching = rm.match(a, b, pinned=[(k, node_of[k]) for k in (1, 2)], aligned=True)
    assert paired_objects(matching, labels_a, labels_b) == {(k, k) for k in range(1, 5)}


def test_learned_weights_replace_the_defaults_by_name():
    _, a, b, matching = solved()
    assert (matching.table()["kind"] != "one-to-one").any()
    table = rm.match(a, b, model=SimpleNamespace(weights={"extra_sources": -50})).table()
    assert (table["kind"] == "one-to-one").all()


def test_without_the_hierarchy_pairs_need_not_nest():
    _, a, b, _ = solved(nested=True)

    def clashes(matching):
        return conflicts(*linked_groups(a, b, matching.links)[:2]).nnz

    assert clashes(rm.match(a, b, hierarchy=False)) > clashes(rm.match(a, b)) == 0


def test_the_map_is_kept_where_no_regions_agree():
    _, a, b, matching = solved()
    unpaired = rm.match(a, b, model=SimpleNamespace(weights={"pair": -100}))
    assert unpaired.reliable and unpaired.table().empty and unpaired.summary() == "no regions"
    np.testing.assert_allclose(unpaired.mapping.affine, matching.mapping.affine)


def test_empty_background_is_not_paired():
    sample, a, _, matching = solved()
    regions = (matching.masks(k)[0] for k in matching.table()["match_id"].unique())
    assert np.mean([np.mean(sample.labels_a[region] > 0) < 0.1 for region in regions]) <= 0.02
    assert not a.is_background[matching.links[:, 0]].any()


def test_the_table_has_the_trees_levels_and_keeps_them_when_saved(tmp_path):
    _, a, _, matching = solved(nested=True)
    rows = matching.table().query("kind == 'one-to-one'")
    assert rows["level"].nunique() > 1
    for level, cut in enumerate(levels(a)):
        assert (rows["level"][rows["label_a"].isin(cut)] <= level).all()
    assert np.array_equal(rows["level"], a.node_levels[rows["label_a"].to_numpy(int)])
    matching.save(tmp_path / "result")
    assert rm.load(tmp_path / "result").table().equals(matching.table())


@cache
def sections():
    pair = image_simulation.sections(np.random.default_rng(5), 320, gap=0.5)
    problem = Problem.whole(rm.build_tree(pair.image_a), rm.build_tree(pair.image_b), Settings())
    return pair, problem, NodePass(problem, image_simulation.followed(pair, problem))


def test_candidates_have_the_overlap_that_their_pixels_have():
    _, problem, found = sections()
    landed = found.overlay.a.field(np.indices(problem.a.shape).reshape(2, -1).T.astype(float))
    errors = []
    for k in np.flatnonzero(found.candidates.a.moments.pixels > 500)[::10]:
        a, b = (side.tree.mask(side[[k]].nodes) for side in (found.candidates.a, found.candidates.b))
        b = ndi.map_coordinates(b, landed.T, order=0).reshape(a.shape)
        errors.append((a & b).sum() / (a | b).sum() - found.candidates.features["overlap"][k])
    assert len(errors) > 10 and np.median(np.abs(errors)) < 0.03


def test_confidence_on_other_sections_is_about_the_share_that_is_right():
    pair, problem, found = sections()
    chances, right = (
        decide(found.candidates, problem).chances,
        image_simulation.are_right(pair, found.candidates),
    )
    assert abs(chances.mean() - right.mean()) < 0.15
    assert right[chances > 0.8].mean() > right[chances < 0.5].mean() + 0.25


def test_weights_are_learned_from_generated_images():
    known = list(image_simulation.known_images(3, np.random.default_rng(1)))
    weights = image_simulation.refitted_on_images(dict.fromkeys(DEFAULT_WEIGHTS["nodes"], 0.0), known)
    assert weights["margin"] > 1 and weights["shape"] < 0


def test_the_benchmark_runs(capsys):
    benchmark.main(["--tiny", "--variants", "defaults"])
    assert "specimen: 0 of 1" in capsys.readouterr().out

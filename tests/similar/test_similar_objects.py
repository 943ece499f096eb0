"""`match(method="appearance")` and `find_region` on planted answers."""

from functools import cache, partial

import numpy as np
import pytest
from skimage import data, draw, transform

import napari_regionmatch as rm
from benchmarks.appearance.__main__ import main as benchmark
from benchmarks.appearance.creatures import creature
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.similar import dag

match = partial(rm.match, method="appearance")
both_presets = pytest.mark.parametrize("preset", ["improved", "published"])


def links(matching):
    table = matching.table().dropna(subset=["label_a", "label_b"])
    return set(zip(table["label_a"], table["label_b"]))


@cache
def ducks():
    (a, mask_a), (b, mask_b) = creature("duck", 1), creature("duck", 2)
    return rm.build_tree(a, max_nodes=40), rm.build_tree(b[:, ::-1], max_nodes=40), mask_a, mask_b[:, ::-1]


def shapes(order, turn=0):
    """A disc, a bar, a ring and a small disc, with the ids 1 to 4, in some order along a row."""
    labels = np.zeros((60, 240), int)
    for place, kind in enumerate(order):
        radii = {1: (18, 18), 2: (24, 6), 3: (22, 22), 4: (7, 7)}[kind]
        labels[draw.ellipse(30, 30 + 60 * place, *radii, rotation=turn)] = kind
        if kind == 3:
            labels[draw.disk((30, 30 + 60 * place), 16)] = 0
    return rm.build_tree(labels=labels)


@pytest.mark.parametrize("options", [{}, {"solver": "replicator"}, {"xi": 0}, {"xi": 1}])
def test_objects_are_matched_and_backgrounds_are_not(options):
    a, b, mask_a, mask_b = ducks()
    matching = match(a, b, **options)
    assert rm.pixel_error(matching, mask_a, mask_b, strict=True) < 0.05
    assert matching.confidence.max() < 0.95


def test_a_head_goes_to_the_mirrored_head():
    a, b, *_ = ducks()
    head_a, head_b = (
        np.argmax(t.leaf_moments.mean @ [-1, -1, 1] - 1e3 / t.leaf_moments.area) for t in (a, b)
    )
    matching = match(a, b)
    found = [matching.masks(k) for k in matching.table()["match_id"].unique()]
    assert any(x[a.mask(head_a)].all() and y[b.mask(head_b)].all() and x.sum() < 600 for x, y in found)


def test_several_occurrences_pair_up_one_to_one():
    a, mask_a = creature("beetle", 1, [(55, 60), (65, 170)], (130, 240))
    b, mask_b = creature("beetle", 2, [(60, 70), (165, 60)], (230, 130))
    matching = match(a, b)
    assert rm.pixel_error(matching, mask_a, mask_b, strict=True) < 0.1
    for k in matching.table()["match_id"].unique():
        assert all(np.ptp(np.argwhere(mask), axis=0).max() < 90 for mask in matching.masks(k))


@pytest.mark.parametrize("degrees", [37, 200])
def test_a_turned_noisy_copy_gives_true_partners(degrees):
    image = data.coins()
    centre = (np.array(image.shape) - 1) / 2
    copy = transform.rotate(image, degrees) + np.random.default_rng(0).normal(0, 0.03, image.shape)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matching = match(image, copy)
    assert matching.table()["match_id"].nunique() >= 15
    assert rm.region_error(matching, lambda p: (p - centre) @ [[cos, sin], [-sin, cos]] + centre) < 0.1
    assert match(image, copy, rotation_invariant=False).confidence.max() < 0.95


@both_presets
def test_an_image_matches_itself_region_by_region(preset):
    tree = ducks()[0]
    matching = match(tree, tree, preset=preset)
    assert links(matching) >= {(node, node) for node in range(len(tree) - 1)}
    assert rm.region_error(matching, lambda points: points, overlap=0.999) == 0
    assert preset == "published" or len(matching.links) == len(tree) - 1


@both_presets
def test_swapping_the_sides_swaps_the_links(preset):
    a, b, *_ = ducks()
    assert links(match(a, b, preset=preset)) == {link[::-1] for link in links(match(b, a, preset=preset))}


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.astype(np.uint16) * 12 + 30_000,
        lambda x: np.where(np.arange(130)[:, None] % 41, x / 255, np.nan),
    ],
)
def test_offset_gain_and_missing_pixels_change_nothing(change):
    a, b, mask_a, mask_b = ducks()
    assert rm.pixel_error(match(change(a.image), b), mask_a, mask_b, strict=True) < 0.08


def test_shuffled_masks_are_known_by_their_looks():
    assert links(match(shapes([1, 2, 3, 4]), shapes([3, 1, 4, 2], turn=1))) == {(k, k) for k in (1, 2, 3, 4)}


@pytest.mark.parametrize("ndim", [2, 3])
def test_the_same_cells_in_another_pose(ndim):
    sample = cell_pair(ndim=ndim)
    found = links(
        match(
            rm.build_tree(sample.image_a, labels=sample.labels_a),
            rm.build_tree(sample.image_b, labels=sample.labels_b),
        )
    )
    true = set(map(tuple, sample.links))
    assert len(found & true) > max(0.95 * len(found), 0.3 * len(true))


def test_a_regular_grid_is_never_confident():
    wells = np.kron(np.arange(1, 101).reshape(10, 10), np.pad(np.ones((6, 6), int), 2))
    assert match(rm.build_tree(labels=wells), rm.build_tree(labels=wells[3:, 14:])).confidence.max() <= 0.5


@both_presets
def test_pins_rejections_and_regions_of_interest(preset):
    a, b = shapes([1, 2, 3, 4]), shapes([3, 1, 4, 2])
    pinned = links(match(a, b, preset=preset, pinned=[(1, 2)]))
    assert {link for link in pinned if link[0] == 1 or link[1] == 2} == {(1, 2)}
    first = min(links(match(a, b, preset=preset)))
    assert first not in links(match(a, b, preset=preset, rejected=[first]))
    left = np.broadcast_to(np.arange(240) < 120, (60, 240))
    assert set() < {link[0] for link in links(match(a, b, preset=preset, roi_a=left))} <= {1, 2}


@both_presets
def test_corrections_and_no_mergers_on_images(preset):
    a, b, *_ = ducks()
    found = links(match(a, b, preset=preset))
    assert not found & links(match(a, b, preset=preset, rejected=list(found)))
    pin = a.leaves[60, 70], b.leaves[0, 0]
    table = match(a, b, preset=preset, pinned=[pin]).table()
    assert table.loc[table["label_a"] == pin[0], ["label_b", "kind"]].values.tolist() == [
        [pin[1], "one-to-one"]
    ]
    assert set(match(a, b, preset=preset, mergers=False).table()["kind"]) == {"one-to-one"}


@both_presets
def test_nothing_to_match_is_a_result(preset):
    for empty in (np.zeros((30, 30)), rm.build_tree(labels=np.zeros((1, 30), int))):
        assert "no regions" in match(empty, ducks()[0], preset=preset).reason


def test_large_trees_are_cut_down_and_too_many_objects_are_refused(monkeypatch):
    a = ducks()[0]
    monkeypatch.setattr(dag, "MAX_NODES", 12)
    monkeypatch.setattr(dag, "MAX_OBJECTS", 3)
    assert len(links(match(a, a))) == 11
    with pytest.raises(ValueError, match="up to 3 a side, not 4"):
        match(shapes([1, 2, 3, 4]), shapes([1]))


def test_bad_options_are_named():
    with pytest.raises(ValueError, match="xi must be from 0 to 1"):
        rm.Settings(xi=1.5)
    volume = rm.build_tree(labels=np.arange(8).reshape(2, 2, 2))
    with pytest.raises(ValueError, match="2D"):
        match(volume, volume, preset="published")


def test_find_region_ranks_the_twin_first():
    a, b = shapes([1, 2, 3, 4]), shapes([3, 1, 4, 2], turn=1)
    for label in (1, 2, 3, 4):
        found = rm.find_region(a, a.nodes(label), b, count=3)
        assert len(found) == 3
        assert found["label_b"][0] == label
        assert found["score"].is_monotonic_decreasing
    assert rm.find_region(a, a.nodes(1), b)["label_b"][1] == 4
    with pytest.raises(ValueError, match="node must be"):
        rm.find_region(a, 99, b)


def test_find_region_in_an_image():
    a, b, *_ = ducks()
    head = np.argmax(a.leaf_moments.mean @ [-1, -1, 1] - 1e3 / a.leaf_moments.area)
    best = rm.find_region(a, head, b)["node_b"][0]
    assert np.abs(b.moments.mean[best] - (40, 40, 150)).max() < 25


def test_pixel_and_region_errors_by_hand():
    tree = rm.build_tree(labels=np.kron([[1, 2, 3, 4]], np.ones((2, 2), int)))
    pairs = np.c_[tree.nodes([1, 4]), tree.nodes([2, 4])]
    matching = rm.Matching(tree, tree, pairs, np.ones(2))
    truth = tree.mask(tree.nodes(1))
    # In squares: G is A1 and B1; M is A1 and B2, and strictly also A4 and B4.
    assert rm.pixel_error(matching, truth, truth) == pytest.approx(2 / 3)
    assert rm.pixel_error(matching, truth, truth, strict=True) == pytest.approx(4 / 5)
    assert rm.region_error(matching, lambda points: points) == 0.5
    assert rm.region_error(matching, lambda points: points + np.array([0, 4])) == 1


def test_benchmark_runs():
    tables = benchmark(["--tiny", "errors", "speed", "optimum"])
    assert tables["errors"]["duck strict"].idxmin() == "default"
    assert tables["optimum"].loc["fast", "worst"] > 99

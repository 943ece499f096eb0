"""Lineage through growth, division and wandering, against planted answers."""

import numpy as np
import pytest
from scipy import ndimage as ndi

import napari_regionmatch as rm
from benchmarks.scoreboard import cases
from napari_regionmatch.matching.learning import simulation
from napari_regionmatch.tree.links import among


def match(a, b, **options):
    return rm.match(rm.build_tree(labels=a), rm.build_tree(labels=b), **options)


def links(matching, least=0.0):
    table = matching.table().dropna(subset=["label_a", "label_b"])
    return table.loc[table["confidence"] >= least, ["label_a", "label_b"]].to_numpy(int)


def f1(matching, true):
    return 2 * among(links(matching), true).sum() / (len(links(matching)) + len(true))


def discs(centres, shape=(300, 300), radius=5):
    axes = np.tile(radius * np.eye(2), (len(centres), 1, 1))
    return simulation.paint(shape, np.array(centres, float), axes, np.random.default_rng(0))


def rods(lengths):
    """A file of cells from the closed end of a channel, as far as they fit."""
    rows, ends = np.arange(330), 10 + np.cumsum(lengths)
    ids = np.searchsorted(ends, rows) + 1
    inside = (rows > 10) & (abs(rows[:, None] - ends).min(1) > 1) & (ids <= np.count_nonzero(ends < 325))
    return np.pad(np.outer(ids * inside, np.ones(9, int)), ((0, 0), (20, 20)))


@pytest.mark.parametrize(
    ("growth", "least", "backwards"), [(2, 0.98, False), (4, 0.93, True), (6, 0.85, False)]
)
def test_a_sheet_whose_cells_have_all_divided(growth, least, backwards):
    rng = np.random.default_rng(growth)
    case = cases.grown("", "", cases.tissue(150, 2, rng), growth, rng)
    way = -1 if backwards else 1
    assert f1(match(*(case.labels_a, case.labels_b)[::way]), case.links[:, ::way]) > least


def test_another_grown_sheet_is_refused():
    rng = np.random.default_rng(0)
    one, other = (cases.grown("", "", cases.tissue(100, 2, rng), 3, rng) for _ in "ab")
    assert not match(one.labels_a, other.labels_b).reliable


@pytest.mark.parametrize("tracking", [False, True])
def test_cells_that_push_each_other_along_a_channel(tracking):
    before = np.array([25, 41, 30, 23, 39, 34, 27, 36, 22, 31])
    broods = 1 + (before > 38)
    a, b = rods(before), rods(np.repeat(1.15 * before / broods, broods))
    true = np.c_[np.repeat(np.arange(10) + 1, broods), np.arange(broods.sum()) + 1][: b.max()]
    assert f1(match(a, b, tracking=tracking), true) == 1


def test_wanderers_are_followed_better_than_by_nearest_neighbour():
    rng = np.random.default_rng(0)
    before = simulation.jostled(rng.uniform(60, 540, (150, 2)), np.full(150, 6.0), 1)
    after = simulation.jostled(before + rng.normal(0, 9, before.shape), np.full(150, 6.0), 1)
    matching, true = (
        match(discs(before, (600, 600)), discs(after, (600, 600)), tracking=True),
        np.c_[1:151, 1:151],
    )
    nearest = np.linalg.norm(after[:, None] - before, axis=2).argmin(1) == np.arange(150)
    assert f1(matching, true) > nearest.mean() + 0.03
    assert among(links(matching, 0.95), true).all()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_objects_are_followed(count):
    centres = np.array([(60, 70), (150, 90), (100, 200)])[:count]
    matching = match(discs(centres), discs(centres + [(14, -9), (10, -12), (17, -7)][:count]), tracking=True)
    assert links(matching).tolist() == [[k, k] for k in range(1, count + 1)]


def test_frames_of_a_recording_are_never_refused_but_strangers_are_not_sure():
    a, b = (discs(np.random.default_rng(seed).uniform(10, 290, (60, 2))) for seed in (0, 1))
    matching = match(a, b, tracking=True)
    assert matching.reliable and not match(a, b).reliable
    assert len(links(matching, 0.95)) <= 3


def test_a_cell_that_leaves_a_sheet_is_no_merge():
    rng = np.random.default_rng(0)
    a = cases.tissue(300, 2, rng)
    left = rng.permutation(cases.ids(a))[:30]
    b = a[tuple(ndi.distance_transform_edt(np.isin(a, left), return_distances=False, return_indices=True))]
    found = links(match(a, simulation.bent(b, 30, 1.5, rng), tracking=True), 0.5)
    assert np.isin(found[:, 0], left).sum() <= 3 and np.mean(found[:, 0] == found[:, 1]) > 0.98


@pytest.mark.parametrize("way", [1, -1])
def test_fusions_can_be_ruled_out_while_divisions_stay(way):
    rng = np.random.default_rng(0)
    pair = simulation.resegmented(cases.tissue(200, 2, rng), rng)
    sides = (pair.labels_a, pair.labels_b)[::way]
    assert {"split", "merge"} <= set(match(*sides).table()["kind"])
    assert set(match(*sides, fusions=False).table()["kind"]) == {"one-to-one", "split", "only-a", "only-b"}

"""Masks that are hard on time and memory, or that have almost nothing in them."""

import numpy as np
import pytest

import napari_regionmatch as rm


def linked(a, b):
    return (
        rm.match(rm.build_tree(labels=a), rm.build_tree(labels=b))
        .table()
        .dropna(subset=["label_a", "label_b"])
    )


def islands(side):
    """One object, with id 1, that touches `side**2` others."""
    labels = np.ones((4 * side, 4 * side), np.int32)
    labels[1::4, 1::4] = labels[2::4, 1::4] = np.arange(side**2).reshape(side, side) + 2
    return labels


def test_one_object_touching_ten_thousand():
    table = linked(islands(100), islands(100))
    assert len(table) == 10_001
    assert (table["label_a"] == table["label_b"]).all()


def test_one_object_split_into_thousands():
    tiles = np.arange(1, 2501).reshape(50, 50).repeat(4, 0).repeat(4, 1)
    trees = [rm.build_tree(labels=np.pad(x, 150)) for x in (np.full(tiles.shape, 7), tiles)]
    table = rm.match(*trees, tracking=True).table()
    assert table["label_b"].tolist() == list(range(1, 2501))
    assert set(table["kind"]) == {"split"}


def test_noise_is_no_mask():
    with pytest.raises(ValueError, match="intensity image"):
        linked(*np.random.default_rng(0).integers(0, 400, (2, 100, 100)))


def test_concentric_rings_match_themselves():
    rings = np.abs(np.indices((201, 201)) - 100).max(0) // 2 + 1
    table = linked(rings, rings)
    assert table["label_a"].tolist() == table["label_b"].tolist() == list(range(1, 52))


@pytest.mark.parametrize("seed", range(25))
def test_scraps_give_a_whole_table(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 9, rng.integers(2, 4)) + np.array(4 * (seed % 2))
    a, b = (rng.integers(0, rng.integers(1, 9), shape) * 2 for _ in "ab")
    trees = rm.build_tree(labels=a), rm.build_tree(labels=a if seed % 3 == 0 else b)
    table = rm.match(*trees).table()
    for tree, column in zip(trees, ("label_a", "label_b")):
        assert set(table[column].dropna()) == set(tree.labels) - {0}
    assert table["confidence"].dropna().between(0, 1).all()

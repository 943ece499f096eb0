"""Cutting the images of a series."""

import gc
import weakref

import numpy as np
import pytest
from worked import sample

import napari_regionmatch as rm
from napari_regionmatch.collection.series.cutting import cut_series

PAIR = sample()


def test_an_image_is_cut_with_its_neighbour_as_in_a_pair():
    series = rm.match_series(map(rm.build_tree, [PAIR.image_a, PAIR.image_b]))
    a, b = rm.match(PAIR.image_a, PAIR.image_b).objects().labels()
    assert np.array_equal(series.trees[0].label_image(0), a)
    # A pair counts the overlaps on A's pixels, and a series on each image's own.
    assert ((series.trees[1].label_image(0) > 0) != (b > 0)).sum() < 0.05 * (b > 0).sum()


def test_earlier_images_are_let_go():
    seen = []

    def trees():
        for k in range(5):
            seen.append(weakref.ref(tree := rm.build_tree(np.rot90(PAIR.image_a[:160, :160], k))))
            yield tree

    for _ in cut_series(trees(), rm.Settings()):
        gc.collect()
        assert sum(tree() is not None for tree in seen) <= 3


def test_masks_take_no_images_beside_them_and_no_size():
    with pytest.raises(ValueError, match="for all its images or for none"):
        rm.match_series([PAIR.labels_a, rm.build_tree(PAIR.image_b)])
    with pytest.raises(ValueError, match="object_size is for images alone"):
        rm.match_series([PAIR.labels_a, PAIR.labels_b], object_size=9)

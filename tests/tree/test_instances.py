"""Label images that are not plain instance masks are read rightly, or named for what they look like."""

import numpy as np
import pytest
from scipy import ndimage as ndi
from skimage import measure

import napari_regionmatch as rm
from napari_regionmatch.samples import cell_pair

SAMPLE = cell_pair(nested=True, shape=(400, 400))
CELLS, NUCLEI = SAMPLE.masks_a[-2:]
BLOBS = measure.label(NUCLEI > 0)


def objects(tree, level=-1):
    return np.r_[tree.labels, 0][tree.objects[:, level]][tree.leaves]


@pytest.mark.parametrize(
    ("background", "foreground"), [(1, 2), (2, 1), (255, 0), (1, 0), (65535, 0), (0, 2), (0, 128), (10, 200)]
)
def test_a_mask_of_two_values_is_its_blobs(background, foreground):
    tree = rm.build_tree(labels=np.where(NUCLEI, foreground, background))
    np.testing.assert_array_equal(objects(tree), BLOBS)


def test_ids_on_a_white_background_are_kept():
    np.testing.assert_array_equal(objects(rm.build_tree(labels=np.where(BLOBS, BLOBS, 65535))), BLOBS)


def test_a_lone_object_in_two_parts_keeps_its_id():
    mask = 7 * np.isin(BLOBS, [5, 9])
    np.testing.assert_array_equal(objects(rm.build_tree(labels=mask)), mask)


def test_a_tissue_with_holes_is_no_white_background():
    holes = ndi.binary_erosion(NUCLEI == 0, iterations=4) & (np.indices(NUCLEI.shape) % 16 < 3).all(0)
    np.testing.assert_array_equal(objects(rm.build_tree(labels=[~holes, NUCLEI]), 0), ~holes)


def test_nested_masks_come_in_any_order():
    tree = rm.build_tree(labels=[NUCLEI, CELLS])
    np.testing.assert_array_equal(objects(tree, 0), CELLS)
    np.testing.assert_array_equal(objects(tree, 1), NUCLEI)


def test_masks_that_do_not_nest_keep_their_order():
    small, large = NUCLEI * (NUCLEI % 2), CELLS * ~np.isin(CELLS, CELLS[NUCLEI % 2 == 1])
    np.testing.assert_array_equal(objects(rm.build_tree(labels=[small, large]), 0), small)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (np.where(BLOBS, 1 + BLOBS % 3, 0), "classes"),
        (1 + (NUCLEI > 0) + ndi.binary_erosion(NUCLEI), "classes"),
        (np.where(CELLS, 1 + CELLS % 5, 0), "classes"),
        (np.random.default_rng(0).poisson(100 + 50 * (NUCLEI > 0)), "intensity image"),
        (np.uint8(ndi.gaussian_filter(9.0 * (NUCLEI > 0), 2)), "an image"),
        (np.stack([NUCLEI, NUCLEI % 7, NUCLEI % 5], -1), "colour picture"),
    ],
)
def test_what_is_no_instance_mask_is_named(mask, cause):
    with pytest.raises(ValueError, match=cause):
        rm.match(rm.build_tree(labels=mask), rm.build_tree(labels=np.rot90(mask)))


def test_classes_may_be_the_coarser_mask():
    kinds = np.where(CELLS, 1 + CELLS % 2, 0)
    table = rm.match(
        *(rm.build_tree(labels=[np.rot90(kinds, k), np.rot90(NUCLEI, k)]) for k in (0, 1))
    ).table()
    assert table["label_a"].tolist() == table["label_b"].tolist()

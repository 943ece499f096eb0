"""Trees of images alone, judged on planted objects."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy.spatial import KDTree
from skimage import data, measure

import napari_regionmatch as rm
from benchmarks.trees import best_overlaps
from napari_regionmatch import progress
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.tree import rows
from napari_regionmatch.tree.levels import levels


def territories(shape, pitch, spacing=1):
    """Each pixel's distances to its two nearest seeds on a jittered grid, and the nearest seed's number."""
    axes = [np.arange(pitch / 2, size, pitch) for size in np.multiply(shape, spacing)]
    seeds = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(shape))
    seeds += np.random.default_rng(0).uniform(-0.15, 0.15, seeds.shape) * pitch
    distances, nearest = KDTree(seeds).query(np.moveaxis(np.indices(shape), 0, -1) * spacing, 2)
    return distances[..., 0], distances[..., 1], nearest[..., 0] + 1


def noise(shape, sigma):
    return np.random.default_rng(1).normal(0, sigma, shape)


def nuclei(shape=(160, 200), spacing=1):
    """Every other nucleus is twenty times dimmer than its neighbour."""
    near, _, labels = territories(shape, 40, spacing)
    labels *= near < 12
    return np.where(labels % 2, 1, 0.05) * (labels > 0) + noise(shape, 0.01), labels


def worst_overlap(tree, labels):
    return best_overlaps(tree.leaves, tree.parents, labels).min()


def assert_sound(tree):
    nodes = np.arange(len(tree))
    assert (tree.parents[:-1] > nodes[:-1]).all()
    assert tree.parents[-1] == nodes[-1]
    children = np.bincount(tree.parents[:-1], minlength=len(tree))
    assert (children[: tree.n_leaves] == 0).all()
    assert (children[tree.n_leaves :] >= 2).all()
    assert np.array_equal(np.unique(tree.leaves), nodes[: tree.n_leaves])
    pieces = measure.label((tree.leaves + 1) * ~tree.is_background[tree.leaves]).max()
    assert pieces == tree.n_leaves - tree.is_background.sum(), "every leaf but the background is connected"
    assert np.array_equal(tree.labels, nodes)
    assert tree.moments.pixels[-1] == tree.leaves.size


@pytest.mark.parametrize("segmenter", ["watershed", "attraction"])
@pytest.mark.parametrize(
    ("shape", "spacing"), [((160, 200), 1), ((40, 80, 80), 1), ((20, 80, 80), (4, 1, 1))]
)
def test_dim_nuclei_beside_bright_ones_are_nodes(shape, spacing, segmenter):
    image, labels = nuclei(shape, spacing)
    tree = rm.build_tree(image, spacing=spacing, segmenter=segmenter)
    assert_sound(tree)
    assert worst_overlap(tree, labels) > 0.8


@pytest.mark.parametrize("sign", [1, -1])
def test_cells_reach_the_crest_of_their_membrane(sign):
    near, far, labels = territories((240, 240), 30)
    image = np.exp(-((far - near) ** 2) / 8) + noise(labels.shape, 0.2)
    assert worst_overlap(rm.build_tree(sign * image), labels) > 0.85


def test_nuclei_among_membranes_in_one_channel_are_nodes():
    near, far, labels = territories((240, 240), 40)
    image = np.exp(-((far - near) ** 2) / 8) + 2 * (near < 8) + noise(labels.shape, 0.1)
    assert worst_overlap(rm.build_tree(image), labels * (near < 8)) > 0.7
    sample = cell_pair(nested=True)
    tree = rm.build_tree(sample.image_a)
    assert np.mean(best_overlaps(tree.leaves, tree.parents, sample.labels_a) > 0.5) > 0.85


def with_strays(image, value):
    spoiled = image.copy()
    spoiled[3::17, 5::13] = value
    return spoiled


VIEWS = {
    "16 bits with an offset": lambda x: (x * 900 + 40_000).astype(np.uint16),
    "12 bits, big-endian": lambda x: (x * 3000 + 300).astype(">u2"),
    "half floats": lambda x: x.astype(np.float16),
    "a vast offset": lambda x: x + 1e10,
    "tiny values": lambda x: x * 1e-60,
    "negative": lambda x: x - 5,
    "inverted": lambda x: -x,
    "hot pixels": lambda x: with_strays(x, 1e4),
    "glaring dust": lambda x: np.where(((np.indices(x.shape) + 2) % 40 < 4).all(0), 10, x),
    "NaN": lambda x: with_strays(x, np.nan),
    "infinity": lambda x: with_strays(x, np.inf),
    "vignetting": lambda x: x - np.linspace(-1, 1, x.shape[1]) ** 2 / 2,
    "RGB": lambda x: np.dstack([x, x / 2, x / 3]),
    "RGBA": lambda x: np.dstack([x, x / 2, x / 3, np.ones_like(x)]),
    "beside channels of noise and nothing": lambda x: np.dstack([x, noise(x.shape, 9)[::-1], 0 * x]),
}


@pytest.mark.parametrize("view", VIEWS)
def test_other_recordings_give_the_clean_objects(view):
    image, labels = nuclei()
    assert worst_overlap(rm.build_tree(VIEWS[view](image)), labels) > 0.8


def test_each_of_thirty_channels_shows_its_own_objects():
    _, labels = nuclei((200, 240))
    image = (labels == np.arange(1, 31)[:, None, None]) + noise((30, 200, 240), 0.03)
    assert worst_overlap(rm.build_tree(image, channel_axis=0), labels) > 0.8


def test_a_few_objects_on_an_empty_field_are_nodes():
    labels = np.zeros((900, 900), int)
    labels[100:112, 200:212], labels[700:712, 500:512] = 1, 2
    for image in (labels > 0, 50 * labels + noise(labels.shape, 1)):
        assert worst_overlap(rm.build_tree(image), labels) > 0.7


@pytest.mark.parametrize("max_nodes", [1, 2, 3, 10, 100])
def test_the_budget_is_kept_and_used(max_nodes):
    tree = rm.build_tree(data.coins(), max_nodes=max_nodes)
    assert_sound(tree)
    assert max_nodes - 1 <= len(tree) <= max_nodes


def test_the_main_objects_are_among_a_hundred_nodes():
    image, labels = nuclei()
    assert worst_overlap(rm.build_tree(image, max_nodes=100), labels) > 0.8


def test_nodes_repeat_in_a_turned_noisy_copy():
    image = data.coins().astype(float)
    turned = ndi.rotate(image, 30, reshape=False, mode="nearest") + noise(image.shape, 4)
    first, second = (rm.build_tree(view, max_nodes=200) for view in (image, turned))
    coins = np.flatnonzero((first.moments.pixels > 900) & (first.moments.pixels < 3500))
    coins = coins[(first.moments.mean[coins, 0] > 140)]
    masks = [ndi.rotate(first.mask(coin).astype(int), 30, reshape=False, order=0) for coin in coins]
    overlaps = [worst_overlap(second, mask) for mask in masks if mask.sum() > 900]
    assert len(overlaps) >= 15
    assert np.median(overlaps) > 0.9


def test_threads_leave_no_seams(monkeypatch):
    image, _ = nuclei()
    whole = rm.build_tree(image)
    monkeypatch.setattr(rows, "_MOST_PIXELS", 1000)
    striped = rm.build_tree(image)
    assert np.array_equal(striped.leaves, whole.leaves)
    assert np.array_equal(striped.parents, whole.parents)


@pytest.mark.parametrize("segmenter", ["watershed", "attraction"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (2, 2), (3, 5), (1, 9, 9), (9, 1, 2), (30, 30)])
def test_tiny_and_constant_images(shape, segmenter):
    options = {"ndim": len(shape), "segmenter": segmenter}
    for value in (0, 7, np.nan):
        assert len(rm.build_tree(np.full(shape, value), **options)) == 1
    tree = rm.build_tree(noise(shape, 1), **options)
    assert tree.shape == shape
    assert_sound(tree)


def test_a_line_of_pixels_is_cut_at_its_step():
    tree = rm.build_tree(np.repeat([[0, 1]], [20, 30], axis=1))
    assert tree.moments.pixels.tolist() == [20, 30, 50]


HOSTILE = {
    "noise": lambda: noise((300, 300), 1),
    "checkerboard": lambda: (np.indices((300, 300)) // 6).sum(0) % 2,
    "checkerboard of pixels": lambda: np.indices((300, 300)).sum(0) % 2,
    "10,000 dots on one background": lambda: (np.indices((1000, 1000)) % 10 < 4).all(0),
    "10,000 nested steps": lambda: np.tile(np.abs(np.arange(-60_000, 60_000)) // 6 * 7919 % 100, (2, 1)),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_images_take_few_rounds_and_give_shallow_trees(name):
    stages = []
    with progress.watch(lambda stage, _: stages.append(stage)):
        tree = rm.build_tree(HOSTILE[name]())
    assert_sound(tree)
    assert stages.count("Merging regions") < 150
    assert tree.members.sum(0).max() < 100


def test_noise_makes_few_nodes():
    assert len(rm.build_tree(noise((300, 300), 1))) < 200


def test_levels_are_partitions_that_refine_each_other():
    tree = rm.build_tree(data.immunohistochemistry())
    cuts = levels(tree)
    assert 3 <= len(cuts) <= 5
    assert np.array_equal(cuts[-1], np.arange(tree.n_leaves))
    assert (np.diff([len(set(cut)) for cut in cuts]) > 0).all()
    for coarse, fine in pairwise(cuts):
        assert len(set(zip(coarse, fine))) == len(set(fine))
        assert np.array_equal(tree.members[coarse[0]].toarray().ravel(), coarse == coarse[0])
    assert levels(rm.build_tree(np.zeros((9, 9)))).tolist() == [[0]]


def share_found(cut, tree, labels):
    regions = np.unique(cut, return_inverse=True)[1]
    flat = np.full(regions.max() + 2, regions.max() + 1)
    return np.mean(best_overlaps(regions[tree.leaves], flat, labels) > 0.7)


def test_the_levels_are_colonies_and_then_cells():
    near, far, cells = territories((360, 360), 30)
    middle, _, colonies = territories((360, 360), 180)
    kept = ndi.mean(middle, cells, np.arange(cells.max() + 1).clip(1))[cells] < 70
    image = ndi.gaussian_filter(kept * (0.1 + np.exp(-((far - near) ** 2) / 4)), 0.7) + noise(
        cells.shape, 0.03
    )
    tree = rm.build_tree(image)
    coarse, fine = levels(tree)[:2]
    assert share_found(coarse, tree, colonies * kept) == 1
    assert share_found(fine, tree, cells * kept) > 0.8


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_ground_is_one_leaf_and_the_first_level_is_the_nuclei(sign, turned):
    image, labels = nuclei((240, 240))
    if turned:
        image, labels = ndi.rotate(image, 30, order=1, cval=0.3), ndi.rotate(labels, 30, order=0)
    tree = rm.build_tree(sign * image)
    empty = tree.is_background[tree.leaves]
    assert (
        tree.is_background.sum() == 1 and empty[labels == 0].mean() > 0.95 and empty[labels > 0].mean() < 0.05
    )
    assert share_found(levels(tree)[0], tree, labels) == 1


def test_a_large_object_fainter_than_the_noise_is_no_ground():
    _, labels = nuclei((240, 240))
    rows, columns = np.indices((240, 400))
    faint = np.hypot(rows - 120, columns - 320) < 35
    image = np.pad(labels > 0, ((0, 0), (0, 160))) + 0.04 * faint + noise(faint.shape, 0.05)
    assert worst_overlap(rm.build_tree(image), faint * 1) > 0.7


def test_walled_cells_and_photographs_have_no_background():
    near, far, _ = territories((240, 240), 30)
    sheet = np.exp(-((far - near) ** 2) / 8) + noise(near.shape, 0.02)
    for image in (sheet, data.chelsea()):
        assert not rm.build_tree(image).is_background.any()


def test_compartments_that_differ_only_in_texture_are_nodes():
    inside = np.hypot(*np.indices((240, 240)) - 120) < 70
    image = ndi.gaussian_filter(noise(inside.shape, 1), 2) * np.where(inside, 3, 1)
    assert worst_overlap(rm.build_tree(image), inside * 1) > 0.7


def test_levels_around_masks_are_the_masks():
    _, cells = nuclei()
    masks = [(cells + 1) // 2 * 10, cells]
    tree = rm.build_tree(labels=masks)
    for cut, mask in zip(levels(tree), masks, strict=True):
        assert np.array_equal(np.where(cut < 0, 0, tree.labels[cut])[tree.leaves], mask)

"""`Matching.objects`: the cells of two plain images, found and linked."""

import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy.spatial import KDTree

import napari_regionmatch as rm
from benchmarks import objects as benchmark
from benchmarks.objects import Pair, cell_f1, identities, link_f1
from napari_regionmatch.matching.cosegmentation.joint_cut import cut_together
from napari_regionmatch.registration.judge import Refusal
from napari_regionmatch.registration.moving_least_squares import Warp
from napari_regionmatch.registration.region_pose import is_coherent
from napari_regionmatch.samples import cell_pair


@pytest.fixture(scope="module")
def pair():
    return benchmark.sample(0, shape=(256, 256))


@pytest.fixture(scope="module")
def nested(pair):
    return rm.match(*pair.images)


def sheet(seed=0, side=300, pitch=36):
    """A packed tissue, its cells' centres, and each pixel's two nearest cells."""
    rng = np.random.default_rng(seed)
    centres = np.mgrid[10:side:pitch, 10:side:pitch].reshape(2, -1).T
    centres = centres + rng.uniform(-12, 12, centres.shape)
    distances, cells = KDTree(centres).query(np.moveaxis(np.indices((side, side)), 0, -1), 2)
    return cells + 1, np.exp(-np.square(np.diff(distances)[..., 0] / 3)), centres


def noisy(walls, seed):
    return ndi.gaussian_filter(walls, 1) + np.random.default_rng(seed).normal(0.2, 0.04, walls.shape)


def test_the_sample_gives_one_row_for_each_cell(pair, nested):
    objects = nested.objects()
    assert link_f1(objects, pair) > 0.9
    table = objects.table()
    for side, labels, truth in zip("ab", objects.labels(), pair.masks):
        assert cell_f1(labels, truth) > 0.9
        assert set(table[f"label_{side}"].dropna()) == set(range(1, labels.max() + 1))
    assert {"only-a", "only-b", "split"} <= set(table["kind"])


def test_objects_are_made_of_their_own_trees_leaves(nested):
    for tree, labels in zip((nested.tree_a, nested.tree_b), nested.objects().labels()):
        assert len(np.unique(tree.leaves.astype(np.int64) << 32 | labels)) == tree.n_leaves


def test_dark_objects_in_a_volume_with_distant_planes():
    volume = cell_pair(shape=(32, 80, 80))
    images = [60_000 - image[::2] for image in (volume.image_a, volume.image_b)]
    objects = rm.match(*(rm.build_tree(image, spacing=(2, 1, 1)) for image in images)).objects()
    assert objects.tree_b.spacing == (2, 1, 1)
    assert link_f1(objects, Pair(images, [volume.labels_a[::2], volume.labels_b[::2]], volume.links)) > 0.75


def test_faint_walls_are_found_with_the_other_images_help():
    cells, walls, _ = sheet()
    faint = (cells.min(-1) * 7 + cells.max(-1) * 3) % 5 == 0
    nested = rm.match(noisy(walls, 1), noisy(walls * np.where(faint, 0.035, 1), 2))
    alone = cut_together(nested.tree_a, nested.tree_b, None)[1].label_image()
    errors = [1 - cell_f1(labels, cells[..., 0]) for labels in (alone, nested.objects().labels()[1])]
    assert errors[1] < errors[0] / 2


def test_a_new_wall_is_a_division():
    cells, walls, _ = sheet()
    mother = np.bincount(cells[100:200, 100:200, 0].ravel()).argmax()
    across = np.arange(300) - ndi.center_of_mass(cells[..., 0] == mother)[1]
    divided = np.maximum(walls, (cells[..., 0] == mother) * np.exp(-np.square(across / 1.5)))
    objects = rm.match(noisy(walls, 1), noisy(divided, 2)).objects()
    found = np.flatnonzero(identities(objects.labels()[0], cells[..., 0]) == mother)
    assert objects.table().set_index("label_a").loc[found, "kind"].tolist() == ["split", "split"]


def test_a_size_or_an_example_picks_the_level():
    cells, walls, centres = sheet(pitch=48)
    nuclei = cells[..., 0] * (
        np.linalg.norm(np.indices((300, 300)).T - centres[cells[..., 0].T - 1], axis=-1).T < 9
    )
    trees = [rm.build_tree(noisy(walls + 0.8 * (nuclei > 0), seed), spacing=0.5) for seed in (1, 2)]
    nested = rm.match(*trees)
    for options, truth in [
        ({"size": 27}, cells[..., 0]),
        ({"size": 9}, nuclei),
        ({"example": centres[24]}, nuclei),
    ]:
        assert cell_f1(nested.objects(**options).labels()[1], truth) > 0.8, options


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "positive diameter"),
        ({"size": "large"}, "positive diameter"),
        ({"example": (10, 256)}, "pixel of A"),
        ({"example": (1, 2, 3)}, "pixel of A"),
        ({"size": 5, "example": (1, 2)}, "not both"),
    ],
)
def test_a_bad_level_is_named(nested, options, message):
    with pytest.raises(ValueError, match=message):
        nested.objects(**options)


def test_nested_regions_are_no_mask(nested):
    with pytest.raises(ValueError, match=r"objects\(\).labels\(\)"):
        nested.labels()


def test_masks_are_their_own_objects(pair):
    matching = rm.match(*(rm.build_tree(labels=mask) for mask in pair.masks))
    assert matching.objects() is matching
    assert all(map(np.array_equal, matching.labels(), pair.masks))


@pytest.mark.parametrize("side", [0, 1])
def test_an_image_is_cut_to_suit_a_mask(pair, side):
    trees = [
        rm.build_tree(image, labels=pair.masks[k] if k == side else None)
        for k, image in enumerate(pair.images)
    ]
    objects = rm.match(*trees).objects()
    assert np.array_equal(objects.labels()[side], pair.masks[side])
    assert link_f1(objects, pair) > 0.9


def test_a_refused_result_lists_its_objects_with_no_links(pair):
    other = benchmark.sample(1, shape=(256, 256))
    objects = rm.match(pair.images[0], other.images[1]).objects()
    assert not objects.reliable
    assert set(objects.table()["kind"]) == {"only-a", "only-b"}
    assert cell_f1(objects.labels()[1], other.masks[1]) > 0.85


@pytest.mark.parametrize("noise", [0, 1])
def test_an_empty_image_has_no_objects(noise):
    images = noise * np.random.default_rng(0).normal(size=(2, 100, 100))
    assert rm.match(*images).objects().table().empty


def test_a_saved_result_gives_the_same_objects_and_keeps_them(nested, tmp_path):
    nested.save(tmp_path / "pair")
    loaded = rm.load(tmp_path / "pair")
    loaded.metadata["name_a"] = "Monday"
    assert loaded.objects() is loaded.objects()
    assert loaded.objects().metadata == {"name_a": "Monday"}
    assert loaded.objects().table().equals(nested.objects().table())


def test_regions_find_the_pose_when_pixels_do_not(monkeypatch):
    monkeypatch.setattr(
        "napari_regionmatch.registration.pixels.pixel_search.search_pixels", lambda _: Refusal.UNRELATED
    )
    grown = cell_pair(shape=(300, 300), zoom=1.4, angle=100)
    matching = rm.match(rm.build_tree(grown.image_a, spacing=0.5), rm.build_tree(grown.image_b, spacing=2))
    points = np.mgrid[60:240:30, 60:240:30].reshape(2, -1).T
    assert matching.reliable
    assert np.linalg.norm(matching.map_points(grown.b_to_a(points)) - points, axis=1).max() < 4


@pytest.mark.parametrize("name", ["boundaries", "foreground"])
def test_a_probability_map_shapes_the_objects(name, tmp_path):
    cells, walls, centres = sheet(pitch=44)
    near = (
        np.linalg.norm(np.moveaxis(np.indices((300, 300)), 0, -1) - centres[cells[..., 0] - 1], axis=-1) < 14
    )
    truth, chances = (cells[..., 0], walls) if name == "boundaries" else (cells[..., 0] * near, near)
    texture = ndi.gaussian_filter(np.random.default_rng(0).normal(size=(300, 300)), 2)
    trees = [rm.build_tree(np.rot90(texture, k), **{name: np.rot90(chances, k)}) for k in (0, 1)]
    rm.match(*trees).save(tmp_path / "pair")
    objects = rm.load(tmp_path / "pair").objects()
    assert cell_f1(objects.labels()[0], truth) > 0.9
    assert np.array_equal(objects.tree_a.image[..., 0], texture)


def test_the_matching_chooses_among_alternatives_object_by_object():
    cells, walls, centres = sheet()
    truth, left = cells[..., 0], np.arange(300) < centres[cells[..., 0] - 1, 1]
    halved = [np.where((truth % 2 == k) & left, truth + 1000, truth) for k in (0, 1)]
    objects = rm.match(rm.build_tree(noisy(walls, 1), alternatives=halved), noisy(walls, 2)).objects()
    found = objects.labels()[0]
    exact = [np.array_equal(found == found[truth == cell].max(), truth == cell) for cell in np.unique(truth)]
    assert np.mean(exact) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"boundaries": np.zeros((9, 9, 2))}, "boundaries has the shape"),
        ({"foreground": np.full((9, 9), np.nan)}, "must hold probabilities"),
        ({"alternatives": [np.zeros((5, 5), int)]}, "its mask has"),
        ({"foreground": np.zeros((9, 9)), "labels": np.ones((9, 9), int)}, "without labels"),
    ],
)
def test_bad_evidence_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        rm.build_tree(np.eye(9), **options)


def test_the_benchmark_runs(capsys):
    benchmark.main(["--pairs", "1", "--only", "H&E"])
    assert "cells_together" in capsys.readouterr().out


def test_only_pairs_that_their_neighbours_foretell_are_coherent():
    cells, _, centres = sheet()
    tree, rng = rm.build_tree(labels=cells[..., 0]), np.random.default_rng(0)
    for scatter, expected in [(1, True), (12, False)]:
        moved = centres + rng.normal(0, scatter, centres.shape)
        assert is_coherent(Warp.fit(moved, centres, np.ones(len(centres)), np.eye(2)), tree) == expected


def test_flat_shapes_without_noise_are_objects(pair):
    images = [100 * (mask > 0) for mask in pair.masks]
    assert link_f1(rm.match(*images).objects(), pair) > 0.85

from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from scipy.stats import special_ortho_group

import napari_regionmatch as rm
from benchmarks import parts as benchmark
from napari_regionmatch.parts.methods import Method
from napari_regionmatch.parts.sample import NAMES, larva

SAVED = Path(__file__).parent / "saved"
ARROW = np.array([[0, 0], [2, -1], [2, 2], [5, 0], [7, 1], [9, -2], [4, 4], [8, 5.0]])


def copies(shape, count, rng, turned=False):
    ndim = shape.shape[1]
    turns = [
        special_ortho_group.rvs(ndim, random_state=rng) if turned else np.eye(ndim) for _ in range(count)
    ]
    return [rng.normal(shape, 0.05) @ turn * rng.uniform(2, 5) + rng.normal(0, 50, ndim) for turn in turns]


def recognised(model, points, rng):
    """Which row of `points` plays each part, after they are shuffled."""
    order = rng.permutation(len(points))
    return np.r_[order, -1][model.assign(points[order])].tolist()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def upright():
    images, labels, _ = zip(*(larva(seed, angle=0, side=192) for seed in range(4)))
    return rm.learn_regions(labels, images, names=NAMES)


@pytest.mark.parametrize("method", get_args(Method))
def test_every_method_recognises_shuffled_points(method, rng):
    *examples, new = copies(ARROW, 5, rng)
    assert recognised(rm.learn_graph(examples, method=method), new, rng) == list(range(8))


@pytest.mark.parametrize(("count", "ndim"), [(10, 2), (10, 3), (60, 3)])
@pytest.mark.parametrize("turned_examples", [False, True])
def test_turned_specimens_with_gaps_and_strangers(count, ndim, turned_examples, rng):
    shape = rng.normal(0, 3, (count + 3, ndim))
    model = rm.learn_graph(copies(shape[:count], 6, rng, turned_examples))
    assert model.rotate is (True if turned_examples else None)
    found = recognised(model, copies(shape[2:], 1, rng, turned=True)[0], rng)
    assert found == [-1, -1, *range(count - 2)]


def test_the_pose_is_a_choice(rng):
    examples = copies(ARROW, 4, rng)
    assert recognised(rm.learn_graph(examples, rotate=False), -ARROW, rng) != list(range(8))
    assert recognised(rm.learn_graph(examples), ARROW * [1, -1], rng) != list(range(8))
    assert recognised(rm.learn_graph(examples, mirror=True), ARROW * [1, -1], rng) == list(range(8))


def test_examples_may_lack_parts_and_specimens_may_repeat_points(rng):
    examples = np.array(copies(ARROW, 4, rng))
    examples[[0, 1, 2, 3], [0, 3, 3, 7]] = np.nan
    assert np.array(recognised(rm.learn_graph(examples), np.r_[ARROW, ARROW[:2]], rng)) % 8 == pytest.approx(
        range(8)
    )


def test_a_far_stranger_does_not_stand_in_for_a_missing_part(rng):
    found = rm.learn_graph(copies(ARROW, 4, rng)).find(points=np.r_[[[-3, 6]], ARROW[1:]])
    assert found.indices.tolist() == [-1, *range(1, 8)]
    assert found.scores[0] == 0 and found.scores[1:].min() > 0.5 and np.isnan(found.points[0]).all()


def test_the_svm_learns_to_avoid_a_decoy(rng):
    """A stranger always lies just beside part 3. Averaging cannot know; training on mistakes can."""
    shape = np.r_[ARROW, ARROW[3:4] + np.array([0, 0.8])]
    sets = shape + rng.normal(0, 0.05, (40, 9, 2))
    sets[:, [3, 8], 1] += 0.8 * np.repeat(rng.random(40) < 0.4, 2).reshape(40, 2) * -1
    right = {}
    for method in ("averaged", "harg-ssvm"):
        model = rm.learn_graph(sets[:20, :8], strangers=sets[:20, 8:], method=method)
        right[method] = np.mean([model.assign(points)[3] == 3 for points in sets[20:]])
    assert right["harg-ssvm"] >= 0.95 > 0.8 >= right["averaged"]


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image,
        lambda image: image.astype(np.uint16) * 16 + 30_000,
        lambda image: np.where(np.indices(image.shape).sum(0) % 97 == 0, np.nan, image - 50.0),
        lambda image: np.stack([image] * 3, axis=-1),
        lambda image: np.pad(image, [(0, 300), (0, 400)], constant_values=10),
    ],
    ids=["plain", "16 bits", "gaps", "colour", "wider field"],
)
def test_parts_are_located_in_a_new_image(upright, change):
    new = larva(10, angle=0, side=192)
    assert upright.locate(change(new.image)) == pytest.approx(new.points, abs=3)


def test_a_turned_or_magnified_specimen_is_still_located(upright):
    for new in larva(11, angle=130, side=192), larva(12, angle=0, side=400):
        assert upright.locate(new.image) == pytest.approx(new.points, abs=len(new.image) / 50)


def test_nothing_is_located_in_an_empty_field(upright, rng):
    assert np.isnan([upright.locate(rng.poisson(10, (100, 100))), upright.locate(np.zeros((64, 64)))]).all()


def test_regions_are_named_in_a_mask_and_found_in_an_image(upright):
    new, ids = larva(13, angle=0, side=192), np.array([0, 900, 17, 2**40, 3, 5, 44, 8])
    named = upright.find(labels=ids[new.labels], spacing=0.3)
    assert named.table()[["part", "label"]].to_numpy().tolist() == [*map(list, zip(NAMES, ids[1:]))]
    assert named.points == pytest.approx(new.points) and np.array_equal(named.labels(), new.labels)

    regions = upright.find(new.image).labels()
    overlaps = [np.mean((regions == new.labels)[(regions == k) | (new.labels == k)]) for k in range(1, 8)]
    assert np.median(overlaps) > 0.7


def test_sizes_tell_apart_regions_that_the_layout_cannot():
    mask = np.zeros((5, 40, 40), int)
    mask[1:4, 5:15, 5:15], mask[1:4, 8:12, 28:32], mask[1:4, 27:33, 27:33], mask[1:4, 29:31, 9:11] = (
        1,
        2,
        3,
        4,
    )
    model, turned = rm.learn_regions([mask, np.roll(mask, 2, 1)], rotate=True), np.rot90(mask, 1, (1, 2))
    assert np.array_equal(model.find(labels=np.array([0, 9, 8, 7, 6])[turned]).labels(), turned)


@pytest.mark.parametrize(
    ("points", "options", "cause"),
    [
        ([ARROW], {}, "at least 2 examples, not 1"),
        (ARROW, {}, "one .* array of points for each example"),
        ([ARROW, ARROW[:7]], {}, "Example 2 has 7 points, but example 1 has 8"),
        ([ARROW, np.c_[ARROW, ARROW[:, 0]]], {}, "Example 2 is 3D"),
        ([ARROW[[0, 1, 2, 1]]] * 2, {}, "Parts 2 and 4 are duplicates"),
        ([np.r_[ARROW, [[np.nan, 0]]]] * 2, {}, "Part 9 is missing from every example"),
        ([ARROW, 0 * ARROW], {}, "Example 2 has fewer than 2 distinct points"),
        ([ARROW] * 2, {"images": [np.eye(20)]}, "2 examples, but images has 1"),
        ([ARROW + 50] * 2, {"images": [np.eye(20)] * 2}, "outside its 20 x 20 image"),
        ([ARROW + 5] * 2, {"images": np.zeros((2, 20, 20, 20))}, "2D images"),
        ([ARROW] * 2, {"names": "abc"}, "8 different names"),
        ([ARROW] * 2, {"method": "magic"}, "method must be one of"),
    ],
)
def test_bad_examples_name_their_cause(points, options, cause):
    with pytest.raises(ValueError, match=cause):
        rm.learn_graph(points, **options)


def test_bad_specimens_name_their_cause():
    model = rm.learn_graph([ARROW, ARROW])
    assert model.assign([]).tolist() == [-1] * 8
    with pytest.raises(ValueError, match="model is 2D, but the specimen is 3D"):
        model.assign(np.eye(3))
    with pytest.raises(ValueError, match="3 distinct points, not 1"):
        model.assign(np.ones((8, 2)))
    with pytest.raises(ValueError, match="learned without 2D images"):
        model.locate(np.eye(50))
    with pytest.raises(TypeError, match="GraphModel"):
        rm.match(np.eye(20), np.eye(20), model=model)


def test_training_can_be_cancelled():
    def listener(stage, fraction):
        if stage == "Training":
            raise rm.Cancelled

    with rm.watch(listener), pytest.raises(rm.Cancelled):
        rm.learn_graph([ARROW, ARROW])


def test_a_saved_model_gives_the_same_parts(upright, tmp_path):
    upright.save(path := tmp_path / "larva.parts")
    image, opened = larva(10, angle=0, side=192).image, rm.load_model(path)
    assert opened.summary() == upright.summary() and opened.find(image).table().equals(
        upright.find(image).table()
    )
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="truncated"):
        rm.load_model(path)


def test_a_model_of_format_1_opens():
    model, new = rm.load_model(SAVED / "format_1.parts"), larva(10, angle=0, side=192)
    assert model.names == ("eye", "heart", "vent")
    assert model.locate(new.image) == pytest.approx(new.points[[0, 2, 5]], abs=3)


@pytest.mark.parametrize("suite", ["given", "clutter", "synthetic", "paper"])
def test_benchmark_runs(suite):
    assert benchmark.main([suite, "--tiny"])["mean"].iloc[-1] > 50

"""The map between two images, against the motion that made them."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage as ndi
from skimage import color, data, transform

import napari_regionmatch as rm
from napari_regionmatch.samples import cell_pair

pair = cache(cell_pair)
SMALL = (256, 256)


def nuclei(rng=0, shape=SMALL):
    return pair(shape=shape, rng=rng).image_a.astype(float)


def noisy(image, rng=1, sigma=15):
    return image + np.random.default_rng(rng).normal(0, sigma, image.shape)


def error(matching, b_to_a, quantile=0.5):
    """In A's pixels, over the part of B that A shows, there and back."""
    assert matching.reliable, matching.reason
    in_b = np.random.default_rng(0).random((2000, matching.tree_b.ndim)) * matching.tree_b.shape
    in_a = b_to_a(in_b)
    seen = ((in_a > 3) & (in_a < np.array(matching.tree_a.shape) - 4)).all(1)
    misses = [matching.mapping.inverse(in_b[seen]), b_to_a(matching.map_points(in_a[seen]))] - in_a[seen]
    return np.quantile(np.linalg.norm(misses, axis=2), quantile, axis=1).max()


def seen_through(image, b_to_a, shape, fill=0):
    places = b_to_a(np.indices(shape, float).reshape(len(shape), -1).T)
    return ndi.map_coordinates(image, places.T, order=1, cval=fill).reshape(shape)


def turning(degrees, around_b, around_a, zoom=1):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return lambda points: (points - around_b) @ np.array([[cos, -sin], [sin, cos]]) / zoom + around_a


@pytest.mark.parametrize(
    ("angle", "zoom", "mirror"),
    [(0, 1, False), (100, 1, True), (-160, 2, False), (45, 0.5, True), (20, 3, False)],
)
def test_any_angle_mirror_and_magnification_is_found_and_reported(angle, zoom, mirror):
    sample = pair(shape=(384, 384), angle=angle, zoom=zoom, mirror=mirror, bend=2)
    matching = rm.match(sample.image_a, sample.image_b)
    assert error(matching, sample.b_to_a) < 0.7
    assert matching.mapping.mirrored == mirror
    assert matching.mapping.scale == pytest.approx(zoom, rel=0.04)
    assert matching.mapping.rotation == pytest.approx(angle, abs=2.5)


@pytest.mark.parametrize("zoom", [1, 4])
def test_a_small_field_is_found_in_a_large_one(zoom):
    large, b_to_a = nuclei(shape=(700, 900)), turning(70, 60 * zoom, (500, 250), zoom)
    small = noisy(seen_through(large, b_to_a, (120 * zoom, 130 * zoom)))
    assert error(rm.match(large, small), b_to_a) < 0.5


def test_strong_bending_is_followed():
    sample = pair(bend=18, rng=3)
    assert error(rm.match(sample.image_a, sample.image_b), sample.b_to_a, 0.9) < 1.5


def test_a_slanted_view_of_a_photograph():
    photograph = color.rgb2gray(data.astronaut())
    corners = np.array([[0, 0], [0, 511], [511, 511], [511, 0]])
    b_to_a = transform.estimate_transform("projective", [[10, 90], [90, 330], [420, 350], [500, 60]], corners)
    slanted = noisy(seen_through(photograph, b_to_a, (512, 400)), sigma=0.01)
    assert error(rm.match(photograph, slanted), b_to_a) < 1


@pytest.mark.parametrize("fill", [0, 400, 5000, np.nan])
def test_the_border_that_turning_leaves_is_ignored(fill):
    b_to_a = turning(40, 180, 128)
    assert (
        error(rm.match(nuclei(), noisy(seen_through(nuclei(), b_to_a, (360, 360), fill), sigma=0)), b_to_a)
        < 0.3
    )


def with_specks(image, value):
    return np.where(np.random.default_rng(2).random(image.shape) < 0.002, value, image)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda image: image + np.uint16(50_000),
        lambda image: image * 1e-9 - 1,
        lambda image: 4095 - image,
        lambda image: with_specks(image, np.nan),
        lambda image: with_specks(image, 65535),
        lambda image: np.stack([image, image // 2, image * 0], -1),
        lambda image: np.sqrt(image) * np.linspace(0.4, 1, image.shape[1]),
    ],
    ids=["offset", "negative", "inverted", "nan", "hot", "colour", "shaded"],
)
def test_values_do_not_matter(spoil):
    sample = pair(shape=SMALL)
    assert error(rm.match(sample.image_a, spoil(sample.image_b)), sample.b_to_a) < 0.7


def test_stains_that_share_only_edges():
    sample = pair(shape=SMALL)
    signs = np.random.default_rng(0).choice([-1, 1], sample.labels_b.max() + 1)
    other = noisy(ndi.gaussian_filter(signs[sample.labels_b] * (sample.labels_b > 0) * 300.0, 1))
    assert error(rm.match(sample.image_a, other), sample.b_to_a) < 1.5


def test_rounds_that_share_one_channel():
    sample = pair(shape=SMALL)
    first = np.stack([sample.image_a, *(nuclei(k) for k in range(1, 5))])
    second = np.stack([sample.image_b, *(nuclei(k) for k in range(5, 9))])
    trees = (rm.build_tree(image, channel_axis=0) for image in (first, second))
    assert error(rm.match(*trees), sample.b_to_a) < 1


def detector_marks(kind, shape):
    rng, (rows, columns) = np.random.default_rng(5), np.indices(shape)
    if kind == "dust":
        return 9e4 * ndi.gaussian_filter((rng.random(shape) < 6e-4) * 1.0, 3)
    if kind == "vignette":
        return 3000 * np.exp(-((rows - shape[0] / 2) ** 2 + (columns - shape[1] / 2) ** 2) / 3e4)
    if kind == "slanted stripes":
        return 200 * np.sin((rows + 2 * columns) / 5)
    return 400 * rng.normal(size=shape[1]) + 200 * np.sin(rows / 2)


@pytest.mark.parametrize("kind", ["dust", "vignette", "stripes", "slanted stripes"])
@pytest.mark.parametrize("angle", [0, 25])
def test_the_sample_wins_over_marks_on_the_detector(kind, angle):
    sample = pair(shape=(384, 384), angle=angle, rng=4)
    marks = detector_marks(kind, sample.image_a.shape)
    matching = rm.match(sample.image_a + marks, sample.image_b + marks)
    cells = np.argwhere(sample.labels_b)[::20]
    assert np.median(np.linalg.norm(matching.mapping.inverse(cells) - sample.b_to_a(cells), axis=1)) < 2


@pytest.mark.parametrize("kind", ["dust", "vignette", "stripes", "slanted stripes"])
def test_marks_on_the_detector_do_not_relate_two_specimens(kind):
    marks = detector_marks(kind, SMALL)
    assert not rm.match(nuclei(1) + marks, nuclei(2) + marks).reliable


@pytest.mark.parametrize("first_angle", [0, 50])
def test_pieces_that_moved_separately(first_angle):
    disc = np.hypot(*np.indices(SMALL) - 128) < 105
    pieces = [np.where(disc, nuclei(k), 130) for k in (1, 2)]
    motions = [turning(first_angle, 128, 128), turning(-110, 128, 128)]
    moved = [seen_through(piece, motion, SMALL, 130) for piece, motion in zip(pieces, motions)]
    matching = rm.match(noisy(np.hstack(pieces)), noisy(np.hstack(moved), 2))
    assert matching.reliable
    in_b = np.argwhere(ndi.binary_erosion(disc, iterations=10))[::50]
    for motion, corner in zip(motions, ([0, 0], [0, 256])):
        misses = matching.map_points(motion(in_b) + corner) - (in_b + corner)
        assert np.quantile(np.linalg.norm(misses, axis=1), 0.9) < 1


def wells():
    rows, columns = np.indices((280, 280))
    return ndi.gaussian_filter((np.hypot(rows % 40 - 19.5, columns % 40 - 19.5) < 12) * 500.0, 1)


def test_a_grid_in_place_stays_in_place():
    assert error(rm.match(noisy(wells(), 1), noisy(wells(), 2)), lambda points: points) < 0.5


def test_a_turned_grid_has_no_answer_until_a_pair_of_pins_gives_one():
    b_to_a = turning(30, 190, 139.5)
    a, b = (
        rm.build_tree(noisy(wells(), 1)),
        rm.build_tree(noisy(seen_through(wells(), b_to_a, (380, 380)), 2)),
    )
    assert "repeats" in rm.match(a, b).reason
    in_a = np.array([[59.5, 59.5], [219.5, 99.5], [139.5, 219.5]])
    in_b = turning(-30, 139.5, 190)(in_a)
    pinned = [[a.leaves[tuple(p)], b.leaves[tuple(q)]] for p, q in zip(in_a.astype(int), in_b.astype(int))]
    assert error(rm.match(a, b, pinned=pinned), b_to_a) < 0.5


def test_one_of_two_identical_pieces_is_not_guessed():
    piece = nuclei(shape=(160, 160))
    twice = noisy(np.hstack([piece, piece]))
    assert error(rm.match(noisy(piece, 2), twice), lambda points: points) < 0.5
    assert "repeats" in rm.match(noisy(np.rot90(piece), 2), twice).reason


@pytest.mark.parametrize("shape", [(64, 64), (128, 128), (256, 256), (20, 64, 64)])
def test_unrelated_fields_are_refused(shape):
    matching = rm.match(nuclei(11, shape), nuclei(12, shape))
    assert "chance" in matching.reason
    assert matching.mapping is None
    assert matching.table().empty


@pytest.mark.parametrize("name", ["camera", "astronaut", "coins"])
def test_halves_of_a_photograph_are_refused(name):
    assert not rm.match(*np.array_split(getattr(data, name)(), 2, axis=1)).reliable


def test_a_pattern_that_nearly_repeats_is_not_matched_to_another_part_of_itself():
    assert not rm.match(*np.array_split(data.brick(), 2)).reliable


def spots(centres, rng):
    image = np.zeros((200, 200))
    image[tuple(np.transpose(centres))] = 1
    return noisy(500.0 * (ndi.distance_transform_edt(image == 0) < 9), rng)


def test_two_cells_in_common_are_not_enough():
    first = [(30, 40), (90, 50), (160, 30), (60, 150), (150, 140)]
    second = [(30, 40), (90, 50), (110, 110), (20, 110), (175, 85), (110, 180)]
    assert not rm.match(spots(first, 1), spots(second, 2)).reliable


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_handful_of_objects_match_in_place(count):
    centres, moves = np.array([[(30, 40), (90, 70), (150, 140)], [(1, 1), (-2, 0), (2, 1)]])[:, :count]
    matching = rm.match(spots(centres, 1), spots(centres + moves, 2))
    assert matching.reliable
    assert np.abs(matching.map_points(centres) - centres).max() < 3


@pytest.mark.parametrize(
    ("image", "cause"), [(np.full((64, 64), 7), "no detail"), (np.arange(200.0)[None] % 9, "too narrow")]
)
def test_an_image_with_nothing_to_match_says_so(image, cause):
    assert cause in rm.match(image, nuclei()).reason
    assert cause in rm.match(image, image).reason


@pytest.mark.parametrize("size", [(6, 6), (40, 40)])
def test_one_object_on_a_flat_background_is_not_taken_for_a_padded_picture(size):
    image = np.zeros((64, 64))
    image[10:, 2:][: size[0], : size[1]] = 1
    masks = rm.build_tree(labels=image > 0)
    assert rm.match(masks, image).table()["kind"].tolist() == ["one-to-one"]


def test_settings_narrow_the_search():
    turned, mirrored, zoomed = pair(shape=SMALL), pair(shape=SMALL, mirror=True), pair(shape=SMALL, zoom=1.6)
    assert not rm.match(turned.image_a, turned.image_b, aligned=True).reliable
    assert not rm.match(mirrored.image_a, mirrored.image_b, mirror=False).reliable
    assert not rm.match(zoomed.image_a, zoomed.image_b, known_scale=True).reliable
    trees = rm.build_tree(zoomed.image_a, spacing=1.6), rm.build_tree(zoomed.image_b, spacing=1)
    assert error(rm.match(*trees, known_scale=True), zoomed.b_to_a) < 0.7
    drifted = rm.match(nuclei()[:220, :220], noisy(nuclei()[30:, 20:]), aligned=True)
    assert error(drifted, lambda points: points + np.array([30, 20])) < 0.3


def test_a_volume_turned_about_any_axis():
    volume = nuclei(shape=(72, 72, 72))
    turn = np.linalg.qr(np.random.default_rng(3).normal(size=(3, 3)))[0]

    def b_to_a(points):
        return (points - 36) @ turn + 36

    assert error(rm.match(volume, noisy(seen_through(volume, b_to_a, volume.shape, 130))), b_to_a) < 0.7


@pytest.mark.parametrize("planes", [slice(None, None, 3), slice(12, 21, 3), slice(15, 16)])
def test_thick_planes_and_thin_stacks(planes):
    volume = nuclei(shape=(32, 128, 128))[planes]
    trees = (
        rm.build_tree(image, spacing=(3, 1, 1)) for image in (volume, noisy(np.rot90(volume, axes=(1, 2))))
    )
    matching = rm.match(*trees)
    assert matching.reliable
    z = len(volume) // 2
    np.testing.assert_allclose(matching.map_points([z, 40, 50]), [z, 127 - 50, 40], atol=0.5)

import numpy as np
import pytest
from scipy.stats import ortho_group

import napari_regionmatch as rm
from benchmarks import points as benchmark

KITE = np.array([[0, 0], [0, 4], [1, 1], [3, 0], [5, 6.0]])


@pytest.mark.parametrize(("count", "ndim"), [(12, 2), (12, 3), (100, 2), (100, 3), (2000, 2)])
@pytest.mark.parametrize("hand", [1, -1])
def test_any_pose_with_outliers_on_both_sides(count, ndim, hand):
    rng = np.random.default_rng(count)
    a, turn = rng.random((count + count // 5, ndim)), ortho_group.rvs(ndim, random_state=1)
    turn[0] *= hand
    b = a + rng.normal(0, 0.03 * count ** (-1 / ndim), a.shape)
    b[count:] = rng.random(b[count:].shape)
    order = rng.permutation(len(b))
    pairs = rm.match_points(a, 30 * b[order] @ turn + 1e4)
    right = (pairs[:, 0] == order[pairs[:, 1]]).sum()
    assert right >= 0.96 * count and right >= 0.92 * len(pairs)


def test_bent_and_partly_overlapping():
    rng = np.random.default_rng(0)
    points = rng.random((600, 2))
    in_a, in_b = np.flatnonzero(points[:, 0] < 0.75), np.flatnonzero(points[:, 0] > 0.25)
    pairs = rm.match_points(points[in_a], (points + 0.03 * np.sin(5 * points[:, ::-1]))[in_b])
    right = (in_a[pairs[:, 0]] == in_b[pairs[:, 1]]).sum()
    assert right >= 0.95 * len(np.intersect1d(in_a, in_b)) and right >= 0.95 * len(pairs)


@pytest.mark.parametrize("ndim", [2, 3])
def test_unrelated_sets_have_no_pairs(ndim):
    assert rm.match_points(*np.random.default_rng(0).random((2, 150, ndim))).shape == (0, 2)


def test_neither_the_order_of_rows_nor_of_sets_matters():
    a, b, _ = benchmark.planted(60, 2, 0.02, np.random.default_rng(0))
    pairs = {*map(tuple, rm.match_points(a, b))}
    assert pairs and pairs == {(len(a) - 1 - i, j) for j, i in rm.match_points(b, a[::-1])}


@pytest.mark.parametrize(
    "points",
    [
        np.indices((8, 8)).reshape(2, -1).T,
        np.c_[[0, 1, 3, 7, 12, 20], np.zeros(6)],
        np.c_[KITE, np.zeros(5)],
        KITE[[0, 1, 1, 2, 3, 4, 1]],
        KITE * 1e-9,
        KITE[:3],
        KITE[:2],
        KITE[:1],
        np.zeros((4, 2)),
    ],
    ids=["grid", "line", "flat", "duplicates", "tiny", "three", "two", "one", "one place"],
)
def test_degenerate_sets_match_themselves_in_place(points):
    assert rm.match_points(points, points).tolist() == [[k, k] for k in range(len(points))]


def test_rotate_and_mirror_can_be_ruled_out():
    points = np.random.default_rng(0).random((80, 2))
    assert len(rm.match_points(points, 2 * points + 1, rotate=False, mirror=False)) == 80
    assert len(rm.match_points(points, points * [1, -1], rotate=False)) == 80
    assert len(rm.match_points(points, -points, rotate=False)) == 0
    assert len(rm.match_points(points, points * [1, -1], mirror=False)) < 20  # those near one axis


def test_an_empty_set():
    assert rm.match_points([], KITE).shape == (0, 2)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (np.zeros((5, 3)), "points_a is 2D but points_b is 3D"),
        (np.zeros((2, 9)), r"shape \(n, 2\)"),
        ([[0, 1], [np.nan, 2]], "Row 1 of points_b is not finite"),
        ([[0, 1], [2]], "array of coordinates"),
        (np.zeros((200_001, 2)), "limit"),
    ],
)
def test_bad_input_names_its_cause(points, cause):
    with pytest.raises(ValueError, match=cause):
        rm.match_points(KITE, points)


def test_benchmark_runs():
    assert benchmark.main(["--tiny"])["right %"][0] == 100

"""Trees of centres, polygons and footprints, against worked values and naive oracles."""

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import sparse

import napari_regionmatch as rm
from napari_regionmatch.tree.polygons import as_polygons, covered_pixels
from napari_regionmatch.tree.storage import read_tree, tree_arrays

SQUARE = np.array([[0, 0], [0, 4], [2, 4], [2, 0]])


def blobs(rng, count=12, shape=(30, 40)):
    offsets = np.indices(shape).transpose(1, 2, 0) - rng.uniform(0, shape, (count, 1, 1, 2))
    return np.exp(-(offsets**2).sum(-1) / 30)


def test_centres_keep_their_coordinates_in_any_unit():
    points = np.random.default_rng(0).random((50, 3)) * 1e-4 - 5e-3
    tree = rm.build_tree(points=points, spacing=(3, 1, 1))
    np.testing.assert_allclose(tree.moments.centroid[tree.nodes(np.arange(1, 51))], points * [3, 1, 1])
    assert (np.linalg.eigvalsh(tree.moments.covariance) > 0).all()


def test_a_rectangle_has_its_worked_moments_whichever_way_it_is_drawn():
    tree = rm.build_tree(shapes=[SQUARE + 10, SQUARE[::-1]], spacing=(2, 1))
    moments = tree.moments[tree.nodes([1, 2])]
    np.testing.assert_allclose(moments.area, 16)
    np.testing.assert_allclose(moments.centroid, [[22, 12], [2, 2]])
    np.testing.assert_allclose(moments.covariance, [np.eye(2) * 16 / 12] * 2, atol=1e-9)


def test_painted_polygons_cover_the_pixels_that_shapely_finds_inside():
    rng = np.random.default_rng(1)
    ring = shapely.Point(20, 12).buffer(9.3).difference(shapely.Point(21, 12).buffer(3.1))
    polygons = as_polygons([ring, *rng.uniform(-5, 35, (8, 6, 2))])  # most cross themselves
    origin, step = np.array([1.0, -2.0]), np.array([0.7, 1.1])
    y, x = (origin + step * np.indices((40, 30)).reshape(2, -1).T).T
    expected = shapely.contains_xy(polygons[:, None], x, y)
    np.testing.assert_array_equal(covered_pixels(polygons, origin, step, (40, 30)).toarray(), expected)


def test_overlapping_footprints_keep_their_own_pixels_and_weighted_centres():
    stack = blobs(np.random.default_rng(2))
    stack[5] = stack[4]  # hidden behind another
    tree = rm.build_tree(footprints=stack)
    for node, weights in zip(tree.nodes(np.arange(1, 13)), stack):
        kept = weights * (weights >= 0.2 * weights.max())
        np.testing.assert_array_equal(tree.mask(node), kept > 0)
        centre = np.average(np.indices(kept.shape).reshape(2, -1), 1, kept.ravel())
        np.testing.assert_allclose(tree.moments.centroid[node], centre)


def test_a_sparse_matrix_is_read_in_column_major_order():
    stack = blobs(np.random.default_rng(3))
    matrix = sparse.csc_array(stack.reshape(12, -1, order="F").T)
    trees = rm.build_tree(footprints=matrix, shape=(30, 40)), rm.build_tree(footprints=stack)
    np.testing.assert_array_equal(*(tree.label_image() for tree in trees))


def test_an_empty_footprint_does_not_shift_the_ids():
    stack = blobs(np.random.default_rng(4), 3)
    stack[1] = 0
    with pytest.warns(UserWarning, match="1 of the 3 footprints"):
        assert set(rm.build_tree(footprints=stack).labels) == {0, 1, 3}


@pytest.mark.parametrize("ids", [["007", "γ", "1e3"], [0, -1, 2**62], [5, 9, 7]])
@pytest.mark.parametrize("kind", ["points", "shapes", "footprints"])
def test_ids_and_measurements_are_saved_unchanged(kind, ids):
    holed = shapely.box(20, 20, 30, 30).difference(shapely.box(22, 22, 24, 24))
    objects = {
        "points": [[3, 1], [0, 0], [2, 7]],
        "shapes": [SQUARE, holed, shapely.MultiPolygon([shapely.box(0, 9, 1, 10), shapely.box(3, 9, 4, 10)])],
        "footprints": blobs(np.random.default_rng(5), 3),
    }
    columns = pd.DataFrame({"CD3": [0.5, np.nan, 2], "type": ["T", None, "B"]})
    built = rm.build_tree(**{kind: objects[kind]}, ids=ids, measurements=columns)
    tree = read_tree(tree_arrays(built, "a"), "a")
    assert tree.ids_of(tree.nodes(ids)).tolist() == ids
    assert tree.measurements["type"][tree.nodes(ids[::2])].tolist() == ["T", "B"]
    pd.testing.assert_frame_equal(tree.measurements, built.measurements)
    assert (tree.members != built.members).nnz == 0
    assert kind != "shapes" or shapely.equals_exact(tree.polygons, built.polygons).all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"points": SQUARE, "labels": np.eye(3)}, "one kind of objects"),
        ({"points": SQUARE, "ids": list("abca")}, "a is given more than once"),
        ({"points": SQUARE, "ids": ["a", None, "c", "d"]}, "Object 2 has no id"),
        ({"points": SQUARE, "ids": [1, 2]}, "one entry for each of the 4"),
        ({"points": SQUARE, "sizes": [1, 2, 0, 1]}, "positive"),
        ({"shapes": [SQUARE], "sizes": [1]}, "sizes is for points"),
        ({"shapes": [SQUARE, SQUARE[:2]]}, "Polygon 2"),
        ({"shapes": [shapely.Point(1, 1)]}, "Give centres as points"),
        ({"footprints": sparse.eye_array(12)}, "needs shape"),
        ({"footprints": sparse.eye_array(12), "shape": (3, 5)}, "a row for each pixel"),
        ({"labels": np.eye(3), "measurements": {"label": [4], "x": [1]}}, "the mask's ids"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        rm.build_tree(**given)

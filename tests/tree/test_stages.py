"""The segmenter's compiled stages against plain renderings."""

from collections import Counter

import numpy as np
import pytest
from scipy import ndimage as ndi

from benchmarks import trees
from napari_regionmatch.tree.attraction import forces
from napari_regionmatch.tree.background import padding_of
from napari_regionmatch.tree.basins import AREA, VALUES, Graph, basins_of, graph_of
from napari_regionmatch.tree.intensity import noise_of, normalised
from napari_regionmatch.tree.merging import merged
from napari_regionmatch.tree.pruning import pruned
from napari_regionmatch.tree.relief import blurred
from napari_regionmatch.tree.shading import flatten, lift_faint, unlifted


def random(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


@pytest.mark.parametrize("sigma", [(2, 1.2), (0, 1.6, 8)])
def test_blur_is_gaussian(sigma):
    image = random(*(9, 20, 15)[-len(sigma) :])
    expected = ndi.gaussian_filter(image, sigma, mode="nearest", truncate=2.5)
    np.testing.assert_allclose(blurred(image, sigma), expected, atol=1e-5)


def test_basins_follow_steepest_descent():
    relief = random(1, 20, 25)
    padded = np.pad(relief[0], 1, constant_values=9)
    distances = np.hypot(*np.mgrid[-1:2, -1:2]).clip(1)

    def minimum_below(y, x):
        drops = (relief[0, y, x] - padded[y : y + 3, x : x + 3]) / distances
        dy, dx = np.unravel_index(drops.argmax(), (3, 3))
        return minimum_below(y + dy - 1, x + dx - 1) if drops.max() > 0 else 25 * y + x

    expected = np.unique([minimum_below(*pixel) for pixel in np.ndindex(20, 25)], return_inverse=True)[1]
    basins, sinks = basins_of(relief, np.ones(3))
    assert np.array_equal(basins.ravel(), expected)
    assert np.array_equal(expected[sinks], np.arange(expected.max() + 1))


def test_the_graph_has_every_face_and_voxel():
    relief, steps = random(5, 12, 14), np.array([3.0, 1, 1])
    basins, sinks = basins_of(relief, steps)
    graph = graph_of(basins, len(sinks), relief, relief[None], steps)
    found, expected = Counter(), Counter()
    for (a, b), (length, _) in zip(graph.ends, graph.borders):
        found[a, b] += length
    for axis, face in enumerate([1, 3, 3]):
        for a, b in zip(np.delete(basins, 0, axis).flat, np.delete(basins, -1, axis).flat):
            expected[min(a, b), max(a, b)] += face * (a != b)
    assert found == +expected
    np.testing.assert_allclose(graph.sums[:, AREA], 3 * np.bincount(basins.ravel()))
    np.testing.assert_allclose(graph.sums[:, VALUES], 3 * np.bincount(basins.ravel(), relief.ravel()))


def test_the_background_is_joined_last_and_pruning_keeps_no_part_of_it():
    # A row of regions: background, a pair, the background again, and one alone.
    values, areas = np.array([0, 1, 1.1, 0.05]), np.array([100.0, 10, 10, 5])
    sums = np.c_[areas, 0 * areas, areas * values, areas * values**2]
    graph = Graph(
        sums, np.int32([[0, 1], [1, 2], [0, 2], [0, 3]]), np.float32([[4, 2], [4, 1], [4, 2], [4, 0.1]])
    )
    assert merged(graph, 2).parents[[0, 3]].tolist() == [4, 4]
    leaf_of, parents, persistence = pruned(merged(graph, 2, background=0), 10, 1e-3)
    assert leaf_of.tolist() == [0, 1, 2, 3] and parents.tolist() == [5, 4, 4, 5, 5, 5]
    assert (persistence[:-1] > 0).all()


def test_padding_is_the_flat_value_that_reaches_the_corners():
    inside = np.abs(np.indices((40, 40)) - 19.5).sum(0) < 20
    image = np.where(inside, random(40, 40) + 1, 0)
    image[20, 20] = 0
    assert np.array_equal(padding_of(image[None, None])[0], ~inside)
    assert not padding_of(random(1, 1, 40, 40)).any()


def test_shading_is_removed_and_the_stretch_can_be_undone():
    rows, columns = np.indices((60, 80), np.float32) / 80
    spot, nowhere = np.hypot(rows - 0.3, columns - 0.5) < 0.1, np.zeros((1, 60, 80), bool)
    volume = (spot + rows * columns - columns**2)[None]
    flatten(volume, nowhere)
    flat = volume - np.median(volume)
    np.testing.assert_allclose(flat[0], spot, atol=0.01)
    knee = lift_faint(volume, nowhere)
    np.testing.assert_allclose(
        unlifted(volume.reshape(-1, 1), np.array([knee])).ravel(), flat.ravel(), atol=1e-3
    )


def test_forces_point_away_from_a_border_until_the_scale_passes_its_contrast():
    step = np.broadcast_to(np.repeat(np.float32([0, 0.5]), 10), (1, 1, 9, 20))
    z, y, x = forces(step, np.ones(3), 0.4)[:, 0, 4]
    # Of the 36 neighbours within 3.2 pixels, those across the border fail to cancel their opposites.
    lost = sum(dx / np.hypot(dy, dx) for dy in range(-3, 4) for dx in (1, 2, 3) if np.hypot(dy, dx) <= 3.2)
    np.testing.assert_allclose(x[9:11], [-lost / 36, lost / 36], atol=1e-6)
    np.testing.assert_allclose(np.r_[z, y, x[:7], x[13:]], 0, atol=1e-6)
    np.testing.assert_allclose(forces(step, np.ones(3), 0.6), 0, atol=1e-6)


def test_normalising_removes_offset_gain_and_strays():
    ramp = np.add.outer(np.arange(50.0), np.arange(60.0))
    spoiled = 7 * ramp + 1e9
    spoiled[10, 10], spoiled[20, 30], spoiled[30, 20] = 1e15, np.nan, -np.inf
    np.testing.assert_allclose(normalised(spoiled[..., None])[0], ramp / ramp.max(), atol=0.04)


def test_noise_is_measured_apart_from_slopes():
    image = np.arange(200) + np.random.default_rng(0).normal(0, 0.3, (200, 200))
    assert noise_of(image) == pytest.approx(0.3, rel=0.1)


def test_the_benchmark_runs():
    pytest.importorskip("higra")
    assert all(row["ratio"] > 0 for row in trees.speed(tiny=True))

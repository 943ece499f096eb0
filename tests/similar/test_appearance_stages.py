"""The stages of the default preset, each on a planted answer."""

import numpy as np
import pytest
from skimage import data, draw, transform

import napari_regionmatch as rm
from benchmarks.appearance.creatures import creature
from napari_regionmatch.problem import Problem
from napari_regionmatch.registration.judge import Refusal
from napari_regionmatch.registration.transforms import Affine, planar_rotations
from napari_regionmatch.similar.adjacency_graph import AdjacencyGraph
from napari_regionmatch.similar.attributed_dag import AttributedDag
from napari_regionmatch.similar.copies import find_copies
from napari_regionmatch.similar.dag import Dag, PrunedTree
from napari_regionmatch.similar.dag_pair import DagPair
from napari_regionmatch.similar.figure import figure_hypotheses
from napari_regionmatch.similar.hog_descriptor import HogDescriptor, hog_distances
from napari_regionmatch.similar.look_alike_voting import voted_transforms
from napari_regionmatch.similar.shape_alignment import Silhouette, align_silhouettes
from napari_regionmatch.similar.thumbnail import Thumbnail

SETTINGS = rm.Settings(method="appearance")


def dag_pair(a, b):
    first, second = (AttributedDag(Dag.of(PrunedTree.of(tree))) for tree in (a, b))
    return DagPair(
        Problem.whole(a, b, SETTINGS), first, second, np.ones((len(first.dag), len(second.dag)), bool)
    )


def plate(order):
    """Ellipses of 25 shapes, at the same irregular places whatever their order."""
    rng, labels = np.random.default_rng(0), np.zeros((200, 200), int)
    places = 20 + 40 * np.indices((5, 5)).reshape(2, -1).T + rng.uniform(-6, 6, (25, 2))
    radii = rng.uniform(4, 14, (25, 2))
    for place, kind in zip(places, order):
        labels[draw.ellipse(*place, *radii[kind])] = kind + 1
    return labels


def well(seed):
    """Scattered cells, within a rim and a vignette that all wells share."""
    rng, image = np.random.default_rng(seed), np.zeros((200, 200))
    for place in rng.uniform(45, 155, (20, 2)):
        image[draw.ellipse(*place, *rng.uniform(3, 8, 2))] = rng.uniform(0.2, 0.6)
    radius = np.hypot(*np.indices(image.shape) - 100)
    image += 0.4 * np.exp(-((radius / 120) ** 2)) + 0.6 * (abs(radius - 92) < 4)
    return rm.build_tree(rng.normal(image, 0.02), max_nodes=60)


def test_a_thumbnails_samples_lie_on_their_own_pixels():
    tree = rm.build_tree(labels=plate(range(25)), spacing=(2, 0.5))
    thumbnail = Thumbnail(tree, 1000)
    pixels, seen = thumbnail.nearest_pixels(thumbnail.points)
    assert seen.all() and 500 < len(seen) < 2000
    assert np.array_equal(tree.leaves[pixels], thumbnail.leaves.ravel())


def test_overlaps_of_a_worked_example():
    a, b = np.zeros((2, 20, 40), int)
    a[:10, :10], b[:10, 10:40] = 1, 1
    stretch = Affine.through(np.diag([1.0, 2]), np.array([0, 0]), np.array([0, 20]))
    overlap = dag_pair(rm.build_tree(labels=a), rm.build_tree(labels=b)).overlap(stretch)
    assert (overlap.shared[0, 0], overlap.iou[0, 0]) == pytest.approx((200, 2 / 3))


def test_votes_find_a_quarter_turn_with_no_help_from_colour():
    a, b = (
        rm.build_tree(labels=labels).moments[np.arange(25)]
        for labels in (plate(range(25)), np.rot90(plate(range(25))))
    )
    alike = -np.abs(np.subtract.outer(a.area, b.area))
    found = next(voted_transforms(a, b, alike, SETTINGS))
    assert found.matrix[:2] == pytest.approx(np.array([[0, -1, 199], [1, 0, 0]]), abs=0.01)


def test_two_objects_that_moved_differently_are_both_copies():
    coins, cat = data.coins()[:150, :150], data.chelsea()[60:210, 130:280, 1]
    a, b = np.hstack([coins, cat]), np.hstack([np.rot90(cat), np.rot90(coins, 2)])
    pairs = find_copies(dag_pair(rm.build_tree(a, max_nodes=150), rm.build_tree(b, max_nodes=150)))
    turns = {round(np.degrees(np.arctan2(*pair.affine.linear[::-1, 0])) / 10) % 36 for pair in pairs}
    assert turns == {9, 18}


def test_wells_that_share_only_a_rim_are_no_copies():
    assert find_copies(dag_pair(well(0), well(1))) is Refusal.UNRELATED


def test_other_objects_in_the_same_places_are_no_copies():
    labels, shuffled = plate(range(25)), plate(np.random.default_rng(1).permutation(25))
    assert (
        find_copies(dag_pair(rm.build_tree(labels=labels), rm.build_tree(labels=shuffled)))
        is Refusal.UNRELATED
    )
    assert len(find_copies(dag_pair(rm.build_tree(labels=labels), rm.build_tree(labels=labels.T)))) == 25


def test_the_first_figure_is_the_animal():
    image, mask = creature("beetle", 0)
    tree = rm.build_tree(image, max_nodes=40)
    found = tree.mask(figure_hypotheses(AdjacencyGraph(PrunedTree.of(tree)), np.empty(0))[0].main.nodes)
    assert (found & mask).sum() > 0.9 * (found | mask).sum()


def test_a_silhouette_is_laid_on_its_turned_copy():
    mask = np.pad(creature("duck", 0)[1], 20)
    trees = [rm.build_tree(labels=x.astype(int)) for x in (mask, transform.rotate(mask, 120, order=0))]
    affine, agreement = align_silhouettes(*(Silhouette(Thumbnail(t), t.nodes([1])) for t in trees), SETTINGS)
    assert affine.linear == pytest.approx(planar_rotations(np.radians(120)), abs=0.05)
    assert agreement > 0.9


def test_hog_distances_are_least_within_a_kind():
    images = [creature(kind, seed)[0] for kind in ("duck", "beetle") for seed in (0, 1)]
    descriptors = [HogDescriptor.of(rm.build_tree(image, max_nodes=30)) for image in images]
    distances = hog_distances(descriptors, descriptors, SETTINGS)
    assert np.argsort(distances)[:, :2].tolist() == [[0, 1], [1, 0], [2, 3], [3, 2]]

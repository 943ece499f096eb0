"""Each stage of the registration of objects by itself, against planted transforms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.stats import ortho_group

import napari_regionmatch as rm
from benchmarks.scoreboard import cases
from napari_regionmatch.registration.judge import Refusal, judge
from napari_regionmatch.registration.moving_least_squares import Warp
from napari_regionmatch.registration.objects.clones import Clones
from napari_regionmatch.registration.objects.closest_points import whole_on_whole
from napari_regionmatch.registration.objects.cloud import Cloud
from napari_regionmatch.registration.objects.object_pose import ObjectPose
from napari_regionmatch.registration.objects.propagation import Propagator
from napari_regionmatch.registration.objects.student_t import TAILS, fit_variance, log_density
from napari_regionmatch.registration.objects.triangle_hashing import Seeds, TriangleIndex
from napari_regionmatch.registration.transforms import fit_affine, fit_similarity, planar_rotations
from napari_regionmatch.tree.points import tree_of_points

POINTS = np.random.default_rng(0).random((200, 2)) * 300
TURN = 1.5 * planar_rotations(np.array(2.0))


def cloud(points):
    return Cloud(tree_of_points(points - points.min(0)), np.arange(len(points)))


def cells(labels):
    tree = rm.build_tree(labels=labels)
    return Cloud(tree, np.flatnonzero(tree.mask_index == 0))


@pytest.mark.parametrize("ndim", [2, 3])
def test_fits_recover_a_planted_transform(ndim):
    x, linear = (
        np.random.default_rng(0).normal(size=(300, ndim)),
        3 * ortho_group.rvs(ndim, random_state=ndim),
    )
    np.testing.assert_allclose(fit_similarity(x, x @ linear.T), linear, atol=1e-9)
    linear[0] *= 1.4
    found = fit_affine(x, x @ linear.T + 7, np.ones(len(x)), np.eye(ndim))
    np.testing.assert_allclose(found(x), x @ linear.T + 7, atol=0.01)


def test_the_student_t_is_scipys_and_its_scale_is_recovered():
    known = stats.multivariate_t(np.zeros(2), 9 * np.eye(2), df=TAILS, seed=0)
    x = known.rvs(5000)
    np.testing.assert_allclose(log_density((x**2).sum(1), 9.0, 2), known.logpdf(x))
    assert fit_variance((x**2).sum(1), np.ones(len(x)), 2, 1.0) == pytest.approx(9, rel=0.06)


def test_a_warp_bends_as_much_as_its_anchors_show():
    noise, bend = np.random.default_rng(1).normal(0, 1, POINTS.shape), 8 * np.sin(POINTS[:, ::-1] / 60)
    assert Warp.fit(POINTS, POINTS @ TURN.T + noise, np.ones(200), TURN).window == 0
    warp = Warp.fit(POINTS, POINTS @ TURN.T + bend + noise, np.ones(200), TURN)
    assert np.median(np.linalg.norm(warp(POINTS) - POINTS @ TURN.T - bend, axis=1)) < 1


def test_like_triangles_give_true_seeds():
    a, b = cloud(POINTS), cloud(POINTS @ TURN.T)
    seeds = TriangleIndex(b, np.arange(200), 3, 0).seeds(a, np.arange(20), 1)
    true = np.isclose(seeds.jacobians, TURN).all((1, 2))
    assert true.sum() >= 60
    np.testing.assert_allclose(seeds.landings[true], b.points[seeds.objects[true]], atol=1e-6)


def test_only_a_true_seed_spreads():
    a, b = cloud(POINTS), cloud(POINTS @ TURN.T + 6 * np.sin(POINTS / 70))
    seeds, propagator = (
        Seeds(np.zeros(30, int), b.points[:30].copy(), np.tile(TURN, (30, 1, 1))),
        Propagator(a, b),
    )
    true, *wrong = (propagator.grow(seeds, k) for k in range(30))
    assert len(true) > 190 and (true.pairs[:, 0] == true.pairs[:, 1]).mean() > 0.98
    assert max(pose.evidence for pose in wrong) < 15 < 300 < true.evidence


def test_whole_on_whole_stands_heavy_noise():
    noisy = POINTS[:100] + np.random.default_rng(1).normal(0, 5, (100, 2))
    best = max(
        whole_on_whole(cloud(POINTS[:100]), cloud(noisy @ TURN.T), rm.Settings()), key=lambda p: p.evidence
    )
    np.testing.assert_allclose(best.jacobian, TURN, atol=0.05)


def test_most_true_broods_are_among_the_clones():
    rng = np.random.default_rng(0)
    case = cases.grown("", "", cases.tissue(80, 2, rng), 3, rng)
    clones = Clones.of(cells(case.labels_b))
    found = {
        frozenset(clones.tree.labels[row].tolist())
        for row in np.split(clones.members.indices, clones.members.indptr)
    }
    true = [frozenset(case.links[case.links[:, 0] == k, 1].tolist()) for k in np.unique(case.links[:, 0])]
    assert np.mean([brood in found for brood in true]) > 0.8 and len(clones) < 6 * len(clones.cells)


def pose(shift=0, fit=4.0, **fields):
    """Each of the first 100 points, paired with the one `shift` further on."""
    both, fits = cloud(POINTS), fit + np.random.default_rng(shift).normal(0, 0.5, 100)
    pairs = np.c_[:100, shift : 100 + shift]
    fields = {"evidence": fits.sum(), "needed": 25.0, "snug": True} | fields
    return ObjectPose(
        a=both, b=both, pairs=pairs, belief=np.ones(100), fits=fits, jacobian=np.eye(2), **fields
    )


def test_the_judge_wants_more_than_chance():
    assert judge([pose(fit=0.2)]) is Refusal.UNRELATED
    assert judge([pose(fit=0.26)])[0].probability < judge([pose()])[0].probability == pytest.approx(1)


def test_equal_rivals_share_the_probability():
    assert judge([pose(), pose(1)]) is Refusal.AMBIGUOUS


def test_a_closer_fit_wins_however_well_its_rival_beats_chance():
    (found,) = judge([pose(1, fit=4), true := pose(fit=6)])
    assert found.hypothesis is true and found.repeats and found.probability > 0.99


def test_the_given_pose_and_pins_break_a_tie():
    assert judge([pose(1), pose(given=True)])[0].hypothesis.given
    assert judge([pose(given=True), replace(pose(1), pins=2)])[0].hypothesis.pins == 2

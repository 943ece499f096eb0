"""Frames and the two detectors, each on a planted answer."""

import numpy as np
import pytest
from scipy.stats import special_ortho_group

from napari_regionmatch.parts.blobs import blob_graph
from napari_regionmatch.parts.frames import fit_frame, frame_at, is_mirrored, search_frames
from napari_regionmatch.parts.gradients import ChannelPyramid
from napari_regionmatch.parts.sample import larva
from napari_regionmatch.parts.shape_model import ShapeModel
from napari_regionmatch.parts.templates import Templates
from napari_regionmatch.registration.transforms import planar_rotations, tilt

SQUARE = np.array([[0, 0], [0, 1], [1, 1], [1, 0.0]])


def test_a_frame_is_fitted_past_a_missing_part():
    true = frame_at(np.array([5, 7]), 3 * planar_rotations(np.array(0.5)) * [1, -1])
    points = np.r_[true(SQUARE[:3]), [[np.nan, np.nan]]]
    found = fit_frame(SQUARE, points, True, mirrored=True)
    assert found.matrix == pytest.approx(true.matrix)
    assert is_mirrored(found) and tilt(found.linear) == pytest.approx(0.5)
    assert fit_frame(SQUARE, points, False).linear == pytest.approx(3 * np.eye(2))


def test_a_square_keeps_its_size_on_its_mirror_image():
    assert fit_frame(SQUARE, 2 * SQUARE * [1, -1], True).scale == pytest.approx(2)


@pytest.mark.parametrize(("count", "ndim"), [(8, 2), (12, 3), (80, 2)])
def test_a_planted_frame_is_found_among_strangers(count, ndim):
    rng = np.random.default_rng(0)
    places, turn = rng.normal(size=(count, ndim)), special_ortho_group.rvs(ndim, random_state=rng)
    true = frame_at(rng.normal(0, 100, ndim), 7 * turn)
    points = true(np.r_[rng.normal(places[1:], 0.01), rng.normal(0, 2, (count, ndim))])
    assert search_frames(places, points, True, False, 4)[0](places) == pytest.approx(true(places), abs=0.5)


def test_turns_and_mirrors_are_left_out_if_so_told():
    places = np.random.default_rng(0).normal(size=(10, 2))
    frames = search_frames(places, places * [-1, 1], False, False, 12)
    assert frames and all(tilt(f.linear) < np.pi / 2 and not is_mirrored(f) for f in frames)


def test_the_strongest_blob_is_the_planted_one():
    image = np.exp(-((np.indices((200, 200)).T - [120, 70]) ** 2).sum(-1).T / 2 / 6**2)
    graph = blob_graph(ChannelPyramid.of(image), ShapeModel(SQUARE[None], np.full((4, 1), -1)), np.eye(2))
    assert graph.places[0] == pytest.approx([120, 70], abs=1)


def test_templates_find_the_frame_of_a_new_specimen():
    images, _, marks = zip(*(larva(seed, angle=0, side=160) for seed in range(4)))
    pyramids, (shape, frames) = (
        list(map(ChannelPyramid.of, images)),
        ShapeModel.fit(np.array(marks), False, False),
    )
    templates = Templates.fit(pyramids[:3], np.array(marks[:3]), frames[:3])[0]
    found = templates.graphs(pyramids[3], shape, np.eye(2)[None])[0].frame
    assert found(shape.mean) == pytest.approx(marks[3], abs=frames[3].scale / 3)

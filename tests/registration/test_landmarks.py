"""Landmarks start a match, choose among poses and mend a map; and a pose that has nothing else says so."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from gui import blocks, links

import napari_regionmatch as rm
from napari_regionmatch.cli import main
from napari_regionmatch.io.landmarks import read_landmarks, spread_out
from napari_regionmatch.registration.landmarks import LANDMARKS_ALONE
from napari_regionmatch.samples import cell_pair

SAMPLE = cell_pair(shape=(200, 200), angle=100, mirror=True, zoom=1.2)


def true_places(sample, count):
    """Places that both images show, spread out."""
    shape = np.array(sample.image_a.shape)
    b = np.random.default_rng(0).uniform(0.1, 0.9, (500, len(shape))) * shape
    b = spread_out(b[(abs(sample.b_to_a(b) / shape - 0.5) < 0.45).all(1)], count)
    return np.array([sample.b_to_a(b), b])


def errors(matching, sample):
    a, b = true_places(sample, 100)
    return np.linalg.norm(matching.map_points(a) - b, axis=1)


def trees(sample, masks):
    sides = (sample.image_a, sample.labels_a), (sample.image_b, sample.labels_b)
    return [rm.build_tree(labels=labels) if masks else rm.build_tree(image) for image, labels in sides]


@pytest.mark.parametrize("masks", [True, False])
def test_sloppy_clicks_and_one_slip_leave_a_good_map_as_it_is(masks):
    clicks = true_places(SAMPLE, 5) + np.random.default_rng(0).uniform(-1, 1, (2, 5, 2))
    clicks[1, 2] = (clicks[1, 2] + 100) % 200
    found = rm.match(*trees(SAMPLE, masks), landmarks=clicks)
    assert found.warning == "Landmark 3 lies far from where all else points, and was not used"
    assert np.median(errors(found, SAMPLE)) < 0.6 and found.confidence.max() > 0.9
    assert found.objects().warning == found.warning


@pytest.mark.parametrize("masks", [True, False])
def test_landmarks_alone_give_their_spline_and_say_so(masks, tmp_path):
    a, b = trees(SAMPLE, masks)[0], trees(cell_pair(shape=(200, 200), rng=5), masks)[1]
    refused, clicks = rm.match(a, b), true_places(SAMPLE, 6)
    assert not refused.reliable
    rm.resolve(refused, landmarks=clicks).save(tmp_path / "result")
    found = rm.load(tmp_path / "result")
    assert found.warning == LANDMARKS_ALONE and (found.confidence <= 0.5).all()
    assert found.mapping.mirrored and np.median(errors(found, SAMPLE)) < 2
    assert np.array_equal(found.landmarks, clicks)


def test_landmarks_choose_among_the_poses_of_a_lattice():
    ids = np.arange(1, 37).reshape(6, 6)
    a, b = rm.build_tree(labels=blocks(ids)), rm.build_tree(labels=np.rot90(blocks(ids))[10:])
    assert not rm.match(a, b).reliable
    clicks = [[12, 13], [50, 21], [35, 40]], [[37, 11], [29, 51], [8, 35]]
    for found in (rm.match(a, b, landmarks=clicks), rm.match(b, a, landmarks=clicks[::-1])):
        assert links(found) == {(k, k) for k in ids[:, :-1].ravel()} and not found.warning
    assert links(rm.resolve(found)) == links(found) and not rm.resolve(found, landmarks=()).reliable


def test_landmarks_mend_the_map_of_strongly_bent_images():
    sample = cell_pair(bend=25, rng=2)
    found = rm.match(sample.image_a, sample.image_b, landmarks=true_places(sample, 10))
    assert np.quantile(errors(found, sample), 0.8) < 1.5 and not found.warning


@pytest.mark.parametrize("ndim", [2, 3])
def test_one_landmark_bends_the_map_both_ways_and_only_near_it(ndim):
    mask = cell_pair(shape=(16, 200, 200)[-ndim:]).labels_a
    mask[..., 110:] = 0
    tree, place = rm.build_tree(labels=mask), np.array([[8, 100, 180]])[:, -ndim:]
    move = np.array([0, 12, 0])[-ndim:]
    mapping = rm.match(tree, tree, landmarks=(place, place + move)).mapping
    assert np.allclose(mapping(place), place + move, atol=0.7)
    assert np.allclose(mapping.inverse(place + move), place, atol=0.7)
    centres = tree.moments.centroid[tree.mask_index >= 0]
    assert np.abs(mapping(centres) - centres).max() < 1


def test_landmarks_serve_centres_against_an_image():
    a = rm.build_tree(labels=SAMPLE.labels_a)
    centres, clicks = a.moments.centroid[a.mask_index >= 0] + 1000, true_places(SAMPLE, 4)
    found = rm.match(rm.build_tree(points=centres), SAMPLE.image_b, landmarks=(clicks[0] + 1000, clicks[1]))
    for result in (found, found.objects()):
        assert np.allclose(result.landmarks, (clicks[0] + 1000, clicks[1]))
        assert np.abs(result.map_points(clicks[0] + 1000) - clicks[1]).max() < 4


@pytest.mark.parametrize(
    ("landmarks", "message"),
    [
        (([[1, 2]], [[1, 2], [3, 4]]), "two arrays of one shape"),
        (np.ones((3, 2, 2)), r"\(points_a, points_b\)"),
        (([[1, 2]], [[1, 300]]), "Landmark 1 lies outside B"),
        (([[np.nan, 2]], [[1, 3]]), "Landmark 1 lies outside A"),
    ],
)
def test_bad_landmarks_are_named(landmarks, message):
    with pytest.raises(ValueError, match=message):
        rm.match(*trees(SAMPLE, True), landmarks=landmarks)


def test_the_command_takes_pixels_or_bigwarps_file_and_keeps_landmarks_from_being_lost(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("a.tif", SAMPLE.labels_a)
    tifffile.imwrite("b.tif", SAMPLE.labels_b)
    clicks = true_places(SAMPLE, 3)
    pd.DataFrame(np.hstack(clicks)[:, ::-1], columns=["x_b", "y_b", "x_a", "y_a"]).to_csv("own.csv")
    rows = [f'"Pt","true",{bx / 2},{by / 2},{ax / 2},{ay / 2}\n' for ay, ax, by, bx in np.hstack(clicks)]
    (tmp_path / "big.csv").write_text(
        "".join(rows) + '"Off","false",1,2,3,4\n"Half","true",1,2,Infinity,Infinity'
    )
    command = "match --labels-a a.tif --labels-b b.tif --spacing 0.5 --out out"
    for name in ("own.csv", "big.csv"):
        assert not main([*command.split(), "--landmarks", name])
        found = rm.load("out/result.regionmatch")
        assert np.allclose(found.landmarks, clicks)
    assert main(command.split()) and rm.load("out/result.regionmatch").landmarks.size
    (tmp_path / "bad.csv").write_text("y_a,x_a,y_b,x_b\n1,2,3,\n")
    with pytest.raises(ValueError, match=r"Line 2 .* lacks a number"):
        read_landmarks(tmp_path / "bad.csv", found)

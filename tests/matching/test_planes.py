"""One plane against a stack, whose section is known."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage as ndi
from worked import regionmatch

import napari_regionmatch as rm
from benchmarks import planes
from benchmarks.containment import balls
from napari_regionmatch.matching import edits
from napari_regionmatch.problem import Problem
from napari_regionmatch.registration.planes.pixel_planes import search_by_pixels
from napari_regionmatch.tree.sections import section_of

VOLUME = planes.tissue((60, 170, 170), np.random.default_rng(0), packed=False)
ROWS, COLUMNS = np.mgrid[10:160:0.75, 15:155:0.75]
PLACES = np.array([15 + 0.2 * ROWS, ROWS, COLUMNS]).swapaxes(1, 2)  # tilted, magnified and mirrored
PLANE = ndi.map_coordinates(VOLUME, PLACES, order=0)
SPACING = 2, 1, 1


@pytest.fixture(scope="module")
def stack():
    return rm.build_tree(labels=VOLUME[::2], spacing=SPACING)


@pytest.fixture(scope="module")
def matching(stack):
    return rm.match(rm.build_tree(labels=PLANE), stack)


def links(matching):
    return set(matching.table()[["label_a", "label_b"]].dropna().itertuples(False, None))


def f1(matching, plane=PLANE):
    found, true = links(matching), {(k, k) for k in np.unique(plane[plane > 0])}
    return 2 * len(found & true) / (len(found) + len(true))


def test_the_links_the_depth_and_the_tilt(matching):
    mapping, pixels = matching.mapping, np.argwhere(PLANE)[::40]
    assert f1(matching) > 0.95
    assert abs(matching.map_points(pixels) * SPACING - PLACES[:, *pixels.T].T).mean() < 0.5
    assert mapping.inverse(mapping(pixels)) == pytest.approx(pixels, abs=0.5)
    assert mapping.tilt == pytest.approx(np.degrees(np.arctan(0.2)), abs=1)
    assert mapping.depth == pytest.approx(16, abs=1.5)
    assert mapping.mirrored and mapping.scale == pytest.approx(0.76, abs=0.01)
    assert f"A lies at plane {mapping.depth:.3g} of B, tilted by" in matching.summary()


def test_the_table_leaves_out_what_the_plane_does_not_cut(matching):
    assert matching.counts["only-b"] < 5 and not matching.unmatched_patches
    assert np.array_equal(matching.labels()[0], PLANE) and np.array_equal(matching.labels()[1], VOLUME[::2])
    lost = np.bincount(PLANE.ravel())[1:].argmax() + 1
    table = rm.match(rm.build_tree(labels=PLANE * (lost != PLANE)), matching.tree_b).table()
    assert table.set_index("label_b").loc[lost, "kind"] == "only-b"


def test_either_order(matching):
    other = rm.match(matching.tree_b, matching.tree_a)
    assert {pair[::-1] for pair in links(other)} == links(matching)
    assert other.mapping.scale == pytest.approx(1 / matching.mapping.scale)
    assert "B lies at plane" in other.summary()


def test_warps_give_the_section_and_set_the_plane_into_the_stack(matching):
    assert (matching.mapping.inverse.warp(VOLUME[::2]) == PLANE).mean() > 0.9
    placed = matching.mapping.warp(PLANE)
    assert np.count_nonzero(placed, axis=0).max() == 1
    assert (placed == VOLUME[::2])[placed > 0].mean() > 0.85


def test_a_plane_of_another_specimen_is_refused(stack):
    other = planes.tissue((30, 150, 150), np.random.default_rng(1), packed=False)
    assert not rm.match(rm.build_tree(labels=other[15]), stack).reliable


def test_corrections_hold_and_survive_saving(matching, tmp_path):
    (first, _), (second, _) = sorted(links(matching))[:2]
    uncut = np.setdiff1d(VOLUME[0], PLANE)[-1]
    rejected = edits.rule_out(
        matching, np.c_[matching.tree_a.nodes([second]), matching.tree_b.nodes([second])]
    )
    edits.relink(rejected, first, uncut).save(tmp_path / "result")
    loaded = rm.load(tmp_path / "result")
    assert loaded.map_points([3, 4]) == pytest.approx(matching.map_points([3, 4]))
    assert links(rm.resolve(loaded)) == links(matching) - {(first, first), (second, second)} | {
        (first, uncut)
    }


def test_pins_place_a_plane_with_too_few_objects_to_search(stack):
    few = np.argsort(np.bincount(PLANE.ravel()))[-5:-1]
    plane = rm.build_tree(labels=PLANE * np.isin(PLANE, few))
    assert not rm.match(plane, stack).reliable
    found = rm.match(plane, stack, pinned=np.c_[few, few][:3])
    assert found.warning and links(found) >= {(k, k) for k in few[:3]}
    assert found.mapping.tilt == pytest.approx(11, abs=4)


@pytest.mark.parametrize("kind", ["masks", "centres"])
def test_a_table_of_centres_against_a_stack(stack, kind):
    rng = np.random.default_rng(0)
    other = stack if kind == "masks" else planes.centres(VOLUME, rng)
    assert f1(rm.match(planes.centres(PLANE, rng), other)) > 0.9


def test_images():
    rng = np.random.default_rng(0)
    whole = planes.picture(VOLUME, rng, packed=False)
    images = ndi.map_coordinates(whole, PLACES, order=1), whole[::2]
    trees = [rm.build_tree(rng.normal(x, 8), spacing=s) for x, s in zip(images, (1, SPACING))]
    row = planes.scored(trees, (PLANE, VOLUME[::2]), PLACES, 11.3)
    assert row["F1"] > 0.75 and row["miss"] < 1


@pytest.mark.parametrize("order", [1, -1])
def test_images_without_objects_are_placed_by_their_pixels(order):
    volume = ndi.gaussian_filter(np.random.default_rng(0).normal(size=(16, 130, 130)), (1.5, 2, 2))
    rows, columns = np.mgrid[10:120, 15:125]
    places = np.array([5 + 0.05 * rows, rows, columns]).swapaxes(1, 2)
    trees = (
        rm.build_tree(ndi.map_coordinates(volume, places, order=1)),
        rm.build_tree(volume, spacing=SPACING),
    )
    section, flow = search_by_pixels(Problem.whole(*trees[::order], rm.Settings()))
    some = places[:, ::9, ::9].reshape(3, -1).T
    assert section.depth(some[:, 1:])[:, 0] == pytest.approx(2 * some[:, 0], abs=1)
    sides = (some[:, :0:-1] - (15, 10), some[:, 1:])[::order]
    assert np.median(abs(flow.field(sides[0]) - sides[1])) < 0.5


def test_two_lattices_that_happen_to_lie_in_place_are_refused():
    rows, columns = np.indices((11, 10)).reshape(2, -1)
    sites, rng = np.c_[0.87 * rows, columns + rows % 2 / 2] * 18 + 4, np.random.default_rng(0)
    plane, other = (balls(rng.normal(sites, 0.5), (170, 180), np.inf) for _ in "ab")
    found = rm.match(rm.build_tree(labels=plane), rm.build_tree(labels=np.tile(other, (12, 1, 1))))
    assert "the pattern repeats" in found.reason


def test_the_section_of_an_image_keeps_the_regions_of_the_stack():
    tree = rm.build_tree(planes.picture(VOLUME[:20, :60, :60], np.random.default_rng(0), packed=False))
    section, nodes = section_of(tree, lambda places: np.full((len(places), 1), 9.0), 0)
    assert len(section) > 5
    assert all(np.array_equal(section.mask(k), tree.mask(node)[9]) for k, node in enumerate(nodes))


def test_frames_similar_objects_and_landmarks_need_the_same_dimensions(matching):
    for options in ({"tracking": True}, {"method": "appearance"}):
        with pytest.raises(ValueError, match="A is 2D but B is 3D"):
            rm.match(matching.tree_a, matching.tree_b, **options)
    for far in ([[1, 2]], [[1, 2, 3]]):
        with pytest.raises(ValueError, match="pin pairs of regions"):
            rm.match(matching.tree_a, matching.tree_b, landmarks=([[1, 2]], far))


@pytest.mark.parametrize("sides", ["ab", "ba"])
def test_the_command_writes_all_that_applies(tmp_path, monkeypatch, sides):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("plane.tif", VOLUME[30].T.astype(np.uint16))
    tifffile.imwrite("stack.tif", VOLUME[20:44].astype(np.uint16), imagej=True, metadata={"axes": "ZYX"})
    regionmatch(f"match --labels-{sides[0]} plane.tif --labels-{sides[1]} stack.tif --out o --export all")
    table = pd.read_csv("o/matches.csv")
    assert (table["label_a"] == table["label_b"]).mean() > 0.9
    assert {f"area_{sides[0]}", f"volume_{sides[1]}"} <= set(table)
    assert json.loads((tmp_path / "o/affine.json").read_text())["depth_planes"] == pytest.approx(10, abs=0.5)
    written = {path.name for path in (tmp_path / "o").iterdir()}
    assert written >= {"overview.png", "report.html", "b_on_a.tif", "rois_a.zip", "rois_b.zip", "links.geff"}


def test_the_benchmark_runs(capsys):
    assert planes.main(["--tiny"])["F1"].min() > 0.9

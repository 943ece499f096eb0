"""Tiled matching, against the untiled result and planted links."""

import json
import pickle
from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage as ndi
from scipy.spatial import KDTree

import napari_regionmatch as rm
from benchmarks import slides as benchmark
from napari_regionmatch.cli import main
from napari_regionmatch.collection.slides import coarse_pose
from napari_regionmatch.collection.slides.stitching import stitched
from napari_regionmatch.registration.register import register
from napari_regionmatch.samples import cell_pair


@pytest.fixture(scope="module")
def pair():
    return cell_pair(shape=(700, 700), angle=50, mirror=True, zoom=1.2)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    benchmark.write_pair(folder, 800)
    return folder


def masks(labels, **options):
    return rm.Slide(labels=labels, **options)


def rows(matching):
    table = matching.table()[["level", "label_a", "label_b", "kind"]].fillna(0)
    return set(table.itertuples(index=False))


def agreement(first, second):
    return 2 * len(first & second) / (len(first) + len(second))


def test_tiles_give_the_untiled_table(pair):
    whole = rm.match(
        rm.build_tree(pair.image_a, labels=pair.labels_a), rm.build_tree(pair.image_b, labels=pair.labels_b)
    )
    lazy = da.from_array(pair.labels_b, chunks=100)
    tiled = rm.match_slides(
        masks(pair.labels_a, image=pair.image_a), masks(lazy, image=pair.image_b), tile=200
    )
    assert agreement(rows(tiled), rows(whole)) > 0.98
    assert {"split", "merge", "only-a", "only-b"} < set(tiled.table()["kind"])
    for side in "ab":
        columns = [f"{name}_{side}" for name in ("label", "area", "y", "x", "length", "mean_intensity")]
        found, expected = (
            rm.measured_table(matching)[columns]
            .dropna()
            .drop_duplicates()
            .sort_values(columns[0])
            .to_numpy(float)
            for matching in (tiled, whole)
        )
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    points = whole.mapping.points_b
    assert np.median(np.linalg.norm(tiled.mapping.inverse(points) - pair.b_to_a(points), axis=1)) < 1


@pytest.mark.parametrize(
    ("options", "tile"), [({"nested": True, "shape": (640, 640)}, 300), ({"ndim": 3}, 70)]
)
def test_nested_masks_and_volumes(options, tile):
    sample = cell_pair(**options)
    whole = rm.match(rm.build_tree(labels=sample.masks_a), rm.build_tree(labels=sample.masks_b))
    tiled = rm.match_slides(masks(sample.masks_a), masks(sample.masks_b), tile=tile)
    assert agreement(rows(tiled), rows(whole)) > 0.95
    nested = [matching.table()["parent_match_id"].notna().sum() for matching in (tiled, whole)]
    assert nested[0] == pytest.approx(nested[1], rel=0.05)


def test_a_slide_matches_itself(pair):
    table = rm.match_slides(masks(pair.labels_a), masks(pair.labels_a), tile=300).table()
    assert table["label_a"].tolist() == table["label_b"].tolist() == np.unique(pair.labels_a)[1:].tolist()


def test_pieces_that_moved_apart(pair):
    a = pair.labels_a
    b = np.hstack([a[::-1, :349:-1], np.zeros((700, 300), a.dtype), a[:, :350]])
    whole = np.setdiff1d(a, a[:, 349:351])
    table = rm.match_slides(masks(a), masks(b), tile=256).table().dropna(subset=["label_a", "label_b"])
    assert (table["label_a"] == table["label_b"]).all()
    assert np.isin(whole, table["label_a"]).mean() > 0.98


def test_a_few_objects_far_apart_and_one_in_two_parts():
    a = np.zeros((1500, 1500), np.uint8)
    rng = np.random.default_rng(0)
    for label, (y, x) in enumerate(rng.permutation(np.argwhere(np.ones((14, 14))))[:40] * 100, 1):
        y, x = rng.integers(60, size=2) + np.array([y, x])
        a[y : y + rng.integers(12, 30), x : x + rng.integers(12, 30)] = label
    a[np.nonzero(a == 1)[0].min() + 5] *= a[np.nonzero(a == 1)[0].min() + 5] != 1
    table = rm.match_slides(masks(a), masks(np.rot90(a)), tile=128).table()
    assert table["label_a"].tolist() == table["label_b"].tolist() == list(range(1, 41))


@pytest.mark.parametrize("other", ["unrelated", "empty"])
def test_no_match_lists_every_object(pair, other):
    b = cell_pair(rng=5).labels_a * (other == "unrelated")
    found = rm.match_slides(masks(pair.labels_a), masks(b), tile=300)
    assert not found.reliable
    assert len(found.table()) == len(np.unique(pair.labels_a)) + len(np.unique(b)) - 2


def test_tiles_that_disagree_make_no_merge():
    links = np.array([[1, 7], [2, 7], [3, 8], [4, 8], [3, 8], [4, 8], [2, 9]])
    groups, confidence = np.array([0, 1, 2, 2, 3, 3, 4]), np.array([0.9, 0.8, 0.7, 0.7, 0.6, 0.6, 0.5])
    assert links[stitched(links, groups, confidence)].tolist() == [[1, 7], [3, 8], [4, 8], [2, 9]]


def cells_found(table, cells, side="a"):
    """For each true cell, the rows whose region lies on it and has about its size."""
    centres = KDTree(table[[f"y_{side}", f"x_{side}"]].to_numpy() / 0.5)
    near = centres.query_ball_point(cells.centroid, 2)
    areas = table[f"area_{side}"].to_numpy() / 0.25
    return np.array(
        [np.sum(np.abs(np.log(areas[rows] / area)) < 0.7) for rows, area in zip(near, cells.area)]
    )


def test_images_have_no_seams(files):
    found = rm.match_slides(files / "a.zarr", files / "b.zarr", tile=300)
    table = rm.measured_table(found)
    a, b = (rm.build_tree(labels=rm.read_image(files / f"labels_{side}.zarr").data) for side in "ab")
    cells = a.moments[np.flatnonzero((a.labels > 0) & np.isin(a.labels, b.labels))]
    counts = cells_found(table, cells)
    on_seam = (np.abs((cells.centroid + 150) % 300 - 150) < 8).any(1) & (cells.centroid > 20).all(1)
    assert on_seam.sum() > 20
    assert np.mean(counts > 0) > 0.75
    assert np.mean(counts[on_seam] > 0) > np.mean(counts > 0) - 0.1
    assert counts[on_seam].mean() < counts.mean() + 0.2
    errors = np.linalg.norm(found.map_points(cells.centroid) - benchmark.a_to_b(cells.centroid, 800), axis=1)
    assert np.quantile(errors, 0.9) < 1.5


def test_masks_on_one_side_only(pair):
    pyramid = [pair.image_a, ndi.zoom(pair.image_a, 0.5, order=1, grid_mode=True, mode="nearest")]
    table = rm.measured_table(rm.match_slides(pyramid, masks(pair.labels_b, image=pair.image_b), tile=400))
    assert set(table["label_b"]) == set(np.unique(pair.labels_b)) - {0}
    links = table[table["kind"] == "one-to-one"]
    a, b = (links[[f"y_{side}", f"x_{side}"]].to_numpy() for side in "ab")
    assert len(links) > 0.6 * len(set(pair.links[:, 1]))
    assert np.mean(np.linalg.norm(pair.b_to_a(b) - a, axis=1) < 4) > 0.95


def test_where_only_the_coarse_structure_is_shared_the_overview_stands(pair):
    rng = np.random.default_rng(0)
    # Each pixel becomes 4 x 4 of noise that averages out.
    a, b = (
        np.kron(image[200:456, 200:456], np.ones((4, 4)))
        + 50 * image.std() * np.kron(rng.normal(size=(512, 512)), [[1, -1], [-1, 1]])
        for image in (pair.image_a, np.roll(pair.image_a, 9, 1))
    )
    found = rm.match_slides(a, b, tile=256)
    table = rm.measured_table(found)
    assert len(table) > 50
    assert (table["area_a"].round() % 16 == 0).all(), "made of the overview's pixels"
    assert np.median(table["x_b"] - table["x_a"]) == pytest.approx(36, abs=1)
    np.testing.assert_allclose(found.map_points([500, 500]), [500, 536], atol=1)


def test_unrelated_images_are_refused(pair):
    found = rm.match_slides(pair.image_a, cell_pair(rng=5).image_a, tile=400)
    assert not found.reliable
    assert rm.measured_table(found).empty


def test_the_command_on_a_cluster(files, tmp_path, capsys):
    distributed = pytest.importorskip("distributed")
    inputs = ["--labels-a", files / "labels_a.zarr", "--labels-b", files / "labels_b.zarr", "--tile", 400]
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster:
        command = ["slide", *inputs, "--out", tmp_path, "--scheduler", cluster.scheduler_address]
        assert main(list(map(str, command))) == 0
    assert "one-to-one" in capsys.readouterr().out
    links = pd.read_csv(tmp_path / "matches.csv").dropna(subset=["label_a", "label_b"])
    assert len(links) > 400
    assert (links["label_a"] == links["label_b"]).all()
    assert set(links["unit_a"]) == {"µm"}
    assert (tmp_path / "affine.json").exists()


def test_a_slide_of_files_travels_without_its_pixels(pair, tmp_path):
    tifffile.imwrite(tmp_path / "mask.tif", pair.labels_a)
    sent = pickle.dumps(masks(tmp_path / "mask.tif"))
    assert len(sent) < 2000
    window = pickle.loads(sent).masks(np.array([[10, 20], [50, 90]]))[0]
    assert np.array_equal(window, pair.labels_a[10:50, 20:90])


def test_exports_that_need_pixels_say_so(pair, tmp_path):
    found = rm.match_slides(masks(pair.labels_a), masks(pair.labels_b))
    skipped = rm.export(found, tmp_path, "all")
    assert set(skipped) == {"masks", "warped"}
    assert all("no pixels" in reason for reason in skipped.values())
    assert rm.read_points(tmp_path / "rois_a.zip").n_leaves == found.table()["label_a"].nunique()
    assert {"matches.csv", "affine.json"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: rm.match_slides(masks(m > 0), masks(m), tile=100), "id of its own"),
        (lambda m: rm.match_slides(masks([m, m]), masks(m)), "same number of masks"),
        (lambda m: rm.match_slides(masks(m), masks(m[None])), "same dimensions"),
        (lambda m: rm.match_slides(m, m, tile=5), "tile must be"),
        (lambda m: rm.match_slides(m, m, method="appearance"), "by layout"),
        (lambda m: rm.match_slides(m, m, pinned=[[1, 2]]), "need masks"),
        (lambda m: rm.match_slides(m, m, roi_a=m[:9] > 0), "no smaller copy"),
        (lambda m: rm.match_slides(masks(m), masks(m), roi_b=m < 0), "holds nothing"),
        (lambda m: rm.Slide([m[::2, ::2], m]), "finest level"),
        (lambda m: rm.Slide("a.tif", labels=m), "either arrays"),
        (lambda m: rm.Slide(m, time=3), "is for files"),
        (lambda m: rm.Slide(da.zeros((10**7, 10**7), chunks=10**6)), "limit"),
    ],
)
def test_refusals_name_their_cause(pair, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(pair.labels_a)


def test_the_benchmark_runs(tmp_path, capsys):
    benchmark.main(["--data", str(tmp_path), "--tiny"])
    figures = dict(line.split() for line in capsys.readouterr().out.splitlines())
    assert float(figures["f1"]) > 0.99


def test_compressed_tiffs_on_a_cluster_keep_their_metadata(pair, tmp_path, scheduler):
    stored = {"tile": (128, 128), "compression": "zlib"}
    about = {"axes": "CYX", "Channel": {"Name": ["DAPI", "CD8"]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.stack([pair.image_a] * 2), metadata=about, **stored)
    for side, labels in zip("ab", (pair.labels_a, pair.labels_b)):
        tifffile.imwrite(tmp_path / f"{side}.tif", labels, **stored)
    a = rm.Slide(tmp_path / "a.ome.tif", labels=tmp_path / "a.tif", channel="CD8")
    found = rm.match_slides(a, masks(tmp_path / "b.tif"), tile=400, scheduler=scheduler)
    assert agreement(rows(found), rows(rm.match_slides(masks(pair.labels_a), masks(pair.labels_b)))) > 0.95
    assert (found.metadata["channels_a"], found.metadata["channels_b"]) == (["CD8"], [])
    assert (found.metadata["stack_a"], found.metadata["origin_a"]) == ({"C": 2, "Z": 1, "T": 1}, [0, 0])


def test_tiles_give_the_untiled_confidence_of_unmatched_objects_and_the_patch(pair):
    b = pair.labels_b.copy()
    b[250:450, 200:450] = 0
    whole = rm.match(rm.build_tree(labels=pair.labels_a), rm.build_tree(labels=b))
    tiled = rm.match_slides(masks(pair.labels_a), masks(b), tile=250)
    for side in "ab":
        found, expected = (
            one.table().query(f"kind == 'only-{side}'").set_index(f"label_{side}")["confidence"]
            for one in (tiled, whole)
        )
        assert found.notna().all() and ((found - expected).abs() < 0.1).mean() > 0.85
    [found], [expected] = ([p.box for p in one.unmatched_patches if p.in_field] for one in (tiled, whole))
    assert np.abs(found - expected).max() < 30


@pytest.mark.parametrize(("kind", "tile"), [("masks", 300), ("masks", 40), ("masks and image", 300)])
def test_tiles_carry_the_poses_probability_and_warning(monkeypatch, kind, tile):
    def doubtful(problem):
        found = register(problem)
        pieces = [piece._replace(probability=0.4) for piece in found.pieces]
        flow = found.flow and replace(found.flow, probability=0.4)
        return replace(found, pieces=pieces, flow=flow, warning="A doubtful pose")

    for module in ("coarse_pose", "overview"):
        monkeypatch.setattr(f"napari_regionmatch.collection.slides.{module}.register", doubtful)
    sample = cell_pair(shape=(320, 320))
    b = masks(sample.labels_b) if kind == "masks" else sample.image_b
    found = rm.match_slides(masks(sample.labels_a, image=sample.image_a), b, tile=tile)
    assert found.warning == "A doubtful pose" and 0.35 < found.confidence.max() <= 0.4
    alone = found.table().query("kind == 'only-a'")["confidence"]
    assert len(alone) and alone.between(0, 0.5).all()


@pytest.fixture
def few_are_quick(monkeypatch):
    """So that a small slide is placed as a large one is."""
    monkeypatch.setattr(coarse_pose, "QUICK", 150)
    monkeypatch.setattr(coarse_pose, "_FEWEST", 50)
    searched = []
    monkeypatch.setattr(coarse_pose, "register", lambda p: searched.append(p.allowed_a.sum()) or register(p))
    return searched


def test_the_largest_objects_place_a_slide_and_a_fragment_is_still_found(few_are_quick):
    a = cell_pair(shape=(1000, 1000)).labels_a
    b, fragment = a.copy(), np.s_[100:330, 600:830]
    b[fragment] = np.rot90(a[fragment], 2)
    found = rm.match_slides(masks(a), masks(np.rot90(b)), tile=400)
    assert few_are_quick[0] <= 151 and max(few_are_quick) < len(found.tree_a) / 3
    table = found.table().query("label_a == label_b")
    inner = np.setdiff1d(a[115:315, 615:815], 0)
    assert np.isin(inner, table["label_a"]).mean() > 0.95 and len(table) > 0.95 * len(found.tree_a)
    np.testing.assert_allclose(found.map_points([[150, 700], [700, 300]]), [[270, 279], [699, 700]], atol=1)


@pytest.mark.parametrize("sizes", ["as they are", "unrelated"])
def test_a_start_from_the_largest_objects_loses_no_links(pair, few_are_quick, sizes):
    b = pair.labels_b.copy()
    if sizes == "unrelated":  # the larger an object was, the more of its rim goes
        large = np.bincount(b.ravel()) > np.quantile(np.bincount(b.ravel())[np.unique(b)], 0.6)
        b[large[b] & (ndi.minimum_filter(b, 7) != ndi.maximum_filter(b, 7))] = 0
    tiled = rm.match_slides(masks(pair.labels_a), masks(b), tile=400)
    assert few_are_quick[0] <= 151
    whole = rm.match(rm.build_tree(labels=pair.labels_a), rm.build_tree(labels=b))
    assert agreement(rows(tiled), rows(whole)) > 0.97


def test_a_saved_slide_is_corrected_and_solved_again_around_the_corrections(files, tmp_path):
    slides = [masks(files / f"labels_{side}.zarr") for side in "ab"]
    rm.match_slides(*slides, tile=400).save(tmp_path / "slide")
    found = rm.load(tmp_path / "slide")
    table = rm.measured_table(found).query("kind == 'one-to-one'").sort_values("x_a")
    first, middle, last = table["label_a"].iloc[[0, len(table) // 2, -1]]
    edited = rm.confirm_unmatched(rm.relink(found, first, last), middle)
    solved = rm.resolve(edited)
    assert rows(solved) == rows(edited) != rows(found)
    assert len(solved.decisions()) == len(edited.decisions())
    for decision in solved.decisions().itertuples():
        solved = rm.lift(solved, decision.label_a, decision.label_b)
    assert rows(rm.resolve(solved)) == rows(found)

    swapped = found.metadata | {"slide_a": found.metadata["slide_b"]}
    with pytest.raises(ValueError, match="have changed"):
        rm.resolve(replace(found, metadata=swapped))


def test_pins_start_a_refused_slide(pair):
    found = rm.match_slides(masks(pair.labels_a), masks(pair.labels_b), tile=400, mirror=False)
    assert not found.reliable
    found = replace(found, settings=rm.Settings())
    for a, b in pair.links[[10, 200, 300]]:
        found = rm.relink(found, a, b)
    links = rm.resolve(found).table()[["label_a", "label_b"]].dropna()
    assert agreement(set(links.itertuples(False, None)), set(map(tuple, pair.links))) > 0.95


@pytest.mark.parametrize(
    ("command", "prefix", "roi"),
    [("slide", "labels_", "roi.geojson"), ("slide", "", "roi.tif"), ("match", "labels_", "roi.geojson")],
)
def test_commands_take_a_region_of_interest(files, tmp_path, command, prefix, roi):
    ring = [[200, 100], [600, 100], [600, 400], [200, 400], [200, 100]]
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {}}
    (tmp_path / "roi.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    tifffile.imwrite(tmp_path / "roi.tif", np.pad(np.ones((30, 40), np.uint8), [(10, 40), (20, 20)]))
    words = [x for s in "ab" for x in (*[f"--labels-{s}"] * bool(prefix), files / f"{prefix}{s}.zarr")]
    words += ["--roi-a", tmp_path / roi, "--out", tmp_path / "out", *["--tile", 400] * (command == "slide")]
    assert main([command, *map(str, words)]) == 0
    links = rm.measured_table(rm.load(tmp_path / "out/result.regionmatch")).dropna(
        subset=["label_a", "label_b"]
    )
    places = links[["y_a", "x_a"]].to_numpy() / 0.5
    np.testing.assert_allclose([places.min(0), places.max(0)], [[110, 210], [390, 590]], atol=12)
    assert len(links) > 80


def test_a_field_is_found_in_a_larger_slide_on_either_side(pair):
    field = pair.image_a[300:600, 100:400]
    np.testing.assert_allclose(
        rm.match_slides(pair.image_a, field, tile=400).map_points([400, 200]), 100, atol=1
    )


def test_a_stack_of_distant_planes_without_spacing_is_matched_as_it_is_untiled():
    sample = cell_pair(shape=(48, 128, 128))
    a, b = sample.labels_a[::3], sample.labels_b[::3]
    tiled = rm.match_slides(masks(a), masks(b), tile=80)
    assert agreement(rows(tiled), rows(rm.match(rm.build_tree(labels=a), rm.build_tree(labels=b)))) > 0.9
    assert tiled.tree_a.spacing == tiled.mapping.spacing_a == (1, 1, 1)

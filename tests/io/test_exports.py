"""Each export is read back by a library other than the code that wrote it, or checked against its format."""

import csv
import json
from dataclasses import replace
from html.parser import HTMLParser

import geff_spec
import numpy as np
import pandas as pd
import pytest
import roifile
import shapely
import tifffile
import worked
import zarr
from bs4 import BeautifulSoup
from PIL import Image
from skimage.measure import points_in_poly

import napari_regionmatch as rm
from napari_regionmatch.io.exports import EXPORTS, renumbered_b

A, B = worked.masks()


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    assert rm.export(worked.result(), folder, "all") == {}
    assert {path.name for path in folder.glob("[!.]*")} == {export.file for export in EXPORTS.values()}
    return folder


def awkward():
    """A ring with an island, a C, two parts, a line and pixels that touch at corners."""
    mask = np.zeros((20, 30), int)
    mask[:7, :7], mask[1:6, 1:6], mask[3, 3] = 1, 0, 1
    mask[:5, 10:15], mask[1:4, 11:15] = 2, 0
    mask[10:12, :2] = mask[15:, 5:7] = 3
    mask[19, 10:] = 4
    mask[10:15, 20:25] = 5 * (np.indices((5, 5)).sum(0) % 2)
    mask[2:5, 20:23], mask[3, 21], mask[2, 20] = 6, 0, 0
    return mask


def unmatched(labels, **metadata):
    tree = rm.build_tree(labels=labels)
    return rm.Matching(tree, tree, metadata=metadata)


def filled(roi, shape):
    centres = np.indices(shape).reshape(2, -1).T[:, ::-1] + 0.5
    return (sum(points_in_poly(centres, ring) for ring in roi.coordinates(multi=True)) % 2 > 0).reshape(shape)


def test_renumbered_masks(out):
    ids = {0: 0, 1: 3, 2: 17, 5: 900, 6: 900, 8: worked.BIG, 9: worked.BIG + 1}
    np.testing.assert_array_equal(tifffile.imread(out / "labels_b_renumbered.tif"), np.vectorize(ids.get)(B))


def test_renumbering_widens_the_type():
    a, b = (
        rm.build_tree(labels=np.arange(*ids, dtype=np.uint8).reshape(10, 20)) for ids in ((56, 256), (1, 201))
    )
    assert np.unique(renumbered_b(worked.linked(a, b, [(255, 1)]))).tolist() == list(range(255, 455))


def test_warped_image(out):
    with tifffile.TiffFile(out / "b_on_a.tif") as tiff:
        np.testing.assert_array_equal(tiff.asarray()[:, :-2], worked.result().tree_a.image[:, :-2, 0])
        assert 'PhysicalSizeX="0.25"' in tiff.ome_metadata


def test_affine(out):
    affine = json.loads((out / "affine.json").read_text())
    assert (affine["pixels_a_to_b"] @ np.array([3, 3, 1])).tolist() == [3, 5, 1]
    assert (affine["pixels_b_to_a"] @ np.array([3, 5, 1])).tolist() == [3, 3, 1]
    assert (affine["physical_a_to_b"] @ np.array([1, 1, 1])).tolist() == [1, 1.5, 1]


def test_bigwarp_landmarks_are_moving_then_target_in_physical_x_y(out):
    rows = list(csv.reader((out / "landmarks.csv").read_text().splitlines()))
    assert [row[:2] for row in rows] == [[f"Pt-{k}", "true"] for k in range(4)]
    assert [2.5, 1.5, 2, 1.5] in [list(map(float, row[2:])) for row in rows]


def test_physical_coordinates_count_from_each_sides_origin(tmp_path):
    found = worked.result()
    placed = replace(found, metadata=found.metadata | {"origin_a": [100, 200], "origin_b": [10, 20]})
    rm.export(placed, tmp_path, "affine", "landmarks")
    affine = json.loads((tmp_path / "affine.json").read_text())
    assert (affine["physical_a_to_b"] @ np.array([101, 201, 1])).tolist() == [11, 21.5, 1]
    assert (affine["pixels_a_to_b"] @ np.array([3, 3, 1])).tolist() == [3, 5, 1]
    rows = pd.read_csv(tmp_path / "landmarks.csv", header=None).iloc[:, 2:]
    assert [22.5, 11.5, 202, 101.5] in rows.to_numpy().tolist()


def test_touching_squares_come_back_as_rois_of_25_pixels(out):
    rois = {roi.name: roi for roi in roifile.roiread(out / "rois_a.zip")}
    assert set(rois) == set(map(str, np.unique(A)[1:]))
    assert filled(rois["3"], A.shape).sum() == filled(rois["17"], A.shape).sum() == 25
    assert (
        rois["17"].properties["match_id"] == worked.result().table().query("label_a == 17")["match_id"].item()
    )
    for roi in roifile.roiread(out / "rois_b.zip"):
        np.testing.assert_array_equal(filled(roi, B.shape), int(roi.name) == B)


def test_awkward_shapes_keep_their_pixels(tmp_path):
    mask = awkward()
    rm.export(unmatched(mask), tmp_path, "rois-a", "geojson-a")
    rois = roifile.roiread(tmp_path / "rois_a.zip")
    features = json.loads((tmp_path / "regions_a.geojson").read_text())["features"]
    assert len(rois) == len(features) == 6
    y, x = np.indices(mask.shape) + 0.5
    for roi, feature in zip(rois, features):
        np.testing.assert_array_equal(filled(roi, mask.shape), mask == int(roi.name))
        shape, own = shapely.from_geojson(json.dumps(feature)), mask == int(feature["properties"]["name"])
        assert shape.is_valid and shape.area == own.sum()
        assert all(part.exterior.is_ccw for part in shapely.get_parts(shape))
        np.testing.assert_array_equal(shapely.contains_xy(shape, x, y), own)


def test_outlines_lie_on_the_full_size_image_and_in_their_plane(tmp_path):
    volume = np.zeros((4, 6, 6), int)
    volume[2:, 1:3, 2:5] = 7
    rm.export(unmatched(volume, shrink_a=[2, 4], time_a=5), tmp_path, "rois-a", "geojson-a")
    rois = roifile.roiread(tmp_path / "rois_a.zip")
    assert [(roi.name, roi.z_position, roi.t_position) for roi in rois] == [("7-z2", 3, 6), ("7-z3", 4, 6)]
    geometry = json.loads((tmp_path / "regions_a.geojson").read_text())["features"][1]["geometry"]
    assert geometry["plane"] == {"c": -1, "z": 3, "t": 5}
    assert shapely.geometry.shape(geometry).bounds == (8, 2, 20, 6)


def test_geff_keeps_both_parents_of_a_merge(out):
    about = geff_spec.GeffMetadata.read(out / "links.geff")
    assert about.directed and [axis.unit for axis in about.axes] == ["frame", "micrometer", "micrometer"]
    store = zarr.open_group(out / "links.geff", mode="r")
    label = dict(zip(store["nodes/ids"][:], store["nodes/props/label/values"][:]))
    assert len(label) == 12
    assert [(label[a], label[b]) for a, b in store["edges/ids"][:]] == worked.LINKS
    for name, described in about.node_props_metadata.items():
        assert store[f"nodes/props/{name}/values"].dtype == described.dtype


def test_geff_replaces_only_a_geff(tmp_path):
    for _ in range(2):
        assert rm.export(worked.result(), tmp_path, "geff") == {}
    with pytest.raises(ValueError, match="folder of other files"):
        EXPORTS["geff"].write(worked.result(), tmp_path)


def test_comparison(out):
    table = pd.read_csv(out / "comparison.csv", index_col="outcome")
    assert table[["matches", "objects_a", "objects_b"]].T.to_dict("list") == {
        "same": [2, 2, 2],
        "split": [1, 1, 2],
        "merged": [1, 2, 1],
        "recut": [0, 0, 0],
        "missed": [1, 1, 0],
        "extra": [1, 0, 1],
    }
    assert table["share"].tolist() == pytest.approx(np.array([2, 1, 2, 0, 1, 1]) / 6)


def test_two_segmentations_are_compared_where_they_lie():
    other = np.where(A == 3, 0, A)
    other[2:7, 1:6] = 3
    a, b = rm.build_tree(labels=A), rm.build_tree(labels=other)
    assert rm.compare(worked.linked(a, b, [(3, 3)]))["mean_iou"][0] == pytest.approx(20 / 30)


def test_partners_share_a_colour_in_the_overview(tmp_path):
    from napari_regionmatch.io.pictures import match_panels

    bare = worked.linked(rm.build_tree(labels=A), rm.build_tree(labels=B), worked.LINKS)
    (_, a), (_, b) = match_panels(bare)
    assert a[70, 70].tolist() == b[70, 110].tolist() != b[70, 210].tolist()
    assert np.ptp(a[70, 430]) == 0 < a[70, 430, 0]
    rm.export(bare, tmp_path, "overview")
    assert Image.open(tmp_path / "overview.png").width > 1200


def test_names_stay_text_in_the_report(tmp_path):
    name = '"><script>alert(1)</script>'
    rm.export(replace(worked.result(), metadata={"name_a": name}), tmp_path, "report")
    page, tags, texts = HTMLParser(), [], []
    page.handle_starttag, page.handle_data = lambda tag, _: tags.append(tag), texts.append
    page.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "script" not in tags and tags.count("img") == 5
    assert f"{name} against B" in texts and "merged" in texts


@pytest.mark.parametrize("shape", [(9, 9), (1, 9), (3, 9, 9)])
def test_an_empty_result_gives_what_it_can_and_says_why_not_the_rest(tmp_path, shape):
    nothing = replace(unmatched(np.zeros(shape, int)), reason="There are no objects.")
    skipped = rm.export(nothing, tmp_path, "all")
    assert set(skipped) == {"counts", "warped", "centres", "affine", "landmarks"}
    assert all("no objects" in why for why in skipped.values())
    assert pd.read_csv(tmp_path / "matches.csv").empty


def test_an_unknown_export(tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'report'"):
        rm.export(worked.result(), tmp_path, "reprot")


def test_exports_tell_doubtful_links_from_doubtful_unmatched_objects(tmp_path):
    found = worked.with_patch()
    assert rm.export(found, tmp_path, "report", "geff", "geojson-a") == {}
    page = BeautifulSoup((tmp_path / "report.html").read_text("utf-8"), "html.parser")
    assert [p.text for p in page.select(".caution")] == [f"{text}." for text in found.cautions()]
    lists = {
        s.h2.text: [td.text for td in s.select("tbody tr")[0].select("td")] for s in page.select("section")
    }
    assert lists["Least sure links"] == ["1", "6", "one-to-one", "0.90"]
    assert lists["Least sure to have no partner"] == ["83", "", "only-a", "0.20"]
    assert lists["Confidence"] == ["0.95 and over", "0"]

    graph = zarr.open_group(tmp_path / "links.geff", mode="r")
    assert set(graph["edges/props/confidence/values"][:]) == {0.9}
    assert (graph["nodes/props/unmatched/values"][:] == 0.2).sum() == 72
    features = json.loads((tmp_path / "regions_a.geojson").read_text())["features"]
    about = {one["properties"]["name"]: one["properties"] for one in features}["83"]
    assert (about["classification"]["name"], about["measurements"]["confidence"]) == ("only-a", 0.2)

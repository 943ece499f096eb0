"""Centres, polygons and footprints through the commands, and out again in every export."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
import zarr
from openpyxl import load_workbook
from scipy.stats.qmc import PoissonDisk
from worked import regionmatch

import napari_regionmatch as rm
from napari_regionmatch.io.exports import EXPORTS
from napari_regionmatch.io.pictures import Projection
from napari_regionmatch.io.tables import write_table

SIDE, TURN = 150, np.array([[0.8, -0.6], [0.6, 0.8]])
A = PoissonDisk(2, radius=0.11, seed=0).fill_space() * 100 + 25
B = (A - SIDE / 2) @ TURN.T + SIDE / 2
ODD = ["007", "1E5", "3-4", "NA", 'a,"b"', "é/µ", "4012345678900100001", "=1+1"]
IDS = [*ODD, *(f"cell-{k}" for k in range(len(ODD), len(A)))]
WRITTEN = [f"'{name}" if name.startswith("=") else name for name in IDS]
NUMBERS = [str(k + 1) for k in range(len(A))]
SUFFIXES = {"points": ".csv", "shapes": ".geojson", "footprints": ".npy", "labels": ".tif"}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, kind, centres):
    """Discs of radius 7, some of which overlap."""
    path = Path(name + SUFFIXES[kind])
    path.parent.mkdir(exist_ok=True)
    distances = np.linalg.norm(np.indices((SIDE, SIDE)).transpose(1, 2, 0) - centres[:, None, None], axis=-1)
    if kind == "points":
        columns = {"cell_id": IDS, "x_centroid": centres[:, 1], "y_centroid": centres[:, 0], "CD3/CD8": 0.5}
        pd.DataFrame(columns).to_csv(path, index=False)
    elif kind == "shapes":
        discs = shapely.buffer(shapely.points(centres[:, ::-1] + 0.5), 7)
        features = [{"type": "Feature", "id": k, "geometry": x.__geo_interface__} for k, x in zip(IDS, discs)]
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    elif kind == "footprints":
        np.save(path, (distances < 7) * (1 - distances / 14))
    else:
        tifffile.imwrite(path, ((distances.argmin(0) + 1) * (distances.min(0) < 7)).astype(np.uint8))
    return path


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def links(path):
    return set(zip(read(path)["label_a"], read(path)["label_b"]))


def ids_of(kind):
    return WRITTEN if kind in ("points", "shapes") else NUMBERS


@pytest.mark.parametrize(
    ("kind_a", "kind_b", "missing"),
    [
        ("points", "points", {"masks", "warped"}),
        ("shapes", "shapes", {"masks", "warped"}),
        ("footprints", "footprints", set()),
        ("points", "labels", set()),
        ("labels", "shapes", {"masks", "warped"}),
    ],
)
def test_a_pair_gives_every_export_that_it_can(kind_a, kind_b, missing):
    a, b = write("a", kind_a, A), write("b", kind_b, B)
    assert regionmatch(f"match --{kind_a}-a {a} --{kind_b}-b {b} --out o --export all") == 0
    assert links("o/matches.csv") == set(zip(ids_of(kind_a), ids_of(kind_b)))
    absent = {name for name, export in EXPORTS.items() if not Path("o", export.file).exists()}
    assert {name for name in absent if kind_a == "footprints" or "morphographx" not in name} == missing

    centres = read("o/centres.csv").query("side == 'b'").set_index("label").loc[ids_of(kind_b)]
    np.testing.assert_allclose(centres[["y_a", "x_a"]].astype(float), A, atol=1)
    same = pd.read_csv("o/comparison.csv").set_index("outcome").loc["same"]
    assert same["matches"] == len(A)
    assert np.isnan(same["mean_iou"]) if kind_a == "points" else same["mean_iou"] > 0.8

    found, ids = rm.load("o/result.regionmatch"), IDS if ids_of(kind_a) is WRITTEN else np.arange(len(A)) + 1
    assert set(map(str, ids)) <= set(map(str, zarr.open("o/links.geff")["nodes/props/label/values"][:]))
    cells = load_workbook("o/matches.xlsx").active["B"][1:]
    assert {cell.value for cell in cells} == set(ids) and all(cell.data_type != "f" for cell in cells)
    for name in ("regions_a.geojson", "rois_a.zip"):
        back = (rm.read_points if kind_a == "points" else rm.read_shapes)(f"o/{name}")
        before, after = (tree.moments[tree.nodes(ids)] for tree in (found.tree_a, back))
        np.testing.assert_allclose(after.centroid, before.centroid, atol=0.3 if "foot" in kind_a else 1e-4)
        np.testing.assert_allclose(after.area, before.area, rtol=1e-4)


def test_centres_have_no_size_but_keep_their_columns_and_take_more():
    write("a", "points", A), write("b", "points", B)
    pd.DataFrame({"barcode": IDS[::-1], "rank": range(len(A))}).to_csv("own.csv", index=False)
    assert regionmatch("slide --points-a a.csv --points-b b.csv --table-b own.csv --out o") == 0
    table = read("o/matches.csv").set_index("label_b").loc[WRITTEN]
    assert not {"area_a", "length_a"} & set(table) and (table["CD3/CD8_a"] == "0.5").all()
    assert table["rank_b"].astype(int).tolist() == list(range(len(A)))[::-1]
    assert rm.load("o/result.regionmatch").lineage()["growth"].isna().all()


def test_pins_go_by_the_users_ids(capsys):
    write("a", "points", A), write("b", "labels", B)
    Path("no.csv").write_text("label_a,label_b\n'=1+1,8\n")
    line = "match --points-a a.csv --labels-b b.tif --out o"
    for _ in range(2):
        assert regionmatch(f"{line} --pin 007:01 3-4:3 --reject no.csv") == 0
    decided = rm.load("o/result.regionmatch").decisions()[["label_a", "label_b", "decision"]]
    assert sorted(decided.to_numpy().tolist()) == [
        ["007", 1, "accepted"],
        ["3-4", 3, "accepted"],
        ["=1+1", 8, "rejected"],
    ]
    assert regionmatch(line) == 1 and "corrections that this run would lose" in capsys.readouterr().err
    assert regionmatch(f"{line}2 --pin 7:1") == 1 and "no region with the label 7" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["points", "shapes", "footprints"])
def test_a_series_keeps_the_ids(kind):
    for day, centres in ((1, A), (2, B), (10, A + 3)):
        write(f"days/day{day}", kind, centres)
    assert regionmatch(f"series --{kind} days --out o --export aligned --export ctc") == 0
    table = read("o/series.csv")
    for day in (1, 2, 10):
        assert table[f"day{day}{SUFFIXES[kind]}"].tolist() == ids_of(kind)
    assert Path("o/ctc").exists() == Path("o/aligned_identities").exists() == (kind == "footprints")
    if kind != "footprints":
        last = read("o/aligned_centres.csv").query("image == '2'")
        np.testing.assert_allclose(last[["y", "x"]].astype(float), A, atol=0.5)
        series = rm.load_series("o/series.regionmatch")
        series = series.corrected((0, 1), rm.relink(series.matchings[0, 1], "007", "NA"))
        assert series.table().iloc[0, 4:6].tolist() == ["007", "NA"]


def test_the_frames_of_one_table_are_a_series():
    frames = [pd.read_csv(write("t", "points", A + k), dtype=str, na_filter=False) for k in range(3)]
    pd.concat(frames, keys=[8, 9, 10], names=["Frame"]).reset_index(0).to_csv("t.csv", index=False)
    assert regionmatch("series --points t.csv --tracking --out o") == 0
    assert read("o/series.csv")["t.csv t=2"].tolist() == WRITTEN


def test_batches_of_folders_and_of_a_table(capsys):
    for name in ("p", "q"):
        write(f"a/{name}", "shapes", A), write(f"b/{name}", "points", B)
    for resumed in (False, True):
        assert regionmatch("batch --shapes-a a --points-b b --out o") == 0
        assert ("2 kept from an earlier run" in capsys.readouterr().out) == resumed
    assert links("o/matches.csv") == set(zip(WRITTEN, WRITTEN))
    Path("pairs.csv").write_text("shapes_a,points_b,reject\na/p.geojson,b/q.csv,007:007 | NA:NA\n")
    assert regionmatch("batch pairs.csv --out t") == 0
    assert links("o/matches.csv") - links("t/matches.csv") == {("007", "007"), ("NA", "NA")}


def test_centres_against_an_image():
    image = 200 * np.exp(-(np.linalg.norm(np.indices((SIDE, SIDE)).T[:, :, None] - B, axis=-1) ** 2) / 18)
    tifffile.imwrite("b.tif", image.sum(-1).T.astype(np.float32))
    write("a", "points", A)
    assert regionmatch("match b.tif --points-a a.csv --out o --export report centres warped") == 0
    table = read("o/object_matches.csv").set_index("label_a").loc[WRITTEN]
    np.testing.assert_allclose(table[["y_b", "x_b"]].astype(float), B, atol=2)
    assert Path("o/objects_b.tif").exists() and Path("o/b_on_a.tif").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--labels-a a.npy --labels-b a.npy", "--footprints-a"),
        ("--labels-a a.npy --points-a a.csv --points-b a.csv", "one kind of objects"),
        ("a.npy a.npy --points-a a.csv", "without an image of their own"),
        ("--shapes-a a.csv --points-b a.csv", "vertex_x"),
    ],
)
def test_a_mistake_is_named(line, message, capsys):
    write("a", "footprints", A), write("a", "points", A)
    assert regionmatch(f"match {line} --out o") == 1 and message in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["points", "shapes"])
def test_objects_are_drawn_where_they_lie(kind):
    places = np.array([[-500.0, 9000], [-350, 9000], [-500, 9200]])
    square = 20 * np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
    tree = rm.build_tree(**{kind: places if kind == "points" else places[:, None] + square})
    view, colours = Projection(tree), np.c_[np.eye(3), np.ones(3)]
    picture = view.painted(tree.nodes([1, 2, 3]), colours)
    for channel, place in enumerate(places):
        middle = np.argwhere(picture[..., channel] > 0.5).mean(0)
        np.testing.assert_allclose(middle, (place - tree.bounds[0]) * view.zoom - 0.5, atol=1)


def test_tables_are_written_as_pandas_writes_them():
    rng = np.random.default_rng(0)
    floats = np.r_[rng.normal(size=500) * 10.0 ** rng.integers(-14, 14, 500), np.nan, np.inf, 0, 1e9, 1e-4]
    text = rng.choice(np.array(["a,b", 'say "x"', "two\nlines", "", "-3", None], object), len(floats))
    table = pd.DataFrame({"x,y": floats, "text": text, "flag": floats > 0, "kind": pd.Categorical(text)})
    table["whole"] = pd.array(np.where(floats > 0, 2**62, None), "Int64")
    write_table("t.csv", table)
    assert Path("t.csv").read_text() == table.to_csv(index=False, float_format="%.10g", lineterminator="\n")

"""Images without masks, through the commands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from skimage import data, segmentation
from worked import regionmatch, sample

import napari_regionmatch as rm
from napari_regionmatch.collection.objects import NO_OBJECTS
from napari_regionmatch.io.exports import OBJECT_FILES

PAIR = sample()


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for side in "ab":
        Path(side).mkdir()
        tifffile.imwrite(f"{side}/x.tif", getattr(PAIR, f"image_{side}"))


def recovered(truth, found):
    """The share of true objects that one found object overlaps by more than half of their union."""
    common = pd.crosstab(truth.ravel(), found.ravel()).to_numpy()
    union = common.sum(0) + common.sum(1)[:, None] - common
    return ((common / union)[1:, 1:].max(1) > 0.5).mean()


def test_match_writes_the_objects_beside_the_regions_and_guards_their_corrections(capsys):
    command = "match a/x.tif b/x.tif --out out"
    assert regionmatch(f"{command} --export report") == 0
    objects, nested = rm.load("out/objects.regionmatch"), rm.load("out/result.regionmatch")
    table, mask = pd.read_csv("out/object_matches.csv"), tifffile.imread("out/objects_a.tif")
    assert recovered(PAIR.labels_a, mask) > 0.85 and set(table["label_a"].dropna()) == set(mask[mask > 0])
    assert not nested.tree_a.n_masks and len(pd.read_csv("out/matches.csv")) == len(nested.links)
    counts = objects.summary().split(".")[0]
    assert counts in capsys.readouterr().out and counts in Path("out/report.html").read_text("utf-8")

    rm.reject(objects, 1).save("out/objects.regionmatch")
    assert regionmatch(command) == 1 and "has corrections" in capsys.readouterr().err
    tifffile.imwrite("mask.tif", PAIR.labels_a)
    assert regionmatch("match --labels-a mask.tif --labels-b mask.tif --out out") == 0
    assert [name for name in OBJECT_FILES if Path("out", name).exists()] == ["objects.regionmatch"]
    assert regionmatch(f"{command} --overwrite") == 0
    assert not len(rm.load("out/objects.regionmatch").rejected)


def test_maps_and_rival_masks_decide_the_objects(capsys):
    half = PAIR.labels_a * (PAIR.labels_a % 2)
    tifffile.imwrite("half.tif", half)
    tifffile.imwrite("inside.tif", (PAIR.labels_b > 0).astype(np.float32))
    tifffile.imwrite("walls.tif", segmentation.find_boundaries(PAIR.labels_b).astype(np.float32))
    hints = "--alternatives-a half.tif --foreground-b inside.tif --boundaries-b walls.tif"
    assert regionmatch(f"match a/x.tif b/x.tif {hints} --out out") == 0
    a, b = (tifffile.imread(f"out/objects_{side}.tif") for side in "ab")
    assert not a[half == 0].any() and recovered(half, a) > 0.9 and recovered(PAIR.labels_b, b) > 0.85
    assert rm.load("out/result.regionmatch").tree_b.guide is not None
    for wrong in ("--object-size 0", "--labels-a half.tif --object-size 9", f"--labels-b half.tif {hints}"):
        assert regionmatch(f"match a/x.tif b/x.tif {wrong} --out other") == 1
    assert not Path("other").exists()


def test_a_photograph_is_shown_by_its_regions_unless_a_size_is_given(capsys):
    photograph = data.camera()[::2, ::2]
    tifffile.imwrite("1.tif", photograph)
    tifffile.imwrite("2.tif", np.rot90(photograph))
    for option, falls_back in (("", True), ("--object-size 12", False)):
        assert regionmatch(f"match 1.tif 2.tif {option} --out out") == 0
        assert (NO_OBJECTS in capsys.readouterr().out) == falls_back


def test_a_batch_gathers_the_objects_and_resumes_with_their_corrections():
    assert regionmatch("batch a b --out out") == 0
    file = "out/pairs/x/objects.regionmatch"
    before = pd.read_csv("out/summary.csv")["object_links"].item()
    assert before == len(rm.load(file).links) > 20
    (corrected := rm.reject(rm.load(file), 1)).save(file)
    for _ in range(2):
        assert regionmatch("batch a b --out out") == 0
    gathered = pd.read_csv("out/object_matches.csv").dropna(subset=["label_a", "label_b"])
    assert len(gathered) == len(corrected.links) < before
    assert regionmatch("batch a b --object-size 20 --out out") == 1
    assert len(rm.load(file).rejected)


def test_a_batch_finds_each_images_rival_masks_by_name():
    Path("rivals").mkdir()
    tifffile.imwrite("rivals/x_masks.tif", half := PAIR.labels_a * (PAIR.labels_a % 2))
    assert regionmatch("batch a b --alternatives-a rivals --out out") == 0
    assert not tifffile.imread("out/pairs/x/objects_a.tif")[half == 0].any()


def test_a_series_of_images_follows_their_cells():
    for k in range(3):
        tifffile.imwrite(f"day{k}.tif", np.rot90(PAIR.image_a, k))
    assert regionmatch("series --images day0.tif day1.tif day2.tif --out out") == 0
    first, last = (tifffile.imread(f"out/identities/00{k}.tif") for k in (0, 2))
    assert recovered(PAIR.labels_a, first) > 0.85
    assert (first == np.rot90(last, 2))[first > 0].mean() > 0.9
    assert regionmatch("series --out out") == 1


def test_a_mask_keeps_its_ids_and_its_own_table_against_an_image():
    tifffile.imwrite("mask.tif", PAIR.labels_a)
    ids = np.unique(PAIR.labels_a)[1:]
    pd.DataFrame({"label": ids, "twice": 2 * ids}).to_csv("own.csv", index=False)
    assert regionmatch("match b/x.tif --labels-a mask.tif --table-a own.csv --out out") == 0
    assert np.array_equal(tifffile.imread("out/objects_a.tif"), PAIR.labels_a)
    table = pd.read_csv("out/object_matches.csv").dropna(subset=["label_a", "label_b"])
    assert len(table) > 20 and (table["twice_a"] == 2 * table["label_a"]).all()
    assert regionmatch("export out/objects.regionmatch --out cells --export rois lineage") == 0

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from worked import link_f1, regionmatch, sample, with_patch, write_sample

import napari_regionmatch as rm
from napari_regionmatch.collection import batch
from napari_regionmatch.collection.batch_inputs import Folders, pairs_in_folders, pairs_in_table
from napari_regionmatch.matching import edits


@pytest.fixture(autouse=True)
def wells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for k in (2, 10):
        write_sample(Path("mon"), Path("fri"), f"day1_w{k}", f"day5_w{k}", seed=k // 10)


def summary(out="out"):
    return pd.read_csv(f"{out}/summary.csv", index_col="pair")


def written():
    return {path: path.stat().st_mtime_ns for path in Path("out/pairs").rglob("*") if path.is_file()}


def test_two_folders_carry_on_past_bad_pairs(capsys):
    for name in ("w3", "w4", "w5", "w6"):
        write_sample(Path("mon"), Path("fri"), f"day1_{name}", f"day5_{name}")
    Path("fri/day5_w3.tif").write_text("not a picture")
    Path("fri/day5_w4_masks.tif").unlink()
    for path in Path("mon").glob("*w5*"):
        path.unlink()
    tifffile.imwrite("fri/day5_w6_masks.tif", sample(1).labels_b)
    assert regionmatch("batch mon fri --out out") == 1
    assert "2 matched, 1 unreliable, 3 failed" in capsys.readouterr().out
    messages = summary()["message"]
    assert "Cannot read" in messages["day1_w3"] and "mask of day5_w4" in messages["day1_w4"]
    assert "no partner" in messages["day5_w5"] and summary()["status"]["day1_w6"] == "unreliable"
    links = pd.read_csv("out/matches.csv").groupby("pair", sort=False)
    assert list(links.groups) == ["day1_w2", "day1_w6", "day1_w10"]
    assert link_f1(links.get_group("day1_w10"), sample(1).links) > 0.9


def test_a_table_on_a_cluster_gives_the_same_as_here(scheduler):
    Path("lists").mkdir()
    Path("lists/pairs.csv").write_text(
        "Plate 7\n\nName;Masks A;Masks B;Spacing;genotype\n"
        "../=x;../mon/day1_w2_masks.tif;..\\fri\\day5_w2_masks.tif;0.5;=wt\n;;;;\n"
        ";../mon/day1_w10_masks.tif;../fri/day5_w10_masks.tif;;ko\n"
        "gone;../mon/absent.tif;../fri/day5_w10_masks.tif;;ko\n"
    )
    rm.Settings(mirror=False).save("s.yaml")
    assert regionmatch("batch lists/pairs.csv --settings s.yaml --out here") == 1
    assert regionmatch(f"batch lists/pairs.csv --settings s.yaml --out out --scheduler {scheduler}") == 1
    assert Path("out/matches.csv").read_text() == Path("here/matches.csv").read_text()
    assert summary()[["status", "genotype"]].T.to_dict("list") == {
        "__x": ["matched", "'=wt"],
        "day1_w10_masks--day5_w10_masks": ["matched", "ko"],
        "gone": ["failed", "ko"],
    }
    found = rm.load("out/pairs/__x/result.regionmatch")
    assert not found.settings.mirror and found.tree_b.spacing == (0.5, 0.5)


def test_only_what_changed_is_redone():
    regionmatch("batch mon fri --out out")
    before = written()
    assert regionmatch("batch mon fri --out out") == 0
    assert written() == before and summary()["resumed"].all()
    tifffile.imwrite("fri/day5_w2_masks.tif", np.where(sample().labels_b > 9, sample().labels_b, 0))
    regionmatch("batch mon fri --out out")
    assert summary()["resumed"].to_dict() == {"day1_w2": False, "day1_w10": True}
    regionmatch("batch mon fri --out out --no-mergers")
    assert not summary()["resumed"].any()


def test_corrections_reach_the_tables_and_are_not_lost():
    regionmatch("batch mon fri --out out")
    corrected = edits.reject(rm.load(path := "out/pairs/day1_w2/result.regionmatch"), 1)
    corrected.save(path)
    assert regionmatch("batch mon fri --out out --no-mergers") == 1
    assert "corrections" in summary()["message"]["day1_w2"]
    assert regionmatch("batch mon fri --out out --export affine") == 0
    assert pd.read_csv("out/matches.csv").query("pair == 'day1_w2'")[["label_a", "label_b"]].notna().all(
        axis=1
    ).sum() == len(corrected.links)
    assert Path(path).with_name("affine.json").exists()


def test_another_plate_with_the_same_names_sizes_and_times_is_matched_anew():
    for plate, mask in (("one", sample().labels_a), ("two", sample(1).labels_a)):
        Path(plate).mkdir()
        tifffile.imwrite(f"{plate}/w1.tif", mask)
        os.utime(f"{plate}/w1.tif", (1e9, 1e9))
        assert regionmatch(f"batch --labels-a {plate} --labels-b {plate} --out out") == 0
        assert pd.read_csv("out/matches.csv")["area_a"].sum() == np.count_nonzero(mask)


def test_moved_files_are_read_once_and_not_matched_again(monkeypatch):
    regionmatch("batch mon fri --out first")
    shutil.copytree("mon", "copy")
    shutil.move("first", "out")
    assert regionmatch("batch copy fri --out out") == 0 and summary()["resumed"].all()
    monkeypatch.setattr(batch, "checksum", None)
    assert regionmatch("batch copy fri --out out") == 0 and summary()["resumed"].all()


@pytest.mark.parametrize("text", ["", "[]", '{"inputs": "0", "outputs": "0", "result": "0", "row": {}}'])
def test_a_useless_record_costs_no_corrections(text):
    regionmatch("batch mon fri --out out")
    edits.reject(rm.load(path := "out/pairs/day1_w2/result.regionmatch"), 1).save(path)
    for record in Path("out").glob("pairs/*/done.json"):
        record.write_text(text)
    assert regionmatch("batch mon fri --out out") == 0
    links = (
        pd.read_csv("out/matches.csv")
        .query("pair == 'day1_w2'")[["label_a", "label_b"]]
        .notna()
        .all(axis=1)
        .sum()
    )
    assert len(rm.load(path).rejected) and links == len(rm.load(path).links)


def test_another_pairs_result_is_not_taken_for_a_correction():
    regionmatch("batch mon fri --out out")
    before = Path("out/matches.csv").read_bytes()
    shutil.copy("out/pairs/day1_w10/result.regionmatch", "out/pairs/day1_w2")
    assert regionmatch("batch mon fri --out out") == 0
    assert Path("out/matches.csv").read_bytes() == before


def test_names_of_devices_are_not_folders():
    files = "mon/day1_w2_masks.tif,fri/day5_w2_masks.tif"
    Path("pairs.csv").write_text(f"name,labels_a,labels_b\nCon,{files}\nnul.1,{files}\nControl,{files}")
    assert regionmatch("batch pairs.csv --out out") == 0
    assert {path.name for path in Path("out/pairs").iterdir()} == {"Con_", "nul_.1", "Control"}


def test_it_resumes_after_being_killed():
    for k in range(20, 26):
        write_sample(Path("mon"), Path("fri"), f"day1_w{k}", f"day5_w{k}")
    command = [sys.executable, "-m", "napari_regionmatch.cli"]
    process = subprocess.Popen([*command, "batch", "mon", "fri", "--out", "out"])
    while len(list(Path().glob("out/pairs/*/done.json"))) < 2 and process.poll() is None:
        time.sleep(0.002)
    process.kill()
    process.wait()
    finished = {path.parent for path in Path().glob("out/pairs/*/done.json")}
    kept = {path: stamp for path, stamp in written().items() if path.parent in finished}
    assert 2 <= len(finished) < 8

    assert regionmatch("batch mon fri --out out") == 0
    assert kept.items() <= written().items() and summary()["resumed"].sum() == len(finished)
    assert not list(Path("out").rglob(".partial*"))
    regionmatch("batch mon fri --out whole")
    assert Path("out/matches.csv").read_text() == Path("whole/matches.csv").read_text()


def test_a_decimal_comma_is_never_taken_for_two_sizes():
    Path("pairs.csv").write_text("a;b;spacing_a;spacing_b;time\nx;y;1,5;2 x 0,5 x 0,5;3.0")
    (entry,) = pairs_in_table(Path("pairs.csv"), {}, {})
    assert (entry.pair.a.part.spacing, entry.pair.b.part.spacing) == ((1.5,), (2, 0.5, 0.5))
    assert entry.pair.a.part.time == 3
    Path("pairs.csv").write_text('a,b,spacing\nx,y,"1,5"')
    assert "one number or two" in pairs_in_table(Path("pairs.csv"), {}, {})[0].problem


def test_cellposes_folders_and_own_tables():
    for folder in ("a", "b"):
        Path(folder).mkdir()
        for name in (
            "x.ome.tif",
            "x_cp_masks.png",
            "x_seg.npy",
            "x_flows.tif",
            "._x.tif",
            "notes.txt",
            "x.xlsx",
        ):
            Path(folder, name).touch()
    (entry,) = pairs_in_folders(Folders(Path("a"), tables=Path("a")), Folders(labels=[Path("b")]))
    assert [path.name for path in entry.pair.a.paths] == ["x.ome.tif", "x_cp_masks.png"]
    assert [path.name for path in entry.pair.b.paths] == ["x_cp_masks.png"]
    assert entry.pair.table_a.name == "x.xlsx"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.tif,b.tif", "header row"),
        ("image_a,name\nx,y", "image_b or labels_b"),
        ("image_a,image_b,lables_a\nx,y,z", "Did you mean 'labels_a'"),
        ("a,image_a,b\nx,y,z", "two columns"),
    ],
)
def test_a_doubtful_table_is_refused(text, cause):
    Path("pairs.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        pairs_in_table(Path("pairs.csv"), {}, {})


def test_a_warning_and_a_patch_reach_the_summary_and_the_output(monkeypatch, capsys):
    found = with_patch()
    monkeypatch.setattr(batch, "match_pair", lambda *_: found)
    for _ in ("matched", "resumed"):
        assert regionmatch("batch mon fri --out out") == 0
        row, printed = summary().loc["day1_w2"], capsys.readouterr().out
        assert row["status"] == "matched" and row["expected_wrong"] == pytest.approx(26.4)
        assert row["warning"] == ". ".join(found.cautions())
        assert f"warning: day1_w2: {found.warning}" in printed and "2 with a warning" in printed
    assert regionmatch("export out/pairs/day1_w2/result.regionmatch --out again") == 0
    assert capsys.readouterr().out.splitlines()[1:] == [f"Warning: {text}." for text in found.cautions()]

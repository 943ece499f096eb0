"""What a run may replace, what it removes, and what a failed one leaves."""

import errno
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import worked
from PIL import Image
from worked import regionmatch, sample, write_sample

import napari_regionmatch as rm
from napari_regionmatch.io.outputs import RECORD
from napari_regionmatch.parts.sample import larva

MASKS = "--labels-a a_masks.tif --labels-b b_masks.tif"
OTHER = "--labels-a b_masks.tif --labels-b a_masks.tif"
RUNS = {
    f"match {MASKS} --export affine landmarks": "landmarks.csv",
    f"slide {MASKS}": "landmarks.csv",
    "tree --labels a_masks.tif": "regions.csv",
    "series a_masks.tif b_masks.tif": "identities/001.tif",
    "batch pairs.csv": "summary.csv",
    "cluster a.tif b.tif --max-nodes 20": "distances.csv",
    "demo": "sample_b_masks.tif",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sample(tmp_path, tmp_path)
    Path("pairs.csv").write_text("labels_a,labels_b\na_masks.tif,b_masks.tif")


def contents(folder="out"):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def names(folder="out"):
    return {path.name for path in Path(folder).glob("[!.]*")}


@pytest.mark.parametrize("line", RUNS)
def test_foreign_and_edited_files_stop_a_run_before_its_work(line, capsys, monkeypatch):
    path = Path("out", RUNS[line])
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    with monkeypatch.context() as patch:
        patch.setattr("napari_regionmatch.io.sources.FileSource.read", None)
        assert regionmatch(f"{line} --out out") == 1
    assert f"{path} was not written by" in capsys.readouterr().err and path.read_text() == "mine"

    path.unlink()
    assert regionmatch(f"{line} --out out") == regionmatch(f"{line} --out out") == 0
    path.write_bytes(path.read_bytes() + b"mine")
    before = contents()
    assert regionmatch(f"{line} --out out") == 1
    assert f"{path} has been edited" in capsys.readouterr().err and contents() == before


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("matches.csv", f"match {MASKS} --pin out/../out/matches.csv --overwrite"),
        ("b_on_a.tif", "match --labels-a a_masks.tif --labels-b out/b_on_a.tif --export warped"),
    ],
)
def test_our_own_file_is_not_replaced_while_it_is_an_input(name, line, capsys):
    regionmatch(f"match {MASKS} --out out --export warped")
    before = contents()
    assert regionmatch(f"{line} --out out") == 1
    assert f"{name} is an input" in capsys.readouterr().err and contents() == before


def test_a_new_result_removes_old_exports_but_not_inputs_or_edited_ones(capsys):
    regionmatch(f"match {MASKS} --out first --export all")
    shutil.move("first", "out")
    Path("out/affine.json").write_text("mine")
    assert regionmatch("match --labels-a a_masks.tif --labels-b out/b_on_a.tif --out out") == 0
    assert names() == {"result.regionmatch", "matches.csv", "overview.png", "affine.json", "b_on_a.tif"}
    assert "Left from an earlier run: affine.json" in capsys.readouterr().out


def test_a_shorter_series_leaves_nothing_of_the_longer():
    rm.write_series(rm.match_series([sample().labels_a] * 3), "out", aligned=True)
    rm.write_series(rm.match_series([sample().labels_a] * 2), "out")
    assert names("out/identities") == {"000.tif", "001.tif"} and "aligned_identities" not in names()


def test_exports_add_up_until_the_result_changes():
    regionmatch(f"match {MASKS} --out out --export affine")
    rm.export(found := rm.load("out/result.regionmatch"), "out", "report")
    assert regionmatch("export out/result.regionmatch --out out --export comparison result") == 0
    usual = {"result.regionmatch", "matches.csv", "overview.png", "affine.json"}
    assert names() == usual | {"report.html", "comparison.csv"}
    rm.reject(found, 1).save("reviewed.regionmatch")
    assert regionmatch("export reviewed.regionmatch --out out") == 0
    assert names() == usual and len(rm.load("out/result.regionmatch").rejected)


def test_exporting_keeps_a_saved_result_and_its_corrections():
    plain = rm.match(*(rm.build_tree(labels=mask) for mask in (sample().labels_a, sample().labels_b)))
    plain.save("own/result.regionmatch")
    rm.export(worked.result(), "own", "affine")
    assert len(rm.load("own/result.regionmatch").links) == len(plain.links)

    rm.accept(plain, 1).save("out/result.regionmatch")
    with pytest.raises(ValueError, match="corrections"):
        rm.export(plain, "out", "all")
    assert names() == {"result.regionmatch"}
    rm.export(plain, "out", "result", overwrite=True)
    assert not len(rm.load("out/result.regionmatch").pinned)


def test_the_same_pins_can_be_given_again():
    line = "match {} --pin {}:{} --out out".format(MASKS, *sample().links[0])
    assert regionmatch(line) == regionmatch(line) == 0
    assert regionmatch(f"slide {MASKS} --out out") == 1
    assert regionmatch(f"slide {MASKS} --out out --overwrite") == 0
    assert names() == {"result.regionmatch", "matches.csv", "overview.png", "affine.json", "landmarks.csv"}


@pytest.mark.parametrize("line", [f"match {MASKS} --export report", f"slide {MASKS}", "batch pairs.csv"])
def test_a_folder_without_a_record_is_told_by_content(line):
    regionmatch(f"{line} --out out")
    for record in list(Path("out").rglob(RECORD)):
        record.unlink()
    assert regionmatch(f"{line} --no-mergers --out out") == 0


def test_without_a_record_the_users_lookalikes_are_not_ours(capsys):
    regionmatch(f"match {MASKS} --out out --export landmarks affine")
    Path("out", RECORD).unlink()
    marks = pd.read_csv("out/landmarks.csv", header=None, dtype=str)
    marks.loc[3, 2] = "1.5"
    marks.to_csv("out/landmarks.csv", header=False, index=False, quoting=1)
    table = Path("out/matches.csv").read_bytes()
    pd.read_csv("out/matches.csv").assign(note="mine").to_csv("out/matches.csv", index=False)
    assert regionmatch(f"match {OTHER} --out out") == 1
    assert "matches.csv was not written by" in capsys.readouterr().err
    Path("out/matches.csv").write_bytes(table)
    assert regionmatch(f"match {OTHER} --out out") == 0
    assert names() == {"result.regionmatch", "matches.csv", "overview.png", "landmarks.csv"}


def test_a_record_reaches_nothing_outside_its_folder():
    rm.write_series(series := rm.match_series([sample().labels_a] * 2), "out")
    record = json.loads(Path("out", RECORD).read_text())
    shutil.copy("out/identities/000.tif", "mine.tif")
    record["identities/../../mine.tif"] = record["identities/000.tif"]
    Path("out", RECORD).write_text(json.dumps(record))
    rm.write_series(series, "out")
    assert Path("mine.tif").exists()


@pytest.mark.parametrize("step", ["write_bytes", "rename"])
def test_a_full_disk_or_a_locked_file_is_named_and_leaves_the_old_set(step, capsys, monkeypatch):
    regionmatch(f"match {MASKS} --out out --export affine")
    before, real = contents(), getattr(Path, step)

    def failing(path, argument):
        if path.suffix != ".png":
            return real(path, argument)
        raise OSError(errno.ENOSPC, "No space left on device", *[str(path)] * (step == "rename"))

    monkeypatch.setattr(Path, step, failing)
    assert regionmatch(f"match {OTHER} --out out") == 1
    assert repr(str(Path("out/overview.png"))) in capsys.readouterr().err and contents() == before


@pytest.mark.parametrize("line", ["series days", "cluster days --max-nodes 20", "series days/*.png"])
def test_results_among_the_inputs_do_not_become_inputs(line):
    Path("days").mkdir()
    for day in (1, 2):
        Image.fromarray(sample().labels_a.astype(np.uint16)).save(f"days/{day}.png")
    assert regionmatch(f"{line} --out days") == 0
    tables = {path: path.read_bytes() for path in Path("days").glob("*.csv")}
    assert regionmatch(f"{line} --out days") == 0
    assert tables and all(path.read_bytes() == before for path, before in tables.items())


def test_models_and_found_parts(capsys):
    for k in range(3):
        tifffile.imwrite(f"larva{k}.tif", larva(k, angle=0, side=160).labels)
    before, learn = contents("."), "learn-parts --labels larva0.tif larva1.tif"
    for words in ("--out larva0.tif", "--out pairs.csv", "--out l.parts --picture a.tif"):
        assert regionmatch(f"{learn} {words}") == 1
        assert words.split()[-1] in capsys.readouterr().err and contents(".") == before
    for _ in range(2):
        assert regionmatch(f"{learn} --out l.parts --picture l.png") == 0
        assert regionmatch("find-parts l.parts --labels larva*.tif --out .") == 0
        assert pd.read_csv("parts.csv")["specimen"].nunique() == 3
    assert regionmatch("find-parts l.parts --labels larva2.tif --out .") == 0
    assert [path.name for path in Path().glob("*_parts.tif")] == ["larva2_parts.tif"]

    worked.result().save("x.regionmatch")
    assert regionmatch("learn-weights x.regionmatch --out x.regionmatch") == 1
    assert "is an input" in capsys.readouterr().err


def test_a_console_that_lacks_a_letter(monkeypatch):
    monkeypatch.setattr("sys.stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert regionmatch("tree --labels a_masks.tif --out αSMA") == 0
    assert b"SMA" in console.buffer.getvalue() and Path("αSMA/regions.csv").exists()

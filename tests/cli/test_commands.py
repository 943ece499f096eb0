import re
import subprocess
import sys
from importlib.metadata import requires
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from worked import link_f1, regionmatch, sample, write_sample

import napari_regionmatch as rm
from napari_regionmatch.cli import make_parser, status
from napari_regionmatch.matching import edits

MASKS = "--labels-a a_masks.tif --labels-b b_masks.tif"


@pytest.fixture
def pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_sample(tmp_path, tmp_path)


def imported_by(*words):
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); "
    script += "from napari_regionmatch.cli import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_help_imports_no_numpy():
    assert "numpy" not in imported_by("--help")


def test_the_commands_in_the_docs_are_understood():
    pages = (Path(__file__).parents[2] / "docs").rglob("*.md")
    lines = [line.split("#")[0].split() for page in pages for line in page.read_text("utf-8").splitlines()]
    commands = [words[1:] for words in lines if words[:1] == ["regionmatch"] and words[-1] != "\\"]
    assert len(commands) > 15
    assert all(make_parser().parse_args(words).run for words in commands)


def test_installing_forces_no_qt_binding_and_caps_no_version():
    needed = [line for line in requires("napari-regionmatch") if "extra ==" not in line]
    assert needed and not [line for line in needed if re.search(r"pyqt|pyside|<|[=~]=|napari\[", line, re.I)]


def test_the_demo_without_a_display_writes_a_table_and_a_picture_without_qt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    modules = imported_by("demo", *["--out", "regionmatch-demo"] * (sys.platform != "linux"))
    assert "numba" in modules and not {"napari", "qtpy", "magicgui"} & modules
    assert (pd.read_csv("regionmatch-demo/matches.csv")["kind"] == "one-to-one").sum() > 150
    assert Image.open("regionmatch-demo/overview.png").width > 1000


def test_match_gives_the_scripts_answer(pair, capsys):
    pd.DataFrame({"id": (ids := np.unique(pair.labels_b)[1:]), "gfp": 2 * ids}).to_csv("own.csv")
    assert regionmatch(f"match a.tif b.tif {MASKS} --table-b own.csv --spacing 0.5 --out out") == 0
    table = pd.read_csv("out/matches.csv")
    assert link_f1(table, pair.links) > 0.9
    assert (table["gfp_b"] == 2 * table["label_b"]).sum() == table["label_b"].count()
    first = table.iloc[0]
    assert first["area_a"] == (pair.labels_a == first["label_a"]).sum() / 4
    a, b = (
        rm.build_tree(image, labels=labels, spacing=0.5)
        for image, labels in ((pair.image_a, pair.labels_a), (pair.image_b, pair.labels_b))
    )
    pd.testing.assert_frame_equal(rm.load("out/result.regionmatch").table(), rm.match(a, b).table())
    assert capsys.readouterr().out.startswith(rm.match(a, b).summary())


def test_match_on_two_frames_of_one_stack_of_images(pair):
    tifffile.imwrite(
        "movie.tif", np.stack([pair.image_a, pair.image_b]), imagej=True, metadata={"axes": "TYX"}
    )
    assert regionmatch("match movie.tif movie.tif --time-a 0 --time-b 1 --out out") == 0
    assert rm.load("out/result.regionmatch").mapping.rotation == pytest.approx(35, abs=3)


def test_match_hands_whole_slides_over(pair, capsys, monkeypatch):
    monkeypatch.setattr("napari_regionmatch.cli.match.SLIDE_PIXELS", 200**2)
    assert regionmatch(f"match {MASKS} --out out") == 0
    assert "tile by tile" in capsys.readouterr().out
    assert link_f1(pd.read_csv("out/matches.csv"), pair.links) > 0.9


def test_nested_masks(pair):
    nested = sample(nested=True)
    for side, masks in (("a", nested.masks_a), ("b", nested.masks_b)):
        for level in (1, 2):
            np.save(f"{side}{level}.npy", masks[level])
    assert (
        regionmatch("match --labels-a a1.npy a2.npy --labels-b b1.npy b2.npy --out out --export masks") == 0
    )
    for level, rows in pd.read_csv("out/matches.csv").groupby("level"):
        assert link_f1(rows, nested.level_links[level + 1]) > 0.85
    assert len(list(Path("out").glob("labels_b_*.tif"))) == 2


def test_settings_pins_and_rejections_reach_the_matcher(pair):
    (a0, b0), (a1, b1), (a2, b2) = pair.links[:3].tolist()
    Path("s.yaml").write_text("mirror: false\nmergers: false")
    Path("no.csv").write_text(f"Label A;Label B\n{a1};{b1}\n{a2};{b2}\n")
    regionmatch(f"match {MASKS} --settings s.yaml --mergers --pin {a0}:{b0} --reject no.csv --out out")
    found = rm.load("out/result.regionmatch")
    assert found.settings == rm.Settings(mirror=False)
    links = found.table()[["label_a", "label_b"]].dropna().to_numpy().tolist()
    assert len(found.pinned) == 1 and [a0, b0] in links
    assert [a1, b1] not in links and [a2, b2] not in links


def test_corrections_are_exported_and_never_overwritten_unasked(pair, capsys):
    regionmatch(f"match {MASKS} --out out --export affine")
    corrected = edits.reject(rm.load(path := "out/result.regionmatch"), 1)
    corrected.save(path)
    assert regionmatch(f"match {MASKS} --out out") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert regionmatch(f"export {path} --out out") == 0
    assert Path("out/affine.json").exists()
    assert pd.read_csv("out/matches.csv")[["label_a", "label_b"]].notna().all(axis=1).sum() == len(
        corrected.links
    )
    assert regionmatch(f"match {MASKS} --out out --overwrite") == 0
    assert len(rm.load(path).rejected) == 0


def test_unrelated_fields_are_a_result_that_says_so(pair, capsys):
    np.save("other.npy", sample(1).labels_b)
    assert regionmatch("match --labels-a a_masks.tif --labels-b other.npy --out out --export warped") == 0
    printed = capsys.readouterr().out
    assert printed.startswith("no reliable match") and "No b_on_a.tif" in printed
    assert set(pd.read_csv("out/matches.csv")["kind"]) == {"only-a", "only-b"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("match", "nothing for A"),
        ("match a.tif", "nothing for B"),
        ("match a.tif absent.tif", "no file absent.tif"),
        ("match a.tif b.tif --export rios", "Did you mean 'rois"),
        (f"match {MASKS} --pin 99999:1", "label 99999"),
        (f"match {MASKS} --pin x", "neither a pair"),
        (f"match {MASKS} --table-a a.tif", "header row"),
        (f"match {MASKS} --model a.tif", "a.tif"),
        (f"match {MASKS} --known-scale --spacing-a 2", "--spacing"),
        ("tree a.tif --channel 2", "no channels"),
        ("tree a.tif --max-nodes 0", "max_nodes"),
        ("export a.tif", "not a regionmatch result"),
        ("series a_masks.tif", "single image"),
        ("batch .", "folder for each"),
    ],
)
def test_bad_input_is_one_message_and_writes_nothing(pair, capsys, line, cause):
    assert regionmatch(f"{line} --out out") == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert not Path("out").exists()


def test_tree_writes_nested_levels(pair, capsys):
    assert regionmatch("tree a.tif --max-nodes 300 --out out") == 0
    levels = [tifffile.imread(path) for path in sorted(Path("out").glob("level_*.tif"))]
    regions = pd.read_csv("out/regions.csv")
    assert len(levels) > 1 and (levels[0] == 0)[pair.labels_a == 0].mean() > 0.85
    for k, (coarse, fine) in enumerate(pairwise(levels), 1):
        listed = regions.loc[regions["level"] == k, ["label", "parent_label"]]
        np.testing.assert_array_equal(np.unique(np.c_[fine[fine > 0], coarse[fine > 0]], axis=0), listed)
    assert (regions.groupby("level")["area"].sum() == np.count_nonzero(levels[0])).all()
    assert "256 x 256" in capsys.readouterr().out


def test_tree_leaves_masks_as_they_are(pair):
    regionmatch("tree --labels a_masks.tif --out out")
    np.testing.assert_array_equal(tifffile.imread("out/level_00.tif"), pair.labels_a)


def test_a_log_gets_a_line_of_progress_every_few_seconds(capsys, monkeypatch):
    monkeypatch.setattr(status, "monotonic", iter([0, 1, 6, 7, 12]).__next__)
    line = status.StatusLine()
    for fraction in (0.1, 0.2, 0.3, None):
        line("Matching", fraction)
    assert capsys.readouterr().err == "[6 s] Matching 20%\n[12 s] Matching\n"

"""The manual's code runs, its links lead somewhere, and it names everything public."""

import re
import shlex
import textwrap
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from manual import Reader, provide

import napari_regionmatch as rm
from napari_regionmatch.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
WRITTEN = {  # a table that a page writes, how it begins, and its least number of rows
    "docs/tutorial": ("matches.csv", "match_id,label_a,label_b,kind,confidence,", 150),
    "docs/how-to/lineage": ("results/mgx_parents.csv", "Label", 100),
    "docs/how-to/two-days": ("days/matches.csv", "match_id,label_a,label_b,kind,confidence,", 150),
}


def blocks(page):
    """The language and text of each block of code."""
    found = re.findall(r"```(\w+)\n(.*?) *```", page.read_text("utf-8"), re.S)
    return [(language, textwrap.dedent(code)) for language, code in found]


def name_of(page):
    return page.relative_to(ROOT).with_suffix("").as_posix()


@pytest.fixture
def scheduler():
    """The address of a cluster inside this process."""
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        yield cluster.scheduler_address


def run_command(words, request):
    """Run ours. Of those that set things up or take minutes, check that what they name exists."""
    if words[0] == "regionmatch":
        if "--scheduler" in words:
            words[words.index("--scheduler") + 1] = request.getfixturevalue("scheduler")
        for word in words:
            provide(word)
        assert not main(words[1:]), shlex.join(words)
    elif words[:2] == ["python", "-m"]:
        assert find_spec(words[2])
    elif words[0] == "python" or words[:3] == ["pip", "install", "-r"]:
        assert (ROOT / words[1 if words[0] == "python" else 3]).exists()
    else:
        assert words[0] in ("dask", "pip"), f"No test runs {shlex.join(words)}"


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=name_of)
def test_the_code_runs(page, tmp_path, monkeypatch, request, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("napari.run", lambda: None)
    namespace = Reader(rm=rm)
    for language, code in blocks(page):
        if language == "csv":  # the sheet that the commands above it read
            assert code == Path("pairs.csv").read_text()
        elif language == "yaml":
            Path("shown.yaml").write_text(code)
            assert rm.Settings.load("shown.yaml") != rm.Settings()
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                run_command(shlex.split(line, comments=True), request)
        elif language == "python":
            if "rm.show(" in code:
                request.getfixturevalue("viewer")
            for word in re.findall(r'"(.*?)"', code):
                provide(word)
            exec(compile(code, str(page), "exec"), namespace)
    assert "no reliable match" not in capsys.readouterr().out.lower()
    assert all(found.reliable for found in namespace.values() if isinstance(found, rm.Matching))
    if name_of(page) in WRITTEN:
        file, header, rows = WRITTEN[name_of(page)]
        lines = Path(file).read_text("utf-8-sig").splitlines()
        assert lines[0].startswith(header) and len(lines) > rows


def python_of(how_to):
    return [code for language, code in blocks(ROOT / f"docs/how-to/{how_to}.md") if language == "python"]


def test_the_how_to_on_calcium_sessions_finds_the_same_neurons(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sessions, suite2p = python_of("calcium-sessions")
    exec(sessions, names := {})
    first, second = (names[f"day{k}"].moments[names[f"day{k}"].nodes(names[f"rows_{k}"] + 1)] for k in (1, 2))
    errors = np.linalg.norm(names["sample"].b_to_a(second.centroid) - first.centroid, axis=1)
    assert len(errors) > 25 and errors.max() < 8  # neighbours are over 20 pixels apart

    provide("plane0/stat.npy")
    exec(suite2p, names)
    assert names["session"].moments.centroid[names["session"].nodes([0, 2])].tolist() == [[0, 1.5], [2, 1.5]]


def test_the_how_to_on_histology_places_the_cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(python_of("spatial-histology")[0], names := {})
    errors = np.linalg.norm(names["sample"].b_to_a(names["on_image"]) - np.c_[names["y"], names["x"]], axis=1)
    linked = names["table"].dropna(subset=["label_a", "label_b"])
    assert np.median(errors) < 2 and len(linked) > 0.7 * len(errors)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_each_how_to_has_a_picture_and_is_in_the_gallery():
    gallery = (ROOT / "docs/gallery.md").read_text("utf-8")
    for page in ROOT.glob("docs/how-to/*.md"):
        assert "![" in page.read_text("utf-8") and f"(how-to/{page.name})" in gallery, page.name


def test_the_reference_names_everything_public():
    assert set(rm.__all__) <= set(re.findall(r"^   (\w+)$", (ROOT / "docs/reference.rst").read_text(), re.M))

"""The manual's code runs, its links lead somewhere, and it names everything public."""

import re
from pathlib import Path

import pytest

import napari_regionmatch as rm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(
        "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.S)), {}
    )
    assert (tmp_path / "matches.csv").read_text().startswith("match_id,label_a,label_b,kind,confidence,")


def test_the_how_to_on_lineage_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/how-to/lineage.md").read_text("utf-8"), re.S)[0], {}
    )
    assert len((tmp_path / "results/mgx_parents.csv").read_text().splitlines()) > 100


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in rm.__all__ if not re.search(rf"`{name}\b", reference)] == []

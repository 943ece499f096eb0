import re

import numpy as np
import pandas as pd
import pytest
import tifffile

import napari_regionmatch as rm
from napari_regionmatch.cli import main
from napari_regionmatch.io.marks import graph_picture, read_marks
from napari_regionmatch.parts.sample import NAMES, larva

LARVAE = [larva(seed, angle=0, side=160) for seed in range(4)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for k, one in enumerate(LARVAE):
        tifffile.imwrite(f"{k}.tif", one.image)
        tifffile.imwrite(f"{k}_organs.tif", one.labels)


def marks(column):
    rows = [(f"{k}.tif", name, *point) for k in range(3) for name, point in zip(NAMES, LARVAE[k].points)]
    return pd.DataFrame(rows, columns=[column, "part", "row", "column"])


def run(line):
    return main(line.split())


def test_learn_from_a_table_and_find_in_images_past_a_bad_one(capsys):
    marks("image").drop(index=9).iloc[::-1].to_csv("marks.csv", index=False)
    assert run("learn-parts marks.csv --out larva.parts --picture graph.png") == 0
    assert run("find-parts larva.parts absent.tif 3.tif --out found") == 1
    assert "absent.tif" in capsys.readouterr().err
    found = pd.read_csv("found/parts.csv").set_index("part").loc[list(NAMES)]
    assert found[["row", "column"]].to_numpy() == pytest.approx(LARVAE[3].points, abs=3)


def test_learn_from_points_alone_and_name_other_points():
    marks("specimen").to_csv("marks.csv", index=False)
    pd.DataFrame(LARVAE[3].points[::-1], columns=["y", "x"]).to_csv("spots.csv", index=False)
    assert run("learn-parts marks.csv --out larva.parts") == 0
    assert run("find-parts larva.parts --points spots.csv --out found") == 0
    assert pd.read_csv("found/parts.csv")[["row", "column"]].to_numpy() == pytest.approx(LARVAE[3].points)


def test_learn_from_labels_and_renumber_a_mask():
    tifffile.imwrite("mask.tif", (LARVAE[3].labels * 3) % 8)
    assert run("learn-parts --labels 0_organs.tif 1_organs.tif --images 0.tif 1.tif --out larva.parts") == 0
    assert run("find-parts larva.parts --labels mask.tif --out found") == 0
    assert np.array_equal(tifffile.imread("found/mask_parts.tif"), LARVAE[3].labels)


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    (tmp_path / "marks.csv").write_text("Plate 3\n\nSpecimen;Part;X;Y\na;eye;1,5;2\n\na;ear;;\n")
    table = read_marks("marks.csv")
    assert table["part"].tolist() == ["eye", "ear"]
    np.testing.assert_equal(table.iloc[:, 2:].to_numpy(), [[2, 1.5], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("specimen,row\na,1", "needs the columns row and column"),
        ("specimen,y,x\na,1,2\na,3,far", "Line 3 of marks.csv: x must be a plain number, not 'far'"),
        ("specimen,y,x\na,1,2\na,3,4\nb,1,2", "unequal numbers of points: a has 2, b has 1"),
        ("specimen,part,y,x\na,eye,1,2\na,Eye,3,4", "a has two points for the part 'Eye'"),
        ("specimen,part,y,x\na,öre,1,2\na,eye,3,4\nb,o\u0308re,1,2\nb,eey,3,4", "Only one example .* 'eye'"),
    ],
)
def test_bad_tables_name_their_cause(text, cause, tmp_path, capsys):
    (tmp_path / "marks.csv").write_text(text, "utf-8")
    assert run("learn-parts marks.csv --out larva.parts") == 1
    assert re.search(cause, capsys.readouterr().err)


def test_a_part_that_wanders_is_drawn_lighter():
    rng = np.random.default_rng(0)
    examples = rng.normal([[0, 0], [0, 4], [3, 0], [3, 4], [1, 7]], [[0.01]] * 4 + [[1.2]], (12, 5, 2))
    model = rm.learn_graph(examples)
    nodes, edges = model.strengths()
    loose = model.shape.edges[:, 1] == 4
    assert nodes.argmin() == 4 and edges[loose].mean() < edges[~loose].mean()
    picture = np.asarray(graph_picture(model, 300))
    blue = np.flatnonzero((picture == (0, 114, 178)).all(2).ravel()) % 300
    assert (blue > 230).sum() < (blue < 70).sum() / 2

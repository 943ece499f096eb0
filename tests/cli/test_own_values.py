import csv
from pathlib import Path

import pytest
import tifffile
import worked


@pytest.mark.parametrize(
    ("line", "file", "column"),
    [
        ("match --labels-a a.tif --labels-b b.tif --table-a own.csv", "matches.csv", "v_a"),
        ("batch pairs.csv", "matches.csv", "v_a"),
        ("series a.tif b.tif --tables own.csv own.csv", "objects.csv", "v"),
    ],
)
def test_every_command_gives_values_back_as_typed(tmp_path, monkeypatch, line, file, column):
    monkeypatch.chdir(tmp_path)
    for name in ("a.tif", "b.tif"):
        tifffile.imwrite(name, worked.masks()[0])
    Path("own.csv").write_text("label,v,level,note\n3,1.10,0,γH2AX\n17,NA,0,\n", "utf-8")
    Path("pairs.csv").write_text("labels_a,labels_b,table_a\na.tif,b.tif,own.csv\nTotal,,\n")
    assert worked.regionmatch(f"{line} --out out") == 0
    text = Path("out", file).read_text("utf-8")
    assert text.startswith("\ufeff") and "γH2AX" in text
    assert {row[column] for row in csv.DictReader(text.splitlines())} == {"1.10", "NA", ""}

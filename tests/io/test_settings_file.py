from dataclasses import fields

import numpy as np
import pytest

from napari_regionmatch import Settings


def test_round_trip(tmp_path):
    settings = Settings(method="appearance", max_nodes=np.int64(50), mirror=np.False_, xi=0.25)
    settings.save(tmp_path / "s.yaml")
    assert Settings.load(tmp_path / "s.yaml") == settings


def test_every_setting_is_described():
    assert set(Settings.descriptions()) == {field.name for field in fields(Settings)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "max_nodes: 50\nmirror: false\nmethod: appearance",
        "# für µm\r\n\r\nMax Nodes: 50.0\r\nMIRROR: No\r\nmethod: Appearance  \r\n",
        'max-nodes: "50"\nmirror: "False"\nmethod: "appearance"',
        '{"max_nodes": 50, "mirror": false, "method": "appearance"}',
    ],
)
def test_as_people_type_it(tmp_path, text, encoding):
    (tmp_path / "s").write_bytes(text.encode(encoding))
    assert Settings.load(tmp_path / "s") == Settings(method="appearance", max_nodes=50, mirror=False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("miror: true", "no setting 'miror'. Did you mean 'mirror'"),
        ("mirror: maybe", "mirror must be true or false, not 'maybe'"),
        ("max_nodes: 2.5", "max_nodes must be a whole number"),
        ("max_nodes: true", "max_nodes must be a whole number"),
        ("max_nodes: 050", "plain digits"),
        ("max_nodes: 2.000", "plain digits"),
        ("max_nodes: 0", "at least 1"),
        ("method: best", "'layout' or 'appearance'"),
        ("mirror: true\nMirror: false", "mirror is given twice"),
        ("", "no settings"),
        ("mirror = true", "name: value"),
        ("mirror: [true", "line 1"),
    ],
)
def test_mistakes_are_named(tmp_path, text, cause):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(ValueError, match=f"s.yaml.*{cause}"):
        Settings.load(tmp_path / "s.yaml")

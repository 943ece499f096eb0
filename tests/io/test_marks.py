import numpy as np
import pytest

from napari_regionmatch.io.marks import read_marks


def marks_in(tmp_path, text):
    (tmp_path / "marks.csv").write_text(text, "utf-8")
    return read_marks(tmp_path / "marks.csv")


def test_one_point_called_median_is_no_specimen(tmp_path):
    with pytest.warns(UserWarning, match=r"line 4 \(Median\)"):
        marks = marks_in(tmp_path, "specimen,y,x\nMax,1,2\nMax,3,4\nMedian,9,9")
    assert marks["specimen"].tolist() == ["Max", "Max"]


def test_one_name_in_two_unicode_forms_is_one_specimen(tmp_path):
    marks = marks_in(tmp_path, "specimen,y,x\nZoë 1,1,2\nZoe\u0308\xa01,NA,NA")
    assert marks["specimen"].tolist() == ["Zoë 1"] * 2
    np.testing.assert_equal(marks[["y", "x"]].to_numpy(), [[1, 2], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("specimen,y,x\nfly,1,2\nFly,3,4", "Line 3.*is 'Fly' the specimen 'fly'"),
        ("specimen;y;x\nfly;1;2\nfly;1.200;4", "Line 3.*y must be a plain number, not '1.200'"),
        ("specimen,y,x\nfly,1,2\nfly,,4", "Line 3.*a number for each of y, x"),
        ("specimen,y,x\nfly,inf,2", "Line 2.*a number for each of y, x"),
    ],
)
def test_doubtful_marks_are_refused(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        marks_in(tmp_path, text)

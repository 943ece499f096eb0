import pandas as pd
import pytest
import worked

import napari_regionmatch as rm
from napari_regionmatch.io.tables import read_table

KEYS = ["label", "label_a", "label_b", "name", "labels_a", "labels_b", "specimen", "part", "y", "x"]


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "t.csv").write_text(text, "utf-8")
        return tmp_path / "t.csv"

    return write


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("label,v\n3,1\n17,2\nTotal,3\nMean,1.5\nSD,0.7", [2, 3]),
        ("label,v\nGrand total:,3\n3,1\n17,2", [3, 4]),
        ("note,label,v\nx,3,1\ny,17,2\nSum,,3", [2, 3]),
        ("note;label;v\nx;3;1,5\ny;17;2\nTOTAL;20;3,5", [2, 3]),
        ("note,label_a,label_b\nx,3,1\ny,17,2\nAverage,10,1.5", [2, 3]),
        ("name,labels_a,labels_b\nw1,a.tif,b.tif\nTotal,,", [2]),
        ("name,labels_a,labels_b\nw1,a.tif,b.tif\nTotal (n = 1),1,1", [2]),
        ("labels_a,labels_b,cells\na.tif,b.tif,5\nTotal,,5", [2]),
        (
            "specimen,part,y,x\na,eye,1,2\na,ear,3,4\na,Total,4,6\nb,eye,1,1\nb,ear,2,2\nb,Total,3,3",
            [2, 3, 5, 6],
        ),
        ("specimen,part,y,x\na,eye,1,2\na,ear,3,4\na Total,,4,6", [2, 3]),
    ],
)
def test_summaries_are_left_out_with_a_word(file, text, kept):
    with pytest.warns(UserWarning, match="Summary rows of .* are left out: line"):
        assert read_table(file(text), KEYS).index.tolist() == kept


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "name,labels_a,labels_b\nw1,a.tif,b.tif\nTotal,c.tif,d.tif\nMax,e.tif,f.tif",
        "fraction,label,v\nnuclear,1,5\nnuclear,2,6\ntotal,3,7",
        "label,projection\n1,sum\n2,max\n3,mean",
        "specimen,y,x\n1,1,2\n1,3,4\nMax,4,6\nMax,7,8",
        "specimen,part,y,x\na,eye,1,2\na,ear,3,4\na,max,3,4",
    ],
)
def test_records_with_such_names_stay(file, text):
    assert len(read_table(file(text), KEYS)) == text.count("\n")


def test_the_total_of_a_data_frame_is_no_object():
    own = pd.DataFrame({"label": [3, 4], "v": [1.0, 2.0]})
    own.loc["Total"] = own.sum()
    with pytest.warns(UserWarning, match="Total"):
        table = rm.measured_table(worked.result(), table_a=own).dropna(subset="v_a")
    assert dict(zip(table["label_a"], table["v_a"])) == {3: 1, 4: 2}

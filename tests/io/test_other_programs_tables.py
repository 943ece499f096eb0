"""Tables laid out as Fiji and QuPath export them."""

from dataclasses import replace
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import worked

import napari_regionmatch as rm

MEANS = {3: 10.5, 17: 20.25}


def joined(tmp_path, text, matching=None, **options):
    (tmp_path / "own.csv").write_text(text, "utf-8")
    matching = matching or replace(worked.result(), metadata={"name_a": "monday.ome.tif"})
    table = rm.measured_table(matching, table_a=tmp_path / "own.csv", **options).dropna(subset="Mean_a")
    return dict(zip(table["label_a"], table["Mean_a"]))


def qupath(*rows, label=True):
    lines = [["Image", "Object ID", "Name", "Classification", "Centroid X µm", "Mean", "label"]]
    lines += [
        [image, UUID(int=k), name, "one-to-one", 1.5, mean, name and f"{name}.0"]
        for k, (image, name, mean) in enumerate(rows)
    ]
    return "\n".join("\t".join(map(str, line if label else line[:-1])) for line in lines)


@pytest.mark.parametrize(
    "labels", [("17", "3"), ("a.tif:17", "a.tif:3"), ("a:17:c:1/2 - a", "a:3:c:1/2 - a")]
)
def test_fiji_joins_by_the_name_of_the_roi(tmp_path, labels):
    assert joined(tmp_path, " ,Label,Mean\n1,{},20.250\n2,{},10.500\n".format(*labels)) == MEANS


@pytest.mark.parametrize(
    "text",
    [
        " ,Mean\n3,10.5\n17,20.25",
        " \tMean\n3\t10.5\n17\t20.25",
        " ,Label,Mean\n3,a.tif,10.5\n17,a.tif,20.25",
        " ,Label,Mean\n3,a.tif:0003-0017,10.5\n17,a.tif:0017-0003,20.25",
        " ,Label,Mean\n3,a.tif:1,10.5\n17,a.tif:1,20.25",
    ],
)
def test_fijis_row_numbers_are_ids_only_if_the_user_says_so(tmp_path, text):
    with pytest.raises(ValueError, match="--id-column"):
        joined(tmp_path, text)
    assert joined(tmp_path, text, id_column="column 1") == MEANS


@pytest.mark.parametrize("label", ["", "a.tif"])
def test_fijis_summary_is_no_object(tmp_path, label):
    text = f" ,Label,Mean\n3,{label},10.5\n4,Mean,10.5\n5,SD,0\n6,Min,10.5\n7,Max,10.5\n"
    with pytest.warns(UserWarning, match="Summary rows"):
        assert joined(tmp_path, text, id_column="column 1") == {3: 10.5}


def test_a_well_with_a_field_is_no_fiji_label(tmp_path):
    assert joined(tmp_path, "label,id,Mean\nB2:17,3,10.5\nB2:3,17,20.25") == MEANS


def test_qupath_joins_by_label_or_by_a_chosen_name(tmp_path):
    rows = ("x.czi", 17, 20.25), ("x.czi", 3, 10.5)
    assert joined(tmp_path, qupath(*rows)) == MEANS
    with pytest.raises(ValueError, match="--id-column"):
        joined(tmp_path, qupath(*rows, label=False))
    assert joined(tmp_path, qupath(*rows, label=False), id_column="name") == MEANS
    with pytest.warns(UserWarning, match="no label are left out: 1, from line 2"):
        assert joined(tmp_path, qupath(("x.czi", "", 99), *rows)) == MEANS


def test_only_this_images_rows_are_joined(tmp_path):
    rows = ("friday.tif", 3, 99), ("friday.tif", 900, 99), ("monday.tif", 17, 20.25), ("monday.tif", 3, 10.5)
    assert joined(tmp_path, qupath(*rows)) == MEANS
    with pytest.raises(ValueError, match=r"several images \(day1.tif, day2.tif\)"):
        joined(tmp_path, qupath(("day1.tif", 3, 1), ("day2.tif", 17, 2)))


def test_the_names_of_nested_rois_give_their_level(tmp_path):
    fine = worked.masks()[0]
    tree = rm.build_tree(labels=[np.where(fine, np.where(fine < 100, 3, 5), 0), fine])
    (tmp_path / "own.csv").write_text(" ,Label,Mean\n1,a.tif:level1-3,1\n2,a.tif:level0-3,2\n")
    table = rm.measured_table(rm.Matching(tree, tree), table_a=tmp_path / "own.csv").dropna(subset="Mean_a")
    assert sorted(table[["level", "label_a", "Mean_a"]].to_numpy().tolist()) == [[0, 3, 2], [1, 3, 1]]


def test_a_data_frame_of_fijis_table_joins_too():
    own = pd.DataFrame({" ": [1, 2], "Label": ["a.tif:17", "a.tif:3"], "Mean": [20.25, 10.5]})
    table = rm.measured_table(worked.result(), table_a=own).dropna(subset="Mean_a")
    assert dict(zip(table["label_a"], table["Mean_a"])) == MEANS

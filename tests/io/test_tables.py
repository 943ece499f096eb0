import csv
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
import worked
from skimage.measure import regionprops

import napari_regionmatch as rm
from napari_regionmatch.io.tables import write_table

CLEAN = "label,GFP µM,note\n3,1.5,bright\n17,,007\n900,-2.25,\n"


def joined(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "own.csv").write_bytes(text.encode(encoding))
    table = rm.measured_table(worked.result(), table_a=tmp_path / "own.csv", **options)
    return table.dropna(subset="label_a").drop_duplicates("label_a").set_index("label_a")


def test_measurements_agree_with_regionprops():
    matching = worked.result()
    table = rm.measured_table(matching)
    pd.testing.assert_frame_equal(table.iloc[:, :7], matching.table())
    for region in regionprops(worked.masks()[1], matching.tree_b.image[..., 0], spacing=(0.5, 0.25)):
        row = table[table["label_b"] == region.label].iloc[0]
        found = row[["area_b", "y_b", "x_b", "mean_intensity_b", "std_intensity_b"]].tolist()
        assert found == pytest.approx(
            [region.area, *region.centroid, region.intensity_mean, region.intensity_std]
        )
        assert row["unit_b"] == "µm"
    assert table.loc[table["kind"] == "only-a", "area_b"].isna().all()


def test_a_balls_length_is_its_diameter():
    ball = np.linalg.norm(np.indices((21, 41, 41)).T * [2, 1, 1] - 20, axis=-1).T < 15
    tree = rm.build_tree(labels=ball, spacing=(2, 1, 1))
    row = rm.measured_table(rm.Matching(tree, tree)).iloc[0]
    expected = [4 / 3 * np.pi * 15**3, 20, 30, 30]
    assert row[["volume_a", "z_a", "length_a", "width_a"]].tolist() == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8"),
        ("Cells of day 1, by label\n\n" + CLEAN.replace("\n", "\n,,\n"), "utf-8"),
        (CLEAN.replace("label", " LABEL ").replace(",", " , "), "utf-8"),
        (CLEAN.replace("label", "Object Number").replace("\n", ",\n"), "utf-8"),
        (CLEAN.replace("\n3,", "\n0,9,background\n3.0,").replace("17,,", "17,NA,"), "utf-8"),
    ],
)
def test_own_tables_as_people_save_them(tmp_path, text, encoding):
    table = joined(tmp_path, text, encoding)
    assert table["GFP µM_a"].dropna().to_dict() == {3: 1.5, 900: -2.25}
    assert table["note_a"].dropna().to_dict() == {3: "bright", 17: "007"}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('label,v\n3,"1,234.5"\n17,2', [1234.5, 2]),
        ("label;v\n3;1.234,5\n17;2", [1234.5, 2]),
        ("label;v\n3;1 234,5\n17;1,234", [1234.5, 1.234]),
        ("label\tv\n3\t1,234\n17\t2", ["1,234", "2"]),
        ("label;v\n3;1.200\n17;2", ["1.200", "2"]),
        ("label;v;w\n3;1.200;0.5\n17;2;1", [1.2, 2]),
        ("label;v;w\n3;1,200;0.5\n17;2;1", ["1,200", "2"]),
        ("label\tv\tw\n3\t1,234\t0,5\n17\t2\t1", [1.234, 2]),
        ("label,v\n3,4E10\n17,2E5", ["4E10", "2E5"]),
        ("label,v\n3,4E+10\n17,2E5", [4e10, 2e5]),
        ("label,v\n3,None\n17,NA", ["None", "NA"]),
        ("label,v\n3,12345678901234567\n17,NA\n900,1", [12345678901234567, 1]),
        ("label,v\n3,0.12345678901234567\n17,1.10", [0.12345678901234567, 1.1]),
        ("# label v\n3.000000000000000000e+00 1.5e-01\n1.700000000000000000e+01 2", [0.15, 2]),
    ],
)
def test_numbers_are_converted_only_where_they_are_unambiguous(tmp_path, text, values):
    assert joined(tmp_path, text)["v_a"].dropna().tolist() == values


def test_workbooks_and_data_frames(tmp_path):
    own = pd.DataFrame({"label": [6, 5], "area": [0.5, 7.25]})
    own.to_excel(tmp_path / "own.xlsx", index=False, startrow=2, startcol=1)
    for given in (tmp_path / "own.xlsx", own, own.set_index("label")):
        table = rm.measured_table(worked.result(), table_b=given).query("kind == 'split'")
        assert table[["label_b", "own_area_b", "area_b"]].to_numpy().tolist() == [[5, 7.25, 2], [6, 0.5, 2]]


def test_large_ids_and_a_chosen_id_column(tmp_path):
    table = joined(tmp_path, f"label,cell,v\n3,{worked.BIG},1\n", id_column="cell")
    assert table["v_a"].dropna().to_dict() == {worked.BIG: 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cell,v\n3,1", "header row with a column named label"),
        ("", "header row"),
        ("label,v\n3,1\n3,2", "3 comes twice"),
        ("label,v\n3,1\nlost,2", "Line 3.*'lost'"),
        ("label;v\n1.000;1", "Line 2.*'1.000'"),
        ("label,v\n3,1,5", "Line 2.*more cells"),
        ("label,v,v\n3,1,5", "two columns named 'v'"),
        ("label,id\n3,17", "--id-column"),
        ("label,id\n3,17\n17?,3", "--id-column"),
        ("label,v\n1,1\n2,1\n3,1", "2 of the 3 ids.*another mask"),
        ('label,v\n3,"open\n17,2\n', "quot"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        joined(tmp_path, text)


def test_text_cannot_run_as_a_formula(tmp_path):
    write_table(tmp_path / "x.csv", pd.DataFrame({"=a": ["=1+1", "@x", "-1,5", None], "b": [-1, 2, 3, 4]}))
    assert (tmp_path / "x.csv").read_text() == "'=a,b\n'=1+1,-1\n'@x,2\n\"-1,5\",3\n,4\n"


TYPED = ["γH2AX", "≥5", "4E10", "None", "NA", "007", "1700000000.125", "12345678901234567", "1.10", "-1E-5"]
TYPED += ["123456789012345678901", "0.12345678901234567", "TRUE", "+/-", "-inf"]


def through_our_csv(tmp_path, own):
    write_table(tmp_path / "out.csv", rm.measured_table(worked.result(), table_a=own, as_typed=True))
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["label_a"]: row for row in csv.DictReader(file)}


@pytest.mark.filterwarnings("ignore:.*copied as text")
@pytest.mark.parametrize("neighbour", ["2.5", "2", ""])
@pytest.mark.parametrize("kind", ["csv", "xlsx", "frame"])
def test_values_come_back_as_typed(tmp_path, kind, neighbour):
    own = pd.DataFrame({"label": [3, 17]} | {f"v{k}": [value, neighbour] for k, value in enumerate(TYPED)})
    own.to_csv(tmp_path / "own.csv", index=False)
    own.to_excel(tmp_path / "own.xlsx", index=False)
    rows = through_our_csv(tmp_path, own if kind == "frame" else tmp_path / f"own.{kind}")
    assert [rows["3"][f"v{k}_a"] for k in range(len(TYPED))] == TYPED
    assert {rows["17"][f"v{k}_a"] for k in range(len(TYPED))} == {neighbour}


def test_decimal_commas_keep_their_digits(tmp_path):
    (tmp_path / "own.csv").write_text("label;v\n3;1.234,50\n17;NA")
    rows = through_our_csv(tmp_path, tmp_path / "own.csv")
    assert (rows["3"]["v_a"], rows["17"]["v_a"]) == ("1234.50", "NA")


def test_numbers_of_a_data_frame_are_not_rounded(tmp_path):
    own = pd.DataFrame(
        {"label": [3], "t": [1700000000.125], "n": [12345678901234567], "f": np.float32([0.1])}
    )
    row = through_our_csv(tmp_path, own)["3"]
    assert (row["t_a"], row["n_a"], row["f_a"]) == ("1700000000.125", "12345678901234567", "0.1")


def test_excel_cells_come_back_as_shown_but_not_rounded(tmp_path):
    cells = [(7, "000"), (1.1, "0.00"), (1.256, "0.0"), (date(2024, 3, 1), "d.m.yy"), ("#DIV/0!", "General")]
    book = openpyxl.Workbook()
    book.active.append(["label", *"abcde"])
    book.active.append([3, *(value for value, _ in cells)])
    for cell, (_, shown) in zip(book.active[2][1:], cells):
        cell.number_format = shown
    book.save(tmp_path / "own.xlsx")
    row = through_our_csv(tmp_path, tmp_path / "own.xlsx")["3"]
    assert [row[f"{name}_a"] for name in "abcde"] == ["007", "1.10", "1.256", "2024-03-01", "#DIV/0!"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("note", ["é", "µm²", "–", "€ 5", "Größe"])
def test_a_single_letter_beyond_ascii(tmp_path, note, encoding):
    assert joined(tmp_path, f"label,note\n3,{note}\n", encoding)["note_a"][3] == note


def test_excel_is_told_the_encoding_where_it_matters(tmp_path):
    for text, expected in (("µm", b"\xef\xbb\xbfunit\n\xc2\xb5m\n"), ("px", b"unit\npx\n")):
        write_table(tmp_path / "x.csv", pd.DataFrame({"unit": [text]}))
        assert (tmp_path / "x.csv").read_bytes() == expected


def test_a_column_of_numbers_with_a_stray_cell_is_named(tmp_path):
    with pytest.warns(UserWarning, match=r"Line 4.*'\(2.5\)'.*v is copied as text"):
        assert joined(tmp_path, "label,v\n3,1\n17,2\n900,(2.5)")["v_a"][900] == "(2.5)"


def with_channels(names, own=None):
    """The first row, where channel k is k + 1 throughout."""
    image = np.ones((24, 32, len(names))) * (1 + np.arange(len(names)))
    tree = rm.build_tree(image, labels=worked.masks()[0], channel_axis=-1)
    matching = rm.Matching(tree, tree, metadata={"channels_a": names})
    row = rm.measured_table(matching, table_a=own).query("label_a == 3").iloc[0]
    return {name[15:-2]: value for name, value in row.filter(regex="^mean_intensity.*_a$").items()}


@pytest.mark.parametrize(
    ("names", "means"),
    [
        (["DAPI"], {"": 1, "DAPI": 1}),
        (["CD8", "DAPI"], {"0": 1, "1": 2, "CD8": 1, "DAPI": 2}),
        (["", "=1+1"], {"0": 1, "1": 2, "=1+1": 2}),
        (["1", "488"], {"0": 1, "1": 2, "1_0": 1, "488": 2}),
        (["0", "1"], {"0": 1, "1": 2}),
        (["A", "A", "A_1"], {"0": 1, "1": 2, "2": 3, "A": 1, "A_1_1": 2, "A_1": 3}),
    ],
)
def test_channels_have_columns_by_number_and_by_name(names, means):
    assert with_channels(names) == pytest.approx(means)


def test_an_own_column_named_like_a_channels_keeps_its_name():
    own = pd.DataFrame({"label": [3], "mean_intensity_DAPI": [99]})
    assert with_channels(["DAPI"], own) == pytest.approx({"": 1, "DAPI": 99})

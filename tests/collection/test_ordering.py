from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from worked import regionmatch, sample

from napari_regionmatch.cli.wildcards import expanded
from napari_regionmatch.collection.ordering import in_name_order, intended_order, partners


def paths(words):
    return [Path(f"{word}.tif") for word in words.split()]


@pytest.mark.parametrize(
    "right",
    [
        "day1 day2 day10",
        "day1_baseline day2_drug day10_washout",
        "day1/mask day2/mask day10/mask",
        "t0.25h t0.5h t1h t1.5h t10.0h",
        "t0,25 t0,5 t2 t10",
        "s1.1 s1.2 s1.10 s2.1",
        "t-10 t-5 t0 t+5 t10",
        "z_-10 z_-2.5 z_-1",
        "img-1 img-2 img-10",
        "t30s t5min t45min t2h t1d",
        "2023-12-31 2024-1-5 2024-01-15 2024-10-02",
        "2023.12.31 2024.01.05 2024.01.15",
        "31.12.2023 02.01.2024 01.02.2024",
        "12-31-2023 01-02-2024 02-01-2024",
        "m_31122023 m_02012024 m_01022024",
        "28Dec2023 5Jan2024 12Jan2024 1Feb2024",
        "Jan5 Jan12 Feb1 April3",
    ],
)
def test_a_folder_a_wildcard_and_the_typed_order_agree(right):
    right = paths(right)
    for given in (right, sorted(right, key=str)):
        assert [given[k] for k in intended_order(given)] == right
        assert [given[k] for k in in_name_order(list(map(str, given)))] == right


@pytest.mark.parametrize("typed", ["day3 day1 day2", "day10 day2 day1", "pre post", "100nM 1uM", "E18 P0 P7"])
def test_a_typed_order_is_kept(typed):
    assert intended_order(paths(typed)) == list(range(len(typed.split())))


def test_dates_that_read_both_ways_are_asked_about():
    with pytest.raises(ValueError, match="day or the month"):
        intended_order(paths("01-03-2024 05-02-2024"))


@pytest.mark.parametrize(
    ("masks", "others", "right"),
    [
        ("d10_m d1_m d2_m", "d1 d10 d2", "d10 d1 d2"),
        ("d2_m d1_m d10_m", "d01_pre d02_drug d10_wash", "d02_drug d01_pre d10_wash"),
        ("pre_masks post_masks", "post pre", "pre post"),
        ("p1_d1/m p1_d10/m p1_d2/m", "d1 d2 d10", "d1 d10 d2"),
        ("d10 d1 d2", "wash base drug", "wash base drug"),
        ("m3 m1 m2", "i2 i3 i1", "i2 i3 i1"),
        ("d1 d2 d10", "a b c", "a b c"),
    ],
)
def test_files_stay_with_their_masks(masks, others, right):
    assert partners(paths(masks), paths(others)) == paths(right)


@pytest.mark.parametrize(("masks", "others"), [("d1 d10 d2", "a b c"), ("m1 m2 m3", "i3 i1 i2")])
def test_a_doubtful_pairing_is_asked_about(masks, others):
    with pytest.raises(ValueError, match="--as-typed"):
        partners(paths(masks), paths(others))


def test_wildcards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p [1]").mkdir()
    for name in ("d10.tif", "d2.tif", "d[2].npy", "d2.npy", "p [1]/x.tif"):
        Path(name).touch()
    assert expanded(["d*.tif", "d[2].npy", "d[12].tif", "none*"]) == [
        *("d2.tif", "d10.tif", "d[2].npy", "d2.tif", "none*")
    ]
    assert expanded(["p [1]/*.tif", "--out", "d?.tif"]) == [str(Path("p [1]/x.tif")), "--out", "d?.tif"]


@pytest.mark.parametrize(
    ("words", "days"),
    [
        ("d*_m.tif --images d*_i.tif --tables d1.csv d10.csv d2.csv", [1, 2, 10]),
        ("d10_m.tif d1_m.tif d2_m.tif --images d*_i.tif --tables *.csv", [1, 2, 10]),
        ("d2_m.tif d1_m.tif d10_m.tif --images d*_i.tif --tables *.csv", [2, 1, 10]),
        ("d10_m.tif d2_m.tif --images d10_i.tif d2_i.tif --tables d10.csv d2.csv --as-typed", [10, 2]),
    ],
)
def test_a_series_keeps_its_lists_together_also_when_run_again_among_them(tmp_path, monkeypatch, words, days):
    monkeypatch.chdir(tmp_path)
    mask = sample().labels_a
    for day in days:
        tifffile.imwrite(f"d{day}_m.tif", own := np.where(mask, mask + 1000 * day, 0))
        tifffile.imwrite(f"d{day}_i.tif", np.full(mask.shape, day, np.uint8))
        pd.DataFrame({"label": np.unique(own)[1:], "day": day}).to_csv(f"d{day}.csv", index=False)
    for _ in range(2):
        assert regionmatch(f"series {words} --out .") == 0
        objects = pd.read_csv("objects.csv")
        expected = np.take(days, objects["image"])
        for values in (objects["label"] // 1000, objects["mean_intensity"], objects["day"]):
            assert values.tolist() == expected.tolist()

from dataclasses import replace
from pathlib import Path

import geff_spec
import numpy as np
import pandas as pd
import pytest
import tifffile
import worked
import zarr
from worked import linked, regionmatch, sample

import napari_regionmatch as rm


def by_hand(ids, links):
    """A series from each image's ids and each pair's links."""
    trees = [rm.build_tree(labels=np.array([[0, *own]] * 2)) for own in ids]
    matchings = {(a, b): linked(trees[a], trees[b], rows) for (a, b), rows in links.items()}
    return rm.Series(trees, list("abcd")[: len(ids)], matchings)


def rows(series):
    return series.table()[list(series.names)].fillna(0).to_numpy().tolist()


def lineage(series):
    return series.lineage()[["parent", "child", "image", "kind"]].to_numpy().tolist()


def test_a_gap_is_bridged_but_neighbours_decide_first():
    series = by_hand(
        [[1, 2, 3], [5], [7, 8, 9]], {(0, 1): [(1, 5)], (1, 2): [(5, 7)], (0, 2): [(1, 9), (2, 8)]}
    )
    assert rows(series) == [[1, 5, 7], [2, 0, 8], [3, 0, 0], [0, 0, 9]]
    assert series.renumbered(2)[0].tolist() == [0, 1, 2, 4]
    assert "1 in all of them, 1 bridged" in series.summary()


def test_splits_and_merges_begin_identities_and_keep_all_parents():
    series = by_hand([[1, 2, 3], [4, 5, 6]], {(0, 1): [(1, 4), (1, 5), (2, 6), (3, 6)]})
    assert lineage(series) == [[1, 4, 1, "split"], [1, 5, 1, "split"], [2, 6, 1, "merge"], [3, 6, 1, "merge"]]
    data, graph = series.tracks()
    assert graph == {4: [1], 5: [1], 6: [2, 3]}
    assert data[4].tolist() == [5, 1, 0.5, 2]


def test_cells_that_one_image_fuses_come_back_as_themselves():
    links = {(0, 1): [(1, 5), (2, 5)], (1, 2): [(5, 7), (5, 8)], (0, 2): [(1, 8), (2, 7)]}
    series = by_hand([[1, 2], [5], [7, 8]], links)
    assert rows(series) in ([[1, 5, 8], [2, 0, 7]], [[1, 0, 8], [2, 5, 7]])
    assert lineage(series) == []


def cut_once():
    links = {(0, 1): [(1, 2), (1, 3)], (1, 2): [(2, 4), (3, 4)], (0, 2): [(1, 4)]}
    return by_hand([[1] * 5, [2] * 2 + [3] * 3, [4] * 5], links)


def test_the_pieces_of_a_cell_that_one_image_cuts_share_its_identity():
    series = cut_once()
    assert rows(series) == [[1, 3, 4]] and lineage(series) == []
    assert series.renumbered(1)[0].tolist() == [0] + [1] * 5
    assert series.objects()["piece"].tolist() == [False, True, False, False]
    assert len(series.tracks()[0]) == 3 and len(series.graph()[1]) == 2


def test_a_newborn_that_is_cut_is_one_daughter():
    links = {(0, 1): [(1, 2), (1, 3), (1, 4)], (1, 2): [(2, 5), (3, 6), (4, 6)], (0, 2): [(1, 5), (1, 6)]}
    series = by_hand([[1] * 6, [2, 2, 2, 3, 3, 4], [5, 5, 5, 6, 6, 6]], links)
    assert rows(series) == [[1, 0, 0], [0, 2, 5], [0, 3, 6]] and len(lineage(series)) == 2


def test_no_other_image_overrules_the_user():
    series = cut_once()
    pinned = replace(series, matchings=series.matchings | {(0, 1): rm.accept(series.matchings[0, 1], 1)})
    assert [row[3] for row in lineage(pinned)] == ["split", "split", "merge", "merge"]


def test_a_cell_that_buds_stays_itself():
    series = by_hand([[1] * 10, [2] * 9 + [3]], {(0, 1): [(1, 2), (1, 3)]})
    assert rows(series) == [[1, 2], [0, 3]]
    assert lineage(series) == [[1, 2, 1, "split"]] and series.tracks()[1] == {}


def test_a_missed_cell_is_no_daughter_of_its_neighbour():
    links = {(0, 1): [(1, 3)], (1, 2): [(3, 4), (3, 5)], (0, 2): [(1, 4), (2, 5)]}
    assert rows(by_hand([[1, 2], [3], [4, 5]], links)) == [[1, 3, 4], [2, 0, 5]]


def test_a_daughter_that_is_missed_once_is_no_piece_of_her_sister():
    links = {(0, 1): [(1, 2), (1, 3)], (1, 2): [(2, 4)], (2, 3): [(4, 5)]}
    series = by_hand([[1], [2, 3], [4], [5, 6]], links | {(0, 2): [(1, 4)], (1, 3): [(2, 5), (3, 6)]})
    assert rows(series) == [[1, 0, 0, 0], [0, 2, 4, 5], [0, 3, 0, 6]]
    assert lineage(series) == [[1, 2, 1, "split"], [1, 3, 1, "split"]]


def test_a_grandchild_is_not_taken_for_its_grandmother():
    links = {(0, 1): [(1, 2), (1, 3)], (1, 2): [(2, 4), (2, 5)], (0, 2): [(1, 4)]}
    assert rows(by_hand([[1], [2, 3], [4, 5]], links))[0] == [1, 0, 0]


def test_a_division_during_a_gap():
    series = by_hand([[1, 2], [], [4, 5]], {(0, 1): [], (1, 2): [], (0, 2): [(2, 4), (2, 5)]})
    assert lineage(series) == [[2, 3, 2, "split"], [2, 4, 2, "split"]]


def days():
    """One field, turned each day, with ids raised by 1000 a day. The second day lacks every tenth cell."""
    first = sample().labels_a
    seen = [first, np.where(first % 10, first, 0), first, first]
    return [np.rot90(np.where(mask, mask + 1000 * day, 0), day) for day, mask in enumerate(seen)]


def test_a_turned_series_on_a_cluster(scheduler):
    series = rm.match_series(days(), scheduler=scheduler)
    expected = [[k, (k + 1000) * (k % 10 > 0), k + 2000, k + 3000] for k in np.unique(days()[0])[1:]]
    assert rows(series) == expected
    np.testing.assert_allclose(series.mapping(3)([100, 60]), [60, 155], atol=0.5)
    np.testing.assert_allclose(series.mapping(3).inverse([60, 155]), [100, 60], atol=0.5)
    assert len(rm.match_series(days()[:3], gap=0).table()) > len(expected)


def test_a_spoilt_image_is_stepped_over():
    first, _, third, _ = days()
    series = rm.match_series([first, sample(1).labels_a, third], names=["x", "x", "y"])
    assert series.table().dropna(subset="y").eval("y - `x (0)`").eq(2000).sum() == len(np.unique(first)) - 1
    assert "No reliable match between x (0) and x (1)" in series.summary()
    with pytest.raises(ValueError, match="No chain"):
        series.mapping(1)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("days").mkdir()
    for k, (day, mask) in enumerate(zip((1, 2, 10, 11), days())):
        tifffile.imwrite(f"days/day{day}_masks.tif", mask)
        tifffile.imwrite(f"days/day{day}.tif", np.rot90(sample().image_a, k))
        pd.DataFrame({"label": np.unique(mask)[1:], "day": day}).to_csv(f"day{day}.csv", index=False)
    assert regionmatch("series days --images days --tables . --export aligned --out out") == 0
    wide, long = pd.read_csv("out/series.csv"), pd.read_csv("out/objects.csv")
    assert (wide["day11.tif"] - wide["day1.tif"] == 3000).all()
    assert (long["name"] == "day" + long["day"].astype(str) + ".tif").all()
    first = tifffile.imread("out/identities/000.tif")
    np.testing.assert_array_equal(tifffile.imread("out/identities/002.tif"), np.rot90(first, 2))
    assert (tifffile.imread("out/aligned_identities/003.tif") == first).mean() > 0.999
    assert np.corrcoef(tifffile.imread("out/aligned_images/003.tif").flat, sample().image_a.flat)[0, 1] > 0.99
    assert geff_spec.GeffMetadata.read("out/tracks.geff").directed
    assert zarr.open("out/tracks.geff/edges/ids").shape == (len(long) - len(wide), 2)

    globbed = [" ".join(sorted(map(str, Path().glob(pattern)))) for pattern in ("days/*masks*", "day*.csv")]
    assert regionmatch("series {} --tables {} --out globbed".format(*globbed)) == 0
    assert pd.read_csv("globbed/objects.csv")["day"].tolist() == long["day"].tolist()

    np.save("stack.npy", days())
    assert regionmatch("series stack.npy --out stacked") == 0
    assert pd.read_csv("stacked/series.csv")["stack.npy t=3"].tolist() == wide["day11.tif"].tolist()


@pytest.mark.parametrize(
    ("axes", "words", "tracking"),
    [
        ("TYX", "series stack.tif", True),
        ("TYX", "series stack.tif --no-tracking", False),
        ("TYX", "series stack.tif --settings off.yaml", False),
        ("TYX", "series stack.tif --settings other.yaml", True),
        ("ZYX", "series stack.tif", False),
        ("TYX", "match --labels-a stack.tif --labels-b stack.tif --time-a 0 --time-b 1", True),
        ("TYX", "match --labels-a stack.tif --labels-b copy.tif --time-a 0 --time-b 1", False),
    ],
)
def test_the_time_points_of_one_file_are_tracked(tmp_path, monkeypatch, axes, words, tracking):
    monkeypatch.chdir(tmp_path)
    for name in ("stack.tif", "copy.tif"):
        tifffile.imwrite(name, np.uint16([worked.masks()[0]] * 2), imagej=True, metadata={"axes": axes})
    Path("off.yaml").write_text("tracking: false")
    Path("other.yaml").write_text("fusions: false")
    assert regionmatch(f"{words} --out out") == 0
    (path,) = Path("out").glob("*.regionmatch")
    found = rm.load(path) if words.startswith("match") else rm.load_series(path).matchings[0, 1]
    assert found.settings.tracking == tracking


def test_empty_masks_give_empty_files(tmp_path):
    rm.write_series(rm.match_series(np.zeros((3, 8, 8), int)), tmp_path)
    assert pd.read_csv(tmp_path / "series.csv").empty


@pytest.mark.parametrize(
    ("images", "options", "cause"),
    [
        (np.eye(4)[None], {}, "at least two"),
        ([np.eye(4), np.ones((4, 4, 4))], {}, "differ"),
        ([np.eye(4)] * 2, {"gap": -1}, "gap"),
        ([np.eye(4)] * 2, {"names": ["a"]}, "1 names"),
        ([np.eye(4)] * 2, {"alined": True}, "aligned"),
    ],
)
def test_bad_input(images, options, cause):
    with pytest.raises(ValueError, match=cause):
        rm.match_series(images, **options)


def test_the_summary_names_a_step_that_needs_a_look():
    found = worked.with_patch()
    series = rm.Series([found.tree_a, found.tree_b], ["Mon", "Tue"], {(0, 1): found})
    assert "Expect 26.4 of the 264 links to be wrong" in series.summary()
    assert f"Between Mon and Tue: {found.warning}. A patch of 36 objects" in series.summary()
    table = series.table()  # the confidence of an identity is that of its links alone
    assert table["confidence"].isna().equals(table["images"] == 1)

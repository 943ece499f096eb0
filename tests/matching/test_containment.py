"""What lies inside what, where every object's host was planted."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from worked import regionmatch

import napari_regionmatch as rm
from benchmarks import containment
from benchmarks.containment import foci_in_nuclei, nuclei_in_cells
from napari_regionmatch.matching import edits

NUCLEI, FOCI, TRUE = foci_in_nuclei(np.random.default_rng(0))
LEFT, RIGHT = np.s_[2:18, 2:20], np.s_[2:18, 20:38]


def links(matching):
    return set(matching.table()[["label_a", "label_b"]].dropna().itertuples(False, None))


def match(a, b, **options):
    return rm.match(rm.build_tree(labels=a), rm.build_tree(labels=b), **options)


@pytest.fixture(scope="module")
def worked():
    """Focus 1 is in cell 7, focus 2 is three quarters in it and else in cell 8, and focus 3 is in neither."""
    cells, foci = np.zeros((2, 30, 40), int)
    cells[LEFT], cells[RIGHT] = 7, 8
    foci[5:8, 5:8], foci[10:14, 17:21], foci[23:26, 10:13] = 1, 2, 3
    return match(cells, foci, inside=True)


def test_a_worked_example(worked):
    table = worked.table()
    assert table["kind"].tolist() == ["split", "split", "only-a", "only-b"]
    assert links(worked) == {(7, 1), (7, 2)}
    assert table["confidence"].tolist() == pytest.approx([1, 27 / 28, 27 / 28, 1], abs=1e-3)
    assert worked.map_points([3, 4]) == pytest.approx([3, 4])


def test_nothing_is_claimed_of_the_guests_of_a_host_that_was_left_out(worked):
    table = rm.resolve(worked, roi_a=np.indices((30, 40))[1] >= 20).table().set_index("label_b")
    assert table.loc[[1, 2], "confidence"].isna().all() and table.loc[3, "confidence"] == 1


def test_corrections_touch_one_guest_and_survive_saving(worked, tmp_path):
    edits.join(edits.reject(worked, 1, label_b=2), 7, 3).save(tmp_path / "result")
    assert links(rm.resolve(rm.load(tmp_path / "result"))) == {(7, 1), (7, 3)}
    assert links(rm.match(worked.tree_a, worked.tree_b, inside=True, pinned=[(7, 3)])) == {
        (7, 1),
        (7, 2),
        (7, 3),
    }
    assert links(rm.resolve(edits.confirm_unmatched(worked, label_b=1))) == {(7, 2)}


@pytest.mark.parametrize("planted", [foci_in_nuclei, nuclei_in_cells])
def test_nesting_is_noticed_in_either_order_but_not_between_strangers(planted):
    hosts, guests, true = planted(np.random.default_rng(1))
    assert links(match(hosts, guests)) == true
    assert {pair[::-1] for pair in links(match(guests, hosts))} == true
    assert not match(hosts, planted(np.random.default_rng(2))[1], aligned=True).reliable


def test_a_stack_with_one_side_calibrated():
    cells, nuclei, true = nuclei_in_cells(np.random.default_rng(0), shape=(40, 90, 90))
    trees = rm.build_tree(labels=cells[::2], spacing=(2, 1, 1)), rm.build_tree(labels=nuclei[::2])
    assert links(rm.match(*trees, inside=True)) == true


def test_grids_of_two_resolutions_and_centres():
    coarse = rm.build_tree(labels=NUCLEI[::2, ::2], spacing=2)
    assert links(rm.match(coarse, rm.build_tree(labels=FOCI), inside=True)) == TRUE
    spots = [np.argwhere(k == FOCI).mean(0) for k in range(1, FOCI.max() + 1)]
    assert links(rm.match(coarse, rm.build_tree(points=spots), inside=True)) == TRUE


def test_centres_and_polygons_in_polygons():
    triangle = np.array([[0, 0], [0, 40], [20, 0]]) + 1000.0
    cells = rm.build_tree(shapes=[triangle, triangle + 50], ids=["left", "right"])
    spots = np.array([[5, 28], [5, 32], [55, 55], [52, 70]]) + 1000.0
    for guests in (
        rm.build_tree(points=spots),
        rm.build_tree(shapes=[s + (triangle - 1010) / 50 for s in spots]),
    ):
        assert links(rm.match(cells, guests, inside=True)) == {("left", 1), ("right", 3), ("right", 4)}


def test_no_guests_is_an_answer():
    found = match(NUCLEI, 0 * FOCI, inside=True)
    assert found.reliable and found.counts["only-a"] == NUCLEI.max()


def test_what_has_no_inside_is_an_error():
    points, mask = rm.build_tree(points=np.eye(2)), rm.build_tree(labels=NUCLEI)
    for a, b in ((points, points), (mask, FOCI * 1.0), (mask, rm.build_tree(labels=np.stack([FOCI] * 6)))):
        with pytest.raises(ValueError, match="what lies inside what"):
            rm.match(a, b, inside=True)


def test_the_command_counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("nuclei.tif", NUCLEI.astype(np.uint16))
    tifffile.imwrite("foci.tif", FOCI.astype(np.uint16))
    regionmatch("match --labels-a nuclei.tif --labels-b foci.tif --inside --out o --export all")
    true = np.bincount([host for host, _ in TRUE], minlength=NUCLEI.max() + 1)[1:]
    assert pd.read_csv("o/counts.csv")["count"].tolist() == true.tolist() and 0 in true


def test_the_benchmark_runs(capsys):
    assert containment.main(["--pairs", "1", "--only", "nuclei in cells exact"])["F1"].min() > 0.99

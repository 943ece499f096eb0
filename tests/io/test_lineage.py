from dataclasses import replace

import numpy as np
import pytest
from worked import linked

import napari_regionmatch as rm
from napari_regionmatch.samples import growing_tissue


def worked_lineage():
    """1 has two daughters; 2 and 3 fuse; 4 reaches the border; 9 is new. B's pixels are twice as wide."""
    a = rm.build_tree(labels=np.pad([[1, 1, 2, 3, 3, 4]], ((1, 1), (1, 0))))
    b = rm.build_tree(labels=np.pad([[5, 5, 6, 7, 7, 7, 8, 9]], 1), spacing=(1, 2))
    return linked(a, b, [(1, 5), (1, 6), (2, 7), (3, 7), (4, 8)])


def test_the_table():
    table = worked_lineage().lineage()[["child", "parent", "daughters", "growth", "at_border"]]
    assert table.to_numpy().tolist() == [
        [5, 1, 2, 3, False],
        [6, 1, 2, 3, False],
        [7, 3, 1, 2, False],
        [8, 4, 1, 2, True],
    ]


def test_growth_needs_one_unit_and_a_lineage_needs_masks():
    found = worked_lineage()
    assert replace(found, metadata={"unit_a": "px", "unit_b": "µm"}).lineage()["growth"].isna().all()
    assert rm.Matching(found.tree_a, found.tree_b).lineage().empty
    with pytest.raises(ValueError, match="masks on both sides"):
        rm.Matching(found.tree_a, rm.build_tree(np.eye(9))).lineage()


def test_the_files_for_morphographx(tmp_path):
    assert rm.export(worked_lineage(), tmp_path, "morphographx", "lineage") == {}
    assert (tmp_path / "mgx_parents.csv").read_text() == "Label, Parent Label\n5,1\n6,1\n7,3\n8,4\n"
    assert (tmp_path / "mgx_growth.csv").read_text() == "Label,Value\n1,3\n3,2\n"
    assert (tmp_path / "mgx_daughters.csv").read_text() == "Label,Value\n1,2\n3,1\n"


def test_the_sample_gives_its_lineage_and_uneven_growth():
    sample = growing_tissue()
    table = rm.match(*(rm.build_tree(labels=mask) for mask in (sample.labels_a, sample.labels_b))).lineage()
    np.testing.assert_array_equal(np.unique(table[["parent", "child"]], axis=0), sample.links)
    assert table["growth"].max() > 2 * table["growth"].min() and {2, 4} <= set(table["daughters"])

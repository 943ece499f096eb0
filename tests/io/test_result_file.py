import json
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import worked

import napari_regionmatch as rm
from napari_regionmatch._files import atomic, write_archive
from napari_regionmatch.matching import edits
from napari_regionmatch.matching.result import fingerprints
from napari_regionmatch.matching.storage import VERSION


def assert_same(loaded, original):
    pd.testing.assert_frame_equal(rm.measured_table(loaded), rm.measured_table(original))
    for name in ("settings", "score", "reason", "warning", "metadata"):
        assert getattr(loaded, name) == getattr(original, name)
    for name in ("pinned", "rejected"):
        assert labelled(loaded, name) == labelled(original, name)
    for side in (0, 1):
        np.testing.assert_array_equal(loaded.masks(1)[side], original.masks(1)[side])


def labelled(matching, name):
    return [(matching.tree_a.labels[a], matching.tree_b.labels[b]) for a, b in getattr(matching, name)]


@pytest.fixture
def saved(tmp_path):
    worked.result().save(path := tmp_path / "x.regionmatch")
    return path


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_file_of_every_version_opens(version):
    loaded = rm.load(Path(__file__).parent / "saved" / f"version{version}.regionmatch")
    assert_same(loaded, worked.result())
    assert loaded.map_points([4, 5]).tolist() == [4, 7]


def lists():
    """Centres, polygons and overlapping footprints, of two objects each."""
    footprints = np.zeros((2, 6, 9))
    footprints[0, 1:3, 1:4], footprints[1, 1:3, 3:8] = [1, 1, 2], 1
    square, own = np.array([[0, 0], [0, 2], [2, 2], [2, 0]]), {"type": ["T", "B"], "CD3": [0.5, np.nan]}
    return (
        rm.build_tree(points=[[-1, 2], [4, 3]], sizes=[3, 5], ids=["007", "µ"], measurements=own),
        rm.build_tree(shapes=[square, 3 * square + 1], ids=[0, 9]),
        rm.build_tree(footprints=footprints),
    )


def test_a_file_of_version_2_keeps_every_kind_of_list():
    result = rm.load(Path(__file__).parent / "saved" / "version2_lists.regionmatch")
    table = rm.measured_table(result)[["label_a", "label_b", "area_a", "y_a", "type_a", "area_b", "x_b"]]
    assert table.round(6).to_numpy().tolist() == [["007", 0, 3, -1, "T", 4, 1], ["µ", 9, 5, 4, "B", 36, 4]]
    assert result.decisions().iloc[0, :2].tolist() == ["007", 0]
    series = rm.load_series(Path(__file__).parent / "saved" / "version2_series.regionmatch")
    assert series.table().iloc[:, -3:].to_numpy().tolist() == [["007", "0", "1"], ["µ", "9", "2"]]
    for loaded, tree in zip(series.trees, lists()):
        np.testing.assert_allclose(loaded.moments.centroid, tree.moments.centroid)
    assert series.trees[1].polygons.tolist() == lists()[1].polygons.tolist()
    assert [series.trees[2].mask(node).sum() for node in series.trees[2].nodes([1, 2])] == [6, 10]


def test_round_trip(saved):
    loaded = rm.load(saved)
    assert_same(loaded, worked.result())
    np.testing.assert_array_equal(loaded.tree_b.image, worked.result().tree_b.image)
    assert loaded.mapping.inverse([4, 7]).tolist() == [4, 5]
    assert np.load(saved, allow_pickle=False)["links"].shape == (6, 2)


def test_a_result_without_the_optional_members_keeps_its_fingerprint():
    """Folders of results record it, to tell which exports belong to which result."""
    loaded = rm.load(Path(__file__).parent / "saved" / "version1.regionmatch")
    assert [digest[:8] for digest in fingerprints(loaded)] == ["b7c74c2f", "e9459054", "b13c18b7"]


def test_the_warning_and_the_unmatched_are_kept_and_tell_results_apart(tmp_path):
    found = worked.with_patch()
    found.save(tmp_path / "x")
    assert_same(loaded := rm.load(tmp_path / "x"), found)
    assert loaded.summary() == found.summary() and fingerprints(loaded) == fingerprints(found)
    variants = found, replace(found, warning=""), replace(found, unmatched=None)
    assert len({fingerprints(variant)[2] for variant in variants}) == 3


def test_corrections_are_back_in_a_new_process(tmp_path):
    corrected = edits.join(edits.relink(worked.result(), 17, 9), 4, 9)
    corrected.save(path := tmp_path / "x.regionmatch")
    script = "import sys, napari_regionmatch as rm; m = rm.load(sys.argv[1]); "
    script += "print(m.table().to_json(), m.pinned.tolist(), m.rejected.tolist())"
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True).strip()
    assert (
        printed == f"{corrected.table().to_json()} {corrected.pinned.tolist()} {corrected.rejected.tolist()}"
    )


def test_a_refusal_between_volumes_without_masks_round_trips(tmp_path):
    tree = rm.build_tree(np.random.default_rng(0).random((10, 12, 14)))
    rm.Matching(tree, tree, reason="too plain").save(tmp_path / "no suffix")
    loaded = rm.load(tmp_path / "no suffix")
    assert (loaded.reliable, loaded.reason, loaded.mapping) == (False, "too plain", None)
    np.testing.assert_array_equal(loaded.tree_a.parents, tree.parents)


@pytest.mark.parametrize("name", ["mycells", "day1.5"])
def test_a_name_gets_the_extension(tmp_path, name):
    worked.result().save(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [f"{name}.regionmatch"]
    assert_same(rm.load(tmp_path / name), worked.result())


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_truncated(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(ValueError, match="truncated"):
        rm.load(saved)


def test_a_flipped_byte_is_refused_or_harmless(saved):
    whole = saved.read_bytes()
    for place in range(0, len(whole), 197):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            loaded = rm.load(saved)
        except ValueError as error:
            assert saved.name in str(error)
        else:
            np.testing.assert_array_equal(loaded.links, worked.result().links)


def test_foreign_missing_and_newer(tmp_path):
    (tmp_path / "text").write_text("label_a,label_b")
    np.savez(tmp_path / "arrays.npz", links=[1])
    write_archive(tmp_path / "model", "model", 1, {}, {})
    write_archive(tmp_path / "newer", "result", VERSION + 1, {}, {})
    write_archive(tmp_path / "hollow", "result", VERSION, {}, {})
    causes = {
        "text": "not a regionmatch result",
        "arrays.npz": "not a regionmatch result",
        "model": "model, not a result",
        "newer": "newer.*Upgrade",
        "hollow": "damaged",
        "absent": "no file",
        ".": "folder",
    }
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            rm.load(tmp_path / name)


def test_pickles_are_never_loaded(tmp_path):
    with zipfile.ZipFile(tmp_path / "x", "w") as archive:
        archive.writestr("header.json", json.dumps({"format": "regionmatch", "kind": "result", "version": 1}))
        with archive.open("links.npy", "w") as member:
            np.save(member, np.array([{}], object))
    with pytest.raises(ValueError, match="allow_pickle"):
        rm.load(tmp_path / "x")


def test_a_failed_write_leaves_the_old_file_whole(saved):
    with pytest.raises(ValueError):
        replace(worked.result(), confidence=np.array([{}] * 6)).save(saved)
    assert_same(rm.load(saved), worked.result())
    assert list(saved.parent.iterdir()) == [saved]


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    for name in ("first", "second"):
        with atomic(tmp_path / "store") as scratch:
            (scratch / name).mkdir(parents=True)
    with pytest.raises(ZeroDivisionError), atomic(tmp_path / "store") as scratch:
        (scratch / "third").mkdir(parents=True)
        raise ZeroDivisionError
    assert [path.name for path in tmp_path.rglob("*")] == ["store", "second"]

import npe2
import numpy as np
import pytest
from gui import click, current, key, links, selected, small_matching

import napari_regionmatch as rm
from napari_regionmatch.widgets.common import controls
from napari_regionmatch.widgets.plugins import write_result
from napari_regionmatch.widgets.view.showing import show


@pytest.mark.parametrize("only_selected", [False, True])
def test_file_save_and_open_keep_links_and_corrections(viewer, qtbot, tmp_path, only_selected):
    show(small_matching(), viewer)
    click(viewer, "A", 3)
    key("R")
    viewer.layers.selection.active = viewer.layers["B regions"]
    path = str(tmp_path / "saved.regionmatch")
    assert viewer.layers.save(path, selected=only_selected) == [path]
    assert len(rm.load(path).rejected) == 1

    viewer.layers.clear()
    qtbot.wait(10)
    viewer.open(path, plugin=None)  # as a drop does
    assert links(current(viewer)) == {(1, 11), (2, 12), (2, 13)}
    click(viewer, "B", 13)
    assert selected(viewer) == [{2}, {12, 13}]


def test_a_truncated_file_is_refused_by_name(viewer, tmp_path):
    small_matching().save(path := tmp_path / "cut.regionmatch")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=r"cut\.regionmatch is truncated"):
        viewer.open(path, plugin="napari-regionmatch")


def test_other_layers_are_saved_as_before(viewer, tmp_path):
    viewer.add_image(np.eye(8))
    assert viewer.layers.save(str(tmp_path / "x")) == [str(tmp_path / "x.tif")]
    viewer.add_labels(np.eye(8, dtype=int))
    assert not any(name.endswith(".regionmatch") for name in viewer.layers.save(str(tmp_path / "both")))
    viewer.add_shapes(np.eye(3, 2), shape_type="polygon")
    with pytest.raises(TypeError, match="Select a layer"):
        viewer.layers.save(str(tmp_path / "x.regionmatch"))


@pytest.mark.parametrize(
    "kinds", ["image", "labels", "image labels points", "shapes", "image shapes vectors"]
)
def test_the_writer_is_offered_only_with_shapes_or_points(viewer, kinds):
    writers = npe2.PluginManager.instance().iter_compatible_writers(kinds.split())
    ours = [writer for writer in writers if writer.command.startswith("napari-regionmatch")]
    assert len(ours) == ("shapes" in kinds or "points" in kinds)


def test_a_bare_name_gets_its_extension_and_replaces_nothing_unasked(viewer, tmp_path, monkeypatch):
    show(small_matching(), viewer)
    layers, bare = [viewer.layers["A regions"].as_layer_data_tuple()], str(tmp_path / "mycells")
    assert write_result(bare, layers) == [f"{bare}.regionmatch"]
    with pytest.raises(FileExistsError, match="full name"):
        write_result(bare, layers)
    monkeypatch.setattr(controls, "show_file_dialog", lambda *_: bare)
    monkeypatch.setattr(controls, "update_save_history", lambda _: None)
    assert controls.ask_for_file("Save", "matches.csv") == tmp_path / "mycells.csv"
    with pytest.raises(ValueError, match="full name"):
        controls.ask_for_file("Save", "result.regionmatch")

"""From Points layers, Shapes layers, stacks of footprints and their files to trees and results."""

import json

import npe2
import numpy as np
import pandas as pd
import pytest
import shapely
from gui import click, click_at, current, dock, key, links, run, selected, settle
from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from scipy import sparse

import napari_regionmatch as rm
from napari_regionmatch.samples import cell_pair
from napari_regionmatch.widgets.common import list_layers
from napari_regionmatch.widgets.common.jobs import BackgroundJob
from napari_regionmatch.widgets.common.list_inputs import ObjectsInput, guess_inputs
from napari_regionmatch.widgets.common.list_sources import in_one_frame

CENTRES = np.random.default_rng(0).permutation(np.argwhere(np.ones((6, 6))))[:12] * 7.0 + 6
STACK = np.exp(-((np.indices((48, 50)).transpose(1, 2, 0) - CENTRES[:, None, None]) ** 2).sum(-1) / 9)
STACK[STACK < 0.2] = 0


@pytest.fixture
def model(qapp):
    npe2.PluginManager.instance().discover()
    return ViewerModel()


def side_of(model, layer, *images, frame=None):
    side = ObjectsInput(model, "A", BackgroundJob())
    side.images.layers, side.lists.layers = images, [layer]
    side.ask(frame)
    return side


def tree_of(side):
    source = side.source()
    return source.tree(rm.Settings(), source.unit)


def opened(model, path):
    return tree_of(side_of(model, model.add_layer(Layer.create(*list_layers.list_layer(path)))))


def test_features_give_ids_sizes_and_measurements(model):
    features = {"label": ["x"] * 3, "cell_id": ["07", "7", "b"], "area": [1, 2, 4], "CD3": [5, 6, 7]}
    features |= {"x": 0, "y": 0}
    side = side_of(model, model.add_points(CENTRES[:3], features=pd.DataFrame(features), scale=(2, 3)))
    tree = tree_of(side)
    nodes = tree.nodes(["07", "7", "b"])
    assert tree.moments.centroid[nodes] == pytest.approx(CENTRES[:3] * (2, 3))
    assert tree.moments.area[nodes] == pytest.approx([6, 12, 24])
    assert tree.measurements["CD3"][nodes].tolist() == [5, 6, 7] and "x" not in tree.measurements
    side.ids.value, side.sizes.value = "", "CD3"
    tree = tree_of(side)
    assert tree.moments.area[tree.nodes([1, 2, 3])] == pytest.approx([30, 36, 42])
    side.ids.value = "label"
    with pytest.raises(ValueError, match=r"In 'Points'.* x comes more than once"):
        side.source()


@pytest.mark.parametrize(
    ("leading", "names", "frame", "ids", "ndim"),
    [
        ([0, 0, 5, 5], None, None, [1, 2, 3, 4], 3),
        ([3, 3, 3, 3], None, None, [1, 2, 3, 4], 2),
        ([0, 0, 5, 5], None, 1, [3, 4], 2),
        ([0, 0, 5, 5], "tyx", 0, [1, 2], 2),
        ([0, 0, 5, 5], "zyx", 1, [1, 2, 3, 4], 3),
    ],
)
def test_a_further_axis_is_depth_or_frames(model, leading, names, frame, ids, ndim):
    layer = model.add_points(np.c_[leading, CENTRES[:4]], axis_labels=names and tuple(names))
    tree = tree_of(side_of(model, layer, frame=frame))
    assert (sorted(tree.labels[:-1]), tree.ndim) == (ids, ndim)


def test_every_kind_of_shape_with_an_area_is_a_polygon(model):
    box = np.array([[0, 0], [0, 20], [10, 20], [10, 0]])
    layer = model.add_shapes([box, box + 5, box[:3]], shape_type=["rectangle", "ellipse", "polygon"])
    tree = tree_of(side_of(model, layer))
    assert tree.moments.area[tree.nodes([1, 2, 3])] == pytest.approx([200, 50 * np.pi, 100], rel=0.01)
    assert tree.moments.centroid[tree.nodes([2])[0]] == pytest.approx([10, 15])
    layer.add_paths(box)
    with pytest.raises(ValueError, match="Shape 4 is a path"):
        side_of(model, layer).source()


def test_points_lie_on_their_image_and_on_each_other_as_in_the_viewer(model):
    points = model.add_points([[1.0, 2]], features={"area": [1e-4]}, translate=(0.1, 0), units="mm")
    image = model.add_image(np.zeros((8, 9)), scale=(2, 2), translate=(100, 0), units="um")
    source = side_of(model, points, image).source()
    assert source.objects["points"] == pytest.approx(np.array([[500, 1000]]))
    assert source.objects["sizes"] == pytest.approx([25]) and source.backdrop.shape == (8, 9, 1)
    other = model.add_points([[0.0, 0]], scale=(1, 4), translate=(1, 2), units="mm")
    _, moved = in_one_frame([side_of(model, layer).source() for layer in (points, other)])
    assert moved.objects["points"] == pytest.approx(np.array([[0.9, 2]]))


def test_lists_are_guessed_but_a_few_landmarks_are_not(model):
    images = [model.add_image(np.random.default_rng(k).random((48, 50)), name=f"day {k}") for k in (1, 2)]
    marks = [model.add_points(CENTRES[:3]) for _ in range(2)]
    assert guess_inputs(model) == [([images[0]], [], []), ([images[1]], [], [])]
    stack, marks[0].data = model.add_image(STACK, name="day 1 footprints"), CENTRES
    assert guess_inputs(model) == [([images[1]], [], [marks[0]]), ([images[0]], [], [stack])]
    tree = tree_of(side_of(model, stack, images[0]))
    assert tree.moments.centroid[tree.nodes(np.arange(1, 13))] == pytest.approx(CENTRES)
    assert (tree.image[..., 0] == images[0].data).all()


@pytest.mark.parametrize("most", [10, 1])
def test_polygons_of_a_file_come_back_whole_from_their_layer(model, tmp_path, monkeypatch, most):
    monkeypatch.setattr(list_layers, "MAX_SHAPES", most)
    shapes = [shapely.box(0, 0, 90, 90) - shapely.box(10, 10, 30, 30), shapely.box(99, 0, 120, 9)]
    shapes[1] |= shapely.box(130, 20, 140, 30)
    rows = [{"type": "Feature", "id": f"0{k}", "geometry": x.__geo_interface__} for k, x in enumerate(shapes)]
    (path := tmp_path / "cells.geojson").write_text(json.dumps(rows))
    (layer,) = model.open(path, plugin=None)
    tree, read = tree_of(side_of(model, layer)), rm.read_shapes(path)
    assert shapely.equals(*(x.polygons[x.nodes(["00", "01"])] for x in (tree, read))).all()


def test_footprints_of_a_file_are_one_picture(model, tmp_path):
    matrix = sparse.csc_array(STACK.reshape(12, -1, order="F").T)
    parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape", "format")}
    np.savez(tmp_path / "a.npz", **parts, dims=(48, 50))
    tree = opened(model, tmp_path / "a.npz")
    assert model.layers["a"].data == pytest.approx(STACK.max(0))
    assert tree.moments.centroid[tree.nodes(np.arange(1, 13))] == pytest.approx(CENTRES)


def test_a_table_of_several_images_gets_an_axis_of_time(model, tmp_path):
    table = pd.DataFrame(CENTRES, columns=["Centroid Y µm", "Centroid X µm"])
    table = table.assign(ImageNumber=np.repeat([1, 2], 6), ObjectNumber=np.tile(np.arange(6) + 1, 2))
    table.assign(**{"Area µm^2": np.arange(12) + 1}).to_csv(tmp_path / "cells.csv", index=False)
    opened(model, tmp_path / "cells.csv")
    assert guess_inputs(model) == [([], [], list(model.layers))] * 2
    tree = tree_of(side_of(model, model.layers["cells"], frame=1))
    assert tree.moments.centroid[tree.nodes([1])[0]] == pytest.approx(CENTRES[6])
    assert tree.moments.area[tree.nodes([1, 6])] == pytest.approx([7, 12])


def test_napari_keeps_its_own_file_types(model, tmp_path):
    np.save(tmp_path / "a.npy", STACK)
    model.add_points(CENTRES).save(str(tmp_path / "a.csv"))
    layers = [model.open(tmp_path / name, plugin=None)[0] for name in ("a.npy", "a.csv")]
    assert [layer.source.reader_plugin for layer in layers] == ["napari"] * 2


def test_the_sample_is_matched_over_its_images_and_then_against_a_file(viewer, qtbot, tmp_path):
    viewer.open_sample("napari-regionmatch", "lists")
    widget, sample = dock(viewer), cell_pair()
    assert run(qtbot, widget) == ""
    outlines = viewer.layers["day 1 outlines"].data
    ids_a = [0, *(sample.labels_a[*x.mean(0).round().astype(int)] for x in outlines)]
    found, true = links(current(viewer)), {(a, f"cell-{b:03d}") for a, b in sample.links.tolist()}
    assert sum((ids_a[a], b) in true for a, b in found) > 0.95 * len(found) > 100
    assert (viewer.layers["B image"].data == sample.image_b).all()
    a, b = min(found)
    click(viewer, "B", b)
    assert a in selected(viewer)[0]

    centres = viewer.layers["day 2 centres"]
    table = centres.features.assign(down=centres.data[:, 0] - 9e4, across=centres.data[:, 1])
    table.to_csv(tmp_path / "far.csv", index=False)
    widget.b.images.choose()
    widget.b.open(tmp_path / "far.csv")
    settle(qtbot, widget)
    assert "--coordinates" in widget.job.message.value
    widget.b.file_options.value = "--coordinates across,down"
    QTest.keyClick(widget.b.file_options.native, Qt.Key.Key_Return)
    settle(qtbot, widget)
    left = viewer.add_shapes([[-1e5, -9], [-8e4, 300]], shape_type="rectangle")
    widget.rois[1].choose(left)
    inside = set(table["cell_id"][table["across"] < 300])
    widget.pins.value = "{}={}".format(*(pin := min(pair for pair in found if pair[1] in inside)))
    assert run(qtbot, widget) == "Held to 1 correction."
    assert pin in links(current(viewer))
    assert len(inside) / 2 < len(linked := {b for _, b in links(current(viewer))}) and linked <= inside


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_points_layer_with_an_axis_of_time_is_a_series(viewer, qtbot, ndim):
    first = np.c_[np.arange(12) % 2 * 30, CENTRES][:, -ndim:]
    points = np.concatenate([np.insert(first + 0.3 * k, 0, 10 + 2 * k, 1) for k in range(3)])
    names = [f"{time}-{k}" for time in "abc" for k in range(12)]
    viewer.add_points(
        points, features={"id": names}, axis_labels=("t", *"zyx"[-ndim:]), translate=[5] * (ndim + 1)
    )
    widget = dock(viewer, "Match a series")

    def at_rest():
        qtbot.waitUntil(lambda: not (widget.job.running or widget.view.busy), timeout=300_000)

    try:
        widget.run()
        at_rest()
        assert {*map(tuple, widget.series.table()[list(widget.series.names)].to_numpy())} == {
            (f"a-{k}", f"b-{k}", f"c-{k}") for k in range(12)
        }
        dots, place = viewer.layers["Series identities"], points[15] + 5
        viewer.dims.set_point(range(ndim - 1), place[:-2])
        viewer.reset_view()
        click_at(viewer, dots, dots.world_to_data(place))
        image, node = widget.session.in_hand
        assert widget.series.trees[image].names[node] == "b-3"
        key("R")
        at_rest()
        assert viewer.layers["Series identities"].features["identity"].nunique() == 13
    finally:
        widget.session.close()

"""Results on centres, polygons and footprints, painted and reviewed with clicks and keys."""

import numpy as np
import pytest
import shapely
from gui import click, click_at, current, key, links, selected
from napari.components import ViewerModel
from qtpy.QtCore import Qt

import napari_regionmatch as rm
from napari_regionmatch.layers.outlines import Tracer
from napari_regionmatch.widgets.view.result_view import ResultView
from napari_regionmatch.widgets.view.showing import opened_layers

CENTRES = np.array([[10.0, 10], [10, 30], [30, 12], [32, 33]])
SQUARE = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
IDS = ["007", "<b>", "aaab-1", "7"]


@pytest.fixture
def model(qapp):
    return ViewerModel()


def squares(centres, halves):
    offsets = np.indices((44, 44)).transpose(1, 2, 0) - centres[:, None, None]
    return np.abs(offsets).max(-1) <= np.reshape(halves, (-1, 1, 1))


def tree(kind, centres=CENTRES, halves=4, unit=1.0, origin=0.0):
    if kind == "footprints":
        return rm.build_tree(footprints=squares(centres, halves), ids=IDS)
    if kind == "shapes":
        corners = centres[:, None] + np.reshape(halves, (-1, 1, 1)) * SQUARE
        return rm.build_tree(shapes=corners * unit + origin, ids=IDS)
    return rm.build_tree(points=centres * unit + origin, ids=IDS)


def linked(a, b):
    """The first three ids with their namesakes."""
    return rm.Matching(a, b, np.c_[a.nodes(IDS[:3]), b.nodes(IDS[:3])], np.array([0.9, 0.2, 0.8]))


@pytest.mark.parametrize(
    ("first", "second", "unit", "origin"),
    [("points", "shapes", 0.002, -0.3), ("footprints", "points", 1, -5e4)],
)
def test_a_saved_result_is_reviewed_with_clicks_and_keys(viewer, tmp_path, first, second, unit, origin):
    linked(tree(first, unit=unit), tree(second, unit=unit, origin=origin)).save(tmp_path / "m")
    viewer.open(tmp_path / "m.regionmatch", plugin=None)
    click(viewer, "B", "007")
    assert selected(viewer) == [{"007"}, {"007"}]
    click(viewer, "A", "7", Qt.KeyboardModifier.ShiftModifier)
    key("N")
    assert selected(viewer) == [{"<b>"}, {"<b>"}]
    key("R")
    assert links(current(viewer)) == {("7", "007"), ("aaab-1", "aaab-1")}
    panel = next(iter(viewer.window.dock_widgets.values())).review
    cells = panel.table.model()
    assert {cells.index(row, 1).data() for row in range(cells.rowCount())} == {"", *IDS}


@pytest.mark.parametrize("kind", ["shapes", "footprints"])
def test_clicking_again_reaches_an_object_that_others_cover(viewer, kind):
    side = tree(kind, CENTRES[[0, 0, 0, 3]], [6, 3, 6, 4])
    layer = rm.show(linked(side, side), viewer, panel=False).layers["A regions"]
    picked = []
    for _ in range(4):
        click_at(viewer, layer, (10, 11))
        picked.extend(selected(viewer)[1])
    assert sorted(picked[:3]) == sorted(IDS[:3]) and picked[3] == picked[0]


def test_a_footprint_with_no_pixel_to_itself_has_its_own_box():
    side = tree("footprints", CENTRES[[0, 0, 3, 3]], [6, 3, 2, 2])
    boxes = Tracer(side).boxes[side.nodes(IDS)]
    assert boxes[:, :, 0].tolist() == [[4, 16], [7, 13], [30, 34], [30, 34]]


@pytest.mark.parametrize("unit", [0.001, 1000])
def test_centres_in_a_volume_show_and_are_picked_near_their_plane(model, unit):
    side = tree("points", np.c_[[0, 1, 40, 41], CENTRES], unit=unit)
    view = ResultView.of(rm.show(linked(side, side), model))
    layer, place = model.layers["A regions"], np.array([39, 30, 12]) * unit
    model.dims.set_point(0, place[0])
    assert layer.features["label"][layer.get_value(place, world=True)] == "aaab-1"
    view.click(place)
    assert selected(model) == [{"aaab-1"}, {"aaab-1"}]
    view.click(np.array([39, 10, 10]) * unit)
    assert selected(model) == [set(), set()]


def test_a_hole_is_no_part_of_a_polygon(model):
    ring = shapely.box(0, 0, 90, 90) - shapely.box(10, 10, 30, 30) | shapely.box(100, 0, 110, 10)
    side = rm.build_tree(shapes=[ring])
    view = ResultView.of(rm.show(rm.Matching(side, side, np.array([[0, 0]]), np.ones(1)), model))
    for place, inside in ((60, 70), True), ((20, 21), False), ((5, 104), True):
        view.click(np.array(place))
        assert (model.layers["A regions"].get_value(place)[0] is not None) == inside
        assert selected(model)[1] == ({1} if inside else set())


def test_many_polygons_are_dots_until_few_are_in_view(model):
    view = ResultView.of(rm.show(linked(tree("shapes"), tree("shapes")), model, max_outlines=2))
    assert (len(model.layers["A fills"].data), model.layers["A regions"].nshapes) == (4, 0)
    model.scene.camera.center, model.scene.camera.zoom = (30, 12), 100
    view.refresh(changed=False)
    view.finish()
    assert model.layers["A regions"].features["label"].tolist() == ["aaab-1"]


def test_dots_follow_filters_and_show_growth(model):
    view = ResultView.of(rm.show(linked(tree("points"), tree("shapes")), model))
    view.session.filter(confidence=(0.5, 1))
    view.finish()
    layer = model.layers["A regions"]
    assert dict(zip(layer.features["label"], layer.data.tolist())) == {"007": [10, 10], "aaab-1": [30, 12]}
    rm.show(linked(tree("shapes"), tree("shapes", halves=[4, 8, 2, 4])), model, heat_map="growth")
    assert sorted(model.layers["B growth"].features["value"]) == pytest.approx([0.25, 1, 4])
    layer = model.layers["B growth"]
    for lowest, values in (0.95, []), (0.5, [0.25, 1]):
        view.session.filter(confidence=(lowest, 1))
        view.finish()
        assert model.layers["B growth"] is layer and sorted(layer.features["value"]) == pytest.approx(values)
    assert layer.face_color[layer.features["value"].argmin()] == pytest.approx(layer.face_colormap.colors[0])


def test_a_result_on_centres_is_saved_from_its_layers_and_other_points_as_before(viewer, tmp_path):
    points = viewer.add_points(CENTRES)
    assert viewer.layers.save(str(tmp_path / "mine")) == [str(tmp_path / "mine.csv")]
    viewer.layers.remove(points)
    rm.show(linked(tree("points"), tree("points")), viewer, panel=False)
    (path,) = viewer.layers.save(str(tmp_path / "m.regionmatch"))
    assert links(rm.load(path)) == {(name, name) for name in IDS[:3]}


def test_without_a_window_the_file_gives_plain_layers(model, monkeypatch):
    monkeypatch.setattr("napari.current_viewer", lambda: None)
    (points, about, kind), (paths, _, other) = opened_layers(linked(tree("points"), tree("shapes")))
    assert (kind, other, len(paths)) == ("points", "shapes", 4)
    assert dict(zip(about["features"]["label"], points.tolist())) == dict(zip(IDS, CENTRES.tolist()))

"""Painting and linking, through `rm.show`."""

from dataclasses import replace

import numpy as np
import pytest
from gui import blocks, click, current, links, selected, small_matching
from napari.components import ViewerModel

import napari_regionmatch as rm
from napari_regionmatch.layers.colours import PALETTE
from napari_regionmatch.registration.mapping import DisplacementField
from napari_regionmatch.widgets.view.result_view import ResultView
from napari_regionmatch.widgets.view.showing import opened_layers


@pytest.fixture
def model(qapp):
    return ViewerModel()


def identity(mask, **options):
    tree = rm.build_tree(labels=mask, **options)
    nodes = np.flatnonzero(tree.mask_index >= 0)
    return rm.Matching(tree, tree, np.c_[nodes, nodes], np.ones(len(nodes)))


def colour(layer, label):
    return tuple(layer.edge_color[layer.features["label"] == label][0])


def test_partners_share_a_colour_and_the_unmatched_are_grey(model):
    rm.show(small_matching(), model)
    a, b = model.layers["A regions"], model.layers["B regions"]
    assert colour(a, 2) == colour(b, 12) == colour(b, 13) != colour(a, 1) == colour(b, 11)
    assert colour(a, 4) == colour(b, 14) == pytest.approx((0.6, 0.6, 0.6, 1))
    assert (b.extent.world[0] > a.extent.world[1]).any()


@pytest.mark.parametrize("arrangement", ["side by side", "in step"])
def test_a_click_on_either_side_lights_the_partners(viewer, arrangement):
    rm.show(small_matching(), viewer, arrangement=arrangement, panel=False)
    click(viewer, "A", 2)
    assert selected(viewer) == [{2}, {12, 13}]
    layer = viewer.layers["B selection"]
    white = layer.data[(layer.edge_color == 1).all(1)]
    starts = white[:8, 0]
    assert starts[:, 1].min() == pytest.approx(10.5, abs=0.5) and starts[:, 1].max() == pytest.approx(
        28.5, abs=0.5
    )
    click(viewer, "B", 15)
    assert selected(viewer) == [{3}, {15}]


def test_selecting_a_shape_selects_its_partner(model):
    rm.show(small_matching(), model)
    b = model.layers["B regions"]
    b.selected_data = set(np.flatnonzero(b.features["label"] == 13))
    assert selected(model) == [{2}, {12, 13}]


def test_shapes_fill_exactly_their_pixels(model):
    mask = np.random.default_rng(0).choice([0, 5, 5, 5, 9], (14, 15))
    layer = rm.show(identity(mask), model).layers["A regions"]
    picked = [layer.get_value(np.add(pixel, (0.03, 0.05)))[0] for pixel in np.ndindex(mask.shape)]
    assert [0 if k is None else layer.features["label"][k] for k in picked] == mask.ravel().tolist()


def test_overlaid_follows_the_mapping_and_lines_join_partners(model):
    mask = blocks([[1, 2, 3], [4, 0, 0]])
    a, b = rm.build_tree(labels=mask, spacing=2), rm.build_tree(labels=mask.T, spacing=5)
    swap = DisplacementField.from_affine(np.eye(3)[[1, 0, 2]])
    mapping = rm.Mapping(swap, swap, np.eye(2), np.eye(2), a.shape, b.shape, a.spacing, b.spacing)
    matching = rm.Matching(a, b, np.c_[a.nodes([3]), b.nodes([3])], np.ones(1), mapping=mapping)
    rm.show(matching, model, arrangement="overlaid")
    assert model.layers["B regions"].data_to_world((25, 5)) == pytest.approx((10, 50))
    rm.show(matching, model, arrangement="side by side", lines=True)
    ((start, step),) = model.layers["links"].data
    assert start == pytest.approx((4.5, 24.5))
    end = model.layers["B regions"].data_to_world((24.5, 4.5))
    assert model.layers["links"].data_to_world(start + step) == pytest.approx(end)


def test_a_second_result_reuses_the_layers(model):
    before = list(rm.show(small_matching(), model).layers)
    rm.show(identity(blocks([[7]])), model)
    assert list(model.layers) == before
    assert model.layers["B regions"].features["label"].tolist() == [7]


def test_too_many_regions_are_filled_and_only_those_in_view_outlined(model, qtbot):
    mask = blocks(np.arange(1, 401).reshape(20, 20))
    rm.show(identity(mask), model, max_outlines=30)
    regions, fills = model.layers["A regions"], model.layers["A fills"]
    assert not regions.data and ((np.asarray(fills.data) > 0) == (mask > 0)).all()
    model.scene.camera.center, model.scene.camera.zoom = (9.5, 9.5), max(model.canvas.size) / 18
    qtbot.waitUntil(lambda: set(regions.features.get("label", ())) == {1, 2, 21, 22})
    assert fills.get_color(np.asarray(fills.data)[5, 15]) == pytest.approx(colour(regions, 2), abs=0.01)
    assert fills.colormap.map(np.arange(len(PALETTE), dtype=np.uint8)) == pytest.approx(PALETTE, abs=0.01)


@pytest.mark.parametrize("max_outlines", [3000, 3])
def test_a_volume_is_browsed_by_plane_and_b_slides_to_the_partner(model, qtbot, max_outlines):
    a, b = np.zeros((2, 9, 10, 20), int)
    a[1:3], a[5:8], b[6:8], b[:3] = blocks([[1, 0]]), blocks([[0, 2]]), blocks([[1, 0]]), blocks([[0, 2]])
    a, b = (rm.build_tree(labels=mask, spacing=(5, 1.46, 1.46)) for mask in (a, b))
    matching = rm.Matching(a, b, np.c_[a.nodes([1, 2]), b.nodes([1, 2])], np.ones(2))
    view = ResultView.of(rm.show(matching, model, max_outlines=max_outlines))
    model.dims.set_point(0, 10)
    view.click(np.array([10, 7, 7]))
    for side in "AB":
        layer = model.layers[f"{side} regions"]
        point = layer.data_to_world((0, 4, 4))[1:]
        qtbot.waitUntil(lambda: layer.get_value((model.dims.point[0], *point), world=True)[0] is not None)  # noqa: B023
    assert selected(model) == [{1}, {1}]


def test_the_fills_of_a_large_image_show_from_afar(viewer):
    rm.show(identity(blocks([[1, 2]], 600)), viewer, max_outlines=1, panel=False)
    viewer.scene.camera.zoom = 0.2
    viewer.screenshot(flash=False)  # which chooses the level
    assert viewer.screenshot(flash=False)[..., :3].any(-1).sum() == pytest.approx(4 * 120**2, rel=0.15)
    assert viewer.layers["A fills"].data_level == 1


def test_a_deleted_shape_comes_back(model, qtbot):
    layer = rm.show(small_matching(), model).layers["A regions"]
    layer.remove([0])
    qtbot.waitUntil(lambda: sorted(layer.features["label"]) == [1, 2, 3, 4])


def test_deleting_the_regions_ends_the_result_and_brings_back_the_users_layers(model, qtbot):
    mine = model.add_image(np.eye(30))
    rm.show(small_matching(), model, arrangement="in step")
    assert not mine.visible and model.canvas.grid.enabled
    model.layers.remove("A regions")
    ResultView.of(model).click(np.array([5, 5]), (0, 1))
    model.layers.remove("B regions")
    qtbot.waitUntil(lambda: list(model.layers) == [mine])
    assert mine.visible and not model.canvas.grid.enabled


@pytest.mark.parametrize("mask", [np.zeros((5, 5), int), np.array([[0, 4, 4]])])
def test_next_to_nothing_can_be_shown(model, mask):
    matching = replace(identity(mask), reason="nothing there")
    assert len(rm.show(matching, model).layers["A regions"].data) == mask.any()


def test_a_saved_result_opens_linked_with_its_corrections(viewer, tmp_path):
    rm.show(small_matching(), viewer, panel=False)
    ResultView.of(viewer).session.edit(rm.relink(current(viewer), 3, 14))
    viewer.layers.save(str(tmp_path / "r.regionmatch"))
    viewer.layers.clear()
    viewer.open(tmp_path / "r.regionmatch", plugin="napari-regionmatch")
    click(viewer, "B", 14)
    assert selected(viewer) == [{3}, {14}]
    assert (3, 14) in links(current(viewer)) and len(current(viewer).rejected) == 1


def test_without_a_window_the_reader_gives_plain_layers(model, monkeypatch):
    monkeypatch.setattr("napari.current_viewer", lambda: None)
    layers = [model.add_shapes(data, **options) for data, options, _ in opened_layers(small_matching())]
    assert [len(layer.data) for layer in layers] == [4, 5]


def test_show_refuses_what_is_not_a_matching(model):
    with pytest.raises(TypeError, match="not a DataFrame"):
        rm.show(small_matching().table(), model)
    with pytest.raises(ValueError, match="side by side, in step"):
        rm.show(small_matching(), model, arrangement="grid")


def test_a_plane_and_a_volume_replace_each_other_in_any_display(viewer, qtbot):
    volume, plane = identity(np.tile(blocks([[1, 2]]), (3, 1, 1))), small_matching()
    for matching, display in ((volume, 3), (plane, 3), (plane, 2)):
        rm.show(matching, viewer, panel=False, lines=True)
        viewer.dims.ndisplay = display
        assert viewer.screenshot(flash=False)[..., :3].any()
        assert viewer.layers["A regions"].ndim == matching.tree_a.ndim and len(viewer.layers) == 5

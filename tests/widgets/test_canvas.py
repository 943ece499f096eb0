"""What the canvas shows of a result: names, the selection, and volumes in planes and in 3D."""

from dataclasses import replace

import numpy as np
import pytest
from gui import blocks, canvas, click, key, small_matching
from napari.components import ViewerModel
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

import napari_regionmatch as rm
from napari_regionmatch.layers.colours import PALETTE
from napari_regionmatch.widgets.review.actions import ACTIONS
from napari_regionmatch.widgets.view.result_view import ResultView

pytestmark = pytest.mark.usefixtures("paint_at_once")


def captions(viewer):
    overlays = (viewer.canvas.overlays[f"regionmatch_{side}"] for side in "AB")
    return {overlay.text: str(overlay.position) for overlay in overlays if overlay.visible}


def test_the_sides_fill_the_canvas_and_carry_their_names(qtbot):
    viewer = ViewerModel()
    viewer.canvas.size = 400, 1400
    rm.show(replace(small_matching(), metadata={"name_a": "Monday", "name_b": "Friday"}), viewer)
    assert captions(viewer) == {"A: Monday": "top_left", "B: Friday": "top_right"}
    assert viewer.scene.camera.zoom == pytest.approx(400 / 20, rel=0.05)
    viewer.canvas.size = 1400, 400
    qtbot.waitUntil(lambda: captions(viewer)["B: Friday"] == "bottom_left")
    assert viewer.scene.camera.zoom == pytest.approx(400 / 30, rel=0.05)
    viewer.scene.camera.center, viewer.scene.camera.zoom = (5, 5), 200
    qtbot.waitUntil(lambda: list(captions(viewer)) == ["A: Monday"])
    viewer.layers.clear()
    qtbot.waitUntil(lambda: not captions(viewer))


def test_the_selection_shows_on_white_and_on_black(viewer):
    mask = blocks([[1, 2]], 20)
    a, b = (rm.build_tree(np.where(np.eye(*mask.shape), 1.0 - x, x), labels=mask) for x in (0, 1))
    rm.show(rm.Matching(a, b, np.c_[a.nodes([1]), b.nodes([1])], np.ones(1)), viewer, panel=False)
    before = viewer.screenshot(flash=False)[..., :3].mean(-1)
    click(viewer, "A", 1)
    change = viewer.screenshot(flash=False)[..., :3].mean(-1) - before
    girth = 4 * 18 * viewer.scene.camera.zoom
    assert (change > 60).sum() > girth and (change < -60).sum() > girth


def volumes(spacing_b=2):
    """Cell 1 hides cell 2 in A, and splits in B into 11 and 13, which share one plane. 4 is lost."""
    a, b = np.zeros((9, 10, 30), int), np.zeros((8, 10, 30), int)
    a[:2], a[5:9] = blocks([[1, 0, 4]]), blocks([[2, 0, 0]])
    b[:2] = blocks([[12, 0, 0]])
    b[2:6] += blocks([[11, 0, 0]])
    b[5:8] += blocks([[0, 13, 0]])
    a, b = rm.build_tree(labels=a, spacing=(2, 1, 1)), rm.build_tree(labels=b, spacing=(spacing_b, 1, 1))
    return rm.Matching(a, b, np.c_[a.nodes([1, 1, 2]), b.nodes([11, 13, 12])], np.array([0.5, 0.6, 0.9]))


@pytest.mark.parametrize(("arrangement", "spacing_b"), [("side by side", 2), ("in step", 2), ("in step", 4)])
def test_each_step_through_volumes_shows_all_the_partners(qtbot, arrangement, spacing_b):
    viewer = rm.show(volumes(spacing_b=spacing_b), ViewerModel(), arrangement=arrangement)
    view = ResultView.of(viewer)
    for _ in range(3):
        ACTIONS["Next"](view.session)
        for painter, nodes in zip(view.painters, view.session.lit):
            for node in nodes:
                point = painter.regions.data_to_world(painter.centres(node) + 0.1)[1:]
                shape = painter.regions.get_value((viewer.dims.point[0], *point), world=True)[0]
                assert painter.shapes[shape] == node


def test_in_3d_cells_are_solid_and_hidden_partners_show_through(viewer, qtbot):
    view = ResultView.of(rm.show(volumes(), viewer, panel=False))

    def share_in_the_colour_of(label):
        """Of each pane."""
        row = view.session.listing.rows_of[0][view.painters[0].tree.nodes([label])[0]]
        colour, pixels = (
            PALETTE[view.session.listing.colours[row], :3],
            viewer.screenshot(flash=False)[..., :3],
        )
        alike = pixels @ colour > 0.99 * np.linalg.norm(colour) * np.linalg.norm(pixels, axis=-1).clip(90)
        return [half.mean() for half in np.array_split(alike, 2, axis=1)]

    viewer.dims.ndisplay = 3
    qtbot.waitUntil(lambda: "B fills" in viewer.layers and viewer.canvas.grid.enabled)
    front, back = sorted((1, 2), key=lambda label: -share_in_the_colour_of(label)[0])
    assert share_in_the_colour_of(front)[0] > 0.01 and share_in_the_colour_of(back)[0] < 0.001
    view.session.select(0, view.painters[0].tree.nodes([back])[0])
    view.focus()
    assert min(share_in_the_colour_of(back)) > 0.005
    height, width = viewer.canvas.viewbox_size(viewer.layers)
    QTest.mouseClick(canvas(), Qt.MouseButton.LeftButton, pos=QPoint(int(width / 2), int(height / 2)))
    assert view.painters[0].tree.labels[view.session.picked[0]] == front
    key("R")
    assert len(view.session.matching.rejected)

    viewer.dims.ndisplay = 2
    qtbot.waitUntil(lambda: viewer.layers["A regions"].nshapes > 0)
    assert "A solid" not in viewer.layers and not np.asarray(viewer.layers["A fills"].data).any()

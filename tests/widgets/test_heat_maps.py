import numpy as np
import pytest
from gui import blocks, dock, run, settle, small_matching

import napari_regionmatch as rm


def value(viewer, name, row, column):
    return np.asarray(viewer.layers[name].data)[10 * row + 5, 10 * column + 5]


def test_heat_maps_follow_the_choice_and_the_corrections(viewer, qtbot):
    rm.show(small_matching(), viewer, heat_map="growth")
    widget = dock(viewer)
    assert widget.review.colouring.value == "growth"
    assert [value(viewer, "A growth", 0, k) for k in (0, 1)] == [1, 2]
    assert [value(viewer, "B growth", 0, k) for k in (0, 1, 2)] == [1, 2, 2]
    assert np.isnan(value(viewer, "A growth", 1, 1)) and viewer.layers["B growth"].colorbar.visible

    widget.review.colouring.value = "daughters"
    widget.session.edit(rm.join(widget.session.matching, 2, 14))
    settle(qtbot, widget)
    assert value(viewer, "A daughters", 0, 1) == value(viewer, "B daughters", 1, 0) == 3
    kinds = ("daughters", "regions", "selection")
    assert [x.name for x in viewer.layers if "image" not in x.name] == [
        f"{s} {k}" for s in "AB" for k in kinds
    ]

    widget.review.colouring.value = ""
    settle(qtbot, widget)
    assert "A daughters" not in viewer.layers and viewer.layers["A regions"].face_color[:, 3].all()
    with pytest.raises(ValueError, match="growth or daughters"):
        rm.show(small_matching(), viewer, heat_map="size")


def test_two_frames_of_one_layer_are_tracked_unless_the_user_says_no(viewer, qtbot):
    viewer.add_labels(np.stack([blocks([[1, 2], [3, 0]])] * 3))
    widget = dock(viewer)
    settle(qtbot, widget)
    assert run(qtbot, widget) == "" and widget.session.matching.settings.tracking
    widget.controls["tracking"].value = False
    viewer.add_points()
    assert not widget.settings.tracking

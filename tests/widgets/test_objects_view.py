"""Images without masks, in the widgets."""

import numpy as np
import pytest
from gui import click, current, dock, links, run, settle
from worked import sample

import napari_regionmatch as rm

PAIR = sample()


@pytest.fixture
def widget(viewer):
    viewer.add_image(PAIR.image_a, name="a")
    viewer.add_image(PAIR.image_b, name="b")
    return dock(viewer)


def test_the_objects_come_first_and_both_views_keep_their_corrections(viewer, widget, qtbot):
    assert run(qtbot, widget) == ""
    assert links(current(viewer)) == links(rm.match(PAIR.image_a, PAIR.image_b).objects())
    rejected = {}
    for on_objects in (True, False):
        widget.review.showing.value = on_objects
        widget.session.edit(rm.reject(widget.session.matching, 2))
        rejected[on_objects] = widget.session.matching.rejected.tolist()
    for again in (False, True):
        if again:
            run(qtbot, widget)
        for on_objects in (False, True):
            widget.review.showing.value = on_objects
            settle(qtbot, widget)
            assert current(viewer).tree_a.n_masks == on_objects
            assert current(viewer).rejected.tolist() == rejected[on_objects]
    widget.review.resolve()
    settle(qtbot, widget)
    assert len(current(viewer).links) > 20 and current(viewer).rejected.tolist() == rejected[True]


def test_a_clicked_example_gives_the_size(viewer, widget, qtbot):
    run(qtbot, widget)
    first = current(viewer)
    label = first.table()["label_a"].iloc[20]
    widget.review.example_button.native.click()
    click(viewer, "A", label)
    settle(qtbot, widget)
    diameter = 2 * np.sqrt((first.labels()[0] == label).sum() / np.pi)
    assert float(widget.object_size.value) == pytest.approx(diameter, rel=0.3)
    assert current(viewer).tree_a is not first.tree_a and widget.review.showing.value
    widget.object_size.value = "big"
    assert "positive number" in run(qtbot, widget)


def test_alternatives_and_regions_of_interest_reach_the_objects(viewer, widget, qtbot):
    rival = viewer.add_labels((PAIR.labels_a * (PAIR.labels_a % 3 > 0)).astype(np.uint16))
    widget.a.evidence["alternatives"].choose(rival)
    widget.rois[0].choose(viewer.add_shapes([[0, 0], [255, 150]], shape_type="rectangle"))
    assert run(qtbot, widget) == ""
    found = current(viewer)
    assert not found.labels()[0][rival.data == 0].any()
    columns = found.tree_a.moments.centroid[:, 1]
    assert len(found.links) > 10 and columns[found.links[:, 0]].max() < 153
    assert columns[found.tree_a.mask_index == 0].max() > 200


def test_the_objects_become_labels_layers_on_their_images(viewer, widget, qtbot):
    viewer.layers["b"].scale = (2, 2)
    run(qtbot, widget)
    widget.review.masks_button.native.click()
    for side, mask in zip("AB", current(viewer).labels()):
        assert (viewer.layers[f"{side} objects"].data == mask).all()
    assert viewer.layers["B objects"].data_to_world((3, 4)) == (6, 8)


def test_a_stack_of_images_is_a_series(viewer, qtbot):
    movie = viewer.add_image(np.stack([np.roll(PAIR.image_a, 2 * k, 1) for k in range(3)]))
    widget = dock(viewer, "Match a series")
    assert run(qtbot, widget) == "" and movie.visible and widget.tracking.value
    assert (widget.series.table()["images"] == 3).sum() > 0.8 * len(np.unique(PAIR.labels_a))

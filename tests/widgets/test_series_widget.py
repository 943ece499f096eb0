import numpy as np
import pandas as pd
from gui import dock, run, settle
from worked import sample

OURS = ["Series identities", "Series tracks"]


def test_a_stack_gives_identities_and_tracks_where_it_lies(viewer, qtbot, tmp_path):
    first = sample().labels_a
    stack = np.stack([np.roll(np.where(first, first + 1000 * k, 0), 2 * k, 1) for k in range(3)])
    stack[1][stack[1] == stack[1, 100:150, 100:150].max()] = 0
    source = viewer.add_labels(stack, name="movie", scale=(5, 0.5, 0.5), translate=(0, 7, 9))
    widget = dock(viewer, "Match a series")
    for _ in range(2):
        assert run(qtbot, widget) == ""
    assert [layer.name for layer in viewer.layers] == ["movie", *OURS]
    assert widget.tracking.value and widget.series.matchings[0, 1].settings.tracking
    assert "1 bridged" in widget.summary.value

    identities, tracks = (viewer.layers[name] for name in OURS)
    painted = np.asarray(identities.data)
    identity = painted[0, 100:150, 100:150].max()
    assert np.unique(stack[painted == identity] % 1000).size == 1
    for _, *point in tracks.data[tracks.data[:, 0] == identity]:
        world = tracks.data_to_world(point)
        assert painted[tuple(np.rint(source.world_to_data(world)).astype(int))] == identity
    assert identities.features["identity"][identity] == identity

    widget.save(tmp_path)
    settle(qtbot, widget)
    assert len(pd.read_csv(tmp_path / "series.csv")) == painted.max()
    source.data = stack[::-1]
    assert "has changed" in widget.summary.value


def test_turned_layers_are_laid_on_the_first(viewer, qtbot):
    for k in range(3):
        viewer.add_labels(np.rot90(sample().labels_a[:200], k), name=f"day {k}")
    widget = dock(viewer, "Match a series")
    widget.images.choose(*(viewer.add_image(np.rot90(sample().image_a[:200], k)) for k in range(3)))
    assert run(qtbot, widget) == ""
    assert not widget.tracking.value
    masks = np.asarray(viewer.layers[OURS[0]].data)
    assert masks.shape == viewer.layers["Series images"].data.shape == (3, 200, 256)
    assert (masks == masks[0]).mean() > 0.999
    widget.aligned.value = False
    settle(qtbot, widget)
    np.testing.assert_array_equal(viewer.layers[OURS[0]].data[1, :, :200], np.rot90(masks[0]))


def test_too_few_layers_and_empty_masks(viewer, qtbot):
    viewer.add_labels(np.zeros((9, 9), int))
    widget = dock(viewer, "Match a series")
    assert "at least two" in run(qtbot, widget)
    viewer.add_labels(np.zeros((9, 9), int))
    assert run(qtbot, widget) == ""
    assert "No reliable match" in widget.cautions.value


def test_a_saved_series_opens_where_it_lay(viewer, qtbot, tmp_path):
    viewer.add_labels(np.stack([sample().labels_a] * 3), scale=(5, 0.5, 0.5), translate=(0, 7, 9))
    widget = dock(viewer, "Match a series")
    widget.tracking.value = False
    viewer.add_image(np.eye(3))
    assert run(qtbot, widget) == "" and not widget.series.matchings[0, 1].settings.tracking
    widget.save_file(tmp_path / "saved.regionmatch")
    settle(qtbot, widget)
    before = viewer.layers.pop(viewer.layers.index(OURS[0]))
    viewer.open(tmp_path / "saved.regionmatch", plugin="napari-regionmatch")
    after = viewer.layers[OURS[0]]
    np.testing.assert_array_equal(after.data, before.data)
    np.testing.assert_array_equal(after.extent.world, before.extent.world)

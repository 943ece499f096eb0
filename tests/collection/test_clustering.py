import numpy as np
import pandas as pd
import pytest
from skimage import io, transform

import napari_regionmatch as rm
from benchmarks.appearance.creatures import KINDS, creature
from napari_regionmatch.cli import main
from napari_regionmatch.collection import clustering
from napari_regionmatch.collection.cuts import normalised_cut

CLASSES = list(KINDS) * 3
IMAGES = [creature(kind, k)[0] for k, kind in enumerate(CLASSES)]


@pytest.mark.parametrize("preset", ["improved", "published"])
def test_kinds_are_told_apart_whatever_the_blocks(preset, monkeypatch):
    monkeypatch.setattr(clustering, "_BLOCK", 4)
    result = rm.cluster_images(IMAGES, 3, preset=preset, max_nodes=8)
    assert result.labels.tolist() == [1, 2, 3] * 3
    np.testing.assert_allclose(result.distances, result.distances.T, atol=1e-6)
    distance = rm.tree_distance(IMAGES[7], IMAGES[2], preset=preset, max_nodes=8)
    assert result.distances[2, 7] == pytest.approx(distance, abs=1e-5)


def test_a_cluster_of_workers_gives_the_same(scheduler):
    here, there = (rm.cluster_images(IMAGES[:4], 3, scheduler=place) for place in (None, scheduler))
    np.testing.assert_allclose(here.distances, there.distances, atol=1e-6)


def test_distance_sees_through_turns_unless_told_not_to():
    duck = creature("duck", 0, [(65, 65)], (130, 130))[0]
    turned = (255 * transform.rotate(duck, 70, mode="reflect")).astype(np.uint8)
    assert rm.tree_distance(duck, duck) == pytest.approx(0, abs=1e-5)
    assert rm.tree_distance(duck, turned) < rm.tree_distance(duck, IMAGES[1]) / 2
    assert rm.tree_distance(duck, turned) < rm.tree_distance(duck, turned, rotation_invariant=False) / 2


@pytest.mark.parametrize("sizes", [(5, 5, 5), (3, 12), (30, 4, 9, 2)])
def test_distinct_groups_are_found_and_counted(sizes):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).uniform(0, 0.05, (len(truth),) * 2)
    distances = np.where(truth[:, None] == truth, 0.1, 0.7) + noise + noise.T
    assert normalised_cut(distances, len(sizes)).tolist() == truth.tolist()
    assert normalised_cut(distances).tolist() == truth.tolist()


def test_identical_images_still_give_the_clusters_asked_for():
    for count in range(1, 6):
        assert normalised_cut(np.zeros((5, 5)), count).max() == count - 1


def test_clustering_error_and_confusion_by_hand():
    classes, clusters = list("aaabbc"), [1, 1, 2, 2, 2, 2]
    assert rm.confusion_matrix(classes, clusters).values.tolist() == [[2, 1], [0, 2], [0, 1]]
    assert rm.clustering_error(classes, clusters) == pytest.approx(2 / 6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((IMAGES[:1],), "from 2 to"),
        ((IMAGES, 10), "from 1 to 9"),
        (([IMAGES[0], np.zeros(5)],), "In image 1"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        rm.cluster_images(*arguments)


def test_command(tmp_path, capsys):
    (folder := tmp_path / "images").mkdir()
    for k, image in enumerate(IMAGES):
        io.imsave(folder / f"={k}.png", image)
    assert main(["cluster", str(folder), "--out", str(tmp_path / "out")]) == 0
    assert "9 images in 3 clusters of 3, 3, 3" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "out" / "clusters.csv")
    assert table["cluster"].tolist() == [1, 2, 3] * 3
    assert table["image"][0] == "'=0.png"
    assert pd.read_csv(tmp_path / "out" / "distances.csv", index_col=0).shape == (9, 9)
    assert io.imread(tmp_path / "out" / "clusters.png").std() > 10

    (folder / "broken.png").write_text("no picture")
    assert main(["cluster", str(folder), "--out", str(tmp_path / "out")]) == 1
    assert "broken.png" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "out" / "clusters.csv").equals(table)

import json
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage as ndi
from skimage import data

import napari_regionmatch as rm
from benchmarks import corrections
from napari_regionmatch.cli import main
from napari_regionmatch.matching import learning
from napari_regionmatch.matching.default_weights import DEFAULT_WEIGHTS
from napari_regionmatch.matching.learning.__main__ import main as fit_defaults
from napari_regionmatch.matching.objects.object_features import REGIMES
from napari_regionmatch.samples import cell_pair

SAVED = Path(__file__).parent / "saved"


@pytest.fixture(scope="module")
def clean():
    sample = cell_pair(shape=(320, 320))
    return rm.match(rm.build_tree(labels=sample.labels_a), rm.build_tree(labels=sample.labels_b))


def test_thirty_corrections_halve_the_errors_on_another_pair():
    (row,) = corrections.main(["--tiny"]).to_dict("records")
    assert row["helped"] and row["errors"] > 20 and row["after learning"] <= row["errors"] / 2


def test_confirming_what_is_right_changes_nothing(clean):
    for match_id in range(1, 11):
        clean = rm.accept(clean, match_id)
    model = rm.learn_weights(clean)
    assert (model.weights, model.before, model.after, model.corrections) == ({}, 10, 10, 10)
    assert "did not help" in model.summary()


def test_rejections_that_no_feature_explains_do_not_undo_the_other_matches(clean):
    rejected = np.random.default_rng(0).permutation(clean.links)[:12]
    model = rm.learn_weights([replace(clean, rejected=rejected)])
    assert not model.helped and model.before == 0


def test_matchings_of_images_teach_too():
    """A lab that wants no mergers rejects them, and then gets fewer on another pair."""
    first, second = ((x, ndi.rotate(x, 30, order=1)) for x in (data.camera()[:256, 128:384], data.coins()))
    matching = rm.match(*first)
    rows = matching.table(nodes=True).query("kind != 'one-to-one'").drop_duplicates("match_id")
    model = rm.learn_weights(replace(matching, rejected=rows[["node_a", "node_b"]].to_numpy()))
    before, after = (rm.match(*second, model=m).table()["kind"] == "one-to-one" for m in (None, model))
    assert (~after).sum() < (~before).sum() / 2 and after.sum() > 0.8 * before.sum()


def test_weights_serve_only_the_kind_of_match_that_they_were_learned_for(clean):
    sample = cell_pair(shape=(256, 256))
    images, masks = (sample.image_a, sample.image_b), (clean.tree_a, clean.tree_b)
    of_masks = rm.LearnedWeights({"iou_still": 2.5}, 30, 1, 27)
    of_images = rm.LearnedWeights({"overlap": 16.0, "neighbours": -14.0}, 30, 1, 27)
    for sides, model, method in [
        (images, of_masks, "layout"),
        (masks, of_images, "layout"),
        (images, of_images, "appearance"),
    ]:
        plain = rm.match(*sides, method=method)
        with pytest.warns(UserWarning, match="weights were not used"):
            assert rm.match(*sides, method=method, model=model).table().equals(plain.table())
        with pytest.warns(UserWarning, match="weights were not used"):
            assert rm.resolve(plain, model=model).table().equals(plain.table())
    with pytest.raises(ValueError, match="each apart"):
        rm.learn_weights([rm.accept(clean, 1), rm.accept(rm.match(*images), 1)])


@pytest.mark.parametrize(
    ("chosen", "ignored"),
    [
        ({}, {"xi": 0.9, "solver": "replicator"}),
        ({"method": "appearance"}, {"hierarchy": False, "shape": "slices"}),
        ({"method": "appearance", "preset": "published"}, {"aligned": True, "mirror": False}),
    ],
)
def test_settings_that_do_nothing_are_named(chosen, ignored):
    sample = cell_pair(shape=(128, 128))
    with pytest.warns(UserWarning, match="ignores " + " and ".join(ignored)):
        found = rm.match(sample.image_a, sample.image_b, **chosen, **ignored)
    assert found.table().equals(rm.match(sample.image_a, sample.image_b, **chosen).table())


def test_bad_input_names_its_cause(clean):
    with pytest.raises(ValueError, match=r"at least 5 .* not 1"):
        rm.learn_weights([rm.accept(clean, 1), clean])
    with pytest.raises(TypeError, match="not from a str"):
        rm.learn_weights(["result.regionmatch"])
    with pytest.raises(ValueError, match="similar objects"):
        rm.learn_weights(replace(rm.accept(clean, 1), settings=rm.Settings(method="appearance")))


def test_the_command_learns_from_saved_results(tmp_path, capsys):
    rng = np.random.default_rng(0)
    (matching,) = corrections.corrected([corrections.replaced(rng, 90)], 20, rng)
    matching.save(result := tmp_path / "day.regionmatch")
    assert main(["learn-weights", str(result), "--out", str(tmp_path / "weights.json")]) == 0
    model = rm.load_model(tmp_path / "weights.json")
    assert model.helped and model == rm.learn_weights(matching) and model.summary() in capsys.readouterr().out


def test_weights_of_format_1_keep_their_change_to_the_defaults():
    changed = {name: round(DEFAULT_WEIGHTS["objects"][name] - 0.8, 4) for name in ("iou_tight", "iou_still")}
    assert rm.load_model(SAVED / "format_1.json") == rm.LearnedWeights(changed, 30, 1, 27, 0.02, 3)


@pytest.mark.parametrize("kind", ["objects", "nodes"])
def test_unchanged_weights_of_format_1_are_the_defaults(kind, tmp_path):
    released = json.loads(files(learning).joinpath("format_1_weights.json").read_text())[kind]
    saved = json.loads((SAVED / "format_1.json").read_text()) | {"weights": released}
    (tmp_path / "weights.json").write_text(json.dumps(saved))
    weights = rm.load_model(tmp_path / "weights.json").weights
    assert len(weights) >= len(released) - 2 and weights.items() <= DEFAULT_WEIGHTS[kind].items()


def test_the_defaults_are_fitted_by_one_command(tmp_path):
    fit_defaults(["--only", "objects", "--pairs", "3", "--out", str(tmp_path / "weights.json")])
    fitted = json.loads((tmp_path / "weights.json").read_text())["objects"]
    assert fitted.keys() == DEFAULT_WEIGHTS["objects"].keys() and fitted != DEFAULT_WEIGHTS["objects"]
    assert all(fitted[f"position_{regime}"] > 0 for regime in REGIMES)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "newer"),
        ({"kind": "settings"}, "not a regionmatch model"),
        ({"weights": {"iou_still": float("nan")}}, "not a finite number"),
        ({"weights": {"iou_still": "high"}}, "damaged"),
    ],
)
def test_other_files_are_refused(change, cause, tmp_path):
    saved = json.loads((SAVED / "format_1.json").read_text())
    (tmp_path / "weights.json").write_text(json.dumps(saved | change))
    with pytest.raises(ValueError, match=cause):
        rm.load_model(tmp_path / "weights.json")

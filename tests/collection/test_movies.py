"""Series that are solved as a whole, on generated movies with known lineages."""

import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
import tifffile
from worked import regionmatch

import napari_regionmatch as rm
from benchmarks.series import MOVIES, movie, ours, score
from napari_regionmatch.collection.series import steps
from napari_regionmatch.collection.series.evidence import Motion, Moves, pooled_priors


@cache
def calm():
    truth = movie(0, count=30, length=5, dividing=0.04)
    return truth, rm.match_series(truth.frames, tracking=True)


def neighbours(series):
    found = [series.matchings[k, k + 1] for k in range(len(series.trees) - 1)]
    return found, [Moves.of(step) for step in found]


@pytest.mark.parametrize("name", ["missed", "fragments", "cut", "fused", "empty frame", "stage jump"])
def test_faults_of_one_frame_make_no_events(name):
    truth = movie(1, **MOVIES[name] | {"length": 5, "dividing": 0})
    found = score(truth, *ours(truth.frames))
    assert len(truth.cells) < 300 or name == "stage jump"
    assert (found["broken"], found["false parents"], found["extra tracks"]) == (0, 0, 0)


def test_a_corrupt_frame_is_bridged_and_named():
    truth = movie(1, length=5, dividing=0, spoilt="corrupt")
    series = rm.match_series(truth.frames, tracking=True)
    assert series.table()["images"].value_counts().to_dict() == {4: 60, 1: 60}
    assert "No reliable match between image_1 and image_2, image_2 and image_3" in series.summary()


def test_headings_settle_doubtful_steps():
    truth = movie(0, **MOVIES["heading"] | {"length": 10, "dividing": 0})
    alone = sum(
        score(truth._replace(cells=two), *ours(truth.frames[t : t + 2]))["broken"] for t, two in _steps(truth)
    )
    assert score(truth, *ours(truth.frames))["broken"] < alone / 2


def _steps(truth):
    for t in range(len(truth.frames) - 1):
        yield t, {(k - t, label): cell for (k, label), cell in truth.cells.items() if 0 <= k - t <= 1}


def test_headings_count_only_where_objects_keep_them():
    straight = rm.match_series(movie(0, length=5, step=0.4, persistence=0.9).frames, tracking=True)
    assert Motion.fit(*neighbours(straight)).persistence == pytest.approx(0.9, abs=0.15)
    assert Motion.fit(*neighbours(calm()[1])) is None


def test_a_step_is_told_the_rates_and_moves_of_the_others():
    truth, series = calm()
    prior, births = (
        pooled_priors(*neighbours(series))[0][0],
        [len(np.unique(frame)) for frame in truth.frames],
    )
    assert prior.groups[1] / prior.groups.sum() == pytest.approx(
        (births[-1] - births[1]) / (sum(births[1:-1]) - 3)
    )
    assert np.sqrt(prior.move_variance) == pytest.approx(0.25, rel=0.3)


def test_only_loose_ends_are_matched_over_a_gap(monkeypatch):
    frames, sizes, solve = movie(0, count=200, length=3, dividing=0).frames, [], steps.solve
    frames[1][frames[1] == 7] = 0
    monkeypatch.setattr(steps, "solve", lambda p: sizes.append(p.allowed_a.sum()) or solve(p))
    series = rm.match_series(frames, tracking=True)
    assert sizes[-1] < 50 and len(series.matchings[0, 2].links) == len(series.table()) == 200


def test_memory_does_not_grow_with_the_pixels():
    mask, peaks = np.pad(movie(0, count=12, length=1).frames[0], 300), []
    image = np.random.default_rng(0).random(mask.shape, np.float32)
    for length in (3, 3, 15):
        tracemalloc.start()
        series = rm.match_series(
            (rm.build_tree(image, labels=mask) for _ in range(length)), tracking=True, workers=1
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 2 * image.nbytes
    np.testing.assert_array_equal(series.matchings[3, 4].tree_b.image[..., 0], image)
    np.testing.assert_array_equal(series.renumbered(9) > 0, mask > 0)


def test_a_correction_carries_through_and_is_saved(tmp_path):
    series = calm()[1]
    table = series.table().dropna().astype(int)
    one, other = table.iloc[0], table.iloc[1]
    step = rm.relink(series.matchings[1, 2], one["image_1"], other["image_2"])
    series.corrected((1, 2), step).save(tmp_path / "saved")
    opened = rm.load_series(tmp_path / "saved")
    for each in (opened, opened.corrected((1, 2), opened.matchings[1, 2], resolve=True)):
        rows = each.table().set_index("image_0")
        assert rows.loc[one["image_0"], "image_4"] == other["image_4"]
        assert len(each.matchings[1, 2].pinned) == 1 and len(each.matchings[1, 2].rejected) == 2
    pd.testing.assert_frame_equal(opened.objects(), series.corrected((1, 2), step).objects())
    with pytest.raises(ValueError, match="not a matching of image_0 with image_1"):
        series.corrected((0, 1), step)
    with pytest.raises(ValueError, match="holds a regionmatch series"):
        rm.load(tmp_path / "saved")


def test_a_rejected_link_is_not_bridged():
    series = calm()[1]
    step = series.matchings[1, 2]
    match_id = step.table().query("kind == 'one-to-one'")["match_id"].iloc[0]
    assert len(series.corrected((1, 2), rm.reject(step, match_id)).table()) == len(series.table()) + 1


def test_traccuracy_scores_a_planted_lineage_as_perfect(tmp_path):
    from traccuracy import run_metrics
    from traccuracy.loaders import load_ctc_data
    from traccuracy.matchers import CTCMatcher
    from traccuracy.metrics import CTCMetrics

    truth = calm()[0]
    frames, cells = [frame.copy() for frame in truth.frames], pd.Series(truth.cells) + 1
    missed = cells.value_counts().idxmax()  # in frame 2, after which the format wants a new track
    frames[2][frames[2] == cells[2].eq(missed).idxmax()] = 0
    cells = cells.mask((cells == missed) & (cells.index.get_level_values(0) > 2), 999)
    cells = cells.drop((2, cells[2].eq(missed).idxmax()))
    parents = {d + 1: m + 1 for d, m in truth.mothers.items()} | {999: missed}
    (tmp_path / "truth").mkdir()
    for t, frame in enumerate(frames):
        ids = cells[t].reindex(range(frame.max() + 1), fill_value=0).to_numpy(np.uint16)
        tifffile.imwrite(tmp_path / f"truth/man_track{t:03}.tif", ids[frame])
    spans = cells.rename("cell").reset_index().groupby("cell")["level_0"].agg(["min", "max"])
    spans.assign(parent=[parents.get(cell, 0) for cell in spans.index]).to_csv(
        tmp_path / "truth/man_track.txt", sep=" ", header=False
    )

    rm.match_series(frames, tracking=True).save(tmp_path / "saved")
    assert regionmatch(f"export {tmp_path / 'saved'} --export ctc --out {tmp_path / 'out'}") == 0
    expected, found = (load_ctc_data(str(tmp_path / name)) for name in ("truth", "out/ctc"))
    results = run_metrics(expected, found, CTCMatcher(), [CTCMetrics()])[0][0]["results"]
    assert results["AOGM"] == 0 and results["TRA"] == 1 and len(expected.get_divisions()) > 2
    assert tifffile.imread(tmp_path / "out/ctc/mask004.tif").dtype == np.uint16


def test_fusions_and_buds_keep_the_rules_of_the_challenge(tmp_path):
    from traccuracy.loaders import load_ctc_data
    from worked import linked

    a, b = (
        rm.build_tree(labels=np.array([[0, *ids]] * 2)) for ids in ([1] * 10 + [2, 3], [4] * 9 + [5, 6, 6])
    )
    step = linked(a, b, [(1, 4), (1, 5), (2, 6), (3, 6)], [0.9, 0.9, 0.7, 0.8])
    rm.write_series(rm.Series([a, b], ["a", "b"], {(0, 1): step}), tmp_path, ctc=True)
    assert len(load_ctc_data(str(tmp_path / "ctc")).edges) == 3
    lines = (tmp_path / "ctc/res_track.txt").read_text().splitlines()
    assert lines == ["1 0 0 0", "2 1 1 1", "3 0 0 0", "4 0 0 0", "5 1 1 1", "6 1 1 4"]

"""The links of a series as one table, corrections over gaps, and the layout of its lineage."""

from functools import cache

import numpy as np
import pandas as pd

import napari_regionmatch as rm
from benchmarks.series import movie
from napari_regionmatch.collection.series.corrections import with_earlier_corrections
from napari_regionmatch.collection.series.lineage_layout import lay_out_tracks, stacked_rows


@cache
def still():
    """Five equal frames, but the first object is missing in frame 1, and the second from frame 3 on."""
    mask = movie(0, count=15, length=2).frames[0]
    frames, (missed, lost) = np.stack([mask] * 5), np.unique(mask)[1:3]
    frames[1][mask == missed] = frames[3:, mask == lost] = 0
    return rm.match_series(frames, tracking=True), missed, lost


def events(series):
    rows = series.links().query("kind != 'one-to-one'").fillna({"label_a": 0, "label_b": 0})
    return rows[["kind", "image_a", "image_b", "label_a", "label_b", "pinned"]].to_numpy().tolist()


def test_the_table_lists_gaps_and_loose_ends():
    series, missed, lost = still()
    assert events(series) == [["gap", 0, 2, missed, missed, False], ["ends", 2, 3, lost, 0, False]]
    assert len(series.links()) == len(series.objects()) - 15 + 1


def test_a_confirmed_end_is_not_bridged_and_survives_matching_again():
    series, missed, _ = still()
    ended = series.corrected((0, 1), rm.confirm_unmatched(series.step(0, 1), missed))
    expected = [["ends", 0, 1, missed, 0, True], ["begins", 1, 2, 0, missed, False]]
    assert events(ended)[:2] == expected
    assert events(with_earlier_corrections(series, ended))[:2] == expected


def test_a_link_may_be_pinned_over_any_number_of_images():
    series, missed, lost = still()
    joined = series.corrected((0, 4), rm.relink(series.step(0, 4), lost, missed))
    assert ["gap", 0, 4, lost, missed, True] in events(joined) and joined.gap == series.gap
    assert joined.table().set_index("image_0").at[lost, "image_4"] == missed


def test_a_mother_lies_between_her_daughters_and_families_apart():
    # 1 divides into 3 and 4, and 4 into 5 and 6. 2 stays alone.
    objects = pd.DataFrame({"identity": [1, 2, 2, 2, 3, 3, 4, 5, 6], "image": [0, 0, 1, 2, 1, 2, 1, 2, 2]})
    lineage = pd.DataFrame({"parent": [1, 1, 4, 4], "child": [3, 4, 5, 6], "confidence": 1.0})
    assert stacked_rows(lay_out_tracks(objects, lineage)).tolist() == [0.75, 3, 0, 1.5, 1, 2]

from dataclasses import replace

import numpy as np
import pytest

import napari_regionmatch as rm
from napari_regionmatch.matching.edits import carried_over, with_decisions_of
from napari_regionmatch.samples import cell_pair


def labelled(matching, pairs):
    return set(zip(matching.tree_a.labels[pairs[:, 0]], matching.tree_b.labels[pairs[:, 1]]))


def state(matching):
    return [labelled(matching, pairs) for pairs in (matching.links, matching.pinned, matching.rejected)]


@pytest.fixture
def matching():
    a, b = rm.build_tree(labels=[[1, 0, 2, 0, 3]]), rm.build_tree(labels=[[11, 12, 13, 14, 0]])
    return rm.Matching(a, b, np.c_[a.nodes([1, 2, 2]), b.nodes([11, 12, 13])], np.array([0.5, 0.6, 0.7]))


def test_accept_pins_every_link_of_a_match_and_leaves_the_original(matching):
    accepted = rm.accept(matching, 2)
    assert state(accepted) == [{(1, 11), (2, 12), (2, 13)}, {(2, 12), (2, 13)}, set()]
    assert accepted.table()["confidence"].dropna().tolist() == [0.5, 1, 1]
    assert matching.confidence.tolist() == [0.5, 0.6, 0.7]


def test_reject_takes_back_a_pin(matching):
    assert state(rm.reject(rm.accept(matching, 2), 2)) == [{(1, 11)}, set(), {(2, 12), (2, 13)}]


def test_relink_displaces_the_partners_of_both(matching):
    assert state(rm.relink(matching, 1, 12)) == [{(1, 12), (2, 13)}, {(1, 12)}, {(1, 11), (2, 12)}]


def test_relinking_back_lifts_the_rejection(matching):
    links, pinned, rejected = state(rm.relink(rm.relink(matching, 1, 14), 1, 11))
    assert (1, 11) in links and pinned == {(1, 11)} and rejected == {(1, 14)}


@pytest.mark.parametrize(
    ("pair", "kind", "size"),
    [((2, 14), "split", 3), ((3, 11), "merge", 2), ((1, 12), "many-to-many", 4), ((2, 12), "split", 2)],
)
def test_join_grows_a_match_and_pins_all_of_it(matching, pair, kind, size):
    joined = rm.join(matching, *pair)
    table = joined.table()
    assert table["kind"][table["confidence"] == 1].tolist() == [kind] * size
    assert len(joined.pinned) == size


def test_an_unreliable_matching_gains_pins_but_no_links(matching):
    refused = rm.Matching(matching.tree_a, matching.tree_b, reason="too few")
    assert state(rm.relink(rm.relink(refused, 1, 12), 1, 11)) == [set(), {(1, 11)}, {(1, 12)}]


def test_impossible_edits_name_the_cause(matching):
    with pytest.raises(ValueError, match="no region with the label 99"):
        rm.relink(matching, 1, 99)
    with pytest.raises(ValueError, match="no partner"):
        rm.accept(matching, 3)
    tree = rm.build_tree(np.kron(np.arange(9).reshape(3, 3), np.ones((20, 20))))
    with pytest.raises(ValueError, match="inside it"):
        rm.join(rm.Matching(tree, tree, np.array([[0, 0]]), np.ones(1)), 0, tree.parents[0])


def test_resolve_holds_to_corrections_and_keeps_the_rest():
    sample = cell_pair(shape=(256, 256))
    found = rm.match(rm.build_tree(labels=sample.labels_a), rm.build_tree(labels=sample.labels_b))
    rows = found.table().query("kind == 'one-to-one'")
    (a0, b0), (a1, b1) = rows[["label_a", "label_b"]].to_numpy()[:2]
    edited = rm.relink(rm.reject(replace(found, metadata={"name_a": "x"}), rows["match_id"].iloc[0]), a1, b1)
    solved = rm.resolve(edited)
    links = state(solved)[0]
    assert (a0, b0) not in links and (a1, b1) in links
    assert len(links & state(found)[0]) >= len(found.links) - 5
    assert state(solved)[1:] == state(edited)[1:] and solved.metadata == {"name_a": "x"}


def test_corrections_carry_over_only_to_unchanged_objects(matching):
    a = rm.build_tree(labels=[[1, 7, 0, 2, 3]])  # 7 is new and 2 has moved
    carried = carried_over(matching.links, matching, a, matching.tree_b)
    assert labelled(replace(matching, tree_a=a), carried) == {(1, 11)}


def test_freed_objects_are_undecided_and_the_others_keep_their_confidence(matching):
    a, b = np.full(len(matching.tree_a), np.nan), np.full(len(matching.tree_b), np.nan)
    a[matching.tree_a.nodes([3])], b[matching.tree_b.nodes([14])] = 0.9, 0.8
    matching = replace(matching, unmatched=(a, b))

    def alone(edited):
        rows = edited.table().query("kind in ('only-a', 'only-b')")
        return dict(zip(rows["label_a"].fillna(rows["label_b"]), rows["confidence"]))

    assert alone(rm.reject(matching, 1)) == {1: 0.5, 3: 0.9, 11: 0.5, 14: 0.8}
    assert alone(rm.relink(matching, 3, 12)) == {14: 0.8}
    assert alone(rm.relink(rm.relink(matching, 1, 14), 1, 11)) == {3: 0.9, 14: 0.5}
    assert alone(matching) == {3: 0.9, 14: 0.8}


def test_one_link_of_a_split_can_be_rejected(matching):
    assert state(rm.reject(matching, 2, label_b=12)) == [{(1, 11), (2, 13)}, set(), {(2, 12)}]
    with pytest.raises(ValueError, match="no such link of B 11"):
        rm.reject(matching, 2, label_b=11)


def test_the_record_lists_every_decision_and_each_can_be_lifted(matching):
    reviewed = rm.confirm_unmatched(rm.reject(rm.accept(matching, 2), 1), label_b=14)
    assert list(reviewed.table()) == list(matching.table())
    assert reviewed.table(review=True).fillna(0)[
        ["label_a", "label_b", "confidence", "review"]
    ].values.tolist() == [
        [2, 12, 1, "accepted"],
        [2, 13, 1, "accepted"],
        [1, 0, 0, "rejected"],
        [3, 0, 0, ""],
        [0, 11, 0, "rejected"],
        [0, 14, 1, "confirmed"],
    ]
    assert rm.measured_table(reviewed).columns[-1] == "review" and "review" not in rm.measured_table(matching)
    assert reviewed.decisions()["decision"].tolist() == ["rejected", "confirmed", "accepted", "accepted"]
    for row in reviewed.decisions().itertuples():
        reviewed = rm.lift(reviewed, row.label_a, row.label_b, level=row.level)
    assert reviewed.decisions().empty and reviewed.table()["confidence"].max() == 0.5
    with pytest.raises(ValueError, match="no decision"):
        rm.lift(reviewed, 1, 11)


def test_a_link_and_a_confirmed_loss_displace_each_other(matching):
    lost = rm.confirm_unmatched(rm.accept(matching, 2), label_a=2)
    assert state(lost) == [{(1, 11)}, set(), {(2, 12), (2, 13)}]
    assert not len(rm.relink(lost, 2, 14).pinned_unmatched)
    with pytest.raises(ValueError, match="either label_a or label_b"):
        rm.confirm_unmatched(matching, 1, 11)


@pytest.mark.parametrize("side", "ab")
def test_a_confirmed_loss_outlasts_saving_solving_and_new_trees(side, tmp_path):
    sample = cell_pair(shape=(256, 256))
    found = rm.match(rm.build_tree(labels=sample.labels_a), rm.build_tree(labels=sample.labels_b))
    row, column = found.table().query("kind == 'one-to-one'").iloc[0], f"label_{side}"
    lost = rm.lift(rm.confirm_unmatched(found, **{column: row[column]}), row.label_a, row.label_b)
    lost.save(tmp_path / "x")
    solved = rm.resolve(with_decisions_of([rm.load(tmp_path / "x")], found))
    own = solved.table(review=True).query(f"{column} == {row[column]}")
    assert own[["kind", "confidence", "review"]].values.tolist() == [[f"only-{side}", 1, "confirmed"]]
    assert (row.label_a, row.label_b) in state(rm.resolve(rm.lift(solved, **{column: row[column]})))[0]

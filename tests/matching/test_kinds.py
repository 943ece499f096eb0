"""Each kind of objects against each other kind, with planted answers."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy.stats.qmc import PoissonDisk

import napari_regionmatch as rm
from napari_regionmatch.matching.edits import with_decisions_of

SIDE = 260
TURN = np.array([[0.8, -0.6], [0.6, 0.8]])
RING = np.c_[np.cos(np.arange(12) * np.pi / 6), np.sin(np.arange(12) * np.pi / 6)]
RNG = np.random.default_rng(0)
A = PoissonDisk(2, radius=0.085, seed=0).fill_space() * 170 + 45
RADII = RNG.uniform(4, 7, len(A))
B = (A - SIDE / 2) @ TURN.T + SIDE / 2 + RNG.normal(0, 0.5, A.shape)


def distances(centres):
    offsets = np.indices((SIDE, SIDE)).transpose(1, 2, 0) - centres[:, None, None]
    return np.linalg.norm(offsets, axis=-1) / RADII[:, None, None]


def mask(centres):
    return (distances(centres).argmin(0) + 1) * (distances(centres).min(0) < 1)


def tree(kind, centres, unit=1.0, origin=0.0, **more):
    places = centres * unit + origin
    objects = {
        "points": lambda: {"points": places},
        "sized": lambda: {"points": places, "sizes": np.pi * (unit * RADII) ** 2},
        "shapes": lambda: {"shapes": places[:, None] + 1.3 * unit * RADII[:, None, None] * RING},
        "footprints": lambda: {"footprints": np.exp(-(distances(centres) ** 2))},
        "labels": lambda: {"labels": mask(centres)},
    }
    return rm.build_tree(**objects[kind](), **more)


def right(matching):
    table = matching.table().dropna(subset=["label_a", "label_b"])
    return 2 * (table.label_a == table.label_b).sum() / (len(table) + len(A))


@pytest.mark.parametrize(
    ("first", "second"),
    [*combinations_with_replacement(["points", "sized", "shapes", "footprints", "labels"], 2)][:-1],
)
def test_any_kind_against_any_other_in_its_own_coordinates(first, second):
    unit, origin = (1, 0) if first == "footprints" else (0.003, -40)
    matching = rm.match(tree(first, A, unit, origin), tree(second, B))
    assert right(matching) == 1
    assert np.abs(matching.map_points(A * unit + origin) - B).mean() < 0.6
    assert np.abs(matching.mapping.inverse(B) - (A * unit + origin)).mean() < 0.6 * unit
    assert not matching.unmatched_patches


@pytest.mark.parametrize("kind", ["points", "shapes", "footprints"])
def test_against_a_plain_image(kind):
    image = RNG.normal(ndi.gaussian_filter(1.0 * (mask(B) > 0), 1), 0.05)
    unit, origin = (1, 0) if kind == "footprints" else (0.4, 900)
    objects = rm.match(tree(kind, A, unit, origin), image).objects()
    assert np.abs(objects.map_points(A * unit + origin) - B).mean() < 1
    table = objects.table().dropna(subset=["label_a", "label_b"])
    found = objects.tree_b.label_image()[*B[table.label_a.to_numpy(int) - 1].round().astype(int).T]
    assert (found == table.label_b).sum() > 0.97 * len(A)


@pytest.mark.parametrize("kind", ["points", "shapes"])
def test_text_ids_go_through_pins_corrections_and_the_file(kind, tmp_path):
    ids = [f"0{k}" for k in range(len(A))]
    a, b = tree(kind, A, origin=-500, ids=ids), tree(kind, B, ids=ids)
    rm.resolve(rm.relink(rm.match(a, b, rejected=[("03", "03")]), "05", "06")).save(tmp_path / "m")
    matching = rm.load(tmp_path / "m")
    links = set(matching.table()[["label_a", "label_b"]].dropna().itertuples(index=False, name=None))
    assert {("05", "06"), ("010", "010")} <= links and ("03", "03") not in links
    assert np.median(np.abs(matching.map_points(A - 500) - B)) < 0.6


@pytest.mark.parametrize("kind", ["points", "shapes"])
def test_frames_far_from_the_origin_lie_as_they_are(kind):
    moved = A + RNG.normal(0, 2, A.shape)
    frames = [tree(kind, places, origin=-7e4) for places in (A, moved)]
    assert right(rm.match(*frames, tracking=True)) > 0.98
    assert rm.match_series(frames).table().eval("image_0 == image_1").mean() > 0.95


@pytest.mark.parametrize("none", [{"points": []}, {"shapes": []}, {"footprints": np.zeros((0, 9, 9))}])
def test_a_side_without_objects_is_refused(none):
    assert "no objects" in rm.match(rm.build_tree(**none), tree("shapes", B)).reason


@pytest.mark.parametrize("order", [1, -1])
def test_a_few_among_many_take_no_broods(order):
    rng = np.random.default_rng(0)
    many = rng.uniform(0, 250, (2000, 3))
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    few = (many[:130] + rng.normal(0, 1.2, (130, 3))) * [1.06, 1, 0.95] @ turn
    sides = [rm.build_tree(points=few + 900 * order), rm.build_tree(points=many)]
    table = rm.match(*sides[::order], mirror=True).table().dropna(subset=["label_a", "label_b"])
    assert (table.label_a == table.label_b).sum() > 0.96 * max(len(table), len(few))


def test_corrections_outlive_the_deletion_of_other_points():
    earlier = rm.relink(rm.match(tree("points", A), tree("points", B)), 30, 31)
    kept = np.r_[5 : len(A)]
    kept = kept[(A[kept] < A.max(0)).all(1)]
    start = rm.Matching(rm.build_tree(points=A[kept]), earlier.tree_b)
    decisions = with_decisions_of([earlier], start).decisions().query("decision == 'accepted'")
    assert decisions[["label_a", "label_b"]].to_numpy().tolist() == [[kept.tolist().index(29) + 1, 31]]


def test_footprints_that_overlap_much_are_not_taken_for_a_recut():
    rng = np.random.default_rng(7)
    a = rng.permutation(PoissonDisk(2, radius=0.04, seed=7).fill_space())[:110] * 90 + 40
    b = (a - 85) @ TURN.T + 85 + rng.normal(0, 0.7, a.shape)
    grid = np.indices((170, 170)).transpose(1, 2, 0)
    stacks = [np.exp(-((grid - centres[:, None, None]) ** 2).sum(-1) / 30) for centres in (a, b)]
    table = rm.match(*(rm.build_tree(footprints=stack) for stack in stacks)).table()
    assert (table.label_a == table.label_b).sum() >= 0.97 * len(table)

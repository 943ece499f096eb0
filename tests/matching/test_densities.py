"""Sections with different cells, drawn from one planted density or from two."""

import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy.spatial import KDTree

import napari_regionmatch as rm
from napari_regionmatch.layers.coordinates import Discs

TURN = np.array([[0.6, -0.8], [0.8, 0.6]])
SQUARE = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
RADIUS = np.hypot(*np.indices((100, 100)) - 49.5)


def patches(seed):
    field = ndi.gaussian_filter(np.random.default_rng(seed).normal(size=(100, 100)), 4)
    return np.where(field > 0.02, 5.0, 1.0)


def cells(density, seed, count=3500):
    rng, density = np.random.default_rng(seed), density * (RADIUS < 48)
    places = np.divmod(rng.choice(density.size, count, p=density.ravel() / density.sum()), 100)
    return 10 * (np.stack(places, 1) + rng.random((count, 2)))


def moved(places):
    return 0.5 * places @ TURN - 3000


@pytest.fixture(scope="module")
def sections():
    a, b = cells(patches(0), 1), moved(cells(patches(0), 2))
    trees = (
        rm.build_tree(points=a, ids=[f"c{k}" for k in range(len(a))]),
        rm.build_tree(shapes=b[:, None] + SQUARE),
    )
    return a, b, rm.match(*trees, mergers=False)


def test_one_density_gives_a_map_and_pairs_of_regions_but_of_no_cells(sections):
    a, b, matching = sections
    assert np.median(np.linalg.norm(matching.map_points(a) - moved(a), axis=1)) < 0.02 * 500
    table = matching.table().dropna(subset=["label_a", "label_b"])
    assert len(table) >= 3 and (table.level == 0).all() and table.label_a.str.startswith("region").all()
    assert (table.label_b > len(b)).all() and "cells differ" in matching.summary()

    rows = matching.table().query("level == 1")
    of_a = (
        rows.dropna(subset="label_a").set_index("label_a").parent_match_id[[f"c{k}" for k in range(len(a))]]
    )
    of_b = rows.dropna(subset="label_b").set_index("label_b").parent_match_id.sort_index()
    across = of_b.fillna(0).to_numpy()[KDTree(b).query(moved(a))[1]]
    assert (of_a.fillna(0).to_numpy() == across)[of_a.notna()].mean() > 0.6


def test_pairs_of_regions_are_saved_and_reviewed(sections, tmp_path):
    sections[2].save(tmp_path / "m")
    matching = rm.load(tmp_path / "m")
    assert matching.table().equals(sections[2].table())
    rm.export(matching, tmp_path / "out", "overview", "geojson")
    assert len(rm.read_shapes(tmp_path / "out/regions_b.geojson").polygons) >= 3500
    reviewed = rm.resolve(rm.reject(rm.accept(rm.accept(matching, 1), 2), 3))
    assert len(reviewed.links) == len(matching.links) - 1


def test_a_region_shows_and_is_picked_as_its_cells(sections):
    matching = sections[2]
    discs, region = Discs(matching.tree_a), matching.links[0, 0]
    table = matching.table(nodes=True)
    cells = table.node_a[
        (table.parent_match_id == table.match_id[table.node_a == region].item()).fillna(False)
    ]
    assert sorted(discs.parts(np.array([region]))[0]) == sorted(cells[cells >= 0])
    assert region in discs.at(discs.centres[cells.iloc[0]], 1)


@pytest.mark.parametrize(
    "densities",
    [(patches(0), patches(1)), (1 + 4.0 * (RADIUS > 38),) * 2],
    ids=["other patches", "a dense rim, which fits at any turn"],
)
def test_densities_that_fix_no_pose_are_refused(densities):
    trees = rm.build_tree(points=cells(densities[0], 1)), rm.build_tree(points=moved(cells(densities[1], 2)))
    assert not rm.match(*trees, mergers=False).reliable

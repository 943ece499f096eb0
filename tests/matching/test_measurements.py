"""The user's columns as evidence, on planted pairs whose places alone leave much doubt."""

import numpy as np
import pandas as pd
import pytest

import napari_regionmatch as rm

COUNT = 400
RNG = np.random.default_rng(0)
A = RNG.uniform(0, 200, (COUNT, 2))
B = A + RNG.normal(0, 2.5, A.shape)
STATES, TYPES = RNG.normal(size=(COUNT, 5)), RNG.integers(8, size=COUNT)
LOADINGS = RNG.normal(0, 0.4, (5, 200))


def columns(kind, places, rng):
    noise = pd.DataFrame(rng.normal(size=(COUNT, 10))).assign(batch=rng.choice(list("xyz"), COUNT))
    markers = np.exp(STATES[:, :3] + rng.normal(0, 0.25, (COUNT, 3))) * rng.uniform(1, 50)
    return {
        "markers": pd.DataFrame(np.where(rng.random(markers.shape) < 0.03, np.nan, markers)),
        "one among noise": noise.assign(CD3=STATES[:, 0] + rng.normal(0, 0.1, COUNT)),
        "types": pd.DataFrame({"type": np.where(rng.random(COUNT) < 0.95, TYPES, 9).astype(str)}),
        "genes": pd.DataFrame(rng.poisson(np.exp(STATES @ LOADINGS - 1.5))),
        "noise": noise,
        "coordinates": pd.DataFrame(places),
    }[kind]


def links(table_a=None, table_b=None):
    a, b = rm.build_tree(points=A, measurements=table_a), rm.build_tree(points=B, measurements=table_b)
    return rm.match(a, b, tracking=True).table().dropna(subset=["label_a", "label_b"])


@pytest.fixture(scope="module")
def plain():
    return links()


@pytest.mark.parametrize("kind", ["markers", "one among noise", "types", "genes"])
def test_columns_that_agree_halve_the_errors(kind, plain):
    rng = np.random.default_rng(1)
    found = links(columns(kind, A, rng), columns(kind, B, rng).rename(columns=lambda x: f" {x}".upper()))
    right = found.label_a == found.label_b
    assert COUNT - right.sum() < (COUNT - (plain.label_a == plain.label_b).sum()) / 2
    assert right[found.confidence >= 0.95].mean() > 0.98


@pytest.mark.parametrize("kind", ["noise", "coordinates"])
def test_columns_that_tell_nothing_new_change_nothing(kind, plain):
    rng = np.random.default_rng(1)
    pd.testing.assert_frame_equal(links(columns(kind, A, rng), columns(kind, B, rng)), plain, atol=0.02)


def test_sizes_count_too(plain):
    areas = [20 * np.exp(0.4 * STATES[:, 0] + RNG.normal(0, 0.03, COUNT)) for _ in "ab"]
    trees = [rm.build_tree(points=places, sizes=sizes) for places, sizes in zip((A, B), areas)]
    right = [x.eval("label_a == label_b").sum() for x in (rm.match(*trees, tracking=True).table(), plain)]
    assert COUNT - right[0] < (COUNT - right[1]) / 2

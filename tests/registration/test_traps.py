"""Pairs that invite a confident wrong answer."""

from itertools import islice

import numpy as np
import pytest

from benchmarks.scoreboard import product, scores, traps


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        (traps.embryos, (0, 4)),
        (traps.handfuls, (0, 4)),
        (traps.lattices, (0, 1)),
        (traps.grafts, (1, 2)),
        (traps.stacks, (1, 2)),
        (traps.blanks, (4, 6)),
        (traps.tiles, (0, 1)),
        (traps.modalities, (0, 1)),
    ],
)
def test_solved_or_refused_as_they_should_be(kind, rows):
    for case in islice(kind(np.random.default_rng(11)), *rows):
        found = scores.trap_scores(case, product.match(case))
        assert not found["fooled"] and found.get("solved", True)

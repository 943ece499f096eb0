"""The rates of splits and merges must not depend on how large a field shows them."""

from types import SimpleNamespace

import numpy as np
import pytest

from napari_regionmatch.matching.objects.comparison import MERGE, ONE_TO_ONE, SPLIT
from napari_regionmatch.matching.objects.turnover import frequency
from napari_regionmatch.problem import Prior


def log_shares(singles, splits, merges, strangers):
    pairs = SimpleNamespace(
        chances=np.array([singles, splits, merges], float),
        kinds=np.array([ONE_TO_ONE, SPLIT, MERGE]),
        groups=SimpleNamespace(sizes=np.array([[1, 1, 2], [1, 2, 1]])),
        placement=SimpleNamespace(grown_side=None),
        prior=Prior(),
    )
    return frequency(pairs, None, strangers, np.ones(3))


@pytest.mark.parametrize("counts", [(1000, 30, 30), (1000, 0, 0)])
def test_a_field_that_is_a_hundred_times_as_large_gives_the_same_rates(counts):
    small, large = (log_shares(*np.multiply(counts, k), [10.0 * k, 14.0 * k]) for k in (1, 100))
    assert large == pytest.approx(small, abs=0.05)

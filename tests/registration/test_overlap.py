import numpy as np
import pytest

import napari_regionmatch as rm
from napari_regionmatch.registration.mapping import DisplacementField
from napari_regionmatch.registration.overlap import shared_pixels


@pytest.mark.parametrize("shape", [(30, 33), (9, 20, 24)])
def test_shared_pixels_agree_with_mapping_every_pixel(shape):
    rng, ndim = np.random.default_rng(0), len(shape)
    a, b = (rm.build_tree(labels=rng.integers(0, 9, shape)) for _ in "ab")
    affine = np.eye(ndim + 1)
    affine[:-1] += rng.normal(0, 0.1, (ndim, ndim + 1))
    field = DisplacementField(affine, np.full(ndim, 7.3), rng.normal(0, 2, (3,) * ndim + (ndim,)))

    landed = np.rint(field(np.argwhere(np.ones(shape)).astype(float))).astype(int)
    inside = ((landed >= 0) & (landed < shape)).all(1)
    expected = np.zeros((9, 9))
    np.add.at(expected, (a.leaves.ravel()[inside], b.leaves[tuple(landed[inside].T)]), 1)
    np.testing.assert_array_equal(shared_pixels(a, b, field).toarray(), expected)

"""`Mapping.warp` against SciPy, at the places that the map gives for each pixel."""

import numpy as np
import pytest
from scipy import ndimage as ndi

from napari_regionmatch.registration.mapping import DisplacementField, Mapping


@pytest.mark.parametrize(("shape_a", "shape_b"), [((150, 210), (260, 190)), ((9, 40, 30), (12, 31, 44))])
@pytest.mark.parametrize(
    ("dtype", "order"), [("u2", 1), ("i8", None), ("?", None), ("f4", None), (">i2", 1), ("f8", 3)]
)
def test_warp_agrees_with_scipy(shape_a, shape_b, dtype, order):
    rng, ndim = np.random.default_rng(0), len(shape_a)
    affine = np.eye(ndim + 1)
    affine[:-1] += rng.normal(0, 0.1, (ndim, ndim + 1))
    offsets, origin = rng.normal(0, 2, (4,) * ndim + (ndim,)), rng.uniform(-3, 5, ndim)
    field = DisplacementField(affine, np.divide(shape_b, 4.5), offsets, origin)
    mapping = Mapping(field, field, None, None, shape_a, shape_b, (1,) * ndim, (1,) * ndim)
    image = (rng.random((*shape_a, 2)) * 1000 * (rng.random((*shape_a, 2)) > 0.3)).astype(dtype)

    warped = mapping.warp(image, order=order)
    assert (warped.shape, warped.dtype) == ((*shape_b, 2), image.dtype)
    places = field(np.indices(shape_b).reshape(ndim, -1).T.astype(float))
    inside = ((places.round() >= 0) & (places.round() < shape_a)).all(1)
    assert 0.2 < inside.mean() < 1 and not warped.reshape(-1, 2)[~inside].any()
    if order == 3:  # splines may end differently
        inside &= ((places > 3) & (places < np.subtract(shape_a, 4))).all(1)
    order = order or int(dtype == "f4")
    expected = ndi.map_coordinates(image[..., 1].astype(float), places.T, order=order, mode="nearest")
    tolerance = 3 if order == 3 else 1e-3 if dtype == "f4" else 0.501
    assert np.abs(warped[..., 1].ravel() - expected)[inside].max() < tolerance

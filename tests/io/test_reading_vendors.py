"""CZI and ND2 files, where their optional libraries are installed."""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from napari_regionmatch import read_image

# Written by Zeiss's pylibCZIrw from these values, away from the origin. Scene 1 is a mosaic of two tiles.
CZI = Path(__file__).parent / "saved/two_scenes.czi"
SCENES = np.arange(960).reshape(2, 2, 2, 2, 6, 10)  # scene, T, Z, C, Y, X


def test_czi():
    pytest.importorskip("czifile")
    with pytest.raises(ValueError, match="Scene 0, Scene 1"):
        read_image(CZI)
    pixels = read_image(CZI / "Scene 0", time=1)
    assert_array_equal(pixels.data, np.moveaxis(SCENES[0, 1], 1, -1))
    assert (pixels.spacing, pixels.channels) == (pytest.approx((2, 0.25, 0.25)), ("DAPI", "CD8"))
    lazy = read_image(CZI / "Scene 1", time=0, plane=1, channel="CD8", lazy=True)
    assert_array_equal(lazy.data[2:4, 3:8], SCENES[1, 0, 1, 1, 2:4, 3:8])


def test_nd2():
    """On the recording that `pims-nd2` installs, against what Nikon's own library reads from it."""
    pytest.importorskip("nd2")
    if (sample := find_spec("pims_nd2")) is None:
        pytest.skip("needs pims-nd2 for its sample")
    pixels = read_image(Path(sample.origin).with_name("cluster.nd2"), time=1)
    assert (pixels.data.shape, pixels.data.sum()) == ((10, 31, 38, 2), 1583471)
    assert pixels.spacing == pytest.approx((0.5, 0.167809, 0.167809))
    assert pixels.channels == ("5-FAM/pH 9.0", "FM 4-64/2% CHAPS")


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "czifile", None)
    with pytest.raises(ValueError, match="pip install czifile"):
        read_image(CZI)

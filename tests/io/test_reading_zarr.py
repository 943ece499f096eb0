"""Where an OME-Zarr's pixels lie."""

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from napari_regionmatch import Settings, read_image
from napari_regionmatch.io.images import FilePart
from napari_regionmatch.io.sources import FileSource

MASK = np.random.default_rng(0).permutation(30).reshape(5, 6).repeat(4, 0).repeat(4, 1).astype(np.uint8)


def scale(*sizes):
    return {"type": "scale", "scale": sizes}


def translation(*shifts):
    return {"type": "translation", "translation": shifts}


def write(path, levels, unit=None, names="yx", **more):
    """`levels` are arrays, each followed by its transformations."""
    group = zarr.open_group(path.parent, mode="a").create_group(path.name)
    axes = [{"name": name, "type": "space"} | ({"unit": unit} if unit else {}) for name in names]
    datasets = []
    for number, (array, *steps) in enumerate(levels):
        group.create_array(str(number), data=array)
        datasets.append({"path": str(number), "coordinateTransformations": steps})
    axes = {} if "coordinateSystems" in more else {"axes": axes}
    group.attrs["ome"] = {"multiscales": [{"datasets": datasets, **axes, **more}]}
    return path


@pytest.mark.parametrize(("size", "unit"), [(0.5, ""), (1, "px")])
def test_a_scale_without_a_unit(tmp_path, size, unit):
    pixels = read_image(write(tmp_path / "x.zarr", [(MASK, scale(size, size))], names=("row", "column")))
    assert (pixels.spacing, pixels.unit, pixels.origin) == ((size, size), unit, (0, 0))


def test_translations_of_a_level_and_of_the_whole(tmp_path):
    levels = [(MASK, scale(1, 2), translation(10, 20))]
    path = write(
        tmp_path / "x.zarr",
        levels,
        "nanometer",
        coordinateTransformations=[scale(500, 500), translation(0, 3000)],
    )
    about = FileSource(None, (path,)).load(Settings())[1]
    assert (about["unit"], about["origin"]) == ("µm", pytest.approx([5, 13]))
    assert read_image(path).spacing == (0.5, 1)
    assert read_image(path, spacing=3).origin == pytest.approx((5, 13))


@pytest.mark.parametrize("output", ["own", {"name": "own"}])
def test_version_0_6(tmp_path, output):
    systems = [
        {"name": name, "axes": [{"name": axis, "type": "space", "unit": unit} for axis in "yx"]}
        for name, unit in [("stage", "millimeter"), ("own", "micrometer")]
    ]
    steps = {"type": "sequence", "output": output, "transformations": [scale(2, 3), translation(7, 8)]}
    pixels = read_image(write(tmp_path / "x.zarr", [(MASK, steps)], coordinateSystems=systems))
    assert_array_equal(pixels.data, MASK)
    assert (pixels.spacing, pixels.origin, pixels.unit) == ((2, 3), (7, 8), "µm")
    with pytest.raises(ValueError, match="placed by 'affine'"):
        read_image(
            write(tmp_path / "y.zarr", [(MASK, steps | {"type": "affine"})], coordinateSystems=systems)
        )


@pytest.mark.parametrize(
    ("image_unit", "mask_unit", "mask_size"),
    [("micrometer", "micrometer", 2), ("micrometer", None, 1), (None, None, 2)],
)
def test_labels_at_a_coarser_level(tmp_path, image_unit, mask_unit, mask_size):
    levels = [(MASK[:: 2**k, :: 2**k], scale(2**k / 2, 2**k / 2)) for k in range(3)]
    path = write(tmp_path / "x.zarr", levels, image_unit)
    write(path / "labels/cells", [(MASK[::4, ::4], scale(mask_size, mask_size))], mask_unit)
    alone = read_image(path, labels=True)
    assert (alone.shape, alone.shrink, alone.spacing) == ((5, 6), (4, 4), (2, 2))
    for level in range(3):
        for lazy in (False, True):
            image, (mask,) = FileSource(path, (path,), FilePart(level=level)).read(lazy=lazy)
            assert_array_equal(mask.data, levels[level][0])
            assert image.shrink == (2**level,) * 2


def test_a_coarse_mask_follows_its_image_to_the_plane(tmp_path):
    coarse = np.stack([MASK[::4, ::4], MASK[::4, ::4] + 30])
    image = write(tmp_path / "x.zarr", [(np.ones((4, 19, 25)), scale(1, 1, 1))], "micrometer", "zyx")
    mask = write(tmp_path / "m.zarr", [(coarse, scale(2, 4, 4))], "micrometer", "zyx")
    found = FileSource(image, (mask,), FilePart(plane=1)).read()[1][0]
    assert_array_equal(found.data, np.pad(MASK[:19], [(0, 0), (0, 1)], "edge"))


@pytest.mark.parametrize("steps", [[scale(2, 2)], [scale(4, 4), translation(100, 0)]])
def test_a_mask_of_another_field_is_not_stretched(tmp_path, steps):
    image = write(tmp_path / "x.zarr", [(MASK, scale(1, 1))], "micrometer")
    mask = write(tmp_path / "m.zarr", [(MASK[::4, ::4], *steps)], "micrometer")
    with pytest.raises(ValueError, match="must lie on their image's pixels"):
        FileSource(image, (mask,)).read()


def test_labels_lie_where_their_image_does(tmp_path):
    path = write(tmp_path / "x.zarr", [(MASK, scale(1, 1), translation(100, 200))], "micrometer")
    write(path / "labels/cells", [(MASK[::4, ::4], scale(4, 4))], "micrometer")
    assert read_image(path, labels=True).origin == (101.5, 201.5)
    assert_array_equal(FileSource(path, (path,)).read()[1][0].data, MASK)

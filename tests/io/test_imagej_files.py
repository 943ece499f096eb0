"""What ImageJ reads of our TIFFs and ROIs: the last description, pages in order, and the ROI's header."""

from xml.etree import ElementTree

import numpy as np
import pytest
import roifile
import tifffile

import napari_regionmatch as rm
from napari_regionmatch.io.tiffs import write_labels, write_tiff

NAMES = ["DAPI", 'γ"H2AX" <5 & 6>']
VOLUME = np.arange(3 * 4 * 5 * 2).reshape(3, 4, 5, 2)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"])
def test_channels_and_calibration_for_imagej_and_for_ome(tmp_path, dtype):
    write_tiff(path := tmp_path / "x.tif", VOLUME.astype(dtype), (2, 0.5, 0.25), "µm", NAMES)
    with tifffile.TiffFile(path) as tiff:
        assert tiff.pages[0].tags.getall(270)[-1].value.startswith("ImageJ=")
        wanted = {"images": 6, "channels": 2, "slices": 3, "unit": "um", "spacing": 2, "Labels": NAMES * 3}
        assert {key: tiff.imagej_metadata[key] for key in wanted} == wanted
        assert tiff.pages[0].resolution == (4, 2)
        pages = [page.asarray() for page in tiff.pages]
        np.testing.assert_array_equal(pages, [VOLUME[z, ..., c] for z in range(3) for c in range(2)])
        channels = ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Channel")
        assert [channel.get("Name") for channel in channels] == NAMES
    np.testing.assert_array_equal(tifffile.imread(path), np.moveaxis(VOLUME, -1, 0))
    read = rm.read_image(path, channel=NAMES[1])
    np.testing.assert_array_equal(read.data, VOLUME[..., 1])
    assert (read.spacing, read.unit) == ((2, 0.5, 0.25), "µm")


@pytest.mark.parametrize(("largest", "bits"), [(70_000, 32), (2**40, 64)])
def test_labels_are_as_narrow_as_imagej_needs_and_keep_their_calibration(tmp_path, largest, bits):
    labels = np.full((2, 4, 5), largest, np.int64)
    write_labels(tmp_path / "x.tif", labels, (2, 0.5, 0.25), "µm")
    read = rm.read_image(tmp_path / "x.tif", labels=True)
    np.testing.assert_array_equal(read.data, labels)
    assert (8 * read.data.itemsize, read.spacing, read.unit) == (bits, (2, 0.5, 0.25), "µm")


@pytest.mark.parametrize(("names", "axes"), [((), "YXS"), (("Red", "Green", "Blue"), "YXS"), ("abc", "CYX")])
def test_three_stains_are_no_colour_picture(tmp_path, names, axes):
    write_tiff(tmp_path / "x.tif", np.zeros((5, 6, 3), np.uint8), (1, 1), "px", names)
    with tifffile.TiffFile(tmp_path / "x.tif") as tiff:
        assert tiff.series[0].axes == axes and "unit" not in tiff.imagej_metadata


@pytest.mark.parametrize(
    ("plane", "time", "sizes", "positions"),
    [
        (None, None, None, (0, 0, 0)),
        (None, 2, None, (3, 0, 0)),
        (None, 2, (1, 1, 5), (3, 0, 0)),
        (0, 2, (1, 1, 5), (3, 0, 0)),
        (1, 0, (1, 4, 1), (2, 2, 0)),
        (None, 2, (2, 1, 5), (0, 0, 3)),
        (1, None, (2, 4, 1), (0, 2, 0)),
        (1, 2, (1, 4, 5), (0, 2, 3)),
        (1, 2, None, (0, 2, 3)),
    ],
)
def test_rois_name_their_place_in_a_stack_or_hyperstack(tmp_path, plane, time, sizes, positions):
    tree = rm.build_tree(labels=np.pad([[7]], 2))
    metadata = {"plane_a": plane, "time_a": time} | ({"stack_a": dict(zip("CZT", sizes))} if sizes else {})
    rm.export(rm.Matching(tree, tree, metadata=metadata), tmp_path, "rois-a")
    (roi,) = roifile.roiread(tmp_path / "rois_a.zip")
    assert (roi.position, roi.z_position, roi.t_position) == positions

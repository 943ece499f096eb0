import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from napari_regionmatch import Settings, read_image
from napari_regionmatch.io.formats import pictures
from napari_regionmatch.io.images import FilePart
from napari_regionmatch.io.sources import FileSource
from napari_regionmatch.io.tiffs import write_tiff

MOVIE = np.random.default_rng(0).integers(0, 4000, (3, 4, 2, 20, 24), np.uint16)  # TZCYX
PLANE = MOVIE[0, 0, 0]


def check(pixels, expected, spacing=None, unit="px"):
    np.testing.assert_array_equal(pixels.data, expected)
    assert pixels.unit == unit
    assert pixels.spacing == pytest.approx(spacing or (1,) * len(pixels.shape))


def write_pyramid(group, array, axes, version):
    kinds = {"t": "time", "c": "channel"}
    pyramid = {
        "axes": [{"name": a, "type": kinds.get(a, "space"), "unit": "nanometer"} for a in axes],
        "datasets": [],
    }
    for level in (0, 1):
        group.create_array(str(level), data=array[..., :: 2**level, :: 2**level])
        scale = [{"z": 2000, "y": 250 << level, "x": 250 << level}.get(a, 1) for a in axes]
        steps = [{"type": "scale", "scale": scale}]
        pyramid["datasets"].append({"path": str(level), "coordinateTransformations": steps})
    about = {"multiscales": [pyramid], "omero": {"channels": [{"label": "GFP"}, {"label": "DAPI"}]}}
    group.attrs.update({"ome": about} if version == 3 else about)


@pytest.fixture(params=["imagej", "ome", "zarr2", "zarr3"])
def movie(request, tmp_path):
    path = tmp_path / "movie.tif"
    if request.param == "imagej":
        about = {"axes": "TZCYX", "unit": "micron", "spacing": 2}
        tifffile.imwrite(path, MOVIE, imagej=True, resolution=(4, 4), metadata=about)
    elif request.param == "ome":
        about = {"axes": "TZCYX", "PhysicalSizeZ": 2, "PhysicalSizeY": 0.25, "PhysicalSizeX": 250}
        about["PhysicalSizeXUnit"] = "nm"
        tifffile.imwrite(path, MOVIE, ome=True, compression="lzw", metadata=about)
    else:
        path, version = tmp_path / "movie.zarr", int(request.param[-1])
        write_pyramid(zarr.open_group(path, zarr_format=version), MOVIE.swapaxes(1, 2), "tczyx", version)
    return path


def test_axes_and_sizes_follow_the_metadata(movie):
    check(read_image(movie, time=1), np.moveaxis(MOVIE[1], 1, -1), (2, 0.25, 0.25), "µm")
    check(read_image(movie, time=2, plane=3, channel=1), MOVIE[2, 3, 1], (0.25, 0.25), "µm")
    swapped = np.moveaxis(MOVIE[0, 0, ::-1], 0, -1)
    check(read_image(movie, time=0, plane=0, channel="1,0", spacing=3), swapped, (3, 3), "µm")
    lazy = read_image(movie, time=1, channel=0, lazy=True)
    assert not isinstance(lazy.data, np.ndarray)
    check(lazy, MOVIE[1, :, 0], (2, 0.25, 0.25), "µm")


def test_a_missing_or_wrong_option_is_named(movie):
    causes = {
        "3 time points.*--time": {},
        "--time is 3.*0 to 2": {"time": 3},
        "--plane is -1": {"time": 0, "plane": -1},
        "--channel is 2": {"time": 0, "channel": 2},
        "no channel named 'RFP'": {"time": 0, "channel": "RFP"},
        "--level is 5": {"level": 5},
        "--axes must": {"axes": "ZYX"},
        "--spacing must be 1 or 3": {"time": 0, "spacing": "0,5"},
        "time must be a whole number": {"time": "last"},
    }
    for cause, part in causes.items():
        with pytest.raises(ValueError, match=cause):
            read_image(movie, **part)


def test_a_zarr_mask_follows_its_image_to_the_level(tmp_path):
    root = zarr.open_group(path := tmp_path / "x.zarr")
    write_pyramid(root, MOVIE[:, 0], "tcyx", 3)
    root.create_group("labels").attrs["ome"] = {"labels": ["cells"]}
    write_pyramid(root.create_group("labels/cells"), MOVIE[:, 1, 0] // 1000, "tyx", 3)
    image, (mask,) = FileSource(path, (path,), FilePart.parse(time=1, level=1, channel="dapi")).read()
    check(image, MOVIE[1, 0, 1, ::2, ::2], (0.5, 0.5), "µm")
    check(mask, MOVIE[1, 1, 0, ::2, ::2] // 1000, (0.5, 0.5), "µm")
    assert image.shrink == (2, 2)


def test_a_tiff_pyramid(tmp_path):
    with tifffile.TiffWriter(tmp_path / "x.ome.tif") as tiff:
        tiff.write(PLANE, subifds=1, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
        tiff.write(PLANE[::2, ::2], subfiletype=1)
    check(read_image(tmp_path / "x.ome.tif", level=1), PLANE[::2, ::2], (1, 1), "µm")


def test_a_slide_is_refused_before_it_is_read_but_opens_lazily(tmp_path):
    zarr.create_array(tmp_path / "x.zarr", shape=(200_000, 200_000), chunks=(1024, 1024), dtype="uint8")
    with pytest.raises(ValueError, match=r"limit.*--level"):
        read_image(tmp_path / "x.zarr")
    assert read_image(tmp_path / "x.zarr", lazy=True).shape == (200_000, 200_000)


def test_a_printers_resolution_is_no_calibration(tmp_path):
    tifffile.imwrite(tmp_path / "x.TIF", PLANE, resolution=(300, 300), resolutionunit="inch", byteorder=">")
    check(read_image(tmp_path / "x.TIF"), PLANE)
    tifffile.imwrite(tmp_path / "x.tif", PLANE, resolution=(20_000, 20_000), resolutionunit="centimeter")
    check(read_image(tmp_path / "x.tif"), PLANE, (0.5, 0.5), "µm")


def test_pictures(tmp_path):
    deep = np.moveaxis(MOVIE[0, :, 0], 0, -1).copy()
    (tmp_path / "rgba.png").write_bytes(imagecodecs.png_encode(deep))
    check(read_image(tmp_path / "rgba.png"), deep[..., :3])
    Image.fromarray(PLANE).save(tmp_path / "grey.png")
    check(read_image(tmp_path / "grey.png", labels=True), PLANE)
    Image.new("RGB", (24, 20), (128, 128, 128)).save(tmp_path / "x.jpg")
    check(read_image(tmp_path / "x.jpg"), np.full((20, 24, 3), 128))


@pytest.mark.parametrize("name", ["x.png", "x.tif"])
def test_a_palette_gives_colours_to_an_image_and_ids_to_a_mask(tmp_path, name):
    ids, palette = (PLANE % 3).astype(np.uint8), np.array([[0, 0, 0], [255, 0, 0], [0, 9, 200]], np.uint8)
    picture = Image.fromarray(ids)
    picture.putpalette(palette.tobytes())
    picture.save(tmp_path / name)
    check(read_image(tmp_path / name), palette[ids])
    check(read_image(tmp_path / name, labels=True), ids)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("name", "write"), [("x.npy", np.save), ("x.tif", tifffile.imwrite)])
def test_unnamed_axes_are_asked_about_unless_something_settles_them(tmp_path, name, write):
    stack, path = MOVIE[:, 0, 0], tmp_path / name
    write(path, stack)
    with pytest.raises(ValueError, match=r"--axes, such as CYX or ZYX"):
        read_image(path)
    check(read_image(path, axes="cyx"), np.moveaxis(stack, 0, -1))
    check(read_image(path, labels=True), stack)
    for option in ("time", "plane", "channel"):
        check(read_image(path, **{option: 2}), stack[2])
    np.save(tmp_path / "flat.npy", PLANE // 1000)
    assert FileSource(path, (tmp_path / "flat.npy",)).load(Settings())[0].image.shape == (20, 24, 3)
    assert FileSource(path, (path,)).load(Settings())[0].image.shape == (3, 20, 24, 1)


def test_an_option_that_a_file_has_no_use_for_is_not_ignored(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", MOVIE[0, :, 0], imagej=True, metadata={"axes": "ZYX"})
    with pytest.raises(ValueError, match=r"no time points.*ZYX.*--axes"):
        read_image(tmp_path / "x.tif", time=2)
    check(read_image(tmp_path / "x.tif", time=2, axes="TYX"), MOVIE[0, 2, 0])


def test_masks_take_their_images_calibration_and_must_fit_it(tmp_path):
    write_tiff(tmp_path / "x.tif", PLANE, (0.5, 0.25), "µm")
    np.savez(tmp_path / "m.npz", fits=PLANE // 1000, turned=PLANE.T // 1000)
    assert FileSource(tmp_path / "x.tif", (tmp_path / "m.npz/fits",)).load(Settings())[0].spacing == (
        0.5,
        0.25,
    )
    with pytest.raises(ValueError, match=r"turned has the shape \(24, 20\)"):
        FileSource(tmp_path / "x.tif", (tmp_path / "m.npz/turned",)).read()


def test_bad_files_are_named(tmp_path):
    tifffile.imwrite(tmp_path / "whole.tif", PLANE)
    (tmp_path / "cut.tif").write_bytes((tmp_path / "whole.tif").read_bytes()[:500])
    for name in ("text.png", "x.lif", "x.jpg"):
        (tmp_path / name).write_text("hello")
    np.save(tmp_path / "x_seg.npy", {"masks": PLANE})
    np.save(tmp_path / "objects.npy", {"masks": PLANE})
    np.save(tmp_path / "line.npy", PLANE[0])
    Image.fromarray(np.moveaxis(MOVIE[:, 0, 0], 0, -1).astype(np.uint8)).save(tmp_path / "colours.png")
    causes = {
        "cut.tif": "Cannot read",
        "text.png": "Cannot read",
        "x.lif": "OME-TIFF",
        "x.jpg": "cannot hold a mask",
        "x_seg.npy": "Cellpose",
        "objects.npy": "Python objects",
        "line.npy": "not that of an image",
        "colours.png": "one id in each pixel",
        "absent.tif": "no file",
    }
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=cause) as refusal:
            read_image(tmp_path / name, labels=True)
        assert name in str(refusal.value)


def test_pictures_have_our_limit_and_not_pillows(tmp_path, monkeypatch):
    Image.fromarray(PLANE).save(tmp_path / "x.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    check(read_image(tmp_path / "x.png", labels=True), PLANE)
    assert Image.MAX_IMAGE_PIXELS == 10
    monkeypatch.setattr(pictures, "MAX_PICTURE_PIXELS", 479)
    with pytest.raises(ValueError, match=r"24 x 20 pixels; the limit .* is 479"):
        read_image(tmp_path / "x.png")


def test_a_source_says_where_its_pixels_come_from(tmp_path):
    about = {"axes": "TZCYX", "Channel": {"Name": ["GFP", "DAPI"]}}
    tifffile.imwrite(path := tmp_path / "x.ome.tif", MOVIE, metadata=about)
    about = FileSource(path, (), FilePart(("DAPI",), time=2, plane=1)).load(Settings())[1]
    assert (about["channels"], about["origin"]) == (["DAPI"], [0, 0])
    assert (about["stack"], about["time"], about["plane"]) == ({"C": 2, "Z": 4, "T": 3}, 2, 1)

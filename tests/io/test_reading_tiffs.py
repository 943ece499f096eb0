"""TIFFs as microscopes, scanners and scripts write them."""

import numpy as np
import pytest
import tifffile
from microscopes import write_micromanager, write_ndpi
from numpy.testing import assert_array_equal

from napari_regionmatch import read_image
from napari_regionmatch.io.formats import open_image
from napari_regionmatch.io.formats.units import micrometres

RNG = np.random.default_rng(0)
STACK = RNG.integers(0, 4000, (3, 2, 70, 90), np.uint16)
PLANE = STACK[0, 0]
RGB = RNG.integers(0, 255, (128, 256, 3), np.uint8)
TILED = {"tile": (32, 32), "metadata": None}


def write_pages(path, *pages):
    with tifffile.TiffWriter(path) as tiff:
        for image, options in pages:
            tiff.write(image, **options)
    return path


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (STACK, {"byteorder": ">"}),
        (STACK, {"imagej": True, "truncate": True}),
        (STACK, {"compression": "lzw", "predictor": True, "rowsperstrip": 8, "byteorder": ">"}),
        (STACK, {"compression": "zlib", "tile": (32, 48)}),
        (STACK, {"tile": (16, 16), "planarconfig": "separate", "photometric": "minisblack"}),
        (STACK, {"tile": (2, 16, 16), "volumetric": True, "photometric": "minisblack"}),
        (STACK > 2000, {}),
        (STACK[:, :1, :, :, None].astype(np.float32), {"compression": "zstd"}),
        (STACK[..., :1, :], {"compression": "zlib"}),
        (RGB, {"compression": "png", "tile": (48, 48)}),
    ],
)
def test_any_window_of_any_layout(tmp_path, array, options):
    tifffile.imwrite(tmp_path / "x.tif", array, **options)
    (level,) = open_image(tmp_path / "x.tif").levels
    assert_array_equal(level[:], array)
    for _ in range(30):
        spans = [slice(*sorted(RNG.integers(0, size + 1, 2)), RNG.integers(1, 3)) for size in array.shape]
        index = tuple(span if RNG.random() < 0.7 else -1 for span in spans)
        assert_array_equal(level[index], array[index])


def test_only_the_chosen_part_is_decoded(tmp_path):
    tifffile.imwrite(
        path := tmp_path / "x.tif", STACK[:, 0], photometric="minisblack", compression="zlib", **TILED
    )
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[1].dataoffsets[-1])
        file.write(b"spoilt")
    assert_array_equal(read_image(path, time=2).data, STACK[2, 0])
    assert_array_equal(open_image(path).levels[0][1, :60, :60], STACK[1, 0, :60, :60])
    with pytest.raises(ValueError, match="Cannot read"):
        read_image(path, time=1)


def test_missing_pixels_are_not_taken_as_black(tmp_path):
    tifffile.imwrite(path := tmp_path / "x.tif", PLANE, **TILED)
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(ValueError, match="end is missing"):
        read_image(path)
    write_micromanager(path := tmp_path / "y.tif", {(0, 0, 0, 0): PLANE, (0, 2, 0, 0): PLANE}, {"Frames": 1})
    with pytest.raises(ValueError, match="plane is missing"):
        read_image(path)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_movie_written_frame_by_frame(tmp_path, compression):
    for frame in STACK:
        for name, part, about in [("plain", frame[0], {}), ("cyx", frame, {"axes": "CYX"})]:
            tifffile.imwrite(
                tmp_path / f"{name}.tif", part, append=True, compression=compression, metadata=about
            )
    assert_array_equal(read_image(tmp_path / "plain.tif", labels=True).data, STACK[:, 0])
    pixels = read_image(tmp_path / "cyx.tif", time=2, channel=1)
    assert_array_equal(pixels.data, STACK[2, 1])
    assert pixels.stack == {"C": 2, "Z": 1, "T": 3}
    batches = [(part, {"metadata": {"axes": "TYX"}}) for part in (STACK[:2, 0], STACK[2:, 0])]
    assert_array_equal(read_image(write_pages(tmp_path / "batches.tif", *batches), time=2).data, STACK[2, 0])


def test_scenes_are_named_and_chosen_with_their_own_metadata(tmp_path):
    def scene(name, image, size):
        about = {
            "Name": name,
            "PhysicalSizeX": size,
            "PhysicalSizeY": size,
            "Channel": {"Name": f"in {name}"},
        }
        return image, {"metadata": about}

    label, first, second = scene("label image", RGB, 9), scene("A/1", PLANE, 0.5), scene("A2", STACK[1, 0], 2)
    path = write_pages(tmp_path / "x.ome.tif", label, first, second)
    for asked in (path, path / "A3"):
        with pytest.raises(ValueError, match=r"holds the images A_1, A2\. Name one"):
            read_image(asked)
    pixels = read_image(path / "A2")
    assert_array_equal(pixels.data, STACK[1, 0])
    assert (pixels.spacing, pixels.channels) == ((2, 2), ("in A2",))
    assert_array_equal(read_image(path / "label image").data, RGB)
    assert read_image(write_pages(tmp_path / "one.ome.tif", label, first)).spacing == (0.5, 0.5)
    with pytest.raises(ValueError, match="A2, label"):
        read_image(write_pages(tmp_path / "mask.ome.tif", second, scene("label", PLANE, 2)), labels=True)


def test_scenes_without_names_go_by_number(tmp_path):
    path = write_pages(tmp_path / "x.tif", (RGB, {}), (PLANE, {}))
    with pytest.raises(ValueError, match="0, 1"):
        read_image(path)
    assert_array_equal(read_image(path / "1").data, PLANE)
    write_pages(path, (RGB, {"subfiletype": 1, "metadata": None}), (PLANE, {"metadata": None}))
    assert_array_equal(read_image(path).data, PLANE)


@pytest.mark.parametrize("one_file", [True, False])
def test_micromanager_positions_are_scenes_and_not_planes(tmp_path, one_file):
    summary = {"Frames": 3, "Channels": 2, "Positions": 2, "PixelSize_um": 0.65, "ChNames": ["GFP", "RFP"]}
    planes = [{(c, 0, t, p): STACK[t, c] + p for t, c in np.ndindex(3, 2)} for p in (0, 1)]
    if one_file:
        write_micromanager(tmp_path / "x_MMStack.tif", planes[0] | planes[1], summary)
        with pytest.raises(ValueError, match="Pos0, Pos1"):
            read_image(tmp_path / "x_MMStack.tif", time=0)
    else:
        for position in (0, 1):
            write_micromanager(tmp_path / f"x_MMStack_Pos{position}.tif", planes[position], summary)
    pixels = read_image(
        tmp_path / ("x_MMStack.tif/Pos1" if one_file else "x_MMStack_Pos1.tif"), time=2, channel="RFP"
    )
    assert_array_equal(pixels.data, STACK[2, 1] + 1)
    assert (pixels.spacing, pixels.unit) == ((0.65, 0.65), "µm")


def test_aperio(tmp_path):
    text = {"description": "Aperio Image Library v12\r\n256x128|AppMag = 20|MPP = 0.4990", "metadata": None}
    pages = (RGB, text | TILED), (RGB[::8, ::8], text), (RGB[::4, ::4], text | TILED)
    path = write_pages(tmp_path / "x.svs", *pages, (RGB[:20, :20], text | {"subfiletype": 1}))
    assert_array_equal(read_image(path).data, RGB)
    coarse = read_image(path, level=1)
    assert coarse.spacing == pytest.approx((1.996, 1.996))
    assert coarse.origin == pytest.approx((1.5 * 0.499,) * 2)


def test_hamamatsu(tmp_path):
    decoded = write_ndpi(path := tmp_path / "x.ndpi", {20: RGB, 10: RGB[::2, ::2], -1: RGB[:24, :96]}, 20_000)
    for level in (0, 1):
        pixels = read_image(path, level=level)
        assert np.abs(pixels.data - decoded[level].astype(int)).max() <= 1
        assert pixels.spacing == (0.5 * 2**level,) * 2


def test_leica(tmp_path):
    views = [(40, 26_000_000, 76_000_000), (256, 128_000, 64_000)]
    images = "".join(
        f'<image name="image_{k}"><pixels><dimension r="0" ifd="{k}" sizeX="{width}" sizeY="128"/></pixels>'
        f'<view sizeX="{x}" sizeY="{y}"/></image>'
        for k, (width, x, y) in enumerate(views)
    )
    slide = f'<collection sizeX="26000000" sizeY="76000000">{images}</collection>'
    text = f'<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">{slide}</scn>'
    pixels = read_image(
        write_pages(tmp_path / "x.scn", (RGB[:, :40], TILED | {"description": text}), (RGB, TILED))
    )
    assert_array_equal(pixels.data, RGB)
    assert pixels.spacing == (0.5, 0.5)


def test_ventana(tmp_path):
    def slide(overlap):
        def page(description, xmp):
            tags = [(700, "B", len(xmp), xmp.encode(), True)]
            return TILED | {"description": description, "software": "Ventana", "extratags": tags}

        label = page("Label_Image", '<Metadata><iScan Magnification="40" ScanRes="0.25"/></Metadata>')
        scan = page("level=0 mag=40", f'<EncodeInfo><TileJointInfo OverlapX="{overlap}"/></EncodeInfo>')
        return write_pages(tmp_path / "x.bif", (RGB[:40], label), (RGB, scan))

    pixels = read_image(slide(0))
    assert_array_equal(pixels.data, RGB)
    assert pixels.spacing == (0.25, 0.25)
    with pytest.raises(ValueError, match="not stitched"):
        read_image(slide(24))


def test_akoya(tmp_path):
    def page(tags):
        text = f'<?xml version="1.0" encoding="utf-16"?><PerkinElmer-QPI-ImageDescription>{tags}'
        options = {"software": "PerkinElmer-QPI", "resolution": (20_000, 20_000), "resolutionunit": 3}
        return TILED | options | {"description": text + "</PerkinElmer-QPI-ImageDescription>"}

    dapi, cd8 = page("<Name>DAPI</Name>"), page("<Name>Opal 520</Name><Biomarker>CD8</Biomarker>")
    pixels = read_image(
        write_pages(tmp_path / "x.qptiff", (PLANE, dapi), (STACK[0, 1], cd8), (RGB, page("")))
    )
    assert_array_equal(pixels.data, np.moveaxis(STACK[0], 0, -1))
    assert (pixels.channels, pixels.spacing) == (("DAPI", "CD8"), (0.5, 0.5))


@pytest.mark.parametrize(("state", "expected"), [("on", (0.68, 0.34)), ("off", (1, 1))])
def test_imagexpress(tmp_path, state, expected):
    stated = [("state", "bool", state), ("x", "float", 0.34), ("y", "float", 0.68), ("units", "string", "um")]
    text = "".join('<prop id="spatial-calibration-{}" type="{}" value="{}"/>'.format(*row) for row in stated)
    text = f"<MetaData><PlaneInfo>{text}</PlaneInfo></MetaData>"
    tifffile.imwrite(tmp_path / "x.tif", PLANE, description=text, software="MetaSeries", metadata=None)
    assert read_image(tmp_path / "x.tif").spacing == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["DAPI\nexposure=20", "488"] * 3, ("DAPI", "488")),
        ([f"c:{c + 1}/2 t:{t + 1}/3 - x.czi" for t, c in np.ndindex(3, 2)], ()),
        ([f"frame{k}" for k in range(6)], ()),
    ],
)
def test_imagej_labels_name_channels_only_if_they_recur(tmp_path, labels, expected):
    tifffile.imwrite(tmp_path / "x.tif", STACK, imagej=True, metadata={"axes": "TCYX", "Labels": labels})
    assert read_image(tmp_path / "x.tif", time=1).channels == expected


def test_channels_keep_their_names_when_chosen(tmp_path):
    def write(names):
        about = {"axes": "CYX", "Channel": {"Name": names}}
        tifffile.imwrite(path, STACK[: len(names), 0], photometric="minisblack", metadata=about)

    path = tmp_path / "x.ome.tif"
    write(["DAPI", "488", "CD8"])
    pixels = read_image(path, channel="cd8,488")
    assert_array_equal(pixels.data, np.moveaxis(STACK[[2, 1], 0], 0, -1))
    assert pixels.channels == ("CD8", "488")
    assert read_image(path, axes="ZYX").channels == ()
    write(["DAPI"])
    assert read_image(path, channel="DAPI").channels == ("DAPI",)
    write(["DAPI", "CD8", "DAPI"])
    with pytest.raises(ValueError, match=r"\[0, 2\].*named 'DAPI'"):
        read_image(path, channel="DAPI")


def test_units():
    lengths = {
        "Microns": 1,
        "\\u00B5m": 1,
        "μm": 1,
        "micrometre": 1,
        "nm": 1e-3,
        "Å": 1e-4,
        "MM": 1e3,
        "m": 1e6,
    }
    others = dict.fromkeys(["pixel", "px", "au", "a.u.", "reference frame", "", None], 0)
    assert {unit: micrometres(unit) for unit in lengths | others} == lengths | others


def test_imagejs_inches_are_for_paper(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", PLANE, imagej=True, resolution=(300, 300), metadata={"unit": "inch"})
    assert read_image(tmp_path / "x.tif").unit == "px"

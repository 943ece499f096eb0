"""From layers to trees: axes, channels, levels and transforms."""

import dask.array as da
import numpy as np
import pytest
from napari.components import ViewerModel
from skimage import data, filters

from napari_regionmatch import Settings
from napari_regionmatch.widgets.common.inputs import SideInput, guess_sides
from napari_regionmatch.widgets.common.mask_files import looks_like_mask

RNG = np.random.default_rng(0)
MASK = np.kron([[1, 2, 0], [0, 3, 4]], np.ones((16, 16), int))


@pytest.fixture
def model(qapp):
    return ViewerModel()


def chosen(model, frame=None):
    side = SideInput(model, "A")
    side.images.layers = [layer for layer in model.layers if hasattr(layer, "gamma")]
    side.masks.layers = [layer for layer in model.layers if not hasattr(layer, "gamma")]
    side.ask(frame)
    return side


@pytest.mark.parametrize(
    ("leading", "names", "mask_leading", "expected"),
    [
        ((), None, None, (32, 48, 1)),
        ((12,), None, None, (12, 32, 48, 1)),
        ((3,), "cyx", None, (32, 48, 3)),
        ((3,), "zyx", None, (3, 32, 48, 1)),
        ((3,), None, (3,), (3, 32, 48, 1)),
        ((1,), None, None, (32, 48, 1)),
        ((20,), "tyx", None, (32, 48, 1)),
        ((5, 2, 4), "tczyx", (5, 4), (4, 32, 48, 2)),
        ((4, 2), "ZCYX", (4,), (4, 32, 48, 2)),
        ((30,), "cyx", (), (32, 48, 30)),
    ],
)
def test_axes_follow_the_layer(model, leading, names, mask_leading, expected):
    model.add_image(RNG.random((*leading, 32, 48)), axis_labels=names and tuple(names))
    if mask_leading is not None:
        model.add_labels(np.tile(MASK, (*mask_leading, 1, 1)).astype(np.uint8))
    source = chosen(model).source()
    assert source.image.shape == expected
    assert all(mask.shape == expected[:-1] for mask in source.masks)


def test_an_axis_that_could_be_anything_is_asked_about(model):
    stack = model.add_image(RNG.random((3, 32, 48)), name="stack").data
    side = chosen(model)
    with pytest.raises(ValueError, match="Axis 0 of 'stack' has 3 entries"):
        side.source()
    side.axes[0].kind.value = "channels"
    assert (side.source().image[..., 2] == stack[2]).all()


def test_colour_and_separate_channels_are_joined(model):
    rgba = model.add_image(RNG.integers(0, 255, (32, 48, 4), np.uint8), rgb=True).data
    other = model.add_image(RNG.integers(0, 4000, (32, 48), np.uint16)).data
    assert (np.asarray(chosen(model).source().image) == np.dstack([rgba[..., :3], other])).all()


def test_only_the_chosen_frame_and_level_are_read(model):
    read = set()

    def level(step):
        def frame(block_id):
            read.add((step, block_id[0]))
            return MASK[None, ::step, ::step].astype(np.uint8)

        chunks = ((1,) * 9, (32 // step,), (48 // step,))
        return da.map_blocks(frame, chunks=chunks, meta=np.empty((0, 0, 0), np.uint8))

    model.add_labels([level(1), level(2)], name="m", scale=(1, 3, 3), translate=(0, 100, 0), visible=False)
    side = chosen(model, frame=1)
    side.axes[0].frame.value, side.level.value = 7, 1
    read.clear()
    source = side.source()
    assert source.name == "m (frame 7, level 1)" and not read
    assert source.tree(Settings(), source.unit).spacing == (6, 6) and read == {(2, 7)}
    assert source.placement.matrix @ (0, 0, 1) == pytest.approx((101.5, 1.5, 1))  # amid the four fine pixels


@pytest.mark.parametrize(
    "transform",
    [
        {"scale": (20000, 20000)},
        {"scale": (0.5, 2), "translate": (7, -9), "rotate": 30, "shear": (0.2,)},
        {"scale": (-2, 1), "affine": [[0, 1.5, 4], [1, 0, 2], [0, 0, 1]]},
    ],
)
def test_a_new_layer_lands_on_its_source(model, transform):
    layer = model.add_labels(MASK.astype(np.uint8), units=("µm", "µm"), **transform)
    source = chosen(model).source()
    made = model.add_points(**source.placement.keywords(), ndim=2)
    assert made.data_to_world((5, 11)) == pytest.approx(layer.data_to_world((5, 11)))
    assert made.units == layer.units
    step = np.linalg.norm(np.subtract(layer.data_to_world((1, 0)), layer.data_to_world((0, 0))))
    assert source.tree(Settings(), "nanometer").spacing[0] == pytest.approx(1000 * step)


def test_layers_that_do_not_fit_are_named(model):
    model.add_image(RNG.random((20, 20)), name="small")
    model.add_labels(MASK.astype(np.uint8), name="big")
    with pytest.raises(ValueError, match=r"'big' has the shape \(32, 48\), which does not fit .* 'small'"):
        chosen(model).source()


def test_masks_are_paired_with_the_images_of_their_shape(model):
    small, big = model.add_image(RNG.random((20, 20))), model.add_image(RNG.random(MASK.shape))
    first, second = model.add_labels(MASK.astype(np.uint8)), model.add_labels(np.zeros((20, 20), np.uint8))
    assert guess_sides(model) == [([big], [first]), ([small], [second])]


def test_channel_layers_and_the_frame_reach_the_metadata(model):
    for name in ("DAPI", "CD8"):
        model.add_image(RNG.random((3, 5, 32, 48)), name=name, axis_labels=("t", "z", "y", "x"))
    side = chosen(model, frame=2)
    about = side.source().metadata("a", "pixel")
    assert (about["channels_a"], about["stack_a"]) == (["DAPI", "CD8"], {"C": 2, "Z": 5, "T": 3})
    assert (about["time_a"], about["plane_a"]) == (2, None)
    side.axes[1].kind.value, side.axes[1].frame.value = "frame", 4
    assert side.source().metadata("a", "pixel")["plane_a"] == 4


def test_a_level_and_a_translation_reach_the_metadata(model):
    model.add_labels([MASK, MASK[::2, ::2]], scale=(500, 500), translate=(1000, 0), units=("nm", "nm"))
    side = chosen(model)
    side.level.value = 1
    about = side.source().metadata("b", "micrometer")
    assert (about["shrink_b"], about["origin_b"]) == ([2, 2], pytest.approx([1.25, 0.25]))


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        (MASK.astype(np.uint8), True),
        (np.tile(MASK, (3, 1, 1)).astype(np.float32), True),
        (data.binary_blobs(64, rng=0).astype(np.uint8) * 255, True),
        (data.coins(), False),
        (data.coins() * (data.coins() > 120), False),
        (np.kron(data.coins()[:100, :100], np.ones((4, 4), np.uint8)), False),
        ((filters.gaussian(data.coins(), 4) * 40).astype(np.uint8), False),
        (MASK / 7, False),
        (np.zeros((9, 9), np.uint8), False),
    ],
)
def test_masks_are_told_from_pictures(model, pixels, expected):
    assert looks_like_mask(model.add_image(pixels)) == expected

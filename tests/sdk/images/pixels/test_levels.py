"""The rule for deep images, as docs/image-formats.md states it."""

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.sdk.images.pixels.pictures import ALPHA, COLOUR, GREY, ON_WHITE, gaps, shown, tiff, widened, with_corner
from tests.toy import encode

THERMAL = widened(GREY, 600) + 29_300
DARK = COLOUR // 8
CONTAINERS = {
    "array": lambda values: values,
    "png": lambda values: bytes(imagecodecs.png_encode(values)),
    "tiff": tiff,
    "ppm": lambda values: b"P%d 64 48 65535\n" % (3 + values.ndim) + values.astype(">u2").tobytes(),
    "jpeg 2000": lambda values: bytes(imagecodecs.jpeg2k_encode(values, bitspersample=16)),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("twin", [GREY, COLOUR], ids=["grey", "colour"])
def test_a_narrow_range_is_stretched_in_every_format(container, twin):
    assert not gaps(CONTAINERS[container](widened(twin, 600) + 29_300), twin).any()


def test_a_narrow_range_is_stretched_in_a_pil_image_and_beside_alpha():
    assert not gaps(Image.fromarray(THERMAL), GREY).any()
    assert not gaps(CONTAINERS["png"](np.dstack([widened(COLOUR, 600) + 29_300, widened(ALPHA)])), ON_WHITE).any()


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6))
def test_units_outside_the_usual_ranges_do_not_matter(offset, step):
    assert not gaps(GREY * step - abs(offset) - 300 * step - 2, GREY).any()


@pytest.mark.parametrize("white", [255, 4095, 65535])
def test_a_picture_that_fills_more_than_a_quarter_of_its_range_keeps_its_brightness(white):
    twin = GREY / 3 + 20
    assert gaps(widened(twin, white), twin.round()).max() <= 1


@pytest.mark.parametrize(
    "stored",
    [widened(DARK), DARK / 255, DARK.astype(np.float32), DARK.astype(int), DARK / 127.5 - 1],
    ids=["16-bit", "to 1", "to 255", "int64", "from -1"],
)
def test_a_dark_8_bit_picture_in_other_units_stays_dark(stored):
    assert not gaps(stored, DARK).any()


def test_a_dark_photo_in_floats_stays_dark_after_resampling():
    assert not gaps((DARK + 0.3) / 255, DARK).any()


def test_alpha_may_run_from_minus_one():
    layer = np.dstack([COLOUR, GREY])
    assert not gaps(layer / 127.5 - 1, shown(layer)).any()


def test_a_tensor_that_was_normalised_for_imagenet_gets_its_colours_back():
    assert not gaps((COLOUR / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], COLOUR).any()


def test_a_hot_and_a_dead_pixel_do_not_set_the_scale():
    values, twin = THERMAL.copy(), GREY.copy()
    values[20, 20:22], twin[20, 20:22] = (0, 65535), (0, 255)
    assert not gaps(encode(values), twin).any()


@pytest.mark.parametrize("fill", [-9999, -3e38, np.nan, -np.inf])
def test_a_fill_value_that_nothing_declares_does_not_set_the_scale(fill):
    assert not gaps(with_corner(GREY - np.float32(40), fill), with_corner(GREY, 0)).any()


def test_a_few_spots_on_a_noisy_ground_are_the_picture():
    values = np.random.default_rng(0).integers(100, 110, (100, 100)).astype(np.uint16)
    values[50, 50:53] = 900
    pixels = shown(values)
    assert pixels[50, 51, 0] == 255 and np.median(pixels) < 5


def test_the_classes_of_a_mask_are_told_apart():
    assert np.unique(shown((GREY // 64).astype(np.int32))).tolist() == [0, 85, 170, 255]


@pytest.mark.parametrize(("value", "grey"), [(0.0, 0), (0.6, 153), (65535, 255), (np.nan, 0), (-5, 0)])
def test_a_flat_image_has_one_grey(value, grey):
    assert (shown(np.full((9, 9), value)) == grey).all()

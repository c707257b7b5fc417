"""A fourth plane is alpha in some arrays and TIFF files, and a measured channel in others."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw

from tests.sdk.images.pixels.pictures import ALPHA, COLOUR, GREY, gaps, shown, tiff, widened
from tests.toy import encode

NOISE = np.random.default_rng(0).integers(0, 9, GREY.shape)
SPOTS = (GREY / 255) ** 12
FOURTH_CHANNELS = {
    "dim spots on a noisy ground": 100 + NOISE + 900 * SPOTS,
    "saturated spots": (100 + NOISE + 9000 * SPOTS).clip(max=4095),
    "spots on zero": (3000 * SPOTS - 100).clip(0),
    "noise": NOISE,
    "empty": 0 * NOISE,
}
TYPES = {
    "uint16": lambda planes: planes.astype(np.uint16),
    "float32": lambda planes: planes.astype(np.float32),
    "to 1": lambda planes: (planes / 4095).astype(np.float32),
    "uint8": lambda planes: (planes / 16).astype(np.uint8),
}


def as_stack(planes):
    return shown(tiff(planes, photometric="minisblack", metadata={"axes": "CYX"}))


def saved(values):
    tifffile.imwrite(file := io.BytesIO(), values, photometric="rgb")
    return file.getvalue()


def planes_with(fourth):
    return np.stack([*widened(COLOUR, 3500).transpose(2, 0, 1), fourth])


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("fourth", FOURTH_CHANNELS)
def test_a_dark_fourth_plane_is_a_channel(fourth, type):
    planes = TYPES[type](planes_with(FOURTH_CHANNELS[fourth]))
    for values in (planes, planes.transpose(1, 2, 0)):
        assert not gaps(values, as_stack(planes)).any()
        assert not gaps(saved(values), as_stack(planes)).any()
    assert not gaps(planes[2:], as_stack(planes[2:])).any()


def test_a_bright_fourth_plane_of_an_instruments_counts_is_a_channel():
    planes = planes_with(widened(GREY, 3000) + 500)
    assert not gaps(saved(planes), as_stack(planes)).any()


def small_cut_out():
    alpha = Image.new("L", (256, 192))
    ImageDraw.Draw(alpha).ellipse((100, 80, 130, 110), 255)
    return np.dstack([COLOUR, alpha.reduce(4)])


LAYERS = {
    "opaque": np.dstack([COLOUR, np.full_like(GREY, 255)]),
    "faint": np.dstack([COLOUR, np.full_like(GREY, 30)]),
    "a cut-out": np.dstack([COLOUR, ALPHA]),
    "a small cut-out": small_cut_out(),
    "a fade": np.dstack([COLOUR, GREY]),
    "a veil": np.dstack([COLOUR, GREY // 3 + 80]),
    "a glow": np.dstack([np.full_like(COLOUR, (255, 0, 90)), widened(SPOTS * 255, 150, np.uint8)]),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_true_alpha_is_shown_as_in_a_png(layer):
    expected = shown(encode(LAYERS[layer]))
    for values in (LAYERS[layer], widened(LAYERS[layer]), LAYERS[layer] / 255):
        assert not gaps(values, expected).any()
        assert not gaps(saved(values), expected).any()


def test_an_editors_8_bit_alpha_is_believed():
    layer = TYPES["uint8"](planes_with(FOURTH_CHANNELS["spots on zero"])).transpose(1, 2, 0)
    assert not gaps(encode(layer, "TIFF"), shown(encode(layer))).any()

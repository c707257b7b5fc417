import io
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from handful import ImageError, LimitError
from handful.images.pixels import reading
from tests.sdk.images.pixels.pictures import ALPHA, COLOUR, GREY, ON_WHITE, gaps, shown, tiff, widened, with_corner
from tests.toy import encode

SAMPLE_TYPES = {
    "uint8": lambda x: x,
    "uint16": widened,
    "uint32": lambda x: x.astype(np.uint32) * 0x01010101,
    "uint64": lambda x: x.astype(np.uint64) << 56,
    "int8": lambda x: (x.astype(int) - 128).astype(np.int8),
    "int16": lambda x: (x.astype(int) * 257 - 32768).astype(np.int16),
    "int32": lambda x: (x.astype(np.int32) - 100) << 20,
    "int64": lambda x: (x.astype(np.int64) - 200) << 50,
    "float16": lambda x: (x / 255).astype(np.float16),
    "float32": lambda x: (x / 255).astype(np.float32),
    "float64": lambda x: x / 255,
}
BANDS = {"photometric": "minisblack", "planarconfig": "contig"}
PLANES = COLOUR.transpose(2, 0, 1)
OTHER = 255 - PLANES


def no_data(value):
    return [(42113, "s", 0, value, True)]


def retagged(data, **tags):
    file = io.BytesIO(data)
    with tifffile.TiffFile(file) as opened:
        for name, value in tags.items():
            opened.pages[0].tags[name].overwrite(value)
    return file.getvalue()


@pytest.mark.parametrize("sample_type", SAMPLE_TYPES)
@settings(max_examples=25)
@given(
    layout=st.sampled_from(["grey", "min-is-white", "interleaved", "planar"]),
    options=st.fixed_dictionaries(
        {
            "byteorder": st.sampled_from("<>"),
            "bigtiff": st.booleans(),
            "compression": st.sampled_from([None, "zlib", "lzw", "packbits", "zstd", "lzma"]),
            "tile": st.sampled_from([None, (32, 48)]),
            "rowsperstrip": st.sampled_from([None, 7]),
        }
    ),
    predicts=st.booleans(),
)
def test_every_sample_type_in_every_layout_gives_the_same_picture(sample_type, layout, options, predicts):
    twin, stored, meaning = {
        "grey": (GREY, GREY, {}),
        "min-is-white": (GREY, 255 - GREY, {"photometric": "miniswhite"}),
        "interleaved": (COLOUR, COLOUR, {"photometric": "rgb"}),
        "planar": (COLOUR, PLANES, {"photometric": "rgb", "planarconfig": "separate"}),
    }[layout]
    predictor = predicts and options["compression"] in ("zlib", "lzw") and "int64" not in sample_type
    assert not gaps(tiff(SAMPLE_TYPES[sample_type](stored), predictor=predictor, **options, **meaning), twin).any()


PALETTE = Image.fromarray(COLOUR).quantize(256)
COLOUR_MAP = np.reshape(PALETTE.getpalette(), (256, 3)).T.astype(np.uint16)
INKS = np.dstack([255 - COLOUR, np.zeros_like(GREY)])
BLACK_AND_WHITE = 255 * (GREY > 128)
GDAL_ROLES = "".join(
    f'<Item name="COLORINTERP" sample="{band}" role="colorinterp">{colour}</Item>'
    for band, colour in enumerate(["Blue", "Green", "Red"], 1)
)

EXACT = {
    "one bit": (tiff(GREY > 128, photometric="minisblack"), BLACK_AND_WHITE),
    "one bit, 0 is white": (tiff(GREY <= 128, photometric="miniswhite"), BLACK_AND_WHITE),
    "fax 3": (encode(GREY > 128, "TIFF", compression="group3"), BLACK_AND_WHITE),
    "fax 4": (encode(GREY > 128, "TIFF", compression="group4"), BLACK_AND_WHITE),
    "complex": (tiff((GREY * np.exp(1j * COLOUR[..., 0])).astype(np.complex64)), GREY),
    "palette": (tiff(np.asarray(PALETTE), colormap=COLOUR_MAP * 257), PALETTE.convert("RGB")),
    "palette of bytes": (tiff(np.asarray(PALETTE), colormap=COLOUR_MAP), PALETTE.convert("RGB")),
    "cmyk": (tiff(INKS, photometric="separated"), COLOUR),
    "planar 16-bit cmyk": (
        tiff(widened(INKS).transpose(2, 0, 1), photometric="separated", planarconfig="separate"),
        COLOUR,
    ),
    "alpha": (tiff(widened(np.dstack([COLOUR, ALPHA])), extrasamples=["unassalpha"]), ON_WHITE),
    "grey and alpha": (tiff(np.dstack([GREY, ALPHA]), extrasamples=["unassalpha"], **BANDS), ON_WHITE[..., 1]),
    "infrared, which is no alpha": (tiff(np.dstack([COLOUR, ALPHA]), extrasamples=["unspecified"]), COLOUR),
    "alpha after another band": (
        tiff(np.dstack([COLOUR, GREY, ALPHA]), photometric="rgb", extrasamples=["unspecified", "unassalpha"]),
        ON_WHITE,
    ),
    "grey and a spare channel": (tiff(np.dstack([GREY, ALPHA]), extrasamples=["unspecified"], **BANDS), GREY),
    "inks marked as signed": (tiff(INKS.view(np.int8), photometric="separated"), COLOUR),
    "two bands": (tiff(widened(COLOUR[..., :2]), **BANDS), COLOUR * [1, 1, 0]),
    "five bands": (tiff(widened(np.dstack([COLOUR, GREY, ALPHA])), **BANDS), COLOUR),
    "13 planar bands": (
        tiff(widened(np.vstack([PLANES, [GREY] * 10])), photometric="minisblack", planarconfig="separate"),
        COLOUR,
    ),
    "bands in different units": (tiff((COLOUR * [1e-3, 1, 1e4] - [1, 300, 0]).astype(np.float32), **BANDS), COLOUR),
    "bands that GDAL names": (
        tiff(np.dstack([ALPHA, COLOUR[..., ::-1]]), extratags=[(42112, "s", 0, GDAL_ROLES, True)], **BANDS),
        COLOUR,
    ),
    "no-data": (
        tiff(with_corner(GREY.astype(np.float32), -9999), extratags=no_data("-9999")),
        with_corner(GREY, 0),
    ),
    "no-data near the values": (
        tiff(with_corner(GREY + np.uint16(9000), 8900), extratags=no_data("8900")),
        with_corner(GREY, 0),
    ),
    "no-data at the lowest float": (
        tiff(with_corner(GREY - np.float32(50), -3.4028235e38), extratags=no_data("-3.4028234663852886e+38")),
        with_corner(GREY, 0),
    ),
    "no-data as NaN": (tiff(with_corner(GREY - 50.0, np.nan), extratags=no_data("nan")), with_corner(GREY, 0)),
    "no-data as a mask": (
        tiff(
            with_corner(GREY + np.uint16(9000), 8900),
            (with_corner(np.ones(GREY.shape, bool), False), {"subfiletype": 4, "photometric": "mask"}),
        ),
        with_corner(GREY, 0),
    ),
    "a thumbnail first": (tiff((COLOUR[::4, ::4], {"subfiletype": 1}), COLOUR), COLOUR),
    "a pyramid": (tiff((COLOUR, {"subifds": 1}), (COLOUR[::2, ::2], {"subfiletype": 1}), tile=(16, 16)), COLOUR),
    "a volume": (tiff(np.stack([GREY, ALPHA]), volumetric=True, tile=(2, 16, 16), photometric="minisblack"), GREY),
    "png tiles": (tiff(COLOUR, compression="png", tile=(32, 32)), COLOUR),
    "lerc": (tiff(GREY.astype(np.float32), compression="lerc"), GREY),
    "jpeg 2000": (tiff(COLOUR, compression="jpeg2000", compressionargs={"reversible": True}), COLOUR),
    "a last strip of full size": (
        tiff(
            iter([zlib.compress(rows.tobytes()) for rows in (GREY[:32], np.vstack([GREY[32:]] * 2))]),
            **{"shape": GREY.shape, "dtype": np.uint8, "rowsperstrip": 32, "compression": "zlib"},
        ),
        GREY,
    ),
    "imagej channels": (tiff(PLANES, imagej=True, metadata={"axes": "CYX", "mode": "composite"}), COLOUR),
    "imagej hyperstack": (tiff(widened(np.stack([PLANES, OTHER])), imagej=True, metadata={"axes": "ZCYX"}), COLOUR),
    "imagej stack that lists one page": (tiff(PLANES, imagej=True, truncate=True, metadata={"axes": "CYX"}), COLOUR),
    "imagej colours": (
        tiff(
            PLANES[::-1],
            imagej=True,
            metadata={
                "axes": "CYX",
                "LUTs": [np.outer(row, range(256)).astype(np.uint8) for row in np.eye(3)[::-1]],
            },
        ),
        COLOUR,
    ),
    "imagej display range": (
        tiff(GREY + np.uint16(1000), imagej=True, metadata={"min": 1100.0, "max": 1355.0}),
        (GREY - 100.0).clip(0),
    ),
    "imagej slices": (tiff(PLANES[1:], imagej=True, metadata={"axes": "ZYX"}), GREY),
    "ome channels": (tiff(widened(PLANES), ome=True, photometric="minisblack", metadata={"axes": "CYX"}), COLOUR),
    "ome channels outside slices": (
        tiff(np.stack([PLANES, OTHER], 1), ome=True, photometric="minisblack", metadata={"axes": "CZYX"}),
        COLOUR,
    ),
    "ome colours": (
        tiff(PLANES[1:], ome=True, metadata={"axes": "CYX", "Channel": {"Color": [0x00FF00FF, 0x0000FFFF]}}),
        COLOUR * [0, 1, 1],
    ),
    "ome rgb": (tiff(COLOUR, ome=True), COLOUR),
    "tifffile's channels": (tiff(PLANES, photometric="minisblack", metadata={"axes": "CYX"}), COLOUR),
}
HALF_CLEAR = np.dstack([COLOUR // 2, np.full_like(GREY, 128)])
CLOSE = {
    "jpeg": (tiff(COLOUR, compression="jpeg", compressionargs={"level": 98}), COLOUR),
    "libtiff's jpeg": (encode(COLOUR, "TIFF", compression="jpeg", quality=98), COLOUR),
    "webp": (tiff(COLOUR, compression="webp"), COLOUR),
    "ycbcr": (encode(Image.fromarray(COLOUR).convert("YCbCr"), "TIFF", compression="tiff_lzw"), COLOUR),
    "lab": (encode(Image.fromarray(COLOUR).convert("LAB"), "TIFF"), COLOUR),
    "premultiplied alpha": (tiff(HALF_CLEAR, extrasamples=["assocalpha"]), COLOUR // 2 + 127),
}


@pytest.mark.parametrize("form", EXACT)
def test_a_lossless_form_gives_the_pixels_of_its_twin(form):
    assert not gaps(*EXACT[form]).any()


@pytest.mark.parametrize("form", CLOSE)
def test_a_lossy_form_is_close_to_its_twin(form):
    assert gaps(*CLOSE[form]).mean() < 2.5


@pytest.mark.parametrize("bits", [2, 4, 10, 12, 14])
def test_packed_samples_fill_the_range_of_their_bits(bits):
    values = widened(GREY, 2**bits - 1)
    packed = np.packbits(values[..., None] >> np.arange(bits)[::-1] & 1).reshape(48, -1)
    data = retagged(tiff(packed, metadata=None), ImageWidth=64, BitsPerSample=bits)
    assert not gaps(data, np.round(values / (2**bits - 1) * 255)).any()


def test_corels_mark_for_alpha_is_known():
    assert not gaps(retagged(EXACT["alpha"][0], ExtraSamples=999), ON_WHITE).any()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_fax_comes_out_upright(orientation):
    data = encode(GREY > 128, "TIFF", compression="group4", tiffinfo={274: orientation})
    assert not gaps(data, ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("L")).any()


def test_a_slide_past_the_limit_is_read_from_its_pyramid():
    assert not gaps(EXACT["a pyramid"][0], COLOUR[::2, ::2], max_pixels=1000).any()
    with pytest.raises(LimitError, match="HANDFUL_MAX_PIXELS"):
        shown(tiff(COLOUR), max_pixels=1000)


def test_bands_count_towards_the_limit():
    with pytest.raises(LimitError, match="unpacks to as much data as"):
        shown(tiff(np.zeros((48, 64, 100), np.uint8), compression="zlib", **BANDS), max_pixels=10_000)


@pytest.mark.parametrize(("form", "fact"), [("five bands", "more than 3 bands"), ("imagej slices", "several pages")])
def test_what_is_left_out_is_said_once(form, fact, caplog, monkeypatch):
    monkeypatch.setattr(reading, "_told", set())
    for name in ("imagej channels", "a pyramid", "no-data as a mask"):
        shown(EXACT[name][0])
    assert not caplog.messages
    shown(EXACT[form][0], "first.tif"), shown(EXACT[form][0], "second.tif")
    [message] = caplog.messages
    assert "first.tif" in message and fact in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (retagged(tiff(GREY), Compression=34661), "is a TIFF with the compression JBIG"),
        (retagged(tiff(GREY), PhotometricInterpretation=10), "is a TIFF with the colour model ITULAB"),
        (retagged(tiff(GREY), BitsPerSample=83), r"is a TIFF with samples of a type .*83 bits"),
        (retagged(tiff(GREY), PhotometricInterpretation=32803), "is a camera RAW file"),
        (tiff(COLOUR, compression="lzw")[:-500], "is cut short"),
        (tiff(COLOUR)[:-500], "is cut short"),
        (encode(COLOUR, "TIFF", compression="tiff_lzw")[:-500], "is cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_true_cause(content, cause):
    with pytest.raises(ImageError, match=f"^target a {cause}"):
        shown(content)

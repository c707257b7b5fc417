import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from handful import ImageError, LimitError
from handful.core.settings import Settings
from handful.images.decoder import decode, frame
from handful.inputs import Source
from tests.toy import encode

SIZE = 32
SETTINGS = Settings(threads=1, max_pixels=120_000_000)

# Smooth, full in range, and unlike any turned or mirrored copy of itself.
COLOUR = np.array(
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)).resize((64, 48), Image.BICUBIC)
)
GREY = np.array(Image.fromarray(COLOUR).convert("L"))
ALPHA = np.broadcast_to(np.where(np.arange(64) < 40, 255, 0).astype(np.uint8), (48, 64))
ON_WHITE = np.where(ALPHA[..., None] == 255, COLOUR, 255).astype(np.uint8)
PALETTE = Image.fromarray(COLOUR).quantize(255)


def pixels_of(content, size=SIZE, settings=SETTINGS):
    return decode(Source("a.jpg", content, "target"), size, settings)


def gap_to_twin(content, twin):
    """The mean difference, in grey levels, from what Pillow alone makes of the clean twin."""
    expected = Image.fromarray(np.asarray(twin)).convert("RGB").resize((SIZE, SIZE), Image.BICUBIC)
    decoded = pixels_of(content)
    assert (decoded.shape, decoded.dtype) == ((SIZE, SIZE, 3), np.uint8)
    return np.abs(decoded.astype(int) - np.asarray(expected)).mean()


def widened(array, white):
    return np.round(array / 255 * white).astype(np.uint16)


def png_file(width, height, depth, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def deep_colour_png(array):
    return png_file(64, 48, 16, b"".join(b"\0" + row.astype(">u2").tobytes() for row in array))


def deep_colour_tiff(array, order="<", deflate=False):
    data = array.astype(order + "u2").tobytes()
    data = zlib.compress(data) if deflate else data
    tags = {256: 64, 257: 48, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 122, 277: 3, 278: 48, 279: len(data)}
    entries = b"".join(struct.pack(order + "HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, len(tags)) + entries + bytes(4) + data


def oriented(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def transparent_palette():
    image = Image.fromarray(np.where(ALPHA == 255, np.asarray(PALETTE), 255).astype(np.uint8))
    image.putpalette([*PALETTE.getpalette()[: 3 * 255], 0, 0, 0])
    return image, np.where(ALPHA[..., None] == 255, PALETTE.convert("RGB"), 255).astype(np.uint8)


MORE_FRAMES = {"save_all": True, "append_images": [Image.new("RGB", (64, 48))]}
WITH_HOLES = np.where(ALPHA == 255, GREY / 255, np.nan).astype(np.float32)

EXACT = {
    "png": (encode(COLOUR), COLOUR),
    "bmp": (encode(COLOUR, "BMP"), COLOUR),
    "ppm": (encode(COLOUR, "PPM"), COLOUR),
    "16-bit pgm": (encode(widened(GREY, 65535), "PPM"), GREY),
    "lossless webp": (encode(COLOUR, "WEBP", lossless=True), COLOUR),
    "transparent webp": (encode(np.dstack([COLOUR, ALPHA]), "WEBP", lossless=True), ON_WHITE),
    "palette png": (encode(PALETTE), PALETTE.convert("RGB")),
    "transparent png": (encode(np.dstack([COLOUR, ALPHA])), ON_WHITE),
    "transparent grey png": (encode(np.dstack([GREY, ALPHA])), np.where(ALPHA == 255, GREY, 255).astype(np.uint8)),
    "transparent palette png": (encode(transparent_palette()[0], transparency=255), transparent_palette()[1]),
    "transparent gif": (encode(transparent_palette()[0], "GIF", transparency=255), transparent_palette()[1]),
    "one-bit png": (encode(GREY > 128), (255 * (GREY > 128)).astype(np.uint8)),
    "16-bit grey png": (encode(widened(GREY, 65535)), GREY),
    "16-bit colour png": (deep_colour_png(widened(COLOUR, 65535)), COLOUR),
    "12 bits in a colour png": (deep_colour_png(widened(COLOUR, 4095)), COLOUR),
    "animated gif": (encode(PALETTE, "GIF", **MORE_FRAMES), PALETTE.convert("RGB")),
    "tiff of several pages": (encode(COLOUR, "TIFF", compression="tiff_lzw", **MORE_FRAMES), COLOUR),
    "16-bit tiff": (encode(widened(GREY, 65535), "TIFF"), GREY),
    "big-endian tiff": (encode(widened(GREY, 65535).astype(">u2"), "TIFF"), GREY),
    "12 bits in a tiff": (encode(widened(GREY, 4095), "TIFF"), GREY),
    "16-bit colour tiff": (deep_colour_tiff(widened(COLOUR, 65535)), COLOUR),
    "12 bits in a colour tiff": (deep_colour_tiff(widened(COLOUR, 4095)), COLOUR),
    "12 bits in a big-endian colour tiff": (deep_colour_tiff(widened(COLOUR, 4095), ">"), COLOUR),
    "12 bits in a deflated colour tiff": (deep_colour_tiff(widened(COLOUR, 4095), ">", deflate=True), COLOUR),
    "float tiff": (encode((GREY / 255).astype(np.float32), "TIFF"), GREY),
    "float tiff with holes": (encode(WITH_HOLES, "TIFF"), np.where(ALPHA == 255, GREY, 0).astype(np.uint8)),
    "grey array": (GREY, GREY),
    "one-channel array": (GREY[..., None], GREY),
    "rgba array": (np.dstack([COLOUR, ALPHA]), ON_WHITE),
    "float rgba array": (np.dstack([COLOUR, ALPHA]) / 255, ON_WHITE),
    "channels-first array": (COLOUR.transpose(2, 0, 1), COLOUR),
    "strided array": (COLOUR[..., ::-1].copy()[..., ::-1], COLOUR),
    "uint16 array": (widened(COLOUR, 65535), COLOUR),
    "int64 array": (COLOUR.astype(int), COLOUR),
    "float array to 1": (COLOUR / 255, COLOUR),
    "float array to 255": (COLOUR.astype(np.float16), COLOUR),
    "float array from -1": (COLOUR / 127.5 - 1, COLOUR),
    "bool array": (GREY > 128, (255 * (GREY > 128)).astype(np.uint8)),
    "pil image": (Image.fromarray(COLOUR), COLOUR),
    "16-bit pil image": (Image.fromarray(widened(GREY, 65535)), GREY),
}
LOSSY = {
    "jpeg": (encode(COLOUR, "JPEG", quality=95), COLOUR),
    "grey jpeg": (encode(GREY, "JPEG", quality=95), GREY),
    "progressive jpeg": (encode(COLOUR, "JPEG", quality=95, progressive=True), COLOUR),
    "cmyk jpeg": (encode(Image.fromarray(COLOUR).convert("CMYK"), "JPEG", quality=95), COLOUR),
    "mpo": (encode(COLOUR, "MPO", quality=95, **MORE_FRAMES), COLOUR),
    "broken exif": (encode(COLOUR, "JPEG", quality=95, exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01"), COLOUR),
    "exif that is not exif": (encode(COLOUR, "JPEG", quality=95, exif=b"Exif\0\0nonsense"), COLOUR),
    "impossible orientation": (encode(COLOUR, "JPEG", quality=95, exif=oriented(99)), COLOUR),
    "large jpeg": (encode(Image.fromarray(COLOUR).resize((1001, 757), Image.BICUBIC), "JPEG", quality=95), COLOUR),
    "webp": (encode(COLOUR, "WEBP", quality=95), COLOUR),
    "avif": (encode(COLOUR, "AVIF", quality=95, speed=10), COLOUR),
}
FILES = [content for content, _ in [*EXACT.values(), *LOSSY.values()] if isinstance(content, bytes)]

pytestmark = pytest.mark.filterwarnings("ignore:::PIL")


@pytest.mark.parametrize("form", EXACT)
def test_a_lossless_form_gives_the_pixels_of_its_twin(form):
    assert gap_to_twin(*EXACT[form]) == 0


@pytest.mark.parametrize("form", LOSSY)
def test_a_lossy_form_is_close_to_its_twin(form):
    assert gap_to_twin(*LOSSY[form]) < 3


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_every_orientation_comes_out_as_pillow_shows_it(format, orientation):
    data = encode(COLOUR, format, exif=oriented(orientation))
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert gap_to_twin(data, upright) == 0
    assert gap_to_twin(Image.open(io.BytesIO(data)), upright) == 0


def test_heic_is_read_upright_with_its_extra():
    heif = pytest.importorskip("pillow_heif")
    file = io.BytesIO()
    heif.from_pillow(Image.fromarray(np.rot90(COLOUR))).save(file, quality=95, exif=oriented(6).tobytes())
    assert gap_to_twin(file.getvalue(), COLOUR) < 3


def test_heic_without_its_extra_names_the_extra():
    script = """if True:
        import sys
        sys.modules["pillow_heif"] = None
        from handful.inputs import Source
        from handful.images.decoder import decode
        from handful.core.settings import Settings
        decode(Source("a.heic", bytes([0, 0, 0, 24]) + b"ftypheic" + bytes(64)), 8, Settings(threads=1))"""
    message = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "a.heic is a HEIC photo" in message and "handful[heic]" in message


@pytest.mark.parametrize("format", ["PNG", "PPM"])
def test_a_lossless_image_of_the_models_size_is_unchanged(format):
    noise = np.random.default_rng(0).integers(0, 256, (SIZE, SIZE, 3), np.uint8)
    np.testing.assert_array_equal(pixels_of(encode(noise, format)), noise)


def test_a_shrunk_photo_decodes_as_the_photo_does():
    photo = LOSSY["large jpeg"][0]
    np.testing.assert_array_equal(pixels_of(frame(Source("a", photo), SIZE, SETTINGS).as_png()), pixels_of(photo))


def test_the_callers_image_and_array_are_left_as_they_were():
    image, array = Image.open(io.BytesIO(LOSSY["large jpeg"][0])), COLOUR.astype(np.float32) / 255
    pixels_of(image), pixels_of(array)
    assert image.size == (1001, 757) and array.max() == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is an empty file"),
        (b"<html>404</html>", "is damaged, or not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 5 5\n", "is damaged, or not an image"),
        (LOSSY["large jpeg"][0][:9000], "is cut short"),
        (EXACT["png"][0][:900], "is cut short"),
        (np.zeros((7, 20, 20)), r"is an array of shape \(7, 20, 20\)"),
        (np.zeros((0, 20, 3)), r"is an array of shape \(0, 20, 3\)"),
        (np.zeros(20), r"is an array of shape \(20,\)"),
        (np.zeros((8, 8), complex), "is an array of complex128"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_is_named_with_its_cause(content, cause):
    with pytest.raises(ImageError, match=f"^target a.jpg {cause}"):
        pixels_of(content)


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_a_pixel_bomb_is_refused_from_its_header(side):
    with pytest.raises(LimitError, match="HANDFUL_MAX_PIXELS"):
        pixels_of(png_file(side, side, 8, b""))


def test_the_pixel_limit_can_be_raised_past_pillows_own(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert gap_to_twin(*EXACT["png"]) == 0


@given(st.sampled_from(range(len(FILES))), st.randoms(use_true_random=True))
def test_damage_gives_pixels_or_one_of_our_errors(number, random):
    data = bytearray(FILES[number])
    for _ in range(random.randint(1, 6)):
        data[random.randrange(min(len(data), random.choice([40, 300, 10**6])))] = random.randrange(256)
    data = bytes(data[: random.choice([len(data), random.randrange(len(data))])])
    try:
        assert pixels_of(data, settings=SETTINGS.model_copy(update={"max_pixels": 10**6})).shape == (SIZE, SIZE, 3)
    except (ImageError, LimitError) as error:
        assert str(error).startswith("target a.jpg ")

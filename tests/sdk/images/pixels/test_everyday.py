import io
import itertools
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, PngImagePlugin

from handful import ImageError
from handful.images import decoder, formats
from handful.images.pixels import reading
from handful.inputs import Source
from tests.sdk.images.pixels.pictures import ALPHA, COLOUR, GREY, SETTINGS, gaps, png_chunk, shown, tiff, widened
from tests.toy import encode

SHAPE = np.where(GREY > 128, 255, 0).astype(np.uint8)
PNG = encode(COLOUR)
AFTER_HEADER = 33


def logo(colour):
    return np.dstack([np.full_like(COLOUR, colour), SHAPE])


@given(st.tuples(*[st.integers(0, 255) | st.sampled_from([0, 235, 250, 255])] * 3))
def test_a_shape_of_any_colour_stands_out_from_its_clear_ground(colour):
    pixels = shown(encode(logo(colour))).astype(int)
    assert (pixels[SHAPE > 0] == colour).all()
    assert np.abs(pixels[SHAPE == 0] - colour).max(1).min() >= 28


@pytest.mark.parametrize(
    "content",
    [
        logo(255),
        encode(logo(255)[..., 2:]),
        encode(logo(255), "WEBP", lossless=True),
        encode(logo(255), "TIFF"),
        encode(Image.fromarray(SHAPE).convert("P"), "GIF", transparency=0, optimize=False),
        encode(SHAPE, transparency=0),
        encode(widened(SHAPE), transparency=0),
        bytes(imagecodecs.png_encode(widened(logo(255)))),
    ],
    ids=["array", "grey png", "webp", "tiff", "gif", "clear grey", "clear 16-bit grey", "16-bit png"],
)
def test_a_white_shape_lies_on_black(content):
    assert not gaps(content, SHAPE).any()


def test_white_letters_beside_a_black_mark_lie_on_grey():
    layer = np.zeros((48, 64, 4), np.uint8)
    layer[8:40, 4:20, 3], layer[8:40, 24:60:4] = 255, 255
    assert np.unique(shown(layer)).tolist() == [0, 128, 255]


def test_a_cut_out_with_a_white_part_stays_on_white():
    layer = np.dstack([COLOUR, ALPHA])
    layer[:10, 30:40] = 255
    assert (shown(layer)[ALPHA == 0] == 255).all()


@pytest.mark.parametrize(("colour", "ground"), [((255, 255, 255), 0), ((255, 0, 255), 255), ((100, 200, 100), 255)])
def test_a_soft_glow_is_seen(colour, ground):
    fade = np.broadcast_to(np.arange(256, dtype=np.uint8), (8, 256))
    assert (shown(np.dstack([np.full((8, 256, 3), colour, np.uint8), fade]))[:, 0] == ground).all()


def cmyk_profile():
    """Of a press whose every mix of inks is a neutral grey: paper is white, and any solid ink is black."""
    ramp, header = bytes(range(256)), bytearray(imagecodecs.cms_profile("srgb")[:128])
    corners = b"".join(bytes([0 if any(inks) else 255, 128, 128]) for inks in itertools.product([0, 1], repeat=4))
    table = (
        b"mft1" + struct.pack(">4x3Bx9i", 4, 3, 2, *np.eye(3, dtype=int).ravel() << 16) + ramp * 4 + corners + ramp * 3
    )
    header[:4], header[8:24] = (144 + len(table)).to_bytes(4), b"\2\0\0\0prtrCMYKLab "
    return bytes(header) + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


def in_adobe_rgb(pixels):
    """By the published curves and matrix."""
    light = np.where(pixels <= 10, pixels / 255 / 12.92, ((pixels / 255 + 0.055) / 1.055) ** 2.4)
    light = light @ np.array([[0.71513, 0.28487, 0], [0, 1, 0], [0, 0.04116, 0.95884]]).T
    return np.round(255 * light ** (256 / 563)).astype(np.uint8)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_a_wide_profile_is_applied(format):
    options = {"quality": 100, "subsampling": "4:4:4"} if format in ("JPEG", "AVIF") else {"lossless": True}
    wide = in_adobe_rgb(COLOUR)
    assert gaps(encode(wide, format, **options), COLOUR).mean() > 5
    assert gaps(encode(wide, format, icc_profile=imagecodecs.cms_profile("adobergb"), **options), COLOUR).mean() < 2


def in_named_space(format, pixels, primaries, transfer):
    if format == "HEIC":
        image = pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(pixels))
        space = {"color_primaries": primaries, "transfer_characteristics": transfer}
        image.save(file := io.BytesIO(), quality=100, chroma=444, save_nclx_profile=True, **space)
        return file.getvalue()
    if format == "PNG":
        data = encode(pixels)
        return data[:AFTER_HEADER] + png_chunk(b"cICP", bytes([primaries, transfer, 0, 1])) + data[AFTER_HEADER:]
    data = encode(pixels, "AVIF", quality=100, speed=10)
    return data.replace(b"nclx\0\x01\0\x0d", b"nclx" + struct.pack(">HH", primaries, transfer))


@pytest.mark.parametrize("format", ["AVIF", "HEIC", "PNG"])
@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "seen"),
    [
        (1, 1, (200, 100, 50), (200, 100, 50)),
        (1, 8, (128, 128, 128), (188, 188, 188)),
        (12, 13, (234, 51, 35), (255, 0, 0)),  # sRGB's red in Display P3.
        (9, 16, (97, 97, 97), (101, 101, 101)),  # BT.2408's grey card, 26 of paper's 203 candelas, is 38% in both.
        (9, 18, (97, 97, 97), (101, 101, 101)),
    ],
    ids=["BT.709", "linear", "Display P3", "PQ", "HLG"],
)
def test_a_colour_space_that_is_named_by_number_is_applied(format, primaries, transfer, stored, seen):
    pixels = shown(in_named_space(format, np.full((16, 16, 3), stored, np.uint8), primaries, transfer))
    assert np.abs(pixels - np.array(seen)).max() <= (8 if primaries == 12 else 2)


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_a_cmyk_profile_is_applied(format):
    for inks, grey in [((0, 0, 0, 0), 255), ((255, 0, 0, 0), 0)]:
        assert (
            np.abs(
                shown(encode(Image.new("CMYK", (8, 8), inks), format, icc_profile=cmyk_profile())) - float(grey)
            ).max()
            < 3
        )


@pytest.mark.parametrize(
    "profile",
    [ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"nonsense", cmyk_profile()],
    ids=["sRGB", "broken", "of another kind"],
)
def test_other_profiles_change_no_pixel(profile):
    assert not gaps(encode(COLOUR, icc_profile=profile), COLOUR).any()


def test_a_profile_is_applied_once_when_an_image_is_shrunk_and_read_again():
    source = Source("a", encode(COLOUR, icc_profile=imagecodecs.cms_profile("adobergb")))
    assert not gaps(decoder.frame(source, 32, SETTINGS).as_png(), decoder.decode(source, 32, SETTINGS)).any()
    preview = decoder.preview(source, 32, SETTINGS)
    assert preview.size == (32, 24) and not gaps(encode(preview), preview).any()


def test_an_avif_is_cropped():
    """Pillow writes no crop, so one takes the place of a profile of the same length."""
    data = bytearray(encode(COLOUR, "AVIF", quality=100, subsampling="4:4:4", speed=10, icc_profile=bytes(28)))
    place, first = data.index(b"colrprof") - 4, data.index(b"ipco") + 4
    data[place + 4 : place + 40] = b"clap" + struct.pack(">8i", 32, 1, 20, 1, 6, 1, -4, 1)
    number = 1
    while first < place:
        first, number = first + int.from_bytes(data[first : first + 4]), number + 1
    data[data.index(number, data.index(b"ipma") + 15)] |= 0x80  # Essential, as a crop must be.
    assert gaps(bytes(data), COLOUR[10:30, 22:54]).mean() < 1.5


def large_xmp():
    notes = PngImagePlugin.PngInfo()
    notes.add_itxt("XML:com.adobe.xmp", "<rdf:li>edit</rdf:li>" * 70_000, zip=True)
    return encode(COLOUR, pnginfo=notes)


def with_chunk(chunk, place=AFTER_HEADER):
    return PNG[:place] + chunk + PNG[place:]


LONG_TEXT = png_chunk(b"zTXt", b"workflow\0\0" + zlib.compress(bytes(5 << 20)))
WHOLE_PNGS = {
    "large xmp": large_xmp(),
    "large text": with_chunk(LONG_TEXT),
    "large text after the pixels": with_chunk(LONG_TEXT, -12),
    "large broken profile": with_chunk(png_chunk(b"iCCP", b"a\0\0" + zlib.compress(bytes(5 << 20)))),
    "empty profile": with_chunk(png_chunk(b"iCCP", b"")),
    "text with a wrong checksum": with_chunk(png_chunk(b"tEXt", b"a\0b")[:-4] + bytes(4)),
    "no end chunk": PNG[:-12],
    "more after the end": PNG + b"<html>",
}


@pytest.mark.parametrize("form", WHOLE_PNGS)
def test_notes_cannot_stop_a_png(form):
    assert not gaps(WHOLE_PNGS[form], COLOUR).any()


def test_a_damaged_png_does_not_reach_libpng():
    """imagecodecs leaks memory when libpng fails, and with a TIFF's tile it can crash the process."""
    files = bytes(imagecodecs.png_encode(widened(COLOUR))), tiff(COLOUR, compression="png", tile=(32, 32))
    for data in files:
        place = data.index(b"IDAT") + 100
        with pytest.raises(ImageError, match="checksum"):
            shown(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "AVIF", "HEIF"])
def test_an_animation_gives_its_first_frame_and_is_named_with_its_count(format, caplog, monkeypatch):
    monkeypatch.setattr(reading, "_told", set())
    frames = [Image.new("RGB", (32, 32), (grey,) * 3) for grey in (40, 120, 200)]
    if format == "HEIF":
        heif = pytest.importorskip("pillow_heif").from_pillow(frames[0])
        heif.save(still := io.BytesIO())
        for frame in frames[1:]:
            heif.add_from_pillow(frame)
        heif.save(film := io.BytesIO())
        still, film = still.getvalue(), film.getvalue()
    else:
        still, film = encode(frames[0], format), encode(frames[0], format, save_all=True, append_images=frames[1:])
    shown(still, "still")
    assert np.abs(shown(film, "film") - 40.0).max() <= 2
    [message] = caplog.messages
    assert "film has several frames (3)" in message


def test_a_gif_whose_later_frames_are_cut_off_gives_its_first():
    data = encode(GREY, "GIF", save_all=True, append_images=[Image.fromarray(255 - GREY)])
    for length in range(len(encode(GREY, "GIF")) + 20, len(data), 37):
        assert not gaps(data[:length], GREY).any()


def test_a_changed_byte_in_a_pngs_pixels_is_noticed():
    data = bytearray(encode(COLOUR, compress_level=0))
    data[1000] ^= 0x80
    with pytest.raises(ImageError, match="checksum"):
        shown(bytes(data))


JPEGS = {
    "baseline": encode(COLOUR, "JPEG", quality=90),
    "progressive": encode(COLOUR, "JPEG", quality=90, progressive=True),
    "restarts": encode(COLOUR, "JPEG", quality=90, restart_marker_blocks=2),
    "grey": encode(GREY, "JPEG", quality=90, optimize=True),
    "with a thumbnail": encode(COLOUR, "JPEG", comment=encode(COLOUR[::8, ::8], "JPEG")),
}


@pytest.mark.parametrize("form", JPEGS)
def test_a_whole_jpeg_needs_no_end_marker_unless_more_scans_could_follow(form):
    data = JPEGS[form]
    for odd in (data + b"a film follows", data + bytes(100)):
        assert not gaps(odd, Image.open(io.BytesIO(data))).any()
    for odd in (data[:-2], data[:-1], data[:-2] + bytes(100)):
        if form == "progressive":
            with pytest.raises(ImageError, match="cut short"):
                shown(odd)
        else:
            assert not gaps(odd, Image.open(io.BytesIO(data))).any()


@pytest.mark.parametrize("form", JPEGS)
def test_a_jpeg_that_is_cut_anywhere_else_is_refused(form):
    data = JPEGS[form]
    scans = [place for place in range(len(data)) if data[place : place + 2] == b"\xff\xda"]
    for length in [*range(100, len(data) - 20, 23), *scans]:
        for padding in (b"", bytes(len(data) - length)):
            with pytest.raises(ImageError, match="cut short"):
                shown(data[:length] + padding)


@pytest.mark.parametrize(
    ("values", "options"),
    [(GREY, {"lossless": True}), (widened(GREY, 4095), {"level": 100, "bitspersample": 12})],
    ids=["lossless", "12-bit"],
)
def test_rare_jpegs_are_read_at_any_size(values, options):
    source = Source("a", bytes(imagecodecs.jpeg8_encode(values, **options)))
    with pytest.raises(ImageError, match="cut short"):
        shown(source.content[:-200])
    assert (
        np.abs(decoder.decode(source, 8, SETTINGS) - decoder.decode(Source("a", GREY), 8, SETTINGS).astype(int)).max()
        <= 1
    )


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("IMG_1.CR2", b"II*\0\x10\0\0\0CR\x02\0", "a camera RAW file"),
        ("DSC_1.NEF", tiff(COLOUR), "a camera RAW file"),  # Its first page is a thumbnail.
        ("IMG_1", b"\0\0\0\x18ftypcrx ", "a camera RAW file"),
        ("clip.MP4", b"\0\0\0\x18ftypisom", "a video"),
        ("clip", b"RIFF\0\0\0\0AVI LIST", "a video"),
        ("scan.pdf", b"%PDF-1.7", "a PDF"),
        ("brain.nii.gz", b"\x1f\x8b", "a NIfTI, NRRD or other medical volume"),
        ("cells.czi", b"ZISRAWFILE", "a microscope's own file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_picture_that_cannot_be_read_is_named_for_what_it_is(name, content, kind):
    assert formats.sniff(Source(name, content)).name == kind
    with pytest.raises(ImageError, match=f"is {kind}, which handful does not read"):
        shown(content, name)


def test_content_counts_for_more_than_an_ending():
    assert formats.sniff(Source("a.mp4", PNG)) is True
    assert not formats.sniff(Source("notes.txt", b"P1 is the first patient"))
    with pytest.raises(ImageError, match="is a video"):
        shown(b"\0\0\0\x18ftypqt  ", "a.jpg")


def test_a_valid_variant_is_not_called_damaged():
    data = bytearray(encode(GREY, "BMP"))
    data[28] = 2  # Bits a pixel.
    with pytest.raises(ImageError, match="is a variant of its format that handful does not read"):
        shown(bytes(data))


def test_photos_do_not_import_the_scientific_libraries(tmp_path):
    (tmp_path / "a.png").write_bytes(PNG), (tmp_path / "a.jpg").write_bytes(JPEGS["baseline"])
    script = """if True:
        import pathlib, sys
        from handful.inputs import Source
        from handful.images.decoder import decode
        from handful.core.settings import Settings
        for path in pathlib.Path(sys.argv[1]).iterdir():
            decode(Source("a", path), 8, Settings(threads=1))
        print({"tifffile", "imagecodecs", "pydicom", "PIL.ImageCms"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == "set()"

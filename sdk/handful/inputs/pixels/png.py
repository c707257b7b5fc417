"""PNG. Decoders see only the chunks that make the picture, so notes of any size or state cannot stop them."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngStream

from handful.inputs.pixels.code_points import named_profile
from handful.inputs.pixels.reading import Reading, stream_size
from handful.inputs.pixels.scaling import deep_image

SIGNATURE, END = b"\x89PNG\r\n\x1a\n", b"\0\0\0\0IEND\xaeB`\x82"
PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
# The texts in which Pillow looks for an orientation.
ORIENTATION_TEXTS = (b"XML:com.adobe.xmp", b"Raw profile type exif", b"exif\0")
GREY = 0


def read(stream: IO[bytes], reading: Reading) -> Image.Image:
    file_bytes = stream_size(stream)
    start = stream.read(26).ljust(26, b"\0")
    if start[12:16] == b"CgBI":
        raise reading.refusal("is in Apple's own variant of PNG, from inside an app: save it as an ordinary PNG")
    if start[12:16] != b"IHDR":
        raise ValueError("the PNG header is missing")
    width, height, depth, colour_type = struct.unpack(">IIBB", start[16:])
    reading.admit(width, height, 2 * file_bytes + (8 * width * height if depth == 16 else 0))
    picture, info = _picture_and_notes(stream)

    # Pillow drops the low byte of 16-bit colours, and misses the clear value of all but 8-bit greys.
    if depth == 16 or (colour_type == GREY and depth in (2, 4)):
        from imagecodecs import png_decode

        values = np.atleast_3d(png_decode(picture))
        image = deep_image(values, stretch="icc_profile" not in info or values.shape[2] < 3, high_bytes=True)
    else:
        image = PngImageFile(io.BytesIO(picture))
        image.load()
    image.info.update(info)
    return image


def _picture_and_notes(stream: IO[bytes]) -> tuple[bytes, dict]:
    """A file without notes, and Pillow's `info` of those that hold a profile or an orientation."""
    parts, notes = [SIGNATURE], {}
    info: dict = {}
    for head, data, checksum in _chunks(stream):
        if (kind := head[4:]) in PICTURE_CHUNKS:
            parts += head, data, checksum
        elif kind == b"cICP" and len(data) == 4 and (profile := named_profile(data[0], data[1])):
            info["icc_profile"] = profile
        elif kind in (b"iCCP", b"eXIf") or (kind in TEXT_CHUNKS and data.startswith(ORIENTATION_TEXTS)):
            notes[data[:3] if kind in TEXT_CHUNKS else kind] = kind, data
    for kind, data in notes.values():
        with suppress(ValueError, SyntaxError, IndexError), PngStream(io.BytesIO(data)) as note:
            note.call(kind, 0, len(data))
            info = note.im_info | info
    return b"".join([*parts, END]), info


def _chunks(stream: IO[bytes]) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Pillow does not check the pixels' checksums. Whether a file that ends early is whole is for it to say."""
    left = stream_size(stream) - len(stream.read(len(SIGNATURE)))
    while len(head := stream.read(8)) == 8 and (kind := head[4:]).isalpha() and kind != b"IEND":
        data, checksum = stream.read(min(int.from_bytes(head[:4]), left)), stream.read(4)
        expected = zlib.crc32(data, zlib.crc32(kind)).to_bytes(4)
        if checksum == expected or len(checksum) < 4:
            yield len(data).to_bytes(4) + kind, data, expected
        elif kind in PICTURE_CHUNKS:
            raise ValueError(f"the checksum of its {kind.decode()} chunk is wrong")

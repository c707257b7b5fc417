"""PNG. Decoders see only the picture's chunks: Pillow refuses a long text, and libpng unpacks any amount."""

import io
import re
import struct
from contextlib import suppress
from typing import IO

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngStream

from handful.images.pixels.code_points import named_profile
from handful.images.pixels.reading import STRETCH_NOTE, Reading, note_stretch, stream_size
from handful.images.pixels.scaling import deep_image

END = b"\0\0\0\0IEND\xaeB`\x82"
PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
# The chunks that hold a profile or a count of frames, those in which Pillow looks for an orientation, and ours.
NOTE = re.compile(rb"iCCP|cICP|acTL|eXIf|(tEXt|zTXt|iTXt)(XML:com.adobe.xmp|Raw profile type exif|exif\0|handful:)")


def read(stream: IO[bytes], reading: Reading) -> Image.Image:
    kind, width, height, depth = struct.unpack(">12x4sIIB", stream.read(25).ljust(25, b"\0"))
    if kind == b"CgBI":
        raise reading.refusal("is in Apple's own variant of PNG, from inside an app: save it as an ordinary PNG")
    if kind != b"IHDR":
        raise ValueError("the PNG header is missing")
    reading.admit(width, height, 2 * stream_size(stream) + (8 * width * height if depth == 16 else 0))
    picture, notes = _picture_and_notes(stream.read())
    reading.tell_frames(int.from_bytes(notes.pop(b"acTL", b"")[:4]))
    info = _info(notes)
    with suppress(KeyError, TypeError, ValueError):
        note_stretch(*map(float, info[STRETCH_NOTE].split()))
    # Loading does not check the pixels' checksums, and imagecodecs leaks memory when libpng fails.
    PngImageFile(io.BytesIO(picture)).verify()
    image: Image.Image = PngImageFile(io.BytesIO(picture))

    # Pillow drops the low byte of 16-bit colours, and misses the clear value of all but 8-bit greys.
    if depth == 16 or (image.mode == "L" and depth < 8):
        from imagecodecs import png_decode

        values = np.atleast_3d(png_decode(picture))
        image = deep_image(values, stretch="icc_profile" not in info or values.shape[2] < 3, high_bytes=True)
    image.load()
    image.info.update(info)
    return image


def _picture_and_notes(data: bytes) -> tuple[bytes, dict[bytes, bytes]]:
    picture, notes, start = [memoryview(data)[:8]], {}, 8
    while (kind := data[start + 4 : start + 8]).isalpha() and kind != b"IEND":
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if kind in PICTURE_CHUNKS:
            picture.append(memoryview(data)[start:end])
        elif note := NOTE.match(data, start + 4):
            notes[note[0]] = data[start + 8 : end - 4]
        start = end
    return b"".join([*picture, END]), notes


def _info(notes: dict[bytes, bytes]) -> dict:
    """Pillow's `info` of the notes. A broken one does not spoil the picture."""
    info: dict = {}
    for name, data in notes.items():
        with suppress(ValueError, SyntaxError, IndexError), PngStream(io.BytesIO(data)) as parser:
            if name != b"cICP":
                parser.call(name[:4], 0, len(data))
                info = parser.im_info | info
            elif profile := named_profile(data[0], data[1]):
                info["icc_profile"] = profile
    return info

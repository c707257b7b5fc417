"""PNG. Decoders see only the chunks that make the picture, so notes of any size or state cannot stop them."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np
from PIL import Image, PngImagePlugin

from handful.inputs.pixels.reading import Reading, stream_size
from handful.inputs.pixels.scaling import deep_image

SIGNATURE = b"\x89PNG\r\n\x1a\n"
PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
# Where Pillow looks for an orientation.
XMP, RAW_EXIF = b"XML:com.adobe.xmp", b"Raw profile type exif"
MOST_NOTE_BYTES = 16 << 20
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

    picture = bytearray(SIGNATURE)
    notes: dict[bytes, tuple[bytes, bytes]] = {}
    for kind, data in _chunks(stream):
        if kind in PICTURE_CHUNKS:
            picture += _chunk(kind, data)
        elif kind in (b"iCCP", b"eXIf") or (kind in TEXT_CHUNKS and data.startswith((XMP, RAW_EXIF, b"exif\0"))):
            notes.setdefault(data[:3] if kind in TEXT_CHUNKS else kind, (kind, data))
    picture += _chunk(b"IEND", b"")
    info = _info(list(notes.values()))

    # Pillow drops the low byte of 16-bit colours, and misses the clear value of all but 8-bit greys.
    if depth == 16 or (colour_type == GREY and depth in (2, 4)):
        from imagecodecs import png_decode

        values = np.atleast_3d(png_decode(picture))
        image = deep_image(values, stretch="icc_profile" not in info or values.shape[2] < 3, high_bytes=True)
    else:
        image = PngImagePlugin.PngImageFile(io.BytesIO(picture))
        image.load()
    image.info.update(info)
    return image


def _chunks(stream: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's kind and data. Whether a file that ends early has the whole picture is for the decoder to say."""
    left = stream_size(stream) - len(stream.read(len(SIGNATURE)))
    while len(head := stream.read(8)) == 8 and (kind := head[4:]).isalpha() and kind != b"IEND":
        data, checksum = stream.read(min(int.from_bytes(head[:4]), left)), stream.read(4)
        if len(checksum) < 4 or int.from_bytes(checksum) == zlib.crc32(data, zlib.crc32(kind)):
            yield kind, data
        elif kind in PICTURE_CHUNKS:
            raise ValueError(f"the checksum of its {kind.decode()} chunk is wrong")


def _chunk(kind: bytes, data: bytes) -> bytes:
    return b"".join([len(data).to_bytes(4), kind, data, zlib.crc32(data, zlib.crc32(kind)).to_bytes(4)])


def _info(notes: list[tuple[bytes, bytes]]) -> dict[str, bytes | str]:
    """The profile and whatever may hold an orientation, under Pillow's names."""
    info: dict[str, bytes | str] = {}
    for kind, data in notes:
        name, _, value = data.partition(b"\0")
        with suppress(zlib.error, IndexError):
            if kind == b"iTXt":
                text = value[2:].split(b"\0", 2)[2]
                value = _inflated(text) if value[0] else text
            elif kind in (b"zTXt", b"iCCP"):
                value = _inflated(value[1:])
            if kind == b"iCCP":
                info["icc_profile"] = value
            elif kind == b"eXIf" or name == b"exif":
                info["exif"] = data if kind == b"eXIf" else value
            else:
                info[name.decode("latin-1")] = value.decode("latin-1")
    return info


def _inflated(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, MOST_NOTE_BYTES)

"""The size that a compressed image states, read before a codec believes it."""

import io
import math
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from PIL.PngImagePlugin import PngImageFile

JPEG_START = b"\xff\xd8\xff"
JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
JPEG_FRAMES = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
JPEG_2000_START = b"\xff\x4f\xff\x51"
JPEG_2000_SIGNATURES = (JPEG_2000_START, b"\0\0\0\x0cjP  ")


class Header(NamedTuple):
    width: int
    height: int
    channels: int
    bits: int


def jpeg_header(data: bytes) -> tuple[int, Header]:
    """With the frame's marker, which says how the picture is coded."""
    place = 2
    while (marker := JPEG_MARKER.search(data, place)) and marker.end() + 8 <= len(data):
        length, bits, height, width, channels = struct.unpack_from(">HBHHB", data, marker.end())
        if marker[0][1] in JPEG_FRAMES:
            return marker[0][1], Header(width, height, channels, bits)
        place = marker.end() + length
    raise EOFError("truncated")


def jpeg_2000_header(data: bytes) -> Header:
    if (start := data.find(JPEG_2000_START)) < 0 or len(data) < start + 43:
        raise EOFError("truncated")
    right, bottom, left, top, channels, depth = struct.unpack_from(">4I16xHB", data, start + 8)
    return Header(right - left, bottom - top, channels, (depth & 0x7F) + 1)


def check_embedded(data: bytes, most_values: int, decode: Callable[..., object]) -> None:
    """Raise if a TIFF's tile or a DICOM frame holds more values than the file around it says."""
    if data.startswith(JPEG_START):
        values = math.prod(jpeg_header(data)[1][:3])
    elif data.startswith(JPEG_2000_SIGNATURES):
        values = math.prod(jpeg_2000_header(data)[:3])
    elif getattr(decode, "__name__", "") == "png_decode":
        # Failing with a buffer, this codec corrupts Python's memory.
        (image := PngImageFile(io.BytesIO(data))).verify()
        values = image.width * image.height
    else:  # The other codecs refuse too small a buffer before they start.
        decode(data, out=bytearray(8 * most_values))
        return
    if values > 4 * most_values:  # Writers round a strip up to whole blocks.
        raise ValueError("a part of it is larger than its header says")

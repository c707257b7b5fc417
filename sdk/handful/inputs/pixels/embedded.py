"""Images inside TIFF and DICOM files. Each states a size of its own, which a codec would believe."""

import io
import struct
from collections.abc import Callable
from contextlib import suppress

from PIL import JpegImagePlugin

JPEG_2000_START = b"\xff\x4f\xff\x51"
JPEG_2000_SIGNATURES = (JPEG_2000_START, b"\0\0\0\x0cjP  ")


def jpeg_2000_header(data: bytes) -> tuple[int, int, int, int]:
    """The width, height, channels and bits."""
    if (start := data.find(JPEG_2000_START)) < 0 or len(data) < start + 43:
        raise EOFError("truncated")
    right, bottom, left, top, channels, depth = struct.unpack_from(">4I16xHB", data, start + 8)
    return right - left, bottom - top, channels, (depth & 0x7F) + 1


def check_embedded(data: bytes, most_values: int, decode: Callable[..., object]) -> None:
    """Raise if `data` holds more values than the file around it says."""
    values = None
    if data.startswith(JPEG_2000_SIGNATURES):
        width, height, channels, _ = jpeg_2000_header(data)
        values = width * height * channels
    with suppress(SyntaxError):
        header = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
        values = header.width * header.height * len(header.getbands())
    if values is None:  # The other codecs refuse a buffer that is too small before they start.
        decode(data, out=bytearray(8 * most_values))
    elif values > 4 * most_values:  # Writers round a strip up to whole blocks.
        raise ValueError("a part of it is larger than its header says")

"""JPEG, also without its end marker, and with more than 8 bits."""

import io
import random
import re
import struct
import zlib
from collections.abc import Iterator
from typing import IO

import numpy as np
from PIL import Image, JpegImagePlugin

from handful.inputs.pixels.reading import PICTURE_BYTES, Reading, stream_size
from handful.inputs.pixels.scaling import deep_image

END = b"\xff\xd9"
SCAN = 0xDA
FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
PROGRESSIVE_FRAMES = (0xC2, 0xCA)
HIERARCHICAL_FRAMES = (0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF)
LOSSLESS_FRAME, JPEG_LS_FRAME = 0xC3, 0xF7
MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
# Data for any decoder that wants more, in each of the eight intervals that it may be waiting for.
NOISE = b"".join(
    bytes(random.Random(number).choices(range(255), k=512)) + bytes([0xFF, 0xD0 + number]) for number in range(8)
)


def read(stream: IO[bytes], reading: Reading) -> Image.Image:
    file_bytes = stream_size(stream)
    try:
        image = JpegImagePlugin.JpegImageFile(stream)
    except SyntaxError:
        stream.seek(0)
        return _read_unusual(stream.read(), reading)
    width, height = image.size
    reading.check_size(width, height)
    stream.seek(file_bytes - len(END))
    has_end = stream.read() == END
    _draft(image, reading)
    # A progressive file is held whole, at two bytes a value, however small the draft.
    held = 2 * len(image.getbands()) * width * height if image.info.get("progressive") else 0
    reading.reserve(PICTURE_BYTES * image.width * image.height + held + (0 if has_end else 8 * width * height))
    stream.seek(0)
    if not has_end and not _reaches_end(data := stream.read()):
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(_with_end(data)))
        _draft(image, reading)
    try:
        image.load()
    except OSError:
        stream.seek(0)
        if _frame(data := stream.read())[0] != LOSSLESS_FRAME:
            raise
        return _read_unusual(data, reading)
    return image


def _draft(image: Image.Image, reading: Reading) -> None:
    if reading.least_side:
        image.draft(None, (reading.least_side,) * 2)


def _segments(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each marker and its header, up to the end marker."""
    place = 2
    while found := MARKER.search(data, place):
        place = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        yield found[0][1], data[found.end() + 2 : place]
        if found[0] == END:
            return


def _frame(data: bytes) -> tuple[int | None, bytes]:
    """The marker that says how the picture is coded, and its header."""
    return next((segment for segment in _segments(data) if segment[0] in {*FRAMES, JPEG_LS_FRAME}), (None, b""))


def _reaches_end(data: bytes) -> bool:
    return any(marker == END[1] for marker, _ in _segments(data))


def _with_end(data: bytes) -> bytes:
    """Only a whole picture gets its marker: it has every scan, and the last one reads nothing that is put after it."""
    # A download that was given its full length beforehand ends in zeros.
    data = data[: len(data.rstrip(b"\0")) + 2].removesuffix(b"\xff")
    if not _has_every_scan(data) or _checksum(data + END) != _checksum(data + NOISE + END):
        raise EOFError("truncated")
    return data + END


def _has_every_scan(data: bytes) -> bool:
    missing: set[tuple[int, int]] = set()
    is_progressive = False
    for marker, header in _segments(data):
        if marker in FRAMES:
            missing = {(component, term) for component in header[6::3] for term in range(64)}
            is_progressive = marker in PROGRESSIVE_FRAMES
        elif marker == SCAN and header and len(header) == 2 * header[0] + 4:
            first, last, bits = header[-3:] if is_progressive else (0, 63, 0)
            if not bits & 0x0F:
                missing -= {(component, term) for component in header[1:-3:2] for term in range(first, last + 1)}
    return not missing


def _checksum(data: bytes) -> int:
    return zlib.crc32(JpegImagePlugin.JpegImageFile(io.BytesIO(data)).tobytes())


def _read_unusual(data: bytes, reading: Reading) -> Image.Image:
    """The kinds that Pillow does not read."""
    from imagecodecs import jpeg_decode, jpegls_decode

    marker, header = _frame(data)
    if not _reaches_end(data):
        raise EOFError("truncated")
    if len(header) < 6:
        raise ValueError("the JPEG header is missing")
    bits, height, width, channels = struct.unpack(">BHHB", header[:6])
    if marker in HIERARCHICAL_FRAMES or channels not in (1, 3) or not height:
        raise reading.refusal("is a rare kind of JPEG that handful does not read: save it as PNG or an ordinary JPEG")
    reading.admit(width, height, len(data) + 4 * channels * width * height)
    values = np.atleast_3d(jpegls_decode(data) if marker == JPEG_LS_FRAME else jpeg_decode(data))
    return deep_image(values, stated_white=2**bits - 1 if bits != 16 else None)

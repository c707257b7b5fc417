"""JPEG: Pillow reads the 8-bit kinds, and imagecodecs the deep ones and JPEG-LS."""

import io
from typing import IO

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from handful.images.pixels.headers import jpeg_header
from handful.images.pixels.reading import PICTURE_BYTES, Reading
from handful.images.pixels.scaling import deep_image

SCAN, END = b"\xff\xda", b"\xff\xd9"
LOSSLESS, JPEG_LS = 0xC3, 0xF7
HIERARCHICAL = (0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF)
# libjpeg reads this far past the last pixel, unless an end marker stops it.
READ_AHEAD = bytes(8)


def read(stream: IO[bytes], reading: Reading) -> Image.Image:
    # An unfinished download may have its full length and end in zeros, which libjpeg would take for pixels.
    data = stream.read().rstrip(b"\0")
    coding, (width, height, channels, bits) = jpeg_header(data)
    if coding in HIERARCHICAL or channels not in ((1, 3, 4) if bits == 8 else (1, 3)) or not height:
        raise reading.refusal("is a rare kind of JPEG that handful does not read: save it as PNG or an ordinary JPEG")
    if bits != 8 or coding == JPEG_LS:
        from imagecodecs import jpeg_decode, jpegls_decode

        reading.admit(width, height, len(data) + 4 * channels * width * height)
        if data.rfind(END) < data.rfind(SCAN):  # These codecs would fill in what is missing.
            raise EOFError("truncated")
        values = np.atleast_3d(jpegls_decode(data) if coding == JPEG_LS else jpeg_decode(data))
        return deep_image(values, stated_white=2**bits - 1 if bits != 16 else None)

    image = JpegImageFile(io.BytesIO(data + READ_AHEAD))
    reading.check_size(*image.size)
    # A progressive file is held whole, at two bytes a value, however small the draft.
    held = 2 * channels * image.width * image.height if image.info.get("progressive") else 0
    if reading.least_side and coding != LOSSLESS:
        image.draft(None, (reading.least_side,) * 2)
    reading.reserve(2 * len(data) + PICTURE_BYTES * image.width * image.height + held)
    image.load()
    return image

"""One small picture, and what the decoder makes of the many ways to store it."""

import io
import struct
import zlib

import numpy as np
import tifffile
from PIL import Image

from handful.core.settings import Settings
from handful.images import decoder
from handful.inputs import Source

SETTINGS = Settings(threads=1, max_pixels=120_000_000)

# Smooth, and unlike any turned or mirrored copy of itself. Each fills the range from 0 to 255.
_CORNERS = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
_SMOOTH = np.array(Image.fromarray(_CORNERS).resize((64, 48), Image.BICUBIC), float)
COLOUR = ((_SMOOTH - _SMOOTH.min((0, 1))) / np.ptp(_SMOOTH, (0, 1)) * 255).round().astype(np.uint8)
GREY = COLOUR[..., 1].copy()
ALPHA = np.broadcast_to(np.where(np.arange(64) < 40, 255, 0).astype(np.uint8), (48, 64))
ON_WHITE = np.where(ALPHA[..., None] == 255, COLOUR, 255).astype(np.uint8)


def shown(content, name="a", **settings):
    """At its full size, as RGB."""
    source = Source(name, content, "target")
    return np.asarray(decoder.picture(source, SETTINGS.model_copy(update=settings)).convert("RGB"))


def gaps(content, twin, **settings):
    """In grey levels, at each pixel and channel."""
    pixels, expected = shown(content, **settings), np.atleast_3d(twin).astype(int)
    assert pixels.shape[:2] == expected.shape[:2]
    return np.abs(pixels - expected)


def widened(array, white=65535, dtype=np.uint16):
    return np.round(array / 255 * white).astype(dtype)


def with_corner(array, value):
    array = array.copy()
    array[:6, :6] = value
    return array


def tiff(*pages, **options):
    """A page is an array, or an array and options of its own."""
    file = io.BytesIO()
    of_file = {name: options.pop(name) for name in ("byteorder", "bigtiff", "imagej", "ome") if name in options}
    with tifffile.TiffWriter(file, **of_file) as writer:
        for page in pages:
            array, own = page if isinstance(page, tuple) else (page, {})
            writer.write(array, **options | own)
    return file.getvalue()


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

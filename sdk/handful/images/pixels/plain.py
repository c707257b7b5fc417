"""The formats that need little beside Pillow: BMP, GIF, WebP, PPM and JPEG 2000."""

from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import IO

import numpy as np
from PIL import Image, ImageFile

from handful.images.pixels.headers import jpeg_2000_header
from handful.images.pixels.reading import Reading, stream_size
from handful.images.pixels.scaling import deep_image


def opened(plugin: str, stream: IO[bytes]) -> ImageFile.ImageFile:
    """Read the header. `Image.open` would import every plugin, and hold us to Pillow's process-wide pixel limit."""
    stream.seek(0)
    return getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(stream)


def _read(plugin: str, stream: IO[bytes], reading: Reading) -> Image.Image:
    file_bytes = stream_size(stream)
    image = opened(plugin, stream)
    # WebP's decoder keeps two frames of its own.
    reading.admit(*image.size, file_bytes + (8 * image.width * image.height if plugin == "WebP" else 0))
    image.load()
    with suppress(Exception):  # Damage to a GIF's later frames does not spoil the first.
        reading.tell_frames(getattr(opened(plugin, stream) if plugin == "Gif" else image, "n_frames", 1))
    return image


read_bmp, read_gif, read_webp = (partial(_read, plugin) for plugin in ("Bmp", "Gif", "WebP"))


def read_ppm(stream: IO[bytes], reading: Reading) -> Image.Image:
    image = opened("Ppm", stream)
    channels = len(image.getbands())
    reading.admit(*image.size, 4 * channels * image.width * image.height)
    codec, _, offset, arguments = image.tile[0]
    # Pillow cuts deep colours to 8 bits, one value at a time.
    if codec != "ppm" or not isinstance(arguments, tuple) or (white := arguments[-1]) < 256:
        image.load()
        return image
    stream.seek(offset)
    data = stream.read(size := 2 * channels * image.width * image.height)
    if len(data) < size:
        raise EOFError("truncated")
    values = np.frombuffer(data, ">u2").reshape(image.height, image.width, channels)
    if channels == 1:  # As Pillow widens the grey values of the format's other forms.
        return deep_image((np.arange(65536) / white * 65535).round().clip(max=65535).astype(np.uint16)[values])
    return deep_image(values, stated_white=white if white < 65535 else None)


def read_jpeg_2000(stream: IO[bytes], reading: Reading) -> Image.Image:
    from imagecodecs import jpeg2k_decode

    width, height, channels, bits = jpeg_2000_header(data := stream.read())
    reading.check_size(width, height)
    reading.check_data(2 * channels * width * height)
    reading.admit(width, height, len(data) + 8 * channels * width * height)
    if bits <= 8 and channels <= 4:
        with suppress(OSError):  # Pillow knows palettes and subsampled colours, but fails on some ordinary files.
            image = opened("Jpeg2K", stream)
            image.load()
            return image
    values = np.atleast_3d(jpeg2k_decode(data))
    stated_white = 2**bits - 1 if bits < 16 and values.dtype.kind == "u" else None
    return deep_image(values if channels <= 4 else values[..., :3], stated_white=stated_white)

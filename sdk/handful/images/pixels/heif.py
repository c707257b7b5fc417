"""AVIF and HEIC, which share a container."""

import struct
from collections.abc import Iterator
from typing import IO

from PIL import Image

from handful.images.pixels.code_points import named_profile
from handful.images.pixels.plain import opened
from handful.images.pixels.reading import Reading, stream_size

# The decoders hold planes of up to 16 bits, and then their own copy in RGB.
DECODER_BYTES = 12


def read_avif(stream: IO[bytes], reading: Reading) -> Image.Image:
    file_bytes = stream_size(stream)
    image: Image.Image = opened("Avif", stream)
    reading.admit(*image.size, 2 * file_bytes + DECODER_BYTES * image.width * image.height)
    image.load()
    reading.tell_frames(getattr(image, "n_frames", 1))
    stream.seek(0)
    properties = _main_properties(memoryview(stream.read()))
    if not image.info.get("icc_profile") and (colours := properties.get(b"colr", b""))[:4] == b"nclx":
        image.info["icc_profile"] = named_profile(*struct.unpack_from(">HH", colours, 4))
    # Pillow turns a rotation into EXIF, but leaves out the crop, which comes before it.
    if b"clap" in properties and (box := _crop_box(properties[b"clap"], *image.size)):
        image = image.crop(box)
    return image


def read_heic(stream: IO[bytes], reading: Reading) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise reading.refusal("is a HEIC photo, which needs an extra: pip install 'handful[heic]'") from None
    file_bytes = stream_size(stream)
    image = HeifImageFile(stream)
    reading.admit(*image.size, file_bytes + DECODER_BYTES * image.width * image.height)
    image.load()
    reading.tell_frames(image.n_frames)
    if not image.info.get("icc_profile") and (colours := image.info.get("nclx_profile")):
        image.info["icc_profile"] = named_profile(colours["color_primaries"], colours["transfer_characteristics"])
    return image


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(data) >= 8:
        size, kind = struct.unpack_from(">I4s", data)
        size, start = (int.from_bytes(data[8:16]), 16) if size == 1 else (size or len(data), 8)
        yield kind, data[start:size]
        data = data[max(size, start) :]


def _main_properties(file: memoryview) -> dict[bytes, memoryview]:
    """Those of the picture itself, and not of a thumbnail or a tile. An animation may have none."""
    nothing = memoryview(b"")
    meta = dict(_boxes(dict(_boxes(file)).get(b"meta", nothing)[4:]))
    tables = dict(_boxes(meta.get(b"iprp", nothing)))
    if b"pitm" not in meta or b"ipma" not in tables:
        return {}
    properties, links = list(_boxes(tables[b"ipco"])), tables[b"ipma"]
    name_bytes, link_bytes = 4 if links[0] else 2, 2 if links[3] & 1 else 1
    place = 8
    while place + name_bytes < len(links):
        item, first = int.from_bytes(links[place : place + name_bytes]), place + name_bytes + 1
        place = first + links[first - 1] * link_bytes
        if item == int.from_bytes(meta[b"pitm"][4:]):
            numbers = (int.from_bytes(links[at : at + link_bytes]) for at in range(first, place, link_bytes))
            indices = (number % (1 << (8 * link_bytes - 1)) for number in numbers)  # The top bit is a flag.
            return dict(properties[index - 1] for index in indices if index)
    return {}


def _crop_box(aperture: memoryview, width: int, height: int) -> tuple[int, int, int, int] | None:
    """It is four fractions: the crop's size, and how far its centre is from the frame's. A wrong one is ignored."""
    numbers = struct.unpack_from(">IIIIiIiI", aperture)
    if not all(numbers[1::2]):
        return None
    across, down, right, lower = (top / bottom for top, bottom in zip(numbers[::2], numbers[1::2], strict=True))
    left, top = int((width - across) / 2 + right), int((height - down) / 2 + lower)
    box = left, top, left + round(across), top + round(down)
    return box if 0 <= box[0] < box[2] <= width and 0 <= box[1] < box[3] <= height else None

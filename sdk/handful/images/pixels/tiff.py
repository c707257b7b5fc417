"""TIFF: photos, scans, satellite tiles and microscope stacks."""

from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image
from tifffile import TIFF, TiffFile, TiffPage

from handful.images.kinds import CAMERA_RAW
from handful.images.pixels.levels import choose_levels
from handful.images.pixels.reading import Reading
from handful.images.pixels.scaling import CHANNEL_COLOURS, composite, to_bytes
from handful.images.pixels.tiff_channels import Channel, channels_of, colour_tables, display_range
from handful.images.pixels.tiff_colours import PHOTOMETRICS, coloured, shown_bands, stated_white
from handful.images.pixels.tiff_libtiff import needs_libtiff, read_with_libtiff
from handful.images.pixels.tiff_pages import first_pages, full_pages, is_camera_raw, level_within, mask_of, subpages
from handful.images.pixels.tiff_values import check_page, page_values, unpacked_bytes, values_cost, without_no_data

# Otherwise tifffile would go through all the pages of these microscopes' files, and open the files beside them.
AS_PLAIN_TIFF: dict[str, Any] = {"is_lsm": False, "is_scanimage": False, "_multifile": False}


def read(stream: IO[bytes], reading: Reading) -> Image.Image:
    with TiffFile(stream, name="image.tif", **AS_PLAIN_TIFF) as file:
        if not (pages := first_pages(file)):
            raise EOFError("truncated")
        if is_camera_raw(pages):
            raise reading.refusal(str(CAMERA_RAW))
        first, *others = full_pages(pages)
        channels = channels_of(file, first)
        page = level_within(first, pages, reading.settings.max_pixels)
        if page.samplesperpixel == 1 and len(channels) > 1:
            image = _read_channels(channels, reading)
        else:
            image = _read_page(page, mask_of(page, pages), stream, reading)
        if first.imagedepth > 1 or sum(other.shape == first.shape for other in others) >= max(1, len(channels)):
            reading.tell_once("has several pages, slices or frames: handful reads the first")
        return image


def _read_page(page: TiffPage, mask: TiffPage | None, stream: IO[bytes], reading: Reading) -> Image.Image:
    check_page(page, reading)
    if needs_libtiff(page):
        return _with_notes(read_with_libtiff(page, stream, reading), page)
    _check_encoding(page, reading)
    bands = shown_bands(page, reading)
    # An 8-bit image has no scale for no-data to spoil.
    is_deep = page.dtype != np.uint8 and page.dtype != bool
    if mask := mask if is_deep else None:
        check_page(mask, reading)
    reading.check_data(unpacked_bytes(page, bands) + (unpacked_bytes(mask, [0]) if mask else 0))
    reading.admit(page.imagewidth, page.imagelength, values_cost(page, len(bands)))
    values = page_values(page, bands)
    values = without_no_data(values, page, mask) if is_deep else values
    return _with_notes(coloured(values, page, display_range(page.parent, page)), page)


def _read_channels(channels: list[Channel], reading: Reading) -> Image.Image:
    if len(channels) > (most := len(CHANNEL_COLOURS)):
        reading.tell_once(f"has more than {most} channels: handful reads the first {most}")
        channels = channels[:most]
    limit = reading.settings.max_pixels
    pages = [level_within(channel.page, list(subpages(channel.page)), limit) for channel in channels]
    for page in pages:
        check_page(page, reading)
        _check_encoding(page, reading)
    reading.check_data(sum(unpacked_bytes(page, [0]) for page in pages))
    reading.admit(pages[0].imagewidth, pages[0].imagelength, max(values_cost(page, 1) for page in pages))
    planes = [_channel_bytes(page, channel) for page, channel in zip(pages, channels, strict=True)]
    return composite(planes, colour_tables(channels))


def _channel_bytes(page: TiffPage, channel: Channel) -> np.ndarray:
    values = page_values(page, [0])
    return to_bytes(values, channel.levels or choose_levels(values, stated_white=stated_white(page)))[..., 0]


def _check_encoding(page: TiffPage, reading: Reading) -> None:
    if page.compression not in TIFF.DECOMPRESSORS:
        encoding = f"compression {getattr(page.compression, 'name', page.compression)}"
    elif page.photometric not in PHOTOMETRICS:
        encoding = f"colour model {getattr(page.photometric, 'name', page.photometric)}"
    else:
        return
    raise reading.refusal(f"is a TIFF with the {encoding}, which handful does not read: save it as RGB, with LZW")


def _with_notes(image: Image.Image, page: TiffPage) -> Image.Image:
    image.info["icc_profile"] = page.iccprofile
    image.getexif().setdefault(ExifTags.Base.Orientation, page.tags.valueof(ExifTags.Base.Orientation, 1))
    return image

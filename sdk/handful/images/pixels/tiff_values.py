"""The numbers on a page of a TIFF file."""

import math
from collections.abc import Sequence
from functools import partial

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, TIFF, TiffFileError, TiffPage

from handful.images.pixels.headers import check_embedded
from handful.images.pixels.reading import Reading

JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
# Their parts say for themselves how large they are.
SIZED_COMPRESSIONS = {*TIFF.IMAGE_COMPRESSIONS, COMPRESSION.LERC}
GDAL_NODATA = 42113


def check_page(page: TiffPage, reading: Reading) -> None:
    """Refuse what cannot be read, before any memory goes to it."""
    reading.check_size(page.imagewidth, page.imagelength)
    if page.dtype is None:
        raise reading.refusal(
            f"is a TIFF with samples of a type that handful does not read ({page.bitspersample} bits, format"
            f" {page.sampleformat}): save it with 8, 16 or 32 bits"
        )
    reading.check_data(math.prod(page.chunks) * page.dtype.itemsize)
    if len(page.dataoffsets) < math.prod(page.chunked) and not page.is_contiguous:
        raise ValueError("some of its strips or tiles are missing")


def values_cost(page: TiffPage, bands: int) -> int:
    """The bands with their mask, and one strip or tile on its way through the codec."""
    value_bytes = page.dtype.itemsize if page.dtype else 1
    part = 3 * math.prod(page.chunks) * value_bytes + min(max(page.databytecounts), page.parent.filehandle.size)
    return page.imagewidth * page.imagelength * bands * (value_bytes + 1) + part


def unpacked_bytes(page: TiffPage, bands: Sequence[int]) -> int:
    """The work of reading these bands. Where they are interleaved, the others are unpacked with them."""
    return len(_parts(page, bands)) * math.prod(page.chunks) * (page.dtype.itemsize if page.dtype else 1)


def page_values(page: TiffPage, bands: Sequence[int]) -> np.ndarray:
    """[H, W, bands] of the page's first slice. Complex numbers, as from radar, give their magnitude."""
    assert page.dtype is not None
    is_complex = page.dtype.kind == "c"
    values = np.zeros((page.imagelength, page.imagewidth, len(bands)), np.float32 if is_complex else page.dtype)
    parts, handle = _parts(page, bands), page.parent.filehandle
    for number in parts:
        offset, size = page.dataoffsets[number], page.databytecounts[number]
        handle.seek(offset)
        data = handle.read(min(size, handle.size)) if offset and size else None
        part, (plane, _, top, left, _), shape = _decoded(page, number, data, is_cut=offset + size > handle.size)
        place = values[top : top + shape[1], left : left + shape[2]]
        for index, band in enumerate(bands):
            if page.shaped[0] > 1 and band != plane:
                continue
            if part is None:  # A sparse file leaves out the tiles that have no data.
                place[..., index] = page.nodata
            else:
                found = part[0, : place.shape[0], : place.shape[1], band - plane]
                place[..., index] = np.abs(found) if is_complex else found
    return values


def without_no_data(values: np.ndarray, page: TiffPage, mask: TiffPage | None) -> np.ndarray:
    if mask is not None:
        return np.ma.MaskedArray(values, np.broadcast_to(page_values(mask, [0]) == 0, values.shape))
    try:
        no_data = float(str(page.tags.valueof(GDAL_NODATA)).replace(",", "."))
    except ValueError:
        return values
    with np.errstate(over="ignore"):
        return np.ma.MaskedArray(values, values == no_data)


def _parts(page: TiffPage, bands: Sequence[int]) -> list[int]:
    """The numbers of the strips or tiles that hold the bands' first slice."""
    planes, depth = page.shaped[:2]
    each_plane = math.prod(page.chunked) // planes
    each_slice = each_plane // math.ceil(depth / page.tiledepth)
    return [plane * each_plane + part for plane in (bands if planes > 1 else [0]) for part in range(each_slice)]


def _decoded(page: TiffPage, number: int, data: bytes | None, *, is_cut: bool) -> tuple:
    if is_cut and page.compression != COMPRESSION.NONE:
        raise EOFError("truncated")
    if data and page.compression in SIZED_COMPRESSIONS:
        decode = TIFF.DECOMPRESSORS[page.compression]
        if page.compression in JPEG_COMPRESSIONS:
            decode = partial(imagecodecs.jpeg8_decode, tables=page.jpegtables)
        check_embedded((page.jpegheader or b"") + data, math.prod(page.chunks), decode)
    try:
        return page.decode(data, number, jpegtables=page.jpegtables, jpegheader=page.jpegheader)
    except imagecodecs.DeflateError:  # Some writers fill the last strip up to the size of the first.
        return page.decode(data, 0)[0], *page.decode(None, number)[1:]
    except TiffFileError as error:
        raise (EOFError("truncated") if is_cut else error) from None

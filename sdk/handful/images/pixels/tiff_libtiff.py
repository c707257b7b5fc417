"""The TIFF encodings that libtiff alone knows well: fax, old JPEG, subsampled and logarithmic colours."""

from typing import IO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF, TiffPage

from handful.images.pixels.reading import Reading, stream_size
from handful.images.pixels.scaling import image_of
from handful.images.pixels.tiff_values import unpacked_bytes

COMPRESSIONS = {
    COMPRESSION[name]
    for name in ("CCITTRLE", "CCITTFAX3", "CCITTFAX4", "CCIRLEW", "OJPEG", "NEXT", "THUNDERSCAN", "SGILOG", "SGILOG24")
}
# libtiff mirrors a picture as its orientation says, but never turns it. This is the orientation that remains.
REMAINING_ORIENTATION = {5: 5, 6: 7, 7: 5, 8: 7}


def needs_libtiff(page: TiffPage) -> bool:
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression not in TIFF.IMAGE_COMPRESSIONS or page.compression in COMPRESSIONS
    return page.compression in COMPRESSIONS


def read_with_libtiff(page: TiffPage, stream: IO[bytes], reading: Reading) -> Image.Image:
    is_old_jpeg = page.compression == COMPRESSION.OJPEG
    is_planar = page.shaped[0] > 1 and page.is_subsampled
    if page.photometric == PHOTOMETRIC.YCBCR and not is_old_jpeg and (page.bitspersample != 8 or is_planar):
        raise reading.refusal(
            "is a TIFF with deep or planar subsampled YCbCr colours, which handful does not read: save it as RGB"
        )
    width, height, file_bytes = page.imagewidth, page.imagelength, stream_size(stream)
    # libtiff would fill in what is missing. Writers of old JPEG often overstate its length.
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))) > file_bytes and not is_old_jpeg:
        raise EOFError("truncated")
    reading.check_data(unpacked := unpacked_bytes(page, range(page.samplesperpixel)))
    reading.admit(width, height, file_bytes + unpacked)
    pixels = np.zeros((height, width, 4), np.uint8)
    try:
        imagecodecs.tiff_decode(stream.read(), page.index, asrgb=True, out=pixels)
    except imagecodecs.TiffError as error:
        if not is_old_jpeg:
            raise
        raise reading.refusal(
            f"is a TIFF with a form of old-style JPEG that handful does not read ({error}): save it with LZW"
        ) from error
    image = image_of(pixels, "RGBA").convert("L" if page.photometric <= PHOTOMETRIC.MINISBLACK else "RGB")
    orientation = page.tags.valueof(ExifTags.Base.Orientation)
    image.getexif()[ExifTags.Base.Orientation] = REMAINING_ORIENTATION.get(orientation, 1)
    return image

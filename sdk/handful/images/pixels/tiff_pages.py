"""Which pages of a TIFF file make its picture."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from tifffile import PHOTOMETRIC, TiffFile, TiffFileError, TiffPage

# Thumbnails, masks and the levels of a pyramid lie near the start.
MOST_PAGES_SEARCHED = 32
RAW_PHOTOMETRICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
DNG_VERSION = 50706
# From a pyramid whose base is past the limit, a level of about this many pixels is plenty.
LEVEL_PIXELS = 16_000_000


def first_pages(file: TiffFile) -> list[TiffPage]:
    """The first few pages, each followed by those that hang below it."""
    pages: list[TiffPage] = []
    for number in range(MOST_PAGES_SEARCHED):
        try:
            pages.append(page := file.pages[number].aspage())
        except Exception:  # The pages have ended, or a later one is damaged, which does not spoil the first.
            break
        pages += subpages(page)
    return pages


def subpages(page: TiffPage) -> Iterator[TiffPage]:
    for number, offset in enumerate(islice(page.subifds or (), MOST_PAGES_SEARCHED)):
        with suppress(TiffFileError, ValueError, OSError):
            page.parent.filehandle.seek(offset)
            yield TiffPage(page.parent, (page.index, number))


def is_camera_raw(pages: list[TiffPage]) -> bool:
    return any(page.photometric in RAW_PHOTOMETRICS or DNG_VERSION in page.tags for page in pages)


def full_pages(pages: list[TiffPage]) -> list[TiffPage]:
    """Those that are neither thumbnails nor masks, or else the largest."""
    full = [page for page in pages if not page.is_reduced and not page.is_mask and _pixels(page)]
    return full or [max(pages, key=_pixels)]


def level_within(page: TiffPage, others: list[TiffPage], most_pixels: int) -> TiffPage:
    """`page`, or if that is past the limit, a smaller copy of it among `others`."""
    if _pixels(page) <= most_pixels:
        return page
    levels = [other for other in others if 0 < _pixels(other) <= most_pixels and _is_level(other, page)]
    return min(levels, key=lambda level: abs(_pixels(level) - LEVEL_PIXELS), default=page)


def mask_of(page: TiffPage, pages: list[TiffPage]) -> TiffPage | None:
    """GDAL's way to mark no-data apart from the values."""
    masks = (other for other in pages if other.is_mask and other is not page)
    return next((mask for mask in masks if mask.shape == (page.imagelength, page.imagewidth)), None)


def _is_level(other: TiffPage, page: TiffPage) -> bool:
    height = page.imagelength * other.imagewidth / page.imagewidth
    is_alike = other.samplesperpixel == page.samplesperpixel and abs(other.imagelength - height) <= 2 + height / 100
    return is_alike and not other.is_mask and (other.is_reduced or other.is_tiled)


def _pixels(page: TiffPage) -> int:
    return page.imagewidth * page.imagelength

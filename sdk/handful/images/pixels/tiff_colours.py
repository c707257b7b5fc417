"""What the samples of a TIFF page mean."""

import re

import numpy as np
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPage

from handful.images.pixels.alpha import channels_image, ends_in_alpha
from handful.images.pixels.levels import Levels, choose_levels
from handful.images.pixels.reading import Reading
from handful.images.pixels.scaling import bands_image, full_levels, image_of, picture_levels, to_bytes

# The samples of each colour model, and Pillow's name for it. tifffile turns a JPEG's YCbCr into RGB.
PHOTOMETRICS: dict[int, str] = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.MASK: "L",
    PHOTOMETRIC.PALETTE: "P",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.YCBCR: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "LAB",
    PHOTOMETRIC.ICCLAB: "LAB",
}
COREL_ALPHA = 999
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA, COREL_ALPHA)
GDAL_METADATA = 42112
GDAL_COLOUR = re.compile(r'sample="(\d+)" role="colorinterp">(Red|Green|Blue)<')


def shown_bands(page: TiffPage, reading: Reading) -> list[int]:
    """The samples that make the colour, and then alpha if there is one."""
    alpha = [] if (band := _alpha_band(page)) is None else [band]
    if _mode(page) != "bands":
        shown = [*range(Image.getmodebands(_mode(page))), *alpha]
        if len(shown) < page.samplesperpixel:
            reading.tell_once("has bands beside its picture: handful leaves them out")
        return shown
    bands = [band for band in range(page.samplesperpixel) if band not in alpha]
    named = {name: int(band) for band, name in GDAL_COLOUR.findall(str(page.tags.valueof(GDAL_METADATA)))}
    if len(set(named.values()) & set(bands)) == 3:
        return [named["Red"], named["Green"], named["Blue"], *alpha]
    if len(bands) > 3:
        reading.tell_once("has more than 3 bands: handful reads the first 3, as red, green and blue")
    return [*bands[:3], *alpha]


def coloured(values: np.ndarray, page: TiffPage, stated_levels: Levels | None) -> Image.Image:
    """`values` holds the page's shown bands."""
    if _alpha_band(page) is None:
        return _opaque(values, page, stated_levels)
    if _may_be_channels(page) and not ends_in_alpha(values, stated_white(page)):
        return channels_image(values, stated_white(page))
    image, alpha = _opaque(values[..., :-1], page, stated_levels), np.asarray(values[..., -1:])
    opacity = image_of(to_bytes(alpha, full_levels(alpha, stated_white(page), high_bytes=True)), "L")
    is_grey = image.mode == "L"
    planes = [*(image if is_grey else image.convert("RGB")).split(), opacity]
    is_premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples
    return Image.merge(("L" if is_grey else "RGB") + ("a" if is_premultiplied else "A"), planes)


def stated_white(page: TiffPage) -> int | None:
    """Of whole numbers that are packed in fewer bits than their type has."""
    if isinstance(page.bitspersample, tuple):  # tifffile widens these itself.
        return None
    is_packed = page.dtype is not None and page.dtype.kind == "u" and page.bitspersample < 8 * page.dtype.itemsize
    return 2**page.bitspersample - 1 if is_packed else None


def _opaque(values: np.ndarray, page: TiffPage, stated_levels: Levels | None) -> Image.Image:
    mode, white = _mode(page), stated_white(page)
    if mode == "bands":
        return bands_image(values, white)
    if mode == "P":
        return image_of(_palette(page).take(np.asarray(values[..., 0]), axis=0, mode="clip"), "RGB")
    if mode == "LAB":
        pixels = (np.asarray(values) >> (8 * values.itemsize - 8)).astype(np.uint8)
        if page.photometric == PHOTOMETRIC.ICCLAB:  # Its a and b are shifted, and not signed.
            pixels[..., 1:] ^= 128
        return image_of(pixels, mode)
    if mode == "CMYK":
        values = values.view(values.dtype.str.replace("i", "u"))  # No ink is negative, whatever the tag says.
        levels = full_levels(values, white, high_bytes=True)
    elif mode == "RGB":
        levels = picture_levels(values, stated_white=white, stretch=not page.iccprofile, high_bytes=True)
    else:
        levels = stated_levels or choose_levels(values, stated_white=white)
    if page.photometric == PHOTOMETRIC.MINISWHITE and "PhotometricInterpretation" in page.tags:
        levels = Levels(levels.white, levels.black)
    return image_of(to_bytes(values, levels), mode)


def _mode(page: TiffPage) -> str:
    """Pillow's, or "bands" for measurements that are not colours."""
    mode, samples = PHOTOMETRICS[page.photometric], page.samplesperpixel
    if Image.getmodebands(mode) > samples or (mode == "P" and page.colormap is None):
        mode = "L"
    # Beside 8-bit grey, one more sample is an editor's spare channel, which viewers do not show.
    most_of_grey = 2 if page.bitspersample == 8 else 1
    return "bands" if mode == "L" and samples - (_marked_alpha(page) is not None) > most_of_grey else mode


def _alpha_band(page: TiffPage) -> int | None:
    if page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and not page.extrasamples:
        return 3  # Older writers do not mark it.
    return _marked_alpha(page)


def _may_be_channels(page: TiffPage) -> bool:
    """tifffile and OpenCV save any four planes as RGBA. Other programs mean it, in 8 bits or with a profile."""
    is_rgba = _mode(page) == "RGB" and page.samplesperpixel == 4 and EXTRASAMPLE.ASSOCALPHA not in page.extrasamples
    return is_rgba and not page.iccprofile and (page.dtype != np.uint8 or page.software.startswith("tifffile"))


def _marked_alpha(page: TiffPage) -> int | None:
    first = page.samplesperpixel - len(page.extrasamples)
    return next((band for band, kind in enumerate(page.extrasamples, first) if kind in ALPHAS and band > 0), None)


def _palette(page: TiffPage) -> np.ndarray:
    colours = np.asarray(page.colormap).reshape(3, -1).T
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)  # Some writers store 8 bits.

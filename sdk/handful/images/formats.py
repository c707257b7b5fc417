"""Which files are images, and which reader each needs. Content decides the format."""

import posixpath
import re
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import IO, TypeAlias

from PIL import Image

from handful.images.kinds import CAMERA_RAW, Kind, kind_by_name, kind_by_start
from handful.images.pixels.reading import Reading
from handful.images.source import START_BYTES, ImageSource

Reader: TypeAlias = Callable[[IO[bytes], Reading], Image.Image]

# How each format starts, and its reader in `pixels`, which is imported when it is first needed.
# Pillow knows many more formats, some through outside programs, which a stranger's file should not reach.
FORMATS = {
    "DICOM": (rb".{128}DICM|(\x02\0[\0\x01]\0(UL|OB)|\x08\0[\0\x05\x08\x16]\0([A-Z]{2}|.\0\0\0))", "dicom.read"),
    "JPEG": (rb"\xff\xd8\xff", "jpeg.read"),
    "PNG": (rb"\x89PNG\r\n\x1a\n", "png.read"),
    "WebP": (rb"RIFF....WEBP", "plain.read_webp"),
    "AVIF": (rb"....ftyp(avi[fs]|m[is]f1(....){1,8}avi[fs])", "heif.read_avif"),
    "HEIC": (rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", "heif.read_heic"),
    "GIF": (rb"GIF8[79]a", "plain.read_gif"),
    "BMP": (rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", "plain.read_bmp"),
    "PPM": (rb"P[1-6f]\s+(#|\d+\s+[#\d])", "plain.read_ppm"),
    "JPEG 2000": (rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ", "plain.read_jpeg_2000"),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", "tiff.read"),
}
_STARTS = {format: re.compile(pattern, re.DOTALL) for format, (pattern, _) in FORMATS.items()}

# A file with one of these endings is meant as an image, so failing to read it is an error.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".gif", ".bmp"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".tif", ".tiff", ".jp2", ".j2k", ".dcm", ".dicom"}
    | {".jxl", ".psd", ".svg", ".tga", ".exr"}  # Formats that we do not read.
)
# In an image's format, but no image: GDAL's overviews and masks, and the index of a DICOM disc.
SIDE_FILES = (".ovr", ".msk", "dicomdir")


def reader_for(stream: IO[bytes], reading: Reading) -> Reader:
    """Raises ImageError, with the true kind of a file that has none."""
    start = stream.read(START_BYTES)
    stream.seek(0)
    if not start:
        raise reading.refusal("is an empty file: copy or download it again")
    found = _identify(start, reading.source.name)
    if isinstance(found, Kind):
        raise reading.refusal(str(found))
    if found is None:
        raise reading.refusal("is damaged, or not an image that handful reads: save it as JPEG, PNG or TIFF")
    if found == "DICOM" and not find_spec("pydicom"):
        raise reading.refusal("is a DICOM file, which needs an extra: pip install 'handful[dicom]'")
    module, function = FORMATS[found][1].split(".")
    return getattr(import_module(f"handful.images.pixels.{module}"), function)


def sniff(source: ImageSource) -> bool | Kind:
    """Whether a file is a picture, with whatever ending. For one in a format that we do not read, its kind."""
    name = source.name.lower()
    if posixpath.splitext(name)[1] in IMAGE_SUFFIXES:
        return True
    found = _identify(source.start(), name)
    return found if isinstance(found, Kind) else found is not None and not name.endswith(SIDE_FILES)


def _identify(start: bytes, name: str) -> str | Kind | None:
    format = next((format for format, pattern in _STARTS.items() if pattern.match(start)), None)
    if format is None:
        return kind_by_start(start) or kind_by_name(name)
    # Most RAW files are TIFF files that start with a thumbnail.
    is_raw = format == "TIFF" and CAMERA_RAW in (kind_by_start(start), kind_by_name(name))
    return CAMERA_RAW if is_raw else format

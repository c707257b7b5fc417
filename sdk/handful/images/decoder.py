"""The one image decoder, shared by training, local calls, the client and the server."""

import io
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from handful.core.settings import Settings
from handful.images.arrays import image_from_array
from handful.images.formats import reader_for
from handful.images.pixels.display import displayed
from handful.images.pixels.reading import STRETCH_NOTE, Reading
from handful.images.source import ImageSource, loaded

Made = TypeVar("Made")

VERSION = 3
"""Part of every cache key. Raise it when a file comes to give other pixels."""

# A JPEG is decoded at a fraction of its size, but no smaller than this many times the size that is asked for.
DRAFT_MARGIN = 1.5
REDUCING_GAP = 3
LONG_FROM = 2.1, 8.5
"""Past each of these proportions, a long frame doubles its length. They are not round, so that like images go alike."""


class Frame(NamedTuple):
    pixels: np.ndarray
    stretched_from: tuple[float, float] | None
    """The values that became black and white, if a deep image's own range was stretched to fill the bytes."""

    @property
    def level(self) -> np.ndarray:
        """The values of `LEVEL_OUTPUT`."""
        if not self.stretched_from:
            return np.zeros(2)
        black, white = self.stretched_from
        return np.arcsinh([black + (white - black) * self.pixels.mean() / 255, white])

    def as_png(self) -> bytes:
        """A small file that decodes to exactly this."""
        file, notes = io.BytesIO(), PngInfo()
        if self.stretched_from:
            notes.add_text(STRETCH_NOTE, "{!r} {!r}".format(*self.stretched_from))
        Image.fromarray(self.pixels).save(file, "PNG", compress_level=1, pnginfo=notes)
        return file.getvalue()


def frame(source: ImageSource, size: int, settings: Settings, long_frames: bool = False) -> Frame:
    """The whole frame as a viewer shows it, as uint8 [size, size, 3]. Raises ImageError or LimitError.

    With `long_frames`, a long image gets as many pixels in a shape nearer its own.
    """

    def fitted(image: Image.Image) -> Frame:
        stretch = 2 ** sum(long_frames and max(image.size) > ratio * min(image.size) for ratio in LONG_FROM)
        shape = size * stretch, size // stretch
        pixels = np.asarray(_resized(image, shape if image.width > image.height else shape[::-1]))
        return Frame(pixels, reading.stretched_from)

    return _from_picture(reading := Reading(source, settings, round(DRAFT_MARGIN * size)), fitted)


def decode(source: ImageSource, size: int, settings: Settings, long_frames: bool = False) -> np.ndarray:
    return frame(source, size, settings, long_frames).pixels


def preview(source: ImageSource, longest_side: int, settings: Settings) -> Image.Image:
    """The same picture in its own proportions, as RGB. It is never enlarged."""

    def fitted(image: Image.Image) -> Image.Image:
        scale = min(1, longest_side / max(image.size))
        return _resized(image, (max(1, round(scale * image.width)), max(1, round(scale * image.height))))

    return _from_picture(Reading(source, settings, longest_side), fitted)


def picture(source: ImageSource, settings: Settings) -> Image.Image:
    """The same picture at its full size, as L or RGB."""
    return _from_picture(Reading(source, settings), lambda image: _without_notes(image.copy()))


def _from_picture(reading: Reading, make: Callable[[Image.Image], Made]) -> Made:
    """Nothing here names the full picture, so it is freed before its memory is offered to the next."""
    with reading, reading.source.blamed():
        try:
            return make(displayed(_stored_image(reading)))
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise reading.settings.refusal("max_pixels", f"{reading.source} has too many pixels") from error


def _stored_image(reading: Reading) -> Image.Image:
    content = reading.source.content
    if isinstance(content, np.ndarray):
        return image_from_array(content, reading)
    if isinstance(content, Image.Image):
        reading.admit(*content.size)
        return loaded(content)
    with reading.source.open() as stream:
        return reader_for(stream, reading)(stream, reading)


def _resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return _without_notes(image.resize(size, Image.Resampling.BICUBIC, reducing_gap=REDUCING_GAP).convert("RGB"))


def _without_notes(image: Image.Image) -> Image.Image:
    """Its profile and orientation have been applied, and must not be saved with it."""
    image.info = {}
    return image

"""One image's way through a reader: its limits, its memory and its messages."""

import io
import logging
import math
from contextlib import ExitStack
from contextvars import ContextVar
from traceback import clear_frames
from types import TracebackType
from typing import IO, Self

from handful.core.errors import ImageError
from handful.core.settings import Settings
from handful.images.pixels.budget import reserve
from handful.images.source import ImageSource

logger = logging.getLogger(__name__)

# Pillow keeps four bytes a pixel, and a step holds its input, its output and at times one more image.
PICTURE_BYTES = 12
# The pixel limit allows for four 16-bit channels. Deeper pixels count as several.
LIMIT_BYTES = 8

STRETCH_NOTE = "handful:stretched-from"
"""The text in a shrunk PNG that keeps `Reading.stretched_from`."""

_reading: ContextVar["Reading | None"] = ContextVar("reading", default=None)
_told: set[str] = set()

# These remark on every odd tag, without the file's name. The program's own use of them is still heard.
for _library in ("tifffile", "imagecodecs", "pydicom"):
    logging.getLogger(_library).addFilter(lambda record: not _reading.get())


class Reading:
    """A context manager. A reader calls `admit` after the header and before the pixels."""

    def __init__(self, source: ImageSource, settings: Settings, least_side: int | None = None) -> None:
        self.source = source
        self.settings = settings
        self.least_side = least_side
        """A reader may save time with a smaller picture, down to this many pixels a side."""
        self.stretched_from: tuple[float, float] | None = None
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self._token = _reading.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        while error:  # A result may keep the error, and must not keep the pixels in its frames.
            clear_frames(error.__traceback__)
            error = error.__cause__
        self._held.close()
        _reading.reset(self._token)

    def admit(self, width: int, height: int, data_bytes: int = 0) -> None:
        """Check the limit and wait for memory. `data_bytes` is what the reader holds beside the 8-bit picture."""
        self.check_size(width, height)
        self.reserve(PICTURE_BYTES * width * height + data_bytes)

    def check_size(self, width: int, height: int) -> None:
        pixels = width * height
        if pixels <= 0:
            raise self.refusal(f"has no pixels ({width} x {height}): replace it or leave it out")
        self.settings.enforce("max_pixels", pixels, f"{self.source} has {pixels:,} pixels ({width} x {height})")
        self.check_data(8 * LIMIT_BYTES * max(width, height))  # Each row and column has a cost of its own.

    def check_data(self, data_bytes: int) -> None:
        """Bands, channels and tiles could make any amount of work of a few pixels."""
        pixels = data_bytes // LIMIT_BYTES
        self.settings.enforce("max_pixels", pixels, f"{self.source} unpacks to as much data as {pixels:,} pixels")

    def reserve(self, cost: int) -> None:
        """In place of what was reserved before: a thread that waited while it held memory could wait for itself."""
        self.settings.enforce("max_decode_mib", cost >> 20, f"{self.source} needs {cost >> 20:,} MiB to decode")
        self._held.close()
        self._held.enter_context(reserve(cost, self.settings.decode_memory_mib << 20, self.source))

    def refusal(self, cause: str) -> ImageError:
        return ImageError(f"{self.source} {cause}")

    def tell_once(self, fact: str, *numbers: int) -> None:
        """Say what is left out of an image. A pile's files are alike, so one of them stands for all."""
        if fact not in _told:
            _told.add(fact)
            logger.warning("%s %s, here and in every file like it", self.source, fact % numbers)

    def tell_frames(self, count: int) -> None:
        if count > 1:
            self.tell_once("has several frames (%d): handful reads the first", count)


def note_stretch(black: float, white: float) -> None:
    """Tell the reading in progress that these values became black and white. Of several bands, the first counts."""
    if (reading := _reading.get()) and not reading.stretched_from and math.isfinite(white - black):
        reading.stretched_from = float(black), float(white)


def stream_size(stream: IO[bytes]) -> int:
    """Leaves the stream at its start."""
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    return size

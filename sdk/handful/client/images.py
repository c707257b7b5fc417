"""The cheapest file to upload that the server's decoder turns into exactly the pixels of a local call."""

import io
import threading
from operator import attrgetter

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image

from handful.core.settings import Settings
from handful.features.file import starts_features
from handful.images.decoder import frame
from handful.inputs import Source
from handful.inputs.archives import SIGNATURES
from handful.wire.protocol import ServedModel

CACHE_BYTES = 64 << 20


class Shrinker:
    """Thread-safe. It remembers recent photos, since a support set is often sent again."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        recent = cached(LRUCache(CACHE_BYTES, attrgetter("pixels.nbytes")), _by_content, threading.Lock())
        self._decode_once = recent(frame)

    def file_for(self, source: Source, model: ServedModel, room: int) -> tuple[bytes, bool]:
        """And whether it was shrunk, and so suits this model alone. `room` is its share of the request, in bytes."""
        size, long_frames = model.preprocessing.size, model.long_frames
        raw_bytes = 3 * size * size
        if isinstance(source.content, np.ndarray | Image.Image):
            shrunk = frame(source, size, self.settings, long_frames)
        else:
            most = min(raw_bytes, room)
            with source.blamed(), source.open() as file:
                start = file.read(most + 1)
            # The server would take a ZIP or a features file for the images inside.
            if len(start) <= most and not (start.startswith(SIGNATURES) or starts_features(start)):
                return start, False
            shrunk = self._decode_once(source, size, self.settings, long_frames)
        return shrunk.as_png() if shrunk.stretched_from else _lossless(shrunk.pixels, raw_bytes > room), True


def _lossless(pixels: np.ndarray, is_compressed: bool) -> bytes:
    if not is_compressed:
        return b"P6 %d %d 255\n%b" % (pixels.shape[1], pixels.shape[0], pixels.tobytes())
    webp = io.BytesIO()
    Image.fromarray(pixels).save(webp, "WEBP", lossless=True, method=1, quality=0)
    return webp.getvalue()


def _by_content(source: Source, size: int, _: Settings, long_frames: bool) -> tuple[bytes, int, bool]:
    return source.digest(), size, long_frames

"""A worker's bounds: what may be uploading, who has a place in the queue, and who runs next."""

import math
from collections.abc import Sequence
from typing import Protocol

import anyio

from handful.errors import BusyError
from handful.inputs import Source
from handful.runtime.head import LARGE_SUPPORT
from handful_serving.metrics import QUEUED, UPLOADING
from handful_serving.settings import ServerSettings

# (most images, requests that run at once). A request waits only behind others of its own size, so one frame never
# waits for a pile. The model shares the cores among those that run; few large ones do, because features fill memory.
LANES = ((32, 4), (256, 3), (1024, 2), (math.inf, 2))
READERS = 8


def request_size(sources: Sequence[Source], fingerprint: str | None) -> int:
    """For the choice of a lane. Images that bring their features cost little, until there are very many of them."""
    to_embed = sum(not _brings_features(source, fingerprint) for source in sources)
    return len(sources) if len(sources) - to_embed >= LARGE_SUPPORT else to_embed


def _brings_features(source: Source, fingerprint: str | None) -> bool:
    made_by = source.features and source.features.embedder
    return source.content is None or bool(made_by and made_by.fingerprint == fingerprint)


class Stoppable(Protocol):
    def stop(self, reason: Exception) -> None: ...


class Traffic:
    """Only the event loop may call it."""

    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.readers = anyio.CapacityLimiter(READERS)
        self._lanes = [(most, anyio.CapacityLimiter(width)) for most, width in LANES]
        self._queued: set[Stoppable] = set()
        self._uploads: dict[Stoppable, int] = {}
        """The bytes of each so far. The one that has been silent longest comes first."""

    def lane(self, images: int) -> anyio.CapacityLimiter:
        return next(lane for most, lane in self._lanes if images <= most)

    def check_room(self) -> None:
        if len(self._queued) >= (length := self.settings.max_queue):
            raise BusyError(f"the server's queue of {length} requests (HANDFUL_MAX_QUEUE) is full: try again soon")

    def note_upload(self, job: Stoppable, received: int) -> None:
        """Past a bound, the most silent or the largest upload goes. Refusing new ones would let those block all."""
        is_new = self._uploads.pop(job, None) is None
        self._uploads[job] = received
        if is_new:
            self._publish()
        if len(self._uploads) > self.settings.max_uploads:
            self._drop(next(iter(self._uploads)), "HANDFUL_MAX_UPLOADS")
        if sum(self._uploads.values()) > max(self.settings.max_uploads_mib, self.settings.max_body_mib) << 20:
            self._drop(max(self._uploads, key=self._uploads.__getitem__), "HANDFUL_MAX_UPLOADS_MIB")

    def enter_queue(self, job: Stoppable) -> None:
        self.check_room()
        self._uploads.pop(job, None)
        self._queued.add(job)
        self._publish()

    def leave(self, job: Stoppable) -> None:
        self._uploads.pop(job, None)
        self._queued.discard(job)
        self._publish()

    def _drop(self, job: Stoppable, limit: str) -> None:
        self.leave(job)
        job.stop(BusyError(f"the server has no room for more unfinished uploads ({limit}): try again soon"))

    def _publish(self) -> None:
        UPLOADING.set(len(self._uploads))
        QUEUED.set(len(self._queued))

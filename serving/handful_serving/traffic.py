"""A worker's bounds: what may be uploading, who has a place in the queue, and who runs next."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

import anyio

from handful.core.errors import BusyError
from handful.heads.kernel import LARGE_SUPPORT
from handful.inputs import Source
from handful.inputs.text import TextSource
from handful_serving.memory import MemoryPool
from handful_serving.metrics import QUEUED, UPLOADING
from handful_serving.settings import ServerSettings
from handful_serving.tasks import Task

# (most images, requests that run at once). A request waits only behind others of its own size, so one frame never
# waits for a pile. The model shares the cores among those that run; few large ones do, because features fill memory.
LANES = ((32, 4), (256, 3), (1024, 2), (math.inf, 2))
# Listing a large upload may take hundreds of megabytes, so only one is listed at a time.
READERS, LARGE_UPLOAD_BYTES = 4, 8 << 20


def request_size(task: Task, fingerprint: str | None) -> int:
    """For the choice of a lane. Images that bring their features cost little, until there are very many of them."""
    sources = task.sources
    to_embed = sum(not _brings_features(source, fingerprint) for source in sources)
    # A task without targets makes a classifier, and every image is copied into that file.
    return len(sources) if len(sources) - to_embed >= LARGE_SUPPORT or not task.targets else to_embed


def _brings_features(source: Source, fingerprint: str | None) -> bool:
    made_by = source.features and source.features.embedder
    is_features = source.content is None and not isinstance(source, TextSource)
    return is_features or bool(made_by and made_by.fingerprint == fingerprint)


class Stoppable(Protocol):
    def stop(self, reason: Exception) -> None: ...


class Traffic:
    """Only the event loop may call it."""

    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.runners = anyio.CapacityLimiter(sum(width for _, width in LANES))
        self._readers = anyio.CapacityLimiter(READERS), anyio.CapacityLimiter(1)
        self._memory = MemoryPool(settings.work_memory_mib << 20)
        self._memory_for_small = MemoryPool(self._memory.size // 3)
        self._lanes = [(most, anyio.CapacityLimiter(width)) for most, width in LANES]
        self._queued: set[Stoppable] = set()
        self._uploads: dict[Stoppable, int] = {}
        """The bytes of each so far. The one that has been silent longest comes first."""

    def readers(self, upload_bytes: int) -> anyio.CapacityLimiter:
        return self._readers[upload_bytes > LARGE_UPLOAD_BYTES]

    def has_room(self, images: int, memory: int) -> bool:
        lane, pool = self._way(images, memory)
        return lane.available_tokens > 0 and pool.has_room(memory)

    @asynccontextmanager
    async def turn(self, images: int, memory: int) -> AsyncIterator[None]:
        lane, pool = self._way(images, memory)
        async with lane, pool.hold(memory):
            yield

    def _way(self, images: int, memory: int) -> tuple[anyio.CapacityLimiter, MemoryPool]:
        """Few images that need much memory take the next lane, where their wait holds up no small request."""
        (few, first), *others = self._lanes
        if images <= few and memory <= self._memory_for_small.size:
            return first, self._memory_for_small
        return next(lane for most, lane in others if images <= most), self._memory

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

"""One request on its way through the server: its upload, its work in threads, and what stops it early."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

import anyio
from starlette.requests import ClientDisconnect, Request

from handful.errors import DeadlineError
from handful.spool import Spool
from handful_serving.metrics import Stopwatch
from handful_serving.traffic import Traffic

T = TypeVar("T")

SPOOL_MEMORY_BYTES = 1 << 20
STALL_SECONDS = 60


@contextmanager
def open_job(request: Request, traffic: Traffic) -> Iterator["Job"]:
    """The block is cancelled at the deadline, or when the job is stopped, and the reason is raised."""
    traffic.check_room()
    seconds = traffic.settings.deadline_seconds
    with closing(Spool(SPOOL_MEMORY_BYTES)) as spool, anyio.move_on_after(seconds) as scope:
        job = Job(request, traffic, spool, scope)
        try:
            yield job
        finally:
            traffic.leave(job)
    if scope.cancelled_caught:
        raise job.stopped_by or DeadlineError(
            f"the request ran past the server's deadline of {seconds:g} seconds (HANDFUL_DEADLINE_SECONDS):"
            " send fewer images at a time"
        )


class Job:
    """Its work runs in threads, which stop at their next `stop_if_cancelled`."""

    def __init__(self, request: Request, traffic: Traffic, spool: Spool, scope: anyio.CancelScope) -> None:
        self.spool, self.limits = spool, traffic.settings.limits
        self.stopped_by: Exception | None = None
        self._request, self._traffic, self._scope = request, traffic, scope
        self._stopwatch = Stopwatch()

    async def chunks(self) -> AsyncIterator[bytes]:
        """The body as it arrives. Only with its end does the request take a place in the queue."""
        self.limits.check_body(int(self._request.headers.get("content-length", 0)))
        stream, received = self._request.stream(), 0
        self._traffic.note_upload(self, received)
        while chunk := await _next_chunk(stream):
            received += len(chunk)
            self.limits.check_body(received)
            self._traffic.note_upload(self, received)
            yield chunk
        self._traffic.enter_queue(self)
        self._stopwatch.end("upload")

    async def read(self, work: Callable[[], T]) -> T:
        """Run the light work that finds out how large the task is."""
        task = await anyio.to_thread.run_sync(work, limiter=self._traffic.readers)
        self._stopwatch.end("read")
        return task

    async def run(self, work: Callable[[], T], images: int) -> T:
        """Run the model's work when its lane has room, unless the caller leaves first."""

        def start() -> T:
            self._stopwatch.end("queue")
            return work()

        watcher = asyncio.create_task(self._stop_when_abandoned())
        try:
            return await anyio.to_thread.run_sync(start, limiter=self._traffic.lane(images))
        finally:
            watcher.cancel()

    def stop(self, reason: Exception) -> None:
        self.stopped_by = reason
        self._scope.cancel()

    def stop_if_cancelled(self, done: int, total: int) -> None:
        """The model's progress callback."""
        anyio.from_thread.check_cancelled()

    async def _stop_when_abandoned(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self.stop(ClientDisconnect())


async def _next_chunk(stream: AsyncIterator[bytes]) -> bytes:
    try:
        async with asyncio.timeout(STALL_SECONDS):
            return await anext(stream, b"")
    except TimeoutError:
        raise DeadlineError(f"the upload stalled for {STALL_SECONDS} seconds") from None

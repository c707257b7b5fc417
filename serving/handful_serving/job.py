"""One request on its way through the server: its upload, its work in threads, and what stops it early."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

import anyio
from starlette.requests import ClientDisconnect, Request

from handful.core.errors import DeadlineError
from handful.wire.spool import Spool
from handful_serving.metrics import Stopwatch
from handful_serving.reply_file import ReplyFile
from handful_serving.traffic import Traffic

T = TypeVar("T")

SPOOL_MEMORY_BYTES = 1 << 20
STALL_SECONDS = 60


class _Stopped(BaseException):
    """Not an Exception, so that no decoder takes it for a damaged file and carries on."""


@contextmanager
def open_job(request: Request, traffic: Traffic) -> Iterator["Job"]:
    """The block is cancelled at the deadline, or when the job is stopped, and the reason is raised."""
    traffic.check_room()
    seconds = traffic.settings.deadline_seconds
    with anyio.move_on_after(seconds) as scope, closing(Job(request, traffic, scope)) as job:
        yield job
    if scope.cancelled_caught:
        raise job.stopped_by or DeadlineError(
            f"the request ran past the server's deadline of {seconds:g} seconds (HANDFUL_DEADLINE_SECONDS):"
            " send fewer images at a time"
        )


class Job:
    """Its work runs in threads. They stop at their next `watch`, read of an upload or write of the reply."""

    def __init__(self, request: Request, traffic: Traffic, scope: anyio.CancelScope) -> None:
        self.traffic, self.limits = traffic, traffic.settings.limits
        self.spool = Spool(SPOOL_MEMORY_BYTES, self.watch)
        self.reply = ReplyFile("the reply", traffic.settings.check_reply, self.watch)
        self.stopped_by: Exception | None = None
        self._request, self._scope = request, scope
        self._stopwatch = Stopwatch()
        self._listener: asyncio.Task[None] | None = None

    async def chunks(self) -> AsyncIterator[bytes]:
        """The body as it arrives. Only with its end does the request take a place in the queue."""
        self.limits.check_body(int(self._request.headers.get("content-length", 0)))
        stream, received = self._request.stream(), 0
        self.traffic.note_upload(self, received)
        while chunk := await _next_chunk(stream):
            received += len(chunk)
            self.limits.check_body(received)
            self.traffic.note_upload(self, received)
            yield chunk
        self.traffic.enter_queue(self)
        self._listener = asyncio.create_task(self._stop_when_abandoned())
        self._stopwatch.end("upload")

    async def read(self, work: Callable[[], T]) -> T:
        """Run the light work that finds out how large the task is."""
        task = await _in_thread(work, self.traffic.readers(self.spool.size))
        self._stopwatch.end("read")
        return task

    async def run(self, work: Callable[[], T], images: int, memory: int = 0) -> T:
        """Run the model's work, once there is room for that many images and bytes."""
        async with self.traffic.turn(images, memory):
            self._stopwatch.end("queue")
            return await _in_thread(work, self.traffic.runners)

    def stop(self, reason: Exception) -> None:
        self.stopped_by = reason
        self._scope.cancel()

    def watch(self, *_: int) -> None:
        """Raises in any thread, once the job is stopped. It is the model's progress callback too."""
        if self._scope.cancel_called:
            raise _Stopped

    def end_work(self) -> None:
        """Only the reply is left to send."""
        if self._listener:
            self._listener.cancel()
        self.spool.close()

    def close(self) -> None:
        self.traffic.leave(self)
        self.end_work()
        self.reply.close()

    async def _stop_when_abandoned(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self.stop(ClientDisconnect())


async def _in_thread(work: Callable[[], T], limiter: anyio.CapacityLimiter) -> T:
    try:
        return await anyio.to_thread.run_sync(work, limiter=limiter)
    except _Stopped:
        await anyio.lowlevel.checkpoint()  # It raises the cancellation, which the job's scope is waiting for.
        raise


async def _next_chunk(stream: AsyncIterator[bytes]) -> bytes:
    try:
        async with asyncio.timeout(STALL_SECONDS):
            return await anext(stream, b"")
    except TimeoutError:
        raise DeadlineError(f"the upload stalled for {STALL_SECONDS} seconds") from None

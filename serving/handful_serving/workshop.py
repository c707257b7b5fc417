"""How a worker does any request's work: it reads the task, waits for its turn, and runs the model in a thread."""

import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import anyio
from starlette.responses import Response

from handful.core.errors import ModelError
from handful.images.pixels import budget
from handful.pipeline.pipeline import Pipeline
from handful.result import Result
from handful.wire.protocol import ModelChangedError, reply_json
from handful_serving.job import Job
from handful_serving.memory import admit_image, make_room_for, make_room_when_crowded, working_memory
from handful_serving.metrics import timed
from handful_serving.settings import ServerSettings
from handful_serving.shelf import Shelf
from handful_serving.tasks import Task, TaskReader
from handful_serving.traffic import Traffic, request_size

T = TypeVar("T")


class Workshop:
    def __init__(self, settings: ServerSettings, shelf: Shelf, *, bounds_memory: bool) -> None:
        self.settings, self.shelf, self._bounds_memory = settings, shelf, bounds_memory
        self._jobs: set[Job] = set()
        if bounds_memory:
            threading.Thread(target=make_room_when_crowded, daemon=True).start()
            budget.admissions.append(partial(admit_image, lambda: len(self._jobs)))

    async def model(self, model: str, model_id: str = "", embedder: str = "") -> Pipeline:
        found = await self.shelf.model(model)
        if model_id not in ("", found.model_id) or embedder not in ("", found.encoder.fingerprint):
            raise ModelChangedError(f"the model {found.name} has changed since this request was prepared: see /models")
        return found

    async def run(
        self,
        job: Job,
        model: Pipeline,
        read: Callable[[TaskReader], Task],
        answer: Callable[[Task], T],
        *,
        labels_as_sent: bool = False,
        prepare: Callable[[Task], Awaitable[int]] | None = None,
    ) -> T:
        """`prepare` comes between reading and the wait, and gives the memory that the task will need."""

        def read_task() -> Task:
            return read(TaskReader(self.settings, labels_as_sent=labels_as_sent))

        self._jobs.add(job)
        try:
            task = await job.read(read_task)
            size = request_size(task, model.encoder.fingerprint)
            memory = await prepare(task) if prepare else working_memory(model, task.support, len(task.targets))
            # What was read may be a hundred times the upload's size, so a request that has to wait reads again.
            kept = task if job.traffic.has_room(size, memory) else None
            del task
            work = partial(self._with_room, memory, lambda: answer(kept or read_task()))
            with self._reloading_after_a_fault(model):
                return await job.run(work, size, memory)
        finally:
            self._jobs.discard(job)

    async def run_apart(self, traffic: Traffic, model: Pipeline, task: Task, work: Callable[[], T]) -> T:
        """Work that belongs to no one request takes its turn in the same lines."""
        memory = working_memory(model, task.support, len(task.targets))
        async with traffic.turn(request_size(task, model.encoder.fingerprint), memory):
            with self._reloading_after_a_fault(model):
                return await anyio.to_thread.run_sync(self._with_room, memory, work, limiter=traffic.runners)

    @contextmanager
    def _reloading_after_a_fault(self, model: Pipeline) -> Iterator[None]:
        try:
            yield
        except ModelError:
            self.shelf.load_again(model.name)
            raise

    def _with_room(self, memory: int, work: Callable[[], T]) -> T:
        if self._bounds_memory:
            make_room_for(memory)
        return work()


def result_response(job: Job, result: Result) -> Response:
    with timed("reply"):
        for piece in reply_json(result):
            job.reply.write(piece.encode())
    return job.reply.response("application/json")

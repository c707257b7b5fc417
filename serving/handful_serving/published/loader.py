"""The versions that a worker has adapted to, within a budget of memory."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Hashable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from operator import attrgetter

import anyio

from handful.core.errors import ModelError, TaskError
from handful.core.shared_memory import SharedMemory
from handful.core.threads import unwatched
from handful.inputs import Source, Support
from handful.inputs.archives import open_zip
from handful.inputs.classifier_file import classifier_support
from handful.pipeline.adaptation import Adaptation
from handful.pipeline.pipeline import Pipeline
from handful.wire.published import Reference
from handful_serving.memory import labelling_memory
from handful_serving.metrics import LOADS, timed
from handful_serving.published.follower import Follower, Located
from handful_serving.reply_file import ReplyFile
from handful_serving.tasks import Task
from handful_serving.traffic import Traffic
from handful_serving.workshop import Workshop

logger = logging.getLogger("bentoml.handful")

LOADS_AT_ONCE = 4
ENTRY_BYTES, BYTES_AN_EXAMPLE = 64 << 10, 400
"""Beside the tensors: Python's objects, and what the allocator rounds up."""


@dataclass(frozen=True)
class Loaded:
    """It holds no image."""

    adaptation: Adaptation
    suited: Pipeline | None
    """The model behind another encoder, where examples or targets are features of that one."""
    nbytes: int
    pile: int

    def memory_for(self, model: Pipeline, targets: int) -> int:
        return labelling_memory(model, len(self.adaptation.names), len(self.adaptation.classes), self.pile, targets)


class Loader:
    """Only the event loop may call it, but for `sized`."""

    def __init__(self, follower: Follower, workshop: Workshop) -> None:
        self._follower, self._workshop, self._settings = follower, workshop, workshop.settings
        self._memory = SharedMemory(self._settings.classifier_memory_mib, attrgetter("nbytes"))
        self._loading: dict[Hashable, asyncio.Task[Loaded]] = {}
        self._slots = asyncio.Semaphore(LOADS_AT_ONCE)

    async def model_name(self, version: Located) -> str:
        """The model that it was published with, as that is today. If it is gone, the default."""
        if loaded := self._memory.get(version.file):
            return loaded.adaptation.model
        name = (await self._follower.summary(version)).model
        return name if name in self._workshop.shelf.names else self._workshop.shelf.default

    async def load(self, version: Located, model: Pipeline, targets: Sequence[Source], traffic: Traffic) -> Loaded:
        loaded = await self._once(version.file, version, model, [], traffic)
        own = loaded.suited or model
        if (suited := own.suited_to(targets)) is own:
            return loaded
        # Their encoder has to read the examples too.
        key = version.file, suited.encoder.fingerprint, suited.head.outputs
        return await self._once(key, version, model, targets, traffic)

    def sized(self, version: object, adaptation: Adaptation, suited: Pipeline | None) -> Loaded:
        """Refuses one that could never stay in memory."""
        names = sum(map(sys.getsizeof, adaptation.names)) + BYTES_AN_EXAMPLE * len(adaptation.names)
        size = ENTRY_BYTES + adaptation.adapted.nbytes + names
        mib = -(-size >> 20)
        self._settings.enforce("classifier_memory_mib", mib, f"{version} needs {mib:,} MiB of memory")
        return Loaded(replace(adaptation, pile=()), suited, size, len(adaptation.pile))

    def keep(self, file: str, loaded: Loaded) -> None:
        self._memory.put(file, loaded)

    @asynccontextmanager
    async def opened(self, version: Located) -> AsyncIterator[Support]:
        """Its examples, which can be read until the block ends."""
        with ReplyFile(str(version.reference), unwatched, unwatched) as file:
            await self.download(version, file)

            def read() -> Support:
                name = str(version.reference)
                return classifier_support(open_zip(file, name, self._settings), name, self._settings)

            yield await anyio.to_thread.run_sync(read)

    async def verify(self, version: Located) -> None:
        await self.download(version, None)

    async def download(self, version: Located, file: ReplyFile | None) -> None:
        follower = self._follower
        sha256 = (await follower.summary(version)).sha256
        await follower.call(
            lambda: follower.store.download(version.reference, version.file, sha256, file), follower.for_files
        )

    async def _once(
        self, key: Hashable, version: Located, model: Pipeline, targets: Sequence[Source], traffic: Traffic
    ) -> Loaded:
        """Callers share a load, and it goes on if they leave: one with a short timeout gets its answer next time."""
        if loaded := self._memory.get(key):
            return loaded
        if key not in self._loading:
            self._loading[key] = task = asyncio.create_task(self._load(key, version, model, targets, traffic))
            task.add_done_callback(lambda done: (self._loading.pop(key), done.cancelled() or done.exception()))
        return await asyncio.shield(self._loading[key])

    async def _load(
        self, key: Hashable, version: Located, model: Pipeline, targets: Sequence[Source], traffic: Traffic
    ) -> Loaded:
        def adapt() -> Loaded:
            suited = model.suited_to([*support.sources, *targets])
            adaptation = suited.adapt(support, timer=timed, remember=False)[1]
            return self.sized(version.reference, adaptation, None if suited is model else suited)

        try:
            async with self._slots, self.opened(version) as support:
                # As a task with a target, since nothing is copied into a file.
                loaded = await self._workshop.run_apart(traffic, model, Task(support, support.sources[:1]), adapt)
        except TaskError as error:
            raise _cannot_adapt(version.reference, model, error, bool(targets)) from None
        self._memory.put(key, loaded)
        LOADS.inc()
        return loaded


def _cannot_adapt(version: Reference, model: Pipeline, error: TaskError, is_for_features: bool) -> Exception:
    """The cause may name an example, which the caller may not be allowed to see."""
    logger.error("The model %s cannot adapt to %s: %s", model.name, version, error)
    if is_for_features:
        return TaskError(f"the targets are features of another embedder than those of {version}: send their images")
    return ModelError(
        f"the model {model.name} ({model.model_id}) cannot adapt to {version}, for a reason that the server's log has:"
        " publish it again from its images, or promote another version"
    )

"""The routes that use a version: to label images with it, or to hand out its examples."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from starlette.responses import Response

from handful.core.errors import HandfulError
from handful.pipeline.pipeline import Pipeline
from handful.wire.protocol import Catalog, ModelChangedError
from handful.wire.published import DamagedError, ExampleNames, Reference
from handful_serving.metrics import IMAGES, timed
from handful_serving.published.call import Call
from handful_serving.published.follower import Follower, Located, locate_in
from handful_serving.published.loader import Loaded, Loader
from handful_serving.published.tally import Tally
from handful_serving.tasks import Task, TaskReader
from handful_serving.workshop import Workshop, result_response

T = TypeVar("T")


class Predictor:
    def __init__(self, follower: Follower, loader: Loader, workshop: Workshop, tally: Tally) -> None:
        self._follower, self._loader, self._workshop, self._tally = follower, loader, workshop, tally

    async def predict(self, call: Call) -> Response:
        began, version = time.perf_counter(), None

        async def answer(located: Located) -> Response:
            nonlocal version
            version = located.reference
            return await self._predict(call, located, began)

        try:
            return await self._with_version(call.wanted, answer)
        except HandfulError as error:
            if version:  # Only what is in the store gets series.
                self._tally.count_error(version, error.code)
            raise

    async def model(self, call: Call) -> Catalog:
        model = await self._with_version(call.wanted, self._model)
        return self._workshop.shelf.catalog(only=model.name)

    async def example_names(self, call: Call) -> ExampleNames:
        version = locate_in(await self._follower.history(call.wanted.name), call.wanted)
        examples: dict[str, list[str]] = {}
        async with self._loader.opened(version) as support:
            for source, label in zip(support.sources, support.labels, strict=True):
                examples.setdefault(str(label), []).append(source.name)
        return ExampleNames(classifier=call.wanted.name, version=version.reference.version or 0, examples=examples)

    async def download(self, call: Call) -> Response:
        version = locate_in(await self._follower.history(call.wanted.name), call.wanted)
        await self._loader.download(version, call.job.reply)
        return call.job.reply.response("application/zip", f"{version.reference}.handful")

    async def _with_version(self, wanted: Reference, use: Callable[[Located], Awaitable[T]]) -> T:
        """What was current a moment ago may have been deleted, or may be of another model than the caller has seen."""
        version = await self._follower.locate(wanted)
        try:
            return await use(version)
        except (DamagedError, ModelChangedError):
            if (newer := await self._follower.locate(wanted, afresh=True)) == version:
                raise
        return await use(newer)

    async def _model(self, version: Located, model_id: str = "") -> Pipeline:
        return await self._workshop.model(await self._loader.model_name(version), model_id)

    async def _predict(self, call: Call, version: Located, began: float) -> Response:
        form, job = call.form, call.job
        loaded: Loaded | None = None
        model = await self._model(version, form.model_id)
        model.check_options(form.transductive)

        def read(reader: TaskReader) -> Task:
            return Task(None, reader.targets(form.target))

        async def prepare(task: Task) -> int:
            nonlocal loaded
            loaded = await self._loader.load(version, model, task.targets, job.traffic)
            return loaded.memory_for(model, len(task.targets))

        def label(task: Task) -> Response:
            assert loaded
            result = (loaded.suited or model).label(
                loaded.adaptation,
                task.targets,
                transductive=form.transductive,
                on_error=form.on_error,
                progress=job.watch,
                timer=timed,
            )
            result = replace(result, classifier=version.reference.name, classifier_version=version.reference.version)
            if not call.caller.may_write:
                result = replace(result, doubtful_support=[], nearest=[[]] * len(result))
            response = result_response(job, result)
            IMAGES.labels(model.name).inc(len(result))
            self._tally.count(version.reference, result, time.perf_counter() - began)
            return response

        return await self._workshop.run(job, model, read, label, prepare=prepare)

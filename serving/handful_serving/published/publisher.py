"""The routes that make a new version: from a support, or from an earlier version with other examples."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import zip_longest
from random import Random

from pydantic_core import from_json

from handful.core.errors import TaskError
from handful.core.intervals import Accuracy
from handful.core.threads import Progress
from handful.inputs import Support
from handful.inputs.archives import open_zip
from handful.inputs.classifier_file import classifier_support
from handful.inputs.support_edits import with_examples, without_examples
from handful.pipeline.check import check_support
from handful.pipeline.local_classifier import adapt_into
from handful.pipeline.pipeline import Pipeline
from handful.wire.published import Publication, Reference, whole_name
from handful_serving.metrics import IMAGES, timed
from handful_serving.published.call import Call
from handful_serving.published.follower import Follower, locate_in
from handful_serving.published.loader import Loaded, Loader
from handful_serving.published.registry import Registry
from handful_serving.reply_file import ReplyFile
from handful_serving.store.history import History
from handful_serving.store.records import Summary
from handful_serving.store.store import SupersededError
from handful_serving.tasks import Task, TaskReader
from handful_serving.workshop import Workshop

MOST_CHECKED = 1000
"""Of the examples. Ten adaptations to more would take minutes."""


@dataclass(frozen=True)
class _Draft:
    summary: Summary
    loaded: Loaded


class Publisher:
    def __init__(self, follower: Follower, loader: Loader, workshop: Workshop, registry: Registry) -> None:
        self._follower, self._loader, self._workshop, self._registry = follower, loader, workshop, registry
        self._settings = workshop.settings

    async def publish(self, call: Call) -> Publication:
        history = await self._begin(call, whole_name(call.request.path_params["name"]))
        if call.author.request in history.state.requests:
            return await self._report(call, history)
        form, shelf = call.form, self._workshop.shelf

        def read(reader: TaskReader) -> Support:
            return reader.with_pile(_sent(reader, call), form.pile)

        def choose_model() -> str:
            reader = TaskReader(self._settings, labels_as_sent=False)
            if (saved := reader.saved_model(form.support, form.classifier)) and saved in shelf.names:
                return saved
            return shelf.for_words if _sent(reader, call).has_words else shelf.default

        name = form.model or await call.job.read(choose_model)
        return await self._make(call, await self._workshop.model(name, form.model_id, form.embedder), read)

    async def edit(self, call: Call) -> Publication:
        """If another version becomes current meanwhile, the edit starts again from that one, so neither is lost."""
        form = call.form
        if not (form.support or form.classifier or form.labels or form.remove or form.pile or form.model):
            raise TaskError("the request changes nothing: send support and labels to add, or names as remove")
        while True:
            with suppress(SupersededError):
                return await self._edit_once(call)

    async def _edit_once(self, call: Call) -> Publication:
        form, history = call.form, await self._begin(call, call.wanted.name, must_exist=True)
        if call.author.request in history.state.requests:
            return await self._report(call, history)
        base = locate_in(history, call.wanted)
        name = form.model or await self._loader.model_name(base)
        model = await self._workshop.model(name, form.model_id, form.embedder)

        def read(reader: TaskReader) -> Support:
            support = old
            if form.support or form.classifier or form.labels:
                support = self._edited(old, _sent(reader, call), form.remove)
            elif form.remove:
                support = without_examples(old, form.remove, self._settings)
            return reader.with_pile(support, form.pile)

        async with self._loader.opened(base) as old:
            return await self._make(call, model, read, None if call.wanted.version else base.reference.version)

    def _edited(self, old: Support, new: Support, unwanted: list[str]) -> Support:
        stored = {str(label): label for label in old.classes}  # Labels arrive as text.
        new = replace(new, classes=[stored.get(str(label), label) for label in new.classes])
        if set(unwanted) == {source.name for source in old.sources}:
            return new.with_pile(old.pile)
        return with_examples(without_examples(old, unwanted, self._settings), new, self._settings)

    async def _begin(self, call: Call, name: str, must_exist: bool = False) -> History:
        """What the store would refuse is refused before the work."""
        history = await self._follower.history(name)
        if must_exist:
            history.check_exists()
        if call.author.request not in history.state.requests:
            await self._follower.call(lambda: self._follower.store.check_room(history))
        return history

    async def _make(
        self, call: Call, model: Pipeline, read: Callable[[TaskReader], Support], base: int | None = None
    ) -> Publication:
        job, name, store = call.job, call.wanted.name, self._follower.store
        with ReplyFile("the classifier", self._settings.check_classifier, job.watch) as file:
            draft = await self._workshop.run(
                job,
                model,
                lambda reader: Task(read(reader), []),
                lambda task: self._draft(call, model, task, file),
                labels_as_sent=bool(call.form.model_id),
            )
            history = await self._follower.write(
                lambda: store.publish(name, file, draft.summary, call.author, call.form.promote, base)
            )
        report = await self._report(call, history)
        if report.sha256 == draft.summary.sha256:
            self._loader.keep(history.find(report.version)[1], draft.loaded)
        return report.model_copy(update={"doubtful_support": draft.loaded.adaptation.doubtful_support})

    def _draft(self, call: Call, model: Pipeline, task: Task, file: ReplyFile) -> _Draft:
        assert task.support
        name, settings, watch = call.wanted.name, self._settings, call.job.watch
        adaptation = adapt_into(file, model, task.support, watch, timed, remember=False)
        suited = model.suited_to(task.support.sources)
        loaded = self._loader.sized(name, adaptation, None if suited is model else suited)
        size = file.seek(0, 2)
        stored = classifier_support(open_zip(file, name, settings), name, settings)  # It brings its features.
        with timed("check"):
            accuracy = _accuracy(model, stored, watch) if call.form.check else None
        file.seek(0)
        summary = Summary(
            created=datetime.now(UTC),
            published_by=call.caller.name,
            model=model.name,
            model_id=model.model_id,
            classes=[str(label) for label in stored.real_classes],
            examples=len(stored.sources),
            pile=len(stored.pile),
            file_bytes=size,
            sha256=hashlib.file_digest(file, "sha256").hexdigest(),
            accuracy=accuracy,
        )
        IMAGES.labels(model.name).inc(len(task.sources))
        return _Draft(summary, loaded)

    async def _report(self, call: Call, history: History) -> Publication:
        number, before = history.state.requests[call.author.request]
        number = locate_in(history, Reference(history.name, number)).reference.version or 0
        version = await self._registry.version(history, number, call.caller)
        if before is None or before not in history.state.versions:
            return Publication(**vars(version))
        return Publication(**vars(version), previous=await self._registry.version(history, before, call.caller))


def _sent(reader: TaskReader, call: Call) -> Support:
    form = call.form
    try:
        labels = [from_json(label) for label in form.labels] if form.json_labels else form.labels
    except ValueError as error:
        raise TaskError(f"with json_labels each label is JSON, and one is not: {error}") from error
    return reader.support(form.support, labels, form.classifier)


def _accuracy(model: Pipeline, support: Support, progress: Progress) -> Accuracy | None:
    """None where nothing can be held out, as with one class, or one image of each. Words are left out."""
    if len((images := support.without_words()).classes) > 1:
        with suppress(TaskError):
            return check_support(model, _sample(images), progress).accuracy
    return None


def _sample(support: Support) -> Support:
    """The classes take turns, so that a rare one keeps its examples."""
    if len(support.sources) <= MOST_CHECKED:
        return support
    members: list[list[int]] = [[] for _ in support.classes]
    for row in Random(0).sample(range(len(support.sources)), len(support.sources)):
        members[support.class_numbers[row]].append(row)
    rows = [row for turn in zip_longest(*members) for row in turn if row is not None]
    rows = sorted(rows[: max(MOST_CHECKED, len(members))])
    return Support(
        support.classes, [support.sources[row] for row in rows], [support.class_numbers[row] for row in rows]
    )

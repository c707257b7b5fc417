"""Scoring on a Ray cluster, in actors that hold one loaded model each."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayError, RayTaskError

from handful.batch.local import Worker
from handful.batch.ray_session import ray_session
from handful.batch.records import TaskRecord, error_record
from handful.batch.scorer import Options
from handful.batch.task import Task
from handful.bundle import DEFAULT_MODEL, find_bundles, open_bundle
from handful.core.errors import HandfulError, ModelError, ServerError
from handful.core.settings import Settings

RETRIES = 3


class Actor:
    def __init__(self, options: Options, overrides: dict[str, int]) -> None:
        self._options, self._overrides = options, overrides
        self._worker: Worker | None = None

    def score(self, task: Task) -> TaskRecord:
        # Loaded here, because an error in __init__ would reach the driver only as text.
        if self._worker is None:
            self._worker = Worker(self._options, Settings.from_environment().model_copy(update=self._overrides))
        return self._worker.score(task)


class ClusterScorer:
    def __init__(self, address: str, options: Options, settings: Settings) -> None:
        self._address, self._settings = address, settings
        bundle = open_bundle(options.model or DEFAULT_MODEL, settings)
        self.model_id = bundle.model_id
        # Each node has its own copy of a shipped model, wherever it installed handful. Others are on shared storage.
        is_shipped = find_bundles(settings.model_copy(update={"models": ""})).get(bundle.name) == bundle.folder
        model = (options.model and bundle.name) if is_shipped else str(bundle.folder)
        self._options = replace(options, model=model)

    def score(self, tasks: Iterable[Task]) -> Generator[TaskRecord]:
        with ray_session(self._address, self._settings.threads):
            resources = ray.cluster_resources()
            gpus = 0 if self._options.device == "cpu" else int(resources.get("GPU", 0))
            if self._options.device == "cuda" and not gpus:
                raise ModelError("the Ray cluster has no GPU: add one, or use the CPU")
            # The driver's limits hold everywhere. Caches are each node's own, and a GPU needs many threads to feed it.
            overrides = {name: value for name, value in self._settings if name.startswith("max_")}
            overrides |= {} if gpus else {"threads": 1}
            remote = ray.remote(num_cpus=1, num_gpus=min(gpus, 1), max_restarts=-1, max_task_retries=RETRIES)
            actor_class: Any = remote(Actor)
            most = self._options.workers or gpus or int(resources.get("CPU", 1))
            yield from _score_in_pool(tasks, lambda: actor_class.remote(self._options, overrides), most)


def _score_in_pool(tasks: Iterable[Task], start_actor: Callable[[], Any], most: int) -> Iterator[TaskRecord]:
    """An actor has one task at a time, so a task that kills its worker takes no other with it."""
    idle: list[Any] = []
    running: dict[ray.ObjectRef, tuple[Any, str]] = {}

    def take() -> TaskRecord:
        [call], _ = ray.wait(list(running))
        actor, task_id = running.pop(call)
        idle.append(actor)
        try:
            return ray.get(call)
        except RayTaskError as error:
            raise error.cause from None
        except RayError as error:
            if isinstance(error, ActorDiedError) and error.actor_init_failed:
                raise ServerError("a Ray worker cannot start: install this version of handful on every node") from error
            fault = HandfulError(f"its Ray worker died {RETRIES + 1} times: it may need more memory")
            return error_record(task_id, fault)

    for task in tasks:
        actor = idle.pop() if idle else start_actor()
        running[actor.score.remote(task)] = actor, task.id
        if len(running) == most:
            yield take()
    while running:
        # An actor whose node was lost, or that never found room, is waiting for what an idle one holds.
        while idle:
            ray.kill(idle.pop())
        yield take()

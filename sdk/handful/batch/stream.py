"""From tasks to records, wherever they are scored."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from importlib.util import find_spec

from handful.batch.published import Pins
from handful.batch.readers import TasksLike, read_tasks
from handful.batch.records import TaskRecord, has_own_model
from handful.batch.scorer import Options, Scorer
from handful.batch.task import Task
from handful.core.errors import ModelError, SettingsError, TaskError
from handful.core.settings import Settings


def run_batch(
    tasks: TasksLike,
    *,
    model: str | os.PathLike[str] | None = None,
    server: str | None = None,
    ray: str | None = None,
    device: str = "auto",
    transductive: bool = True,
    workers: int | None = None,
    cache: bool = False,
) -> Generator[TaskRecord]:
    """Score many tasks, and yield for each, in order, the record that `handful batch` writes as a line.

    A bad task gives a record with an "error", and the rest go on.

    Args:
        tasks: a folder of tasks, a JSON Lines or CSV file, or any iterable of mappings like the lines of the former.
        model: a model's name, or a bundle's folder.
        server: the URL of a server that does the scoring.
        ray: the address of a Ray cluster that does the scoring, or "local" to start one here.
        device: "auto", "cpu", "cuda" for all GPUs, or "cuda:N" for one. A server has its own.
        transductive: whether to learn from the targets too.
        workers: how many tasks run at once. By default one for each core or GPU, or four with a server.
        cache: whether to keep image features on disk, for later runs and for a node's other Ray workers.
    """
    name = None if model is None else os.fspath(model)
    options = Options(name, server, ray, device, transductive, workers, cache)
    return _in_order(open_scorer(options, Settings.from_environment()), tasks, Pins(server))


def open_scorer(options: Options, settings: Settings) -> Scorer:
    if options.workers is not None and options.workers < 1:
        raise SettingsError(f"workers is {options.workers}: give 1 or more")
    if options.server:
        if options.ray or options.device != "auto":
            raise SettingsError("a server does the scoring itself: leave out ray and device")
        from handful.batch.remote import RemoteScorer

        return RemoteScorer(options.server, options, settings)
    if options.ray:
        if options.device not in ("auto", "cpu", "cuda"):
            raise SettingsError(f"Ray gives each worker its GPU: choose auto, cpu or cuda, not {options.device!r}")
        if not find_spec("ray"):
            raise SettingsError("Ray is not installed: pip install 'handful[ray]'")
        from handful.batch.cluster import ClusterScorer

        return ClusterScorer(options.ray, options, settings)
    from handful.batch.local import LocalScorer

    return LocalScorer(options, settings)


def from_one_model(scorer: Scorer, tasks: Iterable[Task]) -> Generator[TaskRecord]:
    """A server may come back with another model, and a cluster's nodes may differ."""
    with closing(scorer.score(tasks)) as records:
        for record in records:
            if not has_own_model(record) and record.get("model_id", scorer.model_id) != scorer.model_id:
                raise ModelError(
                    f"the batch began with the model {scorer.model_id}, and task {record['id']} was answered by"
                    f" {record['model_id']}: put the first one back everywhere"
                )
            yield record


def _in_order(scorer: Scorer, tasks: TasksLike, pins: Pins) -> Generator[TaskRecord]:
    awaited: deque[str] = deque()
    early: dict[str, TaskRecord] = {}

    def noted() -> Iterator[Task]:
        task = None
        for task in pins.pinned(read_tasks(tasks)):
            awaited.append(task.id)
            yield task
        if task is None and isinstance(tasks, str | os.PathLike):
            raise TaskError(f"{tasks} holds no tasks")

    with closing(from_one_model(scorer, noted())) as records:
        for record in records:
            early[record["id"]] = record
            while awaited and awaited[0] in early:
                yield early.pop(awaited.popleft())

"""Scoring in this process."""

from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError
from dataclasses import replace
from itertools import cycle, islice
from queue import SimpleQueue
from threading import Event

from handful.batch.records import Record, score_task
from handful.batch.scorer import Options, in_threads
from handful.batch.task import Contents, Task
from handful.bundle import DEFAULT_MODEL, open_bundle
from handful.core.settings import Settings
from handful.onnx.spread import worker_devices
from handful.pipeline.pipeline import Pipeline
from handful.result import Result


class Worker:
    """One loaded model. Threads may share it."""

    def __init__(self, options: Options, settings: Settings) -> None:
        bundle = open_bundle(options.model or DEFAULT_MODEL, settings)
        self._model = Pipeline(bundle, settings, device=options.device, disk_cache=options.cache)
        self._transductive = options.transductive
        self.stopped = Event()

    def score(self, task: Task) -> Record:
        return score_task(task, self._predict, self._model.settings, self._transductive)

    def _predict(self, task: Contents) -> Result:
        return self._model.run(
            task.support, task.targets, transductive=self._transductive, on_error="skip", progress=self._go_on
        )

    def _go_on(self, done: int, total: int) -> None:
        if self.stopped.is_set():
            raise CancelledError


class LocalScorer:
    """Each task spreads its images over all cores. Several run at once, to fill the cores while one adapts."""

    def __init__(self, options: Options, settings: Settings) -> None:
        self._options, self._settings = options, settings
        self.model_id = open_bundle(options.model or DEFAULT_MODEL, settings).model_id

    def score(self, tasks: Iterable[Task]) -> Generator[Record]:
        devices = worker_devices(self._options.device)
        at_once = self._options.workers or max(self._settings.threads, len(devices))
        workers = [Worker(replace(self._options, device=device), self._settings) for device in devices[:at_once]]
        # One turn for each task that runs at once, so a GPU that ends a task gets the next.
        turns: SimpleQueue[Worker] = SimpleQueue()
        for worker in islice(cycle(workers), at_once):
            turns.put(worker)

        def score(task: Task) -> Record:
            worker = turns.get()
            try:
                return worker.score(task)
            finally:
                turns.put(worker)

        def cancel() -> None:
            for worker in workers:
                worker.stopped.set()

        return in_threads(score, tasks, at_once, cancel=cancel)

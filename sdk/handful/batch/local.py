"""Scoring in this process."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError
from dataclasses import replace
from itertools import cycle, islice
from threading import Event, Lock

from handful.batch.records import TaskRecord, score_task
from handful.batch.scorer import Options, in_threads
from handful.batch.task import Contents, Task
from handful.bundle import DEFAULT_MODEL, open_bundle
from handful.bundle.words import WORDS_MODEL
from handful.core.settings import Settings
from handful.core.threads import Progress, unwatched
from handful.inputs import Support
from handful.onnx.device import worker_devices
from handful.pipeline.pipeline import Pipeline
from handful.result import Result


class Worker:
    """One loaded model, and at the first task with words, one that reads them. Threads may share it."""

    def __init__(self, options: Options, settings: Settings, progress: Progress = unwatched) -> None:
        bundle = open_bundle(options.model or DEFAULT_MODEL, settings)
        self._pipeline = Pipeline(bundle, settings, device=options.device, disk_cache=options.cache)
        self._options, self._transductive, self._progress = options, options.transductive, progress
        self._for_words = self._pipeline if options.model or self._pipeline.reads_words else None
        self._loading = Lock()

    def score(self, task: Task) -> TaskRecord:
        return score_task(self._predict, self._pipeline.settings, self._transductive, task)

    def _predict(self, task: Contents) -> Result:
        assert isinstance(task.support, Support)
        return (self._words_pipeline() if task.has_words else self._pipeline).run(
            task.support, task.targets, transductive=self._transductive, on_error="skip", progress=self._progress
        )

    def _words_pipeline(self) -> Pipeline:
        with self._loading:
            if self._for_words is None:
                settings, options = self._pipeline.settings, self._options
                bundle = open_bundle(WORDS_MODEL, settings)
                self._for_words = Pipeline(bundle, settings, device=options.device, disk_cache=options.cache)
            return self._for_words


class LocalScorer:
    """Each task spreads its images over all cores. Several run at once, to fill the cores while one adapts."""

    def __init__(self, options: Options, settings: Settings) -> None:
        self._options, self._settings = options, settings
        self.model_id = open_bundle(options.model or DEFAULT_MODEL, settings).model_id

    def score(self, tasks: Iterable[Task]) -> Generator[TaskRecord]:
        stopped = Event()

        def go_on(done: int, total: int) -> None:
            if stopped.is_set():
                raise CancelledError

        devices = worker_devices(self._options.device)
        at_once = self._options.workers or max(self._settings.threads, len(devices))
        workers = [Worker(replace(self._options, device=each), self._settings, go_on) for each in devices[:at_once]]
        # One turn for each task that runs at once, so a GPU that ends a task gets the next.
        turns = deque(islice(cycle(workers), at_once))

        def score(task: Task) -> TaskRecord:
            worker = turns.popleft()
            try:
                return worker.score(task)
            finally:
                turns.append(worker)

        return in_threads(score, tasks, at_once, cancel=stopped.set)

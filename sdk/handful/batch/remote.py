"""Scoring through a server, which may be busy or restart on the way."""

import logging
import time
from collections.abc import Callable, Generator, Iterable
from functools import partial
from threading import Lock

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from handful.batch.records import ServerLostError, TaskRecord, score_task
from handful.batch.scorer import Options, in_threads
from handful.batch.task import Contents, Task
from handful.client import Client
from handful.core.errors import AccessError, BusyError, DeadlineError, ServerError
from handful.core.settings import Settings
from handful.result import Result
from handful.wire.protocol import unknown_model
from handful.wire.published import DamagedError, Reference

logger = logging.getLogger(__name__)

REQUESTS_AT_ONCE = 4
PATIENCE_SECONDS = 600
LONGEST_PAUSE_SECONDS = 5
# A task that the server keeps failing on, or dying of, becomes an error record.
ATTEMPTS = 3


class RemoteScorer:
    def __init__(self, url: str, options: Options, settings: Settings) -> None:
        self._url, self._options, self._settings = url, options, settings
        self._waiting = Lock()
        with Client(url) as client:
            models = {model.name: model for model in client.models()}
        self._name = options.model or next(iter(models))
        if self._name not in models:
            raise unknown_model(self._name, list(models))
        self._models = models
        self.model_id = models[self._name].model_id

    def score(self, tasks: Iterable[Task]) -> Generator[TaskRecord]:
        with Client(self._url) as client:
            work = partial(score_task, partial(self._predict, client), self._settings, self._options.transductive)
            yield from in_threads(work, tasks, self._options.workers or REQUESTS_AT_ONCE)

    def _predict(self, client: Client, task: Contents) -> Result:
        ask: Callable[..., Result]
        if isinstance(task.support, Reference):
            ask = client.classifier(str(task.support)).predict
        else:
            ask = partial(client.adapt_and_predict, task.support, model=self._model_for(task))
        give_up_at = time.monotonic() + PATIENCE_SECONDS
        failures = 0
        while True:
            try:
                return ask(task.targets, transductive=self._options.transductive, on_error="skip")
            except (AccessError, DamagedError, DeadlineError):
                raise
            except BusyError as error:  # The client has already paused between its tries.
                if time.monotonic() > give_up_at:
                    raise _lost(error) from error
            except ServerError:
                if (failures := failures + 1) == ATTEMPTS:
                    raise
                self._wait_for_server(client)

    def _model_for(self, task: Contents) -> str:
        if self._options.model or not task.has_words:
            return self._name
        return next((name for name, model in self._models.items() if model.words), self._name)

    def _wait_for_server(self, client: Client) -> None:
        """Return at once if it is up: then the failure was the task's. One thread watches for all."""
        retrying = Retrying(
            retry=retry_if_exception_type(ServerError),
            stop=stop_after_delay(PATIENCE_SECONDS),
            wait=wait_random_exponential(max=LONGEST_PAUSE_SECONDS),
            reraise=True,
        )
        with self._waiting:
            try:
                for attempt in retrying:
                    if attempt.retry_state.attempt_number == 2:
                        logger.warning("%s does not answer: waiting up to %d seconds", client.url, PATIENCE_SECONDS)
                    with attempt:
                        client.models()
            except ServerError as error:
                raise _lost(error) from error


def _lost(error: ServerError) -> ServerLostError:
    return ServerLostError(f"gave up on the server after {PATIENCE_SECONDS} seconds: {error}")

"""What the three places that score tasks have in common."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread, current_thread
from typing import Protocol

from handful.batch.records import TaskRecord
from handful.batch.task import Task


@dataclass(frozen=True)
class Options:
    model: str | None
    server: str | None
    ray: str | None
    device: str
    transductive: bool
    workers: int | None
    cache: bool


class Scorer(Protocol):
    """Making one is quick. A model is loaded, or a cluster started, only when there are tasks to score."""

    model_id: str

    def score(self, tasks: Iterable[Task]) -> Generator[TaskRecord]:
        """A record for each task, as each ends. Tasks are read only as workers come free. Close it to stop."""


def in_threads(
    work: Callable[[Task], TaskRecord], tasks: Iterable[Task], at_once: int, *, cancel: Callable[[], None] | None = None
) -> Generator[TaskRecord]:
    """Records as they come. An early stop waits for running work only if `cancel` can cut that short.

    An executor would always wait, and Ctrl-C would hang until a server had answered.
    """
    outcomes: SimpleQueue[tuple[Thread, TaskRecord | BaseException]] = SimpleQueue()
    running: set[Thread] = set()

    def run(task: Task) -> None:
        try:
            outcomes.put((current_thread(), work(task)))
        except BaseException as error:
            outcomes.put((current_thread(), error))

    def take() -> TaskRecord:
        thread, outcome = outcomes.get()
        running.remove(thread)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    try:
        for task in tasks:
            thread = Thread(target=run, args=[task], daemon=True)
            thread.start()
            running.add(thread)
            if len(running) == at_once:
                yield take()
        while running:
            yield take()
    finally:
        if cancel:
            cancel()
            for thread in running:
                thread.join()

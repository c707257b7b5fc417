"""The threads that all the calls in a process share."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeAlias, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Watch: TypeAlias = Callable[[], None]
"""Called now and then during a long wait, in the caller's thread. It may raise to stop the work."""
Progress: TypeAlias = Callable[[int, int], None]
"""Told the images done and their total, in the caller's thread. It may raise to stop the work."""

WATCH_SECONDS = 0.05
FEW_ITEMS = 32
"""Calls of up to this many have threads of their own, so that they never queue behind the items of a pile."""


def unwatched(*_: object) -> None:
    pass


@cache
def _pool(threads: int, process_id: int, for_few: bool) -> ThreadPoolExecutor:
    # Threads do not survive a fork, so each process needs a pool of its own.
    return ThreadPoolExecutor(threads, thread_name_prefix="handful")


def map_in_threads(work: Callable[[Item], Outcome], items: Sequence[Item], threads: int) -> Generator[Outcome]:
    """Like `map`. Only a few items are queued at a time, so memory stays flat and concurrent calls take turns."""
    if len(items) == 1:
        yield work(items[0])
        return
    pool = _pool(threads, os.getpid(), len(items) <= FEW_ITEMS)
    queued: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            queued.append(pool.submit(work, item))
            if len(queued) > 2 * threads:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    finally:
        # The caller may close its files next, so nothing may still be reading them.
        wait([future for future in queued if not future.cancel()])


def run_watched(work: Callable[[], Outcome], watch: Watch, stop: Callable[[], None]) -> Outcome:
    """Run native work beside this thread, so that `watch` or Ctrl-C can interrupt it. `stop` tells the work to end."""
    with ThreadPoolExecutor(1, thread_name_prefix="handful") as pool:
        future = pool.submit(work)
        try:
            while not wait([future], WATCH_SECONDS).done:
                watch()
        except BaseException:
            stop()
            raise
        return future.result()

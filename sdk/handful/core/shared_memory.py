"""A bounded store that the threads and models of one process share."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from cachetools import LRUCache

from handful.core.threads import WATCH_SECONDS, Watch, unwatched

_memories: "WeakSet[SharedMemory]" = WeakSet()


class SharedMemory:
    """When it is full, it drops what was used longest ago."""

    def __init__(self, mib: int, size_of: Callable[[Any], int]) -> None:
        self._values: LRUCache[Hashable, Any] = LRUCache(mib << 20, size_of)
        self._turns: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self._lock = threading.Lock()
        _memories.add(self)

    def get(self, key: Hashable) -> Any:
        with self._lock:
            return self._values.get(key)

    def put(self, key: Hashable, value: Any) -> None:
        if self._values.getsizeof(value) <= self._values.maxsize:
            with self._lock:
                self._values[key] = value

    @contextmanager
    def turn(self, key: Hashable, watch: Watch = unwatched) -> Iterator[None]:
        """Hold this from a miss until its `put`, and threads that want the same value compute it once."""
        with self._lock:
            turn = self._turns.setdefault(key, threading.Lock())
        while not turn.acquire(timeout=WATCH_SECONDS):
            watch()
        try:
            yield
        finally:
            turn.release()


@cache
def shared_memory(mib: int, size_of: Callable[[Any], int]) -> SharedMemory:
    """One for each `size_of`, so that the bound holds however many models are loaded. Ask for it at each use."""
    return SharedMemory(mib, size_of)


def empty_shared_memories() -> None:
    for memory in list(_memories):
        with memory._lock:
            memory._values.clear()


if hasattr(os, "register_at_fork"):  # The threads that hold its locks do not exist in a child.
    os.register_at_fork(after_in_child=shared_memory.cache_clear)

"""The memory that all the threads of a process may spend on decoding at one moment."""

import ctypes
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Small images have a part of the budget to themselves, so they never wait for large ones.
SMALL_PART = 1 / 4
SMALL_IMAGE = 1 / 16

admissions: list[Callable[[object, int], None]] = []
"""Told each large image and its cost, when its turn has come. They may raise: a server adds its own."""


class _Lane:
    """First come, first served. An image that is larger than the whole lane has it alone."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[object] = deque()
        self._in_flight = 0

    @contextmanager
    def hold(self, cost: int, room: float) -> Iterator[None]:
        ticket = object()
        with self._changed:
            self._waiting.append(ticket)
            try:
                self._changed.wait_for(
                    lambda: self._waiting[0] is ticket and (not self._in_flight or self._in_flight + cost <= room)
                )
                self._in_flight += cost
            finally:
                self._waiting.remove(ticket)
                self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= cost
                self._changed.notify_all()


# A forked child has none of the threads that held its parent's lanes, so each process has its own.
_lanes: dict[tuple[int, bool], _Lane] = {}


@contextmanager
def reserve(cost: int, budget: int, image: object = "an image") -> Iterator[None]:
    """Wait until `cost` bytes fit in `budget`, and hold them."""
    is_small = cost <= SMALL_IMAGE * budget
    lane = _lanes.setdefault((os.getpid(), is_small), _Lane())
    with lane.hold(cost, budget * (SMALL_PART if is_small else 1 - SMALL_PART)):
        try:
            for admit in () if is_small else admissions:
                admit(image, cost)
            yield
        finally:
            if not is_small:
                return_freed_memory()


def return_freed_memory() -> None:
    """glibc would keep it, apart for each thread."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)

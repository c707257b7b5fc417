"""A worker's view of the store: under a second old while the store answers, and the last one while it does not."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import anyio
from cachetools import LRUCache

from handful.core.errors import StoreError, UnknownClassifierError
from handful.wire.published import DamagedError, Reference
from handful_serving.metrics import STORE_FAILURES
from handful_serving.store.history import History
from handful_serving.store.records import Summary
from handful_serving.store.store import Store

logger = logging.getLogger("bentoml.handful")

T = TypeVar("T")

FRESH_SECONDS = 0.5
PATIENCE_SECONDS, PATIENCE_WHEN_DOWN_SECONDS = 2, 0.1
"""How long after a look at the store has begun a prediction stops waiting for it."""
CALLS_AT_ONCE = 16
VERSIONS_KNOWN, CLASSES_KNOWN = 200_000, 200_000


@dataclass(frozen=True)
class Located:
    """One version, and the id of its file."""

    reference: Reference
    file: str


@dataclass(frozen=True)
class _Known:
    history: History
    asked: float
    heard: float


class Follower:
    """Only the event loop may call it. It looks at a name only while that name is in use."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._known: LRUCache[str, _Known] = LRUCache(VERSIONS_KNOWN, _size_of_known)
        self._summaries: LRUCache[str, Summary] = LRUCache(CLASSES_KNOWN, lambda each: 20 + len(each.classes))
        self._looks: dict[str, tuple[float, asyncio.Task[None]]] = {}
        # Apart, so that predictions do not wait behind a listing, nor either behind large files.
        self._for_looks, self._for_records, self.for_files = (anyio.CapacityLimiter(CALLS_AT_ONCE) for _ in range(3))
        self._is_down = False

    async def locate(self, wanted: Reference, *, afresh: bool = False) -> Located:
        """A name or a version that is not known here may be a moment old, so the store is asked before a refusal."""
        if known := await self._recent(wanted.name, 0 if afresh else FRESH_SECONDS):
            with suppress(UnknownClassifierError, DamagedError):
                return locate_in(known, wanted)
        return locate_in(await self.history(wanted.name), wanted)

    async def history(self, name: str) -> History:
        """As it is now."""
        asked = time.monotonic()
        return self._note(await self.call(lambda: self.store.history(name)), asked)

    async def followed(self, name: str) -> History:
        """As `history`, but cheaper for a name that is known."""
        if (known := self._known.get(name)) is None:
            return await self.history(name)
        asked = time.monotonic()
        return self._note(await self.call(lambda: self.store.follow(known.history)), asked)

    async def write(self, change: Callable[[], History]) -> History:
        asked = time.monotonic()
        return self._note(await self.call(change, self.for_files), asked)

    async def summary(self, version: Located) -> Summary:
        if (summary := self._summaries.get(version.file)) is None:
            summary = await self.call(lambda: self.store.summary(version.reference, version.file))
            self._summaries[version.file] = summary
        return summary

    async def call(self, work: Callable[[], T], limiter: anyio.CapacityLimiter | None = None) -> T:
        try:
            return await anyio.to_thread.run_sync(work, limiter=limiter or self._for_records)
        except StoreError as error:
            if not isinstance(error, DamagedError):
                STORE_FAILURES.inc()
            raise

    async def _recent(self, name: str, seconds: float) -> History | None:
        if (known := self._known.get(name)) is None:
            return None
        if (now := time.monotonic()) > known.asked + seconds:
            if name not in self._looks:
                self._looks[name] = now, asyncio.create_task(self._look(known.history, now))
            began, look = self._looks[name]
            patience = PATIENCE_WHEN_DOWN_SECONDS if self._is_down else PATIENCE_SECONDS
            await asyncio.wait([look], timeout=max(0, began + patience - now))
            if not look.done():
                self._mark_down("it is slow to answer")
        return self._known.get(name, known).history

    async def _look(self, history: History, asked: float) -> None:
        try:
            self._note(await self.call(lambda: self.store.follow(history), self._for_looks), asked)
        except StoreError as error:
            self._mark_down(str(error))
            if known := self._known.get(history.name):
                self._known[history.name] = replace(known, asked=time.monotonic())
        finally:
            del self._looks[history.name]

    def _note(self, history: History, asked: float) -> History:
        """Answers may come back in any order. A shorter history counts only if it was asked for after the longer."""
        if self._is_down:
            logger.info("The store answers again")
            self._is_down = False
        known = self._known.get(history.name)
        if known and history.length < known.history.length and asked < known.heard:
            return history
        if history.length:
            self._known[history.name] = _Known(history, asked, time.monotonic())
        else:
            self._known.pop(history.name, None)
        return history

    def _mark_down(self, reason: str) -> None:
        if not self._is_down:
            logger.warning("Loaded classifiers go on answering without the store: %s", reason)
        self._is_down = True


def locate_in(history: History, wanted: Reference) -> Located:
    number, file = history.find(wanted.version)
    return Located(Reference(wanted.name, number), file)


def _size_of_known(known: _Known) -> int:
    return 4 + len(known.history.state.versions) + len(known.history.state.requests)

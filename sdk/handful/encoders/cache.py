"""Features that were computed before, in bounded memory and on bounded disk."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from handful.core.settings import Settings
from handful.core.shared_memory import SharedMemory, shared_memory

if TYPE_CHECKING:
    from handful.encoders.disk_store import DiskStore

logger = logging.getLogger(__name__)

ENTRY_OVERHEAD_BYTES = 400


def _entry_bytes(value: bytes) -> int:
    return len(value) + ENTRY_OVERHEAD_BYTES


class FeatureCache:
    """Bytes by key. A disk that fails costs time, and never an answer."""

    def __init__(self, settings: Settings, *, on_disk: bool) -> None:
        self._memory_mib = settings.memory_cache_mib
        self._folder = settings.cache / "features"
        self._disk: DiskStore | None = None
        if on_disk and settings.disk_cache_mib:
            from handful.encoders import disk_store

            with self._dropping_a_failed_disk():
                self._disk = disk_store.DiskStore(self._folder, settings.disk_cache_mib << 20)

    @property
    def _memory(self) -> SharedMemory:
        return shared_memory(self._memory_mib, _entry_bytes)

    def turn(self, key: bytes) -> AbstractContextManager[None]:
        return self._memory.turn(key)

    def get(self, key: bytes) -> bytes | None:
        value = self._memory.get(key)
        if value is None and (disk := self._disk):
            with self._dropping_a_failed_disk():
                value = disk.get(key)
            if value is not None:
                self._memory.put(key, value)
        return value

    def put(self, key: bytes, value: bytes) -> None:
        self._memory.put(key, value)
        if disk := self._disk:
            with self._dropping_a_failed_disk():
                disk.put(key, value)

    @contextmanager
    def _dropping_a_failed_disk(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # From SQLite, diskcache or the file system.
            self._disk = None
            logger.warning("going on without the cache in %s (%s): free or delete that folder", self._folder, error)

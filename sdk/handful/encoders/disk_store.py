"""Bytes by key, in a bounded SQLite file that several processes can share."""

import zlib
from pathlib import Path

import diskcache

CHECKSUM_BYTES = 4


class _BytesOnly(diskcache.Disk):
    def fetch(self, mode: int, filename: str | None, value: bytes, read: bool) -> bytes | None:
        """The base class would unpickle an entry that asks for it."""
        return bytes(value) if mode == diskcache.core.MODE_RAW else None


class _Untagged(diskcache.Cache):
    def drop_tag_index(self) -> None:
        """There is none. The base class drops it on opening, and fails at once if another process is writing."""


class DiskStore:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._entries = _Untagged(
            folder,
            disk=_BytesOnly,
            size_limit=max_bytes,
            disk_min_file_size=1 << 30,
            # A write-ahead log and memory maps do not work across the machines that share a network home.
            sqlite_journal_mode="truncate",
            sqlite_mmap_size=0,
            sqlite_synchronous=0,  # A cache need not outlive a power cut, so no write waits for the disk.
        )

    def get(self, key: bytes) -> bytes | None:
        entry = self._entries.get(key, retry=True)
        if entry is None:
            return None
        value = entry[CHECKSUM_BYTES:]
        return value if entry[:CHECKSUM_BYTES] == _checksum(value) else None

    def put(self, key: bytes, value: bytes) -> None:
        self._entries.set(key, _checksum(value) + value, retry=True)


def _checksum(value: bytes) -> bytes:
    """SQLite does not notice damage inside a value, and damaged features would give a wrong label in silence."""
    return zlib.crc32(value).to_bytes(CHECKSUM_BYTES)

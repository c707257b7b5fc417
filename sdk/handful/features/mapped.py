"""Rows that stay in a file, and are mapped into memory only while they are read."""

import math
import mmap
import os
import shutil
import threading
import weakref
import zlib
from collections.abc import Sequence
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

import numpy as np

from handful.core.errors import OutputError, TaskError
from handful.features.rows import FEATURE_TYPE, EmbedderRecord, FeatureRow, HeldRow, are_plausible, row_digest

MAX_BYTES_IN_MEMORY = 64 << 20
DIGEST_BYTES = 32
SEAL_BYTES = DIGEST_BYTES + 4


class RowFile:
    """Rows of one shape, end to end from `start`. The file closes when the last of its rows is gone."""

    _reads_in_place = hasattr(os, "preadv")

    def __init__(
        self,
        file: IO[bytes],
        name: str,
        start: int,
        shape: tuple[int, ...],
        dtype: np.dtype,
        embedder: EmbedderRecord | None,
    ) -> None:
        self.file, self.name, self.embedder = file, name, embedder
        self.seals = bytearray()
        """`seal` of each row."""
        self.row_bytes = math.prod(shape) * dtype.itemsize
        self._start, self._shape, self._dtype = start, shape, dtype
        self._closer = weakref.finalize(self, file.close)

    def window(self, first: int, count: int) -> np.ndarray:
        """Read-only and not checked. One lasting map would count every page ever read as this process's memory."""
        start = self._start + first * self.row_bytes
        lead = start % mmap.ALLOCATIONGRANULARITY
        try:
            pages = mmap.mmap(
                self.file.fileno(), lead + count * self.row_bytes, access=mmap.ACCESS_READ, offset=start - lead
            )
        except ValueError as error:
            raise damaged(self.name) from error
        return np.frombuffer(pages, self._dtype, offset=lead).reshape(count, *self._shape)

    def read_columns(self, number: int, columns: slice, into: np.ndarray) -> None:
        """Not checked. For a small part of each of many rows, reading is several times faster than mapping."""
        start = self._start + number * self.row_bytes + columns.start * into.itemsize
        if not self._reads_in_place or into.dtype != self._dtype:
            into[:] = self.window(number, 1)[0, columns]
        elif os.preadv(self.file.fileno(), [into.data], start) < into.nbytes:
            raise damaged(self.name)

    def move_to_copy(self) -> None:
        """Close the file, and read a temporary copy of it from now on."""
        original, copy = self.file, TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        original.seek(0)
        shutil.copyfileobj(original, copy)
        copy.flush()
        self.file = copy
        original.close()


class StreamedRowFile(RowFile):
    """One that came over the network. It cannot be mapped, and its seals may be a stranger's work."""

    _reads_in_place = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._closer.detach()  # It would keep the upload alive, and through that a stopped request and these rows.
        self._reading = threading.Lock()

    def window(self, first: int, count: int) -> np.ndarray:
        with self._reading:
            self.file.seek(self._start + first * self.row_bytes)
            values = np.frombuffer(self.file.read(count * self.row_bytes), self._dtype)
        if not are_plausible(values):
            raise damaged(self.name)
        return values.reshape(count, *self._shape)


class FileRow(FeatureRow):
    __slots__ = ("file", "number")

    def __init__(self, file: RowFile, number: int) -> None:
        self.file, self.number = file, number

    @property
    def embedder(self) -> EmbedderRecord | None:
        return self.file.embedder

    def values(self) -> np.ndarray:
        values = self.file.window(self.number, 1)[0].copy()
        if seal(values, self.digest()) != self._seal():
            raise damaged(self.file.name)
        return values

    def digest(self) -> bytes:
        return self._seal()[:DIGEST_BYTES]

    def _seal(self) -> bytes:
        return bytes(self.file.seals[self.number * SEAL_BYTES : (self.number + 1) * SEAL_BYTES])


class RowSpool:
    """Keeps new rows in memory, and those past a budget in an unlinked temporary file."""

    def __init__(self, embedder: EmbedderRecord | None) -> None:
        self._embedder = embedder
        self._held_bytes = 0
        self._overflow: RowFile | None = None

    def keep(self, values: np.ndarray) -> FeatureRow:
        if self._held_bytes < MAX_BYTES_IN_MEMORY:
            self._held_bytes += values.nbytes
            return HeldRow(values, self._embedder)
        try:
            if self._overflow is None:
                file = TemporaryFile()  # noqa: SIM115  The RowFile closes it.
                self._overflow = RowFile(file, "a temporary file", 0, values.shape, values.dtype, self._embedder)
            self._overflow.file.write(values.tobytes())
            self._overflow.file.flush()
        except OSError as error:
            raise OutputError(
                f"the images' features cannot be kept in {gettempdir()} ({error.strerror}): free it, or set TMPDIR"
            ) from error
        self._overflow.seals += seal(values, row_digest(values))
        return FileRow(self._overflow, len(self._overflow.seals) // SEAL_BYTES - 1)


def seal(values: np.ndarray, digest: bytes) -> bytes:
    """A row's digest, and a checksum of both that is quick enough for every read."""
    return digest + zlib.crc32(np.ascontiguousarray(values).data, zlib.crc32(digest)).to_bytes(4, "little")


def shared_window(rows: Sequence[FeatureRow]) -> np.ndarray | None:
    """The rows as one map of their file, if they lie there one after another."""
    first = rows[0]
    if isinstance(first, FileRow) and all(
        isinstance(row, FileRow) and row.file is first.file and row.number == number
        for number, row in enumerate(rows, start=first.number)
    ):
        for row in rows:
            row.values()  # Checks its seal, which a map cannot do as it is read.
        return first.file.window(first.number, len(rows))
    return None


def unchecked_columns(rows: Sequence[FeatureRow], columns: slice) -> np.ndarray:
    """[rows, columns]. Of a file's row only those are read, so its seal is not checked."""
    values = np.empty((len(rows), columns.stop - columns.start), FEATURE_TYPE)
    for row, into in zip(rows, values, strict=True):
        if type(row) is FileRow:
            row.file.read_columns(row.number, columns, into)
        else:
            into[:] = row.values()[columns]
    return values


def damaged(name: str) -> TaskError:
    return TaskError(f"the features in {name} are damaged or cut short: copy the file again, or embed the images again")

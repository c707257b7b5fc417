"""The output file as a journal: it is only appended to, cut short or replaced whole, so any crash leaves it usable."""

import codecs
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from handful.batch.records import FORMAT_VERSION, VERSION_KEY, StoredRecord, TaskRecord, has_own_model, to_line
from handful.core.errors import OutputError
from handful.core.files import replacing

LINE_START = f'{{"{VERSION_KEY}":'.encode()


class JournalEntry(NamedTuple):
    """Where a task's line is. The records themselves stay on disk."""

    offset: int
    length: int
    answered: bool
    fingerprint: str | None
    """None unless every target was answered: the others always run again."""


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[str, JournalEntry] = {}
        """By task id, in the order of the file."""
        self.methods: set[tuple[str | None, str | None, bool]] = set()
        """The `model`, `model_id` and `transductive` of the answers that were there at the start.

        An answer whose task had its own model has no `model_id` here.
        """
        if path.exists():
            self._scan()

    def append(self, record: TaskRecord) -> None:
        line = to_line(record)
        try:
            with self.path.open("ab") as file:
                offset = file.tell()
                file.write(line)
        except OSError as error:
            reason = str(error.strerror).lower()
            raise OutputError(
                f"{self.path} cannot be written ({reason}): once it can, the same command resumes"
            ) from error
        self._index(StoredRecord.model_validate_json(line), offset, len(line))

    def keep(self, ids: Iterable[str]) -> None:
        """Leave the whole lines of these tasks, in this order, and nothing else."""
        kept = {task_id: self.entries[task_id] for task_id in ids}
        *offsets, size = accumulate((entry.length for entry in kept.values()), initial=0)
        if offsets == [entry.offset for entry in kept.values()]:
            # Cutting needs no free space, which matters after a full disk.
            with self.path.open("ab") as file:
                file.truncate(size)
                os.fsync(file.fileno())
        else:
            with replacing(self.path.resolve()) as draft, draft.open("wb") as file:
                shutil.copymode(self.path, draft)
                file.writelines(self._lines(kept.values()))
        self.entries = {
            task_id: entry._replace(offset=offset)
            for (task_id, entry), offset in zip(kept.items(), offsets, strict=True)
        }

    def records(self) -> Iterator[StoredRecord]:
        return map(StoredRecord.model_validate_json, self._lines(self.entries.values()))

    def _lines(self, entries: Iterable[JournalEntry]) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            for entry in entries:
                file.seek(entry.offset)
                yield file.read(entry.length)

    def _scan(self) -> None:
        with self.path.open("rb") as file:
            if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
                file.seek(0)
            for number, line in enumerate(file, start=1):
                record = self._parse(line, number)
                if record and line.endswith(b"\n"):
                    self._index(record, file.tell() - len(line), len(line))
                    if record.model_id:
                        model_id = None if has_own_model(vars(record)) else record.model_id
                        self.methods.add((record.model, model_id, record.transductive))

    def _parse(self, line: bytes, number: int) -> StoredRecord | None:
        """None for a line that is blank, or that a crash cut short."""
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError) as error:
            # After a power cut, blocks that never reached the disk read as zeros.
            start = line.strip(b"\0 \t\r\n")[: len(LINE_START)]
            if LINE_START.startswith(start) or (self.entries and start.startswith((b"{", b"\0"))):
                return None
            raise self._foreign(number) from error
        try:
            if (version := fields[VERSION_KEY]) > FORMAT_VERSION:
                raise OutputError(
                    f"{self.path} is batch output of format version {version}, and this handful reads up to"
                    f" {FORMAT_VERSION}: upgrade handful"
                )
            return StoredRecord.model_validate(fields)
        except (KeyError, TypeError, ValueError) as error:
            raise self._foreign(number) from error

    def _foreign(self, number: int) -> OutputError:
        if self.entries:
            return OutputError(
                f"{self.path}, line {number} is not from handful batch: remove it, or choose another OUT"
            )
        return OutputError(f"{self.path} exists and is not the output of handful batch: choose another OUT")

    def _index(self, record: StoredRecord, offset: int, length: int) -> None:
        fingerprint = None if any(row.error for row in record.predictions) else record.fingerprint
        self.entries[record.id] = JournalEntry(offset, length, not record.error, fingerprint)


def sole_writer(path: Path) -> AbstractContextManager[object]:
    """The system frees the lock when its process dies, so a killed run leaves none to clear."""
    real = path.resolve()
    try:
        return FileLock(real.with_name(f".{real.name}.lock")).acquire(blocking=False)
    except Timeout as error:
        raise OutputError(f"another handful batch is writing {path}: wait for it, or choose another OUT") from error

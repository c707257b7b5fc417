"""A SQLite file that threads and processes share."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from handful.core.errors import OutputError, TaskError

FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"hndf")
BUSY_SECONDS = 60


class Database:
    """It keeps a rollback journal: unlike a write-ahead log, that works on a network share and opens on a full disk."""

    def __init__(self, path: Path, schema: Sequence[Sequence[str]], *, if_damaged: str) -> None:
        """`schema` has the statements that each format version adds. The first write upgrades an older file."""
        self.path = path
        self.lock = threading.RLock()
        self._schema, self._if_damaged = schema, if_damaged
        with self._translated():
            self._connection = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            self.run("PRAGMA synchronous = EXTRA")
            self.run("PRAGMA fullfsync = ON")  # A plain sync on macOS stops at the drive's cache.
            self._open()
        except BaseException:
            self.close()
            raise

    @property
    def version(self) -> int:
        return int(self.run("PRAGMA user_version")[0][0])

    def damaged(self, cause: object) -> TaskError:
        return TaskError(f"{self.path} is damaged ({cause}): {self._if_damaged}")

    def run(self, statement: str, *values: object) -> list[Any]:
        with self.lock, self._translated():
            return self._connection.execute(statement, values).fetchall()

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self.lock, self._translated():
            self._connection.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """No other thread or process writes during the block. It is on the disk when the block ends, or not at all."""
        with self.lock:
            try:
                self.run("BEGIN IMMEDIATE")
                self._prepare_writing()
                yield
                self.run("COMMIT")
            finally:
                with self._translated():
                    self._connection.rollback()

    def close(self) -> None:
        with self.lock:
            self._connection.close()

    def _is_blank(self) -> bool:
        return not self.run("SELECT 1 FROM sqlite_master LIMIT 1")

    def _open(self) -> None:
        if self._is_blank():
            with self.transaction():
                self.run(f"PRAGMA application_id = {APPLICATION_ID}")
        if self.run("PRAGMA application_id") != [(APPLICATION_ID,)]:
            raise TaskError(f"{self.path} is another program's database: choose another folder for the project")
        if self.version < 1:
            raise self.damaged("it has no format version")
        if self.version > FORMAT_VERSION:
            raise TaskError(
                f"{self.path} is of project format version {self.version}, and this handful reads up to"
                f" {FORMAT_VERSION}: upgrade handful"
            )

    def _prepare_writing(self) -> None:
        for statements in self._schema[self.version :]:
            for statement in statements:
                self.run(statement)
            self.run(f"PRAGMA user_version = {self.version + 1}")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's message may quote a damaged name.
            code = getattr(error, "sqlite_errorcode", None)
            if code is None and "closed" in str(error):
                raise TaskError(f"the project {self.path.parent} is closed: open it again") from error
            if code is None or code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise self.damaged(error) from error
            raise OutputError(f"{self.path} cannot be written ({error}): all earlier steps are kept") from error

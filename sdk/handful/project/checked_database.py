"""The file of a person's decisions. SQLite does not notice a changed bit in a row, so the rows have a checksum."""

import zlib
from contextlib import suppress
from pathlib import Path

from handful.core.errors import HandfulError
from handful.core.files import replacing, writing
from handful.project import catalog, journal
from handful.project.database import Database

DECISIONS_FILE = "project.sqlite"
BACKUP_FILE = "backup.sqlite"
NEW_MARK = ".new"
"""It lies beside the file while that is made, since only then may the file be empty."""
SCHEMA = (
    (
        "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
        "CREATE TABLE exports (digest BLOB PRIMARY KEY)",
        journal.TABLE,
        *catalog.TABLES,
    ),
    ("CREATE TABLE checksum (total INTEGER NOT NULL)",),
    (),  # Steps may give classes words.
)
CHECKED_COLUMNS = {
    "settings": ("name", "value"),
    "steps": ("id", "time", "author", "action", "details"),
    "images": ("id", "path", "stamp", "digest", "present", "version"),
}


class CheckedDatabase(Database):
    """The checksum is the sum of the rows' CRCs. Triggers keep it up to date, and opening the file checks it."""

    def __init__(self, folder: Path) -> None:
        self._backup, self._mark = folder / BACKUP_FILE, folder / NEW_MARK
        advice = "restore it from a backup"
        if self._backup.exists():
            advice = f"copy {self._backup} over it, which has every step until the project was last closed"
        if not (folder / DECISIONS_FILE).exists():
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                self._mark.touch()
        self._may_be_blank = self._mark.exists()
        super().__init__(folder / DECISIONS_FILE, SCHEMA, if_damaged=advice)
        with suppress(OSError):
            self._mark.unlink()

    def back_up(self) -> None:
        """If this process has written, and the file is sound. A full disk keeps the last backup."""
        with self.lock, suppress(HandfulError):
            if self.run("SELECT total_changes()") != [(0,)]:
                self._verify()
                with replacing(self._backup) as draft:
                    self.run("VACUUM INTO CAST(? AS TEXT)", bytes(draft))

    def _open(self) -> None:
        self._connection.create_function("crc", -1, lambda *values: zlib.crc32(repr(values).encode()))
        self.run("PRAGMA recursive_triggers = ON")  # Or REPLACE would delete a row unseen.
        if self._is_blank() and not self._may_be_blank:
            raise self.damaged("it is empty")
        super()._open()
        self._verify()

    def _verify(self) -> None:
        if self.run("PRAGMA integrity_check(1)") != [("ok",)]:
            raise self.damaged("its tables do not hold together")
        # One statement, so that no other process writes between the two sums.
        if self.version > 1 and self.run(f"SELECT total = {_total()} FROM checksum") != [(1,)]:
            raise self.damaged("its checksum does not match")

    def _prepare_writing(self) -> None:
        is_checked = self.version > 1
        super()._prepare_writing()
        if not is_checked:
            self.run(f"INSERT INTO checksum SELECT {_total()}")
        for table, columns in CHECKED_COLUMNS.items():
            for event, sign, row in (("INSERT", "+", "new"), ("DELETE", "-", "old")):
                values = ", ".join(f"{row}.{column}" for column in columns)
                self.run(
                    f"CREATE TEMP TRIGGER IF NOT EXISTS {table}_{row} AFTER {event} ON {table}"
                    f" BEGIN UPDATE checksum SET total = total {sign} crc({values}); END"
                )


def _total() -> str:
    tables = CHECKED_COLUMNS | {"sqlite_master": ("name", "sql")}
    return " + ".join(f"(SELECT ifnull(sum(crc({', '.join(names)})), 0) FROM {each})" for each, names in tables.items())

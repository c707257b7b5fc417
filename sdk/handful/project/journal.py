"""Every step that was ever taken. Steps are only appended: an undo is a step that names the one to leave out."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from handful.core.errors import TaskError
from handful.core.wording import counted, some
from handful.project.database import Database
from handful.project.decisions import Decisions

TABLE = """CREATE TABLE steps (
    id INTEGER PRIMARY KEY, time TEXT NOT NULL, author TEXT NOT NULL, action TEXT NOT NULL, details TEXT NOT NULL
)"""
# Undoing a draw would let a person choose the sample.
FINAL_ACTIONS = ("audit", "undo")
CLASS_CHANGES = ("rename", "merge", "remove")
SUMMARIES = {
    "label": "labelled {count}",
    "import": "imported the labels of {count}",
    "carry": "carried the labels of {count} over to other versions of the same pictures",
    "unlabel": "took the label off {count}",
    "add": "added the class {labels[0]!r}",
    "describe": "described {classes} in words",
    "rename": "renamed {labels[0]!r} to {labels[1]!r}",
    "merge": "merged {labels[0]!r} into {labels[1]!r}",
    "remove": "removed the class {labels[0]!r}",
    "audit": "drew {count} to audit",
    "undo": "undid step {step}",
}


@dataclass(frozen=True)
class Step:
    id: int
    time: str
    """ISO 8601, in UTC."""
    author: str
    action: str
    summary: str
    undone: bool


@dataclass(frozen=True)
class StoredStep:
    id: int
    time: str
    author: str
    action: str
    details: dict[str, Any]


class StepJournal:
    """Use it under the database's lock. What it hands out is never changed afterwards."""

    def __init__(self, database: Database) -> None:
        self.entries: dict[int, StoredStep] = {}
        self.last = 0
        self.decisions = Decisions()
        self._undone: set[int] = set()
        self._database = database

    def catch_up(self) -> None:
        """Read the steps that this process or another has added."""
        rows = self._database.run("SELECT * FROM steps WHERE id > ? ORDER BY id", self.last)
        if not rows:
            return
        try:
            fresh = {row[0]: StoredStep(row[0], row[1], row[2], row[3], json.loads(row[4])) for row in rows}
            undone = {entry.details["step"] for entry in fresh.values() if entry.action == "undo"}
            decisions, pending = (Decisions(), self.entries | fresh) if undone else (self.decisions.copy(), fresh)
            undone |= self._undone
            for entry in pending.values():
                if entry.id not in undone:
                    decisions.apply(entry.action, entry.details)
        except (KeyError, TypeError, ValueError) as error:
            raise self._database.damaged("a step cannot be read") from error
        self.entries, self.decisions, self._undone, self.last = self.entries | fresh, decisions, undone, max(fresh)

    @contextmanager
    def turn(self) -> Iterator[Decisions]:
        """The decisions as they stand, which nobody else can change until the block ends. Write one step in it."""
        with self._database.transaction():
            self.catch_up()
            yield self.decisions

    def write(self, author: str, action: str, **details: object) -> Step:
        entry = StoredStep(self.last + 1, datetime.now(UTC).isoformat(timespec="seconds"), str(author), action, details)
        values = entry.id, entry.time, entry.author, action, json.dumps(details, separators=(",", ":"))
        self._database.run("INSERT INTO steps VALUES (?, ?, ?, ?, ?)", *values)
        return self.describe(entry)

    def standing(self) -> Iterator[StoredStep]:
        """The steps that can be undone, the newest first."""
        return (
            entry
            for entry in reversed(self.entries.values())
            if entry.action not in FINAL_ACTIONS and entry.id not in self._undone
        )

    def last_of(self, author: str) -> StoredStep | None:
        return next((entry for entry in self.standing() if entry.author == author), None)

    def undoable(self, step: int) -> StoredStep:
        """Refuses to take back a change to classes that a later step builds on."""
        standing = {entry.id: entry for entry in self.standing()}
        if (entry := standing.get(step)) is None:
            raise TaskError(f"there is no step {step!r} to undo: it may have been undone already")
        touched = set(entry.details["labels"]) if entry.action in CLASS_CHANGES else set()
        for later in standing.values():
            if later.id > step and not touched.isdisjoint(later.details.get("labels", ())):
                raise TaskError(
                    f"step {step} ({self._summary(entry)}) cannot be undone, since step {later.id} by {later.author}"
                    f" ({self._summary(later)}) builds on it: undo that first"
                )
        return entry

    def describe(self, entry: StoredStep) -> Step:
        return Step(entry.id, entry.time, entry.author, entry.action, self._summary(entry), entry.id in self._undone)

    def _summary(self, entry: StoredStep) -> str:
        count, labels = counted(len(entry.details.get("images", ())), "image"), entry.details.get("labels", ())
        if entry.action == "label" and len(set(labels)) == 1:
            return f"labelled {count} as {'none of these' if labels[0] is None else repr(labels[0])}"
        if entry.action == "describe" and not any(entry.details["texts"]):
            return f"dropped the words of {some(list(map(repr, labels)), 3)}"
        classes = some(list(map(repr, labels)), 3) if entry.action == "describe" else ""
        return SUMMARIES[entry.action].format(count=count, **entry.details | {"classes": classes})

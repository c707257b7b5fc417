"""The published classifiers' files.

A write first stores what is new under names that nobody else uses. It then creates the next step of the name's history,
on the condition that no such step exists. That one write commits it, and whoever loses the race reads again.
"""

import hashlib
import logging
import random
import re
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import IO, TypeVar

from handful.core.errors import BusyError, HandfulError, StoreError
from handful.wire.published import NAME, DamagedError, Reference
from handful_serving.settings import ServerSettings
from handful_serving.store.bucket import Bucket
from handful_serving.store.folder import Folder
from handful_serving.store.history import History
from handful_serving.store.objects import Objects
from handful_serving.store.records import Change, Record, Summary

logger = logging.getLogger("bentoml.handful")

Kind = TypeVar("Kind", bound=Record)

MARKER, CLASSIFIERS = "handful-store.json", "classifiers"
STEP = re.compile(r"(\d{10})\.json")
OWN_FILE = re.compile(r"([0-9a-f]{16})\.(?:handful|json)|[0-9a-f]{32}\.part")
REQUESTS_REMEMBERED = 64
MARKER_SECONDS = 5
ATTEMPTS, LONGEST_PAUSE_SECONDS = 100, 0.1
ABANDONED_SECONDS = 24 * 60 * 60
"""A file without a version that is younger may belong to a write in progress."""


class SupersededError(Exception):
    """Another version has become current since the one that an edit began from."""


@dataclass(frozen=True)
class Author:
    name: str | None
    request: str
    """The same for each try of one write, which is made only once."""


def open_objects(place: str) -> Objects:
    return Bucket(place) if place.startswith("s3://") else Folder(Path(place))


class Store:
    """Its calls block, and threads may share it. Names have been checked."""

    def __init__(self, objects: Objects, settings: ServerSettings) -> None:
        self._objects, self._settings = objects, settings
        self._is_marked = self._is_writable = False
        self._marker_seen = time.monotonic()
        self._turns = [threading.Lock() for _ in range(16)]

    def names(self) -> list[str]:
        """Those that were unpublished too, since their histories stay."""
        self._check_marker()
        return sorted(filter(NAME.fullmatch, self._objects.folders(CLASSIFIERS)))

    def history(self, name: str) -> History:
        names = self._objects.files(f"{CLASSIFIERS}/{name}/history")
        steps = sorted((int(match[1]) for match in map(STEP.fullmatch, names) if match), reverse=True)
        if not (steps and self._is_marked):
            self._check_marker()
        damaged: list[str] = []
        for step in steps:
            if state := self._record(Change, _step_key(name, step)):
                return History(name, steps[0], state, tuple(damaged))
            damaged.append(_step_key(name, step))
        return History(name, max(steps, default=0), damaged=tuple(damaged))

    def follow(self, known: History) -> History:
        """One small read, if nothing has changed."""
        if time.monotonic() > self._marker_seen + MARKER_SECONDS:
            self._check_marker()
        if known.damaged or self._read(_step_key(known.name, known.length + 1)) is not None:
            return self.history(known.name)
        return known

    def summary(self, version: Reference, file: str) -> Summary:
        if summary := self._record(Summary, key := _file_key(version.name, file, "json")):
            return summary
        raise _damaged(version, key)

    def download(self, version: Reference, file: str, sha256: str, into: IO[bytes] | None) -> None:
        """Without `into`, it only checks the file."""
        digest, key = hashlib.sha256(), _file_key(version.name, file, "handful")
        with suppress(FileNotFoundError):
            for block in self._objects.blocks(key):
                digest.update(block)
                if into is not None:
                    into.write(block)
        if digest.hexdigest() != sha256:
            raise _damaged(version, key)

    def check_room(self, history: History) -> None:
        name, count, settings = history.name, len(history.state.versions) + 1, self._settings
        fact = f"{name} would have {count:,} versions unless an old one is removed"
        settings.enforce("max_versions", count, fact)
        if not history.exists and len(names := self.names()) >= settings.max_classifiers:
            count = 1 + sum(self.history(each).exists for each in names)
            settings.enforce("max_classifiers", count, f"the store would hold {count:,} classifiers")

    def publish(
        self, name: str, content: IO[bytes], summary: Summary, author: Author, promote: bool, base: int | None = None
    ) -> History:
        """With a `base`, only while that version is the current one."""
        file, is_sent = secrets.token_hex(8), False

        def step(history: History) -> Change:
            nonlocal is_sent
            is_sent = False
            if base is not None and history.current != base:
                raise SupersededError
            self.check_room(history)
            is_sent = True
            return history.with_version(file, promote)

        self._check_writable()
        try:
            content.seek(0)
            self._objects.put(_file_key(name, file, "handful"), content)
            self._objects.put(_file_key(name, file, "json"), BytesIO(summary.to_bytes()))
            history = self.change(name, step, author)
        except (HandfulError, SupersededError):
            if not (is_sent and self._objects.may_write_late):
                with suppress(StoreError):
                    self._sweep(self.history(name), file)
            raise
        if file not in history.state.versions.values():  # An earlier try of this request got there first.
            self._sweep(history, file)
        return history

    def change(self, name: str, step: Callable[[History], Change], author: Author) -> History:
        with self._turns[hash(name) % len(self._turns)]:  # Only other processes are then left to race with.
            history = self._commit(name, step, author)
        self._sweep(history)
        return history

    def _commit(self, name: str, step: Callable[[History], Change], author: Author) -> History:
        for _ in range(ATTEMPTS):
            history = self.history(name)
            if author.request in history.state.requests:
                return history
            state = step(history)
            outcome = (state.last if state.action == "publish" else None, history.current)
            requests = dict([*history.state.requests.items(), (author.request, outcome)][-REQUESTS_REMEMBERED:])
            state = state.model_copy(update={"made": datetime.now(UTC), "made_by": author.name, "requests": requests})
            self._check_writable()
            if self._objects.create(_step_key(name, history.length + 1), state.to_bytes()):
                logger.info("%s: %s by %s. The current version is %s.", name, state.action, author.name, state.current)
                return History(name, history.length + 1, state)
            time.sleep(random.uniform(0, LONGEST_PAUSE_SECONDS))
        raise BusyError(f"too many others are changing the classifier {name}: try again soon")

    def _sweep(self, history: History, unused: str | None = None) -> None:
        """Delete the files that belong to no version. If that fails or is killed, the name's next write does it."""
        if history.damaged:
            return
        folder, doomed = f"{CLASSIFIERS}/{history.name}/files", {*history.state.removed, unused} - {None}
        kept = set(history.state.versions.values())
        with suppress(StoreError):
            for entry, written in self._objects.files(folder).items():
                is_abandoned = written < time.time() - ABANDONED_SECONDS
                if (
                    (match := OWN_FILE.fullmatch(entry))
                    and match[1] not in kept
                    and (is_abandoned or match[1] in doomed)
                ):
                    self._objects.delete(f"{folder}/{entry}")

    def _check_marker(self) -> None:
        """Reading it refuses a newer format. Without it, a disk that is not mounted would pass for an empty store."""
        if (data := self._read(MARKER)) is not None:
            Record.from_bytes(data)
            self._is_marked, self._marker_seen = True, time.monotonic()
        elif self._is_marked:
            raise StoreError(f"the store has lost its {MARKER}: put it back, or restart the server for a new store")

    def _check_writable(self) -> None:
        """Some S3 servers ignore a write's condition, and would lose versions in silence."""
        if not self._is_writable:
            self._check_marker()
            if all(self._objects.create(MARKER, Record().to_bytes()) for _ in range(2)):
                raise StoreError("the store ignores conditional writes (If-None-Match): use one that supports them")
            self._is_marked = self._is_writable = True

    def _record(self, kind: type[Kind], key: str) -> Kind | None:
        return kind.from_bytes(self._read(key) or b"")

    def _read(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return b"".join(self._objects.blocks(key))
        return None


def _step_key(name: str, step: int) -> str:
    return f"{CLASSIFIERS}/{name}/history/{step:010}.json"


def _file_key(name: str, file: str, ending: str) -> str:
    return f"{CLASSIFIERS}/{name}/files/{file}.{ending}"


def _damaged(version: Reference, key: str) -> DamagedError:
    return DamagedError(
        f"version {version.version} of the classifier {version.name} ({version}) is damaged or missing in the store:"
        f" restore {key}, or promote another version"
    )

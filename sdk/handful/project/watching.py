"""Noticing that a file has come, gone or been rewritten, at a small share of the time that a person waits."""

import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from handful.inputs.folders import Listing

REST = 20
"""Looking at many files is followed by a rest of this many times its length."""
FEW_FILES = 500
"""That many are looked at on every call."""

States: TypeAlias = dict[str, tuple[int, ...] | None]


class Watcher:
    """Remembers the state of each folder and file as the last scan found it."""

    def __init__(self) -> None:
        self._folders: States = {}
        self._files: States = {}
        self._next_scan = self._next_look = 0.0

    def sees_change(self, *, rested: bool) -> bool:
        """If `rested`, it sees none so soon after a scan that scans would fill the time."""
        start = time.monotonic()
        if rested and start < self._next_scan:
            return False
        if _states(self._folders) != self._folders:
            return True
        if len(self._files) > FEW_FILES and start < self._next_look:
            return False
        has_changed = _states(self._files) != self._files
        self._next_look = _rest_after(start)
        return has_changed

    def look_at_folders(self, top: Path) -> States:
        """Before they are listed, so that a file which comes meanwhile counts as a change."""
        return _states([str(top), *self._folders])

    def look_at(self, top: Path, listing: Listing, earlier: States) -> tuple[States, States]:
        folders = _states(str(top / name) for name in ["", *listing.all_folders])
        files = _states(str(image.content) for image in listing.images)
        return {folder: earlier.get(folder, state) for folder, state in folders.items()}, files

    def accept(self, seen: tuple[States, States], start: float) -> None:
        """Ends the scan that began at `start`."""
        self._folders, self._files = seen
        self._next_scan = _rest_after(start)


def _rest_after(start: float) -> float:
    return time.monotonic() + REST * (time.monotonic() - start)


def _states(paths: Iterable[str]) -> States:
    return {path: _state(path) for path in paths}


def _state(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)  # noqa: PTH116  Making a Path for each of 100,000 files takes longer than this.
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

"""Paths as callers give them, and the names that they get in results."""

import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from handful.core.errors import TaskError
from handful.core.files import expand_home


def as_path(given: str | os.PathLike[str]) -> Path:
    if not os.fspath(given):  # Path("") is the working folder, which an unset variable should not mean.
        raise TaskError("a path is empty: name a file or a folder")
    return expand_home(Path(given))


def exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110  Path.exists raises on a name that is too long or forbidden.


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112  As above.


def existing(given: str | os.PathLike[str], subject: str = "", error: type[TaskError] = TaskError) -> Path:
    if not exists(path := as_path(given)):
        raise error(f"{subject} {given} does not exist: {hint_for_missing(given)}".lstrip())
    return path


def hint_for_missing(path: object) -> str:
    if str(path).startswith(("http:", "https:")):
        return "handful does not fetch URLs, so download it first"
    if "*" in str(path):
        return "handful does not expand patterns, so pass a folder or a list"
    return "check the path"


def path_text(path: str) -> str:
    """Spell out the bytes of a file name that are not UTF-8, since no terminal or JSON file takes them."""
    return os.fsencode(path).decode(errors="backslashreplace")


def path_names(items: Sequence[object]) -> dict[int, str]:
    """Name the paths among `items` as given if they lie below the working folder, else from their common folder."""
    paths = {number: as_path(item) for number, item in enumerate(items) if isinstance(item, str | os.PathLike)}
    if any(path.anchor or ".." in path.parts for path in paths.values()):
        paths = {number: Path(os.path.normpath(path.absolute())) for number, path in paths.items()}
        levels = zip(*(path.parent.parts for path in paths.values()), strict=False)
        shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
        paths = {number: Path(*path.parts[shared:]) for number, path in paths.items()}
    return {number: path_text(path.as_posix()) for number, path in paths.items()}

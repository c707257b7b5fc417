"""Paths as users type them, and files that are written whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from handful.errors import OutputError


def expand_home(path: Path) -> Path:
    # Path.expanduser would take a file called ~draft.jpg for someone's home.
    return path.expanduser() if path.parts[:1] == ("~",) else path


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into an OutputError that names it."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path} cannot be written: {(error.strerror or str(error)).lower()}") from error


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """A hidden path beside `path` to write to. It takes the place of `path` if the block ends well.

    A kill leaves the old file or the new one. If `durable`, so does a power cut, at the price of a wait for the disk.
    """
    draft = path.parent / f".{uuid4().hex}.part"
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            if durable:
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)

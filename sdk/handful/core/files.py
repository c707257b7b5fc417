"""Paths as users type them, and files that are written whole or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from handful.core.errors import OutputError

SIGNATURE_BYTES = 128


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


@contextmanager
def saving(path: str | os.PathLike[str], kind: str, signature: re.Pattern[bytes]) -> Iterator[Path]:
    """`replacing`, for a path that a user names. Only an earlier file of that kind, or an empty one, is replaced."""
    path = expand_home(Path(path))
    with replacing(path) as draft:
        if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or starts_with(path, signature))):
            raise OutputError(f"{path} exists and is not {kind}: choose another name")
        yield draft


def starts_with(path: Path, signature: re.Pattern[bytes]) -> bool:
    try:
        with path.open("rb") as file:
            return bool(signature.match(file.read(SIGNATURE_BYTES)))
    except OSError:
        return False

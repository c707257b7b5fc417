"""Graphs that are built once into the user's cache, and trusted only while they are whole."""

import hashlib
import logging
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

from handful.core.errors import ModelError

logger = logging.getLogger(__name__)

BLOCK_BYTES = 1 << 20


class CacheError(ModelError):
    """The cache cannot be written."""


def built_graph(path: Path, build: Callable[[Path], Path], subject: str) -> Path:
    """`path`, once it matches the checksum beside it. `build` makes the file in the scratch folder that it is given."""
    if is_whole(path):
        return path
    from filelock import FileLock

    scratch = path.with_suffix(".scratch")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # Workers that start together build it once.
            if is_whole(path):
                return path
            was_damaged = path.exists() and checksum_file(path).exists()
            scratch.mkdir(exist_ok=True)  # A build that was killed leaves it behind.
            try:
                draft = build(scratch)
                # In this order, a kill between the two leaves a pair that does not match.
                checksum = _checksum(draft)
                draft.replace(path)
                checksum_file(path).write_bytes(checksum)
            except Exception:
                # ONNX Runtime reports a full disk as a corrupt graph. A write of our own raises the true cause.
                (scratch / "probe").write_bytes(bytes(BLOCK_BYTES))
                raise
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise CacheError(
            f"{subject} is missing from {path.parent} or damaged, and cannot be stored there ({error.strerror}):"
            " set HANDFUL_CACHE to a writable folder with free space"
        ) from error
    if was_damaged:
        logger.warning("%s %s was damaged, and has been built again", subject, path)
    return path


def checksum_file(path: Path) -> Path:
    return path.with_suffix(".crc32")


def is_whole(path: Path) -> bool:
    try:
        return checksum_file(path).read_bytes() == _checksum(path)
    except OSError:
        return False


def _checksum(path: Path) -> bytes:
    """Against accidents only, since whoever can change the graph can change this too. SHA-256 is 8 times slower."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            crc = zlib.crc32(block, crc)
        return f"{crc:08x} {file.tell()}\n".encode()


def file_checksum(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {str(error.strerror).lower()}") from error

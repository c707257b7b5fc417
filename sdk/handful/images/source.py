"""A named image that has not been read yet."""

import hashlib
import io
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
from PIL import Image

from handful.core.errors import HandfulError, ImageError

ImageLike: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray
Opener: TypeAlias = Callable[[], AbstractContextManager[IO[bytes]]]
"""Opens a seekable stream at its start, as often as it is called, from any thread."""

START_BYTES = 256
# A file that changed this recently could change again within one tick of its clock, which on FAT is two seconds.
SETTLING_SECONDS = 2

# The caller may list one lazy PIL image twice, and two threads cannot load it at once.
# Few images share a lock, so one seldom waits for another. A forked process has locks of its own.
LOADING_LOCKS = 61
_LOADING: dict[tuple[int, ...], threading.Lock] = {}


@dataclass(frozen=True, eq=False, slots=True)
class ImageSource:
    name: str
    content: Path | bytes | Opener | Image.Image | np.ndarray | None = field(repr=False)
    """None for an image of which only the features are left."""
    role: str = "image"
    """What messages call it."""

    def __str__(self) -> str:
        return f"{self.role} {self.name}"

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """The encoded file. Arrays and PIL images have none."""
        if isinstance(self.content, Path):
            return self.content.open("rb")
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        if self.content is None:
            raise ImageError(f"{self} comes without its image, which this needs: pass the image file")
        assert callable(self.content)
        return self.content()

    def start(self, size: int = START_BYTES) -> bytes:
        """The file's first bytes, or none if it cannot be read."""
        with suppress(ImageError), self.blamed(), self.open() as stream:
            return stream.read(size)
        return b""

    def digest(self) -> bytes:
        """A hash of all that decides the pixels, found without decoding a file."""
        with self.blamed():
            if isinstance(self.content, np.ndarray):
                return _hash(repr((self.content.shape, self.content.dtype)), _blocks_of(self.content))
            if isinstance(self.content, Image.Image):
                image = loaded(self.content)
                return _hash(repr((image.size, image.mode, image.getpalette(None), image.info)), [image.tobytes()])
            if isinstance(self.content, Path) and (stamp := self.stamp()):
                return _hash_settled_file(self.content, stamp)
            with self.open() as stream:
                return _hash_file(stream)

    def stamp(self) -> bytes | None:
        """Bytes that stay the same only while the file does. None if that cannot be told without reading it."""
        if not isinstance(self.content, Path):
            return None
        with self.blamed():
            status = self.content.stat()
        if time.time() - max(status.st_mtime, status.st_ctime) < SETTLING_SECONDS:
            return None
        version = f"\0{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return os.fsencode(self.content.absolute()) + version.encode()

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn whatever goes wrong while reading into an ImageError that names this image."""
        try:
            yield
        except (HandfulError, MemoryError):
            raise
        except FileNotFoundError as error:
            raise ImageError(f"{self} is missing: there is no file {error.filename}") from error
        except Exception as error:  # Damaged files make decoders raise nearly every built-in class.
            if isinstance(error, OSError) and error.strerror:
                raise ImageError(f"{self} cannot be read: {error.strerror.lower()}") from error
            if "truncated" in str(error).lower():
                raise ImageError(f"{self} is cut short: copy or download it again") from error
            if re.search("unsupported (?!operand)|not supported|not implemented", str(error), re.IGNORECASE):
                raise ImageError(
                    f"{self} is a variant of its format that handful does not read ({error}): save it as PNG or JPEG"
                ) from error
            raise ImageError(f"{self} is damaged or cut short ({error}): replace it or leave it out") from error


def loaded(image: Image.Image) -> Image.Image:
    with _LOADING.setdefault((os.getpid(), id(image) % LOADING_LOCKS), threading.Lock()):
        image.load()
    return image


@lru_cache(maxsize=1 << 14)
def _hash_settled_file(path: Path, stamp: bytes) -> bytes:
    with path.open("rb") as stream:
        return _hash_file(stream)


def _hash_file(stream: IO[bytes]) -> bytes:
    return _hash("file", iter(lambda: stream.read(1 << 18), b""))


def _blocks_of(array: np.ndarray) -> Iterator[bytes]:
    for part in [np.ma.getdata(array), array.mask] if isinstance(array, np.ma.MaskedArray) else [array]:
        yield from (rows.tobytes() for rows in np.array_split(np.atleast_1d(part), 1 + (part.nbytes >> 24)))


def _hash(layout: str, blocks: Iterable[bytes]) -> bytes:
    hasher = hashlib.sha256(layout.encode())
    for block in blocks:
        hasher.update(block)
    return hasher.digest()

"""The files of one request, end to end in one temporary file, so that 5,000 of them need one descriptor."""

import io
import threading
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any, BinaryIO

from handful.core.errors import OutputError
from handful.core.threads import Watch, unwatched

# A larger read is copied in blocks, since other threads stand still during each copy.
BLOCK_BYTES = 1 << 20


class Spool:
    """Threads may read it at once. `watch` is called before each read."""

    def __init__(self, memory_bytes: int, watch: Watch = unwatched) -> None:
        self._file = SpooledTemporaryFile(memory_bytes)  # noqa: SIM115
        self._lock, self._watch = threading.Lock(), watch
        self.size = 0

    def append(self, data: bytes) -> None:
        try:
            with self._lock:
                self._file.seek(self.size)
                self.size += self._file.write(data)
        except OSError as error:
            raise OutputError(
                f"the request cannot be kept in {gettempdir()} ({error.strerror}): free it, or set TMPDIR"
            ) from error

    def since(self, start: int, name: str) -> "Upload":
        """All that was appended from `start` on, as one file."""
        return Upload(name, self, start, self.size - start)

    def read(self, start: int, size: int) -> bytes:
        self._watch()
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def close(self) -> None:
        with self._lock:
            self._file.close()


@dataclass(frozen=True)
class Upload:
    name: str
    spool: Spool
    start: int
    size: int

    def open(self) -> BinaryIO:
        return io.BufferedReader(UploadReader(self))


class UploadReader(io.RawIOBase):
    def __init__(self, upload: Upload) -> None:
        self._upload = upload
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._upload.size}[whence]
        if origin + offset < 0:
            raise OSError("cannot seek before the start of the file")
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._take(min(len(buffer), BLOCK_BYTES))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._take(self._upload.size)

    def _take(self, most: int) -> bytes:
        size = min(most, self._upload.size - self._position)
        if size <= 0:
            return b""
        self._position += size
        return self._upload.spool.read(self._upload.start + self._position - size, size)

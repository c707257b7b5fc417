"""What the store needs of a folder or a bucket."""

from collections.abc import Iterator
from typing import IO, ClassVar, Protocol

BLOCK_BYTES = 8 << 20


class Objects(Protocol):
    """Keys are paths with `/`. An object appears whole or not at all. A failure is a StoreError. Thread-safe."""

    may_write_late: ClassVar[bool]
    """Whether a write that has failed may still take effect."""

    def blocks(self, key: str) -> Iterator[bytes]:
        """Raises FileNotFoundError."""

    def put(self, key: str, file: IO[bytes]) -> None: ...

    def create(self, key: str, data: bytes) -> bool:
        """False if the key is taken. Of any number of callers at once, one gets True."""

    def delete(self, key: str) -> None: ...

    def files(self, folder: str) -> dict[str, float]:
        """The names directly in it, and when each was written."""

    def folders(self, folder: str) -> list[str]: ...

"""The `check` of an exported row: which picture it was about, and what it said. It shows what was changed since."""

import base64
import json
import zlib
from contextlib import suppress
from typing import NamedTuple, Self

from handful.core.errors import ImageError
from handful.inputs.labels import Label
from handful.inputs.source import Source

PREFIX = "h"
"""So that no spreadsheet takes the cell for a number."""
PICTURE_BYTES, CRC_BYTES = 8, 2


class RowCheck(NamedTuple):
    picture: bytes | None
    """The start of the file's digest."""
    label: Label | None
    by_model: bool

    def __str__(self) -> str:
        """Unreadable, so that replacing a class's name throughout a sheet leaves it alone."""
        data = (self.picture or bytes(PICTURE_BYTES)) + bytes([self.by_model]) + json.dumps(self.label).encode()
        return PREFIX + base64.b32encode(data + _crc(data)).decode().rstrip("=").lower()

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """None for anything but an intact check, since another table may have a column of that name."""
        code = text.removeprefix(PREFIX)
        with suppress(ValueError, RecursionError):
            whole = base64.b32decode(code + "=" * (-len(code) % 8), casefold=True)
            data, picture = whole[:-CRC_BYTES], whole[:PICTURE_BYTES]
            label = json.loads(data[PICTURE_BYTES + 1 :])
            if whole[-CRC_BYTES:] == _crc(data) and isinstance(label, str | int | None):
                return cls(picture if any(picture) else None, label, bool(data[PICTURE_BYTES]))
        return None


def picture_key(digest: bytes) -> bytes:
    return digest[:PICTURE_BYTES]


def picture_of(source: Source | None) -> bytes:
    """Empty for a file that cannot be read."""
    with suppress(ImageError):
        return picture_key(source.digest()) if source else b""
    return b""


def _crc(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)[:CRC_BYTES]

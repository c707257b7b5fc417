"""The JSON files of the store, version 1."""

import json
import zlib
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, StringConstraints

from handful.core.errors import StoreError
from handful.core.intervals import Accuracy

FORMAT_VERSION = 1

FileId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]


class Record(BaseModel):
    """It never changes. Its file ends in a checksum of the rest."""

    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION

    def to_bytes(self) -> bytes:
        fields = self.model_dump(mode="json")
        return json.dumps(fields | {"crc32": _checksum(fields)}, indent=1).encode() + b"\n"

    @classmethod
    def from_bytes(cls, data: bytes) -> Self | None:
        """None if it is damaged."""
        try:
            fields = json.loads(data)
            if (version := fields["format_version"]) <= FORMAT_VERSION:
                return cls.model_validate(fields) if fields.pop("crc32") == _checksum(fields) else None
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        raise StoreError(
            f"the store has format version {version}, and this handful reads up to {FORMAT_VERSION}: upgrade handful"
        )


def _checksum(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())


class Summary(Record):
    """Of one classifier file. It has no example's name."""

    created: datetime
    published_by: str | None
    model: str
    model_id: str
    classes: list[str]
    examples: int
    pile: int
    file_bytes: int
    sha256: str
    accuracy: Accuracy | None


class Change(Record):
    """One step in a name's history, with all that holds after it. So the newest is the only one that is read."""

    action: Literal["publish", "promote", "remove", "unpublish"] | None = None
    made: datetime | None = None
    made_by: str | None = None
    current: int | None = None
    last: int = 0
    """The highest version that was ever given out."""
    versions: dict[int, FileId] = {}
    removed: list[FileId] = []
    """The files that this step leaves without a version."""
    requests: dict[str, tuple[int | None, int | None]] = {}
    """For each recent request: the version that it published, and the one that was current before."""

"""The fields and files of a request, kept so that httpx can encode them as often as they are sent."""

import re
from collections.abc import Mapping
from typing import Any

import httpx

from handful.wire.protocol import unescape_name
from handful.wire.spool import Spool, UploadReader

MEMORY_BYTES = 32 << 20
# A part's header has a limit, and the end of a path says the most.
NAME_LENGTH = 800
PART_BYTES = 160
"""What the encoding adds to a value and its file name, at most."""


def name_on_server(name: str) -> str:
    """Of the control characters, only line breaks survive the trip."""
    printable = re.sub(r"[\0-\t\v\f\x0e-\x1f]", " ", name[-NAME_LENGTH:])
    return unescape_name(printable.encode(errors="replace").decode()) or "unnamed"


class Form:
    """A large one lives on disk."""

    def __init__(self) -> None:
        self.size = PART_BYTES
        self._spool = Spool(MEMORY_BYTES)
        self._parts: list[Any] = []

    def add_text(self, field: str, text: object) -> None:
        value = str(text).encode(errors="replace")
        self._parts.append((field, (None, value)))  # As a part, so that words keep their place among the files.
        self.size += PART_BYTES + len(value)

    def add_file(self, field: str, name: str, data: bytes) -> None:
        start = self._spool.size
        self._spool.append(data)
        upload = self._spool.since(start, name_on_server(name))
        self._parts.append((field, (upload.name, UploadReader(upload), "application/octet-stream")))
        self.size += PART_BYTES + len(upload.name.encode()) + len(data)

    def request(
        self, http: httpx.Client | httpx.AsyncClient, method: str, route: str, headers: Mapping[str, str]
    ) -> httpx.Request:
        request = http.build_request(method, route, files=self._parts, headers=headers)
        if self.size <= MEMORY_BYTES:
            request.read()  # It then goes out in one write, not in four for each part.
        return request

    def close(self) -> None:
        self._spool.close()

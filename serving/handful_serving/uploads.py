"""Reads a multipart body as it arrives, into one spool.

Starlette's parser and python-multipart's own keep a file for each part: 5,000 descriptors or buffers for one request.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Any

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request

from handful.core.errors import LimitError, TaskError
from handful.wire.protocol import Limits, unescape_name
from handful.wire.spool import Spool, Upload

TEXT_BYTES = 4 << 20
OPTION_FIELDS = 16
# A chunk may hold thousands of small parts. The event loop serves the other requests after every few.
STEP_BYTES = 4 << 10
PARTS_A_TURN = 16

Fields = dict[str, list[str | Upload]]


def boundary(request: Request) -> bytes:
    media_type, options = parse_options_header(request.headers.get("content-type"))
    if media_type != b"multipart/form-data" or not options.get(b"boundary"):
        raise TaskError("the request must be multipart/form-data with the images as files, as curl -F sends it")
    return options[b"boundary"]


async def read_fields(chunks: AsyncIterator[bytes], boundary: bytes, spool: Spool, limits: Limits) -> Fields:
    """The form's values by field name, in order. It stops reading at the first limit passed."""
    parts = _Parts(spool, limits)
    try:
        parser = MultipartParser(boundary, parts.callbacks())
        async for chunk in chunks:
            step = len(chunk) if chunk.count(boundary) <= PARTS_A_TURN else STEP_BYTES
            for start in range(0, len(chunk), step):
                if start:
                    await asyncio.sleep(0)
                parser.write(chunk[start : start + step])
    except FormParserError as error:
        raise TaskError(f"the multipart form is damaged: {error}") from error
    if not parts.complete:
        raise TaskError("the multipart form is cut short: its closing boundary is missing")
    return parts.fields


class _Parts:
    """Gathers the parser's events into fields."""

    def __init__(self, spool: Spool, limits: Limits) -> None:
        self.fields: Fields = defaultdict(list)
        self.complete = False
        self._spool, self._limits = spool, limits
        self._files = self._texts = self._text_bytes = 0
        self._begin()

    def callbacks(self) -> Any:
        return {
            "on_part_begin": self._begin,
            "on_header_field": lambda data, start, end: self._header_name.extend(data[start:end]),
            "on_header_value": lambda data, start, end: self._header_value.extend(data[start:end]),
            "on_header_end": self._end_header,
            "on_part_data": self._add_data,
            "on_part_end": self._end_part,
            "on_end": self._end,
        }

    def _begin(self) -> None:
        self._header_name, self._header_value, self._text = bytearray(), bytearray(), bytearray()
        self._disposition: dict[bytes, bytes] = {}
        self._start = self._spool.size

    def _end_header(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._disposition = parse_options_header(bytes(self._header_value))[1]
        self._header_name.clear()
        self._header_value.clear()

    def _add_data(self, data: bytes, start: int, end: int) -> None:
        if b"filename" in self._disposition:
            self._spool.append(data[start:end])
            return
        self._text_bytes += end - start
        if self._text_bytes > TEXT_BYTES:
            raise LimitError(f"the form's text is past the limit of {TEXT_BYTES >> 20} MiB: send images as files")
        self._text += data[start:end]

    def _end_part(self) -> None:
        if b"name" not in self._disposition:
            raise TaskError("the multipart form is damaged: a part has no name")
        field = self._disposition[b"name"].decode(errors="replace")
        self.fields[field].append(self._upload() if b"filename" in self._disposition else self._decoded(field))

    def _upload(self) -> Upload:
        self._files += 1
        self._limits.check_images(self._files)
        name = unescape_name(self._disposition[b"filename"].decode(errors="replace"))
        return self._spool.since(self._start, name)

    def _decoded(self, field: str) -> str:
        self._texts += 1
        self._limits.check_images(self._texts - OPTION_FIELDS)  # a label for each image
        try:
            return self._text.decode()
        except UnicodeDecodeError:
            raise TaskError(f"{field} is not UTF-8 text: if it is a file, send it with a file name") from None

    def _end(self) -> None:
        self.complete = True

"""A request's fields under `/classifiers`: in the query, a form or JSON, or as the body itself."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import closing, suppress
from urllib.parse import parse_qsl

from python_multipart.multipart import parse_options_header
from starlette.requests import Request

from handful.core.errors import DeadlineError, LimitError, TaskError
from handful.wire.protocol import Limits
from handful.wire.spool import Spool
from handful_serving.job import STALL_SECONDS, Job
from handful_serving.uploads import TEXT_BYTES, Fields, boundary, read_fields

SMALL_BODY = Limits(images=1, body_bytes=4 << 10)


async def job_fields(request: Request, job: Job, body_field: str | None) -> Fields:
    """A body that is no form is one file of `body_field`."""
    return await _fields(request, job.chunks(), job.spool, job.limits, body_field)


async def small_fields(request: Request) -> Fields:
    """For a request that takes no place in the queue."""

    async def chunks() -> AsyncIterator[bytes]:
        received = 0
        async for chunk in request.stream():
            if (received := received + len(chunk)) > SMALL_BODY.body_bytes:
                raise LimitError("this request takes no files, and only a few short fields")
            if chunk:
                yield chunk

    try:
        async with asyncio.timeout(STALL_SECONDS):
            with closing(Spool(SMALL_BODY.body_bytes)) as spool:
                return await _fields(request, chunks(), spool, SMALL_BODY, None)
    except TimeoutError:
        raise DeadlineError(f"the upload stalled for {STALL_SECONDS} seconds") from None


async def _fields(
    request: Request, chunks: AsyncIterator[bytes], spool: Spool, limits: Limits, body_field: str | None
) -> Fields:
    media_type = parse_options_header(request.headers.get("content-type"))[0].lower()
    fields: Fields = defaultdict(list)
    pairs = request.query_params.multi_items()
    if media_type.startswith(b"multipart/"):
        fields = await read_fields(chunks, boundary(request), spool, limits)
    else:
        async for chunk in chunks:
            spool.append(chunk)
        body = spool.since(0, body_field or "")
        # curl calls any body a form, unless it is told otherwise.
        if body_field and body.size and not _is_text(media_type, spool.read(0, 512)):
            fields[body_field].append(body)
        elif body.size > TEXT_BYTES:
            raise LimitError(f"the form's text is past the limit of {TEXT_BYTES >> 20} MiB: send images as files")
        else:
            pairs += _pairs(spool.read(0, body.size))
    for name, value in pairs:
        fields[name].append(value)
    return fields


def _is_text(media_type: bytes, start: bytes) -> bool:
    is_form = media_type == b"application/x-www-form-urlencoded" and b"=" in start and start.isascii()
    return media_type == b"application/json" or (is_form and start.decode().isprintable())


def _pairs(body: bytes) -> list[tuple[str, str]]:
    """A bare number is a version."""
    with suppress(ValueError, RecursionError):
        parsed = json.loads(body)
        return [
            (name, each if isinstance(each, str) else json.dumps(each))
            for name, value in (parsed if isinstance(parsed, dict) else {"version": parsed}).items()
            for each in (value if isinstance(value, list) else [value])
        ]
    try:
        return parse_qsl(body.decode(), keep_blank_values=True, strict_parsing=True, errors="strict")
    except ValueError:
        raise TaskError("the body is neither a form nor a JSON object: send the fields as curl -F does") from None

"""A reply, written whole before it is sent, so that an error can still take its place. A large one lies on disk."""

from collections.abc import Callable
from functools import partial
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any

from starlette.responses import Response, StreamingResponse

from handful.core.errors import OutputError
from handful.core.threads import Watch

BLOCK_BYTES = 1 << 20


class ReplyFile(SpooledTemporaryFile[bytes]):
    """A classifier on its way to or from the store lies in one too."""

    def __init__(self, subject: str, check_size: Callable[[int], None], watch: Watch) -> None:
        super().__init__(BLOCK_BYTES)
        self._subject, self._check_size, self._watch = subject, check_size, watch

    def write(self, data: Any) -> int:
        self._watch()
        self._check_size(self.tell() + memoryview(data).nbytes)
        try:
            return super().write(data)
        except OSError as error:
            raise OutputError(
                f"{self._subject} cannot be kept in {gettempdir()} ({error.strerror}): free it, or set TMPDIR"
            ) from error

    def response(self, media_type: str, filename: str | None = None) -> Response:
        size = self.seek(0, 2)
        self.seek(0)
        headers = {"Content-Length": str(size)}
        if filename:
            headers["Content-Disposition"] = f'attachment; filename="{filename}"'
        if size <= BLOCK_BYTES:
            return Response(self.read(), headers=headers, media_type=media_type)
        return StreamingResponse(iter(partial(self.read, BLOCK_BYTES), b""), headers=headers, media_type=media_type)

"""A store in an S3 bucket. The endpoint, region and credentials come from the usual `AWS_*` variables."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import IO, ClassVar

from obstore.exceptions import AlreadyExistsError, BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from handful.core.errors import StoreError
from handful_serving.store.objects import BLOCK_BYTES

logger = logging.getLogger("bentoml.handful")

# A large file moves in blocks, each a request of its own, so one limit suits every request.
REQUEST_SECONDS, CONNECT_SECONDS, RETRY_SECONDS = 20, 2, 3
RETRIES, BLOCKS_AT_ONCE = 3, 4


class Bucket:
    may_write_late: ClassVar[bool] = True

    def __init__(self, url: str) -> None:
        with _failing("opened"):
            self._store = S3Store.from_url(
                url,
                client_options={
                    "allow_http": True,  # Only an endpoint that is written with http:// uses it.
                    "timeout": timedelta(seconds=REQUEST_SECONDS),
                    "connect_timeout": timedelta(seconds=CONNECT_SECONDS),
                },
                retry_config={"max_retries": RETRIES, "retry_timeout": timedelta(seconds=RETRY_SECONDS)},
            )

    def blocks(self, key: str) -> Iterator[bytes]:
        with _failing("read", passing=FileNotFoundError):
            reply = self._store.get(key)
            if (size := reply.meta["size"]) <= BLOCK_BYTES:
                yield bytes(reply.bytes())
                return
            del reply
            for start in range(0, size, BLOCK_BYTES):
                yield bytes(self._store.get_range(key, start=start, end=min(start + BLOCK_BYTES, size)))

    def put(self, key: str, file: IO[bytes]) -> None:
        with _failing("written"):
            self._store.put(key, file, chunk_size=BLOCK_BYTES, max_concurrency=BLOCKS_AT_ONCE)

    def create(self, key: str, data: bytes) -> bool:
        with _failing("written"), suppress(AlreadyExistsError):
            self._store.put(key, data, mode="create")
            return True
        return False

    def delete(self, key: str) -> None:
        with _failing("written"), suppress(FileNotFoundError):
            self._store.delete(key)

    def files(self, folder: str) -> dict[str, float]:
        with _failing("read"):
            found = self._store.list_with_delimiter(folder)["objects"]
        return {each["path"].rpartition("/")[2]: each["last_modified"].timestamp() for each in found}

    def folders(self, folder: str) -> list[str]:
        with _failing("read"):
            found = self._store.list_with_delimiter(folder)["common_prefixes"]
        return [path.rpartition("/")[2] for path in found]


@contextmanager
def _failing(verb: str, passing: type[OSError] | tuple[()] = ()) -> Iterator[None]:
    """The library's message has the bucket's address, so it goes to the log alone."""
    try:
        yield
    except passing:
        raise
    except (BaseError, OSError, ValueError) as error:
        logger.error("The store cannot be %s: %s", verb, str(error).partition("\n")[0])
        is_denied = isinstance(error, PermissionDeniedError | UnauthenticatedError)
        advice = "its credentials are refused" if is_denied else "the server's log has the cause"
        raise StoreError(f"the S3 store cannot be {verb}: {advice}") from error

"""The one place where failures of HTTP become handful's errors, and which of them are worth another try."""

import random
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from zipfile import BadZipFile

import httpx
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt

from handful.client.connection import Connection
from handful.core.errors import AccessError, BusyError, DeadlineError, HandfulError, LimitError, ServerError
from handful.wire.protocol import ModelChangedError, from_error

START_ADVICE = "check the address, or start one with `bentoml serve`"
FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 60
# A proxy in front of the server answers in its own words.
PROXY_ERRORS: dict[int, type[HandfulError]] = {
    401: AccessError,
    403: AccessError,
    407: AccessError,
    413: LimitError,
    429: BusyError,
    502: BusyError,
    503: BusyError,
    504: DeadlineError,
}


@contextmanager
def translated_errors(address: Connection) -> Iterator[None]:
    try:
        yield
    except httpx.HTTPStatusError as error:
        raise _refusal(error.response, address) from error
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        advice = "check the proxy, or add the host to NO_PROXY" if address.proxy else START_ADVICE
        raise ServerError(f"cannot reach a server at {address} ({error}): {advice}") from error
    except httpx.TimeoutException as error:
        raise ServerError(f"the server at {address} did not answer in time: raise the client's timeout") from error
    except httpx.RequestError as error:
        raise ServerError(f"the connection to {address} failed ({str(error) or type(error).__name__})") from error


@contextmanager
def expecting_handful(address: str) -> Iterator[None]:
    """Around the parsing of a successful reply."""
    try:
        yield
    except (ValueError, LookupError, BadZipFile) as error:
        raise ServerError(f"{address} does not answer as a handful server does: check the address") from error


def _refusal(response: httpx.Response, address: Connection) -> HandfulError:
    try:
        return from_error(response.json())
    except ValueError:
        status = f"{address} answered {response.status_code} {response.reason_phrase}"
        if response.status_code in PROXY_ERRORS:
            return PROXY_ERRORS[response.status_code](status)
        return ServerError(f"{status}, which a handful server would not: check the address")


def retrying(retries: int, sleep: Callable[[float], Awaitable[None]]) -> AsyncRetrying:
    """A request is safe to send again: it changes nothing, or has a key by which the server makes its change once."""
    return AsyncRetrying(sleep, stop_after_attempt(retries + 1), _pause, retry_if_exception(_may_pass), reraise=True)


def _may_pass(error: BaseException) -> bool:
    is_cut_off = isinstance(error.__cause__, httpx.NetworkError | httpx.RemoteProtocolError)
    return is_cut_off or isinstance(error, BusyError | ModelChangedError)


def _pause(state: RetryCallState) -> float:
    """No less than the server asks for, doubled each time, and spread so that refused clients do not return at once."""
    error = state.outcome and state.outcome.exception()
    cause = error and error.__cause__
    asked = cause.response.headers.get("Retry-After", "") if isinstance(cause, httpx.HTTPStatusError) else ""
    first = int(asked) if asked.isdecimal() else FIRST_PAUSE_SECONDS
    return min(first * 2 ** (state.attempt_number - 1), LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.5)

"""One shape for every error, with the id under which the log has it."""

import logging

from opentelemetry import trace
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from handful.core.errors import HandfulError, ServerError
from handful.wire.protocol import to_error
from handful_serving.metrics import ERRORS

logger = logging.getLogger("bentoml.handful")

STATUSES = {
    "bad_task": 400,
    "bad_image": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "unknown_model": 404,
    "unknown_classifier": 404,
    "model_changed": 409,
    "too_large": 413,
    "bad_model": 500,
    "damaged_classifier": 500,
    "internal": 500,
    "busy": 503,
    "store_failed": 503,
    "deadline": 504,
}
EXTRA_HEADERS = {"unauthorized": {"WWW-Authenticate": "Bearer"}, "busy": {"Retry-After": "1"}}
CALLER_LEFT = 499


class NoRouteError(ServerError):
    code = "no_route"


def request_id() -> str:
    """BentoML ends each line that it logs for a request with `span=` and this."""
    return f"{trace.get_current_span().get_span_context().span_id:016x}"


def error_response(error: HandfulError, status: int | None = None) -> Response:
    ERRORS.labels(error.code).inc()
    logger.warning("%s: %r", error.code, str(error))
    status = status or STATUSES.get(error.code, 500)
    return JSONResponse(to_error(error, request_id()), status, EXTRA_HEADERS.get(error.code))


def failure_response(error: Exception) -> Response:
    if isinstance(error, HandfulError):
        return error_response(error)
    if isinstance(error, ClientDisconnect):  # Only the log and the metrics see this one.
        ERRORS.labels("abandoned").inc()
        return Response(status_code=CALLER_LEFT)
    logger.error("A request failed", exc_info=error)
    return error_response(HandfulError(f"the server failed: its log has the cause, under {request_id()}"))


async def no_route_response(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = f"there is no {request.method} {request.scope['path']}: see / for the API"
    response = error_response(NoRouteError(message), error.status_code)
    response.headers.update(error.headers or {})
    return response

"""Where handful changes BentoML's HTTP application: access, the queue, errors and the pages.

These classes extend BentoML's internals, so pyproject.toml pins its minor version.
"""

import hmac
import os
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

from _bentoml_impl.server.app import ServiceAppFactory
from bentoml import Bento, Service
from bentoml._internal.server.http.instruments import RunnerTrafficMetricsMiddleware
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from handful.errors import AccessError, HandfulError
from handful.protocol import REQUEST_ID_HEADER
from handful_serving import playground
from handful_serving.bento import bento_environment
from handful_serving.job import open_job
from handful_serving.openapi import document
from handful_serving.pages import page_routes
from handful_serving.responses import (
    abandoned_response,
    crash_response,
    error_response,
    no_route_response,
    request_id,
)
from handful_serving.traffic import Traffic
from handful_serving.uploads import boundary

API_PATHS = ("/adapt_and_predict", "/adapt", "/embed", "/models")


class HandfulService(Service):
    def to_asgi(self, is_main: bool = True) -> Any:
        self.inject_config()
        return HandfulApp(self, is_main=is_main)()

    @property
    def openapi_spec(self) -> Any:
        return document()

    def on_load_bento(self, bento: Bento) -> None:
        super().on_load_bento(bento)
        os.environ.update(bento_environment(bento))


class HandfulApp(ServiceAppFactory):
    def __call__(self) -> Starlette:
        self.timeout = None  # BentoML's 504 would leave the work running. The queue keeps the deadline.
        app = super().__call__()
        for status in (404, 405):
            app.add_exception_handler(status, no_route_response)
        return app

    @property
    def routes(self) -> list[BaseRoute]:
        helpers = [Route(f"/playground/{name}", self.help_playground, methods=["POST"]) for name in playground.HELPERS]
        return [*super().routes, Route("/models", self.list_models), *helpers, *page_routes()]

    @property
    def middlewares(self) -> list[Middleware]:
        return [_lightened(middleware) for middleware in super().middlewares]

    @property
    def handful(self) -> Any:
        return self._service_instance

    @cached_property
    def traffic(self) -> Traffic:
        return Traffic(self.handful.settings)

    async def openapi_spec_view(self, req: Request) -> Response:
        return JSONResponse(document())

    async def list_models(self, request: Request) -> Response:
        try:
            self._check_key(request)
        except AccessError as error:
            return _with_id(error_response(error))
        return _with_id(JSONResponse(self.handful.shelf.catalog().model_dump()))

    async def api_endpoint(self, name: str, request: Request) -> Response:
        async def call_service() -> Response:
            request.state.boundary = boundary(request)
            return await super(HandfulApp, self).api_endpoint(name, request)

        return await self._as_job(request, call_service)

    async def help_playground(self, request: Request) -> Response:
        return await self._as_job(request, lambda: playground.answer(request, self.handful.settings))

    async def _as_job(self, request: Request, answer: Callable[[], Awaitable[Response]]) -> Response:
        try:
            self._check_key(request)
            with open_job(request, self.traffic) as request.state.job:
                response = await answer()
        except HandfulError as error:
            response = error_response(error)
        except ClientDisconnect:
            response = abandoned_response()
        except Exception:
            response = crash_response()
        if response.status_code != 200 and not self._is_worth_draining(request):
            response.headers["Connection"] = "close"
        return _with_id(response)

    def _check_key(self, request: Request) -> None:
        key = (self.handful.settings.api_key or "").strip()
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if key and not (scheme.lower() == "bearer" and hmac.compare_digest(given.encode("latin-1"), key.encode())):
            raise AccessError(
                f"the API key is {'wrong' if given else 'missing'}: set HANDFUL_API_KEY to the server's,"
                " or send the header 'Authorization: Bearer KEY'"
            )

    def _is_worth_draining(self, request: Request) -> bool:
        """Some callers read no refusal until they have sent everything, but a body of unknown size may never end."""
        length = request.headers.get("Content-Length")
        return length is not None and int(length) <= 2 * self.handful.settings.limits.body_bytes


def _lightened(middleware: Any) -> Middleware:
    if middleware.cls is OpenTelemetryMiddleware:  # It would trace each chunk of an upload.
        return Middleware(middleware.cls, **middleware.kwargs, exclude_spans=["receive", "send"])
    if middleware.cls is RunnerTrafficMetricsMiddleware:
        return Middleware(_measured_api, middleware)
    return middleware


def _measured_api(app: ASGIApp, metrics: Middleware) -> ASGIApp:
    """BentoML keeps metrics for each path that is asked for, so made-up paths would fill the memory."""
    measured = metrics.cls(app, *metrics.args, **metrics.kwargs)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        await (measured if scope.get("path") in API_PATHS else app)(scope, receive, send)

    return dispatch


def _with_id(response: Response) -> Response:
    response.headers[REQUEST_ID_HEADER] = request_id()
    return response
